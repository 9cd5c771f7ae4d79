"""Cuts boxes out of images and resizes them to one size."""

from __future__ import annotations

import math
from typing import Any

import jax
import numpy as np
from jax.typing import DTypeLike

from jaxops._src.base import convert, dtypes, static
from jaxops._src.base.checks import require, require_in_range
from jaxops._src.base.convert import Tensor, TensorLike
from jaxops._src.base.declaration import op
from jaxops._src.image import box_sampling
from jaxops._src.image.resampling import height_and_width

_METHODS = ("bilinear", "nearest")


@op("CropAndResize")
def crop_and_resize(
    image: TensorLike,
    boxes: TensorLike,
    box_ind: TensorLike,
    crop_size: TensorLike,
    *,
    method: str = "bilinear",
    extrapolation_value: TensorLike = 0,
) -> jax.Array:
    """Samples a grid of `crop_size` in each box, from corner to corner.

    `image` has shape `(batch, height, width, channels)` and any real type. Box `i` is
    `[y1, x1, y2, x2]` in `image[box_ind[i]]`, where 0 and 1 are the centres of the first and last
    pixels; one with its corners swapped is flipped. The result is `float32`, of shape
    `(boxes, *crop_size, channels)`, with `extrapolation_value` outside the image.

    `method` is `bilinear` or `nearest`. As in TensorFlow, the boxes get the bilinear gradient with
    either, and a sample has no slope along an axis on which it hits a pixel exactly.

    >>> image = jnp.arange(9).reshape(1, 3, 3, 1)
    >>> ops.image.crop_and_resize(image, [[0, 0.25, 1, 1.5]], [0], [2, 2])[0, :, :, 0]
    Array([[0.5, 0. ],
           [6.5, 0. ]], dtype=float32)
    """
    image = convert.tensor(image, "image", dtypes.REAL, rank=4)
    return box_sampling.crops(
        image,
        *_boxes_in(image.shape, boxes, box_ind),
        convert.scalar(extrapolation_value, "extrapolation_value", dtypes.REAL, hint=np.float32),
        size=height_and_width(crop_size, "crop_size"),
        method=static.choice(method, "method", _METHODS),
    )


@op("CropAndResizeGradImage", dtype="T")
def crop_and_resize_grad_image(
    grads: TensorLike,
    boxes: TensorLike,
    box_ind: TensorLike,
    image_size: TensorLike,
    dtype: DTypeLike = np.float32,
    *,
    method: str = "bilinear",
) -> jax.Array:
    """The gradient of `crop_and_resize` by its image, whose shape is `image_size`.

    `grads` has the shape of the crops. The sums are made in `float32`.
    """
    shape = static.shape(image_size, "image_size")
    if len(shape) != 4:
        raise ValueError(f"image_size must have 4 entries, got {shape}")
    boxes, box_ind = _boxes_in(shape, boxes, box_ind)
    return box_sampling.gradient_by_image(
        _crop_gradients(grads, boxes.shape[0], shape[3]),
        boxes,
        box_ind,
        shape=shape,
        dtype=dtypes.on_device(static.dtype(dtype, "dtype", dtypes.FLOAT)),
        method=static.choice(method, "method", _METHODS),
    )


@op("CropAndResizeGradBoxes")
def crop_and_resize_grad_boxes(
    grads: TensorLike,
    image: TensorLike,
    boxes: TensorLike,
    box_ind: TensorLike,
    *,
    method: str = "bilinear",
) -> jax.Array:
    """The gradient of `crop_and_resize` by its boxes, as `float32`.

    `grads` has the shape of the crops, and `method` must be `bilinear`.
    """
    static.choice(method, "method", ["bilinear"])
    image = convert.tensor(image, "image", dtypes.REAL, rank=4)
    boxes, box_ind = _boxes_in(image.shape, boxes, box_ind)
    grads = _crop_gradients(grads, boxes.shape[0], image.shape[3])
    return box_sampling.gradient_by_boxes(grads, image, boxes, box_ind)


def _boxes_in(shape: tuple[int, ...], boxes: Any, box_ind: Any) -> tuple[Tensor, Tensor]:
    if 0 in shape[1:3]:
        raise ValueError(f"the image must have rows and columns, got shape {shape}")
    static.shape([math.prod(shape[:3])], "the number of pixels")
    boxes = convert.tensor(boxes, "boxes", dtypes.FLOAT, hint=np.float32)
    box_ind = convert.tensor(box_ind, "box_ind", dtypes.INDEX, rank=1)
    if boxes.size == box_ind.size == 0:
        boxes = boxes.reshape(0, 4)
    convert.require_shape(boxes, "boxes", [box_ind.size, 4])
    require(lambda boxes: abs(boxes) < np.inf, "boxes must be finite, got {}", boxes)
    require_in_range("box_ind", box_ind, shape[0])
    return boxes, box_ind


def _crop_gradients(grads: Any, count: int, channels: int) -> Tensor:
    grads = convert.tensor(grads, "grads", dtypes.FLOAT, rank=4, hint=np.float32)
    convert.require_shape(grads, "grads", [count, None, None, channels])
    if 0 in grads.shape[1:3]:
        raise ValueError(f"grads must have rows and columns, got shape {grads.shape}")
    return grads
