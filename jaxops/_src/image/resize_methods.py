"""Resizes as `tf.image.resize` does, which picks one of the resize ops by the name of a method."""

from __future__ import annotations

import dataclasses
from typing import Any

import jax
import numpy as np

from jaxops._src.base import dtypes, static
from jaxops._src.base.convert import Tensor, TensorLike
from jaxops._src.base.declaration import kernel, op
from jaxops._src.image.cropping import pad_to_bounding_box, target_size
from jaxops._src.image.resampling import height_and_width, image_or_batch
from jaxops._src.image.resize import (
    resize_area,
    resize_bicubic,
    resize_bilinear,
    resize_nearest_neighbor,
)
from jaxops._src.image.scaling import scale_and_translate


@dataclasses.dataclass(frozen=True)
class ResizeMethod:
    """TensorFlow's names for the strings that `resize` takes as its `method`.

    >>> ops.image.ResizeMethod.NEAREST_NEIGHBOR
    'nearest'
    """

    BILINEAR: str = "bilinear"
    NEAREST_NEIGHBOR: str = "nearest"
    BICUBIC: str = "bicubic"
    AREA: str = "area"
    LANCZOS3: str = "lanczos3"
    LANCZOS5: str = "lanczos5"
    GAUSSIAN: str = "gaussian"
    MITCHELLCUBIC: str = "mitchellcubic"


_METHODS = dataclasses.astuple(ResizeMethod())
_KERNEL_TYPES = {"bilinear": "triangle", "bicubic": "keyscubic"}


@op()
def resize(
    images: TensorLike,
    size: TensorLike,
    method: str = ResizeMethod.BILINEAR,
    preserve_aspect_ratio: bool = False,
    antialias: bool = False,
) -> jax.Array:
    """Resizes an image, or a batch of images, to `size`, a height and a width.

    The result is `float32` on the scale of the input, so `uint8` gives floats from 0 to 255. Only
    `nearest` keeps the type.

    Args:
        images: Of shape `(height, width, channels)` or `(batch, height, width, channels)`.
        size: The new height and width, which are static.
        method: `bilinear`, `nearest`, `bicubic`, `area`, `lanczos3`, `lanczos5`, `gaussian` or
            `mitchellcubic`. The cubic and Lanczos kernels can overshoot the input's range.
        preserve_aspect_ratio: Whether to take the largest size within `size` that does not
            stretch the image.
        antialias: Whether the kernel widens as the image shrinks, so that every pixel counts.
            `area` always does so, and `nearest` has no kernel.

    >>> ops.image.resize(np.uint8([[[0], [100]]]), [1, 4]).ravel()
    Array([  0.,  25.,  75., 100.], dtype=float32)
    >>> ops.image.resize(jnp.zeros((30, 40, 3)), [8, 8], preserve_aspect_ratio=True).shape
    (6, 8, 3)
    """
    x, options = _arguments(images, "images", method, antialias)
    size = height_and_width(size, "size")
    if static.flag(preserve_aspect_ratio, "preserve_aspect_ratio"):
        old = _in_float32(x.shape[-3:-1])
        size = _whole_size(np.rint(old * (_in_float32(size) / old).min()), x)
    return _resized(x, size=size, **options)


@op()
def resize_with_pad(
    image: TensorLike,
    target_height: int,
    target_width: int,
    method: str = ResizeMethod.BILINEAR,
    antialias: bool = False,
) -> jax.Array:
    """Resizes an image without stretching it, and centres it on zeros of the target size.

    Shapes, types and options are those of `resize`.

    >>> ops.image.resize_with_pad(np.uint8([[[5], [5]]]), 4, 4)[:, 0, 0]
    Array([0., 5., 5., 0.], dtype=float32)
    """
    x, options = _arguments(image, "image", method, antialias)
    target = target_size(target_height, target_width)
    old, room = _in_float32(x.shape[-3:-1]), _in_float32(target)
    new = old / (old / room).max()
    top, left = (int(margin) for margin in (room - new) / 2)
    resized = _resized(x, size=_whole_size(np.floor(new), x), **options)
    return pad_to_bounding_box(resized, top, left, *target)


def _arguments(value: Any, name: str, method: Any, antialias: Any) -> tuple[Tensor, dict[str, Any]]:
    method = static.choice(method, "method", _METHODS)
    images = image_or_batch(value, dtypes.ORDERED if method == "nearest" else dtypes.REAL, name)
    return images, dict(method=method, antialias=static.flag(antialias, "antialias"))


def _in_float32(size: tuple[int, ...]) -> np.ndarray:
    """TensorFlow works sizes out in `float32`, and exact arithmetic would round some otherwise."""
    return np.array(size, np.float32)


def _whole_size(size: np.ndarray, images: Tensor) -> tuple[int, int]:
    height, width = map(int, size)
    if not (height and width):
        raise ValueError(f"an image of shape {images.shape} would shrink to {height} x {width}")
    return height, width


@kernel
def _resized(
    images: jax.Array, *, size: tuple[int, int], method: str, antialias: bool
) -> jax.Array:
    if images.ndim == 3:
        return _resized(images[None], size=size, method=method, antialias=antialias)[0]
    if method == "area":
        return resize_area(images, size)
    if method == "nearest":
        return resize_nearest_neighbor(images, size, half_pixel_centers=True)
    if method == "bilinear" and not antialias:
        return resize_bilinear(images, size, half_pixel_centers=True)
    if method == "bicubic" and not antialias:
        return resize_bicubic(images, size, half_pixel_centers=True)
    scale = _in_float32(size) / _in_float32(images.shape[1:3])
    kernel_type = _KERNEL_TYPES.get(method, method)
    return scale_and_translate(
        images, size, scale, [0, 0], kernel_type=kernel_type, antialias=antialias
    )
