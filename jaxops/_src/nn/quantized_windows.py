"""The convolution and the pools of 8-bit images that carry a range."""

from __future__ import annotations

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import DTypeLike

from jaxops._src.base import convert
from jaxops._src.base.convert import TensorLike
from jaxops._src.base.declaration import kernel, op, outputs
from jaxops._src.nn.average_pooling import sums_and_counts
from jaxops._src.nn.convolution import RAW_DILATIONS, centred_window
from jaxops._src.nn.max_pooling import pooled_images, unpooled_axis
from jaxops._src.nn.window import SizesLike, Window
from jaxops._src.quantization import levels, ranges
from jaxops._src.quantization.arithmetic import centred_product
from jaxops._src.quantization.ranges import Quantized


@outputs
class QuantizedImages(NamedTuple):
    """Integers, and the real values that the lowest and highest of their type stand for."""

    output: jax.Array
    min_output: jax.Array
    max_output: jax.Array


@op("QuantizedConv2D", dtype="out_type", dilations=RAW_DILATIONS)
def quantized_conv2d(
    input: TensorLike,
    filter: TensorLike,
    min_input: TensorLike,
    max_input: TensorLike,
    min_filter: TensorLike,
    max_filter: TensorLike,
    strides: SizesLike,
    padding: str,
    *,
    dtype: DTypeLike = np.int32,
    dilations: SizesLike = 1,
) -> QuantizedImages:
    """The exact `conv2d` of 8-bit NHWC images and filters, each counted from its level for 0.

    The operands are `uint8` or `int8`, as `quantize` makes them in mode `MIN_FIRST`, and padding
    stands for 0. `dtype` must be `int32`. The windows lie as in `fused_pad_conv2d`.

    >>> image, filter = np.uint8([[[[1], [2]]]]), np.uint8([[[[3]], [[4]]]])
    >>> ops.nn.quantized_conv2d(image, filter, 0, 1, 0, 1, 1, "VALID").output
    Array([[[[11]]]], dtype=int32)
    """
    levels.require_sum_type(dtype)
    x = levels.operand("input", input, min_input=min_input, max_input=max_input)
    weights = levels.operand("filter", filter, min_filter=min_filter, max_filter=max_filter)
    window = centred_window(x.output.shape, weights.output.shape, strides, padding, dilations)
    return _convolved(x, weights, window=window)


@op("QuantizedAvgPool")
def quantized_avg_pool(
    input: TensorLike,
    min_input: TensorLike,
    max_input: TensorLike,
    ksize: SizesLike,
    strides: SizesLike,
    padding: str,
) -> QuantizedImages:
    """`avg_pool` of 8-bit NHWC images, rounded towards the integer 0. The range stays.

    >>> row = np.uint8([1, 2]).reshape(1, 1, 2, 1)
    >>> ops.nn.quantized_avg_pool(row, 0, 255, (1, 1, 2, 1), 1, "VALID").output
    Array([[[[1]]]], dtype=uint8)
    """
    q, *ends = _operand(input, min_input, max_input)
    return _mean(q, *ends, window=Window.of_pool(q.shape, ksize, strides, padding))


@op("QuantizedMaxPool")
def quantized_max_pool(
    input: TensorLike,
    min_input: TensorLike,
    max_input: TensorLike,
    ksize: SizesLike,
    strides: SizesLike,
    padding: str,
) -> QuantizedImages:
    """`max_pool` of 8-bit NHWC images. The range stays.

    >>> row = np.uint8([1, 200]).reshape(1, 1, 2, 1)
    >>> output, low, high = ops.nn.quantized_max_pool(row, -1, 4, (1, 1, 2, 1), 1, "VALID")
    >>> output.tolist(), float(low), float(high)
    ([[[[200]]]], -1.0, 4.0)
    """
    q, *ends = _operand(input, min_input, max_input)
    axis = unpooled_axis(q.shape, ksize, strides, -1)
    return _largest(q, *ends, window=Window.of_pool(q.shape, ksize, strides, padding, axis))


def _operand(value: Any, low: Any, high: Any) -> list[Any]:
    q = convert.tensor(convert.typed_tensor(value, "input", levels.BYTES), "input", rank=4)
    return [q, *ranges.ordered_range_ends(q, None, min_input=low, max_input=high)]


@kernel
def _convolved(x: Quantized, filter: Quantized, *, window: Window) -> QuantizedImages:
    zero, filter_zero = levels.zero_levels(x, filter)
    weights = lax.collapse(filter.output, 0, -1)

    def filtered(q: jax.Array) -> jax.Array:
        patches = lax.collapse(window.patches(q, 0), 0, -1)
        sums = centred_product(patches, weights, jnp.int32(0), filter_zero)
        return sums.reshape(window.output_shape(q.shape, weights.shape[1]))

    # The input's level for 0 need not fit 8 bits, so it cannot serve as the padding.
    ones = jnp.ones((1, *x.output.shape[1:]), jnp.int8)
    sums = filtered(x.output) - zero * filtered(ones)
    return QuantizedImages(sums, *levels.product_range(x, filter))


@kernel
def _mean(q: jax.Array, low: jax.Array, high: jax.Array, *, window: Window) -> QuantizedImages:
    means = lax.div(*jnp.broadcast_arrays(*sums_and_counts(q.astype(jnp.int32), window)))
    return QuantizedImages(means.astype(q.dtype), *ranges.prepared(low, high))


@kernel
def _largest(q: jax.Array, low: jax.Array, high: jax.Array, *, window: Window) -> QuantizedImages:
    return QuantizedImages(pooled_images(q, window=window), *ranges.prepared(low, high))
