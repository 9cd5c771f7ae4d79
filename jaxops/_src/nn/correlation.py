"""The sums of products behind every convolution, in the form that is fastest for each filter.

Inputs have their channels last, and filters the shape `(*window, inputs in a group, outputs)`.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.custom_derivatives import SymbolicZero

from jaxops._src.base import dtypes
from jaxops._src.base.chunks import on_cpu_if
from jaxops._src.base.varying import varying_like, varying_together
from jaxops._src.nn.window import Window

_LEAST_FOR_TUNING = 2**12
"""XLA's own grouped convolution is slow on a CPU, but the quickest to compile."""


def correlate(x: jax.Array, filter: jax.Array, window: Window) -> jax.Array:
    x, filter = varying_together(x, filter)
    shape = (len(x), *window.output, filter.shape[-1])
    if 0 in (*x.shape, *shape):
        return jnp.zeros_like(x, shape=shape)
    if x.shape[-1] == filter.shape[-2]:
        return _ungrouped(x, filter, window)
    if x.dtype not in dtypes.FLOAT.dtypes:
        return _group_by_group(x, filter, window)
    tuned = _depthwise if filter.shape[-2] == 1 else _group_by_group
    return on_cpu_if(
        x.size >= _LEAST_FOR_TUNING,
        cpu=lambda: tuned(x, filter, window),
        plain=lambda: _native(x, filter, window),
    )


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


def _ungrouped(x: jax.Array, filter: jax.Array, window: Window) -> jax.Array:
    # A GPU has no integer convolution, and with one tap a product has the faster gradient.
    if window.count == 1 or x.dtype not in dtypes.FLOAT.dtypes:
        return window.patches(x, 0) @ lax.collapse(filter, 0, -1)
    return _native(x, filter, window)


def _group_by_group(x: jax.Array, filter: jax.Array, window: Window) -> jax.Array:
    groups = x.shape[-1] // filter.shape[-2]
    parts = [jnp.moveaxis(a.reshape(*a.shape[:-1], groups, -1), -2, 0) for a in (x, filter)]
    results = lax.map(lambda part: _ungrouped(part[0], part[1], window), parts)
    return lax.collapse(jnp.moveaxis(results, 0, -2), -2)


def _depthwise(x: jax.Array, filter: jax.Array, window: Window) -> jax.Array:
    dtype = dtypes.accumulator(x.dtype)
    copies = jnp.repeat(x.astype(dtype), filter.shape[-1] // x.shape[-1], axis=-1)
    weights = filter.astype(dtype).reshape(window.count, -1)
    return _weighted_sum(copies, weights, window).astype(x.dtype)


def _shifted_products(x: jax.Array, weights: jax.Array, window: Window) -> jax.Array:
    """Each channel's sum of taps, with `weights` of shape `(taps, channels)`."""

    def step(total: jax.Array, number: Any, tap: jax.Array) -> jax.Array:
        return total + tap * lax.broadcast_to_rank(weights[number], x.ndim)

    return window.fold(step, 0, (x, 0))


def _input_gradient(grad: jax.Array, weights: jax.Array, window: Window) -> jax.Array:
    """The mirrored filter, moved in steps of 1 over `grad` with gaps for the strides."""
    axes = zip(window.span, window.pads, window.room, window.strides, strict=True)
    widths = [
        (span - 1 - before, span - 1 - after + room % stride, stride - 1)
        for span, (before, after), room, stride in axes
    ]
    zero = varying_like(jnp.zeros((), grad.dtype), grad)
    spread = lax.pad(grad, zero, [(0, 0, 0), *widths, (0, 0, 0)])
    rank = len(widths)
    mirror = window._replace(extent=spread.shape[1:-1], strides=(1,) * rank, pads=((0, 0),) * rank)
    return _shifted_products(spread, weights[::-1], mirror)


def _weights_gradient(x: jax.Array, grad: jax.Array, window: Window) -> jax.Array:
    """One tap of one image at a time, so that the products stay in the cache."""

    def of_image(pair: tuple[jax.Array, jax.Array]) -> jax.Array:
        padded = window.padded(pair[0][None], 0)

        def of_tap(number: jax.Array) -> jax.Array:
            products = lax.collapse(window.tap(padded, number)[0] * pair[1], 0, -1)
            return jnp.ones(len(products), x.dtype) @ products

        return lax.map(of_tap, jnp.arange(window.count))

    return lax.map(of_image, (x, grad)).sum(0)


@functools.partial(jax.custom_jvp, nondiff_argnums=(2,))
def _weighted_sum(x: jax.Array, weights: jax.Array, window: Window) -> jax.Array:
    return _shifted_products(x, weights, window)


@functools.partial(_weighted_sum.defjvp, symbolic_zeros=True)
def _weighted_sum_jvp(window: Window, primals: Any, tangents: Any) -> tuple[jax.Array, jax.Array]:
    """The transposes of the tuned gradients, which reverse mode then turns back into those."""
    x, weights = primals
    result = _weighted_sum(x, weights, window)
    gradients = (
        lambda grad: _input_gradient(grad, weights, window),
        lambda grad: _weights_gradient(x, grad, window),
    )
    terms = [
        jax.linear_transpose(gradient, result)(tangent)[0]
        for gradient, tangent in zip(gradients, tangents, strict=True)
        if not isinstance(tangent, SymbolicZero)
    ]
    return result, functools.reduce(jnp.add, terms)
