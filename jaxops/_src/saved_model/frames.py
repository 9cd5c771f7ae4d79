"""Turns the loops of TensorFlow 1 into `While` nodes.

Such a loop is a frame of nodes. A value comes in through an `Enter`. If it changes, it goes through
a `Merge` to the condition, and through a `Switch` on that condition either to an `Exit`, or to the
body and a `NextIteration` that leads back to the `Merge`.
"""

from __future__ import annotations

import collections
from collections.abc import Mapping

from jaxops._src.saved_model.graph import (
    ARGUMENT,
    Graph,
    Node,
    Tensor,
    by_name,
    in_order,
    is_back_edge,
)
from jaxops._src.saved_model.reading import MOST_NESTING

Frame = tuple[str, ...]
"""The names of the loops around a node, the outermost first."""

_INPUT_COUNTS = {"Enter": 1, "Exit": 1, "LoopCond": 1, "NextIteration": 1, "Switch": 2}


def without_frames(graph: Graph) -> list[Node]:
    """The nodes that lead to the graph's ends, in order."""
    order = in_order(graph.nodes, graph.ends)
    if not any(node.op == "Enter" for node in order):
        return order
    members = _members(order)
    for frame in sorted(members, key=len, reverse=True)[:-1]:
        members[frame[:-1]] += _as_loop(frame, by_name(members[frame]))
    return in_order(by_name(members[()]), graph.ends)


def _members(order: list[Node]) -> dict[Frame, list[Node]]:
    """An `Enter` and an `Exit` are members of the frame that they enter and leave."""
    members: dict[Frame, list[Node]] = collections.defaultdict(list, {(): []})
    seen_from: dict[str, Frame] = {}
    for node in order:
        if len(node.inputs) != _INPUT_COUNTS.get(node.op, len(node.inputs)):
            raise ValueError(f"node {node.name!r} ({node.op}) has {len(node.inputs)} inputs")
        frames = [seen_from.get(tensor.node, ()) for tensor in node.sources]
        frame = max(frames, key=len, default=())
        if node.op == "Enter":
            frame += (node.required("frame_name", str),)
            if len(frame) > MOST_NESTING:
                raise ValueError(f"the graph's loops are nested over {MOST_NESTING} deep")
        members[frame].append(node)
        seen_from[node.name] = frame[:-1] if node.op == "Exit" else frame
    return members


def _as_loop(frame: Frame, nodes: dict[str, Node]) -> list[Node]:
    """The nodes that stand for a frame in the one around it."""
    name = f"{frame[-1]} (loop)"
    conditions = [node for node in nodes.values() if node.op == "LoopCond"]
    if len(conditions) != 1:
        raise ValueError(f"the loop {frame[-1]!r} has {len(conditions)} conditions")
    turns = _turns(nodes)
    exits = [node for node in nodes.values() if node.op == "Exit"]
    entered = [node for node in nodes.values() if node.op == "Enter"]
    starts = {merge: nodes[enter.node].inputs[0] for merge, (enter, _) in turns.items()}
    starts |= {node.name: node.inputs[0] for node in entered if node.attributes.get("is_constant")}
    inside = {node.name: _inside(node, conditions[0]) for node in nodes.values()} | {
        argument: Node(argument, ARGUMENT) for argument in starts
    }
    # The constants of an inlined function have no edge that ties them to the frame.
    outer = {t for node in inside.values() for t in node.data if t.node not in inside}
    for tensor in sorted(outer):
        starts[str(tensor)], inside[str(tensor)] = tensor, Node(str(tensor), ARGUMENT)
    for node in list(inside.values()):
        inside[node.name] = node.replaced(
            inputs=tuple(Tensor(str(t)) if t in outer else t for t in node.inputs),
            after=tuple(tensor for tensor in node.after if tensor.node in inside),
        )
    inputs = tuple(starts)
    results = tuple(turns[each][1] if each in turns else Tensor(each) for each in inputs)
    bodies = Graph(inside, inputs, (Tensor(conditions[0].name),)), Graph(inside, inputs, results)
    after = tuple(tensor for node in entered for tensor in node.after)
    loop = Node(name, "While", tuple(starts.values()), after, bodies=bodies)
    places = {argument: Tensor(name, place) for place, argument in enumerate(inputs)}
    return [loop, *(_exit(node, Graph(inside), places) for node in exits)]


def _turns(nodes: Mapping[str, Node]) -> dict[str, tuple[Tensor, Tensor]]:
    """For the `Merge` of each value that changes, its `Enter` and its `NextIteration`."""
    turns = {}
    for node in nodes.values():
        if back := [t for t in node.data if is_back_edge(nodes, t.node, node)]:
            first = [t for t in node.data if t.node in nodes and nodes[t.node].op == "Enter"]
            if (len(first), len(back)) != (1, 1):
                raise ValueError(f"node {node.name!r} must merge an Enter and a NextIteration")
            turns[node.name] = first[0], back[0]
    return turns


def _inside(node: Node, condition: Node) -> Node:
    if node.op == "Switch" and node.inputs[1].node == condition.name:
        return Node(node.name, "IdentityN", node.inputs[:1] * 2, node.after)
    if node.op in ("LoopCond", "NextIteration"):
        return node.replaced(op="Identity")
    return node.replaced(inputs=(), after=()) if node.op == "Enter" else node


def _exit(node: Node, inside: Graph, places: Mapping[str, Tensor]) -> Node:
    if (merge := inside.source(node.inputs[0]).node) not in places:
        raise ValueError(f"node {node.name!r} must read a value of its loop")
    return node.replaced(op="Identity", inputs=(places[merge],), after=())
