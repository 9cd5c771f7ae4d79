"""Replaces each call by its function's nodes, under its own name, so that a cut can lie inside."""

from __future__ import annotations

import functools
from collections.abc import Iterable

from jaxops._src.saved_model.attributes import Budget
from jaxops._src.saved_model.graph import CALL, Graph, Node, Tensor


def inlined(main: Graph, budget: Budget) -> Graph:
    @functools.cache
    def size(graph: Graph) -> int:
        return sum(1 + sum(map(size, node.bodies)) for node in graph.nodes.values())

    @functools.cache
    def flat(graph: Graph) -> Graph:
        nodes = dict(graph.nodes)
        for node in graph.nodes.values():
            if node.op == CALL:
                _inline(node, flat(node.bodies[0]), nodes)
            elif node.bodies:
                nodes[node.name] = node.replaced(bodies=tuple(map(flat, node.bodies)))
        return graph.replaced(nodes=nodes)

    budget.spend_on_nodes(size(main))
    return flat(main)


def _inline(call: Node, function: Graph, nodes: dict[str, Node]) -> None:
    if len(call.inputs) != len(function.inputs):
        raise ValueError(
            f"node {call.name!r} must have {len(function.inputs)} inputs, got {len(call.inputs)}"
        )
    prefix = f"{call.name}/"
    while any(prefix + name in nodes for name in function.nodes):
        prefix = f"{prefix[:-1]}_/"

    def renamed(tensors: Iterable[Tensor]) -> tuple[Tensor, ...]:
        return tuple(Tensor(prefix + tensor.node, tensor.port) for tensor in tensors)

    for node in function.nodes.values():
        name, after = prefix + node.name, renamed(node.after) if node.sources else call.after
        nodes[name] = node.replaced(name=name, inputs=renamed(node.inputs), after=after)
    for name, source in zip(function.inputs, call.inputs, strict=True):
        nodes[prefix + name] = Node(prefix + name, "IdentityN", (source,), call.after)
    nodes[call.name] = Node(
        call.name,
        "IdentityN",
        renamed(function.outputs),
        renamed(function.targets) + call.after,
        {"T": call.attributes.get("Tout", [])},
    )
