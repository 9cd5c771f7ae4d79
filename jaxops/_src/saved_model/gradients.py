"""The rule that `tf.custom_gradient` gave a function, which a SavedModel keeps."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp

from jaxops._src.base import dtypes
from jaxops._src.saved_model import values
from jaxops._src.saved_model.graph import Node
from jaxops._src.saved_model.scope import Scope


def with_custom_gradient(node: Node, operands: Sequence[Any], scope: Scope) -> list[Any]:
    """The node passes on the function's results and arguments. What the rule reads comes after."""
    count = len(node.required("T", list))
    outputs = list(operands[:count])
    traced = {place: x for place, x in enumerate(operands) if values.any_traced(x)}
    floats = {
        place: values.on_device(x)
        for place, x in enumerate(outputs)
        if getattr(x, "dtype", None) in dtypes.INEXACT.dtypes
    }
    if not traced.keys() & floats.keys():
        return outputs

    def forward(passed: Any, read: Any) -> Any:
        return passed, read

    def backward(read: Any, cotangents: dict[int, Any]) -> Any:
        if not node.bodies:
            raise ValueError(
                f"node {node.name!r} has a custom gradient that reads a variable, or a tensor of "
                "another function; pass that to the function with the gradient as an argument"
            )
        given = [read.get(place, x) for place, x in enumerate(operands)]
        given[:count] = (cotangents.get(place, x) for place, x in enumerate(given[:count]))
        slopes = scope.with_state({}).run(node.bodies[0], given)
        found = {place: values.on_device(slopes[place]) for place in cotangents}
        return {
            i: jnp.zeros_like(x) if found[i] is None else found[i] for i, x in cotangents.items()
        }, None

    identity = jax.custom_vjp(lambda passed, _: passed)
    identity.defvjp(forward, backward)
    passed = identity(floats, traced)
    return [passed.get(place, x) for place, x in enumerate(outputs)]
