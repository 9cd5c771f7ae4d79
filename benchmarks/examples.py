"""Parsing `Example` records, beside TensorFlow on one thread."""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import jaxops as ops
from benchmarks.harness import Side, tf

Spec = Callable[[Any, Any], dict[str, Any]]
"""The features to read, given a library's `io` and its type for strings."""


def click_log(count: int) -> tuple[list[bytes], Spec]:
    """Criteo's columns, a tenth of them missing, with half the categories as 64-bit ids."""
    rng = np.random.default_rng(0)

    def record() -> bytes:
        row: dict[str, Any] = {f"count_{i}": rng.random() for i in range(13)}
        row |= {f"id_{i}": rng.integers(2 ** (12 + 4 * i)) for i in range(13)}
        row |= {f"category_{i}": rng.bytes(4).hex() for i in range(13)}
        kept = {key: row[key] for key in row if rng.random() > 0.1}
        history = rng.integers(10**6, size=rng.integers(20))
        return ops.io.serialize_example(kept | {"label": rng.integers(2), "history": history})

    def spec(io: Any, string: Any) -> dict[str, Any]:
        kinds = [("count", np.float32, 0.0), ("id", np.int64, -1), ("category", string, "")]
        return {
            f"{name}_{i}": io.FixedLenFeature([], dtype, default)
            for (name, dtype, default), i in itertools.product(kinds, range(13))
        } | {"label": io.FixedLenFeature([], np.int64), "history": io.VarLenFeature(np.int64)}

    return [record() for _ in range(count)], spec


def images(count: int, size: int) -> tuple[list[bytes], Spec]:
    """ImageNet's features, around files of about `size` bytes."""
    rng = np.random.default_rng(0)
    numbers = [f"image/{name}" for name in ("height", "width", "channels", "class/label")]
    edges = [f"image/object/bbox/{name}" for name in ("xmin", "xmax", "ymin", "ymax")]

    def record() -> bytes:
        row: dict[str, Any] = dict(zip(numbers, rng.integers(1000, size=4), strict=True))
        row |= dict(zip(edges, rng.random((4, rng.integers(1, 4))), strict=True))
        row |= {"image/format": "JPEG", "image/filename": "n01440764_10026.JPEG"}
        file = rng.bytes(int(size * rng.uniform(0.5, 1.5)))
        return ops.io.serialize_example(row | {"image/encoded": file})

    def spec(io: Any, string: Any) -> dict[str, Any]:
        return (
            {key: io.FixedLenFeature([], np.int64) for key in numbers}
            | {key: io.FixedLenSequenceFeature([], np.float32, True) for key in edges}
            | {"image/encoded": io.FixedLenFeature([], string)}
        )

    return [record() for _ in range(count)], spec


def parsing(make: Callable[..., tuple[list[bytes], Spec]], *sizes: int) -> Iterator[Side]:
    records, spec = make(*sizes)
    ours = spec(ops.io, bytes)

    def dense(batch: dict[str, Any]) -> dict[str, Any]:
        return {key: getattr(value, "values", value) for key, value in batch.items()}

    yield Side("jaxops", lambda: ops.io.parse_example(records, ours), view=dense)
    if tf:
        theirs = spec(tf.io, tf.string)
        # Only a data set's own pool holds one op to one thread.
        options = tf.data.Options()
        options.threading.private_threadpool_size = 1
        options.threading.max_intra_op_parallelism = 1
        options.autotune.enabled = False
        options.experimental_optimization.apply_default_optimizations = False
        batches = tf.data.Dataset.from_tensors(records).repeat()
        parsed = iter(batches.map(lambda x: tf.io.parse_example(x, theirs)).with_options(options))
        yield Side("TensorFlow", lambda: next(parsed), view=dense)
        yield Side(
            "TensorFlow to NumPy", lambda: [x.numpy() for x in _tensors(parsed)], view=lambda _: []
        )


def _tensors(batches: Any) -> list[Any]:
    return tf.nest.flatten(next(batches), expand_composites=True)


WORKLOADS = {
    "4096 click-log records of 41 features": functools.partial(parsing, click_log, 4096),
    "1024 click-log records": functools.partial(parsing, click_log, 1024),
    "128 click-log records": functools.partial(parsing, click_log, 128),
    "256 images of 110 kB": functools.partial(parsing, images, 256, 110_000),
    "1024 images of 3 kB": functools.partial(parsing, images, 1024, 3000),
}
