"""Lays out the union of two lists of indices that are each in order, with no sort.

The merged sequence is cut into lanes of equal length. A binary search finds where each lane starts
in both lists, and then all lanes merge side by side, one element per step.
"""

from __future__ import annotations

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._src.base import programs
from jaxops._src.base.chunks import on_cpu_if
from jaxops._src.base.declaration import kernel
from jaxops._src.base.indexing import read, read_clamped, set_at
from jaxops._src.base.tracing import array_module, is_traced
from jaxops._src.base.varying import varying_like
from jaxops._src.sparse.layout import Layout, Shape, padding, sorted_layout

# From 0.12 on, JAX compiles a small loop for the CPU into one kernel, where a few long lanes read
# memory in order. Before, each step is dispatched alone, and they are hundreds of times slower.
_CPU_LANES, _CPU_STEPS = (4, 4095) if jax.__version_info__ >= (0, 12) else (8192, 63)
_STEPS = 15
# Short lists are sorted, which compiles much sooner. NumPy needs no compilation at all.
_LEAST_TO_MERGE = 2**9
_LEAST_FOR_DEVICE = 2**18


def merged_layout(a: Any, b: Any, shape: Shape) -> Layout:
    """The layout of the canonical indices `a` followed by `b`, of rank 1 or more."""
    traced = is_traced(a, b)
    if len(a) + len(b) < (_LEAST_TO_MERGE if traced else _LEAST_FOR_DEVICE):
        return sorted_layout(array_module(a, b).concatenate([a, b]), shape)
    if traced:
        return _merged_layout(a, b, shape=shape)
    first, second = (programs.rounded_up(x, a, b, fill=shape) for x in (a, b))
    with jax.core.eval_context():
        indices, positions, count = jax.device_get(_merged_layout(first, second, shape=shape))
    positions = np.concatenate([positions[: len(a)], positions[len(first) :][: len(b)]])
    return Layout(indices[:count], positions, int(count))


@kernel
def places_in(haystack: jax.Array, needles: jax.Array) -> jax.Array:
    """For each row of `needles`, a row of `haystack` that equals it, or -1. Any order will do."""
    (haystack, origins), (needles, owners) = _in_order(haystack), _in_order(needles)
    ranks = _merged_ranks(haystack, needles, joins_equal=False)
    nearest = ranks[len(haystack) :] - jnp.arange(len(needles)) - 1
    is_equal = (read(haystack, nearest, 0) == needles).all(axis=1)
    places = jnp.where(is_equal, read(origins, nearest, -1), -1)
    return set_at(jnp.zeros_like(places), owners, places)


@kernel
def places_in_union(union: jax.Array, a: jax.Array, b: jax.Array) -> jax.Array:
    """`places_in` for `a` and then `b`. If `union` is just their merger, one merge finds all."""
    needles, ranks = jnp.concatenate([a, b]), _merged_ranks(a, b, joins_equal=True)
    is_merger = (ranks < len(union)).all() & (_order(_key(union, ranks), needles.T) == 0).all()
    return lax.cond(is_merger, lambda: ranks, lambda: places_in(union, needles))


@kernel
def _merged_layout(a: jax.Array, b: jax.Array, *, shape: Shape) -> Layout:
    ranks = _merged_ranks(a, b, joins_equal=True)
    positions = jnp.where(jnp.concatenate([a[:, 0], b[:, 0]]) < shape[0], ranks, -1)
    indices = padding(len(ranks), shape, a.dtype)
    indices = set_at(set_at(indices, positions[: len(a)], a), positions[len(a) :], b)
    return Layout(indices, positions, positions.max(initial=-1) + 1)


