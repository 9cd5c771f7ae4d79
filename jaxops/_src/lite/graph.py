"""A model between the file and the arrays: tensors, and the builtins that join them."""

from __future__ import annotations

import collections
import dataclasses
import functools
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from jaxops._src.lite.builtins.record import Builtin, Site
from jaxops._src.lite.tensor_info import NO_TENSOR, TensorInfo

ABSENT = -1
"""The index of an optional input that is left out."""


class Node(NamedTuple):
    """One operator. `name` is what users see, and its key in `params`.

    The graphs that it runs are among its `options`. `intermediates` only hold scales.
    """

    name: str
    builtin: Builtin
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    options: Mapping[str, Any]
    intermediates: tuple[int, ...] = ()

    @property
    def subgraphs(self) -> list[Graph]:
        return [value for value in self.options.values() if isinstance(value, Graph)]

    @property
    def has_effect(self) -> bool:
        """Whether it reads or changes the model's state."""
        if self.builtin.has_effect or self.builtin.variables:
            return True
        return any(graph.has_effect for graph in self.subgraphs)

    def site(self, tensors: Sequence[TensorInfo]) -> Site:
        inputs = [NO_TENSOR if index == ABSENT else tensors[index] for index in self.inputs]
        outputs, intermediates = (
            [tensors[i] for i in side] for side in (self.outputs, self.intermediates)
        )
        return Site(self.name, inputs, outputs, intermediates, self.options)


@dataclasses.dataclass(frozen=True, eq=False)
class Graph:
    """Nodes are in the order in which they run, and name tensors by their index.

    `number` is the graph's place among those of its file. The names are those of its signature.
    """

    tensors: Sequence[TensorInfo]
    nodes: Sequence[Node]
    inputs: Sequence[int]
    outputs: Sequence[int]
    number: int = 0
    input_names: Sequence[str] = ()
    output_names: Sequence[str] = ()

    def infos(self, indices: Iterable[int]) -> list[TensorInfo]:
        return [NO_TENSOR if index == ABSENT else self.tensors[index] for index in indices]

    def site(self, node: Node) -> Site:
        return node.site(self.tensors)

    @functools.cached_property
    def has_effect(self) -> bool:
        return any(node.has_effect for node in self.nodes)

    @functools.cached_property
    def makers(self) -> dict[int, Node]:
        """The node that gives each computed tensor."""
        return {index: node for node in self.nodes for index in node.outputs}

    @functools.cached_property
    def readers(self) -> collections.Counter[int]:
        """How often each tensor is an input of a node, or an output of the graph."""
        return collections.Counter(
            [*self.outputs, *(i for node in self.nodes for i in node.inputs)]
        )

    @functools.cached_property
    def labels(self) -> list[str]:
        """The tensors' names. One that is empty or repeated gets `#` and its index after it."""
        counts = collections.Counter(info.name for info in self.tensors)
        return [
            info.name if info.name and counts[info.name] == 1 else f"{info.name}#{index}"
            for index, info in enumerate(self.tensors)
        ]

    def family(self) -> list[Graph]:
        """This graph, and then once each of those that it runs."""
        found = {self: None}
        for graph in (queue := [self]):
            fresh = [g for node in graph.nodes for g in node.subgraphs if g not in found]
            queue += dict.fromkeys(fresh)
            found |= dict.fromkeys(fresh)
        return queue

    def behind(self, wanted: Iterable[int], given: Collection[int] = ()) -> list[Node]:
        """The nodes that compute the tensors `wanted`, where those `given` need no computing."""
        needed, nodes = set(wanted), []
        for node in reversed(self.nodes):
            if any(index in needed and index not in given for index in node.outputs):
                needed.update(node.inputs)
                nodes.append(node)
        return nodes[::-1]

    def reached_from(self, sources: Iterable[int]) -> set[int]:
        """The tensors whose values depend on those of `sources`, or on the model's state."""
        reached = {*sources, *(i for i, info in enumerate(self.tensors) if info.is_variable)}
        for node in self.nodes:
            is_reached = node.builtin.reads_values and not reached.isdisjoint(node.inputs)
            if is_reached or node.has_effect:
                reached.update(node.outputs)
        return reached
