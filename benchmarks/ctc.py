"""The CTC loss and decoders beside TensorFlow's, at the sizes of speech recognition."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

import jaxops as ops
from benchmarks.harness import Side, in_tensorflow, jitted, tf
from jaxops.sparse import SparseTensor


def utterances(time: int, batch: int, classes: int) -> tuple[np.ndarray, np.ndarray]:
    """Logits like a trained network's, mostly sure and mostly of the blank, and their lengths."""
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2, (time, batch, classes)).astype(np.float32)
    spoken = rng.integers(classes, size=(time, batch, 1))
    np.put_along_axis(logits, np.where(rng.random(spoken.shape) < 0.7, -1, spoken), 9, axis=2)
    return logits, rng.integers(time * 0.8, time + 1, batch, dtype=np.int32)


def loss(time: int, batch: int, classes: int, width: int) -> Iterator[Side]:
    rng = np.random.default_rng(1)
    indices = np.argwhere(np.arange(width) < rng.integers(width * 0.8, width + 1, (batch, 1)))
    values = rng.integers(classes - 1, size=len(indices), dtype=np.int32)
    logits, lengths = utterances(time, batch, classes)
    labels = SparseTensor(indices, values, (batch, width))
    # Over hundreds of frames, rounding moves either side's gradient in its third digit.
    side = dict(view=lambda result: result.loss)
    yield jitted("jaxops", ops.nn.ctc_loss, logits, labels, lengths, **side)
    given = dict(
        inputs=logits, labels_indices=indices, labels_values=values, sequence_length=lengths
    )
    yield from in_tensorflow(lambda given: tf.raw_ops.CTCLoss(**given), given, **side)


def decoder(name: str, tf_op: str, shape: tuple[int, int, int], **options: Any) -> Iterator[Side]:
    def ours(result: Any) -> Any:
        best = result.decoded[0] if isinstance(result.decoded, list) else result.decoded
        return result.log_probability, best.trim().values

    def theirs(given: Any) -> Any:
        result = getattr(tf.raw_ops, tf_op)(**given, **options)
        return result.log_probability, result.decoded_values

    logits, lengths = utterances(*shape)
    function = functools.partial(getattr(ops.nn, name), **options)
    yield jitted("jaxops", function, logits, lengths, view=ours)
    yield from in_tensorflow(theirs, dict(inputs=logits, sequence_length=lengths))


def greedy(*shape: int) -> Iterator[Side]:
    return decoder("ctc_greedy_decoder", "CTCGreedyDecoder", shape, merge_repeated=True)


def beam_search(*shape: int, width: int) -> Iterator[Side]:
    options = dict(beam_width=width, top_paths=1, merge_repeated=False)
    return decoder("ctc_beam_search_decoder", "CTCBeamSearchDecoder", shape, **options)


WORKLOADS = {
    "ctc_loss and gradient, 32 x 500 frames, 29 letters": lambda: loss(500, 32, 29, 100),
    "ctc_loss and gradient, 32 x 250 frames, 1,024 word pieces": lambda: loss(250, 32, 1025, 40),
    "ctc_greedy_decoder, 32 x 500 frames, 29 letters": lambda: greedy(500, 32, 29),
    "ctc_greedy_decoder, 32 x 250 frames, 1,024 word pieces": lambda: greedy(250, 32, 1025),
    "ctc_beam_search_decoder, 8 x 250 frames, 29 letters, beam 100": lambda: beam_search(
        250, 8, 29, width=100
    ),
    "ctc_beam_search_decoder, 8 x 250 frames, 1,024 word pieces, beam 16": lambda: beam_search(
        250, 8, 1025, width=16
    ),
}
