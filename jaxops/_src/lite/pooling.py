"""The layers that reduce: pools and the mean."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._src.base import ieee, static, wide
from jaxops._src.base.declaration import kernel, op
from jaxops._src.lite import layer, params as maps
from jaxops._src.lite.params import QuantizationParams
from jaxops._src.lite.recording import recorded
from jaxops._src.lite.rescaling import InFixedPoint
from jaxops._src.lite.tensor import QuantizedTensor, holding
from jaxops._src.lite.window import PairLike, Window


@op()
def average_pool_2d(
    x: QuantizedTensor,
    filter_size: PairLike,
    *,
    strides: PairLike | None = None,
    padding: str = "VALID",
    activation: str | None = None,
    runtime: str = "xnnpack",
) -> QuantizedTensor:
    """The mean of each window of NHWC `x`, in the params of `x`. Padding does not count.

    `strides` is the filter's size unless it is given. The three runtimes agree on this layer.
    """
    window = _pool_window(x, filter_size, strides, padding)
    activation = layer.checked_activation(activation)
    layer.checked_runtime(runtime)
    result = holding(_average_pool(x, window=window, activation=activation), x.params)
    return recorded(result, "average_pool_2d", x, **_options(window), activation=activation)


@op()
def max_pool_2d(
    x: QuantizedTensor,
    filter_size: PairLike,
    *,
    strides: PairLike | None = None,
    padding: str = "VALID",
    activation: str | None = None,
    runtime: str = "xnnpack",
) -> QuantizedTensor:
    """The largest value in each window of NHWC `x`, in the params of `x`.

    `strides` is the filter's size unless it is given. Of equal values, the first gets the gradient.
    """
    window = _pool_window(x, filter_size, strides, padding)
    activation, runtime = layer.checked_activation(activation), layer.checked_runtime(runtime)
    result = holding(_max_pool(x, window=window, activation=activation, runtime=runtime), x.params)
    return recorded(result, "max_pool_2d", x, **_options(window), activation=activation)


@op()
def mean(
    x: QuantizedTensor,
    axis: int | Sequence[int],
    output_params: QuantizationParams,
    *,
    keep_dims: bool = False,
    runtime: str = "xnnpack",
) -> QuantizedTensor:
    """The mean over one axis or several."""
    x, output = layer.operand(x, "x"), layer.per_tensor(output_params, "output_params")
    axes = sorted({static.axis(each, "axis", x.ndim) for each in static.integers(axis, "axis")})
    if not axes or any(x.shape[each] == 0 for each in axes):
        raise ValueError(f"axis {axis} of x with shape {x.shape} holds nothing to average")
    keep_dims = static.flag(keep_dims, "keep_dims")
    is_xnnpack = layer.checked_runtime(runtime) == "xnnpack"
    scales = maps.used_scale(x.params), 1.0, maps.used_scale(output)
    rescale = None if is_xnnpack else InFixedPoint.of(*scales)
    values = _mean(x, output, rescale, axes=tuple(axes), keep_dims=keep_dims)
    return recorded(holding(values, output), "mean", x, axes, keep_dims=keep_dims)


def _pool_window(x: Any, size: Any, strides: Any, padding: Any) -> Window:
    shape = layer.operand(x, "x", rank=4).shape
    return Window.of(shape, size, size if strides is None else strides, padding)


def _options(window: Window) -> dict[str, Any]:
    return dict(filter_size=window.size, strides=window.strides, padding=window.padding)


def _with_fixed_params(x: QuantizedTensor) -> QuantizedTensor:
    """A pool's integers do not depend on the scale, whose two gradients would cancel to noise."""
    return holding(x.values, lax.stop_gradient(x.params))


def _reduced(x: jax.Array, start: Any, combine: Any, window: Window) -> jax.Array:
    pads = [(0, 0), *window.pads(x.shape), (0, 0)]
    start = np.asarray(start, x.dtype)
    return lax.reduce_window(x, start, combine, (1, *window.size, 1), (1, *window.strides, 1), pads)


@kernel
def _average_pool(x: QuantizedTensor, *, window: Window, activation: str) -> jax.Array:
    x = _with_fixed_params(x)
    counts = _reduced(jnp.ones((1, *x.shape[1:3], 1), jnp.int32), 0, lax.add, window)
    sums = _reduced(x.values.astype(jnp.int32), 0, lax.add, window)
    # The stored integers are averaged, so ties go away from the integer 0, not from the real one.
    levels = jnp.sign(sums) * ((abs(sums) + counts // 2) // counts)

    def real() -> jax.Array:
        return _reduced(layer.real_of(x), 0, lax.add, window) / counts.astype(jnp.float32)

    steps = levels - layer.zero_of(x).astype(jnp.int32)
    return layer.finish(steps, real, (x,), x.params, activation)


@kernel
def _max_pool(x: QuantizedTensor, *, window: Window, activation: str, runtime: str) -> jax.Array:
    x = _with_fixed_params(x)
    lowest = -np.inf if x.values.dtype == jnp.float32 else -128
    largest = holding(_reduced(x.values, lowest, lax.max, window), x.params)
    return layer.finish(
        layer.steps_of(largest), lambda: layer.real_of(largest), (x,), x.params, activation, runtime
    )


@kernel
def _mean(
    x: QuantizedTensor,
    output: QuantizationParams,
    rescale: InFixedPoint | None,
    *,
    axes: tuple[int, ...],
    keep_dims: bool,
) -> jax.Array:
    count = math.prod(x.shape[axis] for axis in axes)
    if rescale is None:
        steps = _mean_in_float32(x, output, axes, keep_dims)
    else:
        sums = layer.steps_of(x).sum(axes, jnp.int32, keepdims=keep_dims)
        extra = jnp.minimum(count.bit_length() - 1, 31 + rescale.shift)
        mantissa = divmod(wide.widened(rescale.mantissa) << extra, count)[0].low
        steps = InFixedPoint(mantissa.astype(jnp.int32), rescale.shift - extra)(sums)
    return layer.finish(
        steps, lambda: layer.real_of(x).mean(axes, keepdims=keep_dims), (x,), output
    )


def _mean_in_float32(
    x: QuantizedTensor, output: QuantizationParams, axes: tuple[int, ...], keep_dims: bool
) -> jax.Array:
    """XNNPACK scales the sum of the stored integers, and adds both zero points before it rounds."""
    count = np.float32(math.prod(x.shape[axis] for axis in axes))
    scale, zero = maps.grid(output)
    factor = ieee.multiply(ieee.divide(layer.scale_of(x), scale), 1 / count)
    offset = zero - ieee.multiply(layer.zero_of(x) * count, factor)
    sums = x.values.astype(jnp.int32).sum(axes, jnp.int32, keepdims=keep_dims)
    return jnp.rint(ieee.multiply(sums.astype(jnp.float32), factor) + offset) - zero
