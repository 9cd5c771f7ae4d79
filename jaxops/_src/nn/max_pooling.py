"""The maximum of each window."""

from __future__ import annotations

from typing import Any, NamedTuple

import jax
import numpy as np
from jax.typing import DTypeLike

from jaxops._src.base import convert, dtypes, ieee, raw, static, symbolic
from jaxops._src.base.convert import TensorLike
from jaxops._src.base.declaration import kernel, op, outputs, version
from jaxops._src.nn import maxima
from jaxops._src.nn.window import RAW_PADDINGS, Sizes, SizesLike, Window, channel_axis_of


@outputs
class MaxPoolWithArgmax(NamedTuple):
    """Each window's maximum, and its flat index in the input."""

    output: jax.Array
    argmax: jax.Array


@version("MaxPool", explicit_paddings=RAW_PADDINGS)
@op("MaxPoolV2", explicit_paddings=raw.fixed(None))
def max_pool(
    input: TensorLike,
    ksize: SizesLike,
    strides: SizesLike,
    padding: str,
    *,
    explicit_paddings: SizesLike = (),
    data_format: str = "NHWC",
) -> jax.Array:
    """The largest value of each window in a batch of images. Padding does not count.

    `ksize` is the window's size, given like `strides`; see `conv2d` for the other arguments. A
    window may instead cover only channels, which it must then divide, with a stride of its size.

    Of equal values, the first gets the gradient. As in TensorFlow, a NaN is passed over, and no
    result is below the lowest finite number.

    >>> ops.nn.max_pool(jnp.array([1, 5, 2]).reshape(1, 1, 3, 1), 2, 2, "SAME").ravel()
    Array([5, 2], dtype=int32)
    """
    x = convert.tensor(input, "input", dtypes.REAL, rank=4)
    axis = unpooled_axis(x.shape, ksize, strides, channel_axis_of(data_format, 4))
    window = Window.of_pool(x.shape, ksize, strides, padding, axis, explicit_paddings)
    return pooled_images(x, window=window)


@op("MaxPool3D")
def max_pool3d(
    input: TensorLike,
    ksize: SizesLike,
    strides: SizesLike,
    padding: str,
    *,
    data_format: str = "NDHWC",
) -> jax.Array:
    """The largest value of each window in a batch of volumes. Padding and NaN do not count.

    The arguments are like those of `max_pool`. As in TensorFlow, and unlike in `max_pool`, every
    value within 1e-5 of a window's maximum gets the whole of its gradient.

    >>> frames = np.float32([1, np.nan, 3, 2]).reshape(1, 4, 1, 1, 1)
    >>> np.ravel(ops.nn.max_pool3d(frames, 2, 2, "SAME")).tolist()
    [1.0, 3.0]
    """
    x = convert.tensor(input, "input", dtypes.FLOAT, rank=5)
    axis = channel_axis_of(data_format, 5)
    return _pooled_volumes(x, window=Window.of_pool(x.shape, ksize, strides, padding, axis))


@op("MaxPoolWithArgmax", dtype="Targmax")
def max_pool_with_argmax(
    input: TensorLike,
    ksize: SizesLike,
    strides: SizesLike,
    padding: str,
    *,
    dtype: DTypeLike = np.int64,
    include_batch_in_index: bool = False,
) -> MaxPoolWithArgmax:
    """The largest value of each window in NHWC images, and where it first occurs.

    An index, of `dtype`, counts the elements of one flattened image, or of the flattened batch
    with `include_batch_in_index`. As in TensorFlow, a NaN counts only as a window's first value.

    >>> ops.nn.max_pool_with_argmax(jnp.array([1, 5, 5]).reshape(1, 1, 3, 1), 3, 3, "SAME").argmax
    Array([[[[1]]]], dtype=int32)
    """
    x = convert.tensor(input, "input", dtypes.REAL, rank=4)
    dtype = dtypes.on_device(static.dtype(dtype, "dtype", dtypes.INDEX))
    with_batch = static.flag(include_batch_in_index, "include_batch_in_index")
    if symbolic.known(x.size) > np.iinfo(dtype).max:
        raise ValueError(f"the indices of an input of shape {x.shape} do not fit {dtype}")
    window = Window.of_pool(x.shape, ksize, strides, padding)
    return _with_argmax(x, window=window, dtype=dtype, with_batch=with_batch)


def unpooled_axis(shape: Sizes, ksize: Any, strides: Any, channel_axis: int) -> int:
    """The channels' axis, or where the window covers channels, one that can stand in for it."""
    sizes, steps = static.integers(ksize, "ksize", 1), static.integers(strides, "strides", 1)
    if len(sizes) != len(shape) or (depth := sizes[channel_axis]) == 1:
        return channel_axis
    if np.prod(sizes) != depth or steps != sizes or shape[channel_axis] % depth:
        raise ValueError(
            f"a window of channels must divide the {shape[channel_axis]} channels, cover nothing "
            f"else and equal the strides, got ksize {sizes} and strides {steps}"
        )
    return 2


@kernel
def pooled_images(x: jax.Array, *, window: Window) -> jax.Array:
    x = window.channels_last(x)
    first = maxima.taken(x, maxima.first_largest(x, window))
    largest = maxima.largest(x, window, maxima.lowest(x.dtype))
    return window.channels_back(ieee.straight_through(first, largest))


@kernel
def _pooled_volumes(x: jax.Array, *, window: Window) -> jax.Array:
    x = window.channels_last(x)
    largest = maxima.largest(x, window, -np.inf)
    ties = maxima.sum_of_ties(x, x, largest, window)
    return window.channels_back(ieee.straight_through(ties, largest))


@kernel
def _with_argmax(
    x: jax.Array, *, window: Window, dtype: np.dtype, with_batch: bool
) -> MaxPoolWithArgmax:
    positions = maxima.first_largest(x, window)
    indices = maxima.in_image(positions)
    indices = maxima.in_batch(indices, x.shape) if with_batch else indices
    return MaxPoolWithArgmax(maxima.taken(x, positions), indices.astype(dtype))
