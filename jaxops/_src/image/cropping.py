"""Cuts a window out of an image, or sets an image into a larger one. Each takes a batch too."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jaxops._src.base import convert, dtypes, indexing, static
from jaxops._src.base.convert import Tensor, TensorLike
from jaxops._src.base.declaration import kernel, op
from jaxops._src.image.resampling import image_or_batch


@op()
def crop_to_bounding_box(
    image: TensorLike,
    offset_height: TensorLike,
    offset_width: TensorLike,
    target_height: int,
    target_width: int,
) -> jax.Array:
    """The window of the target size whose top left corner is at the offsets.

    The offsets may be traced. A window that then sticks out is NaN, or 0 for integers.

    >>> ops.image.crop_to_bounding_box(np.arange(9).reshape(3, 3, 1), 1, 0, 2, 2)[..., 0]
    Array([[3, 4],
           [6, 7]], dtype=int32)
    """
    x, size = image_or_batch(image), target_size(target_height, target_width)
    if size[0] > x.shape[-3] or size[1] > x.shape[-2]:
        raise ValueError(f"the target size must fit an image of shape {x.shape}, got {size}")
    return _cropped(x, *_corner(offset_height, offset_width, size, x.shape[-3:-1]), size=size)


@op()
def pad_to_bounding_box(
    image: TensorLike,
    offset_height: TensorLike,
    offset_width: TensorLike,
    target_height: int,
    target_width: int,
) -> jax.Array:
    """Zeros of the target size, which hold the image with its top left corner at the offsets.

    The offsets may be traced. If the image then sticks out, the result is NaN, or 0 for integers.

    >>> ops.image.pad_to_bounding_box([[[7]]], 0, 1, 2, 3)[..., 0]
    Array([[0, 7, 0],
           [0, 0, 0]], dtype=int32)
    """
    x, size = image_or_batch(image), target_size(target_height, target_width)
    if size[0] < x.shape[-3] or size[1] < x.shape[-2]:
        raise ValueError(f"the target size must hold an image of shape {x.shape}, got {size}")
    return _padded(x, *_corner(offset_height, offset_width, x.shape[-3:-1], size), size=size)


@op()
def central_crop(image: TensorLike, central_fraction: float) -> jax.Array:
    """The middle of an image, with `central_fraction` of its height and of its width.

    Opposite margins are equal and are rounded down, so the result can be larger than that.

    >>> ops.image.central_crop(jnp.zeros((8, 10, 3)), 0.5).shape
    (4, 6, 3)
    """
    x, fraction = image_or_batch(image), static.real(central_fraction, "central_fraction")
    if not 0 < fraction <= 1:
        raise ValueError(f"central_fraction must be above 0 and at most 1, got {fraction}")
    height, width = (size - 2 * int((size - size * fraction) / 2) for size in x.shape[-3:-1])
    return _centered(x, size=(height, width))


@op()
def resize_with_crop_or_pad(image: TensorLike, target_height: int, target_width: int) -> jax.Array:
    """Brings each axis to its target size by cutting off both ends, or by adding zeros at both.

    No pixel is scaled. Of an odd number of rows or columns, the extra one is at the end.

    >>> ops.image.resize_with_crop_or_pad([[[1], [2], [3], [4], [5]]], 2, 2)[..., 0]
    Array([[2, 3],
           [0, 0]], dtype=int32)
    """
    return _centered(image_or_batch(image), size=target_size(target_height, target_width))


def target_size(height: Any, width: Any) -> tuple[int, int]:
    return static.integer(height, "target_height", 1), static.integer(width, "target_width", 1)


def _corner(
    top: Any, left: Any, inner: tuple[int, ...], outer: tuple[int, ...]
) -> tuple[int | Tensor, int | Tensor]:
    return (
        convert.bounded_integer(top, "offset_height", 0, outer[0] - inner[0]),
        convert.bounded_integer(left, "offset_width", 0, outer[1] - inner[1]),
    )


@kernel
def _cropped(images: jax.Array, top: Any, left: Any, *, size: tuple[int, int]) -> jax.Array:
    shape = _with_size(images, size)
    window = lax.dynamic_slice(images, _starts(images, top, left), shape)
    return _if_inside(window, top, left, shape, images.shape)


@kernel
def _padded(images: jax.Array, top: Any, left: Any, *, size: tuple[int, int]) -> jax.Array:
    zeros = jnp.zeros(_with_size(images, size), images.dtype)
    padded = lax.dynamic_update_slice(zeros, images, _starts(images, top, left))
    return _if_inside(padded, top, left, images.shape, zeros.shape)


@kernel
def _centered(images: jax.Array, *, size: tuple[int, int]) -> jax.Array:
    widths = [(0, 0, 0)] * images.ndim
    for axis, length in zip((-3, -2), size, strict=True):
        gained = length - images.shape[axis]
        before = int(gained / 2)
        widths[axis] = (before, gained - before, 0)
    return lax.pad(images, jnp.zeros((), images.dtype), widths)


def _with_size(images: jax.Array, size: tuple[int, int]) -> tuple[int, ...]:
    return (*images.shape[:-3], *size, images.shape[-1])


def _starts(images: jax.Array, top: Any, left: Any) -> list[jax.Array]:
    return [jnp.asarray(start, jnp.int32) for start in (0, top, left, 0)[-images.ndim :]]


def _if_inside(
    result: jax.Array, top: Any, left: Any, inner: tuple[int, ...], outer: tuple[int, ...]
) -> jax.Array:
    """XLA moves a window that sticks out back inside, which would hide the fault."""
    is_inside = indexing.in_range(top, outer[-3] - inner[-3] + 1)
    is_inside &= indexing.in_range(left, outer[-2] - inner[-2] + 1)
    return jnp.where(is_inside, result, result.dtype.type(dtypes.missing_value(result.dtype)))
