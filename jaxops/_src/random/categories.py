"""Draws classes by inverting their cumulative weights.

The sums are kept in 64-bit fixed point. In `float32` a rare class of a large vocabulary would
vanish in them, and the draws would stray from TensorFlow's, which sums in `float64`.
"""

from __future__ import annotations

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._src.base import dtypes, wide
from jaxops._src.base.declaration import kernel
from jaxops._src.base.running import running
from jaxops._src.base.varying import varying_like
from jaxops._src.base.wide import Wide
from jaxops._src.random import philox
from jaxops._src.random.philox import KeyCounter


@kernel
def from_logits(stream: KeyCounter, logits: jax.Array, *, count: int, dtype: np.dtype) -> jax.Array:
    """`count` classes for each row. A row with no finite logit gives the number of classes."""
    logits = lax.stop_gradient(logits).astype(float)
    is_finite = jnp.isfinite(logits)
    greatest = jnp.where(is_finite, logits, -jnp.inf).max(1, keepdims=True)
    weights = jnp.where(is_finite, jnp.exp(logits - greatest), 0)
    return from_sums(stream, running_sums(weights), count).astype(dtypes.on_device(dtype))


def running_sums(weights: jax.Array) -> Wide:
    """The cumulative sums, in fixed point, along the rows of a matrix of weights from 0 to 1."""
    scaled = weights * 2.0 ** (32 - weights.shape[1].bit_length())
    whole = jnp.floor(scaled)
    terms = Wide(whole.astype(jnp.uint32), ((scaled - whole) * 2.0**32).astype(jnp.uint32))
    low = running(terms.low, 1)
    return Wide(running(terms.high + (low < terms.low).astype(jnp.uint32), 1), low)


def from_sums(stream: KeyCounter, sums: Wide, count: int) -> jax.Array:
    """`count` classes for each row of `running_sums`."""
    rows, classes = sums.shape
    positions = philox.positions(rows * count).reshape(rows, count)
    # The 52 bits of a uniform `float64`, as a fraction of 2**64.
    fractions = Wide(*philox.words(stream, positions, 2)) << 12
    targets = wide.multiply_high(fractions, sums[:, -1:])

    def refine(passed: jax.Array, stride: jax.Array) -> tuple[jax.Array, None]:
        further = jnp.minimum(passed + stride, classes)
        reached = jax.tree.map(
            lambda half: jnp.take_along_axis(half, further - 1, 1, mode="promise_in_bounds"), sums
        )
        return jnp.where(targets < reached, passed, further), None

    strides = 1 << jnp.arange(classes.bit_length(), dtype=jnp.uint32)[::-1]
    start = varying_like(jnp.zeros((rows, count), jnp.uint32), targets.low)
    return lax.scan(refine, start, strides)[0]
