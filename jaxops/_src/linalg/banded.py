"""Products and solutions for matrices that are stored as a few diagonals.

The solvers take a step for each row, and treat the whole batch in it.
"""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jaxops._src.base import convert, dtypes, raw, static
from jaxops._src.base.checks import require
from jaxops._src.base.convert import Tensor, TensorLike
from jaxops._src.base.declaration import kernel, op
from jaxops._src.base.running import shifted
from jaxops._src.base.tracing import array_module, on_host
from jaxops._src.base.varying import varying_like
from jaxops._src.linalg import matrices
from jaxops._src.linalg.solvers import in_one_batch


def _stacked(superdiag: Any, maindiag: Any, subdiag: Any) -> Tensor:
    given = dict(superdiag=superdiag, maindiag=maindiag, subdiag=subdiag)
    rows = convert.matching(dtypes.INEXACT, **given)
    convert.require_same_shape(**dict(zip(given, rows, strict=True)))
    if rows[0].shape[-2:-1] != (1,):
        raise ValueError(f"each diagonal must have shape (..., 1, n), got {rows[0].shape}")
    return array_module(*rows).concatenate(rows, -2)


@op("TridiagonalMatMul", diagonals=raw.keywords("superdiag", "maindiag", "subdiag", build=_stacked))
def tridiagonal_matmul(diagonals: TensorLike, rhs: TensorLike) -> jax.Array:
    """The product of tridiagonal matrices with `rhs`, which is `(..., n, k)`.

    `diagonals` is `(..., 3, n)`: the upper diagonal and one unread element, the main diagonal, and
    one unread element and the lower diagonal. The batches broadcast.

    >>> ops.linalg.tridiagonal_matmul([[2.0, 0.0], [1.0, 4.0], [0.0, 3.0]], [[1.0], [10.0]])
    Array([[21.],
           [43.]], dtype=float32)
    """
    return _tridiagonal_product(*_tridiagonal_system(diagonals, rhs))


@op("TridiagonalSolve")
def tridiagonal_solve(
    diagonals: TensorLike,
    rhs: TensorLike,
    *,
    partial_pivoting: bool = True,
    perturb_singular: bool = False,
) -> jax.Array:
    """The `x` for which `tridiagonal_matmul(diagonals, x) == rhs`.

    A pivot of zero makes the solution NaN, and is no error. With `perturb_singular`, which needs
    `partial_pivoting`, a rounding error takes the place of that pivot.
    """
    pivoting = static.flag(partial_pivoting, "partial_pivoting")
    perturb = static.flag(perturb_singular, "perturb_singular")
    if perturb and not pivoting:
        raise ValueError("perturb_singular needs partial_pivoting")
    return _eliminated(*_tridiagonal_system(diagonals, rhs), pivoting=pivoting, perturb=perturb)


@op("BandedTriangularSolve", bands="matrix")
def banded_triangular_solve(
    bands: TensorLike, rhs: TensorLike, *, lower: bool = True, adjoint: bool = False
) -> jax.Array:
    """As `triangular_solve`, for matrices whose diagonals are the rows of `bands`, `(..., m, n)`.

    The highest diagonal comes first, and column `i` holds what is in the matrix's row `i`. Places
    outside the matrix are not read. A zero on the main diagonal is an error; traced, it gives
    infinities or NaN.

    >>> ops.linalg.banded_triangular_solve([[1.0, 2.0], [0.0, 4.0]], [[1.0], [10.0]])
    Array([[1.],
           [3.]], dtype=float32)
    """
    bands, rhs = _system(rhs, bands=bands)
    if bands.shape[-2] == 0:
        raise ValueError(f"bands must hold at least one diagonal, got shape {bands.shape}")
    lower, adjoint = static.flag(lower, "lower"), static.flag(adjoint, "adjoint")
    main = on_host(bands)[..., 0 if lower else -1, :]
    require(lambda main: main != 0, "bands must be invertible, but the main diagonal holds 0", main)
    return _banded_solve(bands, rhs, lower=lower, adjoint=adjoint)


def _system(rhs: TensorLike, **matrix: TensorLike) -> tuple[Tensor, Tensor]:
    (name,), (a, b) = matrix, convert.matching(dtypes.INEXACT, **matrix, rhs=rhs)
    convert.require_min_rank(a, name, 2)
    convert.require_min_rank(b, "rhs", 2)
    if a.shape[-1] != b.shape[-2]:
        raise ValueError(
            f"rhs must have a row for each column of {name}, got shapes {b.shape} and {a.shape}"
        )
    return a, b


