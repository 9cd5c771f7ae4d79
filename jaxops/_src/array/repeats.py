"""Finds, for each row of a matrix, the first row that equals it.

This takes a hash table and no sort. Each round, every open row bids for a slot, and the earliest
bidder wins it. Equal rows bid for the same slot, so those that equal their winner are settled. The
rest try again with another hash; a few rounds settle them all.
"""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._src.base import dtypes, float_bits, symbolic
from jaxops._src.base.indexing import min_at, read_clamped
from jaxops._src.base.tracing import array_module
from jaxops._src.base.varying import varying_like

_GOLDEN = np.uint32(0x9E3779B1)
_MOST_BITS = 30


def first_equal(rows: Any) -> Any:
    """As `==` compares: the two zeros are equal, and a row with NaN is found only as itself.

    It takes and gives NumPy arrays, or else traced ones.
    """
    xp = array_module(rows)
    numbers = xp.arange(rows.shape[0], dtype=dtypes.index_dtype())
    if rows.size == 0:
        return xp.zeros_like(numbers)
    firsts = xp.where((rows != rows).any(axis=1), numbers, -1)
    return (_settled_on_host if xp is np else _settled_on_device)(_words(rows), firsts)


def _words(rows: Any) -> Any:
    """The rows' bits as `uint32`, the same for both zeros."""
    xp = array_module(rows)
    if rows.dtype in dtypes.COMPLEX.dtypes:
        rows = xp.concatenate([rows.real, rows.imag], axis=1)
    is_float = rows.dtype in dtypes.FLOAT.dtypes
    bits = (float_bits.bits_of(rows) if is_float and xp is jnp else rows).view(f"u{rows.itemsize}")
    if is_float:
        bits = xp.where(bits << 1 == 0, 0, bits)
    if bits.dtype.itemsize == 8:
        bits = xp.concatenate([bits >> 32, bits], axis=1)
    return bits.astype(np.uint32)


def _table_bits(count: int) -> int:
    return min(count.bit_length() + 1, _MOST_BITS)


def _slots(words: Any, attempt: Any, bits: int) -> Any:
    xp = array_module(words)
    salts = (xp.arange(words.shape[1], dtype=np.uint32) + (attempt << 20) + 1) * _GOLDEN
    mixed = (words ^ salts[None]) * _GOLDEN
    mixed = (mixed ^ mixed >> 15) * _GOLDEN
    return (mixed.sum(axis=1, dtype=np.uint32) >> (32 - bits)).astype(np.int32)


def _settled_on_host(words: np.ndarray, firsts: np.ndarray) -> np.ndarray:
    open_rows, attempt = np.flatnonzero(firsts < 0).astype(firsts.dtype), np.uint32(0)
    while len(open_rows):
        keys, bits = words.take(open_rows, axis=0), _table_bits(len(open_rows))
        slots = _slots(keys, attempt, bits)
        table = np.full(2**bits, len(words), firsts.dtype)
        np.minimum.at(table, slots, open_rows)
        firsts[open_rows] = winners = table.take(slots)
        open_rows = open_rows.compress((words.take(winners, axis=0) != keys).any(axis=1))
        attempt += 1
    return firsts


def _settled_on_device(words: jax.Array, firsts: jax.Array) -> jax.Array:
    count = words.shape[0]
    is_open = symbolic.holds(count)
    bits = _MOST_BITS if is_open else _table_bits(count)
    size = 2 * count + 1 if is_open else 2**bits

    def settle(state: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        firsts, attempt = state
        slots = _slots(words, attempt, bits)
        # Settled rows share one spare slot, which stays in the cache.
        slots = jnp.where(firsts < 0, slots % size if is_open else slots, size)
        table = jnp.full(size + 1, count, int)
        winners = read_clamped(min_at(table, slots, jnp.arange(count)), slots)
        is_found = (firsts < 0) & (read_clamped(words, winners) == words).all(axis=1)
        return jnp.where(is_found, winners, firsts), attempt + 1

    start = varying_like(firsts, words), jnp.uint32(0)
    return lax.while_loop(lambda state: state[0].min() < 0, settle, start)[0]
