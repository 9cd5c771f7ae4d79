"""Reductions over the rows that share a segment id."""

from __future__ import annotations

import functools
import math
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np

from jaxops._src.base import convert, dtypes, full_width, raw, sizes, static, symbolic
from jaxops._src.base.checks import require, require_ascending, require_in_range
from jaxops._src.base.convert import Tensor, TensorLike
from jaxops._src.base.declaration import kernel, op, version
from jaxops._src.base.indexing import add_at, in_range, max_at, min_at, multiply_at, read, set_at
from jaxops._src.base.routes import routed
from jaxops._src.base.tracing import is_traced, on_host
from jaxops._src.math.elementwise import with_derivatives, without_slope_if
from jaxops._src.math.integers import integer_mean

_Reduction = Literal["sum", "mean", "prod", "max", "min"]

_COMBINERS: dict[str, tuple[Any, Any]] = {
    "add": (add_at, jnp.add),
    "multiply": (multiply_at, jnp.multiply),
    "max": (max_at, jnp.maximum),
    "min": (min_at, jnp.minimum),
}
_LANES = 4

_COUNTED = raw.keyword("num_segments")
_UNCOUNTED = raw.fixed(None)
_WHOLE_DATA = full_width.route(("data",))


@version("SegmentSumV2", num_segments=_COUNTED)
@op("SegmentSum", int64=("data",), num_segments=_UNCOUNTED)
def segment_sum(
    data: TensorLike, segment_ids: TensorLike, *, num_segments: int | None = None
) -> jax.Array:
    """Adds row `i` of `data` into row `segment_ids[i]` of the result, for ascending ids.

    An empty segment gives zeros. 16-bit floats are added up in `float32`.

    Args:
        data: Numbers of shape `(rows, ...)`.
        segment_ids: An ascending vector, one id for each row. Traced ones may come in any order,
            and are dropped if out of range.
        num_segments: The static number of result rows, by default the last id plus one. Traced ids
            need it.

    >>> ops.math.segment_sum([1, 10, 100], [0, 0, 2])
    Array([ 11,   0, 100], dtype=int32)
    """
    return _sorted("sum", data, segment_ids, num_segments)


@op("SegmentMean", int64=("data",), num_segments=_UNCOUNTED)
def segment_mean(
    data: TensorLike, segment_ids: TensorLike, *, num_segments: int | None = None
) -> jax.Array:
    """The mean of each segment's rows, with the arguments of `segment_sum`.

    An empty segment gives zeros. A mean of integers is exact, and rounded toward zero.

    >>> ops.math.segment_mean([1.0, 2.0, 5.0], [0, 0, 2]).tolist()
    [1.5, 0.0, 5.0]
    """
    return _sorted("mean", data, segment_ids, num_segments)


@version("SegmentProdV2", num_segments=_COUNTED)
@op("SegmentProd", int64=("data",), num_segments=_UNCOUNTED)
def segment_prod(
    data: TensorLike, segment_ids: TensorLike, *, num_segments: int | None = None
) -> jax.Array:
    """The product of each segment's rows, with the arguments of `segment_sum`.

    An empty segment gives ones. First and second derivatives are exact at zeros.

    >>> ops.math.segment_prod([3, 2, 5], [0, 0, 2]).tolist()
    [6, 1, 5]
    """
    return _sorted("prod", data, segment_ids, num_segments)


def _segment_max_v2(data: Any, segment_ids: Any, num_segments: Any) -> jax.Array:
    return _sorted("max", data, segment_ids, num_segments)


def _segment_min_v2(data: Any, segment_ids: Any, num_segments: Any) -> jax.Array:
    return _sorted("min", data, segment_ids, num_segments)


