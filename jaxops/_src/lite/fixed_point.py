"""gemmlowp's arithmetic on `int32`. A number "with n integer bits" has 31 - n after its point."""

from __future__ import annotations

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jaxops._src.base import wide

ONE = 2**31 - 1
"""The nearest to 1 without integer bits."""


def multiply(a: jax.Array, b: Any) -> jax.Array:
    """`a * b / 2**31`, with ties rounded up. The integer bits of the operands add."""
    a, b = jnp.broadcast_arrays(a, jnp.asarray(b, jnp.int32))
    top_of_low = lax.shift_right_logical(a * b, jnp.int32(30))
    return (wide.high_word(a, b) << 1) + ((top_of_low + 1) >> 1)


def shift_right(x: jax.Array, count: Any, ties_up: Any = False) -> jax.Array:
    """`x / 2**count`, with ties away from zero except where `ties_up`."""
    mask = (jnp.int32(1) << count) - 1
    threshold = (mask >> 1) + ((x < 0) & jnp.logical_not(ties_up)).astype(jnp.int32)
    return (x >> count) + ((x & mask) > threshold).astype(jnp.int32)


def exp_of_negative(x: jax.Array, integer_bits: int) -> jax.Array:
    """`exp(x)` for `x <= 0` with up to 5 integer bits. The result has none."""
    quarter = 1 << (29 - integer_bits)
    within_quarter = (x & (quarter - 1)) - quarter
    result = _exp_near_zero(within_quarter << integer_bits)
    quarters = (within_quarter - x) >> (29 - integer_bits)
    for bit in range(integer_bits + 2):
        factor = _fixed(math.exp(-(2.0**bit) / 4))
        result = jnp.where(quarters >> bit & 1 == 1, multiply(result, factor), result)
    return jnp.where(x == 0, ONE, result)


def reciprocal_of_one_plus(x: jax.Array) -> jax.Array:
    """`1 / (1 + x)` for `x` from 0 to 1, both without integer bits."""
    return _shift_left(_twice_reciprocal_of_one_plus(x), 1)


def logistic(x: jax.Array, integer_bits: int) -> jax.Array:
    above_half = reciprocal_of_one_plus(exp_of_negative(-abs(x), integer_bits))
    return jnp.where(x == 0, 2**30, jnp.where(x > 0, above_half, ONE - above_half))


def tanh(x: jax.Array, integer_bits: int) -> jax.Array:
    decay = exp_of_negative(-abs(x), integer_bits + 1)
    return jnp.sign(x) * _shift_left(_twice_reciprocal_of_one_plus(decay) - _fixed(1, 2), 2)


def _fixed(value: float, integer_bits: int = 0) -> int:
    return round(value * 2 ** (31 - integer_bits))


def _shift_left(x: jax.Array, count: int) -> jax.Array:
    """`x * 2**count`, which saturates."""
    largest = ONE >> count
    return jnp.where(x > largest, ONE, jnp.where(x < -largest, -ONE - 1, x << count))


def _exp_near_zero(x: jax.Array) -> jax.Array:
    """For `x` in [-1/4, 0): the series around -1/8, to its fourth power."""
    offset = x + _fixed(1 / 8)
    square = multiply(offset, offset)
    higher = shift_right(multiply(square, square), 2) + multiply(square, offset)
    series = offset + shift_right(multiply(higher, _fixed(1 / 3)) + square, 1)
    at_centre = _fixed(math.exp(-1 / 8))
    return at_centre + multiply(series, at_centre)


def _twice_reciprocal_of_one_plus(x: jax.Array) -> jax.Array:
    """Three of Newton's steps. The result has 2 integer bits."""
    half = (x >> 1) + 2**30
    estimate = _fixed(48 / 17, 2) + multiply(half, _fixed(-32 / 17, 2))

    def improved(_: int, estimate: jax.Array) -> jax.Array:
        error = _fixed(1, 2) - multiply(half, estimate)
        return estimate + _shift_left(multiply(estimate, error), 2)

    return lax.fori_loop(0, 3, improved, estimate)
