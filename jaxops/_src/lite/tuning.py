"""A model's weights and biases as real numbers, and the way back to what its file holds."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxops._src.base import convert, dtypes
from jaxops._src.base.checks import require
from jaxops._src.base.tracing import as_jax
from jaxops._src.lite import params as maps, stored
from jaxops._src.lite.builtins.record import Parameter
from jaxops._src.lite.execution import Operand
from jaxops._src.lite.graph import ABSENT, Graph, Node
from jaxops._src.lite.params import QuantizationParams
from jaxops._src.lite.writing import Change

Parameters = dict[str, dict[str, jax.Array]]

_LIMITS = {"float16": (65520, "fit float16")}
DECODERS = ("dequantize", "densify")


class _Source(NamedTuple):
    """The constant behind a layer's input, which `is_shared` if anything else reads it."""

    parameter: Parameter
    tensor: int
    is_shared: bool


class Layer:
    """A node with weights that are constants of the file, as they are or after decoding."""

    def __init__(self, graph: Graph, position: int, may_shrink: bool) -> None:
        self._may_shrink = may_shrink
        self._graph, self._position, self._node = graph, position, graph.nodes[position]
        self._site = site = graph.site(self._node)
        found = (
            _source(graph, self._node, each) for each in self._node.builtin.parameters_at(site)
        )
        sources = {source.parameter.place: source for source in found if source}
        self._sources = {
            place: source
            for place, source in sources.items()
            if source.parameter.weights is None or source.parameter.weights in sources
        }
        self._biases = {
            place: stored.StoredBias(site.inputs[place], site.inputs[weights], factor(site))
            for place, ((_, _, weights, factor, *_), *_) in self._sources.items()
            if weights is not None and site.inputs[place].type != "float32"
        }
        self.infos = {s.parameter.name: graph.tensors[s.tensor] for s in self._sources.values()}

    def real(self) -> dict[str, np.ndarray]:
        return {
            name: self._biases[place].real
            if place in self._biases
            else stored.real_weights(self.infos[name])
            for place, name in self._names()
        }

    def checked(self, given: Any) -> dict[str, Any]:
        _require_keys(given, self.infos, f"params[{self._node.name!r}]")
        arrays = {}
        for key, info in self.infos.items():
            name = f"params[{self._node.name!r}][{key!r}]"
            array = convert.tensor(given[key], name, dtypes.FLOAT, hint=np.float32)
            if array.shape != info.shape:
                raise ValueError(f"{name} must have shape {info.shape}, got {array.shape}")
            if info.type != "float32":
                limit, must = _LIMITS.get(info.type, (np.inf, "be finite"))
                message = f"{name} must {must}, got {{}}"
                require(lambda array, limit: abs(array) < limit, message, array, np.float32(limit))
            arrays[key] = array.astype(np.float32)
        return arrays

    def rounded(self, real: Mapping[str, jax.Array]) -> dict[int, Operand]:
        """What the file would hold, for each place."""
        given = {place: real[name] for place, name in self._names()}
        partners = {self._sources[place].parameter.weights: place for place in self._biases}
        result = {}
        for place, name in self._names():
            if place not in self._biases:
                bias = partners.get(place)
                least = 0.0 if bias is None else self._biases[bias].least_weights_scale(given[bias])
                result[place] = stored.rounded_weights(
                    given[place], self.infos[name], least, self._may_shrink
                )
                if bias is not None:
                    integers = self._biases[bias].rounded(
                        given[bias], result[place].info.grid.scale
                    )
                    result[bias] = Operand(integers, self._site.inputs[bias])
        return result

    def operands(self, real: Mapping[str, jax.Array]) -> dict[int, Operand]:
        """What the node gets, for each place."""
        return {
            place: self._decoded(place, operand) for place, operand in self.rounded(real).items()
        }

    def contents(self, real: Mapping[str, jax.Array]) -> dict[int, Any]:
        """The arrays in `rounded`, to leave a jitted function."""
        return {
            place: (value.integers, None) if place in self._biases else (value, info.params)
            for place, (value, info) in self.rounded(real).items()
        }

    def changes(self, contents: Mapping[int, Any]) -> Iterator[Change]:
        for place, (parameter, index, is_shared) in self._sources.items():
            old, (values, params) = self._graph.tensors[index], contents[place]
            if place not in self._biases and self._site.inputs[place].is_quantized:
                self._require_factor(place, params)
            if place in self._biases:
                weights = contents[parameter.weights or 0][1]
                is_same = maps.are_equal(weights, self._site.inputs[parameter.weights or 0].grid)
                scale = self._biases[place].scale(np.asarray(weights.scale))
                params = (
                    old.params
                    if is_same
                    else QuantizationParams(scale, 0, np.int32, 0 if scale.ndim else None)
                )
            new = old._replace(
                constant=np.asarray(values).astype(old.dtype),
                params=jax.tree.map(np.asarray, params),
            )
            is_rescaled = new.params is not None and not maps.are_equal(
                new.params, old.params or new.params
            )
            if not is_rescaled and np.array_equal(
                np.asarray(values), np.asarray(old.constant), equal_nan=True
            ):
                continue
            if is_shared and index != self._node.inputs[place]:
                # A decoder of its own would move every later layer, and so change their names.
                new = self._site.inputs[place]._replace(constant=stored.real_weights(new))
            yield Change(
                self._graph.number, self._position, place, None if is_shared else index, new
            )

    def _require_factor(self, place: int, weights: QuantizationParams) -> None:
        """XNNPACK refuses a file in which one step of a layer's sum is 256 steps of its output."""
        output, old = self._site.outputs[0], self._site.inputs[place].grid
        if output.is_quantized:
            factors = np.asarray(weights.scale) * self._sources[place].parameter.factor(self._site)
            if ((factors >= 256 * output.grid.scale) & (weights.scale > old.scale)).any():
                raise ValueError(
                    f"the weights of layer {self._node.name} have grown far beyond the range of "
                    "its output, and the interpreter would refuse them"
                )

    def _names(self) -> list[tuple[int, str]]:
        return [(place, source.parameter.name) for place, source in self._sources.items()]

    def _decoded(self, place: int, operand: Operand) -> Operand:
        (value, info), expected = operand, self._site.inputs[place]
        if info.is_quantized and not expected.is_quantized:
            return Operand(maps.real_values(value, info.grid), expected)
        return Operand(value, expected._replace(params=info.params))


