"""Eager calls whose lengths come from data share a few programs."""

import numpy as np
import pytest

import jaxops as ops
from jaxops import raw_ops, sparse
from jaxops.sparse import SparseTensor
from tests.lengths import assert_200_lengths_cost_what_10_do, assert_lengths_share_programs

TABLE = np.arange(40, dtype=np.float32).reshape(20, 2)


def batch(n, dtype=np.float32, columns=None, shift=0):
    """A batch of `n + 2` rows, with `n` entries, and then padding."""
    k = np.arange(n)
    indices = np.stack([k // 2 * 2, (k + shift) % 5], 1)
    return SparseTensor(indices, (k % 4 + 1).astype(dtype), (n + 2, columns or n)).pad_to(n + 1)


def ids(n, shift=0):
    return batch(n, np.int32, shift=shift)


def crossed(n):
    return sparse.sparse_cross(
        [ids(n), np.ones((n + 2, 2), int)], hashed_output=True, num_buckets=99
    )


def slice_gradient(n):
    a = batch(n).trim()
    part = sparse.sparse_slice(a, [1, 0], [n, 4])
    return sparse.sparse_slice_grad(part.values, a.indices, [1, 0], part.indices)


def add_gradients(n):
    a, b = batch(n).trim(), batch(n, shift=1).trim()
    return sparse.sparse_add_grad((a + b).values, a.indices, b.indices, (a + b).indices)


def filled_in_any_order(n):
    indices, values = np.arange(n)[::-1, None] * 2, np.arange(n)
    return raw_ops.SparseFillEmptyRows(
        indices=indices, values=values, dense_shape=[2 * n], default_value=9
    )


CALLS = {
    "to_dense": lambda n: batch(n).to_dense(),
    "methods": lambda n: batch(n).T.retain(np.arange(n + 1) > 1).astype(np.int32).trim(),
    "scale": lambda n: -batch(n) * 2.0,
    "divide": lambda n: sparse.sparse_dense_cwise_div(ids(n), 2),
    "add": lambda n: sparse.sparse_add(batch(n), batch(n, shift=1), thresh=4.0),
    "maximum": lambda n: sparse.sparse_sparse_maximum(batch(n), batch(n, shift=1)),
    "product": lambda n: batch(n, columns=20) @ TABLE,
    "adjoint": lambda n: sparse.sparse_tensor_dense_matmul(
        batch(n, columns=20).T, TABLE[:, 0], adjoint_a=True
    ),
    "sampled": lambda n: sparse.sampled_matmul(
        SparseTensor(batch(n).trim().indices, np.ones(n), (20, 20)), TABLE, TABLE.T
    ),
    "sum": lambda n: sparse.sparse_reduce_sum(batch(n), 1, keep_dims=True),
    "max": lambda n: sparse.sparse_reduce_max(batch(n), 0),
    "sparse max": lambda n: sparse.sparse_reduce_max_sparse(batch(n), 1),
    "softmax": lambda n: sparse.sparse_softmax(batch(n)),
    "shapes": lambda n: sparse.sparse_split(sparse.sparse_concat([batch(n)] * 2, 1), 2),
    "embedding": lambda n: sparse.embedding_lookup_sparse(TABLE, ids(n), batch(n)),
    "segments": lambda n: sparse.sparse_segment_mean(TABLE, np.arange(n), np.arange(n) // 2),
    "cross": crossed,
    "joined cross": lambda n: sparse.sparse_cross([ids(n), ids(n, 1)]),
    "sets": lambda n: sparse.sparse_to_sparse_set_operation(ids(n), ids(n, 1), "union"),
    "set size": lambda n: ops.set_size(ids(n)),
    "edit distance": lambda n: ops.edit_distance(ids(n), ids(n + 1)),
    "fill": lambda n: sparse.sparse_fill_empty_rows(batch(n), 9.0),
    "raw fill": filled_in_any_order,
    "fill gradient": lambda n: sparse.sparse_fill_empty_rows_grad(np.arange(n), np.ones(n + 2)),
    "slice gradient": slice_gradient,
    "add gradient": add_gradients,
    "sparse_to_dense": lambda n: sparse.sparse_to_dense(np.arange(n), [20], np.arange(n), -1),
}


@pytest.mark.parametrize("name", CALLS)
def test_lengths_share_programs(name):
    assert_lengths_share_programs(CALLS[name])


def test_200_crosses_cost_what_10_do():
    assert_200_lengths_cost_what_10_do(crossed)
