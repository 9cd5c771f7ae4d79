"""A constant that training may change: from the file's numbers to real ones, and back."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._src.base import ieee, pytrees, wide
from jaxops._src.base.declaration import kernel
from jaxops._src.lite import params as maps
from jaxops._src.lite.arithmetic.surrogate import with_slope_of
from jaxops._src.lite.arithmetic.weighted_sums import Bias
from jaxops._src.lite.execution import Operand
from jaxops._src.lite.params import QuantizationParams
from jaxops._src.lite.tensor_info import TensorInfo

_MOST_BIAS_STEPS = {"int32": 2.0**30, "int64": 2.0**46}
"""The rest of the accumulator is for the products."""

_NEGLIGIBLE_SCALE = 1e-30


def symmetric(info: TensorInfo, kind: str, axis: int | None, least_scale: Any = 0.0) -> TensorInfo:
    """Float weights in the integers of `kind`, with the finest scales that cover them."""
    real, last = np.asarray(info.constant), jnp.iinfo(kind).max
    if not np.isfinite(real).all():
        raise ValueError(f"the weights {info.name!r} are not finite")
    others = tuple(each for each in range(real.ndim) if each != axis)
    scale = np.maximum(abs(real).max(others, initial=0) / last, least_scale).astype(np.float32)
    scale = np.where(scale < _NEGLIGIBLE_SCALE, max(scale.max(), np.float32(2**-16)), scale)
    levels = np.rint(real * np.expand_dims(1 / scale, others))
    info = info._replace(type=kind, params=QuantizationParams(scale, 0, kind, axis))
    return info._replace(constant=levels.astype(info.dtype))


def with_bias(
    weights: TensorInfo, kind: str, axis: int | None, bias: TensorInfo, bias_kind: str, factor: Any
) -> tuple[TensorInfo, TensorInfo]:
    """`symmetric` weights whose scales leave their bias room, and that bias."""
    real = np.asarray(bias.constant, np.float64).ravel()
    least = abs(real) * 1.001 / (_MOST_BIAS_STEPS[bias_kind] * factor)
    weights = symmetric(weights, kind, axis, least.max() if axis is None else least)
    scale = np.maximum(weights.grid.scale * factor, maps.SMALLEST_SCALE)
    params = QuantizationParams(scale, 0, np.int32, None if axis is None else 0)
    return weights, TensorInfo(
        bias.name, real.shape, bias_kind, params, np.rint(real / scale).astype(bias_kind)
    )


def rounded_to(info: TensorInfo, real: np.ndarray) -> TensorInfo:
    """A constant at the params that `info` has. A NaN, which marks a fault, becomes 0."""
    with np.errstate(over="ignore"):
        levels = np.rint(np.nan_to_num(real) / info.grid.scale) + info.grid.zero_point
    return info._replace(constant=np.asarray(levels).clip(*info.grid.limits).astype(info.dtype))


def real_weights(info: TensorInfo) -> np.ndarray:
    values = np.asarray(info.constant, np.float32)
    if not info.is_quantized:
        return values
    shape = [-1 if axis == info.grid.axis else 1 for axis in range(values.ndim)]
    return (values - info.grid.zero_point.reshape(shape)) * info.grid.scale.reshape(shape)


def rounded_weights(
    real: jax.Array, info: TensorInfo, least_scale: Any, may_shrink: bool
) -> Operand:
    """What the file would hold for `real`, with a straight-through gradient."""
    if info.sparsity:
        pattern = np.zeros(info.shape, bool)
        pattern.flat[info.sparsity.positions] = True
        real = jnp.where(pattern, real, 0)
    if info.type == "float16":
        halves = ieee.narrowed(real, jnp.float16).astype(jnp.float32)
        return Operand(ieee.straight_through(real, halves), info)
    if not info.is_quantized:
        return Operand(real, info)
    is_symmetric = info.type != "uint8" and not info.grid.zero_point.any()
    # Some kernels overflow on the lowest integer, so it stays out of weights that lack it.
    is_narrow = is_symmetric and np.asarray(info.constant).min(initial=0) > info.grid.limits[0]
    old = pytrees.made(QuantizationParams, **vars(info.grid) | {"narrow_range": bool(is_narrow)})
    levels, params = _with_room(
        real, old, least_scale, is_symmetric=is_symmetric, may_shrink=may_shrink
    )
    if is_symmetric:  # Kernels are chosen by it, so it stays concrete.
        params = pytrees.made(QuantizationParams, **vars(params) | {"zero_point": old.zero_point})
    return Operand(levels, info._replace(params=params))


class StoredBias:
    """Integers at the scale of their layer's weights, times a `factor`."""

    def __init__(self, info: TensorInfo, weights: TensorInfo, factor: Any) -> None:
        self._info, self._factor, self._weights_scale = info, factor, weights.grid.scale
        self._stored = np.asarray(info.constant)
        if self._weights_scale.shape not in ((), (self._stored.size,)):
            raise ValueError(
                f"a bias of shape {info.shape} does not fit weights of {weights.shape}"
            )
        self.real = self._stored.astype(np.float32) * self.scale(self._weights_scale)

    def scale(self, weights_scale: Any) -> Any:
        return (weights_scale * self._factor).clip(maps.SMALLEST_SCALE)

    def least_weights_scale(self, real: jax.Array) -> jax.Array:
        """The scale from which `real` fits the integers, as the file's own bias does."""
        most = np.maximum(
            _MOST_BIAS_STEPS[self._info.type], 1.0001 * abs(self._stored.astype(float))
        )
        needed = abs(lax.stop_gradient(real)) * (1 / (most * self._factor)).astype(np.float32)
        return needed.ravel() if self._weights_scale.ndim else needed.max()

    def rounded(self, real: jax.Array, weights_scale: Any) -> Bias:
        """At the old scale only the change is rounded, since `float32` cannot hold every bias."""
        is_same = weights_scale == self._weights_scale
        return _moved(Bias.of(self._stored), real, self.real, self.scale(weights_scale), is_same)


