import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse

import jaxops as ops
from jaxops.sparse import (
    SparseTensor,
    sparse_segment_sum,
    sparse_softmax,
    sparse_tensor_dense_matmul,
)
from tests.sparse.examples import HUGE, M
from tests.support import assert_close, temporary_mib

pytestmark = pytest.mark.optimized

f32 = np.float32


def whole_numbers(*shape):
    """Their sums are exact, whatever the order."""
    return f32(np.random.default_rng(shape).integers(-3, 4, shape))


@pytest.mark.parametrize(
    ("a_shape", "b_shape"),
    [
        ((3, 4), (4,)),
        ((2, 3, 4), (4,)),
        ((2, 3, 4), (4, 5)),
        ((3, 4), (2, 4, 5)),
        ((2, 1, 3, 4), (6, 4, 5)),
        ((2, 6, 3, 4), (2, 1, 4, 1)),
        ((0, 3, 4), (4, 5)),
    ],
)
def test_products_broadcast_as_numpy_does(a_shape, b_shape):
    dense, b = (
        whole_numbers(*a_shape) * np.complex64(1 + 2j),
        whole_numbers(*b_shape) * np.complex64(1j),
    )
    a = SparseTensor.from_dense(dense, size=dense.size + 2)
    swapped = SparseTensor.from_dense(dense.mT.conj(), size=dense.size + 2)
    np.testing.assert_array_equal(a @ b, dense @ b)
    np.testing.assert_array_equal(sparse_tensor_dense_matmul(swapped, b, adjoint_a=True), dense @ b)
    left = b.mT if b.ndim > 1 else b
    np.testing.assert_array_equal(left @ swapped, left @ dense.mT.conj())


@pytest.fixture(scope="module", params=[300, 40_000], ids=["long rows", "short rows"])
def large(request):
    """A matrix with enough entries for the loops that a CPU runs, and an operand for it."""
    rng = np.random.default_rng(0)
    rows = (request.param * rng.random(30_001) ** 3).astype(int)
    entries = f32(rng.integers(1, 4, len(rows))), (rows, rng.integers(0, 2000, len(rows)))
    return scipy.sparse.csr_array(entries, (request.param, 2000)), whole_numbers(2000, 256)


@pytest.mark.parametrize("form", ["jit", "shard_map"])
def test_a_large_product_and_its_gradients(large, form):
    matrix, b = large
    a = SparseTensor.from_scipy(matrix).pad_to(matrix.nnz + 777)
    g = whole_numbers(matrix.shape[0], 256)

    def product(a, b):
        return a @ b

    if form == "shard_map":
        mesh, columns = jax.sharding.Mesh(jax.devices("cpu")[:2], ("x",)), jax.P(None, "x")
        product = jax.shard_map(product, mesh=mesh, in_specs=(jax.P(), columns), out_specs=columns)

    @jax.jit
    def both_passes(a, b, g):
        y, backward = jax.vjp(lambda values, b: product(a.with_values(values), b), a.values, b)
        return y, *backward(g)

    y, by_values, by_b = both_passes(a, b, g)
    rows, columns = np.asarray(a.trim().indices).T
    np.testing.assert_array_equal(y, matrix @ b)
    np.testing.assert_array_equal(by_b, matrix.T @ g)
    np.testing.assert_array_equal(by_values, np.pad((g[rows] * b[columns]).sum(1), (0, 777)))


def test_infinities_reach_only_the_rows_that_read_them(large):
    matrix, b = large
    b = b.copy()
    b[[0, -1]] = np.inf
    np.testing.assert_array_equal(SparseTensor.from_scipy(matrix).pad_to(40_000) @ b, matrix @ b)


def test_a_large_product_has_second_derivatives(large):
    matrix, b = large
    a = SparseTensor.from_scipy(matrix)
    gradient = jax.grad(lambda b: ((a @ b) ** 2).sum() / 2)
    expected = matrix.T @ (matrix @ b)
    np.testing.assert_array_equal(jax.jvp(gradient, (b,), (b,))[1], expected)


@pytest.mark.parametrize("count", [50, 20_000])
@pytest.mark.parametrize("ascending", [True, False])
def test_traced_segment_ids_may_be_unsorted_or_out_of_range(count, ascending):
    rng = np.random.default_rng(0)
    table, ids, segments = (
        whole_numbers(99, 256),
        rng.integers(0, 99, count),
        rng.integers(0, 11, count),
    )
    segments = np.sort(segments) if ascending else np.where(segments == 10, -1, segments)
    sums = jax.jit(
        lambda ids: sparse_segment_sum(table, ids, jnp.asarray(segments), num_segments=10)
    )
    expected = np.stack([table[ids[segments == segment]].sum(0) for segment in range(10)])
    np.testing.assert_array_equal(sums(ids), expected)
    for segment, bad in ((3, -1), (5, 99)):
        ids[np.argmax(segments == segment)], expected[segment] = bad, np.nan
    np.testing.assert_array_equal(sums(ids), expected)


