"""Crops at random places, for augmenting data."""

from __future__ import annotations

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._src.base import convert, dtypes, ieee, raw, static
from jaxops._src.base.checks import require
from jaxops._src.base.convert import Tensor, TensorLike
from jaxops._src.base.declaration import kernel, op, outputs, version
from jaxops._src.image.resampling import height_and_width
from jaxops._src.random.arguments import single_key

_RAW_RANGES: dict[str, Any] = dict(
    aspect_ratio_range=raw.keyword("aspect_ratio_range", [0.75, 1.33]),
    area_range=raw.keyword("area_range", [0.05, 1]),
)


@outputs
class DistortedBoundingBox(NamedTuple):
    """A crop as the arguments of `slice`, and as a box of shape `(1, 1, 4)` from 0 to 1."""

    begin: jax.Array
    size: jax.Array
    bboxes: jax.Array


@op("RandomCrop")
def random_crop(key: jax.Array, image: TensorLike, size: TensorLike) -> jax.Array:
    """A window of `size`, a height and a width, at a place in `image` that is drawn uniformly.

    `image` has shape `(height, width, channels)`. For a batch, use `jax.vmap` with a key for each.

    >>> ops.image.random_crop(jax.random.key(0), jnp.ones((5, 5, 3)), [2, 4]).shape
    (2, 4, 3)
    """
    key, image = single_key(key), convert.tensor(image, "image", rank=3)
    size = height_and_width(size, "size", 0)
    if size[0] > image.shape[0] or size[1] > image.shape[1]:
        raise ValueError(f"size must fit an image of shape {image.shape}, got {size}")
    return _random_crop(key, image, size=size)


@kernel
def _random_crop(key: jax.Array, image: jax.Array, *, size: tuple[int, int]) -> jax.Array:
    room = np.subtract(image.shape[:2], size, dtype=np.int32)
    top, left = jax.random.randint(key, (2,), 0, room + 1, jnp.int32)
    return lax.dynamic_slice(image, (top, left, np.int32(0)), (*size, image.shape[2]))


@version("SampleDistortedBoundingBox", **_RAW_RANGES)
@op("SampleDistortedBoundingBoxV2", **_RAW_RANGES)
def sample_distorted_bounding_box(
    key: jax.Array,
    image_size: TensorLike,
    bounding_boxes: TensorLike,
    min_object_covered: TensorLike = 0.1,
    *,
    aspect_ratio_range: TensorLike = (0.75, 1.33),
    area_range: TensorLike = (0.05, 1),
    max_attempts: int = 100,
    use_image_if_no_bounding_boxes: bool = False,
) -> DistortedBoundingBox:
    """Draws a crop that holds at least the share `min_object_covered` of one of `bounding_boxes`.

    `image_size` is `[height, width, channels]`, and may be traced. `bounding_boxes` has shape
    `(batch, boxes, 4)`, each `[y1, x1, y2, x2]` from 0 to 1. The crop's width over its height lies
    in `aspect_ratio_range`, and its share of the image in `area_range`. If none of `max_attempts`
    succeeds, it is the whole image. The distribution is TensorFlow's, in which a crop that is
    smaller than the image never holds its last row or column.

    Under `jit` the crop's size is traced: pass `bboxes[0]` to `crop_and_resize` to cut it out.

    >>> crop = ops.image.sample_distorted_bounding_box(
    ...     jax.random.key(0), [8, 8, 3], [[[0, 0, 1, 1]]], aspect_ratio_range=[1, 1],
    ...     area_range=[0.25, 0.25]
    ... )
    >>> crop.size
    Array([ 4,  4, -1], dtype=int32)
    """
    key = single_key(key)
    shape = convert.tensor(image_size, "image_size", dtypes.INTEGER, hint=np.int32)
    convert.require_shape(shape, "image_size", [3])
    require(lambda size: size >= 0, "a height or width must not be negative, got {}", shape[:2])
    covered = _floats(min_object_covered, "min_object_covered", [])
    require(lambda share: share >= 0, "min_object_covered must not be negative, got {}", covered)
    aspects = _floats(aspect_ratio_range, "aspect_ratio_range", [2])
    require(lambda ratio: ratio > 0, "aspect_ratio_range must be positive, got {}", aspects)
    areas = _floats(area_range, "area_range", [2])
    require(
        lambda low, high: (low > 0) & (low <= high) & (high <= 1),
        "area_range must ascend within (0, 1], got {} and {}",
        *areas,
    )
    boxes = _objects(bounding_boxes, use_image_if_no_bounding_boxes)
    attempts = static.integer(max_attempts, "max_attempts", 1)
    return _distorted_box(key, shape, boxes, covered, aspects, areas, attempts=attempts)