@version("SegmentMaxV2", num_segments=_COUNTED, calls=routed(_segment_max_v2, _WHOLE_DATA))
@op("SegmentMax", int64=("data",), num_segments=_UNCOUNTED)
def segment_max(
    data: TensorLike, segment_ids: TensorLike, *, num_segments: int | None = None
) -> jax.Array:
    """The maximum of each segment's rows, with the arguments of `segment_sum`.

    An empty segment gives zeros; in `raw_ops.SegmentMaxV2` it gives the least finite value. Any NaN
    gives NaN. Ties share the gradient evenly.

    >>> ops.math.segment_max([-1, -5, -3], [0, 0, 2])
    Array([-1,  0, -3], dtype=int32)
    """
    return _sorted("max", data, segment_ids, num_segments, zero_if_empty=True)


@version("SegmentMinV2", num_segments=_COUNTED, calls=routed(_segment_min_v2, _WHOLE_DATA))
@op("SegmentMin", int64=("data",), num_segments=_UNCOUNTED)
def segment_min(
    data: TensorLike, segment_ids: TensorLike, *, num_segments: int | None = None
) -> jax.Array:
    """The minimum of each segment's rows, with the arguments of `segment_sum`.

    An empty segment gives zeros; in `raw_ops.SegmentMinV2` it gives the greatest finite value. Any
    NaN gives NaN. Ties share the gradient evenly.

    >>> ops.math.segment_min([3, 2, 5], [0, 0, 2]).tolist()
    [2, 0, 5]
    """
    return _sorted("min", data, segment_ids, num_segments, zero_if_empty=True)


@op("UnsortedSegmentSum", int64=("data",))
def unsorted_segment_sum(data: TensorLike, segment_ids: TensorLike, num_segments: int) -> jax.Array:
    """Adds each slice of `data` into the row of the result that its id names, in any order.

    An empty segment gives zeros. 16-bit floats are added up in `float32`.

    Args:
        data: Numbers whose shape starts with that of `segment_ids`.
        segment_ids: Integers below `num_segments`. A slice with a negative id is dropped, and so is
            one with a traced id that is too large.
        num_segments: The static number of result rows.

    >>> ops.math.unsorted_segment_sum([1, 10, 100, 1000], [2, 0, -1, 2], 3)
    Array([  10,    0, 1001], dtype=int32)
    """
    return _unsorted("sum", data, segment_ids, num_segments)


@op()
def unsorted_segment_mean(
    data: TensorLike, segment_ids: TensorLike, num_segments: int
) -> jax.Array:
    """The mean of each segment's floats, with the arguments of `unsorted_segment_sum`.

    An empty segment gives zeros.

    >>> ops.math.unsorted_segment_mean([1.0, 10.0, 4.0], [2, 0, 2], 3)
    Array([10. ,  0. ,  2.5], dtype=float32)
    """
    floats = convert.tensor(data, "data", dtypes.INEXACT)
    return _unsorted("mean", floats, segment_ids, num_segments)


@op("UnsortedSegmentProd", int64=("data",))
def unsorted_segment_prod(
    data: TensorLike, segment_ids: TensorLike, num_segments: int
) -> jax.Array:
    """The product of each segment's slices, with the arguments of `unsorted_segment_sum`.

    An empty segment gives ones. First and second derivatives are exact at zeros.

    >>> ops.math.unsorted_segment_prod([3, 5, 2], [2, 0, 2], 3).tolist()
    [5, 1, 6]
    """
    return _unsorted("prod", data, segment_ids, num_segments)


@op("UnsortedSegmentMax", int64=("data",))
def unsorted_segment_max(data: TensorLike, segment_ids: TensorLike, num_segments: int) -> jax.Array:
    """The maximum of each segment's slices, with the arguments of `unsorted_segment_sum`.

    No result is below the dtype's least finite value, which an empty segment gives. Any NaN gives
    NaN. Ties share the gradient evenly.

    >>> ops.math.unsorted_segment_max(np.int8([3, 5, 2]), [2, 0, 2], 3).tolist()
    [5, -128, 3]
    """
    return _unsorted("max", data, segment_ids, num_segments)


