"""Softmax, logistic and tanh, whose output params LiteRT fixes.

Each looks its 256 possible inputs up in a table. NumPy's `exp` rounds as the runtime's does, and
XLA's may differ in the last bit. So logistic and tanh compare their inputs with the places where
NumPy's curve steps up, and softmax takes its table from NumPy unless the params are traced.
"""

from __future__ import annotations

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._src.base import ieee, static
from jaxops._src.base.declaration import kernel, op
from jaxops._src.base.tracing import array_module, evaluated_if_concrete
from jaxops._src.lite import fixed_point, layer
from jaxops._src.lite.params import QuantizationParams, used_scale
from jaxops._src.lite.recording import recorded
from jaxops._src.lite.rescaling import InFixedPoint
from jaxops._src.lite.tensor import QuantizedTensor, holding

OUTPUT_PARAMS = {
    "softmax": QuantizationParams(1 / 256, -128),
    "logistic": QuantizationParams(1 / 256, -128),
    "tanh": QuantizationParams(1 / 128, 0),
}

_STEPS = np.arange(-255, 256, dtype=np.int32)
"""Every distance between two int8 values."""

_FLAT_FROM = 20

_CURVE_BITS, _DIFFERENCE_BITS, _SUM_BITS = 4, 5, 12
"""The integer bits of the input of logistic and tanh, of that of `exp`, and of softmax's sum."""


@op()
def softmax(x: QuantizedTensor, *, beta: float = 1.0, runtime: str = "xnnpack") -> QuantizedTensor:
    """The softmax of `beta * x` along the last axis, with scale 1/256 and zero point -128.

    `xnnpack` adds floats here, in an order of its own, so a rare result is off by one.
    """
    if not layer.operand(x, "x").shape[-1:] > (0,):
        raise ValueError(f"x must have a last axis that is not empty, got shape {x.shape}")
    if not 0 < (beta := static.real(beta, "beta")) < np.inf:
        raise ValueError(f"beta must be positive and finite, got {beta}")
    scale = used_scale(x.params)
    if layer.checked_runtime(runtime) == "xnnpack":
        table = _in_float64("exp", scale * np.float32(beta) * _STEPS[:256].astype(np.float32))
    else:
        rescale = InFixedPoint.of(scale, beta, 2.0 ** (_DIFFERENCE_BITS - 31))
        table = evaluated_if_concrete(_fixed_exp_table, rescale)
    result = holding(_softmax(x, table, beta=beta), OUTPUT_PARAMS["softmax"])
    return recorded(result, "softmax", x, beta=beta)


@op()
def logistic(x: QuantizedTensor, *, runtime: str = "xnnpack") -> QuantizedTensor:
    """`1 / (1 + exp(-x))`, with scale 1/256 and zero point -128."""
    return _curve("logistic", x, runtime)


@op()
def tanh(x: QuantizedTensor, *, runtime: str = "xnnpack") -> QuantizedTensor:
    """The hyperbolic tangent, with scale 1/128 and zero point 0."""
    return _curve("tanh", x, runtime)


def _curve(builtin: str, x: Any, runtime: Any) -> QuantizedTensor:
    scale, output = used_scale(layer.operand(x, "x").params), OUTPUT_PARAMS[builtin]
    if layer.checked_runtime(runtime) == "micro":
        rescale = InFixedPoint.of(scale, 1.0, 2.0 ** (_CURVE_BITS - 31))
        table = evaluated_if_concrete(_fixed_curve_table, rescale, builtin=builtin)
    else:
        real = scale * _STEPS.astype(np.float32)
        lowest, rises = _staircase(builtin)
        table = lowest + (real[:, None] >= rises[None]).sum(1, np.int32)
    values = _looked_up(x, table, builtin=builtin)
    return recorded(holding(values, output), builtin, x)