@kernel
def _with_room(
    real: jax.Array,
    old: QuantizationParams,
    least_scale: Any,
    *,
    is_symmetric: bool,
    may_shrink: bool,
) -> tuple[jax.Array, QuantizationParams]:
    """The levels, and their params: the `old` ones for each channel that they still cover.

    `apply` and `save` compile this apart, so no step leaves the compiler a choice of rounding.
    """
    known, others = lax.stop_gradient(real), [axis for axis in range(real.ndim) if axis != old.axis]
    low, high = (end(known, others, initial=0) for end in (jnp.min, jnp.max))
    (first, last), scale, zero = old.limits, old.scale, old.zero_point
    fits = (low > (first - zero - 0.5) * scale) & (high < (last - zero + 0.5) * scale)
    if is_symmetric:
        wider = jnp.maximum(low * (1 / first), high * (1 / last))
    else:
        low = jnp.minimum(low, (first - zero) * scale)
        wider = (jnp.maximum(high, (last - zero) * scale) - low) * (1 / (last - first - 1))
    fits, wider = fits & (scale >= least_scale), jnp.maximum(wider, least_scale)
    if may_shrink:
        fits &= (wider > scale * (1 - 0.5 / last)) | (wider < _NEGLIGIBLE_SCALE)
    scale = jnp.where(fits, scale, wider)
    factor = ieee.divide(1.0, scale)
    zero = zero if is_symmetric else jnp.where(fits, zero, first - jnp.floor(low * factor))
    scale, zero, factor = lax.optimization_barrier((scale, zero, factor))
    steps = real * jnp.expand_dims(factor, others)
    levels = jnp.clip(jnp.rint(steps) + jnp.expand_dims(zero, others), first, last)
    grown = pytrees.made(QuantizationParams, **vars(old) | {"scale": scale, "zero_point": zero})
    return with_slope_of(steps, levels), grown


@kernel
def _moved(
    stored: Bias, real: jax.Array, original: jax.Array, scale: jax.Array, is_same: jax.Array
) -> Bias:
    is_same = jnp.broadcast_to(is_same, real.shape)
    steps = ieee.divide(jnp.where(is_same, real - original, real), scale)
    whole = ieee.round_half_away(lax.stop_gradient(steps))
    kept = jax.tree.map(lambda part: jnp.where(is_same, part, 0), stored)
    if isinstance(stored.integers, wide.Wide):
        high, low = (part.astype(jnp.uint32) for part in divmod(abs(whole), 2.0**32))
        return Bias(
            kept.integers + wide.negated_if(whole < 0, wide.Wide(high, low)), kept.smooth + steps
        )
    return Bias(kept.integers + whole.astype(jnp.int32), kept.smooth + steps)
