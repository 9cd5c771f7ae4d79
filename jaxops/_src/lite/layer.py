"""What the layers share: their arguments, and the clamp and the gradient that end each."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jaxops._src.base import ieee, static
from jaxops._src.lite import params as maps
from jaxops._src.lite.params import QuantizationParams
from jaxops._src.lite.tensor import QuantizedTensor

RUNTIMES = ("xnnpack", "reference", "micro")

ACTIVATIONS = {
    "NONE": (None, None),
    "RELU": (0, None),
    "RELU6": (0, 6),
    "RELU_N1_TO_1": (-1, 1),
}


def quantized(x: Any, name: str) -> QuantizedTensor:
    if not isinstance(x, QuantizedTensor):
        raise TypeError(
            f"{name} must be a QuantizedTensor, got {type(x).__name__}; lite.quantize makes one"
        )
    return x


def operand(x: Any, name: str, rank: int | None = None) -> QuantizedTensor:
    """`x` as a layer takes it: int8, with one scale."""
    per_tensor(quantized(x, name).params, name)
    if rank is not None and x.ndim != rank:
        raise ValueError(f"{name} must have rank {rank}, got shape {x.shape}")
    return x


def per_tensor(params: Any, name: str, types: Collection[str] = ("int8",)) -> QuantizationParams:
    if maps.checked(params, name).dtype.name not in types:
        raise TypeError(f"{name} must be of {' or '.join(types)}, got {params.dtype}")
    if params.axis is not None:
        raise ValueError(
            f"{name} must have one scale, got one for each place on axis {params.axis}"
        )
    return params


def checked_runtime(runtime: Any) -> str:
    return static.choice(runtime, "runtime", RUNTIMES)


def kernels_for(x: QuantizedTensor, runtime: str) -> str:
    """XNNPACK leaves int16 to kernels that, in most layers, round as the reference's do."""
    return "reference" if runtime == "xnnpack" and x.params.dtype == jnp.int16 else runtime


def checked_activation(activation: Any) -> str:
    return named_option("NONE" if activation is None else activation, "activation", ACTIVATIONS)


def named_option(value: Any, name: str, choices: Collection[str]) -> str:
    """One of LiteRT's names, in either case."""
    return static.choice(value.upper() if isinstance(value, str) else value, name, choices)


def scale_of(x: QuantizedTensor) -> jax.Array:
    return maps.grid(x.params)[0]


def zero_of(x: QuantizedTensor) -> jax.Array:
    return maps.grid(x.params)[1]


def steps_of(x: QuantizedTensor, dtype: Any = jnp.int32) -> jax.Array:
    """How far each value lies from the zero point."""
    return x.values.astype(dtype) - zero_of(x).astype(dtype)


def real_of(x: QuantizedTensor) -> jax.Array:
    return steps_of(x, jnp.float32) * scale_of(x)


def finish(
    steps: jax.Array,
    real: Callable[[], jax.Array],
    inputs: Sequence[QuantizedTensor],
    output: QuantizationParams,
    activation: str = "NONE",
    runtime: str = "reference",
) -> jax.Array:
    """A layer's values, from the runtime's `steps` above zero and the `real` function behind it."""
    levels, output = clamped(steps, output, activation, runtime)[1], maps.with_full_range(output)
    if inputs and all(x.values.dtype != jnp.float32 for x in inputs):
        return levels.astype(output.dtype)
    return maps.with_gradient(levels, activated(real(), activation), output)


def clamped(
    steps: jax.Array, output: QuantizationParams, activation: str, runtime: str
) -> tuple[jax.Array, jax.Array]:
    """The levels as floats, before and after the clamp to the type and the activation's range."""
    output = maps.with_full_range(output)
    scale, zero = lax.stop_gradient(maps.grid(output, steps.ndim))
    ends = ACTIVATIONS[activation]
    low, high = (
        limit if end is None else jnp.clip(_level(float(end), scale, zero, runtime), *output.limits)
        for end, limit in zip(ends, output.limits, strict=True)
    )
    levels = lax.stop_gradient(steps).astype(jnp.float32) + zero
    return levels, jnp.clip(levels, low, high)


def _level(real: float, scale: jax.Array, zero: jax.Array, runtime: str) -> jax.Array:
    steps = ieee.divide(real, scale)
    return jnp.rint(steps + zero) if runtime == "xnnpack" else ieee.round_half_away(steps) + zero


def activated(real: jax.Array, activation: str) -> jax.Array:
    low, high = ACTIVATIONS[activation]
    real = real if low is None else jnp.where(real <= low, low, real)
    return real if high is None else jnp.where(real >= high, high, real)
