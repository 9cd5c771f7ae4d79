"""Gathers and scatters beside TensorFlow's, with traced indices."""

import functools
from collections.abc import Iterator

import numpy as np

from benchmarks.harness import Side, raw_op
from benchmarks.sparse import normal


def ids(limit: int, *shape: int) -> np.ndarray:
    return np.random.default_rng(0).integers(limit, size=shape, dtype=np.int32)


def gather_rows() -> Iterator[Side]:
    arrays = dict(params=normal(200_000, 64), indices=ids(200_000, 100_000))
    ours, *peers = raw_op("GatherV2", dict(axis=0), **arrays)
    yield from (ours._replace(moved_bytes=2 * 100_000 * 64 * 4), *peers)


def gather_in_batches() -> Iterator[Side]:
    arrays = dict(params=normal(1000, 4000), indices=ids(4000, 1000, 1000))
    return raw_op("GatherV2", dict(axis=1, batch_dims=1), **arrays)


def gather_elements() -> Iterator[Side]:
    return raw_op("GatherNd", {}, params=normal(2000, 2000), indices=ids(2000, 10**6, 2))


def scatter_elements() -> Iterator[Side]:
    arrays = dict(indices=ids(2000, 10**6, 2), updates=normal(10**6))
    return raw_op("ScatterNd", dict(shape=[2000, 2000]), **arrays)


def scatter_rows(tf_op: str) -> Iterator[Side]:
    rows = np.random.default_rng(0).permutation(200_000)[:100_000, None].astype(np.int32)
    arrays = dict(tensor=normal(200_000, 64), indices=rows, updates=normal(100_000, 64))
    return raw_op(tf_op, {}, **arrays)


WORKLOADS = {
    "gather, 100,000 rows of 64": gather_rows,
    "gather, 1,000 elements from each of 1,000 rows": gather_in_batches,
    "gather_nd, a million elements": gather_elements,
    "scatter_nd, a million elements": scatter_elements,
    "tensor_scatter_add, 100,000 rows of 64": functools.partial(scatter_rows, "TensorScatterAdd"),
    "tensor_scatter_update, the same": functools.partial(scatter_rows, "TensorScatterUpdate"),
}
