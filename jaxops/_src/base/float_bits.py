"""Works on the bits of floats, for accelerators that round loosely or cannot show them."""

from __future__ import annotations

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

_FRACTION_BITS, _BIAS = 23, 127
_ONE = 1 << _FRACTION_BITS
_INFINITE = 255
"""The exponent of infinity and NaN in `float32`. That of 0 and of subnormal numbers is 0."""

_SIGN = np.int32(-(2**31))


@jax.jit
def quotient(a: jax.Array, b: jax.Array) -> jax.Array:
    """`a / b` in `float32`, correctly rounded if the device's own is within 100 ulp."""
    (top, top_exponent), (bottom, bottom_exponent) = _fields(a), _fields(b)
    is_small = (top < bottom).astype(jnp.int32)
    top, exponent = top << is_small, top_exponent - bottom_exponent + _BIAS - is_small
    inverse = 1 / bottom.astype(jnp.float32)

    # The products wrap around, but their difference is small, and so it is right.
    def remainder(digits: jax.Array) -> jax.Array:
        return (top << _FRACTION_BITS) - digits * bottom

    digits = (top.astype(jnp.float32) * inverse * _ONE).astype(jnp.int32)
    digits += _floor(remainder(digits).astype(jnp.float32) * inverse)
    digits += (2 * remainder(digits) > bottom).astype(jnp.int32)
    result = _assembled(digits, exponent) | (_bits(a) ^ _bits(b)) & _SIGN
    is_plain = _is_normal(top_exponent) & _is_normal(bottom_exponent)
    return jnp.where(is_plain, _float(result), _stand_in(a) / _stand_in(b))


@jax.jit
def root(x: jax.Array) -> jax.Array:
    """The square root in `float32`, correctly rounded if the device's own is within 50 ulp."""
    square, exponent = _fields(x)
    square <<= ~exponent & 1
    estimate = lax.sqrt(square.astype(jnp.float32) * _ONE)

    def remainder(digits: jax.Array) -> jax.Array:
        return (square << _FRACTION_BITS) - digits * digits

    digits = estimate.astype(jnp.int32)
    digits += _floor(remainder(digits).astype(jnp.float32) / (2 * estimate))
    digits += (remainder(digits) > digits).astype(jnp.int32)
    result = _float(_assembled(digits, (exponent + _BIAS) >> 1))
    return jnp.where(_is_normal(exponent) & (x > 0), result, lax.sqrt(_stand_in(x)))


def bits_of(x: jax.Array) -> jax.Array:
    """Floats as the signed integers with the same bits. On a TPU, all NaN of `float64` are one."""

    def read(x: jax.Array) -> jax.Array:
        return lax.bitcast_convert_type(x, np.dtype(f"i{x.itemsize}"))

    x = lax.stop_gradient(x)
    return read(x) if x.itemsize < 8 else lax.platform_dependent(x, tpu=_spelled, default=read)


def from_bits(bits: jax.Array, dtype: np.dtype) -> jax.Array:
    """The inverse of `bits_of`."""

    def read(bits: jax.Array) -> jax.Array:
        return lax.bitcast_convert_type(bits, dtype)

    if bits.itemsize < 8:
        return read(bits)
    return lax.platform_dependent(bits, tpu=_worked_out, default=read)


def _spelled(x: jax.Array) -> jax.Array:
    """A TPU keeps a `float64` as two `float32`, so its bits must be found by arithmetic."""
    is_tiny = abs(x) < 1
    size, power = abs(x), jnp.zeros_like(x, jnp.int64)
    for step in 2 ** np.arange(9, -1, -1):
        factor = 2.0 ** int(step)
        moves = jnp.where(is_tiny, size < 2 / factor, size >= factor)
        size = jnp.where(moves, size * jnp.where(is_tiny, factor, 1 / factor), size)
        power += jnp.where(moves, jnp.where(is_tiny, -step, step), 0)
    bits = ((power + 1023) << 52) + ((size - 1) * 2.0**52).astype(jnp.int64)
    bits = jnp.where(x == 0, 0, jnp.where(jnp.isfinite(x), bits, 2047 << 52))
    bits |= jnp.isnan(x).astype(jnp.int64) << 51
    return bits | jnp.signbit(x.astype(jnp.float32)).astype(jnp.int64) << 63


def _worked_out(bits: jax.Array) -> jax.Array:
    fraction, exponent = bits & (2**52 - 1), bits >> 52 & 2047
    size, power = 1 + fraction.astype(jnp.float64) * 2.0**-52, exponent - 1023
    for step in 2 ** np.arange(10):
        factor = jnp.where(power < 0, 2.0 ** -int(step), 2.0 ** int(step))
        size = jnp.where(abs(power) & step > 0, size * factor, size)
    size = jnp.where(exponent == 2047, jnp.where(fraction == 0, jnp.inf, jnp.nan), size)
    size = jnp.where(exponent == 0, 0, size)
    return jnp.where(bits < 0, -size, size)


def _bits(x: jax.Array) -> jax.Array:
    return lax.bitcast_convert_type(x, jnp.int32)


def _float(bits: jax.Array) -> jax.Array:
    return lax.bitcast_convert_type(bits, jnp.float32)


def _fields(x: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The 24 digits of a normal number, and its exponent as it is stored."""
    return _bits(x) & (_ONE - 1) | _ONE, _bits(x) >> _FRACTION_BITS & _INFINITE


def _is_normal(exponent: jax.Array) -> jax.Array:
    return (exponent > 0) & (exponent < _INFINITE)


def _assembled(digits: jax.Array, exponent: jax.Array) -> jax.Array:
    """The bits of a positive number. Digits that were rounded up to `2**24` carry over."""
    bits = (jnp.clip(exponent, -1, _INFINITE) - 1 << _FRACTION_BITS) + digits
    exponent += digits >> (_FRACTION_BITS + 1)
    return jnp.where(exponent >= _INFINITE, _INFINITE * _ONE, jnp.where(exponent > 0, bits, 0))


def _floor(correction: jax.Array) -> jax.Array:
    """An error in it matters only near a whole number, which the last step then rounds to."""
    return jnp.floor(correction).astype(jnp.int32)


def _stand_in(x: jax.Array) -> jax.Array:
    """1 for a normal number and 0 for a subnormal one, with its sign. Any device is exact there."""
    exponent = _fields(x)[1]
    size = jnp.where(exponent == 0, 0, _BIAS * _ONE).astype(jnp.int32)
    return jnp.where(exponent == _INFINITE, x, _float(_bits(x) & _SIGN | size))
