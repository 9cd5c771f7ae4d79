"""The store under queues, staging areas and barriers: a buffer of rows for each component.

The store is a pytree with the structure of an element. A container works out which rows to read or
write from integers alone, so that strings can stay on the host and the rest on the device.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxops._src.base import (
    convert,
    dtypes,
    indexing,
    programs,
    pytrees,
    raw,
    sizes,
    static,
    strings,
)
from jaxops._src.base.declaration import kernel
from jaxops._src.base.tracing import as_jax, evaluated_if_concrete, is_traced, on_host
from jaxops._src.base.wide import Wide, uncut
from jaxops._src.state import container

Shape = tuple[int, ...]

_MOST_ROWS = 2**30  # The sum of two row numbers fits 32 bits.


@pytrees.pytree
@dataclasses.dataclass(frozen=True, eq=False)
class Ragged:
    """A component whose `shape` has -1 for any size: padded values, and each one's own shape."""

    values: Any
    extents: Any
    shape: Shape = dataclasses.field(metadata=pytrees.STATIC)
    grows: bool = dataclasses.field(metadata=pytrees.STATIC)

    @property
    def dtype(self) -> np.dtype:
        return self.values.dtype


def capacity_of(capacity: Any) -> int:
    capacity = static.integer(capacity, "capacity")
    if not 1 <= capacity <= _MOST_ROWS:
        raise ValueError(f"capacity must be from 1 to 2**30, got {capacity}; nothing is unbounded")
    return capacity


def buffer(dtype: Any, shape: Shape) -> Any:
    """Zeros. Beside NumPy's types, `dtype` may be `bytes` or `Wide`."""
    if dtype is Wide:
        return Wide(jnp.zeros(shape, np.uint32), jnp.zeros(shape, np.uint32))
    if dtype is not None and container.element_type(dtype) == dtypes.STRING:
        return np.full(shape, b"", object)
    return jnp.zeros(shape, dtypes.on_device(static.dtype(dtype, "a component", dtypes.ANY)))


def ragged_buffer(dtype: Any, shape: Shape, room: Shape | None, capacity: int) -> Ragged:
    """Without `room`, which is the greatest shape, it grows to fit what comes."""
    values = buffer(dtype, (capacity, *(room or (max(size, 0) for size in shape))))
    return Ragged(values, jnp.zeros((capacity, len(shape)), int), shape, room is None)


def like(example: Any, capacity: int, *, ragged: bool = False) -> Any:
    """Buffers for elements like `example`, or if `ragged`, for any that are no larger."""

    def allocated(part: Any) -> Any:
        if not hasattr(part, "dtype"):
            part = np.asarray(part)
        dtype = Wide if isinstance(part, Wide) else part.dtype
        if ragged and part.shape:
            return ragged_buffer(dtype, (-1,) * len(part.shape), part.shape, capacity)
        return buffer(dtype, (capacity, *part.shape))

    if not listed(example):
        raise ValueError(f"an element must have one or more components, got {example!r}")
    return jax.tree.map(allocated, example, is_leaf=_is_component)


def declared(component_types: Sequence[Any], shapes: Sequence[Any], capacity: int) -> list[Any]:
    """Buffers for elements as TensorFlow declares them."""
    require_one_each(component_types, shapes=shapes)
    pairs = zip(component_types, shapes, strict=True)
    return [buffer(dtype, (capacity, *static.shape(shape, "a shape"))) for dtype, shape in pairs]


def require_one_each(component_types: Any, **lists: Any) -> None:
    if not isinstance(component_types, list | tuple) or not component_types:
        raise TypeError(f"component_types must list one or more types, got {component_types!r}")
    for name, given in lists.items():
        if not isinstance(given, list | tuple) or len(given) != len(component_types):
            count = len(component_types)
            raise ValueError(f"{name} must list a shape for each of {count} types, got {given!r}")


def listed(buffers: Any) -> list[Any]:
    return jax.tree.leaves(buffers, _is_component)


def chosen_indices(parts: Sequence[Any], indices: Any) -> tuple[int, ...]:
    """The places of some of `parts`, or with `None`, of all."""
    chosen = static.integers(range(len(parts)) if indices is None else indices, "indices", 0)
    if not chosen or list(chosen) != sorted(set(chosen)) or chosen[-1] >= len(parts):
        raise ValueError(f"indices must ascend and be below {len(parts)}, got {list(chosen)}")
    return chosen


