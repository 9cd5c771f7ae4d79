"""Quotients and remainders."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._src.base import convert, dtypes, forward_mode, ieee, symbolic
from jaxops._src.base.checks import require
from jaxops._src.base.convert import Tensor, TensorLike
from jaxops._src.base.declaration import alias, op, version
from jaxops._src.math.elementwise import Elementwise, apply, broadcast, with_derivatives


@op("Div", int64=("x", "y"))
def div(x: TensorLike, y: TensorLike) -> jax.Array:
    """`x / y` in the operands' dtype, broadcast. Integers round toward zero.

    An integer divisor of 0 is an error, or gives 0 where it is traced. `truediv` gives floats.

    >>> ops.math.div([7, -7], 2)
    Array([ 3, -3], dtype=int32)
    """
    return _apply_division(_quotient, dtypes.NUMBER, x, y)


@op("RealDiv")
def real_div(x: TensorLike, y: TensorLike) -> jax.Array:
    """`x / y` for floating-point or complex operands, broadcast.

    >>> ops.math.real_div([1.0, 1.0, 0.0], [2.0, 0.0, 0.0]).tolist()
    [0.5, inf, nan]
    """
    return apply(_quotient, dtypes.INEXACT, x=x, y=y)


@op(int64=("x", "y"))
def truediv(x: TensorLike, y: TensorLike) -> jax.Array:
    """`x / y` as Python divides, broadcast: integers give floats.

    Integers of 8 or 16 bits give `float32`, and wider ones `float64` where 64-bit types are on.

    >>> ops.math.truediv([7, -7], 2)
    Array([ 3.5, -3.5], dtype=float32)
    """
    return apply(_true_quotient, dtypes.NUMBER, x=x, y=y)


@op("DivNoNan")
def div_no_nan(x: TensorLike, y: TensorLike) -> jax.Array:
    """`x / y`, but 0 where `y` is 0. Both gradients are 0 there too.

    >>> ops.math.div_no_nan([1.0, np.nan, 1.0], [0.0, 0.0, 4.0])
    Array([0.  , 0.  , 0.25], dtype=float32)
    """
    return apply(_quotient_unless_by_zero, dtypes.INEXACT, x=x, y=y)


@op(int64=("x", "y"))
def divide_no_nan(x: TensorLike, y: TensorLike) -> jax.Array:
    """`x / y`, but 0 where `y` is 0.

    Unlike `div_no_nan`, it also takes integers, and gives floats for them as `truediv` does.

    >>> ops.math.divide_no_nan([1, 1], [2, 0]).tolist()
    [0.5, 0.0]
    """
    return apply(_quotient_unless_by_zero, dtypes.NUMBER, x=x, y=y)


@op("Xdivy")
def xdivy(x: TensorLike, y: TensorLike) -> jax.Array:
    """`x / y`, but 0 where `x` is 0. As in TensorFlow, both gradients are 0 there too.

    >>> ops.math.xdivy([0.0, 1.0, 1.0], [0.0, 0.0, 2.0]).tolist()
    [0.0, inf, 0.5]
    """
    return apply(quotient_unless_of_zero, dtypes.INEXACT, x=x, y=y)


@version("Inv")
@op("Reciprocal")
def reciprocal(x: TensorLike) -> jax.Array:
    """`1 / x`, for a floating-point or complex `x`.

    >>> ops.math.reciprocal([4.0, 0.0, -0.0]).tolist()
    [0.25, inf, -inf]
    """
    return apply(_reciprocal, dtypes.INEXACT, x=x)


@op("FloorDiv", int64=("x", "y"), symbolic=symbolic.computed(np.floor_divide))
def floor_div(x: TensorLike, y: TensorLike) -> jax.Array:
    """`x / y` rounded down, broadcast.

    For floats this is the floor of the rounded quotient: 1.0 by 0.1 is 10, where Python's `//`
    gives 9. An integer divisor of 0 is an error, or gives 0 where it is traced.

    >>> ops.math.floor_div([7, -7], 2)
    Array([ 3, -4], dtype=int32)
    """
    return _apply_division(_floored_quotient, dtypes.REAL, x, y)


@op("TruncateDiv", int64=("x", "y"))
def truncate_div(x: TensorLike, y: TensorLike) -> jax.Array:
    """`x / y` rounded toward zero, broadcast.

    An integer divisor of 0 is an error, or gives 0 where it is traced.

    >>> ops.math.truncate_div([7, -7], 2).tolist()  # Python's -7 // 2 is -4.
    [3, -3]
    """
    return _apply_division(_truncated_quotient, dtypes.REAL, x, y)


@op("FloorMod", int64=("x", "y"), symbolic=symbolic.computed(np.mod))
def floor_mod(x: TensorLike, y: TensorLike) -> jax.Array:
    """The remainder with the sign of `y`, as Python's `%` gives it.

    An integer divisor of 0 is an error, or gives 0 where it is traced.

    >>> ops.math.floor_mod([7, -7], 3)
    Array([1, 2], dtype=int32)
    """
    return _apply_division(_floored_remainder, dtypes.REAL, x, y)


@version("TruncateMod")
@op("Mod", int64=("x", "y"))
def truncate_mod(x: TensorLike, y: TensorLike) -> jax.Array:
    """The remainder with the sign of `x`, as in C.

    An integer divisor of 0 is an error, or gives 0 where it is traced.

    >>> ops.math.truncate_mod([7, -7], 3)
    Array([ 1, -1], dtype=int32)
    """
    return _apply_division(_truncated_remainder, dtypes.REAL, x, y)


def _apply_division(function: Elementwise, kind: dtypes.Kind, x: Any, y: Any) -> jax.Array:
    x, y = convert.matching(kind, x=x, y=y)
    if _is_integer(y) and x.size:
        require(lambda y: y != 0, "integer division by zero", y)
    return broadcast(x, y, function=function, names=("x", "y"))


# JAX's own rule squares `y`, which overflows long before the derivative does.
@with_derivatives(lambda dx, _, _x, y: dx / y, lambda dy, quotient, _x, y: dy * (-quotient / y))
def _quotient(x: jax.Array, y: jax.Array) -> jax.Array:
    if _is_integer(x):
        return jnp.where(y == 0, 0, lax.div(x, y))
    # Times the reciprocal of a broadcast divisor, 49 / 49 would fall short of 1.
    return lax.div(x, y) if jnp.iscomplexobj(x) else forward_mode.transposable(ieee.divide, x, y)


@with_derivatives(lambda dx, inverse, _: -dx * inverse * inverse)
def _reciprocal(x: jax.Array) -> jax.Array:
    return ieee.quotient(jnp.ones_like(x), x)


def _true_quotient(x: jax.Array, y: jax.Array) -> jax.Array:
    if _is_integer(x):
        dtype = dtypes.on_device(np.promote_types(x.dtype, np.float32))
        x, y = x.astype(dtype), y.astype(dtype)
    return _quotient(x, y)


def _quotient_unless_by_zero(x: jax.Array, y: jax.Array) -> jax.Array:
    return _true_quotient(jnp.where(y == 0, 0, x), jnp.where(y == 0, 1, y))


def quotient_unless_of_zero(x: jax.Array, y: jax.Array) -> jax.Array:
    return _quotient(jnp.where(x == 0, 0, x), jnp.where(x == 0, 1, y))


def _floored_quotient(x: jax.Array, y: jax.Array) -> jax.Array:
    return jnp.where(y == 0, 0, x // y) if _is_integer(x) else jnp.floor(_quotient(x, y))


def _truncated_quotient(x: jax.Array, y: jax.Array) -> jax.Array:
    return jnp.trunc(_quotient(x, y))


@with_derivatives(lambda dx, *_: dx, lambda dy, _, x, y: dy * -_floored_quotient(x, y))
def _floored_remainder(x: jax.Array, y: jax.Array) -> jax.Array:
    return jnp.remainder(x, y)


@with_derivatives(lambda dx, *_: dx, lambda dy, _, x, y: dy * -_truncated_quotient(x, y))
def _truncated_remainder(x: jax.Array, y: jax.Array) -> jax.Array:
    return jnp.fmod(x, y)


def _is_integer(x: Tensor) -> bool:
    return x.dtype in dtypes.INTEGER.dtypes


divide = alias(truediv, "divide")
realdiv = alias(real_div, "realdiv")
floordiv = alias(floor_div, "floordiv")
floormod = alias(floor_mod, "floormod")
mod = alias(floor_mod, "mod")
truncatediv = alias(truncate_div, "truncatediv")
truncatemod = alias(truncate_mod, "truncatemod")
