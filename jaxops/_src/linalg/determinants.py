"""Determinants and their logarithms, with gradients that stay finite at singular matrices."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxops._src.base.convert import TensorLike
from jaxops._src.base.declaration import alias, kernel, op, outputs, version
from jaxops._src.linalg import matrices
from jaxops._src.linalg.matrices import adjoint, product, scaled_columns
from jaxops._src.linalg.spectral import reciprocal_or_zero, singular_triplets
from jaxops._src.math.elementwise import without_slope_if


@outputs
class LogDeterminant(NamedTuple):
    """A determinant as `sign * exp(log_abs_determinant)`."""

    sign: jax.Array
    log_abs_determinant: jax.Array


@version("BatchMatrixDeterminant")
@op("MatrixDeterminant")
def det(input: TensorLike) -> jax.Array:
    """The determinant of each square matrix.

    Its gradient is the matrix of cofactors, also where the determinant is zero. Second derivatives
    are exact there too. Third ones are NaN at a singular matrix with a repeated singular value.

    >>> ops.linalg.det([[1.0, 3.0], [2.0, 4.0]])
    Array(-2., dtype=float32)
    """
    return _det(matrices.square_argument(input, "input"))


@op("LogMatrixDeterminant")
def log_matrix_determinant(input: TensorLike) -> LogDeterminant:
    """The sign of each determinant, and the logarithm of its magnitude.

    Both have the input's dtype; a complex sign has modulus 1. A singular matrix gives 0 and `-inf`,
    and its pseudoinverse stands for the inverse in the gradient, as in TensorFlow.

    >>> ops.linalg.log_matrix_determinant([[0.0, 1.0], [1.0, 0.0]])
    LogDeterminant(sign=Array(-1., dtype=float32), log_abs_determinant=Array(0., dtype=float32))
    """
    return _slogdet(matrices.square_argument(input, "input"))


slogdet = alias(log_matrix_determinant, "slogdet")
batch_matrix_determinant = alias(det, "batch_matrix_determinant")


@kernel
def _det(input: jax.Array) -> jax.Array:
    return _determinant(matrices.widened(input)).astype(input.dtype)


@kernel
def _slogdet(input: jax.Array) -> LogDeterminant:
    parts = _sign_and_logarithm(matrices.widened(input))
    return LogDeterminant(*(part.astype(input.dtype) for part in parts))


def _signed_pivots(a: jax.Array) -> jax.Array:
    """Numbers whose product is the determinant."""
    factors, swaps, _ = lax.linalg.lu(a)
    pivots = matrices.diagonal(factors)
    stayed = swaps == lax.broadcasted_iota(swaps.dtype, swaps.shape, swaps.ndim - 1)
    return jnp.where(stayed, pivots, -pivots)


def _polar_product(pivots: jax.Array) -> tuple[jax.Array, jax.Array]:
    sign = jnp.sign(pivots).prod(axis=-1)
    return jnp.where(sign == 0, 0, sign), jnp.log(abs(pivots)).sum(axis=-1)


@jax.custom_jvp
def _determinant(a: jax.Array) -> jax.Array:
    pivots = _signed_pivots(a)
    plain, (sign, logarithm) = pivots.prod(axis=-1), _polar_product(pivots)
    # The plain product is the more accurate, unless it left the range of floats on the way.
    in_range = jnp.isfinite(plain) & (plain != 0)
    return jnp.where(in_range, plain, sign * jnp.exp(logarithm).astype(a.dtype))


@_determinant.defjvp
def _determinant_jvp(primals: tuple[jax.Array], tangents: tuple[jax.Array]) -> tuple:
    (a,), (da,) = primals, tangents
    value = _determinant(a)
    singular = _is_nearly_singular(a) | (value == 0)
    adjugate = value[..., None, None] * _inverse_unless(singular, a)
    return value, _trace_of_product(_replaced(adjugate, singular, _adjugate, a), da)


@jax.custom_jvp
def _sign_and_logarithm(a: jax.Array) -> tuple[jax.Array, jax.Array]:
    return _polar_product(_signed_pivots(a))


@_sign_and_logarithm.defjvp
def _sign_and_logarithm_jvp(primals: tuple[jax.Array], tangents: tuple[jax.Array]) -> tuple:
    (a,), (da,) = primals, tangents
    sign, logarithm = _sign_and_logarithm(a)
    singular = _is_nearly_singular(a)
    inverse = _replaced(_inverse_unless(singular, a), singular, _pseudoinverse, a)
    change = _trace_of_product(inverse, da)
    turn = 1j * sign * change.imag.astype(a.dtype) if jnp.iscomplexobj(a) else jnp.zeros_like(sign)
    return (sign, logarithm), (turn, change.real)


def _trace_of_product(a: jax.Array, b: jax.Array) -> jax.Array:
    return (a.mT * b).sum(axis=(-2, -1))


def _is_nearly_singular(a: jax.Array) -> jax.Array:
    return _is_negligible(abs(_signed_pivots(lax.stop_gradient(a))), margin=10).any(axis=-1)


def _is_negligible(sizes: jax.Array, *, margin: int) -> jax.Array:
    rounding = sizes.shape[-1] * float(jnp.finfo(sizes.dtype).eps)
    return sizes <= margin * rounding * sizes.max(axis=-1, keepdims=True, initial=0)


def _inverse_unless(singular: jax.Array, a: jax.Array) -> jax.Array:
    return jnp.linalg.inv(matrices.select(singular, matrices.identity_like(a), a))


def _replaced(
    usual: jax.Array, singular: jax.Array, exception: Callable[[jax.Array], jax.Array], a: jax.Array
) -> jax.Array:
    """`usual`, with `exception(a)` for the singular matrices. That is costly, and seldom needed."""
    return lax.cond(
        singular.any(), lambda: matrices.select(singular, exception(a), usual), lambda: usual
    )


@jax.custom_jvp
def _adjugate(a: jax.Array) -> jax.Array:
    s, u, v = singular_triplets(a, False)
    return _phase(u, v) * product(scaled_columns(v, _without_each(s).prod(axis=-1)), adjoint(u))


@_adjugate.defjvp
def _adjugate_jvp(primals: tuple[jax.Array], tangents: tuple[jax.Array]) -> tuple:
    """Exact at repeated singular values too, where the vectors have no derivative."""
    s = singular_triplets(lax.stop_gradient(primals[0]), False).s
    least = 10 * s.shape[-1] * float(jnp.finfo(s.dtype).eps) * s[..., :1]
    is_degenerate = (s[..., :-1] - s[..., 1:] <= least).any(-1) & (s <= least).any(-1)
    s, u, v = singular_triplets(without_slope_if(is_degenerate[..., None, None], primals[0]), False)
    minors = jnp.where(matrices.on_diagonal(u), 0, _products_of_others(_without_each(s)))
    minors, change = minors.astype(u.dtype), product(adjoint(u), tangents[0], v)
    diagonal = (minors * matrices.diagonal(change)[..., None, :]).sum(axis=-1, keepdims=True)
    change = jnp.where(matrices.on_diagonal(u), diagonal, -minors * change)
    return _adjugate(*primals), _phase(u, v) * product(v, change, adjoint(u))


def _phase(u: jax.Array, v: jax.Array) -> jax.Array:
    return _signed_pivots(product(u, adjoint(v))).prod(axis=-1)[..., None, None]


def _without_each(s: jax.Array) -> jax.Array:
    """A row for each element of `s`, which holds all the others, and 1 in its place."""
    repeated = jnp.broadcast_to(s[..., None, :], (*s.shape, s.shape[-1]))
    return jnp.where(matrices.on_diagonal(repeated), 1, repeated)


def _products_of_others(x: jax.Array) -> jax.Array:
    padded = jnp.pad(x, [(0, 0)] * (x.ndim - 1) + [(1, 1)], constant_values=1)
    before, after = (lax.cumprod(padded, x.ndim - 1, reverse=back) for back in (False, True))
    return before[..., :-2] * after[..., 2:]


def _pseudoinverse(a: jax.Array) -> jax.Array:
    s, u, v = singular_triplets(a, False)
    inverted = reciprocal_or_zero(jnp.where(_is_negligible(s, margin=1), 0, s))
    return product(scaled_columns(v, inverted), adjoint(u))
