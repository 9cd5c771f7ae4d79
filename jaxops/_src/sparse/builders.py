"""Sparse matrices from their diagonals."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from jax.typing import DTypeLike

from jaxops._src.base import convert, dtypes, halves, static, symbolic
from jaxops._src.base.convert import TensorLike
from jaxops._src.base.declaration import op
from jaxops._src.base.tracing import array_module, on_host
from jaxops._src.sparse.tensor import SparseTensor


@op()
def eye(
    num_rows: int, num_columns: int | None = None, dtype: DTypeLike = np.float32
) -> SparseTensor:
    """Makes the sparse matrix with ones on its main diagonal.

    It takes no array, and so has no gradient.

    Args:
        num_rows: The static number of rows.
        num_columns: The static number of columns. By default the matrix is square.
        dtype: The type of the values.

    Returns:
        A `SparseTensor` of shape `(num_rows, num_columns)`.

    >>> ops.sparse.eye(2, 3).to_dense()
    Array([[1., 0., 0.],
           [0., 1., 0.]], dtype=float32)
    """
    rows = static.integer(num_rows, "num_rows", 0)
    columns = rows if num_columns is None else static.integer(num_columns, "num_columns", 0)
    one = np.ones((), dtypes.on_device(static.dtype(dtype, "dtype", dtypes.ANY)))
    return diags(one, shape=(rows, columns))


@op()
def diags(
    diagonals: TensorLike, offsets: int | Sequence[int] = 0, *, shape: Sequence[int] | None = None
) -> SparseTensor:
    """Makes a sparse matrix from one diagonal, or from several.

    It is differentiable in `diagonals`.

    Args:
        diagonals: A vector, or a list of them if `offsets` is a list. A scalar fills its diagonal.
        offsets: How far each diagonal lies above the main one.
        shape: By default that of the square matrix which the vectors fit.

    Returns:
        A `SparseTensor` of the diagonals' dtype. Every place on them is an entry, even if it is 0.

    >>> ops.sparse.diags([-1, 2, -1], [-1, 0, 1], shape=(3, 3)).to_dense()
    Array([[ 2, -1,  0],
           [-1,  2, -1],
           [ 0, -1,  2]], dtype=int32)
    """
    places = static.integers(offsets, "offsets")
    given: Any = diagonals if np.ndim(offsets) else [diagonals]
    if not places or len(set(places)) < len(places):
        raise ValueError(f"offsets must name one or more different diagonals, got {places}")
    if not hasattr(given, "__len__") or len(given) != len(places):
        raise ValueError(f"diagonals must be a list of {len(places)}, one for each offset")
    named = {f"diagonal {offset}": part for offset, part in zip(places, given, strict=True)}
    vectors = convert.matching(dtypes.ANY, **named)
    rows, columns = _shape(shape, vectors, places)
    indices, values = [], []
    for name, offset, vector in zip(named, places, vectors, strict=True):
        length = symbolic.maximum(
            symbolic.minimum(rows + min(offset, 0), columns - max(offset, 0)), 0
        )
        if vector.ndim:
            convert.require_shape(vector, name, (length,))
        steps = symbolic.arange(length).astype(dtypes.index_dtype())
        indices.append(
            array_module(steps).stack([steps - min(offset, 0), steps + max(offset, 0)], 1)
        )
        is_known = array_module(vector, steps) is np
        values.append((np if is_known else halves).broadcast_to(on_host(vector), (length,)))
    where, what = (array_module(*parts).concatenate(parts) for parts in (indices, values))
    return SparseTensor(where, what, (rows, columns), canonical=len(places) == 1)


def _shape(shape: Any, vectors: list[Any], offsets: tuple[int, ...]) -> tuple[int, ...]:
    if shape is None:
        pairs = zip(vectors, offsets, strict=True)
        lengths = [vector.shape[0] + abs(offset) for vector, offset in pairs if vector.ndim]
        if not lengths:
            raise ValueError("scalars do not say how large the matrix is; pass shape=")
        shape = lengths[0], lengths[0]
    if len(shape := static.shape(shape, "shape")) != 2:
        raise ValueError(f"shape must be that of a matrix, got {shape}")
    return shape
