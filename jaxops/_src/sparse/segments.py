"""Sums and averages of chosen rows of a table: embedding bags."""

from __future__ import annotations

import functools
import math
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np

from jaxops._src.base import convert, dtypes, programs, raw, sizes, static
from jaxops._src.base.checks import require_ascending, require_in_range
from jaxops._src.base.convert import Tensor, TensorLike
from jaxops._src.base.declaration import kernel, op, version
from jaxops._src.base.tracing import as_jax, is_traced
from jaxops._src.sparse import products
from jaxops._src.sparse.groups import Groups

_Combiner = Literal["sum", "mean", "sqrtn"]

_INERT = ("sparse_gradient",)


@op("SparseSegmentSum", int64=("data",), num_segments=raw.fixed(None), inert=_INERT)
def sparse_segment_sum(
    data: TensorLike,
    indices: TensorLike,
    segment_ids: TensorLike,
    *,
    num_segments: int | None = None,
) -> jax.Array:
    """Adds row `indices[i]` of `data` into row `segment_ids[i]` of the result, for each `i`.

    The rows that share an id are a *segment*. The gathered rows are never all in memory. It is
    differentiable in `data`.

    Args:
        data: A table of numbers, of shape `(rows, ...)`.
        indices: A vector of row numbers. A traced one that is out of range makes its segment NaN,
            and the gradient too.
        segment_ids: For each of `indices`, the row of the result that it goes to. The ids must
            ascend. Traced ones may come in any order, and are dropped if out of range.
        num_segments: The static number of result rows, by default the last id plus one. Traced ids
            need it.

    Returns:
        An array of shape `(num_segments, ...)`, with the dtype of `data`. An empty segment gives
        zeros.

    >>> ops.sparse.sparse_segment_sum([[1], [10], [100]], [1, 2, 0], [0, 0, 2])
    Array([[110],
           [  0],
           [  1]], dtype=int32)
    """
    return _reduce("sum", data, indices, segment_ids, num_segments)


@op("SparseSegmentMean", num_segments=raw.fixed(None), inert=_INERT)
def sparse_segment_mean(
    data: TensorLike,
    indices: TensorLike,
    segment_ids: TensorLike,
    *,
    num_segments: int | None = None,
) -> jax.Array:
    """Averages chosen rows of a table, segment by segment.

    It is `sparse_segment_sum`, divided by the number of rows in each segment. A row that is chosen
    twice counts twice. It is differentiable in `data`.

    Args:
        data: A table of floats or complex numbers, of shape `(rows, ...)`.
        indices: A vector of row numbers. A traced one that is out of range makes its segment NaN,
            and the gradient too.
        segment_ids: For each of `indices`, the row of the result that it goes to. The ids must
            ascend. Traced ones may come in any order, and are dropped if out of range.
        num_segments: The static number of result rows, by default the last id plus one. Traced ids
            need it.

    Returns:
        An array of shape `(num_segments, ...)`, with the dtype of `data`. An empty segment gives
        zeros.

    >>> ops.sparse.sparse_segment_mean([1.0, 10.0, 100.0], [1, 2, 0], [0, 0, 1]).tolist()
    [55.0, 1.0]
    """
    return _reduce("mean", data, indices, segment_ids, num_segments)


@op("SparseSegmentSqrtN", num_segments=raw.fixed(None), inert=_INERT)
def sparse_segment_sqrt_n(
    data: TensorLike,
    indices: TensorLike,
    segment_ids: TensorLike,
    *,
    num_segments: int | None = None,
) -> jax.Array:
    """Sums chosen rows of a table by segment, and divides by the square root of their number.

    It is `sparse_segment_sum` with that division. It is differentiable in `data`.

    Args:
        data: A table of floats or complex numbers, of shape `(rows, ...)`.
        indices: A vector of row numbers. A traced one that is out of range makes its segment NaN,
            and the gradient too.
        segment_ids: For each of `indices`, the row of the result that it goes to. The ids must
            ascend. Traced ones may come in any order, and are dropped if out of range.
        num_segments: The static number of result rows, by default the last id plus one. Traced ids
            need it.

    Returns:
        An array of shape `(num_segments, ...)`, with the dtype of `data`. An empty segment gives
        zeros.

    >>> ops.sparse.sparse_segment_sqrt_n([1.0, 3.0], [0, 0, 1, 1], [0, 0, 0, 0])  # 8 / sqrt(4)
    Array([4.], dtype=float32)
    """
    return _reduce("sqrtn", data, indices, segment_ids, num_segments)


