"""The layers that reduce: pools and the mean."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._src.base import ieee, static, wide
from jaxops._src.base.declaration import kernel, op
from jaxops._src.lite import layer, params as maps
from jaxops._src.lite.arithmetic.rescaling import InFixedPoint
from jaxops._src.lite.arithmetic.window import PairLike, Window
from jaxops._src.lite.marking import marked
from jaxops._src.lite.params import QuantizationParams
from jaxops._src.lite.tensor import QuantizedTensor, holding


@op()
def average_pool_2d(
    x: QuantizedTensor,
    filter_size: PairLike,
    *,
    strides: PairLike | None = None,
    padding: str = "VALID",
    activation: str | None = None,
    runtime: str = "xnnpack",
) -> QuantizedTensor:
    """Takes the mean of each window in a batch of quantized images.

    Padding does not count. A mean that lies between two integers goes to the nearer one, and a tie
    goes away from the integer 0. The gradient is that of the same operation on real numbers: it
    passes straight through the rounding, and is 0 where the result is clamped.

    Args:
        x: `int8` images with one scale, of shape `(batch, height, width, channels)`.
        filter_size: The size of a window, as one number or `(height, width)`.
        strides: The step between windows, in the same form. The default is `filter_size`.
        padding: `SAME` or `VALID`.
        activation: A clamp of the result: `RELU`, `RELU6`, `RELU_N1_TO_1`, or `None` for none.
        runtime: `xnnpack`, `reference` or `micro`. All three agree on this layer.

    Returns:
        A `QuantizedTensor` of shape `(batch, rows, columns, channels)`, in the params of `x`.

    >>> x = ops.lite.QuantizedTensor([[[[1], [2], [-1], [-2]]]], ops.lite.QuantizationParams(0.5))
    >>> ops.lite.average_pool_2d(x, (1, 2)).values.tolist()
    [[[[2.0], [-2.0]]]]
    """
    window = _pool_window(x, filter_size, strides, padding)
    activation = layer.checked_activation(activation)
    layer.checked_runtime(runtime)
    result = holding(average_pooled(x, window=window, activation=activation), x.params)
    return marked(result, "average_pool_2d", x, **_options(window), activation=activation)


@op()
def max_pool_2d(
    x: QuantizedTensor,
    filter_size: PairLike,
    *,
    strides: PairLike | None = None,
    padding: str = "VALID",
    activation: str | None = None,
    runtime: str = "xnnpack",
) -> QuantizedTensor:
    """Takes the largest value of each window in a batch of quantized images.

    The gradient goes to that value. Of equal values, the first gets it.

    Args:
        x: `int8` images with one scale, of shape `(batch, height, width, channels)`.
        filter_size: The size of a window, as one number or `(height, width)`.
        strides: The step between windows, in the same form. The default is `filter_size`.
        padding: `SAME` or `VALID`.
        activation: A clamp of the result: `RELU`, `RELU6`, `RELU_N1_TO_1`, or `None` for none.
        runtime: Whose rounding to follow: `xnnpack`, `reference` or `micro`.

    Returns:
        A `QuantizedTensor` of shape `(batch, rows, columns, channels)`, in the params of `x`.

    >>> x = ops.lite.QuantizedTensor([[[[1], [2], [-3]]]], ops.lite.QuantizationParams(0.5))
    >>> ops.lite.max_pool_2d(x, (1, 2), padding="SAME").values.tolist()  # Padding never wins.
    [[[[2.0], [-3.0]]]]
    """
    window = _pool_window(x, filter_size, strides, padding)
    activation, runtime = layer.checked_activation(activation), layer.checked_runtime(runtime)
    result = holding(max_pooled(x, window=window, activation=activation, runtime=runtime), x.params)
    return marked(
        result, "max_pool_2d", x, **_options(window), activation=activation, runtime=runtime
    )


@op()
def mean(
    x: QuantizedTensor,
    axis: int | Sequence[int],
    output_params: QuantizationParams,
    *,
    keep_dims: bool = False,
    runtime: str = "xnnpack",
) -> QuantizedTensor:
    """Takes the mean of a quantized tensor over one axis or several.

    The gradient is that of the same operation on real numbers: it passes straight through the
    rounding, and is 0 where the result is clamped.

    Args:
        x: An `int8` tensor with one scale.
        axis: The axis or axes to average over. None of them may be empty.
        output_params: The scale and zero point of the result: `int8`, with one scale.
        keep_dims: Whether those axes stay, with size 1.
        runtime: Whose rounding to follow: `xnnpack`, `reference` or `micro`.

    Returns:
        A `QuantizedTensor` of the means, in `output_params`.

    >>> x = ops.lite.QuantizedTensor([[1, 2]], ops.lite.QuantizationParams(1.0))
    >>> ops.lite.mean(x, 1, ops.lite.QuantizationParams(0.25)).dequantize()
    Array([1.5], dtype=float32)
    """
    x, output = layer.operand(x, "x"), layer.per_tensor(output_params, "output_params")
    axes = sorted({static.axis(each, "axis", x.ndim) for each in static.integers(axis, "axis")})
    if not axes or any(x.shape[each] == 0 for each in axes):
        raise ValueError(f"axis {axis} of x with shape {x.shape} holds nothing to average")
    keep_dims = static.flag(keep_dims, "keep_dims")
    values = reduced(
        x, output, tuple(axes), keep_dims, layer.checked_runtime(runtime), is_mean=True
    )
    return marked(
        holding(values, output),
        "mean",
        x,
        np.array(axes, np.int32),
        keep_dims=keep_dims,
        runtime=runtime,
    )


def reduced(
    x: QuantizedTensor,
    output: QuantizationParams,
    axes: tuple[int, ...],
    keep_dims: bool,
    runtime: str,
    *,
    is_mean: bool,
) -> jax.Array:
    """The values of a mean or a sum, in any integer type."""
    scales = maps.used_scale(x.params), 1.0, maps.used_scale(output)
    rescale = None if layer.kernels_for(x, runtime) == "xnnpack" else InFixedPoint.of(*scales)
    divisor = max(math.prod(x.shape[axis] for axis in axes), 1) if is_mean else 1
    return _divided_sum(x, output, rescale, axes=axes, keep_dims=keep_dims, divisor=divisor)


def _pool_window(x: Any, size: Any, strides: Any, padding: Any) -> Window:
    shape = layer.operand(x, "x", rank=4).shape
    return Window.of(shape, size, size if strides is None else strides, padding)


def _options(window: Window) -> dict[str, Any]:
    return dict(filter_size=window.size, strides=window.strides, padding=window.padding)


def _with_fixed_params(x: QuantizedTensor) -> QuantizedTensor:
    """A pool's integers do not depend on the scale, whose two gradients would cancel to noise."""
    return holding(x.values, lax.stop_gradient(x.params))


