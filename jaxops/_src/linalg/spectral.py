"""Eigenvalues of Hermitian matrices, and singular values.

The derivative of a vector divides by the gaps between its value and the others. Where values are
equal those terms are left out, as in TensorFlow; JAX's own rules give NaN.
"""

from __future__ import annotations

import functools
from typing import NamedTuple, Protocol

import jax
import jax.numpy as jnp
from jax import lax

from jaxops._src.base import raw, static
from jaxops._src.base.convert import TensorLike
from jaxops._src.base.declaration import alias, kernel, op, outputs, respelled, version
from jaxops._src.linalg import matrices
from jaxops._src.linalg.matrices import adjoint, product, scaled_columns


@outputs
class Eig(NamedTuple):
    """Eigenvalues in ascending order, and their eigenvectors as columns."""

    e: jax.Array
    v: jax.Array


@outputs
class Svd(NamedTuple):
    """Singular values in descending order, and the left and right singular vectors as columns."""

    s: jax.Array
    u: jax.Array
    v: jax.Array


_IN_ONE_MATRIX = raw.Returns(
    ("output",), lambda parts: (jnp.concatenate([parts.e[..., None, :], parts.v], -2),)
)
"""The first version gives each eigenvalue on top of its eigenvector."""


@version("SelfAdjointEig", compute_v=raw.fixed(True), returns=_IN_ONE_MATRIX)
@version("BatchSelfAdjointEigV2")
@op("SelfAdjointEigV2")
def self_adjoint_eig(input: TensorLike, *, compute_v: bool = True) -> Eig:
    """The eigenvalues and eigenvectors of Hermitian matrices.

    Only the lower triangle is read, and only it gets a gradient, which is finite at repeated
    eigenvalues. `e` has the input's dtype, even a complex one. The sign or phase of each vector is
    arbitrary. Without `compute_v`, `v` is a scalar zero.

    >>> ops.linalg.self_adjoint_eig([[2.0, 0.0], [1.0, 2.0]]).e
    Array([1., 3.], dtype=float32)
    """
    input = matrices.square_argument(input, "input")
    return _eig(input, compute_v=static.flag(compute_v, "compute_v"))


@op()
def eigvalsh(tensor: TensorLike) -> jax.Array:
    """The eigenvalues of Hermitian matrices, as `self_adjoint_eig` gives them.

    >>> np.asarray(ops.linalg.eigvalsh([[2.0, 1.0], [1.0, 2.0]])).round(3)
    array([1., 3.], dtype=float32)
    """
    return _eig(matrices.square_argument(tensor, "tensor"), compute_v=False).e


_RAW_SVD = raw.Returns(Svd._fields, lambda parts: (parts.s.astype(parts.u.dtype), *parts[1:]))
"""The raw op gives the singular values of a complex matrix as complex numbers."""


@version("BatchSvd", returns=_RAW_SVD)
@op("Svd", returns=_RAW_SVD)
def svd(input: TensorLike, *, compute_uv: bool = True, full_matrices: bool = False) -> Svd:
    """The singular value decomposition of each matrix: `input == u @ diag(s) @ adjoint(v)`.

    For `(..., m, n)` and `k = min(m, n)`, `s` is `(..., k)`, `u` is `(..., m, k)` and `v` is
    `(..., n, k)`. With `full_matrices`, `u` and `v` are square; without `compute_uv`, they are
    scalar zeros. `s` is real. The sign or phase of each pair of vectors is arbitrary. The
    gradient is finite at repeated and zero singular values.

    >>> ops.linalg.svd([[0.0, 2.0], [-3.0, 0.0]]).s
    Array([3., 2.], dtype=float32)
    """
    return _svd(
        matrices.argument(input, "input"),
        compute_uv=static.flag(compute_uv, "compute_uv"),
        full_matrices=static.flag(full_matrices, "full_matrices"),
    )


class _Eigh(Protocol):
    def __call__(
        self, input: TensorLike = ..., *, compute_v: bool = True, tensor: TensorLike = ...
    ) -> Eig: ...


eigh: _Eigh = respelled(self_adjoint_eig, "eigh", tensor="input")
batch_self_adjoint_eig = alias(self_adjoint_eig, "batch_self_adjoint_eig")
batch_svd = alias(svd, "batch_svd")


def reciprocal_or_zero(x: jax.Array) -> jax.Array:
    return jnp.where(x == 0, 0, 1 / jnp.where(x == 0, 1, x))