def _merged_ranks(a: jax.Array, b: jax.Array, *, joins_equal: bool) -> jax.Array:
    """The place in the merged sequence of each row of `a` and then of `b`. `a` wins ties.

    With `joins_equal`, a row of `b` shares the place of an equal row of `a`.
    """
    total = len(a) + len(b)
    if not (len(a) and len(b)):
        return jnp.arange(total)
    # A CPU takes neighbouring lanes in groups, which keeps what they read in its cache.
    return on_cpu_if(
        total > _CPU_LANES * _CPU_STEPS,
        cpu=lambda: _merge(a, b, joins_equal, steps=_CPU_STEPS, lanes=_CPU_LANES),
        plain=lambda: _merge(a, b, joins_equal, steps=_STEPS, lanes=-(-total // _STEPS)),
    )


def _merge(a: jax.Array, b: jax.Array, joins_equal: bool, *, steps: int, lanes: int) -> jax.Array:
    total = len(a) + len(b)
    starts = jnp.arange(0, total + -total % (lanes * steps), steps)
    # An entry is marked with its lane in the high bits, and its rank in that lane in the low ones.
    bits = steps.bit_length()
    first_marks = jnp.arange(len(starts)) << bits

    def compared(i: jax.Array, j: jax.Array) -> jax.Array:
        order = _order(_key(a, i), _key(b, j))
        return jnp.where(j >= len(b), -1, jnp.where(i >= len(a), 1, order))

    def merge_lanes(marks: jax.Array, lane: Any) -> tuple[jax.Array, jax.Array]:
        start, i, first_mark = lane

        # The comparison is carried, or XLA would repeat its reads for each of its uses.
        def step(offset: jax.Array, state: Any) -> Any:
            i, order, is_twin, mark, marks = state
            place, takes_a = start + offset, order <= 0
            mark += ((place < total) & ~is_twin).astype(int)
            entry = jnp.where(takes_a, i, len(a) + place - i)
            marks = set_at(marks, jnp.where(place < total, entry, -1), mark)
            i += takes_a.astype(int)
            return i, compared(i, place + 1 - i), (order == 0) & joins_equal, mark, marks

        is_twin = (i > 0) & (compared(i - 1, start - i) == 0) & joins_equal
        state = i, compared(i, start - i), is_twin, varying_like(first_mark, a, b), marks
        *_, last_mark, marks = lax.fori_loop(0, steps, step, state)
        return marks, last_mark - first_mark

    each_lane = starts, _taken_from_first(a, b, starts), first_marks
    unmarked = varying_like(jnp.zeros(total, int), a, b)
    marks, counts = lax.scan(merge_lanes, unmarked, [x.reshape(-1, lanes) for x in each_lane])
    offsets = jnp.cumsum(counts) - counts.ravel()
    return read_clamped(offsets, marks >> bits) + (marks & 2**bits - 1) - 1


def _taken_from_first(a: jax.Array, b: jax.Array, lengths: jax.Array) -> jax.Array:
    """How many of the first `lengths` merged rows come from `a`, which wins ties."""

    def halve(_: jax.Array, bounds: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        low, high = bounds
        middle = low + (high - low) // 2
        is_more = (low < high) & (_order(_key(a, middle), _key(b, lengths - middle - 1)) <= 0)
        return jnp.where(is_more, middle + 1, low), jnp.where(is_more, high, middle)

    bounds = jnp.maximum(lengths - len(b), 0), jnp.minimum(lengths, len(a))
    bounds = jax.tree.map(lambda bound: varying_like(bound, a, b), bounds)
    return lax.fori_loop(0, min(len(a), len(b)).bit_length(), halve, bounds)[0]


def _in_order(rows: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The rows in ascending order, and where each came from."""
    numbers = varying_like(jnp.arange(len(rows)), rows)

    def sort() -> tuple[jax.Array, jax.Array]:
        *columns, origins = lax.sort((*rows.T, numbers), num_keys=rows.shape[1])
        return jnp.stack(columns, axis=1), origins

    return lax.cond((_order(rows[:-1].T, rows[1:].T) <= 0).all(), lambda: (rows, numbers), sort)


def _key(rows: jax.Array, places: jax.Array) -> list[jax.Array]:
    flat, rank = rows.ravel(), rows.shape[1]
    return [read_clamped(flat, places * rank + axis) for axis in range(rank)]


def _order(x: Any, y: Any) -> jax.Array:
    """-1, 0 or 1, as the rows with the columns `x` come before, equal or follow those with `y`."""
    signs = ((p > q).astype(int) - (p < q).astype(int) for p, q in zip(x, y, strict=True))
    return functools.reduce(lambda first, later: jnp.where(first == 0, later, first), signs)
