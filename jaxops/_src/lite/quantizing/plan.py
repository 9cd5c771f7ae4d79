"""Which nodes of a float graph are to compute in integers, and the params of each tensor."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from jaxops._src.lite.builtins.record import Scales
from jaxops._src.lite.builtins.variables import CALL_ONCE
from jaxops._src.lite.graph import ABSENT, Graph, Node
from jaxops._src.lite.params import QuantizationParams
from jaxops._src.lite.quantizing import ranges as measured
from jaxops._src.lite.quantizing.ranges import Place, Range
from jaxops._src.lite.tensor_info import TensorInfo

_ANY_SCALE = {name: QuantizationParams(1.0, 0, name) for name in ("int4", "int8", "int16")}


class Plan:
    """Tensors that must have the same params form a group, whose range covers them all.

    `types` has, for each node that changes, the new type of each input that does.
    """

    def __init__(
        self, graph: Graph, ranges: Mapping[Place, Range], weights: str, activations: str
    ) -> None:
        self._weights, self.activations = weights, activations
        self.integer_type = "int8" if activations == "float32" else activations
        self.types: dict[str, dict[int, str]] = {}
        self.in_integers: set[str] = set()
        self._ranges, self._leaders = dict(ranges), {}  # type: ignore[var-annotated]
        self._fixed: dict[Place, QuantizationParams] = {}
        self._add(graph)
        self._members = collections.defaultdict(list)
        for place in {*self._ranges, *self._fixed}:
            self._members[self._leader(place)].append(place)

    def params_of(self, graph: Graph, index: int, dtype: str | None = None) -> QuantizationParams:
        members = sorted(self._members[self._leader((graph.number, index))])
        ends = [end for place in members for end in self._ranges.get(place, ())]
        low, high, dtype = min([0.0, *ends]), max([0.0, *ends]), dtype or self.integer_type
        for params in (self._fixed[place] for place in members if place in self._fixed):
            first, last = (np.add(params.limits, (-1, 1)) - params.zero_point) * params.scale
            if params.dtype == dtype and first <= low and high <= last:
                return params
        return _covering(low, high, dtype)

    def fixed_params(self, graph: Graph, index: int) -> QuantizationParams | None:
        """Those that the tensor's builtin prescribes."""
        return self._fixed.get((graph.number, index))

    def _add(self, graph: Graph) -> None:
        integers = set(graph.inputs if self.activations != "float32" else ())
        for node in graph.nodes:
            computed = [i for i in _floats(graph, node.inputs) if graph.tensors[i].constant is None]
            # Moving what is float anyway would only cost it its precision.
            is_among_floats = (
                node.builtin.scales is Scales.SHARED and computed and integers.isdisjoint(computed)
            )
            if (
                node.builtin.name == "dequantize"
                and graph.tensors[node.inputs[0]].kind == f"q{self.activations}"
            ):
                self._fixed[graph.number, node.outputs[0]] = graph.tensors[node.inputs[0]].grid
                self.in_integers.add(node.name)
                self.types[node.name] = {}
            elif (node.subgraphs or not is_among_floats) and (
                types := self._integer_types(graph, node)
            ) is not None:
                self.types[node.name] = types
                self.in_integers.add(node.name)
                self._constrain(graph, node)
            elif types := self._hybrid_types(graph, node):
                self.types[node.name] = types
            integers.update(node.outputs if node.name in self.in_integers else ())
            for part in node.subgraphs if node.builtin is not CALL_ONCE else ():
                self._add(part)

    def _integer_types(self, graph: Graph, node: Node) -> dict[int, str] | None:
        builtin, site = node.builtin, graph.site(node)
        roles = {
            each.place: each
            for each in builtin.parameters_at(site)
            if site.input(each.place).constant is not None
        }
        is_table = builtin.scales is Scales.SHARED and roles
        is_wanted = self.activations != "float32" or is_table
        if not (is_wanted and builtin.scales and _floats(graph, (*node.inputs, *node.outputs))):
            return None
        if self.integer_type == "int16" and not builtin.takes_int16:
            return None
        floats = [place for place, info in enumerate(site.inputs) if info.type == "float32"]
        biases = {
            each.place for each in builtin.parameters_at(site) if each.weights is not None
        } & {*floats}
        weights = set() if is_table else roles.keys() - biases
        if biases and not (weights and biases <= roles.keys()):
            return None
        for kind in (self._weights, "int8", self.integer_type):
            types = dict.fromkeys(floats, self.integer_type) | dict.fromkeys(
                weights & {*floats}, kind
            )
            types |= dict.fromkeys(biases, "int64" if self.integer_type == "int16" else "int32")
            if _fits(graph, node, types, self.integer_type):
                return types
        return None

    def _hybrid_types(self, graph: Graph, node: Node) -> dict[int, str]:
        """Integer weights for a layer that computes in floats."""
        site = graph.site(node)
        roles = [
            each
            for each in node.builtin.parameters_at(site)
            if each.weights is None and not each.stays_real
        ]
        places = [each.place for each in roles if site.input(each.place).type == "float32"]
        if all(site.inputs[place].constant is not None for place in places):
            for kind in (self._weights, "int8"):
                if _fits(graph, node, types := dict.fromkeys(places, kind), None):
                    return types
        return {}

    def _constrain(self, graph: Graph, node: Node) -> None:
        scales = node.builtin.scales
        if isinstance(scales, Mapping):
            self._fixed[graph.number, node.outputs[0]] = scales[self.integer_type]
        elif node.subgraphs:
            for places in _passed_together(graph, node):
                self._join(places)
        elif scales is Scales.SHARED:
            self._join(
                (graph.number, index) for index in _floats(graph, (*node.inputs, *node.outputs))
            )
        # All of a table is needed. Any other constant that shares its params shows in the result.
        for index in _floats(graph, node.inputs[:1] if scales is Scales.SHARED else node.inputs):
            if (values := graph.tensors[index].constant) is not None:
                self._ranges.setdefault((graph.number, index), measured.of_constant(values))

    def _join(self, places: Iterable[Place]) -> None:
        first, *others = map(self._leader, places)
        self._leaders.update({other: first for other in others if other != first})

    def _leader(self, place: Place) -> Place:
        while place in self._leaders:
            place = self._leaders[place]
        return place


