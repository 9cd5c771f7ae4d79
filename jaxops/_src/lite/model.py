"""A `.tflite` as a JAX function."""

from __future__ import annotations

import difflib
import functools
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from jaxops._src.base import files, host, static, text
from jaxops._src.base.convert import TensorLike
from jaxops._src.base.declaration import op
from jaxops._src.lite import cutting, layer, marking, reading, tuning, writing
from jaxops._src.lite.batching import bare_if_one
from jaxops._src.lite.graph import Graph
from jaxops._src.lite.params import QuantizationParams
from jaxops._src.lite.program import Program
from jaxops._src.lite.quantizing import errors, preparation, ranges, rewriting
from jaxops._src.lite.quantizing.errors import LayerErrors
from jaxops._src.lite.quantizing.plan import Plan
from jaxops._src.lite.state import State


class TensorDescription(NamedTuple):
    """A tensor's shape for one example, its type in the file, and its params if it is quantized."""

    shape: tuple[int, ...]
    dtype: np.dtype
    params: QuantizationParams | None


class Lineage(NamedTuple):
    """What a model that was made of another knows, and its file does not.

    Its layers keep their `names`. The scales of the `shrinking` ones were made for their weights.
    """

    names: reading.LayerNames | None = None
    shrinking: frozenset[str] = frozenset()


@op(kind="host")
def load(path: str | os.PathLike[str] | bytes, *, runtime: str = "xnnpack") -> Model:
    """Opens a `.tflite` as a JAX function.

    A damaged file raises `ValueError`. So does a model with ops or types that are not supported,
    and the message lists them all. Loading works on the host, and has no gradient. To differentiate
    the model, use `Model.apply`.

    Args:
        path: The file, or its bytes.
        runtime: Whose rounding to follow: `xnnpack`, `reference` or `micro`.

    Returns:
        A `Model`, which computes what `runtime` computes.

    >>> _ = ops.lite.export(jnp.abs, np.zeros(1, "f"), path=logdir / "abs.tflite")
    >>> ops.lite.load(logdir / "abs.tflite", runtime="micro")
    <jaxops.lite.Model of 1 layers, as micro runs it>
    """
    runtime = layer.checked_runtime(runtime)
    if isinstance(path, bytes | bytearray | memoryview):
        return Model(bytes(path), runtime)
    try:
        return Model(files.read_bytes(host.path(path, "path")), runtime)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error


