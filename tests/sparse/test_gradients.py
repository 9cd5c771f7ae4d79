"""Gradients that TensorFlow lacks or gets wrong, and those beside padding and singular points."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxops import sparse
from jaxops.sparse import SparseTensor
from tests.sparse.examples import M
from tests.support import is_sparse

CASES = {
    "reduce max": (lambda a: sparse.sparse_reduce_max(a, 1), [1, 0, 1]),
    "sparse reduce max": (lambda a: sparse.sparse_reduce_max_sparse(a), [0, 0, 1]),
    "times a number": (lambda a: a * 3.0, [3, 3, 3]),
    "a number times": (lambda a: 3 * a, [3, 3, 3]),
    "over a number": (lambda a: -a / 4, [-0.25] * 3),
    "over zeros elsewhere": (lambda a: a / M.to_dense(), [1 / 3, -1, 1 / 4]),
    "concat": (lambda a: sparse.sparse_concat([a, a], 1), [2, 2, 2]),
    "split": (lambda a: sparse.sparse_split(a, 2, 1)[0], [1, 0, 1]),
    "reshape": (lambda a: sparse.sparse_reshape(a, [-1]), [1, 1, 1]),
    "retain": (lambda a: a.retain(a.values > 0), [1, 0, 1]),
    "fill": (lambda a: sparse.sparse_fill_empty_rows(a.T, np.inf).output, [1, 1, 1]),
}


@pytest.mark.parametrize("name", CASES)
def test_gradient_of_the_summed_result(name, run):
    function, expected = CASES[name]

    def total(values, a):
        result = function(a.with_values(values))
        return (result.values if is_sparse(result) else result).sum()

    a = M.pad_to(4)
    np.testing.assert_allclose(run(jax.grad(total), a.values, a), [*expected, 0], 1e-6)


def test_ties_of_a_maximum_share_its_gradient_equally():
    a = SparseTensor(np.arange(41)[:, None], np.float32(np.arange(41) % 3 == 0), [50])
    gradient = jax.grad(lambda values: sparse.sparse_reduce_max(a.with_values(values)))(a.values)
    np.testing.assert_allclose(gradient, np.asarray(a.values) / 14, 1e-6)


@pytest.mark.parametrize("combiner", ["mean", "sqrtn"])
def test_a_zero_total_weight_or_norm_gives_zeros_and_finite_gradients(combiner):
    ids = SparseTensor([[0, 0], [0, 1], [1, 0]], [1, 2, 0], (3, 2)).pad_to(4)
    weights = jnp.array([1.0, -1, 1, np.nan] if combiner == "mean" else [0.0, 0, 1, np.nan])

    def lookup(table, weights):
        return sparse.embedding_lookup_sparse(table, ids, weights, combiner=combiner, max_norm=5)

    result, backward = jax.vjp(lookup, jnp.array([[0.0], [10], [100]]), weights)
    assert not result.any()
    assert [g.ravel().tolist() for g in backward(jnp.ones((3, 1)))] == [[1, 0, 0], [0] * 4]