@op("SparseSegmentSumWithNumSegments", int64=("data",), inert=_INERT)
def sparse_segment_sum_with_num_segments(
    data: TensorLike, indices: TensorLike, segment_ids: TensorLike, num_segments: int
) -> jax.Array:
    """Sums chosen rows of a table into a given number of segments.

    It is `sparse_segment_sum` with `num_segments` required. It is differentiable in `data`.

    Args:
        data: A table of numbers, of shape `(rows, ...)`.
        indices: A vector of row numbers. A traced one that is out of range makes its segment NaN,
            and the gradient too.
        segment_ids: For each of `indices`, the row of the result that it goes to. The ids must
            ascend. Traced ones may come in any order, and are dropped if out of range.
        num_segments: The static number of result rows.

    Returns:
        An array of shape `(num_segments, ...)`, with the dtype of `data`. An empty segment gives
        zeros.

    >>> ops.sparse.sparse_segment_sum_with_num_segments([1, 10, 100], [1, 2], [0, 0], 3).tolist()
    [110, 0, 0]
    """
    return _reduce("sum", data, indices, segment_ids, _required(num_segments))


@op("SparseSegmentMeanWithNumSegments", inert=_INERT)
def sparse_segment_mean_with_num_segments(
    data: TensorLike, indices: TensorLike, segment_ids: TensorLike, num_segments: int
) -> jax.Array:
    """Averages chosen rows of a table in a given number of segments.

    It is `sparse_segment_mean` with `num_segments` required. It is differentiable in `data`.

    Args:
        data: A table of floats or complex numbers, of shape `(rows, ...)`.
        indices: A vector of row numbers. A traced one that is out of range makes its segment NaN,
            and the gradient too.
        segment_ids: For each of `indices`, the row of the result that it goes to. The ids must
            ascend. Traced ones may come in any order, and are dropped if out of range.
        num_segments: The static number of result rows.

    Returns:
        An array of shape `(num_segments, ...)`, with the dtype of `data`. An empty segment gives
        zeros.

    >>> table = [1.0, 10.0, 100.0]
    >>> ops.sparse.sparse_segment_mean_with_num_segments(table, [1, 2, 0], [0, 0, 1], 2).tolist()
    [55.0, 1.0]
    """
    return _reduce("mean", data, indices, segment_ids, _required(num_segments))


@op("SparseSegmentSqrtNWithNumSegments", inert=_INERT)
def sparse_segment_sqrt_n_with_num_segments(
    data: TensorLike, indices: TensorLike, segment_ids: TensorLike, num_segments: int
) -> jax.Array:
    """Computes `sparse_segment_sqrt_n` for a given number of segments.

    The sum of each segment's rows is divided by the square root of their number. It is
    differentiable in `data`.

    Args:
        data: A table of floats or complex numbers, of shape `(rows, ...)`.
        indices: A vector of row numbers. A traced one that is out of range makes its segment NaN,
            and the gradient too.
        segment_ids: For each of `indices`, the row of the result that it goes to. The ids must
            ascend. Traced ones may come in any order, and are dropped if out of range.
        num_segments: The static number of result rows.

    Returns:
        An array of shape `(num_segments, ...)`, with the dtype of `data`. An empty segment gives
        zeros.

    >>> ops.sparse.sparse_segment_sqrt_n_with_num_segments([1.0, 3.0], [0, 0, 1, 1], [0] * 4, 1)
    Array([4.], dtype=float32)
    """
    return _reduce("sqrtn", data, indices, segment_ids, _required(num_segments))


def _by_used_rows(
    combiner: _Combiner, grad: Any, indices: Any, segment_ids: Any, output_dim0: Any
) -> tuple[jax.Array, jax.Array]:
    """The gradient by only those rows of the table that were read, and their ascending numbers."""
    static.require_concrete(indices, "indices")
    ids, segments = _id_vectors(indices, segment_ids)
    require_in_range("index", ids, static.integer(output_dim0, "dense_output_dim0", 0))
    used, places = np.unique(np.asarray(ids), return_inverse=True)
    rows = _table_gradient(combiner, grad, places, segments, programs.rounded(len(used), grad))
    return programs.trimmed(rows, len(used)), as_jax(used)


