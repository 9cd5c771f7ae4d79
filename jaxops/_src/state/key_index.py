"""Gives each 64-bit key a row of its own, on the device.

A bucket has three lanes, and counts the keys that found it full and went on to the next. A search
ends at a bucket that no key has passed, so a removal leaves no tombstone and no key is reserved.
A lane holds 0, or a row in its low bits and a tag from the key's hash in the others. So 97% of
searches in a full index read one bucket and one key, which is what they cost on a CPU.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxops._src.base import pytrees, symbolic
from jaxops._src.base.chunks import on_cpu_if
from jaxops._src.base.declaration import kernel
from jaxops._src.base.indexing import add_at, max_at, min_at, read, read_clamped, set_at
from jaxops._src.base.running import running, true_positions
from jaxops._src.base.varying import varying_together
from jaxops._src.base.wide import Wide

LARGEST_CAPACITY = 2**30

_LANES = _PASSED = 3
_FURTHER = -2
_BLOCK = 512


class Addition(NamedTuple):
    """The index with more keys. Where they are refused, it is as it was.

    Attributes:
        rows: Each key's row, or -1 if it was not wanted or is not in the index.
        ranks: For a new key, how many distinct new keys come before it; for any other, -1.
        needed: How many rows all the keys need.
    """

    keys: Any
    rows: Any
    ranks: Any
    needed: Any
    succeeds: Any


@pytrees.pytree
@dataclasses.dataclass(frozen=True, eq=False)
class KeyIndex:
    """`halves` has each row's key, and `free[count:]` the unused rows. Keys come as vectors."""

    buckets: jax.Array
    halves: jax.Array
    free: jax.Array
    count: jax.Array

    @staticmethod
    @kernel
    def empty(*, capacity: int) -> KeyIndex:
        return KeyIndex(
            jnp.zeros((capacity, _LANES + 1), jnp.uint32),
            jnp.zeros((capacity, 2), jnp.uint32),
            jnp.arange(capacity, dtype=jnp.int32),
            jnp.zeros((), int),
        )

    @property
    def capacity(self) -> int:
        return self.free.shape[-1]

    @kernel
    def rows_of(self, keys: Wide) -> jax.Array:
        """Each key's row, or -1."""
        # In short loops of their own, the reads wait for many cache misses at once.
        homes, tags = lax.optimization_barrier(self._homes_and_tags(keys))
        *lanes, passed = read_clamped(self.buckets, homes).T
        guesses = functools.reduce(jnp.minimum, (lane ^ tags for lane in lanes))
        unsure = jnp.where(passed > 0, _FURTHER, -1)
        rows = jnp.where(guesses < self.capacity, guesses.astype(jnp.int32), unsure)
        rows = lax.optimization_barrier(rows)
        rows = jnp.where((rows < 0) | self._holds(rows, keys), rows, _FURTHER)
        return _in_blocks(functools.partial(self._search, keys), rows, rows == _FURTHER)

    @kernel
    def with_keys(self, keys: Wide, wanted: jax.Array, allowed: jax.Array) -> Addition:
        """Adds the `wanted` keys, if that is `allowed` and there is room for them all."""
        rows = self.rows_of(keys)
        is_new = wanted & (rows < 0)
        firsts = _first_places(keys, is_new)
        is_first = firsts == jnp.arange(keys.shape[0], dtype=jnp.int32)
        ranks = jnp.where(
            is_new, read_clamped(running(is_first.astype(int), exclusive=True), firsts), -1
        )
        needed = self.count + is_first.sum(dtype=int)
        succeeds = allowed & (needed <= self.capacity)
        rows = jnp.where(is_new, read_clamped(self.free, self.count + ranks), rows)
        rows = jnp.where(wanted & (succeeds | ~is_new), rows, -1)
        enters = is_first & succeeds
        index = KeyIndex(
            _in_blocks(functools.partial(self._put, keys, rows), self.buckets, enters),
            set_at(self.halves, jnp.where(enters, rows, -1), jnp.stack([keys.high, keys.low], 1)),
            self.free,
            jnp.where(succeeds, needed, self.count),
        )
        return Addition(index, rows, ranks, needed, succeeds)

    @kernel
    def without_keys(self, keys: Wide, wanted: jax.Array) -> KeyIndex:
        rows = self.rows_of(keys)
        firsts = _first_places(keys, wanted & (rows >= 0))
        leaves = firsts == jnp.arange(keys.shape[0], dtype=jnp.int32)
        places = jnp.where(leaves, self.count - running(leaves.astype(int)), -1)
        return KeyIndex(
            _in_blocks(functools.partial(self._take_out, keys, rows), self.buckets, leaves),
            self.halves,
            set_at(self.free, places, rows),
            self.count - leaves.sum(dtype=int),
        )

    @kernel
    def listed(self, *, size: int) -> tuple[Wide, jax.Array]:
        """The keys in the order of their rows, and those rows, padded with 0 and -1 to `size`."""
        unused = jnp.where(jnp.arange(self.capacity) >= self.count, self.free, -1)
        rows = true_positions(set_at(jnp.ones(self.capacity, bool), unused, False), size)
        return Wide(*read(self.halves, rows).T), rows

    def _homes_and_tags(self, keys: Wide) -> tuple[jax.Array, jax.Array]:
        """A tag's top bit is set, so that none matches an empty lane."""
        hashes, row_bits = _hash(keys), (self.capacity - 1).bit_length()
        tags = hashes >> row_bits << row_bits | jnp.uint32(2**31)
        return (hashes % self.capacity).astype(jnp.int32), tags

    def _holds(self, rows: jax.Array, keys: Wide) -> jax.Array:
        high, low = (read_clamped(self.halves, (rows, half)) for half in range(2))
        return (rows < self.capacity) & (high == keys.high) & (low == keys.low)

    def _search(self, keys: Wide, rows: jax.Array, places: jax.Array) -> jax.Array:
        """Tries every lane, from each key's home on."""
        keys = _picked(keys, places)
        homes, tags = self._homes_and_tags(keys)

        def step(state: Any) -> Any:
            found, distance = state
            *lanes, passed = read_clamped(self.buckets, (homes + distance) % self.capacity).T
            here = jnp.where((passed > 0) & (distance + 1 < self.capacity), _FURTHER, -1)
            for row in (lane ^ tags for lane in lanes):
                here = jnp.where(self._holds(row, keys), row.astype(jnp.int32), here)
            return jnp.where(found == _FURTHER, here, found), distance + 1

        start = jnp.where(places < 0, -1, _FURTHER).astype(jnp.int32), jnp.int32(0)
        found, _ = _while(lambda state: (state[0] == _FURTHER).any(), step, start)
        return set_at(rows, places, found)

    def _starts_and_words(self, keys: Wide, rows: jax.Array, places: jax.Array) -> Any:
        """The home of the key at each place, or -1 for padding, and what its lane holds."""
        homes, tags = self._homes_and_tags(_picked(keys, places))
        words = tags | read_clamped(rows, places).astype(jnp.uint32)
        return jnp.where(places < 0, -1, homes), words

    def _put(self, keys: Wide, rows: jax.Array, buckets: jax.Array, places: jax.Array) -> jax.Array:
        """Of keys that want one lane, that with the greatest word gets it. The others try again."""
        starts, words = self._starts_and_words(keys, rows, places)

        def step(state: Any) -> Any:
            buckets, numbers = state
            is_free = read_clamped(buckets, numbers)[:, :_LANES] == 0
            is_full, lanes = ~is_free.any(1), is_free.argmax(1).astype(jnp.int32)
            buckets = max_at(buckets, (jnp.where(is_full, -1, numbers), lanes), words)
            buckets = add_at(buckets, (jnp.where(is_full, numbers, -1), _PASSED), 1)
            is_done = (numbers < 0) | (read_clamped(buckets, (numbers, lanes)) == words)
            numbers = jnp.where(is_full, (numbers + 1) % self.capacity, numbers)
            return buckets, jnp.where(is_done, -1, numbers)

        return _while(lambda state: (state[1] >= 0).any(), step, (buckets, starts))[0]

    def _take_out(
        self, keys: Wide, rows: jax.Array, buckets: jax.Array, places: jax.Array
    ) -> jax.Array:
        """Retraces the way of each key, which must be in the index."""
        starts, words = self._starts_and_words(keys, rows, places)

        def step(state: Any) -> Any:
            buckets, numbers = state
            is_own = read_clamped(buckets, numbers)[:, :_LANES] == words[:, None]
            is_here = is_own.any(1)
            columns = jnp.where(is_here, is_own.argmax(1), _PASSED).astype(jnp.int32)
            buckets = add_at(buckets, (numbers, columns), -jnp.where(is_here, words, 1))
            return buckets, jnp.where(is_here | (numbers < 0), -1, (numbers + 1) % self.capacity)

        return _while(lambda state: (state[1] >= 0).any(), step, (buckets, starts))[0]


