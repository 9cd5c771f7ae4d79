"""Reads label sequences off the logits of a network that was trained with `ctc_loss`."""

from __future__ import annotations

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxops._src.base import convert, dtypes, indexing, raw, sizes, static
from jaxops._src.base.checks import require
from jaxops._src.base.chunks import on_cpu_if
from jaxops._src.base.convert import TensorLike
from jaxops._src.base.declaration import kernel, op, outputs
from jaxops._src.base.running import running, true_positions
from jaxops._src.base.tracing import evaluated_if_concrete, is_traced
from jaxops._src.nn.beam_search import best_paths
from jaxops._src.nn.ctc import is_within, logits_and_lengths
from jaxops._src.sparse import triples
from jaxops._src.sparse.layout import from_columns, longest_row, padded_where
from jaxops._src.sparse.tensor import SparseTensor, registered, sized

_RAW_OUTPUTS = (*triples.names("decoded"), "log_probability")


@registered
class GreedyLabels(SparseTensor):
    """TensorFlow's users write `decoded[0]` for the whole tensor, and not for its first row."""

    __slots__ = ()

    def __getitem__(self, key: Any) -> SparseTensor:
        if isinstance(key, int | np.integer):
            raise TypeError(
                "ctc_greedy_decoder: decoded is the SparseTensor itself, and not a list of one; "
                f"the labels of one example are decoded[{key}, :]"
            )
        return super().__getitem__(key)


@outputs
class GreedyDecoding(NamedTuple):
    """Each example's labels, and minus the sum of its frames' greatest logits, as `(batch, 1)`."""

    decoded: SparseTensor
    log_probability: jax.Array


@outputs
class BeamDecoding(NamedTuple):
    """The labels of each of the best paths, and their log probabilities, as `(batch, paths)`."""

    decoded: list[SparseTensor]
    log_probability: jax.Array


def _raw_greedy(result: GreedyDecoding) -> tuple[Any, ...]:
    return *triples.trimmed_parts(result.decoded), result.log_probability


def _raw_beams(result: BeamDecoding) -> tuple[Any, ...]:
    parts = zip(*map(triples.trimmed_parts, result.decoded), strict=True)
    return *map(list, parts), result.log_probability


@op(
    "CTCGreedyDecoder",
    merge_repeated=raw.keyword("merge_repeated", False),
    returns=raw.Returns(_RAW_OUTPUTS, _raw_greedy),
)
def ctc_greedy_decoder(
    inputs: TensorLike,
    sequence_length: TensorLike,
    *,
    merge_repeated: bool = True,
    blank_index: TensorLike = -1,
    size: int | None = None,
) -> GreedyDecoding:
    """Takes the likeliest class of each frame, the first of any that tie, and drops the blanks.

    The labels are one `SparseTensor`, which TensorFlow puts in a list. Its shape is
    `(batch, longest)`, or `(batch, time)` under a trace or with `size`. `log_probability` is NaN
    for a sequence with a NaN, or with a traced length out of range.

    Args:
        inputs: Logits of shape `(time, batch, classes)`.
        sequence_length: How many frames each example has.
        merge_repeated: Whether a run of frames of one class spells a single label. That is what
            `ctc_loss` assumes by default.
        blank_index: The blank class. A negative one counts from the end.
        size: The capacity of the labels.

    >>> logits = jax.nn.one_hot(jnp.array([[1], [1], [2], [1], [0]]), 3)
    >>> ops.nn.ctc_greedy_decoder(logits, [5]).decoded.to_dense()
    Array([[1, 1, 0]], dtype=int32)
    """
    logits, frames = logits_and_lengths(inputs, sequence_length)
    classes, merge = logits.shape[2], static.flag(merge_repeated, "merge_repeated")
    blank = convert.bounded_integer(blank_index, "blank_index", -classes, classes - 1)
    labels, scores = evaluated_if_concrete(_greedy, logits, frames, blank, merge=merge)
    decoded = object.__new__(GreedyLabels)
    decoded.__setstate__(_as_sparse(labels, sizes.optional_size(size)).__getstate__())
    return GreedyDecoding(decoded, scores)


