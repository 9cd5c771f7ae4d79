"""The sums of products behind every convolution, in the form that is fastest for each filter.

Inputs have their channels last, and filters the shape `(*window, inputs in a group, outputs)`.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.custom_derivatives import SymbolicZero

from jaxops._src.base import dtypes, symbolic
from jaxops._src.base.chunks import on_cpu_if, walled_off
from jaxops._src.base.varying import varying_together
from jaxops._src.nn.window import MOST_SLICES, Window

Linear = Callable[[jax.Array], jax.Array]

_LEAST_FOR_TUNING = 2**12
"""XLA's own grouped convolution is slow on a CPU, but the quickest to compile."""

_LEAST_FOR_GRADIENTS = 2**18
_LEAST_BATCH = 32 if jax.__version_info__ >= (0, 11) else math.inf
"""With JAX 0.10, XLA's own form of the gradient is the faster for any batch."""
_MOST_UNPADDED_TAPS = 9
_MOST_PLANES, _ELEMENTS_IN_PLANES = 4, 2**22


def correlate(x: jax.Array, filter: jax.Array, window: Window) -> jax.Array:
    x, filter = varying_together(x, filter)
    shape = (x.shape[0], *window.output, filter.shape[-1])
    if 0 in (*x.shape, *shape):
        return jnp.zeros_like(x, shape=shape)
    if x.shape[-1] == filter.shape[-2]:
        return _dense(x, filter, window)
    if x.dtype not in dtypes.FLOAT.dtypes:
        return _grouped_products(x, filter, window)
    is_depthwise = filter.shape[-2] == 1 and math.prod(window.size[1:]) <= MOST_SLICES
    tuned = _depthwise if is_depthwise else _group_by_group
    return on_cpu_if(
        symbolic.known(x.size) >= _LEAST_FOR_TUNING,
        cpu=lambda: tuned(x, filter, window),
        plain=lambda: _native(x, filter, window),
    )


