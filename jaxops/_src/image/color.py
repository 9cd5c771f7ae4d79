"""Colour spaces, and changes of contrast, hue and saturation. Channels are the last axis."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxops._src.base import convert, dtypes, ieee, raw
from jaxops._src.base.convert import Tensor, TensorLike
from jaxops._src.base.declaration import kernel, op, version
from jaxops._src.image import pixels


@op("RGBToHSV")
def rgb_to_hsv(images: TensorLike) -> jax.Array:
    """Converts red, green and blue to hue, saturation and value, all from 0 to 1.

    Grey has hue 0, and black has saturation 0; their gradients there are 0. Among equal channels
    the first counts as the largest and the last as the smallest, as in TensorFlow's gradient.

    >>> ops.image.rgb_to_hsv([0.25, 0.5, 0.5])
    Array([0.5, 0.5, 0.5], dtype=float32)
    """
    return _rgb_to_hsv(pixels.of_channels(images, "images", 3, dtypes.FLOAT))


@op("HSVToRGB")
def hsv_to_rgb(images: TensorLike) -> jax.Array:
    """Converts hue, saturation and value, all from 0 to 1, to red, green and blue.

    A hue beyond that range does not wrap around. It has a gradient, which TensorFlow lacks.

    >>> ops.image.hsv_to_rgb([0.5, 0.5, 0.5])
    Array([0.25, 0.5 , 0.5 ], dtype=float32)
    """
    return _hsv_to_rgb(pixels.of_channels(images, "images", 3, dtypes.FLOAT))


def _as_float32(images: Any) -> Tensor:
    return convert.tensor(images, "images", dtypes.REAL).astype(np.float32)


_RAW_FLOATS = raw.keyword("images", build=lambda x: convert.tensor(x, "images", dtypes.FLOAT))


@version("AdjustContrast", images=raw.keyword("images", build=_as_float32))
@op("AdjustContrastv2", images=_RAW_FLOATS, min_value=raw.fixed(None), max_value=raw.fixed(None))
def adjust_contrast(
    images: TensorLike,
    contrast_factor: TensorLike,
    *,
    min_value: TensorLike | None = None,
    max_value: TensorLike | None = None,
) -> jax.Array:
    """Scales each pixel's distance from the mean of its image and channel by `contrast_factor`.

    `images` has shape `(..., height, width, channels)`. Floats are clipped only to a `min_value`
    or a `max_value` that is given. Integer pixels count as floats from 0 to 1, keep their type and
    saturate, here and in `adjust_hue` and `adjust_saturation`.

    >>> ops.image.adjust_contrast([[[1.0], [3.0]]], 2).ravel()
    Array([0., 4.], dtype=float32)
    """
    x = pixels.of_images(images, "images")
    bounds = dict(min_value=min_value, max_value=max_value)
    low, high = (None if end is None else pixels.amount(end, name) for name, end in bounds.items())
    return _adjust_contrast(x, pixels.amount(contrast_factor, "contrast_factor"), low, high)


@op("AdjustHue", images=_RAW_FLOATS)
def adjust_hue(images: TensorLike, delta: TensorLike) -> jax.Array:
    """Turns the hue of RGB images by `delta`, where 1 is a full turn.

    `images` has shape `(..., height, width, 3)`. Both arguments have gradients. Where channels
    tie, the gradient is the limit of that at colours where the earlier channel is the larger.

    >>> ops.image.adjust_hue([[[1.0, 0.0, 0.0]]], 0.5)
    Array([[[0., 1., 1.]]], dtype=float32)
    """
    return _adjust_hue(_rgb_images(images), pixels.amount(delta, "delta"))


@op("AdjustSaturation", images=_RAW_FLOATS)
def adjust_saturation(images: TensorLike, scale: TensorLike) -> jax.Array:
    """Multiplies the saturation of RGB images by `scale`, and keeps it between 0 and 1.

    `images` has shape `(..., height, width, 3)`. Both arguments have gradients, finite at grey.

    >>> ops.image.adjust_saturation([[[1.0, 0.5, 0.0]]], 0.5)
    Array([[[1.  , 0.75, 0.5 ]]], dtype=float32)
    """
    return _adjust_saturation(_rgb_images(images), pixels.amount(scale, "scale"))


def _rgb_images(images: Any) -> Tensor:
    x = pixels.of_channels(images, "images", 3)
    convert.require_min_rank(x, "images", 3)
    return x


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
def _adjust_contrast(
    images: jax.Array, factor: jax.Array, low: jax.Array | None, high: jax.Array | None
) -> jax.Array:
    x = pixels.as_floats(images)
    mean = x.mean((-3, -2), keepdims=True)
    x = (x - mean) * factor.astype(x.dtype) + mean
    x = x if high is None else jnp.minimum(x, high.astype(x.dtype))
    x = x if low is None else jnp.maximum(x, low.astype(x.dtype))
    return pixels.from_floats(x, images.dtype)


@kernel
def _adjust_hue(images: jax.Array, delta: jax.Array) -> jax.Array:
    """Moves a colour along the hexagon of those that have its smallest and largest channel.

    That is linear from one side of the hexagon to another. A corner, where channels tie, counts as
    a point of one side throughout, so the gradient is that of one linear piece, at grey too.
    """
    r, g, b = _channels(images)
    low, high = _extremes(r, g, b)
    side, middle = _side_and_middle(r, g, b)
    sixths, length = 6 * delta.astype(low.dtype), high - low
    whole = jnp.rint(sixths)
    along = jnp.where(side & 1, high - middle, middle - low) + (sixths - whole) * length
    corners = jnp.where(along > length, 1, jnp.where(along < 0, -1, 0))
    along -= corners.astype(low.dtype) * length
    side = (side + corners + (whole % 6).astype(int)) % 6
    middle = jnp.where(side & 1, high - along, low + along)
    # `low + (high - low)` can round to more than `high`.
    middle = ieee.straight_through(middle, jnp.clip(middle, low, high))

    def channel(falls: int) -> jax.Array:
        is_middle = (side == falls) | (side == (falls + 3) % 6)
        is_low = (side == (falls + 1) % 6) | (side == (falls + 2) % 6)
        return jnp.where(is_middle, middle, jnp.where(is_low, low, high))

    return _image([channel(falls) for falls in (1, 3, 5)], images.dtype)


@kernel
def _adjust_saturation(images: jax.Array, scale: jax.Array) -> jax.Array:
    rgb = _channels(images)
    low, high = _extremes(*rgb)
    scale = jnp.where(scale < 0, 0, scale.astype(low.dtype))
    is_full = (high - low) * scale > high
    scale = jnp.where(is_full, _ratio(high, high - low, unless=~is_full | (high <= 0)), scale)
    scale = jnp.where((high <= 0) & (low < 0), 0, scale)
    scaled = [high - (high - channel) * scale for channel in rgb]
    # Rounding can take the smallest channel of a full colour below 0.
    kept = [ieee.straight_through(x, jnp.where((x < 0) & (high > 0), 0, x)) for x in scaled]
    return _image(kept, images.dtype)


def _channels(images: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
    x = pixels.as_floats(images)
    return x[..., 0], x[..., 1], x[..., 2]


def _image(channels: list[jax.Array], dtype: np.dtype) -> jax.Array:
    return pixels.from_floats(jnp.stack(channels, axis=-1), dtype)


def _extremes(r: jax.Array, g: jax.Array, b: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The smallest and largest channel. A tie gives all of the gradient to one of them."""
    low = jnp.where((b <= r) & (b <= g), b, jnp.where(g <= r, g, r))
    return low, jnp.where((r >= g) & (r >= b), r, jnp.where(g >= b, g, b))


