"""From the 32-bit sums of quantized arithmetic back to 8 bits."""

from __future__ import annotations

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike

from jaxops._src.base import convert, dtypes, ieee, static, wide
from jaxops._src.base.checks import require
from jaxops._src.base.convert import Tensor, TensorLike
from jaxops._src.base.declaration import kernel, op, outputs
from jaxops._src.base.wide import Wide
from jaxops._src.math.double import Double
from jaxops._src.quantization import ranges
from jaxops._src.quantization.levels import BYTES
from jaxops._src.quantization.quantize import snapped_to_level
from jaxops._src.quantization.ranges import Quantized

_SUMS = dtypes.kind("type int32", np.int32)

_FRACTION_BITS = 16
_UNIT = 2.0**_FRACTION_BITS


@outputs
class Range(NamedTuple):
    """The least and the greatest real value of a quantized tensor."""

    output_min: jax.Array
    output_max: jax.Array


@op("Requantize", dtype="out_type")
def requantize(
    input: TensorLike,
    input_min: TensorLike,
    input_max: TensorLike,
    requested_output_min: TensorLike,
    requested_output_max: TensorLike,
    dtype: DTypeLike,
) -> Quantized:
    """Converts quantized `int32` values to 8 bits in a range that you choose.

    Values outside the requested range are clamped to it. The integers have no gradient.

    Args:
        input: `int32` values of any shape, such as the result of a quantized product.
        input_min: The real value that the lowest `int32` stands for, as a scalar.
        input_max: The real value that the highest `int32` stands for.
        requested_output_min: The scalar lower end of the new range. It must not exceed 0.
        requested_output_max: The scalar upper end of the new range.
        dtype: `uint8`, or `int8` for the same levels less 128.

    Returns:
        A `Quantized`, whose `output` has the shape of `input` and the type `dtype`. Its
        `output_min` and `output_max` are the requested ends, in `float32`.

    >>> sums = np.int32([-(2**23), 0, 2**22])
    >>> ops.quantization.requantize(sums, -256, 256, -1, 1, jnp.uint8).output
    Array([  0, 128, 191], dtype=uint8)
    """
    q, low, high = _sums_and_range(input, input_min, input_max)
    new_low, new_high = ranges.ordered_range_ends(
        q,
        None,
        requested_output_min=requested_output_min,
        requested_output_max=requested_output_max,
    )
    require(lambda end: end <= 0, "requested_output_min must not exceed 0, got {}", new_low)
    return _requantize(q, low, high, new_low, new_high, dtype=static.dtype(dtype, "dtype", BYTES))


@op("RequantizationRange")
def requantization_range(input: TensorLike, input_min: TensorLike, input_max: TensorLike) -> Range:
    """Finds the range of real values that quantized `int32` values actually cover.

    The range is extended down to 0, so `requantize` accepts it. An empty `input` covers [0, 0]. The
    result is differentiable in `input_min` and `input_max`.

    Args:
        input: `int32` values of any shape, such as the result of a quantized product.
        input_min: The real value that the lowest `int32` stands for, as a scalar.
        input_max: The real value that the highest `int32` stands for.

    Returns:
        A `Range` of two `float32` scalars, `output_min` and `output_max`.

    >>> ops.quantization.requantization_range(np.int32([2**23, 2**24]), -256, 256)
    Range(output_min=Array(0., dtype=float32), output_max=Array(2., dtype=float32))
    """
    return _used_range(*_sums_and_range(input, input_min, input_max))


@op("QuantizeDownAndShrinkRange", dtype="out_type")
def quantize_down_and_shrink_range(
    input: TensorLike, input_min: TensorLike, input_max: TensorLike, dtype: DTypeLike
) -> Quantized:
    """Converts quantized `int32` values to 8 bits in the range that they actually cover.

    It is `requantize` into the range that `requantization_range` finds. The integers have no
    gradient, but that range is differentiable in `input_min` and `input_max`.

    Args:
        input: `int32` values of any shape, such as the result of a quantized product.
        input_min: The real value that the lowest `int32` stands for, as a scalar.
        input_max: The real value that the highest `int32` stands for.
        dtype: `uint8`, or `int8` for the same levels less 128.

    Returns:
        A `Quantized`, whose `output` has the shape of `input` and the type `dtype`. Its
        `output_min` and `output_max` are the `float32` ends of the new range.

    >>> sums = np.int32([0, 2**22, 2**24])  # They stand for 0, 0.5 and 2.
    >>> q = ops.quantization.quantize_down_and_shrink_range(sums, -256, 256, jnp.uint8)
    >>> [part.tolist() for part in q]
    [[0, 64, 255], 0.0, 2.0]
    """
    operands = _sums_and_range(input, input_min, input_max)
    return _shrink(*operands, dtype=static.dtype(dtype, "dtype", BYTES))


