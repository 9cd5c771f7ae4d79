"""Counts of the values in each row of a ragged tensor."""

from __future__ import annotations

import jax

from jaxops._src.base import convert, dtypes, raw, sizes
from jaxops._src.base.checks import require
from jaxops._src.base.convert import TensorLike
from jaxops._src.base.declaration import op
from jaxops._src.base.tracing import is_traced, on_host
from jaxops._src.ragged import partitions
from jaxops._src.sparse.counting import counts_by_row


@op("RaggedBincount", int64=("weights",), weights=raw.keyword("weights"))
def ragged_bincount(
    splits: TensorLike,
    values: TensorLike,
    size: int,
    weights: TensorLike | None = None,
    *,
    binary_output: bool = False,
) -> jax.Array:
    """`math.bincount` of each row of a ragged tensor, as an array of shape `(rows, size)`.

    Args:
        splits: A vector of row splits. Traced ones that are damaged give NaN.
        values: Integers in row-major order, none negative. Those of `size` or more are left out,
            and so are traced negative ones.
        size: The static number of bins.
        weights: One for each integer, in which the result is differentiable. Without them the
            counts are `int32`; an empty array gives counts of its dtype.
        binary_output: Gives 1 in place of each count above 0.

    >>> ops.ragged.ragged_bincount([0, 3, 4], [1, 0, 1, 2], 3)
    Array([[1, 2, 0],
           [0, 0, 1]], dtype=int32)
    """
    vector = on_host(convert.tensor(splits, "splits", dtypes.INDEX))
    bins = on_host(convert.tensor(values, "values", dtypes.INTEGER)).ravel()
    is_damaged = partitions.require_splits(vector, "splits", bins.size)
    require(lambda bins: bins >= 0, "values must not be negative, got {}", bins)
    rows = partitions.row_ids(vector, bins.size)
    counts = counts_by_row(rows, bins, (vector.size - 1,), size, weights, binary_output)
    return sizes.spoiled_if(is_damaged, counts) if is_traced(is_damaged) else counts
