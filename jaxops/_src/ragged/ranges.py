"""A range of numbers for each row."""

from __future__ import annotations

from typing import NamedTuple

import jax
import numpy as np
from jax.typing import DTypeLike

from jaxops._src.base import convert, dtypes, host, raw, static
from jaxops._src.base.convert import TensorLike
from jaxops._src.base.declaration import op
from jaxops._src.ragged import partitions


class Ranges(NamedTuple):
    """One vector of row splits, and the numbers of all rows."""

    rt_nested_splits: np.ndarray
    rt_dense_values: np.ndarray


@op("RaggedRange", kind="host", deltas=raw.keyword("deltas"), splits_dtype="Tsplits")
def ragged_range(
    starts: TensorLike,
    limits: TensorLike,
    deltas: TensorLike = 1,
    *,
    splits_dtype: DTypeLike = np.int64,
) -> Ranges:
    """For each row, the numbers from its start in steps of its delta that fall short of its limit.

    The three are scalars, or vectors of one length. A row whose delta leads away from its limit is
    empty. As in TensorFlow, each float is the rounded sum of the one before it and the delta.

    >>> ops.ragged.ragged_range([2, 5, 0], [4, 5, 3])
    Ranges(rt_nested_splits=array([0, 2, 2, 5]), rt_dense_values=array([2, 3, 0, 1, 2]))
    """
    given = dict(starts=starts, limits=limits, deltas=deltas)
    host.require_untraced(given, "starts, limits or deltas")
    with jax.enable_x64(True):
        arrays = convert.matching(dtypes.REAL, **given)
    dtype, shapes = (
        static.dtype(splits_dtype, "splits_dtype", dtypes.INDEX),
        [x.shape for x in arrays],
    )
    if len(set(shapes) - {()}) > 1 or max(map(len, shapes)) > 1:
        raise ValueError(f"expected scalars, or vectors of one length, got shapes {shapes}")
    first, last, step = np.broadcast_arrays(*map(np.atleast_1d, arrays))
    if not np.isfinite([first, last, step]).all() or not step.all():
        raise ValueError("expected finite starts and limits, and finite deltas other than 0")
    lengths = _lengths(first, last, step)
    if (total := lengths.sum(dtype=float)) >= np.iinfo(dtype).max:
        raise ValueError(f"the ranges have {total:.0f} numbers, which does not fit {dtype}")
    lengths = lengths.astype(np.int64)
    splits, values = partitions.from_lengths(lengths, dtype), step.repeat(lengths)
    if values.dtype in dtypes.INTEGER.dtypes:
        steps = partitions.positions(lengths).astype(values.dtype)
        return Ranges(splits, first.repeat(lengths) + steps * values)
    for row in np.flatnonzero(lengths):
        terms = values[splits[row] : splits[row + 1]]
        terms[0] = first[row]
        np.cumsum(terms, out=terms)
    return Ranges(splits, values)


def _lengths(first: np.ndarray, last: np.ndarray, step: np.ndarray) -> np.ndarray:
    has_any = np.where(step > 0, first < last, first > last)
    if first.dtype not in dtypes.INTEGER.dtypes:
        with np.errstate(over="ignore"):
            return np.where(has_any, np.ceil(abs((last - first) / step)).astype(float), 0)
    # A distance between signed integers may need all 64 bits.
    low, high = (pick(first, last).astype(np.uint64) for pick in (np.minimum, np.maximum))
    stride = np.where(step > 0, step.astype(np.uint64), -step.astype(np.uint64))
    return np.where(has_any, (high - low - 1) // stride + 1, 0)
