"""Calls `raw_ops` for one node."""

from __future__ import annotations

import functools
import inspect
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax

from jaxops._src.base import dtypes, host, strings, symbolic
from jaxops._src.base.declaration import DECLARATIONS
from jaxops._src.base.extras import import_extra
from jaxops._src.base.tracing import MOST_KEPT_STATIC, is_traced, is_tracing
from jaxops._src.base.twins import raw_op
from jaxops._src.saved_model import lists, signatures, values, wide_ids
from jaxops._src.saved_model.graph import Node
from jaxops._src.saved_model.scope import Scope
from jaxops._src.saved_model.values import Handle

_KEYWORDS = {"squeeze_dims": "axis"}
"""The one attribute that has another name in Python."""


@functools.cache
def _function(op: str) -> tuple[Callable[..., Any], Mapping[str, inspect.Parameter]]:
    if op not in DECLARATIONS:
        import_extra("jaxops.raw_ops", "io")  # An op is declared when its namespace loads.
    function = raw_op(op)
    return function, inspect.signature(function).parameters


def options(node: Node) -> dict[str, Any]:
    """The attributes that the op takes. The others, such as `T`, follow from its inputs."""
    parameters = _function(node.op)[1]
    keywords = ((name, _KEYWORDS.get(name, name)) for name in node.attributes)
    return {keyword: node.attributes[name] for name, keyword in keywords if keyword in parameters}


def by_argument(node: Node, operands: Sequence[Any]) -> dict[str, Any]:
    signature, rest = signatures.table()[node.op], iter(operands)
    lengths = [signature.length(each, node.attributes) for each in signature.inputs]
    if sum(lengths) != len(operands):
        raise ValueError(f"{node.op} takes {sum(lengths)} inputs, got {len(operands)}")
    return {
        each.name: list(itertools.islice(rest, length)) if each.count else next(rest)
        for each, length in zip(signature.inputs, lengths, strict=True)
    }


def is_random(node: Node) -> bool:
    """Whether the op takes a JAX key in the place of TensorFlow's hidden generator."""
    own = {*node.attributes, *(each.name for each in signatures.table()[node.op].inputs)}
    return "key" in _function(node.op)[1] and "key" not in own


def require_complete(node: Node) -> None:
    given = {*by_argument(node, node.inputs), *options(node), "key"}
    for name, parameter in _function(node.op)[1].items():
        if parameter.default is parameter.empty and name not in given:
            raise ValueError(f"{node.op} lacks its attribute {name!r}")


def results(node: Node, operands: Sequence[Any], scope: Scope) -> list[Any]:
    signature, given = signatures.table()[node.op], by_argument(node, operands)
    arguments = options(node) | by_argument(node, list(map(scope.read, operands)))
    if is_random(node):
        arguments["key"] = scope.within(node.name).key
    if "filename" in arguments:
        _require_own_file(arguments["filename"], scope)
    parts = _flattened(called(node.op, arguments))
    changed = [given[each.name] for each in signature.inputs if each.is_changed]
    for handle in changed:
        if not isinstance(handle, Handle):
            raise TypeError(f"{node.op} needs a variable or a table")
        dtype = getattr(scope.read(handle), "dtype", None)
        scope.store[handle.name] = values.settled(parts.pop(0), dtype)
    if changed and not parts:
        return changed[: len(signature.outputs)]
    if len(parts) != len(node.types):
        raise ValueError(f"{node.op} gives {len(parts)} outputs, and not {len(node.types)}")
    return list(map(values.settled, parts, node.types))


def called(op: str, arguments: dict[str, Any]) -> Any:
    """What is concrete stays so under a trace, and has TensorFlow's 64-bit types."""
    function = _function(op)[0]
    if _is_concrete(arguments):
        with jax.core.eval_context(), jax.enable_x64(True):
            return lists.marked(op, function(**lists.with_room(op, arguments)))
    if DECLARATIONS[op].kind == "host" and op != "PrintV2":
        host.require_untraced(arguments, "an input")
    arguments = {name: _beside_traced(value) for name, value in arguments.items()}
    return lists.marked(op, wide_ids.called(op, function, lists.with_room(op, arguments)))


def _is_concrete(arguments: dict[str, Any]) -> bool:
    """Arithmetic on large floats is left to the trace, where it is compiled once with the rest."""
    leaves = symbolic.leaves(arguments)
    if is_traced(*leaves) or symbolic.holds(leaves):
        return False
    return not is_tracing() or not any(
        isinstance(x, jax.Array) and x.dtype in dtypes.INEXACT.dtypes and x.size > MOST_KEPT_STATIC
        for x in arguments.values()
    )


def _beside_traced(value: Any) -> Any:
    """An op narrows its arrays itself, but not what is in a container."""
    is_container = strings.is_container(value) and not symbolic.holds(value)
    if not is_container or strings.holds_text(value) or getattr(value, "is_on_host", False):
        return value
    return values.on_device(value)


def _flattened(result: Any) -> list[Any]:
    if isinstance(result, list | tuple):
        return [part for each in result for part in _flattened(each)]
    return [] if result is None else [result]


def _require_own_file(filename: Any, scope: Scope) -> None:
    path = host.path(filename, "filename")
    if not scope.may_read(path):
        raise ValueError(f"the graph reads {path!r}, which is outside the model's folder")
