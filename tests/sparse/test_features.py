"""Strings, 64-bit ids, crosses and embedding bags."""

import jax
import numpy as np
import pytest

import jaxops as ops
from jaxops import sparse
from jaxops.sparse import SparseTensor
from tests.sparse.examples import M
from tests.support import assert_canonical, assert_close, temporary_mib, tensorflow

WORDS = SparseTensor([[1, 0], [0, 1]], ["é", b"a\0"], (2, 2))
IDS = np.array([2**63 - 1, -(2**40), 7])


def test_strings_stay_whole_through_the_methods():
    first, second = b"a\0", "é".encode()
    assert WORDS.pad_to(3).values.tolist() == [first, second, b""]
    assert WORDS.T.to_dense().tolist() == [[b"", second], [first, b""]]
    assert WORDS.retain([False, True]).values.tolist() == [second]
    assert_close(SparseTensor.from_dense(WORDS.to_dense()), WORDS)
    assert sparse.sparse_reshape(WORDS, [4]).to_dense().tolist() == [b"", first, second, b""]
    assert M.with_values(["x", "y", "z"]).values.tolist() == [b"x", b"y", b"z"]
    assert repr(WORDS) == "SparseTensor(bytes[2, 2], nnz=2, capacity=2)"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: SparseTensor([[0], [0]], ["a", "b"], [2]), "1 entries repeat an index"),
        (lambda: SparseTensor([[0], [0]], ops.wide([1, 2]), [2]), "1 entries repeat an index"),
        (lambda: SparseTensor([[0], [1]], ["a", None], [2]), "must hold strings, got NoneType"),
        (lambda: jax.jit(lambda i: SparseTensor(i, ["a"], [2]))(np.array([[0]])), "on the host"),
        (lambda: WORDS + WORDS, "sparse_add: a must be of a numeric type, got strings"),
        (lambda: M.with_values(ops.wide(IDS)) * 2, "got ops.wide ids"),
        (lambda: sparse.sparse_fill_empty_rows(WORDS, 1), "default_value must hold strings"),
        (lambda: sparse.sparse_cross([WORDS], num_buckets=5), "needs hashed_output=True"),
        (lambda: jax.jit(lambda x: sparse.sparse_cross([x]))(np.ones((1, 1), int)), "on the host"),
        (lambda: M.astype(np.int32) / 2, "must be of a floating-point or complex type"),
    ],
)
def test_refused(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_wide_ids_move_with_their_entries(run):
    a = SparseTensor([[1, 1], [0, 2], [0, 0]], ops.wide(IDS), (2, 3)).pad_to(4)
    moved = run(lambda a: sparse.sparse_concat([a, a], 0).T.to_dense(), a).to_numpy()
    assert moved.tolist() == [[7, 0] * 2, [0, IDS[0]] * 2, [IDS[1], 0] * 2]


@pytest.mark.parametrize("num_buckets", [0, 1, 10**6, 2**31, 2**31 + 1])
def test_wide_ids_cross_into_tensorflows_buckets_under_jit(num_buckets, x64):
    tf = tensorflow()
    dense = np.array([[-1, 2**50], [3, 2**32]])
    theirs = tf.sparse.cross_hashed(
        [tf.SparseTensor(np.int64(M.indices), IDS, M.shape), tf.constant(dense)], num_buckets
    )
    a = SparseTensor(np.asarray(M.indices), ops.wide(IDS), M.shape)
    ours = jax.jit(lambda *x: sparse.sparse_cross(x, hashed_output=True, num_buckets=num_buckets))(
        a.pad_to(5), ops.wide(dense)
    )
    assert_canonical(ours)
    assert isinstance(ours.values, ops.Wide) == (
        num_buckets == 0 or (num_buckets > 2**31 and not x64)
    )
    np.testing.assert_array_equal(ours.trim().indices, theirs.indices)
    np.testing.assert_array_equal(ours.trim().values, theirs.values)


def test_constant_strings_cross_with_traced_ids():
    def cross(x):
        return sparse.sparse_cross([WORDS, x], hashed_output=True, num_buckets=10**6, size=2)

    x = np.int32([[5], [6]])
    assert_close(jax.jit(cross)(x), cross(x))


def test_a_count_past_the_index_type_does_not_wrap_around():
    row = SparseTensor.from_dense(np.ones((1, 256), np.int32))
    crossed = jax.jit(lambda a: sparse.sparse_cross([a] * 4, hashed_output=True, size=5))(row)
    assert crossed.nnz > crossed.capacity
    with pytest.raises(ValueError, match="too many entries for int32"):
        sparse.sparse_cross([row] * 4, hashed_output=True)


def test_the_extremes_of_each_integer_type_sort_as_members(run):
    for dtype in (np.int8, np.int32, np.uint32):
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        a, b = np.array([[high, 1, low]], dtype), np.array([[high - 1, low]], dtype)
        union = run(lambda a, b: sparse.dense_to_dense_set_operation(a, b, "union"), a, b)
        assert union.trim().values.tolist() == [low, 1, high - 1, high]


def test_the_empty_tensor_does_for_ids():
    empty, ids = SparseTensor([], [], [2, 3]), M.astype(np.int8)
    assert sparse.embedding_lookup_sparse(np.ones(4, np.float32), empty).tolist() == [0, 0]
    assert sparse.sparse_cross([empty, ids], hashed_output=True).nnz == 0
    assert ops.set_size(empty).tolist() == [0, 0]
    assert sparse.dense_to_sparse_set_operation([[1], [2]], empty, "a-b").values.tolist() == [1, 2]
    for pair, expected in [((empty, ids), 3), ((ids, empty), 3), ((empty, empty), 0)]:
        assert sparse.sparse_to_sparse_set_operation(*pair, "union").nnz == expected


def test_a_lookup_keeps_empty_rows_at_the_end(run):
    ids = SparseTensor([[0, 0], [0, 1]], [1, 2], (3, 2))
    table = np.float32([[1], [10], [100]])
    result = run(lambda *x: sparse.embedding_lookup_sparse(*x, combiner="sum"), table, ids)
    assert result.tolist() == [[110], [0], [0]]


def test_a_traced_id_out_of_range_spoils_only_its_bag():
    ids = SparseTensor([[0, 0], [1, 0], [2, 0]], [-1, 1, 3], (3, 1))
    result = jax.jit(sparse.embedding_lookup_sparse)(np.float32([1, 10, 100]), ids)
    np.testing.assert_array_equal(result, [np.nan, 10, np.nan])


def test_a_traced_start_slides_the_window():
    windows = jax.vmap(lambda start: sparse.sparse_slice(M, start, (1, 2)).to_dense())
    assert windows(np.array([[0, 0], [1, 1], [0, 2]])).tolist() == [[[3, 0]], [[4, 0]], [[-1, 0]]]


@pytest.mark.cpu_form
def test_lookups_and_sampled_products_never_hold_a_row_for_each_entry():
    a = SparseTensor.from_dense(np.ones((500, 500), np.int32))
    table = np.ones((500, 128), np.float32)

    def loss(table, a):
        bags = sparse.embedding_lookup_sparse(table, a, max_norm=1.0)
        return (sparse.sampled_matmul(a, bags, table.T).values ** 2).sum()

    assert temporary_mib(jax.grad(loss), table, a) < a.capacity * table[0].nbytes / 2**20 / 4
