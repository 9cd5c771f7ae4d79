"""Variables and tables: which a graph has, and which of them its nodes change."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from jaxops._src.saved_model import calls, signatures
from jaxops._src.saved_model.graph import Graph, Node, Tensor
from jaxops._src.saved_model.values import Handle
from jaxops._src.state import variables

VARIABLES = ("VarHandleOp", "VariableV2")
MAKERS = (
    *VARIABLES,
    "HashTableV2",
    "MutableDenseHashTableV2",
    "MutableHashTableOfTensorsV2",
    "MutableHashTableV2",
)

_ANONYMOUS = "cd2c89b7-88b7-44c8-ad83-06c2a9158347"
"""The shared name by which TensorFlow says that a resource has none."""

_PASSING = ("Identity", "IdentityN", "RefIdentity", "Switch", "Enter", "While")


def handle_of(maker: Node) -> Handle:
    shared = maker.attributes.get("shared_name")
    name = shared if isinstance(shared, str) and shared not in ("", _ANONYMOUS) else maker.name
    return Handle(name, maker.op == "VariableV2")


def makers(graph: Graph) -> dict[str, Node]:
    return {handle_of(node).name: node for node in graph.walk() if node.op in MAKERS}


def blank(maker: Node, constants: Sequence[Any]) -> Any:
    """A variable without a value, or an empty table."""
    if maker.op in VARIABLES:
        if (dtype := maker.required("dtype")) is None:
            raise ValueError("a variable must hold numbers or strings")
        shape = variables.variable(maker.required("shape") or (), dtype).shape
        return variables.Uninitialized(shape, dtype.name)
    return calls.called(maker.op, calls.options(maker) | calls.by_argument(maker, constants))


def name_at(graph: Graph, tensor: Tensor, given: Mapping[str, str | None] = {}) -> str | None:
    """The resource whose handle `tensor` is. `given` has those of the graph's arguments."""
    for _ in range(len(graph.nodes) + 1):
        if (node := graph.nodes.get(tensor.node)) is None or node.name in given:
            return given.get(tensor.node)
        if node.op in MAKERS:
            return handle_of(node).name
        place = tensor.port if node.op in ("IdentityN", "While") else 0
        if not (node.op in _PASSING or _changed_places(node)) or not 0 <= place < len(node.inputs):
            return None
        if (tensor := node.inputs[place]) is None:
            return None
    return None


def changed_by(graph: Graph, node: Node, given: Mapping[str, str | None] = {}) -> Iterator[str]:
    """The resources that a node changes, in its bodies too."""
    for place in _changed_places(node):
        if (name := name_at(graph, node.inputs[place], given)) is None:
            raise ValueError(f"node {node.name!r} ({node.op}) must change a variable or a table")
        yield name
    if node.op in ("Case", "If", "While"):
        passed = node.inputs if node.op == "While" else node.inputs[1:]
        names = [tensor and name_at(graph, tensor, given) for tensor in passed]
        for body in node.bodies:
            for each in body.nodes.values():
                yield from changed_by(body, each, dict(zip(body.inputs, names, strict=False)))


def _changed_places(node: Node) -> list[int]:
    signature = signatures.table().get(node.op)
    inputs = signature.inputs[: len(node.inputs)] if signature else ()
    return [place for place, each in enumerate(inputs) if each.is_changed]
