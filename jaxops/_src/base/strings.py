"""Strings, which are NumPy object arrays of `bytes`, and the adapter for ops that move them."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaxops._src.base.routes import Arguments, Function, Route, routed
from jaxops._src.base.symbolic import Sizes
from jaxops._src.base.tracing import TracedArgumentError, is_traced

# No index or count has this type, so a result's arrays of it are the ones to turn back.
_CODE = np.dtype(np.uint32)


def holds_text(value: Any) -> bool:
    """Whether `value` is a string, or an array, container or list with strings in it."""
    if isinstance(value, (jax.Array, Sizes)):
        return False
    if isinstance(value, list | tuple):
        return any(map(holds_text, value))
    kind = getattr(getattr(value, "dtype", None), "kind", None)
    return isinstance(value, str | bytes) or kind in ("O", "S", "T", "U")


def as_text(value: Any, name: str) -> np.ndarray:
    """`value` as an object array of `bytes`. A `str` is encoded as UTF-8."""
    try:
        given = np.asarray(value, object)
    except jax.errors.TracerArrayConversionError:
        raise TypeError(f"{name} must hold strings, got a traced value") from None
    items = given.ravel().tolist()
    texts = as_bytes(items, name)
    return given.copy() if texts is items else np.fromiter(texts, object).reshape(given.shape)


def as_bytes(items: list[Any], name: str) -> list[bytes]:
    """`items` itself, if they are `bytes` already."""
    kind = str if items and type(items[0]) is str else bytes
    if operator.countOf(map(type, items), kind) == len(items):
        return items if kind is bytes else list(map(str.encode, items))
    items = [item.encode() if isinstance(item, str) else item for item in items]
    for item in items:
        if not isinstance(item, bytes):
            raise TypeError(f"{name} must hold strings, got {type(item).__name__}")
    return items


def through_codes(*parameters: str) -> Callable[[Function], Function]:
    """Lets a function take strings for `parameters`, whose elements it only moves or compares.

    It gets integer codes in the order of the strings. The empty string, which pads, is 0.
    """
    return lambda function: routed(function, route(parameters))


def route(parameters: tuple[str, ...]) -> Route:
    """What `through_codes` does."""
    return Route(parameters, holds_text, _with_codes)


def _with_codes(function: Callable[..., Any], operands: Arguments, others: Arguments) -> Any:
    if is_traced(*jax.tree.leaves((operands, others))):
        raise TracedArgumentError(
            "strings live on the host, so no argument beside them can be traced"
        )
    codes, table = _encoded({name: _normalized(value, name) for name, value in operands.items()})
    with jax.core.eval_context():
        result = function(**codes, **others)
    return jax.tree.map(lambda leaf: _decoded(leaf, table), result)


def _normalized(value: Any, name: str) -> Any:
    if isinstance(value, list | tuple) and not all(isinstance(v, str | bytes) for v in value):
        return [_normalized(item, name) for item in value]
    if not is_container(value):
        return as_text(value, name)
    if not holds_text(value):
        raise TypeError(f"{name} must hold strings, as another operand does; got {value.dtype}")
    return value


def is_container(value: Any) -> bool:
    """Whether `value` is a pytree with a dtype, such as a list of tensors or a sparse tensor."""
    return hasattr(value, "dtype") and not jax.tree_util.all_leaves([value])


def _encoded(tree: Any) -> tuple[Any, np.ndarray]:
    arrays = (leaf.ravel().tolist() for leaf in jax.tree.leaves(tree) if holds_text(leaf))
    table = sorted({b""}.union(*arrays))
    code_of = {text: code for code, text in enumerate(table)}

    def encode(leaf: Any) -> Any:
        if not holds_text(leaf):
            return leaf
        return np.fromiter(map(code_of.get, leaf.flat), _CODE, leaf.size).reshape(leaf.shape)

    return jax.tree.map(encode, tree), np.array(table, object)


def _decoded(leaf: Any, table: np.ndarray) -> Any:
    if getattr(leaf, "dtype", None) != _CODE:
        return leaf
    return table[np.ravel(leaf)].reshape(leaf.shape)
