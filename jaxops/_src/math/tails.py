"""The tails and densities of the gamma and beta distributions.

A small tail is never found as 1 less the other, which would lose its digits and those of its
derivatives. Each formula gets harmless operands where another one applies.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._src.base.varying import varying_like
from jaxops._src.math.elementwise import Elementwise

Tails = tuple[jax.Array, jax.Array]
"""The mass below a point, and the mass above it."""

_MOST_TERMS = 100_000
_TINY_SHAPE = 0.1
_HUGE_SHAPE = 1e6
_NEAR = 0.05
_STIRLING_FROM = 15
_STIRLING_SERIES = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188)
_LOG_SERIES = tuple((-1) ** n / (n + 2) for n in range(12))
_TEMME_SERIES = (
    (-1 / 3, 1 / 12, -2 / 135, 1 / 864, 1 / 2835, -139 / 777600, 1 / 25515),
    (-1 / 540, -1 / 288, 1 / 378),
)


def gamma_tails(a: jax.Array, x: jax.Array) -> Tails:
    is_valid = (a > 0) & (x >= 0) & (jnp.minimum(a, x) < jnp.inf)
    is_huge = a >= _HUGE_SHAPE
    is_inside = _is_positive(a) & _is_positive(x) & (~is_huge | (abs(x - a) < _NEAR * a))
    sums = _summed_gamma_tails(*(jnp.where(is_inside & ~is_huge, each, 1) for each in (a, x)))
    limits = _asymptotic_gamma_tails(*(jnp.where(is_inside & is_huge, each, 1) for each in (a, x)))
    edges = jnp.stack([x > a, x < a]).astype(x.dtype)
    tails = _either(is_inside, _either(is_huge, limits, sums), (edges[0], edges[1]))
    return jnp.where(is_valid, tails[0], jnp.nan), jnp.where(is_valid, tails[1], jnp.nan)


def _summed_gamma_tails(a: jax.Array, x: jax.Array) -> Tails:
    """Above the mean by a continued fraction, and below it by one of two series."""
    is_upper = x >= a + 1
    is_tiny = ~is_upper & (a < _TINY_SHAPE)
    weight = jnp.exp(_log_poisson(a, x, x - a))

    def enclose(n: jax.Array, rest: jax.Array) -> jax.Array:
        series = jnp.where(is_tiny, -x / n * (1 + (a + n) * rest), x * (1 + rest))
        numerator = jnp.where(is_upper, n * (a - n), series)
        return numerator / jnp.where(is_upper, x - a + (2 * n + 1) + rest, a + n)

    rest = _from_the_inside(enclose, jnp.sqrt(2.5 * _digits(a) * jnp.where(weight > 0, a, 0)))
    tail = weight * jnp.where(is_upper, a / (x - a + 1 + rest), 1 + rest)
    logarithm = a * jnp.log(x) - _lgamma_step(jnp.ones_like(a), a) + jnp.log1p(a * rest)
    tails = _either(is_upper, (1 - tail, tail), (tail, 1 - tail))
    return _either(is_tiny, _tails_from_log(logarithm), tails)


def _asymptotic_gamma_tails(a: jax.Array, x: jax.Array) -> Tails:
    """Temme's uniform expansion (1979), for a huge `a` and an `x` near it."""
    excess = (x - a) / a
    eta = excess * jnp.sqrt(2 * _polynomial(_LOG_SERIES, excess))
    z = eta * jnp.sqrt(a / 2)
    first, second = (_polynomial(series, eta) for series in _TEMME_SERIES)
    correction = jnp.exp(-z * z) * (first + second / a) * lax.rsqrt(a) / math.sqrt(2 * math.pi)
    return lax.erfc(-z) / 2 - correction, lax.erfc(z) / 2 + correction


