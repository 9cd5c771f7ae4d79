"""A fixed pattern, laid out so that a row's entries are reduced in one fused loop.

Each row has the same number of slots for its first entries: the head. What does not fit there is
cut into pieces of one length: the tail, which alone needs a scatter. A row or a piece that is too
short is padded in front with its first entry, and the column of such a slot is stored as `~column`.
"""

from __future__ import annotations

import dataclasses
import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._src.base import dtypes, pytrees
from jaxops._src.base.indexing import add_at, max_at, min_at, set_at
from jaxops._src.base.tracing import as_jax

Slots = tuple[jax.Array, ...]
"""Something for each slot of the head, and for each of the tail."""

Term = Callable[..., jax.Array]
"""From vectors of rows, of columns and of any weights, what each of those entries contributes."""

_HEAD_LENGTHS, _PIECE_LENGTHS = (*range(9), 16), (4, 8, 16)
"""On a CPU, loops over other numbers of slots beyond 8 are slower for each slot."""

_SLOTS_FOR_A_PIECE = 4
"""Writing a piece out and adding it to its row costs as much as this many padded slots."""


class Reduction(NamedTuple):
    combine: Callable[[jax.Array, jax.Array], jax.Array]
    scatter: Callable[[jax.Array, jax.Array, jax.Array], jax.Array]
    identity: Callable[[Any], Any]

    def of_slots(self, term: Term, rows: jax.Array, *slots: jax.Array) -> jax.Array:
        """Reduces along the last axis of `slots`. XLA's CPU backend would not fuse a `reduce`."""
        terms = (term(rows, *(part[:, k] for part in slots)) for k in range(slots[0].shape[1]))
        return functools.reduce(self.combine, terms)


SUM = Reduction(jnp.add, add_at, lambda _: 0)
MAX = Reduction(
    jnp.maximum, max_at, lambda dtype: jnp.iinfo(dtype).min if dtype.kind in "iu" else -np.inf
)
MIN = Reduction(
    jnp.minimum, min_at, lambda dtype: jnp.iinfo(dtype).max if dtype.kind in "iu" else np.inf
)


@pytrees.pytree
@dataclasses.dataclass(frozen=True, eq=False)
class Schedule:
    """The slots, as a matrix for the head and one for the tail.

    Attributes:
        columns: Each slot's column, or its complement in padding.
        entries: Each slot's place among the values, or -1 in an empty row.
        slots: Each value's slot, counted through both, or -1 for the tensor's own padding.
        owners: Each piece's row.
        empty_rows: The rows without an entry, if there is a head.
    """

    columns: Slots
    entries: Slots
    slots: jax.Array
    owners: jax.Array
    empty_rows: jax.Array

    @classmethod
    def of(
        cls, rows: np.ndarray, columns: np.ndarray, order: np.ndarray, num_rows: int, capacity: int
    ) -> Schedule:
        """For the entries `order`, whose rows ascend."""
        lengths = np.bincount(rows[order], minlength=num_rows)
        starts, (head, piece) = np.cumsum(lengths) - lengths, _cheapest_lengths(lengths)
        counts = -(-np.maximum(lengths - head, 0) // piece)
        owners = np.repeat(np.arange(num_rows), counts)
        offsets = head + piece * (np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners])
        runs = (starts, lengths, head), (starts[owners] + offsets, lengths[owners] - offsets, piece)
        found, entries, slots, first = [], [], np.full(capacity, -1), 0
        for ranks, is_padding in itertools.starmap(_filled, runs):
            entries.append(np.append(order, -1)[ranks])
            found.append(np.pad(columns, (0, 1))[entries[-1]] ^ -is_padding.astype(int))
            slots[entries[-1][~is_padding]] = first + np.flatnonzero(~is_padding)
            first += ranks.size
        empty_rows = np.flatnonzero((lengths == 0) & (head > 0))
        arrays = tuple(found), tuple(entries), slots, owners, empty_rows
        return cls(*jax.tree.map(lambda x: as_jax(x.astype(dtypes.index_dtype())), arrays))

    @property
    def num_rows(self) -> int:
        return self.columns[0].shape[-2]

    def reduced(
        self, reduction: Reduction, term: Term, like: jax.Array, *slots: Slots
    ) -> jax.Array:
        """Each row's reduction of `term(row, *slots)`, with the dtype and the width of `like`."""
        head, tail = zip(*slots, strict=True)
        identity = like.dtype.type(reduction.identity(like.dtype))
        if head[0].size:
            total = reduction.of_slots(term, jnp.arange(self.num_rows), *head)
            total = set_at(total, self.empty_rows, identity)
        else:
            total = jnp.full_like(like, identity, shape=(self.num_rows, *like.shape[1:]))
        if not self.owners.size:
            return total
        return reduction.scatter(total, self.owners, reduction.of_slots(term, self.owners, *tail))

    def ahead(self, weights: Callable[..., Sequence[jax.Array]], *slots: Slots) -> list[Slots]:
        """Each slot's true column and `weights(*slots, is_padding)`, worked out ahead of a loop."""
        parts = [
            (jnp.where(columns < 0, ~columns, columns), *weights(*others, columns < 0))
            for columns, *others in zip(self.columns, *slots, strict=True)
        ]
        return list(zip(*lax.optimization_barrier(parts), strict=True))


def _cheapest_lengths(lengths: np.ndarray) -> tuple[int, int]:
    """The length of the head and of a piece that leave the least work."""
    distinct, rows = np.unique(lengths, return_counts=True)

    def cost(choice: tuple[int, int]) -> int:
        head, piece = choice
        pieces = rows @ -(-np.maximum(distinct - head, 0) // piece)
        return len(lengths) * head + pieces * (piece + _SLOTS_FOR_A_PIECE)

    return min(itertools.product(_HEAD_LENGTHS, _PIECE_LENGTHS), key=cost)


def _filled(starts: np.ndarray, lengths: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """`count` slots for each run of entries: their ranks, or -1, and which are padding."""
    steps = np.arange(count) - np.maximum(count - lengths, 0)[:, None]
    ranks = np.where(lengths[:, None] > 0, starts[:, None] + np.maximum(steps, 0), -1)
    return ranks, steps < 0
