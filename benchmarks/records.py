"""Reading TFRecord files beside `tf.data` on one thread, and the memory that it takes."""

import collections
import functools
import tempfile
import tracemalloc
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import jaxops as ops
from benchmarks.harness import Side, print_header, print_row, tf

BATCH = 256
_FOLDER = tempfile.TemporaryDirectory()


def written(count: int, size: int, compression: str = "") -> Path:
    """The lengths vary by half, and the bytes can be compressed to about half."""
    rng, path = np.random.default_rng(0), Path(_FOLDER.name, f"{count} of {size} {compression}")
    with ops.io.TFRecordWriter(path, compression) as writer:
        for length in rng.integers(size * 3 // 4, size * 5 // 4, count):
            writer.write(rng.integers(16, size=length, dtype=np.uint8).tobytes())
    return path


def last(batches: Iterator[np.ndarray]) -> np.ndarray:
    return collections.deque(batches, 1)[0]


def reading(count: int, size: int, compression: str = "") -> Iterator[Side]:
    """Both sides hand NumPy batches to Python."""
    path = written(count, size, compression)
    reader = functools.partial(ops.io.tfrecord_reader, path, compression_type=compression)
    yield Side("jaxops", lambda: last(reader().batches(BATCH)))
    if tf:
        options = tf.data.Options()
        options.threading.private_threadpool_size = 1
        options.threading.max_intra_op_parallelism = 1
        options.experimental_optimization.inject_prefetch = False
        batches = tf.data.TFRecordDataset(str(path), compression).batch(BATCH).with_options(options)
        yield Side("TensorFlow", lambda: last(batches.as_numpy_iterator()))


def peak_mib(path: Path) -> float:
    tracemalloc.start()
    last(ops.io.tfrecord_reader(path).batches(BATCH))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 2**20


WORKLOADS = {
    "200,000 TFRecords of 100 bytes": functools.partial(reading, 200_000, 100),
    "100,000 of 1 kB": functools.partial(reading, 100_000, 1000),
    "2000 of 100 kB": functools.partial(reading, 2000, 100_000),
    "30,000 of 1 kB, GZIP": functools.partial(reading, 30_000, 1000, "GZIP"),
}


def report(keyword: str) -> None:
    if keyword in "memory":
        print_header("records of 1 kB", "peak memory")
        for count in (20_000, 200_000):
            print_row(f"{count:,}", f"{peak_mib(written(count, 1000)):.1f} MiB")
