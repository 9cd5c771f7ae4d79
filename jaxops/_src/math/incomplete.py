"""The regularized incomplete gamma and beta functions.

JAX's own have no second derivative by `a`, and for beta not even a first. In `float32` they also
lose most digits once `a` is in the thousands.
"""

import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._src.base import dtypes
from jaxops._src.base.convert import TensorLike
from jaxops._src.base.declaration import op
from jaxops._src.base.varying import varying_like
from jaxops._src.math.elementwise import (
    Elementwise,
    apply,
    looping_slope,
    widened,
    with_derivatives,
)

_MOST_TERMS = 100_000
_STIRLING_FROM = 15
_STIRLING_SERIES = (1 / 1188, -1 / 1680, 1 / 1260, -1 / 360, 1 / 12)


@op("Igamma")
def igamma(a: TensorLike, x: TensorLike) -> jax.Array:
    """The lower regularized incomplete gamma function `P(a, x)`, broadcast.

    It is the distribution function of the gamma distribution of shape `a`. It is 0 at `x = 0`, and
    otherwise NaN unless both are positive.

    >>> print(f"{ops.math.igamma(1.0, 2.0):.5f}", f"{1 - np.exp(-2):.5f}")
    0.86466 0.86466
    """
    return apply(_igamma, dtypes.FLOAT, a=a, x=x)


@op("Igammac")
def igammac(a: TensorLike, x: TensorLike) -> jax.Array:
    """`1 - igamma(a, x)`, accurate for a large `x`. It is NaN unless `a > 0` and `x >= 0`."""
    return apply(_igammac, dtypes.FLOAT, a=a, x=x)


@op("Betainc")
def betainc(a: TensorLike, b: TensorLike, x: TensorLike) -> jax.Array:
    """The regularized incomplete beta function `I(x; a, b)`, broadcast.

    It is the distribution function of the beta distribution, and has gradients by all three. It is
    NaN for an `x` outside [0, 1], for a negative or infinite `a` or `b`, and where both are 0.

    >>> print(f"{ops.math.betainc(2.0, 1.0, 0.5):.5f}")
    0.25000
    """
    return apply(_betainc, dtypes.FLOAT, a=a, b=b, x=x)


@widened
@with_derivatives(
    lambda da, _, a, x: da * looping_slope(_lower_gamma, 0, a, x),
    lambda dx, _, a, x: dx * _gamma_density(a, x),
)
def _igamma(a: jax.Array, x: jax.Array) -> jax.Array:
    return jnp.where(x == 0, 0, _lower_gamma(a, x))


@widened
@with_derivatives(
    lambda da, _, a, x: da * -looping_slope(_lower_gamma, 0, a, x),
    lambda dx, _, a, x: dx * -_gamma_density(a, x),
)
def _igammac(a: jax.Array, x: jax.Array) -> jax.Array:
    tail, is_upper = _gamma_tail(a, x)
    return jnp.where(is_upper, tail, 1 - tail)


@widened
@with_derivatives(
    lambda da, _, a, b, x: da * looping_slope(_lower_beta, 0, a, b, x),
    lambda db, _, a, b, x: db * looping_slope(_lower_beta, 1, a, b, x),
    lambda dx, _, a, b, x: dx * _beta_density(a, b, x),
)
def _betainc(a: jax.Array, b: jax.Array, x: jax.Array) -> jax.Array:
    return _lower_beta(a, b, x)


def _lower_gamma(a: jax.Array, x: jax.Array) -> jax.Array:
    tail, is_upper = _gamma_tail(a, x)
    return jnp.where(is_upper, 1 - tail, tail)


