"""Builds, reads and replaces diagonals and bands of matrices.

Diagonal `k` holds the elements `[i, i + k]`. A band is stored with its highest diagonal first,
each padded to the length of the longest.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._src.base import convert, dtypes, halves, indexing, raw, static
from jaxops._src.base.checks import require
from jaxops._src.base.convert import Tensor, TensorLike
from jaxops._src.base.declaration import alias, kernel, op, version
from jaxops._src.linalg import matrices

_ALIGNMENTS = ("LEFT_LEFT", "LEFT_RIGHT", "RIGHT_LEFT", "RIGHT_RIGHT")

# The first versions of the ops know only the main diagonal.
_SET_MAIN: dict[str, Any] = {"k": raw.fixed(0), "align": raw.fixed("RIGHT_LEFT")}
_READ_MAIN: dict[str, Any] = _SET_MAIN | {"padding_value": raw.fixed(None)}
_BUILD_MAIN: dict[str, Any] = _READ_MAIN | {"num_rows": raw.fixed(-1), "num_cols": raw.fixed(-1)}


class _Band(NamedTuple):
    """The diagonals from `low` to `high` of a matrix, and how they are stored."""

    rows: int
    columns: int
    low: int
    high: int
    align: str

    @property
    def length(self) -> int:
        return min(self.rows + min(self.high, 0), self.columns - max(self.low, 0))

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.length,) if self.low == self.high else (self.high - self.low + 1, self.length)

    def start(self, k: jax.Array) -> jax.Array:
        """How much padding comes before diagonal `k`."""
        above, below = (side == "RIGHT" for side in self.align.split("_"))
        length = jnp.minimum(self.rows + jnp.minimum(k, 0), self.columns - jnp.maximum(k, 0))
        return jnp.where(jnp.where(k > 0, above, below), self.length - length, 0)


@version("MatrixDiagV3")
@version("BatchMatrixDiag", **_BUILD_MAIN)
@op("MatrixDiag", **_BUILD_MAIN)
def diag(
    diagonal: TensorLike,
    *,
    k: TensorLike = 0,
    num_rows: int = -1,
    num_cols: int = -1,
    padding_value: TensorLike | None = None,
    align: str = "RIGHT_LEFT",
) -> jax.Array:
    """Matrices with the given diagonal, or band of diagonals.

    Args:
        diagonal: Of shape `(..., length)`, or `(..., high - low + 1, length)` for a band, whose
            highest diagonal comes first.
        k: The diagonal, counted upwards from the main one, or a band's `(low, high)`.
        num_rows: By default as few as possible. The matrices are square if neither size is given.
        num_cols: Likewise.
        padding_value: What stands outside the band, by default zero.
        align: Where the shorter diagonals of a band lie in their rows: `LEFT` or `RIGHT` for those
            above the main one, then for those below.

    >>> ops.linalg.diag([1, 2], k=1, num_rows=2)
    Array([[0, 1, 0],
           [0, 0, 2]], dtype=int32)
    """
    diagonal, padding = _with_padding(diagonal, "diagonal", padding_value)
    low, high = _range(k)
    convert.require_min_rank(diagonal, "diagonal", 1 if low == high else 2)
    length = diagonal.shape[-1]
    rows, columns = _matrix_shape(num_rows, num_cols, (length - min(high, 0), length + max(low, 0)))
    band = _Band(rows, columns, low, high, static.choice(align, "align", _ALIGNMENTS))
    _require_stored(diagonal, diagonal.shape[: -len(band.shape)], band)
    return _with_band(padding, diagonal, band=band)


@version("MatrixDiagPartV3")
@version("BatchMatrixDiagPart", **_READ_MAIN)
@op("MatrixDiagPart", **_READ_MAIN)
def diag_part(
    input: TensorLike,
    *,
    k: TensorLike = 0,
    padding_value: TensorLike | None = None,
    align: str = "RIGHT_LEFT",
) -> jax.Array:
    """A diagonal, or a band of diagonals, of each matrix.

    See `diag` for `k`, `align` and the result's shape. The shorter diagonals of a band are padded
    with `padding_value`, by default zero.

    >>> ops.linalg.diag_part([[1, 2], [3, 4]], k=(0, 1))
    Array([[0, 2],
           [1, 4]], dtype=int32)
    """
    input, padding = _with_padding(input, "input", padding_value)
    return _band_of(input, padding, band=_band_within(input, k, align))


@version("MatrixSetDiagV3")
@version("BatchMatrixSetDiag", **_SET_MAIN)
@op("MatrixSetDiag", **_SET_MAIN)
def set_diag(
    input: TensorLike, diagonal: TensorLike, *, k: TensorLike = 0, align: str = "RIGHT_LEFT"
) -> jax.Array:
    """Matrices with a diagonal, or a band of diagonals, replaced.

    See `diag` for `k`, `align` and the shape of `diagonal`.

    >>> ops.linalg.set_diag([[1, 2], [3, 4]], [0, 0])
    Array([[0, 2],
           [3, 0]], dtype=int32)
    """
    input, diagonal = convert.matching(dtypes.ANY, input=input, diagonal=diagonal)
    band = _band_within(input, k, align)
    _require_stored(diagonal, input.shape[:-2], band)
    return _with_band(input, diagonal, band=band)


@op("MatrixDiagV2")
def matrix_diag_v2(
    diagonal: TensorLike,
    k: TensorLike = 0,
    num_rows: int = -1,
    num_cols: int = -1,
    padding_value: TensorLike | None = None,
) -> jax.Array:
    """Matrices with the given diagonals: `linalg.diag` with every diagonal aligned left.

    >>> ops.matrix_diag_v2([[2, -1], [1, 4]], k=(0, 1)).tolist()
    [[1, 2], [0, 4]]
    """
    return diag(
        diagonal,
        k=k,
        num_rows=num_rows,
        num_cols=num_cols,
        padding_value=padding_value,
        align="LEFT_LEFT",
    )


@op("MatrixDiagPartV2")
def matrix_diag_part_v2(
    input: TensorLike, k: TensorLike = 0, padding_value: TensorLike | None = None
) -> jax.Array:
    """Diagonals of each matrix: `linalg.diag_part` with every diagonal aligned left.

    >>> ops.matrix_diag_part_v2([[1, 2], [3, 4]], k=(0, 1), padding_value=-1).tolist()
    [[2, -1], [1, 4]]
    """
    return diag_part(input, k=k, padding_value=padding_value, align="LEFT_LEFT")


@op("MatrixSetDiagV2")
def matrix_set_diag_v2(input: TensorLike, diagonal: TensorLike, k: TensorLike = 0) -> jax.Array:
    """Matrices with diagonals replaced: `linalg.set_diag` with every diagonal aligned left.

    >>> ops.matrix_set_diag_v2([[1, 2], [3, 4]], [9], k=-1).tolist()
    [[1, 2], [9, 4]]
    """
    return set_diag(input, diagonal, k=k, align="LEFT_LEFT")


@version("BatchMatrixBandPart")
@op("MatrixBandPart")
def band_part(input: TensorLike, num_lower: TensorLike, num_upper: TensorLike) -> jax.Array:
    """Zeroes all but `num_lower` diagonals below the main one and `num_upper` above it.

    A negative count keeps that whole triangle. The counts may be traced.

    >>> ops.linalg.band_part([[1, 2], [3, 4]], -1, 0)
    Array([[1, 0],
           [3, 4]], dtype=int32)
    """
    input = matrices.argument(input, "input", dtypes.ANY)
    rows, columns = input.shape[-2:]
    return _band_part(
        input, _count(num_lower, "num_lower", rows), _count(num_upper, "num_upper", columns)
    )


@op("Diag")
def tensor_diag(diagonal: TensorLike) -> jax.Array:
    """An array of twice the rank, with `diagonal[i, j, ...]` at `[i, j, ..., i, j, ...]`.

    >>> ops.linalg.tensor_diag([1, 2]).tolist()
    [[1, 0], [0, 2]]
    """
    diagonal = convert.tensor(diagonal, "diagonal")
    convert.require_min_rank(diagonal, "diagonal", 1)
    return diag(diagonal.ravel()).reshape(diagonal.shape * 2)


@op("DiagPart")
def tensor_diag_part(input: TensorLike) -> jax.Array:
    """The elements `[i, j, ..., i, j, ...]` of an array whose shape has two equal halves.

    >>> ops.linalg.tensor_diag_part(np.arange(16).reshape(2, 2, 2, 2)).tolist()
    [[0, 5], [10, 15]]
    """
    input = convert.tensor(input, "input")
    half = input.shape[: input.ndim // 2]
    if input.shape != half * 2:
        raise ValueError(f"the shape of input must have two equal halves, got {input.shape}")
    size = math.prod(half)
    return diag_part(input.reshape(size, size)).reshape(half)


batch_matrix_band_part = alias(band_part, "batch_matrix_band_part")
batch_matrix_diag = alias(diag, "batch_matrix_diag")
batch_matrix_diag_part = alias(diag_part, "batch_matrix_diag_part")
batch_matrix_set_diag = alias(set_diag, "batch_matrix_set_diag")


def _with_padding(value: TensorLike, name: str, padding_value: TensorLike | None) -> list[Tensor]:
    if padding_value is None:
        array = convert.tensor(value, name)
        return [array, np.zeros((), array.dtype)]
    array, padding = convert.matching(dtypes.ANY, **{name: value, "padding_value": padding_value})
    return [array, convert.tensor(padding, "padding_value", rank=0)]


def _range(k: TensorLike) -> tuple[int, int]:
    ends = static.integers(k, "k")
    if len(ends) not in (1, 2) or ends[0] > ends[-1]:
        raise ValueError(f"k must be one diagonal or an ascending pair of them, got {ends}")
    return ends[0], ends[-1]


def _matrix_shape(num_rows: int, num_cols: int, least: tuple[int, int]) -> tuple[int, int]:
    rows, columns = (
        static.integer(num_rows, "num_rows", -1),
        static.integer(num_cols, "num_cols", -1),
    )
    if rows == columns == -1:
        return max(least), max(least)
    rows, columns = least[0] if rows == -1 else rows, least[1] if columns == -1 else columns
    if min(rows - least[0], columns - least[1]) != 0:
        raise ValueError(
            f"the diagonals need a shape of at least {least}, and must reach the last row or "
            f"column; got num_rows={rows} and num_cols={columns}"
        )
    return rows, columns


def _band_within(input: Tensor, k: TensorLike, align: str) -> _Band:
    convert.require_min_rank(input, "input", 2)
    rows, columns = input.shape[-2:]
    low, high = _range(k)
    for end in (low, high):
        if end and not -rows < end < columns:
            raise ValueError(f"a matrix of shape {rows, columns} has no diagonal {end}")
    return _Band(rows, columns, low, high, static.choice(align, "align", _ALIGNMENTS))


def _require_stored(diagonal: Tensor, batch: tuple[int, ...], band: _Band) -> None:
    if diagonal.shape != batch + band.shape:
        raise ValueError(
            f"diagonal must have shape {batch + band.shape} for k={band.low, band.high}, "
            f"got {diagonal.shape}"
        )


def _count(value: TensorLike, name: str, most: int) -> Tensor:
    count = convert.tensor(value, name, dtypes.INTEGER, rank=0).astype(dtypes.index_dtype())
    require(lambda count: count <= most, f"{name} must be at most {most}, got {{}}", count)
    return count


@kernel
def _with_band(outside: jax.Array, stored: jax.Array, *, band: _Band) -> jax.Array:
    shape = (*stored.shape[: -len(band.shape)], band.rows, band.columns)
    outside = halves.broadcast_to(outside, shape)
    if stored.size == 0:
        return outside
    row, column = jnp.arange(band.rows)[:, None], jnp.arange(band.columns)[None]
    k = column - row
    if band.low < band.high:
        position = jnp.minimum(row, column) + band.start(k)
        inside = indexing.read_clamped(stored, (..., band.high - k, position))
    else:  # One diagonal needs no gather, and so its gradient no scatter.
        inside = halves.repeating(
            lambda x: _repeated(x, shape, -2 if band.low >= 0 else -1), stored
        )
    return jnp.where(jnp.broadcast_to((k >= band.low) & (k <= band.high), shape), inside, outside)


def _repeated(vectors: jax.Array, shape: tuple[int, ...], axis: int) -> jax.Array:
    """Matrices that have each vector, padded with zeros, in all their rows or all their columns."""
    widths = [(0, 0)] * (vectors.ndim - 1) + [(0, shape[axis] - vectors.shape[-1])]
    return jnp.broadcast_to(jnp.expand_dims(jnp.pad(vectors, widths), -3 - axis), shape)


@kernel
def _band_of(a: jax.Array, padding: jax.Array, *, band: _Band) -> jax.Array:
    if a.size == 0:
        return jnp.zeros(a.shape[:-2] + band.shape, a.dtype)
    if band.low == band.high:
        steps = jnp.arange(band.length)
        return indexing.read_clamped(a, (..., steps - min(band.low, 0), steps + max(band.low, 0)))
    k = jnp.arange(band.high, band.low - 1, -1)[:, None]
    position = jnp.arange(band.length)[None] - band.start(k)
    row, column = position - jnp.minimum(k, 0), position + jnp.maximum(k, 0)
    values = indexing.read_clamped(a, (..., row, column))
    exists = (position >= 0) & (row < band.rows) & (column < band.columns)
    padding = halves.broadcast_to(padding, values.shape)
    return jnp.where(jnp.broadcast_to(exists, values.shape), values, padding)


@kernel
def _band_part(a: jax.Array, below: jax.Array, above: jax.Array) -> jax.Array:
    row, column = (lax.broadcasted_iota(int, a.shape, a.ndim - back) for back in (2, 1))
    kept = ((below < 0) | (row - column <= below)) & ((above < 0) | (column - row <= above))
    return jnp.where(kept, a, jnp.zeros_like(a))
