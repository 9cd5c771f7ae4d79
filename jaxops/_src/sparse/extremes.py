"""Each row's greatest `weight * x[column]`, whose gradient ties share evenly.

Nothing of the size `entries x width` is kept: each pass works the terms out again.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jaxops._src.base import forward_mode, pytrees, sorting, symbolic
from jaxops._src.base.chunks import Chunk, fold_chunks, on_cpu_if
from jaxops._src.base.indexing import in_range, read, read_clamped, set_at
from jaxops._src.base.varying import varying_like, varying_together
from jaxops._src.sparse import products
from jaxops._src.sparse.schedule import MAX, MIN, SUM, Reduction, Schedule, Term

Weights = Callable[[jax.Array, jax.Array], tuple[jax.Array, ...]]
"""From entries, and whether each only repeats another as padding, the weights for a `Term`."""


@pytrees.pytree
@dataclasses.dataclass(frozen=True, eq=False)
class Pattern:
    """A row and a column for each entry. One whose row is out of range is dropped.

    Without the `schedules` of a plan, by rows and by columns, the rows must ascend.
    """

    rows: jax.Array
    columns: jax.Array
    schedules: tuple[Schedule, Schedule] | None
    shape: tuple[int, int] = dataclasses.field(metadata=pytrees.STATIC)

    def reduced(
        self, reduction: Reduction, term: Term, weights: Weights, like: jax.Array, axis: int = 0
    ) -> jax.Array:
        """The reduction of `term` for each row, or with `axis=1` for each column.

        `term` gets that row or column first. The result has the dtype and the width of `like`.
        """
        if self.schedules:
            schedule = self.schedules[axis]
            slots = schedule.ahead(weights, schedule.entries)
            return schedule.reduced(reduction, term, like, *slots)
        size, length = self.shape[axis], products.chunk_length(like.shape[1])
        own, others = (self.columns, self.rows) if axis else (self.rows, self.columns)
        own = jnp.where(in_range(self.rows, self.shape[0]) & in_range(own, size), own, size)
        start = jnp.full((size, like.shape[1]), like.dtype.type(reduction.identity(like.dtype)))
        start = varying_like(start, like, own)

        def at_once() -> jax.Array:
            entries = jnp.arange(own.size)
            return reduction.scatter(start, own, term(own, others, *weights(entries, entries < 0)))

        def in_blocks() -> jax.Array:
            order = sorting.order_on_device([own], [size]) if axis else jnp.arange(own.size)
            owners, firsts, stops = products.row_blocks(read_clamped(own, order), size)

            def add_blocks(total: jax.Array, chunk: Chunk) -> jax.Array:
                ranks = chunk.of(firsts)[:, None] + jnp.arange(products.BLOCK_ENTRIES)[None]
                last = chunk.of(stops)[:, None] - 1
                entries = read_clamped(order, jnp.minimum(ranks, last))
                slots = read_clamped(others, entries), *weights(entries, ranks > last)
                parts = reduction.of_slots(term, chunk.of(owners), *lax.optimization_barrier(slots))
                targets = jnp.where(chunk.is_new(), chunk.of(owners), -1)
                return reduction.scatter(total, targets, parts)

            return fold_chunks(
                add_blocks, start, total=len(firsts), length=min(length, len(firsts))
            )

        is_large = symbolic.known(own.size) > length and symbolic.known(size) > 0
        return on_cpu_if(is_large, cpu=in_blocks, plain=at_once)


def extreme(pattern: Pattern, weights: jax.Array, x: jax.Array, *, is_max: bool) -> jax.Array:
    """For a matrix `x` of the dtype of `weights`, but no 16-bit float. An empty row gives 0."""
    if 0 in (x.size, weights.size, pattern.shape[0]):
        return jnp.zeros_like(x, shape=(pattern.shape[0], x.shape[1]))
    arrays, structure = jax.tree.flatten(pattern)
    if x.dtype.kind in "iu":
        peaks = _reduced(MAX if is_max else MIN, structure, *varying_together(weights, x, *arrays))
    else:
        operands = varying_together(weights if is_max else -weights, x, *arrays)
        peaks = _differentiable(*operands, structure=structure) * (1 if is_max else -1)
    is_filled = set_at(jnp.zeros(pattern.shape[0], bool), pattern.rows, True)
    return jnp.where(is_filled[:, None], peaks, 0)


def _peaks(structure: Any, *operands: jax.Array) -> jax.Array:
    return _reduced(MAX, structure, *operands)


def _reduced(
    reduction: Reduction, structure: Any, weights: jax.Array, x: jax.Array, *arrays: jax.Array
) -> jax.Array:
    def term(_: jax.Array, column: jax.Array, weight: jax.Array) -> jax.Array:
        return read_clamped(x, column) * weight[:, None]

    pattern = jax.tree.unflatten(structure, arrays)
    return pattern.reduced(reduction, term, lambda entries, _: (read_clamped(weights, entries),), x)


class _Ties:
    """Finds the terms that equal their row's peak."""

    def __init__(
        self, pattern: Pattern, weights: jax.Array, x: jax.Array, peaks: jax.Array
    ) -> None:
        self.weights, self.x, self.peaks = lax.stop_gradient((weights, x, peaks))
        counts = pattern.reduced(SUM, lambda *at: self.at(*at).astype(x.dtype), self.keys(), self.x)
        self.counts = jnp.maximum(counts, 1)

    def at(self, row: jax.Array, column: jax.Array, key: jax.Array) -> jax.Array:
        return read_clamped(self.x, column) * key[:, None] == read_clamped(self.peaks, row)

    def keys(self, *others: jax.Array) -> Weights:
        """The key for `at`, and then `others`. That of padding is NaN, which equals nothing."""
        return lambda entries, is_padding: (
            jnp.where(is_padding, jnp.nan, read_clamped(self.weights, entries)),
            *(read_clamped(other, entries) for other in others),
        )


