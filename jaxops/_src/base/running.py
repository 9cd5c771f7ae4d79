"""Running totals. On a CPU, XLA makes one kernel of a small loop, which beats its `cumsum`."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jaxops._src.base import indexing, symbolic
from jaxops._src.base.chunks import on_cpu_if
from jaxops._src.base.varying import varying_like

LEAST_FOR_LOOP = 2**12


def running(
    x: jax.Array,
    axis: int = 0,
    *,
    product: bool = False,
    exclusive: bool = False,
    reverse: bool = False,
) -> jax.Array:
    """The sum or product of the elements up to each place, or with `exclusive` before it."""
    identity = x.dtype.type(product)

    def step(before: jax.Array, row: jax.Array) -> tuple[jax.Array, jax.Array]:
        after = before * row if product else before + row
        return after, before if exclusive else after

    def looped() -> jax.Array:
        rows = jnp.moveaxis(x, axis, 0)
        start = varying_like(jnp.full(rows.shape[1:], identity), x)
        return jnp.moveaxis(lax.scan(step, start, rows, reverse=reverse)[1], 0, axis)

    def plain() -> jax.Array:
        terms = shifted(x, identity, axis, reverse=reverse) if exclusive else x
        return (lax.cumprod if product else lax.cumsum)(terms, axis, reverse)

    return (
        on_cpu_if(symbolic.known(x.size) >= LEAST_FOR_LOOP, cpu=looped, plain=plain)
        if x.size
        else x
    )


def shifted(x: jax.Array, fill: Any, axis: int, *, reverse: bool = False) -> jax.Array:
    """`x` one place later along `axis`, or with `reverse` one earlier, and `fill` in the gap."""
    shift = (-1, 1, 0) if reverse else (1, -1, 0)
    padding = [shift if index == axis else (0, 0, 0) for index in range(x.ndim)]
    return lax.pad(x, varying_like(jnp.asarray(fill, x.dtype), x), padding)


def true_positions(mask: jax.Array, size: int) -> jax.Array:
    """Where the vector `mask` is true, in order, cut or padded with -1 to `size`."""

    def step(index: jax.Array, state: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        # A false place is written too, and then overwritten, which spares a branch.
        positions, count = state
        return written(positions, count, index), count + element(mask, index).astype(int)

    def looped() -> jax.Array:
        start = (varying_like(jnp.zeros(shape, int), mask) for shape in (size + 1, ()))
        positions, count = lax.fori_loop(0, len(mask), step, tuple(start))
        return jnp.where(jnp.arange(size) < count, positions[:size], -1)

    def plain() -> jax.Array:
        slots = jnp.where(mask, jnp.cumsum(mask, dtype=int) - 1, -1)
        return indexing.set_at(jnp.full(size, -1, int), slots, jnp.arange(mask.size))

    return on_cpu_if(symbolic.known(mask.size) >= LEAST_FOR_LOOP, cpu=looped, plain=plain)


def element(vector: jax.Array, index: jax.Array) -> jax.Array:
    """One element, read in the way that keeps a loop in one kernel. The index is clamped."""
    return lax.dynamic_index_in_dim(vector, index, keepdims=False, allow_negative_indices=False)


def written(vector: jax.Array, index: jax.Array, value: jax.Array) -> jax.Array:
    """`vector` with one element replaced, as `element` reads it."""
    value = varying_like(value.astype(vector.dtype), vector)
    return lax.dynamic_update_index_in_dim(vector, value, index, 0, allow_negative_indices=False)
