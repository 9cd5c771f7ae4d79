"""Symmetric quantization and dequantization in one step."""

from __future__ import annotations

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._src.base import convert, dtypes, ieee, raw, static
from jaxops._src.base.convert import Tensor, TensorLike
from jaxops._src.base.declaration import kernel, op, outputs, version
from jaxops._src.quantization import ranges

_ROUND_MODES = ("HALF_TO_EVEN", "HALF_UP")
_RAW_TO_EVEN = raw.fixed("HALF_TO_EVEN")


@outputs
class RoundTripGradients(NamedTuple):
    """The gradient by the input, and zeros for the two ends of the range."""

    input_backprop: jax.Array
    input_min_backprop: jax.Array
    input_max_backprop: jax.Array


def _with_bounded_gradient(
    input: Any, input_min: Any, input_max: Any, axis: int | None, **options: Any
) -> jax.Array:
    """The fourth version passes a gradient only between the two ends, given or not."""
    y = quantize_and_dequantize(input, input_min, input_max, axis=axis, **options)
    x = convert.tensor(input, "input", dtypes.FLOAT)
    axis = axis if np.ndim(input_min) else None
    return _bounded(y, x, *_ends(x, axis, input_min, input_max), axis=axis)


@version(
    "QuantizeAndDequantize",
    input_min=raw.keyword("input_min", 0),
    input_max=raw.keyword("input_max", 0),
    axis=raw.fixed(None),
    round_mode=_RAW_TO_EVEN,
    narrow_range=raw.fixed(False),
)
@version("QuantizeAndDequantizeV2", axis=ranges.RAW_AXIS)
@version("QuantizeAndDequantizeV4", axis=ranges.RAW_AXIS, calls=_with_bounded_gradient)
@op(
    "QuantizeAndDequantizeV3",
    axis=ranges.RAW_AXIS,
    range_given=raw.keyword("range_given", True),
    round_mode=_RAW_TO_EVEN,
)
def quantize_and_dequantize(
    input: TensorLike,
    input_min: TensorLike,
    input_max: TensorLike,
    num_bits: int | Tensor = 8,
    axis: int | None = None,
    *,
    signed_input: bool = True,
    range_given: bool = False,
    round_mode: str = "HALF_TO_EVEN",
    narrow_range: bool = False,
) -> jax.Array:
    """Rounds `input` to the multiples of one step, the smallest at which the range fits.

    The gradient passes to `input` unchanged, also where it is clamped, and the range gets none.
    That of `raw_ops.QuantizeAndDequantizeV4` is `quantize_and_dequantize_grad` instead. To learn a
    range, use `fake_quant_with_min_max_vars`.

    Args:
        input: Floats of any shape. The 16-bit types are computed in `float32`.
        input_min: The lower end of the range: a scalar, or a vector along `axis`.
        input_max: The upper end.
        num_bits: The width of the integers, from 1 to 61 (62 if unsigned).
        axis: The axis that has a range for each position, or `None` for one range.
        signed_input: Whether the levels lie on both sides of 0, or start at it.
        range_given: Whether to use `input_min` and `input_max`. By default, as in TensorFlow, the
            range is measured from `input`.
        round_mode: Where a tie goes: `HALF_TO_EVEN`, or `HALF_UP` for the greater level.
        narrow_range: Leaves out the lowest signed level.

    Returns:
        The rounded values, with the shape and dtype of `input`.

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
        ties_up=static.choice(round_mode, "round_mode", _ROUND_MODES) == "HALF_UP",
        narrow_range=static.flag(narrow_range, "narrow_range"),
    )


@op("QuantizeAndDequantizeV4Grad", axis=ranges.RAW_AXIS)
def quantize_and_dequantize_grad(
    gradients: TensorLike,
    input: TensorLike,
    input_min: TensorLike,
    input_max: TensorLike,
    axis: int | None = None,
) -> RoundTripGradients:
    """Passes `gradients` where `input` lies in a range, and gives 0 where it would be clamped.

    This is the backward rule of `raw_ops.QuantizeAndDequantizeV4`. The result is linear in
    `gradients`, and differentiable in them.

    Args:
        gradients: The gradient by the forward op's result, with the shape and dtype of `input`.
        input: The floats that the forward op was given.
        input_min: The lower end of the range: a scalar, or a vector along `axis`.
        input_max: The upper end. Both ends count as inside.
        axis: The axis that has a range for each position, or `None` for one range.

    Returns:
        A `RoundTripGradients`, whose `input_backprop` has the shape and dtype of `input`. Its
        `input_min_backprop` and `input_max_backprop` are zeros.

    >>> ops.quantization.quantize_and_dequantize_grad([5.0, 5.0], [1.0, 2.0], -1, 1).input_backprop
    Array([5., 0.], dtype=float32)
    """
    dy, x = convert.matching(dtypes.FLOAT, gradients=gradients, input=input)
    convert.require_same_shape(gradients=dy, input=x)
    axis = ranges.optional_axis(axis, x)
    return _gradients(dy, x, *_ends(x, axis, input_min, input_max), axis=axis)


def _ends(x: Tensor, axis: int | None, low: Any, high: Any) -> list[Tensor]:
    return ranges.range_ends(x, axis, x.dtype, input_min=low, input_max=high)


def _is_within(x: jax.Array, low: jax.Array, high: jax.Array, axis: int | None) -> jax.Array:
    low, high = (ranges.along(end.astype(x.dtype), axis, x.ndim) for end in (low, high))
    return (x >= low) & (x <= high)


@kernel
def _bounded(
    y: jax.Array, x: jax.Array, low: jax.Array, high: jax.Array, *, axis: int | None
) -> jax.Array:
    return jnp.where(_is_within(x, low, high, axis), y, lax.stop_gradient(y))


@kernel
def _gradients(
    dy: jax.Array, x: jax.Array, low: jax.Array, high: jax.Array, *, axis: int | None
) -> RoundTripGradients:
    dx = dy * _is_within(x, low, high, axis).astype(dy.dtype)
    return RoundTripGradients(dx, jnp.zeros_like(low), jnp.zeros_like(high))


@kernel
def _round_trip(
    input: jax.Array,
    ends: list[jax.Array] | None,
    num_bits: Any,
    *,
    axis: int | None,
    signed: bool,
    ties_up: bool,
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
    scaled = ieee.multiply(x, jnp.minimum(low_scale, high_scale))
    levels = jnp.floor(scaled + 0.5) if ties_up else jnp.rint(scaled)
    return ieee.with_gradient_of(input, ieee.multiply(levels, step).astype(input.dtype))
