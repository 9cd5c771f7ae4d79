"""Distinct elements and differences of lists, in the order in which the elements first occur."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike

from jaxops._src.array.repeats import first_equal
from jaxops._src.array.selection import known_values, padded_rows, taken
from jaxops._src.base import convert, dtypes, halves, raw, sizes, static
from jaxops._src.base.convert import Tensor, TensorLike
from jaxops._src.base.declaration import kernel, op, outputs, version
from jaxops._src.base.indexing import add_at, read_clamped
from jaxops._src.base.running import running, true_positions
from jaxops._src.base.sizes import Padded
from jaxops._src.base.tracing import array_module, as_jax, evaluated_if_concrete


@outputs
class Unique(NamedTuple):
    """The distinct elements `y`, and for each given element its index `idx` among them."""

    y: Any
    idx: jax.Array


@outputs
class UniqueWithCounts(NamedTuple):
    """As `Unique`, with the `count` of each distinct element."""

    y: Any
    idx: jax.Array
    count: jax.Array  # type: ignore[assignment]


@outputs
class ListDiff(NamedTuple):
    """The elements `out` that are left, and the index `idx` at which each was given."""

    out: Any
    idx: jax.Array


@version("Unique", axis=raw.fixed(None), dtype="out_idx", fill_value=raw.fixed(None))
@op("UniqueV2", strings=("x", "fill_value"), dtype="out_idx", fill_value=raw.fixed(None))
def unique(
    x: TensorLike,
    axis: int | None = None,
    *,
    dtype: DTypeLike = np.int32,
    size: int | None = None,
    fill_value: TensorLike | None = None,
) -> Unique | Padded:
    """The distinct elements or slices, in the order in which they first occur.

    Elements are compared as by `==`: `-0.0` repeats `0.0`, and each NaN is distinct. The gradient
    of `y` goes to the first occurrences.

    Args:
        x: Numbers, bools or strings.
        axis: The static axis whose slices are compared. Without one, `x` must be a vector.
        dtype: The type of `idx`, `int32` or `int64`.
        size: The length to pad `y` to along `axis`. A traced `x` needs it.
        fill_value: What pads `y`: a scalar or a slice, by default 0. Among ids, 0 is a real one.

    >>> ops.unique([7, 2, 7, 5])
    Unique(y=Array([7, 2, 5], dtype=int32), idx=Array([0, 1, 0, 2], dtype=int32))
    >>> jax.jit(lambda x: ops.unique(x, size=3, fill_value=-1))(jnp.array([7, 2, 7])).value.y
    Array([ 7,  2, -1], dtype=int32)
    """
    return _unique(x, axis, dtype, size, fill_value, with_counts=False)


@version("UniqueWithCounts", axis=raw.fixed(None), dtype="out_idx", fill_value=raw.fixed(None))
@op("UniqueWithCountsV2", strings=("x", "fill_value"), dtype="out_idx", fill_value=raw.fixed(None))
def unique_with_counts(
    x: TensorLike,
    axis: int | None = None,
    *,
    dtype: DTypeLike = np.int32,
    size: int | None = None,
    fill_value: TensorLike | None = None,
) -> UniqueWithCounts | Padded:
    """`unique`, and how often each distinct element or slice occurs.

    >>> ops.unique_with_counts(["b", "a", "b"]).count
    Array([2, 1], dtype=int32)
    """
    return _unique(x, axis, dtype, size, fill_value, with_counts=True)


@op("ListDiff", strings=("x", "y"), dtype="out_idx")
def set_diff1d(
    x: TensorLike, y: TensorLike, *, dtype: DTypeLike = np.int32, size: int | None = None
) -> ListDiff | Padded:
    """The elements of the vector `x` that are not in the vector `y`, in order and with repeats.

    Elements are compared as in `unique`, so NaN always stays. Traced vectors need `size`.

    >>> ops.set_diff1d([4, 1, 4, 3], [3, 9])
    ListDiff(out=Array([4, 1, 4], dtype=int32), idx=Array([0, 1, 2], dtype=int32))
    """
    x, y = convert.matching(dtypes.ANY, x=x, y=y)
    if (x.ndim, y.ndim) != (1, 1):
        raise ValueError(f"x and y must be vectors, got shapes {x.shape} and {y.shape}")
    dtype, size = _index_dtype(dtype), sizes.optional_size(size)
    if size is None:
        positions = np.flatnonzero(_is_absent(known_values(x), known_values(y)))
        return ListDiff(taken(x, positions), as_jax(positions.astype(dtype)))
    result = evaluated_if_concrete(_padded_difference, x, y, dtype=dtype, size=size)
    sizes.require_room(result.count, size)
    return result


def _index_dtype(dtype: Any) -> np.dtype:
    return dtypes.on_device(static.dtype(dtype, "dtype", dtypes.INDEX))


def _unique(x: Any, axis: Any, dtype: Any, size: Any, fill: Any, *, with_counts: bool) -> Any:
    if isinstance(axis, type | np.dtype | str):
        raise TypeError("the second argument is the axis; pass the type of idx as dtype=")
    # TensorFlow gives the axis as a list of one or none.
    axes = () if axis is None else static.integers(axis, "axis")
    if len(axes) > 1:
        raise ValueError(f"axis must be a single axis, got {axes}")
    x = convert.tensor(x, "x", rank=None if axes else 1)
    axis = static.axis(axes[0], "axis", x.ndim) if axes else 0
    dtype, size = _index_dtype(dtype), sizes.optional_size(size)
    if fill is not None:
        if size is None:
            raise ValueError("fill_value pads the result, and so needs size=")
        fill, row = convert.matching(dtypes.ANY, x=x, fill_value=fill)[1], np.delete(x.shape, axis)
        convert.require_shape(fill, "fill_value", row.tolist() if fill.ndim else ())
    if size is None:
        return _exact_unique(known_values(x), axis, dtype, with_counts)
    result = evaluated_if_concrete(
        _padded_unique, x, fill, axis=axis, dtype=dtype, size=size, with_counts=with_counts
    )
    sizes.require_room(result.count, size)
    return result


def _first_slices(x: Tensor, axis: int) -> Any:
    slices = array_module(x).moveaxis(x, axis, 0)
    return first_equal(slices.reshape(slices.shape[0], math.prod(slices.shape[1:])))


def _exact_unique(
    x: np.ndarray, axis: int, dtype: np.dtype, with_counts: bool
) -> Unique | UniqueWithCounts:
    firsts = _first_slices(x, axis)
    positions = np.flatnonzero(firsts == np.arange(len(firsts), dtype=firsts.dtype))
    ranks = np.empty(len(firsts), dtype)
    ranks[positions] = np.arange(len(positions))
    idx = ranks.take(firsts)
    result = Unique(taken(x, positions, axis), as_jax(idx))
    if with_counts:
        return UniqueWithCounts(*result, as_jax(np.bincount(idx).astype(dtype)))
    return result


@kernel
def _padded_unique(
    x: jax.Array,
    fill: jax.Array | None,
    *,
    axis: int,
    dtype: np.dtype,
    size: int,
    with_counts: bool,
) -> Padded:
    firsts = _first_slices(x, axis)
    is_first = firsts == jnp.arange(firsts.size)
    ranks, count = running(is_first.astype(int), exclusive=True), is_first.sum(dtype=int)
    idx = (read_clamped(ranks, firsts) if firsts.size else firsts).astype(dtype)
    slices = padded_rows(jnp.moveaxis(x, axis, 0), true_positions(is_first, size), count)
    if fill is not None:
        is_real = jnp.expand_dims(jnp.arange(size) < count, range(1, x.ndim))
        slices = jnp.where(is_real, slices, halves.broadcast_to(fill, slices.shape))
    result = Unique(jnp.moveaxis(slices, 0, axis), idx)
    if with_counts:
        return Padded(UniqueWithCounts(*result, add_at(jnp.zeros(size, dtype), idx, 1)), count)
    return Padded(result, count)


def _is_absent(x: Tensor, y: Tensor) -> Any:
    return first_equal(array_module(x).concatenate([y, x])[:, None])[y.size :] >= y.size


@kernel
def _padded_difference(x: jax.Array, y: jax.Array, *, dtype: np.dtype, size: int) -> Padded:
    is_kept = _is_absent(x, y)
    positions, count = true_positions(is_kept, size), is_kept.sum(dtype=int)
    return Padded(ListDiff(padded_rows(x, positions, count), positions.astype(dtype)), count)
