"""Means and roots of integers that are exact without a wider type."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxops._src.base import dtypes, symbolic


def integer_mean(
    x: jax.Array, total: Callable[[jax.Array], jax.Array], count: Any, *, most: int
) -> jax.Array:
    """`total(x) / count`, rounded toward zero, where `total` adds up no more than `most` terms.

    This is long division, in digits so short that their sums cannot overflow.
    """
    word = dtypes.index_dtype()
    most_bits = np.iinfo(np.int32).bits - 1 if symbolic.holds(most) else most.bit_length()
    digit_bits = max(np.iinfo(word).bits - 2 - most_bits, 1)
    top, *lower = reversed(range(0, np.iinfo(x.dtype).bits, digit_bits))
    quotient, remainder = divmod(total((x >> top).astype(word)), count)
    for shift in lower:
        digits = (x >> shift).astype(word) & (2**digit_bits - 1)
        part, remainder = divmod((remainder << digit_bits) + total(digits), count)
        quotient = (quotient << digit_bits) + part
    floor = quotient.astype(x.dtype)
    return floor + ((floor < 0) & (remainder != 0)).astype(x.dtype)


def integer_root(x: jax.Array) -> jax.Array:
    """The square root, rounded down, of the widest unsigned integers."""
    root = jnp.maximum(jnp.sqrt(x.astype(float)).astype(x.dtype), 1)
    # The estimate is within one of the answer. Quotients tell which way, where squares overflow.
    return root + (root + 1 <= x // (root + 1)).astype(x.dtype) - (root > x // root).astype(x.dtype)
