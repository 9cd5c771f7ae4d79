"""Crops at random places, for augmenting data."""

from __future__ import annotations

import itertools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._src.base import convert, dtypes, ieee, raw, static, symbolic
from jaxops._src.base.checks import require
from jaxops._src.base.convert import Tensor, TensorLike
from jaxops._src.base.declaration import kernel, op, outputs, version
from jaxops._src.base.varying import varying_like
from jaxops._src.random import philox
from jaxops._src.random.arguments import single_key
from jaxops._src.random.philox import KeyCounter
from jaxops._src.random.stateless import (
    Seed,
    stateless_random_get_key_counter,
    stateless_random_uniform_int,
)

# Four, and spares for the words that are passed over as unfair, which are very rare.
_WORDS_FOR_AN_ATTEMPT = 16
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


class _Demands(NamedTuple):
    """What a distorted box must satisfy. Pixels are counted in `float32`, as pairs of `[y, x]`."""

    image_size: Any
    boxes: Any
    covered: Any
    aspects: Any
    areas: Any

    @property
    def whole(self) -> jax.Array:
        return self.image_size[:2].astype(jnp.float32)

    @property
    def pixels(self) -> jax.Array:
        """The least and the greatest area."""
        height, width = self.whole
        return ieee.multiply(self.areas, width) * height


@op("RandomCrop")
def random_crop(key: jax.Array, image: TensorLike, size: TensorLike) -> jax.Array:
    """A window of `size`, at a place in `image` that is drawn uniformly.

    `size` has an entry for each axis, as in `tf.image.random_crop`. For an image of shape
    `(height, width, channels)`, a height and a width will do. All images of a batch are cut at the
    same place, unless you use `jax.vmap` with a key for each.

    >>> ops.image.random_crop(jax.random.key(0), jnp.ones((5, 5, 3)), [2, 4]).shape
    (2, 4, 3)
    """
    key, image = single_key(key), convert.tensor(image, "image")
    size = static.integers(size, "size", 0)
    is_plane = (image.ndim, len(size)) == (3, 2)
    _require_window((*size, image.shape[2]) if is_plane else size, image)
    return _random_crop(key, image, size=size)


@op()
def stateless_random_crop(value: TensorLike, size: TensorLike, seed: Seed) -> jax.Array:
    """The window that TensorFlow cuts for a seed of two integers. `size` has each axis's length.

    An image and its mask get the same window from the same seed, whatever their channels.

    >>> ops.image.stateless_random_crop(np.arange(10), [3], seed=[1, 2])
    Array([4, 5, 6], dtype=int32)
    """
    array, size = convert.tensor(value, "value"), static.integers(size, "size", 0)
    _require_window(size, array)
    numbers = stateless_random_uniform_int([array.ndim], seed, 0, np.iinfo(np.int32).max)
    return _window_by(numbers, array, size=size)


def _require_window(size: tuple[int, ...], image: Tensor) -> None:
    if len(size) != image.ndim:
        raise ValueError(f"size must have an entry for each axis of {image.shape}, got {size}")
    if any(map(symbolic.exceeds, size, image.shape)):
        raise ValueError(f"size must fit an image of shape {image.shape}, got {size}")


@kernel
def _random_crop(key: jax.Array, image: jax.Array, *, size: tuple[int, ...]) -> jax.Array:
    starts = jax.random.randint(key, (len(size),), 0, _places(image, size), jnp.int32)
    whole = image.shape[len(size) :]
    return lax.dynamic_slice(image, [*starts, *[np.int32(0)] * len(whole)], size + whole)


@kernel
def _window_by(numbers: jax.Array, image: jax.Array, *, size: tuple[int, ...]) -> jax.Array:
    return lax.dynamic_slice(image, list(numbers % _places(image, size)), size)


def _places(image: jax.Array, size: tuple[int, ...]) -> jax.Array:
    """At how many places a window fits, along each axis for which it has a size."""
    return jnp.array([whole - n + 1 for whole, n in zip(image.shape, size, strict=False)], "int32")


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
    options = aspect_ratio_range, area_range, use_image_if_no_bounding_boxes
    demands = _demands(image_size, bounding_boxes, min_object_covered, *options)
    return _distorted_box(key, demands, attempts=static.integer(max_attempts, "max_attempts", 1))


