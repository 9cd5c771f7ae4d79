"""The builtins that change a tensor's type."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxops._src.base.tracing import array_module, is_traced
from jaxops._src.lite import layer, params as maps
from jaxops._src.lite.arithmetic.rescaling import InFixedPoint
from jaxops._src.lite.builtins.options import Table
from jaxops._src.lite.builtins.record import Builtin, Call, Form, Site, any_type, plain
from jaxops._src.lite.layers import elementwise
from jaxops._src.math import casts, comparison, parts
from jaxops._src.quantization.fake_quant import fake_quant_with_min_max_args

_CAST_VERSIONS = any_type(uint32=2, int8=3, uint16=4, float16=5)


def _quantize(call: Call, x: Any) -> jax.Array:
    call.require((x == x).all(), "its input holds NaN, which no integer stands for")
    return elementwise.quantized(x, call.output, runtime=call.runtime)


def _requantize(call: Call, x: Any) -> jax.Array:
    return elementwise.requantized(call.tensor(0, x), call.output, call.runtime)


def _requantize_to_int32(call: Call, x: Any) -> jax.Array:
    tensor = call.tensor(0, x)
    rescale = InFixedPoint.of(tensor.params.scale, 1.0, call.output.scale)
    levels = rescale(layer.steps_of(tensor)) + int(call.output.zero_point)
    if call.machine.has_gradients:
        return maps.with_gradient(levels, layer.real_of(tensor), call.output)
    return levels


def _dequantize(call: Call, x: Any) -> Any:
    """Constants stay in NumPy, which spares the compiler folding them."""
    params = call.inputs[0].grid
    if is_traced(x):
        return maps.real_values(x, params)
    shape = [-1 if axis == params.axis else 1 for axis in range(x.ndim)]
    return (x.astype(np.float32) - params.zero_point.reshape(shape)) * params.scale.reshape(shape)


def _cast(call: Call, x: Any) -> Any:
    """It takes the stored integers, and ignores any scale."""
    dtype = call.outputs[0].dtype
    if x.dtype == np.complex64 and dtype != np.complex64:
        x = x.real
    if call.inputs[0].is_quantized and dtype.kind in "iu":
        x = x.astype(call.inputs[0].dtype)
    return array_module(x).astype(
        x, jax.dtypes.canonicalize_dtype(dtype) if is_traced(x) else dtype
    )


def _cast_version(site: Site) -> int:
    return _CAST_VERSIONS[site.outputs[0].type]


def _bitcast(call: Call, x: Any) -> jax.Array:
    stored = x.astype(call.inputs[0].dtype) if call.inputs[0].is_quantized else x
    return casts.bitcast(stored, call.outputs[0].dtype)


def _bucketize(call: Call, x: Any) -> jax.Array:
    boundaries = call.options["boundaries"]
    return comparison.bucketize(x, [] if boundaries is None else np.ravel(boundaries).tolist())


def _to_float32(_: Call, x: Any) -> Any:
    return x.astype(jnp.float32)


_NUMBERS = "|".join(_CAST_VERSIONS)

BUILTINS = [
    Builtin(
        "quantize",
        [
            Form("float32 -> T", _quantize, dict(quint8=1, qint8=1, qint16=2)),
            Form("quint8|qint8|qint16 -> T", _requantize, dict(quint8=1, qint8=1, qint16=2)),
            Form("qint8|qint16 -> int32", _requantize_to_int32),
        ],
    ),
    Builtin(
        "dequantize",
        [
            Form("float16 -> float32", _to_float32, 3),
            Form("T -> float32", _dequantize, dict(quint8=1, qint8=2, qint16=3, qint4=6)),
        ],
        version=lambda site: 5 * site.inputs[0].is_per_channel,
    ),
    # The reader has filled in the zeros.
    Builtin("densify", [Form("T -> T", lambda _, x: x, dict(float32=1, float16=1, int8=1))]),
    Builtin(
        "fake_quant",
        [Form("float32 -> float32", plain(fake_quant_with_min_max_args))],
        Table("FakeQuant", "min max num_bits narrow_range"),
        version=lambda site: 2 * site.options["narrow_range"],
    ),
    Builtin(
        "cast",
        [Form(f"T -> {_NUMBERS}", _cast, _CAST_VERSIONS)],
        # The tensors have these types too, and the runtimes go by those.
        Table("Cast", "in_data_type out_data_type"),
        version=_cast_version,
    ),
    Builtin("bitcast", [Form(f"T -> {_NUMBERS}", _bitcast, any_type())]),
    Builtin(
        "bucketize",
        [Form("float32|index -> int32", _bucketize)],
        Table("Bucketize", "boundaries"),
    ),
    Builtin("real", [Form("complex64 -> float32", plain(parts.real))]),
    Builtin("imag", [Form("complex64 -> float32", plain(parts.imag))]),
    Builtin("complex_abs", [Form("complex64 -> float32", plain(parts.complex_abs))]),
]
