"""Roots, exponentials and logarithms."""

from __future__ import annotations

import jax
import jax.numpy as jnp
from jax import lax

from jaxops._src.base import dtypes, ieee
from jaxops._src.base.convert import TensorLike
from jaxops._src.base.declaration import op
from jaxops._src.math.division import quotient_unless_of_zero
from jaxops._src.math.elementwise import Elementwise, apply, widened, with_derivatives


@op("Sqrt")
def sqrt(x: TensorLike) -> jax.Array:
    """The square root, which is NaN for a negative real `x`. The gradient at 0 is infinite.

    >>> np.asarray(ops.sqrt([4.0, 0.0, -1.0])).round(3).tolist()
    [2.0, 0.0, nan]
    """
    return apply(ieee.sqrt, dtypes.INEXACT, x=x)


@op("Rsqrt")
def rsqrt(x: TensorLike) -> jax.Array:
    """`1 / sqrt(x)`.

    >>> np.asarray(ops.math.rsqrt([4.0, 0.0, -1.0])).round(3).tolist()
    [0.5, inf, nan]
    """
    return apply(lax.rsqrt, dtypes.INEXACT, x=x)


@op("Exp")
def exp(x: TensorLike) -> jax.Array:
    """`e` to the power `x`.

    >>> np.asarray(ops.exp([-np.inf, 0.0, 1.0])).round(3)
    array([0.   , 1.   , 2.718], dtype=float32)
    """
    return apply(_exp, dtypes.INEXACT, x=x)


@with_derivatives(lambda dx, power, _: dx * power)
def _exp(x: jax.Array) -> jax.Array:
    # JAX 0.10 compiles the `exp` of a constant NaN, as a fault gives, to a read of stale memory.
    return lax.exp(x) if jnp.iscomplexobj(x) else jnp.where(x == x, lax.exp(x), x)


@op("Expm1")
def expm1(x: TensorLike) -> jax.Array:
    """`exp(x) - 1`, accurate near 0.

    >>> print(f"{ops.math.expm1(1e-10):.3g}")  # In float32, exp(1e-10) - 1 is 0.
    1e-10
    """
    return apply(_expm1, dtypes.INEXACT, x=x)


# JAX's own rule adds 1 to the result, which leaves no digits where that is near -1.
@with_derivatives(lambda dx, _, x: dx * lax.exp(x))
def _expm1(x: jax.Array) -> jax.Array:
    return lax.expm1(x)


@op("Log")
def log(x: TensorLike) -> jax.Array:
    """The natural logarithm, which is `-inf` at 0 and NaN for a negative real `x`.

    >>> ops.math.log([1.0, 0.0, -1.0]).tolist()
    [0.0, -inf, nan]
    """
    return apply(lax.log, dtypes.INEXACT, x=x)


@op("Log1p")
def log1p(x: TensorLike) -> jax.Array:
    """`log(1 + x)`, accurate near 0.

    >>> print(f"{ops.math.log1p(1e-10):.3g}")  # In float32, log(1 + 1e-10) is 0.
    1e-10
    """
    return apply(lax.log1p, dtypes.INEXACT, x=x)


@op("Xlogy")
def xlogy(x: TensorLike, y: TensorLike) -> jax.Array:
    """`x * log(y)`, but 0 where `x` is 0.

    The gradients are finite there: by `x` it is `log(y)`, or 0 where that is infinite or NaN.

    >>> ops.math.xlogy([0.0, 2.0], [0.0, 1.0])
    Array([0., 0.], dtype=float32)
    """
    return apply(_xlogy, dtypes.INEXACT, x=x, y=y)


@op("Xlog1py")
def xlog1py(x: TensorLike, y: TensorLike) -> jax.Array:
    """`x * log(1 + y)`, but 0 where `x` is 0, as in `xlogy`. It is accurate for a `y` near 0.

    >>> ops.math.xlog1py([0.0, 1.0], -1.0).tolist()
    [0.0, -inf]
    """
    return apply(_xlog1py, dtypes.INEXACT, x=x, y=y)


def _times(logarithm: Elementwise, argument: Elementwise) -> Elementwise:
    """`x * logarithm(y)`, which stands for the logarithm of `argument(y)`."""

    def by_x(dx: jax.Array, _: jax.Array, x: jax.Array, y: jax.Array) -> jax.Array:
        is_lost = (x == 0) & ~jnp.isfinite(logarithm(y))
        return dx * jnp.where(is_lost, 0, logarithm(jnp.where(is_lost, 1, y)))

    @widened
    @with_derivatives(by_x, lambda dy, _, x, y: dy * quotient_unless_of_zero(x, argument(y)))
    def product(x: jax.Array, y: jax.Array) -> jax.Array:
        return jnp.where(x == 0, x, x * logarithm(y))

    return product


_xlogy = _times(jnp.log, lambda y: y)
_xlog1py = _times(jnp.log1p, lambda y: 1 + y)


@op("Sigmoid")
def sigmoid(x: TensorLike) -> jax.Array:
    """The logistic function `1 / (1 + exp(-x))`.

    >>> np.asarray(ops.sigmoid([-1000.0, 0.0, 1000.0])).round(3).tolist()
    [0.0, 0.5, 1.0]
    """
    return apply(_sigmoid, dtypes.INEXACT, x=x)


@widened
def _sigmoid(x: jax.Array) -> jax.Array:
    return lax.logistic(x)


@op("Softplus")
def softplus(features: TensorLike) -> jax.Array:
    """`log(1 + exp(features))`, without overflow.

    >>> ops.math.softplus([-1000.0, 1000.0])
    Array([   0., 1000.], dtype=float32)
    """
    return apply(_softplus, dtypes.FLOAT, features=features)


@widened
@with_derivatives(lambda dx, _, x: dx * lax.logistic(x))
def _softplus(x: jax.Array) -> jax.Array:
    return jax.nn.softplus(x)
