"""Joins and reshapes quantized tensors."""

from __future__ import annotations

from collections.abc import Sequence, Sized

import jax
import jax.numpy as jnp
import numpy as np

from jaxops._src.array.joining import joining_axis
from jaxops._src.array.reshaping import resolved_shape
from jaxops._src.base import convert, ieee
from jaxops._src.base.convert import TensorLike
from jaxops._src.base.declaration import kernel, op
from jaxops._src.quantization import ranges
from jaxops._src.quantization.quantize import levels_per_unit, real_values
from jaxops._src.quantization.ranges import QUANTIZED, Quantized


@op("QuantizedConcat")
def quantized_concat(
    values: Sequence[TensorLike],
    input_mins: Sequence[TensorLike],
    input_maxes: Sequence[TensorLike],
    concat_dim: int = 0,
) -> Quantized:
    """Joins quantized tensors along `concat_dim`, in one range that holds all of theirs.

    That range starts at or below 0, and for a signed type it is symmetric. A tensor with another
    range is quantized anew, in mode `MIN_FIRST`.

    >>> ops.quantized_concat([np.uint8([200]), np.uint8([200])], [0, 0], [1, 2]).output
    Array([100, 200], dtype=uint8)
    """
    if not isinstance(values, Sized):
        raise TypeError(f"values must be a list of arrays, with concat_dim last; got {values!r}")
    if not 0 < len(values) == len(input_mins) == len(input_maxes):
        raise ValueError(
            "values, input_mins and input_maxes must be equally long and not empty, got "
            f"{len(values)}, {len(input_mins)} and {len(input_maxes)} entries"
        )
    parts = [convert.typed_tensor(value, "each of values", QUANTIZED) for value in values]
    convert.require_same_dtype(**{f"values[{i}]": part for i, part in enumerate(parts)})
    axis = joining_axis(parts, concat_dim, "concat_dim")
    ends = [
        ranges.ordered_range_ends(part, None, input_mins=low, input_maxes=high)
        for part, low, high in zip(parts, input_mins, input_maxes, strict=True)
    ]
    return _concat(parts, ends, axis=axis)


@op("QuantizedReshape")
def quantized_reshape(
    tensor: TensorLike, shape: Sequence[int], input_min: TensorLike, input_max: TensorLike
) -> Quantized:
    """Gives a quantized tensor a new shape, in which one size may be -1, and keeps its range.

    >>> ops.quantized_reshape(np.uint8([1, 2]), [-1, 1], 0, 6).output.shape
    (2, 1)
    """
    q = convert.typed_tensor(tensor, "tensor", QUANTIZED)
    ends = ranges.ordered_range_ends(q, None, input_min=input_min, input_max=input_max)
    return _reshape(q, *ends, shape=resolved_shape(q.shape, shape))


@kernel
def _reshape(q: jax.Array, low: jax.Array, high: jax.Array, *, shape: tuple[int, ...]) -> Quantized:
    return Quantized(q.reshape(shape), *ranges.prepared(low, high))


@kernel
def _concat(parts: list[jax.Array], ends: list[list[jax.Array]], *, axis: int) -> Quantized:
    dtype = parts[0].dtype
    prepared = (ranges.prepared(*pair) for pair in ends)
    lows, highs = (jnp.stack(side) for side in zip(*prepared, strict=True))
    low, high = jnp.minimum(lows.min(), 0), highs.max()
    if dtype.kind == "i":
        high = jnp.maximum(-low, abs(high))
        low = -high
    first = float(jnp.iinfo(dtype).min)
    last = min(float(jnp.iinfo(dtype).max), float(np.nextafter(np.float32(2**31), 0)))
    scale = levels_per_unit(high - low, dtype)
    offset = ieee.rounded(ieee.round_half_away(ieee.multiply(low, scale)) - first)

    def in_new_range(q: jax.Array, old_low: jax.Array, old_high: jax.Array) -> jax.Array:
        real = real_values(
            q, old_low, old_high, axis=None, mode="MIN_FIRST", narrow_range=False, dtype=low.dtype
        )
        levels = ieee.round_half_away(ieee.multiply(real, scale)) - offset
        moved = jnp.clip(levels, first, last).astype(dtype)
        return jnp.where((old_low == low) & (old_high == high), q, moved)

    return Quantized(jnp.concatenate(list(map(in_new_range, parts, lows, highs)), axis), low, high)
