"""The convolution that filters each channel by itself, and its gradients."""

from __future__ import annotations

from typing import Any

import jax

from jaxops._src.base import convert, dtypes, static
from jaxops._src.base.convert import TensorLike
from jaxops._src.base.declaration import op
from jaxops._src.nn.convolution import RAW_DILATIONS, by_filter, by_input, convolve, window_of
from jaxops._src.nn.window import RAW_PADDINGS, Sizes, SizesLike, Window

_RAW: dict[str, Any] = dict(explicit_paddings=RAW_PADDINGS, dilations=RAW_DILATIONS)


@op("DepthwiseConv2dNative", **_RAW)
def depthwise_conv2d_native(
    input: TensorLike,
    filter: TensorLike,
    strides: SizesLike,
    padding: str,
    *,
    explicit_paddings: SizesLike = (),
    data_format: str = "NHWC",
    dilations: SizesLike = 1,
) -> jax.Array:
    """The cross-correlation of each channel of a batch of images with filters of its own.

    `filter` has shape `(height, width, channels, multiplier)`, and channel `c` gives the outputs
    from `c * multiplier` on. The other arguments are those of `conv2d`.

    >>> pixel = jnp.array([1.0, 10.0]).reshape(1, 1, 1, 2)
    >>> ops.nn.depthwise_conv2d_native(pixel, [[[[1, 2], [3, 4]]]], 1, "VALID").ravel()
    Array([ 1.,  2., 30., 40.], dtype=float32)
    """
    x, weights = convert.matching(dtypes.FLOAT, input=input, filter=filter)
    options = (strides, padding, explicit_paddings, data_format, dilations)
    grouped, window = _as_grouped(x.shape, weights.shape, *options)
    return convolve(x, weights.reshape(grouped), window=window)


@op("DepthwiseConv2dNativeBackpropInput", **_RAW)
def depthwise_conv2d_native_backprop_input(
    input_sizes: SizesLike,
    filter: TensorLike,
    out_backprop: TensorLike,
    strides: SizesLike,
    padding: str,
    *,
    explicit_paddings: SizesLike = (),
    data_format: str = "NHWC",
    dilations: SizesLike = 1,
) -> jax.Array:
    """The gradient of `depthwise_conv2d_native` by its input, whose shape is `input_sizes`.

    >>> w, grad = [[[[2.0], [3.0]]]], [[[[1.0, 10.0]]]]
    >>> ops.nn.depthwise_conv2d_native_backprop_input((1, 1, 1, 2), w, grad, 1, "VALID").tolist()
    [[[[2.0, 30.0]]]]
    """
    weights, grad = convert.matching(dtypes.FLOAT, filter=filter, out_backprop=out_backprop)
    shape = static.shape(input_sizes, "input_sizes")
    options = (strides, padding, explicit_paddings, data_format, dilations)
    grouped, window = _as_grouped(shape, weights.shape, *options)
    return by_input(weights.reshape(grouped), grad, shape=shape, window=window)


@op("DepthwiseConv2dNativeBackpropFilter", **_RAW)
def depthwise_conv2d_native_backprop_filter(
    input: TensorLike,
    filter_sizes: SizesLike,
    out_backprop: TensorLike,
    strides: SizesLike,
    padding: str,
    *,
    explicit_paddings: SizesLike = (),
    data_format: str = "NHWC",
    dilations: SizesLike = 1,
) -> jax.Array:
    """The gradient of `depthwise_conv2d_native` by its filter, whose shape is `filter_sizes`.

    >>> x, grad = [[[[2.0, 3.0]]]], [[[[1.0, 10.0]]]]
    >>> ops.nn.depthwise_conv2d_native_backprop_filter(x, (1, 1, 2, 1), grad, 1, "VALID").tolist()
    [[[[2.0], [30.0]]]]
    """
    x, grad = convert.matching(dtypes.FLOAT, input=input, out_backprop=out_backprop)
    shape = static.shape(filter_sizes, "filter_sizes")
    options = (strides, padding, explicit_paddings, data_format, dilations)
    grouped, window = _as_grouped(x.shape, shape, *options)
    return by_filter(x, grad, shape=grouped, window=window).reshape(shape)


def _as_grouped(shape: Sizes, filter_shape: Sizes, *options: Any) -> tuple[Sizes, Window]:
    """The filter's shape and the window of the same convolution with a group for each channel."""
    if len(filter_shape) != 4:
        raise ValueError(f"filter must have rank 4, got shape {filter_shape}")
    height, width, inputs, multiplier = filter_shape
    window = window_of(4, shape, (height, width, 1, 0), *options)
    if inputs != (channels := shape[window.channel_axis]):
        raise ValueError(f"the filter must have {channels} inputs, got shape {filter_shape}")
    return (height, width, 1, channels * multiplier), window
