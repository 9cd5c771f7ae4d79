import jax
import numpy as np
import pytest

import jaxops as ops
from jaxops.sparse import SparseTensor
from tests.support import assert_close, temporary_mib, tensorflow, to_tensorflow


def sequences(seed, *shape):
    rng = np.random.default_rng(seed)
    is_stored = rng.random(shape) < rng.choice([0, 0.2, 1], (*shape[:-1], 1))
    return SparseTensor.from_dense(rng.integers(1, 4, shape, np.int32) * is_stored)


def test_ragged_and_padded_sequences():
    hypothesis, truth = sequences(0, 5, 8, 70), sequences(1, 6, 7, 96)
    want = tensorflow().edit_distance(to_tensorflow(hypothesis), to_tensorflow(truth)).numpy()
    assert_close(jax.jit(ops.edit_distance)(hypothesis.pad_to(2800), truth.pad_to(4000)), want)


def test_a_tensor_without_entries_goes_with_any_dtype():
    ids, nothing = SparseTensor([[0, 0]], [7], (2, 1)), SparseTensor([], [], (2, 0))
    assert ops.edit_distance(ids, nothing).tolist() == [np.inf, 0]
    assert ops.edit_distance(nothing, sequences(0, 0, 3)).tolist() == [0, 0]


def test_lost_entries_give_nan():
    @jax.jit
    def distance(x):
        return ops.edit_distance(SparseTensor.from_dense(x, size=1), SparseTensor.from_dense(x))

    assert np.isnan(distance(np.int32([[1, 2]]))).all()


@pytest.mark.cpu_form
def test_memory_is_linear_in_the_capacity():
    a = SparseTensor([[0, 0]], [1], (1000, 10**6)).pad_to(100_000)
    assert temporary_mib(ops.edit_distance, a, a) < 8
