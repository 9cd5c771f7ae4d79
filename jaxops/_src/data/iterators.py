"""TensorFlow's iterator ops, over any Python iterable. There is no data-set engine behind them."""

from __future__ import annotations

import copy
import json
import uuid
import weakref
from collections.abc import Iterable, Sequence
from typing import Any, Self

import jax
import numpy as np
from jax.typing import DTypeLike

from jaxops._src.base import convert, host, raw, static
from jaxops._src.base.declaration import alias, op, version
from jaxops._src.base.errors import current_op
from jaxops._src.data.copies import copied
from jaxops._src.io.reader import Reader
from jaxops._src.io.stepping import require_untraced_step
from jaxops._src.state import container
from jaxops._src.state.optionals import Optional, optional_from_value, optional_none

Types = Sequence[DTypeLike] | None
Shapes = Sequence[Sequence[int | None] | None] | None

STATE_VERSION = 1

_END = object()
_BY_HANDLE: weakref.WeakValueDictionary[bytes, Iterator] = weakref.WeakValueDictionary()


class Iterator:
    """A Python iterator that checks its elements and can be resumed: see `anonymous_iterator`.

    >>> numbers = ops.data.make_iterator([5, 6, 7])
    >>> next(numbers), list(numbers)
    (5, [6, 7])
    """

    def __init__(self, output_types: Types, output_shapes: Shapes) -> None:
        self._types, self._shapes = copied(output_types), copied(output_shapes)
        self._handle = uuid.uuid4().hex.encode()
        self._source: Any = None

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        require_untraced_step("Iterator")
        element = copied(next(self._started()))
        _require_layout(element, self._types, self._shapes)
        return element

    def _started(self) -> Any:
        if self._source is None:
            raise ValueError("the iterator has no data set yet; call make_iterator")
        return self._source


class _Indexed:
    """The items of a sequence, with the methods by which Grain's iterators are resumed."""

    def __init__(self, items: Any) -> None:
        self._items, self._next = items, 0

    def __next__(self) -> Any:
        if self._next >= len(self._items):
            raise StopIteration
        self._next += 1
        return self._items[self._next - 1]

    def get_state(self) -> dict[str, int]:
        return {"next": self._next, "length": len(self._items)}

    def set_state(self, state: Any) -> None:
        length = len(self._items)
        if not isinstance(state, dict) or state.get("length") != length:
            raise ValueError(f"expected a place among {length} items, got {state}")
        self._next = static.integer(state.get("next"), "the place", 0, length)


@op("AnonymousIterator", kind="host")
def anonymous_iterator(output_types: Types = None, output_shapes: Shapes = None) -> Iterator:
    """An iterator without data, which `make_iterator` gives it.

    Each element is checked against any types and shapes that are given, one for each of its leaves.

    >>> pairs = ops.data.anonymous_iterator([np.int32], [(2,)])
    >>> next(ops.data.make_iterator([np.int32([1, 2])], pairs))
    array([1, 2], dtype=int32)
    """
    counts = {len(given) for given in (output_types, output_shapes) if given is not None}
    if len(counts) > 1:
        raise ValueError(f"expected a shape for each type, got {output_types} and {output_shapes}")
    return Iterator(output_types, output_shapes)


@op("MakeIterator", kind="host", effect=True)
def make_iterator(dataset: Iterable[Any], iterator: Iterator | None = None) -> Iterator:
    """Starts `iterator`, or a new one, at the beginning of any iterable.

    A reader is copied. So are the NumPy arrays of each element, and a data set that is a list, a
    tuple or an array in memory: writing to them later changes nothing.

    >>> numbers = ops.data.make_iterator([5, 6, 7])
    >>> next(numbers), (state := ops.data.serialize_iterator(numbers)).shape, list(numbers)
    (5, (), [6, 7])
    >>> ops.data.deserialize_iterator(numbers, state)
    >>> ops.data.iterator_get_next(numbers)
    6
    """
    iterator = anonymous_iterator() if iterator is None else _iterator(iterator, "iterator")
    if isinstance(dataset, Sequence | np.ndarray | jax.Array):
        iterator._source = _Indexed(copied(dataset, except_on_disk=True))
    else:
        iterator._source = copy.copy(dataset) if isinstance(dataset, Reader) else iter(dataset)
    return iterator


def _as_components(element: Any) -> tuple[Any, ...]:
    return ([host.array(part, "each component") for part in _components(element)],)


_RAW_COMPONENTS = raw.Returns(("components",), _as_components)


@version("IteratorGetNextSync", returns=_RAW_COMPONENTS)
@op("IteratorGetNext", kind="host", effect=True, returns=_RAW_COMPONENTS)
def iterator_get_next(
    iterator: Iterator, output_types: Types = None, output_shapes: Shapes = None
) -> Any:
    """The next element as its source gives it. After the last one it raises `EOFError`.

    >>> numbers = ops.data.make_iterator([5])
    >>> ops.data.iterator_get_next(numbers)
    5
    >>> ops.data.iterator_get_next(numbers)
    Traceback (most recent call last):
    EOFError: iterator_get_next: the iterator has no more elements
    """
    if (element := _next(iterator, output_types, output_shapes)) is _END:
        raise EOFError(f"{current_op().label}: the iterator has no more elements")
    return element


iterator_get_next_sync = alias(iterator_get_next, "iterator_get_next_sync")