def _side_and_middle(r: jax.Array, g: jax.Array, b: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The sixth of the hues that holds a colour, and the channel that `_extremes` leaves over."""
    rg, gb, rb = r >= g, g >= b, r >= b
    side = jnp.where(
        rg, jnp.where(gb, 0, jnp.where(rb, 5, 4)), jnp.where(rb, 1, jnp.where(gb, 2, 3))
    )
    return side, jnp.where(rg == gb, g, jnp.where(rg == rb, b, r))


def _hue(r: jax.Array, g: jax.Array, b: jax.Array, high: jax.Array, span: jax.Array) -> jax.Array:
    difference = jnp.where(r == high, g - b, jnp.where(g == high, b - r, r - g))
    turn = _ratio(difference, span, unless=span == 0)
    sixths = jnp.where(r == high, turn, jnp.where(g == high, turn + 2, turn + 4))
    return jnp.where(sixths < 0, sixths + 6, sixths) / 6


def _pure_color(hue: jax.Array) -> list[jax.Array]:
    """Red, green and blue at full saturation and value.

    Where two sixths of the hues meet, the slope is that of the one which `_extremes` picks for the
    tie there. So the gradients of the two conversions undo each other.
    """
    sixths = ieee.multiply(hue, 6)
    is_greenish = sixths <= 3
    from_cyan = jnp.where(is_greenish, 3 - sixths, sixths - 3)
    red = jnp.where(from_cyan < 1, 0, jnp.where(from_cyan >= 2, 1, from_cyan - 1))
    more = jnp.where(from_cyan < 2, 1, jnp.where(from_cyan > 3, 0, 3 - from_cyan))
    less = jnp.where(from_cyan >= 1, 0, 1 - from_cyan)
    return [red, jnp.where(is_greenish, more, less), jnp.where(is_greenish, less, more)]


def _ratio(a: jax.Array, b: jax.Array, *, unless: jax.Array) -> jax.Array:
    return jnp.where(unless, 0, a / jnp.where(unless, 1, b))
