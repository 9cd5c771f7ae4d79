"""Bilinear resizing in fixed-point arithmetic."""

from __future__ import annotations

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxops._src.base import convert, dtypes, wide
from jaxops._src.base.convert import TensorLike
from jaxops._src.base.declaration import kernel, op, outputs
from jaxops._src.base.wide import Wide
from jaxops._src.image import resampling, resize
from jaxops._src.image.resampling import Grid, along, pixels_at
from jaxops._src.quantization import ranges

_RESIZABLE = dtypes.kind("uint8, int32 or float32", np.uint8, np.int32, np.float32)


@outputs
class QuantizedResize(NamedTuple):
    """Images, and the real values that the lowest and highest of their type stand for."""

    resized_images: jax.Array
    out_min: jax.Array
    out_max: jax.Array


@op("QuantizedResizeBilinear")
def quantized_resize_bilinear(
    images: TensorLike,
    size: TensorLike,
    min: TensorLike,
    max: TensorLike,
    *,
    align_corners: bool = False,
    half_pixel_centers: bool = False,
) -> QuantizedResize:
    """`resize_bilinear` of quantized images, which keep their type and their range.

    The weights have 7 bits for `uint8` and 30 for `int32`; `float32` is resized as it is. The
    integers are TensorFlow's: it rounds each pixel to `float32` first, and in the end adds half a
    step and rounds toward zero, so that a negative result is one too high. Like TensorFlow, it
    takes both options at once.

    >>> row = np.uint8([0, 255]).reshape(1, 1, 2, 1)
    >>> ops.image.quantized_resize_bilinear(row, [1, 4], 0, 1).resized_images.ravel()
    Array([  0, 128, 255, 255], dtype=uint8)
    """
    q = resampling.image_batch(convert.typed_tensor(images, "images", _RESIZABLE), _RESIZABLE)
    ends = ranges.ordered_range_ends(q, None, min=min, max=max)
    return _resize(q, *ends, grid=resampling.grid_of(size, align_corners, half_pixel_centers))


@kernel
def _resize(q: jax.Array, low: jax.Array, high: jax.Array, *, grid: Grid) -> QuantizedResize:
    if q.dtype == np.float32:
        q = resize.bilinear(q, grid=grid)
    elif q.shape[1:3] != grid.size:
        q = _in_fixed_point(q.astype(jnp.float32).astype(q.dtype), grid)
    return QuantizedResize(q, *ranges.prepared(low, high))


def _in_fixed_point(q: jax.Array, grid: Grid) -> jax.Array:
    bits = 7 if q.dtype == np.uint8 else 30
    rows, columns = (resize.neighbors(grid, q.shape[axis], axis) for axis in (1, 2))

    def weight(fraction: np.ndarray, axis: int) -> Wide:
        integers = along((fraction * 2**bits).astype(np.uint32), axis)
        return wide.widened(jnp.broadcast_to(integers, (q.shape[0], *grid.size, q.shape[3])))

    def across(row: np.ndarray) -> Wide:
        sides = columns.before, columns.after
        left, right = (wide.widened(pixels_at(pixels_at(q, row, 1), side, 2)) for side in sides)
        return (left << bits) + (right - left) * weight(columns.fraction, 2)

    top, bottom = across(rows.before), across(rows.after)
    total = top + _shifted_toward_zero(bottom - top, bits) * weight(rows.fraction, 1)
    return _shifted_toward_zero(total + wide.constant(2 ** (bits - 1)), bits).low.astype(q.dtype)


def _shifted_toward_zero(a: Wide, bits: int) -> Wide:
    negative = wide.is_negative(a)
    return wide.negated_if(negative, wide.negated_if(negative, a) >> bits)
