"""Between real values and integers, in TensorFlow's three modes."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import DTypeLike

from jaxops._src.base import convert, dtypes, ieee, raw, static
from jaxops._src.base.convert import TensorLike
from jaxops._src.base.declaration import kernel, op
from jaxops._src.math.double import Double
from jaxops._src.quantization import ranges
from jaxops._src.quantization.ranges import QUANTIZED, RAW_AXIS, Quantized

_MODES = ("MIN_COMBINED", "MIN_FIRST", "SCALED")
_ROUNDINGS = {
    "HALF_AWAY_FROM_ZERO": lax.RoundingMethod.AWAY_FROM_ZERO,
    "HALF_TO_EVEN": lax.RoundingMethod.TO_NEAREST_EVEN,
}


def _lone_range_as_scalars(result: Quantized) -> tuple[jax.Array, ...]:
    output, *ends = result
    return output, *(end.reshape(()) if end.size == 1 else end for end in ends)


@op(
    "QuantizeV2",
    dtype="T",
    axis=RAW_AXIS,
    returns=raw.Returns(Quantized._fields, _lone_range_as_scalars),
)
def quantize(
    input: TensorLike,
    min_range: TensorLike,
    max_range: TensorLike,
    dtype: DTypeLike,
    axis: int | None = None,
    *,
    mode: str = "MIN_COMBINED",
    round_mode: str = "HALF_AWAY_FROM_ZERO",
    narrow_range: bool = False,
    ensure_minimum_range: TensorLike = 0.01,
) -> Quantized:
    """Maps real values to the integers of `dtype`.

    The range is first widened to hold 0. Pass the range that comes back, not the one given, to
    `dequantize`.

    The integers have no gradient. To train through rounding, use `fake_quant_with_min_max_vars`.

    Args:
        input: Floats of any shape. The arithmetic is `float32`.
        min_range: The lower end: a scalar, or a vector along `axis`.
        max_range: The upper end.
        dtype: `int8`, `uint8`, `int16`, `uint16` or `int32`.
        axis: The axis that has a range for each position, or `None` for one range.
        mode: `MIN_COMBINED` spreads the range over all the levels. `MIN_FIRST` does too, but rounds
            the lower end to a level first, so that 0 is exact. `SCALED` only multiplies: 0 is 0.
        round_mode: `HALF_AWAY_FROM_ZERO`, or with `SCALED` also `HALF_TO_EVEN`.
        narrow_range: Leaves out the lowest level. As in TensorFlow, only `SCALED` has this option.
        ensure_minimum_range: The least width of the range, as a share of `max(1, |min|, |max|)`.

    Returns:
        A `Quantized`, whose `output` has the shape of `input` and the type `dtype`. Its
        `output_min` and `output_max` are the `float32` ends of the range that was used, as scalars
        or as vectors along `axis`.

    >>> ops.quantization.quantize([-1.0, 0.0, 0.5], -1, 1, jnp.int8, mode="SCALED").output
    Array([-127,    0,   64], dtype=int8)
    """
    x = convert.tensor(input, "input", dtypes.FLOAT)
    axis = ranges.optional_axis(axis, x)
    mode = static.choice(mode, "mode", _MODES)
    round_mode = static.choice(round_mode, "round_mode", _ROUNDINGS)
    if round_mode == "HALF_TO_EVEN" and mode != "SCALED":
        raise ValueError(f"round_mode HALF_TO_EVEN needs mode SCALED, got {mode}")
    return _quantize(
        x,
        *ranges.ordered_range_ends(x, axis, min_range=min_range, max_range=max_range),
        convert.tensor(
            ensure_minimum_range, "ensure_minimum_range", dtypes.FLOAT, rank=0, hint=dtypes.FLOAT32
        ),
        dtype=static.dtype(dtype, "dtype", QUANTIZED),
        axis=axis,
        mode=mode,
        round_mode=round_mode,
        narrow_range=static.flag(narrow_range, "narrow_range"),
    )


@op("Dequantize", axis=RAW_AXIS)
def dequantize(
    input: TensorLike,
    min_range: TensorLike,
    max_range: TensorLike,
    axis: int | None = None,
    *,
    mode: str = "MIN_COMBINED",
    narrow_range: bool = False,
    dtype: DTypeLike = np.float32,
) -> jax.Array:
    """Maps the integers of `quantize` back to real values, given its range and options.

    The arithmetic is `float32`. The result is differentiable in the two ends of the range.

    Args:
        input: An array of any shape, of `int8`, `uint8`, `int16`, `uint16` or `int32`. Its dtype
            decides how many levels the range has.
        min_range: The `output_min` that `quantize` returned: a scalar, or a vector along `axis`.
        max_range: The `output_max` that it returned.
        axis: The axis that has a range for each position, or `None` for one range.
        mode: The mode that `quantize` was given: `MIN_COMBINED`, `MIN_FIRST` or `SCALED`.
        narrow_range: Whether the lowest level was left out. Only `SCALED` has this option.
        dtype: The floating-point type of the result.

    Returns:
        The real values, with the shape of `input` and the type `dtype`.

    >>> ops.quantization.dequantize(np.uint8([0, 51, 255]), 0, 5)
    Array([0., 1., 5.], dtype=float32)
    """
    q = convert.typed_tensor(input, "input", QUANTIZED)
    axis = ranges.optional_axis(axis, q)
    return real_values(
        q,
        *ranges.ordered_range_ends(q, axis, min_range=min_range, max_range=max_range),
        axis=axis,
        mode=static.choice(mode, "mode", _MODES),
        narrow_range=static.flag(narrow_range, "narrow_range"),
        dtype=static.dtype(dtype, "dtype", dtypes.FLOAT),
    )


@kernel
def _quantize(
    x: jax.Array,
    low: jax.Array,
    high: jax.Array,
    least_width: jax.Array,
    *,
    dtype: np.dtype,
    axis: int | None,
    mode: str,
    round_mode: str,
    narrow_range: bool,
) -> Quantized:
    x = x.astype(jnp.float32)
    low, high = _widened(*ranges.prepared(low, high), least_width.astype(jnp.float32))
    first, last = float(jnp.iinfo(dtype).min), float(jnp.iinfo(dtype).max)
    if mode == "SCALED":
        first += narrow_range
        scale = jnp.minimum(*ranges.side_scales(low, high, first, last))
        low, high = ieee.divide(first, scale), ieee.divide(last, scale)
    else:
        scale = levels_per_unit(high - low, dtype)
    start, stop, scale = (ranges.along(part, axis, x.ndim) for part in (low, high, scale))

    if mode == "SCALED":
        levels = lax.round(ieee.multiply(jnp.clip(x, start, stop), scale), _ROUNDINGS[round_mode])
    elif mode == "MIN_FIRST":
        offset = ieee.rounded(ieee.round_half_away(ieee.multiply(start, scale)) - first)
        levels = ieee.round_half_away(ieee.multiply(x, scale)) - offset
        last = min(last, float(np.nextafter(np.float32(2**31), 0)))
    else:
        steps = ieee.multiply(jnp.clip(x, start, stop) - start, scale)
        levels = ieee.round_half_away(steps + first) if first else jnp.floor(steps + 0.5)
    return Quantized(jnp.clip(levels, first, last).astype(dtype), low, high)


@kernel
def real_values(
    q: jax.Array,
    low: jax.Array,
    high: jax.Array,
    *,
    axis: int | None,
    mode: str,
    narrow_range: bool,
    dtype: np.dtype,
) -> jax.Array:
    low, high = (ranges.along(end, axis, q.ndim) for end in ranges.prepared(low, high))
    first, last = float(jnp.iinfo(q.dtype).min), float(jnp.iinfo(q.dtype).max)
    levels = q.astype(jnp.float32)
    if mode == "SCALED":
        step = ieee.divide(high, last)
        if first:
            step = jnp.maximum(ieee.divide(low, first + narrow_range), step)
        real = levels * step
    elif mode == "MIN_FIRST":
        step = _units_per_level(high - low, q.dtype)
        origin = ieee.rounded(snapped_to_level(low, step) - ieee.multiply(first, step))
        real = origin + ieee.multiply(levels, step)
    else:
        real = ieee.multiply(levels - first, ieee.divide(high - low, last - first)) + low
    return real.astype(dtype)


def snapped_to_level(value: jax.Array, step: jax.Array) -> jax.Array:
    """The multiple of `step` that is nearest to `value`, or `value` itself if `step` is 0."""
    count = ieee.round_half_away(ieee.divide(value, jnp.where(step == 0, 1, step)))
    return jnp.where(step == 0, value, ieee.multiply(count, step))


def _widened(low: jax.Array, high: jax.Array, least_width: jax.Array) -> tuple[jax.Array, ...]:
    width = ieee.multiply(jnp.maximum(1, jnp.maximum(abs(low), abs(high))), least_width)
    low = jnp.minimum(low, 0)
    return low, jnp.maximum(0, jnp.maximum(high, low + width))


# TensorFlow divides in `double` here. That shows only where the count of steps is no `float32`.


def levels_per_unit(width: jax.Array, dtype: Any) -> jax.Array:
    steps = 2.0 ** jnp.iinfo(dtype).bits - 1
    if np.float32(steps).item() == steps:
        scale = ieee.divide(steps, width)
    else:
        scale = (Double.constant(steps) / Double.of_float32(width)).to_float32()
    return jnp.where(ieee.flushed(width) > 0, scale, 0)


def _units_per_level(width: jax.Array, dtype: Any) -> jax.Array:
    steps = 2.0 ** jnp.iinfo(dtype).bits - 1
    if np.float32(steps).item() == steps:
        return ieee.divide(width, steps)
    exact = (Double.of_float32(width) / Double.constant(steps)).to_float32()
    return ieee.with_gradient_of(width / steps, exact)
