"""A loaded model's weights and biases as real numbers, and the way back to its integers."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxops._src.base import convert, dtypes, pytrees
from jaxops._src.base.checks import require
from jaxops._src.base.declaration import kernel
from jaxops._src.base.tracing import as_jax, evaluated_if_concrete
from jaxops._src.lite import params as maps
from jaxops._src.lite.graph import WEIGHTED, Graph, Node
from jaxops._src.lite.params import QuantizationParams
from jaxops._src.lite.tensor import QuantizedTensor, holding
from jaxops._src.lite.weighted import Bias, rounded_bias

Parameters = dict[str, dict[str, jax.Array]]


class Tunable:
    """A layer whose weights, and bias if it has one, are constants of the file."""

    def __init__(self, graph: Graph, node: Node) -> None:
        x, weights, *bias = (graph.tensors[index] for index in node.inputs)
        self.stored: list[Any] = [each.constant for each in (weights, *bias)]
        # Some kernels overflow on -128, so tuning does not bring it into weights that lack it.
        narrow = {"narrow_range": bool(self.stored[0].min() > -128)}
        self._params = pytrees.made(QuantizationParams, **vars(weights.params) | narrow)
        scale = np.asarray(self._params.scale)
        self._bias_scale = np.maximum(vars(x.params)["scale"] * scale, maps.SMALLEST_SCALE)
        axis = self._params.axis or 0
        along = scale.reshape(-1, *[1] * (len(weights.shape) - 1 - axis % len(weights.shape)))
        self.real = {"weights": self.stored[0].astype(np.float32) * along}
        if bias:
            self.real["bias"] = self.stored[1].astype(np.float32) * self._bias_scale

    def operands(self, given: Any, layer: str) -> list[Any]:
        """The layer's weights and bias for the real values `given`."""
        _require_keys(given, self.real, f"params[{layer!r}]")
        arrays = {}
        for key, original in self.real.items():
            name = f"params[{layer!r}][{key!r}]"
            array = convert.tensor(given[key], name, dtypes.FLOAT, hint=np.float32)
            if array.shape != original.shape:
                raise ValueError(f"{name} must have shape {original.shape}, got {array.shape}")
            require(lambda array: abs(array) < np.inf, name + " must be finite, got {}", array)
            arrays[key] = array.astype(np.float32)
        weights = evaluated_if_concrete(_quantized, arrays["weights"], self._params)
        return [weights, self._bias(arrays["bias"])] if "bias" in arrays else [weights]

    def _bias(self, real: Any) -> Bias:
        """Only the change is rounded, since `float32` cannot hold every stored bias."""
        message = "bias {} does not fit int32 at its scale of {}"
        require(lambda real, scale: abs(real) <= scale * 2.0**31, message, real, self._bias_scale)
        change = evaluated_if_concrete(jnp.subtract, real, self.real["bias"])
        return evaluated_if_concrete(_moved, self.stored[1], rounded_bias(change, self._bias_scale))


def tunable_layers(graph: Graph) -> dict[str, Tunable]:
    return {
        name: Tunable(graph, node)
        for name, node in graph.layers().items()
        if node.builtin in WEIGHTED
        and all(graph.tensors[index].constant is not None for index in node.inputs[1:])
    }


def real_parameters(layers: Mapping[str, Tunable]) -> Parameters:
    return {name: jax.tree.map(as_jax, layer.real) for name, layer in layers.items()}


def operands(layers: Mapping[str, Tunable], params: Any) -> dict[str, list[Any]]:
    _require_keys(params, layers, "params")
    return {name: layer.operands(params[name], name) for name, layer in layers.items()}


def changed_constants(
    graph: Graph, layers: Mapping[str, Tunable], params: Any
) -> Iterator[tuple[tuple[int, int], np.ndarray]]:
    """The integers that differ from the file's, each with its node and its place there."""
    positions = {name: position for position, name in enumerate(graph.layers())}
    for name, (weights, *bias) in operands(layers, params).items():
        integers = [weights.values, *(each.integers for each in bias)]
        for place, (new, old) in enumerate(zip(integers, layers[name].stored, strict=True), 1):
            if not np.array_equal(new, old):
                yield (positions[name], place), np.asarray(new).astype(old.dtype)


def _require_keys(given: Any, expected: Mapping[str, Any], name: str) -> None:
    if not isinstance(given, Mapping):
        raise TypeError(f"{name} must be a dict as in model.params, got {type(given).__name__}")
    if odd := given.keys() ^ expected.keys():
        raise ValueError(f"{name} must have the keys of model.params; it differs in {sorted(odd)}")


@kernel
def _quantized(real: jax.Array, params: QuantizationParams) -> QuantizedTensor:
    return holding(maps.rounded_levels(real, params), params)


@kernel
def _moved(stored: jax.Array, change: Bias) -> Bias:
    return Bias(stored + change.integers, stored.astype(jnp.float32) + change.smooth)
