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
from jaxops._src.lite import layer
from jaxops._src.lite.arithmetic import fixed_point, tables
from jaxops._src.lite.arithmetic.rescaling import InFixedPoint
from jaxops._src.lite.marking import marked
from jaxops._src.lite.params import QuantizationParams, grid, used_scale
from jaxops._src.lite.tensor import QuantizedTensor, holding

OUTPUT_PARAMS = {
    "softmax": QuantizationParams(1 / 256, -128),
    "logistic": QuantizationParams(1 / 256, -128),
    "tanh": QuantizationParams(1 / 128, 0),
}
INT16_OUTPUT = QuantizationParams(2**-15, 0, np.int16)

_STEPS = np.arange(-255, 256, dtype=np.int32)
"""Every distance between two int8 values."""

_FLAT_FROM = 20

_CURVE_BITS, DIFFERENCE_BITS, SUM_BITS = 4, 5, 12
"""The integer bits of the input of logistic and tanh, of that of `exp`, and of softmax's sum."""


@op()
def softmax(x: QuantizedTensor, *, beta: float = 1.0, runtime: str = "xnnpack") -> QuantizedTensor:
    """Computes the softmax of `beta * x` along the last axis of a quantized tensor.

    The gradient is that of the same operation on real numbers: it passes straight through the
    rounding, and is 0 where the result is clamped.

    Args:
        x: An `int8` tensor with one scale. Its last axis must not be empty.
        beta: A static, positive factor of the logits.
        runtime: Whose rounding to follow: `xnnpack`, `reference` or `micro`.

    Returns:
        A `QuantizedTensor` with the shape of `x`, the scale 1/256 and the zero point -128. So the
        largest probability that it can hold is 255/256.

    >>> x = ops.lite.QuantizedTensor([[0, 0], [0, 100]], ops.lite.QuantizationParams(0.5))
    >>> ops.lite.softmax(x).dequantize().tolist()
    [[0.5, 0.5], [0.0, 0.99609375]]
    """
    if not layer.operand(x, "x").shape[-1:] > (0,):
        raise ValueError(f"x must have a last axis that is not empty, got shape {x.shape}")
    if not 0 < (beta := static.real(beta, "beta")) < np.inf:
        raise ValueError(f"beta must be positive and finite, got {beta}")
    output = OUTPUT_PARAMS["softmax"]
    values = probabilities(x, output, beta, layer.checked_runtime(runtime))
    return marked(holding(values, output), "softmax", x, beta=beta, runtime=runtime)


@op()
def logistic(x: QuantizedTensor, *, runtime: str = "xnnpack") -> QuantizedTensor:
    """Computes the sigmoid `1 / (1 + exp(-x))` of a quantized tensor.

    The gradient is that of the same operation on real numbers: it passes straight through the
    rounding, and is 0 where the result is clamped.

    Args:
        x: An `int8` tensor with one scale.
        runtime: Whose rounding to follow: `xnnpack`, `reference` or `micro`.

    Returns:
        A `QuantizedTensor` with the shape of `x`, the scale 1/256 and the zero point -128.

    >>> x = ops.lite.QuantizedTensor([-100, 0, 100], ops.lite.QuantizationParams(0.5))
    >>> ops.lite.logistic(x).dequantize().tolist()
    [0.0, 0.5, 0.99609375]
    """
    return _curve("logistic", x, runtime)


@op()
def tanh(x: QuantizedTensor, *, runtime: str = "xnnpack") -> QuantizedTensor:
    """Computes the hyperbolic tangent of a quantized tensor.

    The gradient is that of the same operation on real numbers: it passes straight through the
    rounding, and is 0 where the result is clamped.

    Args:
        x: An `int8` tensor with one scale.
        runtime: Whose rounding to follow: `xnnpack`, `reference` or `micro`.

    Returns:
        A `QuantizedTensor` with the shape of `x`, the scale 1/128 and the zero point 0. So it can
        hold -1, but not 1.

    >>> x = ops.lite.QuantizedTensor([-100, 0, 100], ops.lite.QuantizationParams(0.5))
    >>> ops.lite.tanh(x).dequantize().tolist()
    [-1.0, 0.0, 0.9921875]
    """
    return _curve("tanh", x, runtime)


