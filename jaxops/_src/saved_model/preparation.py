"""Refuses a pruned graph that cannot run, and reads its constants."""

from __future__ import annotations

import collections

import numpy as np

from jaxops._src.base import dtypes
from jaxops._src.base.tracing import MOST_KEPT_STATIC, as_jax
from jaxops._src.saved_model import calls, execution, resources, signatures, values
from jaxops._src.saved_model.graph import ARGUMENT, CLAMP, WEIGHT, Graph, Node, by_name, naming

_STREAMS = ("stdout", "stderr", "log(info)", "log(warning)", "log(error)")
_OF_LOOPS = ("Enter", "Exit", "LoopCond", "NextIteration")
_PYTHON = ("EagerPyFunc", "PyFunc", "PyFuncStateless")


def prepared(graph: Graph) -> Graph:
    _require_known_ops(graph)
    if unfed := [f"{node.name}:0" for node in graph.walk() if node.op == "Placeholder"]:
        raise ValueError(f"the outputs need {unfed}, which are not among the inputs")
    return _prepared(graph)


def _require_known_ops(graph: Graph) -> None:
    refused: dict[str, dict[str, str]] = collections.defaultdict(dict)
    for node in graph.walk():
        signature = signatures.table().get(node.op)
        prints_to_file = node.op == "PrintV2" and (
            node.attributes.get("output_stream", "stderr") not in _STREAMS
        )
        if node.op in _PYTHON or prints_to_file or (signature and not signature.is_allowed):
            refused["a graph may not run Python, use files or keep queues"].setdefault(
                node.op, node.name
            )
        elif node.op == "FakeParam" or (signature is None and node.op not in execution.OWN_OPS):
            refused["jaxops lacks these ops"].setdefault(node.op, node.name)
    if refused:
        lists = (
            f"{reason}: " + ", ".join(f"{op} (node {name!r})" for op, name in sorted(ops.items()))
            for reason, ops in sorted(refused.items())
        )
        raise ValueError("; ".join(lists) + ". inputs= and outputs= can cut the graph around them")


def _prepared(graph: Graph) -> Graph:
    for tensor in (t for t in graph.ends + [t for n in graph.nodes.values() for t in n.data]):
        with naming(source := graph.nodes[tensor.node]):
            if not 0 <= tensor.port < (count := _port_count(source)):
                raise ValueError(f"it has {count} outputs, and the graph reads {tensor}")
    return graph.replaced(
        nodes=by_name(_with_clamp(_prepared_node(node), graph) for node in graph.nodes.values())
    )


def _port_count(node: Node) -> int:
    if node.op in ("Case", "If", "While"):
        return len(node.bodies[-1].outputs)
    if node.op in (ARGUMENT, WEIGHT, "Identity"):
        return 1
    return (
        len(node.types)
        if node.op in signatures.table() and node.op != "IdentityN"
        else len(node.inputs)
    )


def _prepared_node(node: Node) -> Node:
    with naming(node):
        if node.op in _OF_LOOPS:
            raise ValueError(f"{node.op} lies outside a loop")
        if node.op == "Const":
            return node.replaced(attributes={"value": stored(node.required("value", np.ndarray))})
        if node.op not in execution.OWN_OPS:
            calls.require_complete(node)
        elif node.op in (*resources.MAKERS, "Merge", "Switch", "Identity"):
            calls.by_argument(node, node.inputs)
        return node.replaced(bodies=tuple(map(_prepared, node.bodies))) if node.bodies else node


def _with_clamp(node: Node, graph: Graph) -> Node:
    """`Minimum(most, Maximum(least, x))` of integers as one node, whose result may be static."""
    if node.op != "Minimum" or node.attributes.get("T") not in dtypes.INDEX.dtypes:
        return node
    inner = graph.nodes[node.inputs[1].node]
    return (
        node.replaced(op=CLAMP, inputs=(node.inputs[0], *inner.inputs))
        if inner.op == "Maximum"
        else node
    )


def stored(array: np.ndarray) -> object:
    """Weights go to the device once, and not at each call."""
    is_large = array.dtype in dtypes.INEXACT.dtypes and array.size > MOST_KEPT_STATIC
    array.flags.writeable = False
    return as_jax(array) if is_large and not values.is_narrowed(array.dtype) else array
