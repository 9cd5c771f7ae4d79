"""Grayscale dilation, and its gradients."""

from __future__ import annotations

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._src.base import convert, dtypes, ieee, indexing
from jaxops._src.base.convert import TensorLike
from jaxops._src.base.declaration import kernel, op
from jaxops._src.nn import maxima
from jaxops._src.nn.window import SizesLike, Window, spatial_sizes


class _Winners(NamedTuple):
    """Each window's largest sum, and the position and the tap that give it."""

    sums: jax.Array
    positions: jax.Array
    taps: jax.Array


@op("Dilation2D", int64=("input", "filter"))
def dilation2d(
    input: TensorLike, filter: TensorLike, strides: SizesLike, rates: SizesLike, padding: str
) -> jax.Array:
    """The largest sum of an element and its weight, in each window and channel of NHWC images.

    `filter` has shape `(height, width, channels)`, and `rates` is the distance between its
    elements. `padding` is `SAME` or `VALID`, and does not count. Ties and NaN are treated as in
    `max_pool`, which this is for a filter of zeros.

    >>> row = jnp.array([1, 5, 2]).reshape(1, 1, 3, 1)
    >>> ops.nn.dilation2d(row, [[[0], [10]]], 1, 1, "VALID").ravel()
    Array([15, 12], dtype=int32)
    """
    x, weights = convert.matching(dtypes.REAL, input=input, filter=filter)
    return _dilated(x, weights, window=_window_of(x, weights, strides, rates, padding))


@op("Dilation2DBackpropInput", int64=("input", "filter", "out_backprop"))
def dilation2d_backprop_input(
    input: TensorLike,
    filter: TensorLike,
    out_backprop: TensorLike,
    strides: SizesLike,
    rates: SizesLike,
    padding: str,
) -> jax.Array:
    """The gradient of `dilation2d` by its input.

    >>> row, weights = [[[[5.0], [1.0]]]], [[[0.0], [10.0]]]  # The larger sum is 1 + 10.
    >>> ops.nn.dilation2d_backprop_input(row, weights, [[[[1.0]]]], 1, 1, "VALID").tolist()
    [[[[0.0], [1.0]]]]
    """
    *operands, window = _with_gradient(input, filter, out_backprop, strides, rates, padding)
    return _by_input(*operands, window=window)


@op("Dilation2DBackpropFilter", int64=("input", "filter", "out_backprop"))
def dilation2d_backprop_filter(
    input: TensorLike,
    filter: TensorLike,
    out_backprop: TensorLike,
    strides: SizesLike,
    rates: SizesLike,
    padding: str,
) -> jax.Array:
    """The gradient of `dilation2d` by its filter."""
    *operands, window = _with_gradient(input, filter, out_backprop, strides, rates, padding)
    return _by_filter(*operands, window=window)


def _window_of(x: Any, weights: Any, strides: Any, rates: Any, padding: Any) -> Window:
    shape = convert.tensor(x, "input", rank=4).shape
    convert.require_shape(weights, "filter", (None, None, shape[3]))
    dilations = (1, *spatial_sizes(rates, "rates", 4), 1)
    return Window.of(shape, weights.shape[:2], strides, padding, dilations=dilations)


def _with_gradient(x: Any, weights: Any, grad: Any, *options: Any) -> tuple[Any, Any, Any, Window]:
    x, weights, grad = convert.matching(dtypes.REAL, input=x, filter=weights, out_backprop=grad)
    window = _window_of(x, weights, *options)
    convert.require_shape(grad, "out_backprop", window.output_shape(x.shape))
    return x, weights, grad, window


def _winners(x: jax.Array, filter: jax.Array, window: Window) -> _Winners:
    x, weights = lax.stop_gradient((x, lax.collapse(filter, 0, 2)))

    def step(best: _Winners, number: Any, tap: jax.Array, position: jax.Array) -> _Winners:
        sums = tap + weights[number][None, None, None]
        takes = (position >= 0) & (sums > best.sums)
        pairs = zip((sums, position, jnp.asarray(number, jnp.int32)), best, strict=True)
        return _Winners(*(jnp.where(takes, new, old) for new, old in pairs))

    # Where nothing beats the lowest number, TensorFlow's gradients go to the window's corner.
    rows, columns = (np.maximum(starts, 0) for starts in window.starts())
    corners = np.add.outer(rows * x.shape[2], columns).astype(np.int32)[None, ..., None]
    start: list[Any] = [x.dtype.type(maxima.lowest(x.dtype)), corners, 0]

    def at_once() -> _Winners:
        positions = window.stacked(*window.positions())
        sums = window.stacked(x, 0) + weights[None, None, None]
        sums = jnp.where(positions >= 0, maxima.larger(start[0], sums), start[0])
        best, taps = sums.max(-2), sums.argmax(-2).astype(jnp.int32)
        found = jnp.take_along_axis(positions[..., 0], taps, -1, mode="clip")
        return _Winners(best, jnp.where(best > start[0], found, corners), taps)

    return window.by_taps(
        lambda: window.fold(step, _Winners(*start), (x, 0), window.positions()), at_once
    )


@kernel
def _dilated(x: jax.Array, filter: jax.Array, *, window: Window) -> jax.Array:
    sums, positions, taps = _winners(x, filter, window)
    weights = indexing.read(filter.ravel(), maxima.in_image(taps))
    return ieee.straight_through(maxima.taken(x, positions) + weights, sums)


@kernel
def _by_input(x: jax.Array, filter: jax.Array, grad: jax.Array, *, window: Window) -> jax.Array:
    return maxima.placed(grad, _winners(x, filter, window).positions, x.shape)


@kernel
def _by_filter(x: jax.Array, filter: jax.Array, grad: jax.Array, *, window: Window) -> jax.Array:
    indices = maxima.in_image(_winners(x, filter, window).taps)
    zeros = jnp.zeros(filter.size, dtypes.accumulator(grad.dtype))
    sums = indexing.add_at(zeros, indices, grad.astype(zeros.dtype))
    return sums.astype(grad.dtype).reshape(filter.shape)
