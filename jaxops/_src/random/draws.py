"""Turns a stream of Philox into uniform and normal numbers, the ones that TensorFlow makes of it.

`dtype` is the type that was asked for. A 64-bit type takes two words a number even where 64-bit
types are off, so the numbers are the same in both modes, up to rounding.
"""

import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._src.base import dtypes, ieee, wide
from jaxops._src.base.declaration import kernel
from jaxops._src.base.varying import varying_like
from jaxops._src.base.wide import Wide
from jaxops._src.random import philox
from jaxops._src.random.philox import KeyCounter

Shape = tuple[int, ...]

_LEAST_UNIFORM = 1e-7
_TRUNCATION = 2
_BLOCKS_PER_TRUNCATED_NUMBER = 64


@kernel
def uniform(stream: KeyCounter, *, shape: Shape, dtype: np.dtype) -> jax.Array:
    """Floats in [0, 1)."""
    return _fraction(_words_of_numbers(stream, shape, dtype), dtype).reshape(shape)


@kernel
def bits(stream: KeyCounter, *, shape: Shape, dtype: np.dtype) -> jax.Array:
    """Integers over the whole range of their type."""
    low, *high = _words_of_numbers(stream, shape, dtype)
    return (wide.narrowed(Wide(high[0], low)) if high else low).astype(dtype).reshape(shape)


@kernel
def integers(
    stream: KeyCounter, low: jax.Array, high: jax.Array, *, shape: Shape, dtype: np.dtype
) -> jax.Array:
    """Integers in [low, high), or 0 where there are none."""
    unsigned = np.dtype(f"u{low.dtype.itemsize}")
    span = jnp.where(low < high, high - low, 1).astype(unsigned)
    if unsigned.itemsize == dtype.itemsize:
        offsets = bits(stream, shape=shape, dtype=unsigned) % span
    else:
        lower, upper = _words_of_numbers(stream, shape, dtype)
        offsets = _remainder(Wide(upper, lower), span).reshape(shape)
    return jnp.where(low < high, low + offsets.astype(low.dtype), 0)


@kernel
def normal(stream: KeyCounter, *, shape: Shape, dtype: np.dtype) -> jax.Array:
    positions = philox.positions(math.prod(shape))
    sine, cosine = _box_muller(philox.words(stream, positions // 2, 2 * _width(dtype)))
    return (
        jnp.where(positions % 2 == 0, sine, cosine).astype(dtypes.on_device(dtype)).reshape(shape)
    )


@kernel
def truncated_normal(stream: KeyCounter, *, shape: Shape, dtype: np.dtype) -> jax.Array:
    """Each group of results reads its own stretch of the stream, and keeps what lies in range."""
    count, pair = math.prod(shape), 2 * _width(dtype)
    group = 4 // _width(dtype)
    groups = philox.positions(-(-count // group))
    starts = wide.widened(groups) * wide.constant(group * _BLOCKS_PER_TRUNCATED_NUMBER)

    def read_block(state: tuple) -> tuple:
        step, found, slots = state
        block = philox.block_at(stream, starts | wide.widened(step))
        for start in range(0, 4, pair):
            for x in _box_muller(block[start : start + pair]):
                slots = [jnp.where(found == i, x, slot) for i, slot in enumerate(slots)]
                found += (abs(x) < _TRUNCATION).astype(found.dtype)
        return step + 1, found, slots

    def zeros(dtype: np.dtype) -> jax.Array:
        return varying_like(jnp.zeros(len(groups), dtype), *jax.tree.leaves(stream))

    result_type = dtypes.on_device(dtype)
    slots = [zeros(dtypes.accumulator(result_type))] * group
    state = jnp.uint32(0), zeros(np.dtype(np.int32)), slots
    _, _, slots = lax.while_loop(lambda state: (state[1] < group).any(), read_block, state)
    return jnp.stack(slots, 1).ravel()[:count].astype(result_type).reshape(shape)


@kernel
def scaled(x: jax.Array, scale: jax.Array, shift: jax.Array) -> jax.Array:
    """`x * scale + shift`, rounded twice, for operands of any ranks."""
    # With a constant `scale` the product is provably no NaN, and `ieee.rounded` is compiled away.
    x, scale, shift = jnp.broadcast_arrays(x, lax.optimization_barrier(scale), shift)
    return ieee.multiply(x, scale) + shift


def _width(dtype: np.dtype) -> int:
    return 2 if dtype.itemsize == 8 else 1


def _words_of_numbers(stream: KeyCounter, shape: Shape, dtype: np.dtype) -> list[jax.Array]:
    return philox.words(stream, philox.positions(math.prod(shape)), _width(dtype))


def _fraction(words: Sequence[jax.Array], dtype: np.dtype) -> jax.Array:
    """As many of the words' last bits as `dtype` has after the point, read as a fraction."""
    result_type = dtypes.on_device(dtype)
    working = dtypes.accumulator(result_type)
    digits = jnp.finfo(dtype).nmant - 32 * (len(words) - 1)
    fraction = (words[0] & (2**digits - 1)).astype(jnp.int32).astype(working) * 2.0**-digits
    if len(words) == 2:
        fraction += words[1].astype(working) * 2.0 ** -(digits + 32)
        fraction = jnp.minimum(fraction, 1 - jnp.finfo(working).epsneg)
    return fraction.astype(result_type)


def _box_muller(words: Sequence[jax.Array]) -> tuple[jax.Array, jax.Array]:
    """Two normal numbers from the words of two uniform ones: one each, or two for `float64`."""
    width = len(words) // 2
    dtype = np.dtype(f"f{4 * width}")
    size, turn = _fraction(words[:width], dtype), _fraction(words[width:], dtype)
    logarithm = jnp.log(jnp.maximum(size, _LEAST_UNIFORM))
    if size.dtype != dtype:
        # Near 1, `size` has lost the digits that matter, and its complement has them.
        complement = _fraction([~word for word in words[:width]], dtype)
        logarithm = jnp.where(size > 0.5, jnp.log1p(-complement), logarithm)
    radius, angle = jnp.sqrt(-2 * logarithm), _angle(turn)
    return jnp.sin(angle) * radius, jnp.cos(angle) * radius


def _angle(turn: jax.Array) -> jax.Array:
    """`2 * pi * turn`, rounded only once, as if it had been worked out in `float64`."""
    if turn.dtype == np.float64:
        return 2 * math.pi * turn
    # Factors of 12 bits have an exact product.
    coarse_turn, coarse_circle = (
        jnp.floor(turn * 2**12) * 2.0**-12,
        round(2 * math.pi * 2**9) / 2**9,
    )
    rest = (turn - coarse_turn) * coarse_circle + turn * (2 * math.pi - coarse_circle)
    return coarse_turn * coarse_circle + rest


def _remainder(dividend: Wide, divisor: jax.Array) -> jax.Array:
    """Long division by a `uint32`, which may be traced."""

    def next_bit(index: jax.Array, rest: jax.Array) -> jax.Array:
        doubled = rest << 1 | (dividend.low >> (31 - index).astype(jnp.uint32)) & 1
        return jnp.where((rest >> 31 == 1) | (doubled >= divisor), doubled - divisor, doubled)

    return lax.fori_loop(0, 32, next_bit, dividend.high % divisor)
