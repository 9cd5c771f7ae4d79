"""The range of every float tensor of a model, over some batches."""

from __future__ import annotations

import collections
from collections.abc import Iterable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxops._src.lite.execution import Run
from jaxops._src.lite.graph import Graph
from jaxops._src.lite.program import Program

Place = tuple[int, int]
"""A graph's number, and a tensor's index there."""
Range = tuple[float, float]

_MASKED = -1e8
"""Values below this stand for minus infinity, and are no part of a range."""
_BELOW_ANY_LOGIT = -128.0
_NEGLIGIBLE_LOGIT = 12.0
"""So far below the top of its row, a logit has no effect on a softmax of 16 bits."""


def of_batches(program: Program, batches: Iterable[Any]) -> dict[Place, Range]:
    """A model with state keeps it from each batch to the next of the same size."""
    graphs = {part.number: part for part in program.graph.family()}
    empty = {
        (number, index): np.array([np.inf, -np.inf, 0], np.float32)
        for number, part in graphs.items()
        for index in (*part.inputs, *part.makers)
        if part.tensors[index].type == "float32"
    }

    def observe(run: Run, graph: Graph, values: Mapping[int, Any]) -> None:
        found = dict(run.carried.observed)
        for place in found.keys() & {(graph.number, index) for index in values}:
            low, high, is_masked = _ends(values[place[1]], _is_logits(graphs[place[0]], place[1]))
            old = found[place]
            found[place] = jnp.stack(
                [
                    jnp.minimum(old[0], low),
                    jnp.maximum(old[1], high),
                    jnp.maximum(old[2], is_masked),
                ]
            )
        run.carried = run.carried._replace(observed=found)

    observed, seen, state, size = program.observed(observe, empty), [], None, None
    for batch in batches:
        inputs = batch if isinstance(batch, tuple) else (batch,)
        shapes = [np.shape(x) for x in inputs]
        found, state = observed(inputs, state if shapes == size else None)
        seen.append(found)
        size = shapes
    if not seen:
        raise ValueError("batches must hold at least one batch of inputs")
    ranges = {}
    for number, index in empty:
        rows = np.concatenate([np.reshape(found[number, index], (-1, 3)) for found in seen])
        low, high = rows[:, 0].min(initial=0), rows[:, 1].max(initial=0)
        if not np.isfinite([low, high]).all():
            raise ValueError(
                f"the tensor {graphs[number].labels[index]!r} is not finite on these batches"
            )
        ranges[number, index] = _with_mask(float(low), float(high), rows[:, 2].any())
    for graph in graphs.values():
        ranges |= _of_added_masks(graph, ranges)
    return ranges


def _of_added_masks(graph: Graph, ranges: Mapping[Place, Range]) -> dict[Place, Range]:
    """What is only added to logits need reach no lower than takes any of them to their lowest."""

    def known(index: int) -> Range:
        values = graph.tensors[index].constant
        return ranges[graph.number, index] if values is None else of_constant(values)

    bounds = collections.defaultdict(list)
    for node in graph.nodes:
        is_real_sum = (
            node.builtin.name == "add" and graph.tensors[node.outputs[0]].type == "float32"
        )
        if is_real_sum and _is_logits(graph, node.outputs[0]):
            for index, other in (node.inputs, node.inputs[::-1]):
                bounds[index].append(known(node.outputs[0])[0] - known(other)[1])
    return {
        (graph.number, index): (max(known(index)[0], min(lowest)), known(index)[1])
        for index, lowest in bounds.items()
        if len(lowest) == graph.readers[index]
    }


def of_constant(values: np.ndarray) -> Range:
    if np.isnan(values).any() or np.isposinf(values).any():
        raise ValueError("a constant of the model is not finite")
    kept = values[values > _MASKED]
    return _with_mask(
        float(kept.min(initial=0)), float(kept.max(initial=0)), kept.size < values.size
    )


def _with_mask(low: float, high: float, is_masked: Any) -> Range:
    """What holds only zeros and minus infinities is added to logits, and must still hide them."""
    return (_BELOW_ANY_LOGIT, 0.0) if is_masked and low == high == 0 else (low, high)


def _is_logits(graph: Graph, index: int) -> bool:
    readers = [node for node in graph.nodes if index in node.inputs]
    is_softmax = [node.builtin.name == "softmax" and node.options["beta"] == 1 for node in readers]
    return is_softmax == [True] and index not in graph.outputs


def _ends(x: Any, is_logits: bool) -> tuple[jax.Array, ...]:
    x = (
        jnp.maximum(x, x.max(-1, keepdims=True) - _NEGLIGIBLE_LOGIT)
        if is_logits
        else jnp.asarray(x)
    )
    is_masked = x <= _MASKED
    return (
        jnp.where(is_masked, 0, x).min(initial=0),
        x.max(initial=0),
        is_masked.any().astype(np.float32),
    )
