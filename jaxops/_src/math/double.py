"""Correctly rounded `float64` arithmetic on integers.

TensorFlow works out its 32-bit ranges and the bins of a histogram in `double`, as LiteRT does its
multipliers, and their last bits reach the result. With 64-bit types off, and on a TPU, there is no
`float64` to repeat that in. Only finite values are represented.
"""

from __future__ import annotations

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._src.base import wide
from jaxops._src.base.tracing import as_jax
from jaxops._src.base.varying import varying_like
from jaxops._src.base.wide import Wide

_TOP_BIT = 62
_BITS_IN_A_LAUNCH = 15
_QUOTIENT_BITS = 58
_EXPONENT_OF_ZERO = -(2**20)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class Double:
    """`±mantissa * 2**exponent`, with the mantissa's top bit at `_TOP_BIT` unless it is zero."""

    negative: jax.Array
    mantissa: Wide
    exponent: jax.Array

    @classmethod
    def constant(cls, value: float | np.ndarray) -> Double:
        fraction, exponent = np.frexp(np.abs(value))
        mantissa = wide.wide(np.ldexp(fraction, _TOP_BIT + 1).astype(np.uint64))
        exponent = np.where(value, exponent - _TOP_BIT - 1, _EXPONENT_OF_ZERO).astype(np.int32)
        return cls(as_jax(np.less(value, 0)), mantissa, as_jax(exponent))

    @classmethod
    def of_int32(cls, value: jax.Array) -> Double:
        magnitude = wide.widened(jnp.abs(value).astype(jnp.uint32))
        return _normalized(value < 0, magnitude, jnp.zeros_like(value, jnp.int32))

    @classmethod
    def of_wide(cls, value: Wide) -> Double:
        negative = wide.is_negative(value)
        exponent = jnp.zeros_like(value.low, jnp.int32)
        return _normalized(negative, wide.negated_if(negative, value), exponent)

    @classmethod
    def of_float32(cls, value: jax.Array) -> Double:
        bits = lax.bitcast_convert_type(lax.stop_gradient(value), jnp.int32)
        biased = (bits >> 23) & 0xFF
        mantissa = (bits & 0x7FFFFF) | jnp.where(biased > 0, 1 << 23, 0).astype(jnp.int32)
        return _normalized(bits < 0, wide.widened(mantissa), jnp.maximum(biased, 1) - 150)

    def to_float32(self) -> jax.Array:
        """The nearest `float32`. Subnormal ones become zero, as in XLA's own arithmetic."""
        single = self._rounded_to(24)
        biased = jnp.clip(single.exponent + _TOP_BIT + 127, 0, 255)
        fraction = (single.mantissa >> (_TOP_BIT - 23)).low.astype(jnp.int32) & 0x7FFFFF
        bits = biased << 23 | jnp.where((biased > 0) & (biased < 255), fraction, 0)
        magnitude = lax.bitcast_convert_type(bits, jnp.float32)
        return jnp.where(self.negative, -magnitude, magnitude)

    def split(self) -> tuple[Double, jax.Array]:
        """`fraction` and `exponent` of a value that is not zero, as C's `frexp` gives them."""
        fraction = Double(self.negative, self.mantissa, jnp.full_like(self.exponent, -_TOP_BIT - 1))
        return fraction, self.exponent + _TOP_BIT + 1

    def times_power_of_two(self, power: int) -> Double:
        return Double(self.negative, self.mantissa, self.exponent + power)

    def truncated(self) -> Wide:
        """The integer toward zero. Larger values than 2**61 give one between 2**60 and that."""
        return wide.negated_if(self.negative, self.mantissa >> jnp.maximum(-self.exponent, 2))

    def nearest(self) -> Wide:
        """The nearest integer, with ties away from zero, limited like `truncated`."""
        halves = self.mantissa >> jnp.maximum(-self.exponent - 1, 1)
        return wide.negated_if(self.negative, (halves + wide.constant(1)) >> 1)

    def __neg__(self) -> Double:
        return Double(~self.negative, self.mantissa, self.exponent)

    def __add__(self, other: Double) -> Double:
        exponent = jnp.maximum(self.exponent, other.exponent) + 2
        total = self._signed_at(exponent) + other._signed_at(exponent)
        negative = wide.is_negative(total)
        return _normalized(negative, wide.negated_if(negative, total), exponent)._rounded_to(53)

    def __mul__(self, other: Double) -> Double:
        high = wide.multiply_high(self.mantissa, other.mantissa)
        product = _sticky(high, self.mantissa * other.mantissa)
        exponent = self.exponent + other.exponent + 64
        return _normalized(self.negative ^ other.negative, product, exponent)._rounded_to(53)

    def __truediv__(self, other: Double) -> Double:
        def next_bit(_: int, state: tuple[Wide, Wide]) -> tuple[Wide, Wide]:
            quotient, remainder = state
            fits = ~(remainder < other.mantissa)
            remainder = wide.select(fits, remainder - other.mantissa, remainder)
            return quotient << 1 | wide.widened(fits), remainder << 1

        shape = jnp.broadcast_shapes(self.mantissa.shape, other.mantissa.shape)
        like = (self.mantissa.low, other.mantissa.low)
        start = jax.tree.map(
            lambda half: varying_like(jnp.broadcast_to(half, shape), *like),
            (wide.constant(0), self.mantissa),
        )
        divided = functools.partial(lax.fori_loop, 0, _QUOTIENT_BITS, next_bit, start)
        quotient = _sticky(
            *lax.platform_dependent(cpu=divided, default=lambda: divided(unroll=_BITS_IN_A_LAUNCH))
        )
        exponent = self.exponent - other.exponent - (_QUOTIENT_BITS - 1)
        return _normalized(self.negative ^ other.negative, quotient, exponent)._rounded_to(53)

    def _signed_at(self, exponent: jax.Array) -> Wide:
        """The signed mantissa that this value has with a larger `exponent`."""
        shift = jnp.minimum(exponent - self.exponent, 64)
        aligned = _sticky(self.mantissa >> shift, self.mantissa << (64 - shift))
        return wide.negated_if(self.negative, aligned)

    def _rounded_to(self, bits: int) -> Double:
        dropped = _TOP_BIT + 1 - bits
        is_odd = wide.widened((self.mantissa >> dropped).low & 1)
        kept = (self.mantissa + wide.constant(2 ** (dropped - 1) - 1) + is_odd) >> dropped
        return _normalized(self.negative, kept, self.exponent + dropped)


def _normalized(negative: jax.Array, mantissa: Wide, exponent: jax.Array) -> Double:
    shift = wide.leading_zeros(mantissa) - (63 - _TOP_BIT)
    exponent = jnp.where(wide.is_zero(mantissa), _EXPONENT_OF_ZERO, exponent - shift)
    return Double(negative, mantissa << shift, exponent)


def _sticky(kept: Wide, lost: Wide) -> Wide:
    """`kept`, with its last bit set if anything was lost: enough to round correctly later."""
    return kept | wide.widened(~wide.is_zero(lost))