@op("IteratorGetNextAsOptional", kind="host", effect=True)
def iterator_get_next_as_optional(
    iterator: Iterator, output_types: Types = None, output_shapes: Shapes = None
) -> Optional:
    """An optional with the leaves of the next element, or after the last one, with nothing.

    >>> numbers = ops.data.make_iterator([5])
    >>> [bool(ops.data.iterator_get_next_as_optional(numbers).has_value) for _ in range(2)]
    [True, False]
    """
    element = _next(iterator, output_types, output_shapes)
    return optional_none() if element is _END else optional_from_value(_components(element))


@op("SerializeIterator", kind="host", inert=("external_state_policy",))
def serialize_iterator(resource_handle: Iterator) -> np.ndarray:
    """An iterator's position as a string, which can go into a checkpoint.

    Its source must be a sequence, a reader, or have Grain's `get_state` and `set_state`.

    >>> numbers = ops.data.make_iterator([5, 6])
    >>> start = ops.data.serialize_iterator(numbers)
    >>> list(numbers)
    [5, 6]
    >>> ops.data.deserialize_iterator(numbers, start)
    >>> next(numbers)
    5
    """
    source = _resumable(resource_handle)
    state = source.serialize_state() if isinstance(source, Reader) else source.get_state()
    # Latin-1 maps each byte to one character, which JSON can hold.
    held = {"bytes": state.decode("latin-1")} if isinstance(state, bytes) else {"state": state}
    return np.array(json.dumps({"version": STATE_VERSION, **held}).encode(), object)


@op("DeserializeIterator", kind="host", effect=True)
def deserialize_iterator(resource_handle: Iterator, serialized: Any) -> None:
    """Moves an iterator to a saved position. `make_iterator` must have given it the same data.

    >>> old, new = ops.data.make_iterator([5, 6, 7]), ops.data.make_iterator([5, 6, 7])
    >>> next(old)
    5
    >>> ops.data.deserialize_iterator(new, ops.data.serialize_iterator(old))
    >>> list(new)
    [6, 7]
    """
    source, text = _resumable(resource_handle), host.string(serialized, "serialized")
    try:
        saved = json.loads(text)
        state = saved["bytes"].encode("latin-1") if "bytes" in saved else saved["state"]
        found = saved["version"]
    except (AttributeError, KeyError, TypeError, ValueError):
        raise ValueError(f"expected an iterator's state, got {text[:40]!r}") from None
    if found != STATE_VERSION:
        raise ValueError(f"expected a state of version {STATE_VERSION}, got {found!r}")
    (source.restore_state if isinstance(source, Reader) else source.set_state)(state)


@op("IteratorToStringHandle", kind="host")
def iterator_to_string_handle(resource_handle: Iterator) -> np.ndarray:
    """A string that stands for an iterator in this process, for as long as the iterator lives.

    >>> numbers = ops.data.make_iterator([5, 6])
    >>> ops.data.iterator_from_string_handle(ops.data.iterator_to_string_handle(numbers)) is numbers
    True
    """
    handle = _iterator(resource_handle, "resource_handle")._handle
    _BY_HANDLE[handle] = resource_handle
    return np.array(handle, object)


@op(kind="host")
def iterator_from_string_handle(string_handle: Any) -> Iterator:
    """The iterator for which `iterator_to_string_handle` gave this string.

    >>> numbers = ops.data.make_iterator([5, 6])
    >>> handle = ops.data.iterator_to_string_handle(numbers)
    >>> next(ops.data.iterator_from_string_handle(handle)), next(numbers)
    (5, 6)
    """
    if (iterator := _BY_HANDLE.get(host.string(string_handle, "string_handle"))) is None:
        raise ValueError(f"no iterator of this process has the handle {string_handle!r}")
    return iterator


def _iterator(value: Any, name: str) -> Iterator:
    return container.operand(value, name, Iterator)


def _next(iterator: Any, types: Types, shapes: Shapes) -> Any:
    if (element := next(_iterator(iterator, "iterator"), _END)) is not _END:
        _require_layout(element, types, shapes)
    return element


def _resumable(iterator: Any) -> Any:
    source = _iterator(iterator, "resource_handle")._started()
    if not (isinstance(source, Reader) or hasattr(source, "set_state")):
        raise TypeError(f"a {type(source).__name__} cannot be resumed: it has no set_state")
    return source


def _components(element: Any) -> list[Any]:
    """A list of Python numbers or strings is one tensor; tuples and dicts hold several."""

    def is_tensor(node: Any) -> bool:
        return isinstance(node, list) and not convert.has_dtype(node)

    return jax.tree.leaves(element, is_tensor)


def _require_layout(element: Any, types: Types, shapes: Shapes) -> None:
    if types is None and shapes is None:
        return
    parts = _components(element)
    for name, given in (("output_types", types), ("output_shapes", shapes)):
        if given is not None and len(given) != len(parts):
            raise ValueError(f"{name} has {len(given)} entries, for {len(parts)} components")
    for index, part in enumerate(parts):
        name = f"component {index}"
        array = part if isinstance(part, jax.Array) else host.array(part, name)
        convert.require_shape(array, name, None if shapes is None else shapes[index])
        wanted = array.dtype if types is None else container.element_type(types[index])
        # A Python number has no width of its own.
        is_alike = not convert.has_dtype(part) and array.dtype.kind == wanted.kind
        if not is_alike and container.element_type(array.dtype) != container.element_type(wanted):
            raise TypeError(f"{name} must be {wanted}, got {array.dtype}")
