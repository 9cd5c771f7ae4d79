"""What the recurrent builtins share: their operands, their activations and the loop over time."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jaxops._src.base.varying import varying_like
from jaxops._src.lite import layer
from jaxops._src.lite.arithmetic import dynamic_range
from jaxops._src.lite.arithmetic.accumulation import Dense, exact_sums
from jaxops._src.lite.arithmetic.weighted_sums import Bias
from jaxops._src.lite.builtins.record import Call
from jaxops._src.lite.tensor import QuantizedTensor

ACTIVATIONS = (*layer.ACTIVATIONS, "TANH")

Step = Callable[[Any, jax.Array], tuple[Any, jax.Array]]
"""From a state and a batch of inputs, the next state and a batch of outputs."""


def labelled(call: Call, operands: Sequence[Any]) -> list[Any]:
    """With a `QuantizedTensor` for each quantized operand, and a `Bias` for each of `int32`."""

    def one(place: int, x: Any) -> Any:
        if call.input(place).is_quantized:
            return call.tensor(place, x)
        return Bias.of(x) if call.input(place).type == "int32" and not isinstance(x, Bias) else x

    return [one(place, x) for place, x in enumerate(operands)]


def real(x: Any) -> Any:
    return layer.real_of(x) if isinstance(x, QuantizedTensor) else x


def product(call: Call, x: jax.Array, weights: Any) -> jax.Array:
    """`x @ weights.T`, in dynamic range if the weights are integers."""
    if not isinstance(weights, QuantizedTensor):
        return Dense().smooth(x, weights)
    is_symmetric = not call.options["asymmetric_quantize_inputs"]
    return dynamic_range.product(x, weights, accumulation=Dense(), is_symmetric=is_symmetric)


def integer_product(x: QuantizedTensor, weights: QuantizedTensor, bias: Bias | None) -> jax.Array:
    sums = exact_sums(Dense(), x, weights)
    return sums if bias is None else sums + bias.integers[None]


def activated(call: Call, x: jax.Array) -> jax.Array:
    name = call.options["activation"]
    return jnp.tanh(x) if name == "TANH" else layer.activated(x, name)


def over_time(call: Call, step: Step, state: Any, x: Any, reverse: bool = False) -> tuple[Any, Any]:
    """The outputs and the last state. `x` is one batch, or a sequence of them."""
    if x.ndim not in (2, 3):
        raise ValueError(f"its input must have rank 2 or 3, got shape {x.shape}")
    if x.ndim == 2:
        state, outputs = step(state, x)
        return outputs, state
    axis = 0 if call.options.get("time_major", True) else 1
    state = jax.tree.map(lambda part: varying_like(jnp.asarray(part), x), state)
    state, outputs = lax.scan(step, state, jnp.moveaxis(x, axis, 0), reverse=reverse)
    return jnp.moveaxis(outputs, 0, axis), state


def both_ways(call: Call, forward: Sequence[Any], backward: Sequence[Any]) -> list[Any]:
    """The results of a bidirectional builtin, from the outputs and the states of each direction."""
    outputs = [forward[0], backward[0]]
    outputs = [jnp.concatenate(outputs, -1)] if call.options["merge_outputs"] else outputs
    return [*outputs, *forward[1:], *backward[1:]]
