"""The builtins that multiply by weights: dense layers, convolutions and matrix products."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._src.base import convert, static
from jaxops._src.lite import layer
from jaxops._src.lite.arithmetic import dynamic_range, weighted_sums
from jaxops._src.lite.arithmetic.accumulation import (
    Accumulation,
    Batched,
    Convolution,
    Dense,
    Depthwise,
    Transposed,
    exact_sums,
)
from jaxops._src.lite.arithmetic.rescaling import InFixedPoint, InFloat32
from jaxops._src.lite.arithmetic.weighted_sums import Bias
from jaxops._src.lite.builtins.options import Struct, Table
from jaxops._src.lite.builtins.record import (
    Builtin,
    Call,
    Compute,
    Form,
    Parameter,
    Scales,
    Site,
    on_integers,
    require_size,
)
from jaxops._src.lite.params import used_scale
from jaxops._src.lite.tensor import QuantizedTensor, holding
from jaxops._src.nn.convolution import conv3d, conv3d_backprop_input

_WEIGHTS_AND_BIAS = (Parameter(1, "weights", axis=0), Parameter(2, "bias", weights=1))
_AFTER_SHAPE = tuple(
    parameter._replace(place=place, factor=lambda site: site.inputs[2].grid.scale)
    for place, parameter in zip((1, 3), _WEIGHTS_AND_BIAS, strict=True)
)


def _in_floats(call: Call, products: Accumulation, x: Any, weights: Any, bias: Any) -> jax.Array:
    return _finished(call, products.smooth(x, weights), bias)


def _hybrid(call: Call, products: Accumulation, x: Any, weights: Any, bias: Any) -> jax.Array:
    """Floats by integer weights. The kernel quantizes each row or each example for the product."""
    is_delegated, by_rows = _is_delegated(call, products), isinstance(products, Dense)
    if by_rows:
        is_symmetric = not (is_delegated or call.options["asymmetric_quantize_inputs"])
    else:
        is_per_tensor = isinstance(products, Convolution) and not call.inputs[1].is_per_channel
        is_symmetric = is_per_tensor and not is_delegated
    if is_delegated and isinstance(products, Convolution):  # XNNPACK makes a dense layer of this.
        window = products.window
        by_rows = window.size == window.strides == (1, 1) and x.shape[3] == weights.shape[3]
    sums = dynamic_range.product(
        x,
        call.tensor(1, weights, products.axis),
        accumulation=products,
        by_rows=by_rows,
        is_symmetric=is_symmetric,
        in_xnnpack=is_delegated,
    )
    return _finished(call, sums, bias)


def _in_integers(call: Call, products: Accumulation, x: Any, weights: Any, bias: Any) -> jax.Array:
    inputs = call.tensor(2 if isinstance(products, Transposed) else 0, x)
    outputs, is_dense = weights.shape[products.axis], isinstance(products, Dense)
    if bias is None:
        is_wide = inputs.params.dtype == np.int16 and not (is_dense and call.runtime == "xnnpack")
        bias = np.zeros(outputs, np.int64 if is_wide else np.int32)
    bias = jax.tree.map(jnp.ravel, bias if isinstance(bias, Bias) else Bias.of(bias))
    convert.require_shape(bias.smooth, "the bias", (outputs,))
    return weighted_sums.levels(
        products,
        inputs,
        call.tensor(1, weights, products.axis),
        bias,
        call.output,
        activation=call.options["activation"],
        runtime=call.runtime,
        is_delegated=_is_delegated(call, products),
        is_symmetric=not _has_offset(call, products),
        is_in_model=True,
    )


def _finished(call: Call, sums: jax.Array, bias: Any) -> jax.Array:
    if bias is not None:
        convert.require_shape(bias := jnp.ravel(bias), "the bias", sums.shape[-1:])
        sums += lax.broadcast_to_rank(bias, sums.ndim)
    return layer.activated(sums, call.options.get("activation", "NONE"))


def _has_offset(site: Site, products: Accumulation) -> bool:
    """Whether the weights have a zero point. For int8, only the dense kernels look at it."""
    weights = site.inputs[1]
    is_heeded = isinstance(products, Dense) and not weights.is_per_channel
    return weights.type == "uint8" or (is_heeded and bool(weights.grid.zero_point != 0))


def _is_delegated(call: Call, products: Accumulation) -> bool:
    """Whether XNNPACK takes a layer with integer weights."""
    weights, output = call.inputs[1], call.outputs[0]
    if call.runtime != "xnnpack" or weights.constant is None or weights.sparsity:
        return False
    if weights.type == "int4":
        return isinstance(products, Dense) and weights.shape[1] % 2 == 0 and output.type != "int16"
    if output.type == "float32":
        return not isinstance(products, Depthwise)
    return output.type == "uint8" or (output.type == "int8" and not _has_offset(call, products))


def _dense(form: Compute) -> Compute:
    def compute(call: Call, x: Any, weights: Any, bias: Any) -> jax.Array:
        rows, shape = Dense.shapes(x.shape, weights.shape, call.options["keep_num_dims"])
        return form(call, Dense(), x.reshape(rows), weights, bias).reshape(shape)

    return compute


def _windowed(kind: Any, form: Compute) -> Compute:
    def compute(call: Call, x: Any, weights: Any, bias: Any) -> jax.Array:
        geometry = (call.options[key] for key in ("strides", "padding", "dilations"))
        return form(call, kind.of(x.shape, weights.shape, *geometry), x, weights, bias)

    return compute


def _transposed(form: Compute) -> Compute:
    def compute(call: Call, shape: Any, weights: Any, x: Any, bias: Any) -> jax.Array:
        require_size(result := static.shape(shape, "the result's shape"))
        geometry = call.options["strides"], call.options["padding"]
        return form(
            call, Transposed.of(x.shape, weights.shape, result, *geometry), x, weights, bias
        )

    return compute


def _mediapipe_transposed(call: Call, x: Any, weights: Any, bias: Any) -> jax.Array:
    strides = call.options["stride_h"], call.options["stride_w"]
    padding = {1: "SAME", 2: "VALID"}.get(call.options["padding"])
    axes = zip(x.shape[1:3], weights.shape[1:3], strides, strict=True)
    size = [(n - 1) * stride + (stride if padding == "SAME" else taps) for n, taps, stride in axes]
    require_size(result := (len(x), *size, len(weights)))
    products = Transposed.of(x.shape, weights.shape, result, strides, padding)
    return _in_floats(call, products, x, weights, bias)


def _volumes(call: Call) -> dict[str, Any]:
    strides, dilations = ((1, *call.options[key], 1) for key in ("strides", "dilations"))
    return dict(strides=strides, dilations=dilations, padding=call.options["padding"])


def _conv_3d(call: Call, x: Any, weights: Any, bias: Any) -> jax.Array:
    with jax.default_matmul_precision("highest"):
        return _finished(call, conv3d(x, weights, **_volumes(call)), bias)


def _conv_3d_transpose(call: Call, shape: Any, weights: Any, x: Any, bias: Any) -> jax.Array:
    with jax.default_matmul_precision("highest"):
        return _finished(call, conv3d_backprop_input(shape, weights, x, **_volumes(call)), bias)


def _matrices(call: Call, a: Any, b: Any) -> tuple[Any, Any]:
    """`a` and `b`, each with the axis that is summed over as its last."""
    if min(a.ndim, b.ndim) < 2:
        raise ValueError(f"both inputs must be matrices, got shapes {a.shape} and {b.shape}")
    a, b = (a.mT if call.options["adj_x"] else a), (b if call.options["adj_y"] else b.mT)
    if a.shape[-1] != b.shape[-1]:
        raise ValueError(f"rows of {a.shape[-1]} do not fit columns of {b.shape[-1]}")
    rank = max(a.ndim, b.ndim)
    return a.reshape((1,) * (rank - a.ndim) + a.shape), b


def _batch_matmul(call: Call, a: Any, b: Any) -> jax.Array:
    return Batched().smooth(*_matrices(call, a, b))


def _hybrid_batch_matmul(call: Call, a: Any, b: Any) -> jax.Array:
    params = call.tensor(1, b, -2 if call.options["adj_y"] else -1).params
    a, b = _matrices(call, a, b)
    in_xnnpack = call.runtime == "xnnpack"
    is_symmetric = not (in_xnnpack or call.options["asymmetric_quantize_inputs"])
    return dynamic_range.product(
        a,
        holding(b, params),
        accumulation=Batched(),
        is_symmetric=is_symmetric,
        in_xnnpack=in_xnnpack,
    )


def _batch_matmul_steps(call: Call, a: QuantizedTensor, b: QuantizedTensor) -> jax.Array:
    left, right = map(holding, _matrices(call, a.values, b.values), (a.params, b.params))
    is_wide, is_symmetric = a.params.dtype == np.int16, bool(b.params.zero_point == 0)
    sums = exact_sums(Batched(), left, right, is_symmetric=is_symmetric, is_wide=is_wide)
    scales = [used_scale(params) for params in (a.params, b.params, call.output)]
    if call.runtime == "xnnpack" and is_symmetric and not is_wide:
        return InFloat32(*scales)(sums)
    return InFixedPoint.of(*scales)(sums)


def _with_bias_type(version: int) -> Callable[[Site], int]:
    """16-bit layers heed `quantized_bias_type` from this version on."""

    def needed(site: Site) -> int:
        is_set = site.options["quantized_bias_type"] != "FLOAT32"
        return version if is_set and site.outputs[0].type == "int16" else 1

    return needed


def _dense_version(site: Site) -> int:
    is_hybrid = site.inputs[0].type == "float32" and site.inputs[1].is_quantized
    return max(
        _with_bias_type(11)(site),
        12 * (is_hybrid and site.inputs[1].is_per_channel),
        9 * (is_hybrid and site.options["asymmetric_quantize_inputs"]),
        8 * bool(site.inputs[1].sparsity),
        6 * (len(site.inputs) == 2),
        5 * site.options["keep_num_dims"],
    )


def _conv_version(site: Site) -> int:
    x, weights = site.inputs[:2]
    return max(
        _with_bias_type(8)(site),
        6 * (x.shape[3:] != weights.shape[3:]),
        5 * (x.type == "float32" and weights.is_per_channel),
    )


def _depthwise_version(site: Site) -> int:
    is_hybrid = site.inputs[0].type == "float32" and site.inputs[1].is_per_channel
    return max(6 * is_hybrid, 2 * (tuple(site.options["dilations"]) != (1, 1)))


def _transposed_version(site: Site) -> int:
    has_activation = site.options["activation"] != "NONE"
    return max(_with_bias_type(5)(site), 4 * has_activation, 3 * (site.input(3).type != "none"))


_VOLUMES = Table("Conv3D", "padding strides dilations activation")

BUILTINS = [
    Builtin(
        "fully_connected",
        [
            Form("float32 float32 float32? -> float32", _dense(_in_floats)),
            Form("float32 T float32? -> float32", _dense(_hybrid), dict(qint8=3, qint4=12)),
            Form("quint8 quint8 int32? -> quint8|qint16", _dense(_in_integers)),
            Form("qint8 T int32? -> qint8", _dense(_in_integers), dict(qint8=4, qint4=10)),
            Form("qint16 T index? -> qint16", _dense(_in_integers), dict(qint8=7, qint4=13)),
        ],
        Table(
            "FullyConnected",
            "activation keep_num_dims asymmetric_quantize_inputs quantized_bias_type",
        ),
        parameters=_WEIGHTS_AND_BIAS,
        version=_dense_version,
        scales=Scales.OWN,
    ),
    Builtin(
        "conv_2d",
        [
            Form("float32 float32 float32? -> float32", _windowed(Convolution, _in_floats)),
            Form(
                "float32 T float32? -> float32",
                _windowed(Convolution, _hybrid),
                dict(qint8=2, qint4=7),
            ),
            Form("quint8 quint8 int32? -> quint8", _windowed(Convolution, _in_integers)),
            Form(
                "qint8 T int32? -> qint8",
                _windowed(Convolution, _in_integers),
                dict(qint8=3, qint4=7),
            ),
            Form(
                "qint16 T index? -> qint16",
                _windowed(Convolution, _in_integers),
                dict(qint8=4, qint4=7),
            ),
        ],
        Table("Conv2D", "padding strides dilations activation quantized_bias_type"),
        parameters=_WEIGHTS_AND_BIAS,
        version=_conv_version,
        scales=Scales.OWN,
    ),
    Builtin(
        "depthwise_conv_2d",
        [
            Form("float32 float32 float32? -> float32", _windowed(Depthwise, _in_floats)),
            Form("float32 qint8 float32? -> float32", _windowed(Depthwise, _hybrid), 4),
            Form("quint8 quint8 int32? -> quint8", _windowed(Depthwise, _in_integers)),
            Form(
                "qint8 T int32? -> qint8",
                _windowed(Depthwise, _in_integers),
                dict(qint8=3, qint4=7),
            ),
            Form("qint16 qint8 int64? -> qint16", _windowed(Depthwise, _in_integers), 5),
        ],
        # The shapes imply `depth_multiplier`, and the runtimes go by those.
        Table("DepthwiseConv2D", "padding strides dilations activation depth_multiplier"),
        parameters=[Parameter(1, "weights", axis=3), _WEIGHTS_AND_BIAS[1]],
        version=_depthwise_version,
        scales=Scales.OWN,
    ),
    Builtin(
        "transpose_conv",
        [
            Form("int32 float32 float32 float32? -> float32", _transposed(_in_floats)),
            Form("int32 qint8 float32 float32? -> float32", _transposed(_hybrid), 2),
            Form("int32 T T int32? -> T", _transposed(_in_integers), dict(quint8=1, qint8=2)),
            Form("int32 qint8 qint16 index? -> qint16", _transposed(_in_integers), 2),
        ],
        Table("TransposeConv", "padding strides activation quantized_bias_type"),
        static=(0,),
        parameters=_AFTER_SHAPE,
        version=_transposed_version,
        scales=Scales.OWN,
    ),
    Builtin(
        "Convolution2DTransposeBias",
        [Form("float32 float32 float32 -> float32", _mediapipe_transposed)],
        Struct("padding stride_w stride_h"),
        parameters=_WEIGHTS_AND_BIAS,
        is_custom=True,
    ),
    Builtin(
        "conv_3d",
        [Form("float32 float32 float32? -> float32", _conv_3d)],
        _VOLUMES,
        parameters=_WEIGHTS_AND_BIAS,
    ),
    Builtin(
        "conv_3d_transpose",
        [Form("int32 float32 float32 float32? -> float32", _conv_3d_transpose)],
        _VOLUMES,
        static=(0,),
        parameters=_AFTER_SHAPE,
    ),
    Builtin(
        "batch_matmul",
        [
            Form("float32 float32 -> float32", _batch_matmul),
            Form("float32 qint8 -> float32", _hybrid_batch_matmul),
            Form(
                "T T -> T", on_integers(_batch_matmul_steps, _batch_matmul), dict(qint8=2, qint16=3)
            ),
        ],
        Table("BatchMatMul", "adj_x adj_y asymmetric_quantize_inputs"),
        parameters=[Parameter(1, "weights")],
        version=lambda site: 4 * site.options["asymmetric_quantize_inputs"],
        scales=Scales.OWN,
    ),
]
