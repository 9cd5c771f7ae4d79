"""Writes a float graph again, in integers, as a plan says."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping

import numpy as np

from jaxops._src.lite import params as maps, stored
from jaxops._src.lite.builtins.record import Parameter, Scales
from jaxops._src.lite.builtins.table import BUILTINS
from jaxops._src.lite.builtins.variables import CALL_ONCE
from jaxops._src.lite.graph import ABSENT, Graph, Node
from jaxops._src.lite.params import QuantizationParams
from jaxops._src.lite.quantizing.plan import Plan
from jaxops._src.lite.tensor_info import TensorInfo

SUFFIX = "/quantized"
"""Of the name of a tensor that has a float form too."""


def quantized(graph: Graph, plan: Plan, edges: str, runtime: str) -> Graph:
    """Its float inputs and outputs get the type `edges`. Layers and tensors keep their names."""
    return _Writer(graph, plan, runtime).graph(edges)


class _Writer:
    def __init__(self, graph: Graph, plan: Plan, runtime: str) -> None:
        self._graph, self._plan, self._runtime = graph, plan, runtime
        self._tensors: list[TensorInfo] = []
        self._nodes: list[Node] = []
        self._forms: dict[int, list[int]] = {}
        """For a tensor of the old graph, the new ones that hold it. The first is computed."""

    def graph(self, edges: str) -> Graph:
        old = self._graph
        inputs = [self._defined(index, self._params(index, edges)) for index in old.inputs]
        for node in old.nodes:
            self._add(node)
        outputs = [self._as(index, self._params(index, edges)) for index in old.outputs]
        for index, new in zip((*old.inputs, *old.outputs), inputs + outputs, strict=True):
            for other in self._forms.get(index, ()):
                self._rename(other, old.labels[index] + SUFFIX * (other != new))
        return dataclasses.replace(
            old, tensors=self._tensors, nodes=self._nodes, inputs=inputs, outputs=outputs
        )

    def _add(self, node: Node) -> None:
        plan, graph = self._plan, self._graph
        types, is_integer = plan.types.get(node.name, {}), node.name in plan.in_integers
        if is_integer and node.builtin.name == "dequantize":
            self._forms[node.outputs[0]] = [self._as(node.inputs[0], None)]
            return
        roles = {each.place: each for each in node.builtin.parameters_at(graph.site(node))}
        inputs: dict[int, int] = {}
        weights = []
        for place, index in enumerate(node.inputs):
            is_constant = index != ABSENT and graph.tensors[index].constant is not None
            if node.builtin.name == "quantize" and self._is_computed_in_int8(index):
                inputs[place] = self._forms[index][0]
            elif place not in types:
                inputs[place] = self._as(index, None)
            elif not is_constant or place not in roles or node.builtin.scales is Scales.SHARED:
                inputs[place] = self._as(index, self._params(index, types[place]))
            elif roles[place].weights is None:
                weights.append(roles[place])
        for role in weights:
            inputs |= self._weights(node, role, roles, types, inputs)

        edges = plan.integer_type if is_integer else "float32"
        outputs = [
            self._defined(
                index,
                (is_integer and plan.fixed_params(graph, index)) or self._params(index, edges),
            )
            for index in node.outputs
        ]
        options = {
            key: quantized(x, plan, edges, self._runtime)
            if isinstance(x, Graph) and node.builtin is not CALL_ONCE
            else x
            for key, x in node.options.items()
        }
        if types and not is_integer and "asymmetric_quantize_inputs" in options:
            options["asymmetric_quantize_inputs"] = True
        between = tuple(self._new(graph.tensors[index]) for index in node.intermediates)
        operands = tuple(inputs[place] for place in range(len(node.inputs)))
        self._nodes.append(
            Node(node.name, node.builtin, operands, tuple(outputs), options, between)
        )

    def _weights(
        self,
        node: Node,
        role: Parameter,
        roles: Mapping[int, Parameter],
        types: Mapping[int, str],
        inputs: Mapping[int, int],
    ) -> dict[int, int]:
        """Symmetric weights, and their bias if that is of integers too."""
        info = self._graph.tensors[node.inputs[role.place]]
        # LiteRT for Microcontrollers takes one scale for the int4 weights of a dense layer.
        is_whole = (self._runtime, types[role.place], node.builtin.name) == (
            "micro",
            "int4",
            "fully_connected",
        )
        axis = None if is_whole or role.axis is None or info.shape[role.axis] == 1 else role.axis
        bias = next(
            (each for each in roles.values() if each.weights == role.place and each.place in types),
            None,
        )
        if bias is None:
            return {role.place: self._new(stored.symmetric(info, types[role.place], axis))}
        site = self._graph.site(node)
        given = [
            self._tensors[inputs[place]] if inputs.get(place, ABSENT) != ABSENT else old
            for place, old in enumerate(site.inputs)
        ]
        factor = bias.factor(dataclasses.replace(site, inputs=given))
        pair = stored.with_bias(
            info, types[role.place], axis, site.inputs[bias.place], types[bias.place], factor
        )
        return dict(zip((role.place, bias.place), map(self._new, pair), strict=True))

    def _is_computed_in_int8(self, index: int) -> bool:
        return index in self._forms and self._tensors[self._forms[index][0]].kind == "qint8"

    def _params(self, index: int, dtype: str) -> QuantizationParams | None:
        is_changed = dtype != "float32" and self._graph.tensors[index].type == "float32"
        return self._plan.params_of(self._graph, index, dtype) if is_changed else None

    def _values(self, index: int) -> np.ndarray:
        return np.asarray(self._graph.tensors[index].constant)

    def _described(self, index: int, params: QuantizationParams | None) -> TensorInfo:
        info = self._graph.tensors[index]._replace(name=self._graph.labels[index])
        return info if params is None else info._replace(type=params.dtype.name, params=params)

    def _defined(self, index: int, params: QuantizationParams | None) -> int:
        self._forms[index] = [self._new(self._described(index, params))]
        return self._forms[index][0]

    def _as(self, index: int, params: QuantizationParams | None) -> int:
        """The tensor with `params`, or else with its old type."""
        if index == ABSENT:
            return ABSENT
        wanted = self._described(index, params)
        if wanted.constant is not None:
            return self._new(
                wanted if params is None else stored.rounded_to(wanted, self._values(index))
            )
        if index not in self._forms:  # A variable.
            return self._defined(index, None)
        for form in self._forms[index]:
            info = self._tensors[form]
            if info.type == wanted.type and (params is None or maps.are_equal(info.grid, params)):
                return form
        source, op = self._forms[index][0], "dequantize" if params is None else "quantize"
        self._forms[index].append(result := self._new(wanted._replace(name=f"{wanted.name}/{op}d")))
        name = f"{op}_{self._graph.number}_{len(self._nodes)}"
        self._nodes.append(Node(name, BUILTINS[op], (source,), (result,), {}))
        return result

    def _new(self, info: TensorInfo) -> int:
        self._tensors.append(info)
        return len(self._tensors) - 1

    def _rename(self, index: int, name: str) -> None:
        self._tensors[index] = self._tensors[index]._replace(name=name)
