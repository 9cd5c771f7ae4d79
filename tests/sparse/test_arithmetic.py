"""Sparse products, the builders and the methods, against SciPy and dense JAX."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, strategies as st
from numpy.testing import assert_array_equal

import jaxops as ops
from jaxops import sparse
from jaxops.sparse import SparseTensor
from tests.sparse.examples import HUGE, M, loose_entries, summed_densely
from tests.support import assert_canonical, assert_close, temporary_mib

# Each takes two tensors of one shape, and has the same text for dense arrays.
EXPRESSIONS = {
    "@": lambda a, b: a @ b.T,
    "*": lambda a, b: a * b,
    "**": lambda a, b: a**2 + abs(b).conj() ** 3,
    "sum": lambda a, b: sum([a, b]).sum(0) + a.sum(),
    "diagonal": lambda a, b: jnp.concatenate([a.diagonal(), b.diagonal(2), a.diagonal(-1)]),
}


def dense_of(result):
    return result.to_dense() if isinstance(result, SparseTensor) else result


def with_gradients(function, a, b):
    def loss(a, b):
        result = function(a, b)
        return jnp.sin(dense_of(result)).sum(), result

    return sparse.grad(loss, (0, 1), has_aux=True)(a, b)


compiled = jax.jit(with_gradients, static_argnums=0)


@pytest.mark.parametrize("name", EXPRESSIONS)
@given(data=st.data(), shape=st.sampled_from([(3, 4), (3, 4), (0, 3), (2, 0)]))
def test_values_and_gradients_equal_the_dense_ones(name, data, shape):
    entries = [data.draw(loose_entries([shape])) for _ in range(2)]
    tensors = [SparseTensor(*each).pad_to(9) for each in entries]
    slopes, want = compiled(EXPRESSIONS[name], *(summed_densely(*each) for each in entries))
    gradients, traced = compiled(EXPRESSIONS[name], *tensors)
    for result in (traced, EXPRESSIONS[name](*tensors)):
        if isinstance(result, SparseTensor):
            assert_canonical(result)
        assert_array_equal(dense_of(result), want)
    for a, gradient, slope in zip(tensors, gradients, slopes, strict=True):
        stored = tuple(np.asarray(a.indices)[np.asarray(a.mask)].T)
        assert_array_equal(gradient.indices, a.indices)
        np.testing.assert_allclose(gradient.trim().values, np.asarray(slope)[stored], 1e-5, 1e-5)


def test_a_batch_of_patterns_under_vmap():
    tensors = [M.pad_to(4), M[::-1].retain([True, False, True]).pad_to(4)]
    batch = jax.tree.map(lambda *leaves: jnp.stack(leaves), *tensors)
    assert batch.mask.sum(1).tolist() == [3, 2]

    def everything(a):
        return (sparse.matmul(a, a.T, size=6) * (a @ abs(a).T)).map_values(jnp.log).to_dense()

    assert_close(jax.jit(jax.vmap(everything))(batch), np.stack(list(map(everything, tensors))))


@pytest.mark.cpu_form
def test_the_square_of_a_graph_is_scipys_and_needs_little_memory():
    graph = scipy.sparse.random_array((2708, 2708), density=0.0024, rng=0, dtype=np.float32).tocsr()
    a, want = SparseTensor.from_scipy(graph), SparseTensor.from_scipy(graph @ graph)
    products = int(np.diff(graph.indptr)[graph.indices].sum())

    def square(a):
        return sparse.matmul(a, a, size=products)

    assert_close(a @ a, want)
    assert_close(jax.jit(square)(a), want)
    assert temporary_mib(square, a) < 32
    with pytest.raises(ValueError, match=r"call sparse\.matmul with size="):
        jax.jit(lambda a: a @ a)(a)
    scaling = sparse.eye(2708)
    assert jax.eval_shape(lambda a: scaling @ a @ scaling, a).capacity == a.capacity


@pytest.mark.optimized
def test_too_little_room_for_the_scalar_products_is_loud():
    def total(a):
        result = sparse.matmul(a, a.T, size=2)
        return result.sum(), result

    assert total(M)[1].nnz == 2
    (value, result), gradient = jax.jit(sparse.value_and_grad(total, has_aux=True))(M)
    assert np.isnan([value, *gradient.values]).all()
    with pytest.raises(ValueError, match="nnz 3 exceeds capacity 2"):
        result.to_dense()


def test_products_of_huge_matrices(run):
    a = SparseTensor([[5, 10**9 - 1], [10**9 - 1, 7]], [2.0, 3.0], HUGE)
    assert_close(run(lambda a: (a * a) @ a, a), SparseTensor([[5, 7]], [12.0], HUGE))


@pytest.mark.parametrize(
    "call",
    [lambda a: a @ a.T, lambda a: a * a, lambda a: a**2, lambda a: sparse.plan(a) @ a.values],
)
def test_integers_that_would_wrap_around_are_refused(call):
    with pytest.raises(ValueError, match="does not fit int32"):
        call(M.with_values([2**20, 1, 1]))


def test_an_infinity_meets_only_entries(run):
    a, b = SparseTensor([[0], [1]], [np.inf, 2], [3]), SparseTensor([[1], [2]], [3, np.nan], [3])
    assert run(lambda a, b: a.pad_to(4) * b, a, b).to_dense().tolist() == [0, 6, 0]


def test_map_values_never_sees_padding(run):
    def loss(a, power):
        return a.map_values(lambda v: jnp.log(v) / v**power).sum()

    a = abs(M)
    want = sparse.value_and_grad(loss, (0, 1))(a, 2.0)
    assert_close(run(sparse.value_and_grad(loss, (0, 1)), a.pad_to(6), 2.0), want)
    assert run(sparse.grad(loss, 1), SparseTensor([], [], [2]).pad_to(2), 2.0) == 0


def test_the_builders_agree_with_scipy():
    parts = [np.float32([1, 2, 3]), 7.0, np.float32([4, 5])]
    want = scipy.sparse.diags_array(parts, offsets=[1, 0, -1], shape=(3, 4), dtype=np.float32)
    assert_close(sparse.diags(parts, [1, 0, -1], shape=(3, 4)), SparseTensor.from_scipy(want))
    want = scipy.sparse.block_diag([M.to_scipy(), scipy.sparse.eye_array(2, dtype="f")])
    assert_close(sparse.block_diag([M.pad_to(5), sparse.eye(2)]), SparseTensor.from_scipy(want))
    assert sparse.eye(3, dtype=bool).sum() == 3


@pytest.mark.parametrize("shape", [(3, 4), (2, 3, 2), (40, 2, 50)])
def test_softmax_along_any_axis(shape):
    d = np.random.default_rng(0)
    a = SparseTensor(d.integers(0, shape, (9, len(shape))), d.normal(size=9), shape).pad_to(10)
    is_stored = a.with_values(a.mask).to_dense()

    def densely(a, axis):
        return jax.nn.softmax(a.to_dense(), axis, where=is_stored)

    def each_axis(softmax):
        axes = range(a.ndim - 1)
        return [with_gradients(lambda a, _, i=i: dense_of(softmax(a, i)), a, a) for i in axes]

    assert_close(
        *(jax.jit(lambda f=f: each_axis(f))() for f in (sparse.sparse_softmax, densely)),
        error_growth=4,
    )


def test_grad_takes_any_pytree_and_keywords():
    def loss(scale, params, *, shift):
        return (params["a"] * scale).sum() + (params["plan"] @ params["x"]).sum() + shift

    params = {"a": M.pad_to(4), "plan": sparse.plan(M), "x": jnp.arange(3.0)}
    gradients = sparse.grad(loss, -1)(2.0, params, shift=1.0)
    assert gradients["a"].values.tolist() == [2, 2, 2, 0]
    assert gradients["plan"].values.tolist() == [0, 2, 1]
    assert gradients["x"].tolist() == [3, 4, -1]


@pytest.mark.quick
def test_what_surprised_users_is_explained():
    padded = M.pad_to(4)
    with pytest.raises(ValueError, match=r"a\.trim\(\).*a\.mask"):
        ops.math.unsorted_segment_sum(padded.values, padded.indices[:, 0], 2)
    with pytest.raises(TypeError, match="with @"):
        sparse.sparse_matmul(M, np.ones((3, 2), "f"))
    for compare in (lambda: M == M, lambda: M != 0, lambda: np.ones((2, 3)) == M):
        with pytest.raises(TypeError, match="compare the results of to_dense"):
            compare()
    with pytest.raises(ValueError, match="p must not be 0"):
        M**0
    assert [bool(M[0, 0]), bool(M[0, 1])] == [True, False]
    assert M not in [None, "M"]
    assert len({M, M, padded}) == 2
    cotangent = jax.grad(lambda a: a.sum(), allow_int=True)(M)
    assert repr(cotangent) == "SparseTensor(cotangent float32[2, 3], capacity=3)"
    decoded = ops.nn.ctc_greedy_decoder(np.eye(3, dtype="f")[:, None], [3]).decoded
    with pytest.raises(TypeError, match="not a list"):
        decoded[0]
    assert decoded[0, :].to_dense().tolist() == [0, 1]
