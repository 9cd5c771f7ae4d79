"""Draws the outlines of boxes on images."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxops._src.base import convert, dtypes, indexing, raw
from jaxops._src.base.convert import Tensor, TensorLike
from jaxops._src.base.declaration import kernel, op

_PALETTE = np.array(
    [
        [1, 1, 0, 1],
        [0, 0, 1, 1],
        [1, 0, 0, 1],
        [0, 1, 0, 1],
        [0.5, 0, 0.5, 1],
        [0.5, 0.5, 0, 1],
        [0.5, 0, 0, 1],
        [0, 0, 0.5, 1],
        [0, 1, 1, 1],
        [1, 0, 1, 1],
    ],
    np.float32,
)
_WHITE = np.ones((1, 1), np.float32)


@op("DrawBoundingBoxes", colors=raw.fixed(None))
def draw_bounding_boxes(
    images: TensorLike, boxes: TensorLike, colors: TensorLike | None = None
) -> jax.Array:
    """Draws outlines one pixel wide, in ten colours by turns, or in white on one channel.

    `images` has shape `(batch, height, width, channels)`, with 1, 3 or 4 channels, and `boxes` has
    shape `(batch, boxes, 4)`. A box is `[y1, x1, y2, x2]`, where 0 and 1 are the first and last
    pixels. Later boxes cover earlier ones. A side beyond the image is left out, and so is a box
    with its corners swapped or with a NaN. For `colors` of your own, see `draw_bounding_boxes_v2`.

    >>> ops.image.draw_bounding_boxes(jnp.zeros((1, 3, 4, 1)), [[[0, 0, 1, 0.7]]])[0, :, :, 0]
    Array([[1., 1., 1., 0.],
           [1., 0., 1., 0.],
           [1., 1., 1., 0.]], dtype=float32)
    """
    if colors is not None:
        return draw_bounding_boxes_v2(images, boxes, colors)
    x, boxes = _images_and_boxes(images, boxes)
    return _draw(x, boxes, _default_colors(x))


@op("DrawBoundingBoxesV2")
def draw_bounding_boxes_v2(images: TensorLike, boxes: TensorLike, colors: TensorLike) -> jax.Array:
    """`draw_bounding_boxes` with the rows of `colors` by turns, or its own if there are none.

    `colors` has at least as many columns as the images have channels. The gradient of a pixel goes
    to its colour if it was drawn, and otherwise to the image.
    """
    x, boxes = _images_and_boxes(images, boxes)
    colors = convert.tensor(colors, "colors", dtypes.FLOAT, rank=2, hint=np.float32)
    if colors.shape[1] < x.shape[3]:
        raise ValueError(f"colors must have {x.shape[3]} columns or more, got shape {colors.shape}")
    return _draw(x, boxes, colors if len(colors) else _default_colors(x))


def _images_and_boxes(images: Any, boxes: Any) -> tuple[Tensor, Tensor]:
    x = convert.tensor(images, "images", dtypes.FLOAT, rank=4)
    if x.shape[3] not in (1, 3, 4):
        raise ValueError(f"images must have 1, 3 or 4 channels, got shape {x.shape}")
    boxes = convert.tensor(boxes, "boxes", dtypes.FLOAT, hint=np.float32)
    convert.require_shape(boxes, "boxes", [x.shape[0], None, 4])
    return x, boxes


def _default_colors(images: Tensor) -> np.ndarray:
    return _WHITE if images.shape[3] == 1 else _PALETTE


@kernel
def _draw(images: jax.Array, boxes: jax.Array, colors: jax.Array) -> jax.Array:
    if images.size == 0:
        return images
    _, height, width, channels = images.shape
    last = np.array([[[height - 1, width - 1] * 2]], np.float32)
    top, left, bottom, right = jnp.unstack(jnp.trunc(boxes.astype(jnp.float32) * last), axis=2)
    is_drawn = (top <= bottom) & (left <= right)
    numbers = jnp.where(is_drawn, jnp.arange(boxes.shape[1], dtype=jnp.int32)[None], -1)
    in_rows = _last_box(numbers, (top, bottom), (left, right), height, width)
    in_columns = _last_box(numbers, (left, right), (top, bottom), width, height)
    number = jnp.maximum(in_rows, in_columns.mT)
    colors = colors[:, :channels].astype(dtypes.accumulator(colors.dtype))
    paint = indexing.read_clamped(colors, number % len(colors))
    return jnp.where(number[..., None] >= 0, paint.astype(images.dtype), images)


def _last_box(
    numbers: jax.Array,
    sides: tuple[jax.Array, jax.Array],
    ends: tuple[jax.Array, jax.Array],
    lines: int,
    length: int,
) -> jax.Array:
    """For each pixel of `lines` of `length`, the last box with one of its `sides` there, or -1."""
    place = np.arange(length, dtype=np.float32)[None, None]
    is_covered = (ends[0][..., None] <= place) & (place <= ends[1][..., None])
    strokes = jnp.where(is_covered, numbers[..., None], -1)
    line = jnp.clip(jnp.stack(sides), -1, lines).astype(jnp.int32)
    image = jnp.arange(numbers.shape[0], dtype=jnp.int32)[None, :, None]
    canvas = jnp.full((numbers.shape[0], lines, length), -1, jnp.int32)
    return indexing.max_at(canvas, (image, line), strokes[None])
