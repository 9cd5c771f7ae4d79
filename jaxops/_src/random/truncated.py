"""Normal distributions cut to any interval, by inverting the distribution function."""

from __future__ import annotations

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy import special

from jaxops._src.base import convert, dtypes, static
from jaxops._src.base.checks import require
from jaxops._src.base.convert import TensorLike
from jaxops._src.base.declaration import kernel, op
from jaxops._src.random import arguments, draws, philox

_REACH = 12
"""No draw lies this many deviations beyond the densest point, so a further bound is moved here."""

_TAIL = {np.dtype(np.float32): 8, np.dtype(np.float64): 30}
"""From here on the tail's mass nears underflow, and `_hazard` is exact."""


@op("ParameterizedTruncatedNormal")
def parameterized_truncated_normal(
    key: jax.Array,
    shape: TensorLike,
    means: TensorLike = 0.0,
    stdevs: TensorLike = 1.0,
    minvals: TensorLike = -2.0,
    maxvals: TensorLike = 2.0,
) -> jax.Array:
    """Normal numbers that lie from `minvals` to `maxvals`, however far out or close those are.

    Each parameter is a scalar, or a vector with an entry for each position on the first axis of
    `shape`. Bounds may be infinite. All four parameters have gradients, unlike in TensorFlow.

    >>> x = ops.random.parameterized_truncated_normal(jax.random.key(0), [99], 0, 1, 50, np.inf)
    >>> bool(50 <= x.min() < x.max() < 50.5)
    True
    """
    shape = static.shape(shape, "shape")
    if not shape:
        raise ValueError("shape must have at least one entry, got ()")
    given = dict(means=means, stdevs=stdevs, minvals=minvals, maxvals=maxvals)
    arrays = convert.matching(dtypes.FLOAT, **given)
    for name, array in zip(given, arrays, strict=True):
        if array.shape not in ((), (1,), shape[:1]):
            raise ValueError(f"{name} must be a scalar or of shape {shape[:1]}, got {array.shape}")
    mean, stddev, low, high = (array.reshape(array.size) for array in arrays)
    require(lambda stddev: stddev > 0, "stdevs must be positive, got {}", stddev)
    require(lambda low, high: low < high, "minvals {} must be less than maxvals {}", low, high)
    return _truncated_normal(arguments.single_key(key), [mean, stddev, low, high], shape=shape)


@kernel
def _truncated_normal(
    key: jax.Array, parameters: list[jax.Array], *, shape: tuple[int, ...]
) -> jax.Array:
    dtype = parameters[0].dtype
    working = dtypes.accumulator(dtype)
    mean, stddev, low, high = (
        jnp.expand_dims(part.astype(working), range(1, len(shape))) for part in parameters
    )
    u = draws.uniform(philox.stream_of_key(key), shape=shape, dtype=working)
    x = _quantile(u + jnp.finfo(working).epsneg, mean, stddev, low, high)
    return jnp.where((stddev > 0) & (low < high), x, jnp.nan).astype(dtype)


def _quantile(
    u: jax.Array, mean: jax.Array, stddev: jax.Array, low: jax.Array, high: jax.Array
) -> jax.Array:
    densest = jnp.clip(mean, low, high)
    low = jnp.maximum(low, densest - _REACH * stddev)
    high = jnp.minimum(high, densest + _REACH * stddev)
    # Mirror the interval if need be, so that it starts at its denser end.
    mirrored = mean - low > high - mean
    edge, scale = jnp.where(mirrored, high, low), jnp.where(mirrored, -stddev, stddev)
    u = jnp.where(mirrored, 1 - u, u)
    start, width = (edge - mean) / scale, (high - low) / stddev

    # Each form gets harmless arguments where it is not used, which keeps NaN out of the gradient.
    is_narrow, tail = width < _small(u), _TAIL[u.dtype]
    is_tail, wide = start > tail, jnp.where(is_narrow, 1, width)
    central = _central(u, jnp.where(is_tail, 0, start), wide)
    beyond_edge = jnp.where(
        is_narrow, _narrow(u, start, width), _far_out(u, jnp.where(is_tail, start, tail), wide)
    )
    x = jnp.where(is_narrow | is_tail, edge + scale * beyond_edge, mean + scale * central)
    return jnp.where(x < low, low, jnp.where(x > high, high, x))


def _central(u: jax.Array, start: jax.Array, width: jax.Array) -> jax.Array:
    below = (1 - u) * special.ndtr(start) + u * special.ndtr(start + width)
    above = (1 - u) * special.ndtr(-start) + u * special.ndtr(-start - width)
    z = special.ndtri(jnp.where(below < above, below, above))
    return jnp.where(below < above, z, -z)


def _narrow(u: jax.Array, start: jax.Array, width: jax.Array) -> jax.Array:
    """The distance from `start`, in an interval so short that the density decays exponentially."""
    decay = (start + width / 2) * width
    is_flat = decay < _small(u)
    steep = jnp.where(is_flat, 1, decay)
    return width * jnp.where(is_flat, u - decay * u * (1 - u) / 2, _exponential(u, steep) / steep)


def _far_out(u: jax.Array, start: jax.Array, width: jax.Array) -> jax.Array:
    """The distance from `start`, by Newton's method on the logarithm of the tail's mass."""
    rate = _hazard(start)

    def log_mass_lost(distance: jax.Array) -> jax.Array:
        return distance * (start + distance / 2) + jnp.log(_hazard(start + distance) / rate)

    target = _exponential(u, log_mass_lost(width))
    distance = 2 * (target / rate) / (1 + jnp.sqrt(1 + 2 * (target / rate) / rate))
    for _ in range(2):
        distance -= (log_mass_lost(distance) - target) / _hazard(start + distance)
    return distance


def _exponential(u: jax.Array, end: jax.Array) -> jax.Array:
    """The quantile of the standard exponential distribution, cut at `end`."""
    return -jnp.log1p(u * jnp.expm1(-end))


def _hazard(z: jax.Array) -> jax.Array:
    """The normal density at a large `z` over the mass beyond it: Laplace's continued fraction."""
    return z + 1 / (z + 2 / (z + 3 / (z + 4 / (z + 5 / z))))


def _small(like: jax.Array) -> float:
    """Where an error of second order meets the rounding error of a difference."""
    return float(jnp.finfo(like.dtype).eps) ** (1 / 3)
