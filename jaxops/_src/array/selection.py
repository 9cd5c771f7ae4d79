"""Picks as many rows as the data decides.

Without `size=`, this happens in NumPy, which needs no compilation for each new size of a result.
"""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxops._src.base import indexing, sizes
from jaxops._src.base.convert import Tensor
from jaxops._src.base.declaration import kernel
from jaxops._src.base.tracing import as_jax, is_traced


def known_values(array: Any) -> np.ndarray:
    """The values that decide the size of a result. Traced ones get the error that names `size=`."""
    if is_traced(array):
        sizes.known_count(array)
    return np.asarray(array)


def taken(array: Tensor, positions: np.ndarray, axis: int = 0) -> jax.Array:
    """The slices of `array`, which may be traced, at known `positions`."""
    if is_traced(array):
        return jnp.take(array, positions, axis)
    return as_jax(np.asarray(array).take(positions, axis))


@kernel
def padded_rows(array: jax.Array, positions: jax.Array, count: jax.Array) -> jax.Array:
    """The rows at `positions`, with zeros for a -1, or NaN if `count` did not fit them."""
    return sizes.spoiled_if(count > len(positions), indexing.read(array, positions, 0))
