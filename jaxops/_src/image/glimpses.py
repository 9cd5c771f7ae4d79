"""Windows of one size at given places in images, with noise where they leave the image."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._src.base import convert, dtypes, ieee, indexing, raw, static
from jaxops._src.base.checks import require
from jaxops._src.base.convert import TensorLike
from jaxops._src.base.declaration import alias, kernel, op
from jaxops._src.base.tracing import evaluated_if_concrete
from jaxops._src.image.resampling import height_and_width
from jaxops._src.random.arguments import single_key

_UNIFORM_NOISE = raw.keyword("uniform_noise", True)


@op("ExtractGlimpseV2", uniform_noise=_UNIFORM_NOISE, key=raw.fixed(None))
def extract_glimpse(
    input: TensorLike,
    size: TensorLike,
    offsets: TensorLike,
    *,
    centered: bool = True,
    normalized: bool = True,
    uniform_noise: bool | None = None,
    noise: str = "uniform",
    key: jax.Array | None = None,
) -> jax.Array:
    """A window of `size` from each image, at that image's row of `offsets`.

    `input` has shape `(batch, height, width, channels)`, and `offsets` has shape `(batch, 2)`. An
    offset is `[y, x]` in pixels, or with `normalized` in heights and widths. With `centered` it is
    counted from the middle. It places the window's top left corner, unless it is both `centered`
    and `normalized`: then it places the window's centre, and -1 and 1 are the image's edges.

    What lies outside the image is filled with `noise`: `zero`, `uniform` over the image's range, or
    `gaussian` with each channel's mean, deviation and range. If it is empty, `uniform_noise` picks
    one of the last two. Random noise needs a `key` and has no gradient. Without a key, a window
    that leaves its image is an error, or is filled with NaN if `offsets` is traced.

    >>> image = jnp.arange(1.0, 10).reshape(1, 3, 3, 1)
    >>> ops.image.extract_glimpse(image, [2, 2], [[1, 0]], noise="zero")[0, :, :, 0]
    Array([[7., 8.],
           [0., 0.]], dtype=float32)
    """
    return _extract(input, size, offsets, centered, normalized, uniform_noise, noise, key, 2)


@op("ExtractGlimpse", uniform_noise=_UNIFORM_NOISE, key=raw.fixed(None))
def extract_glimpse_v1(
    input: TensorLike,
    size: TensorLike,
    offsets: TensorLike,
    *,
    centered: bool = True,
    normalized: bool = True,
    uniform_noise: bool | None = None,
    noise: str = "uniform",
    key: jax.Array | None = None,
) -> jax.Array:
    """`extract_glimpse` with the offsets of TensorFlow 1, which always place the window's centre.

    A `centered` offset is halved. The two agree if offsets are both `centered` and `normalized`.
    """
    return _extract(input, size, offsets, centered, normalized, uniform_noise, noise, key, 1)


extract_glimpse_v2 = alias(extract_glimpse, "extract_glimpse_v2")


def _extract(
    input: Any,
    size: Any,
    offsets: Any,
    centered: Any,
    normalized: Any,
    uniform_noise: Any,
    noise: Any,
    key: Any,
    version: int,
) -> jax.Array:
    images = convert.tensor(input, "input", dtypes.FLOAT, rank=4)
    offsets = convert.tensor(offsets, "offsets", dtypes.FLOAT, hint=np.float32)
    convert.require_shape(offsets, "offsets", [images.shape[0], 2])
    size, noise = height_and_width(size, "size", 0), _noise_of(noise, uniform_noise)
    if 0 in images.shape[1:3]:
        raise ValueError(f"input must have rows and columns, got shape {images.shape}")
    centered, normalized = static.flag(centered, "centered"), static.flag(normalized, "normalized")
    corners = evaluated_if_concrete(
        _corners,
        offsets,
        shape=images.shape[1:3],
        size=size,
        centered=centered,
        normalized=normalized,
        is_middle=version == 1 or (centered and normalized),
    )
    if key is None and noise != "zero" and images.size != 0 and all(size):
        require(
            lambda corner, last: (corner >= 0) & (corner <= last),
            f"a glimpse leaves its image, so {noise} noise needs key=; or use noise='zero'",
            corners,
            np.subtract([images.shape[1:3]], size, dtype=np.int32),
        )
    key = None if key is None else single_key(key)
    return _windows(images, corners, key, size=size, noise=noise)


def _noise_of(noise: Any, uniform_noise: Any) -> str:
    is_uniform = None if uniform_noise is None else static.flag(uniform_noise, "uniform_noise")
    if isinstance(noise, str | bytes) and not noise:
        return "gaussian" if is_uniform is False else "uniform"
    noise = static.choice(noise, "noise", ("uniform", "gaussian", "zero"))
    if is_uniform and noise != "uniform":
        raise ValueError(f"uniform_noise must be False for noise={noise!r}, got True")
    return noise


@kernel
def _corners(
    offsets: jax.Array,
    *,
    shape: tuple[int, int],
    size: tuple[int, int],
    centered: bool,
    normalized: bool,
    is_middle: bool,
) -> jax.Array:
    """The top left pixel of each window. One that is far away, or NaN, is put just outside."""
    lengths, window = np.array([shape], np.float32), np.array([size], np.float32)
    place = offsets.astype(jnp.float32)
    if normalized:
        place = ieee.multiply(place, lengths)
    if centered:
        place = ieee.rounded((place / 2 if is_middle else place) + lengths / 2)
    if is_middle:
        place -= window / 2
    return jnp.where(place > -window, jnp.minimum(place, lengths), -window).astype(jnp.int32)


@kernel
def _windows(
    images: jax.Array,
    corners: jax.Array,
    key: jax.Array | None,
    *,
    size: tuple[int, int],
    noise: str,
) -> jax.Array:
    batch, height, width, _ = images.shape
    rows = corners[:, 0, None, None] + np.arange(size[0], dtype=np.int32)[None, :, None]
    columns = corners[:, 1, None, None] + np.arange(size[1], dtype=np.int32)[None, None]
    image = jnp.arange(batch, dtype=jnp.int32)[:, None, None]
    windows = indexing.read(images, (image, rows, columns), 0 if noise == "zero" else None)
    if noise == "zero" or key is None or windows.size == 0:
        return windows
    x = lax.stop_gradient(images).astype(dtypes.accumulator(images.dtype))
    is_inside = indexing.in_range(rows, height) & indexing.in_range(columns, width)
    filling = _noise_like(x, key, windows.shape, noise).astype(images.dtype)
    return jnp.where(is_inside[..., None], windows, filling)


def _noise_like(x: jax.Array, key: jax.Array, shape: tuple[int, ...], noise: str) -> jax.Array:
    axes = (1, 2, 3) if noise == "uniform" else (1, 2)
    low, high = x.min(axes, keepdims=True), x.max(axes, keepdims=True)
    if noise == "uniform":
        return jax.random.uniform(key, shape, x.dtype, low, high)
    mean, deviation = x.mean(axes, keepdims=True), x.std(axes, keepdims=True)
    return jnp.clip(mean + deviation * jax.random.normal(key, shape, x.dtype), low, high)
