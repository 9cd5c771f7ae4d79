"""Lays out the union of two lists of indices that are each in order, with no sort.

The merged sequence is cut into lanes of equal length. A binary search finds where each lane starts
in both lists, and then all lanes merge side by side, one element per step.
"""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._src.base.chunks import on_cpu_if
from jaxops._src.base.declaration import kernel
from jaxops._src.base.indexing import read, read_clamped, set_at
from jaxops._src.base.tracing import is_traced
from jaxops._src.base.varying import varying_like
from jaxops._src.sparse.layout import Layout, Shape, sorted_layout

_CPU_LANES = 1024
_STEPS = 8
_LEAST_FOR_DEVICE = 2**18

Key = Sequence[jax.Array]


def merged_layout(a: Any, b: Any, shape: Shape) -> Layout:
    """The layout of the canonical indices `a` followed by `b`, of rank 1 or more."""
    if is_traced(a, b):
        return _merged_layout(a, b, shape=shape)
    if len(a) + len(b) < _LEAST_FOR_DEVICE:
        return sorted_layout(np.concatenate([a, b]), shape)
    with jax.core.eval_context():
        indices, positions, count = jax.device_get(_merged_layout(a, b, shape=shape))
    return Layout(indices[:count], positions, int(count))


@kernel
def places_in(haystack: jax.Array, needles: jax.Array) -> jax.Array:
    """For each row of `needles`, a row of `haystack` that equals it, or -1. Any order will do."""
    ranks = lax.cond(
        _ascends(haystack) & _ascends(needles),
        lambda: _merged_ranks(haystack, needles),
        lambda: _sorted_ranks(jnp.concatenate([haystack, needles])),
    )
    places = set_at(jnp.full_like(ranks, -1), ranks[: len(haystack)], jnp.arange(len(haystack)))
    return read(places, ranks[len(haystack) :], -1)


@kernel
def _merged_layout(a: jax.Array, b: jax.Array, *, shape: Shape) -> Layout:
    ranks = _merged_ranks(a, b)
    positions = jnp.where(jnp.concatenate([a[:, 0], b[:, 0]]) < shape[0], ranks, -1)
    indices = jnp.broadcast_to(jnp.asarray([shape], a.dtype), (len(ranks), len(shape)))
    indices = set_at(set_at(indices, positions[: len(a)], a), positions[len(a) :], b)
    return Layout(indices, positions, positions.max(initial=-1) + 1)


def _merged_ranks(a: jax.Array, b: jax.Array) -> jax.Array:
    """For each row of `a` and then of `b`, the number of distinct rows that come before it."""
    total = len(a) + len(b)
    if not (len(a) and len(b)):
        rows = jnp.concatenate([a, b]).T
        changes = _precedes(rows[:, :-1], rows[:, 1:])
        return jnp.zeros(total, int).at[1:].set(jnp.cumsum(changes, dtype=int))
    # On a CPU, so few lanes that the parts of the lists that they read stay in the cache.
    return on_cpu_if(
        total > _CPU_LANES * _STEPS,
        cpu=lambda: _merge(a, b, steps=2 ** (total // _CPU_LANES).bit_length() - 1),
        plain=lambda: _merge(a, b, steps=_STEPS - 1),
    )


def _merge(a: jax.Array, b: jax.Array, *, steps: int) -> jax.Array:
    total = len(a) + len(b)
    starts = jnp.arange(0, total, steps)
    # An entry is marked with its lane in the high bits, and its rank in that lane in the low ones.
    bits = steps.bit_length()
    first_marks = jnp.arange(len(starts)) << bits

    def step(offset: jax.Array, state: Any) -> Any:
        i, previous, mark, marks = state
        j = starts + offset - i
        from_a, from_b = _key(a, i), _key(b, j)
        takes_a = (j >= len(b)) | ((i < len(a)) & ~_precedes(from_b, from_a))
        key = [jnp.where(takes_a, x, y) for x, y in zip(from_a, from_b, strict=True)]
        is_real = starts + offset < total
        mark += (is_real & (_precedes(previous, key) | (starts + offset == 0))).astype(int)
        entry = jnp.where(is_real, jnp.where(takes_a, i, len(a) + j), -1)
        return i + takes_a.astype(int), key, mark, set_at(marks, entry, mark)

    i = _taken_from_first(a, b, starts)
    last_a, last_b = _key(a, i - 1), _key(b, starts - i - 1)
    a_was_last = (i == starts) | ((i > 0) & _precedes(last_b, last_a))
    previous = [jnp.where(a_was_last, x, y) for x, y in zip(last_a, last_b, strict=True)]
    state = i, previous, first_marks, jnp.zeros(total, int)
    state = jax.tree.map(lambda part: varying_like(part, a, b), state)
    *_, last_marks, marks = lax.fori_loop(0, steps, step, state)
    counts = last_marks - first_marks
    return read_clamped(jnp.cumsum(counts) - counts, marks >> bits) + (marks & steps) - 1


def _taken_from_first(a: jax.Array, b: jax.Array, lengths: jax.Array) -> jax.Array:
    """How many of the first `lengths` merged rows come from `a`, which wins ties."""

    def halve(_: jax.Array, bounds: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        low, high = bounds
        middle = low + (high - low) // 2
        is_more = (low < high) & ~_precedes(_key(b, lengths - middle - 1), _key(a, middle))
        return jnp.where(is_more, middle + 1, low), jnp.where(is_more, high, middle)

    bounds = jnp.maximum(lengths - len(b), 0), jnp.minimum(lengths, len(a))
    bounds = jax.tree.map(lambda bound: varying_like(bound, a, b), bounds)
    return lax.fori_loop(0, min(len(a), len(b)).bit_length(), halve, bounds)[0]


def _sorted_ranks(rows: jax.Array) -> jax.Array:
    *columns, order = lax.sort((*rows.T, jnp.arange(len(rows))), num_keys=rows.shape[1])
    ranks = _merged_ranks(jnp.stack(columns, axis=1), rows[:0])
    return set_at(jnp.zeros_like(ranks), order, ranks)


def _key(rows: jax.Array, places: jax.Array) -> Key:
    flat, rank = rows.ravel(), rows.shape[1]
    return [read_clamped(flat, places * rank + axis) for axis in range(rank)]


def _precedes(x: Any, y: Any) -> jax.Array:
    def by_earlier_axis(later: jax.Array, pair: tuple[jax.Array, jax.Array]) -> jax.Array:
        return jnp.where(pair[0] == pair[1], later, pair[0] < pair[1])

    *earlier, (last_x, last_y) = zip(x, y, strict=True)
    return functools.reduce(by_earlier_axis, reversed(earlier), last_x < last_y)


def _ascends(rows: jax.Array) -> jax.Array:
    return ~_precedes(rows[1:].T, rows[:-1].T).any()
