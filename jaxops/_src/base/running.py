"""Running sums and products, which on a CPU a plain loop gives faster than XLA's own form."""

import jax
import jax.numpy as jnp
from jax import lax

from jaxops._src.base.chunks import on_cpu_if
from jaxops._src.base.indexing import max_at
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
        shift = (-1, 1, 0) if reverse else (1, -1, 0)
        padding = [shift if index == axis else (0, 0, 0) for index in range(x.ndim)]
        terms = lax.pad(x, varying_like(jnp.asarray(identity), x), padding) if exclusive else x
        return (lax.cumprod if product else lax.cumsum)(terms, axis, reverse)

    return on_cpu_if(x.size >= LEAST_FOR_LOOP, cpu=looped, plain=plain) if x.size else x


def true_positions(mask: jax.Array, size: int) -> jax.Array:
    """Where the vector `mask` is true, in order, cut or padded with -1 to `size`."""
    # Dropping the false places would cost a mispredicted branch each, so they write a harmless -1.
    slots = running(mask.astype(int), exclusive=True)
    return max_at(jnp.full(size, -1, int), slots, jnp.where(mask, jnp.arange(mask.size), -1))
