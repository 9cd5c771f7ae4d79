"""The Levenshtein distance between sequences that lie along the last axis of sparse tensors."""

from __future__ import annotations

import functools
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxops._src.base import convert, ieee, programs, sizes, static
from jaxops._src.base.declaration import kernel, op
from jaxops._src.base.indexing import add_at, in_range, read, read_clamped
from jaxops._src.base.running import running
from jaxops._src.base.varying import varying_like
from jaxops._src.sparse import triples
from jaxops._src.sparse.faults import is_incomplete, is_stored
from jaxops._src.sparse.groups import flat_index
from jaxops._src.sparse.layout import Shape, padded_where
from jaxops._src.sparse.tensor import SparseTensor, assemble, operand, with_room

_WORD = 32


class _Sequences(NamedTuple):
    """The entries' `tokens`, and where each sequence starts among them and how long it is."""

    tokens: jax.Array
    starts: jax.Array
    lengths: jax.Array


class _Slopes(NamedTuple):
    """A bit for each token of a block, and whether the distance at its end last grew or shrank."""

    rises: jax.Array
    falls: jax.Array
    carry_up: jax.Array
    carry_down: jax.Array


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
    the longest hypothesis.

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
    shape, batch = map(max, a.shape[:-1], b.shape[:-1]), range(a.ndim - 1)
    a, b = with_room(a, b, widen=[-1], built=batch), with_room(b, a, widen=[-1], built=batch)
    distances = _edit_distance(a, b, normalize=static.flag(normalize, "normalize"))
    return programs.trimmed(distances, *shape)


@kernel
def _edit_distance(a: SparseTensor, b: SparseTensor, *, normalize: bool) -> jax.Array:
    shape = tuple(map(max, a.shape[:-1], b.shape[:-1]))
    hypothesis, truth = _sequences(a, shape), _sequences(b, shape)
    edits = jnp.maximum(hypothesis.lengths, truth.lengths)
    if a.capacity and b.capacity and edits.size:
        edits = _edits(hypothesis, truth)
    distances = edits.astype(jnp.float32)
    if normalize:
        distances = jnp.where(
            edits > 0, ieee.divide(distances, truth.lengths.astype(jnp.float32)), 0
        )
    return sizes.spoiled_if(is_incomplete(a) | is_incomplete(b), distances).reshape(shape)


def _sequences(a: SparseTensor, batch: Shape) -> _Sequences:
    shape = (*batch, a.shape[-1])
    widened = assemble(padded_where(~is_stored(a), a.indices, shape), a.values, a.nnz, shape)
    numbers, _ = flat_index(widened, range(len(batch)))
    lengths = add_at(jnp.zeros(math.prod(batch), int), numbers, 1)
    return _Sequences(a.values, running(lengths, exclusive=True), lengths)


def _edits(hypothesis: _Sequences, truth: _Sequences) -> jax.Array:
    """Myers's bit-parallel algorithm, on all pairs at once.

    Each truth is cut into blocks of 32 tokens. A block's bits say where the distance rises or falls
    from one of its tokens to the next. At each step it takes in a token of the hypothesis, one step
    behind the block before it, whose carry it needs.
    """
    pairs, capacity = len(truth.lengths), len(truth.tokens)
    most_blocks = capacity // _WORD + min(pairs, capacity)
    counts = -(-truth.lengths // _WORD)
    ends = running(counts)
    pair = running(add_at(jnp.zeros(most_blocks, int), ends, 1))
    rank = jnp.arange(most_blocks) - read(ends - counts, pair, 0)
    starts, lengths = read(hypothesis.starts, pair, 0), read(hypothesis.lengths, pair, 0)
    firsts = read(truth.starts, pair, 0) + rank * _WORD
    tokens = read_clamped(truth.tokens, firsts[None] + jnp.arange(_WORD)[:, None])

    def step(time: jax.Array, state: _Slopes) -> _Slopes:
        index = time - rank
        token = read_clamped(hypothesis.tokens, starts + index)
        bits = ((row == token).astype(jnp.uint32) << bit for bit, row in enumerate(tokens))
        # Ahead of a truth's first token, each token of the hypothesis costs one more edit.
        entering = state._replace(
            carry_up=jnp.where(rank == 0, 1, jnp.roll(state.carry_up, 1)),
            carry_down=jnp.where(rank == 0, 0, jnp.roll(state.carry_down, 1)),
        )
        advanced = _advanced(entering, functools.reduce(jnp.bitwise_or, bits))
        return jax.tree.map(functools.partial(jnp.where, in_range(index, lengths)), advanced, state)

    zeros = varying_like(jnp.zeros(most_blocks, jnp.uint32), *hypothesis, *truth)
    steps = jnp.where(lengths > 0, lengths + rank, 0).max()
    last = lax.fori_loop(0, steps, step, _Slopes(~zeros, zeros, zeros, zeros))
    unused = jnp.clip((rank + 1) * _WORD - read(truth.lengths, pair, 0), 0, _WORD)
    rises, falls = (
        lax.population_count(bits << unused.astype(jnp.uint32)).astype(int) for bits in last[:2]
    )
    return add_at(hypothesis.lengths, pair, rises - falls)


def _advanced(block: _Slopes, matches: jax.Array) -> _Slopes:
    """The slopes after one more token of the hypothesis, which equals the truth at `matches`."""
    seeds = matches | block.carry_down
    is_free = (((seeds & block.rises) + block.rises) ^ block.rises) | seeds | block.falls
    grew, shrank = block.falls | ~(is_free | block.rises), block.rises & is_free
    grew_before, shrank_before = grew << 1 | block.carry_up, shrank << 1 | block.carry_down
    rises, falls = shrank_before | ~(is_free | grew_before), grew_before & is_free
    return _Slopes(rises, falls, grew >> (_WORD - 1), shrank >> (_WORD - 1))