def _hash(keys: Wide, salt: Any = 0) -> jax.Array:
    def mixed(x: jax.Array) -> jax.Array:
        x = (x ^ x >> 16) * jnp.uint32(0x7FEB352D)
        x = (x ^ x >> 15) * jnp.uint32(0x846CA68B)
        return x ^ x >> 16

    return mixed(keys.low ^ mixed(keys.high + salt))


def _first_places(keys: Wide, wanted: jax.Array) -> jax.Array:
    """Where each `wanted` key first comes, or -1. A few rounds of hashing cost less than a sort."""
    count = keys.shape[0]
    places = jnp.arange(count, dtype=jnp.int32)

    def step(state: Any) -> Any:
        firsts, salt = state
        cells = (_hash(keys, salt) % jnp.asarray(2 * count, jnp.uint32)).astype(jnp.int32)
        cells = jnp.where(firsts == _FURTHER, cells, -1)
        earliest = read_clamped(min_at(jnp.full(2 * count, count, jnp.int32), cells, places), cells)
        other = _picked(keys, earliest)
        is_same = (cells >= 0) & (other.low == keys.low) & (other.high == keys.high)
        return jnp.where(is_same, earliest, firsts), salt + 1

    start = jnp.where(wanted, _FURTHER, -1).astype(jnp.int32), jnp.uint32(1)
    return _while(lambda state: (state[0] == _FURTHER).any(), step, start)[0] if count else places