def correlate_backwards(
    grad: jax.Array, filter: jax.Array, groups: int, window: Window
) -> jax.Array:
    """The gradient by the input, for integers, whose functions JAX cannot transpose."""
    spread, mirror = window.mirrored(grad)
    *size, inputs, outputs = filter.shape
    weights = filter.reshape(window.tap_count, inputs, groups, outputs // groups)[::-1]
    weights = weights.transpose(0, 3, 2, 1).reshape(*size, outputs // groups, groups * inputs)
    return correlate(spread, weights, mirror)


def _native(x: jax.Array, filter: jax.Array, window: Window) -> jax.Array:
    axes = "DHW"[-len(window.size) :]
    return lax.conv_general_dilated(
        x,
        filter,
        window.strides,
        window.pads,
        rhs_dilation=window.dilations,
        dimension_numbers=(f"N{axes}C", f"{axes}IO", f"N{axes}C"),
        feature_group_count=x.shape[-1] // filter.shape[-2],
    )


def _dense(x: jax.Array, filter: jax.Array, window: Window) -> jax.Array:
    """For the filter's gradient, XLA's CPU backend transposes both the input and the gradient."""

    def plain() -> jax.Array:
        return _ungrouped(x, filter, window)

    outputs = symbolic.known(x.shape[0] * math.prod(window.output) * filter.shape[-1])
    is_large = outputs >= _LEAST_FOR_GRADIENTS and x.ndim == 4 and x.dtype == dtypes.FLOAT32
    if window.tap_count == 1:
        # Or all that leads to the gradient would run inside its transposition, across the rows.
        return on_cpu_if(is_large, cpu=lambda: walled_off(plain()), plain=plain)
    has_planes = x.shape[-1] <= _MOST_PLANES and window.is_small()
    has_batch = (
        symbolic.known(x.shape[0]) >= _LEAST_BATCH and max(window.strides + window.dilations) == 1
    )
    gradient = _planes_gradient if has_planes else _batch_gradient
    return on_cpu_if(
        is_large and (has_planes or has_batch),
        cpu=lambda: _with_filter_gradient(x, filter, window, gradient),
        plain=plain,
    )


@functools.partial(jax.custom_jvp, nondiff_argnums=(2, 3))
def _with_filter_gradient(x: jax.Array, filter: jax.Array, window: Window, _: Any) -> jax.Array:
    return _native(x, filter, window)


@functools.partial(_with_filter_gradient.defjvp, symbolic_zeros=True)
def _with_filter_gradient_jvp(window: Window, gradient: Any, primals: Any, tangents: Any) -> Any:
    x, filter = primals
    result = _with_filter_gradient(x, filter, window, gradient)
    by_filter = _transposed(lambda grad: gradient(x, grad, window), result)
    return result, _total(tangents, lambda tangent: _native(tangent, filter, window), by_filter)


def _batch_gradient(x: jax.Array, grad: jax.Array, window: Window) -> jax.Array:
    """The filter's gradient, as a convolution that sums over the batch.

    Transposed in one step, as XLA does it, each element of `x` would come from another page.
    """
    images = walled_off(jnp.moveaxis(walled_off(jnp.moveaxis(x, 0, -2)), -1, 0))
    sums = _native(images, jnp.moveaxis(grad, 0, -2), window._replace(size=window.output))
    return jnp.moveaxis(sums, 0, -2)


def _planes_gradient(x: jax.Array, grad: jax.Array, window: Window) -> jax.Array:
    """The filter's gradient for an input of few channels, which is the cheaper to transpose."""

    def taps(planes: jax.Array, axis: int) -> jax.Array:
        stride, dilation = window.strides[axis], window.dilations[axis]
        length = (window.output[axis] - 1) * stride + 1
        starts = range(0, window.span[axis], dilation)
        parts = [lax.slice_in_dim(planes, i, i + length, stride, axis - 2) for i in starts]
        return jnp.stack(parts)

    @functools.partial(jax.checkpoint, prevent_cse=False)
    def of_image(pair: tuple[jax.Array, jax.Array]) -> jax.Array:
        planes = jnp.pad(jnp.moveaxis(pair[0], -1, 0), ((0, 0), *window.pads))
        columns = lax.optimization_barrier(taps(lax.optimization_barrier(planes), 1))
        return taps(columns, 0).reshape(-1, places) @ pair[1].reshape(places, -1)

    places = math.prod(window.output)
    images = max(_ELEMENTS_IN_PLANES // (places * window.tap_count * x.shape[-1]), 1)
    sums = lax.map(of_image, (x, grad), batch_size=min(images, len(x))).sum(0)
    return sums.reshape(*window.size, x.shape[-1], -1)


def _ungrouped(x: jax.Array, filter: jax.Array, window: Window) -> jax.Array:
    # A GPU has no integer convolution, and with one tap a product has the faster gradient.
    if window.tap_count == 1 or x.dtype not in dtypes.FLOAT.dtypes:
        return window.patches(x, 0) @ lax.collapse(filter, 0, -1)
    return _native(x, filter, window)


def _grouped_products(x: jax.Array, filter: jax.Array, window: Window) -> jax.Array:
    taps, inputs = window.stacked(x, 0), filter.shape[-2]
    groups = x.shape[-1] // inputs
    weights = filter.reshape(window.tap_count, inputs, groups, -1)
    sums = jnp.einsum("...tgi,tigo->...go", taps.reshape(*taps.shape[:-1], groups, inputs), weights)
    return lax.collapse(sums, -2)


def _group_by_group(x: jax.Array, filter: jax.Array, window: Window) -> jax.Array:
    groups = x.shape[-1] // filter.shape[-2]
    parts = [jnp.moveaxis(a.reshape(*a.shape[:-1], groups, -1), -2, 0) for a in (x, filter)]
    results = lax.map(lambda part: _ungrouped(part[0], part[1], window), parts)
    return lax.collapse(jnp.moveaxis(results, 0, -2), -2)


def _depthwise(x: jax.Array, filter: jax.Array, window: Window) -> jax.Array:
    dtype = dtypes.accumulator(x.dtype)
    copies = jnp.repeat(x.astype(dtype), filter.shape[-1] // x.shape[-1], axis=-1)
    weights = filter.astype(dtype).reshape(window.tap_count, -1)
    return _weighted_sum(copies, weights, window).astype(x.dtype)


def _shifted_products(x: jax.Array, weights: jax.Array, window: Window) -> jax.Array:
    """Each channel's sum of taps, with `weights` of shape `(taps, channels)`."""

    def step(total: jax.Array, number: Any, tap: jax.Array) -> jax.Array:
        return total + tap * lax.broadcast_to_rank(weights[number], x.ndim)

    if min(window.strides) > 1 and window.tap_count <= _MOST_UNPADDED_TAPS:
        total: Any = 0
        for number in range(window.tap_count):
            total = step(total, number, window.unpadded_tap(x, 0, number))
        return total
    return window.fold(step, 0, (x, 0))


def _input_gradient(grad: jax.Array, weights: jax.Array, window: Window) -> jax.Array:
    spread, mirror = window.mirrored(grad)
    return _shifted_products(spread, weights[::-1], mirror)


def _weights_gradient(x: jax.Array, grad: jax.Array, window: Window) -> jax.Array:
    """Adds up the products for one row of `grad` at a time, so that they stay in the cache."""
    padded, height = window.padded(x, 0), window.output[0]
    # On the rows of `x` behind one of `grad`, this window stands once at each row of the filter.
    band = window._replace(
        extent=(window.span[0], *padded.shape[2:-1]),
        size=(1, *window.size[1:]),
        strides=(window.dilations[0], *window.strides[1:]),
        pads=((0, 0),) * len(window.size),
    )

    @functools.partial(jax.checkpoint, prevent_cse=False)  # Or transposing it stores every tap.
    def step(totals: list[jax.Array], row: Any) -> tuple[list[jax.Array], None]:
        index, slopes = row
        start = [index // height, index % height * window.strides[0], *[0 * index] * (x.ndim - 2)]
        sizes = (1, *band.extent, x.shape[-1])
        rows = lax.dynamic_slice(padded, start, sizes, allow_negative_indices=False)
        return [t + band.tap(rows, i)[0] * slopes[None] for i, t in enumerate(totals)], None

    zeros = [jnp.zeros_like(grad, shape=(*band.output, x.shape[-1]))] * band.tap_count
    totals, _ = lax.scan(step, zeros, (jnp.arange(len(x) * height), lax.collapse(grad, 0, 2)))
    return lax.collapse(jnp.stack(totals, 1).sum(range(2, x.ndim - 1)), 0, 2)


@functools.partial(jax.custom_jvp, nondiff_argnums=(2,))
def _weighted_sum(x: jax.Array, weights: jax.Array, window: Window) -> jax.Array:
    return _shifted_products(x, weights, window)


@functools.partial(_weighted_sum.defjvp, symbolic_zeros=True)
def _weighted_sum_jvp(window: Window, primals: Any, tangents: Any) -> tuple[jax.Array, jax.Array]:
    x, weights = primals
    result = _weighted_sum(x, weights, window)
    by_input = _transposed(lambda grad: _input_gradient(grad, weights, window), result)
    by_weights = _transposed(lambda grad: _weights_gradient(x, grad, window), result)
    return result, _total(tangents, by_input, by_weights)


def _transposed(gradient: Linear, result: jax.Array) -> Linear:
    """Reverse mode turns this back into the tuned `gradient`."""
    return lambda tangent: jax.linear_transpose(gradient, result)(tangent)[0]


def _total(tangents: Any, *maps: Linear) -> jax.Array:
    pairs = zip(maps, tangents, strict=True)
    return functools.reduce(jnp.add, [f(t) for f, t in pairs if not isinstance(t, SymbolicZero)])