def _floats(value: Any, name: str, shape: list[int | None]) -> Tensor:
    array = convert.tensor(value, name, dtypes.FLOAT, hint=np.float32)
    convert.require_shape(array, name, shape)
    return array.astype(np.float32)


def _objects(bounding_boxes: Any, use_image: Any) -> Tensor:
    boxes = _floats(bounding_boxes, "bounding_boxes", [None, None, 4])
    require(lambda x: (x >= 0) & (x <= 1), "bounding_boxes must be from 0 to 1, got {}", boxes)
    if not (static.flag(use_image, "use_image_if_no_bounding_boxes") or boxes.size):
        raise ValueError("expected a bounding box, or use_image_if_no_bounding_boxes; got neither")
    return boxes if boxes.size else np.array([[[0, 0, 1, 1]]], np.float32)


@kernel
def _distorted_box(
    key: jax.Array,
    image_size: jax.Array,
    boxes: jax.Array,
    covered: jax.Array,
    aspects: jax.Array,
    areas: jax.Array,
    *,
    attempts: int,
) -> DistortedBoundingBox:
    """Makes all attempts at once. Pixels are counted in `float32`, as pairs of `[y, x]`."""
    size_key, place_key = jax.random.split(key)
    whole = image_size[None, :2].astype(jnp.float32)
    sizes, fits = _crop_sizes(size_key, whole[0, 0], whole[0, 1], aspects, areas, attempts)
    corners = _below(place_key, whole - sizes)
    objects = jnp.floor(boxes.reshape(-1, 2, 2) * whole[None])
    succeeds = fits & _holds_an_object(corners, corners + sizes, objects, covered)
    corner = jnp.where(succeeds.any(), corners[succeeds.argmax()], 0)
    size = jnp.where(succeeds.any(), sizes[succeeds.argmax()], whole[0])
    return DistortedBoundingBox(
        jnp.append(corner.astype(jnp.int32), np.int32(0)).astype(image_size.dtype),
        jnp.append(size.astype(jnp.int32), np.int32(-1)).astype(image_size.dtype),
        ieee.divide(jnp.stack([corner, corner + size]), whole).reshape(1, 1, 4),
    )


def _crop_sizes(
    key: jax.Array,
    height: jax.Array,
    width: jax.Array,
    aspects: jax.Array,
    areas: jax.Array,
    count: int,
) -> tuple[jax.Array, jax.Array]:
    """Draws an aspect ratio, then a height that suits it. Also says which sizes are allowed."""
    aspect_key, height_key = jax.random.split(key)
    aspect = jax.random.uniform(aspect_key, (count,), jnp.float32, aspects.min(), aspects.max())
    least, most = areas * width * height

    def columns(rows: jax.Array) -> jax.Array:
        return jnp.rint(rows * aspect)

    shortest, tallest = (jnp.rint(ieee.sqrt(ieee.divide(area, aspect))) for area in (least, most))
    widest = jnp.floor(ieee.divide(width + 0.5, aspect))
    tallest = jnp.where(columns(tallest) > width, widest, tallest)
    tallest = jnp.minimum(jnp.where(columns(tallest) > width, tallest - 1, tallest), height)
    shortest = jnp.minimum(shortest, tallest)
    rows = shortest + _below(height_key, tallest - shortest + 1)
    # Rounding may have moved the area just out of its range.
    rows = jnp.where(rows * columns(rows) < least, rows + 1, rows)
    rows = jnp.where(rows * columns(rows) > most, rows - 1, rows)
    area = rows * columns(rows)
    fits = (area >= least) & (area <= most) & (rows <= height) & (columns(rows) <= width)
    return jnp.stack([rows, columns(rows)], axis=1), fits & (rows > 0) & (area > 0)


def _below(key: jax.Array, limit: jax.Array) -> jax.Array:
    """Whole numbers from 0 up to but not including `limit`, or 0 where there are none."""
    drawn = jax.random.randint(key, limit.shape, 0, limit.astype(jnp.int32), jnp.int32)
    return drawn.astype(limit.dtype)


def _holds_an_object(
    starts: jax.Array, ends: jax.Array, objects: jax.Array, share: jax.Array
) -> jax.Array:
    first, last = objects[None, :, 0], objects[None, :, 1]
    overlap = jnp.minimum(ends[:, None], last) - jnp.maximum(starts[:, None], first)
    shared, area = jnp.maximum(overlap, 0).prod(2), (last - first).prod(2)
    return ((area >= 1) & (ieee.divide(shared, area) >= share)).any(1)
