"""Changes some rows of a few tables, so that a row that is named twice changes twice, in order.

The rows are read once and written once, so the cost does not depend on the tables' length.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jaxops._src.base import ieee
from jaxops._src.base.indexing import in_range, read, read_clamped, set_at
from jaxops._src.base.varying import varying_like, varying_together

Rows = tuple[jax.Array, ...]
Change = Callable[[Rows, jax.Array], Rows]
"""From rows of each table and as many operands, the new rows. It acts element by element."""

_ELEMENTS_PER_STEP = 1024


def changed_in_turn(change: Change, tables: Rows, ids: jax.Array, operands: jax.Array) -> Rows:
    """`tables` after `change` has run on the rows `ids`. An id out of range changes nothing."""
    if 0 in (tables[0].size, ids.size):
        return tables
    ids = jnp.where(in_range(ids.astype(int), tables[0].shape[0]), ids.astype(int), -1)
    ids, order = lax.sort((ids, jnp.arange(ids.size)), num_keys=1)
    is_first = jnp.append(True, ids[1:] != ids[:-1]) | (ids < 0)
    *rows, operands, is_first = varying_together(
        *(read_clamped(table, ids) for table in tables), read_clamped(operands, order), is_first
    )
    # Only a loop of fixed length has a reverse derivative; compiled code drops it otherwise.
    arguments = change, tuple(rows), operands, is_first
    results = map(ieee.straight_through, _one_by_one(*arguments), _in_waves(*arguments))
    last_ids = jnp.where(jnp.append(is_first[1:], True), ids, -1)
    return tuple(set_at(table, last_ids, new) for table, new in zip(tables, results, strict=True))


def _one_by_one(change: Change, rows: Rows, operands: jax.Array, is_first: jax.Array) -> Rows:
    def step(before: Rows, entry: Any) -> tuple[Rows, Rows]:
        stored, operand, is_first = entry
        after = change(
            jax.tree.map(lambda *two: jnp.where(is_first, *two), stored, before), operand
        )
        return after, after

    start = change(tuple(part[0] for part in rows), operands[0])
    return lax.scan(step, start, (rows, operands, is_first))[1]


def _in_waves(change: Change, rows: Rows, operands: jax.Array, is_first: jax.Array) -> Rows:
    """All first changes at once, then all second ones a few at a time, and so on."""
    count = is_first.size
    places = jnp.arange(count)
    turns = places - lax.cummax(jnp.where(is_first, places, 0))
    turns, queue = lax.sort((turns, places), num_keys=1, is_stable=False)
    length = jax.core.min_dim(count, max(8, _ELEMENTS_PER_STEP // math.prod(rows[0].shape[1:])))

    def step(state: tuple[Rows, jax.Array]) -> tuple[Rows, jax.Array]:
        rows, done = state
        ahead = done + jnp.arange(length)
        is_due = read(turns, ahead, -1) == turns[done]
        entries = read_clamped(queue, ahead)
        before = tuple(read_clamped(part, entries - 1) for part in rows)
        after = lax.optimization_barrier(change(before, read_clamped(operands, entries)))
        entries = jnp.where(is_due, entries, -1)
        rows = tuple(set_at(part, entries, new) for part, new in zip(rows, after, strict=True))
        return rows, done + is_due.sum(dtype=int)

    start = change(rows, operands), varying_like(is_first.sum(dtype=int), operands)
    return lax.while_loop(lambda state: state[1] < count, step, start)[0]
