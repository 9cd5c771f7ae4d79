"""Circular and hyperbolic functions, and their inverses."""

from __future__ import annotations

import jax
import jax.numpy as jnp
from jax import lax

from jaxops._src.base import dtypes
from jaxops._src.base.convert import TensorLike
from jaxops._src.base.declaration import op
from jaxops._src.math.elementwise import apply, widened, with_derivatives


@op("Sin")
def sin(x: TensorLike) -> jax.Array:
    """The sine of an angle in radians.

    >>> np.asarray(ops.sin([0.0, np.pi / 6, np.pi / 2])).round(3).tolist()
    [0.0, 0.5, 1.0]
    """
    return apply(lax.sin, dtypes.INEXACT, x=x)


@op("Cos")
def cos(x: TensorLike) -> jax.Array:
    """The cosine of an angle in radians.

    >>> np.asarray(ops.cos([0.0, np.pi / 3, np.pi])).round(3).tolist()
    [1.0, 0.5, -1.0]
    """
    return apply(lax.cos, dtypes.INEXACT, x=x)


@op("Tan")
def tan(x: TensorLike) -> jax.Array:
    """The tangent of an angle in radians.

    >>> round(ops.tan(np.pi / 4).item(), 3)
    1.0
    """
    return apply(lax.tan, dtypes.INEXACT, x=x)


@op("Asin")
def asin(x: TensorLike) -> jax.Array:
    """The inverse sine, from `-pi / 2` to `pi / 2`. A real `x` outside [-1, 1] gives NaN.

    >>> np.degrees(np.asarray(ops.math.asin([0.5, -1.0, 2.0]))).round().tolist()
    [30.0, -90.0, nan]
    """
    return apply(lax.asin, dtypes.INEXACT, x=x)


@op("Acos")
def acos(x: TensorLike) -> jax.Array:
    """The inverse cosine, from 0 to `pi`. A real `x` outside [-1, 1] gives NaN.

    >>> np.degrees(np.asarray(ops.math.acos([0.5, -1.0, 2.0]))).round().tolist()
    [60.0, 180.0, nan]
    """
    return apply(lax.acos, dtypes.INEXACT, x=x)


@op("Atan")
def atan(x: TensorLike) -> jax.Array:
    """The inverse tangent, from `-pi / 2` to `pi / 2`.

    >>> np.degrees(np.asarray(ops.math.atan([1.0, -np.inf]))).round().tolist()
    [45.0, -90.0]
    """
    return apply(lax.atan, dtypes.INEXACT, x=x)


@op("Atan2")
def atan2(y: TensorLike, x: TensorLike) -> jax.Array:
    """The angle of the point `(x, y)`, from `-pi` to `pi`. The gradients at the origin are 0.

    >>> np.degrees(np.asarray(ops.math.atan2([1.0, -1.0], -1.0))).round().tolist()
    [135.0, -135.0]
    """
    return apply(angle_of_point, dtypes.FLOAT, y=y, x=x)


def _over_squared_radius(side: jax.Array, other: jax.Array) -> jax.Array:
    radius = jnp.hypot(side, jnp.where((side == 0) & (other == 0), 1, other))
    return side / radius / radius


@widened
@with_derivatives(
    lambda dy, _, y, x: dy * _over_squared_radius(x, y),
    lambda dx, _, y, x: dx * -_over_squared_radius(y, x),
)
def angle_of_point(y: jax.Array, x: jax.Array) -> jax.Array:
    return lax.atan2(y, x)


@op("Sinh")
def sinh(x: TensorLike) -> jax.Array:
    """The hyperbolic sine."""
    return apply(_sinh, dtypes.INEXACT, x=x)


def _sinh(x: jax.Array) -> jax.Array:
    if not jnp.iscomplexobj(x):
        return lax.sinh(x)
    # XLA subtracts two complex exponentials, which cancel near 0.
    turned = lax.sin(lax.complex(-x.imag, x.real))
    return lax.complex(turned.imag, -turned.real)


@op("Cosh")
def cosh(x: TensorLike) -> jax.Array:
    """The hyperbolic cosine."""
    return apply(lax.cosh, dtypes.INEXACT, x=x)


@op("Tanh")
def tanh(x: TensorLike) -> jax.Array:
    """The hyperbolic tangent.

    >>> np.asarray(ops.tanh([-np.inf, 0.0, 1.0])).round(3)
    array([-1.   ,  0.   ,  0.762], dtype=float32)
    """
    return apply(lax.tanh, dtypes.INEXACT, x=x)


@op("Asinh")
def asinh(x: TensorLike) -> jax.Array:
    """The inverse hyperbolic sine."""
    return apply(lax.asinh, dtypes.INEXACT, x=x)


@op("Acosh")
def acosh(x: TensorLike) -> jax.Array:
    """The inverse hyperbolic cosine. A real `x` below 1 gives NaN."""
    return apply(_acosh, dtypes.INEXACT, x=x)


# One root of `x**2 - 1` would have the wrong sign in the left half of the complex plane.
@with_derivatives(lambda dx, _, x: dx * (lax.rsqrt(x - 1) * lax.rsqrt(x + 1)))
def _acosh(x: jax.Array) -> jax.Array:
    return lax.acosh(x)


@op("Atanh")
def atanh(x: TensorLike) -> jax.Array:
    """The inverse hyperbolic tangent. A real `x` outside [-1, 1] gives NaN.

    >>> ops.math.atanh([0.0, 1.0, 2.0]).tolist()
    [0.0, inf, nan]
    """
    return apply(lax.atanh, dtypes.INEXACT, x=x)