def _second_version(combiner: _Combiner) -> dict[str, Any]:
    return dict(
        output_dim0="dense_output_dim0",
        calls=functools.partial(_by_used_rows, combiner),
        returns=raw.Returns(("output", "sorted_unique_indices"), tuple),
    )


@version("SparseSegmentSumGradV2", **_second_version("sum"))
@op("SparseSegmentSumGrad")
def sparse_segment_sum_grad(
    grad: TensorLike, indices: TensorLike, segment_ids: TensorLike, output_dim0: int
) -> jax.Array:
    """Computes the gradient of `sparse_segment_sum` by its table.

    Each row of the table gets the sum of the gradients of the segments that read it.

    `jax.grad` does not need this op; it is for a backward pass of your own. It is linear in `grad`,
    and differentiable in it.

    Args:
        grad: The gradient by the forward op's result, as floats or complex numbers of shape
            `(num_segments, ...)`.
        indices: The vector of row numbers that the forward op was given.
        segment_ids: The segment of each of `indices`. Here the ids may come in any order.
        output_dim0: The static number of rows of the table.

    Returns:
        An array of shape `(output_dim0, ...)`, with the dtype of `grad`. A row that was not read
        gets zeros.

    >>> ops.sparse.sparse_segment_sum_grad([1.0, 10.0], [0, 1, 1], [0, 0, 1], 2).tolist()
    [1.0, 11.0]
    """
    return _table_gradient("sum", grad, indices, segment_ids, output_dim0)


@version("SparseSegmentMeanGradV2", **_second_version("mean"))
@op("SparseSegmentMeanGrad")
def sparse_segment_mean_grad(
    grad: TensorLike, indices: TensorLike, segment_ids: TensorLike, output_dim0: int
) -> jax.Array:
    """Computes the gradient of `sparse_segment_mean` by its table.

    A segment's gradient is divided by its number of rows, and added to each row that it read.

    `jax.grad` does not need this op; it is for a backward pass of your own. It is linear in `grad`,
    and differentiable in it.

    Args:
        grad: The gradient by the forward op's result, as floats or complex numbers of shape
            `(num_segments, ...)`.
        indices: The vector of row numbers that the forward op was given.
        segment_ids: The segment of each of `indices`. Here the ids may come in any order.
        output_dim0: The static number of rows of the table.

    Returns:
        An array of shape `(output_dim0, ...)`, with the dtype of `grad`. A row that was not read
        gets zeros.

    >>> ops.sparse.sparse_segment_mean_grad([1.0, 10.0], [0, 1, 1], [0, 0, 1], 2).tolist()
    [0.5, 10.5]
    """
    return _table_gradient("mean", grad, indices, segment_ids, output_dim0)


@version("SparseSegmentSqrtNGradV2", **_second_version("sqrtn"))
@op("SparseSegmentSqrtNGrad")
def sparse_segment_sqrt_n_grad(
    grad: TensorLike, indices: TensorLike, segment_ids: TensorLike, output_dim0: int
) -> jax.Array:
    """Computes the gradient of `sparse_segment_sqrt_n` by its table.

    A segment's gradient is divided by the square root of its number of rows, and added to each row
    that it read.

    `jax.grad` does not need this op; it is for a backward pass of your own. It is linear in `grad`,
    and differentiable in it.

    Args:
        grad: The gradient by the forward op's result, as floats or complex numbers of shape
            `(num_segments, ...)`.
        indices: The vector of row numbers that the forward op was given.
        segment_ids: The segment of each of `indices`. Here the ids may come in any order.
        output_dim0: The static number of rows of the table.

    Returns:
        An array of shape `(output_dim0, ...)`, with the dtype of `grad`. A row that was not read
        gets zeros.

    >>> ops.sparse.sparse_segment_sqrt_n_grad([1.0], [0, 1, 1, 1], [0, 0, 0, 0], 2).tolist()
    [0.5, 1.5]
    """
    return _table_gradient("sqrtn", grad, indices, segment_ids, output_dim0)


def _required(num_segments: Any) -> int:
    return static.integer(num_segments, "num_segments", 0)