@op(
    "CTCBeamSearchDecoder",
    merge_repeated=raw.keyword("merge_repeated", True),
    returns=raw.Returns(_RAW_OUTPUTS, _raw_beams),
)
def ctc_beam_search_decoder(
    inputs: TensorLike,
    sequence_length: TensorLike,
    beam_width: int = 100,
    top_paths: int = 1,
    *,
    merge_repeated: bool = False,
    size: int | None = None,
) -> BeamDecoding:
    """Searches for the likeliest label sequences, each summed over its alignments.

    It keeps the prefixes that TensorFlow keeps, except among those whose scores tie. Shapes and
    NaN are as in `ctc_greedy_decoder`. Under a trace, a path that does not exist is empty and has
    a log probability of `-inf`.

    Args:
        inputs: Logits of shape `(time, batch, classes)`. The last class is the blank.
        sequence_length: How many frames each example has.
        beam_width: How many prefixes to keep after each frame.
        top_paths: How many of them to return, the best first.
        merge_repeated: Whether to make one label of each run of equal ones in the results, even
            if blanks parted them. Without it they are the sequences that `ctc_loss` scores.
        size: The capacity of each path's labels.

    >>> logits = jnp.log(jnp.array([[[0.4, 0.6]], [[0.4, 0.6]]]))
    >>> (best,), log_probability = ops.nn.ctc_beam_search_decoder(logits, [2], 2)
    >>> best.to_dense(), jnp.exp(log_probability).round(2)
    (Array([[0]], dtype=int32), Array([[0.64]], dtype=float32))
    """
    logits, frames = logits_and_lengths(inputs, sequence_length)
    width = static.integer(beam_width, "beam_width", 1)
    paths = static.integer(top_paths, "top_paths", 1, width)
    merge, size = static.flag(merge_repeated, "merge_repeated"), sizes.optional_size(size)
    labels, scores, found = evaluated_if_concrete(
        _beams, logits, frames, width=width, paths=paths, merge=merge
    )
    message = f"top_paths is {paths}, but an example has only {{}} paths"
    require(lambda found: found >= paths, message, found)
    return BeamDecoding([_as_sparse(path, size) for path in labels], scores)


def _as_sparse(labels: jax.Array, size: int | None) -> SparseTensor:
    """Closes the gaps, which hold -1, in each row of `labels`."""
    if is_traced(labels):
        return sized(*_entries(labels), labels.shape, size)
    known = np.asarray(labels)
    kept = known >= 0
    indices = from_columns(np.nonzero(kept)[0], kept.cumsum(1)[kept] - 1).astype(known.dtype)
    shape = (len(known), longest_row(indices)) if size is None else known.shape
    return sized(indices, known[kept], len(indices), shape, size)


@kernel
def _entries(labels: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
    positions, lengths = true_positions(labels.ravel() >= 0, labels.size), (labels >= 0).sum(1)
    rows = positions // labels.shape[1]
    columns = jnp.arange(labels.size) - indexing.read_clamped(running(lengths) - lengths, rows)
    indices = padded_where(positions < 0, from_columns(rows, columns), labels.shape)
    return indices, indexing.read(labels.ravel(), positions), lengths.sum()


def _spoiled(scores: jax.Array, frames: jax.Array, time: int, is_wrong: Any) -> jax.Array:
    is_wrong |= ~indexing.in_range(frames.astype(int), time + 1)
    return sizes.spoiled_if(is_wrong[:, None], scores)


def _greatest(logits: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The greatest logit of each frame, and the first class that has it."""
    greatest, classes = logits.max(2), logits.shape[2]

    def by_floats() -> jax.Array:
        # Only plain reductions of floats are vectorized, and take a quarter of `argmax`'s time.
        numbers = jnp.arange(classes, dtype=jnp.float32)[None, None]
        return jnp.where(logits < greatest[..., None], jnp.inf, numbers).min(2).astype(int)

    return greatest, on_cpu_if(classes <= 2**24, cpu=by_floats, plain=lambda: logits.argmax(2))


@kernel
def _greedy(
    logits: jax.Array, frames: jax.Array, blank: jax.Array, *, merge: bool
) -> tuple[jax.Array, jax.Array]:
    time, _, classes = logits.shape
    greatest, best = _greatest(logits.astype(dtypes.accumulator(logits.dtype)))
    counts = is_within(frames, time)
    kept = counts & (best != jnp.asarray(blank % classes).astype(int))
    if merge:
        kept &= best != jnp.pad(best[:-1], [(1, 0), (0, 0)], constant_values=-1)
    total = jnp.where(counts, greatest, 0).sum(0)
    scores = _spoiled(0 - total[:, None], frames, time, (blank < -classes) | (blank >= classes))
    return jnp.where(kept, best, -1).T, scores.astype(logits.dtype)


@kernel
def _beams(
    logits: jax.Array, frames: jax.Array, *, width: int, paths: int, merge: bool
) -> tuple[list[jax.Array], jax.Array, jax.Array]:
    counts = is_within(frames, logits.shape[0])
    wide = jnp.where(counts[..., None], logits.astype(dtypes.accumulator(logits.dtype)), 0)
    log_probabilities = jax.nn.log_softmax(wide)
    labels, scores, found = best_paths(
        log_probabilities, counts, width=width, paths=paths, merge=merge
    )
    scores = _spoiled(scores, frames, logits.shape[0], jnp.isnan(log_probabilities[..., 0]).any(0))
    return list(jnp.moveaxis(labels.astype(int), 2, 0)), scores.astype(logits.dtype), found
