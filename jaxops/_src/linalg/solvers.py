"""Inverses, linear systems and least squares."""

from __future__ import annotations

import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy.linalg import lu_solve

from jaxops._src.base import convert, dtypes, static
from jaxops._src.base.checks import require
from jaxops._src.base.convert import Tensor, TensorLike
from jaxops._src.base.declaration import alias, kernel, op, version
from jaxops._src.base.tracing import evaluated_if_concrete
from jaxops._src.base.varying import varying_together
from jaxops._src.linalg import matrices
from jaxops._src.linalg.factorizations import has_pivots, require_invertible
from jaxops._src.linalg.matrices import product, solve_triangular


@version("BatchMatrixInverse")
@op("MatrixInverse")
def inv(input: TensorLike, *, adjoint: bool = False) -> jax.Array:
    """The inverse of each square matrix, or of its adjoint.

    A matrix whose LU factorization has a pivot of zero is an error; traced, its inverse is NaN.
    One that only rounding keeps from being singular gives huge numbers.

    >>> ops.linalg.inv([[1.0, 2.0], [0.0, 4.0]])
    Array([[ 1.  , -0.5 ],
           [ 0.  ,  0.25]], dtype=float32)
    """
    input = matrices.square_argument(input, "input")
    result, invertible = evaluated_if_concrete(_inv, input, adjoint=static.flag(adjoint, "adjoint"))
    require_invertible(invertible, "input")
    return result


@version("BatchMatrixSolve")
@op("MatrixSolve")
def solve(matrix: TensorLike, rhs: TensorLike, *, adjoint: bool = False) -> jax.Array:
    """The `x` for which `matrix @ x == rhs`, or `adjoint(matrix) @ x == rhs`.

    `matrix` is `(..., n, n)` and `rhs` is `(..., n, k)`; their batches broadcast. A singular matrix
    is treated as in `inv`.

    >>> ops.linalg.solve([[1.0, 2.0], [0.0, 4.0]], [[5.0], [8.0]])
    Array([[1.],
           [2.]], dtype=float32)
    """
    matrix, rhs = _system(matrix, rhs)
    matrix, adjoint = matrices.square_argument(matrix, "matrix"), static.flag(adjoint, "adjoint")
    result, invertible = evaluated_if_concrete(_solve, matrix, rhs, adjoint=adjoint)
    if result.size != 0:
        require_invertible(invertible, "matrix")
    return result


@version("BatchMatrixTriangularSolve")
@op("MatrixTriangularSolve")
def triangular_solve(
    matrix: TensorLike, rhs: TensorLike, *, lower: bool = True, adjoint: bool = False
) -> jax.Array:
    """Solves `matrix @ x == rhs` as `solve` does, for the lower or upper triangle of `matrix`.

    The other triangle is not read, and has no gradient. A zero on the diagonal gives infinities or
    NaN, and no error.

    >>> ops.linalg.triangular_solve([[2.0, 99.0], [1.0, 1.0]], [[4.0], [5.0]]).tolist()
    [[2.0], [3.0]]
    """
    matrix, rhs = _system(matrix, rhs)
    return _triangular_solve(
        matrices.square_argument(matrix, "matrix"),
        rhs,
        lower=static.flag(lower, "lower"),
        adjoint=static.flag(adjoint, "adjoint"),
    )


@version("BatchMatrixSolveLs")
@op("MatrixSolveLs")
def matrix_solve_ls(
    matrix: TensorLike, rhs: TensorLike, l2_regularizer: TensorLike = 0.0, *, fast: bool = True
) -> jax.Array:
    """The smallest `x` that minimizes `|matrix @ x - rhs|**2 + l2_regularizer * |x|**2`.

    `matrix` is `(..., m, n)` and `rhs` is `(..., m, k)`; their batches broadcast.

    The `fast` way factors the normal equations, which squares the condition number. If they are not
    positive definite that is an error; traced, the solution is NaN. The other way takes a matrix of
    any rank and, as in TensorFlow, does not apply the regularizer. Both have gradients.

    >>> ops.linalg.matrix_solve_ls([[1.0], [1.0]], [[2.0], [6.0]], 2.0)
    Array([[2.]], dtype=float32)
    """
    matrix, rhs = _system(matrix, rhs)
    precision = jnp.finfo(dtypes.accumulator(matrix.dtype)).dtype
    weight = convert.tensor(l2_regularizer, "l2_regularizer", dtypes.REAL, rank=0, hint=precision)
    require(lambda weight: weight >= 0, "l2_regularizer must be at least 0, got {}", weight)
    if not static.flag(fast, "fast"):
        return _by_pseudoinverse(matrix, rhs)
    result, definite = evaluated_if_concrete(_by_normal_equations, matrix, rhs, weight)
    if result.size != 0:
        message = "matrix is too close to losing rank; use fast=False or a larger l2_regularizer"
        require(lambda held: held, message, definite)
    return result


