"""Reads and writes in which a negative index is out of range, like any other bad index."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jaxops._src.base import dtypes


def read(array: jax.Array, index: Any, fill: Any = None) -> jax.Array:
    """`array[index]`, with `fill` out of range: by default NaN, or 0 for integers."""
    fill = array.dtype.type(dtypes.missing_value(array.dtype) if fill is None else fill)
    if array.size == 0:
        parts = index if isinstance(index, tuple) else (index,)
        shape = jnp.broadcast_shapes(*(part.shape for part in parts)) + array.shape[len(parts) :]
        return jnp.full(shape, fill, array.dtype)
    return array.at[index].get(mode="fill", fill_value=fill, wrap_negative_indices=False)


def read_along(array: jax.Array, index: jax.Array, axis: int) -> jax.Array:
    """`read` with the index on `axis`."""
    fill = array.dtype.type(dtypes.missing_value(array.dtype))
    if array.size == 0:
        return jnp.full(array.shape[:axis] + index.shape + array.shape[axis + 1 :], fill)
    place = array.at[(*[slice(None)] * axis, index)]
    return place.get(mode="fill", fill_value=fill, wrap_negative_indices=False)


def read_clamped(array: jax.Array, index: Any) -> jax.Array:
    """`array[index]`, faster than `read`, for callers that discard what was out of range."""
    return array.at[index].get(mode="clip", wrap_negative_indices=False)


def add_at(array: jax.Array, index: Any, updates: Any) -> jax.Array:
    return array.at[index].add(updates, mode="drop", wrap_negative_indices=False)


def max_at(array: jax.Array, index: Any, updates: Any) -> jax.Array:
    return array.at[index].max(updates, mode="drop", wrap_negative_indices=False)


def min_at(array: jax.Array, index: Any, updates: Any) -> jax.Array:
    return array.at[index].min(updates, mode="drop", wrap_negative_indices=False)


def set_at(array: jax.Array, index: Any, updates: Any) -> jax.Array:
    """`array` with `updates` at `index`, where updates of one place must be equal."""
    return array.at[index].set(updates, mode="drop", wrap_negative_indices=False)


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
    is_lost = set_at(jnp.zeros(len(order), bool), order[:-1], comes_again)
    return jnp.where(is_lost.reshape(index[0].shape), -1, index[0]), *index[1:]


def in_range(index: Any, size: Any) -> Any:
    return (index >= 0) & (index < size)


def unravel(positions: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    """The row-major index in `shape` of each flat position, or a row of -1 for a -1."""
    if not shape or 0 in shape:
        return jnp.full((len(positions), len(shape)), -1, int)
    indices = jnp.stack(jnp.unravel_index(positions, shape), axis=1)
    return jnp.where(positions[:, None] < 0, -1, indices)
