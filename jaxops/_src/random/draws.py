"""Turns a stream of Philox into uniform and normal numbers, the ones that TensorFlow makes of it.

`dtype` is the type that was asked for. A 64-bit type takes two words a number even where 64-bit
types are off, so the numbers are the same in both modes, up to rounding.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._src.base import dtypes, halves, ieee, indexing, symbolic, wide
from jaxops._src.base.declaration import kernel
from jaxops._src.base.running import true_positions
from jaxops._src.base.varying import varying_like
from jaxops._src.base.wide import Wide
from jaxops._src.random import philox
from jaxops._src.random.philox import KeyCounter

Shape = tuple[int, ...]

_LEAST_UNIFORM = 1e-7
_TRUNCATION = 2
_BLOCKS_PER_TRUNCATED_NUMBER = 64
_MANY_ROWS = 2**13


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
    stream: KeyCounter,
    low: jax.Array,
    high: jax.Array,
    *,
    shape: Shape,
    dtype: np.dtype,
    fair: bool,
) -> jax.Array:
    """Integers in [low, high), or 0 where there are none.

    TensorFlow takes the remainder of one word, which favours the start of a large range. A `fair`
    draw replaces the words that cause that.
    """
    unsigned = np.dtype(f"u{low.dtype.itemsize}")
    span = jnp.where(low < high, high - low, 1).astype(unsigned)
    if unsigned.itemsize == dtype.itemsize:
        words = bits(stream, shape=shape, dtype=unsigned)
        offsets = (_at_least(-span % span, words, stream) if fair else words) % span
    else:
        lower, upper = _words_of_numbers(stream, shape, dtype)
        offsets = _remainder(Wide(upper, lower), span).reshape(shape)
    return jnp.where(low < high, low + offsets.astype(low.dtype), 0)


@kernel
def normal(stream: KeyCounter, *, shape: Shape, dtype: np.dtype) -> jax.Array:
    positions = philox.positions(math.prod(shape))
    x = _box_muller(philox.words(stream, positions // 2, 2 * _width(dtype)), positions % 2)
    return x.astype(dtypes.on_device(dtype)).reshape(shape)


@kernel
def truncated_normal(stream: KeyCounter, *, shape: Shape, dtype: np.dtype) -> jax.Array:
    """Each row of results reads its own stretch of the stream, and keeps what lies in range."""
    count, columns = math.prod(shape), 4 // _width(dtype)
    rows = -(-count // columns)
    row, column = jnp.divmod(philox.positions(rows * columns), columns)
    x = _normal_at(stream, row, column, jnp.uint32(0), columns).reshape(rows, columns)

    def redraw_some(state: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        # Only one row in six needs a second block, so those rows are taken out.
        x, room = state[0], rows * 9 // 50
        waiting = functools.reduce(jnp.logical_or, (_is_out(x[:, i]) for i in range(columns)))
        some = true_positions(waiting, room)
        redrawn = _redrawn(stream, some, indexing.read(x, some, 0))
        return indexing.set_at(x, some, redrawn), some[-1] >= 0

    if symbolic.known(rows) < _MANY_ROWS:
        x = _redrawn(stream, philox.positions(rows), x)
    else:
        x, _ = lax.while_loop(lambda state: state[1], redraw_some, (x, varying_like(True, x)))
    return lax.slice(x.ravel(), [0], [count]).astype(dtypes.on_device(dtype)).reshape(shape)


@kernel
def scaled(x: jax.Array, scale: jax.Array, shift: jax.Array) -> jax.Array:
    """`x * scale + shift`, rounded twice. The ranks may differ."""
    shape = jnp.broadcast_shapes(x.shape, scale.shape, shift.shape)
    x, scale, shift = (halves.broadcast_to(part, shape) for part in (x, scale, shift))
    return ieee.multiply(x, scale) + shift


def _at_least(least: jax.Array, words: jax.Array, stream: KeyCounter) -> jax.Array:
    """`words`, with those below `least` drawn again under the keys that follow the stream's."""

    def redraw(state: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        attempt, words = state
        other = stream._replace(key=stream.key + wide.widened(attempt))
        new = bits(other, shape=words.shape, dtype=words.dtype)
        return attempt + 1, jnp.where(words < least, new, words)

    start = jnp.ones(1, jnp.int32), varying_like(words, least)
    return lax.while_loop(lambda state: (state[1] < least).any(), redraw, start)[1]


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


def _is_out(x: jax.Array) -> jax.Array:
    return abs(x) >= _TRUNCATION


def _normal_at(
    stream: KeyCounter, row: jax.Array, column: jax.Array, step: jax.Array, columns: int
) -> jax.Array:
    """Number `column` in block `step` of the stretch of the stream that belongs to `row`."""
    start = wide.widened(row) << (columns * _BLOCKS_PER_TRUNCATED_NUMBER).bit_length() - 1
    block = philox.block_at(stream, start | wide.widened(step))
    return _box_muller(philox.piece_of(block, column // 2, 8 // columns), column % 2)


def _redrawn(stream: KeyCounter, rows: jax.Array, x: jax.Array) -> jax.Array:
    """Drops what is out of range from the first blocks `x`, and fills up from the next ones."""
    columns = x.shape[1]
    row, column = jnp.meshgrid(rows, jnp.arange(columns, dtype=rows.dtype))

    def in_range_first(blocks: tuple[jax.Array, jax.Array]) -> jax.Array:
        kept, found = jnp.full_like(blocks[0], _TRUNCATION), jnp.zeros_like(column)
        for candidate in (*blocks[0][:, None], *blocks[1][:, None]):
            kept = jnp.where(found == column, candidate, kept)
            found += (~_is_out(candidate)).astype(found.dtype)
        return kept

    # A block is merged one step after it is drawn. Fused, XLA would draw it once for each column.
    def read_block(state: tuple) -> tuple:
        step, blocks = state
        return step + 1, (in_range_first(blocks), _normal_at(stream, row, column, step, columns))

    start = jnp.uint32(1), (x.T, jnp.full_like(x.T, _TRUNCATION))
    _, blocks = lax.while_loop(lambda s: _is_out(in_range_first(s[1])).any(), read_block, start)
    return in_range_first(blocks).T


def _box_muller(words: Sequence[jax.Array], which: jax.Array) -> jax.Array:
    """Normal number 0 or 1 from the words of two uniform ones: one each, or two for `float64`."""
    width = len(words) // 2
    dtype = np.dtype(f"f{4 * width}")
    size, turn = _fraction(words[:width], dtype), _fraction(words[width:], dtype)
    logarithm = jnp.log(jnp.maximum(size, _LEAST_UNIFORM))
    if size.dtype != dtype:
        # Near 1, `size` has lost the digits that matter, and its complement has them.
        complement = _fraction([~word for word in words[:width]], dtype)
        logarithm = jnp.where(size > 0.5, jnp.log1p(-complement), logarithm)
    radius, angle = jnp.sqrt(-2 * logarithm), _angle(turn)
    return jnp.where(which == 0, jnp.sin(angle), jnp.cos(angle)) * radius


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
