"""The `(min, max)` ranges that travel beside TensorFlow's quantized tensors."""

from __future__ import annotations

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxops._src.base import convert, dtypes, ieee, raw, static
from jaxops._src.base.checks import require
from jaxops._src.base.convert import Tensor
from jaxops._src.base.declaration import outputs

QUANTIZED = dtypes.kind(
    "a quantized type (int8, uint8, int16, uint16 or int32)", "i1", "u1", "i2", "u2", "i4"
)


@outputs
class Quantized(NamedTuple):
    """Integers, and the real values that the lowest and highest of their type stand for."""

    output: jax.Array
    output_min: jax.Array
    output_max: jax.Array


def _axis_from_raw(axis: Any) -> int | None:
    axis = static.integer(axis, "axis", -1)
    return None if axis == -1 else axis


RAW_AXIS = raw.keyword("axis", -1, _axis_from_raw)
"""In TensorFlow's raw ops, `axis=-1` means one range for the whole tensor."""


def optional_axis(axis: Any, x: Tensor) -> int | None:
    if isinstance(axis, str):
        raise TypeError(f"the argument in that place is the axis; pass mode={axis!r}")
    return None if axis is None else static.axis(axis, "axis", x.ndim)


def range_ends(x: Tensor, axis: int | None, dtype: Any = np.float32, **ends: Any) -> list[Tensor]:
    """A range's two ends: scalars, or vectors as long as `axis` of `x`."""
    arrays = [convert.tensor(end, name, dtypes.FLOAT, hint=dtype) for name, end in ends.items()]
    for name, array in zip(ends, arrays, strict=True):
        if axis is None and array.size != 1:
            raise ValueError(f"{name} must be a scalar unless axis is given, got {array.shape}")
        if (
            axis is not None
            and array.shape != (x.shape[axis],)
            and not array.size == x.shape[axis] == 1
        ):
            raise ValueError(
                f"{name} must have shape ({x.shape[axis]},) for axis {axis} of an input of shape "
                f"{x.shape}, got {array.shape}"
            )
    shape = () if axis is None else (x.shape[axis],)
    return [array if array.shape == shape else array.reshape(shape) for array in arrays]


def ordered_range_ends(
    x: Tensor, axis: int | None, dtype: Any = np.float32, **ends: Any
) -> list[Tensor]:
    arrays = range_ends(x, axis, dtype, **ends)
    low_name, high_name = ends
    message = f"{low_name} must not exceed {high_name}, got {{}} and {{}}"
    require(lambda low, high: low <= high, message, *arrays)
    return arrays


def prepared(
    low: jax.Array, high: jax.Array, dtype: Any = np.float32
) -> tuple[jax.Array, jax.Array]:
    """The ends in `dtype`, or NaN where a traced range is the wrong way round."""
    low, high = (ieee.flushed(end.astype(dtype)) for end in (low, high))
    return jnp.where(low <= high, low, jnp.nan), jnp.where(low <= high, high, jnp.nan)


def along(end: jax.Array, axis: int | None, rank: int) -> jax.Array:
    """`end`, shaped to broadcast along `axis` of a tensor of `rank`."""
    return end if axis is None else jnp.expand_dims(end, [i for i in range(rank) if i != axis])


def side_scales(low: jax.Array, high: jax.Array, first: Any, last: Any) -> list[jax.Array]:
    """The largest scales at which `low` fits the level `first`, and `high` the level `last`."""
    scales = []
    for level, end in ((first, low), (last, high)):
        binds = ~(level * end <= 0)
        scale = ieee.divide(level, jnp.where(binds, end, 1))
        scales.append(jnp.where(binds, scale, jnp.finfo(end.dtype).max))
    return scales
