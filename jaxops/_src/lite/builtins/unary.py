"""The functions of one element: mathematics and activations."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxops._src.base import ieee
from jaxops._src.lite import layer
from jaxops._src.lite.arithmetic import fixed_point, tables
from jaxops._src.lite.arithmetic.rescaling import InFixedPoint
from jaxops._src.lite.builtins.binary import aligned_steps
from jaxops._src.lite.builtins.options import Table
from jaxops._src.lite.builtins.record import (
    Builtin,
    Call,
    Compute,
    Form,
    Parameter,
    Scales,
    on_integers,
    plain,
)
from jaxops._src.lite.layers import activations as layers
from jaxops._src.lite.params import used_scale
from jaxops._src.lite.tensor import QuantizedTensor
from jaxops._src.math import (
    arithmetic,
    comparison,
    exponential,
    floats,
    parts,
    special,
    trigonometry,
)
from jaxops._src.math.selection import select_v2
from jaxops._src.nn import activations

_FLOAT = dict(float32=1)


def _unary(
    name: str,
    real: Compute,
    versions: dict[str, int] = _FLOAT,
    steps: Compute | None = None,
    *,
    smooth: Compute | None = None,
    **more: Any,
) -> Builtin:
    """`steps` computes the quantized types among `versions`, with the gradient of `smooth`."""
    quantized = {name: version for name, version in versions.items() if name.startswith("q")}
    forms = [Form("T -> T", on_integers(steps, smooth or real), quantized)] if steps else []
    others = {name: version for name, version in versions.items() if name not in quantized}
    return Builtin(name, [*forms, Form("T -> T", real, others)], **more)


def _tabulated(
    call: Call, x: QuantizedTensor, curve: tables.Curve, rounded: Any = None
) -> jax.Array:
    """The steps of a curve for which the runtime fills a table."""
    inputs, outputs = (
        params.scale * (np.array(params.limits, np.float32) - params.zero_point)
        for params in (x.params, call.output)
    )
    levels = x.values.astype(jnp.int32)
    if x.params.dtype == np.int16:
        return tables.piecewise(
            curve, inputs[0], inputs[1], 2**16 / (outputs[1] - outputs[0]), levels
        )
    low, high = x.params.limits
    real = x.params.scale * (np.arange(low, high + 1, dtype=np.float32) - x.params.zero_point)
    with np.errstate(over="ignore"):
        steps = tables.sampled(curve, np.asarray(real)) * (1 / call.output.scale)
    return tables.looked_up((rounded or tables.round_half_away)(steps), levels - low)


def _above_zero(function: Callable[..., Any]) -> Compute:
    """For the gradient of a function that has no slope at 0: there it takes that at half a step."""

    def smooth(call: Call, x: jax.Array) -> jax.Array:
        least = call.inputs[0].grid.scale / 2
        return function(ieee.straight_through(x, jnp.maximum(x, least)))

    return smooth


def _log_steps(call: Call, x: QuantizedTensor) -> jax.Array:
    lowest = (call.output.limits[0] - call.output.zero_point) * call.output.scale
    return _tabulated(call, x, lambda real: np.where(real > 0, np.log(real), lowest))


def _sqrt_steps(call: Call, x: QuantizedTensor) -> jax.Array:
    call.require((layer.steps_of(x) >= 0).all(), "its input is negative")
    return jnp.trunc(ieee.divide(ieee.sqrt(layer.real_of(x)), call.output.scale))


def _rsqrt_steps(call: Call, x: QuantizedTensor) -> jax.Array:
    steps, scale = layer.steps_of(x), call.output.scale
    call.require((steps >= 0).all(), "its input is negative")
    if x.params.dtype == np.int16 and call.runtime != "micro":
        return _tabulated(call, x, lambda real: np.where(real > 0, real**-0.5, 32767 * scale))
    fraction, bits = fixed_point.reciprocal_root(steps)
    roots = InFixedPoint(fraction, 20 - bits)(jnp.ones_like(steps))
    rescale = InFixedPoint.of_number(2.0**-20 / (math.sqrt(x.params.scale) * float(scale)))
    return jnp.where(steps == 0, 2**16, rescale(roots))


def _rescaled(call: Call, x: QuantizedTensor, steps: jax.Array, factor: float = 1.0) -> jax.Array:
    """`steps` of `x`, times `factor`, in steps of the output."""
    rescale = InFixedPoint.of(x.params.scale, abs(factor), call.output.scale)
    return rescale(-steps if factor < 0 else steps)


def _negative_steps(call: Call, x: QuantizedTensor) -> jax.Array:
    """The kernel negates the stored integers, whatever their zero point."""
    return (-x.values.astype(x.params.dtype)).astype(jnp.float32) - call.output.zero_point


def _clamp(name: str, low: float, high: float, **versions: int) -> Builtin:
    def real(_: Call, x: jax.Array) -> jax.Array:
        return jnp.where(x <= low, low, x if high == np.inf else jnp.where(x >= high, high, x))

    def steps(call: Call, x: QuantizedTensor) -> jax.Array:
        if call.runtime == "micro" and name == "relu6":  # It takes the params to be the same.
            top = np.trunc(6 / x.params.scale + np.float32(0.5))
            levels = layer.steps_of(x, jnp.float32).clip(0, top) + x.params.zero_point
            return levels - call.output.zero_point
        ends = tables.round_half_away(np.array([low, high], np.float32) / call.output.scale)
        return _rescaled(call, x, layer.steps_of(x)).astype(jnp.float32).clip(*ends)

    scales = Scales.SHARED if name == "relu6" else Scales.OWN
    return _unary(name, real, _FLOAT | versions, steps, scales=scales)


def _leaky_steps(call: Call, x: QuantizedTensor) -> jax.Array:
    steps, alpha = layer.steps_of(x), np.float32(call.options["alpha"])
    above = x.params.scale / call.output.scale
    ratios = np.array([above, above * alpha])
    is_delegated = ((abs(ratios) >= 2.0**-8) & (abs(ratios) <= 2.0**7)).all() and alpha
    if layer.kernels_for(x, call.runtime) == "xnnpack" and is_delegated:
        positive, negative = np.rint(256 * ratios).astype(np.int32)
        return (steps * jnp.where(steps >= 0, positive, negative) + 128) >> 8
    return jnp.where(steps >= 0, _rescaled(call, x, steps), _rescaled(call, x, steps, float(alpha)))


def _prelu(_: Call, x: Any, alpha: Any) -> jax.Array:
    return select_v2(x >= 0, x, arithmetic.multiply(x, alpha))


def _prelu_steps(call: Call, x: QuantizedTensor, alpha: QuantizedTensor) -> jax.Array:
    steps, slopes = aligned_steps(x, alpha)
    below = InFixedPoint.of(x.params.scale, used_scale(alpha.params), call.output.scale)
    return jnp.where(steps >= 0, _rescaled(call, x, steps), below(steps * slopes))


def _hard_swish(_: Call, x: jax.Array) -> jax.Array:
    return x * activations.relu6(x + 3) / 6


def _hard_swish_steps(call: Call, x: QuantizedTensor) -> jax.Array:
    """All in int16, from an input with 7 more bits."""
    fine, scale = (layer.steps_of(x) << 7).astype(jnp.int16), x.params.scale / 128

    def short_factor(ratio: Any) -> tuple[int, int]:
        mantissa, shift = map(int, InFixedPoint.of_number(ratio))
        return min((mantissa + 2**15) >> 16, 2**15 - 1), shift

    factor, shift = short_factor(scale / np.float32(3 / 2**15))
    gate = fixed_point.multiply(fixed_point.shift_left(fine, min(max(shift - 1, 0), 15)), factor)
    gate = fixed_point.shift_left(gate, 1) if shift > 0 else fixed_point.shift_right(gate, -shift)
    factor, shift = short_factor(scale / call.output.scale)
    if shift > 0:
        raise ValueError("its output's scale is over 128 times finer than its input's")
    product = fixed_point.multiply(fine, factor).astype(jnp.int32) * (
        (gate.astype(jnp.int32) + 2**15) >> 1
    )
    return fixed_point.shift_right(jnp.sign(product) * (abs(product) >> 15), -shift)


def _elu_steps(call: Call, x: QuantizedTensor) -> jax.Array:
    rounded = np.rint if call.runtime == "xnnpack" else None
    return _tabulated(call, x, lambda real: np.where(real < 0, np.expm1(real), real), rounded)


def _gelu(call: Call, x: Any, erfc: Any = special.erfc, tanh: Any = trigonometry.tanh) -> Any:
    if call.options["approximate"]:
        return 0.5 * x * (1 + tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))
    return 0.5 * x * erfc(x * -math.sqrt(1 / 2))


def _gelu_steps(call: Call, x: QuantizedTensor) -> jax.Array:
    curves = [
        functools.partial(tables.sampled, each) for each in (np.vectorize(math.erfc), np.tanh)
    ]
    return _tabulated(call, x, lambda real: _gelu(call, real.astype(np.float32), *curves))


def _squashing(
    name: str, real: Callable[..., Any], curve: tables.Curve, shifts: tuple[int, ...]
) -> Builtin:
    """Logistic or tanh. For int16 with a scale of `2**(shift - 12)`, a kernel needs no table."""

    def steps(call: Call, x: QuantizedTensor) -> jax.Array:
        if x.params.dtype == np.int16:
            levels, power = x.values.astype(jnp.int32), math.log2(x.params.scale) + 12
            if abs(power - round(power)) > 1e-3 or round(power) not in shifts:
                return getattr(tables, name)(levels, x.params.scale)
            if call.runtime != "xnnpack":
                return getattr(tables, name)(levels, 2.0 ** (round(power) - 12))
            return tables.in_fixed_point(
                name, (levels << round(power)).clip(-(2**15), 2**15 - 1), 3
            )
        if call.runtime == "micro" and x.params.dtype == np.int8:
            levels = getattr(layers, name)(x, runtime="micro").values
            return levels.astype(jnp.float32) - call.output.zero_point
        return _tabulated(call, x, curve)

    fixed = dict(int8=layers.OUTPUT_PARAMS[name], int16=layers.INT16_OUTPUT)
    return _unary(
        name, plain(real), _FLOAT | dict(quint8=1, qint8=2, qint16=3), steps, scales=fixed
    )


def _logistic_curve(x: np.ndarray) -> np.ndarray:
    """With the roundings of its steps in `float32`."""
    return 1 / (1 + np.exp(-x).astype(np.float32))


_TABULATED = _FLOAT | dict(qint8=2, qint16=2)
_BYTES = dict(quint8=1, qint8=1)

BUILTINS = [
    _unary("ceil", plain(floats.ceil)),
    _unary("floor", plain(floats.floor)),
    _unary("round", plain(floats.round)),
    _unary("sin", plain(trigonometry.sin)),
    _unary("cos", plain(trigonometry.cos)),
    _unary("square", plain(arithmetic.square)),
    _unary("sign", plain(parts.sign), dict(float32=1, int32=2)),
    _unary("logical_not", plain(comparison.logical_not), dict(bool=1)),
    _unary(
        "neg",
        plain(arithmetic.negative),
        dict.fromkeys(("float32", "int32", "int64", "qint8", "qint16"), 1),
        _negative_steps,
    ),
    _unary(
        "abs",
        plain(parts.abs),
        _FLOAT | dict(qint8=2, qint16=3, int16=4, int32=5),
        lambda call, x: _rescaled(call, x, abs(layer.steps_of(x))),
        scales=Scales.OWN,
    ),
    _unary(
        "exp",
        plain(exponential.exp),
        _TABULATED,
        lambda call, x: _tabulated(call, x, np.exp),
        scales=Scales.OWN,
    ),
    _unary(
        "log",
        plain(exponential.log),
        _TABULATED,
        _log_steps,
        smooth=_above_zero(jnp.log),
        scales=Scales.OWN,
    ),
    _unary(
        "sqrt",
        plain(exponential.sqrt),
        _TABULATED,
        _sqrt_steps,
        smooth=_above_zero(jnp.sqrt),
        scales=Scales.OWN,
    ),
    _unary(
        "rsqrt",
        plain(exponential.rsqrt),
        _FLOAT | dict(qint8=2, qint16=3),
        _rsqrt_steps,
        smooth=_above_zero(jax.lax.rsqrt),
        scales=Scales.OWN,
    ),
    _clamp("relu", 0, np.inf, quint8=2, qint8=2, qint16=3),
    _clamp("relu6", 0, 6, quint8=1, qint8=2, qint16=3),
    _clamp("relu_n1_to_1", -1, 1, **_BYTES),
    _clamp("relu_0_to_1", 0, 1, **_BYTES),
    _unary(
        "leaky_relu",
        plain(activations.leaky_relu),
        _FLOAT | _BYTES | dict(qint16=2),
        _leaky_steps,
        options=Table("LeakyRelu", "alpha"),
        scales=Scales.OWN,
    ),
    Builtin(
        "prelu",
        [
            Form("float32 float32 -> float32", _prelu),
            Form("T T -> T", on_integers(_prelu_steps, _prelu), _BYTES),
            Form("qint16 qint8 -> qint16", on_integers(_prelu_steps, _prelu)),
        ],
        parameters=[Parameter(1, "weights")],
        scales=Scales.OWN,
    ),
    _unary("hard_swish", _hard_swish, _FLOAT | _BYTES, _hard_swish_steps, scales=Scales.OWN),
    _unary("elu", plain(activations.elu), _FLOAT | dict(qint8=1), _elu_steps, scales=Scales.OWN),
    _unary(
        "gelu",
        _gelu,
        _FLOAT | dict(quint8=2, qint8=2, qint16=3),
        _gelu_steps,
        options=Table("Gelu", "approximate"),
        scales=Scales.OWN,
    ),
    _squashing("logistic", exponential.sigmoid, _logistic_curve, shifts=(0,)),
    _squashing("tanh", trigonometry.tanh, np.tanh, shifts=(0, 1)),
]
