"""The rule for `lite`'s own layers and models, which stand in the jaxpr as themselves."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from jaxops._src.lite import layer, marking, params as maps, reading, writing
from jaxops._src.lite.arithmetic.weighted_sums import Bias
from jaxops._src.lite.builtins.table import BUILTINS
from jaxops._src.lite.conversion import assembly, terms
from jaxops._src.lite.conversion.step import Rule, Step
from jaxops._src.lite.conversion.terms import Body, Term
from jaxops._src.lite.conversion.views import View
from jaxops._src.lite.execution import Carried, Run
from jaxops._src.lite.graph import ABSENT, Graph
from jaxops._src.lite.params import QuantizationParams
from jaxops._src.lite.program import Program
from jaxops._src.lite.tensor import QuantizedTensor
from jaxops._src.lite.tensor_info import TensorInfo


def _marked(step: Step, *_: View) -> Any:
    mark = step.params["mark"]
    operands, params = jax.tree.unflatten(mark.structure, step.values)
    if mark.builtin == marking.MODEL:
        return _model(step, *operands, **mark.options)
    if mark.builtin == marking.SAME_INTEGERS:
        return _relabelled(step, operands[0])
    options, dtype = dict(mark.options), step.equation.outvars[0].aval.dtype
    runtime = options.pop("runtime", "reference")
    arguments = [_operand(mark.builtin, operands, place) for place in range(len(operands))]
    params = params and layer.per_tensor(
        _constant(params, mark.builtin), mark.builtin, ("int8", "uint8")
    )
    info = TensorInfo("", step.shape, params.dtype.name if params else "float32", params)
    result = Term(mark.builtin, arguments, info, options)
    if any(argument.value is None for argument in arguments):
        return result
    run = Run(runtime, Carried({}), has_gradients=True)  # In which NaN lasts.
    return np.asarray(run.outputs(assembly.graph_of(Body([], [result])), [])[0], dtype)


def _relabelled(step: Step, source: Any) -> Any:
    """Integers that become a `QuantizedTensor`, or the other way round."""
    if isinstance(source, QuantizedTensor):
        source = (
            source.values
            if not isinstance(source.values, View)
            else View.of(_tensor(source, "a tensor"))
        )
    elif isinstance(source, View) and step.equation.invars[0].aval.dtype.itemsize != 1:
        raise ValueError("what becomes a QuantizedTensor must be of int8 or uint8, not bare values")
    return (
        source
        if isinstance(source, View)
        else np.asarray(source, step.equation.outvars[0].aval.dtype)
    )


def _operand(builtin: str, operands: Sequence[Any], place: int) -> Term:
    value, role = operands[place], f"input {place} of {builtin}"
    if isinstance(value, Bias):
        x, weights = operands[:2]
        if isinstance(value.integers, View) or isinstance(weights.values, View):
            raise ValueError(f"the weights and the bias of {builtin} must not depend on an input")
        scale = maps.used_scale(x.params) * maps.used_scale(weights.params)
        params = QuantizationParams(
            np.maximum(scale, maps.SMALLEST_SCALE), 0, np.int32, 0 if scale.ndim else None
        )
        return _stored(np.asarray(value.integers), params)
    if not isinstance(value, QuantizedTensor):
        return View.of(value).filled()
    if isinstance(value.values, View):
        return _tensor(value, role)
    params, levels = _constant(value.params, role), np.asarray(value.values)
    if not np.isfinite(levels).all():
        raise ValueError(f"{role} holds NaN")
    is_weights = place == 1 and BUILTINS[builtin].parameters
    return _stored(
        (levels.clip(params.limits[0]) if is_weights else levels).astype(params.dtype), params
    )


def _stored(array: np.ndarray, params: QuantizationParams) -> Term:
    return Term(terms.CONSTANT, (), TensorInfo("", array.shape, array.dtype.name, params, array))


def _tensor(x: Any, role: str) -> Term:
    """The term of a `QuantizedTensor` whose values are a view. An input learns its params here."""
    params = layer.per_tensor(_constant(x.params, role), role, ("int8", "uint8"))
    return _with_params(x.values, params, role)


def _with_params(view: View, params: QuantizationParams, role: str) -> Term:
    info = view.term.info
    if info.params is None and info.type == params.dtype.name:
        view.term.info = info._replace(params=params)
    elif info.params is None or not maps.are_equal(info.params, params):
        raise ValueError(f"{role} gives its integers other params or another type; use quantize")
    return view.filled()


def _constant(params: QuantizationParams, role: str) -> QuantizationParams:
    if isinstance(params.scale, View) or isinstance(params.zero_point, View):
        raise ValueError(f"the params of {role} depend on an input; calibrate before converting")
    return jax.tree.map(np.asarray, params)


def _model(
    step: Step, inputs: Sequence[Any], params: Any, *, data: bytes, program: Program
) -> list[Term]:
    """With `params` it is a model's `apply`, whose inputs and outputs are real."""
    if program.variables:
        raise ValueError("a model that has state cannot become a part of another")
    if any(
        isinstance(leaf, View) for leaf in jax.tree.leaves(params, lambda x: isinstance(x, View))
    ):
        raise ValueError("the params of a model must not depend on an input")
    is_real = params is not None
    graph = (
        reading.graph_of(writing.changed(data, program.changes(params)))
        if is_real
        else program.graph
    )
    arguments = [
        _model_input(View.of(x), info, is_real)
        for x, info in zip(inputs, graph.infos(graph.inputs), strict=True)
    ]
    results = _inlined(graph, arguments, program.runtime)
    if [x.shape for x in results] != [result.aval.shape for result in step.equation.outvars]:
        raise ValueError("a model's file fixes its batch size; convert with a batch of that size")
    return [
        terms.node("dequantize", [x], x.shape, "float32") if is_real and x.info.is_quantized else x
        for x in results
    ]


def _model_input(x: View, info: TensorInfo, is_real: bool) -> Term:
    if info.is_quantized and not is_real:
        return _with_params(x, info.grid, "a model's input")
    term = x.filled()
    if info.is_quantized:
        return Term("quantize", [term], info._replace(shape=term.shape, open_axes=()))
    return (
        term if term.info.type == info.type else terms.node("cast", [term], term.shape, info.type)
    )


def _inlined(graph: Graph, arguments: Sequence[Term], runtime: str) -> list[Term]:
    tensors = [info._replace(open_axes=()) for info in graph.tensors]
    for index, argument in zip(graph.inputs, arguments, strict=True):
        tensors[index] = tensors[index]._replace(shape=argument.shape)
    try:
        shapes = Program(dataclasses.replace(graph, tensors=tensors), runtime).shapes
    except ValueError as error:
        raise ValueError(
            f"a model's file fixes its batch size; convert with a batch of that size: {error}"
        ) from error
    known: dict[int, Any] = {
        i: Term(terms.CONSTANT, (), info)
        for i, info in enumerate(tensors)
        if info.constant is not None
    }
    known |= {ABSENT: None, **dict(zip(graph.inputs, arguments, strict=True))}
    for node in graph.nodes:
        infos = [tensors[i]._replace(shape=shapes.get(i, tensors[i].shape)) for i in node.outputs]
        operands, op = [known[index] for index in node.inputs], node.builtin.name
        if len(infos) == 1:
            known[node.outputs[0]] = Term(op, operands, infos[0], dict(node.options))
        else:
            known.update(
                zip(node.outputs, terms.several(op, operands, infos, **node.options), strict=True)
            )
    return [known[index] for index in graph.outputs]


RULES: dict[str, Rule] = {"lite_layer": _marked}
