import jax
import numpy as np
import pytest

from jaxops.sparse import (
    sparse_accumulator_apply_gradient as apply_gradient,
    sparse_accumulator_take_gradient as take_gradient,
    sparse_conditional_accumulator,
)
from tests.support import tensorflow


@pytest.mark.parametrize("reduction_type", [pytest.param("MEAN", marks=pytest.mark.quick), "SUM"])
@pytest.mark.parametrize("shape", [(9, 2), (None, 2)])
def test_follows_tensorflow(reduction_type, shape):
    tf, rng = tensorflow(), np.random.default_rng(0)
    handle = sparse_conditional_accumulator(
        np.float32, shape, reduction_type=reduction_type, capacity=9
    )
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        theirs = tf.compat.v1.SparseConditionalAccumulator(
            tf.float32, shape, reduction_type=reduction_type
        )
        for _ in range(3):
            for step in range(3):
                rows, values = np.sort(rng.permutation(9)[:4]), rng.random((4, 2), np.float32)
                handle = apply_gradient(handle, step, rows, values)
                session.run(theirs.apply_grad(rows, values, local_step=step))
            assert handle.num_accumulated == session.run(theirs.num_accumulated())
            handle, *taken = take_gradient(handle, 1)
            for got, want in zip(taken, session.run(theirs.take_grad(1)), strict=True):
                np.testing.assert_allclose(got, want, 1e-6)


def test_is_a_scan_carry_and_counts_repeats_as_one_gradient():
    handle, _ = jax.lax.scan(
        lambda handle, gradient: (apply_gradient(handle, 0, *gradient), None),
        sparse_conditional_accumulator(np.float32, [10**9], capacity=3),
        (np.array([[8, 8], [10**8, 8]]), np.float32([[1, 2], [4, 5]])),
    )
    assert (
        repr(handle) == "SparseAccumulator(float32[1000000000], rows=2, capacity=3, failed=False)"
    )
    _, rows, values, _ = jax.jit(take_gradient)(handle, 2)
    assert (rows.tolist(), values.tolist()) == ([8, 10**8, -1], [4, 4, 0])


def test_a_traced_failure_leaves_the_contents_and_sticks():
    handle = apply_gradient(
        sparse_conditional_accumulator(np.float32, [5], capacity=2), 0, [3], [7.0]
    )
    too_early, rows, _, _ = jax.jit(take_gradient)(handle, 2)
    assert rows.tolist() == [-1, -1]
    refused = [
        jax.jit(apply_gradient)(handle, 0, np.array(rows), np.ones(2, np.float32))
        for rows in ([0, 1], [3, 5])
    ]
    for failed in (too_early, *refused):
        emptied, rows, values, _ = jax.jit(take_gradient)(failed, 1)
        assert (rows.tolist(), values.tolist(), emptied.failed) == ([3, -1], [7, 0], True)
