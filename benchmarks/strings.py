"""Hashing, splitting and CSV beside TensorFlow's, whose kernels for these run on one thread."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

import jaxops
from benchmarks.harness import Side, in_tensorflow, tf

COUNT = 100_000
BUCKETS = dict(num_buckets=2**20)


def words(count: int, shortest: int, longest: int) -> np.ndarray:
    rng = np.random.default_rng(0)
    ends = np.cumsum(rng.integers(shortest, longest + 1, count)).tolist()
    letters = rng.integers(ord("a"), ord("z") + 1, ends[-1], np.uint8).tobytes()
    return np.array(
        [letters[start:end] for start, end in zip([0, *ends], ends, strict=False)], object
    )


def sides(tf_op: str, name: str, texts: np.ndarray, **options: Any) -> Iterator[Side]:
    """A program that holds its strings in NumPy also pays for TensorFlow's copies of them."""

    def call(library: Any, given: Any) -> Any:
        return getattr(library.raw_ops, tf_op)(**{name: given}, **options)

    yield Side("jaxops", functools.partial(call, jaxops, texts))
    yield from in_tensorflow(functools.partial(call, tf), texts)
    if tf:
        yield Side(
            "TensorFlow, NumPy in and out",
            lambda: [part.numpy() for part in tf.nest.flatten(call(tf, texts))],
        )


def hashing(tf_op: str, name: str, longest: int, **options: Any) -> Iterator[Side]:
    return sides(tf_op, name, words(COUNT, longest // 4, longest), **BUCKETS, **options)


def split() -> Iterator[Side]:
    sentences = jaxops.strings.reduce_join(words(COUNT, 2, 9).reshape(-1, 20), 1, separator=" ")
    return sides("StringSplitV2", "input", sentences, sep="")


def csv(template: bytes) -> Iterator[Side]:
    rng, rows = np.random.default_rng(0), COUNT // 10
    columns = (rng.integers(0, 10**6, rows), rng.normal(size=rows), words(rows, 4, 16))
    records = np.array(
        [b",".join([template % row] * 3) for row in zip(*columns, strict=True)], object
    )
    defaults = [np.int64([0]), np.float32([0]), np.array([b""], object)] * 3
    return sides("DecodeCSV", "records", records, record_defaults=defaults)


WORKLOADS = {
    "to_hash_bucket_fast, 100,000 words": functools.partial(
        hashing, "StringToHashBucketFast", "input", 16
    ),
    "to_hash_bucket_fast, 100,000 of up to 400 bytes": functools.partial(
        hashing, "StringToHashBucketFast", "input", 400
    ),
    "to_hash_bucket_strong, 100,000 words": functools.partial(
        hashing, "StringToHashBucketStrong", "input", 16, key=[1, 2]
    ),
    "to_hash_bucket, 100,000 words": functools.partial(
        hashing, "StringToHashBucket", "string_tensor", 16
    ),
    "string_split, 5,000 sentences of 20 words": split,
    "decode_csv, 10,000 records of 9 fields": functools.partial(csv, b"%d,%.4f,%b"),
    "decode_csv, the same with quotes": functools.partial(csv, b'%d,%.4f,"%b"'),
}
