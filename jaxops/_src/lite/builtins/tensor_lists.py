"""How TensorFlow's converter writes to a list in a loop, as in every recurrent layer of Keras.

It joins the rows before a place, the new row, and the rows after it. The two slices have other
shapes on each turn, though the result has not. As one update, the loop need not be unrolled.
"""

from __future__ import annotations

import dataclasses
from typing import Any

import jax
from jax import lax

from jaxops._src.lite.builtins.record import Builtin, Call, Form, any_type
from jaxops._src.lite.graph import Graph, Node


def _updated_rows(call: Call, rows: Any, new: Any, size_before: Any, start_after: Any) -> jax.Array:
    place = size_before[0]
    are_whole = (size_before[1:] == -1).all() & (start_after[1:] == 0).all()
    is_gapless = (start_after[0] == place + len(new)) & (place >= 0) & (start_after[0] <= len(rows))
    call.require(are_whole & is_gapless, "its slices do not leave room for exactly the new rows")
    return lax.dynamic_update_slice_in_dim(rows, new, place, 0)


_UPDATE = Builtin("concatenation", [Form("T T index index -> T", _updated_rows, any_type())])


def with_row_updates(graph: Graph) -> Graph:
    replaced: dict[str, Node | None] = {}
    for node in graph.nodes:
        if slices := _slices_around(graph, node):
            before, after = slices
            inputs = before.inputs[0], node.inputs[1], before.inputs[2], after.inputs[1]
            replaced |= {before.name: None, after.name: None}
            replaced[node.name] = node._replace(builtin=_UPDATE, inputs=inputs)
    nodes = [replaced.get(node.name, node) for node in graph.nodes]
    return dataclasses.replace(graph, nodes=[node for node in nodes if node])


def _slices_around(graph: Graph, node: Node) -> tuple[Node, Node] | None:
    if node.builtin.name != "concatenation" or len(node.inputs) != 3 or node.options["axis"]:
        return None
    before, after = (
        graph.makers.get(i) if graph.readers[i] == 1 else None for i in node.inputs[::2]
    )
    if not (before and after and before.builtin.name == after.builtin.name == "slice"):
        return None
    start, size = (info.constant for info in graph.infos([before.inputs[1], after.inputs[2]]))
    if start is None or size is None or start.any() or (size != -1).any():
        return None
    is_one_list = before.inputs[0] == after.inputs[0]
    places = graph.infos([before.inputs[2], after.inputs[1]])
    return (
        (before, after) if is_one_list and all(info.constant is None for info in places) else None
    )
