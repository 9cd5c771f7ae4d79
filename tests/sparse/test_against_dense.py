"""Each op equals its dense counterpart, on unsorted input with repeats, padding and empty axes."""

import jax
import numpy as np
import pytest
from hypothesis import given, strategies as st

import jaxops as ops
from jaxops import sparse
from jaxops.sparse import SparseTensor
from tests.sparse.examples import SHAPES, loose_entries, summed_densely
from tests.support import assert_canonical, is_sparse

MATRICES = [shape for shape in SHAPES if len(shape) > 1]
CAPACITY = 9


@st.composite
def operands(draw, shapes=SHAPES):
    """Two padded tensors of one shape, each with its dense form, where NaN marks no entry."""
    shape = draw(st.sampled_from(shapes))
    pairs = []
    for indices, values, _ in (draw(loose_entries([shape])) for _ in range(2)):
        is_stored = summed_densely(indices, np.ones_like(values), shape) > 0
        dense = np.where(is_stored, summed_densely(indices, values, shape), np.nan)
        pairs.append((SparseTensor(indices, values, shape).pad_to(CAPACITY), dense))
    return pairs


def marked(result):
    if not is_sparse(result):
        return np.asarray(result)
    assert_canonical(result)
    dense, a = np.full(result.shape, np.nan), result.trim()
    if a.capacity:
        dense[tuple(np.asarray(a.indices).T)] = np.asarray(a.values) if a.ndim else a.values[0]
    return dense


def on_union(function):
    return lambda x, y: np.where(
        np.isnan(x) & np.isnan(y), np.nan, function(*np.nan_to_num([x, y]))
    )


def reduced(function, axis, fill):
    def reduce(x, _):
        totals = function(x, axis, where=~np.isnan(x), initial=0 if function is np.sum else -np.inf)
        return np.where(np.isnan(x).all(axis), fill, totals)

    return reduce


def infinite_gaps(x):
    """A dense operand that is infinite wherever the sparse one has no entry."""
    return np.where(np.isnan(x), np.inf, 2).astype(np.float32)


def filled(x, _):
    x = np.pad(
        x, [(0, 0)] + [(0, size == 0) * np.array(1) for size in x.shape[1:]], constant_values=np.nan
    )
    x[(np.isnan(x).all(tuple(range(1, x.ndim))), *[0] * (x.ndim - 1))] = 7
    return x


def gaps_of(a):
    return jax.numpy.where(a.with_values(np.ones(CAPACITY, bool)).to_dense(), np.float32(2), np.inf)


CASES = {
    "add": (lambda a, b: a + b, on_union(np.add)),
    "subtract": (lambda a, b: a - b, on_union(np.subtract)),
    "maximum": (sparse.sparse_sparse_maximum, on_union(np.maximum)),
    "minimum": (sparse.sparse_sparse_minimum, on_union(np.minimum)),
    "cwise add": (lambda a, _: sparse.sparse_dense_cwise_add(a, gaps_of(a)), lambda x, _: x + 2),
    "multiply": (lambda a, _: a * gaps_of(a), lambda x, _: x * 2),
    "divide": (lambda a, _: a / (1 / gaps_of(a)), lambda x, _: x * 2),
    "add to dense": (lambda a, _: gaps_of(a) - a, lambda x, _: infinite_gaps(x) - np.nan_to_num(x)),
    "sum": (lambda a, _: sparse.sparse_reduce_sum(a, 0), reduced(np.sum, 0, 0)),
    "max": (lambda a, _: sparse.sparse_reduce_max(a, -1), reduced(np.max, -1, 0)),
    "sparse sum": (
        lambda a, _: sparse.sparse_reduce_sum_sparse(a, -1),
        reduced(np.sum, -1, np.nan),
    ),
    "sparse max": (lambda a, _: sparse.sparse_reduce_max_sparse(a, 0), reduced(np.max, 0, np.nan)),
    "concat": (
        lambda a, b: sparse.sparse_concat([a, b], -1),
        lambda x, y: np.concatenate([x, y], -1),
    ),
    "stack rows": (
        lambda a, b: sparse.sparse_concat([a, b], 0),
        lambda x, y: np.concatenate([x, y]),
    ),
    "slice": (
        lambda a, _: sparse.sparse_slice(a, [1] * a.ndim, [2] * a.ndim),
        lambda x, _: x[(slice(1, 3),) * x.ndim],
    ),
    "split": (
        lambda a, _: sparse.sparse_split(a, 2, int(np.argmax(a.shape)))[1],
        lambda x, _: np.array_split(x, 2, np.argmax(x.shape))[1],
    ),
    "reshape": (
        lambda a, _: sparse.sparse_reshape(a, (1, *a.shape[::-1])),
        lambda x, _: x.reshape(1, *x.shape[::-1]),
    ),
    "fill": (lambda a, _: sparse.sparse_fill_empty_rows(a, 7).output, filled),
    "retain": (lambda a, _: a.retain(a.values >= 0), lambda x, _: np.where(x >= 0, x, np.nan)),
}
JITTED = {name: jax.jit(ours) for name, (ours, _) in CASES.items()}


@pytest.mark.parametrize("name", CASES)
@given(pairs=operands())
def test_op(name, pairs):
    (a, x), (b, y) = pairs
    ours, theirs = CASES[name]
    for function in (ours, JITTED[name]):
        np.testing.assert_array_equal(marked(function(a, b)), theirs(x, y))


def members(dense):
    rows = dense.reshape(int(np.prod(dense.shape[:-1])), dense.shape[-1])
    return [row[~np.isnan(row)].tolist() for row in rows]


set_operation = jax.jit(sparse.sparse_to_sparse_set_operation, static_argnums=2)


@pytest.mark.parametrize(
    ("name", "function"),
    [("a-b", set.difference), ("intersection", set.intersection), ("union", set.union)],
)
@given(pairs=operands(MATRICES))
def test_sets(name, function, pairs):
    (a, x), (b, y) = ((a.astype(np.int32), x) for a, x in pairs)
    expected = [sorted(function(set(p), q)) for p, q in zip(members(x), members(y), strict=True)]
    for ours in (sparse.sparse_to_sparse_set_operation, set_operation):
        assert members(marked(ours(a, b, name))) == expected
    assert ops.set_size(a).ravel().tolist() == [len(set(row)) for row in members(x)]


@given(pairs=operands([shape for shape in SHAPES if len(shape) == 2]))
def test_cross_and_lookup(pairs):
    (a, x), (b, y) = ((a.astype(np.int32), x) for a, x in pairs)
    crossed = sparse.sparse_cross([a, b])
    assert_canonical(crossed)
    assert [[text for text in row if text] for row in crossed.to_dense().tolist()] == [
        [b"%d_X_%d" % (p, q) for p in first for q in second]
        for first, second in zip(members(x), members(y), strict=True)
    ]
    table = np.float32([np.inf, *range(1, 80)])
    looked_up = sparse.embedding_lookup_sparse(table, a.with_values(a.values + 40), combiner="sum")
    assert looked_up.tolist() == [sum(row) + 40 * len(row) for row in members(x)]


@given(pairs=operands(MATRICES))
def test_sampled_matmul(pairs):
    (a, dense), _ = pairs
    x = np.arange(np.prod(a.shape[:-1]) * 2, dtype=np.float32).reshape(*a.shape[:-1], 2)
    y = np.arange(a.shape[-1] * 2, dtype=np.float32).reshape(2, -1)
    np.testing.assert_array_equal(marked(sparse.sampled_matmul(a, x, y)), x @ y + 0 * dense)
