"""Turns a JAX function into a LiteRT model."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.interpreters.partial_eval import dce_jaxpr

from jaxops._src.base import convert as arguments, dtypes, files, host
from jaxops._src.base.declaration import op
from jaxops._src.base.errors import outside_ops
from jaxops._src.lite import layer, marking, writing
from jaxops._src.lite.conversion import assembly, interpreter, rewriting, terms
from jaxops._src.lite.conversion.terms import Body, Term
from jaxops._src.lite.conversion.views import View
from jaxops._src.lite.model import Model
from jaxops._src.lite.tensor import QuantizedTensor, holding
from jaxops._src.lite.tensor_info import TensorInfo

_INPUT = dtypes.kind(
    "bool, an integer or a real floating-point type", dtypes.BOOL, dtypes.INTEGER, dtypes.FLOAT
)


@op(kind="host")
def convert(function: Callable[..., Any], *examples: Any, runtime: str = "xnnpack") -> Model:
    """Turns a JAX function into a LiteRT model.

    What does not depend on the inputs, such as weights, is worked out now and stored. The function
    may mix plain JAX, `lite`'s layers and other models. If it uses primitives that LiteRT lacks,
    the `ValueError` lists them all, each with its line. Converting works on the host, and has no
    gradient. To differentiate the model, use `Model.apply`.

    Args:
        function: Takes the examples, and gives an array, or a tuple or a dict of them. The keys of
            a dict become the outputs' names, and the outputs are in the order of the sorted keys.
        *examples: Arrays, `QuantizedTensor`s or `jax.ShapeDtypeStruct`s, for the inputs' shapes and
            types. With a batch size of 1, the model takes a batch of any size.
        runtime: Whose rounding to follow: `xnnpack`, `reference` or `micro`.

    Returns:
        A `Model`, which computes what `runtime` computes.

    >>> weights = np.float32([[1.0, -2.0], [0.5, 1.0]])
    >>> model = ops.lite.convert(lambda x: jax.nn.relu(x @ weights + 1), np.zeros((1, 2), "f"))
    >>> model([[1.0, 2.0], [3.0, 0.0]]), list(model.params)
    (Array([[3., 1.], [4., 0.]], dtype=float32), ['fully_connected_0'])
    """
    runtime = layer.checked_runtime(runtime)
    return Model(_file_of(function, examples), runtime)


@op(kind="host")
def export(
    fn: Callable[..., Any], *example_inputs: Any, path: str | os.PathLike[str] | None = None
) -> bytes:
    """Turns a JAX function into the bytes of a `.tflite`.

    The file is the one that `convert` makes. Exporting works on the host, and has no gradient.

    Args:
        fn: Takes the example inputs, and gives an array, or a tuple or a dict of them.
        *example_inputs: Arrays, `QuantizedTensor`s or `jax.ShapeDtypeStruct`s, for the inputs'
            shapes and types.
        path: If it is given, the file is also written there.

    Returns:
        The contents of the file.

    >>> params = ops.lite.QuantizationParams(0.1)
    >>> def network(x):
    ...     x = ops.lite.quantize(x, params)
    ...     return ops.lite.fully_connected(x, [[1.0, -2.0]], None, params)
    >>> ops.lite.load(ops.lite.export(network, np.zeros((1, 2), np.float32)))([[3.0, 1.0]])
    Array([[10]], dtype=int8)
    """
    if path is not None:
        host.require_no_trace()
    Model(data := _file_of(fn, example_inputs), "xnnpack")  # No file is written that cannot run.
    if path is not None:
        files.write_whole(host.path(path, "path"), data)
    return data


def _file_of(function: Callable[..., Any], examples: tuple[Any, ...]) -> bytes:
    host.require_untraced(examples, "an example input")
    if not callable(function) or not examples:
        raise TypeError("expected a function, and at least one example input")
    inputs = [terms.placeholder(_described(example)) for example in examples]
    names: list[str] = []

    def traced(*arrays: Any) -> list[Any]:
        given = [
            holding(array, example.params) if isinstance(example, QuantizedTensor) else array
            for array, example in zip(arrays, examples, strict=True)
        ]
        with outside_ops():
            results = jax.tree.leaves_with_path(
                function(*given), lambda x: isinstance(x, QuantizedTensor)
            )
        for place, (path, _) in enumerate(results):
            has_key = any(hasattr(entry, "key") or hasattr(entry, "name") for entry in path)
            names.append(
                jax.tree_util.keystr(path, simple=True, separator="/")
                if has_key
                else f"output_{place}"
            )
        return [x.to_integers() if isinstance(x, QuantizedTensor) else x for _, x in results]

    with jax.core.eval_context():
        with marking.converting(True):
            closed = jax.make_jaxpr(traced)(*map(_array_type, examples, inputs))
        jaxpr = dce_jaxpr(closed.jaxpr, [True] * len(names), instantiate=True)[0]
        results = interpreter.inline(closed.replace(jaxpr=jaxpr), list(map(View.of, inputs)))
    if not any(isinstance(result, View) for result in results):
        raise ValueError("the function must return something that depends on an input")
    body = rewriting.simplified(Body(inputs, [View.of(result).filled() for result in results]))
    if causes := dict.fromkeys(assembly.unsupported(body)):
        raise ValueError("LiteRT has no operator for:\n  " + "\n  ".join(causes))
    return writing.from_graph(_with_names(assembly.graph_of(body), names))


def _with_names(graph: Any, names: list[str]) -> Any:
    """The signature has all the names, and a tensor takes one that came from a key."""
    tensors = list(graph.tensors)
    for place, (index, name) in enumerate(zip(graph.outputs, names, strict=True)):
        if name != f"output_{place}":
            tensors[index] = tensors[index]._replace(name=name)
    return dataclasses.replace(graph, tensors=tensors, output_names=names)


def _described(example: Any) -> TensorInfo:
    if isinstance(example, QuantizedTensor):
        params = layer.per_tensor(example.params, "an example input", ("int8", "uint8"))
        return TensorInfo("", example.shape, params.dtype.name, jax.tree.map(np.asarray, params))
    if not isinstance(example, jax.ShapeDtypeStruct):
        example = arguments.tensor(example, "an example input", _INPUT)
    if example.dtype not in _INPUT.dtypes:
        raise TypeError(f"an example input must be of {_INPUT.description}, got {example.dtype}")
    return TensorInfo("", tuple(example.shape), terms.type_for(example.dtype))


def _array_type(example: Any, term: Term) -> jax.ShapeDtypeStruct:
    is_half = getattr(example, "dtype", np.float32) in (np.float16, jax.numpy.bfloat16)
    return jax.ShapeDtypeStruct(
        term.shape, np.float32 if term.info.params else example.dtype if is_half else term.info.type
    )
