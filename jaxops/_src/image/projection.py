"""Warps images by projective transforms, which include shifts, rotations, zooms and shears."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._src.base import convert, dtypes, forward_mode, ieee, indexing, raw, static
from jaxops._src.base.convert import TensorLike
from jaxops._src.base.declaration import kernel, op, version
from jaxops._src.base.varying import varying_together
from jaxops._src.image.resampling import height_and_width

Fold: TypeAlias = Callable[[jax.Array, int], jax.Array]
"""Moves positions beyond an axis of some length to the pixels that stand in for them."""


def _clamped(position: jax.Array, length: int) -> jax.Array:
    return jnp.where(position < 0, 0, jnp.where(position > length - 1, length - 1, position))


def _whole_periods(position: jax.Array, period: int) -> jax.Array:
    return jnp.trunc(ieee.divide(lax.stop_gradient(position), max(period, 1)))


def _reflected(position: jax.Array, length: int) -> jax.Array:
    period = 2 * length
    rest = position - ieee.multiply(period, _whole_periods(position, period))
    before = jnp.where(rest < -length, rest + period, -rest - 1)
    after = jnp.where(rest >= length, ieee.rounded(period - rest) - 1, rest)
    return _clamped(jnp.where(position < 0, before, after), length)


def _wrapped(position: jax.Array, length: int) -> jax.Array:
    """As in TensorFlow, the turns are counted in `length - 1`, but each is `length` long."""
    turns = _whole_periods(position, length - 1)
    turns = jnp.where(position < 0, turns - 1, jnp.where(position > length - 1, turns, 0))
    return _clamped(position - ieee.multiply(length, turns), length)


_FOLDS: dict[str, Fold] = {
    "CONSTANT": lambda position, _: position,
    "NEAREST": _clamped,
    "REFLECT": _reflected,
    "WRAP": _wrapped,
}


@version("ImageProjectiveTransformV2", fill_value=raw.fixed(0))
@op("ImageProjectiveTransformV3")
def image_projective_transform(
    images: TensorLike,
    transforms: TensorLike,
    output_shape: TensorLike,
    fill_value: TensorLike = 0,
    *,
    interpolation: str = "BILINEAR",
    fill_mode: str = "CONSTANT",
) -> jax.Array:
    """Warps each image by a projective transform, which says where each new pixel is read.

    The result has the type of `images`; integers are rounded towards 0. `images`, `transforms` and
    `fill_value` have their true gradients. TensorFlow instead warps the gradient back by the
    inverse transform, which agrees only for a move of whole pixels.

    Args:
        images: `(batch, height, width, channels)`, of any real type.
        transforms: `(batch, 8)`, or `(1, 8)` for all images. A row and a final 1 make a 3 x 3
            matrix that takes `(column, row, 1)` of the result to the same for the image, up to a
            factor.
        output_shape: The result's height and width.
        fill_value: What lies beyond the edges in mode `CONSTANT`, and at infinity in all modes.
        interpolation: `BILINEAR`, which is computed in `float32`, or `NEAREST`.
        fill_mode: How an image goes on beyond its edges: `CONSTANT`, `NEAREST`, `REFLECT`, which
            has the edge twice, or `WRAP`.

    >>> row, shift = jnp.array([2, 4, 8]).reshape(1, 1, 3, 1), [[1, 0, 0.5, 0, 1, 0, 0, 0]]
    >>> ops.image.image_projective_transform(row, shift, [1, 4], fill_mode="REFLECT").ravel()
    Array([3, 6, 8, 6], dtype=int32)
    """
    x = convert.tensor(images, "images", dtypes.REAL, rank=4)
    transforms = convert.tensor(transforms, "transforms", dtypes.FLOAT, hint=np.float32)
    if transforms.shape not in ((1, 8), (x.shape[0], 8)):
        raise ValueError(
            f"transforms must have shape (1, 8) or ({x.shape[0]}, 8), got {transforms.shape}"
        )
    return _transform(
        x,
        transforms,
        convert.scalar(fill_value, "fill_value", dtypes.REAL, hint=x.dtype),
        size=height_and_width(output_shape, "output_shape"),
        blend=static.choice(interpolation, "interpolation", ("BILINEAR", "NEAREST")) == "BILINEAR",
        fold=_FOLDS[static.choice(fill_mode, "fill_mode", _FOLDS)],
    )


@kernel
def _transform(
    images: jax.Array,
    transforms: jax.Array,
    fill: jax.Array,
    *,
    size: tuple[int, int],
    blend: bool,
    fold: Fold,
) -> jax.Array:
    images, transforms, fill = varying_together(images, transforms, fill)
    dtype = dtypes.FLOAT32 if blend else dtypes.accumulator(images.dtype)
    x, fill = images.astype(dtype), fill.astype(images.dtype).astype(dtype)
    rows, columns, is_finite = _sources(transforms.astype(jnp.float32), size)
    rows, columns = fold(rows, x.shape[1]), fold(columns, x.shape[2])
    if blend:
        warped = forward_mode.transposable(_blended, x, fill, rows, columns)
    else:
        warped = _pixels(x, fill, *map(ieee.round_half_away, (rows, columns)))
    return jnp.where(is_finite[..., None], warped, fill).astype(images.dtype)


def _sources(transforms: jax.Array, size: tuple[int, int]) -> tuple[jax.Array, ...]:
    """The row and the column that each new pixel comes from, and whether they are finite."""
    y, x = np.indices((1, *size), np.float32, sparse=True)[1:]
    entries = [transforms[:, index, None, None] for index in range(8)]

    def linear(by_x: jax.Array, by_y: jax.Array, offset: jax.Array | int) -> jax.Array:
        return ieee.multiply(by_x, x) + ieee.multiply(by_y, y) + offset

    factor = linear(entries[6], entries[7], 1)
    divisor = jnp.where(factor == 0, 1, factor)
    columns, rows = (ieee.divide(linear(*entries[i : i + 3]), divisor) for i in (0, 3))
    return rows, columns, factor != 0


def _pixels(images: jax.Array, fill: jax.Array, rows: jax.Array, columns: jax.Array) -> jax.Array:
    batch, height, width, _ = images.shape
    is_inside = indexing.in_range(rows, height) & indexing.in_range(columns, width)
    index = jnp.arange(batch)[:, None, None], rows.astype(int), columns.astype(int)
    read = indexing.read_clamped if height and width else indexing.read
    return jnp.where(is_inside[..., None], read(images, index), fill)


def _blended(images: jax.Array, fill: jax.Array, rows: jax.Array, columns: jax.Array) -> jax.Array:
    """Rounds as TensorFlow does, since the last bit decides an integer result."""

    def between(position: jax.Array, value_at: Callable[[jax.Array], jax.Array]) -> jax.Array:
        before = jnp.floor(position)
        after = before + 1
        first = ieee.multiply((after - position)[..., None], value_at(before))
        return first + ieee.multiply((position - before)[..., None], value_at(after))

    return between(
        rows, lambda row: between(columns, functools.partial(_pixels, images, fill, row))
    )