@op("UnsortedSegmentMin", int64=("data",))
def unsorted_segment_min(data: TensorLike, segment_ids: TensorLike, num_segments: int) -> jax.Array:
    """The minimum of each segment's slices, with the arguments of `unsorted_segment_sum`.

    No result is above the dtype's greatest finite value, which an empty segment gives. Any NaN
    gives NaN. Ties share the gradient evenly.

    >>> ops.math.unsorted_segment_min(np.int8([3, 5, 2]), [2, 0, 2], 3).tolist()
    [5, 127, 2]
    """
    return _unsorted("min", data, segment_ids, num_segments)


def _sorted(
    reduction: _Reduction,
    data: Any,
    segment_ids: Any,
    num_segments: Any,
    *,
    zero_if_empty: bool = False,
) -> jax.Array:
    x, ids = _operands(reduction, data, segment_ids, id_rank=1)
    require_ascending("segment_ids", ids)
    if num_segments is None:
        num_segments = ids.size and max(sizes.known_count(on_host(ids)[-1], "num_segments") + 1, 0)
    size = static.integer(num_segments, "num_segments", 0)
    _refuse_padding(ids, size)
    require_in_range("segment id", ids, size)
    return _reduced(x, ids, reduction=reduction, size=size, zero_if_empty=zero_if_empty)


def _unsorted(reduction: _Reduction, data: Any, segment_ids: Any, num_segments: Any) -> jax.Array:
    x, ids = _operands(reduction, data, segment_ids, id_rank=None)
    size = static.integer(num_segments, "num_segments", 0)
    _refuse_padding(ids, size)
    message = "segment id {} is out of range for {} segments"
    require(lambda ids, size: ids < size, message, ids, size)
    return _reduced(x, ids, reduction=reduction, size=size, zero_if_empty=False)


def _refuse_padding(ids: Tensor, size: int) -> None:
    """The padding of a sparse tensor comes last, and its index is the size of the axis."""
    if not is_traced(ids) and ids.ndim == 1 and np.asarray(ids)[-1:].tolist() == [size]:
        raise ValueError(
            f"segment id {size} is out of range for {size} segments; if it is the padding of a "
            "SparseTensor a, use a.trim(), or for unsorted ids jnp.where(a.mask, ids, -1)"
        )


def _operands(
    reduction: _Reduction, data: Any, segment_ids: Any, id_rank: int | None
) -> tuple[Tensor, Tensor]:
    x = convert.tensor(data, "data", dtypes.REAL if reduction in ("max", "min") else dtypes.NUMBER)
    ids = convert.tensor(segment_ids, "segment_ids", dtypes.INTEGER, rank=id_rank)
    if x.shape[: ids.ndim] != ids.shape:
        raise ValueError(
            f"the shape of data must start with that of segment_ids, got {x.shape} and {ids.shape}"
        )
    return x, ids


@kernel
def _reduced(
    x: jax.Array, ids: jax.Array, *, reduction: _Reduction, size: int, zero_if_empty: bool
) -> jax.Array:
    row_shape = x.shape[ids.ndim :]
    if size == 0:  # JAX cannot differentiate a scatter into nothing.
        return jnp.zeros((0, *row_shape), x.dtype)
    rows = x.reshape(ids.size, math.prod(row_shape)).astype(dtypes.accumulator(x.dtype))
    ids = ids.ravel().astype(int)
    if reduction == "sum":
        result = _sums(rows, ids, size)
    elif reduction == "mean":
        result = _means(rows, ids, size)
    elif reduction == "prod":
        result = _products(rows, ids, size)
    else:
        least, greatest = _limits(x.dtype, finite=not zero_if_empty)
        result = _extremes(rows, ids, size, reduction, least if reduction == "max" else greatest)
    if zero_if_empty:
        result = jnp.where(set_at(jnp.zeros(size, bool), ids, True)[:, None], result, 0)
    return result.astype(x.dtype).reshape(size, *row_shape)


def _limits(dtype: np.dtype, *, finite: bool) -> tuple[float, float]:
    if dtype.kind in "iu":
        return np.iinfo(dtype).min, np.iinfo(dtype).max
    greatest = float(jnp.finfo(dtype).max) if finite else np.inf
    return -greatest, greatest


