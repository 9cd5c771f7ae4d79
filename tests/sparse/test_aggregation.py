"""Planned products and `aggregate`, against the plain product and dense JAX."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from jax.scipy.sparse import linalg

from jaxops import sparse
from jaxops.sparse import SparseTensor
from tests.devices.meshes import row_sharding
from tests.sparse.examples import M, loose_entries
from tests.support import assert_close, temporary_mib
from tests.table.entry import Data


def skewed(rows=60, columns=50, dtype=np.float32):
    """Empty, short and long rows of small whole values, with padding."""
    d = Data(0)
    is_stored = (
        d.uniform(0, 1, rows, columns) < np.resize([0.1, 0.1, 0.1, 0.1, 0, 0.9], rows)[:, None]
    )
    a = SparseTensor(
        np.argwhere(is_stored), d.integers(-2, 3, is_stored.sum(), dtype=dtype), is_stored.shape
    )
    return a.pad_to(a.capacity + 3)


def densely(a, x, reduce):
    is_stored = a.with_values(a.mask).to_dense()[..., None]
    terms, counts = a.to_dense()[..., None] * x[None], is_stored.sum(1)
    if reduce in ("sum", "mean"):
        return terms.sum(1) / (jnp.maximum(counts, 1).astype(x.dtype) if reduce == "mean" else 1)
    limit = np.inf if reduce == "min" else -np.inf
    return jnp.where(counts > 0, getattr(jnp, reduce)(terms, 1, initial=limit, where=is_stored), 0)


@functools.partial(jax.jit, static_argnums=(0, 1))
def derivatives(function, reduce, a, x):
    def of_values(values, x):
        return function(a.with_values(values), x, reduce=reduce)

    result, pullback = jax.vjp(of_values, a.values, x)
    return result, pullback(result + 1), jax.jvp(of_values, (a.values, x), (a.values + 1, x * x))[1]


@pytest.mark.parametrize("reduce", ["sum", "mean", "max", "min"])
@given(loose_entries([(3, 4), (3, 4), (0, 3), (2, 0)]))
def test_aggregate_equals_the_dense_reduction_where_ties_abound(reduce, entries):
    a = SparseTensor(*entries).pad_to(9)
    x = Data(0).integers(-1, 2, a.shape[1], 2, dtype=np.float32)
    want = derivatives(densely, reduce, a, x)
    assert_close(derivatives(sparse.aggregate, reduce, a, x), want, error_growth=4)


@pytest.mark.optimized
@pytest.mark.parametrize("reduce", ["mean", "max"])
@pytest.mark.parametrize("prepare", [sparse.plan, SparseTensor.conj], ids=["planned", "in chunks"])
def test_long_rows_and_wide_features(prepare, reduce):
    a, x = skewed(), Data(1).integers(-3, 4, 50, 700, dtype=np.float32)
    want = derivatives(densely, reduce, a, x)
    assert_close(derivatives(sparse.aggregate, reduce, prepare(a), x), want, error_growth=8)


def test_a_sharded_matrix_and_a_sharded_table():
    a, sharding, x = skewed(8, 8), row_sharding(), Data(1).normal(8, 2)
    for reduce in ("mean", "max"):
        assert_close(
            sparse.aggregate(sharding.partition(a), x, reduce=reduce), densely(a, x, reduce)
        )
    ids, weights = a.with_values(a.indices[:, 1]), a.values
    for options in ({}, {"sharding": sharding}):
        bags = sparse.embedding_lookup_sparse(x, ids, weights, combiner="max", **options)
        assert_close(bags, densely(a, x, "max"))


@pytest.mark.cpu_form
def test_the_terms_of_a_maximum_are_never_all_in_memory():
    a = SparseTensor.from_dense(np.ones((512, 512), np.float32))
    gradients = sparse.grad(lambda a, x: sparse.aggregate(a, x, reduce="max").var(), (0, 1))
    assert temporary_mib(gradients, a, np.ones((512, 256), np.float32)) < 32  # They take 256.


@pytest.mark.optimized
@pytest.mark.parametrize("dtype", [np.float32, np.int32, np.complex64, jnp.bfloat16])
def test_planned_products_are_the_plain_ones_exactly(dtype):
    a, d = skewed(dtype=dtype), Data(1)
    x, y = (d.integers(-3, 4, *shape, dtype=dtype) for shape in [(2, 50, 3), (3, 60)])

    @jax.jit
    def products(a):
        return a @ x, a @ x[0, :, 0], y @ a, y[0] @ a, a.T @ y.T

    assert_close(products(sparse.plan(a)), products(a), exact=True)
    assert_close(sparse.plan(a).T.T.values, a.values, exact=True)


@pytest.mark.parametrize("shape", [(0, 3), (3, 0), (3, 3), (500, 2)])
def test_a_plan_with_few_entries_or_none(shape):
    a = SparseTensor.from_dense(np.eye(*shape, -2, dtype="f") * (shape != (3, 3))).pad_to(3)
    x = Data(0).normal(shape[1], 2)
    want = derivatives(sparse.aggregate, "sum", a, x)
    assert_close(derivatives(sparse.aggregate, "sum", sparse.plan(a), x), want)


@pytest.mark.optimized
def test_padding_in_a_plan_spoils_no_infinity():
    a, x = skewed(), np.ones((50, 4), np.float32)
    x[0], x[3, :2], x[5, 0] = np.inf, -np.inf, np.nan
    for dense in (x, x[:, 2]):
        want = a @ dense
        assert np.isinf(want).any()
        np.testing.assert_array_equal(sparse.plan(a) @ dense, want)


def test_heads_are_a_vmap_over_the_values_of_a_plan_that_can_be_exported():
    a, d = skewed(), Data(1)
    heads, x = d.normal(2, a.capacity), d.normal(50, 3)

    @jax.jit
    def gradients(a):
        def loss(heads, x):
            return jnp.sin(jax.vmap(lambda values: a.with_values(values) @ x)(heads)).sum()

        return jax.grad(loss, (0, 1))(heads, x)

    m = sparse.plan(a)
    restored = jax.export.deserialize(jax.export.export(gradients)(m).serialize())
    assert_close(restored.call(m), gradients(a), error_growth=8)


@pytest.mark.parametrize("prepare", [sparse.plan, SparseTensor.conj], ids=["planned", "plain"])
def test_solvers_jacobians_and_transposes_of_a_product(prepare):
    dense = sparse.diags([-1.0, 4.0, -1.0], [-1, 0, 1], shape=(6, 6))
    a, dense, b = prepare(dense), dense.to_dense(), Data(0).normal(6, 2)

    def everything(values, times):
        product = functools.partial(times, values)
        solved = [solve(product, b)[0] for solve in (linalg.cg, linalg.gmres, linalg.bicgstab)]
        return (
            solved,
            jax.grad(lambda v: linalg.gmres(functools.partial(times, v), b)[0].sum())(values),
            jax.jacfwd(times, (0, 1))(values, b),
            jax.linearize(product, b)[1](b),
            jax.linear_transpose(product, b)(b),
            jax.linear_transpose(lambda v: times(v, b), values)(b),
            jax.hessian(lambda v: (times(v, b) ** 2).sum())(values),
        )

    compiled = jax.jit(everything, static_argnums=1)
    got = compiled(a.values, lambda v, x: a.with_values(v) @ x)
    want = compiled(a.values, lambda v, x: jnp.zeros_like(dense).at[*a.indices.T].add(v) @ x)
    assert_close(got, want, error_growth=20)  # The solvers stop at 1e-5.


@pytest.mark.quick
@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: jax.jit(sparse.plan)(M), "plan: the pattern of a must be"),
        (lambda: sparse.plan(M[0]), "a must be a matrix"),
        (lambda: sparse.plan(M) @ np.ones(2, "f"), r"cannot multiply shapes \(2, 3\) and \(2,\)"),
        (lambda: sparse.plan(M) @ np.ones(3, "i"), "one dtype"),
        (lambda: sparse.plan(M) @ M.T, "x must be dense"),
        (lambda: sparse.plan(M).with_values([1.0]), r"values must have shape \(3,\)"),
    ],
)
def test_refusals_of_a_plan(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
