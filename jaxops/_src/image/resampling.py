"""What the resizes share: their arguments, their grids, and weighted sums along one axis."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._src.base import convert, dtypes, indexing, static
from jaxops._src.base.convert import Tensor

_FEW_TAPS = 4
_FEW_CHANNELS = 8


class Grid(NamedTuple):
    """Where a resize samples. NumPy works it out in `float32`, out of the compiler's reach."""

    size: tuple[int, int]
    align_corners: bool
    half_pixel_centers: bool

    def step(self, length: int, axis: int) -> np.float32:
        """How many pixels of an axis of `length` lie between two samples."""
        count = self.size[axis - 1]
        ends = self.align_corners and length > 1 and count > 1
        return np.float32(length - ends) / np.float32(count - ends)

    def distances(self, length: int, axis: int) -> np.ndarray:
        """How far each sample is from the grid's origin."""
        counts = np.arange(self.size[axis - 1], dtype=np.float32)
        return (counts + 0.5 if self.half_pixel_centers else counts) * self.step(length, axis)

    def positions(self, length: int, axis: int) -> np.ndarray:
        """The samples as fractional indices."""
        distances = self.distances(length, axis)
        return distances - 0.5 if self.half_pixel_centers else distances


def grid_of(size: Any, align_corners: Any, half_pixel_centers: Any) -> Grid:
    return Grid(
        height_and_width(size, "size"),
        static.flag(align_corners, "align_corners"),
        static.flag(half_pixel_centers, "half_pixel_centers"),
    )


def height_and_width(value: Any, name: str, low: int = 1) -> tuple[int, int]:
    sizes = static.integers(value, name, low)
    if len(sizes) != 2:
        raise ValueError(f"{name} must be a height and a width, got {sizes}")
    return sizes[0], sizes[1]


def image_batch(value: Any, kind: dtypes.Kind = dtypes.REAL, name: str = "images") -> Tensor:
    images = convert.tensor(value, name, kind, rank=4)
    if 0 in images.shape[1:]:
        raise ValueError(f"{name} must have rows, columns and channels, got shape {images.shape}")
    return images


def image_or_batch(value: Any, kind: dtypes.Kind = dtypes.ANY, name: str = "image") -> Tensor:
    images = convert.tensor(value, name, kind)
    if images.ndim not in (3, 4):
        raise ValueError(
            f"{name} must have shape (height, width, channels) or be a batch of such, "
            f"got shape {images.shape}"
        )
    if 0 in images.shape[-3:]:
        raise ValueError(f"{name} must have rows, columns and channels, got shape {images.shape}")
    return images


def pixels_at(images: jax.Array, index: Any, axis: int) -> jax.Array:
    """The rows or columns at `index`, which is clamped to the image."""
    return indexing.read_clamped(images, (*[slice(None)] * axis, index))


def along(vector: Any, axis: int) -> Any:
    """`vector`, shaped to broadcast along the rows or the columns of a batch of images."""
    return vector[None, :, None, None] if axis == 1 else vector[None, None, :, None]


def weighted_sum(images: jax.Array, indices: Any, weights: Any, axis: int) -> jax.Array:
    """Sums a few taps, which are the rows of `indices` and `weights`.

    An index past the end is no tap, so that padding does not spread a NaN or an infinity.
    """
    terms = (
        jnp.where(along(index < images.shape[axis], axis), pixels_at(images, index, axis), 0)
        * along(weight, axis)
        for index, weight in zip(indices, weights, strict=True)
    )
    return functools.reduce(operator.add, terms)


def weighted_sum_at_once(images: jax.Array, indices: Any, weights: Any, axis: int) -> jax.Array:
    """`weighted_sum` for many taps, in one gather that an accelerator fuses with the sum."""
    others = [0, 3, 4] if axis == 1 else [0, 1, 4]
    is_tap, weights = (jnp.expand_dims(x, others) for x in (indices < images.shape[axis], weights))
    return (jnp.where(is_tap, pixels_at(images, indices, axis), 0) * weights).sum(axis)


def along_both_axes(
    resample: Callable[[jax.Array, int], jax.Array], images: jax.Array, height: int, taps: float
) -> jax.Array:
    """Calls `resample` for the columns, which are axis 2, and then for the rows.

    Fused, the second pass works out the first anew for each of its `taps`. That pays for a few
    taps, unless the rows multiply and the channels are too few to fill a vector. With many taps
    the rows go first if they shrink, since columns cost more.
    """
    grows = height > images.shape[1]
    if taps <= _FEW_TAPS and not (grows and images.shape[3] <= _FEW_CHANNELS):
        return resample(resample(images, 2), 1)
    first, second = (2, 1) if grows else (1, 2)
    return resample(lax.optimization_barrier(resample(images, first)), second)