def _reduce(
    combiner: _Combiner, data: Any, indices: Any, segment_ids: Any, num_segments: Any
) -> jax.Array:
    table = convert.tensor(data, "data", dtypes.NUMBER if combiner == "sum" else dtypes.INEXACT)
    convert.require_min_rank(table, "data", 1)
    ids, segments = _id_vectors(indices, segment_ids)
    if num_segments is None:
        last = segments if is_traced(segments) else np.asarray(segments).max(initial=0)
        num_segments = segments.size and sizes.known_count(last, "num_segments") + 1
    num_segments = _required(num_segments)
    require_in_range("index", ids, table.shape[0])
    require_in_range("segment id", segments, num_segments)
    require_ascending("segment_ids", segments)
    width = math.prod(table.shape[1:])
    room = programs.rounded(num_segments, table, ids, segments, width=width)
    ids, segments = _padded_ids(table, ids, segments, (table.shape[0], room))
    sums = _segment_reduce(table, ids, segments, combiner=combiner, num_segments=room)
    return programs.trimmed(sums, num_segments)


def _table_gradient(
    combiner: _Combiner, grad: Any, indices: Any, segment_ids: Any, output_dim0: Any
) -> jax.Array:
    g = convert.tensor(grad, "grad", dtypes.INEXACT)
    convert.require_min_rank(g, "grad", 1)
    ids, segments = _id_vectors(indices, segment_ids)
    table_rows = static.integer(output_dim0, "output_dim0", 0)
    require_in_range("index", ids, table_rows)
    require_in_range("segment id", segments, g.shape[0])
    ids, segments = _padded_ids(g, ids, segments, (table_rows, g.shape[0]))
    return _segment_spread(g, ids, segments, combiner=combiner, table_rows=table_rows)


def _id_vectors(indices: Any, segment_ids: Any) -> tuple[Tensor, Tensor]:
    ids = convert.tensor(indices, "indices", dtypes.INTEGER, rank=1)
    segments = convert.tensor(segment_ids, "segment_ids", dtypes.INTEGER, rank=1)
    convert.require_same_shape(indices=ids, segment_ids=segments)
    return ids, segments


def _padded_ids(table: Tensor, ids: Tensor, segments: Tensor, ends: tuple[int, int]) -> list[Any]:
    """Both vectors at a rounded length. Padding lies past their `ends`, so they still ascend."""
    length = programs.rounded(ids.size, table, ids, segments, width=math.prod(table.shape[1:]))
    if length == ids.size:
        return [ids, segments]
    vectors = (np.asarray(vector, dtypes.index_dtype()) for vector in (ids, segments))
    return [programs.padded(x, length, end) for x, end in zip(vectors, ends, strict=True)]


@kernel
def _segment_reduce(
    table: jax.Array, ids: jax.Array, segments: jax.Array, *, combiner: _Combiner, num_segments: int
) -> jax.Array:
    sums = _sum_rows(table, ids, segments, num_segments, targets_ascend=True)
    return _normalized(sums, segments, combiner).astype(table.dtype)


@kernel
def _segment_spread(
    g: jax.Array, ids: jax.Array, segments: jax.Array, *, combiner: _Combiner, table_rows: int
) -> jax.Array:
    shares = _normalized(g.astype(dtypes.accumulator(g.dtype)), segments, combiner)
    return _sum_rows(shares, segments, ids, table_rows, targets_ascend=False).astype(g.dtype)


def _sum_rows(
    table: jax.Array, sources: jax.Array, targets: jax.Array, size: int, *, targets_ascend: bool
) -> jax.Array:
    sources, targets = sources.astype(int), targets.astype(int)
    is_bad = products.reads_outside(sources, table.shape[0], targets, size)
    weights = sizes.nan_if(is_bad, jnp.ones(sources.shape, table.dtype))
    flat = table.reshape(table.shape[0], math.prod(table.shape[1:]))
    sums = products.sparse_times_dense(
        targets, sources, weights, flat, size, is_faulty=is_bad.any(), rows_ascend=targets_ascend
    )
    return sums.reshape(size, *table.shape[1:])


def _normalized(sums: jax.Array, segments: jax.Array, combiner: _Combiner) -> jax.Array:
    if combiner == "sum":
        return sums
    counts = Groups(segments.astype(int), sums.shape[0]).sum(jnp.ones(segments.shape, int))
    divisors = jnp.maximum(counts, 1).astype(sums.dtype)
    divisors = jnp.sqrt(divisors) if combiner == "sqrtn" else divisors
    return sums / jnp.expand_dims(divisors, range(1, sums.ndim))
