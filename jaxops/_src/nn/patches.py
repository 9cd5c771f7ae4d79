"""Copies each window into the channels."""

from __future__ import annotations

import jax

from jaxops._src.base import convert
from jaxops._src.base.convert import TensorLike
from jaxops._src.base.declaration import kernel, op
from jaxops._src.nn.window import SizesLike, Window, spatial_sizes


@op("ExtractImagePatches")
def extract_image_patches(
    images: TensorLike, ksizes: SizesLike, strides: SizesLike, rates: SizesLike, padding: str
) -> jax.Array:
    """Each window of NHWC images, flattened into the channels in the order row, column, channel.

    `ksizes` is the window's size and `rates` the distance between its elements. Like `strides`,
    they have an entry for each axis, or are one integer. `padding` is `VALID`, or `SAME` for zeros.

    >>> image = jnp.arange(6).reshape(1, 2, 3, 1)
    >>> ops.image.extract_image_patches(image, 2, 1, 1, "VALID")[0, 0]
    Array([[0, 1, 3, 4], [1, 2, 4, 5]], dtype=int32)
    """
    x = convert.tensor(images, "images", rank=4)
    size, dilations = spatial_sizes(ksizes, "ksizes", 4), (1, *spatial_sizes(rates, "rates", 4), 1)
    return _patches(x, window=Window.of(x.shape, size, strides, padding, dilations=dilations))


@op("ExtractVolumePatches")
def extract_volume_patches(
    input: TensorLike, ksizes: SizesLike, strides: SizesLike, padding: str
) -> jax.Array:
    """Each window of NDHWC volumes, flattened into the channels. See `extract_image_patches`.

    >>> frames = np.int32([1, 2, 3]).reshape(1, 3, 1, 1, 1)
    >>> ops.nn.extract_volume_patches(frames, (1, 2, 1, 1, 1), 1, "VALID").tolist()
    [[[[[1, 2]]], [[[2, 3]]]]]
    """
    x = convert.tensor(input, "input", rank=5)
    size = spatial_sizes(ksizes, "ksizes", 5)
    return _patches(x, window=Window.of(x.shape, size, strides, padding))


@kernel
def _patches(x: jax.Array, *, window: Window) -> jax.Array:
    return window.patches(x, 0)
