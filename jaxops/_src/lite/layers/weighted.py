"""The layers with weights."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._src.base import convert, dtypes, ieee, static
from jaxops._src.base.checks import require
from jaxops._src.base.convert import Tensor, TensorLike
from jaxops._src.base.declaration import kernel, op
from jaxops._src.base.tracing import evaluated_if_concrete
from jaxops._src.lite import layer, params as maps
from jaxops._src.lite.arithmetic import weighted_sums
from jaxops._src.lite.arithmetic.accumulation import Accumulation, Convolution, Dense, Depthwise
from jaxops._src.lite.arithmetic.weighted_sums import Bias
from jaxops._src.lite.arithmetic.window import PairLike
from jaxops._src.lite.marking import marked
from jaxops._src.lite.params import QuantizationParams
from jaxops._src.lite.tensor import QuantizedTensor, holding

Weights = QuantizedTensor | TensorLike

_BIAS = dtypes.kind("int32 or a real floating-point type", np.int32, dtypes.FLOAT)


@op()
def fully_connected(
    x: QuantizedTensor,
    weights: Weights,
    bias: TensorLike | None,
    output_params: QuantizationParams,
    *,
    activation: str | None = None,
    keep_num_dims: bool = False,
    runtime: str = "xnnpack",
) -> QuantizedTensor:
    """Computes `x @ weights.T + bias` in integers.

    The gradient is that of the same operation on real numbers: it passes straight through the
    rounding, and is 0 where the result is clamped. It reaches `x`, the weights, a float bias and
    the scales.

    Args:
        x: An `int8` tensor with one scale. Whatever its shape, it is read as rows of `inputs`
            values.
        weights: Shape `(outputs, inputs)`. Floats get a symmetric scale for each output. A
            `QuantizedTensor` must be of `int8`, with the zero point 0.
        bias: Shape `(outputs,)`, or `None`. A float bias is rounded at the scale of `x` times that
            of the weights. An `int32` bias is taken to have that scale already.
        output_params: The scale and zero point of the result: `int8`, with one scale.
        activation: A clamp of the result: `RELU`, `RELU6`, `RELU_N1_TO_1`, or `None` for none.
        keep_num_dims: Whether the result keeps the leading axes of `x`.
        runtime: Whose rounding to follow: `xnnpack`, `reference` or `micro`.

    Returns:
        A `QuantizedTensor` in `output_params`, of shape `(rows, outputs)`, or with `keep_num_dims`
        of shape `(*x.shape[:-1], outputs)`.

    >>> params = ops.lite.QuantizationParams(0.1)
    >>> x = ops.lite.quantize([[1.0, 2.0]], params)
    >>> ops.lite.fully_connected(x, [[1.0, 1.0], [0.5, -2.0]], [0.2, 0.0], params).to_integers()
    Array([[ 32, -35]], dtype=int8)
    """
    x = layer.operand(x, "x")
    weights, biases = _operands(x, weights, bias, rank=2, axis=0)
    keep_num_dims = static.flag(keep_num_dims, "keep_num_dims")
    rows, shape = Dense.shapes(x.shape, weights.shape, keep_num_dims)
    flat = holding(x.values.reshape(rows), x.params)
    activation = layer.checked_activation(activation)
    values = _apply(Dense(), flat, weights, biases, output_params, activation, runtime)
    options = dict(activation=activation, keep_num_dims=keep_num_dims)
    result = holding(values.reshape(shape), output_params)
    return marked(result, "fully_connected", x, weights, biases, **options, runtime=runtime)


@op()
def conv_2d(
    x: QuantizedTensor,
    weights: Weights,
    bias: TensorLike | None,
    output_params: QuantizationParams,
    *,
    strides: PairLike = 1,
    padding: str = "SAME",
    dilations: PairLike = 1,
    activation: str | None = None,
    runtime: str = "xnnpack",
) -> QuantizedTensor:
    """Convolves a batch of quantized images with a bank of filters, in integers.

    The gradient is that of the same operation on real numbers: it passes straight through the
    rounding, and is 0 where the result is clamped. It reaches `x`, the weights, a float bias and
    the scales.

    Args:
        x: `int8` images with one scale, of shape `(batch, height, width, channels)`. If `channels`
            is a multiple of the weights' `inputs`, the channels form groups.
        weights: Shape `(outputs, height, width, inputs)`. They are floats or a `QuantizedTensor`,
            as in `fully_connected`.
        bias: Shape `(outputs,)`, or `None`. It is of floats or of `int32`, as in `fully_connected`.
        output_params: The scale and zero point of the result: `int8`, with one scale.
        strides: The step between windows, as one number or `(height, width)`.
        padding: `SAME` or `VALID`.
        dilations: The distance between a filter's elements, as one number or `(height, width)`.
        activation: A clamp of the result: `RELU`, `RELU6`, `RELU_N1_TO_1`, or `None` for none.
        runtime: Whose rounding to follow: `xnnpack`, `reference` or `micro`.

    Returns:
        A `QuantizedTensor` of shape `(batch, rows, columns, outputs)`, in `output_params`.

    >>> params = ops.lite.QuantizationParams(1.0)
    >>> x = ops.lite.QuantizedTensor([[[[1], [2], [4]]]], params)
    >>> difference = ops.lite.QuantizedTensor([[[[-1], [1]]]], params)
    >>> ops.lite.conv_2d(x, difference, None, params, padding="VALID").values.tolist()
    [[[[1.0], [2.0]]]]
    """
    x = layer.operand(x, "x", rank=4)
    weights, biases = _operands(x, weights, bias, rank=4, axis=0)
    products = Convolution.of(x.shape, weights.shape, strides, padding, dilations)
    activation = layer.checked_activation(activation)
    values = _apply(products, x, weights, biases, output_params, activation, runtime)
    options = dict(products.window.options(), activation=activation)
    return marked(
        holding(values, output_params), "conv_2d", x, weights, biases, **options, runtime=runtime
    )


@op()
def depthwise_conv_2d(
    x: QuantizedTensor,
    weights: Weights,
    bias: TensorLike | None,
    output_params: QuantizationParams,
    *,
    strides: PairLike = 1,
    padding: str = "SAME",
    dilations: PairLike = 1,
    activation: str | None = None,
    runtime: str = "xnnpack",
) -> QuantizedTensor:
    """Convolves each channel of quantized images with its own filters, in integers.

    The gradient is that of the same operation on real numbers: it passes straight through the
    rounding, and is 0 where the result is clamped. It reaches `x`, the weights, a float bias and
    the scales.

    Args:
        x: `int8` images with one scale, of shape `(batch, height, width, channels)`.
        weights: Shape `(1, height, width, outputs)`, where `outputs` is `channels` times the number
            of filters for each. They are floats or a `QuantizedTensor`, as in `fully_connected`.
        bias: Shape `(outputs,)`, or `None`. It is of floats or of `int32`, as in `fully_connected`.
        output_params: The scale and zero point of the result: `int8`, with one scale.
        strides: The step between windows, as one number or `(height, width)`.
        padding: `SAME` or `VALID`.
        dilations: The distance between a filter's elements, as one number or `(height, width)`.
        activation: A clamp of the result: `RELU`, `RELU6`, `RELU_N1_TO_1`, or `None` for none.
        runtime: Whose rounding to follow: `xnnpack`, `reference` or `micro`.

    Returns:
        A `QuantizedTensor` of shape `(batch, rows, columns, outputs)`, in `output_params`.

    >>> params = ops.lite.QuantizationParams(1.0)
    >>> x = ops.lite.QuantizedTensor([[[[1, 10]]]], params)
    >>> weights = ops.lite.QuantizedTensor([[[[1, 2, 3, 4]]]], params)  # Two for each channel.
    >>> ops.lite.depthwise_conv_2d(x, weights, None, params).values.tolist()
    [[[[1.0, 2.0, 30.0, 40.0]]]]
    """
    x = layer.operand(x, "x", rank=4)
    weights, biases = _operands(x, weights, bias, rank=4, axis=3)
    products = Depthwise.of(x.shape, weights.shape, strides, padding, dilations)
    activation = layer.checked_activation(activation)
    values = _apply(products, x, weights, biases, output_params, activation, runtime)
    multiplier = weights.shape[3] // x.shape[3]
    options = dict(products.window.options(), activation=activation, depth_multiplier=multiplier)
    result = holding(values, output_params)
    return marked(result, "depthwise_conv_2d", x, weights, biases, **options, runtime=runtime)


def _bias_in_steps(real: Any, scale: Any) -> Bias:
    """`real` in steps of `scale`."""
    message = "bias {} does not fit int32 at its scale of {}"
    require(lambda real, scale: abs(real) < scale * 2.0**31, message, real, scale)
    return evaluated_if_concrete(_rounded_bias, real, scale)


def _operands(
    x: QuantizedTensor, weights: Any, bias: Any, *, rank: int, axis: int
) -> tuple[QuantizedTensor, Bias]:
    """Weights with their outputs along `axis`, and a bias, both as integers."""
    if not isinstance(weights, QuantizedTensor):
        weights = convert.tensor(weights, "weights", dtypes.FLOAT, hint=np.float32)
    if weights.ndim != rank or 0 in weights.shape:
        raise ValueError(f"weights must have rank {rank} and not be empty, got {weights.shape}")
    bias = _checked_bias(bias, weights.shape[axis])
    is_real = not isinstance(bias, Bias)
    if isinstance(weights, QuantizedTensor):
        _require_symmetric(weights, axis)
    else:
        require(lambda weights: abs(weights) < np.inf, "weights must be finite, got {}", weights)
        weights = evaluated_if_concrete(
            _quantized_weights, weights, bias if is_real else np.float32(0), x.params, axis=axis
        )
    if is_real:
        bias = _bias_in_steps(bias, maps.used_scale(x.params) * maps.used_scale(weights.params))
    return weights, bias


def _checked_bias(bias: Any, outputs: int) -> Bias | Tensor:
    if bias is None:
        bias = np.zeros(outputs, np.int32)
    if isinstance(bias, QuantizedTensor):
        bias = bias.dequantize()
    bias = convert.tensor(bias, "bias", _BIAS, hint=np.float32)
    if (shape := bias.shape) != (outputs,):
        raise ValueError(f"bias must have shape ({outputs},), one for each output, got {shape}")
    return Bias.of(bias) if bias.dtype == np.int32 else bias


def _require_symmetric(weights: QuantizedTensor, axis: int) -> None:
    params = maps.checked(weights.params, "weights")
    if params.dtype != np.int8:
        raise TypeError(f"weights must be of int8, got {params.dtype}")
    if params.axis is not None and params.axis % weights.ndim != axis:
        raise ValueError(f"the scales of weights must lie along axis {axis}, got {params.axis}")
    message = "weights must have the zero point 0, got {}; use symmetric params"
    require(lambda zero: abs(zero) <= 0.5, message, params.zero_point)


def _apply(
    accumulation: Accumulation,
    x: QuantizedTensor,
    weights: QuantizedTensor,
    bias: Bias,
    output: QuantizationParams,
    activation: str,
    runtime: str,
) -> jax.Array:
    layer.per_tensor(output, "output_params")
    layer.checked_runtime(runtime)
    operands = x, weights, bias, output
    return weighted_sums.levels(accumulation, *operands, activation=activation, runtime=runtime)


@kernel
def _quantized_weights(
    weights: jax.Array, bias: jax.Array, input_params: QuantizationParams, *, axis: int
) -> QuantizedTensor:
    weights = weights.astype(jnp.float32)
    largest = jnp.max(abs(weights), [other for other in range(weights.ndim) if other != axis])
    # Tiny weights get a coarser scale than they need, so that their bias takes half of int32.
    room = ieee.divide(abs(bias).astype(jnp.float32) * (127 / 2**30), maps.used_scale(input_params))
    largest = lax.stop_gradient(jnp.maximum(largest, room))
    params = QuantizationParams.from_range(-largest, largest, symmetric=True, axis=axis)
    return holding(maps.rounded_levels(weights, params), params)


@kernel
def _rounded_bias(real: jax.Array, scale: jax.Array) -> Bias:
    steps = ieee.divide(real.astype(jnp.float32), scale)
    smooth = jnp.where(abs(steps) < 2.0**31, steps, jnp.nan)
    return Bias(ieee.round_half_away(steps).astype(jnp.int32), smooth)
