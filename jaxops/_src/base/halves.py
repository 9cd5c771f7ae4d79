"""Keeps the gradients of 16-bit floats from being summed in 16 bits, where 256 + 1 is 256.

Whatever repeats an element, as a broadcast or a gather does, has a sum for its gradient.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp

from jaxops._src.base import dtypes, ieee


def is_half(array: Any) -> bool:
    return dtypes.accumulator(array.dtype) != array.dtype


def repeating(function: Callable[..., jax.Array], *arrays: Any) -> jax.Array:
    """`function(*arrays)`, which may repeat their elements. Its gradient is summed in `float32`."""
    result = function(*arrays)
    if not is_half(result):
        return result
    widened = (array.astype(dtypes.FLOAT32) for array in arrays)
    return ieee.differentiated_as(function(*widened).astype(result.dtype), result)


def broadcast_to(array: Any, shape: Sequence[int]) -> jax.Array:
    if array.shape == tuple(shape):
        return jnp.asarray(array)
    return repeating(lambda x: jnp.broadcast_to(x, shape), array)
