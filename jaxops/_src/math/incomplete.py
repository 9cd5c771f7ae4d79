"""The regularized incomplete gamma and beta functions.

JAX's own have no second derivative by `a`, and for beta not even a first. In `float32` they also
lose most digits once `a` is in the thousands.
"""

from __future__ import annotations

import jax
import jax.numpy as jnp

from jaxops._src.base import dtypes
from jaxops._src.base.convert import TensorLike
from jaxops._src.base.declaration import op
from jaxops._src.math.elementwise import apply, looping_slope, widened, with_derivatives
from jaxops._src.math.tails import beta_density, gamma_density, gamma_tails, lower_beta


@op("Igamma")
def igamma(a: TensorLike, x: TensorLike) -> jax.Array:
    """The lower regularized incomplete gamma function `P(a, x)`, broadcast.

    It is the distribution function of the gamma distribution of shape `a`. It is 0 at `x = 0`, and
    otherwise NaN unless both are positive and one is finite.

    >>> print(f"{ops.math.igamma(1.0, 2.0):.5f}", f"{1 - np.exp(-2):.5f}")
    0.86466 0.86466
    """
    return apply(_igamma, dtypes.FLOAT, a=a, x=x)


@op("Igammac")
def igammac(a: TensorLike, x: TensorLike) -> jax.Array:
    """`1 - igamma(a, x)`, with all its digits even where it is small.

    It is NaN unless `a > 0` and `x >= 0` and one of them is finite.
    """
    return apply(_igammac, dtypes.FLOAT, a=a, x=x)


@op("Betainc")
def betainc(a: TensorLike, b: TensorLike, x: TensorLike) -> jax.Array:
    """The regularized incomplete beta function `I(x; a, b)`, broadcast.

    It is the distribution function of the beta distribution, and has gradients by all three. It is
    NaN for an `x` outside [0, 1], for a negative or infinite `a` or `b`, and where both are 0.
    Where both exceed about 1e11, it is also NaN for an `x` so near the mean that the result would
    be neither 0 nor 1.

    >>> print(f"{ops.math.betainc(2.0, 1.0, 0.5):.5f}")
    0.25000
    """
    return apply(_betainc, dtypes.FLOAT, a=a, b=b, x=x)


@widened
@with_derivatives(
    lambda da, _, a, x: da * looping_slope(_lower_gamma, 0, a, x),
    lambda dx, _, a, x: dx * gamma_density(a, x),
)
def _igamma(a: jax.Array, x: jax.Array) -> jax.Array:
    return jnp.where(x == 0, 0, _lower_gamma(a, x))


@widened
@with_derivatives(
    lambda da, _, a, x: da * -looping_slope(_lower_gamma, 0, a, x),
    lambda dx, _, a, x: dx * -gamma_density(a, x),
)
def _igammac(a: jax.Array, x: jax.Array) -> jax.Array:
    return gamma_tails(a, x)[1]


@widened
@with_derivatives(
    lambda da, _, a, b, x: da * looping_slope(lower_beta, 0, a, b, x),
    lambda db, _, a, b, x: db * looping_slope(lower_beta, 1, a, b, x),
    lambda dx, _, a, b, x: dx * beta_density(a, b, x),
)
def _betainc(a: jax.Array, b: jax.Array, x: jax.Array) -> jax.Array:
    return lower_beta(a, b, x)


def _lower_gamma(a: jax.Array, x: jax.Array) -> jax.Array:
    return gamma_tails(a, x)[0]