@kernel
def _eig(input: jax.Array, *, compute_v: bool) -> Eig:
    values, vectors = _eigenpairs(matrices.hermitian_from_lower(matrices.widened(input)))
    vectors = vectors if compute_v else jnp.zeros(())
    return Eig(values.astype(input.dtype), vectors.astype(input.dtype))


@jax.custom_jvp
def _eigenpairs(a: jax.Array) -> tuple[jax.Array, jax.Array]:
    vectors, values = lax.linalg.eigh(a, symmetrize_input=False)
    return values, vectors


@_eigenpairs.defjvp
def _eigenpairs_jvp(primals: tuple[jax.Array], tangents: tuple[jax.Array]) -> tuple[tuple, tuple]:
    values, vectors = _eigenpairs(*primals)
    change = product(adjoint(vectors), tangents[0], vectors)
    rotation = _inverse_gaps(values).astype(change.dtype) * change
    return (values, vectors), (matrices.diagonal(change).real, product(vectors, rotation))


def _inverse_gaps(values: jax.Array) -> jax.Array:
    return reciprocal_or_zero(values[..., None, :] - values[..., :, None])


@kernel
def _svd(input: jax.Array, *, compute_uv: bool, full_matrices: bool) -> Svd:
    a = matrices.widened(input)
    if compute_uv:
        s, u, v = singular_triplets(a, full_matrices)
    else:
        s, u, v = _singular_values(a), jnp.zeros(()), jnp.zeros(())
    return Svd(s.astype(input.real.dtype), u.astype(input.dtype), v.astype(input.dtype))


@jax.custom_jvp
def _singular_values(a: jax.Array) -> jax.Array:
    finite = matrices.is_finite(a)
    s = lax.linalg.svd(matrices.select(finite, a, 0), full_matrices=False, compute_uv=False)
    return jnp.where(finite[..., None], s, jnp.nan)


@_singular_values.defjvp
def _singular_values_jvp(primals: tuple[jax.Array], tangents: tuple[jax.Array]) -> tuple:
    s, u, v = singular_triplets(primals[0], False)
    return s, (u.conj() * product(tangents[0], v)).sum(axis=-2).real


@functools.partial(jax.custom_jvp, nondiff_argnums=(1,))
def singular_triplets(a: jax.Array, full_matrices: bool) -> Svd:
    """The decomposition, with real `s`. It is NaN for a matrix that is not finite."""
    finite = matrices.is_finite(a)  # LAPACK may never return from an infinity.
    u, s, vh = lax.linalg.svd(matrices.select(finite, a, 0), full_matrices=full_matrices)
    u, v = (matrices.select(finite, vectors, jnp.nan) for vectors in (u, adjoint(vh)))
    return Svd(jnp.where(finite[..., None], s, jnp.nan), u, v)


@singular_triplets.defjvp
def _singular_triplets_jvp(full_matrices: bool, primals: tuple, tangents: tuple) -> tuple[Svd, Svd]:
    (a,), (da,) = primals, tangents
    result = singular_triplets(a, full_matrices)
    s, rank = result.s, min(a.shape[-2:])
    u, v = result.u[..., :rank], result.v[..., :rank]
    change = product(adjoint(u), da, v)
    du, dv = _turned(u, s, change), _turned(v, s, adjoint(change))
    if jnp.iscomplexobj(a):  # Only the difference of a pair's phases is determined.
        du += scaled_columns(1j * u, matrices.diagonal(change).imag * reciprocal_or_zero(s))
    if a.shape[-2] > rank:
        du = _tilted(result.u, du, s, product(da, v) - product(u, change))
    if a.shape[-1] > rank:
        dv = _tilted(result.v, dv, s, product(adjoint(da), u) - product(v, adjoint(change)))
    return result, Svd(matrices.diagonal(change).real, du, dv)


def _turned(vectors: jax.Array, s: jax.Array, change: jax.Array) -> jax.Array:
    """The change of singular vectors within their span."""
    scaled = scaled_columns(change, s)
    weights = _inverse_gaps(s) * reciprocal_or_zero(s[..., None, :] + s[..., :, None])
    return product(vectors, weights.astype(change.dtype) * (scaled + adjoint(scaled)))


def _tilted(vectors: jax.Array, turn: jax.Array, s: jax.Array, outward: jax.Array) -> jax.Array:
    """Adds the change out of the span. Any further columns move just enough to stay orthogonal."""
    tilt = scaled_columns(outward, reciprocal_or_zero(s))
    spanning, further = jnp.split(vectors, [s.shape[-1]], axis=-1)
    return jnp.concatenate([turn + tilt, -product(spanning, product(adjoint(tilt), further))], -1)
