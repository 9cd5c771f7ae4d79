"""Resizes batches of images, which have shape `(batch, height, width, channels)`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._src.base import dtypes, forward_mode, ieee
from jaxops._src.base.convert import Tensor, TensorLike
from jaxops._src.base.declaration import kernel, op
from jaxops._src.image import resampling
from jaxops._src.image.resampling import Grid, along, pixels_at

_CUBIC_STEPS = 1024
_TAPS_AT_ONCE = 8

Taps = Callable[[Grid, int, int], tuple[np.ndarray, np.ndarray]]
"""For an axis of some length, the indices and the weights of shape `(taps, samples)`."""


class Neighbors(NamedTuple):
    """The pixels on both sides of each sample, and how far it is from the first to the second."""

    before: np.ndarray
    after: np.ndarray
    fraction: np.ndarray


@op("ResizeBilinear")
def resize_bilinear(
    images: TensorLike,
    size: TensorLike,
    *,
    align_corners: bool = False,
    half_pixel_centers: bool = False,
) -> jax.Array:
    """Resizes images to `size`, a height and a width, by bilinear interpolation.

    `images` has shape `(batch, height, width, channels)` and any real type; the result is
    `float32`. With `step` the old size over the new, pixel `i` is sampled at `i * step`. With
    `half_pixel_centers`, as in `tf.image.resize`, it is sampled at `(i + 0.5) * step - 0.5`. With
    `align_corners` the first and last pixels keep their places. Nothing is smoothed before it is
    shrunk: `scale_and_translate` does that.

    >>> row = jnp.array([0, 4]).reshape(1, 1, 2, 1)
    >>> ops.image.resize_bilinear(row, [1, 4], half_pixel_centers=True).ravel()
    Array([0., 1., 3., 4.], dtype=float32)
    """
    x, grid = _arguments(images, size, align_corners, half_pixel_centers)
    return bilinear(x, grid=grid)


@op("ResizeBicubic")
def resize_bicubic(
    images: TensorLike,
    size: TensorLike,
    *,
    align_corners: bool = False,
    half_pixel_centers: bool = False,
) -> jax.Array:
    """Resizes images by cubic convolution over 4 x 4 pixels.

    Shapes, types and grids are those of `resize_bilinear`. With `half_pixel_centers` the kernel is
    Keys's with `a = -0.5`, and pixels beyond the edge are left out. Otherwise `a = -0.75`, and the
    edge is repeated. As in TensorFlow, a sample's place is rounded to 1/1024 of a pixel.

    >>> edge = np.float32([0, 0, 32, 32]).reshape(1, 1, 4, 1)
    >>> np.ravel(ops.image.resize_bicubic(edge, (1, 8))).tolist()  # It overshoots at an edge.
    [0.0, -3.0, 0.0, 16.0, 32.0, 35.0, 32.0, 32.0]
    """
    x, grid = _arguments(images, size, align_corners, half_pixel_centers)
    return bicubic(x, grid=grid)


@op("ResizeArea")
def resize_area(images: TensorLike, size: TensorLike, *, align_corners: bool = False) -> jax.Array:
    """Resizes images so that each new pixel is the mean of the area that it covers.

    Shapes and types are those of `resize_bilinear`. With `align_corners` the last area starts at
    the last pixel, which is repeated to fill it. It has a gradient, which TensorFlow lacks.

    >>> ops.image.resize_area(jnp.array([0, 3, 6]).reshape(1, 1, 3, 1), [1, 2]).ravel()
    Array([1., 5.], dtype=float32)
    """
    x, grid = _arguments(images, size, align_corners, False)
    return _filtered(x, grid=grid, taps=_area_taps)


@op("ResizeNearestNeighbor")
def resize_nearest_neighbor(
    images: TensorLike,
    size: TensorLike,
    *,
    align_corners: bool = False,
    half_pixel_centers: bool = False,
) -> jax.Array:
    """Resizes images by copying one pixel for each new one, and keeps their type.

    Shapes and `step` are those of `resize_bilinear`. Pixel `i` comes from `floor(i * step)`, with
    `half_pixel_centers` from `floor((i + 0.5) * step)`, and with `align_corners` from the nearest.

    >>> ops.image.resize_nearest_neighbor(np.uint8([1, 2]).reshape(1, 1, 2, 1), [1, 5]).ravel()
    Array([1, 1, 1, 2, 2], dtype=uint8)
    """
    x, grid = _arguments(images, size, align_corners, half_pixel_centers, dtypes.ORDERED)
    return nearest(x, grid=grid)


def _arguments(
    images: Any, size: Any, align_corners: Any, half_pixels: Any, kind: dtypes.Kind = dtypes.REAL
) -> tuple[Tensor, Grid]:
    grid = exclusive_grid(size, align_corners, half_pixels)
    return resampling.image_batch(images, kind), grid


def exclusive_grid(size: Any, align_corners: Any, half_pixels: Any) -> Grid:
    grid = resampling.grid_of(size, align_corners, half_pixels)
    if grid.align_corners and grid.half_pixel_centers:
        raise ValueError("expected align_corners or half_pixel_centers, got both")
    return grid


def neighbors(grid: Grid, length: int, axis: int) -> Neighbors:
    positions = grid.positions(length, axis)
    sides = (np.clip(side(positions), 0, length - 1) for side in (np.floor, np.ceil))
    before, after = (side.astype(np.int32) for side in sides)
    return Neighbors(before, after, positions - np.floor(positions))


def interpolated(start: jax.Array, end: jax.Array, fraction: Any) -> jax.Array:
    return start + ieee.multiply(end - start, fraction)


@kernel
def bilinear(images: jax.Array, *, grid: Grid, dtype: np.dtype = dtypes.FLOAT32) -> jax.Array:
    """Rounds as TensorFlow does, to the last bit."""

    def resample(x: jax.Array, axis: int) -> jax.Array:
        before, after, fraction = neighbors(grid, x.shape[axis], axis)
        ends = pixels_at(x, before, axis), pixels_at(x, after, axis)
        return interpolated(*ends, along(fraction.astype(dtype), axis))

    x = images.astype(dtype)
    if x.shape[1:3] == grid.size:
        return x
    return forward_mode.transposable(
        lambda x: resampling.along_both_axes(resample, x, grid.size[0], taps=2), x
    )


def bicubic(images: Tensor, *, grid: Grid) -> jax.Array:
    return _filtered(images, grid=grid, taps=_cubic_taps)


@kernel
def nearest(images: jax.Array, *, grid: Grid) -> jax.Array:
    for axis in (2, 1):
        distances = grid.distances(images.shape[axis], axis).astype(np.float64)
        index = np.floor(distances + 0.5 if grid.align_corners else distances)
        images = pixels_at(images, index.astype(np.int32), axis)
    return images


@kernel
def _filtered(images: jax.Array, *, grid: Grid, taps: Taps) -> jax.Array:
    tables = {axis: taps(grid, images.shape[axis], axis) for axis in (1, 2)}

    def resample(x: jax.Array, axis: int) -> jax.Array:
        indices, weights = tables[axis]
        if len(indices) <= _TAPS_AT_ONCE:
            return resampling.weighted_sum(x, indices, weights, axis)

        def add_tap(total: jax.Array, tap: tuple[Any, Any]) -> tuple[jax.Array, None]:
            return total + resampling.weighted_sum(x, *tap, axis), None

        def in_turn() -> jax.Array:
            first = resampling.weighted_sum(x, indices[:1], weights[:1], axis)
            others = indices[1:, None], weights[1:, None]
            return lax.scan(add_tap, first, others, unroll=_TAPS_AT_ONCE)[0]

        return lax.platform_dependent(
            cpu=in_turn, default=lambda: resampling.weighted_sum_at_once(x, indices, weights, axis)
        )

    most = max(len(indices) for indices, _ in tables.values())
    return resampling.along_both_axes(resample, images.astype(jnp.float32), grid.size[0], most)


def _cubic_taps(grid: Grid, length: int, axis: int) -> tuple[np.ndarray, np.ndarray]:
    positions = grid.positions(length, axis)
    before, offsets = np.floor(positions), np.arange(-1, 3)[:, None]
    x = abs(np.rint((positions - before) * _CUBIC_STEPS) / _CUBIC_STEPS - offsets)
    a = -0.5 if grid.half_pixel_centers else -0.75
    weights = np.where(x <= 1, ((a + 2) * x - a - 3) * x * x + 1, a * (x - 1) * (x - 2) ** 2)
    indices = before + offsets
    clamped = np.clip(indices, 0, length - 1)
    if grid.half_pixel_centers:
        weights = np.where(indices == clamped, weights, 0)
        weights /= weights.sum(0)
    return clamped.astype(np.int32), weights.astype(np.float32)


def _area_taps(grid: Grid, length: int, axis: int) -> tuple[np.ndarray, np.ndarray]:
    step = grid.step(length, axis)
    edges = np.arange(grid.size[axis - 1] + 1, dtype=np.float32) * step
    start, end = edges[:-1], edges[1:]
    first = np.floor(start)
    pixels = first + np.arange((np.ceil(end) - first).max())[:, None]
    overlap = np.minimum(pixels + 1, end) - np.maximum(pixels, start)
    overlap = np.where((pixels < start) & (pixels + 1 > end), step, overlap)
    indices = np.where(pixels < end, np.minimum(pixels, length - 1), length)
    return indices.astype(np.int32), (np.maximum(overlap, 0) / step).astype(np.float32)
