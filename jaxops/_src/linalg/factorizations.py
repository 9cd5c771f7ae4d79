"""The Cholesky, LU and QR factorizations."""

from __future__ import annotations

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import DTypeLike

from jaxops._src.base import convert, dtypes, ieee, indexing, static
from jaxops._src.base.checks import require
from jaxops._src.base.convert import TensorLike
from jaxops._src.base.declaration import alias, kernel, op, outputs, version
from jaxops._src.base.tracing import evaluated_if_concrete
from jaxops._src.base.varying import varying_like
from jaxops._src.linalg import matrices
from jaxops._src.linalg.matrices import adjoint, product, solve_triangular


@outputs
class Lu(NamedTuple):
    """Both triangular factors in one matrix, and the order of the rows that they multiply to."""

    lu: jax.Array
    p: jax.Array


@outputs
class Qr(NamedTuple):
    """The factor with orthonormal columns, and the upper triangular one."""

    q: jax.Array
    r: jax.Array


@version("BatchCholesky")
@op("Cholesky")
def cholesky(input: TensorLike) -> jax.Array:
    """The lower triangular `L` for which `L @ adjoint(L)` is each positive definite matrix.

    Only the lower triangle is read, yet the gradient is Hermitian, as in TensorFlow. A matrix that
    is not positive definite gives NaN in the lower triangle, and no error.

    >>> ops.linalg.cholesky([[4.0, 2.0], [2.0, 10.0]])
    Array([[2., 0.],
           [1., 3.]], dtype=float32)
    """
    return _cholesky(matrices.square_argument(input, "input"))


@version("BatchCholeskyGrad")
@op("CholeskyGrad")
def cholesky_grad(l: TensorLike, grad: TensorLike) -> jax.Array:  # noqa: E741
    """The gradient of `cholesky` by its input, from its result `l` and the gradient by that.

    Only the lower triangles are read. The result is Hermitian.
    """
    factor, grad = convert.matching(dtypes.INEXACT, l=l, grad=grad)
    convert.require_same_shape(l=factor, grad=grad)
    return _cholesky_grad(matrices.square_argument(factor, "l"), grad)


@op("Lu", dtype="output_idx_type")
def lu(input: TensorLike, *, dtype: DTypeLike = np.int32) -> Lu:
    """The LU factorization of square matrices, with partial pivoting: `input[p] == L @ U`.

    `lu` holds `U`, and below it `L` without its diagonal of ones. `p` has the type `dtype`.
    A pivot of zero is an error; traced, that matrix's `lu` is NaN.

    >>> ops.lu([[1.0, 3.0], [2.0, 4.0]])
    Lu(lu=Array([[2. , 4. ], [0.5, 1. ]], dtype=float32), p=Array([1, 0], dtype=int32))
    """
    input = matrices.square_argument(input, "input")
    dtype = dtypes.on_device(static.dtype(dtype, "dtype", dtypes.INDEX))
    result, invertible = evaluated_if_concrete(_lu, input, dtype=dtype)
    require_invertible(invertible, "input")
    return result


@op("Qr")
def qr(input: TensorLike, *, full_matrices: bool = False) -> Qr:
    """The QR factorization of each matrix: `input == q @ r`.

    For `(..., m, n)` and `k = min(m, n)`, `q` is `(..., m, k)` and `r` is `(..., k, n)`. With
    `full_matrices`, `k` is `m`. The gradient needs the first `min(m, n)` columns to be independent.

    >>> q, r = ops.linalg.qr([[3.0], [4.0]])
    >>> q.shape, round(abs(r.item()), 3)
    ((2, 1), 5.0)
    """
    input = matrices.argument(input, "input")
    return _qr(input, full_matrices=static.flag(full_matrices, "full_matrices"))


batch_cholesky = alias(cholesky, "batch_cholesky")
batch_cholesky_grad = alias(cholesky_grad, "batch_cholesky_grad")


def has_pivots(factors: jax.Array) -> jax.Array:
    """Whether the matrices with these LU factors are invertible."""
    return (matrices.diagonal(factors) != 0).all(axis=-1)


