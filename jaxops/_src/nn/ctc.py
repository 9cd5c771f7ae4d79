"""The loss of connectionist temporal classification (Graves et al., 2006)."""

from __future__ import annotations

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._src.base import convert, dtypes, indexing, raw, static, symbolic
from jaxops._src.base.checks import require
from jaxops._src.base.convert import Tensor, TensorLike
from jaxops._src.base.declaration import kernel, op, outputs, version
from jaxops._src.base.tracing import array_module, evaluated_if_concrete, is_traced, on_host
from jaxops._src.base.varying import varying_like, varying_together
from jaxops._src.sparse import triples
from jaxops._src.sparse.faults import is_incomplete, is_stored
from jaxops._src.sparse.layout import run_starts
from jaxops._src.sparse.tensor import SparseTensor, operand


@outputs
class CTCLoss(NamedTuple):
    """Each example's loss, and the gradient of that loss by the example's logits."""

    loss: jax.Array
    gradient: jax.Array


class _Labels(NamedTuple):
    """Each example's labels to spell and their number, the number given, and what is wrong."""

    rows: jax.Array
    lengths: jax.Array
    given: jax.Array
    is_negative: jax.Array
    is_resumed: jax.Array


def _raw_labels(indices: Any, values: Any, inputs: Any) -> SparseTensor:
    """TensorFlow takes no shape for the labels."""
    batch = convert.tensor(inputs, "inputs", rank=3).shape[1]
    values = convert.tensor(values, "labels_values", dtypes.INTEGER)
    labels = triples.ordered(indices, values, (batch, np.iinfo(np.int32).max))
    is_new = run_starts(on_host(labels.indices)) | ~is_stored(labels)
    require(lambda is_new: is_new, "labels_indices must not repeat an index", is_new)
    return labels


def _logits_with_blank_last(inputs: Any) -> jax.Array:
    return jnp.roll(convert.tensor(inputs, "inputs", dtypes.FLOAT, rank=3), -1, 2)


def _labels_with_blank_last(indices: Any, values: Any, inputs: Any) -> SparseTensor:
    blank = convert.tensor(inputs, "inputs", rank=3).shape[2] - 1
    values = on_host(convert.tensor(values, "labels_values", dtypes.INTEGER)).astype(int)
    return _raw_labels(indices, array_module(values).where(values == 0, blank, values - 1), inputs)


_RAW_LABELS = ("labels_indices", "labels_values", "inputs")


# In the second version the blank is the first class.
@version(
    "CTCLossV2",
    inputs=raw.keyword("inputs", build=_logits_with_blank_last),
    labels=raw.keywords(*_RAW_LABELS, build=_labels_with_blank_last),
    returns=raw.Returns(CTCLoss._fields, lambda out: (out.loss, jnp.roll(out.gradient, 1, 2))),
)
@op("CTCLoss", labels=raw.keywords(*_RAW_LABELS, build=_raw_labels))
def ctc_loss(
    inputs: TensorLike,
    labels: SparseTensor,
    sequence_length: TensorLike,
    *,
    preprocess_collapse_repeated: bool = False,
    ctc_merge_repeated: bool = True,
    ignore_longer_outputs_than_inputs: bool = False,
) -> CTCLoss:
    """The negative log probability that a sequence of frames spells its labels, in any alignment.

    Both outputs are differentiable. Where no alignment exists the loss is `inf`, and the gradient
    is the softmax, as in TensorFlow. An example with a traced label or length that is wrong gets
    NaN.

    Args:
        inputs: Logits of shape `(time, batch, classes)`. The last class is the blank.
        labels: Integers of shape `(batch, width)`. A sequence is the stored entries of a row, and
            must have one. It may end in values from the blank up, which are dropped; so a lone
            blank is the empty sequence. With traced indices, the time taken grows with `width`.
        sequence_length: How many frames each example has.
        preprocess_collapse_repeated: Whether to make one label of each run of equal ones first.
        ctc_merge_repeated: Whether a run of frames of one class spells a single label.
        ignore_longer_outputs_than_inputs: Whether an example with more labels than frames gets a
            loss of 0, in place of an error.

    >>> labels = SparseTensor([[0, 0]], [0], (1, 1))
    >>> jnp.exp(-ops.nn.ctc_loss(jnp.zeros((2, 1, 2)), labels, [2]).loss).round(2)
    Array([0.75], dtype=float32)
    """
    logits, frames = logits_and_lengths(inputs, sequence_length)
    time, batch, classes = logits.shape
    labels = operand(labels, "labels", dtypes.INTEGER)
    if labels.ndim != 2 or labels.shape[0] != batch:
        raise ValueError(f"labels must have shape ({batch}, width), got {labels.shape}")
    collapse = static.flag(preprocess_collapse_repeated, "preprocess_collapse_repeated")
    ignore = static.flag(ignore_longer_outputs_than_inputs, "ignore_longer_outputs_than_inputs")
    merge = static.flag(ctc_merge_repeated, "ctc_merge_repeated")
    longest = _longest(labels)
    width = max(1, min(longest, symbolic.known(time) or longest))
    dense = evaluated_if_concrete(_dense, labels, width=width, blank=classes - 1, collapse=collapse)
    _require_spellable(dense, None if ignore else frames)
    return _loss(logits, dense, frames, is_incomplete(labels), merge=merge, ignore=ignore)