def probabilities(
    x: QuantizedTensor, output: QuantizationParams, beta: float, runtime: str
) -> jax.Array:
    """The values of the softmax of 8-bit integers, in 8 bits or 16."""
    return _softmax(x, exp_table(x, beta, runtime), output, beta=beta)


def exp_table(x: QuantizedTensor, beta: float, runtime: str) -> Any:
    """`exp(beta * scale * steps)` from -255 steps to 0, in `float32` or in fixed point."""
    scale = used_scale(x.params)
    if runtime == "xnnpack":
        return _in_float64("exp", scale * np.float32(beta) * _STEPS[:256].astype(np.float32))
    return evaluated_if_concrete(_fixed_exp_table, difference_rescale(scale, beta))


def difference_rescale(scale: Any, beta: float) -> InFixedPoint:
    return InFixedPoint.of(scale, beta, 2.0 ** (DIFFERENCE_BITS - 31))


def exp_terms(x: QuantizedTensor, table: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The entries of an `exp_table` for the distances from each row's top, and their sums."""
    levels = x.values.astype(jnp.int32)
    places = levels - levels.max(-1, keepdims=True) + 255
    terms = jnp.take(lax.stop_gradient(table), places, mode="clip")
    if table.dtype != jnp.float32:
        return terms, fixed_point.shift_right(terms, SUM_BITS).sum(-1, jnp.int32, keepdims=True)
    # The order of a sum of floats decides its last bit.
    columns = jnp.moveaxis(terms, -1, 0)
    total, _ = lax.scan(
        lambda total, term: (total + term, None), columns[0], columns[1:], unroll=16
    )
    return terms, total[..., None]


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
    return marked(holding(values, output), builtin, x, runtime=runtime)


@functools.cache
def _staircase(builtin: str) -> tuple[int, np.ndarray]:
    """The curve's lowest count of output steps, and the least `float32` that gives each further."""

    def steps(real: np.ndarray) -> np.ndarray:
        is_tanh = builtin == "tanh"
        curve = _in_float64("tanh", real) if is_tanh else 1 / (1 + _in_float64("exp", -real))
        return tables.round_half_away(curve / OUTPUT_PARAMS[builtin].scale)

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
def _softmax(
    x: QuantizedTensor, table: jax.Array, output: QuantizationParams, *, beta: float
) -> jax.Array:
    (terms, total), (scale, zero) = exp_terms(x, table), grid(output)
    if table.dtype == jnp.float32:
        scaled = ieee.multiply(terms, ieee.divide(1.0, ieee.multiply(total, scale)))
        steps = (
            jnp.floor(scaled + 0.5) if output.dtype == np.uint8 else ieee.round_half_away(scaled)
        )
    else:
        fraction, bits = fixed_point.reciprocal(total)
        shift = bits + SUM_BITS - 8 * output.dtype.itemsize
        steps = fixed_point.shift_right(fixed_point.multiply(terms, fraction), shift)
        steps += output.limits[0] - zero.astype(jnp.int32)
    return layer.finish(steps, lambda: jax.nn.softmax(beta * layer.real_of(x)), (x,), output)


def _radius(rescale: InFixedPoint, integer_bits: int) -> jax.Array:
    """The most steps whose rescaled value surely fits `integer_bits`."""
    return jnp.int32((2**integer_bits - 1) << (31 - integer_bits)) >> jnp.maximum(rescale.shift, 0)


@kernel
def _fixed_exp_table(rescale: InFixedPoint) -> jax.Array:
    steps = jnp.asarray(_STEPS[:256])
    terms = fixed_point.exp_of_negative(lax.optimization_barrier(rescale(steps)), DIFFERENCE_BITS)
    return jnp.where(-steps <= _radius(rescale, DIFFERENCE_BITS), terms, 0)


@kernel
def _fixed_curve_table(rescale: InFixedPoint, *, builtin: str) -> jax.Array:
    steps, radius = jnp.asarray(_STEPS), _radius(rescale, _CURVE_BITS)
    curve, shift = (fixed_point.logistic, 23) if builtin == "logistic" else (fixed_point.tanh, 24)
    inside = fixed_point.shift_right(
        curve(lax.optimization_barrier(rescale(steps)), _CURVE_BITS), shift
    )
    return jnp.where(steps <= -radius, -256, jnp.where(steps >= radius, 256, inside))
