import copy
import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, strategies as st
from jax.experimental import checkify
from jax.experimental.sparse import BCOO

import jaxops as ops
from jaxops.sparse import SparseTensor
from tests.sparse.examples import HUGE, M, loose_entries, summed_densely
from tests.support import assert_canonical, assert_close


@given(loose_entries(), st.booleans())
def test_any_entries_become_canonical(entries, traced):
    indices, values, shape = entries

    def build(indices, values):
        return SparseTensor.from_coo(indices, values, shape, return_positions=True)

    a, positions = (jax.jit(build) if traced else build)(indices, values)
    assert_canonical(a)
    assert a.capacity == (len(values) if traced else a.nnz)
    np.testing.assert_array_equal(a.to_dense(), summed_densely(*entries))
    np.testing.assert_array_equal(np.asarray(a.indices)[np.asarray(positions)], indices)


@pytest.mark.parametrize("shape", [(7, 5), (3000, 70_000), (3, 2**20, 11), HUGE, (2**31 - 1,) * 3])
def test_many_entries_sort_alike_on_host_and_device(shape, x64):
    rng = np.random.default_rng(0)
    indices = rng.integers(0, shape, (40_001, len(shape)))
    indices[::7] = indices[1::7]
    values = rng.integers(-9, 9, len(indices))
    unique, inverse = np.unique(indices, axis=0, return_inverse=True)

    def build(indices, values):
        return SparseTensor(indices, values, shape)

    for a in (build(indices, values), jax.jit(build)(indices, values).trim()):
        assert a.indices.dtype == (np.int64 if x64 else np.int32)
        np.testing.assert_array_equal(a.indices, unique)
        np.testing.assert_array_equal(a.values, np.bincount(inverse.ravel(), values))


def test_repeats_are_summed_for_every_op(run):
    a = run(lambda i, v: SparseTensor(i, v, (1, 2)), np.array([[0, 1], [0, 1]]), np.float32([4, 6]))
    assert a.to_dense().tolist() == [[0, 10]]
    assert (a @ np.ones(2, np.float32)).tolist() == [10]
    assert ops.sparse.sparse_softmax(a).to_dense().tolist() == [[0, 1]]


def test_raw_reorder_keeps_repeats_in_their_order(run):
    def reorder(indices, values):
        return ops.raw_ops.SparseReorder(
            input_indices=indices, input_values=values, input_shape=[3]
        )

    indices, values = run(reorder, np.array([[2], [0], [2]]), np.array([1, 2, 3]))
    assert (indices.tolist(), values.tolist()) == ([[0], [2], [2]], [2, 1, 3])


def test_empty_lists_make_an_empty_tensor(run):
    a = SparseTensor([], [], [2, 3])
    assert (a.nnz, a.capacity, a.dtype) == (0, 0, np.float32)
    assert run(lambda a: a.T.to_dense(), a).tolist() == [[0, 0]] * 3
    assert (
        run(lambda a: ops.sparse.sparse_softmax(a) @ jnp.ones((3, 2)), a).tolist() == [[0, 0]] * 2
    )


def test_rank_zero(run):
    a = run(lambda i, v: SparseTensor(i, v, ()), np.zeros((2, 0), int), np.float32([1, 2]))
    assert (a.nnz, a.to_dense(), a.with_values(jnp.ones(a.capacity)).to_dense()) == (1, 3, 1)
    assert run(SparseTensor.from_dense, np.float32(0)).nnz == 0


@pytest.mark.parametrize("index", [[0, 3], [-1, 0], [2, 3]])
def test_an_index_out_of_range_is_an_error_or_is_flagged(index):
    def build(indices):
        return SparseTensor(indices, [1.0, 2.0], (2, 3))

    indices = np.array([index, [1, 1]])
    with pytest.raises(ValueError, match=r"SparseTensor: index .* out of range"):
        build(indices)
    with ops.checks():
        assert "out of range" in checkify.checkify(jax.jit(build))(indices)[0].get()
    a = jax.jit(build)(indices)
    assert a.indices.tolist() == [[1, 1], [2, 3]]
    for derived in jax.jit(lambda a: (a, a.T, a.pad_to(9)))(a):
        assert derived.nnz > derived.capacity
    with pytest.raises(ValueError, match="has lost entries"):
        a.trim()


def test_a_constant_pattern_is_checked_under_jit():
    with pytest.raises(ValueError, match="index 5 is out of range"):
        jax.jit(lambda values: SparseTensor([[5]], values, [2]))(jnp.ones(1))


def test_a_size_beyond_32_bits_needs_64_bit_types():
    with pytest.raises(ValueError, match="does not fit int32"):
        SparseTensor([[0]], [1], [2**31])
    with jax.enable_x64(True):
        assert SparseTensor([[2**40]], [1], [2**41]).indices.tolist() == [[2**40]]


