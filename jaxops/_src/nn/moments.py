"""Means, variances and lengths along axes, by which layers normalize."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxops._src.base import convert, dtypes, static
from jaxops._src.base.convert import TensorLike
from jaxops._src.base.declaration import kernel, op, outputs


@outputs
class Moments(NamedTuple):
    """The mean, and the mean square of the distances from it."""

    mean: jax.Array
    variance: jax.Array


@op()
def moments(x: TensorLike, axes: int | Sequence[int] | None, *, keepdims: bool = False) -> Moments:
    """The mean and the variance of `x` over `axes`. The variance divides by the count.

    It stays accurate where the mean is much larger than the spread.

    >>> ops.nn.moments([[1.0, 10001.0], [3.0, 10003.0]], axes=[0]).variance
    Array([1., 1.], dtype=float32)
    """
    x = convert.tensor(x, "x", dtypes.FLOAT)
    return _moments(x, axes=_axes(axes, "axes", x.ndim), keep=static.flag(keepdims, "keepdims"))


@op()
def l2_normalize(
    x: TensorLike, axis: int | Sequence[int] | None = None, epsilon: float = 1e-12
) -> jax.Array:
    """Divides `x` by its length along `axis`, which by default is over all elements.

    The squared length counts as at least `epsilon`, so zeros stay zeros and have a finite gradient.

    >>> ops.nn.l2_normalize([[0.0, -4.0], [0.0, 0.0]], axis=1).tolist()
    [[0.0, -1.0], [0.0, 0.0]]
    """
    x = convert.tensor(x, "x", dtypes.INEXACT)
    epsilon = static.real(epsilon, "epsilon")
    return _l2_normalize(x, axes=_axes(axis, "axis", x.ndim), epsilon=epsilon)


def _axes(value: Any, name: str, rank: int) -> tuple[int, ...]:
    given = range(rank) if value is None else static.integers(value, name)
    axes = tuple(static.axis(each, name, rank) for each in given)
    if len(set(axes)) < len(axes):
        raise ValueError(f"{name} must not name an axis twice, got {given}")
    return axes


@kernel
def _moments(x: jax.Array, *, axes: tuple[int, ...], keep: bool) -> Moments:
    wide = x.astype(dtypes.accumulator(x.dtype))
    mean = wide.mean(axes, keepdims=True)
    # The distances have a mean of their own, which is the rounding error of the first.
    variance = (wide - lax.stop_gradient(mean)).var(axes, keepdims=keep)
    return Moments(mean.reshape(variance.shape).astype(x.dtype), variance.astype(x.dtype))


@kernel
def _l2_normalize(x: jax.Array, *, axes: tuple[int, ...], epsilon: float) -> jax.Array:
    wide = x.astype(dtypes.accumulator(x.dtype))
    squares = (wide * wide.conj()).real.sum(axes, keepdims=True)
    return (wide * lax.rsqrt(jnp.maximum(squares, epsilon)).astype(wide.dtype)).astype(x.dtype)
