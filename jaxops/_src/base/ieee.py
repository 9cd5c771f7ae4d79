"""Floating-point steps that XLA must round exactly as they are written.

XLA fuses `a * b + c`, regroups constants, and turns `a / b` into `a * (1 / b)`. Each changes the
last bit, and so the integer that a value near a tie is rounded to.
"""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jaxops._src.base.varying import varying_together


def rounded(value: jax.Array) -> jax.Array:
    """`value`, kept apart from the operation that uses it next.

    It swaps one NaN for another. An `optimization_barrier` would not do, since JAX 0.10 drops it
    before it fuses a multiply-add; nor would a test for NaN, or one that involves the sign, which
    the compiler can often settle.
    """
    bits = lax.bitcast_convert_type(lax.stop_gradient(value), jnp.dtype(f"i{value.itemsize}"))
    return jnp.where(bits << 1 == -2, jnp.nan, value)


def multiply(a: Any, b: Any) -> jax.Array:
    return rounded(jnp.multiply(a, b))


def divide(a: Any, b: Any) -> jax.Array:
    a, b = (jnp.asarray(operand, jnp.result_type(a, b)) for operand in (a, b))
    # The barrier hides a constant divisor. The `where` hides a broadcast one, also under `vmap`;
    # its condition mixes both operands, so that a constant `a` cannot be folded out of it.
    a, b = jnp.broadcast_arrays(a, lax.optimization_barrier(b))
    return rounded(a) / jnp.where((a < b) | (a >= b), b, jnp.nan)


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