def require_invertible(invertible: jax.Array, name: str) -> None:
    require(lambda held: held, f"{name} must be invertible, got a singular matrix", invertible)


@kernel
def _cholesky(input: jax.Array) -> jax.Array:
    a = matrices.widened(input)
    a = ieee.straight_through(matrices.hermitian_part(a), matrices.hermitian_from_lower(a))
    return lax.linalg.cholesky(a, symmetrize_input=False).astype(input.dtype)


@kernel
def _cholesky_grad(given: jax.Array, grad: jax.Array) -> jax.Array:
    factor, grad = (jnp.tril(matrices.widened(part)) for part in (given, grad))
    inner = matrices.hermitian_from_lower(product(adjoint(factor), grad)) / 2
    half = solve_triangular(factor, inner, lower=True, adjoint=True)
    whole = solve_triangular(factor, adjoint(half), lower=True, adjoint=True)
    return matrices.hermitian_part(whole).astype(given.dtype)


@kernel
def _lu(input: jax.Array, *, dtype: np.dtype) -> tuple[Lu, jax.Array]:
    if jnp.iscomplexobj(input) and input.size != 0:
        factors, order = jnp.vectorize(_complex_lu, signature="(n,n)->(n,n),(n)")(input)
    else:
        factors, _, order = lax.linalg.lu(matrices.widened(input))
    invertible = has_pivots(factors)
    factors = matrices.select(invertible, factors, jnp.nan)
    return Lu(factors.astype(input.dtype), order.astype(dtype)), invertible


@jax.custom_jvp
def _complex_lu(a: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Pivots on the largest modulus, as TensorFlow does. LAPACK compares `|real| + |imag|`."""
    index = jnp.arange(len(a))

    def eliminate(k: jax.Array, state: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        best = jnp.argmax(jnp.where(index >= k, abs(state[0][:, k]), -1))
        swapped = jnp.where(index == k, best, jnp.where(index == best, k, index))
        a, order = (indexing.read_clamped(part, swapped) for part in state)
        multipliers = a[:, k, None] / jnp.where(a[k, k] == 0, 1, a[k, k])
        row, column = index[:, None], index[None]
        reduced = jnp.where(column == k, multipliers, a - multipliers * a[k][None])
        return jnp.where((row > k) & (column >= k), reduced, a), order

    return lax.fori_loop(0, len(a), eliminate, (a, varying_like(index, a)))


@_complex_lu.defjvp
def _complex_lu_jvp(primals: tuple[jax.Array], tangents: tuple[jax.Array]) -> tuple[tuple, tuple]:
    factors, order = _complex_lu(*primals)
    lower, upper = jnp.tril(factors, -1) + matrices.identity_like(factors), jnp.triu(factors)
    change = solve_triangular(lower, tangents[0][order], lower=True)
    change = lax.linalg.triangular_solve(upper, change, left_side=False, lower=False)
    tangent = product(lower, jnp.tril(change, -1)) + product(jnp.triu(change), upper)
    return (factors, order), (tangent, np.zeros(order.shape, jax.dtypes.float0))


@kernel
def _qr(input: jax.Array, *, full_matrices: bool) -> Qr:
    factors = _householder_qr(matrices.widened(input), full_matrices)
    return Qr(*(factor.astype(input.dtype) for factor in factors))


@functools.partial(jax.custom_jvp, nondiff_argnums=(1,))
def _householder_qr(a: jax.Array, full_matrices: bool) -> tuple[jax.Array, jax.Array]:
    return lax.linalg.qr(a, full_matrices=full_matrices)


@_householder_qr.defjvp
def _householder_qr_jvp(full_matrices: bool, primals: tuple, tangents: tuple) -> tuple:
    """JAX's own rule, which would otherwise multiply in an accelerator's reduced precision."""
    with jax.default_matmul_precision("highest"):
        return jax.jvp(lambda a: lax.linalg.qr(a, full_matrices=full_matrices), primals, tangents)
