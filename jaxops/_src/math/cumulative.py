"""Cumulative sums and products."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jaxops._src.base import convert, dtypes, static
from jaxops._src.base.convert import Tensor, TensorLike
from jaxops._src.base.declaration import kernel, op
from jaxops._src.base.running import running, shifted


@op("Cumsum", int64=("x",))
def cumsum(
    x: TensorLike, axis: int = 0, *, exclusive: bool = False, reverse: bool = False
) -> jax.Array:
    """The running sum along an axis, in the input's dtype.

    16-bit floats are added up in `float32`. Integers wrap around.

    Args:
        x: Numbers of rank 1 or more.
        axis: The static axis to run along.
        exclusive: Whether each sum stops short of its own element, so that the first is 0.
        reverse: Whether to run from the end.

    >>> ops.math.cumsum([1, 10, 100], exclusive=True, reverse=True)
    Array([110, 100,   0], dtype=int32)
    """
    return _accumulate(x, axis, exclusive, reverse, product=False)


@op("Cumprod", int64=("x",))
def cumprod(
    x: TensorLike, axis: int = 0, *, exclusive: bool = False, reverse: bool = False
) -> jax.Array:
    """The running product along an axis, with the arguments of `cumsum`.

    The gradient is exact at zeros.

    >>> ops.math.cumprod([2, 3, 4], exclusive=True)
    Array([1, 2, 6], dtype=int32)
    """
    return _accumulate(x, axis, exclusive, reverse, product=True)


@op("CumulativeLogsumexp")
def cumulative_logsumexp(
    x: TensorLike, axis: int = 0, *, exclusive: bool = False, reverse: bool = False
) -> jax.Array:
    """`log(cumsum(exp(x)))` without overflow, with the arguments of `cumsum`.

    >>> ops.math.cumulative_logsumexp([1000.0, 0.0, 0.0], exclusive=True)
    Array([ -inf, 1000., 1000.], dtype=float32)
    """
    x = convert.tensor(x, "x", dtypes.FLOAT)
    return _logarithms_of_sums(x, **_course(x, axis, exclusive, reverse))


def _accumulate(x: Any, axis: Any, exclusive: Any, reverse: Any, *, product: bool) -> jax.Array:
    x = convert.tensor(x, "x", dtypes.NUMBER)
    return _accumulated(x, product=product, **_course(x, axis, exclusive, reverse))


def _course(x: Tensor, axis: Any, exclusive: Any, reverse: Any) -> dict[str, Any]:
    return dict(
        axis=static.axis(axis, "axis", x.ndim),
        exclusive=static.flag(exclusive, "exclusive"),
        reverse=static.flag(reverse, "reverse"),
    )


@kernel
def _accumulated(
    x: jax.Array, *, axis: int, product: bool, exclusive: bool, reverse: bool
) -> jax.Array:
    terms = x.astype(dtypes.accumulator(x.dtype))
    totals = running(terms, axis, product=product, exclusive=exclusive, reverse=reverse)
    return totals.astype(x.dtype)


@kernel
def _logarithms_of_sums(x: jax.Array, *, axis: int, exclusive: bool, reverse: bool) -> jax.Array:
    if x.size == 0:
        return x
    totals = lax.cumlogsumexp(x.astype(dtypes.accumulator(x.dtype)), axis, reverse).astype(x.dtype)
    return shifted(totals, -jnp.inf, axis, reverse=reverse) if exclusive else totals
