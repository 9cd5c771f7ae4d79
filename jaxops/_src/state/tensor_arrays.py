"""TensorFlow 1's tensor arrays: a `TensorList` in which each element is written once."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike

from jaxops._src.base import convert, dtypes, raw, sizes, static, symbolic
from jaxops._src.base.convert import TensorLike
from jaxops._src.base.declaration import op, outputs
from jaxops._src.state import container, list_ops, partial_shapes, tensor_list
from jaxops._src.state.tensor_list import ElementShape, TensorList


@outputs
class ConcatenatedArray(NamedTuple):
    """The rows of all elements, and how many each gave."""

    value: jax.Array
    lengths: jax.Array


def _latest(handle: Any, flow_in: Any) -> Any:
    """A flow is the array as it is by then, so a loop can carry it as TensorFlow's loops do."""
    return flow_in if isinstance(flow_in, TensorList) else handle


def _latest_of_dtype(handle: Any, flow_in: Any, dtype: Any) -> Any:
    return container.with_dtype("handle").build(_latest(handle, flow_in), dtype)


def _with_flow(*names: str) -> raw.Returns:
    return raw.Returns(names, lambda array: (array, array))


_HANDLE = raw.keywords("handle", "flow_in", build=_latest)
_TYPED_HANDLE = raw.keywords("handle", "flow_in", "dtype", build=_latest_of_dtype)
_GRADIENT: dict[str, Any] = {
    "handle": _HANDLE,
    "inert": ("source",),
    "returns": _with_flow("grad_handle", "flow_out"),
}


@op(
    "TensorArrayV3",
    kind="container",
    size="size",
    inert=("clear_after_read", "tensor_array_name"),
    returns=_with_flow("handle", "flow"),
)
def tensor_array(
    size: TensorLike,
    dtype: DTypeLike,
    *,
    element_shape: ElementShape = None,
    dynamic_size: bool = False,
    identical_element_shapes: bool = False,
    capacity: int | None = None,
) -> TensorList:
    """A `TensorList` of `size` elements, each of which can be written once and read at will.

    Args:
        size: The number of elements. It is static unless `dynamic_size`.
        dtype: Their type.
        element_shape: What is known of their shape. The carry of a loop needs all of it.
        dynamic_size: Whether a write beyond the end makes the array grow, up to `capacity`.
        identical_element_shapes: Whether to refuse elements that differ in their first size.
        capacity: How many elements an array of dynamic size can hold.

    >>> def step(array, i):
    ...     return ops.tensor_array_write(array, i, i * i), None
    >>> array = ops.tensor_array(3, jnp.int32, element_shape=[])
    >>> ops.tensor_array_pack(jax.lax.scan(step, array, jnp.arange(3))[0])
    Array([0, 1, 4], dtype=int32)
    """
    is_fixed = not static.flag(dynamic_size, "dynamic_size")
    if is_fixed != (capacity is None):
        raise ValueError("dynamic_size=True and capacity= need each other")
    room = static.integer(size, "size", 0) if capacity is None else capacity
    return container.replaced(
        TensorList(element_shape, dtype, capacity=room).resize(size),
        writes="once",
        is_fixed=is_fixed,
        is_uniform=static.flag(identical_element_shapes, "identical_element_shapes"),
    )


@op("TensorArrayWriteV3", kind="container", handle=_HANDLE, strings=("handle", "value"))
def tensor_array_write(handle: TensorList, index: TensorLike, value: TensorLike) -> TensorList:
    """The array with one element written. To write it again is an error.

    >>> array = ops.tensor_array_write(ops.tensor_array(4, jnp.int32), 1, 9)
    >>> ops.tensor_array_write(array, 1, 8)
    Traceback (most recent call last):
    ValueError: tensor_array_write: element 1 is written twice
    """
    element = tensor_list.as_elements(_array(handle), value, "value")
    return handle.set(index, element, resize=True)


@op("TensorArrayReadV3", kind="container", handle=_TYPED_HANDLE)
def tensor_array_read(handle: TensorList, index: TensorLike) -> jax.Array:
    """One element of an array, or zeros if it was not written.

    >>> array = ops.tensor_array_write(ops.tensor_array(4, jnp.int32), 1, 9)
    >>> int(ops.tensor_array_read(array, 1)), int(ops.tensor_array_read(array, 2))
    (9, 0)
    """
    return _array(handle).get(index)


@op("TensorArrayGatherV3", kind="container", handle=_TYPED_HANDLE)
def tensor_array_gather(
    handle: TensorList, indices: TensorLike, *, element_shape: ElementShape = None
) -> jax.Array:
    """Some elements of an array, stacked.

    >>> array = ops.tensor_array_unpack(ops.tensor_array(4, jnp.int32), [5, 6, 7])
    >>> ops.tensor_array_gather(array, [2, 0, 2]).tolist()
    [7, 5, 7]
    """
    return _array(handle).gather(indices, element_shape)


