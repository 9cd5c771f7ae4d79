"""A staging area whose elements are found by key, and may come and go in parts."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

from jaxops._src.base import pytrees
from jaxops._src.base.checks import require
from jaxops._src.base.declaration import alias, kernel, op, outputs, version
from jaxops._src.base.indexing import set_at
from jaxops._src.base.tracing import evaluated_if_concrete, is_traced, on_host
from jaxops._src.state import components, container
from jaxops._src.state.ordinals import key_buffer, ordinals
from jaxops._src.state.staging_area import with_attributes

Indices: TypeAlias = Sequence[int] | None


@pytrees.pytree
@dataclasses.dataclass(frozen=True, init=False, repr=False, eq=False)
class StagingMap(container.Fallible):
    """An empty map for up to `capacity` elements, complete or not: an immutable pytree.

    Where `indices` are given, they name some components by their ascending places among the
    example's leaves, and the values are a list of those. An element can be read once all its
    components have come, and is gone once all have been taken. Each op looks at every key.

    Args:
        example: An element, as for a `Queue`.
        capacity: How many keys it can hold at once.
        key_type: An integer type; `bytes`, outside `jit`; or `ops.Wide`, which keeps all 64 bits
            while 64-bit types are off.

    Attributes:
        failed: Whether a traced op was refused. Such an op leaves the contents as they were, and
            gives NaN, or 0 for integers.

    >>> parts = ops.state.StagingMap([0.0, 0], capacity=4).stage(7, [1.5], indices=[0])
    >>> parts
    StagingMap(size=0, incomplete_size=1, capacity=4, failed=False)
    >>> parts.stage(7, [3], indices=[1]).unstage(7).values
    [Array(1.5, dtype=float32), Array(3, dtype=int32)]
    """

    buffers: Any
    keys: Any
    is_present: jax.Array
    is_complete: jax.Array
    failed: jax.Array
    capacity: int = dataclasses.field(metadata=pytrees.STATIC)

    @op(kind="container")
    def __init__(self, example: Any, *, capacity: int, key_type: Any = np.int64) -> None:
        capacity = components.capacity_of(capacity)
        buffers = components.like(example, capacity)
        pytrees.filled(
            self,
            buffers=buffers,
            keys=key_buffer(key_type, capacity),
            is_present=jnp.zeros((capacity, len(components.listed(buffers))), bool),
            is_complete=jnp.zeros(capacity, bool),
            failed=jnp.zeros((), bool),
            capacity=capacity,
        )

    @property
    def size(self) -> jax.Array:
        """How many complete elements it holds."""
        return container.count(self.is_complete)

    @property
    def incomplete_size(self) -> jax.Array:
        """How many elements still wait for a component."""
        return container.count(on_host(self.is_present).any(-1) & ~on_host(self.is_complete))

    @op(kind="container")
    def stage(self, key: Any, values: Any, indices: Indices = None) -> StagingMap:
        """Adds an element, or some of its components. None of them may be there already.

        >>> ops.state.StagingMap([0.0, 0], capacity=4).stage(7, [1.5, 3])
        StagingMap(size=1, incomplete_size=0, capacity=4, failed=False)
        """
        bare, (chosen, buffers) = _bare(self), _selected(self, indices)
        key, matches = _compared(self, key)
        values, _ = components.element(buffers, values, "values")
        staged, row, is_new, fits = evaluated_if_concrete(_staged, bare, matches, chosen=chosen)
        _require_of(key, is_new, f"already has a value among the components {list(chosen)}")
        message = f"no room for another key: it holds {self.capacity} of {self.capacity}"
        require(lambda fits: fits, message, fits)
        keys, buffers = components.written((self.keys, buffers), row, (key, values))
        return container.replaced(staged, keys=keys, buffers=_merged(self, chosen, buffers))

    @op(kind="container")
    def unstage(self, key: Any, indices: Indices = None) -> UnstagedFromMap:
        """Removes a complete element, or some of its components.

        >>> rest, values = ops.state.StagingMap([0.0, 0], capacity=4).stage(7, [1.5, 3]).unstage(7)
        >>> int(rest.size), values
        (0, [Array(1.5, dtype=float32), Array(3, dtype=int32)])
        """
        rest, _, values = _unstaged(self, _row_of(self, key), indices)
        return UnstagedFromMap(rest, values)

    @op(kind="container")
    def unstage_no_key(self, indices: Indices = None) -> UnstagedWithKey:
        """`unstage` for the least key of a complete element."""
        row = evaluated_if_concrete(_least, _bare(self), *ordinals(self.keys))
        require(lambda row: row >= 0, "it holds no complete element", row)
        return UnstagedWithKey(*_unstaged(self, row, indices))

    @op(kind="container")
    def peek(self, key: Any, indices: Indices = None) -> Any:
        """What `unstage` would give. Traced, NaN where that would fail."""
        chosen, buffers = _selected(self, indices)
        _, row = _released(self, _row_of(self, key), chosen)
        return components.read(buffers, row, on_host(row) >= 0)

    @op(kind="container")
    def contains(self, key: Any) -> jax.Array:
        """Whether `key` has a complete element.

        >>> parts = ops.state.StagingMap([0.0, 0], capacity=4).stage(7, [1.5], indices=[0])
        >>> bool(parts.contains(7)), bool(parts.stage(7, [3], indices=[1]).contains(7))
        (False, True)
        """
        return evaluated_if_concrete(_complete_row, _bare(self), _compared(self, key)[1]) >= 0

    @op(kind="container")
    def clear(self) -> StagingMap:
        """Drops all elements, complete or not."""
        container.require_sound(self)
        flags = {"is_present": self.is_present, "is_complete": self.is_complete}
        none = {name: evaluated_if_concrete(jnp.zeros_like, flag) for name, flag in flags.items()}
        return container.replaced(self, **none)

    def __repr__(self) -> str:
        return container.described(self, "size", "incomplete_size")


@outputs
class UnstagedFromMap(NamedTuple):
    """The map without some components, and those components."""

    staging_map: StagingMap
    values: Any


@outputs
class UnstagedWithKey(NamedTuple):
    """The map without some components, their key, and those components."""

    staging_map: StagingMap
    key: Any
    values: Any


def _twin(*keywords: str) -> dict[str, Any]:
    source = with_attributes("staging_map", StagingMap, lambda held: held.buffers, *keywords)
    return {"staging_map": source, "inert": ("container", "shared_name")}


_WHOLE, _PARTS = _twin("dtypes"), _twin("dtypes", "indices")


@version("OrderedMapStage", **_WHOLE)
@op("MapStage", kind="container", **_WHOLE)
def map_stage(staging_map: StagingMap, key: Any, indices: Indices, values: Any) -> StagingMap:
    """Adds the components at `indices` of the element `key`; with `None`, the whole element.

    >>> ops.map_stage(ops.state.StagingMap([0.0, 0], capacity=4), 7, [0], [1.5])
    StagingMap(size=0, incomplete_size=1, capacity=4, failed=False)
    """
    return _map(staging_map).stage(key, values, indices)


@version("OrderedMapUnstage", **_PARTS)
@op("MapUnstage", kind="container", **_PARTS)
def map_unstage(staging_map: StagingMap, key: Any, indices: Indices = None) -> UnstagedFromMap:
    """Removes a complete element from a staging map, or its components at `indices`.

    >>> parts = ops.state.StagingMap([0.0, 0], capacity=4).stage(7, [1.5, 3])
    >>> ops.map_unstage(parts, 7).values
    [Array(1.5, dtype=float32), Array(3, dtype=int32)]
    """
    return _map(staging_map).unstage(key, indices)


@version("OrderedMapUnstageNoKey", **_PARTS)
@op("MapUnstageNoKey", kind="container", **_PARTS)
def map_unstage_no_key(staging_map: StagingMap, indices: Indices = None) -> UnstagedWithKey:
    """`map_unstage` for the least key of a complete element."""
    return _map(staging_map).unstage_no_key(indices)


@version("OrderedMapPeek", **_PARTS)
@op("MapPeek", kind="container", **_PARTS)
def map_peek(staging_map: StagingMap, key: Any, indices: Indices = None) -> Any:
    """What `map_unstage` would give. Traced, NaN where that would fail."""
    return _map(staging_map).peek(key, indices)


@version("OrderedMapSize", **_WHOLE)
@op("MapSize", kind="container", **_WHOLE)
def map_size(staging_map: StagingMap) -> jax.Array:
    """How many complete elements a staging map holds."""
    return _map(staging_map).size


@version("OrderedMapIncompleteSize", **_WHOLE)
@op("MapIncompleteSize", kind="container", **_WHOLE)
def map_incomplete_size(staging_map: StagingMap) -> jax.Array:
    """How many elements of a staging map still wait for a component.

    >>> parts = ops.state.StagingMap([0.0, 0], capacity=4).stage(7, [1.5], indices=[0])
    >>> int(ops.map_incomplete_size(parts)), int(ops.map_size(parts))
    (1, 0)
    """
    return _map(staging_map).incomplete_size


@version("OrderedMapClear", **_WHOLE)
@op("MapClear", kind="container", **_WHOLE)
def map_clear(staging_map: StagingMap) -> StagingMap:
    """Drops all elements of a staging map, complete or not."""
    return _map(staging_map).clear()


ordered_map_stage = alias(map_stage, "ordered_map_stage")
ordered_map_unstage = alias(map_unstage, "ordered_map_unstage")
ordered_map_unstage_no_key = alias(map_unstage_no_key, "ordered_map_unstage_no_key")
ordered_map_peek = alias(map_peek, "ordered_map_peek")
ordered_map_size = alias(map_size, "ordered_map_size")
ordered_map_incomplete_size = alias(map_incomplete_size, "ordered_map_incomplete_size")
ordered_map_clear = alias(map_clear, "ordered_map_clear")


def _map(staging_map: Any) -> StagingMap:
    return container.operand(staging_map, "staging_map", StagingMap)


def _bare(held: StagingMap) -> StagingMap:
    return container.without(held, "buffers", "keys")


def _selected(held: StagingMap, indices: Indices) -> tuple[tuple[int, ...], Any]:
    parts = components.listed(held.buffers)
    chosen = components.chosen_indices(parts, indices)
    return chosen, held.buffers if indices is None else [parts[index] for index in chosen]


def _merged(held: StagingMap, chosen: tuple[int, ...], buffers: Any) -> Any:
    return components.merged(held.buffers, chosen, components.listed(buffers))


def _compared(held: StagingMap, key: Any) -> tuple[Any, jax.Array]:
    """`key` as an array, and which rows have it, or had it last."""
    key, _ = components.element(held.keys, key, "key")
    return key, evaluated_if_concrete(_equal, *ordinals(held.keys, key))


def _require_of(key: Any, holds: Any, complaint: str) -> None:
    if is_traced(holds):
        require(lambda holds: holds, f"the key {complaint}", holds)
    elif not holds:
        raise ValueError(f"key {np.asarray(key).item()!r} {complaint}")


def _row_of(held: StagingMap, key: Any) -> jax.Array:
    bare = _bare(held)
    key, matches = _compared(held, key)
    row = evaluated_if_concrete(_complete_row, bare, matches)
    _require_of(key, on_host(row) >= 0, "has no complete element")
    return row


def _released(held: StagingMap, row: jax.Array, chosen: tuple[int, ...]) -> tuple[Any, jax.Array]:
    rest, row = evaluated_if_concrete(_removed, _bare(held), row, chosen=chosen)
    require(lambda row: row >= 0, f"one of the components {list(chosen)} is gone already", row)
    return rest, row


def _unstaged(held: StagingMap, row: jax.Array, indices: Indices) -> tuple[StagingMap, Any, Any]:
    chosen, buffers = _selected(held, indices)
    rest, row = _released(held, row, chosen)
    (keys, buffers), (key, values) = components.taken((held.keys, buffers), row, on_host(row) >= 0)
    return container.replaced(rest, keys=keys, buffers=_merged(held, chosen, buffers)), key, values


def _mask(held: StagingMap, chosen: tuple[int, ...]) -> np.ndarray:
    return np.isin(np.arange(held.is_present.shape[1]), chosen)


def _marked(held: StagingMap, row: jax.Array, present: jax.Array, complete: jax.Array) -> Any:
    return container.changed(
        held,
        row >= 0,
        is_present=set_at(held.is_present, row, present),
        is_complete=set_at(held.is_complete, row, complete),
    )


def _first(mask: jax.Array) -> jax.Array:
    return jnp.where(mask.any(), mask.argmax(), -1)


@kernel
def _equal(keys: jax.Array, key: jax.Array) -> jax.Array:
    return (keys[:, 0] == key[0]) & (keys[:, 1] == key[1])


@kernel
def _complete_row(held: StagingMap, matches: jax.Array) -> jax.Array:
    return _first(held.is_complete & matches)


@kernel
def _least(held: StagingMap, keys: jax.Array) -> jax.Array:
    is_least = held.is_complete
    for words in keys.T:
        is_least &= words == words.min(where=is_least, initial=np.uint32(2**32 - 1))
    return _first(is_least)


@kernel
def _staged(held: StagingMap, matches: jax.Array, *, chosen: tuple[int, ...]) -> tuple[Any, ...]:
    is_used, mask = held.is_present.any(1), _mask(held, chosen)
    row = _first(jnp.where((is_used & matches).any(), is_used & matches, ~is_used))
    fits = row >= 0
    is_new = ~(fits & (held.is_complete[row] | (held.is_present[row] & mask).any()))
    row, now = jnp.where(is_new, row, -1), held.is_present[row] | mask
    return _marked(held, row, now, now.all()), row, is_new, fits


@kernel
def _removed(held: StagingMap, row: jax.Array, *, chosen: tuple[int, ...]) -> tuple[Any, jax.Array]:
    before, mask = held.is_present[row], _mask(held, chosen)
    row, now = jnp.where((before | ~mask).all(), row, -1), before & ~mask
    return _marked(held, row, now, now.any()), row