def logits_and_lengths(inputs: Any, sequence_length: Any) -> tuple[Tensor, Tensor]:
    logits = convert.tensor(inputs, "inputs", dtypes.FLOAT, rank=3)
    if logits.size == 0:
        raise ValueError(f"inputs must not be empty, got shape {logits.shape}")
    frames = convert.tensor(sequence_length, "sequence_length", dtypes.INTEGER)
    convert.require_shape(frames, "sequence_length", logits.shape[1:2])
    message = f"sequence_length must be from 0 to {logits.shape[0]}, got {{}}"
    require(lambda n: indexing.in_range(n.astype(int), logits.shape[0] + 1), message, frames)
    return logits, frames


def is_within(frames: jax.Array, time: int) -> jax.Array:
    """Which of the `(time, batch)` frames belong to their sequence."""
    return jnp.arange(time)[:, None] < frames.astype(int)[None]


@jax.custom_jvp
def log_add(a: jax.Array, b: jax.Array) -> jax.Array:
    """`logaddexp`, with finite derivatives where both operands are `-inf`."""
    return jnp.maximum(a, b) + jnp.log(1 + jnp.exp(-abs(_lead(a, b))))


@log_add.defjvp
def _log_add_jvp(operands: Any, tangents: Any) -> tuple[jax.Array, jax.Array]:
    da, db = tangents
    return log_add(*operands), db + lax.logistic(_lead(*operands)) * (da - db)


def _lead(a: jax.Array, b: jax.Array) -> jax.Array:
    return jnp.where(jnp.maximum(a, b) == -jnp.inf, 0, a - b)


def _longest(labels: SparseTensor) -> int:
    """A bound on the number of labels of an example."""
    if is_traced(labels.indices):
        return min(labels.shape[1], labels.capacity)
    return int(np.bincount(np.asarray(labels.indices)[is_stored(labels), 0]).max(initial=0))


def _require_spellable(labels: _Labels, frames: Tensor | None) -> None:
    examples = np.arange(len(labels.given))
    for is_wrong, fault in [
        (on_host(labels.given) == 0, "has no labels; give a lone blank for the empty sequence"),
        (labels.is_negative, "has a negative label"),
        (labels.is_resumed, "has a label after a blank, which must come last"),
    ]:
        require(lambda _, is_wrong: ~is_wrong, f"example {{}} {fault}", examples, is_wrong)
    if frames is not None:
        message = "{} labels do not fit {} frames; see ignore_longer_outputs_than_inputs"
        require(lambda given, frames: given <= frames.astype(int), message, labels.given, frames)


