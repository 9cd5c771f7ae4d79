"""Ops that read a shape or compute with one."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import DTypeLike

from jaxops._src.array.joining import joining_axis
from jaxops._src.base import convert, dtypes, static, strings, symbolic
from jaxops._src.base.checks import require
from jaxops._src.base.convert import Tensor, TensorLike
from jaxops._src.base.declaration import kernel, op, outputs
from jaxops._src.base.tracing import array_module, evaluated_if_concrete, is_traced, on_host
from jaxops._src.base.varying import varying_like


@outputs
class BroadcastAxes(NamedTuple):
    """For each of two operands, the axes of the result over which its gradient is summed."""

    r0: np.ndarray
    r1: np.ndarray


@op("Shape", dtype="out_type")
def shape(input: TensorLike, *, dtype: DTypeLike = np.int32) -> np.ndarray:
    """The shape of a dense or sparse tensor, in NumPy, so that it stays static under `jit`.

    A size that `jax.export` leaves open is a symbolic entry of that array.

    >>> jax.jit(lambda x: ops.reshape(x, [ops.shape(x)[0], -1]))(jnp.ones((2, 3, 4))).shape
    (2, 12)
    """
    return _counts(_shape_of(input), dtype)


@op("ShapeN", dtype="out_type")
def shape_n(input: Sequence[TensorLike], *, dtype: DTypeLike = np.int32) -> list[np.ndarray]:
    """`shape` of each item of a list.

    >>> ops.shape_n([[1, 2, 3], [["a"], ["b"]]])
    [array([3], dtype=int32), array([2, 1], dtype=int32)]
    """
    return [shape(item, dtype=dtype) for item in input]


@op("Size", dtype="out_type")
def size(input: TensorLike, *, dtype: DTypeLike = np.int32) -> np.ndarray:
    """The number of elements, as a NumPy scalar array that stays static under `jit`.

    >>> ops.size([[1, 2, 3], [4, 5, 6]])
    array(6, dtype=int32)
    """
    return _counts(math.prod(_shape_of(input)), dtype)


@op("Rank")
def rank(input: TensorLike) -> np.ndarray:
    """The number of axes, as a NumPy scalar array that stays static under `jit`.

    >>> ops.rank([[1, 2, 3]])
    array(2, dtype=int32)
    """
    return _counts(len(_shape_of(input)), np.int32)


@op("BroadcastArgs")
def broadcast_dynamic_shape(s0: TensorLike, s1: TensorLike) -> Tensor:
    """The shape that the shapes `s0` and `s1` broadcast to, in NumPy unless they are traced.

    >>> ops.broadcast_dynamic_shape([4, 1, 3], [2, 1])
    array([4, 2, 3], dtype=int32)
    """
    if symbolic.holds([s0, s1]) and not is_traced(s0, s1):
        sizes = convert.broadcast_shape(s0=static.shape(s0, "s0"), s1=static.shape(s1, "s1"))
        return symbolic.array(sizes, np.int32)
    shapes = convert.matching(dtypes.INTEGER, s0=s0, s1=s1)
    if any(each.ndim != 1 for each in shapes):
        raise ValueError(f"s0 and s1 must be vectors, got shapes {[s.shape for s in shapes]}")
    xp, length = array_module(*shapes), max(map(len, shapes))
    a, b = (xp.pad(on_host(each), (length - len(each), 0), constant_values=1) for each in shapes)
    require(
        lambda a, b: ((a == b) | (a == 1) | (b == 1)) & (a >= 0) & (b >= 0),
        "the sizes {} and {} do not broadcast",
        a,
        b,
    )
    return xp.where(a == 1, b, a)


@op("BroadcastGradientArgs")
def broadcast_gradient_args(s0: TensorLike, s1: TensorLike) -> BroadcastAxes:
    """The axes of a broadcast that each of two static shapes lacks or has as 1, in NumPy.

    Equal shapes have none.

    >>> ops.broadcast_gradient_args([2, 1], [3])
    BroadcastAxes(r0=array([1], dtype=int32), r1=array([0], dtype=int32))
    """
    first, second = static.shape(s0, "s0"), static.shape(s1, "s1")
    length = len(convert.broadcast_shape(s0=first, s1=second))

    def stretched(sizes: tuple[int, ...]) -> np.ndarray:
        padded = (1,) * (length - len(sizes)) + sizes
        axes = [axis for axis, size in enumerate(padded) if size == 1 and first != second]
        return _counts(axes, _type_of_sizes(s0))

    return BroadcastAxes(stretched(first), stretched(second))


@op("ConcatOffset")
def concat_offset(shape: Sequence[TensorLike], concat_dim: int) -> list[np.ndarray]:
    """Where in their `concat` the arrays of these static shapes begin, in NumPy.

    >>> ops.concat_offset([[2, 3], [2, 4]], 1)
    [array([0, 0], dtype=int32), array([0, 3], dtype=int32)]
    """
    if not isinstance(shape, list | tuple) or not shape:
        raise ValueError("shape must be a list of one shape or more")
    shapes = [static.shape(each, "shape") for each in shape]
    axis = joining_axis([jax.ShapeDtypeStruct(s, bool) for s in shapes], concat_dim, "concat_dim")
    starts = itertools.accumulate((sizes[axis] for sizes in shapes[:-1]), initial=0)
    before, after = [0] * axis, [0] * (len(shapes[0]) - axis - 1)
    return [_counts([*before, start, *after], _type_of_sizes(shape[0])) for start in starts]


@op("UnravelIndex")
def unravel_index(indices: TensorLike, dims: TensorLike) -> jax.Array:
    """The coordinates in an array of shape `dims` of flat `indices`, with one row for each axis.

    A traced index that is out of range gives -1 in every row.

    >>> ops.unravel_index([5, 1], [2, 3])
    Array([[1, 0],
           [2, 1]], dtype=int32)
    """
    flat, sizes = convert.matching(dtypes.INTEGER, indices=indices, dims=dims)
    if sizes.ndim != 1 or not sizes.size:
        raise ValueError(f"dims must be a vector that is not empty, got shape {sizes.shape}")
    require(lambda size: size > 0, "dims must be positive, got {}", sizes)
    coordinates, is_inside = evaluated_if_concrete(_unravel, flat, sizes)
    require(lambda _, holds: holds, "index {} is out of range for dims", flat, is_inside)
    return coordinates


def _shape_of(value: Any) -> tuple[int, ...]:
    if hasattr(value, "shape"):
        return tuple(value.shape)
    return (strings.as_text if strings.holds_text(value) else convert.tensor)(value, "input").shape


def _type_of_sizes(sizes: Any) -> Any:
    return getattr(sizes, "device_dtype", getattr(sizes, "dtype", np.int32))


def _counts(values: Any, dtype: Any) -> np.ndarray:
    dtype = dtypes.on_device(static.dtype(dtype, "dtype", dtypes.INDEX))
    if symbolic.holds(values):
        return symbolic.array(values, dtype)
    if max(np.ravel(values).tolist(), default=0) > np.iinfo(dtype).max:
        raise ValueError(f"{values} does not fit {dtype}")
    return np.array(values, dtype)


@kernel
def _unravel(flat: jax.Array, sizes: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Divides by one size at a time, since their product may overflow."""
    rest, coordinates = lax.scan(jnp.divmod, varying_like(flat, sizes), sizes, reverse=True)
    is_inside = rest == 0
    return jnp.where(is_inside[None], coordinates, ~jnp.zeros_like(coordinates)), is_inside
