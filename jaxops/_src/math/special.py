"""The error, gamma and zeta functions."""

from __future__ import annotations

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jaxops._src.base import dtypes
from jaxops._src.base.convert import TensorLike
from jaxops._src.base.declaration import op
from jaxops._src.base.varying import varying_like
from jaxops._src.math.elementwise import apply, widened, with_derivatives

# The Euler-Maclaurin formula reaches `float64` with these corrections and as many terms.
EVEN_BERNOULLI_NUMBERS = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510)
_TERMS_SUMMED = len(EVEN_BERNOULLI_NUMBERS) + 1


@op("Erf")
def erf(x: TensorLike) -> jax.Array:
    """The error function, from -1 to 1.

    >>> round(ops.math.erf(1 / 2**0.5).item(), 3)  # A normal's mass within one deviation.
    0.683
    """
    return apply(lax.erf, dtypes.FLOAT, x=x)


@op("Erfc")
def erfc(x: TensorLike) -> jax.Array:
    """`1 - erf(x)`, accurate for a large `x`.

    >>> print(f"{ops.math.erfc(5.0):.3g}")  # In float32, 1 - erf(5) is 0.
    1.54e-12
    """
    return apply(lax.erfc, dtypes.FLOAT, x=x)


@op("Erfinv")
def erfinv(x: TensorLike) -> jax.Array:
    """The inverse of `erf`, which is infinite at -1 and 1, and NaN beyond them.

    >>> ops.math.erfinv([0.0, 1.0, 2.0]).tolist()
    [0.0, inf, nan]
    """
    return apply(_erfinv, dtypes.FLOAT, x=x)


@op("Ndtri")
def ndtri(x: TensorLike) -> jax.Array:
    """The point below which the standard normal distribution has the probability `x`.

    >>> print(f"{ops.math.ndtri(0.975):.2f}")
    1.96
    """
    return apply(_ndtri, dtypes.FLOAT, x=x)


@op("Lgamma")
def lgamma(x: TensorLike) -> jax.Array:
    """`log(abs(gamma(x)))`, which is infinite at 0 and at the negative integers.

    >>> np.exp(np.asarray(ops.math.lgamma([4.0, 5.0, 0.0]))).round().tolist()  # 3! and 4!
    [6.0, 24.0, inf]
    """
    return apply(_lgamma, dtypes.FLOAT, x=x)


@op("Digamma")
def digamma(x: TensorLike) -> jax.Array:
    """The derivative of `lgamma`. It is `-inf` at 0, and NaN at the negative integers."""
    return apply(_digamma, dtypes.FLOAT, x=x)


@op("Polygamma")
def polygamma(a: TensorLike, x: TensorLike) -> jax.Array:
    """The `a`-th derivative of `digamma` at `x`, broadcast.

    The result is NaN unless `a` is a whole number from 0 up; its gradient by `a` is 0. At 0 and
    the negative integers it is infinite for an odd `a`, and NaN for an even one.
    """
    return apply(_polygamma, dtypes.FLOAT, a=a, x=x)


@op("Zeta")
def zeta(x: TensorLike, q: TensorLike) -> jax.Array:
    """Hurwitz's zeta function, the sum of `(q + n) ** -x` over all `n` from 0, broadcast.

    It is infinite at `x = 1` and NaN below. A negative `q` needs a whole `x`, and the gradient by
    `x` is then 0.

    >>> print(f"{ops.math.zeta(2.0, 1.0):.5f}", f"{np.pi**2 / 6:.5f}")
    1.64493 1.64493
    """
    return apply(_zeta, dtypes.FLOAT, x=x, q=q)


@widened
@with_derivatives(lambda dx, y, _: dx * (math.sqrt(math.pi) / 2 * jnp.exp(y * y)))
def _erfinv(x: jax.Array) -> jax.Array:
    return _inverse_of_erf(x, 1 - abs(x))


@widened
@with_derivatives(lambda dx, y, _: dx * (math.sqrt(2 * math.pi) * jnp.exp(y * y / 2)))
def _ndtri(x: jax.Array) -> jax.Array:
    return math.sqrt(2) * _inverse_of_erf(2 * x - 1, 2 * jnp.minimum(x, 1 - x))


def _inverse_of_erf(x: jax.Array, tail: jax.Array) -> jax.Array:
    """`tail` is `1 - abs(x)` with all its digits, which XLA's own inverse loses.

    Where it is small, Newton's method solves for the logarithm of `erfc`.
    """

    def refine(_: Any, y: jax.Array) -> jax.Array:
        found = lax.erfc(y)
        step = jnp.log(found / tail) * (found * jnp.exp(y * y)) * (math.sqrt(math.pi) / 2)
        return jnp.where(jnp.isfinite(step), y + step, y)

    square = -jnp.log(tail)
    y = lax.fori_loop(0, 4, refine, jnp.sqrt(square - jnp.log(math.pi * square) / 2))
    return jnp.where(tail > 0.1, lax.erf_inv(x), jnp.sign(x) * jnp.where(tail == 0, jnp.inf, y))


