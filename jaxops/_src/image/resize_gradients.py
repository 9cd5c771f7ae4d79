"""The gradients of the resizes by their images, as ops of their own."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxops._src.base import convert, dtypes
from jaxops._src.base.convert import Tensor, TensorLike
from jaxops._src.base.declaration import kernel, op
from jaxops._src.image import resampling
from jaxops._src.image.resampling import Grid
from jaxops._src.image.resize import bicubic, bilinear, exclusive_grid, nearest
from jaxops._src.image.scaling import Filter, scaled, scaling_arguments
from jaxops._src.nn.transposition import transposed


@op("ResizeBilinearGrad")
def resize_bilinear_grad(
    grads: TensorLike,
    original_image: TensorLike,
    *,
    align_corners: bool = False,
    half_pixel_centers: bool = False,
) -> jax.Array:
    """The gradient of `resize_bilinear` by its images, given `grads`, the gradient by its result.

    Only the shape and the type of `original_image` matter, and the result has both.

    >>> ops.image.resize_bilinear_grad(jnp.ones((1, 1, 4, 1)), jnp.zeros((1, 1, 2, 1))).ravel()
    Array([1.5, 2.5], dtype=float32)
    """
    dy, x = _operands(grads, original_image)
    grid = exclusive_grid(dy.shape[1:3], align_corners, half_pixel_centers)
    return _gradient(dy, resize=bilinear, grid=grid, shape=x.shape, dtype=x.dtype)


@op("ResizeBicubicGrad")
def resize_bicubic_grad(
    grads: TensorLike,
    original_image: TensorLike,
    *,
    align_corners: bool = False,
    half_pixel_centers: bool = False,
) -> jax.Array:
    """`resize_bilinear_grad` for `resize_bicubic`."""
    dy, x = _operands(grads, original_image)
    grid = exclusive_grid(dy.shape[1:3], align_corners, half_pixel_centers)
    return _gradient(dy, resize=bicubic, grid=grid, shape=x.shape, dtype=x.dtype)


@op("ResizeNearestNeighborGrad")
def resize_nearest_neighbor_grad(
    grads: TensorLike,
    size: TensorLike,
    *,
    align_corners: bool = False,
    half_pixel_centers: bool = False,
) -> jax.Array:
    """The gradient of `resize_nearest_neighbor` by its images, whose height and width are `size`.

    Each pixel gets the sum of the floats in `grads` at the places to which it was copied.
    """
    dy = resampling.image_batch(grads, dtypes.FLOAT, "grads")
    shape = (dy.shape[0], *resampling.height_and_width(size, "size"), dy.shape[3])
    grid = exclusive_grid(dy.shape[1:3], align_corners, half_pixel_centers)
    return _gradient(dy, resize=nearest, grid=grid, shape=shape, dtype=dy.dtype)


@op("ScaleAndTranslateGrad")
def scale_and_translate_grad(
    grads: TensorLike,
    original_image: TensorLike,
    scale: TensorLike,
    translation: TensorLike,
    *,
    kernel_type: str = "lanczos3",
    antialias: bool = True,
) -> jax.Array:
    """`resize_bilinear_grad` for `scale_and_translate`."""
    dy, x = _operands(grads, original_image)
    arrays, options = scaling_arguments(scale, translation, kernel_type, antialias)
    return _scaling_gradient(dy, *arrays, shape=x.shape, dtype=x.dtype, **options)


def _operands(grads: Any, original_image: Any) -> tuple[Tensor, Tensor]:
    dy = resampling.image_batch(grads, dtypes.FLOAT, "grads")
    x = resampling.image_batch(original_image, dtypes.FLOAT, "original_image")
    convert.require_shape(dy, "grads", (x.shape[0], None, None, x.shape[3]))
    return dy, x


@kernel
def _gradient(
    grads: jax.Array,
    *,
    resize: Callable[..., jax.Array],
    grid: Grid,
    shape: tuple[int, ...],
    dtype: np.dtype,
) -> jax.Array:
    grads = grads.astype(dtypes.accumulator(grads.dtype))
    return transposed(lambda x: resize(x, grid=grid).astype(x.dtype), shape, grads).astype(dtype)


@kernel
def _scaling_gradient(
    grads: jax.Array,
    scale: jax.Array,
    translation: jax.Array,
    *,
    shape: tuple[int, ...],
    dtype: np.dtype,
    filter: Filter,
    antialias: bool,
) -> jax.Array:
    def forward(x: jax.Array) -> jax.Array:
        size = grads.shape[1:3]
        return scaled(x, scale, translation, size=size, filter=filter, antialias=antialias)

    return transposed(forward, shape, grads.astype(jnp.float32), scale, translation).astype(dtype)
