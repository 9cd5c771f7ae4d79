"""Comparisons, and logic on their results."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._src.base import convert, dtypes, static
from jaxops._src.base.checks import require_ascending
from jaxops._src.base.convert import TensorLike
from jaxops._src.base.declaration import kernel, op
from jaxops._src.math.elementwise import apply


@op("Equal", strings=("x", "y"), int64=("x", "y"))
def equal(x: TensorLike, y: TensorLike, *, incompatible_shape_error: bool = True) -> jax.Array:
    """`x == y`, broadcast, for numbers, bools or strings.

    With `incompatible_shape_error=False`, shapes that do not broadcast give a single `False`.

    >>> ops.math.equal(["a", "b"], "b")
    Array([False,  True], dtype=bool)
    """
    if static.flag(incompatible_shape_error, "incompatible_shape_error") or _broadcasts(x, y):
        return apply(lax.eq, dtypes.ANY, x=x, y=y)
    return jnp.array(False)


@op("NotEqual", strings=("x", "y"), int64=("x", "y"))
def not_equal(x: TensorLike, y: TensorLike, *, incompatible_shape_error: bool = True) -> jax.Array:
    """`x != y`, broadcast, for numbers, bools or strings. NaN differs from itself.

    With `incompatible_shape_error=False`, shapes that do not broadcast give a single `True`.

    >>> ops.not_equal(["cat", "dog"], "cat").tolist()
    [False, True]
    """
    if static.flag(incompatible_shape_error, "incompatible_shape_error") or _broadcasts(x, y):
        return apply(lax.ne, dtypes.ANY, x=x, y=y)
    return jnp.array(True)


def _broadcasts(x: Any, y: Any) -> bool:
    x, y = convert.matching(dtypes.ANY, x=x, y=y)
    return all(m == n or 1 in (m, n) for m, n in zip(x.shape[::-1], y.shape[::-1], strict=False))


@op("ApproximateEqual", int64=("x", "y"))
def approximate_equal(x: TensorLike, y: TensorLike, *, tolerance: TensorLike = 1e-5) -> jax.Array:
    """`abs(x - y) <= tolerance`, for operands of one shape.

    >>> ops.math.approximate_equal([1.0, 1.0], [1.25, 2.0], tolerance=0.5).tolist()
    [True, False]
    """
    x, y = convert.matching(dtypes.NUMBER, x=x, y=y)
    convert.require_same_shape(x=x, y=y)
    return _within(x, y, convert.tensor(tolerance, "tolerance", dtypes.FLOAT, rank=0))


@kernel
def _within(x: jax.Array, y: jax.Array, tolerance: jax.Array) -> jax.Array:
    if x.dtype in dtypes.INTEGER.dtypes:
        # Read as unsigned, the difference is right even where it has wrapped around.
        distance = (lax.max(x, y) - lax.min(x, y)).astype(f"u{x.dtype.itemsize}").astype(float)
    else:
        distance = jnp.abs(x - y)
    return distance <= tolerance.astype(distance.dtype)


@op("Less", int64=("x", "y"))
def less(x: TensorLike, y: TensorLike) -> jax.Array:
    """`x < y`, broadcast. False where either is NaN.

    >>> ops.less([1.0, 2.0, 3.0, np.nan], 2.0).tolist()
    [True, False, False, False]
    """
    return apply(lax.lt, dtypes.REAL, x=x, y=y)


@op("LessEqual", int64=("x", "y"))
def less_equal(x: TensorLike, y: TensorLike) -> jax.Array:
    """`x <= y`, broadcast. False where either is NaN.

    >>> ops.less_equal([1.0, 2.0, 3.0, np.nan], 2.0).tolist()
    [True, True, False, False]
    """
    return apply(lax.le, dtypes.REAL, x=x, y=y)


@op("Greater", int64=("x", "y"))
def greater(x: TensorLike, y: TensorLike) -> jax.Array:
    """`x > y`, broadcast. False where either is NaN.

    >>> ops.greater([1.0, 2.0, 3.0, np.nan], 2.0).tolist()
    [False, False, True, False]
    """
    return apply(lax.gt, dtypes.REAL, x=x, y=y)


@op("GreaterEqual", int64=("x", "y"))
def greater_equal(x: TensorLike, y: TensorLike) -> jax.Array:
    """`x >= y`, broadcast. False where either is NaN.

    >>> ops.greater_equal([1.0, 2.0, 3.0, np.nan], 2.0).tolist()
    [False, True, True, False]
    """
    return apply(lax.ge, dtypes.REAL, x=x, y=y)


@op("LogicalAnd")
def logical_and(x: TensorLike, y: TensorLike) -> jax.Array:
    """Where both of two bool tensors are true, broadcast.

    >>> ops.logical_and([True, True, False], [True, False, False]).tolist()
    [True, False, False]
    """
    return apply(lax.bitwise_and, dtypes.BOOL, x=x, y=y)


@op("LogicalOr")
def logical_or(x: TensorLike, y: TensorLike) -> jax.Array:
    """Where either of two bool tensors is true, broadcast.

    >>> ops.logical_or([True, True, False], [True, False, False]).tolist()
    [True, True, False]
    """
    return apply(lax.bitwise_or, dtypes.BOOL, x=x, y=y)


@op("LogicalNot")
def logical_not(x: TensorLike) -> jax.Array:
    """Where a bool tensor is false.

    >>> ops.logical_not([True, False]).tolist()
    [False, True]
    """
    return apply(lax.bitwise_not, dtypes.BOOL, x=x)


@op()
def compare_and_bitpack(input: TensorLike, threshold: TensorLike) -> jax.Array:
    """`input > threshold`, packed along the last axis into `uint8`, the highest bit first.

    `threshold` is a scalar, and the size of the last axis a multiple of 8.

    >>> ops.math.compare_and_bitpack([9, 0, 0, 0, 0, 0, 0, 9], 5)
    Array([129], dtype=uint8)
    """
    input, threshold = convert.matching(dtypes.ORDERED, input=input, threshold=threshold)
    convert.require_min_rank(input, "input", 1)
    if threshold.ndim:
        raise ValueError(f"threshold must be a scalar, got shape {threshold.shape}")
    if input.shape[-1] % 8:
        raise ValueError(f"the last size of input must be a multiple of 8, got shape {input.shape}")
    return _pack_above(input, threshold)


@kernel
def _pack_above(values: jax.Array, threshold: jax.Array) -> jax.Array:
    packed = jnp.packbits(values > threshold)
    return packed.reshape(*values.shape[:-1], values.shape[-1] // 8)


@op("Bucketize")
def bucketize(input: TensorLike, boundaries: TensorLike) -> jax.Array:
    """For each element, how many of the ascending `boundaries` it reaches, as `int32`.

    NaN falls in the last bucket. As in TensorFlow, `boundaries` are rounded to `float32`, and so
    is an integer `input`.

    >>> ops.bucketize([-5, 0, 10, 99], [0, 10, 100])
    Array([0, 1, 2, 2], dtype=int32)
    """
    values = convert.tensor(input, "input", dtypes.REAL)
    edges = convert.tensor(boundaries, "boundaries", dtypes.REAL, rank=1, hint=dtypes.FLOAT32)
    require_ascending("boundaries", edges)
    return _bucketize(values, edges)


@kernel
def _bucketize(values: jax.Array, edges: jax.Array) -> jax.Array:
    dtype = values.dtype if values.dtype == np.float64 else dtypes.FLOAT32
    edges, values = edges.astype(np.float32).astype(dtype), values.astype(dtype)
    return jnp.searchsorted(edges, values, side="right", method="scan_unrolled").astype(np.int32)
