"""Reads and writes in which a negative index is out of range, like any other bad index."""

from typing import Any

import jax
import jax.numpy as jnp

from jaxops._src.base import dtypes


def read(array: jax.Array, index: Any, fill: Any = None) -> jax.Array:
    """`array[index]`, with `fill` out of range: by default NaN, or 0 for integers."""
    fill = array.dtype.type(dtypes.missing_value(array.dtype) if fill is None else fill)
    if array.size == 0:
        parts = index if isinstance(index, tuple) else (index,)
        shape = jnp.broadcast_shapes(*(part.shape for part in parts)) + array.shape[len(parts) :]
        return jnp.full(shape, fill, array.dtype)
    return array.at[index].get(mode="fill", fill_value=fill, wrap_negative_indices=False)


def read_clamped(array: jax.Array, index: Any) -> jax.Array:
    """`array[index]`, faster than `read`, for callers that discard what was out of range."""
    return array.at[index].get(mode="clip", wrap_negative_indices=False)


def add_at(array: jax.Array, index: Any, updates: Any) -> jax.Array:
    return array.at[index].add(updates, mode="drop", wrap_negative_indices=False)


def max_at(array: jax.Array, index: Any, updates: Any) -> jax.Array:
    return array.at[index].max(updates, mode="drop", wrap_negative_indices=False)


def set_at(array: jax.Array, index: Any, updates: Any) -> jax.Array:
    """`array` with `updates` at `index`, where updates of one place must be equal."""
    return array.at[index].set(updates, mode="drop", wrap_negative_indices=False)


def in_range(index: Any, size: Any) -> Any:
    return (index >= 0) & (index < size)


def true_positions(mask: jax.Array, size: int) -> jax.Array:
    """Where the vector `mask` is true, in order, cut or padded with -1 to `size`."""
    slots = jnp.where(mask, jnp.cumsum(mask, dtype=int) - 1, -1)
    return set_at(jnp.full(size, -1, int), slots, jnp.arange(mask.size))


def unravel(positions: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    """The row-major index in `shape` of each flat position, or a row of -1 for a -1."""
    if not shape or 0 in shape:
        return jnp.full((len(positions), len(shape)), -1, int)
    indices = jnp.stack(jnp.unravel_index(positions, shape), axis=1)
    return jnp.where(positions[:, None] < 0, -1, indices)