def _covering(low: float, high: float, dtype: str) -> QuantizationParams:
    params = QuantizationParams.from_range(low, high, symmetric=dtype == "int16", dtype=dtype)
    return QuantizationParams(np.asarray(params.scale), np.asarray(params.zero_point), dtype)


def _floats(graph: Graph, indices: Iterable[int]) -> list[int]:
    return [
        index for index in indices if index != ABSENT and graph.tensors[index].type == "float32"
    ]


def _fits(graph: Graph, node: Node, types: Mapping[int, str], output: str | None) -> bool:
    def retyped(info: TensorInfo, kind: str | None) -> TensorInfo:
        return info._replace(type=kind, params=_ANY_SCALE.get(kind)) if kind else info

    site = graph.site(node)
    inputs = [retyped(info, types.get(place)) for place, info in enumerate(site.inputs)]
    outputs = [retyped(info, output if info.type == "float32" else None) for info in site.outputs]
    return not any(
        node.builtin.unsupported(dataclasses.replace(site, inputs=inputs, outputs=outputs))
    )


def _passed_together(graph: Graph, node: Node) -> Iterator[Sequence[Place]]:
    """The tensors on both sides of each way into or out of the node's subgraphs."""

    def places(part: Graph, indices: Sequence[int]) -> list[Place]:
        return [(part.number, index) for index in indices]

    count = len(node.subgraphs[0].inputs)
    inward = [
        places(graph, node.inputs[len(node.inputs) - count :]),
        *(places(part, part.inputs) for part in node.subgraphs),
    ]
    bodies = [part for part in node.subgraphs if part is not node.options.get("cond_subgraph")]
    outward = [places(graph, node.outputs), *(places(part, part.outputs) for part in bodies)]
    for sides in [inward + outward] if "cond_subgraph" in node.options else [inward, outward]:
        yield from zip(*sides, strict=True)
