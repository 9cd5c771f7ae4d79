"""Counts of values in bins."""

from __future__ import annotations

import functools
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import DTypeLike

from jaxops._src.base import convert, dtypes, ieee, sizes, static, symbolic
from jaxops._src.base.checks import require
from jaxops._src.base.convert import TensorLike
from jaxops._src.base.declaration import kernel, op
from jaxops._src.base.indexing import add_at, read_clamped
from jaxops._src.base.tracing import is_traced, on_host
from jaxops._src.base.varying import varying_like
from jaxops._src.math.double import Double

_BISECTIONS = 80


@op("Bincount", int64=("weights",))
def bincount(
    arr: TensorLike, size: int | None = None, weights: TensorLike | None = None
) -> jax.Array:
    """How often each integer from 0 to `size - 1` occurs, or the sum of its weights.

    Args:
        arr: Integers of any shape, none negative. Those of `size` or more are left out, and so are
            traced negative ones.
        size: The static number of bins, by default the greatest integer plus one. A traced `arr`
            needs it.
        weights: One for each integer, in which the result is differentiable. Without them the
            counts are `int32`; an empty array gives counts of its dtype.

    >>> ops.math.bincount([1, 1, 3, 9], 4)
    Array([0, 2, 0, 1], dtype=int32)
    """
    bins = convert.tensor(arr, "arr", dtypes.INTEGER)
    require(lambda bins: bins >= 0, "arr must not be negative, got {}", bins)
    if np.ndim(cast(Any, size)) or (weights is not None and bins.ndim and not np.ndim(weights)):
        raise TypeError(
            "the arguments are (arr, size, weights): pass an array as weights=, and a number of "
            "bins as size= in place of minlength and maxlength"
        )
    if size is None:
        size = bins.size and sizes.known_count(on_host(bins).max()) + 1
    size = static.integer(size, "size", 0)
    if weights is None:
        return _counted(bins, size=size, dtype=np.dtype(np.int32))
    terms = convert.tensor(weights, "weights", dtypes.NUMBER)
    if terms.size not in (0, bins.size):
        raise ValueError(
            f"weights must be empty or as many as arr, got shapes {terms.shape} and {bins.shape}"
        )
    if terms.size == 0 or size == 0:
        return _counted(bins, size=size, dtype=terms.dtype)
    return _weighed(bins, terms, size=size)


@op("DenseBincount", int64=("weights",))
def dense_bincount(
    input: TensorLike, size: int, weights: TensorLike | None = None, *, binary_output: bool = False
) -> jax.Array:
    """`bincount` of a vector, or of each row of a matrix.

    `weights` has the shape of `input`, or is empty. With `binary_output`, which takes only empty
    weights, a bin holds 1 if anything falls in it.

    >>> ops.math.dense_bincount([[1, 1], [0, 9]], 3)
    Array([[0, 2, 0],
           [1, 0, 0]], dtype=int32)
    """
    bins, size = convert.tensor(input, "input", dtypes.INTEGER), static.integer(size, "size", 0)
    if bins.ndim > 2:
        raise ValueError(f"input must have rank 2 or less, got shape {bins.shape}")
    require(lambda bins: bins >= 0, "input must not be negative, got {}", bins)
    terms = convert.tensor([] if weights is None else weights, "weights", dtypes.NUMBER)
    binary = static.flag(binary_output, "binary_output")
    if terms.size != 0:
        convert.require_same_shape(input=bins, weights=terms)
        if binary:
            raise ValueError(f"binary_output takes only empty weights, got shape {terms.shape}")
    dtype = np.dtype(np.int32) if weights is None else terms.dtype
    return _counted_by_row(bins, terms, size=size, binary=binary, dtype=dtype)


@op("HistogramFixedWidth", int64=("values", "value_range"))
def histogram_fixed_width(
    values: TensorLike, value_range: TensorLike, nbins: int = 100, *, dtype: DTypeLike = np.int32
) -> jax.Array:
    """Counts values in `nbins` bins of equal width. Those outside the range go to the end bins.

    Bins are decided as in `float64`, even with 64-bit types off.

    Args:
        values: Real numbers of any shape. NaN is an error; traced, it is left out.
        value_range: Finite `[low, high]` of the same dtype, with `low < high`. A traced range that
            is not gives no counts.
        nbins: The static number of bins.
        dtype: The integer type of the counts.

    >>> ops.histogram_fixed_width([-1.0, 0.0, 1.5, 2.0, 5.0, 15.0], [0.0, 5.0], 5)
    Array([2, 1, 1, 0, 2], dtype=int32)
    """
    x, limits = convert.matching(dtypes.REAL, values=values, value_range=value_range)
    nbins = static.integer(nbins, "nbins", 1)
    dtype = dtypes.on_device(static.dtype(dtype, "dtype", dtypes.INTEGER))
    if limits.shape != (2,):
        raise ValueError(f"value_range must have shape (2,), got {limits.shape}")
    if symbolic.known(x.size) > np.iinfo(dtype).max:
        raise ValueError(f"a count of up to {x.size} does not fit {dtype}")
    working = dtypes.accumulator(x.dtype)
    limits = on_host(limits).astype(working)
    require(_is_range, "value_range must be finite and ascend, got {} and {}", *limits)
    require(lambda x: x == x, "values must not hold NaN", x)
    edges = None
    if not jax.enable_x64.value and not is_traced(limits):
        edges = _edges(float(limits[0]), float(limits[1]), nbins, working)
    return _histogram(x, limits, edges, nbins=nbins, dtype=dtype)


