"""Floating-point steps that every platform must round as TensorFlow's CPU kernels do.

XLA fuses `a * b + c`, regroups constants, and turns `a / b` into `a * (1 / b)`. An accelerator also
approximates quotients and roots of `float32`, may skip a rounding to 16 bits, and may keep the
subnormal numbers that a CPU flushes to zero. Each changes the last bit, and so the integer that a
value near a tie is rounded to.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jaxops._src.base import dtypes, float_bits
from jaxops._src.base.varying import varying_together


def rounded(value: jax.Array) -> jax.Array:
    """`value`, kept apart from the operation that uses it next.

    It swaps one NaN for another. An `optimization_barrier` would not do, since JAX 0.10 drops it
    before it fuses a multiply-add; nor would a test for NaN, or one that involves the sign, which
    the compiler can often settle. A TPU cannot read the bits of a `float64`.
    """
    probe = lax.stop_gradient(value).astype(jnp.float32 if value.itemsize == 8 else value.dtype)
    bits = lax.bitcast_convert_type(probe, jnp.dtype(f"i{probe.itemsize}"))
    return jnp.where(bits << 1 == -2, jnp.nan, value)


def multiply(a: Any, b: Any) -> jax.Array:
    return rounded(jnp.multiply(a, b))


def divide(a: Any, b: Any) -> jax.Array:
    return _divided(*(jnp.asarray(operand, jnp.result_type(a, b)) for operand in (a, b)))


@functools.partial(jax.jit, inline=True)  # The form for accelerators is long; it is traced once.
def _divided(a: jax.Array, b: jax.Array) -> jax.Array:
    # The barrier hides a constant divisor. The `where` hides a broadcast one, also under `vmap`;
    # its condition mixes both operands, so that a constant `a` cannot be folded out of it.
    a, b = jnp.broadcast_arrays(a, lax.optimization_barrier(b))
    native = rounded(a) / jnp.where((a < b) | (a >= b), b, jnp.nan)
    return _corrected(float_bits.quotient, native, a, b)


def quotient(a: jax.Array, b: jax.Array) -> jax.Array:
    """`divide` without its cost on a CPU, for a divisor that is neither constant nor broadcast."""
    return _corrected(float_bits.quotient, a / b, *jnp.broadcast_arrays(a, b))


def sqrt(x: jax.Array) -> jax.Array:
    return _corrected(float_bits.root, lax.sqrt(x), x)


def flushed(x: jax.Array) -> jax.Array:
    """`x`, with 0 for a subnormal number, which a CPU takes it for in all arithmetic."""
    is_subnormal = (abs(x) < jnp.finfo(x.dtype).tiny) & (x != 0)
    return x - lax.stop_gradient(jnp.where(is_subnormal, x, 0))


def narrowed(x: jax.Array, dtype: Any) -> jax.Array:
    """`x` as a shorter float. An accelerator would skip the rounding if a wider type came next."""
    return lax.platform_dependent(x.astype(dtype), cpu=lambda x: x, default=rounded)


def _corrected(exact: Callable[..., jax.Array], native: jax.Array, *operands: Any) -> jax.Array:
    """On a CPU `native`, and elsewhere `exact` of the operands as `float32`.

    16-bit floats may be rounded twice, since `float32` has over twice their digits. A GPU rounds
    `float64` correctly, and a TPU has no true `float64` to correct.
    """
    if native.dtype not in dtypes.FLOAT.dtypes or native.itemsize == 8:
        return native
    return _by_platform(exact, *varying_together(native, *map(lax.stop_gradient, operands)))


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _by_platform(exact: Callable[..., jax.Array], *arrays: jax.Array) -> jax.Array:
    def elsewhere(native: jax.Array, *operands: jax.Array) -> jax.Array:
        result = exact(*(x.astype(jnp.float32) for x in operands))
        result = result if native.itemsize == 4 else rounded(result.astype(native.dtype))
        return straight_through(native, result)

    return lax.platform_dependent(*arrays, cpu=lambda native, *_: native, default=elsewhere)


_by_platform.defjvp(lambda exact, primals, tangents: (_by_platform(exact, *primals), tangents[0]))


def power_of_two(exponent: Any) -> jax.Array:
    """In `float32`, for an integer from -126 to 127. `exp2` and `ldexp` may be a last bit off."""
    return lax.bitcast_convert_type((jnp.asarray(exponent, jnp.int32) + 127) << 23, jnp.float32)


def round_half_away(value: jax.Array) -> jax.Array:
    return lax.round(value, lax.RoundingMethod.AWAY_FROM_ZERO)


def with_gradient_of(smooth: jax.Array, exact: jax.Array) -> jax.Array:
    """The value of `exact`, or NaN where `smooth` is NaN, with the derivatives of `smooth`."""
    smooth, exact = varying_together(smooth, exact)
    return straight_through(smooth, jnp.where(smooth == smooth, exact, smooth))


def straight_through(smooth: jax.Array, exact: jax.Array) -> jax.Array:
    """`exact` with the derivatives of `smooth`, whose value compiled code never works out."""
    return _detached_value(*varying_together(smooth, lax.stop_gradient(exact)))


def differentiated_as(cheaper: jax.Array, exact: jax.Array) -> jax.Array:
    """`exact`, differentiated by way of another formula that has the same derivatives."""
    return _second_value(*varying_together(cheaper, exact))


@jax.custom_jvp
def _second_value(_: jax.Array, exact: jax.Array) -> jax.Array:
    return exact


_second_value.defjvp(lambda primals, tangents: (_second_value(*primals), tangents[0]))


@jax.custom_jvp
def _detached_value(_: jax.Array, exact: jax.Array) -> jax.Array:
    return exact


@_detached_value.defjvp
def _detached_value_jvp(primals: Any, tangents: Any) -> tuple[jax.Array, jax.Array]:
    smooth, exact = primals
    if jax.__version_info__ < (0, 12) and jnp.issubdtype(exact.dtype, jnp.inexact):
        # In a loop's second derivative JAX forgets this rule, and finds the slope of a zero.
        finite = jnp.where(jnp.isfinite(smooth), smooth, 0)
        exact -= lax.stop_gradient(finite) - finite
    return _detached_value(smooth, exact), tangents[0]
