"""Changes of brightness that treat all channels alike."""

from __future__ import annotations

import math

import jax
import jax.numpy as jnp
from jax import lax

from jaxops._src.base import convert, dtypes, symbolic
from jaxops._src.base.checks import require
from jaxops._src.base.convert import TensorLike
from jaxops._src.base.declaration import kernel, op
from jaxops._src.image import pixels


@op()
def adjust_brightness(image: TensorLike, delta: TensorLike) -> jax.Array:
    """Adds `delta` to every channel, on a scale where white is 1.

    Integer pixels keep their type and saturate. Floats are not clipped.

    >>> ops.image.adjust_brightness(np.uint8([0, 100, 250]), 0.2)
    Array([ 51, 151, 255], dtype=uint8)
    """
    x = convert.tensor(image, "image", pixels.PIXEL)
    return _adjust_brightness(x, pixels.amount(delta, "delta"))


@op()
def adjust_gamma(image: TensorLike, gamma: TensorLike = 1, gain: TensorLike = 1) -> jax.Array:
    """`gain * image ** gamma`, on a scale where white is 1. A `gamma` below 1 brightens.

    Integer pixels keep their type and saturate. Floats are not clipped.

    >>> ops.image.adjust_gamma(np.uint8([0, 64, 255]), 0.5)
    Array([  0, 128, 255], dtype=uint8)
    """
    x, gamma = convert.tensor(image, "image", pixels.PIXEL), pixels.amount(gamma, "gamma")
    require(lambda gamma: gamma >= 0, "gamma must not be negative, got {}", gamma)
    return _adjust_gamma(x, gamma, pixels.amount(gain, "gain"))


@op()
def per_image_standardization(image: TensorLike) -> jax.Array:
    """Shifts and scales each image to mean 0 and variance 1 over its pixels and channels.

    `image` has shape `(..., height, width, channels)` and any real type; the result is `float32`.
    The variance of `n` values counts as at least `1 / n`, so a flat image gives zeros, and has a
    finite gradient.

    >>> ops.image.per_image_standardization(np.uint8([[[10], [14]]])).ravel()
    Array([-1.,  1.], dtype=float32)
    """
    return _standardized(pixels.of_images(image, "image", dtypes.REAL))


@kernel
def _adjust_brightness(image: jax.Array, delta: jax.Array) -> jax.Array:
    x = pixels.as_floats(image)
    return pixels.from_floats(x + delta.astype(x.dtype), image.dtype)


@kernel
def _adjust_gamma(image: jax.Array, gamma: jax.Array, gain: jax.Array) -> jax.Array:
    x = pixels.as_floats(image)
    return pixels.from_floats(gain.astype(x.dtype) * x ** gamma.astype(x.dtype), image.dtype)


@kernel
def _standardized(image: jax.Array) -> jax.Array:
    x, axes = image.astype(jnp.float32), (-3, -2, -1)
    count = symbolic.as_float(jax.core.max_dim(math.prod(x.shape[-3:]), 1), x.dtype)
    # A rounded mean would leave a flat image a remainder, which the scale then magnifies.
    x -= lax.stop_gradient(x[..., :1, :1, :1])
    x -= x.mean(axes, keepdims=True)
    variance = jnp.square(x).mean(axes, keepdims=True)
    return x / jnp.sqrt(jnp.maximum(variance, 1 / count))