def lower_beta(a: jax.Array, b: jax.Array, x: jax.Array) -> jax.Array:
    is_valid = (a >= 0) & (b >= 0) & _is_positive(a + b) & (x >= 0) & (x <= 1)
    is_inside = is_valid & (a > 0) & (b > 0) & (x > 0) & (x < 1)
    at_edge = ((a == 0) | (x == 1) & (b > 0)).astype(x.dtype)
    a, b, x = (jnp.where(is_inside, operand, 0.5) for operand in (a, b, x))
    # The continued fraction converges fast only below the mean, so the rest is mirrored.
    is_upper = (b + 1) * x > (a + 1) * (1 - x)
    tails = _beta_tails(
        *_either(is_upper, (b, a), (a, b)), *_either(is_upper, (1 - x, x), (x, 1 - x))
    )
    result = jnp.where(is_inside, jnp.where(is_upper, tails[1], tails[0]), at_edge)
    return jnp.where(is_valid, result, jnp.nan)


def _beta_tails(a: jax.Array, b: jax.Array, x: jax.Array, y: jax.Array) -> Tails:
    """By the continued fraction of DiDonato and Morris (1992), or for a tiny `a` by a series.

    `y` is `1 - x`, of which `x` may have lost the digits.
    """
    is_tiny, shortfall = a < _TINY_SHAPE, a * y - b * x
    log_share = -jnp.logaddexp(0, jnp.log(a) - jnp.log(b))  # The slope of `a / b` can overflow.
    weight = jnp.exp(_log_binomial(a, b, x, y) + log_share)

    def enclose(n: jax.Array, rest: jax.Array) -> jax.Array:
        """The fraction from its term `n` on, less a factor of `a + n - 1`."""
        step = n * ((b - n) * x / (a + (2 * n - 1)))
        numerator = step * ((a + b + (n - 1)) * x / (a + (2 * n - 1)))
        denominator = n + step + (a + n) * ((shortfall + 1 + n * (1 + y)) / (a + 2 * n + 1) + rest)
        series = (n - b) * x / n * (1 + (a + n) * rest)
        return jnp.where(is_tiny, series, numerator) / jnp.where(is_tiny, a + n, denominator)

    terms = 2 * _digits(a) ** (2 / 3) * jnp.cbrt(jnp.where(weight > 0, jnp.minimum(a, b), 0))
    rest = _from_the_inside(enclose, terms)
    tail = jnp.where(weight > 0, weight / ((shortfall + 1) / (a + 1) + rest), 0)
    before, after = _lgamma_step(jnp.stack([jnp.ones_like(b), 1 + b]), jnp.stack([a, a]))
    logarithm = a * jnp.log(x) + (after - before) + log_share + jnp.log1p(a * rest)
    return _either(is_tiny, _tails_from_log(logarithm), (tail, 1 - tail))


def gamma_density(a: jax.Array, x: jax.Array) -> jax.Array:
    is_inside = _is_positive(a) & _is_positive(x)
    at_edge = jnp.where((x == 0) & (a > 0), _zero_to(a - 1), 0)
    a, x = jnp.where(is_inside, a, 1), jnp.where(is_inside, x, 1)
    return jnp.where(is_inside, a * jnp.exp(_log_poisson(a, x, x - a) - jnp.log(x)), at_edge)


def beta_density(a: jax.Array, b: jax.Array, x: jax.Array) -> jax.Array:
    is_proper = _is_positive(a) & _is_positive(b)
    is_inside = is_proper & (x > 0) & (x < 1)
    near, far = lax.stop_gradient((jnp.where(x == 0, a, b), jnp.where(x == 0, b, a)))
    at_edge = jnp.where(is_proper & ((x == 0) | (x == 1)), far * _zero_to(near - 1), 0)
    a, b, x = (jnp.where(is_inside, operand, 0.5) for operand in (a, b, x))
    logarithm = _log_binomial(a, b, x, 1 - x) - jnp.log(x) - jnp.log1p(-x)
    return jnp.where(is_inside, jnp.exp(logarithm) / (1 / a + 1 / b), at_edge)


