"""Reads and writes in which a negative index is out of range, like any other bad index."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jaxops._src.base import dtypes, halves, symbolic

# With fewer updates than that, sorting them costs less than widening the whole array.
_PLACES_FOR_EACH_UPDATE = 8


def read(array: jax.Array, index: Any, fill: Any = None) -> jax.Array:
    """`array[index]`, with `fill` out of range: by default NaN, or 0 for integers."""
    fill = array.dtype.type(dtypes.missing_value(array.dtype) if fill is None else fill)
    if array.size == 0:
        parts = _parts(index)
        shape = jnp.broadcast_shapes(*(part.shape for part in parts)) + array.shape[len(parts) :]
        return jnp.full(shape, fill, array.dtype)
    return _gathered(array, index, mode="fill", fill_value=fill)


def read_along(array: jax.Array, index: jax.Array, axis: int) -> jax.Array:
    """`read` with the index on `axis`."""
    fill = array.dtype.type(dtypes.missing_value(array.dtype))
    if array.size == 0:
        return jnp.full(array.shape[:axis] + index.shape + array.shape[axis + 1 :], fill)
    return _gathered(array, (*[slice(None)] * axis, index), mode="fill", fill_value=fill)


def read_clamped(array: jax.Array, index: Any) -> jax.Array:
    """`array[index]`, faster than `read`, for callers that discard what was out of range."""
    return _gathered(array, index, mode="clip")


def add_at(array: jax.Array, index: Any, updates: Any) -> jax.Array:
    """`array` with `updates` added at `index`. 16-bit floats are added up in `float32`."""
    if not halves.is_half(array):
        return _scattered(lax.scatter_add, array, index, updates)
    parts = _parts(index)
    count = symbolic.known(math.prod(jnp.broadcast_shapes(*map(jnp.shape, parts))))
    if 0 < count * _PLACES_FOR_EACH_UPDATE < symbolic.known(math.prod(array.shape[: len(parts)])):
        return _added_by_place(array, parts, updates) if array.size else array
    return add_at(array.astype(dtypes.FLOAT32), index, updates).astype(array.dtype)


def multiply_at(array: jax.Array, index: Any, updates: Any) -> jax.Array:
    return _scattered(lax.scatter_mul, array, index, updates)


def max_at(array: jax.Array, index: Any, updates: Any) -> jax.Array:
    return _scattered(lax.scatter_max, array, index, updates)


def min_at(array: jax.Array, index: Any, updates: Any) -> jax.Array:
    return _scattered(lax.scatter_min, array, index, updates)


def set_at(array: jax.Array, index: Any, updates: Any, *, unique: bool = False) -> jax.Array:
    """`array` with `updates` at `index`, where updates of one place must be equal.

    `unique` promises that no place comes twice, which spares the derivative a pass over `array`.
    """
    return _scattered(lax.scatter, array, index, updates, unique_indices=unique)


def set_last_at(array: jax.Array, index: tuple[jax.Array, ...], updates: jax.Array) -> jax.Array:
    """`set_at`, where the last update of a place stays. Only a CPU writes them in order."""
    return lax.platform_dependent(
        cpu=lambda: set_at(array, index, updates),
        default=lambda: set_at(array, without_overwritten(index), updates),
    )


def without_overwritten(index: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
    """`index`, with each place out of range but for the last time that it comes."""
    positions = jnp.arange(index[0].size)
    *places, order = lax.sort((*map(jnp.ravel, index), positions), num_keys=len(index))
    comes_again = jnp.stack([place[:-1] == place[1:] for place in places]).all(0)
    is_lost = set_at(jnp.zeros(order.shape, bool), order[:-1], comes_again)
    return jnp.where(is_lost.reshape(index[0].shape), -1, index[0]), *index[1:]


def in_range(index: Any, size: Any) -> Any:
    return (index >= 0) & (index < size)


def unravel(positions: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    """The row-major index in `shape` of each flat position, or a row of -1 for a -1."""
    if not shape or 0 in shape:
        return jnp.full((positions.size, len(shape)), -1, int)
    indices = jnp.stack(jnp.unravel_index(positions, shape), axis=1)
    return jnp.where(positions[:, None] < 0, -1, indices)


def _parts(index: Any) -> tuple[Any, ...]:
    return index if isinstance(index, tuple) else (index,)


def _gathered(array: jax.Array, index: Any, **options: Any) -> jax.Array:
    return halves.repeating(
        lambda x: x.at[index].get(wrap_negative_indices=False, **options), array
    )


def _scattered(
    scatter: Callable[..., jax.Array], array: jax.Array, index: Any, updates: Any, **options: Any
) -> jax.Array:
    """The only scatter. `index` has an array for each leading axis, and they broadcast."""
    parts = jnp.broadcast_arrays(*(jnp.asarray(part, int) for part in _parts(index)))
    if not parts:
        return _scattered(scatter, array[None], 0, updates, **options)[0]
    batch, axes = parts[0].shape, tuple(range(len(parts)))
    updates = jnp.asarray(updates, array.dtype)
    updates = halves.broadcast_to(updates, batch + array.shape[len(parts) :])
    if array.size == 0 or updates.size == 0:
        return array
    places = jnp.stack(parts, axis=-1)
    # XLA's CPU scatter writes over its own indices if they are the very value that it updates, as
    # two equal constants become. Values of two types never are. A `vmap` may yet multiply the size.
    if places.dtype == array.dtype and not symbolic.known(places.size % array.size):
        places = places.astype(f"u{places.dtype.itemsize}")
    numbers = lax.ScatterDimensionNumbers(tuple(range(len(batch), updates.ndim)), axes, axes)
    return scatter(array, places, updates, numbers, mode="drop", **options)


def _added_by_place(array: jax.Array, index: tuple[Any, ...], updates: Any) -> jax.Array:
    """`add_at` for a few 16-bit updates, which widens only the rows that they reach."""
    parts = jnp.broadcast_arrays(*(jnp.asarray(part, int) for part in index))
    count, row = parts[0].size, array.shape[len(parts) :]
    terms = jnp.broadcast_to(jnp.asarray(updates, dtypes.FLOAT32), parts[0].shape + row)
    *places, order = lax.sort((*map(jnp.ravel, parts), jnp.arange(count)), num_keys=len(parts))
    is_first = jnp.append(True, jnp.stack([each[1:] != each[:-1] for each in places]).any(0))
    firsts = lax.cummax(jnp.where(is_first, jnp.arange(count), 0))
    old = read_clamped(array, tuple(places)).astype(dtypes.FLOAT32)
    totals = add_at(old, firsts, read_clamped(terms.reshape(count, *row), order))
    targets = jnp.where(is_first, places[0], -1), *places[1:]
    return set_at(array, targets, totals.astype(array.dtype))
