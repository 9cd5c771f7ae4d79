"""The greatest elements along the last axis, and the element of a given rank."""

from __future__ import annotations

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import DTypeLike

from jaxops._src.base import convert, dtypes, halves, ieee, indexing, raw, static
from jaxops._src.base.chunks import on_cpu_if
from jaxops._src.base.convert import TensorLike
from jaxops._src.base.declaration import kernel, op, outputs, version
from jaxops._src.nn.losses import scores_and_classes

_INDEX = dtypes.kind("int16, int32 or int64", np.int16, dtypes.INDEX)


@outputs
class TopK(NamedTuple):
    """The greatest elements, and where they are."""

    values: jax.Array
    indices: jax.Array


@version("TopK", dtype=raw.fixed(np.int32))
@op("TopKV2", dtype="index_type")
def top_k(
    input: TensorLike, k: int = 1, *, sorted: bool = True, dtype: DTypeLike = np.int32
) -> TopK:
    """The `k` greatest elements along the last axis in falling order, and their indices in `dtype`.

    Of equal elements the earlier comes first, and NaN is the greatest. `sorted=False` allows any
    order, and gets the same one.

    >>> ops.nn.top_k([1, 7, 3, 7], 3)
    TopK(values=Array([7, 7, 3], dtype=int32), indices=Array([1, 3, 2], dtype=int32))
    """
    x = convert.tensor(input, "input", dtypes.REAL)
    convert.require_min_rank(x, "input", 1)
    static.flag(sorted, "sorted")
    dtype = dtypes.on_device(static.dtype(dtype, "dtype", _INDEX))
    if x.shape[-1] - 1 > np.iinfo(dtype).max:
        raise ValueError(f"the indices of an axis of size {x.shape[-1]} do not fit {dtype}")
    return _top_k(x, k=static.integer(k, "k", 0, x.shape[-1]), dtype=dtype)


@version("InTopK")
@op("InTopKV2")
def in_top_k(predictions: TensorLike, targets: TensorLike, k: TensorLike) -> jax.Array:
    """For each row of `predictions`, whether fewer than `k` classes score above its target.

    So all classes that tie at the boundary count. As in TensorFlow, the answer is false for a
    target that is out of range, and for a row with a score that is not finite.

    >>> ops.nn.in_top_k([[0.1, 0.7, 0.2], [0.5, 0.3, 0.2]], [2, 2], 2)
    Array([ True, False], dtype=bool)
    """
    scores, targets = scores_and_classes(predictions=predictions, targets=targets)
    scores = convert.tensor(scores, "predictions", rank=2)
    convert.require_shape(targets, "targets", scores.shape[:1])
    return _in_top_k(scores, targets, convert.tensor(k, "k", dtypes.INTEGER, rank=0))


@op("NthElement")
def nth_element(input: TensorLike, n: TensorLike, *, reverse: bool = False) -> jax.Array:
    """The element at index `n` of the last axis, were it in rising order, or `reverse`d.

    NaN is the greatest. Elements that equal the result share its gradient evenly. A traced `n`
    that is out of range gives NaN, or 0 for integers.

    >>> ops.nn.nth_element([[5, 1, 3], [0, 9, 8]], 1)
    Array([3, 8], dtype=int32)
    """
    x = convert.tensor(input, "input", dtypes.REAL)
    convert.require_min_rank(x, "input", 1)
    if x.shape[-1] == 0:
        raise ValueError(f"the last axis of input must not be empty, got shape {x.shape}")
    n = convert.bounded_integer(n, "n", 0, x.shape[-1] - 1)
    return _nth_element(x, n, reverse=static.flag(reverse, "reverse"))


def _comparable(x: jax.Array) -> jax.Array:
    """`x` with one zero and one NaN, since XLA orders both by their signs."""
    if x.dtype not in dtypes.FLOAT.dtypes:
        return x
    x = lax.stop_gradient(x).astype(dtypes.accumulator(x.dtype))
    return jnp.where(x == 0, 0, jnp.where(x == x, x, jnp.nan))


def _flipped(x: jax.Array) -> jax.Array:
    """Signed integers for floats, or floats for signed integers, of the same size and order.

    On a CPU, XLA has a fast `top_k` only for `float32`, and a fast `sort` only for integers.
    """
    integer, floating = (np.dtype(f"{kind}{x.itemsize}") for kind in "if")
    bits = lax.bitcast_convert_type(x, integer)
    bits = jnp.where(bits < 0, bits ^ np.iinfo(integer).max, bits)
    return bits if x.dtype == floating else lax.bitcast_convert_type(bits, floating)


@kernel
def _top_k(x: jax.Array, *, k: int, dtype: np.dtype) -> TopK:
    def by_bits() -> jax.Array:
        keys = (x ^ np.uint32(2**31) if x.dtype == np.uint32 else x).astype(jnp.int32)
        return lax.top_k(_flipped(keys), k)[1]

    is_narrow = x.dtype in dtypes.INTEGER.dtypes and x.itemsize <= 4
    indices = on_cpu_if(is_narrow, cpu=by_bits, plain=lambda: lax.top_k(_comparable(x), k)[1])
    values = halves.repeating(
        lambda x: jnp.take_along_axis(x, indices, -1, mode="promise_in_bounds"), x
    )
    return TopK(values, indices.astype(dtype))


@kernel
def _in_top_k(scores: jax.Array, targets: jax.Array, k: jax.Array) -> jax.Array:
    own = indexing.read(scores, (jnp.arange(scores.shape[0]), targets.astype(int)))
    is_valid = jnp.isfinite(scores).all(1) & jnp.isfinite(own)
    return is_valid & ((scores > own[:, None]).sum(1, int) < k.astype(int))


@kernel
def _nth_element(x: jax.Array, n: jax.Array, *, reverse: bool) -> jax.Array:
    index = jnp.asarray(x.shape[-1] - 1 - n if reverse else n)
    if x.dtype in dtypes.INTEGER.dtypes:
        return indexing.read_along(lax.sort(x, is_stable=False), index, x.ndim - 1)
    ordered = lax.platform_dependent(
        _comparable(x),
        cpu=lambda keys: _flipped(lax.sort(_flipped(keys), is_stable=False)),
        default=lambda keys: lax.sort(keys, is_stable=False),
    )
    value = indexing.read_along(ordered, index, x.ndim - 1).astype(x.dtype)
    ties = x == value[..., None]
    count = jnp.maximum(ties.sum(-1), 1).astype(dtypes.accumulator(x.dtype))
    mean = jnp.where(ties, x, 0).sum(-1, count.dtype) / count
    return ieee.straight_through(mean.astype(x.dtype), value)
