"""`While`: a Python loop on concrete values, and else a `scan` wherever its turns are bounded."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._src.base.tracing import NeedsValues, TracedSizeError, is_traced
from jaxops._src.saved_model import lists, values
from jaxops._src.saved_model.graph import Graph, Node, Tensor
from jaxops._src.saved_model.scope import Scope
from jaxops._src.saved_model.values import Handle

_MOST_COUNTED = 2**24
_MOST_SKIPPED = 2**14
"""A `scan` over a loop that may end early takes all its turns, so the bound must be low."""

Carry = tuple[jax.Array, dict[int, Any], dict[str, Any]]
"""The number of the turn, the values that change by their places, and the state."""


def repeated(node: Node, operands: Sequence[Any], scope: Scope) -> list[Any]:
    """A traced loop is unrolled only if its shapes change, or if they depend on the turn."""
    (condition, body), scope = node.bodies, scope.within(node.name)
    current, turn = list(operands), 0
    while is_traced(holds := _holds(condition, current, scope.with_state({}), turn)) or holds:
        is_staged = values.any_traced(list(map(scope.read, current)))
        # The first turn may give a value the shape that it then keeps.
        if is_traced(holds) or (is_staged and turn < 2):
            try:
                return _Loop(condition, body, current, scope).compiled(turn)
            except (TypeError, ValueError) as error:
                if is_traced(holds) and isinstance(error, NeedsValues):
                    raise
                if is_traced(holds):
                    raise TracedSizeError(f"its count is traced, and {error}") from error
        _holds(condition, current, scope, turn)
        current, turn = scope.within(2 * turn + 1).run(body, current), turn + 1
    _holds(condition, current, scope, turn)
    return current


def _holds(condition: Graph, current: Sequence[Any], scope: Scope, turn: Any) -> Any:
    return values.truth(scope.within(2 * turn).run(condition, current)[0])


class _Loop:
    def __init__(self, condition: Graph, body: Graph, start: list[Any], scope: Scope) -> None:
        self._condition, self._body, self._start, self._scope = condition, body, start, scope
        self._moving = [
            place
            for place, (name, output) in enumerate(zip(body.inputs, body.outputs, strict=True))
            if output is not None and body.source(output) != Tensor(name)
        ]

    def compiled(self, turn: int) -> list[Any]:
        carry = self._first(turn, self._moving, self._scope.state)
        advance = functools.partial(self._advance, self._body)
        holds = functools.partial(self._holds, self._condition)
        if lists.has_blank_list(carry):
            carry = lists.shaped_like(carry, jax.eval_shape(advance, carry))
        if (count := self._count(self._condition.outputs[0], turn)) is not None:
            carry = lax.scan(lambda carry, _: (advance(carry), None), carry, length=count)[0]
        elif (bound := self._bound(turn)) <= _MOST_SKIPPED:
            carry = lax.fori_loop(
                0, bound, lambda _, old: lax.cond(holds(old), advance, lambda x: x, old), carry
            )
        else:
            carry = lax.while_loop(holds, advance, carry)
        self._scope.store.update(carry[2])
        return self._values(carry)

    def _first(self, turn: int, places: Sequence[int], state: dict[str, Any]) -> Carry:
        moving = {place: self._scope.read(self._start[place]) for place in places}
        return values.on_device((np.int32(turn), moving, state))

    def _values(self, carry: Carry) -> list[Any]:
        return [carry[1].get(place, value) for place, value in enumerate(self._start)]

    def _holds(self, condition: Graph, carry: Carry) -> jax.Array:
        scope = self._scope.with_state(carry[2])
        return jnp.asarray(_holds(condition, self._values(carry), scope, carry[0]))

    def _advance(self, body: Graph, carry: Carry) -> Carry:
        turn, moving, state = carry
        scope = self._scope.with_state(state).within(2 * turn + 1)
        new = scope.run(body, self._values(carry))
        moved = {place: scope.read(new[place]) for place in moving}
        return values.on_device((turn + 1, moved, {name: scope.store[name] for name in state}))

    def _count(self, test: Tensor, turn: int) -> int | None:
        """After how many more turns `test` fails, if that depends on nothing traced."""
        condition = self._condition.part([test])
        places = condition.used_inputs()
        while not (body := self._part_of_body(places)).used_inputs() <= places:
            places |= body.used_inputs()
        moving = [place for place in self._moving if place in places]
        handles = {x.name for x in map(self._start.__getitem__, places) if isinstance(x, Handle)}
        if handles & {*self._scope.changing} or values.any_traced([self._start[i] for i in moving]):
            return None
        with jax.ensure_compile_time_eval():
            last, *_ = lax.while_loop(
                lambda carry: self._holds(condition, carry) & (carry[0] < _MOST_COUNTED),
                functools.partial(self._advance, body),
                self._first(turn, moving, {}),
            )
        return None if is_traced(last) or int(last) == _MOST_COUNTED else int(last) - turn

    def _part_of_body(self, places: set[int]) -> Graph:
        return self._body.part(
            [t if i in places else None for i, t in enumerate(self._body.outputs)]
        )

    def _bound(self, turn: int) -> int:
        """The least count of the tests that the condition joins, as `maximum_iterations` is."""
        tests, counts = [self._condition.outputs[0]], [_MOST_COUNTED]
        for test in tests:
            node = self._condition.nodes[self._condition.source(test).node]
            if node.op == "LogicalAnd":
                tests += [each for each in node.inputs if each not in tests]
            elif len(tests) > 1 and (count := self._count(test, turn)) is not None:
                counts.append(count)
        return min(counts)
