"""A list of tensors of fixed capacity, behind both the list ops and the tensor-array ops."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike

from jaxops._src.array.creation import zeroed
from jaxops._src.base import convert, dtypes, programs, pytrees, sizes, static, symbolic
from jaxops._src.base.checks import require, require_in_range
from jaxops._src.base.convert import Tensor, TensorLike
from jaxops._src.base.declaration import op, outputs
from jaxops._src.base.sizes import Padded
from jaxops._src.base.tracing import (
    array_module,
    as_jax,
    evaluated_if_concrete,
    is_traced,
    on_host,
    shown,
)
from jaxops._src.state import container, list_buffer, partial_shapes
from jaxops._src.state.container import replaced
from jaxops._src.state.partial_shapes import PartialShape, described, is_full, merged, of_any_length

ElementShape: TypeAlias = Sequence[int | None] | int | None


@outputs
class PoppedElement(NamedTuple):
    """A list without its last element, and that element."""

    output_handle: TensorList
    tensor: jax.Array


@outputs
class ConcatenatedList(NamedTuple):
    """The rows of all elements, and how many each gave."""

    tensor: jax.Array
    lengths: jax.Array


@pytrees.pytree
@dataclasses.dataclass(frozen=True, init=False, repr=False, eq=False)
class TensorList(container.Fallible):
    """An empty list for up to `capacity` tensors: an immutable, differentiable pytree.

    Args:
        element_shape: The elements' shape, with `None` or -1 for a size, or in place of the whole,
            that the first element decides. If the first size is left open, elements may differ in
            it. The carry of a loop needs the full shape, or an element already in it.
        dtype: The elements' type; `bytes` for strings, which keep the list on the host.
        capacity: How many elements it can hold.

    Attributes:
        size: How many elements it holds. One that was never set reads as zeros.
        failed: Whether a traced op was refused. Such an op leaves the contents as they were.

    >>> squares = ops.state.TensorList([], jnp.int32, capacity=8)
    >>> squares, _ = jax.lax.scan(lambda xs, x: (xs.push(x * x), None), squares, jnp.arange(4))
    >>> squares, last = squares.pop()
    >>> squares, squares.stack()
    (TensorList(int32[], size=3, capacity=8, failed=False), Array([0, 1, 4], dtype=int32))
    """

    elements: Any
    lengths: jax.Array
    size: jax.Array
    failed: jax.Array
    element_shape: PartialShape = dataclasses.field(metadata=pytrees.STATIC)
    common_shape: PartialShape = dataclasses.field(metadata=pytrees.STATIC)
    # The rules of a tensor array: whether a write may "replace", comes "once" or does an "add",
    # whether the size is always the capacity, and whether the first element decides every size.
    writes: str = dataclasses.field(metadata=pytrees.STATIC)
    is_fixed: bool = dataclasses.field(metadata=pytrees.STATIC)
    is_uniform: bool = dataclasses.field(metadata=pytrees.STATIC)

    @op(kind="container")
    def __init__(self, element_shape: ElementShape, dtype: DTypeLike, *, capacity: int) -> None:
        shape = partial_shapes.parsed(element_shape, "element_shape")
        capacity, dtype = static.integer(capacity, "capacity", 0), container.element_type(dtype)
        room = (capacity, *shape) if shape and is_full(shape) else (capacity,)
        pytrees.filled(
            self,
            elements=np.full(room, b"", object)
            if dtype == dtypes.STRING
            else jnp.zeros(room, dtype),
            lengths=as_jax(np.full(capacity, -1, dtypes.index_dtype())),
            size=as_jax(np.zeros((), dtypes.index_dtype())),
            failed=as_jax(np.False_),
            element_shape=shape,
            common_shape=shape,
            writes="replace",
            is_fixed=False,
            is_uniform=False,
        )

    @property
    def capacity(self) -> int:
        """How many elements it can hold."""
        return self.lengths.shape[-1]

    @property
    def dtype(self) -> np.dtype:
        """The type of the elements."""
        return self.elements.dtype

    def __repr__(self) -> str:
        shape = described(self.common_shape)
        if not isinstance(self.size, jax.Array | np.ndarray):
            return f"TensorList({shape}, elements={self.elements!r})"
        counts = f"size={shown(self.size)}, capacity={self.capacity}"
        return f"TensorList({self.dtype}{shape}, {counts}, failed={shown(self.failed)})"

    @op(kind="container", strings=("self", "tensor"))
    def push(self, tensor: TensorLike) -> TensorList:
        """The list with one more element at its end.

        >>> ops.state.TensorList([], jnp.int32, capacity=4).push(5).push(6)
        TensorList(int32[], size=2, capacity=4, failed=False)
        """
        container.require_sound(self)
        message = f"the list is full, at its capacity of {self.capacity}"
        require(lambda size: size < self.capacity, message, self.size)
        values = as_elements(self, tensor, "tensor")[None]
        return written(self, on_host(self.size)[None], values, are_empty=True)

    @op(kind="container", strings=("self",))
    def pop(self, element_shape: ElementShape = None) -> PoppedElement:
        """The list without its last element, and that element: NaN where a traced call fails.

        >>> rest, last = ops.tensor_list_from_tensor([5, 6, 7], capacity=4).pop()
        >>> int(rest.size), int(last)
        (2, 7)
        """
        container.require_sound(self)
        _require_resizable(self)
        size = on_host(self.size)
        require(lambda size: size > 0, "the list is empty", size)
        shape = _shape_at(self, size[None] - 1, element_shape)
        elements, last = evaluated_if_concrete(list_buffer.popped, self.elements, size, empty=0)
        lengths, _ = evaluated_if_concrete(list_buffer.popped, self.lengths, size, empty=-1)
        if last.shape[1:] != shape:
            last = self.gather(size[None] - 1, shape)
        shorter = as_jax(size - (size > 0).astype(size.dtype))
        rest = container.changed(self, size > 0, elements=elements, lengths=lengths, size=shorter)
        return PoppedElement(rest, last[0])

    @op(kind="container", strings=("self",))
    def get(self, index: TensorLike, element_shape: ElementShape = None) -> jax.Array:
        """One element. If it was never set, it reads as zeros, and `element_shape` gives its shape.

        >>> int(ops.tensor_list_from_tensor([5, 6, 7], capacity=4).get(1))
        6
        """
        return self.gather(as_indices(index, "index", 0)[None], element_shape)[0]

    @op(kind="container", strings=("self", "item"))
    def set(self, index: TensorLike, item: TensorLike, *, resize: bool = False) -> TensorList:
        """The list with one element replaced. With `resize`, it grows to reach `index`.

        >>> items = ops.state.TensorList([], jnp.int32, capacity=4)
        >>> items.set(2, 9, resize=True).stack().tolist()
        [0, 0, 9]
        """
        container.require_sound(self)
        indices, values = as_indices(index, "index", 0)[None], as_elements(self, item, "item")[None]
        return written(self, indices, values, grows=static.flag(resize, "resize"))

    @op(kind="container", strings=("self",))
    def gather(self, indices: TensorLike, element_shape: ElementShape = None) -> jax.Array:
        """Some elements, stacked. They must have one shape.

        >>> ops.tensor_list_from_tensor([5, 6, 7], capacity=4).gather([2, 0, 2]).tolist()
        [7, 5, 7]
        """
        container.require_sound(self)
        indices = as_indices(indices, "indices", 1)
        require_in_range("index", indices, self.size)
        shape = _shape_at(self, indices, element_shape)
        places = programs.rounded_up(indices, self, fill=-1, width=math.prod(shape))
        values = list_buffer.gathered(self.elements, self.size, places, shape=shape)
        return programs.trimmed(values, indices.size)

    @op(kind="container", strings=("self", "tensor"))
    def scatter(self, indices: TensorLike, tensor: TensorLike) -> TensorList:
        """The list with the rows of `tensor` at `indices`, grown to reach them.

        Of the rows for a repeated index, the last stays.

        >>> items = ops.state.TensorList([], jnp.int32, capacity=4)
        >>> items.scatter([2, 0, 2], [5, 6, 7]).stack().tolist()
        [6, 0, 7]
        """
        container.require_sound(self)
        indices, values = as_indices(indices, "indices", 1), as_elements(self, tensor, "tensor")
        return written(self, indices, values)

    @op(kind="container", strings=("self",))
    def stack(self, element_shape: ElementShape = None, *, size: int | None = None) -> Any:
        """All elements along a new first axis; with `size`, a `Padded` of that many.

        >>> items = ops.tensor_list_from_tensor([5, 6, 7], capacity=4)
        >>> items.stack().tolist(), items.stack(size=4).value.tolist()
        ([5, 6, 7], [5, 6, 7, 0])
        """
        container.require_sound(self)
        size = sizes.optional_size(size)
        if size is None:
            return self.gather(np.arange(_known_size(self)), element_shape)
        sizes.require_room(self.size, size)
        places = np.arange(size)
        shape = _shape_at(self, places, element_shape)
        values = list_buffer.gathered(self.elements, size, places, shape=shape)
        return Padded(sizes.spoiled_if(self.size > size, values), self.size)

    @op(kind="container", strings=("self",))
    def concat(
        self,
        element_shape: ElementShape = None,
        leading_dims: TensorLike = (),
        *,
        size: int | None = None,
    ) -> Any:
        """All elements joined along their first axis, and their lengths: a `ConcatenatedList`.

        Args:
            element_shape: What is known of the elements' shape.
            leading_dims: The lengths of the elements, used for those that were never set.
            size: Pads the result to this many rows and the lengths to `capacity`, in a `Padded`.

        >>> joined = ops.tensor_list_split(np.arange(5), None, [2, 3]).concat()
        >>> joined.tensor.tolist(), joined.lengths.tolist()
        ([0, 1, 2, 3, 4], [2, 3])
        """
        container.require_sound(self)
        size, given = sizes.optional_size(size), as_indices(leading_dims, "leading_dims", 1)
        require(lambda given: given >= 0, "leading_dims must be at least 0, got {}", given)
        hint = partial_shapes.parsed(element_shape, "element_shape")
        shape = merged(self.common_shape, of_any_length(hint), "the elements")
        if shape == ():
            raise ValueError("the elements are scalars, which have no axis to join; stack them")
        _require_known(shape and shape[1:])
        declared = hint[0] if hint and shape[0] == -1 else shape[0]
        lengths = evaluated_if_concrete(
            list_buffer.lengths_in_use, self.lengths, self.size, given, declared
        )
        message = "element {} was never set, and its length is unknown"
        require(lambda _, length: length >= 0, message, np.arange(self.capacity), lengths)
        elements, total = self.elements, on_host(lengths).sum()
        if is_blank(self):
            elements = list_buffer.fitted(elements, (1, *shape[1:]))
        if size is not None:
            sizes.require_room(total, size)
            values, total = list_buffer.concatenated(elements, lengths, count=size)
            return Padded(ConcatenatedList(values, lengths), total)
        count = _known_size(self)
        if is_full(self.common_shape) and not len(given):
            values = programs.reshaped(
                programs.trimmed(elements, count), (count * shape[0], *shape[1:])
            )
        else:
            total = sizes.known_count(total)
            room = programs.rounded(total, self, width=math.prod(shape[1:]))
            values = programs.trimmed(
                list_buffer.concatenated(elements, lengths, count=room)[0], total
            )
        return ConcatenatedList(values, as_jax(sizes.resized(lengths, count, 0)))

    @op(kind="container", strings=("self",))
    def resize(self, size: TensorLike) -> TensorList:
        """The list cut to `size` elements, or filled up with ones that are not set.

        >>> items = ops.tensor_list_from_tensor([5, 6, 7], capacity=4)
        >>> items.resize(1).resize(3).stack().tolist()  # What was cut off does not come back.
        [5, 0, 0]
        """
        container.require_sound(self)
        _require_resizable(self)
        size = as_indices(size, "size", 0)
        message = f"size must be from 0 to the capacity of {self.capacity}, got {{}}"
        require(lambda size: (size >= 0) & (size <= self.capacity), message, size)
        succeeds = (size >= 0) & (size <= self.capacity)
        size = as_jax(array_module(size, self.size).where(succeeds, size, self.size))
        elements = evaluated_if_concrete(list_buffer.cut, self.elements, size, empty=0)
        lengths = evaluated_if_concrete(list_buffer.cut, self.lengths, size, empty=-1)
        return container.changed(self, succeeds, elements=elements, lengths=lengths, size=size)

    @op(kind="container", strings=("self",))
    def with_capacity(self, capacity: int) -> TensorList:
        """The same elements, with room for `capacity`.

        >>> ops.state.TensorList([], jnp.int32, capacity=4).push(5).with_capacity(8)
        TensorList(int32[], size=1, capacity=8, failed=False)
        """
        container.require_sound(self)
        _require_resizable(self)
        capacity = static.integer(capacity, "capacity", 0)
        message = f"a capacity of {capacity} cannot hold {{}} elements"
        require(lambda size: size <= capacity, message, self.size)
        if capacity < self.capacity and is_traced(self.size):
            raise ValueError("the size is traced, so a smaller capacity might lose elements")
        elements = as_jax(sizes.resized(self.elements, capacity, 0))
        lengths = as_jax(sizes.resized(self.lengths, capacity, -1))
        return replaced(self, elements=elements, lengths=lengths)

    @op(kind="container", strings=("self", "other"))
    def extend(self, other: TensorList) -> TensorList:
        """The elements of both lists, in one with the sum of their capacities.

        >>> items = ops.tensor_list_from_tensor([5, 6, 7], [], capacity=4)
        >>> items.extend(items)
        TensorList(int32[], size=6, capacity=8, failed=False)
        """
        container.require_sound(self)
        _require_resizable(self)
        convert.require_same_dtype(list=self, other=container.operand(other, "other", TensorList))
        merged(self.element_shape, other.element_shape, "the other list's elements")
        common = self.common_shape if is_blank(other) else _common_shape(self, other.common_shape)
        return container.changed(
            self,
            ~other.failed,
            elements=list_buffer.joined(self.elements, self.size, other.elements),
            lengths=evaluated_if_concrete(
                list_buffer.joined, self.lengths, self.size, other.lengths
            ),
            size=as_jax(on_host(self.size) + on_host(other.size)),
            common_shape=common,
        )


@zeroed.register
def _zeroed(items: TensorList) -> TensorList:
    return replaced(items, elements=jnp.zeros_like(items.elements))


def as_elements(items: TensorList, value: Any, name: str) -> Tensor:
    values = convert.tensor(value, name, hint=items.dtype)
    convert.require_same_dtype(list=items, **{name: values})
    return values


def as_indices(value: Any, name: str, rank: int) -> Any:
    indices = convert.tensor(value, name, dtypes.INTEGER, rank=rank)
    return on_host(indices).astype(dtypes.index_dtype())


def written(
    items: TensorList,
    indices: Tensor,
    values: Tensor,
    lengths: np.ndarray | None = None,
    *,
    grows: bool = True,
    are_empty: bool = False,
) -> TensorList:
    """`items` with `values` at `indices`: all of them or none. With `lengths`, they are padded."""
    if values.shape[:1] != indices.shape:
        raise ValueError(f"expected {indices.size} rows, one for each index, got {values.shape}")
    shape: PartialShape = values.shape[1:]
    if lengths is None:
        xp = jnp if symbolic.holds(values.shape) else np
        lengths = xp.full(indices.shape, shape[0] if shape else 0, dtypes.index_dtype())
    elif len(set(lengths.tolist())) != 1:
        shape = of_any_length(shape)
        for length in set(lengths.tolist()):
            merged(items.element_shape, (length, *values.shape[2:]), "each element")
    common = _common_shape(items, shape)
    if grows and items.writes != "add":
        message = f"index {{}} is out of range for a capacity of {items.capacity}"
        require(lambda index: (index >= 0) & (index < items.capacity), message, indices)
    else:
        require_in_range("index", indices, items.size)
        is_held = indices < on_host(items.size)
        indices = array_module(is_held).where(is_held, indices, -1)
    if not (indices.size or is_full(shape)):
        return items
    count = indices.size
    room = programs.rounded(count, items, values, width=math.prod(values.shape[1:]))
    indices, lengths = programs.padded(indices, room, -1), programs.padded(lengths, room)
    held, size, slots, allows, succeeds = evaluated_if_concrete(
        list_buffer.claimed, items.lengths, items.size, indices, lengths, count, writes=items.writes
    )
    if items.writes != "replace":
        fault = "is written twice" if items.writes == "once" else "has another length"
        require(lambda _, allows: allows, "element {} " + fault, indices, allows)
    writes = "once" if are_empty else items.writes
    return container.changed(
        items,
        on_host(succeeds),
        elements=list_buffer.written(
            items.elements, slots, programs.padded(values, room), writes=writes
        ),
        lengths=held,
        size=size,
        common_shape=common,
    )


def is_blank(items: TensorList) -> bool:
    """Whether the slots still lack a shape, for want of a first element."""
    return items.elements.ndim == 1 and items.common_shape != ()


def _common_shape(items: TensorList, new: PartialShape) -> PartialShape:
    """What all elements share once some of the shape `new` have joined them."""
    merged(items.element_shape, new, "each element")
    if items.is_uniform and not is_full(new):
        raise ValueError("the elements must have identical shapes, but differ in length")
    if is_blank(items) or new == items.common_shape:
        return new
    allowed = items.common_shape if items.is_uniform else of_any_length(items.common_shape)
    merged(allowed, new, "each element")
    return allowed


def _shape_at(items: TensorList, indices: Any, element_shape: ElementShape) -> tuple[int, ...]:
    """The one shape of the elements at `indices`. If none is set, the other elements may tell."""
    hint = partial_shapes.parsed(element_shape, "element_shape")
    shape = merged(hint, items.element_shape, "the elements")
    is_settled = is_full(items.common_shape)
    if is_blank(items) or (is_settled and partial_shapes.agree(shape, items.common_shape)):
        return _require_known(merged(shape, items.common_shape, "the elements"))
    shape = merged(shape, of_any_length(items.common_shape), "the elements")
    if is_traced(indices, items.lengths):
        merged(shape, items.common_shape, "the elements")
        raise ValueError("the elements differ in length, so the list and indices cannot be traced")
    lengths, indices = np.asarray(items.lengths), np.asarray(indices)
    for candidates in (lengths[indices[indices < len(lengths)]], lengths):
        for length in np.unique(candidates[candidates >= 0]).tolist():
            shape = merged(shape, (length, *shape[1:]), "the elements")
        if is_full(shape):
            break
    return _require_known(shape)


def _require_known(shape: Any) -> tuple[int, ...]:
    if not is_full(shape):
        raise ValueError("no element that is set shows the shape; give a full element_shape")
    return shape


def _known_size(items: TensorList) -> int:
    return items.capacity if items.is_fixed else sizes.known_count(items.size)


def _require_resizable(items: TensorList) -> None:
    if items.is_fixed:
        raise ValueError("this tensor array keeps its size; make it with dynamic_size=True")
