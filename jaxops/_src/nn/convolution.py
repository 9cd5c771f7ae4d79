"""Convolutions in two and three dimensions, and their gradients."""

from __future__ import annotations

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxops._src.array.padding import mirror_pad, widths_of
from jaxops._src.base import convert, dtypes, raw, static
from jaxops._src.base.convert import TensorLike
from jaxops._src.base.declaration import kernel, op, version
from jaxops._src.nn.correlation import correlate, correlate_backwards
from jaxops._src.nn.transposition import transposed
from jaxops._src.nn.window import RAW_PADDINGS, Sizes, SizesLike, Window, channel_axis_of

RAW_DILATIONS = raw.keyword("dilations", [1, 1, 1, 1])

_FLOAT_OR_INT32 = dtypes.kind("a real floating-point type or int32", dtypes.FLOAT, np.int32)
_RAW_2D: dict[str, Any] = dict(
    inert=("use_cudnn_on_gpu",), explicit_paddings=RAW_PADDINGS, dilations=RAW_DILATIONS
)
_RAW_DILATIONS_3D = raw.keyword("dilations", [1, 1, 1, 1, 1])
_RAW_FIRST_3D: dict[str, Any] = dict(dilations=_RAW_DILATIONS_3D, data_format=raw.fixed("NDHWC"))


def _shape_of(name: str, rank: int) -> raw.Source:
    """Some versions of the gradients take an operand of which only the shape matters."""
    return raw.keyword(name, build=lambda value: convert.tensor(value, name, rank=rank).shape)


@op("Conv2D", **_RAW_2D)
def conv2d(
    input: TensorLike,
    filter: TensorLike,
    strides: SizesLike,
    padding: str,
    *,
    explicit_paddings: SizesLike = (),
    data_format: str = "NHWC",
    dilations: SizesLike = 1,
) -> jax.Array:
    """The cross-correlation of a batch of images with a bank of filters.

    On an accelerator the precision is that of `jax.default_matmul_precision`.

    Args:
        input: Floats or `int32`, of shape `(batch, height, width, channels)`.
        filter: Of shape `(height, width, inputs, outputs)`. With fewer `inputs` than `channels`,
            the channels form groups of that size, each with an equal share of the outputs.
        strides: An entry for each axis of `input`, or one integer for its height and width.
        padding: `VALID` for none; `SAME` for the zeros that give `ceil(size / stride)` results,
            with an odd one at the end; or `EXPLICIT`.
        explicit_paddings: For `EXPLICIT`, the zeros before and after each axis, as a flat list.
        data_format: `NHWC` or `NCHW`, the order of the axes in everything but `filter`.
        dilations: The distance between the filter's elements, given like `strides`.

    >>> image = jnp.arange(9.0).reshape(1, 3, 3, 1)
    >>> ops.nn.conv2d(image, jnp.ones((2, 2, 1, 1)), 1, "VALID")[0, :, :, 0]
    Array([[ 8., 12.], [20., 24.]], dtype=float32)
    """
    x, weights = convert.matching(_FLOAT_OR_INT32, input=input, filter=filter)
    options = (strides, padding, explicit_paddings, data_format, dilations)
    return convolve(x, weights, window=window_of(4, x.shape, weights.shape, *options))


