"""The types of pixels. Floats run from 0 to 1, and integers from 0 to their type's maximum."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike

from jaxops._src.base import convert, dtypes, ieee, static
from jaxops._src.base.convert import Tensor, TensorLike
from jaxops._src.base.declaration import kernel, op
from jaxops._src.math.casts import cast

# JAX may cut a 64-bit integer to 32 bits, which would change the brightness that it stands for.
PIXEL = dtypes.kind(
    "a real floating-point type, or an integer type of at most 32 bits",
    dtypes.FLOAT,
    *(dtype for dtype in dtypes.INTEGER.dtypes if dtype.itemsize < 8),
)


@op()
def convert_image_dtype(image: TensorLike, dtype: DTypeLike, saturate: bool = False) -> jax.Array:
    """`image` in `dtype`, scaled so that white stays white: 255 in `uint8` is 1 in a float.

    A value that an integer `dtype` cannot hold wraps around as in `cast`, or with `saturate`
    becomes the nearest that it can hold. Floats are never clipped, and from one float to another
    nothing is scaled.

    >>> ops.image.convert_image_dtype(np.uint8([0, 255]), jnp.float32)
    Array([0., 1.], dtype=float32)
    >>> ops.image.convert_image_dtype([0.5, 1.2], jnp.uint8, saturate=True)
    Array([127, 255], dtype=uint8)
    """
    x = convert.tensor(image, "image", PIXEL, hint=np.int32)
    dtype = dtypes.on_device(static.dtype(dtype, "dtype", PIXEL))
    return _converted(x, dtype=dtype, saturate=static.flag(saturate, "saturate"))


def of_images(value: Any, name: str, kind: dtypes.Kind = PIXEL) -> Tensor:
    """An array of shape `(..., height, width, channels)`."""
    images = convert.tensor(value, name, kind)
    convert.require_min_rank(images, name, 3)
    return images


def of_channels(value: Any, name: str, count: int, kind: dtypes.Kind = PIXEL) -> Tensor:
    """An array of shape `(..., count)`."""
    images = convert.tensor(value, name, kind)
    if images.shape[-1:] != (count,):
        channels = "1 channel" if count == 1 else f"{count} channels"
        raise ValueError(f"{name} must have {channels}, got shape {images.shape}")
    return images


def amount(value: Any, name: str) -> Tensor:
    """A scalar by which pixels are changed."""
    return convert.tensor(value, name, dtypes.FLOAT, rank=0, hint=np.float32)


def as_floats(images: jax.Array) -> jax.Array:
    """The floats to calculate with, which have 32 bits or more."""
    if images.dtype in dtypes.FLOAT.dtypes:
        return images.astype(dtypes.accumulator(images.dtype))
    return _converted(images, dtype=dtypes.FLOAT32, saturate=False)


def from_floats(images: jax.Array, dtype: np.dtype) -> jax.Array:
    """The way back from `as_floats`. Integers saturate."""
    return _converted(images, dtype=dtype, saturate=True)


@kernel
def _converted(x: jax.Array, *, dtype: np.dtype, saturate: bool) -> jax.Array:
    if dtype in dtypes.FLOAT.dtypes:
        if x.dtype in dtypes.INTEGER.dtypes:
            x = ieee.multiply(x.astype(dtypes.accumulator(dtype)), 1 / np.iinfo(x.dtype).max)
        return cast(x, dtype)
    if x.dtype in dtypes.INTEGER.dtypes:
        return _shifted(x, dtype, saturate)
    limits = np.iinfo(dtype)
    x = as_floats(x) * (limits.max + 0.5)
    if saturate:
        highest = x.dtype.type(limits.max)
        if int(highest) > limits.max:
            highest = np.nextafter(highest, x.dtype.type(0))
        x = jnp.clip(x, x.dtype.type(limits.min), highest)
    return cast(x, dtype)


def _shifted(x: jax.Array, dtype: np.dtype, saturate: bool) -> jax.Array:
    """From one integer type to another, where only a negative number can be out of range."""
    gained = np.iinfo(dtype).max.bit_length() - np.iinfo(x.dtype).max.bit_length()
    if saturate and dtype.kind == "u":
        x = jnp.maximum(x, 0)
    return x.astype(dtype) << gained if gained >= 0 else (x >> -gained).astype(dtype)
