"""`If` and `Case`, and the `Switch` and `Merge` of TensorFlow 1."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._src.base import dtypes
from jaxops._src.base.tracing import TracedArgumentError, is_traced
from jaxops._src.saved_model import lists, values
from jaxops._src.saved_model.graph import CONTROL, Graph, Node, Tensor
from jaxops._src.saved_model.scope import Scope


def chosen(node: Node, operands: Sequence[Any], scope: Scope) -> list[Any]:
    """The results of an `If` or a `Case`. An index out of range picks the last branch."""
    index, *arguments = operands
    index, last = values.truth(index) if node.op == "If" else index, len(node.bodies) - 1
    scope = scope.within(node.name)
    if not is_traced(index):
        return scope.run(node.bodies[int(index) if 0 <= index <= last else last], arguments)

    def branch(body: Graph) -> Any:
        inner = scope.with_state({})
        return values.on_device((inner.run(body, arguments), inner.state))

    branches = [functools.partial(branch, body) for body in node.bodies]
    if lists.has_blank_list(arguments):
        shapes = [jax.eval_shape(each) for each in branches]
        branches = [
            functools.partial(lambda f: functools.reduce(lists.shaped_like, shapes, f()), each)
            for each in branches
        ]
    index = index.astype(np.int32)
    try:
        outputs, state = lax.switch(jnp.where(index < 0, last, index), branches)
    except TypeError as error:
        raise TracedArgumentError(f"its condition is traced, and {error}") from error
    scope.store.update(state)
    return outputs


class Side(NamedTuple):
    """One of the two ways out of a `Switch` whose condition is traced."""

    condition: Tensor
    port: int


class Routes:
    """Which nodes below a `Switch` run.

    A node on a side that a concrete condition rules out is dead, and does not run. Both sides of a
    traced condition run, and the `Merge` picks one.
    """

    def __init__(self) -> None:
        self._sides: dict[Tensor, frozenset[Side] | None] = {}
        self._conditions: dict[Tensor, Any] = {}

    def enter(self, node: Node) -> frozenset[Side] | None:
        """The sides on which a node lies, or `None` if it is dead."""
        if not self._sides:
            return frozenset()
        found = [self._of(tensor) for tensor in (node.data if node.op == "Merge" else node.sources)]
        alive = [sides for sides in found if sides is not None]
        if node.op == "Merge":
            sides = frozenset.intersection(*alive) if alive else None
        else:
            sides = frozenset().union(*alive) if len(alive) == len(found) else None
        self._sides[Tensor(node.name, CONTROL)] = sides
        return sides

    def is_alive(self, tensor: Tensor) -> bool:
        return self._of(tensor) is not None

    def switched(self, node: Node, operands: Sequence[Any], sides: frozenset[Side]) -> list[Any]:
        data, condition = operands[0], values.truth(operands[1])
        self._conditions[node.inputs[1]] = condition
        outputs = []
        for port in range(2):
            if is_traced(condition):
                inner = sides | {Side(node.inputs[1], port)}
                self._sides[Tensor(node.name, port)] = inner
            else:
                inner = sides
                self._sides[Tensor(node.name, port)] = sides if condition == port else None
            outputs.append(self.gated(data, inner))
        return outputs

    def merged(self, node: Node, operands: Sequence[Any], scope: Scope) -> list[Any]:
        found = [(place, self._of(tensor)) for place, tensor in enumerate(node.inputs)]
        *others, (last, _) = [(place, sides) for place, sides in found if sides is not None]
        outputs = [operands[last], np.array(last, np.int32)]
        for place, sides in reversed(others):
            ours = [scope.read(operands[place]), np.array(place, np.int32)]
            outputs = self.where(sides, ours, list(map(scope.read, outputs))) if sides else ours
        return outputs

    def where(self, sides: frozenset[Side], taken: Any, otherwise: Any) -> Any:
        def picked(x: jax.Array, y: jax.Array) -> jax.Array:
            if x.shape != y.shape:
                raise TracedArgumentError(f"a traced condition picks {x.shape} or {y.shape}")
            return jnp.where(self._holds(sides), x, y)

        taken, otherwise = values.on_device((taken, otherwise))
        taken, otherwise = lists.shaped_like(taken, otherwise), lists.shaped_like(otherwise, taken)
        return jax.tree.map(picked, taken, otherwise)

    def gated(self, value: Any, sides: frozenset[Side]) -> Any:
        """Keeps the NaN that a side gives where it is not taken out of the gradient."""
        if not (sides and is_traced(value) and value.dtype in dtypes.INEXACT.dtypes):
            return value
        return jnp.where(self._holds(sides), value, lax.stop_gradient(value))

    def _of(self, tensor: Tensor) -> frozenset[Side] | None:
        return self._sides.get(tensor, self._sides.get(Tensor(tensor.node, CONTROL), frozenset()))

    def _holds(self, sides: frozenset[Side]) -> Any:
        each = (self._conditions[side.condition] == bool(side.port) for side in sorted(sides))
        return functools.reduce(jnp.logical_and, each)