def layers_of(graph: Graph, shrinking: Collection[str]) -> dict[str, Layer]:
    """The scales of any layer grow with its weights, and those of the `shrinking` also shrink."""
    layers = {}
    for part in graph.family():
        for position, node in enumerate(part.nodes):
            try:
                layers[node.name] = Layer(part, position, node.name in shrinking)
            except ValueError as error:
                raise ValueError(f"layer {node.name}: {error}") from error
    return {name: layer for name, layer in layers.items() if layer.infos}


def real_parameters(layers: Mapping[str, Layer]) -> Parameters:
    return {name: jax.tree.map(as_jax, layer.real()) for name, layer in layers.items()}


def checked(layers: Mapping[str, Layer], params: Any) -> Parameters:
    _require_keys(params, layers, "params")
    return {name: layer.checked(params[name]) for name, layer in layers.items()}


def _source(graph: Graph, node: Node, parameter: Parameter) -> _Source | None:
    index = node.inputs[parameter.place] if parameter.place < len(node.inputs) else ABSENT
    is_shared = graph.readers[index] > 1
    while (maker := graph.makers.get(index)) and maker.builtin.name in DECODERS:
        index = maker.inputs[0]
        is_shared |= graph.readers[index] > 1
    if index == ABSENT or graph.tensors[index].constant is None:
        return None
    return _Source(parameter, index, is_shared)


def _require_keys(given: Any, expected: Mapping[str, Any], name: str) -> None:
    if not isinstance(given, Mapping):
        raise TypeError(f"{name} must be a dict as in model.params, got {type(given).__name__}")
    if odd := given.keys() ^ expected.keys():
        raise ValueError(f"{name} must have the keys of model.params; it differs in {sorted(odd)}")