@kernel
def _dense(labels: SparseTensor, *, width: int, blank: int, collapse: bool) -> _Labels:
    batch, examples, values = labels.shape[0], labels.indices[:, 0], labels.values.astype(int)

    def counted(mask: jax.Array) -> jax.Array:
        return indexing.add_at(jnp.zeros(batch, int), examples, mask.astype(int))

    continues, before = ~run_starts(examples[:, None]), jnp.roll(values, 1)
    kept = (values < blank) & ~(continues & (values == before) & collapse)
    lengths = counted(kept)
    starts = indexing.read(jnp.cumsum(lengths) - lengths, examples)
    places = jnp.where(kept, jnp.cumsum(kept, dtype=int) - 1 - starts, -1)
    rows = indexing.set_at(jnp.full((batch, width), blank, int), (examples, places), values)
    is_resumed = continues & (before >= blank) & (values < blank)
    given = counted(jnp.ones_like(kept))
    return _Labels(rows, lengths, given, counted(values < 0) > 0, counted(is_resumed) > 0)


@kernel
def _loss(
    logits: jax.Array,
    labels: _Labels,
    frames: jax.Array,
    is_lost: jax.Array,
    *,
    merge: bool,
    ignore: bool,
) -> CTCLoss:
    frames = frames.astype(int)
    is_too_long = labels.given > frames
    is_wrong = is_lost | labels.is_negative | labels.is_resumed | (is_too_long & (not ignore))
    is_wrong |= ~indexing.in_range(frames, logits.shape[0] + 1)
    counts = is_within(jnp.where(is_too_long, 0, frames), logits.shape[0])

    def losses(x: jax.Array) -> jax.Array:
        # What lies past the end of a sequence may be anything, NaN too.
        x = jnp.where(counts[..., None], x.astype(dtypes.accumulator(x.dtype)), 0)
        loss = jnp.where(is_too_long, 0, _negative_log_likelihood(x, labels, counts, merge))
        return (loss * jnp.where(is_wrong, jnp.nan, 1).astype(loss.dtype)).astype(logits.dtype)

    loss, backward = jax.vjp(losses, varying_like(logits, *labels, frames, is_lost))
    (gradient,) = backward(varying_like(jnp.ones_like(loss), loss))
    return CTCLoss(loss, jnp.where(is_wrong[None, :, None], jnp.nan, gradient))


def _negative_log_likelihood(
    logits: jax.Array, labels: _Labels, counts: jax.Array, merge: bool
) -> jax.Array:
    """The forward algorithm. The backward one is its transpose, which autodiff derives.

    Column `i` of its two states is for the paths that have spelled `i` labels, and that end in a
    blank or in the last of those labels.
    """
    batch, blank = labels.rows.shape[0], logits.shape[2] - 1
    # Each path takes one class of each frame, so any constant may be taken off a frame's logits.
    totals = jax.nn.logsumexp(logits, 2)
    shifts = lax.stop_gradient(totals)
    rows = jnp.pad(labels.rows, [(0, 0), (1, 0)], constant_values=blank)
    scores = jnp.take_along_axis(logits, rows[None], 2, mode="clip") - shifts[..., None]
    needs_blank = (rows == jnp.roll(rows, 1, 1)) & merge

    def step(state: Any, frame: Any) -> tuple[Any, None]:
        (in_blank, in_label), (score, counts) = state, frame
        in_either = log_add(in_blank, in_label)
        entering = jnp.where(needs_blank, _moved_on(in_blank), _moved_on(in_either))
        new = in_either + score[:, :1], (log_add(in_label, entering) if merge else entering) + score
        return jax.tree.map(lambda new, old: jnp.where(counts[:, None], new, old), new, state), None

    never = jnp.full(rows.shape, -jnp.inf, logits.dtype)
    *start, _ = varying_together(jnp.pad(never[:, 1:], [(0, 0), (1, 0)]), never, scores)
    ends, _ = lax.scan(step, tuple(start), (scores, counts))
    spelled = indexing.read_clamped(log_add(*ends), (jnp.arange(batch), labels.lengths))
    spelled = jnp.where(spelled == -jnp.inf, -jnp.inf, spelled)
    return jnp.where(counts, totals - shifts, 0).sum(0) - spelled


def _moved_on(state: jax.Array) -> jax.Array:
    return jnp.pad(state[:, :-1], [(0, 0), (1, 0)], constant_values=-jnp.inf)