_with_tangents = jax.custom_jvp(_peaks, nondiff_argnums=(0,))


@functools.partial(_with_tangents.defjvp, symbolic_zeros=True)
def _mean_tangent_of_ties(structure: Any, primals: Any, tangents: Any) -> Any:
    weights, x, *arrays = primals
    pattern, peaks = jax.tree.unflatten(structure, arrays), _with_tangents(structure, *primals)
    ties = _Ties(pattern, weights, x, peaks)

    def sums(weights: jax.Array, x: jax.Array) -> jax.Array:
        def term(row: jax.Array, column: jax.Array, key: jax.Array, weight: jax.Array) -> jax.Array:
            return jnp.where(
                ties.at(row, column, key), read_clamped(x, column) * weight[:, None], 0
            )

        return pattern.reduced(SUM, term, ties.keys(weights), ties.x)

    return peaks, forward_mode.pushed_forward(sums, (weights, x), tangents[:2]) / ties.counts


def _forward_rule(structure: Any, *operands: jax.Array) -> Any:
    peaks = _with_tangents(structure, *operands)
    return peaks, (peaks, *operands)


def _backward_rule(structure: Any, residuals: Any, g: jax.Array) -> tuple[Any, ...]:
    peaks, weights, x, *arrays = residuals
    pattern = jax.tree.unflatten(structure, arrays)
    ties = _Ties(pattern, weights, x, peaks)
    shares = lax.optimization_barrier(g / ties.counts)

    def to_x(column: jax.Array, row: jax.Array, key: jax.Array, weight: jax.Array) -> jax.Array:
        return jnp.where(ties.at(row, column, key), read_clamped(shares, row) * weight[:, None], 0)

    def to_weight(row: jax.Array, column: jax.Array, key: jax.Array) -> jax.Array:
        return jnp.where(ties.at(row, column, key), read(shares, row, 0) * read(x, column, 0), 0)

    by_weights = products.sums_by_entry(to_weight, x, pattern.rows, pattern.columns, ties.weights)
    by_x = pattern.reduced(SUM, to_x, ties.keys(weights), ties.x, axis=1)
    return by_weights, by_x, *[None] * len(arrays)


_reverse = jax.custom_vjp(_peaks, nondiff_argnums=(0,))
_reverse.defvjp(_forward_rule, _backward_rule)
_differentiable = forward_mode.nonlinear(
    lambda *given: _reverse(given[-1], *given[:-1]),
    lambda *given: _with_tangents(given[-1], *given[:-1]),
)
