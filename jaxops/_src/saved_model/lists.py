"""A graph's lists have no capacity, and a `TensorList` has one.

A list that was made with its size is marked as fixed, so that the size stays known in a compiled
loop. One that grows gets more room before each write, for which its size must be concrete.
"""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxops._src.base import static
from jaxops._src.base.tracing import as_jax, is_traced
from jaxops._src.state.container import replaced
from jaxops._src.state.tensor_list import TensorList, is_blank

_MADE_WHOLE = (
    "TensorListFromTensor",
    "TensorListReserve",
    "TensorListScatter",
    "TensorListScatterV2",
    "TensorListSplit",
)
_INDICES = {
    "TensorArrayScatterV3": "indices",
    "TensorArrayWriteV3": "index",
    "TensorListScatterIntoExistingList": "indices",
    "TensorListSetItem": "index",
}
_RESIZING = ("TensorListPopBack", "TensorListPushBack", "TensorListResize")


def with_room(op: str, arguments: dict[str, Any]) -> dict[str, Any]:
    """The arguments of a call, with room for what it adds to a list."""
    if op == "EmptyTensorList" and arguments["max_num_elements"] == -1:
        return arguments | {"capacity": 0}
    if op == "TensorArrayV3" and arguments.get("dynamic_size"):
        return arguments | {"capacity": static.integer(arguments["size"], "size")}
    if op == "TensorListConcatLists":
        return arguments | {"input_a": _resizable(arguments["input_a"])}
    name = "flow_in" if op.startswith("TensorArray") else "input_handle"
    if not isinstance(items := arguments.get(name), TensorList) or not _resizes(op, arguments):
        return arguments
    items = _resizable(items)
    if op in _INDICES:
        needed = max(static.integers(arguments[_INDICES[op]], "the index"), default=-1) + 1
    elif op == "TensorListResize":
        needed = static.integer(arguments["size"], "size")
    else:
        needed = static.integer(items.size, "the list's size") + (op == "TensorListPushBack")
    if needed > items.capacity:
        items = items.with_capacity(max(needed, 2 * items.capacity, 16))
    return arguments | {name: items}


def marked(op: str, result: Any) -> Any:
    return replaced(result, is_fixed=True) if op in _MADE_WHOLE else result


def has_blank_list(tree: Any) -> bool:
    return any(_is_list(each) and is_blank(each) for each in jax.tree.leaves(tree, _is_list))


def shaped_like(before: Any, after: Any) -> Any:
    """`before`, in which each list without an element has the shape that it has in `after`."""

    def shaped(old: Any, new: Any) -> Any:
        if not (_is_list(old) and _is_list(new) and is_blank(old) and old.capacity == new.capacity):
            return old
        elements = jnp.zeros(new.elements.shape, old.dtype)
        return replaced(old, elements=elements, common_shape=new.common_shape)

    return jax.tree.map(shaped, before, after, is_leaf=_is_list)


def _is_list(value: Any) -> bool:
    return isinstance(value, TensorList)


def _resizes(op: str, arguments: dict[str, Any]) -> bool:
    if op.startswith("TensorArray"):
        return op in _INDICES and not arguments["flow_in"].is_fixed
    if op == "TensorListSetItem":
        return arguments.get("resize_if_index_out_of_bounds", False)
    return op in _RESIZING or (op in _INDICES and not is_traced(arguments["indices"]))


def _resizable(items: Any) -> Any:
    if not (_is_list(items) and items.is_fixed):
        return items
    return replaced(items, is_fixed=False, size=as_jax(np.array(items.capacity, items.size.dtype)))
