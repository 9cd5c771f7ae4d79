"""Draws classes by inverting their cumulative weights.

The sums are kept in 64-bit fixed point. In `float32` a rare class of a large vocabulary would
vanish in them, and the draws would stray from TensorFlow's, which sums in `float64`.
"""

from __future__ import annotations

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._src.base import dtypes, symbolic, wide
from jaxops._src.base.chunks import on_cpu_if
from jaxops._src.base.declaration import kernel
from jaxops._src.base.running import running
from jaxops._src.base.varying import varying_like
from jaxops._src.base.wide import Wide
from jaxops._src.random import philox
from jaxops._src.random.philox import KeyCounter

_BLOCK = 128


@kernel
def from_logits(stream: KeyCounter, logits: jax.Array, *, count: int, dtype: np.dtype) -> jax.Array:
    """`count` classes for each row. A row with no finite logit gives the number of classes."""
    logits = lax.stop_gradient(logits).astype(float)
    is_finite = jnp.isfinite(logits)
    greatest = jnp.where(is_finite, logits, -jnp.inf).max(1, keepdims=True)
    weights = jnp.where(is_finite, jnp.exp(logits - greatest), 0)
    drawn = on_cpu_if(
        4 * _BLOCK * count <= symbolic.known(logits.shape[1]),
        cpu=lambda: _by_blocks(stream, weights, count),
        plain=lambda: from_sums(stream, running_sums(weights), count),
    )
    return drawn.astype(dtypes.on_device(dtype))


def running_sums(weights: jax.Array) -> Wide:
    """The cumulative sums, in fixed point, along the rows of a matrix of weights from 0 to 1."""
    return _running(_fixed_point(weights, weights.shape[1]))


def from_sums(stream: KeyCounter, sums: Wide, count: int) -> jax.Array:
    """`count` classes for each row of `running_sums`."""
    return _passed(sums, _targets(stream, sums, count))


def _by_blocks(stream: KeyCounter, weights: jax.Array, count: int) -> jax.Array:
    """The same for few draws. A CPU makes running sums on one core, so only a block gets them."""
    rows, classes = weights.shape
    blocks = jnp.pad(weights, ((0, 0), (0, -classes % _BLOCK))).reshape(rows, -1, _BLOCK)
    terms = _fixed_point(blocks, classes)
    # One reduction of all parts is fused with the weights, where three would write them out.
    parts = terms.high, terms.low >> 16, terms.low & 0xFFFF
    zeros = (varying_like(jnp.uint32(0), weights),) * 3
    high, middle, low = lax.reduce(parts, zeros, lambda a, b: tuple(map(lax.add, a, b)), [2])
    middle += low >> 16
    sums = _running(Wide(high + (middle >> 16), middle << 16 | low & 0xFFFF))
    targets = _targets(stream, sums, count)
    block = _passed(sums, targets)
    before = jax.tree.map(lambda half: _at(jnp.pad(half, ((0, 0), (1, 0))), block), sums)
    chosen = jnp.take_along_axis(blocks, block[..., None], 1, mode="clip").reshape(-1, _BLOCK)
    rest = jax.tree.map(lambda half: half.reshape(-1, 1), targets - before)
    inside = _passed(_running(_fixed_point(chosen, classes)), rest).reshape(rows, count)
    return jnp.minimum(block * _BLOCK + inside, classes)


def _fixed_point(weights: jax.Array, classes: int) -> Wide:
    scaled = weights * 2.0 ** (32 - classes.bit_length())
    whole = jnp.floor(scaled)
    return Wide(whole.astype(jnp.uint32), ((scaled - whole) * 2.0**32).astype(jnp.uint32))


def _running(terms: Wide) -> Wide:
    low = running(terms.low, 1)
    return Wide(running(terms.high + (low < terms.low).astype(jnp.uint32), 1), low)


def _targets(stream: KeyCounter, sums: Wide, count: int) -> Wide:
    positions = philox.positions(sums.shape[0] * count).reshape(sums.shape[0], count)
    # The 52 bits of a uniform `float64`, as a fraction of 2**64.
    fractions = Wide(*philox.words(stream, positions, 2)) << 12
    return wide.multiply_high(fractions, sums[:, -1:])


def _at(matrix: jax.Array, places: jax.Array) -> jax.Array:
    return jnp.take_along_axis(matrix, places, 1, mode="promise_in_bounds")


def _passed(sums: Wide, targets: Wide) -> jax.Array:
    """How many of its row's sums each target has reached."""
    classes = sums.shape[1]

    def refine(passed: jax.Array, stride: jax.Array) -> tuple[jax.Array, None]:
        further = jnp.minimum(passed + stride, classes)
        reached = jax.tree.map(lambda half: _at(half, further - 1), sums)
        return jnp.where(targets < reached, passed, further), None

    strides = 1 << jnp.arange(classes.bit_length(), dtype=jnp.uint32)[::-1]
    start = varying_like(jnp.zeros(targets.shape, jnp.uint32), targets.low)
    return lax.scan(refine, start, strides)[0]
