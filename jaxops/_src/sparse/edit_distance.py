"""The Levenshtein distance between sequences that lie along the last axis of sparse tensors."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxops._src.base import convert, sizes, static
from jaxops._src.base.declaration import kernel, op
from jaxops._src.base.indexing import add_at, read, read_clamped
from jaxops._src.base.running import running
from jaxops._src.base.varying import varying_like
from jaxops._src.sparse import triples
from jaxops._src.sparse.groups import flat_index
from jaxops._src.sparse.layout import Shape, padded_where
from jaxops._src.sparse.tensor import SparseTensor, assemble, is_incomplete, is_stored, operand


class _Sequences(NamedTuple):
    """The entries' `tokens` and sequence `numbers`; each sequence's `starts` and `lengths`."""

    tokens: jax.Array
    numbers: jax.Array
    starts: jax.Array
    lengths: jax.Array


@op(
    "EditDistance",
    strings=("hypothesis", "truth"),
    hypothesis=triples.with_repeats("hypothesis"),
    truth=triples.with_repeats("truth"),
)
def edit_distance(
    hypothesis: SparseTensor, truth: SparseTensor, *, normalize: bool = True
) -> jax.Array:
    """The fewest insertions, deletions and replacements that turn each hypothesis into its truth.

    A sequence is the stored entries along the last axis; gaps between them do not count. The
    result is `float32`, with the greater of the two sizes along each other axis. It is NaN if a
    tensor has lost entries under a trace.

    Memory is linear in the capacities. Time grows with the capacity of `truth` times the length of
    the longest pair of sequences.

    Args:
        hypothesis: Numbers or strings, of rank 2 or more.
        truth: The same, of the same rank and dtype.
        normalize: Whether to divide by the truth's length. Against an empty truth, that gives
            `inf`, or 0 if the hypothesis is empty too.

    >>> hypothesis = SparseTensor([[0, 0], [0, 1], [1, 0]], ["a", "b", "c"], (2, 2))
    >>> truth = SparseTensor([[0, 0], [1, 0], [1, 1]], ["x", "c", "d"], (2, 2))
    >>> ops.edit_distance(hypothesis, truth)
    Array([2. , 0.5], dtype=float32)
    """
    a, b = operand(hypothesis, "hypothesis", min_rank=2), operand(truth, "truth", min_rank=2)
    if a.ndim != b.ndim:
        raise ValueError(f"hypothesis and truth must have one rank, got {a.shape} and {b.shape}")
    if a.capacity and b.capacity:  # A tensor made from empty lists has a dtype only by default.
        convert.require_same_dtype(hypothesis=a, truth=b)
    return _edit_distance(a, b, normalize=static.flag(normalize, "normalize"))


@kernel
def _edit_distance(a: SparseTensor, b: SparseTensor, *, normalize: bool) -> jax.Array:
    shape = tuple(map(max, a.shape[:-1], b.shape[:-1]))
    hypothesis, truth = _sequences(a, shape), _sequences(b, shape)
    edits = jnp.maximum(hypothesis.lengths, truth.lengths)
    if a.capacity and b.capacity:
        ends = read_clamped(_last_rows(hypothesis, truth), truth.starts + truth.lengths - 1)
        edits = jnp.where(truth.lengths > 0, ends.astype(int), edits)
    distances = edits.astype(jnp.float32)
    if normalize:
        distances = jnp.where(edits > 0, distances / truth.lengths.astype(jnp.float32), 0)
    return sizes.spoiled_if(is_incomplete(a) | is_incomplete(b), distances).reshape(shape)


def _sequences(a: SparseTensor, batch: Shape) -> _Sequences:
    shape = (*batch, a.shape[-1])
    widened = assemble(padded_where(~is_stored(a), a.indices, shape), a.values, a.nnz, shape)
    numbers, _ = flat_index(widened, range(len(batch)))
    lengths = add_at(jnp.zeros(math.prod(batch), int), numbers, 1)
    return _Sequences(a.values, numbers, running(lengths, exclusive=True), lengths)


def _last_rows(hypothesis: _Sequences, truth: _Sequences) -> jax.Array:
    """For each entry of the truth, the distance from its whole hypothesis to the truth so far.

    An entry stands for a column of its pair's table of distances. The cells of an antidiagonal do
    not depend on each other, so each step moves every column down a row, one behind its neighbour.
    """

    def of_pair(values: jax.Array) -> jax.Array:
        return read(values, truth.numbers, 0).astype(jnp.int32)

    columns = jnp.arange(1, len(truth.tokens) + 1, dtype=jnp.int32) - of_pair(truth.starts)
    starts, heights = of_pair(hypothesis.starts), of_pair(hypothesis.lengths)

    def step(diagonal: jax.Array, cells: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
        above, above_left = cells
        rows = diagonal - columns
        left = jnp.where(columns == 1, rows, jnp.roll(above, 1))
        differs = read_clamped(hypothesis.tokens, starts + rows - 1) != truth.tokens
        best = jnp.minimum(jnp.minimum(above, left) + 1, above_left + differs.astype(jnp.int32))
        return jnp.where((rows >= 1) & (rows <= heights), best, above), left

    last = jnp.where(heights > 0, heights + columns, 0).max()
    top = varying_like(columns, *hypothesis, *truth)
    return lax.fori_loop(jnp.int32(2), last + 1, step, (top, top - 1))[0]
