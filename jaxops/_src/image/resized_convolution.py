"""The one convolution that starts with a resize."""

from __future__ import annotations

import jax

from jaxops._src.base import convert, dtypes
from jaxops._src.base.convert import TensorLike
from jaxops._src.base.declaration import op
from jaxops._src.image import resampling
from jaxops._src.image.resize import bilinear
from jaxops._src.nn.convolution import fused_pad_conv2d
from jaxops._src.nn.window import SizesLike


@op("FusedResizeAndPadConv2D")
def fused_resize_and_pad_conv2d(
    input: TensorLike,
    size: TensorLike,
    paddings: TensorLike,
    filter: TensorLike,
    mode: str,
    strides: SizesLike,
    padding: str,
    *,
    resize_align_corners: bool = False,
) -> jax.Array:
    """`resize_bilinear` of NHWC images to `size`, in their type, and then `fused_pad_conv2d`."""
    x, weights = convert.matching(dtypes.FLOAT, input=input, filter=filter)
    grid = resampling.grid_of(size, resize_align_corners, False)
    resized = bilinear(resampling.image_batch(x), grid=grid, dtype=dtypes.accumulator(x.dtype))
    return fused_pad_conv2d(resized.astype(x.dtype), paddings, weights, mode, strides, padding)
