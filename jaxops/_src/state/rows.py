"""Changes some rows of a few tables, so that a row that is named twice changes twice, in order.

The rows are read once and written once, so the cost does not depend on the tables' length.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jaxops._src.base import dtypes, symbolic
from jaxops._src.base.forward_mode import pushed_forward, with_only
from jaxops._src.base.indexing import in_range, read, read_clamped, set_at
from jaxops._src.base.varying import varying_together

Rows = tuple[jax.Array, ...]
Change = Callable[..., Rows]
"""From rows of each table, as many operands and any settings, the new rows, element by element."""

_ELEMENTS_PER_STEP = 1024
_WIDEST_ONE_BY_ONE = 32


def changed_in_turn(
    change: Change, tables: Rows, ids: jax.Array, operands: jax.Array, *settings: jax.Array
) -> Rows:
    """`tables` after `change` has run on the rows `ids`. An id out of range changes nothing."""
    if 0 in (tables[0].size, ids.size):
        return tables
    ids = jnp.where(in_range(ids.astype(int), tables[0].shape[0]), ids.astype(int), -1)
    ids, order = lax.sort((ids, jnp.arange(ids.size)), num_keys=1)
    is_first = jnp.append(True, ids[1:] != ids[:-1]) | (ids < 0)
    places = jnp.arange(ids.size)
    turns = places - lax.cummax(jnp.where(is_first, places, 0))
    stored = [read_clamped(table, ids) for table in tables]
    arrays = varying_together(turns, *stored, read_clamped(operands, order), *settings)
    results = _changed(change, len(tables), *arrays)
    last_ids = jnp.where(jnp.append(is_first[1:], True), ids, -1)
    return tuple(set_at(table, last_ids, new) for table, new in zip(tables, results, strict=True))


@functools.partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def _changed(change: Change, count: int, turns: jax.Array, *arrays: jax.Array) -> Rows:
    """Each entry's rows after its own change. `turns` counts the entries of its id before it.

    `arrays` are the entries' rows in each of `count` tables, their operands, and the settings.
    """
    rows, (operands, *settings) = arrays[:count], arrays[count:]
    given = (lambda rows, operands: change(rows, operands, *settings)), rows, operands, turns
    is_narrow = symbolic.known(math.prod(operands.shape[1:])) <= _WIDEST_ONE_BY_ONE
    on_cpu = _one_by_one if is_narrow else _in_waves
    return lax.platform_dependent(cpu=lambda: on_cpu(*given), default=lambda: _in_step(*given))


@functools.partial(_changed.defjvp, symbolic_zeros=True)
def _changed_jvp(change: Change, count: int, primals: Any, tangents: Any) -> tuple[Rows, Rows]:
    """A loop whose length is traced has no reverse mode, but the tangents need no such loop."""
    turns, *arrays = primals
    results = _changed(change, count, *primals)
    is_first = _along_rows(turns == 0, results[0])

    def before(stored: Sequence[jax.Array]) -> Rows:
        pairs = zip(stored, results, strict=True)
        return tuple(jnp.where(is_first, old, jnp.roll(new, 1, 0)) for old, new in pairs)

    def alone(*arrays: jax.Array) -> Rows:
        return change(before(arrays[:count]), *arrays[count:])

    def slopes_by(table: int) -> jax.Array:
        moved, chosen = with_only((table,), lambda *rows: change(rows, *arrays[count:]), start)
        return jnp.stack(jax.jvp(moved, (chosen,), ([jnp.ones_like(chosen[0])],))[1], -1)

    start, dtype = before(arrays[:count]), dtypes.accumulator(results[0].dtype)
    own = jnp.stack(pushed_forward(alone, arrays, tangents[1:]), -1).astype(dtype)
    slopes = jnp.stack([slopes_by(table) for table in range(count)], -1).astype(dtype)
    return results, jnp.unstack(_carried(slopes, own, turns).astype(results[0].dtype), axis=-1)


def _carried(slopes: jax.Array, own: jax.Array, turns: jax.Array) -> jax.Array:
    """Solves `t[i] = own[i] + slopes[i] @ t[i - 1]` within each id. Each step doubles the reach."""

    def double(state: Any, reach: jax.Array) -> tuple[Any, None]:
        def earlier(x: jax.Array) -> jax.Array:
            return read(x, jnp.where(turns >= reach, jnp.arange(turns.size) - reach, -1), 0)

        slopes, total = state
        slopes = jnp.where(_along_rows(turns >= reach, slopes), slopes, 0)
        total += (slopes * earlier(total)[..., None, :]).sum(-1)
        return ((slopes[..., None] * earlier(slopes)[..., None, :, :]).sum(-2), total), None

    steps = (symbolic.known(turns.size) or 2**31 - 1).bit_length()
    return lax.scan(double, tuple(varying_together(slopes, own)), 1 << jnp.arange(steps))[0][1]


def _along_rows(vector: jax.Array, array: jax.Array) -> jax.Array:
    return jnp.expand_dims(vector, range(1, array.ndim))


def _in_step(change: Change, rows: Rows, operands: jax.Array, turns: jax.Array) -> Rows:
    """Each entry goes through all changes of its id up to its own, and all entries at once."""
    firsts = jnp.arange(turns.size) - turns

    def step(turn: jax.Array, rows: Rows) -> Rows:
        is_due = _along_rows(turn <= turns, rows[0])
        after = change(rows, read_clamped(operands, firsts + turn))
        return tuple(jnp.where(is_due, new, old) for new, old in zip(after, rows, strict=True))

    return lax.fori_loop(0 * turns[0], turns.max() + 1, step, rows)


def _in_waves(change: Change, rows: Rows, operands: jax.Array, turns: jax.Array) -> Rows:
    """All first changes at once, then all second ones a few at a time, and so on."""
    count = turns.size
    turns, queue = lax.sort((turns, jnp.arange(count)), num_keys=1, is_stable=False)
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

    start = change(rows, operands), (turns == 0).sum(dtype=int)
    return lax.while_loop(lambda state: state[1] < count, step, start)[0]


def _one_by_one(change: Change, rows: Rows, operands: jax.Array, turns: jax.Array) -> Rows:
    """XLA makes one kernel of a loop on narrow rows, whose time does not depend on the repeats."""

    def step(last: Rows, entry: Any) -> tuple[Rows, Rows]:
        stored, operand, turn = entry
        before = tuple(
            jnp.where(turn == 0, old, new) for old, new in zip(stored, last, strict=True)
        )
        after = change(before, operand)
        return after, after

    entries = jax.tree.map(lambda x: x[:, None], (rows, operands))
    results = lax.scan(step, tuple(part[:1] for part in rows), (*entries, turns))[1]
    return tuple(part[:, 0] for part in results)
