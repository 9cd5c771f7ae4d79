"""Runs a graph's nodes, each by the form that its builtin has for its types."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxops._src.base.tracing import evaluated_if_concrete, is_traced
from jaxops._src.lite.builtins.record import Call, DependsOnData, require_size
from jaxops._src.lite.graph import ABSENT, Graph, Node
from jaxops._src.lite.tensor_info import TensorInfo

MOST_NODES = 2**17
"""How many nodes one run may trace, with each turn of an unrolled loop counted."""

_MOST_FOR_SHAPES = 256
"""Tensors up to this size stay concrete where they can, since shapes may be made of them."""


class Operand(NamedTuple):
    """What takes the place of a constant input."""

    value: Any
    info: TensorInfo


class Carried(NamedTuple):
    """What a run changes as it goes. `fault` is 0, or else the number of the first from 1."""

    state: dict[str, Any]
    fault: Any = np.int32(0)
    turns: Any = np.int32(0)
    observed: Any = None


@dataclasses.dataclass
class Run:
    """One run of a model.

    Attributes:
        has_gradients: Whether quantized tensors are held as `float32`, which gradients can pass.
        tuned: For a layer's name, the operands that replace its constants at some places.
        variables: The tensor that describes each variable. An assignment adds a new one.
        faults: What each fault means. The run adds those that it meets.
        observer: It sees the values of each graph that has run, and may change `carried.observed`.
    """

    runtime: str
    carried: Carried
    has_gradients: bool = False
    tuned: Mapping[str, Mapping[int, Operand]] = dataclasses.field(default_factory=dict)
    variables: dict[str, TensorInfo] = dataclasses.field(default_factory=dict)
    faults: dict[str, int] = dataclasses.field(default_factory=dict)
    observer: Callable[[Run, Graph, Mapping[int, Any]], None] | None = None
    _room: int = MOST_NODES
    _repeats: int = 1

    def outputs(self, graph: Graph, operands: Sequence[Any]) -> list[Any]:
        return self.results(graph, operands, graph.outputs)

    def results(self, graph: Graph, operands: Sequence[Any], wanted: Sequence[int]) -> list[Any]:
        """The values of any tensors."""
        self.make_room(len(graph.nodes))
        self._room -= len(graph.nodes)
        values = dict(zip(graph.inputs, operands, strict=True))
        for node in graph.nodes:
            try:
                results = self._computed(graph, node, values)
            except (ArithmeticError, LookupError, TypeError, ValueError) as error:
                kind = DependsOnData if isinstance(error, DependsOnData) else ValueError
                prefix = "" if str(error).startswith("layer ") else f"layer {node.name}: "
                raise kind(f"{prefix}{error}") from error
            values.update(zip(node.outputs, results, strict=True))
        if self.observer:
            self.observer(self, graph, values)
        return [self._value(graph, index, values) for index in wanted]

    def held(self, value: Any, info: TensorInfo) -> Any:
        """`value` in the type in which this run holds such a tensor."""
        if isinstance(value, str):
            return value
        is_smooth = info.is_quantized or (info.params is not None and value.dtype == np.float32)
        dtype = np.dtype(np.float32) if self.has_gradients and is_smooth else info.dtype
        if is_traced(value):
            return value.astype(jax.dtypes.canonicalize_dtype(dtype))
        return np.asarray(value).astype(dtype, copy=False)

    def require(self, holds: Any, message: str) -> None:
        if not is_traced(holds):
            if not holds:
                raise ValueError(message)
            return
        number, fault = self.faults.setdefault(message, len(self.faults) + 1), self.carried.fault
        self.carried = self.carried._replace(fault=jnp.where(holds | (fault > 0), fault, number))

    def read(self, name: str) -> tuple[Any, TensorInfo]:
        if name not in self.carried.state:
            raise ValueError(f"the variable {name!r} is read before it has a value")
        return self.carried.state[name], self.variables[name]

    def assign(self, name: str, value: Any, info: TensorInfo) -> None:
        known = self.variables.setdefault(name, info._replace(shape=value.shape, constant=None))
        if (value.shape, info.kind) != (known.shape, known.kind):
            raise ValueError(
                f"the variable {name!r} changes from {known.kind} of shape {known.shape} "
                f"to {info.kind} of shape {value.shape}, which is not supported"
            )
        self.carried = self.carried._replace(state=self.carried.state | {name: value})

    def apart(self) -> Run:
        """A run whose faults and state leave this one alone."""
        return Run(self.runtime, Carried({}), self.has_gradients, _room=self._room)

    def make_room(self, nodes: int) -> None:
        if nodes > self._room:
            raise ValueError(f"with its loops unrolled, the model has over {MOST_NODES} operators")

    @contextlib.contextmanager
    def repeating(self, count: int) -> Iterator[int]:
        """For the body of a loop. It gives how often that runs, with the loops around it."""
        outer, self._repeats = self._repeats, self._repeats * count
        try:
            yield self._repeats
        finally:
            self._repeats = outer

    def _value(self, graph: Graph, index: int, values: Mapping[int, Any]) -> Any:
        if index == ABSENT or index in values:
            return values.get(index)
        info = graph.tensors[index]
        if info.is_variable:
            return self.read(variable_name(graph, index))[0]
        return self.held(info.constant, info)

    def _computed(self, graph: Graph, node: Node, values: Mapping[int, Any]) -> list[Any]:
        builtin, site = node.builtin, graph.site(node)
        form, infos = builtin.form_at(site), list(site.inputs)
        operands = [self._value(graph, index, values) for index in node.inputs]
        for place, operand in self.tuned.get(node.name, {}).items():
            operands[place], infos[place] = operand
        operands = form.padded(operands)
        for place in builtin.static:
            if is_traced(operands[place]):
                raise DependsOnData(
                    f"input {place} decides a shape, but depends on the model's inputs"
                )
        call = Call(node.name, infos, site.outputs, site.intermediates, node.options, self)

        def compute(*operands: Any) -> list[Any]:
            results = form.compute(call, *operands)
            return list(results) if isinstance(results, list | tuple) else [results]

        before, results = self.carried, compute(*operands)
        for result in results:
            require_size(np.shape(result))
        is_for_shapes = not (node.has_effect or node.subgraphs) and all(
            map(_is_small, operands + results)
        )
        if is_for_shapes and is_traced(*results) and not is_traced(*jax.tree.leaves(operands)):
            self.carried = before
            results = evaluated_if_concrete(compute, *operands)

        count = len(node.outputs)
        if len(results) != count + len(builtin.variables):
            raise ValueError(f"its options do not fit its {count} outputs")
        for place, value in zip(builtin.variables, results[count:], strict=True):
            name = variable_name(graph, node.inputs[place])
            self.assign(name, value.reshape(infos[place].shape), infos[place])
        return list(map(self.held, results, site.outputs))


def variable_name(graph: Graph, index: int) -> str:
    """The key in the state of a tensor that is marked as a variable."""
    return f"subgraph_{graph.number}/" * (graph.number > 0) + graph.labels[index]


def _is_small(value: Any) -> bool:
    return all(np.size(leaf) <= _MOST_FOR_SHAPES for leaf in jax.tree.leaves(value))
