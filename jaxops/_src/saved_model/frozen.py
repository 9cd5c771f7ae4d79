"""A frozen graph: a `GraphDef` whose weights are constants."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxops._src.base import dtypes, files
from jaxops._src.base.extras import import_extra
from jaxops._src.io import tensor_proto
from jaxops._src.saved_model import source
from jaxops._src.saved_model.graph import WEIGHT, Graph, Node, Tensor, by_name
from jaxops._src.saved_model.reading import Library
from jaxops._src.saved_model.source import End, Source, TensorDescription

_FIRST_WITH_SCALARS = 22
"""Before this version of the format, a placeholder's empty shape meant any shape."""

_FILLING = ("InitializeTable", "LookupTableImport")


class FrozenGraph(Source):
    def __init__(self, data: bytes, path: str | None) -> None:
        self._data, self._path = data, path
        self._is_text = path is not None and path.lower().endswith(".pbtxt")
        message = self._message()
        if not message.node:
            raise ValueError("the file holds no graph")
        self.library, self._version = Library(message), message.versions.producer
        self._own = [node.name for node in message.node]

    def __reduce__(self) -> tuple[Any, ...]:
        return FrozenGraph, (self._data, self._path)

    def _message(self) -> Any:
        return source.parsed(source.proto("graph").GraphDef, self._data, self._is_text)

    @functools.cached_property
    def inputs(self) -> dict[str, End]:  # type: ignore[override]
        ends = {}
        for node in map(self.library.main.nodes.__getitem__, self._own):
            if node.op == "Placeholder":
                shape = node.attributes.get("shape")
                shape = shape if shape or self._version >= _FIRST_WITH_SCALARS else None
                description = TensorDescription.of(shape, node.required("dtype", np.dtype))
                ends[f"{node.name}:0"] = End(Tensor(node.name), description)
        return ends

    @functools.cached_property
    def outputs(self) -> dict[str, End]:  # type: ignore[override]
        """The first result of each node that no other reads."""
        nodes = self.library.main.nodes
        read = {tensor.node for node in nodes.values() for tensor in node.sources}
        return {
            f"{name}:0": End(Tensor(name), TensorDescription(None, nodes[name].types[0]))
            for name in self._own
            if name not in read
            and nodes[name].inputs
            and nodes[name].types
            and nodes[name].op != "Exit"
        }

    def may_read(self, path: str) -> bool:
        """A graph may lie in any folder, such as a home, so not what is hidden or further down."""
        folder, name = files.split(files.resolved(path))
        is_beside = self._path is not None and folder == files.split(self._path)[0]
        # A driver may read more into a name than a file, such as a second URL.
        return is_beside and not name.startswith(".") and name in files.names_in(folder)

    def initializers(self) -> list[Node]:
        return [node for node in self.library.main.nodes.values() if node.op.startswith(_FILLING)]

    def with_weights(self, graph: Graph) -> tuple[Graph, dict[str, Any]]:
        """Scalars, the statistics of batch norm and what only decides an integer are no weights."""
        weights: dict[str, Any] = {}
        return self._with_weights(graph, {*self._own}, weights), weights

    def _with_weights(self, graph: Graph, own: set[str], weights: dict[str, Any]) -> Graph:
        reached, nodes = {tensor.node for tensor in graph.ends}, []
        for node in reversed([*graph.nodes.values()]):
            if node.name in reached:
                reached.update(tensor.node for tensor in _smooth_inputs(node))
                value = node.attributes["value"] if node.op == "Const" else None
                if node.name in own and _is_weight(value):
                    weights[node.name], node = value, Node(node.name, WEIGHT, after=node.after)
                elif node.op == "While" and not node.attributes:  # Its nodes are the graph's own.
                    body = self._with_weights(node.bodies[1], own, weights)
                    node = node.replaced(bodies=(node.bodies[0], body))
            nodes.append(node)
        return graph.replaced(nodes=by_name(reversed(nodes)))

    def restored(self, name: str, blank: Any) -> Any:
        del name
        return blank

    def label(self, name: str) -> tuple[str, bool]:
        return name, True

    def save(self, path: str, values: Mapping[str, Any]) -> None:
        message = self._message()
        for node in message.node:
            if node.name in values:
                if node.op != "Const":
                    raise ValueError(f"a frozen graph cannot store the variable {node.name!r}")
                fields = tensor_proto.fields_of(values[node.name], packs_strings=False)
                node.attr["value"].tensor.CopyFrom(source.proto("tensor").TensorProto(**fields))
        if path.lower().endswith(".pbtxt"):
            text_format = import_extra("google.protobuf.text_format", "saved-model")
            files.write_whole(path, text_format.MessageToString(message).encode())
        else:
            files.write_whole(path, message.SerializeToString())


def _is_weight(value: Any) -> bool:
    is_float = value is not None and value.dtype in dtypes.FLOAT.dtypes
    return is_float and value.ndim > 0 and value.size > 0 and np.isfinite(np.asarray(value)).all()


def _smooth_inputs(node: Node) -> list[Tensor]:
    if node.op.startswith("FusedBatchNorm"):
        return node.data[:3]
    if node.op in ("Shape", "Size"):
        return []
    is_rounded = node.op == "Cast" and node.attributes["DstT"] not in dtypes.INEXACT.dtypes
    return [] if is_rounded else node.data