def test_traced_segment_ids_need_num_segments():
    with pytest.raises(ValueError, match="call sparse_segment_sum with num_segments="):
        jax.jit(sparse_segment_sum)(np.ones((2, 2)), np.arange(2), np.arange(2))


def test_a_segment_sum_of_no_ids_has_a_zero_gradient(run):
    gradient = jax.grad(lambda table: sparse_segment_sum(table, [], [], num_segments=2).sum())
    assert run(gradient, np.ones((2, 2))).tolist() == [[0, 0]] * 2
    assert not ops.sparse.sparse_segment_mean_grad(np.ones((2, 2)), [], [], 3).any()


def test_16_bit_floats_are_summed_in_float32():
    ids = np.zeros(1000, int)
    assert sparse_segment_sum(np.ones((1, 2), jnp.bfloat16), ids, ids).tolist() == [[1000, 1000]]


def test_an_index_out_of_range_spoils_a_raw_product():
    product = jax.jit(
        lambda indices: ops.raw_ops.SparseTensorDenseMatMul(
            a_indices=indices, a_values=f32([1, 2, 3]), a_shape=[2, 2], b=np.ones((2, 2), f32)
        )
    )
    for stray in ([0, -1], [-1, 0]):
        assert np.isnan(product(np.array([[0, 0], [1, 0], stray]))).all()


def test_padding_stays_out_of_results_and_gradients_beside_infinities(run):
    b = f32([[np.inf, 1], [1, 1], [1, np.inf]])
    a = SparseTensor([[0, 1]], [2.0], (2, 3)).pad_to(4)
    for operand in (b, b[:, 0]):
        loss = jax.value_and_grad(lambda v, b: (a.with_values(v) @ b).sum(), argnums=(0, 1))
        assert all(
            np.isfinite(part).all() for part in jax.tree.leaves(run(loss, a.values, operand))
        )


def test_a_product_with_a_vector_works_in_conjugate_gradients():
    dense = f32([[4, 1, 0], [1, 3, 0], [0, 0, 2]])
    a, b = SparseTensor.from_dense(dense, size=8), f32([1, 2, 3])

    def solve(a, b):
        return jax.scipy.sparse.linalg.cg(lambda x: a @ x, b)[0]

    np.testing.assert_allclose(jax.jit(solve)(a, b), np.linalg.solve(dense, b), rtol=1e-5)
    np.testing.assert_allclose(jax.jacfwd(solve, 1)(a, b), np.linalg.inv(dense), atol=1e-5)


@pytest.mark.cpu_form
def test_products_hold_no_entries_by_width_array():
    def both_passes(indices, values, b):
        a = SparseTensor(indices, values, (10_000, 10_000), canonical=True)
        y, backward = jax.vjp(lambda values, b: a.with_values(values) @ b, values, b)
        return y, backward(y)

    shapes = [((10**6, 2), np.int32), ((10**6,), f32), ((10_000, 64), f32)]
    assert temporary_mib(both_passes, *(jax.ShapeDtypeStruct(*shape) for shape in shapes)) < 32


def test_softmax_of_unsorted_entries(run):
    def softmax(indices):
        return sparse_softmax(SparseTensor(indices, [5.0, 2, 1], (2, 2))).to_dense()

    got = run(softmax, np.array([[1, 0], [0, 1], [0, 0]]))
    np.testing.assert_allclose(got, [[0.269, 0.731], [1, 0]], atol=1e-3)


@pytest.mark.parametrize("shape", [(2, 3), HUGE])
def test_softmax_ignores_padding_even_under_a_logarithm(shape, run):
    a = SparseTensor(M.indices, M.values, shape)

    def gradient(a):
        return jax.grad(lambda v: jnp.log(sparse_softmax(a.with_values(v)).values).sum())(a.values)

    assert_close(run(sparse_softmax, a.pad_to(6)), sparse_softmax(a))
    assert_close(run(gradient, a.pad_to(6)), jnp.pad(gradient(a), (0, 3)))


def test_an_empty_row_is_a_positive_zero():
    assert not np.signbit(sparse_segment_sum([1.0, 2.0], [0], [1])).any()
