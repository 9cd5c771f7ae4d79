"""Rounding, neighbouring floats, and tests for infinity and NaN."""

from __future__ import annotations

import jax
import jax.numpy as jnp
from jax import lax

from jaxops._src.base import convert, dtypes, host
from jaxops._src.base.checks import require
from jaxops._src.base.convert import TensorLike
from jaxops._src.base.declaration import alias, op, version
from jaxops._src.base.tracing import array_module, as_jax
from jaxops._src.math.elementwise import apply, with_derivatives


@op("Floor")
def floor(x: TensorLike) -> jax.Array:
    """The largest whole number that is not above `x`, as a float.

    >>> ops.floor([-1.5, 1.5]).tolist()
    [-2.0, 1.0]
    """
    return apply(lax.floor, dtypes.FLOAT, x=x)


@op("Ceil")
def ceil(x: TensorLike) -> jax.Array:
    """The smallest whole number that is not below `x`, as a float.

    >>> ops.math.ceil([-1.5, 1.5]).tolist()
    [-1.0, 2.0]
    """
    return apply(lax.ceil, dtypes.FLOAT, x=x)


@op("Rint")
def rint(x: TensorLike) -> jax.Array:
    """The nearest whole number, as a float. Ties go to the even one.

    >>> ops.math.rint([0.5, 1.5, 2.5]).tolist()
    [0.0, 2.0, 2.0]
    """
    return apply(jnp.round, dtypes.FLOAT, x=x)


@op("Round")
def round(x: TensorLike) -> jax.Array:
    """`rint` that also takes integers, which it leaves as they are.

    >>> ops.math.round([0.5, 1.5, -2.5])
    Array([ 0.,  2., -2.], dtype=float32)
    """
    return apply(jnp.round, dtypes.REAL, x=x)


@op("NextAfter")
def next_after(x1: TensorLike, x2: TensorLike) -> jax.Array:
    """The float next to `x1` in the direction of `x2`. The gradient is that of `x1` itself.

    >>> ops.next_after(np.float32(2**24), [0.0, np.inf]).tolist()
    [16777215.0, 16777218.0]
    """
    return apply(_next_after, dtypes.FLOAT, x1=x1, x2=x2)


@with_derivatives(lambda dx1, *_: dx1, None)
def _next_after(x1: jax.Array, x2: jax.Array) -> jax.Array:
    return lax.nextafter(x1, x2)


@op("IsFinite")
def is_finite(x: TensorLike) -> jax.Array:
    """Which elements are neither infinite nor NaN.

    >>> ops.math.is_finite([1.0, -np.inf, np.nan]).tolist()
    [True, False, False]
    """
    return apply(lax.is_finite, dtypes.FLOAT, x=x)


@op("IsInf")
def is_inf(x: TensorLike) -> jax.Array:
    """Which elements are infinite, of either sign.

    >>> ops.math.is_inf([1.0, -np.inf, np.nan]).tolist()
    [False, True, False]
    """
    return apply(jnp.isinf, dtypes.FLOAT, x=x)


@op("IsNan")
def is_nan(x: TensorLike) -> jax.Array:
    """Which elements are NaN.

    >>> ops.math.is_nan([1.0, -np.inf, np.nan]).tolist()
    [False, False, True]
    """
    return apply(jnp.isnan, dtypes.FLOAT, x=x)


@version("CheckNumericsV2")
@op("CheckNumerics")
def check_numerics(tensor: TensorLike, message: str) -> jax.Array:
    """`tensor` itself, or an error that starts with `message` if it holds an infinity or a NaN.

    A traced tensor is checked only inside `ops.checks()`. The gradient passes unchecked.

    >>> ops.math.check_numerics([1.0, np.inf], "logits")
    Traceback (most recent call last):
    ValueError: check_numerics: logits: tensor must be finite, got inf
    """
    values = convert.tensor(tensor, "tensor", dtypes.FLOAT)
    label = host.string(message, "message").decode().replace("{", "{{").replace("}", "}}")
    require(array_module(values).isfinite, label + ": tensor must be finite, got {}", values)
    return as_jax(values)


nextafter = alias(next_after, "nextafter")
