"""The runtimes' three ways to multiply an integer by a ratio of scales.

Each is built outside a kernel: concrete scales then take NumPy's `float64`, and only traced ones
pay for `Double`.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._src.base import ieee, wide
from jaxops._src.base.declaration import kernel
from jaxops._src.base.tracing import is_traced
from jaxops._src.base.wide import Wide
from jaxops._src.lite.arithmetic import fixed_point
from jaxops._src.math.double import Double


class InFloat32(NamedTuple):
    """XNNPACK's way: `x * (a * b / c)`, rounded to even."""

    a: Any
    b: Any
    c: Any

    def __call__(self, x: jax.Array) -> jax.Array:
        a, b, c = lax.stop_gradient(tuple(self))
        factor = lax.optimization_barrier(ieee.divide(ieee.multiply(a, b), c))
        return jnp.rint(x.astype(jnp.float32) * lax.broadcast_to_rank(factor, x.ndim))


class InFloat64(NamedTuple):
    """One rounding, with ties away from zero."""

    factor: Double

    @classmethod
    def of(cls, a: Any, b: Any, c: Any) -> InFloat64:
        """For `a * b / c`."""
        if is_traced(a, b, c):
            return cls(_ratio(a, b, c))
        return cls(Double.constant(_concrete_ratio(a, b, c)))

    def __call__(self, x: jax.Array | Wide) -> jax.Array:
        factor = jax.tree.map(lambda part: jnp.broadcast_to(part, x.shape), self.factor)
        product = (Double.of_wide(x) if isinstance(x, Wide) else Double.of_int32(x)) * factor
        is_small = product.split()[1] < 31
        huge = jnp.where(product.negative, jnp.int32(-(2**30)), 2**30)
        return jnp.where(is_small, product.nearest().low.astype(jnp.int32), huge)


class InFixedPoint(NamedTuple):
    """gemmlowp's way: `x * mantissa / 2**31`, rounded, and then `2**shift`, rounded again."""

    mantissa: Any
    shift: Any

    @classmethod
    def of(cls, a: Any, b: Any, c: Any) -> InFixedPoint:
        """For `a * b / c`."""
        if is_traced(a, b, c):
            return _in_fixed_point(a, b, c)
        return cls.of_number(_concrete_ratio(a, b, c))

    @classmethod
    def of_float32(cls, a: Any, b: Any, c: Any) -> InFixedPoint:
        """For `a * b / c`, where each step is rounded to `float32`."""
        if not is_traced(a, b, c):
            return cls.of_number(np.float32(a) * np.float32(b) / np.float32(c))
        fraction, shift = jnp.frexp(lax.stop_gradient(ieee.divide(ieee.multiply(a, b), c)))
        return cls._normalized(jnp, (fraction * 2.0**31).astype(jnp.uint32), shift)

    @classmethod
    def of_number(cls, factor: Any) -> InFixedPoint:
        """For a concrete factor that is not negative."""
        fraction, shift = np.frexp(np.asarray(factor, np.float64))
        return cls._normalized(np, np.floor(fraction * 2.0**31 + 0.5).astype(np.uint32), shift)

    @classmethod
    def _normalized(cls, xp: Any, mantissa: Any, shift: Any) -> InFixedPoint:
        carry = mantissa >> 31
        mantissa, shift = (mantissa >> carry).astype(np.int32), shift + carry.astype(np.int32)
        return cls(xp.where(shift < -31, 0, mantissa), xp.where(shift < -31, 0, shift))

    def __call__(self, x: jax.Array | Wide, ties_up: Any = False) -> jax.Array:
        mantissa, shift = (lax.broadcast_to_rank(jnp.asarray(part), x.ndim) for part in self)
        if isinstance(x, Wide):
            return _times_16_bits(x, mantissa, shift)
        product = fixed_point.multiply(x << jnp.maximum(shift, 0), mantissa)
        return fixed_point.shift_right(product, jnp.maximum(-shift, 0), ties_up)


def _times_16_bits(x: Wide, mantissa: jax.Array, shift: jax.Array) -> jax.Array:
    """For 64 bits the runtimes keep half of the mantissa, and round once, with ties up."""
    factor, count = jnp.minimum(((mantissa >> 15) + 1) >> 1, 2**15 - 1), 15 - shift
    # `Wide` shifts in zeros, so the product is lifted above 0 first.
    lift, half = wide.constant(2**62), wide.constant(1) << (count - 1)
    lifted = x * wide.widened(factor) + lift + half
    return ((lifted >> count) - (lift >> count)).low.astype(jnp.int32)


def _concrete_ratio(*scales: Any) -> np.ndarray:
    a, b, c = (np.asarray(scale, np.float32).astype(np.float64) for scale in scales)
    return a * b / c


@kernel
def _ratio(*scales: Any) -> Double:
    singles = jnp.broadcast_arrays(*(jnp.asarray(scale, jnp.float32) for scale in scales))
    a, b, c = map(Double.of_float32, singles)
    # Without the barrier, XLA would work this out again for each element that it multiplies.
    return lax.optimization_barrier(a * b / c)


@kernel
def _in_fixed_point(*scales: Any) -> InFixedPoint:
    fraction, shift = _ratio(*scales).split()
    mantissa = wide.narrowed(fraction.times_power_of_two(31).nearest()).astype(jnp.uint32)
    return lax.optimization_barrier(InFixedPoint._normalized(jnp, mantissa, shift))


Rescale = InFloat32 | InFloat64 | InFixedPoint