class Model:
    """A LiteRT model as a JAX function. You get one from `load` or `convert`.

    A call takes and gives the file's own types, and gives a tuple if there are several outputs.
    Where the file's inputs have a batch size of 1, any other size works too. With `state=`, a call
    gives `(outputs, state)`; without it, the call starts from `initial_state`. For gradients, use
    `apply`, which takes the weights and works with real values.

    `print` lists the layers. `pickle` and `copy.deepcopy` keep the file, the runtime and `params`.

    Args:
        data: The bytes of a `.tflite`.
        runtime: Whose rounding to follow: `xnnpack`, `reference` or `micro`.
        lineage: What `cut` and `quantized` hand on to the models that they make. Leave it out.

    Attributes:
        params: The weights and biases as real numbers, in a dict for each layer that has them.
        initial_state: The real values of the variables before the first call, by name.
        tensors: The inputs and each layer's results by name, with `shape`, `dtype` and `params`.
        input_params: The `QuantizationParams` of each input, or `None` for one that has none.
        output_params: The same for each output.

    >>> model = ops.lite.convert(jnp.abs, np.zeros((1, 2), "f"))
    >>> model([[-1.0, 2.0], [3.0, -4.0]])
    Array([[1., 2.], [3., 4.]], dtype=float32)
    """

    def __init__(self, data: bytes, runtime: str, lineage: Lineage | None = None) -> None:
        self._data, self._runtime, self._lineage = data, runtime, lineage or Lineage()
        self._graph = graph = reading.graph_of(data, self._lineage.names)
        self._program = program = Program(graph, runtime, self._lineage.shrinking)
        self._indices = {graph.labels[index]: index for index in program.shapes}
        self.params: tuning.Parameters = tuning.real_parameters(program.layers)
        self.tensors = {
            name: TensorDescription(program.shapes[index], info.dtype, program.params_of(info))
            for (name, index), info in zip(
                self._indices.items(), graph.infos(program.shapes), strict=True
            )
        }
        self.input_params = tuple(map(program.params_of, graph.infos(graph.inputs)))
        self.output_params = tuple(map(program.params_of, graph.infos(graph.outputs)))

    @functools.cached_property
    def initial_state(self) -> State:
        """The real values of the variables before the first call, by name."""
        return dict(self._program.initial_state)

    @op(label="Model")
    def __call__(self, *inputs: TensorLike, state: Mapping[str, Any] | None = None) -> Any:
        outputs, after = self._program.run(inputs, state, self._graph.outputs)
        outputs = self._marked(outputs, inputs, None)
        return bare_if_one(outputs) if state is None else (bare_if_one(outputs), after)

    @op()
    def apply(
        self, params: tuning.Parameters, *inputs: TensorLike, state: Mapping[str, Any] | None = None
    ) -> Any:
        """Runs the model on real values, with the weights that you give.

        A quantized model still computes with its integers. `params` is rounded as `save` rounds it,
        so the result is what the saved file gives. A channel's scale grows where its weights have
        outgrown it. Gradients pass straight through the rounding, and reach `params`, the inputs
        and the state.

        Args:
            params: The weights and biases, with the structure of `self.params`.
            *inputs: The inputs. Give real values for those that the file has quantized.
            state: The real values of the variables, by name. The default is `initial_state`.

        Returns:
            The real values of the output, or a tuple if there are several. With `state=`, the
            result is `(outputs, state)`.

        >>> model = ops.lite.convert(lambda x: x @ np.float32([[1], [2]]), np.zeros((1, 2), "f"))
        >>> gradients = jax.grad(lambda params: model.apply(params, [[3.0, 4.0]])[0, 0])
        >>> jax.jit(gradients)(model.params)["fully_connected_0"]["weights"]
        Array([[3., 4.]], dtype=float32)
        """
        outputs, after = self._program.apply(params, inputs, state, self._graph.outputs)
        outputs = self._marked(outputs, inputs, params)
        return bare_if_one(outputs) if state is None else (bare_if_one(outputs), after)

    @op()
    def intermediates(
        self, *inputs: TensorLike, state: Mapping[str, Any] | None = None
    ) -> dict[str, Any]:
        """Runs the model, and gives the inputs and the result of every layer.

        Quantized tensors come as integers, which have no gradient. To differentiate one, `cut` the
        model there and use `apply`.

        Args:
            *inputs: The inputs, in the file's types.
            state: The real values of the variables, by name. The default is `initial_state`.

        Returns:
            A dict with the value of each of `tensors`, in the file's types.

        >>> model = ops.lite.convert(lambda x: jnp.sqrt(abs(x)), np.zeros(1, "f"))
        >>> {name: x.tolist() for name, x in model.intermediates([-4.0]).items()}
        {'input_0': [-4.0], 'abs_0': [4.0], 'sqrt_1': [2.0]}
        """
        values, _ = self._program.run(inputs, state, list(self._indices.values()))
        return dict(zip(self._indices, values, strict=True))

    @op(kind="host")
    def cut(
        self, inputs: str | Sequence[str] | None = None, outputs: str | Sequence[str] | None = None
    ) -> Model:
        """Makes a model of the part between some of this model's `tensors`.

        The part's `params` are some of this model's, under the same keys, so
        `model.save(path, model.params | tuned)` saves the whole with what the part has learned.
        Cutting works on the host, and has no gradient.

        Args:
            inputs: The name or names of the tensors to start at. The default is this model's
                inputs.
            outputs: The name or names of the tensors to give. The default is this model's outputs.

        Returns:
            A new `Model`.

        >>> model = ops.lite.convert(lambda x: jnp.sqrt(abs(x)), np.zeros(1, "f"))
        >>> model.cut(outputs="abs_0")([-4.0])
        Array([4.], dtype=float32)
        """
        starts = self._graph.inputs if inputs is None else self._named(inputs, "inputs")
        if len(set(starts)) < len(starts):
            raise ValueError(f"inputs must name each tensor once, got {inputs}")
        return self._between(
            starts, self._graph.outputs if outputs is None else self._named(outputs, "outputs")
        )

    @op(kind="host")
    def without_softmax(self) -> Model:
        """Cuts off the softmax at the end of the model, so that a loss can be taken of logits.

        It is an error if no output comes from a softmax, or if the softmax has a `beta` other than
        1. Cutting works on the host, and has no gradient.

        Returns:
            A new `Model`, which gives logits in place of each output that came from a softmax.

        >>> model = ops.lite.convert(lambda x: jax.nn.softmax(abs(x)), np.zeros((1, 2), "f"))
        >>> model.without_softmax()([[-1.0, 3.0]])
        Array([[1., 3.]], dtype=float32)
        """
        return self._between(self._graph.inputs, cutting.logits(self._graph))

    @op(kind="host")
    def quantized(
        self,
        batches: Iterable[Any],
        *,
        weights: str = "int8",
        activations: str = "int8",
        io: str = "float32",
    ) -> Model:
        """Quantizes this model with its `params`, as LiteRT's quantization spec prescribes.

        Quantizing works on the host, and has no gradient. To train with quantization in mind, train
        the result's `params` through its `apply`. They start as the unrounded weights, and each
        channel's scale follows them.

        Args:
            batches: Typical inputs, or tuples of them, which give each activation its range. A few
                hundred examples suffice. Activations of `float32` need none.
            weights: `int8` or `int4`, with a scale for each output channel. A layer that has no
                kernel for `int4` gets `int8`.
            activations: `int8`, `int16`, or `float32`, with which each layer quantizes its own
                input as it runs. An operator that has no integer kernel stays in floats.
            io: The type of the inputs and outputs that were floats: `float32` or `int8`.

        Returns:
            A new `Model`, which computes in integers.

        >>> x = np.linspace(-1, 1, 40, dtype="f").reshape(20, 2)
        >>> model = ops.lite.convert(lambda x: jnp.tanh(x @ np.float32([[1], [0.5]])), x[:1])
        >>> small = model.quantized([x])
        >>> bool(abs(small(x) - model(x)).max() < 0.01), small(x[:1]).dtype.name
        (True, 'float32')
        """
        static.choice(weights, "weights", ("int8", "int4"))
        static.choice(activations, "activations", ("int8", "int16", "float32"))
        static.choice(io, "io", ("float32", "int8"))
        data = writing.changed(self._data, self._program.changes(self.params))
        graph = preparation.prepared(reading.graph_of(data, self._lineage.names))
        needs_ranges = {activations, io} != {"float32"}
        found = ranges.of_batches(Program(graph, self._runtime), batches) if needs_ranges else {}
        plan = Plan(graph, found, weights, activations)
        if not any(plan.types.values()):
            raise ValueError("the model has no float layer that can be quantized")
        small = self._of_graph(rewriting.quantized(graph, plan, io, self._runtime), plan.types)
        for name in small.params.keys() & self.params.keys() & plan.types.keys():
            small.params[name] |= {
                key: x for key, x in self.params[name].items() if key.endswith("weights")
            }
        return small

    @op(kind="host")
    def errors(
        self, model: Model, batch: Any, params: tuning.Parameters | None = None
    ) -> LayerErrors:
        """Measures how far each layer of this quantized model is from that of the float model.

        It works on the host, and has no gradient.

        Args:
            model: The float model from which this one was quantized.
            batch: A batch of real inputs, or a tuple of them if the model has several inputs.
            params: The weights with which this model runs, by default its own.

        Returns:
            A dict from each layer's name to its error: the norm of the difference over the norm of
            the floats. It prints as a table, whose column `rise` shows where accuracy is lost.

        >>> x = np.float32([[0.25], [255]])  # With a scale of 1, the 0.25 is lost.
        >>> model = ops.lite.convert(jnp.abs, x)
        >>> model.quantized([x]).errors(model, x)
        layer           error  rise
        quantize_0_0    0.10%  +0.10%
        abs_0           0.10%  +0.00%
        dequantize_0_2  0.10%  +0.00%
        """
        if not isinstance(model, Model):
            raise TypeError(f"model must be a lite.Model, got {type(model).__name__}")
        ours = self._program, self.params if params is None else params
        return errors.between(
            *ours, model._program, model.params, batch if isinstance(batch, tuple) else (batch,)
        )

    @op(kind="host", effect=True)
    def save(self, path: str | os.PathLike[str], params: tuning.Parameters | None = None) -> None:
        """Writes the model as a `.tflite`, with new weights and all else as it was.

        If writing fails, what was at `path` is still there. Saving works on the host, and has no
        gradient.

        Args:
            path: The file to write.
            params: The weights and biases, with the structure of `self.params`, which is the
                default.

        >>> model = ops.lite.convert(lambda x: x @ np.float32([[1], [2]]), np.zeros((1, 2), "f"))
        >>> model.save(logdir / "new.tflite", jax.tree.map(np.negative, model.params))
        >>> ops.lite.load(logdir / "new.tflite").params["fully_connected_0"]["weights"].tolist()
        [[-1.0, -2.0]]
        """
        changes = self._program.changes(self.params if params is None else params)
        files.write_whole(host.path(path, "path"), writing.changed(self._data, changes))

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self._data, self._runtime, self._lineage), {"params": self.params}

    def __repr__(self) -> str:
        return f"<jaxops.lite.Model of {len(self._graph.nodes)} layers, as {self._runtime} runs it>"

    def __str__(self) -> str:
        return text.table(self._rows())

    def _repr_html_(self) -> str:
        return text.html_table(repr(self), self._rows())

    def _rows(self) -> list[list[str]]:
        graph, shapes, layers = self._graph, self._program.shapes, self._program.layers
        steps: list[tuple[str, tuple[int, ...], int]]
        steps = [(f"input_{place}", (), index) for place, index in enumerate(graph.inputs)]
        steps += [
            (node.name, node.inputs, i) for node in graph.nodes for i in node.outputs if i in shapes
        ]
        rows = [
            ["layer", "reads", "tensor", "shape", "type", "scale", "zero point", "weights", "name"]
        ]
        for name, inputs, index in steps:
            info, label = graph.tensors[index], graph.labels[index]
            weights = next(iter(layers[name].infos.values())).shape if name in layers else ""
            params = self.tensors[label].params
            grid = (f"{params.scale:.6g}", f"{params.zero_point:.0f}") if params else ("", "")
            reads = ", ".join(str(each) for each in inputs if each in shapes)
            rows.append(
                list(
                    map(str, (name, reads, index, shapes[index], info.type, *grid, weights, label))
                )
            )
        return rows

    def _named(self, names: str | Sequence[str], role: str) -> list[int]:
        listed = [names] if isinstance(names, str) else list(names)
        if not listed or not all(isinstance(name, str) for name in listed):
            raise TypeError(f"{role} must be one or more names from model.tensors, got {names!r}")
        for name in listed:
            if name not in self._indices:
                nearest = difflib.get_close_matches(name, self._indices, 1)
                hint = f"; the nearest is {nearest[0]!r}" if nearest else ""
                raise ValueError(f"{role} has {name!r}, which is not in model.tensors{hint}")
        return [self._indices[name] for name in listed]

    def _marked(self, outputs: list[Any], inputs: Sequence[Any], params: Any) -> list[Any]:
        if not marking.converting.value:
            return outputs
        arrays = [jnp.asarray(x) for x in inputs]
        return marking.marked(
            outputs, marking.MODEL, arrays, params, data=self._data, program=self._program
        )

    def _of_graph(self, graph: Graph, shrinking: Iterable[str] = ()) -> Model:
        names = [[node.name for node in part.nodes] for part in graph.family()]
        lineage = Lineage(names, self._lineage.shrinking.union(shrinking))
        return Model(writing.from_graph(graph), self._runtime, lineage)

    def _between(self, inputs: Sequence[int], outputs: Sequence[int]) -> Model:
        graph = cutting.cut(self._graph, inputs, outputs, self._program.shapes)
        model = self._of_graph(graph)
        model.params = {name: dict(self.params[name]) for name in model.params}
        return model