def _pooled(x: jax.Array, start: Any, combine: Any, window: Window) -> jax.Array:
    return window.over(x.shape).reduced(x, start, combine)


@kernel
def average_pooled(x: QuantizedTensor, *, window: Window, activation: str) -> jax.Array:
    x = _with_fixed_params(x)
    counts = _pooled(jnp.ones((1, *x.shape[1:3], 1), jnp.int32), 0, lax.add, window)
    sums = _pooled(x.values.astype(jnp.int32), 0, lax.add, window)
    # The stored integers are averaged, so ties go away from the integer 0, not from the real one.
    levels = jnp.sign(sums) * ((abs(sums) + counts // 2) // counts)

    def real() -> jax.Array:
        return _pooled(layer.real_of(x), 0, lax.add, window) / counts.astype(jnp.float32)

    steps = levels - layer.zero_of(x).astype(jnp.int32)
    return layer.finish(steps, real, (x,), x.params, activation)


@kernel
def max_pooled(x: QuantizedTensor, *, window: Window, activation: str, runtime: str) -> jax.Array:
    x = _with_fixed_params(x)
    lowest = -np.inf if x.values.dtype == jnp.float32 else jnp.iinfo(x.values.dtype).min
    largest = holding(_pooled(x.values, lowest, lax.max, window), x.params)
    return layer.finish(
        layer.steps_of(largest), lambda: layer.real_of(largest), (x,), x.params, activation, runtime
    )


@kernel
def _divided_sum(
    x: QuantizedTensor,
    output: QuantizationParams,
    rescale: InFixedPoint | None,
    *,
    axes: tuple[int, ...],
    keep_dims: bool,
    divisor: int,
) -> jax.Array:
    if rescale is None:
        steps = _sum_in_float32(x, output, axes, keep_dims, divisor)
    else:
        sums = layer.steps_of(x).sum(axes, jnp.int32, keepdims=keep_dims)
        extra = jnp.minimum(divisor.bit_length() - 1, 31 + rescale.shift)
        mantissa = divmod(wide.widened(rescale.mantissa) << extra, divisor)[0].low
        steps = InFixedPoint(mantissa.astype(jnp.int32), rescale.shift - extra)(sums)
    return layer.finish(
        steps, lambda: layer.real_of(x).sum(axes, keepdims=keep_dims) / divisor, (x,), output
    )


def _sum_in_float32(
    x: QuantizedTensor,
    output: QuantizationParams,
    axes: tuple[int, ...],
    keep_dims: bool,
    divisor: int,
) -> jax.Array:
    """XNNPACK scales the sum of the stored integers, and adds both zero points before it rounds."""
    count = np.float32(math.prod(x.shape[axis] for axis in axes))
    scale, zero = maps.grid(output)
    factor = ieee.multiply(ieee.divide(layer.scale_of(x), scale), 1 / np.float32(divisor))
    offset = zero - ieee.multiply(layer.zero_of(x) * count, factor)
    sums = x.values.astype(jnp.int32).sum(axes, jnp.int32, keepdims=keep_dims)
    return jnp.rint(ieee.multiply(sums.astype(jnp.float32), factor) + offset) - zero
