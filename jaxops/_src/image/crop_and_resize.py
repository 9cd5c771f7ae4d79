"""Cuts boxes out of images and resizes them to one size."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike

from jaxops._src.base import convert, dtypes, ieee, indexing, static
from jaxops._src.base.checks import require, require_in_range
from jaxops._src.base.convert import Tensor, TensorLike
from jaxops._src.base.declaration import kernel, op
from jaxops._src.base.varying import varying_like, varying_together
from jaxops._src.image.resampling import height_and_width
from jaxops._src.image.resize import interpolated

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
    return _crop_and_resize(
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

    `grads` has the shape of the crops. The sums are made in `float32` or wider.
    """
    shape = static.shape(image_size, "image_size")
    if len(shape) != 4:
        raise ValueError(f"image_size must have 4 entries, got {shape}")
    boxes, box_ind = _boxes_in(shape, boxes, box_ind)
    return _gradient_by_image(
        _crop_gradients(grads, len(boxes), shape[3]),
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
    grads = _crop_gradients(grads, len(boxes), image.shape[3])
    return _gradient_by_boxes(grads, image, boxes, box_ind)


def _boxes_in(shape: tuple[int, ...], boxes: Any, box_ind: Any) -> tuple[Tensor, Tensor]:
    if 0 in shape[1:3]:
        raise ValueError(f"the image must have rows and columns, got shape {shape}")
    boxes = convert.tensor(boxes, "boxes", dtypes.FLOAT, hint=np.float32)
    box_ind = convert.tensor(box_ind, "box_ind", dtypes.INDEX, rank=1)
    if boxes.size == box_ind.size == 0:
        boxes = boxes.reshape(0, 4)
    convert.require_shape(boxes, "boxes", [len(box_ind), 4])
    require(lambda boxes: abs(boxes) < np.inf, "boxes must be finite, got {}", boxes)
    require_in_range("box_ind", box_ind, shape[0])
    return boxes, box_ind


def _crop_gradients(grads: Any, count: int, channels: int) -> Tensor:
    grads = convert.tensor(grads, "grads", dtypes.FLOAT, rank=4, hint=np.float32)
    convert.require_shape(grads, "grads", [count, None, None, channels])
    if 0 in grads.shape[1:3]:
        raise ValueError(f"grads must have rows and columns, got shape {grads.shape}")
    return grads


@kernel
def _crop_and_resize(
    image: jax.Array,
    boxes: jax.Array,
    box_ind: jax.Array,
    fill: jax.Array,
    *,
    size: tuple[int, int],
    method: str,
) -> jax.Array:
    image, boxes, fill = (x.astype(jnp.float32) for x in (image, boxes, fill))
    return _crops(*varying_together(image, boxes, box_ind, fill), size, method)


@kernel
def _gradient_by_image(
    grads: jax.Array,
    boxes: jax.Array,
    box_ind: jax.Array,
    *,
    shape: tuple[int, ...],
    dtype: np.dtype,
    method: str,
) -> jax.Array:
    grads, boxes, box_ind = varying_together(grads.astype(jnp.float32), boxes, box_ind)
    positions = _positions(boxes.astype(jnp.float32), shape, grads.shape[1:3])
    image = varying_like(jnp.zeros(shape, jnp.float32), grads)
    _, backward = jax.vjp(lambda image: _sampled(image, box_ind, *positions, 0.0, method), image)
    return backward(grads)[0].astype(dtype)


@kernel
def _gradient_by_boxes(
    grads: jax.Array, image: jax.Array, boxes: jax.Array, box_ind: jax.Array
) -> jax.Array:
    grads, image, boxes = (x.astype(jnp.float32) for x in (grads, image, boxes))
    grads, image, boxes, box_ind = varying_together(grads, image, boxes, box_ind)
    _, backward = jax.vjp(functools.partial(_moved_by, image, box_ind, grads.shape[1:3]), boxes)
    return jnp.where(_is_valid(image, boxes, box_ind)[:, None], backward(grads)[0], jnp.nan)


@functools.partial(jax.custom_jvp, nondiff_argnums=(4, 5))
def _crops(
    image: jax.Array,
    boxes: jax.Array,
    box_ind: jax.Array,
    fill: jax.Array,
    size: tuple[int, int],
    method: str,
) -> jax.Array:
    crops = _sampled(image, box_ind, *_positions(boxes, image.shape, size), fill, method)
    return jnp.where(_is_valid(image, boxes, box_ind)[:, None, None, None], crops, jnp.nan)


@_crops.defjvp
def _crops_jvp(
    size: tuple[int, int], method: str, primals: Any, tangents: Any
) -> tuple[jax.Array, jax.Array]:
    (image, boxes, box_ind, fill), (d_image, d_boxes, _, d_fill) = primals, tangents
    y, x = _positions(boxes, image.shape, size)
    _, by_values = jax.jvp(
        lambda image, fill: _sampled(image, box_ind, y, x, fill, method),
        (image, fill),
        (d_image, d_fill),
    )
    _, by_boxes = jax.jvp(functools.partial(_moved_by, image, box_ind, size), (boxes,), (d_boxes,))
    return _crops(*primals, size, method), by_values + by_boxes


def _moved_by(image: jax.Array, box_ind: jax.Array, size: Any, boxes: jax.Array) -> jax.Array:
    """The crops whose slope is the gradient by the boxes.

    TensorFlow rounds the spacing differently there, which decides what hits a pixel exactly.
    """
    positions = _positions(boxes, image.shape, size, ratio_first=True)
    return _sampled(image, box_ind, *positions, 0.0, "bilinear")


def _is_valid(image: jax.Array, boxes: jax.Array, box_ind: jax.Array) -> jax.Array:
    return indexing.in_range(box_ind, len(image)) & jnp.isfinite(boxes).all(1)


def _positions(
    boxes: jax.Array, shape: tuple[int, ...], size: Any, ratio_first: bool = False
) -> tuple[jax.Array, jax.Array]:
    """The fractional rows, of shape `(boxes, height, 1)`, and columns, `(boxes, 1, width)`."""

    def on_axis(axis: int) -> jax.Array:
        start, end = boxes[:, axis, None], boxes[:, axis + 2, None]
        last, gaps = np.float32(shape[axis + 1] - 1), np.float32(size[axis] - 1)
        if not gaps:
            return ieee.multiply(start + end, last / 2)
        if ratio_first:
            spacing = ieee.multiply(end - start, last / gaps)
        else:
            spacing = ieee.divide(ieee.multiply(end - start, last), gaps)
        counts = np.arange(size[axis], dtype=np.float32)[None]
        return ieee.multiply(start, last) + ieee.multiply(ieee.rounded(spacing), counts)

    return on_axis(0)[:, :, None], on_axis(1)[:, None, :]


def _sampled(
    image: jax.Array, box_ind: jax.Array, y: jax.Array, x: jax.Array, fill: Any, method: str
) -> jax.Array:
    batch, height, width, channels = image.shape
    if image.size == 0:
        return jnp.zeros((len(box_ind), y.shape[1], x.shape[2], channels), image.dtype)
    has_row, has_column = (y >= 0) & (y <= height - 1), (x >= 0) & (x <= width - 1)
    is_inside = indexing.in_range(box_ind, batch)[:, None, None] & has_row & has_column
    y, x = jnp.where(has_row, y, 0), jnp.where(has_column, x, 0)

    def at(row: jax.Array, column: jax.Array) -> jax.Array:
        index = box_ind.astype(jnp.int32)[:, None, None], row.astype("i4"), column.astype("i4")
        return indexing.read_clamped(image, index)

    def across(row: jax.Array) -> jax.Array:
        return interpolated(at(row, jnp.floor(x)), at(row, jnp.ceil(x)), (x % 1)[..., None])

    if method == "nearest":
        values = at(ieee.round_half_away(y), ieee.round_half_away(x))
    else:
        values = interpolated(across(jnp.floor(y)), across(jnp.ceil(y)), (y % 1)[..., None])
    return jnp.where(is_inside[..., None], values, fill)
