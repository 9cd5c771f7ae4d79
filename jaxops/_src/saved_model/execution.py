"""Runs a pruned graph. The few ops that only route values are here, and `raw_ops` has the rest."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from jaxops._src.base.tracing import NeedsValues
from jaxops._src.saved_model import branches, calls, gradients, loops, resources, values
from jaxops._src.saved_model.graph import (
    ARGUMENT,
    CLAMP,
    CUSTOM_GRADIENT,
    WEIGHT,
    Graph,
    Node,
    naming,
)
from jaxops._src.saved_model.scope import Scope
from jaxops._src.saved_model.values import Handle

Rule = Callable[[Node, Sequence[Any], Scope], list[Any]]


def _copied(_: Node, operands: Sequence[Any], scope: Scope) -> list[Any]:
    return [scope.read(x) if isinstance(x, Handle) and x.is_reference else x for x in operands[:1]]


def _device_index(node: Node, *_: Any) -> list[Any]:
    """Keras picks the plain form of a recurrent layer by it, in the place of cuDNN's."""
    names = node.required("device_names", list)
    return [np.array(names.index("CPU") if "CPU" in names else len(names), np.int32)]


def _clamped(_: Node, operands: Sequence[Any], __: Scope) -> list[Any]:
    """`bincount` with `minlength=n` and `maxlength=n` has `n` bins, whatever the data is."""
    most, least, x = operands
    is_known = not values.any_traced((most, least))
    if is_known and np.shape(most) == np.shape(x) == np.shape(least) and np.all(least >= most):
        return [most]
    x = values.settled(calls.called("Maximum", {"x": least, "y": x}))
    return [values.settled(calls.called("Minimum", {"x": most, "y": x}))]


RULES: dict[str, Rule] = {
    **dict.fromkeys(resources.MAKERS, lambda node, *_: [resources.handle_of(node)]),
    **dict.fromkeys(("Identity", "PlaceholderWithDefault", "Print"), _copied),
    **dict.fromkeys(("IdentityN", "RefIdentity"), lambda _, operands, __: list(operands)),
    **dict.fromkeys(("DisableCopyOnRead", "NoOp", "TensorArrayCloseV3"), lambda *_: []),
    **dict.fromkeys(("Case", "If"), branches.chosen),
    "Const": lambda node, *_: [node.attributes["value"]],
    "DeviceIndex": _device_index,
    "While": loops.repeated,
    CLAMP: _clamped,
    CUSTOM_GRADIENT: gradients.with_custom_gradient,
    WEIGHT: lambda node, _, scope: [scope.store[node.name]],
}
OWN_OPS = {*RULES, ARGUMENT, "Merge", "Switch"}

_READERS = ("ReadVariableOp", "ResourceGather", "ResourceGatherNd", WEIGHT)


def results(graph: Graph, arguments: Sequence[Any], scope: Scope) -> list[Any]:
    outputs: dict[str, list[Any]] = {n: [x] for n, x in zip(graph.inputs, arguments, strict=True)}
    routes, readers = branches.Routes(), graph.last_readers
    for node in graph.nodes.values():
        if node.op == ARGUMENT or (sides := routes.enter(node)) is None:
            continue
        if node.only_checks and (sides or any(t.node not in outputs for t in node.data)):
            continue
        operands = [
            t and outputs[t.node][t.port] if t and t.node in outputs else None for t in node.inputs
        ]
        try:
            with naming(node), jax.named_scope(node.name):
                outputs[node.name] = _results_of(node, operands, scope, routes, sides)
        except NeedsValues as error:
            if not node.only_checks:
                error.node = node  # type: ignore[attr-defined]
                raise
        for name in {tensor.node for tensor in node.data if readers[tensor.node] is node}:
            outputs.pop(name, None)
    for tensor in graph.ends:
        if not routes.is_alive(tensor):
            raise ValueError(f"the tensor {tensor} lies on a branch that was not taken")
    return [tensor and outputs[tensor.node][tensor.port] for tensor in graph.outputs]


def _results_of(
    node: Node,
    operands: list[Any],
    scope: Scope,
    routes: branches.Routes,
    sides: frozenset[branches.Side],
) -> list[Any]:
    if node.op == "Switch":
        return routes.switched(node, operands, sides)
    if node.op == "Merge":
        return routes.merged(node, operands, scope)
    before = scope.state if sides else {}
    outputs = RULES.get(node.op, calls.results)(node, operands, scope)
    for name, old in before.items():
        if scope.store[name] is not old:
            scope.store[name] = routes.where(sides, scope.store[name], old)
    return [routes.gated(x, sides) for x in outputs] if node.op in _READERS else outputs