def _tridiagonal_system(diagonals: TensorLike, rhs: TensorLike) -> tuple[Tensor, Tensor]:
    a, b = _system(rhs, diagonals=diagonals)
    if a.shape[-2] != 3:
        raise ValueError(f"diagonals must have shape (..., 3, n), got {a.shape}")
    return a, b


def _inside(bands: jax.Array, offsets: jax.Array) -> jax.Array:
    """Diagonals that lie `offsets` to the right of the main one, with 0 outside the matrix."""
    columns = offsets[:, None] + jnp.arange(bands.shape[-1])[None]
    is_inside = (columns >= 0) & (columns < bands.shape[-1])
    return jnp.where(lax.broadcast_to_rank(is_inside, bands.ndim), bands, 0)


@kernel
def _tridiagonal_product(diagonals: jax.Array, rhs: jax.Array) -> jax.Array:
    a, b = in_one_batch(diagonals, rhs)
    if b.size != 0:
        upper, main, lower = jnp.split(_inside(a, jnp.array([1, 0, -1])).mT, 3, -1)
        above, below = (shifted(b, 0, b.ndim - 2, reverse=reverse) for reverse in (False, True))
        b = lower * above + main * b + upper * below
    return b.astype(rhs.dtype)


@kernel
def _eliminated(
    diagonals: jax.Array, rhs: jax.Array, *, pivoting: bool, perturb: bool
) -> jax.Array:
    """A row is its three coefficients from the current column on, and then its part of `rhs`."""
    a, b = in_one_batch(diagonals, rhs)
    if b.size == 0:
        return b.astype(rhs.dtype)

    def advanced(row: jax.Array) -> jax.Array:
        return jnp.concatenate([row[..., 1:3], jnp.zeros_like(row[..., :1]), row[..., 3:]], -1)

    def step(row: jax.Array, below: jax.Array) -> tuple[jax.Array, jax.Array]:
        if pivoting:
            swaps = abs(below[..., :1]) > abs(row[..., :1])
            row, below = jnp.where(swaps, below, row), jnp.where(swaps, row, below)
        factor = below[..., :1] / jnp.where(row[..., :1] == 0, 1, row[..., :1])
        return advanced(below - factor * row), row

    coefficients = _inside(a[..., ::-1, :], jnp.array([-1, 0, 1])).mT
    rows = jnp.moveaxis(jnp.concatenate([coefficients, b], -1), -2, 0)
    _, rows = lax.scan(step, advanced(rows[0]), shifted(rows, 0, 0, reverse=True))
    bands, b = jnp.moveaxis(rows[..., :3], 0, -1), jnp.moveaxis(rows[..., 3:], 0, -2)
    stand_in: Any = jnp.nan
    if perturb:
        scale = abs(lax.stop_gradient(bands)).max((-2, -1), keepdims=True)
        stand_in = (jnp.finfo(a.dtype).eps * jnp.where(scale == 0, 1, scale)).astype(a.dtype)
    pivots = jnp.where(bands[..., :1, :] == 0, stand_in, bands[..., :1, :])
    x = _substituted(jnp.concatenate([pivots, bands[..., 1:, :]], -2), b, lower=False)
    return matrices.select((pivots == pivots).all((-2, -1)), x, jnp.nan).astype(rhs.dtype)


@kernel
def _banded_solve(bands: jax.Array, rhs: jax.Array, *, lower: bool, adjoint: bool) -> jax.Array:
    a, b = in_one_batch(bands, rhs)
    if b.size == 0:
        return b.astype(rhs.dtype)
    offsets = jnp.arange(a.shape[-2]) * (-1 if lower else 1)
    a = _inside(a if lower else a[..., ::-1, :], offsets)
    if adjoint:
        a = jax.vmap(lambda band, offset: jnp.roll(band, offset, -1), (-2, 0), -2)(
            a, offsets
        ).conj()
    return _substituted(a, b, lower=lower != adjoint).astype(rhs.dtype)


def _substituted(bands: jax.Array, b: jax.Array, *, lower: bool) -> jax.Array:
    """Solves a triangular system whose `bands` go from the main diagonal outward."""

    def step(known: jax.Array, row: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        coefficients, target = row
        x = (target - (coefficients[..., 1:, None] * known).sum(-2)) / coefficients[..., :1]
        return jnp.concatenate([x[..., None, :], known], -2)[..., :-1, :], x

    start = jnp.zeros((*b.shape[:-2], bands.shape[-2] - 1, b.shape[-1]), b.dtype)
    rows = jnp.moveaxis(bands, -1, 0), jnp.moveaxis(b, -2, 0)
    return jnp.moveaxis(lax.scan(step, varying_like(start, b), rows, reverse=not lower)[1], 0, -2)