@kernel
def _counted(bins: jax.Array, *, size: int, dtype: np.dtype) -> jax.Array:
    return add_at(jnp.zeros(size, int), bins.ravel().astype(int), 1).astype(dtype)


@kernel
def _weighed(bins: jax.Array, weights: jax.Array, *, size: int) -> jax.Array:
    terms = weights.ravel().astype(dtypes.accumulator(weights.dtype))
    totals = add_at(jnp.zeros(size, terms.dtype), bins.ravel().astype(int), terms)
    return totals.astype(weights.dtype)


@kernel
def _counted_by_row(
    bins: jax.Array, weights: jax.Array, *, size: int, binary: bool, dtype: np.dtype
) -> jax.Array:
    def of_row(bins: jax.Array, weights: jax.Array | None) -> jax.Array:
        if weights is not None:
            return _weighed(bins, weights, size=size)
        counts = _counted(bins, size=size, dtype=dtypes.index_dtype())
        return (counts > 0 if binary else counts).astype(dtype)

    count = jax.vmap(of_row) if bins.ndim == 2 else of_row
    return count(bins, None if weights.size == 0 else weights)


def _is_range(low: Any, high: Any) -> Any:
    return (low < high) & (low.astype(float) > -np.inf) & (high.astype(float) < np.inf)


@kernel
def _histogram(
    x: jax.Array, limits: jax.Array, edges: jax.Array | None, *, nbins: int, dtype: np.dtype
) -> jax.Array:
    low, high = limits
    x = jnp.clip(x.ravel().astype(limits.dtype), low, high)
    position = _position(x, low, high, nbins)
    if jax.enable_x64.value:
        bins = jnp.clip(position.astype(int), 0, nbins - 1)
    else:
        edges = _traced_edges(limits, nbins) if edges is None else edges
        nearest = jnp.clip((position + 0.5).astype(int), 0, nbins - 1)
        bins = nearest - (x < read_clamped(edges, nearest)).astype(int)
    return _counted(jnp.where((x == x) & _is_range(low, high), bins, -1), size=nbins, dtype=dtype)


def _position(x: jax.Array, low: jax.Array, high: jax.Array, nbins: int) -> jax.Array:
    """How many bin widths `x` lies above `low`."""
    if jax.enable_x64.value:
        x, low, high = (part.astype(float) / 2 for part in (x, low, high))
        return ieee.divide(x - low, ieee.divide(high - low, nbins))
    if x.dtype.kind == "f":
        # The scale keeps the widest ranges from overflowing.
        scale = jnp.where(jnp.maximum(-low, high) > 2.0**64, 2.0**-64, 1)
        offset, width = (part * scale - low * scale for part in (x, high))
    else:
        unsigned = f"u{x.dtype.itemsize}"
        offset, width = ((part - low).astype(unsigned).astype(float) for part in (x, high))
    return ieee.divide(offset * nbins, width)


@functools.lru_cache(maxsize=16)
def _edges(low: float, high: float, nbins: int, dtype: np.dtype) -> np.ndarray:
    """The least value of `dtype` that arithmetic in `float64` puts into each bin."""
    bins, step = np.arange(nbins), (high - low) / nbins
    below, above = np.full(nbins, low), np.where(bins == 0, low, high)
    for _ in range(_BISECTIONS):
        middle = (below + above) / 2
        reaches = (middle - low) / step >= bins
        below, above = np.where(reaches, below, middle), np.where(reaches, middle, above)
    if dtype.kind in "iu":
        return np.ceil(above).astype(dtype)
    nearest = above.astype(dtype)
    return np.where(nearest < above, np.nextafter(nearest, dtype.type(high)), nearest)


def _traced_edges(limits: jax.Array, nbins: int) -> jax.Array:
    """`_edges`, found one bit at a time as a count of the values from the lower limit on."""
    is_float = limits.dtype.kind == "f"

    def renumbered(bits: jax.Array) -> jax.Array:
        """Numbers the floats in their order, and back."""
        return jnp.where(bits >> 31 == 1, bits ^ 0x7FFFFFFF, bits)

    limits = lax.stop_gradient(limits)
    first, last = renumbered(limits.view(np.uint32)) if is_float else limits.astype(np.uint32)

    def value(count: jax.Array) -> jax.Array:
        number = first + count
        return renumbered(number).view(np.float32) if is_float else number.astype(limits.dtype)

    def offset(count: jax.Array) -> Double:
        if is_float:
            return Double.of_float32(value(count)) + -Double.of_float32(limits[0])
        return Double.of_int32(count)

    step, bins = offset(last - first) / Double.constant(float(nbins)), jnp.arange(nbins)

    def refine(bit: jax.Array, short: jax.Array) -> jax.Array:
        further = jnp.minimum(short | jnp.uint32(2**31) >> bit.astype(np.uint32), last - first)
        is_short = (offset(further) / step).truncated().low.astype(int) < bins
        return jnp.where(is_short, further, short)

    short = lax.fori_loop(0, 32, refine, varying_like(jnp.zeros(nbins, np.uint32), limits))
    return value(short + (bins > 0).astype(np.uint32))