@op("TensorArrayScatterV3", kind="container", handle=_HANDLE, strings=("handle", "value"))
def tensor_array_scatter(handle: TensorList, indices: TensorLike, value: TensorLike) -> TensorList:
    """The array with the rows of `value` written at `indices`.

    >>> array = ops.tensor_array_scatter(ops.tensor_array(4, jnp.int32), [3, 0, 1], [5, 6, 7])
    >>> ops.tensor_array_pack(array).tolist()
    [6, 7, 0, 5]
    """
    return handle.scatter(indices, _rows(handle, value))


@op("TensorArrayPack", kind="container", handle=_TYPED_HANDLE)
def tensor_array_pack(
    handle: TensorList, *, element_shape: ElementShape = None, size: int | None = None
) -> Any:
    """All elements of an array, stacked. Only a traced array of dynamic size needs `size`.

    >>> array = ops.tensor_array_write(ops.tensor_array(4, jnp.int32), 1, 9)
    >>> ops.tensor_array_pack(array).tolist()
    [0, 9, 0, 0]
    """
    return _array(handle).stack(element_shape, size=size)


@op("TensorArrayUnpack", kind="container", handle=_HANDLE, strings=("handle", "value"))
def tensor_array_unpack(handle: TensorList, value: TensorLike) -> TensorList:
    """The array with the rows of `value` as its first elements.

    >>> array = ops.tensor_array_unpack(ops.tensor_array(4, jnp.int32), [5, 6, 7])
    >>> ops.tensor_array_pack(array).tolist()
    [5, 6, 7, 0]
    """
    rows = _rows(handle, value)
    return handle.scatter(symbolic.arange(rows.shape[0]), rows)


@op("TensorArrayConcatV3", kind="container", handle=_TYPED_HANDLE)
def tensor_array_concat(
    handle: TensorList, *, element_shape_except0: ElementShape = None, size: int | None = None
) -> Any:
    """The elements joined along their first axis, as `value`, and their `lengths`."""
    rest = partial_shapes.parsed(element_shape_except0, "element_shape_except0")
    result = _array(handle).concat(None if rest is None else (-1, *rest), size=size)
    if size is None:
        return ConcatenatedArray(*result)
    return sizes.Padded(ConcatenatedArray(*result.value), result.count)


@op("TensorArraySplitV3", kind="container", handle=_HANDLE, strings=("handle", "value"))
def tensor_array_split(handle: TensorList, value: TensorLike, lengths: Sequence[int]) -> TensorList:
    """The array with consecutive parts of `value` as its elements. `lengths` is static."""
    return list_ops.with_parts(handle, _rows(handle, value), lengths)


@op("TensorArraySizeV3", kind="container", handle=_HANDLE)
def tensor_array_size(handle: TensorList) -> jax.Array:
    """How many elements an array has, written or not, as `int32`.

    >>> int(ops.tensor_array_size(ops.tensor_array(4, jnp.int32)))
    4
    """
    return list_ops.tensor_list_length(_array(handle))


@op("TensorArrayCloseV3", kind="container")
def tensor_array_close(handle: TensorList) -> TensorList:
    """An array without room, which refuses every read and write."""
    return tensor_array(0, _array(handle).dtype, element_shape=handle.element_shape)


@op("TensorArrayGradV3", kind="container", **_GRADIENT)
def tensor_array_grad(handle: TensorList) -> TensorList:
    """A new array of zeros like `handle`, in which writes add up: for a backward pass by hand.

    `jax.grad` has no need of it.
    """
    return tensor_array_grad_with_shape(handle, ())


@op("TensorArrayGradWithShape", kind="container", **_GRADIENT)
def tensor_array_grad_with_shape(handle: TensorList, shape_to_prepend: Sequence[int]) -> TensorList:
    """`tensor_array_grad`, with more axes in front of each element's own."""
    front, common = static.shape(shape_to_prepend, "shape_to_prepend"), _array(handle).common_shape
    static.dtype(handle.dtype, "the array's dtype", dtypes.NUMBER)
    if not front:
        return container.replaced(handle, elements=jnp.zeros_like(handle.elements), writes="add")
    if handle.elements.ndim > 1 and not partial_shapes.is_full(common):
        raise ValueError("the elements differ in their first size, which must stay the first")
    zeros = TensorList(
        None if common is None else front + common, handle.dtype, capacity=handle.capacity
    )
    return container.replaced(
        zeros, size=handle.size, failed=handle.failed, writes="add", is_fixed=handle.is_fixed
    )


def _array(handle: Any) -> TensorList:
    return container.operand(handle, "handle", TensorList)


def _rows(handle: Any, value: Any) -> Any:
    rows = tensor_list.as_elements(_array(handle), value, "value")
    convert.require_min_rank(rows, "value", 1)
    return rows
