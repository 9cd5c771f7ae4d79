"""The builtins that scale each row by something of the whole row."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._src.base import ieee
from jaxops._src.lite import layer
from jaxops._src.lite.arithmetic import fixed_point, tables
from jaxops._src.lite.arithmetic.rescaling import InFixedPoint
from jaxops._src.lite.builtins.options import Table
from jaxops._src.lite.builtins.record import Builtin, Call, Form, on_integers, plain
from jaxops._src.lite.layers import activations as layers
from jaxops._src.lite.params import QuantizationParams
from jaxops._src.lite.tensor import QuantizedTensor
from jaxops._src.nn.activations import log_softmax, softmax
from jaxops._src.nn.normalization import local_response_normalization

_LARGEST = 2**15 - 1
_SPAN = 2**16 - 1


def _softmax(call: Call, x: Any) -> jax.Array:
    return softmax(x * call.options["beta"])


def _softmax_of_bytes(call: Call, x: Any) -> jax.Array:
    return layers.probabilities(call.tensor(0, x), call.output, _positive_beta(call), call.runtime)


def _positive_beta(call: Call) -> float:
    if not 0 < (beta := call.options["beta"]) < np.inf:
        raise ValueError(f"beta must be positive and finite, got {beta}")
    return beta


def _int16_softmax_steps(call: Call, x: QuantizedTensor) -> jax.Array:
    """`exp` has a table from -10 to 0, and `1 / (1 + x)` one from 0 to 1."""

    def looked_up(curve: tables.Curve, low: int, high: int, levels: jax.Array) -> jax.Array:
        # The runtimes state each range by a `float32` scale.
        scale, output = (np.float32(width / _SPAN) for width in (high - low, 2))
        kind = np.float32 if call.runtime == "micro" else np.float64
        start, stop = (kind(scale * np.float32(_SPAN * end / (high - low))) for end in (low, high))
        span = kind(output * np.float32(_LARGEST)) + kind(output * np.float32(2**15))
        return tables.piecewise(curve, start, stop, 2**16 / span, levels.clip(-(2**15), _LARGEST))

    levels = x.values.astype(jnp.int32)
    scale = np.float64(x.params.scale) * _positive_beta(call)
    differences = InFixedPoint.of_number(scale / (10 / _SPAN))(
        levels - levels.max(-1, keepdims=True)
    )
    terms = looked_up(np.exp, -10, 0, differences + _LARGEST)
    total = terms.sum(-1, jnp.int32, keepdims=True)
    headroom = lax.clz(total)
    fraction = (((total << (headroom - 1)) >> 13) + 1) >> 1
    reciprocal = looked_up(lambda real: 1 / (1 + real), 0, 1, fraction - 3 * 2**15)
    return ((((terms * reciprocal) >> (30 - headroom)) + 1) >> 1).clip(0)


def _log_softmax_steps(call: Call, x: QuantizedTensor) -> jax.Array:
    total = layers.exp_terms(x, layers.exp_table(x, 1.0, call.runtime))[1]
    levels = lax.stop_gradient(x.values).astype(jnp.int32)
    top, scale = levels.max(-1, keepdims=True), x.params.scale
    if call.runtime == "xnnpack":
        offset = ieee.multiply(top.astype(jnp.float32), scale) + jnp.log(total)
        scaled = ieee.multiply(levels.astype(jnp.float32), scale / call.output.scale)
        return jnp.rint(scaled - ieee.divide(offset, call.output.scale))
    # From 16 below the top a result is the lowest, and from 32 its fixed point would overflow.
    differences = (levels - top).clip(-int(min(17 / scale + 1, 255)))
    logs = layers.difference_rescale(scale, 1.0)(differences) - fixed_point.log(
        total, layers.SUM_BITS
    )
    steps = fixed_point.shift_right(logs, 31 - layers.DIFFERENCE_BITS - 4)
    return jnp.where(differences.astype(jnp.float32) * scale < -16, -256, steps)


def _l2_normalization(_: Call, x: jax.Array) -> jax.Array:
    return x * lax.rsqrt(jnp.maximum((x * x).sum(-1, keepdims=True), 1e-12))


def _l2_normalization_steps(_: Call, x: QuantizedTensor) -> jax.Array:
    steps = layer.steps_of(x)
    fraction, bits = fixed_point.reciprocal_root((steps * steps).sum(-1, jnp.int32, keepdims=True))
    if x.params.dtype == np.uint8:
        return InFixedPoint(fraction, -bits)(steps << 7)
    return InFixedPoint(fraction, 7 - bits)(steps)


def _local_response(call: Call, x: Any) -> jax.Array:
    options = dict(call.options)
    return local_response_normalization(x, depth_radius=options.pop("radius"), **options)


_BYTES = dict(quint8=1, qint8=2)

BUILTINS = [
    Builtin(
        "softmax",
        [
            Form("float32 -> float32", _softmax),
            Form("T -> T|qint16", _softmax_of_bytes, _BYTES),
            Form("qint16 -> qint16", on_integers(_int16_softmax_steps, _softmax), 3),
        ],
        Table("Softmax", "beta"),
        scales=dict(int8=layers.OUTPUT_PARAMS["softmax"], int16=layers.INT16_OUTPUT),
    ),
    Builtin(
        "log_softmax",
        [
            Form("float32 -> float32", plain(log_softmax)),
            Form("T -> T", on_integers(_log_softmax_steps, plain(log_softmax)), _BYTES),
        ],
        scales=dict(int8=QuantizationParams(1 / 16, 127)),
    ),
    Builtin(
        "l2_normalization",
        [
            Form("float32 -> float32", _l2_normalization),
            Form("T -> T", on_integers(_l2_normalization_steps, _l2_normalization), _BYTES),
        ],
        Table("L2Norm", ""),
        scales=dict(int8=QuantizationParams(1 / 128)),
    ),
    Builtin(
        "local_response_normalization",
        [Form("float32 -> float32", _local_response)],
        Table("LocalResponseNormalization", "radius bias alpha beta"),
    ),
]
