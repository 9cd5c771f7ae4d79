"""Grey and YUV, the colour spaces that are linear in red, green and blue."""

from __future__ import annotations

import jax
import jax.numpy as jnp

from jaxops._src.base import dtypes, halves
from jaxops._src.base.convert import TensorLike
from jaxops._src.base.declaration import kernel, op
from jaxops._src.image import pixels

# Each row has the weights of one new channel.
_GREY_OF_RGB = ((0.2989, 0.587, 0.114),)
_YUV_OF_RGB = (
    (0.299, 0.587, 0.114),
    (-0.14714119, -0.28886916, 0.43601035),
    (0.61497538, -0.51496512, -0.10001026),
)
_RGB_OF_YUV = ((1, 0, 1.13988303), (1, -0.394642334, -0.58062185), (1, 2.03206185, 0))


@op()
def rgb_to_grayscale(images: TensorLike) -> jax.Array:
    """The brightness that the eye sees in RGB images, as one channel of the same type.

    >>> ops.image.rgb_to_grayscale(np.uint8([[255, 0, 0], [0, 255, 0], [0, 0, 255]])).ravel()
    Array([ 76, 149,  29], dtype=uint8)
    """
    return _mixed(pixels.of_channels(images, "images", 3), weights=_GREY_OF_RGB)


@op()
def grayscale_to_rgb(images: TensorLike) -> jax.Array:
    """Repeats the one channel of grey images three times.

    >>> ops.image.grayscale_to_rgb(np.uint8([[7]]))
    Array([[7, 7, 7]], dtype=uint8)
    """
    grey = pixels.of_channels(images, "images", 1, dtypes.ORDERED)
    return halves.broadcast_to(grey, (*grey.shape[:-1], 3))


@op()
def rgb_to_yuv(images: TensorLike) -> jax.Array:
    """Converts red, green and blue from 0 to 1 to a brightness and two differences of colour.

    The differences can be negative, so it takes only floats.

    >>> np.asarray(ops.image.rgb_to_yuv([1.0, 0.0, 0.0])).round(3)
    array([ 0.299, -0.147,  0.615], dtype=float32)
    """
    return _mixed(pixels.of_channels(images, "images", 3, dtypes.FLOAT), weights=_YUV_OF_RGB)


@op()
def yuv_to_rgb(images: TensorLike) -> jax.Array:
    """The inverse of `rgb_to_yuv`. The result is not clipped.

    >>> np.asarray(ops.image.yuv_to_rgb([0.5, 0.5, 0.0])).round(3)
    array([0.5  , 0.303, 1.516], dtype=float32)
    """
    return _mixed(pixels.of_channels(images, "images", 3, dtypes.FLOAT), weights=_RGB_OF_YUV)


@kernel
def _mixed(images: jax.Array, *, weights: tuple[tuple[float, ...], ...]) -> jax.Array:
    x = pixels.as_floats(images)
    channels = [a * x[..., 0] + b * x[..., 1] + c * x[..., 2] for a, b, c in weights]
    return pixels.from_floats(jnp.stack(channels, axis=-1), images.dtype)