@version("Conv2DBackpropInputV2", input_sizes=_shape_of("input", 4), **_RAW_2D)
@op("Conv2DBackpropInput", **_RAW_2D)
def conv2d_backprop_input(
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
    """The gradient of `conv2d` by its input, also known as a transposed convolution.

    `input_sizes` is the input's shape, or only its height and width.

    >>> weights, row = np.ones((1, 2, 1, 1), "f"), [[[[1.0], [5.0]]]]
    >>> ops.nn.conv2d_backprop_input((1, 4), weights, row, (1, 1, 2, 1), "VALID").tolist()
    [[[[1.0], [1.0], [5.0], [5.0]]]]
    """
    weights, grad = convert.matching(_FLOAT_OR_INT32, filter=filter, out_backprop=out_backprop)
    shape = static.shape(input_sizes, "input_sizes")
    if len(shape) == 2 and weights.ndim == grad.ndim == 4:
        sizes = [grad.shape[0], *shape]
        sizes.insert(channel_axis_of(data_format, 4) % 4, weights.shape[2])
        shape = tuple(sizes)
    options = (strides, padding, explicit_paddings, data_format, dilations)
    return by_input(weights, grad, shape=shape, window=window_of(4, shape, weights.shape, *options))


@version("Conv2DBackpropFilterV2", filter_sizes=_shape_of("filter", 4), **_RAW_2D)
@op("Conv2DBackpropFilter", **_RAW_2D)
def conv2d_backprop_filter(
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
    """The gradient of `conv2d` by its filter, whose shape is `filter_sizes`.

    >>> row, grad = [[[[1.0], [2.0], [4.0]]]], [[[[1.0], [1.0]]]]
    >>> ops.nn.conv2d_backprop_filter(row, (1, 2, 1, 1), grad, 1, "VALID").tolist()
    [[[[3.0]], [[6.0]]]]
    """
    x, grad = convert.matching(dtypes.FLOAT, input=input, out_backprop=out_backprop)
    shape = static.shape(filter_sizes, "filter_sizes")
    options = (strides, padding, explicit_paddings, data_format, dilations)
    return by_filter(x, grad, shape=shape, window=window_of(4, x.shape, shape, *options))


@op("Conv3D", dilations=_RAW_DILATIONS_3D)
def conv3d(
    input: TensorLike,
    filter: TensorLike,
    strides: SizesLike,
    padding: str,
    *,
    data_format: str = "NDHWC",
    dilations: SizesLike = 1,
) -> jax.Array:
    """The cross-correlation of a batch of volumes with a bank of filters.

    It is `conv2d` with a depth before the height, in `input` and in `filter`. `padding` is `SAME`
    or `VALID`, and `data_format` is `NDHWC` or `NCDHW`.

    >>> frames = np.float32([1, 2, 4]).reshape(1, 3, 1, 1, 1)
    >>> difference = np.float32([-1, 1]).reshape(2, 1, 1, 1, 1)
    >>> np.ravel(ops.nn.conv3d(frames, difference, 1, "VALID")).tolist()
    [1.0, 2.0]
    """
    x, weights = convert.matching(dtypes.FLOAT, input=input, filter=filter)
    options = (strides, padding, None, data_format, dilations)
    return convolve(x, weights, window=window_of(5, x.shape, weights.shape, *options))


@version("Conv3DBackpropInput", input_sizes=_shape_of("input", 5), **_RAW_FIRST_3D)
@op("Conv3DBackpropInputV2", dilations=_RAW_DILATIONS_3D)
def conv3d_backprop_input(
    input_sizes: SizesLike,
    filter: TensorLike,
    out_backprop: TensorLike,
    strides: SizesLike,
    padding: str,
    *,
    data_format: str = "NDHWC",
    dilations: SizesLike = 1,
) -> jax.Array:
    """The gradient of `conv3d` by its input, whose shape is `input_sizes`."""
    weights, grad = convert.matching(dtypes.FLOAT, filter=filter, out_backprop=out_backprop)
    shape = static.shape(input_sizes, "input_sizes")
    options = (strides, padding, None, data_format, dilations)
    return by_input(weights, grad, shape=shape, window=window_of(5, shape, weights.shape, *options))


@version("Conv3DBackpropFilter", filter_sizes=_shape_of("filter", 5), **_RAW_FIRST_3D)
@op("Conv3DBackpropFilterV2", dilations=_RAW_DILATIONS_3D)
def conv3d_backprop_filter(
    input: TensorLike,
    filter_sizes: SizesLike,
    out_backprop: TensorLike,
    strides: SizesLike,
    padding: str,
    *,
    data_format: str = "NDHWC",
    dilations: SizesLike = 1,
) -> jax.Array:
    """The gradient of `conv3d` by its filter, whose shape is `filter_sizes`."""
    x, grad = convert.matching(dtypes.FLOAT, input=input, out_backprop=out_backprop)
    shape = static.shape(filter_sizes, "filter_sizes")
    options = (strides, padding, None, data_format, dilations)
    return by_filter(x, grad, shape=shape, window=window_of(5, x.shape, shape, *options))


@op(
    "Conv",
    explicit_paddings=RAW_PADDINGS,
    dilations=raw.keyword("dilations", [], lambda sizes: sizes if np.size(sizes) else 1),
)
def conv(
    input: TensorLike,
    filter: TensorLike,
    strides: SizesLike,
    padding: str,
    *,
    explicit_paddings: SizesLike = (),
    data_format: str = "CHANNELS_LAST",
    dilations: SizesLike = 1,
    batch_dims: int = 1,
    groups: int = 1,
) -> jax.Array:
    """`conv2d` or `conv3d`, as the rank of `filter` says, with any number of batch axes.

    The first `batch_dims` axes of `input` count as one in `strides`, `dilations` and
    `explicit_paddings`. `data_format` is `CHANNELS_LAST` or `CHANNELS_FIRST`. The channels form
    `groups` groups, each as large as the filter's inputs.

    >>> clips = jnp.ones((7, 6, 4, 4, 1))
    >>> ops.nn.conv(clips, jnp.ones((2, 2, 1, 3)), 2, "SAME", batch_dims=2).shape
    (7, 6, 2, 2, 3)
    """
    x, weights = convert.matching(_FLOAT_OR_INT32, input=input, filter=filter)
    rank, count = weights.ndim, static.integer(batch_dims, "batch_dims", 0)
    if rank not in (4, 5):
        raise ValueError(f"filter must have rank 4 or 5, got shape {weights.shape}")
    batch = convert.tensor(x, "input", rank=count + rank - 1).shape[:count]
    shape, axes = (math.prod(batch), *x.shape[count:]), "DHW"[2 - rank :]
    formats = {"CHANNELS_LAST": f"N{axes}C", "CHANNELS_FIRST": f"NC{axes}"}
    data_format = formats[static.choice(data_format, "data_format", formats)]
    options = (strides, padding, explicit_paddings, data_format, dilations)
    window = window_of(rank, shape, weights.shape, *options)
    channels, inputs = shape[window.channel_axis], weights.shape[-2]
    if channels != static.integer(groups, "groups", 1) * inputs:
        raise ValueError(f"{groups} groups of {inputs} inputs do not make {channels} channels")
    y = convolve(x.reshape(shape), weights, window=window)
    return y.reshape(*batch, *y.shape[1:])


@op("FusedPadConv2D")
def fused_pad_conv2d(
    input: TensorLike,
    paddings: TensorLike,
    filter: TensorLike,
    mode: str,
    strides: SizesLike,
    padding: str,
) -> jax.Array:
    """`mirror_pad` of the height and width of NHWC images, and then `conv2d` without groups.

    As in TensorFlow, where strides of 3 or more leave rows or columns at the end unread, the
    windows move towards the middle. Those of `conv2d` do not.

    >>> row, weights = [[[[1.0], [2.0], [4.0]]]], np.ones((1, 2, 1, 1), "f")
    >>> paddings = [[0, 0], [0, 0], [1, 0], [0, 0]]  # The row becomes 2, 1, 2, 4.
    >>> ops.nn.fused_pad_conv2d(row, paddings, weights, "REFLECT", 1, "VALID").tolist()
    [[[[3.0], [3.0], [6.0]]]]
    """
    x, weights = convert.matching(dtypes.FLOAT, input=input, filter=filter)
    widths = widths_of(paddings, "paddings", 4)
    if any(widths[0] + widths[3]):
        raise ValueError(f"paddings must be 0 for the batch and the channels, got {widths}")
    x = mirror_pad(convert.tensor(x, "input", rank=4), widths, mode)
    return convolve(x, weights, window=centred_window(x.shape, weights.shape, strides, padding))


def window_of(
    rank: int,
    shape: Sizes,
    filter_shape: Sizes,
    strides: Any,
    padding: Any,
    explicit_paddings: Any,
    data_format: Any,
    dilations: Any,
) -> Window:
    """Checks a convolution's arguments."""
    if len(shape) != rank or len(filter_shape) != rank:
        raise ValueError(
            f"input and filter must have rank {rank}, got shapes {shape} and {filter_shape}"
        )
    axis = channel_axis_of(data_format, rank)
    channels, (inputs, outputs) = shape[axis], filter_shape[-2:]
    if inputs == 0 or channels % inputs:
        raise ValueError(f"the filter's {inputs} inputs must divide the {channels} channels")
    if channels and outputs % (groups := channels // inputs):
        raise ValueError(f"the {groups} groups must divide the filter's {outputs} outputs")
    options = dict(dilations=dilations, explicit_paddings=explicit_paddings, channel_axis=axis)
    return Window.of(shape, filter_shape[:-2], strides, padding, **options)


def centred_window(
    shape: Sizes, filter_shape: Sizes, strides: Any, padding: Any, dilations: Any = 1
) -> Window:
    """The window of TensorFlow's fused and quantized convolutions, which skip half of a surplus."""
    window = window_of(4, shape, filter_shape, strides, padding, None, "NHWC", dilations)
    if shape[3] != filter_shape[2]:
        raise ValueError(f"the filter must have {shape[3]} inputs, got shape {filter_shape}")
    is_valid = static.choice(padding, "padding", ("SAME", "VALID")) == "VALID"
    axes = zip(window.room, window.strides, strict=True)
    shifts = [max(room % stride - is_valid, 0) // 2 if room > 0 else 0 for room, stride in axes]
    moved = zip(window.pads, shifts, strict=True)
    return window._replace(pads=tuple((before - n, after) for (before, after), n in moved))


@kernel
def convolve(x: jax.Array, filter: jax.Array, *, window: Window) -> jax.Array:
    return window.channels_back(correlate(window.channels_last(x), filter, window))


@kernel
def by_input(filter: jax.Array, grad: jax.Array, *, shape: Sizes, window: Window) -> jax.Array:
    convert.require_shape(grad, "out_backprop", window.output_shape(shape, filter.shape[-1]))
    if grad.dtype in dtypes.FLOAT.dtypes:
        return transposed(lambda x: convolve(x, filter, window=window), shape, grad, filter)
    if 0 in (*shape, *grad.shape):
        return jnp.zeros_like(grad, shape=shape)
    groups = shape[window.channel_axis] // filter.shape[-2]
    return window.channels_back(
        correlate_backwards(window.channels_last(grad), filter, groups, window)
    )


@kernel
def by_filter(x: jax.Array, grad: jax.Array, *, shape: Sizes, window: Window) -> jax.Array:
    convert.require_shape(grad, "out_backprop", window.output_shape(x.shape, shape[-1]))
    return transposed(lambda filter: convolve(x, filter, window=window), shape, grad, x)
