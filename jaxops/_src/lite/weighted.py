"""The layers with weights."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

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
from jaxops._src.lite.accumulation import Accumulation, Convolution, Dense, Depthwise
from jaxops._src.lite.params import QuantizationParams
from jaxops._src.lite.recording import recorded
from jaxops._src.lite.rescaling import InFixedPoint, InFloat32, InFloat64, Rescale
from jaxops._src.lite.tensor import QuantizedTensor, holding
from jaxops._src.lite.window import PairLike, Window

Weights = QuantizedTensor | TensorLike

_BIAS = dtypes.kind("int32 or a real floating-point type", np.int32, dtypes.FLOAT)


class Bias(NamedTuple):
    """`float32` cannot hold every `int32`, so `smooth` carries the gradient beside them."""

    integers: Any
    smooth: Any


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
    """`x @ weights.T + bias`, for weights of shape `(outputs, inputs)`.

    `x` is read as rows of `inputs` values, whatever its shape; `keep_num_dims` keeps its leading
    axes. Float weights get a symmetric scale for each output. A float bias is rounded at the scale
    of `x` times that of the weights, which an `int32` bias is taken to have.

    >>> params = ops.lite.QuantizationParams(0.1)
    >>> x = ops.lite.quantize([[1.0, 2.0]], params)
    >>> ops.lite.fully_connected(x, [[1.0, 1.0], [0.5, -2.0]], [0.2, 0.0], params).to_integers()
    Array([[ 32, -35]], dtype=int8)
    """
    x = layer.operand(x, "x")
    weights, biases = _operands(x, weights, bias, rank=2, axis=0)
    outputs, inputs = weights.shape
    keep_num_dims = static.flag(keep_num_dims, "keep_num_dims")
    rows, rest = divmod(math.prod(x.shape), inputs)
    if rest or not x.ndim or (keep_num_dims and x.shape[-1] != inputs):
        raise ValueError(f"weights of shape {weights.shape} do not fit x of shape {x.shape}")
    flat = holding(x.values.reshape(rows, inputs), x.params)
    activation = layer.checked_activation(activation)
    values = _apply(Dense(), flat, weights, biases, output_params, activation, runtime)
    values = values.reshape(*x.shape[:-1], outputs) if keep_num_dims else values
    options = dict(activation=activation, keep_num_dims=keep_num_dims)
    result = holding(values, output_params)
    return recorded(result, "fully_connected", x, weights, biases, **options)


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
    """Convolves NHWC `x` with weights of shape `(outputs, height, width, inputs)`.

    Where `x` has a multiple of `inputs` channels, they form groups. Weights and bias are as in
    `fully_connected`.
    """
    x = layer.operand(x, "x", rank=4)
    weights, biases = _operands(x, weights, bias, rank=4, axis=0)
    groups, rest = divmod(x.shape[3], weights.shape[3])
    if rest or not groups or weights.shape[0] % groups:
        raise ValueError(f"weights of shape {weights.shape} do not fit x of shape {x.shape}")
    window = Window.of(x.shape, weights.shape[1:3], strides, padding, dilations)
    activation = layer.checked_activation(activation)
    values = _apply(Convolution(window), x, weights, biases, output_params, activation, runtime)
    options = dict(window.options(), activation=activation)
    return recorded(holding(values, output_params), "conv_2d", x, weights, biases, **options)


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
    """Convolves each channel alone, with weights of `(1, height, width, channels * multiplier)`.

    Weights and bias are otherwise as in `fully_connected`.
    """
    x = layer.operand(x, "x", rank=4)
    weights, biases = _operands(x, weights, bias, rank=4, axis=3)
    if weights.shape[0] != 1 or not x.shape[3] or weights.shape[3] % x.shape[3]:
        raise ValueError(f"weights of shape {weights.shape} do not fit x of shape {x.shape}")
    window = Window.of(x.shape, weights.shape[1:3], strides, padding, dilations)
    activation = layer.checked_activation(activation)
    values = _apply(Depthwise(window), x, weights, biases, output_params, activation, runtime)
    multiplier = weights.shape[3] // x.shape[3]
    options = dict(window.options(), activation=activation, multiplier=multiplier)
    result = holding(values, output_params)
    return recorded(result, "depthwise_conv_2d", x, weights, biases, **options)


def rounded_bias(real: Any, scale: Any) -> Bias:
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
        bias = rounded_bias(bias, maps.used_scale(x.params) * maps.used_scale(weights.params))
    return weights, bias


def _checked_bias(bias: Any, outputs: int) -> Bias | Tensor:
    if bias is None:
        bias = np.zeros(outputs, np.int32)
    if isinstance(bias, QuantizedTensor):
        bias = bias.dequantize()
    if not isinstance(bias, Bias):
        bias = convert.tensor(bias, "bias", _BIAS, hint=np.float32)
        bias = Bias(bias, bias.astype(np.float32)) if bias.dtype == np.int32 else bias
    if (shape := (bias.integers if isinstance(bias, Bias) else bias).shape) != (outputs,):
        raise ValueError(f"bias must have shape ({outputs},), one for each output, got {shape}")
    return bias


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
    scales = [maps.used_scale(params) for params in (x.params, weights.params, output)]
    is_dense = isinstance(accumulation, Dense)
    rescale: Rescale
    if layer.checked_runtime(runtime) == "xnnpack":
        rescale = InFloat32(*scales)
    elif is_dense and runtime == "reference":
        rescale = InFloat64.of(*scales)
    else:
        rescale = InFixedPoint.of(*scales)
    options = dict(accumulation=accumulation, activation=activation, runtime=runtime)
    return _weighted(x, weights, bias, output, rescale, **options)


@kernel
def _weighted(
    x: QuantizedTensor,
    weights: QuantizedTensor,
    bias: Bias,
    output: QuantizationParams,
    rescale: Rescale,
    *,
    accumulation: Accumulation,
    activation: str,
    runtime: str,
) -> jax.Array:
    filters = weights.values
    if isinstance(accumulation, Depthwise):
        filters = jnp.moveaxis(filters[0], 2, 0)
    integers = jnp.maximum(filters.astype(jnp.int8), weights.params.limits[0])
    zero = layer.zero_of(x)

    def per_output(vector: jax.Array) -> jax.Array:
        return lax.broadcast_to_rank(vector, x.ndim)

    totals = lax.collapse(integers, 1).sum(1, jnp.int32)
    offsets = lax.optimization_barrier(bias.integers - zero.astype(jnp.int32) * totals)
    # Or XLA would fuse the layer before into the padding, where it runs ten times slower.
    levels = lax.optimization_barrier(x.values.astype(jnp.int8))
    sums = accumulation.exact(levels, zero.astype(jnp.int8), integers)
    sums += per_output(offsets)

    def real() -> jax.Array:
        floats = filters.astype(jnp.float32)
        smooth = accumulation.smooth(layer.steps_of(x, jnp.float32), floats)
        # This barrier is for the cotangent, which each tap would work out again.
        smooth = lax.optimization_barrier(smooth)
        exact = ieee.straight_through(smooth + per_output(bias.smooth), sums.astype(jnp.float32))
        # The integers have lost any NaN. It comes back for the example, or the output, that had it.
        in_example = x.values.astype(jnp.float32).sum(range(1, x.ndim), keepdims=True)
        in_output = lax.collapse(floats, 1).sum(1) + bias.smooth
        in_output = jnp.where(layer.zero_of(weights) == 0, in_output, jnp.nan)
        lost = jnp.isnan(in_example) | per_output(jnp.isnan(in_output))
        scale = per_output(layer.scale_of(x) * layer.scale_of(weights))
        return jnp.where(lost, jnp.nan, exact) * scale

    return layer.finish(rescale(sums), real, (x, weights), output, activation, runtime)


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
