"""Integrals of elementary functions that have no closed form."""

from __future__ import annotations

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy import special

from jaxops._src.base import dtypes
from jaxops._src.base.convert import TensorLike
from jaxops._src.base.declaration import op
from jaxops._src.math.elementwise import apply, polynomial, widened, with_derivatives
from jaxops._src.math.special import EVEN_BERNOULLI_NUMBERS

# At the limit, the power series reaches `float64` with these terms, and the asymptotic one too.
_SERIES_LIMIT, _TERMS = 40, 100


@op("Dawsn")
def dawsn(x: TensorLike) -> jax.Array:
    """Dawson's integral, that of `exp(t**2 - x**2)` from 0 to `x`."""
    return apply(_dawsn, dtypes.FLOAT, x=x)


@op("Expint")
def expint(x: TensorLike) -> jax.Array:
    """The principal value of the integral of `exp(t) / t` up to `x`. It is NaN below 0.

    >>> print(f"{ops.math.expint(1.0):.4f}")
    1.8951
    """
    return apply(_expint, dtypes.FLOAT, x=x)


@op("FresnelCos")
def fresnel_cos(x: TensorLike) -> jax.Array:
    """The integral of `cos(pi * t**2 / 2)` from 0 to `x`."""
    return apply(_fresnel_cos, dtypes.FLOAT, x=x)


@op("FresnelSin")
def fresnel_sin(x: TensorLike) -> jax.Array:
    """The integral of `sin(pi * t**2 / 2)` from 0 to `x`."""
    return apply(_fresnel_sin, dtypes.FLOAT, x=x)


@op("Spence")
def spence(x: TensorLike) -> jax.Array:
    """The integral of `log(t) / (1 - t)` from 1 to `x`, which is the dilogarithm of `1 - x`."""
    return apply(_spence, dtypes.FLOAT, x=x)


@widened
@with_derivatives(lambda dx, y, x: dx * (1 - 2 * x * y))
def _dawsn(x: jax.Array) -> jax.Array:
    return special.dawsn(x)


@widened
@with_derivatives(lambda dx, _, x: dx * (jnp.exp(x) / x))
def _expint(x: jax.Array) -> jax.Array:
    def add_term(sums: tuple[jax.Array, jax.Array], k: jax.Array) -> tuple[tuple, None]:
        near, far = sums
        return ((1 / k + near) * x / k, jnp.where(k < _SERIES_LIMIT, 1 + far * k / x, 1)), None

    counts = jnp.arange(_TERMS, 0, -1, x.dtype)
    (near, far), _ = lax.scan(add_term, (jnp.zeros_like(x),) * 2, counts)
    return jnp.where(x < _SERIES_LIMIT, np.euler_gamma + jnp.log(x) + near, jnp.exp(x) / x * far)


@widened
@with_derivatives(lambda dx, _, x: dx * jnp.cos(math.pi / 2 * x * x))
def _fresnel_cos(x: jax.Array) -> jax.Array:
    return special.fresnel(x)[1]


@widened
@with_derivatives(lambda dx, _, x: dx * jnp.sin(math.pi / 2 * x * x))
def _fresnel_sin(x: jax.Array) -> jax.Array:
    return special.fresnel(x)[0]


def _spence_by_x(dx: jax.Array, _: jax.Array, x: jax.Array) -> jax.Array:
    return dx * jnp.where(x == 1, (x - 3) / 2, jnp.log(x) / jnp.where(x == 1, 1, 1 - x))


@widened
@with_derivatives(_spence_by_x)
def _spence(x: jax.Array) -> jax.Array:
    """A series in the logarithm from 1/2 to 1, and two reflections. JAX's fails in `shard_map`."""
    y = jnp.where(x > 1, 1 / x, x)
    logarithm = -abs(jnp.log(x))
    u = -jnp.where(y < 0.5, jnp.log1p(-y), logarithm)
    terms = [b / math.factorial(2 * n + 1) for n, b in enumerate(EVEN_BERNOULLI_NUMBERS, 1)]
    series = u * (polynomial([1, *terms], u * u) - u / 4)
    below_one = jnp.where(
        y < 0.5, math.pi**2 / 6 + jnp.where(x == 0, 0, logarithm * u) - series, series
    )
    return jnp.where(x > 1, -below_one - logarithm**2 / 2, below_one)
