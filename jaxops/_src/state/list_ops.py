"""TensorFlow's list ops, as names for what a `TensorList` does."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.typing import DTypeLike

from jaxops._src.base import convert, dtypes, raw, sizes, static, symbolic
from jaxops._src.base.checks import require
from jaxops._src.base.convert import TensorLike
from jaxops._src.base.declaration import op
from jaxops._src.base.tracing import array_module, as_jax, on_host
from jaxops._src.state import container, list_buffer, tensor_list
from jaxops._src.state.tensor_list import ElementShape, PoppedElement, TensorList


def _typed(name: str) -> raw.Source:
    def checked(lists: Any, dtype: Any) -> Any:
        for items in lists if isinstance(lists, list | tuple) else [lists]:
            container.with_dtype(name).build(items, dtype)
        return lists

    return raw.keywords(name, "element_dtype", build=checked)


_INPUT = _typed("input_handle")


@op("EmptyTensorList", kind="container", dtype="element_dtype")
def empty_tensor_list(
    element_shape: ElementShape,
    max_num_elements: int,
    dtype: DTypeLike,
    *,
    capacity: int | None = None,
) -> TensorList:
    """An empty `TensorList`. Where `max_num_elements` is -1, for no limit, `capacity` is needed.

    >>> items = ops.empty_tensor_list([2], 4, jnp.float32)
    >>> items = ops.tensor_list_push_back(items, [1.0, 2.0])
    >>> ops.tensor_list_stack(items)
    Array([[1., 2.]], dtype=float32)
    """
    limit = static.integer(max_num_elements, "max_num_elements", -1)
    if capacity is None and limit == -1:
        raise ValueError("a list without max_num_elements needs capacity=")
    if capacity is not None and limit not in (-1, capacity):
        raise ValueError(f"capacity={capacity} differs from max_num_elements={limit}")
    return TensorList(element_shape, dtype, capacity=limit if capacity is None else capacity)


@op("TensorListReserve", kind="container", dtype="element_dtype")
def tensor_list_reserve(
    element_shape: ElementShape,
    num_elements: TensorLike,
    dtype: DTypeLike,
    *,
    capacity: int | None = None,
) -> TensorList:
    """A list of elements that are not set yet, and read as zeros.

    Here and in the other ops that make a list, `capacity` is by default just what it needs, and
    must be given where that is traced.

    >>> ops.tensor_list_reserve([], 4, jnp.int32).stack().tolist()
    [0, 0, 0, 0]
    """
    count = tensor_list.as_indices(num_elements, "num_elements", 0)
    require(lambda count: count >= 0, "num_elements must be at least 0, got {}", count)
    return TensorList(element_shape, dtype, capacity=_room(count, capacity)).resize(count)


@op("TensorListFromTensor", kind="container", strings=("tensor",))
def tensor_list_from_tensor(
    tensor: TensorLike, element_shape: ElementShape = None, *, capacity: int | None = None
) -> TensorList:
    """A list of the rows of `tensor`.

    >>> ops.tensor_list_from_tensor([5, 6, 7], [], capacity=4)
    TensorList(int32[], size=3, capacity=4, failed=False)
    """
    rows = _rows(tensor, "tensor")
    return tensor_list_scatter(
        rows, symbolic.arange(rows.shape[0]), element_shape, capacity=capacity
    )


@op("TensorListScatter", kind="container")
def tensor_list_scatter(
    tensor: TensorLike,
    indices: TensorLike,
    element_shape: ElementShape = None,
    *,
    capacity: int | None = None,
) -> TensorList:
    """A list with the rows of `tensor` at `indices`, just long enough to hold them.

    >>> ops.tensor_list_scatter([5, 6, 7], [3, 0, 1]).stack().tolist()
    [6, 7, 0, 5]
    """
    return tensor_list_scatter_v2(tensor, indices, element_shape, capacity=capacity)


@op("TensorListScatterV2", kind="container", strings=("tensor",))
def tensor_list_scatter_v2(
    tensor: TensorLike,
    indices: TensorLike,
    element_shape: ElementShape = None,
    num_elements: int = -1,
    *,
    capacity: int | None = None,
) -> TensorList:
    """`tensor_list_scatter` into a list of `num_elements`, unless that is -1."""
    rows, places = _rows(tensor, "tensor"), tensor_list.as_indices(indices, "indices", 1)
    count = static.integer(num_elements, "num_elements", -1)
    needed = places.max(initial=-1) + 1 if count == -1 else count
    items = TensorList(element_shape, rows.dtype, capacity=_room(needed, capacity))
    items = items.resize(max(count, 0))
    return tensor_list.written(items, places, rows, grows=count == -1)


@op("TensorListSplit", kind="container", strings=("tensor",))
def tensor_list_split(
    tensor: TensorLike,
    element_shape: ElementShape,
    lengths: Sequence[int],
    *,
    capacity: int | None = None,
) -> TensorList:
    """A list of consecutive parts of `tensor`, whose `lengths` are static and may differ.

    >>> parts = ops.tensor_list_split(jnp.arange(5), None, [2, 3])
    >>> ops.tensor_list_get_item(parts, 1)
    Array([2, 3, 4], dtype=int32)
    """
    rows, count = _rows(tensor, "tensor"), len(static.integers(lengths, "lengths"))
    items = TensorList(element_shape, rows.dtype, capacity=_room(count, capacity))
    return with_parts(items, rows, lengths)


@op("TensorListPushBack", kind="container")
def tensor_list_push_back(input_handle: TensorList, tensor: TensorLike) -> TensorList:
    """The list with one more element at its end.

    >>> items = ops.tensor_list_from_tensor([5, 6, 7], capacity=4)
    >>> ops.tensor_list_push_back(items, 8).stack().tolist()
    [5, 6, 7, 8]
    """
    return _input(input_handle).push(tensor)


@op("TensorListPushBackBatch", kind="container", strings=("input_handles", "tensor"))
def tensor_list_push_back_batch(
    input_handles: Sequence[TensorList], tensor: TensorLike
) -> list[TensorList]:
    """Pushes each row of `tensor` onto its own list."""
    lists = _several(input_handles, "input_handles")
    rows = _rows(tensor, "tensor", lists[0].dtype if lists else None)
    if len(rows) != len(lists):
        raise ValueError(f"expected {len(lists)} rows, one for each list, got {rows.shape}")
    return [items.push(rows[index]) for index, items in enumerate(lists)]


@op("TensorListPopBack", kind="container", input_handle=_INPUT)
def tensor_list_pop_back(
    input_handle: TensorList, element_shape: ElementShape = None
) -> PoppedElement:
    """The list without its last element, and that element.

    Here and in the other reads, `element_shape` is checked, and gives an element that was never
    set its shape.

    >>> rest, last = ops.tensor_list_pop_back(ops.tensor_list_from_tensor([5, 6, 7], capacity=4))
    >>> int(rest.size), int(last)
    (2, 7)
    """
    return _input(input_handle).pop(element_shape)


@op("TensorListGetItem", kind="container", input_handle=_INPUT)
def tensor_list_get_item(
    input_handle: TensorList, index: TensorLike, element_shape: ElementShape = None
) -> jax.Array:
    """One element of a list.

    >>> int(ops.tensor_list_get_item(ops.tensor_list_from_tensor([5, 6, 7], capacity=4), 1))
    6
    """
    return _input(input_handle).get(index, element_shape)


@op("TensorListSetItem", kind="container")
def tensor_list_set_item(
    input_handle: TensorList,
    index: TensorLike,
    item: TensorLike,
    *,
    resize_if_index_out_of_bounds: bool = False,
) -> TensorList:
    """The list with one element replaced.

    >>> items = ops.tensor_list_from_tensor([5, 6, 7], capacity=4)
    >>> ops.tensor_list_set_item(items, 1, 9).stack().tolist()
    [5, 9, 7]
    """
    resize = static.flag(resize_if_index_out_of_bounds, "resize_if_index_out_of_bounds")
    return _input(input_handle).set(index, item, resize=resize)


@op("TensorListGather", kind="container", input_handle=_INPUT)
def tensor_list_gather(
    input_handle: TensorList, indices: TensorLike, element_shape: ElementShape = None
) -> jax.Array:
    """Some elements of a list, stacked.

    >>> items = ops.tensor_list_from_tensor([5, 6, 7], capacity=4)
    >>> ops.tensor_list_gather(items, [2, 0, 2]).tolist()
    [7, 5, 7]
    """
    return _input(input_handle).gather(indices, element_shape)


@op("TensorListScatterIntoExistingList", kind="container")
def tensor_list_scatter_into_existing_list(
    input_handle: TensorList, tensor: TensorLike, indices: TensorLike
) -> TensorList:
    """The list with the rows of `tensor` at `indices`, grown to reach them. The last row stays."""
    return _input(input_handle).scatter(indices, tensor)


@op("TensorListStack", kind="container", input_handle=_INPUT)
def tensor_list_stack(
    input_handle: TensorList,
    element_shape: ElementShape = None,
    *,
    num_elements: int = -1,
    size: int | None = None,
) -> Any:
    """All elements of a list along a new first axis.

    Where their number is traced, give either `num_elements`, which it must equal or the result is
    NaN, or `size` for a `Padded` result.

    >>> items = ops.tensor_list_from_tensor([5, 6, 7], capacity=4)
    >>> ops.tensor_list_stack(items, size=4)
    Padded(value=Array([5, 6, 7, 0], dtype=int32), count=Array(3, dtype=int32))
    """
    items, count = _input(input_handle), static.integer(num_elements, "num_elements", -1)
    if count != -1:
        require(lambda held: held == count, f"expected {count} elements, got {{}}", items.size)
        if size is not None:
            raise ValueError("give num_elements or size, not both")
        return items.gather(_first_places(count, on_host(items.size) == count), element_shape)
    return items.stack(element_shape, size=size)


@op("TensorListConcat", kind="container", input_handle=_INPUT)
def tensor_list_concat(
    input_handle: TensorList, *, element_shape: ElementShape = None, size: int | None = None
) -> Any:
    """The elements joined along their first axis, as `tensor`, and their `lengths`.

    >>> joined = ops.tensor_list_concat(ops.tensor_list_split(np.arange(5), None, [2, 3]))
    >>> joined.tensor.tolist(), joined.lengths.tolist()
    ([0, 1, 2, 3, 4], [2, 3])
    """
    return _input(input_handle).concat(element_shape, size=size)


@op("TensorListConcatV2", kind="container", input_handle=_INPUT)
def tensor_list_concat_v2(
    input_handle: TensorList,
    element_shape: ElementShape = None,
    leading_dims: TensorLike = (),
    *,
    size: int | None = None,
) -> Any:
    """`tensor_list_concat`, where `leading_dims` has the lengths of elements that are not set."""
    return _input(input_handle).concat(element_shape, leading_dims, size=size)


@op("TensorListConcatLists", kind="container", input_a=_typed("input_a"))
def tensor_list_concat_lists(
    input_a: TensorList | Sequence[TensorList], input_b: TensorList | Sequence[TensorList]
) -> Any:
    """The elements of two lists in one, with the sum of their capacities; or so for each pair."""
    if not isinstance(input_a, list | tuple):
        first = container.operand(input_a, "input_a", TensorList)
        return first.extend(container.operand(input_b, "input_b", TensorList))
    firsts, seconds = _several(input_a, "input_a"), _several(input_b, "input_b")
    if len(firsts) != len(seconds):
        raise ValueError(f"expected pairs of lists, got {len(firsts)} and {len(seconds)}")
    return list(map(TensorList.extend, firsts, seconds))


@op("TensorListResize", kind="container")
def tensor_list_resize(input_handle: TensorList, size: TensorLike) -> TensorList:
    """The list cut to `size` elements, or filled up with ones that are not set.

    >>> items = ops.tensor_list_from_tensor([5, 6, 7], capacity=4)
    >>> ops.tensor_list_resize(items, 4).stack().tolist()
    [5, 6, 7, 0]
    """
    return _input(input_handle).resize(size)


@op("TensorListLength", kind="container")
def tensor_list_length(input_handle: TensorList) -> jax.Array:
    """How many elements a list holds, as `int32`.

    >>> int(ops.tensor_list_length(ops.tensor_list_from_tensor([5, 6, 7], capacity=4)))
    3
    """
    return as_jax(on_host(_input(input_handle).size).astype(np.int32))


@op("TensorListElementShape", kind="container", dtype="shape_type")
def tensor_list_element_shape(
    input_handle: TensorList, *, dtype: DTypeLike = np.int32
) -> np.ndarray:
    """The `element_shape` that a list was made with, in NumPy: -1 for an open size or rank.

    >>> ops.tensor_list_element_shape(ops.state.TensorList([None, 3], jnp.int32, capacity=4))
    array([-1,  3], dtype=int32)
    """
    shape, dtype = _input(input_handle).element_shape, static.dtype(dtype, "dtype", dtypes.INDEX)
    return np.array(-1 if shape is None else shape, dtypes.on_device(dtype))


def with_parts(items: TensorList, rows: Any, lengths: Sequence[int]) -> TensorList:
    """`items` with consecutive parts of `rows` as its elements, of which it must not have more."""
    counts = np.array(static.integers(lengths, "lengths", 0), dtypes.index_dtype())
    if counts.sum() != len(rows):
        raise ValueError(f"lengths add up to {counts.sum()}, but there are {len(rows)} rows")
    parts = list_buffer.parted(rows, counts, longest=int(counts.max(initial=0)))
    message = f"{len(counts)} lengths are too few for {{}} elements"
    require(lambda size: size <= len(counts), message, items.size)
    places = _first_places(len(counts), on_host(items.size) <= len(counts))
    return tensor_list.written(items, places, parts, counts)


def _first_places(count: int, is_allowed: Any) -> Any:
    """The indices up to `count`, or -1 for each, which no read or write accepts."""
    places = np.arange(count, dtype=dtypes.index_dtype())
    return array_module(is_allowed).where(is_allowed, places, -1)


def _input(handle: Any) -> TensorList:
    return container.operand(handle, "input_handle", TensorList)


def _several(lists: Any, name: str) -> list[TensorList]:
    if not isinstance(lists, list | tuple):
        raise TypeError(f"{name} must be a sequence of lists, got {type(lists).__name__}")
    return [container.operand(items, f"each of {name}", TensorList) for items in lists]


def _rows(tensor: Any, name: str, hint: Any = None) -> Any:
    rows = convert.tensor(tensor, name, hint=hint)
    convert.require_min_rank(rows, name, 1)
    return rows


def _room(needed: Any, capacity: int | None) -> int:
    return max(sizes.known_count(needed, "capacity"), 0) if capacity is None else capacity