def merged(buffers: Any, indices: Sequence[int], parts: Sequence[Any]) -> Any:
    """`buffers` with other `parts` for its components at `indices`."""
    old, structure = jax.tree.flatten(buffers, _is_component)
    new = dict(zip(indices, parts, strict=True))
    return jax.tree.unflatten(structure, [new.get(index, part) for index, part in enumerate(old)])


def with_types(name: str) -> raw.Source:
    """A container beside which TensorFlow asks for the types of its components."""

    def checked(held: Any, component_types: Any) -> Any:
        if hasattr(held, "buffers"):
            require_types(held.buffers, component_types, "component_types")
        return held

    return raw.keywords(name, "component_types", build=checked)


def require_types(buffers: Any, types: Sequence[Any], name: str) -> None:
    held = [container.element_type(part.dtype) for part in listed(buffers)]
    given = [container.element_type(np.int64 if dtype is Wide else dtype) for dtype in types]
    if held != given:
        raise TypeError(f"{name} must be {[*map(str, held)]}, got {[*map(str, given)]}")


def element(buffers: Any, given: Any, name: str, *, is_batch: bool = False) -> tuple[Any, Shape]:
    """`given` in the form of `buffers`, and its leading shape: `(count,)` for a batch, or `()`."""
    if type(buffers) in (list, tuple) and type(given) in (list, tuple):
        given = type(buffers)(given)
    paths, structure = jax.tree.flatten_with_path(buffers, _is_component)
    try:
        parts = structure.flatten_up_to(given)  # type: ignore[attr-defined]
    except (TypeError, ValueError):
        found = jax.tree.structure(given, _is_component)
        raise ValueError(f"{name} must have the structure {structure}, got {found}") from None
    results, batch = [], None if is_batch else ()
    for (path, held), part in zip(paths, parts, strict=True):
        label = name + jax.tree_util.keystr(path)
        array = _typed(held.values if isinstance(held, Ragged) else held, part, label)
        if batch is None:
            convert.require_min_rank(array, label, 1)
            batch = array.shape[:1]
        results.append(_shaped(held, array, label, batch))
    return jax.tree.unflatten(structure, results), batch or ()


def rounded_up(batch: Any, *operands: Any) -> tuple[Any, Shape]:
    """A batch that `element` gave, at a rounded length, and its leading shape: see `programs`."""
    parts = jax.tree.leaves(batch)
    width = sum(math.prod(part.shape[1:]) for part in parts)
    length = programs.rounded(parts[0].shape[0], parts, operands, width=width)

    def padded(part: Any) -> Any:
        return programs.padded(part, length, b"" if part.dtype == dtypes.STRING else 0)

    return jax.tree.map(padded, batch), (length,)


def written(buffers: Any, rows: jax.Array, values: Any) -> Any:
    """`buffers` with `values`, which `element` gave, in `rows`. The row -1 is dropped."""

    def write(held: Any, new: Any) -> Any:
        if held.dtype != dtypes.STRING:
            return evaluated_if_concrete(_written, held, rows, new)
        places = _untraced(rows)
        held, new = _padded_alike(held, new, places.ndim)
        held = held.copy()
        held[places[places >= 0]] = new[places >= 0]
        return held

    return jax.tree.map(write, buffers, values)


def read(buffers: Any, rows: jax.Array, succeeds: Any) -> Any:
    """The elements in `rows`, which are NaN unless the op `succeeds`."""
    return _finished(jax.tree.map(lambda held: _gathered(held, rows), buffers), rows, succeeds)


def taken(buffers: Any, rows: jax.Array, succeeds: Any, *, padded: bool = False) -> tuple[Any, Any]:
    """`buffers`, fit to be written in place, and `read` of distinct `rows`. The row -1 is zeros."""

    def take(held: Any) -> tuple[Any, Any]:
        if held.dtype == dtypes.STRING or not is_traced(rows):
            return held, _gathered(held, rows)
        return container.read_in_place(jnp.asarray(held), rows)

    arrays, structure = jax.tree.flatten(buffers)
    pairs = [take(held) for held in arrays]
    buffers, values = (jax.tree.unflatten(structure, side) for side in zip(*pairs, strict=True))
    return buffers, _finished(values, rows, succeeds, padded=padded)


