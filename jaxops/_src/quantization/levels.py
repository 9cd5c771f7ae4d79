"""The scalars that quantized arithmetic derives from ranges, rounded as TensorFlow rounds them."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxops._src.base import convert, dtypes, ieee, static, wide
from jaxops._src.base.checks import require
from jaxops._src.base.wide import Wide
from jaxops._src.math.double import Double
from jaxops._src.quantization import ranges
from jaxops._src.quantization.quantize import snapped_to_level
from jaxops._src.quantization.ranges import Quantized

BYTES = dtypes.kind("uint8 or int8", np.uint8, np.int8)
_SUMS = dtypes.kind("int32", np.int32)


def operand(name: str, value: Any, **ends: Any) -> Quantized:
    """An 8-bit operand with its range, which must have a width."""
    q = convert.typed_tensor(value, name, BYTES)
    low, high = ranges.range_ends(q, None, **ends)
    low_name, high_name = ends
    message = f"{low_name} must be less than {high_name}, got {{}} and {{}}"
    require(lambda low, high: low < high, message, low, high)
    parts: list[Any] = [q, low, high]
    return Quantized(*parts)


def require_sum_type(dtype: Any) -> None:
    static.dtype(dtype, "dtype", _SUMS)


def ends_of(x: Quantized) -> tuple[jax.Array, jax.Array]:
    """The range in `float32`, or NaN where a traced one has no width."""
    low, high = ranges.prepared(x.output_min, x.output_max)
    return jnp.where(low < high, low, jnp.nan), jnp.where(low < high, high, jnp.nan)


def real_of_level(level: jax.Array, low: jax.Array, high: jax.Array, dtype: Any) -> jax.Array:
    """What the `int32` values `level` stand for in a range of 8-bit `dtype`. It has no gradient."""
    step = _span(low, high, dtype).times_power_of_two(-jnp.iinfo(dtype).bits)
    origin = Double.of_float32(snapped_to_level(low, step.to_float32()))
    return (origin + Double.of_int32(level - jnp.iinfo(dtype).min) * step).to_float32()


def level_of_real(real: jax.Array, low: jax.Array, high: jax.Array, dtype: Any) -> jax.Array:
    """The level of `dtype` for `real`, as `int32`. It is not clamped to the range."""
    return _wide_level(real, low, high, dtype).low.astype(jnp.int32)


def clamped_level(real: jax.Array, low: jax.Array, high: jax.Array, dtype: Any) -> jax.Array:
    """The nearest level that `dtype` has. In a range with no width, that is the lowest."""
    level = saturated(_wide_level(real, low, high, dtype), dtype)
    return jnp.where(low == high, np.dtype(dtype).type(jnp.iinfo(dtype).min), level)


def saturated(value: Wide, dtype: Any) -> jax.Array:
    """The signed `value`, clamped to `dtype`."""
    low, limits = value.low.astype(jnp.int32), jnp.iinfo(dtype)
    fits = value.high.astype(jnp.int32) == low >> 31
    extreme = jnp.where(wide.is_negative(value), np.int32(limits.min), np.int32(limits.max))
    return jnp.where(fits, jnp.clip(low, limits.min, limits.max), extreme).astype(dtype)


def zero_levels(*operands: Quantized) -> list[jax.Array]:
    """The level that stands for 0 in each 8-bit operand, as `int32`. It may lie out of range."""
    # Emulated `float64` is slow to compile, so the operands go through it together.
    low, high = (jnp.stack(ends) for ends in zip(*map(ends_of, operands), strict=True))
    levels = level_of_real(jnp.zeros_like(low), low, high, np.uint8)
    return [
        level + jnp.iinfo(x.output.dtype).min for level, x in zip(levels, operands, strict=True)
    ]


def product_range(a: Quantized, b: Quantized) -> tuple[jax.Array, jax.Array]:
    """The range of `int32` in which one step is the product of a step of `a` and one of `b`."""
    steps = (ieee.divide(high - low, 255.0) for low, high in map(ends_of, (a, b)))
    high = ieee.flushed(ieee.multiply(*steps)) * 2.0**31
    return -high, high


def _wide_level(real: jax.Array, low: jax.Array, high: jax.Array, dtype: Any) -> Wide:
    limits = jnp.iinfo(dtype)
    scale = Double.constant(2.0**limits.bits) / _span(low, high, dtype)
    steps = (Double.of_float32(real) * scale).nearest() - (Double.of_float32(low) * scale).nearest()
    return steps + wide.constant(limits.min)


def _span(low: jax.Array, high: jax.Array, dtype: Any) -> Double:
    """The range's width, with one step more."""
    count = 2.0 ** jnp.iinfo(dtype).bits
    return Double.of_float32(high - low) * Double.constant(count / (count - 1))