lstsq = alias(matrix_solve_ls, "lstsq")
batch_matrix_inverse = alias(inv, "batch_matrix_inverse")
batch_matrix_solve = alias(solve, "batch_matrix_solve")
batch_matrix_solve_ls = alias(matrix_solve_ls, "batch_matrix_solve_ls")
batch_matrix_triangular_solve = alias(triangular_solve, "batch_matrix_triangular_solve")


def _system(matrix: TensorLike, rhs: TensorLike) -> tuple[Tensor, Tensor]:
    a, b = convert.matching(dtypes.INEXACT, matrix=matrix, rhs=rhs)
    convert.require_min_rank(a, "matrix", 2)
    convert.require_min_rank(b, "rhs", 2)
    if a.shape[-2] != b.shape[-2]:
        raise ValueError(f"expected equally many rows, got matrix: {a.shape} and rhs: {b.shape}")
    return a, b


def in_one_batch(matrix: jax.Array, rhs: jax.Array) -> list[jax.Array]:
    batch = convert.broadcast_shape(matrix=matrix.shape[:-2], rhs=rhs.shape[:-2])
    pair = (jnp.broadcast_to(matrices.widened(x), batch + x.shape[-2:]) for x in (matrix, rhs))
    return varying_together(*pair)


@kernel
def _inv(input: jax.Array, *, adjoint: bool) -> tuple[jax.Array, jax.Array]:
    return _solve(input, matrices.identity_like(input), adjoint=adjoint)


@kernel
def _solve(matrix: jax.Array, rhs: jax.Array, *, adjoint: bool) -> tuple[jax.Array, jax.Array]:
    a, b = in_one_batch(matrices.adjoint(matrix) if adjoint else matrix, rhs)
    factors, swaps, _ = lax.linalg.lu(lax.stop_gradient(a))
    invertible = has_pivots(factors)
    if b.size != 0:
        b = lax.custom_linear_solve(
            lambda x: product(a, x),
            b,
            solve=lambda _, b: lu_solve((factors, swaps), b),
            transpose_solve=lambda _, b: lu_solve((factors, swaps), b, trans=1),
        )
    return matrices.select(invertible, b, jnp.nan).astype(matrix.dtype), invertible


@kernel
def _triangular_solve(
    matrix: jax.Array, rhs: jax.Array, *, lower: bool, adjoint: bool
) -> jax.Array:
    a, b = in_one_batch(matrix, rhs)
    return solve_triangular(a, b, lower=lower, adjoint=adjoint).astype(matrix.dtype)


@kernel
def _by_normal_equations(
    matrix: jax.Array, rhs: jax.Array, weight: jax.Array
) -> tuple[jax.Array, jax.Array]:
    a, b = in_one_batch(matrix, rhs)
    a_adjoint, is_tall = matrices.adjoint(a), a.shape[-2] >= a.shape[-1]
    gram = product(a_adjoint, a) if is_tall else product(a, a_adjoint)
    gram += weight.astype(a.dtype) * matrices.identity_like(gram)
    factor = lax.linalg.cholesky(gram)
    x = solve_triangular(factor, product(a_adjoint, b) if is_tall else b, lower=True)
    x = solve_triangular(factor, x, lower=True, adjoint=True)
    x = jnp.where(weight >= 0, x if is_tall else product(a_adjoint, x), jnp.nan)
    return x.astype(matrix.dtype), matrices.is_finite(factor) | ~matrices.is_finite(gram)


@kernel
def _by_pseudoinverse(matrix: jax.Array, rhs: jax.Array) -> jax.Array:
    a, b = in_one_batch(matrix, rhs)
    finite = matrices.is_finite(a)  # LAPACK may never return from an infinity.
    cutoff = min(a.shape[-2:]) * float(jnp.finfo(a.dtype).eps)
    inverse = jnp.linalg.pinv(matrices.select(finite, a, 0), rtol=cutoff)
    return matrices.select(finite, product(inverse, b), jnp.nan).astype(matrix.dtype)
