"""The product of floats and integer weights, for which a kernel first quantizes the floats."""

from __future__ import annotations

import jax
import jax.numpy as jnp
from jax import lax

from jaxops._src.base import ieee
from jaxops._src.base.declaration import kernel
from jaxops._src.lite import layer
from jaxops._src.lite.arithmetic.accumulation import Accumulation
from jaxops._src.lite.tensor import QuantizedTensor


@kernel
def product(
    x: jax.Array,
    weights: QuantizedTensor,
    *,
    accumulation: Accumulation,
    is_symmetric: bool,
    by_rows: bool = True,
    in_xnnpack: bool = False,
) -> jax.Array:
    """Each row of `x` gets a scale of its own, or else each example. Gradients pass straight."""
    axes = (x.ndim - 1,) if by_rows else tuple(range(1, x.ndim))
    known = lax.stop_gradient(x)
    low, high = (end(known, axes, keepdims=True, initial=0) for end in (jnp.min, jnp.max))
    width, count = (jnp.maximum(-low, high), 127.0) if is_symmetric else (high - low, 255.0)
    width = jnp.where(width == 0, count, width)
    scale, factor = ieee.divide(width, count), ieee.divide(count, width)
    if is_symmetric:
        steps = ieee.round_half_away(known * factor)
    elif in_xnnpack:
        zero, scale = jnp.rint(-128 - ieee.multiply(low, factor)), ieee.divide(1.0, factor)
        steps = jnp.clip(jnp.rint(known * factor) + zero, -128, 127) - zero
    else:
        zero = ieee.round_half_away(-128 - ieee.multiply(ieee.divide(low, width), count))
        levels = ieee.round_half_away(zero + ieee.multiply(known, ieee.divide(1.0, scale)))
        steps = jnp.clip(levels, -128, 127) - zero
    sums = accumulation.smooth(
        ieee.with_gradient_of(x * factor, steps), weights.values.astype(jnp.float32)
    )
    per_row = lax.broadcast_to_rank(scale, sums.ndim)
    return sums * per_row * lax.broadcast_to_rank(layer.scale_of(weights), sums.ndim)
