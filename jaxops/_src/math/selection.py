"""Ops that pick each element from one of their operands."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._src.base import convert, dtypes, symbolic
from jaxops._src.base.checks import require
from jaxops._src.base.convert import Tensor, TensorLike
from jaxops._src.base.declaration import kernel, op
from jaxops._src.base.sizes import nan_if, spoiled_if
from jaxops._src.math.elementwise import apply, broadcast

_CLIP_NAMES = ("t", "clip_value_min", "clip_value_max")


@op("Maximum", int64=("x", "y"), symbolic=symbolic.computed(symbolic.maximum))
def maximum(x: TensorLike, y: TensorLike) -> jax.Array:
    """The larger of `x` and `y`, broadcast, or NaN if either is. Ties give `x` the gradient.

    >>> jax.grad(ops.math.maximum, (0, 1))(1.0, 1.0)
    (Array(1., dtype=float32...), Array(0., dtype=float32...))
    """
    return apply(_larger, dtypes.REAL, x=x, y=y)


@op("Minimum", int64=("x", "y"), symbolic=symbolic.computed(symbolic.minimum))
def minimum(x: TensorLike, y: TensorLike) -> jax.Array:
    """The smaller of `x` and `y`, broadcast, or NaN if either is. Ties give `x` the gradient.

    >>> ops.minimum([1.0, 3.0, np.nan], 2.0).tolist()
    [1.0, 2.0, nan]
    """
    return apply(_smaller, dtypes.REAL, x=x, y=y)


def _larger(x: jax.Array, y: jax.Array) -> jax.Array:
    return nan_if(x != x, jnp.where(x >= y, x, y))


def _smaller(x: jax.Array, y: jax.Array) -> jax.Array:
    return nan_if(x != x, jnp.where(x <= y, x, y))


def _raw_clip_by_value(t: Any, clip_value_min: Any, clip_value_max: Any) -> jax.Array:
    """TensorFlow's op lets the lower bound win where the two cross."""
    operands = _clip_operands(t, clip_value_min, clip_value_max)
    return broadcast(*operands, function=_clip, names=_CLIP_NAMES)


@op("ClipByValue", int64=_CLIP_NAMES, calls=_raw_clip_by_value)
def clip_by_value(
    t: TensorLike, clip_value_min: TensorLike, clip_value_max: TensorLike
) -> jax.Array:
    """`t`, limited to a range whose bounds broadcast to its shape.

    `t` gets the gradient inside the range and on its bounds; outside, the nearer bound does. The
    two parts of a complex number are clipped separately. Bounds that cross are an error, or give
    NaN where they are traced floats.

    >>> ops.clip_by_value([-3.0, 0.5, 3.0], 0, 1)
    Array([0. , 0.5, 1. ], dtype=float32)
    """
    t, low, high = _clip_operands(t, clip_value_min, clip_value_max)
    message = "clip_value_min must not exceed clip_value_max, got {} and {}"
    require(lambda low, high: ~_crossed(low, high), message, low, high)
    return broadcast(t, low, high, function=_clip_to_ordered, names=_CLIP_NAMES)


def _clip_operands(*operands: Any) -> list[Tensor]:
    t, low, high = convert.matching(dtypes.NUMBER, **dict(zip(_CLIP_NAMES, operands, strict=True)))
    if low.ndim or high.ndim:
        shapes = dict(t=t.shape, clip_value_min=low.shape, clip_value_max=high.shape)
        if convert.broadcast_shape(**shapes) != t.shape:
            raise ValueError(
                f"the bounds must broadcast to the shape of t, {t.shape}; "
                f"got {low.shape} and {high.shape}"
            )
    return [t, low, high]


def _crossed(low: Any, high: Any) -> Any:
    if low.dtype in dtypes.COMPLEX.dtypes:
        return (low.real > high.real) | (low.imag > high.imag)
    with np.errstate(invalid="ignore"):  # NumPy warns of a NaN in `bfloat16`.
        return low > high


def _clip(t: jax.Array, low: jax.Array, high: jax.Array) -> jax.Array:
    if jnp.iscomplexobj(t):
        return lax.complex(_clip(t.real, low.real, high.real), _clip(t.imag, low.imag, high.imag))
    return _larger(_smaller(t, high), low)


def _clip_to_ordered(t: jax.Array, low: jax.Array, high: jax.Array) -> jax.Array:
    return spoiled_if(_crossed(low, high), _clip(t, low, high))


@op("SelectV2", strings=("t", "e"))
def select_v2(condition: TensorLike, t: TensorLike, e: TensorLike) -> jax.Array:
    """`t` where `condition` is true and `e` elsewhere, all three broadcast. Takes strings too.

    >>> ops.select_v2([True, False], [[1, 2], [3, 4]], 0)
    Array([[1, 0], [3, 0]], dtype=int32)
    """
    mask = convert.tensor(condition, "condition", dtypes.BOOL)
    choices = convert.matching(dtypes.ANY, t=t, e=e)
    return broadcast(mask, *choices, function=lax.select, names=("condition", "t", "e"))


@op("Select", strings=("x", "y"))
def where3(condition: TensorLike, x: TensorLike, y: TensorLike) -> jax.Array:
    """`x` where `condition` is true and `y` elsewhere. A vector `condition` picks whole rows.

    `x` and `y` have one shape, and may be strings. `condition` has that shape too, or is a scalar,
    or a vector as long as their first axis. `select_v2` broadcasts in the usual way instead.

    >>> ops.where3([True, False], [[1, 2], [3, 4]], [[0, 0], [0, 0]])
    Array([[1, 2], [0, 0]], dtype=int32)
    """
    mask = convert.tensor(condition, "condition", dtypes.BOOL)
    x, y = convert.matching(dtypes.ANY, x=x, y=y)
    convert.require_same_shape(x=x, y=y)
    if mask.shape not in ((), x.shape[:1], x.shape):
        raise ValueError(
            "condition must be a scalar, have one element for each row of x, or have the shape "
            f"of x, {x.shape}; got shape {mask.shape}"
        )
    return _select_rows(mask, x, y)


@kernel
def _select_rows(mask: jax.Array, x: jax.Array, y: jax.Array) -> jax.Array:
    return jnp.where(jnp.expand_dims(mask, range(mask.ndim, x.ndim)), x, y)
