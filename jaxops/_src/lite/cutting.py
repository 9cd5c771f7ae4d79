"""The part of a graph between some of its tensors."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from jaxops._src.lite.builtins.variables import CALL_ONCE, VAR_HANDLE
from jaxops._src.lite.graph import ABSENT, Graph, Node

_AFTER_SOFTMAX = ("dequantize", "quantize", "reshape", "squeeze", "expand_dims")


def cut(
    graph: Graph,
    inputs: Sequence[int],
    outputs: Sequence[int],
    shapes: Mapping[int, tuple[int, ...]],
) -> Graph:
    """It keeps what updates the variables that it reads. `shapes` are those of computed tensors."""
    nodes = _with_updates(graph, inputs, outputs)
    ends = [*outputs, *(index for node in nodes for index in node.inputs)]
    if lacking := [graph.labels[i] for i in graph.inputs if i in ends and i not in inputs]:
        raise ValueError(
            f"the outputs also depend on {lacking}, which must then be among the inputs"
        )

    made = [index for node in nodes for index in (*node.outputs, *node.intermediates)]
    kept = sorted({*inputs, *ends, *made} - {ABSENT})
    tensors = [
        graph.tensors[i]._replace(name=graph.labels[i], shape=shapes.get(i, graph.tensors[i].shape))
        for i in kept
    ]
    places = {old: new for new, old in enumerate(kept)} | {ABSENT: ABSENT}

    def result(index: int) -> int:
        """A node may have to run for one of its results, though another is now an input."""
        if index not in inputs:
            return places[index]
        tensors.append(tensors[places[index]]._replace(name=""))
        return len(tensors) - 1

    moved = [
        node._replace(
            inputs=tuple(places[index] for index in node.inputs),
            outputs=tuple(map(result, node.outputs)),
            intermediates=tuple(places[index] for index in node.intermediates),
        )
        for node in nodes
    ]
    return Graph(tensors, moved, [places[i] for i in inputs], [places[i] for i in outputs])


def logits(graph: Graph) -> list[int]:
    """The outputs, with the input of a softmax in place of each that only passes its result on."""

    def before_softmax(output: int) -> int:
        node = graph.makers.get(output)
        while node and node.builtin.name in _AFTER_SOFTMAX:
            node = graph.makers.get(node.inputs[0])
        if not node or node.builtin.name != "softmax":
            return output
        if (beta := node.options["beta"]) != 1:
            raise ValueError(
                f"the logits are {beta:g} times the softmax's input; "
                f"cut at {graph.labels[node.inputs[0]]!r}, and multiply"
            )
        return node.inputs[0]

    if (outputs := list(map(before_softmax, graph.outputs))) == list(graph.outputs):
        raise ValueError("no output of the model comes from a softmax")
    return outputs


def _with_updates(graph: Graph, inputs: Sequence[int], outputs: Sequence[int]) -> list[Node]:
    def touched(node: Node) -> set[tuple[object, ...]]:
        """The variables: a handle's name, or the index of a tensor that is one."""
        handles = (graph.makers.get(index) for index in node.inputs)
        named = {
            tuple(each.options.values()) for each in handles if each and each.builtin is VAR_HANDLE
        }
        inner = (n for g in node.subgraphs for part in g.family() for n in part.nodes)
        named |= {tuple(each.options.values()) for each in inner if each.builtin is VAR_HANDLE}
        return named | {
            (index,)
            for index in node.inputs
            if index != ABSENT and graph.tensors[index].is_variable
        }

    effects = [(node, touched(node)) for node in graph.nodes if node.has_effect]
    kept = {node.name for node in graph.behind(outputs, inputs)}
    while True:
        used = set().union(
            *(
                names
                for node, names in effects
                if node.name in kept and node.builtin is not CALL_ONCE
            )
        )
        updates = [node for node, names in effects if names & used and node.name not in kept]
        if not updates:
            return [node for node in graph.nodes if node.name in kept]
        needed = graph.behind([index for node in updates for index in node.inputs], inputs)
        kept |= {node.name for node in updates + needed}
