"""A graph as jitted functions, with the checks of their arguments and of their faults."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxops._src.base import convert, dtypes
from jaxops._src.base.checks import require, unchecked
from jaxops._src.base.convert import Tensor
from jaxops._src.lite import batching, state as states, tuning
from jaxops._src.lite.builtins.record import require_size
from jaxops._src.lite.execution import Carried, Run
from jaxops._src.lite.graph import Graph
from jaxops._src.lite.params import QuantizationParams
from jaxops._src.lite.state import State
from jaxops._src.lite.tensor_info import DTYPES, TensorInfo
from jaxops._src.lite.writing import Change


class Program:
    """Making one traces the graph, and so refuses one that cannot run.

    Attributes:
        shapes: Those of the inputs and of the tensors that depend on them, in order, by index.
        variables: The tensor that describes each variable.
    """

    def __init__(self, graph: Graph, runtime: str, shrinking: Collection[str] = ()) -> None:
        self.graph, self.runtime, self._inputs = graph, runtime, graph.infos(graph.inputs)
        self.layers = tuning.layers_of(graph, shrinking)
        self.variables: dict[str, TensorInfo] = {}
        self._faults: dict[str, int] = {}
        self._run = jax.jit(self._stored_values, static_argnums=2)
        self._apply = jax.jit(self._real_values, static_argnums=3)
        self._contents = jax.jit(self._stored_parameters)

        reached = graph.reached_from(graph.inputs) | set(graph.outputs)
        computed = [*graph.inputs, *(index for node in graph.nodes for index in node.outputs)]
        self.shapes = {
            index: info.shape
            for index, info in zip(computed, graph.infos(computed), strict=True)
            if index in reached and info.type in DTYPES
        }
        for info in self._inputs:
            require_size(info.shape)
        examples = [
            jax.ShapeDtypeStruct(info.shape, dtypes.on_device(info.dtype)) for info in self._inputs
        ]
        # A placeholder's size may be too small for the layers. Then the first call is the trial.
        is_open = any(map(batching.has_open_sizes, self._inputs))
        with contextlib.suppress(ValueError) if is_open else contextlib.nullcontext():
            jax.eval_shape(self._trial, examples)
        states.require_size(self.variables)

    @functools.cached_property
    def initial_state(self) -> State:
        return states.initial(self.graph, self.runtime, self.variables)

    @staticmethod
    def params_of(info: TensorInfo) -> QuantizationParams | None:
        return info.params if info.is_quantized or not info.is_per_channel else None

    def run(
        self, inputs: Sequence[Any], state: Any, wanted: Sequence[int]
    ) -> tuple[list[Any], State]:
        """Some tensors in the file's types, and the next state."""
        arrays = self._checked_inputs(inputs, are_real=False)
        return self._without_fault(
            self._run(arrays, self._checked_state(state, arrays), tuple(wanted))
        )

    def apply(
        self, params: Any, inputs: Sequence[Any], state: Any, wanted: Sequence[int]
    ) -> tuple[list[Any], State]:
        """The real values of some tensors, and the next state."""
        arrays, params = (
            self._checked_inputs(inputs, are_real=True),
            tuning.checked(self.layers, params),
        )
        state = self._checked_state(state, arrays)
        return self._without_fault(self._apply(params, arrays, state, tuple(wanted)))

    def observed(
        self, observer: Any, start: Any
    ) -> Callable[[Sequence[Any], Any], tuple[Any, State]]:
        """A function of inputs and a state: what `observer` makes of `start` for each example."""

        @jax.jit
        def compute(inputs: list[jax.Array], state: State) -> Any:
            def observations(inputs: list[jax.Array], state: State) -> Any:
                run = self._started(state, None)
                run.observer, run.carried = observer, run.carried._replace(observed=start)
                with unchecked():
                    run.outputs(self.graph, list(map(run.held, inputs, self._inputs)))
                return self._finished(run, run.carried.observed)

            return batching.for_each_example(
                observations, inputs, self._inputs, state, self.variables
            )

        def function(inputs: Sequence[Any], state: Any) -> tuple[Any, State]:
            arrays = self._checked_inputs(inputs, are_real=False)
            return self._without_fault(compute(arrays, self._checked_state(state, arrays)))

        return function

    def changes(self, params: Any) -> Iterator[Change]:
        """How a file with `params` differs from this one."""
        params = tuning.checked(self.layers, params)
        for name, arrays in params.items():
            for key, array in arrays.items():
                # A file may have been made with an infinity, but training has no right to one.
                new = np.where(np.asarray(array) == self.layers[name].infos[key].constant, 0, array)
                message = f"params[{name!r}][{key!r}] must be finite, got {{}}"
                require(lambda new: abs(new) < np.inf, message, new)
        for name, contents in self._contents(params).items():
            yield from self.layers[name].changes(contents)

    def _trial(self, inputs: list[jax.Array]) -> None:
        run = states.started(self.graph, self.runtime)
        self.variables = run.variables
        with unchecked():
            results = run.results(self.graph, inputs, list(self.shapes))
        self.shapes = {index: x.shape for index, x in zip(self.shapes, results, strict=True)}

    def _checked_inputs(self, inputs: Sequence[Any], are_real: bool) -> list[Tensor]:
        if len(inputs) != len(self._inputs):
            raise TypeError(f"the model takes {len(self._inputs)} inputs, got {len(inputs)}")
        pairs = enumerate(zip(inputs, self._inputs, strict=True))
        return [_converted(x, f"input {place}", info, are_real) for place, (x, info) in pairs]

    def _checked_state(self, state: Any, inputs: Sequence[Tensor]) -> dict[str, Tensor]:
        size = batching.batch_size([x.shape for x in inputs], self._inputs)
        if state is None:
            return dict(self.initial_state)
        if not isinstance(state, Mapping) or state.keys() != self.variables.keys():
            raise TypeError(f"state must be a dict with the keys {list(self.variables)}")
        arrays = {}
        for key, info in self.variables.items():
            arrays[key] = array = _converted(state[key], f"state[{key!r}]", info, is_real=True)
            if array.shape not in (shapes := batching.state_shapes(info, size)):
                wanted = " or ".join(map(str, shapes))
                raise ValueError(f"state[{key!r}] must have shape {wanted}, got {array.shape}")
        return arrays

    def _without_fault(self, results: Any) -> tuple[list[Any], State]:
        outputs, state, fault = results
        for message, number in self._faults.items():
            require(
                lambda fault, number: fault != number,
                message.replace("{", "{{").replace("}", "}}"),
                fault,
                number,
            )
        return outputs, state

    def _stored_values(self, inputs: list[jax.Array], state: State, wanted: tuple[int, ...]) -> Any:
        return self._results(inputs, state, wanted, None)

    def _real_values(
        self,
        params: tuning.Parameters,
        inputs: list[jax.Array],
        state: State,
        wanted: tuple[int, ...],
    ) -> Any:
        tuned = {name: layer.operands(params[name]) for name, layer in self.layers.items()}
        return self._results(inputs, state, wanted, tuned)

    def _stored_parameters(self, params: tuning.Parameters) -> dict[str, Any]:
        return {name: layer.contents(params[name]) for name, layer in self.layers.items()}

    def _results(
        self, inputs: list[jax.Array], state: State, wanted: Sequence[int], tuned: Any
    ) -> Any:
        """With `tuned` operands, inputs and results are real values."""
        is_real = tuned is not None

        def results(inputs: list[jax.Array], state: State) -> Any:
            run = self._started(state, tuned)
            if is_real:
                self._require_numbers(run, [*inputs, *map(state.get, self.variables)])
                inputs = list(map(states.levels_of, inputs, self._inputs))
            with unchecked():
                values = run.results(self.graph, list(map(run.held, inputs, self._inputs)), wanted)
            if is_real:
                values = list(map(states.real_of, values, self.graph.infos(wanted)))
            return self._finished(run, values)

        return batching.for_each_example(results, inputs, self._inputs, state, self.variables)

    def _started(self, state: State, tuned: Any) -> Run:
        has_gradients, variables = tuned is not None, dict(self.variables)
        run = Run(self.runtime, Carried({}), has_gradients, tuned or {}, variables, self._faults)
        for name, info in self.variables.items():
            run.assign(name, run.held(states.levels_of(state[name], info), info), info)
        return run

    def _finished(self, run: Run, values: Any) -> tuple[Any, State, Any]:
        state, fault = {name: run.carried.state[name] for name in self.variables}, run.carried.fault
        values, state = jax.tree.map(
            lambda x: _spoiled(x, fault), (values, states.as_real(state, self.variables))
        )
        return values, state, fault

    def _require_numbers(self, run: Run, reals: list[Any]) -> None:
        """What becomes integers would lose its NaN."""
        for x, info in zip(reals, self._inputs + list(self.variables.values()), strict=True):
            if info.is_quantized:
                run.require((x == x).all(), "an input or the state holds NaN")
        infos = (operand.info for layer in run.tuned.values() for operand in layer.values())
        if scales := [info.grid.scale.ravel() for info in infos if info.is_quantized]:
            run.require(jnp.isfinite(jnp.concatenate(scales)).all(), "params must be finite")


def _converted(x: Any, name: str, info: TensorInfo, is_real: bool) -> Tensor:
    if info.dtype.kind == "f" or (is_real and info.is_quantized):
        return convert.tensor(x, name, dtypes.FLOAT, hint=np.float32)
    if info.type in ("int32", "int64"):
        kind = dtypes.kind("int32 or int64", np.int32, np.int64)
    elif is_real and info.dtype.kind in "iu":  # Such as pixels that the model casts.
        kind = dtypes.kind(f"{info.dtype} or a real floating-point type", info.dtype, dtypes.FLOAT)
    else:
        remedy = " (Model.apply takes real values)" * info.is_quantized
        kind = dtypes.kind(f"{info.dtype}{remedy}", info.dtype)
    return convert.tensor(x, name, kind, hint=dtypes.on_device(info.dtype))


def _spoiled(x: Any, fault: Any) -> jax.Array:
    """After a fault, floats are NaN and integers 0."""
    x = jnp.asarray(x, dtypes.on_device(x.dtype))
    if isinstance(fault, np.generic):
        return x
    return jnp.where(fault == 0, x, np.asarray(dtypes.missing_value(x.dtype), x.dtype))