@op("StatelessSampleDistortedBoundingBox", **_RAW_RANGES)
def stateless_sample_distorted_bounding_box(
    image_size: TensorLike,
    bounding_boxes: TensorLike,
    seed: Seed,
    min_object_covered: TensorLike = 0.1,
    *,
    aspect_ratio_range: TensorLike = (0.75, 1.33),
    area_range: TensorLike = (0.05, 1),
    max_attempts: int = 100,
    use_image_if_no_bounding_boxes: bool = False,
) -> DistortedBoundingBox:
    """`sample_distorted_bounding_box` with TensorFlow's own crop for a seed of two integers.

    >>> ops.image.stateless_sample_distorted_bounding_box([8, 8, 3], [[[0, 0, 1, 1]]], [1, 2]).size
    Array([ 6,  7, -1], dtype=int32)
    """
    options = aspect_ratio_range, area_range, use_image_if_no_bounding_boxes
    demands = _demands(image_size, bounding_boxes, min_object_covered, *options)
    attempts = static.integer(max_attempts, "max_attempts", 1)
    return _seeded_box(stateless_random_get_key_counter(seed), demands, attempts=attempts)


def _demands(
    image_size: Any,
    bounding_boxes: Any,
    min_object_covered: Any,
    aspect_ratio_range: Any,
    area_range: Any,
    use_image: Any,
) -> _Demands:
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
    return _Demands(shape, _objects(bounding_boxes, use_image), covered, aspects, areas)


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
def _distorted_box(key: jax.Array, demands: _Demands, *, attempts: int) -> DistortedBoundingBox:
    """Makes all attempts at once."""
    size_key, place_key = jax.random.split(key)
    aspect_key, height_key = jax.random.split(size_key)
    low, high = demands.aspects.min(), demands.aspects.max()
    aspect = jax.random.uniform(aspect_key, (attempts,), jnp.float32, low, high)
    shortest, tallest = _heights(aspect, demands)
    sizes, fits = _sizes(shortest + _below(height_key, tallest - shortest + 1), aspect, demands)
    corners = _below(place_key, demands.whole[None] - sizes)
    succeeds = fits & _holds_an_object(corners, corners + sizes, demands)
    first = succeeds.argmax()
    return _result(succeeds.any(), corners[first], sizes[first], demands)


