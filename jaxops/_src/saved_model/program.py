"""The part of a graph between some inputs and outputs, with its variables and tables filled."""

from __future__ import annotations

import collections
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jaxops._src.base import dtypes
from jaxops._src.base.errors import outside_ops
from jaxops._src.base.tracing import NeedsValues
from jaxops._src.saved_model import calls, execution, preparation, pruning, resources, values
from jaxops._src.saved_model.graph import CONTROL, Graph, Node, Tensor, naming
from jaxops._src.saved_model.scope import Scope
from jaxops._src.saved_model.source import Source
from jaxops._src.state.variables import Uninitialized


class Program:
    """`store` has each variable, weight and table under the graph's name for it.

    `trainable` and `changing` map the names that users know to those.
    """

    def __init__(self, source: Source, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        self._source = source
        self.graph, self.store = source.with_weights(self._part(inputs, outputs))
        makers = resources.makers(self.graph)
        filled = self._filled(makers)
        self.store |= {name: filled[name] for name in makers}
        changing = _changed(self.graph)
        for name, value in self.store.items():
            if isinstance(value, Uninitialized) and name not in changing:
                raise ValueError(f"the file has no value for the variable {name!r}")
        labels = {name: source.label(name) for name in sorted(self.store)}
        counts = collections.Counter(label for label, _ in labels.values())
        self.names = {
            label if counts[label] == 1 and label not in labels.keys() - {name} else name: name
            for name, (label, _) in labels.items()
        }
        self.changing = {label: name for label, name in self.names.items() if name in changing}
        self.trainable = {
            label: name
            for label, name in self.names.items()
            if labels[name][1] and name not in changing and _is_float(self.store[name])
        }
        self.random_nodes = [
            node
            for node in self.graph.walk()
            if node.op not in execution.OWN_OPS and calls.is_random(node)
        ]

    def run(
        self, inputs: Sequence[Any], given: Mapping[str, Any], key: Any
    ) -> tuple[list[Any], dict[str, Any]]:
        """The outputs and the new state, with the `given` values in the place of the stored."""
        scope = self._scope({**self.store, **given}, sorted(self.changing.values()), key)
        try:
            with outside_ops():
                outputs = scope.run(self.graph, inputs)
        except NeedsValues as error:
            error.args = (f"{error}.{self._remedy(error.node)}",)  # type: ignore[attr-defined]
            raise
        return list(map(scope.read, outputs)), scope.state

    def reaches_a_table(self, place: int) -> bool:
        """Whether an input leads to the keys of a table of 64-bit ids."""
        return any(
            each.op.startswith("LookupTable") and each.attributes.get("Tin") == np.int64
            for node in self._below(self.graph.inputs[place])
            for each in Graph({node.name: node}).walk()
        )

    def _below(self, *names: str) -> list[Node]:
        """The nodes whose results depend on the values of those with the `names`."""
        reached = set(names)
        for node in self.graph.nodes.values():
            if node.op != "Shape" and any(tensor.node in reached for tensor in node.data):
                reached.add(node.name)
        return [node for node in self.graph.nodes.values() if node.name in reached]

    def _remedy(self, node: Node) -> str:
        known, nodes = self._source.library.main.nodes, self.graph.nodes.values()
        varying = {each.name for each in self._below(*self.graph.inputs) if each.name in known}
        read = list(dict.fromkeys(str(tensor) for tensor in node.data if tensor.node in varying))
        before = f"outputs={read} for the part before it, or " if read else ""
        readers = [(t, each) for each in nodes for t in each.data if t.node == node.name]
        # A loop of TensorFlow 1 has no node of its own, and its results are its exits.
        results = {str(t if t.node in known else Tensor(each.name)) for t, each in readers}
        after = sorted(results or [str(Tensor(node.name))])
        return (
            " This node cannot be traced, so call the model eagerly, or cut it there: "
            f"load it with {before}inputs={after} for the part after it"
        )

    def _scope(self, store: dict[str, Any], changing: Sequence[str], key: Any = None) -> Scope:
        return Scope(execution.results, store, changing, self._source.may_read, key)

    def _part(
        self, inputs: Sequence[Tensor], outputs: Sequence[Tensor], targets: Sequence[Tensor] = ()
    ) -> Graph:
        library = self._source.library
        nodes = dict(library.main.nodes)
        for tensor, value in self._source.constants.items():
            nodes[tensor.node] = Node(tensor.node, "Const", attributes={"value": value})
        whole = Graph(nodes, (), tuple(outputs), tuple(targets))
        cut = pruning.with_arguments(whole, {tensor: f"input {tensor}" for tensor in inputs})
        return preparation.prepared(pruning.pruned(cut, library.budget))

    def _filled(self, wanted: Mapping[str, Node]) -> dict[str, Any]:
        """Restores the `wanted` resources, and runs the initializers that they depend on."""
        if not wanted:
            return {}
        whole, makers = self._source.library.main, dict(wanted)
        changes = {
            Tensor(node.name, CONTROL): names
            for node in self._source.initializers()
            if (names := set(resources.changed_by(whole, node)))
        }
        while True:
            targets = [tensor for tensor, names in changes.items() if names & makers.keys()]
            graph = self._part((), (), targets)
            if (needed := resources.makers(graph)).keys() <= makers.keys():
                break
            makers |= needed
        with outside_ops():
            scope = self._scope({n: self._first_value(n, x) for n, x in makers.items()}, ())
            scope.run(graph, ())
        return scope.store

    def _first_value(self, name: str, maker: Node) -> Any:
        with naming(maker):
            constants = []
            if maker.inputs:
                constants = self._scope({}, ()).run(self._part((), maker.inputs), ())
            value = self._source.restored(name, resources.blank(maker, constants))
        return preparation.stored(value) if isinstance(value, np.ndarray) else values.settled(value)


def _changed(graph: Graph) -> set[str]:
    return {name for node in graph.nodes.values() for name in resources.changed_by(graph, node)}


def _is_float(value: Any) -> bool:
    return hasattr(value, "shape") and value.dtype in dtypes.INEXACT.dtypes
