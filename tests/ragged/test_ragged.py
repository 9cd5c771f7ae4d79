"""Ragged tensors whose splits and values are not both concrete, and damaged ones."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxops import ragged, raw_ops

SPLITS, VALUES = np.int32([0, 2, 2, 3]), np.float32([1, 2, 3])


def test_concrete_splits_give_exact_sizes_beside_traced_values():
    def total(values):
        rows, splits = ragged.ragged_gather([[0, 1, 3], SPLITS], values, [1, 0, 1])
        dense = ragged.ragged_tensor_to_tensor(rows, splits)
        filled = raw_ops.RaggedFillEmptyRows(
            value_rowids=[0, 0, 2], values=values, nrows=3, default_value=0.0
        ).output_values
        assert (rows.shape, dense.shape, filled.shape) == ((4,), (3, 2, 2), (4,))
        return dense.sum() + filled.sum()

    assert jax.jit(jax.grad(total))(VALUES).tolist() == [2, 2, 3]


def test_traced_rows_are_gathered_and_padded_or_show_their_fault():
    @jax.jit
    def batch(splits, indices):
        (rows, gathered), _ = ragged.ragged_gather([splits], VALUES, indices, size=4)
        return ragged.ragged_tensor_to_tensor(rows, gathered, [2, 1])

    assert batch(SPLITS, np.int32([2, 1])).tolist() == [[3], [0]]
    assert np.isnan(batch(SPLITS, np.int32([0, 3]))[0])
    assert np.isnan(batch(np.int32([0, 2**30, 2, 3]), np.int32([2, 2]))).all()


def test_damaged_traced_partitions_give_nan():
    @jax.jit
    def results(splits, ids):
        types = ["FIRST_DIM_SIZE", "VALUE_ROWIDS"]
        return jnp.stack(
            [
                ragged.ragged_tensor_to_tensor(VALUES, [splits], [3, 2]),
                ragged.ragged_tensor_to_tensor(VALUES, [3, ids], [3, 2], row_partition_types=types),
                ragged.ragged_bincount(splits, [0, 1, 0], 2, VALUES),
            ]
        )

    assert results(SPLITS, np.int32([0, 0, 2])).tolist() == [[[1, 2], [0, 0], [3, 0]]] * 3
    assert np.isnan(results(np.int32([0, 2, 1, 3]), np.int32([0, 0, 3]))).all()


@pytest.mark.quick
def test_rows_that_are_cut_off_take_no_memory(x64):
    rows, types = 2**62 if x64 else 2**31 - 1, ["FIRST_DIM_SIZE", "VALUE_ROWIDS"]
    dense = ragged.ragged_tensor_to_tensor(
        VALUES, [rows, [0, 0, rows - 1]], [1, None], row_partition_types=types
    )
    assert dense.tolist() == [[1, 2]]


@pytest.mark.quick
@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda splits: ragged.ragged_tensor_to_tensor(VALUES, [splits]), "sizes in shape="),
        (lambda splits: ragged.ragged_tensor_to_sparse([splits], VALUES), "must be static"),
        (lambda x: ragged.ragged_gather([[0, 3], x], VALUES, [0], size=3), "one vector of splits"),
        (lambda x: ragged.ragged_tensor_to_tensor(["a"] * 3, [x], [3, 2]), "live on the host"),
    ],
)
def test_refused_under_a_trace(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        jax.eval_shape(call, SPLITS)


@pytest.mark.quick
def test_a_variant_keeps_its_own_values():
    values = VALUES.copy()
    variant = ragged.ragged_tensor_to_variant([SPLITS], values).item()
    values[:] = 0
    assert variant.values.tolist() == [1, 2, 3]
    assert not variant.values.flags.writeable
