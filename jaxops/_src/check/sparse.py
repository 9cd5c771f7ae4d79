"""The cases of sparse tensors, and of updates whose repeated ids must act in order."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from jaxops._src.check.case import Case, Data

_SHAPE, _ENTRIES = (300, 400), 40_000


def tensors(ops: Any, d: Data) -> Iterator[Case]:
    s, flat = ops.sparse, np.sort(d.rng.choice(np.prod(_SHAPE), _ENTRIES, replace=False))
    indices = np.stack(np.unravel_index(flat, _SHAPE), 1).astype(np.int32)
    values, x = d.normal(_ENTRIES), d.normal(400, 16)

    def sparse(indices: Any, values: Any) -> Any:
        return s.SparseTensor(indices, values, _SHAPE, canonical=True)

    def dense(indices: np.ndarray, values: np.ndarray) -> np.ndarray:
        matrix = np.zeros(_SHAPE)
        np.add.at(matrix, tuple(indices.T), values)
        return matrix

    def case(name: str, function: Any, known: Any, *others: np.ndarray) -> Case:
        return Case(
            name,
            lambda indices, values, *others: function(sparse(indices, values), *others),
            (indices, values, *others),
            lambda indices, values, *others: known(dense(indices, values), *others),
        )

    def softmax(a: np.ndarray) -> np.ndarray:
        weights = np.exp(a) * (a != 0)
        return weights / weights.sum(1, keepdims=True)

    yield Case(
        "SparseTensor",
        lambda indices, values: s.SparseTensor(indices, values, _SHAPE).to_dense(),
        (d.rng.choice(indices, _ENTRIES), values),
        dense,
    )
    yield case("sparse @ dense", lambda a, x: a @ x, np.matmul, x)
    yield case("sparse @ vector", lambda a, x: a @ x, np.matmul, x[:, 0])
    yield case("dense @ sparse", lambda a, x: x @ a, lambda a, x: x @ a, x[:300].T)
    yield case("transpose", lambda a: a.T.to_dense(), np.transpose)
    yield case("sparse_softmax", lambda a: s.sparse_softmax(a).to_dense(), softmax)
    yield case("sparse_reduce_sum", lambda a: s.sparse_reduce_sum(a, 0), lambda a: a.sum(0))
    yield case(
        "sparse_add", lambda a: (a + a.retain(a.values > 0)).to_dense(), lambda a: a + a * (a > 0)
    )
    yield case(
        "sampled_matmul",
        lambda a, x, y: s.sampled_matmul(a, x, y).to_dense(),
        lambda a, x, y: (a != 0) * (x @ y),
        x[:300],
        x.T,
    )
    yield case(
        "take", lambda a, at: a.take(at, 1).to_dense(), lambda a, at: a[:, at], indices[:50, 1]
    )
    yield case(
        "sparse @ sparse",
        lambda a: s.matmul(a[:4], a[:9].T, size=2**12).to_dense(),
        lambda a: a[:4] @ a[:9].T,
    )
    yield case(
        "aggregate by maximum",
        lambda a, x: s.aggregate(a, x, reduce="max"),
        lambda a, x: np.where(a[..., None] != 0, a[..., None] * x, -np.inf).max(1),
        x,
    )
    planned = s.plan(sparse(indices, values))
    yield Case(
        "planned product",
        lambda values, x: planned.with_values(values) @ x,
        (values, x),
        lambda values, x: dense(indices, values) @ x,
    )
    yield Case(
        "sparse_segment_mean",
        lambda x, at: s.sparse_segment_mean(x, at[:, 1], at[:, 0], num_segments=300),
        (x, indices),
        lambda x, at: dense(at, 1 / np.bincount(at[:, 0])[at[:, 0]]) @ x,
    )


def updates(ops: Any, d: Data) -> Iterator[Case]:
    table, ids, rows = d.uniform(1, 2, 500, 8), d.integers(0, 500, 4096), d.normal(4096, 8)

    def overwritten(table: np.ndarray, ids: np.ndarray, rows: np.ndarray) -> np.ndarray:
        written = dict(enumerate(table)) | dict(zip(ids.tolist(), rows, strict=True))
        return np.stack(list(written.values()))

    def adagrad(table: np.ndarray, ids: np.ndarray, rows: np.ndarray) -> Any:
        var, accum = table.copy(), table.copy()
        for row, gradient in zip(ids, rows, strict=True):
            accum[row] += gradient**2
            var[row] -= 0.1 * gradient / np.sqrt(accum[row])
        return var, accum

    def looked_up(keys: Any) -> Any:
        empty = ops.state.HashTable(np.int32, np.int32, capacity=8192)
        return empty.insert(keys, -keys).find(keys + 1, 1)

    def dequeued(priorities: Any) -> Any:
        queue = ops.state.Queue((priorities[0], np.int32(0)), capacity=256, order="priority")
        queue = queue.enqueue_many((priorities, np.arange(200, dtype=np.int32)))
        return queue.dequeue_many(150)[1][1]

    yield Case("scatter_update", ops.scatter_update, (table, ids, rows), overwritten, exact=True)
    yield Case(
        "scatter_add",
        ops.scatter_add,
        (table, ids, rows),
        lambda table, ids, rows: table + np.eye(500)[ids].T @ rows,
    )
    yield Case(
        "sparse_apply_adagrad",
        lambda table, ids, rows: ops.train.sparse_apply_adagrad(table, table, 0.1, rows, ids),
        (table, ids, rows),
        adagrad,
    )
    yield Case(
        "HashTable",
        looked_up,
        (d.integers(0, 9999, 4096),),
        lambda keys: np.where(np.isin(keys + 1, keys), -keys - 1, 1),
        exact=True,
    )
    yield Case(
        "Queue by priority",
        dequeued,
        (ids[:200] % 20,),
        lambda priorities: np.argsort(priorities, kind="stable")[:150],
        exact=True,
    )
