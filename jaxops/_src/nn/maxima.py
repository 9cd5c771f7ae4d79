"""Finds the largest value in each window, and moves gradients to and from where it lies.

Arrays have their channels last, and positions count the places of one image row by row.
"""

from __future__ import annotations

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._src.base import dtypes, indexing, symbolic
from jaxops._src.base.chunks import on_cpu_if
from jaxops._src.nn.window import Sizes, Window

_TIE_IN_VOLUMES = 1e-5


def lowest(dtype: Any) -> Any:
    """The finite value from which TensorFlow starts a maximum."""
    return (jnp.finfo if dtype in dtypes.FLOAT.dtypes else jnp.iinfo)(dtype).min


def larger(best: Any, value: jax.Array) -> jax.Array:
    """The maximum that passes over a NaN in `value`."""
    return jnp.where(value > best, value, best)


def largest(x: jax.Array, window: Window, floor: Any) -> jax.Array:
    """Each window's maximum, without a gradient."""
    x, floor = lax.stop_gradient(x), x.dtype.type(floor)
    return on_cpu_if(
        window.is_small(),
        cpu=lambda: window.fold(lambda best, _, tap: larger(best, tap), floor, (x, floor)),
        plain=lambda: window.reduced(larger(floor, x), floor, lax.max),
    )


def first_largest(x: jax.Array, window: Window) -> jax.Array:
    """The position of each window's first maximum. A NaN counts only where it comes first."""

    def step(carry: Any, _: Any, tap: jax.Array, position: jax.Array) -> Any:
        best, found = carry
        takes = (position >= 0) & ((tap > best) | (found < 0))
        return jnp.where(takes, tap, best), jnp.where(takes, position, found)

    def at_once() -> jax.Array:
        taps, positions = window.stacked(x, 0), window.stacked(*window.positions())
        first = _first(positions, positions >= 0)
        floor = x.dtype.type(-np.inf if x.dtype in dtypes.FLOAT.dtypes else lowest(x.dtype))
        best = jnp.where(positions >= 0, larger(floor, taps), floor).max(-2, keepdims=True)
        starts_with_nan = (positions == first[..., None, :]) & (taps != taps)
        return _first(positions, (taps == best) | starts_with_nan)

    x = lax.stop_gradient(x)
    return window.by_taps(
        lambda: window.fold(step, (0, -1), (x, 0), window.positions())[1], at_once
    )


def first_equal(x: jax.Array, targets: jax.Array, window: Window) -> jax.Array:
    """The first position in each window that holds its target, or -1."""

    def step(found: Any, _: Any, tap: jax.Array, position: jax.Array) -> jax.Array:
        return jnp.where((found < 0) & (tap == targets), position, found)

    def at_once() -> jax.Array:
        holds = window.stacked(x, 0) == targets[..., None, :]
        return _first(window.stacked(*window.positions()), holds)

    x = lax.stop_gradient(x)
    return window.by_taps(lambda: window.fold(step, -1, (x, 0), window.positions()), at_once)


def sum_of_ties(values: jax.Array, x: jax.Array, targets: jax.Array, window: Window) -> jax.Array:
    """Each window's sum of `values` at the places where `x` is within 1e-5 of its target."""
    dtype = dtypes.accumulator(x.dtype)
    x, targets = lax.stop_gradient((x.astype(dtype), targets.astype(dtype)))
    targets = lax.optimization_barrier(targets)

    def step(total: Any, _: Any, value: jax.Array, tap: jax.Array) -> jax.Array:
        return total + jnp.where(abs(tap - targets) < _TIE_IN_VOLUMES, value, 0)

    def at_once() -> jax.Array:
        is_tie = abs(window.stacked(x, 0) - targets[..., None, :]) < _TIE_IN_VOLUMES
        return jnp.where(is_tie, window.stacked(terms, 0), 0).sum(-2)

    terms = values.astype(dtype)
    sums = window.by_taps(lambda: window.fold(step, 0, (terms, 0), (x, 0)), at_once)
    return sums.astype(values.dtype)


def taken(x: jax.Array, positions: jax.Array) -> jax.Array:
    """The elements of `x` at `positions`, or 0 for a -1."""
    return indexing.read(x.ravel(), _flat_indices(positions, x.shape), 0)


def placed(values: jax.Array, positions: jax.Array, shape: Sizes) -> jax.Array:
    """The transpose of `taken`, for integers too."""
    zeros = jnp.zeros_like(values, shape=math.prod(shape))
    return indexing.add_at(zeros, _flat_indices(positions, shape), values).reshape(shape)


def in_image(positions: jax.Array) -> jax.Array:
    """The flat index of each position within its image, which counts the channels too."""
    channels = lax.broadcasted_iota(int, positions.shape, positions.ndim - 1)
    return positions.astype(int) * positions.shape[-1] + channels


def in_batch(indices: jax.Array, shape: Sizes) -> jax.Array:
    """Flat indices within each image, as flat indices into the batch of `shape`."""
    return indices + lax.broadcasted_iota(int, indices.shape, 0) * math.prod(shape[1:])


def _first(positions: jax.Array, holds: jax.Array) -> jax.Array:
    """Among stacked taps, the first position at which a condition `holds`, or -1."""
    # Read as unsigned, the -1 of the padding comes last.
    return jnp.where(holds, positions, -1).astype(jnp.uint32).min(-2).astype(jnp.int32)


def _flat_indices(positions: jax.Array, shape: Sizes) -> jax.Array:
    if symbolic.known(math.prod(shape)) > jnp.iinfo(dtypes.index_dtype()).max:
        raise ValueError(f"an input of shape {shape} needs jax_enable_x64 for its indices")
    return jnp.where(positions < 0, -1, in_batch(in_image(positions), shape))