def _scattered(rows: jax.Array, ids: jax.Array, size: int, method: str, start: float) -> jax.Array:
    combine_at, combine = _COMBINERS[method]

    def scatter(ids: jax.Array, size: int) -> jax.Array:
        return combine_at(jnp.full((size, rows.shape[1]), rows.dtype.type(start)), ids, rows)

    if rows.shape[1] != 1 or not 0 < 4 * _LANES * symbolic.known(size) <= symbolic.known(ids.size):
        return scatter(ids, size)
    # Neighbours often share a segment. In separate lanes, one need not wait for the other.
    places = jnp.clip(ids, -1, size) * _LANES + (jnp.arange(ids.size) & (_LANES - 1))
    lanes = scatter(places, size * _LANES).reshape(size, _LANES, 1)
    return functools.reduce(combine, jnp.unstack(lanes, axis=1))


def _sums(rows: jax.Array, ids: jax.Array, size: int) -> jax.Array:
    return _scattered(rows, ids, size, "add", 0)


def _counts(ids: jax.Array, size: int) -> jax.Array:
    return _sums(jnp.ones((ids.size, 1), int), ids, size)


def _means(rows: jax.Array, ids: jax.Array, size: int) -> jax.Array:
    counts = jnp.maximum(_counts(ids, size), 1)
    if rows.dtype.kind in "iu":
        return integer_mean(rows, lambda digits: _sums(digits, ids, size), counts, most=ids.size)
    return _sums(rows, ids, size) / counts.astype(rows.dtype)


@functools.partial(jax.custom_jvp, nondiff_argnums=(2,))
def _products(rows: jax.Array, ids: jax.Array, size: int) -> jax.Array:
    return _scattered(rows, ids, size, "multiply", 1)


@_products.defjvp
def _products_jvp(size: int, primals: Any, tangents: Any) -> tuple[jax.Array, jax.Array]:
    """A factor's slope is the product of the others, among which zeros are kept apart."""
    rows, ids = primals

    def sum_of_others(terms: jax.Array) -> jax.Array:
        return read(_sums(terms, ids, size), ids, 0) - terms

    is_zero = rows == 0
    factors = jnp.where(is_zero | ~in_range(ids, size)[:, None], 1, rows)
    slopes = read(_products(factors, ids, size), ids, 0) / factors
    other_zeros = sum_of_others(is_zero.astype(int))
    # A lone other zero stays a factor, for the sake of the second derivative.
    zero = sum_of_others(jnp.where(is_zero, rows, 0))
    several = _product_of_zeros((other_zeros > 1) & in_range(ids, size)[:, None], zero)
    slopes *= jnp.where(other_zeros == 0, 1, jnp.where(other_zeros == 1, zero, several))
    return _products(rows, ids, size), _sums(slopes * tangents[0], ids, size)


@with_derivatives(None, lambda change, _, applies, zero: change * without_slope_if(applies, zero))
def _product_of_zeros(_applies: jax.Array, zero: jax.Array) -> jax.Array:
    """0 with a slope of 0. Its curvature would need each factor, and is NaN."""
    return jnp.zeros_like(zero)


@functools.partial(jax.custom_jvp, nondiff_argnums=(2, 3, 4))
def _extremes(rows: jax.Array, ids: jax.Array, size: int, method: str, start: float) -> jax.Array:
    return _scattered(rows, ids, size, method, start)


@_extremes.defjvp
def _extremes_jvp(
    size: int, method: str, start: float, primals: Any, tangents: Any
) -> tuple[jax.Array, jax.Array]:
    """JAX's own rule would give `start` a share where it ties."""
    rows, ids = primals
    result = _extremes(rows, ids, size, method, start)
    is_chosen = rows == read(result, ids)
    ties = jnp.maximum(_sums(is_chosen.astype(int), ids, size), 1).astype(rows.dtype)
    return result, _sums(jnp.where(is_chosen, tangents[0], 0), ids, size) / ties
