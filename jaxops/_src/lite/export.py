"""Turns a function that is built from the layers into a `.tflite`."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from jaxops._src.base import convert, dtypes, files, host
from jaxops._src.base.declaration import op
from jaxops._src.base.tracing import is_traced
from jaxops._src.lite import layer, params as maps, writing
from jaxops._src.lite.graph import WEIGHTED, Graph, Node, TensorInfo
from jaxops._src.lite.params import QuantizationParams
from jaxops._src.lite.recording import SAME_INTEGERS, Step, recording
from jaxops._src.lite.tensor import QuantizedTensor, holding
from jaxops._src.lite.weighted import Bias

_INPUT = dtypes.kind("int8, uint8 or a real floating-point type", np.int8, np.uint8, dtypes.FLOAT)


@op(kind="host")
def export(
    fn: Callable[..., Any], *example_inputs: Any, path: str | os.PathLike[str] | None = None
) -> bytes:
    """The bytes of a `.tflite` that computes `fn`, also written to `path` if that is given.

    The examples give the shapes and types of the inputs: floats, int8 or uint8 arrays, or
    `QuantizedTensor`s. `fn` returns one such value or several. Only layers may touch what depends
    on the inputs; what does not, such as weights and params, is worked out now and stored.

    >>> params = ops.lite.QuantizationParams(0.1)
    >>> def network(x):
    ...     x = ops.lite.quantize(x, params)
    ...     return ops.lite.fully_connected(x, [[1.0, -2.0]], None, params)
    >>> ops.lite.load(ops.lite.export(network, np.zeros((1, 2), np.float32)))([[3.0, 1.0]])
    Array([[10]], dtype=int8)
    """
    host.require_untraced(example_inputs, "an example input")
    if path is not None:
        host.require_no_trace()
    if not example_inputs:
        raise TypeError("fn needs at least one example input")
    graphs = []

    def traced(*arrays: Any) -> None:
        inputs = [
            holding(array, example.params) if isinstance(example, QuantizedTensor) else array
            for array, example in zip(arrays, example_inputs, strict=True)
        ]
        # Without `jit`, a layer's result is the very object that the next layer gets.
        with jax.ensure_compile_time_eval(), jax.disable_jit(), recording() as steps:
            result = fn(*inputs)
        outputs = jax.tree.leaves(result, lambda leaf: isinstance(leaf, QuantizedTensor))
        graphs.append(_Builder().graph(inputs, steps, outputs))

    jax.eval_shape(traced, *map(_array_type, example_inputs))
    data = writing.from_graph(graphs[0])
    if path is not None:
        files.write_whole(path, data)
    return data


def _array_type(example: Any) -> jax.ShapeDtypeStruct:
    if isinstance(example, QuantizedTensor):
        return jax.ShapeDtypeStruct(example.shape, np.float32)
    if not isinstance(example, jax.ShapeDtypeStruct):
        example = convert.tensor(example, "an example input", _INPUT, hint=np.float32)
    if example.dtype not in _INPUT.dtypes:
        raise TypeError(f"an example input must be of {_INPUT.description}, got {example.dtype}")
    is_real = example.dtype in dtypes.FLOAT.dtypes
    return jax.ShapeDtypeStruct(example.shape, np.float32 if is_real else example.dtype)


def _array_of(value: Any) -> Any:
    return value.values if isinstance(value, QuantizedTensor) else value


def _needed(steps: list[Step], outputs: Sequence[Any]) -> list[Step]:
    """The steps between the inputs and the outputs."""
    wanted, kept = {id(_array_of(output)) for output in outputs}, []
    for step in reversed(steps):
        if id(result := _array_of(step.result)) in wanted and is_traced(result):
            wanted.update(id(_array_of(operand)) for operand in step.operands)
            kept.append(step)
    return kept[::-1]


class _Builder:
    def __init__(self) -> None:
        self._tensors: list[TensorInfo] = []
        self._nodes: list[Node] = []
        self._by_tracer: dict[int, int] = {}

    def graph(self, inputs: list[Any], steps: list[Step], outputs: list[Any]) -> Graph:
        if not outputs or not all(is_traced(_array_of(output)) for output in outputs):
            raise ValueError("fn must return something, and each output must depend on an input")
        starts = [self._computed(x, f"input_{place}") for place, x in enumerate(inputs)]
        for step in _needed(steps, outputs):
            self._add(step)
        ends = [self._known(output, "an output") for output in outputs]
        for tensor in self._tensors:
            if tensor.params is None and tensor.dtype.itemsize == 1:
                raise ValueError(
                    f"{tensor.name} has no params: make it a QuantizedTensor, and use it"
                )
        if len({*starts, *ends}) < len(starts) + len(ends):
            raise ValueError("each output must be the result of a layer of its own")
        return Graph(self._tensors, self._nodes, starts, ends)

    def _add(self, step: Step) -> None:
        if step.builtin == SAME_INTEGERS:
            index = self._known(step.operands[0], "what becomes a QuantizedTensor")
            self._by_tracer[id(_array_of(step.result))] = index
            return
        name = f"{step.builtin}_{len(self._nodes)}"
        inputs = [self._operand(step, place, name) for place in range(len(step.operands))]
        output = self._computed(step.result, name)
        self._nodes.append(Node(step.builtin, tuple(inputs), output, step.options))

    def _operand(self, step: Step, place: int, layer_name: str) -> int:
        value, name = step.operands[place], f"{layer_name}/input_{place}"
        if isinstance(value, Bias):
            return self._bias(value, step.operands[0], step.operands[1], f"{layer_name}/bias")
        if isinstance(value, QuantizedTensor) and not is_traced(value.values):
            params = _constant_params(value.params, layer_name)
            if not np.isfinite(value.values).all():
                raise ValueError(f"a constant of {layer_name} holds NaN")
            integers = np.asarray(value.values).astype(params.dtype)
            if place == 1 and step.builtin in WEIGHTED:
                integers = np.maximum(integers, params.limits[0])
            return self._constant(name, integers, params)
        if is_traced(_array_of(value)):
            return self._known(value, f"input {place} of {layer_name}")
        return self._constant(name, np.array(value, np.int32))

    def _bias(self, bias: Bias, x: QuantizedTensor, weights: QuantizedTensor, name: str) -> int:
        if is_traced(bias.integers, weights.values):
            raise ValueError(f"{name} and the weights beside it must not depend on an input")
        scale = maps.used_scale(x.params) * maps.used_scale(weights.params)
        axis = None if weights.params.axis is None else 0
        params = QuantizationParams(np.maximum(scale, maps.SMALLEST_SCALE), 0, np.int32, axis)
        return self._constant(name, np.asarray(bias.integers), params)

    def _constant(self, name: str, array: np.ndarray, params: Any = None) -> int:
        self._tensors.append(TensorInfo(name, array.shape, array.dtype, params, array))
        return len(self._tensors) - 1

    def _computed(self, value: Any, name: str) -> int:
        params = None
        if isinstance(value, QuantizedTensor):
            params = layer.per_tensor(_constant_params(value.params, name), name, ("int8", "uint8"))
        self._by_tracer[id(_array_of(value))] = len(self._tensors)
        self._tensors.append(TensorInfo(name, value.shape, (params or value).dtype, params))
        return len(self._tensors) - 1

    def _known(self, value: Any, role: str) -> int:
        if (index := self._by_tracer.get(id(_array_of(value)))) is None:
            raise ValueError(
                f"{role} is neither an input nor a layer's result; "
                "only the layers of ops.lite may touch what depends on an input"
            )
        info = self._tensors[index]
        if not isinstance(value, QuantizedTensor):
            if value.dtype != info.dtype:
                raise ValueError(f"{role} is the bare values of {info.name}; use to_integers()")
            return index
        params = layer.per_tensor(_constant_params(value.params, role), role, ("int8", "uint8"))
        if info.params is None and info.dtype == params.dtype:
            self._tensors[index] = info._replace(params=params)
        elif info.params is None or not maps.are_equal(info.params, params):
            raise ValueError(f"{role} gives {info.name} other params or another type; use quantize")
        return index


def _constant_params(params: QuantizationParams, name: str) -> QuantizationParams:
    if is_traced(params.scale, params.zero_point):
        raise ValueError(f"the params of {name} depend on an input; calibrate before exporting")
    return params
