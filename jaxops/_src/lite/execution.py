"""Runs a graph's nodes as layers."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jaxops._src.array.strided_index import as_slices, strided_index
from jaxops._src.base import static
from jaxops._src.lite import activations, elementwise, movement, pooling, weighted
from jaxops._src.lite.graph import WEIGHTED, Graph, Node, TensorInfo
from jaxops._src.lite.params import QuantizationParams
from jaxops._src.lite.tensor import QuantizedTensor, holding

_MOST_ELEMENTS = 2**31 - 1


def labelled(values: Any, info: TensorInfo) -> Any:
    """`values` as the layers take a tensor of this kind."""
    return holding(values, _params_of(info)) if info.dtype.itemsize == 1 else values


def run(
    graph: Graph, inputs: Sequence[Any], tuned: Mapping[str, Sequence[Any]], runtime: str
) -> dict[int, Any]:
    """The inputs and each node's result, by tensor. `tuned` replaces layers' weights and biases."""
    values = dict(zip(graph.inputs, inputs, strict=True))
    for name, node in graph.layers().items():
        try:
            operands = [
                values[index] if info.constant is None else labelled(info.constant, info)
                for index, info in ((index, graph.tensors[index]) for index in node.inputs)
            ]
            operands[1:] = tuned.get(name, operands[1:])
            output = graph.tensors[node.output]
            result = _result(node, operands, output, runtime)
            if math.prod(result.shape) > _MOST_ELEMENTS:
                raise ValueError(f"its result of shape {result.shape} is too large")
        except (OverflowError, TypeError, ValueError) as error:
            raise ValueError(f"layer {name}: {error}") from error
        is_quantized = isinstance(result, QuantizedTensor)
        values[node.output] = labelled(result.values, output) if is_quantized else result
    return values


def _params_of(info: TensorInfo) -> QuantizationParams:
    if info.params is None:
        raise ValueError(f"the {info.dtype} tensor {info.name!r} has no scale")
    return info.params


def _result(node: Node, operands: list[Any], output: TensorInfo, runtime: str) -> Any:
    builtin, options, (x, *others) = node.builtin, dict(node.options), operands
    match builtin:
        case _ if builtin in WEIGHTED:
            options.pop("multiplier", None)  # The shapes imply it, and the runtimes go by those.
            weights, bias = (*others, None)[:2]
            layer = getattr(weighted, builtin)
            return layer(x, weights, bias, _params_of(output), **options, runtime=runtime)
        case "add" | "sub" | "mul" | "quantize":
            layer = getattr(elementwise, builtin)
            return layer(*operands, _params_of(output), **options, runtime=runtime)
        case "dequantize":
            return x.dequantize()
        case "average_pool_2d" | "max_pool_2d":
            return getattr(pooling, builtin)(x, **options, runtime=runtime)
        case "mean":
            return pooling.mean(x, others[0], _params_of(output), **options, runtime=runtime)
        case "softmax" | "logistic" | "tanh":
            _require_fixed_params(_params_of(output), activations.OUTPUT_PARAMS[builtin])
            return getattr(activations, builtin)(x, **options, runtime=runtime)
        case "concatenation":
            params = _params_of(output)
            return movement.concatenation(operands, params, axis=options["axis"], runtime=runtime)
        case "strided_slice" if not isinstance(x, QuantizedTensor):
            spans, shape = strided_index(x.shape, *others, **options)
            return x[as_slices(spans)].reshape(shape)
        case "pad" | "transpose" | "strided_slice":
            return getattr(movement, builtin)(*operands, **options)
        case "shape":
            return np.array(x.shape, output.dtype)
        case "pack":
            return np.stack(operands, options["axis"])
    return movement.reshape(x, _new_shape(node, x.shape, others))


def _new_shape(node: Node, shape: tuple[int, ...], others: list[Any]) -> Sequence[int]:
    if node.builtin == "expand_dims":
        axis = static.axis(others[0].item(), "axis", len(shape) + 1)
        return (*shape[:axis], 1, *shape[axis:])
    if node.builtin == "squeeze":
        named = node.options["squeezed"]
        axes = [] if named is None else [static.axis(axis, "axis", len(shape)) for axis in named]
        return [n for axis, n in enumerate(shape) if (axis not in axes if axes else n != 1)]
    if others and others[0].ndim == 1:
        return others[0]
    return () if node.options["shape"] is None else node.options["shape"]


def _require_fixed_params(given: QuantizationParams, fixed: QuantizationParams) -> None:
    if not np.isclose(given.scale, fixed.scale, 1e-3) or given.zero_point != fixed.zero_point:
        raise ValueError(f"its output must have {fixed}, got {given}")
