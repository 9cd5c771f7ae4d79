"""An int8 `.tflite` as a JAX function."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxops._src.base import convert, dtypes, files
from jaxops._src.base.convert import Tensor, TensorLike
from jaxops._src.base.declaration import op
from jaxops._src.lite import execution, layer, params as maps, reading, tuning, writing
from jaxops._src.lite.graph import TensorInfo
from jaxops._src.lite.params import QuantizationParams
from jaxops._src.lite.tensor import QuantizedTensor


@op(kind="host")
def load(path: str | os.PathLike[str] | bytes, *, runtime: str = "xnnpack") -> Model:
    """Opens an int8 `.tflite`, or its bytes, to compute what `runtime` computes.

    A damaged file raises `ValueError`. So does a model with ops or types that are not supported,
    and the message lists them all.
    """
    runtime = layer.checked_runtime(runtime)
    if isinstance(path, bytes | bytearray | memoryview):
        return Model(bytes(path), runtime)
    try:
        return Model(Path(path).read_bytes(), runtime)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error


class Model:
    """What `load` returns. A call takes and gives the file's own types; `print` lists the layers.

    Where the file's inputs have a batch size of 1, any other size works too. `pickle` and
    `copy.deepcopy` keep the file, the runtime and `params`.

    Attributes:
        params: The weights and biases as real numbers, in a dict for each layer that has them.
        input_params: The `QuantizationParams` of each input, or `None` for a float one.
        output_params: The same for each output.
    """

    def __init__(self, data: bytes, runtime: str) -> None:
        self._data, self._runtime = data, runtime
        self._graph = graph = reading.graph_of(reading.unpacked(data))
        self._inputs = [graph.tensors[index] for index in graph.inputs]
        self._outputs = [graph.tensors[index] for index in graph.outputs]
        if any(tensor.constant is not None for tensor in self._outputs):
            raise ValueError("the model needs what is not supported: a constant as an output")
        self._computed = graph.inputs + [
            node.output for node in graph.nodes if not graph.tensors[node.output].holds_indices
        ]
        self._run = jax.jit(self._stored_values, static_argnums=1)
        self._apply = jax.jit(self._real_outputs)
        examples = [jax.ShapeDtypeStruct(each.shape, each.dtype) for each in self._inputs]
        results = self._run.eval_shape(examples, tuple(self._computed))
        self._shapes = {i: each.shape for i, each in zip(self._computed, results, strict=True)}
        self._tunable = tuning.tunable_layers(graph)
        self.params: tuning.Parameters = tuning.real_parameters(self._tunable)
        self.input_params: tuple[QuantizationParams | None, ...]
        self.input_params = tuple(each.params for each in self._inputs)
        self.output_params = tuple(each.params for each in self._outputs)

    @op(label="Model")
    def __call__(self, *inputs: TensorLike) -> Any:
        return _bare_if_one(self._run(self._checked(inputs), tuple(self._graph.outputs)))

    @op()
    def apply(self, params: tuning.Parameters, *inputs: TensorLike) -> Any:
        """Real outputs for real inputs, through the same integers, with straight-through gradients.

        `params` is rounded at the file's scales, which stay as they are.
        """
        arrays = self._checked(inputs, dtypes.FLOAT)
        return _bare_if_one(self._apply(tuning.operands(self._tunable, params), arrays))

    @op()
    def intermediates(self, *inputs: TensorLike) -> dict[str, jax.Array]:
        """The inputs and each layer's result, in order, with the file's names and types.

        A name that is empty or repeated gets `#` and the tensor's index after it.
        """
        names = [self._graph.tensors[index].name for index in self._computed]
        values = self._run(self._checked(inputs), tuple(self._computed))
        return {
            name if name and names.count(name) == 1 else f"{name}#{index}": value
            for name, index, value in zip(names, self._computed, values, strict=True)
        }

    @op(kind="host", effect=True)
    def save(self, path: str | os.PathLike[str], params: tuning.Parameters | None = None) -> None:
        """Writes the file with `params`, by default `self.params`, and all else as it was.

        If that fails, what was at `path` is still there.
        """
        params = self.params if params is None else params
        constants = dict(tuning.changed_constants(self._graph, self._tunable, params))
        files.write_whole(path, writing.with_constants(self._data, constants))

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self._data, self._runtime), {"params": self.params}

    def __repr__(self) -> str:
        return f"<jaxops.lite.Model of {len(self._graph.nodes)} layers, as {self._runtime} runs it>"

    def __str__(self) -> str:
        graph = self._graph
        steps: list[tuple[str, tuple[int, ...], int]]
        steps = [(f"input_{place}", (), index) for place, index in enumerate(graph.inputs)]
        steps += [(name, node.inputs, node.output) for name, node in graph.layers().items()]
        rows = [["layer", "reads", "tensor", "shape", "type", "scale", "zero point", "weights"]]
        for name, inputs, output in steps:
            if output not in self._shapes:
                continue
            info = graph.tensors[output]
            weights = self._tunable[name].stored[0].shape if name in self._tunable else ""
            grid = (
                (f"{info.params.scale:.6g}", f"{info.params.zero_point:.0f}")
                if info.params
                else ("", "")
            )
            reads = ", ".join(str(index) for index in inputs if index in self._shapes)
            cells = (name, reads, output, self._shapes[output], info.dtype, *grid, weights)
            rows.append(list(map(str, cells)))
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)

    def _checked(self, inputs: Sequence[Any], kind: dtypes.Kind | None = None) -> list[Tensor]:
        if len(inputs) != len(self._inputs):
            raise TypeError(f"the model takes {len(self._inputs)} inputs, got {len(inputs)}")
        arrays = [
            convert.tensor(x, f"input {place}", kind or _kind_of(info), hint=info.dtype)
            for place, (x, info) in enumerate(zip(inputs, self._inputs, strict=True))
        ]
        given, expected = ([each.shape for each in side] for side in (arrays, self._inputs))
        if given != expected and not _is_batch_of(given, expected):
            raise ValueError(
                f"expected inputs of shape {_bare_if_one(expected)}, got {_bare_if_one(given)}"
            )
        return arrays

    def _stored_values(self, inputs: list[jax.Array], wanted: tuple[int, ...]) -> list[jax.Array]:
        def values(inputs: list[jax.Array]) -> list[jax.Array]:
            known = self._tensors(map(_as_stored, inputs, self._inputs), {})
            results = (known[index] for index in wanted)
            return [x.to_integers() if isinstance(x, QuantizedTensor) else x for x in results]

        return self._for_each_example(values, inputs)

    def _real_outputs(self, tuned: Mapping[str, Any], inputs: list[jax.Array]) -> list[jax.Array]:
        def outputs(inputs: list[jax.Array]) -> list[jax.Array]:
            known = self._tensors(map(_from_real, inputs, self._inputs), tuned)
            results = (known[index] for index in self._graph.outputs)
            return [x.dequantize() if isinstance(x, QuantizedTensor) else x for x in results]

        return self._for_each_example(outputs, inputs)

    def _tensors(self, inputs: Any, tuned: Mapping[str, Any]) -> dict[int, Any]:
        return execution.run(self._graph, list(inputs), tuned, self._runtime)

    def _for_each_example(self, function: Callable[..., Any], inputs: list[jax.Array]) -> Any:
        """A file fixes its batch size in its constants too, so a batch is a `vmap`."""
        if inputs[0].shape == self._inputs[0].shape:
            return function(inputs)
        results = jax.vmap(function)([x[:, None] for x in inputs])
        return [x[:, 0] if x.shape[1:2] == (1,) else x for x in results]


def _kind_of(info: TensorInfo) -> dtypes.Kind:
    if info.dtype == np.float32:
        return dtypes.FLOAT
    return dtypes.kind(f"{info.dtype} (Model.apply takes real values)", info.dtype)


def _is_batch_of(given: list[tuple[int, ...]], expected: list[tuple[int, ...]]) -> bool:
    return (
        all(shape[:1] == (1,) for shape in expected)
        and given == [(*given[0][:1], *shape[1:]) for shape in expected]
        and bool(given[0])
    )


def _as_stored(x: jax.Array, info: TensorInfo) -> Any:
    return execution.labelled(jnp.asarray(x, info.dtype), info)


def _from_real(x: jax.Array, info: TensorInfo) -> Any:
    real = x.astype(jnp.float32)
    return execution.labelled(maps.rounded_levels(real, info.params) if info.params else real, info)


def _bare_if_one(results: list[Any]) -> Any:
    return results[0] if len(results) == 1 else tuple(results)
