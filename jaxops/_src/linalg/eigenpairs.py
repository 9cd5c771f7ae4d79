"""Eigenvalues and eigenvectors of any square matrix, by way of its Schur form."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._src.base import dtypes, raw, static
from jaxops._src.base.convert import Tensor, TensorLike
from jaxops._src.base.declaration import kernel, op
from jaxops._src.base.varying import varying_like
from jaxops._src.linalg import matrices
from jaxops._src.linalg.matrices import product
from jaxops._src.linalg.schur import schur
from jaxops._src.linalg.spectral import Eig, inverse_gaps


def _raw_input(input: TensorLike, dtype: Any) -> Tensor:
    array, dtype = matrices.argument(input, "input"), static.dtype(dtype, "Tout", dtypes.COMPLEX)
    if dtypes.on_device(dtype) != _complex_of(array):
        raise TypeError(f"Tout must be {_complex_of(array)} for {array.dtype}, got {dtype}")
    return array


@op("Eig", input=raw.keywords("input", "Tout", build=_raw_input))
def eig(input: TensorLike, *, compute_v: bool = True) -> Eig:
    """The complex eigenvalues and eigenvectors of square matrices.

    The values ascend in magnitude. Each vector has length 1, and its greatest element is positive.
    Without `compute_v`, `v` is a scalar zero. On a GPU or TPU the time grows with the fourth power
    of the size.

    >>> ops.linalg.eig([[3.0, 1.0], [0.0, -2.0]]).e
    Array([-2.+0.j,  3.+0.j], dtype=complex64)
    """
    input = matrices.square_argument(input, "input")
    return _eig(input, compute_v=static.flag(compute_v, "compute_v"))


def _complex_of(a: Tensor) -> np.dtype:
    return np.promote_types(dtypes.accumulator(a.dtype), np.complex64)


@kernel
def _eig(input: jax.Array, *, compute_v: bool) -> Eig:
    a = input.astype(_complex_of(input))
    if a.size == 0:
        values, vectors = matrices.diagonal(a), a
    else:
        values, vectors = jnp.vectorize(_eigenpairs, signature="(n,n)->(n),(n,n)")(a)
        vectors = _normalized(vectors)
    return Eig(values, vectors if compute_v else jnp.zeros((), a.dtype))


def _normalized(vectors: jax.Array) -> jax.Array:
    vectors /= jnp.take_along_axis(vectors, abs(vectors).argmax(-2, keepdims=True), -2)
    return vectors / jnp.sqrt((vectors * vectors.conj()).sum(-2, keepdims=True))


@jax.custom_jvp
def _eigenpairs(a: jax.Array) -> tuple[jax.Array, jax.Array]:
    finite = matrices.is_finite(a)  # LAPACK may never return from an infinity.
    triangle, basis = schur(matrices.select(finite, a, 0))
    triangle = matrices.select(finite, triangle, jnp.nan)
    values, vectors = matrices.diagonal(triangle), product(basis, _vectors_of_triangle(triangle))
    order = jnp.argsort(abs(values))
    return values[order], matrices.select(finite, vectors[:, order], jnp.nan)


@_eigenpairs.defjvp
def _eigenpairs_jvp(primals: tuple[jax.Array], tangents: tuple[jax.Array]) -> tuple[tuple, tuple]:
    """The lengths of the vectors change freely, since `_normalized` fixes them afterwards."""
    values, vectors = _eigenpairs(*primals)
    change = product(jnp.linalg.inv(vectors), tangents[0], vectors)
    turn = product(vectors, inverse_gaps(values) * change)
    return (values, vectors), (matrices.diagonal(change), turn)


def _vectors_of_triangle(t: jax.Array) -> jax.Array:
    """Substitutes from the last row up, with a rounding error in the place of a gap of zero."""
    index, values, limits = jnp.arange(len(t)), matrices.diagonal(t), jnp.finfo(t.dtype)
    least = jnp.maximum(limits.eps * abs(t).max(), limits.tiny**0.5)

    def fill_row(vectors: jax.Array, i: jax.Array) -> tuple[jax.Array, None]:
        gaps = values - values[i]
        row = product(t[i], vectors) / jnp.where(abs(gaps) < least, least.astype(t.dtype), gaps)
        row = jnp.where(index > i, row, vectors[i])
        vectors = lax.dynamic_update_index_in_dim(vectors, row, i, 0)
        return vectors / abs(vectors).max(0, keepdims=True).astype(t.dtype), None

    return lax.scan(fill_row, varying_like(matrices.identity_like(t), t), index, reverse=True)[0]
