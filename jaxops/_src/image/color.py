"""Colour spaces, and changes of contrast, hue and saturation. Channels are the last axis."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxops._src.base import convert, dtypes
from jaxops._src.base.convert import Tensor, TensorLike
from jaxops._src.base.declaration import kernel, op


@op("RGBToHSV")
def rgb_to_hsv(images: TensorLike) -> jax.Array:
    """Converts red, green and blue to hue, saturation and value, all from 0 to 1.

    Grey has hue 0, and black has saturation 0; their gradients there are 0. Among equal channels
    the first counts as the largest and the last as the smallest, as in TensorFlow's gradient.

    >>> ops.image.rgb_to_hsv([0.25, 0.5, 0.5])
    Array([0.5, 0.5, 0.5], dtype=float32)
    """
    return _rgb_to_hsv(_three_channels(images, 1))


@op("HSVToRGB")
def hsv_to_rgb(images: TensorLike) -> jax.Array:
    """Converts hue, saturation and value, all from 0 to 1, to red, green and blue.

    A hue beyond that range does not wrap around. It has a gradient, which TensorFlow lacks.

    >>> ops.image.hsv_to_rgb([0.5, 0.5, 0.5])
    Array([0.25, 0.5 , 0.5 ], dtype=float32)
    """
    return _hsv_to_rgb(_three_channels(images, 1))


@op("AdjustContrastv2")
def adjust_contrast(images: TensorLike, contrast_factor: TensorLike) -> jax.Array:
    """Scales each pixel's distance from the mean of its image and channel by `contrast_factor`.

    `images` has shape `(..., height, width, channels)`. The result is not clipped.

    >>> ops.image.adjust_contrast([[[1.0], [3.0]]], 2).ravel()
    Array([0., 4.], dtype=float32)
    """
    x = convert.tensor(images, "images", dtypes.FLOAT)
    convert.require_min_rank(x, "images", 3)
    return _adjust_contrast(x, _amount(contrast_factor, "contrast_factor"))


@op("AdjustHue")
def adjust_hue(images: TensorLike, delta: TensorLike) -> jax.Array:
    """Turns the hue of RGB images by `delta`, where 1 is a full turn.

    `images` has shape `(..., height, width, 3)`. Both arguments have gradients, finite at grey.

    >>> ops.image.adjust_hue([[[1.0, 0.0, 0.0]]], 0.5)
    Array([[[0., 1., 1.]]], dtype=float32)
    """
    return _adjust_hue(_three_channels(images, 3), _amount(delta, "delta"))


@op("AdjustSaturation")
def adjust_saturation(images: TensorLike, scale: TensorLike) -> jax.Array:
    """Multiplies the saturation of RGB images by `scale`, and keeps it between 0 and 1.

    `images` has shape `(..., height, width, 3)`. Both arguments have gradients, finite at grey.

    >>> ops.image.adjust_saturation([[[1.0, 0.5, 0.0]]], 0.5)
    Array([[[1.  , 0.75, 0.5 ]]], dtype=float32)
    """
    return _adjust_saturation(_three_channels(images, 3), _amount(scale, "scale"))


def _three_channels(images: Any, min_rank: int) -> Tensor:
    x = convert.tensor(images, "images", dtypes.FLOAT)
    convert.require_min_rank(x, "images", min_rank)
    if x.shape[-1] != 3:
        raise ValueError(f"images must have 3 channels, got shape {x.shape}")
    return x


def _amount(value: Any, name: str) -> Tensor:
    return convert.tensor(value, name, dtypes.FLOAT, rank=0, hint=np.float32)


@kernel
def _rgb_to_hsv(images: jax.Array) -> jax.Array:
    rgb = _channels(images)
    low, high = _extremes(*rgb)
    saturation = _ratio(high - low, high, unless=high <= 0)
    return _image([_hue(*rgb, high, high - low), saturation, high], images.dtype)


@kernel
def _hsv_to_rgb(images: jax.Array) -> jax.Array:
    hue, saturation, value = _channels(images)
    rgb = [(1 - saturation + saturation * part) * value for part in _pure_color(hue)]
    return _image(rgb, images.dtype)


@kernel
def _adjust_contrast(images: jax.Array, factor: jax.Array) -> jax.Array:
    x = images.astype(dtypes.accumulator(images.dtype))
    mean = x.mean((-3, -2), keepdims=True)
    return ((x - mean) * factor.astype(x.dtype) + mean).astype(images.dtype)


@kernel
def _adjust_hue(images: jax.Array, delta: jax.Array) -> jax.Array:
    rgb = _channels(images)
    low, high = _extremes(*rgb)
    hue = _hue(*rgb, high, high - low) + delta.astype(low.dtype)
    parts = _pure_color(hue - jnp.floor(hue))
    # `low + (high - low)` can round to more than `high`.
    return _image([jnp.where(p == 1, high, low + (high - low) * p) for p in parts], images.dtype)


@kernel
def _adjust_saturation(images: jax.Array, scale: jax.Array) -> jax.Array:
    rgb = _channels(images)
    low, high = _extremes(*rgb)
    scale = jnp.maximum(scale.astype(low.dtype), 0)
    is_full = (high - low) * scale > high
    scale = jnp.where(is_full, _ratio(high, high - low, unless=~is_full | (high <= 0)), scale)
    scale = jnp.where(high <= 0, 0, scale)
    scaled = [high - (high - channel) * scale for channel in rgb]
    # Rounding can take the smallest channel of a full colour below 0.
    return _image([jnp.where((x < 0) & (high > 0), 0, x) for x in scaled], images.dtype)


def _channels(images: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
    x = images.astype(dtypes.accumulator(images.dtype))
    return x[..., 0], x[..., 1], x[..., 2]


def _image(channels: list[jax.Array], dtype: np.dtype) -> jax.Array:
    return jnp.stack(channels, axis=-1).astype(dtype)


def _extremes(r: jax.Array, g: jax.Array, b: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The smallest and largest channel. A tie gives all of the gradient to one of them."""
    low = jnp.where((b <= r) & (b <= g), b, jnp.where(g <= r, g, r))
    return low, jnp.where((r >= g) & (r >= b), r, jnp.where(g >= b, g, b))


def _hue(r: jax.Array, g: jax.Array, b: jax.Array, high: jax.Array, span: jax.Array) -> jax.Array:
    difference = jnp.where(r == high, g - b, jnp.where(g == high, b - r, r - g))
    turn = _ratio(difference, 6 * span, unless=span == 0)
    hue = jnp.where(r == high, turn, jnp.where(g == high, turn + 1 / 3, turn + 2 / 3))
    return jnp.where(hue < 0, hue + 1, hue)


def _pure_color(hue: jax.Array) -> list[jax.Array]:
    """Red, green and blue at full saturation and value."""
    sixths = 6 * hue
    ramps = abs(sixths - 3) - 1, 2 - abs(sixths - 2), 2 - abs(sixths - 4)
    return [jnp.clip(ramp, 0, 1) for ramp in ramps]


def _ratio(a: jax.Array, b: jax.Array, *, unless: jax.Array) -> jax.Array:
    return jnp.where(unless, 0, a / jnp.where(unless, 1, b))
