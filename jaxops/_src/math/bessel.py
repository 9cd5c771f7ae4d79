"""Bessel functions of the orders 0 and 1.

The derivative of each order needs only the two, so they are computed as a pair. J, Y and K come
from their power series near 0, and further out from Hankel's integral by the trapezoidal rule.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._src.base import dtypes
from jaxops._src.base.convert import TensorLike
from jaxops._src.base.declaration import op
from jaxops._src.math.elementwise import Elementwise, apply, polynomial, widened

_Pair: TypeAlias = tuple[jax.Array, jax.Array]
_Kind: TypeAlias = Callable[[jax.Array], _Pair]

# These reach `float64` on both sides of the limit.
_SERIES_LIMIT, _TERMS = 1.5, 11
_STEP, _NODES = 0.2, 32


@op("BesselI0")
def bessel_i0(x: TensorLike) -> jax.Array:
    """The modified Bessel function of the first kind and order 0."""
    return apply(_of_order(0, _i), dtypes.FLOAT, x=x)


@op("BesselI1")
def bessel_i1(x: TensorLike) -> jax.Array:
    """The modified Bessel function of the first kind and order 1."""
    return apply(_of_order(1, _i), dtypes.FLOAT, x=x)


@op("BesselI0e")
def bessel_i0e(x: TensorLike) -> jax.Array:
    """`exp(-abs(x))` times the modified Bessel function of the first kind and order 0.

    >>> round(ops.math.bessel_i0e(1000.0).item(), 4)  # bessel_i0 would overflow.
    0.0126
    """
    return apply(lax.bessel_i0e, dtypes.FLOAT, x=x)


@op("BesselI1e")
def bessel_i1e(x: TensorLike) -> jax.Array:
    """`exp(-abs(x))` times the modified Bessel function of the first kind and order 1."""
    return apply(lax.bessel_i1e, dtypes.FLOAT, x=x)


@op("BesselJ0")
def bessel_j0(x: TensorLike) -> jax.Array:
    """The Bessel function of the first kind and order 0.

    >>> print(f"{ops.math.bessel_j0(1.0):.5f}")
    0.76520
    """
    return apply(_of_order(0, _j), dtypes.FLOAT, x=x)


@op("BesselJ1")
def bessel_j1(x: TensorLike) -> jax.Array:
    """The Bessel function of the first kind and order 1."""
    return apply(_of_order(1, _j), dtypes.FLOAT, x=x)


@op("BesselY0")
def bessel_y0(x: TensorLike) -> jax.Array:
    """The Bessel function of the second kind and order 0. It is `-inf` at 0 and below."""
    return apply(_of_order(0, _y), dtypes.FLOAT, x=x)


@op("BesselY1")
def bessel_y1(x: TensorLike) -> jax.Array:
    """The Bessel function of the second kind and order 1. It is `-inf` at 0 and below."""
    return apply(_of_order(1, _y), dtypes.FLOAT, x=x)


@op("BesselK0")
def bessel_k0(x: TensorLike) -> jax.Array:
    """The modified Bessel function of the second kind and order 0. It is `inf` at 0 and below."""
    return apply(_of_order(0, _k), dtypes.FLOAT, x=x)


@op("BesselK1")
def bessel_k1(x: TensorLike) -> jax.Array:
    """The modified Bessel function of the second kind and order 1. It is `inf` at 0 and below."""
    return apply(_of_order(1, _k), dtypes.FLOAT, x=x)


@op("BesselK0e")
def bessel_k0e(x: TensorLike) -> jax.Array:
    """`exp(x) * bessel_k0(x)`, without underflow."""
    return apply(_of_order(0, _scaled_k), dtypes.FLOAT, x=x)


@op("BesselK1e")
def bessel_k1e(x: TensorLike) -> jax.Array:
    """`exp(x) * bessel_k1(x)`, without underflow."""
    return apply(_of_order(1, _scaled_k), dtypes.FLOAT, x=x)


@functools.cache
def _of_order(order: int, kind: _Kind) -> Elementwise:
    return widened(lambda x: kind(x)[order])


def _with_slopes(slopes: Callable[..., _Pair]) -> Callable[[_Kind], _Kind]:
    """`slopes` takes the two orders, and the second divided by `x`."""

    def decorate(kind: _Kind) -> _Kind:
        differentiable = jax.custom_jvp(kind)

        def jvp(primals: tuple[jax.Array], tangents: tuple[jax.Array]) -> tuple[_Pair, _Pair]:
            (x,), (dx,) = primals, tangents
            zeroth, first = differentiable(x)
            # The first kinds start as `x / 2`.
            ratio = jnp.where((x == 0) & (first == 0), 0.5, first / jnp.where(x == 0, 1, x))
            of_zeroth, of_first = slopes(zeroth, first, ratio)
            return (zeroth, first), (dx * of_zeroth, dx * of_first)

        differentiable.defjvp(jvp)
        return differentiable

    return decorate


@_with_slopes(lambda i0, i1, ratio: (i1, i0 - ratio))
def _i(x: jax.Array) -> _Pair:
    growth = jnp.exp(abs(x))
    return lax.bessel_i0e(x) * growth, lax.bessel_i1e(x) * growth


@_with_slopes(lambda j0, j1, ratio: (-j1, j0 - ratio))
def _j(x: jax.Array) -> _Pair:
    near = [_regular_series(order, x, -1) for order in (0, 1)]
    j0, j1 = _waves(abs(x), jnp.cos(x), jnp.sin(abs(x)))
    return _joined(x, near, (j0, jnp.sign(x) * j1))


@_with_slopes(lambda y0, y1, ratio: (-y1, y0 - ratio))
def _y(x: jax.Array) -> _Pair:
    near = [2 / math.pi * _singular_series(order, x, -1) for order in (0, 1)]
    return _joined(x, near, _waves(x, jnp.sin(x), -jnp.cos(x)), pole=-math.inf)


@_with_slopes(lambda k0, k1, ratio: (-k1, -k0 - ratio))
def _k(x: jax.Array) -> _Pair:
    k0, k1 = _scaled_k(x)
    return k0 * jnp.exp(-x), k1 * jnp.exp(-x)


@_with_slopes(lambda k0, k1, ratio: (k0 - k1, k1 - k0 - ratio))
def _scaled_k(x: jax.Array) -> _Pair:
    def integrands(a: jax.Array) -> list[jax.Array]:
        return [lax.rsqrt(1 + a), (1 + 2 * a) * lax.rsqrt(1 + a)]

    near = [(2 * order - 1) * jnp.exp(x) * _singular_series(order, x, 1) for order in (0, 1)]
    far = [math.sqrt(math.pi / 2) * lax.rsqrt(x) * mean for mean in _means(integrands, x)]
    return _joined(x, near, far, pole=math.inf)


def _joined(
    x: jax.Array, near: Sequence[Any], far: Sequence[Any], pole: float | None = None
) -> _Pair:
    def of_order(order: int) -> jax.Array:
        value = jnp.where(abs(x) < _SERIES_LIMIT, near[order], far[order])
        return value if pole is None else jnp.where(x <= 0, pole, value)

    return of_order(0), of_order(1)


def _regular_series(order: int, x: jax.Array, sign: int, weights: Any = 1) -> jax.Array:
    """I for a `sign` of 1 and J for -1, with `weights` on the terms."""
    terms = [sign**k / (math.factorial(k) * math.factorial(k + order)) for k in range(_TERMS)]
    return polynomial(np.multiply(terms, weights).tolist(), x * x / 4) * (x / 2) ** order


def _singular_series(order: int, x: jax.Array, sign: int) -> jax.Array:
    """Up to a constant factor, K for a `sign` of 1 and Y for -1."""
    harmonic = np.cumsum([0, *(1 / k for k in range(1, _TERMS + 1))])
    digammas = (harmonic[:_TERMS] + harmonic[order:][:_TERMS]) / 2 - np.euler_gamma
    total = jnp.log(x / 2) * _regular_series(order, x, sign)
    total -= _regular_series(order, x, sign, digammas)
    return total + sign / x if order else total


def _waves(x: jax.Array, cos: jax.Array, sin: jax.Array) -> _Pair:
    """J from the cosine and sine of `x`, or Y from those of `x - pi / 2`."""

    def integrands(a: jax.Array) -> list[jax.Array]:
        # The parts of `(1 + 1j * a) ** -0.5`, and of that times `1 + 2j * a`.
        size = jnp.sqrt(1 + a * a)
        root = jnp.sqrt((size + 1) / 2)
        real, imag = root / size, -a / (2 * root * size)
        return [real, imag, real - 2 * a * imag, imag + 2 * a * real]

    p0, q0, p1, q1 = _means(integrands, x)
    # Taking `pi / 4` from a large `x` would round the phase.
    cos, sin, scale = cos + sin, sin - cos, lax.rsqrt(x) / math.sqrt(math.pi)
    return scale * (p0 * cos - q0 * sin), scale * (p1 * sin + q1 * cos)


def _means(integrands: Callable[[jax.Array], list[jax.Array]], x: jax.Array) -> list[jax.Array]:
    """Those of `integrands(u**2 / (2 * x))` under the weight `exp(-u**2)`."""
    squares = (_STEP * np.arange(_NODES)) ** 2
    weights = np.exp(-squares) * np.where(squares == 0, 1, 2) * _STEP / math.sqrt(math.pi)
    inverse = 0.5 / x

    def add_node(sums: list[jax.Array], node: jax.Array) -> tuple[list[jax.Array], None]:
        terms = integrands(node[0] * inverse)
        return [total + node[1] * term for total, term in zip(sums, terms, strict=True)], None

    nodes = jnp.asarray(np.stack([squares, weights], 1), x.dtype)
    return lax.scan(add_node, list(map(jnp.zeros_like, integrands(x))), nodes, reverse=True)[0]