def taken_up_to(buffers: Any, rows: jax.Array, succeeds: Any, *, padded: bool) -> tuple[Any, Any]:
    """`taken` without the rows of -1 at the end, or if `padded`, with the count of the others."""
    count = (on_host(rows) >= 0).sum(dtype=rows.dtype)
    if not padded:
        return taken(buffers, on_host(rows)[: sizes.known_count(count, "padded")], succeeds)
    buffers, values = taken(buffers, rows, succeeds, padded=True)
    return buffers, sizes.Padded(values, as_jax(count))


def _gathered(held: Any, rows: jax.Array) -> Any:
    if held.dtype != dtypes.STRING:
        return evaluated_if_concrete(_read, held, rows)
    places = _untraced(rows).ravel()
    values = held[places]
    values[places < 0] = b""
    return values.reshape(rows.shape + held.shape[1:])


def _finished(values: Any, rows: jax.Array, succeeds: Any, *, padded: bool = False) -> Any:
    """Cuts a ragged component to the least shape that holds it, unless it is traced or `padded`."""

    def trimmed(part: Any) -> Any:
        if not isinstance(part, Ragged):
            return part
        if padded or is_traced(part.extents):
            return part.values
        extents = np.asarray(part.extents).max(tuple(range(rows.ndim)), initial=0)
        return programs.trimmed(part.values, *rows.shape, *np.maximum(extents, part.shape).tolist())

    def spoiled(part: Any) -> Any:
        return jnp.where(succeeds, part, part.dtype.type(dtypes.missing_value(part.dtype)))

    values = jax.tree.map(spoiled, values) if is_traced(succeeds) else values
    return jax.tree.map(trimmed, values, is_leaf=_is_component)


def _is_component(node: Any) -> bool:
    return isinstance(node, Wide | Ragged)


def _typed(held: Any, value: Any, name: str) -> Any:
    if isinstance(held, Wide):
        return uncut(value, name)
    if isinstance(value, Wide):
        raise TypeError(f"{name} must be {held.dtype}, got wide ids; declare it as ops.Wide")
    if held.dtype == dtypes.STRING:
        return strings.as_text(value, name)
    array = convert.tensor(value, name, hint=held.dtype)
    if array.dtype != held.dtype:
        raise TypeError(f"{name} must be {held.dtype}, got {array.dtype}")
    return array


def _shaped(held: Any, array: Any, name: str, batch: Shape) -> Any:
    if not isinstance(held, Ragged):
        convert.require_shape(array, name, batch + held.shape[1:])
        return array
    convert.require_shape(array, name, batch + held.shape)
    shape, room = array.shape[len(batch) :], held.values.shape[1:]
    if not held.grows and np.greater(shape, room).any():
        raise ValueError(f"{name} has the shape {shape}, and there is room for {room}")
    extents = np.broadcast_to(np.array(shape, held.extents.dtype), (*batch, len(shape)))
    return dataclasses.replace(held, values=array, extents=as_jax(extents))


def _untraced(rows: jax.Array) -> np.ndarray:
    if is_traced(rows):
        raise TypeError("strings live on the host, so the place of an element cannot be traced")
    return np.asarray(rows)


def _padded_alike(held: Any, new: Any, batch_rank: int) -> tuple[Any, Any]:
    room = tuple(map(max, held.shape[1:], new.shape[batch_rank:]))
    return _padded(held, (len(held), *room)), _padded(new, new.shape[:batch_rank] + room)


def _padded(array: Any, shape: Shape) -> Any:
    if array.shape == shape:
        return array
    if array.dtype != dtypes.STRING:
        return jnp.pad(array, [(0, extra) for extra in np.subtract(shape, array.shape)])
    result = np.full(shape, b"", object)
    result[tuple(map(slice, array.shape))] = array
    return result


@kernel
def _written(held: jax.Array, rows: jax.Array, new: jax.Array) -> jax.Array:
    held, new = _padded_alike(held, new, rows.ndim)
    return indexing.set_at(held, rows, new)


@kernel
def _read(held: jax.Array, rows: jax.Array) -> jax.Array:
    return indexing.read(held, rows, 0)