@functools.cache
def _staircase(builtin: str) -> tuple[int, np.ndarray]:
    """The curve's lowest count of output steps, and the least `float32` that gives each further."""

    def steps(real: np.ndarray) -> np.ndarray:
        is_tanh = builtin == "tanh"
        curve = _in_float64("tanh", real) if is_tanh else 1 / (1 + _in_float64("exp", -real))
        scaled = (curve / OUTPUT_PARAMS[builtin].scale).astype(np.float64)
        return np.trunc(scaled + np.copysign(0.5, scaled))

    lowest, highest = steps(np.array([-_FLAT_FROM, _FLAT_FROM], np.float32)).astype(int).tolist()
    wanted = np.arange(lowest, highest) + 1
    below, above = (np.full(wanted.shape, end, np.float32) for end in (-_FLAT_FROM, _FLAT_FROM))
    while (np.nextafter(below, above) < above).any():
        middle = (below + above) / 2
        reaches = steps(middle) >= wanted
        below, above = np.where(reaches, below, middle), np.where(reaches, middle, above)
    return lowest, above


def _in_float64(function: str, x: Any) -> Any:
    xp = array_module(x)
    return getattr(xp, function)(x.astype(np.float64) if xp is np else x).astype(np.float32)


@kernel
def _looked_up(x: QuantizedTensor, table: jax.Array, *, builtin: str) -> jax.Array:
    steps = jnp.take(table, layer.steps_of(x) + 255, mode="clip")
    # Far below 0, the derivative of `jnp.tanh` loses its digits.
    smooth = jax.nn.sigmoid if builtin == "logistic" else lambda x: 2 * jax.nn.sigmoid(2 * x) - 1
    return layer.finish(steps, lambda: smooth(layer.real_of(x)), (x,), OUTPUT_PARAMS[builtin])


@kernel
def _softmax(x: QuantizedTensor, table: jax.Array, *, beta: float) -> jax.Array:
    levels = x.values.astype(jnp.int32)
    terms = jnp.take(
        lax.stop_gradient(table), levels - levels.max(-1, keepdims=True) + 255, mode="clip"
    )
    if table.dtype == jnp.float32:
        steps = ieee.round_half_away(terms * ieee.divide(256.0, terms.sum(-1, keepdims=True)))
    else:
        total = fixed_point.shift_right(terms, _SUM_BITS).sum(-1, jnp.int32, keepdims=True)
        headroom = lax.clz(total)
        reciprocal = fixed_point.reciprocal_of_one_plus((total << headroom) & fixed_point.ONE)
        shift = _SUM_BITS - headroom + 31 - 8
        steps = fixed_point.shift_right(fixed_point.multiply(terms, reciprocal), shift)
    return layer.finish(
        steps, lambda: jax.nn.softmax(beta * layer.real_of(x)), (x,), OUTPUT_PARAMS["softmax"]
    )


def _radius(rescale: InFixedPoint, integer_bits: int) -> jax.Array:
    """The most steps whose rescaled value surely fits `integer_bits`."""
    return jnp.int32((2**integer_bits - 1) << (31 - integer_bits)) >> jnp.maximum(rescale.shift, 0)


@kernel
def _fixed_exp_table(rescale: InFixedPoint) -> jax.Array:
    steps = jnp.asarray(_STEPS[:256])
    terms = fixed_point.exp_of_negative(lax.optimization_barrier(rescale(steps)), _DIFFERENCE_BITS)
    return jnp.where(-steps <= _radius(rescale, _DIFFERENCE_BITS), terms, 0)


@kernel
def _fixed_curve_table(rescale: InFixedPoint, *, builtin: str) -> jax.Array:
    steps, radius = jnp.asarray(_STEPS), _radius(rescale, _CURVE_BITS)
    curve, shift = (fixed_point.logistic, 23) if builtin == "logistic" else (fixed_point.tanh, 24)
    inside = fixed_point.shift_right(
        curve(lax.optimization_barrier(rescale(steps)), _CURVE_BITS), shift
    )
    return jnp.where(steps <= -radius, -256, jnp.where(steps >= radius, 256, inside))
