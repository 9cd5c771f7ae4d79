"""gemmlowp's arithmetic on `int32` and `int16`.

A number "with n integer bits" has the others, but for the sign, after its point.
"""

from __future__ import annotations

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jaxops._src.base import wide

ONE = 2**31 - 1
"""The nearest `int32` to 1 without integer bits."""


def multiply(a: jax.Array, b: Any) -> jax.Array:
    """The product, with ties rounded up. The integer bits of the operands add."""
    a, b = jnp.broadcast_arrays(a, jnp.asarray(b, a.dtype))
    if a.dtype == jnp.int16:
        return ((a.astype(jnp.int32) * b.astype(jnp.int32) + 2**14) >> 15).astype(jnp.int16)
    top_of_low = lax.shift_right_logical(a * b, jnp.int32(30))
    return (wide.high_word(a, b) << 1) + ((top_of_low + 1) >> 1)


def shift_right(x: jax.Array, count: Any, ties_up: Any = False) -> jax.Array:
    """`x / 2**count`, with ties away from zero except where `ties_up`."""
    mask = (jnp.ones((), x.dtype) << count) - 1
    threshold = (mask >> 1) + ((x < 0) & jnp.logical_not(ties_up)).astype(x.dtype)
    return (x >> count) + ((x & mask) > threshold).astype(x.dtype)


def shift_left(x: jax.Array, count: Any) -> jax.Array:
    """`x * 2**count`, which saturates."""
    most = jnp.iinfo(x.dtype).max
    largest = jnp.asarray(most, x.dtype) >> count
    return jnp.where(x > largest, most, jnp.where(x < -largest, -most - 1, x << count))


def exp_of_negative(x: jax.Array, integer_bits: int) -> jax.Array:
    """`exp(x)` for `x <= 0`. The result has no integer bits."""
    quarter = _fixed(1 / 4, x, integer_bits)
    within_quarter = (x & (quarter - 1)) - quarter
    result = _exp_near_zero(within_quarter << integer_bits)
    quarters = (within_quarter - x) >> (quarter.bit_length() - 1)
    for bit in range(integer_bits + 2):
        factor = _fixed(math.exp(-(2.0**bit) / 4), x)
        result = jnp.where(quarters >> bit & 1 == 1, multiply(result, factor), result)
    return jnp.where(x == 0, jnp.iinfo(x.dtype).max, result)


def reciprocal_of_one_plus(x: jax.Array) -> jax.Array:
    """`1 / (1 + x)` for `x` from 0 to 1, both without integer bits."""
    return shift_left(_twice_reciprocal_of_one_plus(x), 1)


def reciprocal(x: jax.Array) -> tuple[jax.Array, jax.Array]:
    """A fraction and a count of bits, for a positive `int32`: `1 / x` is `fraction / 2**bits`."""
    headroom = lax.clz(x)
    return reciprocal_of_one_plus((x << headroom) & ONE), 31 - headroom


def reciprocal_root(x: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The same for `1 / sqrt(x)`, by five of Newton's steps. An `x` below 1 counts as 1."""
    pairs = (lax.clz(x) - 1) // 2 - 1
    normal = jnp.where(pairs < 0, x >> 2, x << 2 * jnp.maximum(pairs, 0))
    half, three_halves = shift_right(normal >> 1, 1), _fixed(3 / 2, x, 3)

    def improved(_: int, root: jax.Array) -> jax.Array:
        cube = shift_left(multiply(multiply(root, root), root), 6)
        return shift_left(multiply(root, three_halves) - multiply(half, cube), 3)

    root = lax.fori_loop(0, 5, improved, jnp.full_like(x, _fixed(1, x, 3)))
    fraction = multiply(root, _fixed(math.sqrt(1 / 2), x)) << jnp.maximum(pairs - 11, 0)
    return jnp.where(x <= 1, ONE, fraction), jnp.where(x <= 1, 0, jnp.maximum(11 - pairs, 0))


def logistic(x: jax.Array, integer_bits: int) -> jax.Array:
    above_half = reciprocal_of_one_plus(exp_of_negative(-abs(x), integer_bits))
    below_half = jnp.iinfo(x.dtype).max - above_half
    return jnp.where(x == 0, _fixed(1 / 2, x), jnp.where(x > 0, above_half, below_half))


def tanh(x: jax.Array, integer_bits: int) -> jax.Array:
    decay = exp_of_negative(-abs(x), integer_bits + 1)
    return jnp.sign(x) * shift_left(_twice_reciprocal_of_one_plus(decay) - _fixed(1, x, 2), 2)


def log(x: jax.Array, integer_bits: int) -> jax.Array:
    """`log(x)` for an `int32` that stands for at least 1. The result has 5 integer bits."""
    # `x` is `r * 2**power`, with `r` near 1 and `power` an odd number of quarters.
    root, quarter = _fixed(math.sqrt(1 / 2), x), _fixed(1 / 4, x, 6)
    first, second = lax.clz(x), lax.clz(multiply(x, root)) - 1
    r = jnp.minimum(shift_left(multiply(x << (first - 1), root), 1), shift_left(x, second))
    power = jnp.maximum(4 * (integer_bits - first) + 1, 4 * (integer_bits - second) - 1) * quarter

    fourth = 2 ** (1 / 4)
    centre = _fixed(1 / fourth, x)
    mean, q = (r >> 1) + (centre >> 1) + ((r | centre) & 1), 2 * (r - centre)
    square = multiply(q, q)
    above = multiply(q, r) + multiply(multiply(q, square), _fixed(11 / 240 * fourth, x))
    series = _fixed(2 / fourth - fourth, x) + q + multiply(square, _fixed(fourth / 20, x))
    below = multiply(mean, series) + multiply(q, _fixed(fourth / 4, x))
    near_one = multiply(shift_right(above, 6), reciprocal_of_one_plus(below))
    return shift_left(multiply(power, _fixed(math.log(2), x)) + near_one, 1)


def _fixed(value: float, like: jax.Array, integer_bits: int = 0) -> int:
    return round(value * 2 ** (8 * like.itemsize - 1 - integer_bits))


def _exp_near_zero(x: jax.Array) -> jax.Array:
    """For `x` in [-1/4, 0): the series around -1/8, to its fourth power."""
    offset = x + _fixed(1 / 8, x)
    square = multiply(offset, offset)
    higher = shift_right(multiply(square, square), 2) + multiply(square, offset)
    series = offset + shift_right(multiply(higher, _fixed(1 / 3, x)) + square, 1)
    at_centre = _fixed(math.exp(-1 / 8), x)
    return at_centre + multiply(series, at_centre).clip(max=jnp.iinfo(x.dtype).max - at_centre)


def _twice_reciprocal_of_one_plus(x: jax.Array) -> jax.Array:
    """Three of Newton's steps. The result has 2 integer bits."""
    half = (x >> 1) + _fixed(1 / 2, x)
    estimate = _fixed(48 / 17, x, 2) + multiply(half, _fixed(-32 / 17, x, 2))

    def improved(_: int, estimate: jax.Array) -> jax.Array:
        error = _fixed(1, x, 2) - multiply(half, estimate)
        return estimate + shift_left(multiply(estimate, error), 2)

    return lax.fori_loop(0, 3, improved, estimate)