# XLA's zeta function, and with it the higher derivatives of its `lgamma`, is wrong below -9.
@widened
@with_derivatives(lambda dx, _, x: dx * _digamma(x))
def _lgamma(x: jax.Array) -> jax.Array:
    return jnp.where((x == 1) | (x == 2), 0, lax.lgamma(x))  # JAX 0.10 misses these zeros.


@widened
@with_derivatives(lambda dx, _, x: dx * _polygamma(jnp.ones_like(x), x))
def _digamma(x: jax.Array) -> jax.Array:
    return jnp.where(x == 0, -jnp.inf, lax.digamma(x))


@widened
@with_derivatives(None, lambda dx, _, order, x: dx * _polygamma(order + 1, x))
def _polygamma(order: jax.Array, x: jax.Array) -> jax.Array:
    # The factorial overflows, and zeta underflows, long before their product does.
    root_of_factorial = jnp.exp(lax.lgamma(order + 1) / order)
    derivative = -_minus_one_to(order) * _scaled_zeta(order + 1, x, root_of_factorial)
    result = jnp.where(order == 0, jnp.where(x == 0, jnp.nan, lax.digamma(x)), derivative)
    return jnp.where((order >= 0) & _is_whole(order), result, jnp.nan)


@widened
def _zeta(x: jax.Array, q: jax.Array) -> jax.Array:
    diverges = x <= 1
    exponent = jnp.where(diverges, 2, jnp.where(q > 0, x, lax.stop_gradient(x)))
    return jnp.where(diverges, jnp.where(x == 1, jnp.inf, jnp.nan), _scaled_zeta(exponent, q, 1))


def _scaled_zeta(x: jax.Array, q: jax.Array, scale: Any) -> jax.Array:
    """`scale ** (x - 1) * zeta(x, q)`, for `x > 1`."""
    is_pole, is_infinite = (q <= 0) & _is_whole(q), q == jnp.inf
    q = jnp.where(is_pole | is_infinite, 1, q)
    is_negative = q < 0
    # The negative terms, mirrored, are a series from `ceil(q) - q` less one from `1 - q`.
    starts = [
        jnp.where(is_negative, q - jnp.floor(q), q),
        jnp.where(is_negative, jnp.ceil(q) - q, q),
        jnp.where(is_negative, 1 - q, q),
    ]
    positive, mirrored, beyond = jax.vmap(lambda q: _zeta_series(x, q, scale))(jnp.stack(starts))
    sign = _minus_one_to(lax.stop_gradient(x))
    result = jnp.where(is_negative, positive + sign * mirrored - sign * beyond, positive)
    result = jnp.where(is_pole, jnp.where(x % 2 == 0, jnp.inf, jnp.nan), result)
    return jnp.where(
        is_negative & ~_is_whole(x) | (x != x), jnp.nan, jnp.where(is_infinite, 0, result)
    )


def _zeta_series(x: jax.Array, q: jax.Array, scale: Any) -> jax.Array:
    """`_scaled_zeta` for a positive `q`, with each term taken relative to the first."""

    def term(n: Any) -> jax.Array:
        return jnp.exp(-x * jnp.log1p(n / q))

    last, end = term(_TERMS_SUMMED), q + _TERMS_SUMMED
    power = jnp.where(last > 0, x, 2)  # Where the tail is 0, its factors may overflow.

    def add_one_of_each(sums: Any, row: jax.Array) -> tuple[Any, None]:
        (head, tail, factor), (n, weight) = sums, row
        growth = (power + (2 * n - 1)) / end * ((power + 2 * n) / end)
        return (head + term(n), tail + weight * factor, factor * growth), None

    rows = [(n, b / math.factorial(2 * n)) for n, b in enumerate(EVEN_BERNOULLI_NUMBERS, 1)]
    start = (varying_like(jnp.ones_like(end), end), end / (power - 1) + 0.5, power / end)
    (head, tail, _), _ = lax.scan(add_one_of_each, start, jnp.array(rows, x.dtype))
    return (q / scale) ** (1 - x) * ((head + last * tail) / q)


def _minus_one_to(power: jax.Array) -> jax.Array:
    return 1 - 2 * (power % 2)


def _is_whole(x: jax.Array) -> jax.Array:
    return x == jnp.floor(x)
