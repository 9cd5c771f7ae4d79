import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse

from jaxops import sparse
from jaxops.sparse import SparseTensor
from tests.sparse.examples import M
from tests.support import assert_canonical, assert_close


def random_matrix(seed, count):
    rng = np.random.default_rng(seed)
    places = rng.integers(700, size=(2, count))
    return scipy.sparse.csr_array((rng.uniform(1, 2, count).astype(np.float32), places), (700, 700))


@pytest.mark.parametrize("counts", [(200_000, 150_000), (1, 300_000), (3_000, 40)])
def test_large_sums_equal_scipys(counts, run):
    x, y = (random_matrix(seed, count) for seed, count in enumerate(counts))
    a, b = (SparseTensor.from_scipy(matrix).pad_to(matrix.nnz + 5) for matrix in (x, y))
    assert_close(run(lambda a, b: a + b, a, b), SparseTensor.from_scipy(x + y))


def test_long_lists_merge_under_vmap_and_shard_map():
    matrices = [random_matrix(seed, 600) for seed in range(3)]
    shared, *others = (SparseTensor.from_scipy(matrix).pad_to(600) for matrix in matrices)
    mesh = jax.sharding.Mesh(jax.devices("cpu")[:2], ("x",))
    add = jax.shard_map(
        jax.vmap(lambda a: a + shared), mesh=mesh, in_specs=jax.P("x"), out_specs=jax.P("x")
    )
    totals = jax.device_get(jax.jit(add)(jax.tree.map(lambda *leaves: np.stack(leaves), *others)))
    for i, matrix in enumerate(matrices[1:]):
        total = jax.tree.map(lambda leaf, i=i: jnp.asarray(leaf[i]), totals)
        assert_close(total, SparseTensor.from_scipy(matrix + matrices[0]))


def test_a_sum_with_a_size_is_a_scan_carry():
    total, _ = jax.lax.scan(lambda a, _: (sparse.sparse_add(a, M, size=3), None), M, length=2)
    assert_close(total, M * 3)


def test_a_lost_entry_stays_flagged_in_later_results():
    @jax.jit
    def chain(a, b):
        total = sparse.sparse_add(a, b, size=3)
        window = sparse.sparse_slice(sparse.sparse_concat([total, a], 0), [2, 0], [2, 3])
        return window, sparse.sparse_reduce_sum(window)

    window, total = chain(M, SparseTensor([[1, 0]], [1.0], M.shape))
    assert window.nnz > window.capacity
    assert np.isnan(total)
    with pytest.raises(ValueError, match="has lost entries"):
        window.trim()


def test_a_threshold_keeps_nan_and_lone_entries(run):
    a = SparseTensor([[0], [1], [2]], [np.nan, 0.1, 1.0], [4])
    b = SparseTensor([[0], [2]], [1.0, -1.0], [4])
    total = run(lambda a, b: sparse.sparse_add(a, b, thresh=0.5), a, b)
    assert_close(total, SparseTensor([[0], [1]], [np.nan, 0.1], [4]))


def test_scalars(run):
    one, none = SparseTensor(np.zeros((1, 0), int), [2.0], ()), SparseTensor([], [], ()).pad_to(1)
    for a, b, expected in [(one, one, 4), (none, one, 2), (none, none, 0)]:
        total = run(lambda a, b: a + b, a, b)
        assert_canonical(total)
        assert (total.to_dense(), total.nnz) == (expected, min(expected, 1))


@pytest.mark.parametrize("op", [sparse.sparse_sparse_maximum, sparse.sparse_sparse_minimum])
def test_a_tie_sends_its_gradient_to_the_first_operand(op):
    gradients = jax.grad(lambda x, y: op(M.with_values(x), M.with_values(y)).values.sum(), (0, 1))
    assert [g.tolist() for g in gradients(M.values, M.values)] == [[1, 1, 1], [0, 0, 0]]


def test_the_gradient_op_takes_padded_indices():
    other = SparseTensor([[0, 2], [1, 0]], [1.0, 5.0], M.shape).pad_to(4)
    total = sparse.sparse_add(M, other, thresh=0.5, size=5)
    g = total.with_values(jnp.arange(1.0, 6)).values
    by_a, by_b = sparse.sparse_add_grad(g, M.indices, other.indices, total.indices)
    assert (by_a.tolist(), by_b.tolist()) == ([1, 0, 3], [0, 2, 0, 0])


@pytest.mark.parametrize("kept", [slice(None), slice(1, None), slice(None, None, -1)])
def test_the_gradient_of_a_large_sum_finds_each_entry(kept):
    a, b = np.arange(0, 200_000, 3), np.arange(0, 200_000, 5)
    total = np.union1d(a, b)[kept]
    rows = [np.stack(np.divmod(x, 1000), 1) for x in (a, b, total)]
    got = jax.jit(sparse.sparse_add_grad)(np.float32(total), *rows)
    assert_close(tuple(got), (np.float32(a), np.float32(b)), exact=True)
