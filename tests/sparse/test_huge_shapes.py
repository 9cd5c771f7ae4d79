"""On a shape of 10**9 x 10**9, each op does what it does on a small one with the gaps closed."""

import jax
import numpy as np
import pytest
from hypothesis import given

from jaxops import sparse
from jaxops.sparse import SparseTensor
from tests.sparse.examples import HUGE, loose_entries
from tests.support import assert_canonical, temporary_mib

SMALL, GAP = (4, 4), 10**9 // 4


def as_ids(a):
    return a.astype(np.int32)


# Each takes two tensors, and the distance between neighbouring indices.
CASES = {
    "add": lambda a, b, _: a + b,
    "maximum": lambda a, b, _: sparse.sparse_sparse_maximum(a, b),
    "scale": lambda a, _, __: -a * 3 / 2,
    "sum": lambda a, _, __: sparse.sparse_reduce_sum_sparse(a, 0),
    "max": lambda a, _, __: sparse.sparse_reduce_max_sparse(a, 1, keep_dims=True),
    "total": lambda a, _, __: a * sparse.sparse_reduce_sum(a) * sparse.sparse_reduce_max(a),
    "concat": lambda a, b, _: sparse.sparse_concat([a, b], 1),
    "slice": lambda a, _, gap: sparse.sparse_slice(a, (gap, 2 * gap), (2 * gap, 9 * gap)),
    "split": lambda a, _, __: sparse.sparse_split(a, 2, 1)[1],
    "reshape": lambda a, _, gap: sparse.sparse_reshape(
        sparse.sparse_reshape(a, (8 * gap, -1)), a.shape
    ),
    "softmax": lambda a, _, __: sparse.sparse_softmax(a.T),
    "union": lambda a, b, _: sparse.sparse_to_sparse_set_operation(as_ids(a), as_ids(b), "union"),
    "cross": lambda a, b, _: sparse.sparse_cross(
        [as_ids(a), as_ids(b)], hashed_output=True, num_buckets=99, size=81
    ),
}
JITTED = {name: jax.jit(case, static_argnums=2) for name, case in CASES.items()}


@pytest.mark.parametrize("name", CASES)
@given(first=loose_entries([SMALL]), second=loose_entries([SMALL]))
def test_op(name, first, second):
    def operands(shape, gap):
        return [SparseTensor(i * gap, v, shape).pad_to(9) for i, v, _ in (first, second)]

    expected = CASES[name](*operands(SMALL, 1), 1).trim()
    gaps = [GAP, 1] if name in ("union", "cross") else GAP
    for function in (CASES[name], JITTED[name]):
        result = function(*operands(HUGE, GAP), GAP)
        assert_canonical(result)
        np.testing.assert_array_equal(result.trim().indices, np.asarray(expected.indices) * gaps)
        np.testing.assert_allclose(result.trim().values, expected.values, 1e-6)


@pytest.mark.cpu_form
@pytest.mark.parametrize("name", CASES)
def test_memory_does_not_depend_on_the_shape(name):
    a = SparseTensor([[0, 0]], [1.0], HUGE).pad_to(9)
    assert temporary_mib(lambda a, b: CASES[name](a, b, GAP), a, a) < 0.1


def test_a_shape_may_have_more_elements_than_64_bits_count(run):
    size = 10**7
    a = SparseTensor([[0, 1, 2]], [1.0], (size,) * 3)

    def values(a):
        results = [
            a * 2.0,
            a / np.float32([[[0.5]]]),
            a + a,
            sparse.sparse_dense_cwise_add(a, [1.0]),
            2 * sparse.sparse_softmax(a.T),
            sparse.sparse_reduce_sum_sparse(sparse.sparse_concat([a, a], 1), 1),
            sparse.sparse_reshape(2 * a, (size * 10, -1, size)),
            sparse.sparse_split(2 * a, 2)[0],
        ]
        return [*(b.values[0] for b in results), sparse.sparse_reduce_sum(2 * a)]

    assert np.array(run(values, a)).tolist() == [2] * 9