def _gamma_tail(a: jax.Array, x: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The mass below `x` by a series, or that above by a continued fraction; and which it is."""
    is_upper = x >= a + 1
    is_inside = _is_positive(a) & _is_positive(x)
    weight = jnp.where(is_inside, jnp.exp(_log_gamma_weight(a, x)), 0)

    def enclose(n: jax.Array, rest: jax.Array) -> jax.Array:
        numerator = jnp.where(is_upper, n * (a - n), x * (1 + rest))
        return numerator / jnp.where(is_upper, x - a + (2 * n + 1) + rest, a + n)

    rest = _from_the_inside(enclose, jnp.where(weight > 0, a, 0))
    tail = weight * jnp.where(is_upper, 1 / (x - a + 1 + rest), (1 + rest) / a)
    return jnp.where((a > 0) & (x >= 0), jnp.where(weight > 0, tail, 0), jnp.nan), is_upper


def _lower_beta(a: jax.Array, b: jax.Array, x: jax.Array) -> jax.Array:
    is_valid = (a >= 0) & (b >= 0) & _is_positive(a + b) & (x >= 0) & (x <= 1)
    is_inside = is_valid & (a > 0) & (b > 0) & (x > 0) & (x < 1)
    at_edge = ((a == 0) | (x == 1) & (b > 0)).astype(x.dtype)
    weight = jnp.exp(_log_beta_weight(a, b, x))
    # The continued fraction converges fast only below the mean, so the rest is mirrored.
    is_upper = x > (a + 1) / (a + b + 2)
    a, b, x = jnp.where(is_upper, b, a), jnp.where(is_upper, a, b), jnp.where(is_upper, 1 - x, x)

    def enclose(n: jax.Array, rest: jax.Array) -> jax.Array:
        odd = -(a + (n - 1)) / (a + (2 * n - 2)) * ((a + b + (n - 1)) / (a + (2 * n - 1))) * x
        even = n / (a + 2 * n) * ((b - n) / (a + (2 * n - 1))) * x
        return odd / (1 + even / (1 + rest))

    rest = _from_the_inside(enclose, jnp.where(is_inside & (weight > 0), jnp.minimum(a, b), 0))
    tail = weight / (a * (1 + rest))
    result = jnp.where(is_inside, jnp.where(is_upper, 1 - tail, tail), at_edge)
    return jnp.where(is_valid, result, jnp.nan)


def _from_the_inside(enclose: Elementwise, shape_parameter: jax.Array) -> jax.Array:
    """`enclose(1, enclose(2, ...))`, as deep as the largest `shape_parameter` needs.

    A test for convergence would stop early where a whole parameter ends the fraction, although the
    fraction for its derivative goes on.
    """
    digits = -math.log(jnp.finfo(shape_parameter.dtype).eps)
    largest = lax.stop_gradient(shape_parameter).max(initial=0)
    depth = jnp.minimum(jnp.ceil(3 * digits + jnp.sqrt(2.5 * digits * largest)), _MOST_TERMS)
    return lax.while_loop(
        lambda state: state[0] > 0,
        lambda state: (state[0] - 1, enclose(*state)),
        (depth, varying_like(jnp.zeros_like(shape_parameter), shape_parameter)),
    )[1]


def _gamma_density(a: jax.Array, x: jax.Array) -> jax.Array:
    is_inside = _is_positive(a) & _is_positive(x)
    at_edge = jnp.where((x == 0) & (a > 0), _zero_to(a - 1), 0)
    a, x = jnp.where(is_inside, a, 1), jnp.where(is_inside, x, 1)
    return jnp.where(is_inside, jnp.exp(_log_gamma_weight(a, x) - jnp.log(x)), at_edge)


def _beta_density(a: jax.Array, b: jax.Array, x: jax.Array) -> jax.Array:
    is_proper = _is_positive(a) & _is_positive(b)
    is_inside = is_proper & (x > 0) & (x < 1)
    near, far = lax.stop_gradient((jnp.where(x == 0, a, b), jnp.where(x == 0, b, a)))
    at_edge = jnp.where(is_proper & ((x == 0) | (x == 1)), far * _zero_to(near - 1), 0)
    a, b, x = (jnp.where(is_inside, operand, 0.5) for operand in (a, b, x))
    density = jnp.exp(_log_beta_weight(a, b, x) - jnp.log(x) - jnp.log1p(-x))
    return jnp.where(is_inside, density, at_edge)


def _log_gamma_weight(a: jax.Array, x: jax.Array) -> jax.Array:
    """`log(x**a * exp(-x) / gamma(a))`. Stirling's series cancels the terms of a large `a`."""
    is_large = a >= _STIRLING_FROM
    large = jnp.where(is_large, a, _STIRLING_FROM)
    excess = (x - large) / large
    is_near = excess > -0.5
    log_ratio = jnp.where(is_near, jnp.log1p(jnp.where(is_near, excess, 0)), jnp.log(x / large))
    series = functools.reduce(
        lambda total, term: total / large**2 + term, _STIRLING_SERIES, jnp.zeros_like(a)
    )
    stirling = large * (log_ratio - excess) + jnp.log(large / (2 * np.pi)) / 2 - series / large
    return jnp.where(is_large, stirling, a * jnp.log(x) - x - lax.lgamma(a))


def _log_beta_weight(a: jax.Array, b: jax.Array, x: jax.Array) -> jax.Array:
    """`log(x**a * (1 - x)**b / beta(a, b))`."""
    n = a + b
    first, second, both = _log_gamma_weight(
        jnp.stack([a, b, n]), jnp.stack([n * x, n * (1 - x), n])
    )
    return first + second - both


def _zero_to(power: jax.Array) -> jax.Array:
    return jnp.where(power < 0, jnp.inf, (power == 0).astype(power.dtype))


def _is_positive(x: jax.Array) -> jax.Array:
    return (x > 0) & (x < jnp.inf)