def _in_blocks(
    step: Callable[[jax.Array, jax.Array], jax.Array], carry: jax.Array, chosen: jax.Array
) -> jax.Array:
    """Gives `step` the places that are `chosen`, padded with -1. A CPU takes a few at a time."""

    def in_turn() -> jax.Array:
        places, count = true_positions(chosen, len(chosen) + _BLOCK), chosen.sum(dtype=int)

        def next_block(state: Any) -> Any:
            carry, done = state
            return step(carry, lax.dynamic_slice_in_dim(places, done, _BLOCK)), done + _BLOCK

        return _while(lambda state: state[1] < count, next_block, (carry, 0), chosen)[0]

    def at_once() -> jax.Array:
        return step(carry, jnp.where(chosen, jnp.arange(chosen.size), -1))

    is_large = symbolic.known(chosen.size) > _BLOCK
    return carry if chosen.size == 0 else on_cpu_if(is_large, cpu=in_turn, plain=at_once)


def _while(goes_on: Callable[[Any], Any], step: Callable[[Any], Any], start: Any, *on: Any) -> Any:
    """A loop whose state varies over the mesh axes of all its parts, and of what it acts `on`."""
    return lax.while_loop(goes_on, step, tuple(varying_together(*start, *on)[: len(start)]))


def _picked(keys: Wide, places: jax.Array) -> Wide:
    return Wide(read_clamped(keys.high, places), read_clamped(keys.low, places))
