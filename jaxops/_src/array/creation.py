"""Ops that make a new array."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import DTypeLike

from jaxops._src.base import convert, dtypes, halves, ieee, raw, static, strings, symbolic
from jaxops._src.base.convert import Tensor, TensorLike
from jaxops._src.base.declaration import kernel, op
from jaxops._src.base.sizes import known_count
from jaxops._src.base.tracing import as_jax, on_host


@op()
def constant(
    value: TensorLike, dtype: DTypeLike | None = None, shape: Sequence[int] | None = None
) -> Tensor:
    """`value` as an array that stays concrete under `jit`, so that it can serve as a shape.

    `dtype` may round a float, but never drops a fraction or wraps an integer around. `shape`
    reshapes the value, or repeats a single one.

    >>> ops.constant(7, jnp.float32, shape=[1, 2])
    Array([[7., 7.]], dtype=float32)
    """
    static.require_concrete(value, "value")
    if _is_string_type(dtype) or (dtype is None and strings.holds_text(value)):
        array = strings.as_text(value, "value")
    else:
        array = _in_type(value, dtype)
    if shape is not None:
        sizes = static.shape(shape, "shape")
        if array.size not in (1, math.prod(sizes)):
            raise ValueError(f"a value of {array.size} elements does not fit shape {sizes}")
        array = np.resize(array, sizes)
    return array if array.dtype == object else as_jax(array)


@op()
def zeros(shape: Sequence[int], dtype: DTypeLike = np.float32) -> Tensor:
    """An array of zeros, or of empty strings for the `dtype` `object`.

    >>> ops.zeros([2]), ops.zeros([2], object)
    (Array([0., 0.], dtype=float32), array([b'', b''], dtype=object))
    """
    if _is_string_type(dtype):
        return np.full(static.shape(shape, "shape"), b"", object)
    return jnp.zeros(static.shape(shape, "shape"), _device_type(dtype))


@op()
def ones(shape: Sequence[int], dtype: DTypeLike = np.float32) -> jax.Array:
    """An array of ones, which are `float32` by default even when 64-bit types are on.

    >>> ops.ones([2])
    Array([1., 1.], dtype=float32)
    """
    return jnp.ones(static.shape(shape, "shape"), _device_type(dtype))


@op("Empty", inert=("init",))
def empty(shape: Sequence[int], dtype: DTypeLike) -> Tensor:
    """An array that is yet to be written. XLA has no uninitialized memory, so it holds zeros.

    >>> ops.empty([2], jnp.float32)
    Array([0., 0.], dtype=float32)
    """
    return zeros(shape, dtype)


@op("ZerosLike", strings=("x",))
def zeros_like(x: TensorLike) -> jax.Array:
    """Zeros, or empty strings, in the shape and type of `x`, or of each element of a list.

    >>> ops.zeros_like(["cat", "dog"])
    array([b'', b''], dtype=object)
    """
    return zeroed(x)


@functools.singledispatch
def zeroed(x: Any) -> Any:
    """`zeros_like`, for which a container registers its own form."""
    return jnp.zeros_like(convert.tensor(x, "x"))


@op("OnesLike")
def ones_like(x: TensorLike) -> jax.Array:
    """Ones in the shape and type of `x`.

    >>> ops.ones_like([False, True])
    Array([ True,  True], dtype=bool)
    """
    return jnp.ones_like(convert.tensor(x, "x"))


@op("Fill", strings=("value",))
def fill(dims: Sequence[int], value: TensorLike) -> jax.Array:
    """An array of shape `dims` that holds the scalar `value` everywhere.

    >>> ops.fill([2, 3], 7).tolist()
    [[7, 7, 7], [7, 7, 7]]
    """
    return halves.broadcast_to(convert.scalar(value, "value"), static.shape(dims, "dims"))


@op(
    "Range",
    int64=("start", "limit", "delta"),
    dtype=raw.fixed(None),
    limit=raw.keyword("limit"),
    delta=raw.keyword("delta"),
)
def range(
    start: TensorLike,
    limit: TensorLike | None = None,
    delta: TensorLike = 1,
    *,
    dtype: DTypeLike | None = None,
) -> jax.Array:
    """The numbers from `start` in steps of `delta` that fall short of `limit`.

    A lone argument is the limit. All three decide the size, so they are static, and the result is
    concrete under `jit`.

    >>> ops.range(7, 0, -3)
    Array([7, 4, 1], dtype=int32)
    """
    start, limit = (0, start) if limit is None else (start, limit)
    given: dict[str, Any] = dict(start=start, limit=limit, delta=delta)
    static.require_concrete(given, "each of start, limit and delta")
    if symbolic.holds(list(given.values())):
        low, high, stride = (static.integer(value, name) for name, value in given.items())
        return jnp.arange(low, high, stride, _device_type(np.int32 if dtype is None else dtype))
    if dtype is not None:
        given = {name: _in_type(value, dtype) for name, value in given.items()}
    arrays = convert.matching(dtypes.REAL, **given)
    first, last, step = (
        np.asarray(convert.scalar(*pair)) for pair in zip(arrays, given, strict=True)
    )
    if not np.isfinite([first, last, step]).all() or step == 0:
        raise ValueError(
            f"expected finite ends and a delta other than 0, got {start}, {limit}, {delta}"
        )
    if first > last if step > 0 else first < last:
        raise ValueError(f"a delta of {step} leads from start {first} away from limit {last}")
    if first.dtype in dtypes.INTEGER.dtypes:
        count = -((int(first) - int(last)) // int(step))
    else:
        count = math.ceil(abs((last - first) / step))
    (count,) = static.shape(count, "the shape")
    return as_jax(first + np.arange(count).astype(first.dtype) * step)


@op("LinSpace")
def linspace(start: TensorLike, stop: TensorLike, num: int) -> jax.Array:
    """`num` evenly spaced floats, of which the first is `start` and the last exactly `stop`.

    If `start` and `stop` are arrays, they broadcast, and the new axis comes first.

    >>> ops.linspace([0.0, 10.0], 2.0, 3).tolist()
    [[0.0, 10.0], [1.0, 6.0], [2.0, 2.0]]
    """
    first, last = convert.matching(dtypes.FLOAT, start=start, stop=stop)
    convert.broadcast_shape(start=first.shape, stop=last.shape)
    return _linspace(first, last, num=static.integer(num, "num", 1))


@op(
    "OneHot",
    strings=("on_value", "off_value"),
    on_value=raw.keyword("on_value"),
    off_value=raw.keyword("off_value"),
    dtype=raw.fixed(None),
)
def one_hot(
    indices: TensorLike,
    depth: int,
    on_value: TensorLike | None = None,
    off_value: TensorLike | None = None,
    axis: int | None = -1,
    *,
    dtype: DTypeLike | None = None,
) -> jax.Array:
    """A new `axis` of size `depth`, with `on_value` at each index and `off_value` elsewhere.

    An index out of range, such as -1, is no error and leaves all off. The values default to 1 and 0
    in the type of the other, or in `dtype`, or in `float32`.

    >>> ops.one_hot([1, -1], 3)
    Array([[0., 1., 0.],
           [0., 0., 0.]], dtype=float32)
    """
    ids = convert.tensor(indices, "indices", dtypes.INTEGER)
    values = dict(on_value=on_value, off_value=off_value)
    given = {name: value for name, value in values.items() if value is not None}
    if dtype is not None or not given:
        given["dtype"] = np.zeros((), _device_type(np.float32 if dtype is None else dtype))
    arrays = dict(zip(given, convert.matching(dtypes.ANY, **given), strict=True))
    dtype = next(iter(arrays.values())).dtype
    on = convert.scalar(arrays.get("on_value", np.ones((), dtype)), "on_value")
    off = convert.scalar(arrays.get("off_value", np.zeros((), dtype)), "off_value")
    axis = static.axis(-1 if axis is None else axis, "axis", ids.ndim + 1)
    return _one_hot(ids, on, off, depth=static.integer(depth, "depth", 0), axis=axis)


@op()
def sequence_mask(
    lengths: TensorLike, maxlen: int | None = None, dtype: DTypeLike = bool
) -> jax.Array:
    """A new last axis of size `maxlen`, which is true at the first `lengths` places of each row.

    `maxlen` is static. It defaults to the greatest length, so it must be given for traced lengths.

    >>> ops.sequence_mask([1, 3], dtype=jnp.int32)
    Array([[1, 0, 0],
           [1, 1, 1]], dtype=int32)
    """
    counts = convert.tensor(lengths, "lengths", dtypes.INTEGER)
    if maxlen is None:
        maxlen = known_count(on_host(counts).max(initial=0), "maxlen")
    width = static.integer(maxlen, "maxlen", 0)
    return _sequence_mask(counts, width=width, dtype=_device_type(dtype))


def _is_string_type(dtype: Any) -> bool:
    return dtype is not None and np.dtype(dtype).kind in "OSU"


def _device_type(dtype: Any) -> np.dtype:
    return dtypes.on_device(static.dtype(dtype, "dtype", dtypes.ANY))


def _in_type(value: Any, dtype: Any) -> np.ndarray:
    dtype = None if dtype is None else _device_type(dtype)
    array = on_host(convert.tensor(value, "value", hint=dtype))
    if dtype is None or array.dtype == dtype:
        return array
    if array.dtype.kind != "c" or dtype.kind == "c":
        with np.errstate(all="ignore"):
            converted = array.astype(dtype)
        if dtype in dtypes.INEXACT.dtypes or (converted == array).all():
            return converted
    raise TypeError(f"{dtype} cannot hold the given values of {array.dtype}; cast them")


@kernel
def _linspace(start: jax.Array, stop: jax.Array, *, num: int) -> jax.Array:
    def spaced(start: jax.Array, stop: jax.Array) -> jax.Array:
        start, stop = (end[None] for end in jnp.broadcast_arrays(start, stop))
        if num == 1:
            return start
        counts = lax.broadcasted_iota(start.dtype, (num - 1, *start.shape[1:]), 0)
        steps = ieee.multiply(ieee.divide(stop - start, num - 1), counts)
        return jnp.concatenate([jnp.where(counts == 0, start, start + steps), stop])

    return halves.repeating(spaced, start, stop)


@kernel
def _sequence_mask(lengths: jax.Array, *, width: int, dtype: np.dtype) -> jax.Array:
    places = lax.broadcasted_iota(dtypes.index_dtype(), (*lengths.shape, width), lengths.ndim)
    return (places < lengths.astype(int)[..., None]).astype(dtype)


@kernel
def _one_hot(ids: jax.Array, on: jax.Array, off: jax.Array, *, depth: int, axis: int) -> jax.Array:
    shape = (*ids.shape[:axis], depth, *ids.shape[axis:])
    places = lax.broadcasted_iota(dtypes.index_dtype(), shape, axis)
    is_on = jnp.expand_dims(ids.astype(int), axis) == places
    return halves.repeating(lambda on, off: jnp.where(is_on, on, off), on, off)