@kernel
def _seeded_box(stream: KeyCounter, demands: _Demands, *, attempts: int) -> DistortedBoundingBox:
    """Makes one attempt after another, since each takes from one to four words of the stream."""

    def attempt(state: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
        count, start = state[:2]
        (words,) = philox.words(stream, start + philox.positions(_WORDS_FOR_AN_ATTEMPT), 1)
        share = (words[0] % 2**23).astype(jnp.float32) / 2**23
        low, high = demands.aspects
        aspect = ieee.rounded(ieee.multiply(share, high - low) + low)
        shortest, tallest = _heights(aspect, demands)
        choices = jnp.where(shortest < tallest, tallest - shortest + 1, 0)
        extra, used = _next_below(choices, words, np.uint32(1))
        size, fits = _sizes(shortest + extra, aspect, demands)
        room = jnp.where(fits, demands.whole - size, 0)
        top, used = _next_below(room[0], words, used)
        left, used = _next_below(room[1], words, used)
        corner = jnp.stack([top, left])
        succeeds = fits & _holds_an_object(corner[None], (corner + size)[None], demands)[0]
        return count + 1, start + used, succeeds, corner, size

    zeros = jnp.int32(0), jnp.uint32(0), jnp.bool_(False), *jnp.zeros((2, 2), jnp.float32)
    first = tuple(varying_like(zero, *jax.tree.leaves((stream, demands))) for zero in zeros)
    _, _, succeeds, corner, size = lax.while_loop(
        lambda state: (state[0] < attempts) & ~state[2], attempt, first
    )
    return _result(succeeds, corner, size, demands)


def _result(
    succeeds: jax.Array, corner: jax.Array, size: jax.Array, demands: _Demands
) -> DistortedBoundingBox:
    corner, size = jnp.where(succeeds, corner, 0), jnp.where(succeeds, size, demands.whole)
    return DistortedBoundingBox(
        jnp.append(corner.astype(jnp.int32), np.int32(0)).astype(demands.image_size.dtype),
        jnp.append(size.astype(jnp.int32), np.int32(-1)).astype(demands.image_size.dtype),
        ieee.divide(jnp.stack([corner, corner + size]), demands.whole[None]).reshape(1, 1, 4),
    )


def _heights(aspect: jax.Array, demands: _Demands) -> tuple[jax.Array, jax.Array]:
    """The least and the greatest height of a crop with an aspect ratio."""
    height, width = demands.whole
    shortest, tallest = (jnp.rint(ieee.sqrt(ieee.divide(area, aspect))) for area in demands.pixels)
    widest = _rows_narrower_than(width + 0.5, aspect)
    tallest = jnp.where(jnp.rint(tallest * aspect) > width, widest, tallest)
    tallest = jnp.where(jnp.rint(tallest * aspect) > width, tallest - 1, tallest)
    tallest = jnp.minimum(tallest, height)
    return jnp.minimum(shortest, tallest), tallest


def _rows_narrower_than(width: jax.Array, aspect: jax.Array) -> jax.Array:
    """`floor((width - 1e-7) / aspect)` as in `float64`, by products of 12 bits, which are exact."""

    def parts(x: jax.Array) -> tuple[jax.Array, jax.Array]:
        upper = lax.reduce_precision(x, exponent_bits=8, mantissa_bits=11)
        return upper, x - upper

    rows, rest = jnp.floor(ieee.divide(width, aspect)), width
    for a, b in itertools.product(parts(rows), parts(aspect)):
        rest = ieee.rounded(rest - a * b)
    return jnp.where(rest < 1e-7, rows - 1, rows)


def _sizes(rows: jax.Array, aspect: jax.Array, demands: _Demands) -> tuple[jax.Array, jax.Array]:
    """The crops of about that many rows, and whether each is allowed."""
    (height, width), (least, most) = demands.whole, demands.pixels

    def columns(rows: jax.Array) -> jax.Array:
        return jnp.rint(rows * aspect)

    # Rounding may have moved the area just out of its range.
    rows = jnp.where(rows * columns(rows) < least, rows + 1, rows)
    rows = jnp.where(rows * columns(rows) > most, rows - 1, rows)
    area = rows * columns(rows)
    fits = (area >= least) & (area <= most) & (rows <= height) & (columns(rows) <= width)
    return jnp.stack([rows, columns(rows)], axis=-1), fits & (rows > 0) & (area > 0)


def _below(key: jax.Array, limit: jax.Array) -> jax.Array:
    """Whole numbers from 0 up to but not including `limit`, or 0 where there are none."""
    drawn = jax.random.randint(key, limit.shape, 0, limit.astype(jnp.int32), jnp.int32)
    return drawn.astype(limit.dtype)


def _next_below(limit: jax.Array, words: jax.Array, used: Any) -> tuple[jax.Array, jax.Array]:
    """`_below` from the next of `words` that is fair, and how many of them are used then."""
    count = jnp.maximum(limit, 1).astype(jnp.uint32)
    is_unused = philox.positions(len(words)) >= used
    place = (is_unused & (words >= -count % count)).argmax().astype(jnp.uint32)
    return (words[place] % count).astype(limit.dtype), jnp.where(limit > 0, place + 1, used)


def _holds_an_object(starts: jax.Array, ends: jax.Array, demands: _Demands) -> jax.Array:
    objects = jnp.floor(demands.boxes.reshape(-1, 2, 2) * demands.whole[None, None])
    first, last = objects[None, :, 0], objects[None, :, 1]
    overlap = jnp.minimum(ends[:, None], last) - jnp.maximum(starts[:, None], first)
    shared, area = jnp.maximum(overlap, 0).prod(2), (last - first).prod(2)
    return ((area >= 1) & (ieee.divide(shared, area) >= demands.covered)).any(1)
