"""Where a quantized model parts from the float one."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxops._src.base.text import table
from jaxops._src.lite.program import Program
from jaxops._src.lite.quantizing.rewriting import SUFFIX


class LayerErrors(dict[str, float]):
    """Each layer's error by its name, in order: the norm of the difference over that of the floats.

    It prints as a table, which also has each layer's `rise` above the largest error of its inputs.
    """

    rises: dict[str, float]

    def __repr__(self) -> str:
        rows = [[name, f"{error:.2%}", f"{self.rises[name]:+.2%}"] for name, error in self.items()]
        return table([["layer", "error", "rise"], *rows])


def between(
    small: Program, small_params: Any, real: Program, real_params: Any, inputs: Sequence[Any]
) -> LayerErrors:
    """Tensors are matched by their names. A loop counts as one layer."""
    graph, known = small.graph, {real.graph.labels[index]: index for index in real.shapes}
    names = {
        index: graph.labels[index].removesuffix(SUFFIX).removesuffix("/dequantized")
        for index in small.shapes
    }
    pairs = {
        index: known[name]
        for index, name in names.items()
        if name in known
        and index in graph.makers
        and real.graph.tensors[known[name]].type == "float32"
    }
    if not pairs or any(
        small.shapes[ours] != real.shapes[theirs] for ours, theirs in pairs.items()
    ):
        raise ValueError("model must be the float model from which this one was quantized")
    got = small.apply(small_params, inputs, None, list(pairs))[0]
    want = real.apply(real_params, inputs, None, list(pairs.values()))[0]
    by_tensor = dict(zip(pairs, map(_error, got, want), strict=True))
    errors = LayerErrors()
    errors.rises = {}
    for node in graph.nodes:
        if found := [by_tensor[index] for index in node.outputs if index in by_tensor]:
            errors[node.name] = max(found)
            errors.rises[node.name] = max(found) - max(
                (by_tensor.get(index, 0) for index in node.inputs), default=0
            )
    return errors


def _error(got: Any, want: Any) -> float:
    got, want = (np.asarray(x, np.float64).ravel() for x in (got, want))
    is_kept = want > -1e8  # Not what a mask has hidden.
    difference, size = (float(np.linalg.norm(x[is_kept])) for x in (got - want, want))
    return difference / max(size, 1e-30)