@pytest.mark.parametrize("canonical", [False, True])
def test_padding_can_be_passed_back_in(canonical, run):
    padded = M.pad_to(5)
    a = run(
        lambda i, v: SparseTensor(i, v, M.shape, canonical=canonical), padded.indices, padded.values
    )
    assert_close(a, M)


def test_with_values_zeroes_padding_and_differentiates(run):
    padded = M.pad_to(5)
    assert run(SparseTensor.with_values, padded, np.full(5, np.inf)).values[3:].tolist() == [0, 0]
    gradient = jax.grad(lambda values, a: (a.with_values(values) @ jnp.arange(3.0)).sum())
    assert run(gradient, jnp.ones(5), padded).tolist() == [0, 2, 1, 0, 0]
    with pytest.raises(ValueError, match=r"with_values: values must have shape \(5,\)"):
        padded.with_values([1.0])


def test_tensors_of_one_capacity_share_a_compilation():
    traces = []
    product = jax.jit(lambda a: traces.append(a) or a @ jnp.ones(3))
    other = SparseTensor([[1, 2]], [7.0], (2, 3))
    assert [product(a.pad_to(4)).tolist() for a in (M, other)] == [[2, 4], [0, 7]]
    assert len(traces) == 1
    with pytest.raises(ValueError, match="pad_to: the result has 3 entries, more than size=2"):
        M.pad_to(2)


def test_from_dense_never_drops_an_entry_quietly():
    x = M.to_dense()
    assert_close(SparseTensor.from_dense(x), M)
    assert jax.jit(SparseTensor.from_dense)(x).capacity == 6
    assert_close(jax.jit(lambda x: SparseTensor.from_dense(x, size=4))(x), M)
    with pytest.raises(ValueError, match="from_dense: the result has 3 entries, more than size=2"):
        SparseTensor.from_dense(x, size=2)
    cut = jax.jit(lambda x: SparseTensor.from_dense(x, size=2))(x)
    assert cut.nnz == 3
    assert np.isnan(cut.values).all()


def test_from_dense_differentiates(run):
    gradient = run(jax.grad(lambda x: SparseTensor.from_dense(x).values.sum()), M.to_dense())
    assert gradient.tolist() == [[1, 0, 1], [0, 1, 0]]


@pytest.mark.parametrize("layout", ["coo_matrix", "csr_array", "csc_array", "lil_array"])
def test_scipy_round_trip(layout):
    a = SparseTensor.from_scipy(getattr(scipy.sparse, layout)(np.asarray(M.to_dense())))
    assert_close(a, M)
    np.testing.assert_array_equal(a.pad_to(9).to_scipy().toarray(), M.to_dense())


@pytest.mark.parametrize("layout", [{}, dict(n_batch=1), dict(n_dense=1), dict(nse=7)])
def test_bcoo_round_trip(layout, run):
    with jax.numpy_dtype_promotion("standard"), jax.numpy_rank_promotion("allow"):
        a = run(SparseTensor.from_bcoo, BCOO.fromdense(M.to_dense(), **layout))
        assert_canonical(a)
        np.testing.assert_array_equal(run(SparseTensor.to_bcoo, a).todense(), M.to_dense())


@given(loose_entries(), st.randoms(use_true_random=False), st.booleans())
def test_transpose(entries, random, traced):
    a = SparseTensor(*entries).pad_to(12)
    axes = random.sample(range(a.ndim), a.ndim)
    result = jax.jit(lambda a: a.transpose(axes))(a) if traced else a.transpose(axes)
    assert_canonical(result)
    assert result.capacity == a.capacity
    np.testing.assert_array_equal(result.to_dense(), summed_densely(*entries).transpose(axes))


def test_it_is_an_immutable_value():
    assert repr(M.pad_to(4)) == "SparseTensor(float32[2, 3], nnz=3, capacity=4)"
    assert "ShapeDtypeStruct" in repr(jax.eval_shape(lambda: M))
    assert_close([pickle.loads(pickle.dumps(M)), copy.deepcopy(M)], [M, M])
    assert M.astype(np.int8).values.dtype == np.int8
    with pytest.raises(AttributeError, match="immutable"):
        M.values = M.values
    with pytest.raises(TypeError, match="to_dense"):
        ops.math.add(M, 1)


def test_a_traced_repeat_in_sparse_to_dense_gives_nan_or_the_last_value():
    def dense(validate):
        function = jax.jit(
            lambda i: ops.sparse.sparse_to_dense(i, [3], [1.0, 2, 3, 4], validate_indices=validate)
        )
        return function(np.array([0, 0, 1, -1]))

    np.testing.assert_array_equal(dense(True), [np.nan, 3, 0])
    np.testing.assert_array_equal(dense(False), [2, 3, 0])
