"""Counts of the values in each row of a sparse tensor."""

from __future__ import annotations

import math
from typing import Any

import jax
import numpy as np

from jaxops._src.base import convert, dtypes, programs, raw, static
from jaxops._src.base.convert import TensorLike
from jaxops._src.base.declaration import op
from jaxops._src.base.indexing import in_range
from jaxops._src.base.tracing import array_module, on_host
from jaxops._src.math.counting import bincount
from jaxops._src.sparse import triples
from jaxops._src.sparse.faults import spoiled_if_lost
from jaxops._src.sparse.layout import is_inside
from jaxops._src.sparse.tensor import SparseTensor, as_ids, operand


@op(
    "SparseBincount",
    int64=("weights",),
    a=raw.keywords("indices", "values", "dense_shape", build=triples.unordered),
    weights=raw.keyword("weights"),
)
def sparse_bincount(
    a: SparseTensor, size: int, weights: TensorLike | None = None, *, binary_output: bool = False
) -> jax.Array:
    """Counts how often each integer occurs among the entries of each row, as `math.bincount` does.

    The rows lie along axis 0, and a vector counts as one row. Implicit zeros are not counted. The
    result is differentiable in `weights`.

    Args:
        a: A sparse tensor of integers. Those that are negative, or `size` or more, are left out.
        size: The static number of bins.
        weights: One number for each of `a.values`, to be added in the place of 1. An empty array
            gives plain counts of its dtype.
        binary_output: Whether to give 1 in place of each count above 0. It excludes weights.

    Returns:
        A dense array of shape `(rows, size)`, or `(size,)` for a vector. It has the dtype of
        `weights`, or `int32` without them.

    >>> ops.sparse.sparse_bincount(SparseTensor([[0, 0], [0, 1], [1, 1]], [2, 2, 0], (2, 2)), 3)
    Array([[0, 0, 2],
           [1, 0, 0]], dtype=int32)
    """
    a = operand(as_ids(a), "a", dtypes.INTEGER, min_rank=1)
    indices, batch = on_host(a.indices), a.shape[:1] if a.ndim > 1 else ()
    rows = array_module(indices).where(is_inside(indices, a.shape), indices[:, 0] * len(batch), -1)
    counts = counts_by_row(rows, on_host(a.values), batch, size, weights, binary_output)
    return spoiled_if_lost(a, counts)


def counts_by_row(
    rows: Any, bins: Any, batch: tuple[int, ...], size: Any, weights: Any, binary_output: Any
) -> jax.Array:
    """An array of shape `(*batch, size)`. An entry whose row or bin is out of range is left out."""
    size, is_binary = static.integer(size, "size", 0), static.flag(binary_output, "binary_output")
    terms = convert.tensor(
        np.zeros(0, np.int32) if weights is None else weights, "weights", dtypes.NUMBER
    )
    if terms.size not in (0, bins.size):
        raise ValueError(
            f"weights must be empty or as many as the {bins.size} values, got {terms.size}"
        )
    if is_binary and terms.size != 0:
        raise ValueError("binary_output and weights exclude each other")
    (total,) = static.shape([math.prod(batch) * size], "the flat shape")
    rows, bins = rows.astype(int), bins.astype(int)
    is_counted = in_range(rows, math.prod(batch)) & in_range(bins, size)
    places = array_module(is_counted).where(is_counted, rows * size + bins, total)
    length = programs.rounded(places.size, places, terms)
    if terms.size != 0:
        terms = programs.padded(programs.reshaped(terms, places.shape), length)
    counts = bincount(programs.padded(places, length, total), total, terms)
    return programs.reshaped(
        (counts != 0).astype(counts.dtype) if is_binary else counts, (*batch, size)
    )
