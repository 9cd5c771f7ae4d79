"""The stable row-major order of a list of indices, on the host and on the device."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._src.base import symbolic
from jaxops._src.base.chunks import on_cpu_if
from jaxops._src.base.indexing import add_at, read, read_clamped, set_at

_BLOCK_BITS = 12
_BLOCK = 2**_BLOCK_BITS


def order_on_host(columns: Sequence[np.ndarray], sizes: Sequence[int]) -> np.ndarray:
    """Sorts by `columns`, the first one foremost. Each holds values from 0 to its size."""
    count = len(columns[0])
    position_bits = count.bit_length()
    if math.prod(size + 1 for size in sizes) << position_bits >= 2**63:
        return np.lexsort(columns[::-1])
    # Sorting plain integers is ten times as fast as a stable `argsort`.
    keys = np.zeros(count, np.int64)
    for column, size in zip(columns, sizes, strict=True):
        keys *= size + 1
        keys += column
    if (keys[:-1] <= keys[1:]).all():
        return np.arange(count)
    keys <<= position_bits
    keys |= np.arange(count)
    keys.sort()
    keys &= 2**position_bits - 1
    return keys


def order_on_device(columns: Sequence[jax.Array], sizes: Sequence[int]) -> jax.Array:
    """`order_on_host`, for traced indices."""
    positions = jnp.arange(columns[0].size)
    return on_cpu_if(
        symbolic.known(positions.size) >= 8 * _BLOCK,
        cpu=lambda: _radix_order(columns, sizes),
        plain=lambda: lax.sort((*columns, positions), num_keys=len(columns))[-1],
    )


def _radix_order(columns: Sequence[jax.Array], sizes: Sequence[int]) -> jax.Array:
    """XLA's CPU sort is fast only on a lone `uint32`, so this sorts by one digit at a time."""
    count = len(columns[0])
    widths = [max(size.bit_length(), 1) for size in sizes]
    passes = math.ceil(sum(widths) / min(32 - _BLOCK_BITS, count.bit_length() + 1))
    bits = math.ceil(sum(widths) / passes)
    order = jnp.arange(math.ceil(count / _BLOCK) * _BLOCK)
    for lowest_bit in range(0, sum(widths), bits):
        digits = _digits(columns, widths, lowest_bit) & (2**bits - 1)
        order = _counting_sort(order, read(digits, order, 2**bits - 1), bits)
    return order[:count]


def _digits(columns: Sequence[jax.Array], widths: Sequence[int], lowest_bit: int) -> jax.Array:
    """The 32 bits from `lowest_bit` up of the number whose fields are `columns`."""
    parts = []
    for index, (column, width) in enumerate(zip(columns, widths, strict=True)):
        shift = sum(widths[index + 1 :]) - lowest_bit
        if -width < shift < 32:
            parts.append((column >> max(-shift, 0)).astype(jnp.uint32) << max(shift, 0))
    return functools.reduce(jnp.bitwise_or, parts)


def _counting_sort(items: jax.Array, digits: jax.Array, bits: int) -> jax.Array:
    """Sorts each block, then deals the blocks out in turn to each digit's next free places."""
    ranks = jnp.arange(_BLOCK)
    keys = lax.sort(digits.reshape(-1, _BLOCK) << _BLOCK_BITS | ranks.astype(jnp.uint32)[None])

    def deal(free: jax.Array, keys: jax.Array) -> tuple[jax.Array, jax.Array]:
        digits = keys >> _BLOCK_BITS
        changes = digits[1:] != digits[:-1]
        # With the rank of its run's start taken off, a digit's place plus a rank is a destination.
        free = add_at(free, digits[1:], jnp.where(changes, -ranks[1:], 0))
        places = read_clamped(free, digits) + ranks
        return add_at(free, digits, jnp.where(jnp.append(changes, True), ranks + 1, 0)), places

    counts = add_at(jnp.zeros(2**bits, int), digits, 1)
    _, places = lax.scan(deal, jnp.cumsum(counts) - counts, keys)
    sources = (keys & (_BLOCK - 1)).astype(int) + jnp.arange(0, len(items), _BLOCK)[:, None]
    return set_at(jnp.zeros_like(items), places.ravel(), read_clamped(items, sources.ravel()))
