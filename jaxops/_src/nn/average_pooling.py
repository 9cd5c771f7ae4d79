"""The mean of each window, and its gradient."""

from __future__ import annotations

import functools
from typing import Any

import jax
import numpy as np
from jax import lax

from jaxops._src.base import convert, dtypes, static
from jaxops._src.base.chunks import on_cpu_if
from jaxops._src.base.convert import TensorLike
from jaxops._src.base.declaration import kernel, op
from jaxops._src.nn.transposition import transposed
from jaxops._src.nn.window import Sizes, SizesLike, Window, channel_axis_of


@op("AvgPool")
def avg_pool(
    value: TensorLike,
    ksize: SizesLike,
    strides: SizesLike,
    padding: str,
    *,
    data_format: str = "NHWC",
) -> jax.Array:
    """The mean of each window in a batch of images. Padding does not count.

    `ksize` is the window's size, given like `strides`. `padding` is `SAME` or `VALID`. See
    `conv2d` for these and for `data_format`.

    >>> ops.nn.avg_pool(jnp.array([1.0, 2.0, 6.0]).reshape(1, 1, 3, 1), 2, 2, "SAME").ravel()
    Array([1.5, 6. ], dtype=float32)
    """
    x = convert.tensor(value, "value", dtypes.FLOAT, rank=4)
    axis = channel_axis_of(data_format, 4)
    return _mean(x, window=Window.of_pool(x.shape, ksize, strides, padding, axis))


@op("AvgPool3D")
def avg_pool3d(
    input: TensorLike,
    ksize: SizesLike,
    strides: SizesLike,
    padding: str,
    *,
    data_format: str = "NDHWC",
) -> jax.Array:
    """The mean of each window in a batch of volumes, as `avg_pool` is for images.

    >>> volume = np.arange(8, dtype="f").reshape(1, 2, 2, 2, 1)
    >>> ops.nn.avg_pool3d(volume, 2, 2, "VALID").tolist()
    [[[[[3.5]]]]]
    """
    x = convert.tensor(input, "input", dtypes.FLOAT, rank=5)
    axis = channel_axis_of(data_format, 5)
    return _mean(x, window=Window.of_pool(x.shape, ksize, strides, padding, axis))


@op("AvgPoolGrad")
def avg_pool_grad(
    orig_input_shape: SizesLike,
    grad: TensorLike,
    ksize: SizesLike,
    strides: SizesLike,
    padding: str,
    *,
    data_format: str = "NHWC",
) -> jax.Array:
    """The gradient of `avg_pool` by its input, given `grad`, the gradient by its result.

    >>> ops.nn.avg_pool_grad((1, 1, 3, 1), [[[[1.0], [1.0]]]], (1, 1, 2, 1), 1, "VALID").tolist()
    [[[[0.5], [1.0], [0.5]]]]
    """
    return _checked_gradient(4, orig_input_shape, grad, ksize, strides, padding, data_format)


@op("AvgPool3DGrad")
def avg_pool3d_grad(
    orig_input_shape: SizesLike,
    grad: TensorLike,
    ksize: SizesLike,
    strides: SizesLike,
    padding: str,
    *,
    data_format: str = "NDHWC",
) -> jax.Array:
    """The gradient of `avg_pool3d` by its input, given `grad`, the gradient by its result.

    >>> ops.nn.avg_pool3d_grad((1, 2, 1, 1, 1), [[[[[1.0]]]]], 2, 2, "SAME").tolist()
    [[[[[0.5]]], [[[0.5]]]]]
    """
    return _checked_gradient(5, orig_input_shape, grad, ksize, strides, padding, data_format)


def sums_and_counts(x: jax.Array, window: Window) -> tuple[jax.Array, np.ndarray]:
    """Each window's sum, and how many of its taps are not in the padding."""
    overlaps = np.greater(window.size, window.strides).any() and 0 not in window.output
    sums = on_cpu_if(
        window.is_small(),
        cpu=lambda: (_overlapping_sums if overlaps else _sums)(x, window),
        plain=lambda: window.reduced(x, 0, lax.add),
    )
    axes = zip(window.starts(), window.size, window.extent, strict=True)
    lengths = [np.minimum(start + size, n) - np.maximum(start, 0) for start, size, n in axes]
    return sums, functools.reduce(np.multiply.outer, lengths).astype(x.dtype)[None, ..., None]


def _sums(x: jax.Array, window: Window) -> jax.Array:
    return window.fold(lambda total, _, tap: total + tap, 0, (x, 0))


_overlapping_sums = jax.custom_jvp(_sums, nondiff_argnums=(1,))


@_overlapping_sums.defjvp
def _overlapping_sums_jvp(
    window: Window, primals: Any, tangents: Any
) -> tuple[jax.Array, jax.Array]:
    """Reverse mode then sums slices of one array, where it would pad an array for each tap."""
    sums = _overlapping_sums(*primals, window)
    transpose = jax.linear_transpose(lambda grad: _sums(*window.mirrored(grad)), sums)
    return sums, transpose(*tangents)[0]


def _checked_gradient(
    rank: int, shape: Any, grad: Any, ksize: Any, strides: Any, padding: Any, data_format: Any
) -> jax.Array:
    shape = static.shape(shape, "orig_input_shape")
    if len(shape) != rank:
        raise ValueError(f"orig_input_shape must have {rank} entries, got {shape}")
    window = Window.of_pool(shape, ksize, strides, padding, channel_axis_of(data_format, rank))
    grad = convert.tensor(grad, "grad", dtypes.FLOAT)
    convert.require_shape(grad, "grad", window.output_shape(shape))
    return _gradient(grad, shape=shape, window=window)


@kernel
def _mean(x: jax.Array, *, window: Window) -> jax.Array:
    values = window.channels_last(x).astype(dtypes.accumulator(x.dtype))
    sums, counts = sums_and_counts(values, window)
    return window.channels_back((sums / counts).astype(x.dtype))


@kernel
def _gradient(grad: jax.Array, *, shape: Sizes, window: Window) -> jax.Array:
    return transposed(lambda x: _mean(x, window=window), shape, grad)