def _sums_and_range(input: Any, low: Any, high: Any) -> tuple[Tensor, ...]:
    q = convert.tensor(input, "input", _SUMS)
    return q, *ranges.ordered_range_ends(q, None, input_min=low, input_max=high)


@kernel
def _shrink(q: jax.Array, low: jax.Array, high: jax.Array, *, dtype: np.dtype) -> Quantized:
    used = _used_range(q, low, high)
    return Quantized(_to_bytes(q, *ranges.prepared(low, high), *used, dtype), *used)


@kernel
def _requantize(
    q: jax.Array,
    low: jax.Array,
    high: jax.Array,
    new_low: jax.Array,
    new_high: jax.Array,
    *,
    dtype: np.dtype,
) -> Quantized:
    new_ends = ranges.prepared(new_low, new_high)
    return Quantized(_to_bytes(q, *ranges.prepared(low, high), *new_ends, dtype), *new_ends)


@kernel
def _used_range(q: jax.Array, low: jax.Array, high: jax.Array) -> Range:
    if q.size == 0:
        return Range(jnp.float32(0), jnp.float32(0))
    least, most = _real_values(jnp.stack([q.min(), q.max()]), *ranges.prepared(low, high))
    return Range(jnp.minimum(least, 0), most)


def _real_values(q: jax.Array, low: jax.Array, high: jax.Array) -> jax.Array:
    """What `int32` levels stand for, worked out in `double` as TensorFlow does."""
    levels = q.astype(jnp.float32)  # TensorFlow widens them to `double` by way of `float`.
    step = Double.of_float32(high - low) * Double.constant(1 / (2**32 - 1))
    origin = Double.of_float32(snapped_to_level(low, step.to_float32()))
    exact = (origin + (Double.of_float32(levels) + Double.constant(2**31)) * step).to_float32()
    return ieee.with_gradient_of(low + (levels * 2.0**-32 + 0.5) * (high - low), exact)


def _to_bytes(
    q: jax.Array,
    low: jax.Array,
    high: jax.Array,
    new_low: jax.Array,
    new_high: jax.Array,
    dtype: np.dtype,
) -> jax.Array:
    """TensorFlow's 64-bit fixed point, with 16 bits of fraction."""
    has_width = abs(new_high - new_low) > 0
    new_width = jnp.where(has_width, new_high - new_low, 1)
    factors = Double.of_float32(jnp.stack([high - low, new_low])) * Double.constant(255 * _UNIT)
    ratios = factors / Double.of_float32(new_width)
    multiplier, output_offset = ratios.truncated()[0], ratios.nearest()[1]
    middle = ieee.multiply(ieee.multiply(low + high, 0.5), ieee.divide(255.0, new_width))
    input_offset = Double.of_float32(middle * _UNIT).truncated()
    offset = input_offset - output_offset + wide.constant(1 << (_FRACTION_BITS - 1))

    fixed = _shifted_product(wide.widened(q), multiplier) + offset
    level = jnp.where(fixed.high == 0, jnp.minimum(fixed.low >> _FRACTION_BITS, 255), 255)
    level = jnp.where(wide.is_negative(fixed) | ~has_width, 0, level)
    return (level.astype(jnp.int32) + jnp.iinfo(dtype).min).astype(dtype)


def _shifted_product(q: Wide, multiplier: Wide) -> Wide:
    """`q * multiplier >> 32` for a 32-bit `q`, without the overflow of a 64-bit product."""
    fraction = wide.widened((q * wide.widened(multiplier.low)).high.astype(jnp.int32))
    return q * wide.widened(multiplier.high.astype(jnp.int32)) + fraction