def _from_the_inside(enclose: Elementwise, terms: jax.Array) -> jax.Array:
    """`enclose(1, enclose(2, ...))`, somewhat deeper than `terms`; NaN where those are too many.

    A test for convergence would stop early where a whole parameter ends the fraction, although the
    fraction for its derivative goes on.
    """
    terms = jnp.ceil(3 * _digits(terms) + lax.stop_gradient(terms))
    is_feasible = terms <= _MOST_TERMS
    _, result = lax.while_loop(
        lambda state: state[0] > 0,
        lambda state: (state[0] - 1, enclose(*state)),
        (terms.max(initial=0, where=is_feasible), varying_like(jnp.zeros_like(terms), terms)),
    )
    return jnp.where(is_feasible, result, jnp.nan)


def _log_poisson(a: jax.Array, x: jax.Array, difference: jax.Array) -> jax.Array:
    """`log(x**a * exp(-x) / gamma(a + 1))`, given `x - a` too.

    Stirling's series cancels the terms of a large `a`.
    """
    is_large = a >= _STIRLING_FROM
    large = jnp.where(is_large, a, _STIRLING_FROM)
    excess = difference / large
    is_near, is_far_below = abs(excess) < _NEAR, excess < -0.5
    near = jnp.where(is_near, excess, 0)
    log_ratio = jnp.where(
        is_far_below, jnp.log(x) - jnp.log(large), jnp.log1p(jnp.where(is_far_below, 0, excess))
    )
    deficit = jnp.where(is_near, near * near * _polynomial(_LOG_SERIES, near), excess - log_ratio)
    series = _polynomial(_STIRLING_SERIES, (1 / large) ** 2) / large
    stirling = -large * deficit - (jnp.log(large) + math.log(2 * math.pi)) / 2 - series
    small = jnp.where(is_large, 1, a)
    return jnp.where(is_large, stirling, small * jnp.log(x) - x - lax.lgamma(small + 1))


def _log_binomial(a: jax.Array, b: jax.Array, x: jax.Array, y: jax.Array) -> jax.Array:
    """`log(x**a * y**b * gamma(a + b + 1) / (gamma(a + 1) * gamma(b + 1)))`, for `y = 1 - x`."""
    n, difference = a + b, b * x - a * y
    # Any scale cancels out. Below 1, its product with `x` could underflow.
    scale = jnp.where(n < 1, 1, n)
    first, second, both = _log_poisson(
        jnp.stack([a, b, n]),
        jnp.stack([scale * x, scale * y, scale]),
        jnp.stack([difference, -difference, jnp.zeros_like(n)]),
    )
    return first + second - both


def _lgamma_step(start: jax.Array, step: jax.Array) -> jax.Array:
    """`lgamma(start + step) - lgamma(start)` for a tiny `step`, by integrating `digamma`."""
    nodes, weights = (
        jnp.asarray(each, step.dtype).reshape(-1, *[1] * step.ndim)
        for each in np.polynomial.legendre.leggauss(5)
    )
    return step / 2 * (weights * lax.digamma(start[None] + step[None] / 2 * (1 + nodes))).sum(0)


def _tails_from_log(log_lower: jax.Array) -> Tails:
    lower = jnp.exp(log_lower)
    return lower, jnp.where(lower > 0.5, -jnp.expm1(log_lower), 1 - lower)


def _either(condition: jax.Array, these: Tails, those: Tails) -> Tails:
    return jnp.where(condition, these[0], those[0]), jnp.where(condition, these[1], those[1])


def _polynomial(coefficients: Sequence[float], x: jax.Array) -> jax.Array:
    return functools.reduce(lambda total, c: total * x + c, coefficients[::-1], jnp.zeros_like(x))


def _digits(x: jax.Array) -> float:
    return -math.log(jnp.finfo(x.dtype).eps)


def _zero_to(power: jax.Array) -> jax.Array:
    return jnp.where(power < 0, jnp.inf, (power == 0).astype(power.dtype))


def _is_positive(x: jax.Array) -> jax.Array:
    return (x > 0) & (x < jnp.inf)
