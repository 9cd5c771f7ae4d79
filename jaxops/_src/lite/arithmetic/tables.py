"""The curves that the runtimes look up in tables, which NumPy fills for concrete scales."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxops._src.base.tracing import evaluated_if_concrete
from jaxops._src.lite.arithmetic import fixed_point

Curve = Callable[[np.ndarray], np.ndarray]

_PIECES = 512
"""An int16 curve is made of straight pieces, each for 128 integers."""


def round_half_away(x: np.ndarray) -> np.ndarray:
    wider = np.asarray(x, np.float64)
    return np.trunc(wider + np.copysign(0.5, wider)).astype(x.dtype)


def sampled(curve: Curve, x: np.ndarray) -> np.ndarray:
    """`curve` rounded once to the type of `x`, as a C library gives it."""
    with np.errstate(all="ignore"):
        return curve(x.astype(np.float64)).astype(x.dtype)


def looked_up(table: np.ndarray, places: jax.Array) -> jax.Array:
    return jnp.take(table, places, mode="clip")


def piecewise(curve: Curve, low: Any, high: Any, steps_per_unit: Any, x: jax.Array) -> jax.Array:
    """`curve` in steps of the output, for int16 integers `x` that span `low` to `high`."""
    width, places = (high - low) / _PIECES, np.arange(_PIECES + 1, dtype=low.dtype)
    starts = low + places[:-1] * width
    with np.errstate(all="ignore"):
        start, middle, end, last = (
            sampled(curve, real) * steps_per_unit
            for real in (starts, starts + width / 2, low + places[1:] * width, np.ravel(high))
        )
        # Each start moves by half of what the straight piece misses in its middle.
        start = round_half_away(start)
        missed = round_half_away((end + start) / 2) - round_half_away(middle)
        knots = np.append(start - round_half_away(missed / 2), round_half_away(last))
    knots = np.nan_to_num(knots).clip(-(2**15), 2**15 - 1).astype(np.int16)
    piece = (x >> 7) + _PIECES // 2
    base, slope = (looked_up(part.astype(np.int32), piece) for part in (knots, np.diff(knots)))
    return (base + ((slope * (x & 127) + 64) >> 7)).astype(jnp.int16).astype(jnp.int32)


def logistic(x: jax.Array, scale: Any) -> jax.Array:
    """The logistic curve of int16 integers, in steps of `2**-15`."""
    x = _at_table_scale(x, scale)
    result = _between_samples(abs(x), 9, beyond=0x7FFF << 10)
    return jnp.where(x >= 0, result + 2**9, 2**25 - result + 2**9 - 1) >> 10


def tanh(x: jax.Array, scale: Any) -> jax.Array:
    """The same for `tanh(x)`, which is `2 * logistic(2 * x) - 1`."""
    x = _at_table_scale(x, scale)
    result = _between_samples(abs(x), 8, beyond=0xFFFF << 8) - 2**23
    return jnp.where(x >= 0, result + 2**7, -result + 2**7 - 1) >> 8


def in_fixed_point(name: str, x: jax.Array, integer_bits: int) -> jax.Array:
    """gemmlowp's `logistic` or `tanh` of int16 integers, in steps of `2**-15`."""
    return looked_up(_fixed_point_table(name, integer_bits), x + 2**15).astype(jnp.int32)


@functools.cache
def _fixed_point_table(name: str, integer_bits: int) -> np.ndarray:
    curve = jax.jit(getattr(fixed_point, name), static_argnums=1)
    everything = np.arange(-(2**15), 2**15, dtype=np.int16)
    return np.asarray(evaluated_if_concrete(curve, everything, integer_bits))


def _at_table_scale(x: jax.Array, scale: Any) -> jax.Array:
    """`x` in steps of 1/12288, by a factor of 15 bits."""
    factor, shift = float(scale) * 3 * 4096, 0
    while factor <= (2**15 - 1) / 2 and shift <= 30:
        factor, shift = 2 * factor, shift + 1
    return (x * min(int(factor), 2**16 - 1) + (1 << shift >> 1)) >> shift


def _between_samples(x: jax.Array, bits: int, beyond: int) -> jax.Array:
    samples, place = _logistic_samples(), x >> bits
    start, slope = looked_up(samples, place), looked_up(np.diff(samples), place)
    return jnp.where(place >= 255, beyond, (start << bits) + (x & (2**bits - 1)) * slope)


@functools.cache
def _logistic_samples() -> np.ndarray:
    """At each 24th from 0, moved by half of what a straight line to the next one misses."""
    start, middle, end = (2**16 / (1 + np.exp(-(np.arange(255) + at) / 24)) for at in (0, 0.5, 1))
    samples = round_half_away(start + (middle - (start + end) / 2) / 2)
    return np.append(samples, 2**16 - 1).astype(np.int32)
