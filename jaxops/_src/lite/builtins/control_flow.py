"""The builtins that run other graphs.

A loop whose count does not depend on the model's inputs becomes a `scan`, and so has a gradient. If
its shapes change from turn to turn, it is unrolled.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._src.base.tracing import evaluated_if_concrete, is_traced
from jaxops._src.base.varying import varying_together
from jaxops._src.lite.builtins.options import Table
from jaxops._src.lite.builtins.record import Builtin, Call, DependsOnData, Form, Scales
from jaxops._src.lite.builtins.tensor_lists import with_row_updates
from jaxops._src.lite.graph import Graph

MOST_TURNS = 2**20
"""Of all loops together, in one run."""

_TOO_LONG = f"the model's loops take more than {MOST_TURNS} turns"


def _require_types(graph: Graph, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
    for given, indices in ((inputs, graph.inputs), (outputs, graph.outputs)):
        expected = [info.kind for info in graph.infos(indices)]
        if (kinds := [getattr(info, "kind", info) for info in given]) != expected:
            raise ValueError(f"it passes {kinds} where its subgraph has {expected}")


def _composite(call: Call, *operands: Any) -> list[Any]:
    _require_types(graph := call.options["decomposition_subgraph"], call.inputs, call.outputs)
    return call.machine.outputs(graph, operands)


def _if(call: Call, condition: Any, *operands: Any) -> list[Any]:
    machine, graphs = call.machine, [call.options[f"{way}_subgraph"] for way in ("then", "else")]
    for graph in graphs:
        _require_types(graph, call.inputs[1:], call.outputs)
    if not is_traced(condition):
        return machine.outputs(graphs[not condition.item()], operands)
    before = machine.carried

    def branch(graph: Graph) -> Any:
        machine.carried = before
        return _as_arrays((machine.outputs(graph, operands), machine.carried), condition, *operands)

    branches = (lambda graph=graph: branch(graph) for graph in graphs)
    results, machine.carried = lax.cond(condition.reshape(()), *branches)
    return results


class _Loop:
    """`moving` has the places of the operands that the body changes."""

    def __init__(self, call: Call, operands: Sequence[Any]) -> None:
        self.call, self.machine, self.operands = call, call.machine, list(operands)
        self.test, self.body = call.options["cond_subgraph"], call.options["body_subgraph"]
        _require_types(self.test, call.inputs, ["bool"])
        _require_types(self.body, call.inputs, call.inputs)
        _require_types(self.body, call.outputs, call.outputs)
        self.body = with_row_updates(self.body)
        ends = zip(self.body.inputs, self.body.outputs, strict=True)
        self.moving = [place for place, (start, end) in enumerate(ends) if start != end]

    def count(self) -> int | None:
        """How many turns it takes, unless that depends on what is traced."""
        unknown = {place for place, x in enumerate(self.operands) if is_traced(x)}
        while True:
            reached = self.body.reached_from(self.body.inputs[place] for place in unknown)
            ends = {place for place in self.moving if self.body.outputs[place] in reached}
            if ends <= unknown:
                break
            unknown |= ends
        reached = self.test.reached_from(self.test.inputs[place] for place in unknown)
        if self.test.has_effect or self.test.outputs[0] in reached:
            return None
        known = [place for place in self.moving if place not in unknown]
        body = _for_outputs(self.body, [self.body.outputs[place] for place in known])

        def counted() -> Any:
            # Only the shapes of the others are read.
            given = [jnp.zeros(x.shape, x.dtype) if is_traced(x) else x for x in self.operands]

            def run(graph: Graph, values: Sequence[Any]) -> list[Any]:
                return self.machine.apart().outputs(graph, _placed(given, known, values))

            return lax.while_loop(
                lambda at: run(self.test, at[1])[0].reshape(()) & (at[0] <= MOST_TURNS),
                lambda at: (at[0] + 1, run(body, at[1])),
                (np.int32(0), [given[place] for place in known]),
            )[0]

        return int(evaluated_if_concrete(jax.jit(counted)))

    def start(self) -> Any:
        values = [self.operands[place] for place in self.moving]
        return _as_arrays((values, self.machine.carried), *self.operands)

    def turn(self, carry: Any) -> Any:
        values, self.machine.carried = carry
        results = self.machine.outputs(self.body, _placed(self.operands, self.moving, values))
        return _as_arrays(
            ([results[place] for place in self.moving], self.machine.carried), *values
        )

    def is_uniform(self) -> bool:
        """Whether one trace of the body serves all turns."""
        start, before = self.start(), self.machine.carried
        try:
            after = jax.eval_shape(self.turn, start)
        except DependsOnData:
            return False
        finally:
            self.machine.carried = before
        return jax.tree.map(np.shape, after) == jax.tree.map(np.shape, start)

    def finish(self, carry: Any) -> list[Any]:
        values, self.machine.carried = carry
        return _placed(self.operands, self.moving, values)

    def until_done(self) -> list[Any]:
        def tested(carry: Any) -> Any:
            values, self.machine.carried = carry
            (goes_on,) = self.machine.outputs(
                self.test, _placed(self.operands, self.moving, values)
            )
            is_in_time = self.take_turns(1) | ~goes_on.reshape(())
            self.call.require(is_in_time, _TOO_LONG)
            return _as_arrays(
                (goes_on.reshape(()) & is_in_time, (values, self.machine.carried)), *values
            )

        last = lax.while_loop(
            lambda at: at[0], lambda at: tested(self.turn(at[1])), tested(self.start())
        )
        return self.finish(last[1])

    def take_turns(self, count: int) -> Any:
        """Counts them, and says whether the run is still within its limit."""
        turns = self.machine.carried.turns + np.int32(count)
        self.machine.carried = self.machine.carried._replace(turns=turns.clip(0, MOST_TURNS + 1))
        return turns <= MOST_TURNS


def _while(call: Call, *operands: Any) -> list[Any]:
    loop = _Loop(call, operands)
    if (count := loop.count()) is None:
        return loop.until_done()
    call.require(loop.take_turns(count), _TOO_LONG)
    with call.machine.repeating(count) as total:
        if total > MOST_TURNS:
            raise ValueError(_TOO_LONG)
        if loop.is_uniform():
            return loop.finish(
                lax.scan(lambda at, _: (loop.turn(at), None), loop.start(), length=count)[0]
            )
        call.machine.make_room(count * len(loop.body.nodes))
        for _ in range(count):
            operands = tuple(call.machine.outputs(loop.body, operands))
    return list(operands)


def _for_outputs(graph: Graph, outputs: list[int]) -> Graph:
    return dataclasses.replace(graph, nodes=graph.behind(outputs), outputs=outputs)


def _placed(operands: Sequence[Any], places: Sequence[int], values: Sequence[Any]) -> list[Any]:
    changed = dict(zip(places, values, strict=True))
    return [changed.get(place, x) for place, x in enumerate(operands)]


def _as_arrays(tree: Any, *others: Any) -> Any:
    """Under `shard_map`, all that a branch or a turn gives must vary over the same devices."""
    leaves, structure = jax.tree.flatten(tree)
    if any(isinstance(leaf, str) for leaf in leaves):
        raise ValueError("a variable's handle must not depend on a branch or a turn")
    traced = [x for x in others if is_traced(x)]
    return jax.tree.unflatten(
        structure, varying_together(*map(jnp.asarray, leaves), *traced)[: len(leaves)]
    )


def _calling(name: str, signature: str, compute: Callable[..., Any], options: Table) -> Builtin:
    return Builtin(name, [Form(signature, compute)], options, scales=Scales.SHARED)


BUILTINS = [
    _calling("if", "bool any* -> any*", _if, Table("If", "then_subgraph else_subgraph")),
    _calling("while", "any* -> any*", _while, Table("While", "cond_subgraph body_subgraph")),
    _calling(
        "stablehlo_composite",
        "any* -> any*",
        _composite,
        # The others only help a delegate to recognise the graph.
        Table(
            "StableHLOComposite",
            "decomposition_subgraph name version composite_attributes composite_attributes_format",
            union="builtinOptions2",
        ),
    ),
]
