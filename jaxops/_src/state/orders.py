"""The orders in which a queue gives its elements back. Only row numbers move, never elements.

Each maps positions to rows of the store: those below the queue's size to the rows that it holds,
and the others to free rows. `pushed` gives the rows for new elements at `positions`, and `popped`
those of the first `count` of `n` elements. A position or a row of -1 stands for none.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._src.base import pytrees, symbolic
from jaxops._src.base.indexing import max_at, read_clamped, set_at, without_overwritten
from jaxops._src.base.varying import varying_like
from jaxops._src.state.container import read_in_place
from jaxops._src.state.ordinals import precedes

_FEW = 16


@pytrees.pytree
@dataclasses.dataclass(frozen=True, eq=False)
class Ring:
    """First in, first out."""

    head: jax.Array
    capacity: int = dataclasses.field(metadata=pytrees.STATIC)

    def rows_at(self, positions: jax.Array) -> jax.Array:
        return (self.head + positions) % self.capacity

    def pushed(self, positions: jax.Array, _priorities: Any) -> tuple[Ring, jax.Array]:
        return self, jnp.where(positions >= 0, self.rows_at(positions), -1)

    def popped(self, _size: jax.Array, count: jax.Array, n: int) -> tuple[Ring, jax.Array]:
        turns = jnp.arange(n)
        rows = jnp.where(turns < count, self.rows_at(turns), -1)
        return Ring(self.rows_at(count), self.capacity), rows


@pytrees.pytree
@dataclasses.dataclass(frozen=True, eq=False)
class Shuffle:
    """At random. The key is kept as plain integers, so that a queue can be saved like any array."""

    rows: jax.Array
    key_data: jax.Array
    key_impl: str = dataclasses.field(metadata=pytrees.STATIC)

    @classmethod
    def empty(cls, key: jax.Array, capacity: int) -> Shuffle:
        data = jax.random.key_data(key).copy()  # Donating the queue must not delete the user's key.
        return cls(jnp.arange(capacity), data, str(jax.random.key_impl(key)))

    def rows_at(self, positions: jax.Array) -> jax.Array:
        return read_clamped(self.rows, positions)

    def pushed(self, positions: jax.Array, _priorities: Any) -> tuple[Shuffle, jax.Array]:
        rows, free = read_in_place(self.rows, positions)
        return dataclasses.replace(self, rows=rows), jnp.where(positions >= 0, free, -1)

    def popped(self, size: jax.Array, count: jax.Array, n: int) -> tuple[Shuffle, jax.Array]:
        def swap(rows: jax.Array, pair: jax.Array) -> tuple[jax.Array, None]:
            return set_at(rows, pair, read_clamped(rows, pair[::-1])), None

        later, key = jax.random.split(jax.random.wrap_key_data(self.key_data, impl=self.key_impl))
        turns = jnp.arange(n)
        lasts = size - 1 - turns
        pairs = jnp.stack([jax.random.randint(key, (n,), 0, lasts + 1), lasts], 1)
        pairs = jnp.where((turns < count)[:, None], pairs, -1)
        start = varying_like(self.rows, pairs)
        rows = _in_turn_if_few(
            n, lambda: lax.scan(swap, start, pairs)[0], lambda: _swapped_at_once(start, *pairs.T)
        )
        key_data = jnp.where(count > 0, jax.random.key_data(later), self.key_data)
        rows, taken = read_in_place(rows, pairs[:, 1])
        return Shuffle(rows, key_data, self.key_impl), jnp.where(turns < count, taken, -1)


@pytrees.pytree
@dataclasses.dataclass(frozen=True, eq=False)
class Heap:
    """Least priority first, then first in: a binary heap.

    An entry is four words: two of the priority, the number of its arrival, and its row.
    """

    entries: jax.Array
    arrivals: jax.Array

    @classmethod
    def empty(cls, capacity: int) -> Heap:
        entries = jnp.pad(jnp.arange(capacity, dtype=np.uint32)[:, None], ((0, 0), (3, 0)))
        return cls(entries, jnp.zeros((), np.uint32))

    def rows_at(self, positions: jax.Array) -> jax.Array:
        return read_clamped(self.entries, positions)[..., -1].astype(int)

    def pushed(self, positions: jax.Array, priorities: Any) -> tuple[Heap, jax.Array]:
        def push(entries: jax.Array, new: Any) -> tuple[jax.Array, None]:
            position, entry = new
            path = ((position + 1) >> jnp.arange(len(entries).bit_length() + 1)) - 1
            above = read_clamped(entries, path[1:])
            moves = precedes(entry[None], above)
            return set_at(entries, *_shifted(path, above, moves, entry)), None

        entries, free = read_in_place(self.entries, positions)
        arrivals = self.arrivals + jnp.arange(positions.size, dtype=np.uint32)
        new = jnp.column_stack([priorities.reshape(positions.size, 2), arrivals, free[:, -1]])
        start = varying_like(entries, new)

        def at_once() -> jax.Array:
            return _sorted_heap(set_at(start, positions, new), positions.max() + 1)

        entries = _in_turn_if_few(
            positions.size, lambda: lax.scan(push, start, (positions, new))[0], at_once
        )
        heap = Heap(entries, self.arrivals + (positions >= 0).sum(dtype=np.uint32))
        return heap, jnp.where(positions >= 0, free[:, -1].astype(int), -1)

    def popped(self, size: jax.Array, count: jax.Array, n: int) -> tuple[Heap, jax.Array]:
        def pop(entries: jax.Array, last: jax.Array) -> tuple[jax.Array, None]:
            path = _least_descendants(entries, last)
            below, entry = read_clamped(entries, path[1:]), read_clamped(entries, last)
            places, moved = _shifted(path, below, precedes(below, entry[None]), entry)
            return set_at(entries, jnp.append(places, last), jnp.vstack([moved, entries[0]])), None

        turns = jnp.arange(n)
        lasts = jnp.where(turns < count, size - 1 - turns, -1)
        start = varying_like(self.entries, lasts)

        def at_once() -> jax.Array:
            places = jnp.arange(len(start))
            sources = jnp.where(places < size - count, places + count, size - 1 - places)
            return read_clamped(
                _sorted_heap(start, size), jnp.where(places < size, sources, places)
            )

        entries = _in_turn_if_few(n, lambda: lax.scan(pop, start, lasts)[0], at_once)
        entries, taken = read_in_place(entries, lasts)
        return Heap(entries, self.arrivals), jnp.where(lasts >= 0, taken[:, -1].astype(int), -1)


def _in_turn_if_few(
    count: int, in_turn: Callable[[], jax.Array], at_once: Callable[[], jax.Array]
) -> jax.Array:
    """A CPU always moves elements in turn. On an accelerator each step would be a launch."""
    if symbolic.known(count) <= _FEW:
        return in_turn()
    return lax.platform_dependent(cpu=in_turn, default=at_once)


def _swapped_at_once(rows: jax.Array, picks: jax.Array, lasts: jax.Array) -> jax.Array:
    """`rows` after swapping each pick with its last place in turn. Those places count down by 1."""
    turns, nobody = jnp.arange(len(picks)), jnp.full(len(picks), -1, int)
    # What a last place holds came from the last place of the latest turn that picked it, and so on.
    pickers = max_at(nobody, jnp.where(picks < lasts, lasts[0] - picks, -1), turns)
    origins = jnp.where(pickers < 0, turns, pickers)
    origins = lax.fori_loop(0, len(picks).bit_length(), lambda _, x: read_clamped(x, x), origins)
    given = read_clamped(rows, read_clamped(lasts, origins))
    ordered, order = lax.sort((picks, turns), num_keys=1)
    before = set_at(nobody, order[1:], jnp.where(ordered[1:] == ordered[:-1], order[:-1], -1))
    taken = jnp.where(before < 0, read_clamped(rows, picks), read_clamped(given, before))
    return set_at(set_at(rows, without_overwritten((picks,)), given), lasts, taken)


def _sorted_heap(entries: jax.Array, size: jax.Array) -> jax.Array:
    """The first `size` entries in ascending order, which makes them a heap."""
    is_free = jnp.arange(len(entries)) >= size
    keys = is_free, *jnp.where(is_free[:, None], 0, entries).T
    return read_clamped(
        entries, lax.sort((*keys, jnp.arange(len(entries))), num_keys=len(keys))[-1]
    )


def _least_descendants(entries: jax.Array, size: jax.Array) -> jax.Array:
    """The positions from the root down through each lesser child, and then -1."""

    def descend(parent: jax.Array, _: None) -> tuple[jax.Array, jax.Array]:
        left = 2 * parent + 1
        children = read_clamped(entries, left + jnp.arange(2))
        child = left + ((left + 1 < size) & precedes(children[1], children[0])).astype(int)
        return jnp.where((parent >= 0) & (left < size), child, -1), parent

    root = varying_like(jnp.where(size > 0, 0, -1).astype(int), entries)
    return lax.scan(descend, root, length=len(entries).bit_length() + 1)[1]


def _shifted(
    path: jax.Array, others: jax.Array, moves: jax.Array, entry: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """The writes that put `entry` on `path`, after those of `others` that move one step back."""
    moves &= path[1:] >= 0
    changes = jnp.append(True, moves[:-1])
    return jnp.where(changes, path[:-1], -1), jnp.where(moves[:, None], others, entry[None])
