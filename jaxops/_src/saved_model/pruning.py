"""Keeps what a graph's outputs need, down to the single results of its calls, branches and loops.

A control edge makes a node needed only if that node has an effect. So a cut also removes the
assertions and the table lookups that lie before it.
"""

from __future__ import annotations

import collections
from collections.abc import Collection, Mapping

from jaxops._src.saved_model import frames, signatures
from jaxops._src.saved_model.attributes import Budget
from jaxops._src.saved_model.graph import (
    ARGUMENT,
    CONTROL,
    CUSTOM_GRADIENT,
    WEIGHT,
    Graph,
    Node,
    Tensor,
    by_name,
    naming,
)

_CHECKS = ("Assert", "PrintV2")
_ROUTING = ("Switch", "Merge")


def with_arguments(graph: Graph, fed: Mapping[Tensor, str]) -> Graph:
    """The graph in which each of the `fed` tensors is an argument of that name."""

    def read(tensor: Tensor) -> Tensor:
        return Tensor(fed[tensor]) if tensor in fed else tensor

    cut = {tensor.node for tensor in fed}
    nodes = {
        name: node.replaced(
            inputs=tuple(map(read, node.inputs)),
            after=tuple(tensor for tensor in node.after if tensor.node not in cut),
        )
        if any(tensor.node in cut for tensor in node.sources)
        else node
        for name, node in graph.nodes.items()
    }
    nodes |= {name: Node(name, ARGUMENT) for name in fed.values()}
    return Graph(nodes, tuple(fed.values()), tuple(map(read, graph.outputs)), graph.targets)


def changes_state(node: Node) -> bool:
    signature = signatures.table().get(node.op)
    changes = signature is not None and any(each.is_changed for each in signature.inputs)
    return changes or any(
        changes_state(each) for body in node.bodies for each in body.nodes.values()
    )


def pruned(graph: Graph, budget: Budget, ports: Collection[int] | None = None) -> Graph:
    """The graph with only the outputs at `ports`, by default all."""
    outputs = [t if ports is None or i in ports else None for i, t in enumerate(graph.outputs)]
    graph = graph.replaced(outputs=tuple(outputs))
    order = frames.without_frames(graph)
    budget.spend_on_nodes(len(order))
    unfed: set[str] = set()
    for node in order:
        if node.op == "Placeholder" or any(tensor.node in unfed for tensor in node.data):
            unfed.add(node.name)

    read: dict[str, set[int]] = collections.defaultdict(set)
    essential = {tensor.node for tensor in outputs if tensor is not None}
    awaited: dict[str, set[int]] = collections.defaultdict(set)
    for tensor in graph.ends:
        (awaited if tensor.port == CONTROL else read)[tensor.node].add(tensor.port)
    kept = []
    for node in reversed(order):
        is_read = node.name in read
        if not is_read and node.name not in awaited:
            continue
        may_run = is_read or node.name not in unfed
        if may_run:
            with naming(node):
                narrow = _narrowed(node, read[node.name], budget)
        if may_run and (is_read or _has_effect(narrow, CONTROL in awaited[node.name])):
            is_essential = node.name in essential or node.op in _ROUTING or changes_state(narrow)
            node = narrow if is_essential else narrow.replaced(only_checks=True)
            essential.update(t.node for t in node.data if is_essential)
        else:
            node = Node(node.name, "NoOp", (), tuple(node.sources))
        for tensor in node.data:
            read[tensor.node].add(tensor.port)
        for tensor in node.after:
            awaited[tensor.node].add(tensor.port)
        kept.append(node)
    return graph.replaced(nodes=by_name(_without_idle_edges(kept[::-1])), targets=())


def _without_idle_edges(order: list[Node]) -> list[Node]:
    """Once the nodes are in order, a control edge matters only below a `Switch`."""
    switched: set[str] = set()
    kept = []
    for node in order:
        after = tuple(tensor for tensor in node.after if tensor.node in switched)
        if node.op == "Switch" or after or any(tensor.node in switched for tensor in node.data):
            switched.add(node.name)
        if after or node.op != "NoOp":
            kept.append(node if after == node.after else node.replaced(after=after))
    return kept


def _has_effect(node: Node, is_named_by_an_edge: bool) -> bool:
    if node.op in (ARGUMENT, WEIGHT, CUSTOM_GRADIENT):
        return False
    if node.bodies:
        return any(_acts(body) for body in node.bodies)
    if (signature := signatures.table().get(node.op)) is None or not signature.is_allowed:
        return is_named_by_an_edge
    return node.op in (*_CHECKS, *_ROUTING) or changes_state(node)


def _acts(body: Graph) -> bool:
    return any(
        node.op not in _ROUTING and _has_effect(node, name not in body.last_readers)
        for name, node in body.nodes.items()
    )


def _narrowed(node: Node, ports: set[int], budget: Budget) -> Node:
    """The node without the inputs that only other outputs need."""
    if node.op == "IdentityN":
        _require_ports(ports, len(node.inputs))
        return _with_inputs(node, ports)
    if node.op == "While":
        return _narrowed_loop(node, ports, budget)
    if node.op in ("If", "Case"):
        for body in node.bodies:
            _require_fit(body, len(node.inputs) - 1, len(node.bodies[0].outputs))
            _require_ports(ports, len(body.outputs))
        bodies = tuple(pruned(body, budget, ports) for body in node.bodies)
        used = {1 + place for body in bodies for place in body.used_inputs()}
        return _with_inputs(node.replaced(bodies=bodies), {0, *used})
    return node.replaced(bodies=tuple(pruned(body, budget) for body in node.bodies))


def _narrowed_loop(node: Node, ports: set[int], budget: Budget) -> Node:
    (condition, whole), count = node.bodies, len(node.inputs)
    _require_fit(condition, count, 1)
    _require_fit(whole, count, count)
    _require_ports(ports, count)
    condition = pruned(condition, budget)
    carried = ports | condition.used_inputs()
    while not (body := pruned(whole, budget, carried)).used_inputs() <= carried:
        carried |= body.used_inputs()
    return _with_inputs(node.replaced(bodies=(condition, body)), carried)


def _with_inputs(node: Node, places: set[int]) -> Node:
    return node.replaced(
        inputs=tuple(t if i in places else None for i, t in enumerate(node.inputs))
    )


def _require_ports(ports: set[int], count: int) -> None:
    if not all(0 <= port < count for port in ports):
        raise ValueError(f"it has {count} outputs, and the graph reads {sorted(ports)}")


def _require_fit(body: Graph, inputs: int, outputs: int) -> None:
    if (len(body.inputs), len(body.outputs)) != (inputs, outputs):
        raise ValueError(
            f"its function must have {inputs} inputs and {outputs} outputs, "
            f"got {len(body.inputs)} and {len(body.outputs)}"
        )
