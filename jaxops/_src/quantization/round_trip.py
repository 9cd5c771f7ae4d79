"""Symmetric quantization and dequantization in one step."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jaxops._src.base import convert, dtypes, ieee, raw, static
from jaxops._src.base.convert import Tensor, TensorLike
from jaxops._src.base.declaration import kernel, op
from jaxops._src.quantization import ranges


@op("QuantizeAndDequantizeV3", axis=ranges.RAW_AXIS, range_given=raw.keyword("range_given", True))
def quantize_and_dequantize(
    input: TensorLike,
    input_min: TensorLike,
    input_max: TensorLike,
    num_bits: int | Tensor = 8,
    axis: int | None = None,
    *,
    signed_input: bool = True,
    range_given: bool = False,
    narrow_range: bool = False,
) -> jax.Array:
    """Rounds `input` to the multiples of one step, the smallest at which the range fits.

    Ties round to even. The gradient passes to `input` unchanged, also where it is clamped, and
    the range gets none. To learn a range, use `fake_quant_with_min_max_vars`.

    Args:
        input: Floats of any shape. The 16-bit types are computed in `float32`.
        input_min: The lower end of the range: a scalar, or a vector along `axis`.
        input_max: The upper end.
        num_bits: The width of the integers, from 1 to 61 (62 if unsigned).
        axis: The axis that has a range for each position, or `None` for one range.
        signed_input: Whether the levels lie on both sides of 0, or start at it.
        range_given: Whether to use `input_min` and `input_max`. By default, as in TensorFlow, the
            range is measured from `input`.
        narrow_range: Leaves out the lowest signed level.

    >>> ops.quantization.quantize_and_dequantize([-2.5, 0.5, 1.5, 9.0], -4, 3, 3, range_given=True)
    Array([-2.,  0.,  2.,  3.], dtype=float32)
    """
    if isinstance(num_bits, bool):
        raise TypeError(f"the fourth argument is num_bits; pass signed_input={num_bits}")
    x = convert.tensor(input, "input", dtypes.FLOAT)
    axis = ranges.optional_axis(axis, x)
    signed = static.flag(signed_input, "signed_input")
    ends = None
    if static.flag(range_given, "range_given"):
        dtype = dtypes.accumulator(x.dtype)
        ends = ranges.ordered_range_ends(x, axis, dtype, input_min=input_min, input_max=input_max)
    return _round_trip(
        x,
        ends,
        convert.bounded_integer(num_bits, "num_bits", 1, 62 - signed),
        axis=axis,
        signed=signed,
        narrow_range=static.flag(narrow_range, "narrow_range"),
    )


@kernel
def _round_trip(
    input: jax.Array,
    ends: list[jax.Array] | None,
    num_bits: Any,
    *,
    axis: int | None,
    signed: bool,
    narrow_range: bool,
) -> jax.Array:
    x = lax.stop_gradient(input).astype(dtypes.accumulator(input.dtype))
    if ends is None:
        others = [other for other in range(x.ndim) if other != axis]
        low, high = x.min(others, initial=jnp.inf), x.max(others, initial=-jnp.inf)
    else:
        low, high = lax.stop_gradient(ranges.prepared(ends[0], ends[1], x.dtype))
    low, high = (ranges.along(end, axis, x.ndim) for end in (low, high))

    count = ieee.power_of_two(num_bits - int(signed)).astype(x.dtype)
    count = jnp.where((num_bits >= 1) & (num_bits <= 62 - signed), count, jnp.nan)
    first, last = (int(narrow_range) - count) * int(signed), count - 1
    low_scale, high_scale = ranges.side_scales(low, high, first, last)
    low_binds = low_scale < high_scale
    step = ieee.divide(jnp.where(low_binds, low, high), jnp.where(low_binds, first, last))
    if ends is not None:
        low = jnp.where(low_binds, low, ieee.multiply(first, step))
        high = jnp.where(low_binds, ieee.multiply(last, step), high)
        x = jnp.maximum(jnp.minimum(x, high), low)
    levels = jnp.rint(ieee.multiply(x, jnp.minimum(low_scale, high_scale)))
    return ieee.with_gradient_of(input, ieee.multiply(levels, step).astype(input.dtype))
