"""Shuffled batches of the records in TFRecord files."""

from __future__ import annotations

import collections
import itertools
import os
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from jaxops._src.base import files, host, static
from jaxops._src.base.declaration import op
from jaxops._src.io.file_formats import TFRecords
from jaxops._src.io.reader import Reader, unguarded_records
from jaxops._src.io.stepping import Steps
from jaxops._src.io.streams import compression_of

_RAW_INPUTS: dict[str, Iterator[np.ndarray]] = {}
"""The raw op has no handle, so like TensorFlow's kernel it goes by its arguments."""


def _next_batch(**arguments: Any) -> np.ndarray:
    key = repr(arguments)
    batches = _RAW_INPUTS.pop(key, None) or record_input(**arguments)
    batch = next(batches)
    _RAW_INPUTS[key] = batches
    return batch


@op("RecordInput", kind="host", effect=True, calls=_next_batch)
def record_input(
    file_pattern: str | bytes | os.PathLike[str],
    *,
    file_random_seed: int = 301,
    file_shuffle_shift_ratio: float = 0,
    file_buffer_size: int = 10000,
    file_parallelism: int = 16,
    batch_size: int = 32,
    compression_type: str = "",
) -> Iterator[np.ndarray]:
    """An endless iterator over batches of the records in some TFRecord files, in a random order.

    Each record comes once before any comes again. The order depends on the arguments alone, and is
    not TensorFlow's. Each call of `raw_ops.RecordInput` gives the next batch for its arguments.

    Args:
        file_pattern: A glob that matches the files.
        file_random_seed: The seed of the order. With 0, each call takes a new one.
        file_shuffle_shift_ratio: The share of the shuffled files that moves from the front to the
            back, so that workers with one seed can start at different files.
        file_buffer_size: How many records are held, to draw from at random.
        file_parallelism: How many files are read in turn.
        batch_size: The length of each batch, which is an object array of `bytes`.
        compression_type: `""`, `"ZLIB"` or `"GZIP"`.

    >>> with ops.io.TFRecordWriter(logdir / "words") as writer:
    ...     writer.write("a")
    ...     writer.write("b")
    >>> sorted(next(ops.io.record_input(logdir / "words", batch_size=4)))  # Two whole passes.
    [b'a', b'a', b'b', b'b']
    """
    pattern = host.path(file_pattern, "file_pattern")
    seed = static.integer(file_random_seed, "file_random_seed") % 2**64
    ratio = static.real(file_shuffle_shift_ratio, "file_shuffle_shift_ratio")
    if not 0 <= ratio < 1:
        raise ValueError(f"file_shuffle_shift_ratio must be in [0, 1), got {ratio}")
    held = static.integer(file_buffer_size, "file_buffer_size", 1)
    width = static.integer(file_parallelism, "file_parallelism", 1)
    batch_size = static.integer(batch_size, "batch_size", 1)
    layout = TFRecords(compression_of(compression_type, "compression_type"))
    if not (paths := files.matching(pattern)):
        raise ValueError(f"no file matches {pattern!r}")
    rng = np.random.default_rng(seed or None)

    def epoch() -> Iterator[bytes]:
        order = np.roll(rng.permutation(len(paths)), -int(ratio * len(paths)))
        readers = (unguarded_records(Reader(layout, paths[index])) for index in order)
        records = _shuffled(_in_turn(readers, width), held, rng)
        if (first := next(records, None)) is None:
            raise ValueError(f"the files that match {pattern!r} hold no records")
        return itertools.chain([first], records)

    records = itertools.chain.from_iterable(epoch() for _ in itertools.count())
    batches = (np.fromiter(records, object, batch_size) for _ in itertools.count())

    def step() -> np.ndarray:
        if (batch := next(batches, None)) is None:
            raise ValueError(f"an earlier error has stopped the reading of {pattern!r}")
        return batch

    return Steps("record_input", step)


def _in_turn(readers: Iterator[Iterator[bytes]], width: int) -> Iterator[bytes]:
    waiting = collections.deque(itertools.islice(readers, width))
    while waiting:
        file = waiting.popleft()
        if (record := next(file, None)) is None:
            waiting.extend(itertools.islice(readers, 1))
        else:
            waiting.append(file)
            yield record


def _shuffled(records: Iterable[bytes], held: int, rng: np.random.Generator) -> Iterator[bytes]:
    buffer: list[bytes] = []
    for record in records:
        if len(buffer) < held:
            buffer.append(record)
        else:
            index = rng.integers(held)
            yield buffer[index]
            buffer[index] = record
    yield from (buffer[index] for index in rng.permutation(len(buffer)))
