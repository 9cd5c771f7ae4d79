"""Gathers and scatters beside TensorFlow's, with traced indices."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

import jaxops as ops
from benchmarks.harness import Side, in_tensorflow, jitted, report_workloads, tf
from benchmarks.sparse import normal


def ids(limit: int, *shape: int) -> np.ndarray:
    return np.random.default_rng(0).integers(limit, size=shape, dtype=np.int32)


def beside_tensorflow(tf_op: str, arrays: dict[str, Any], **options: Any) -> Iterator[Side]:
    yield jitted("jaxops", lambda given: getattr(ops.raw_ops, tf_op)(**given, **options), arrays)
    yield from in_tensorflow(lambda given: getattr(tf.raw_ops, tf_op)(**given, **options), arrays)


def gather_rows() -> Iterator[Side]:
    arrays = dict(params=normal(200_000, 64), indices=ids(200_000, 100_000))
    return beside_tensorflow("GatherV2", arrays, axis=0)


def gather_in_batches() -> Iterator[Side]:
    arrays = dict(params=normal(1000, 4000), indices=ids(4000, 1000, 1000))
    return beside_tensorflow("GatherV2", arrays, axis=1, batch_dims=1)


def gather_elements() -> Iterator[Side]:
    return beside_tensorflow(
        "GatherNd", dict(params=normal(2000, 2000), indices=ids(2000, 10**6, 2))
    )


def scatter_elements() -> Iterator[Side]:
    arrays = dict(indices=ids(2000, 10**6, 2), updates=normal(10**6))
    return beside_tensorflow("ScatterNd", arrays, shape=[2000, 2000])


def scatter_rows(tf_op: str) -> Iterator[Side]:
    rows = np.random.default_rng(0).permutation(200_000)[:100_000, None].astype(np.int32)
    arrays = dict(tensor=normal(200_000, 64), indices=rows, updates=normal(100_000, 64))
    return beside_tensorflow(tf_op, arrays)


WORKLOADS = {
    "gather, 100,000 rows of 64": gather_rows,
    "gather, 1,000 elements from each of 1,000 rows": gather_in_batches,
    "gather_nd, a million elements": gather_elements,
    "scatter_nd, a million elements": scatter_elements,
    "tensor_scatter_add, 100,000 rows of 64": functools.partial(scatter_rows, "TensorScatterAdd"),
    "tensor_scatter_update, the same": functools.partial(scatter_rows, "TensorScatterUpdate"),
}


def report(keyword: str) -> None:
    report_workloads(WORKLOADS, keyword)
