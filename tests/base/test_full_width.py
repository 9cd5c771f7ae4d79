"""Concrete 64-bit operands, with JAX's 64-bit types off."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxops as ops


@pytest.mark.parametrize(
    "call",
    [
        lambda: ops.reduce_sum(np.int64([2**30] * 4)),
        lambda: ops.raw_ops.Sum(input=[np.int64(2**30)] * 4, axis=0),
        lambda: ops.bitwise.left_shift(np.int64([2]), np.int64(32)),
        lambda: ops.bitwise.invert(np.uint64([1])),
        lambda: ops.add(ops.multiply(np.int64(2**15), np.int64(2**15)), np.int64(2**30)),
        lambda: ops.cast(np.float64([3e9]), np.int64),
    ],
)
def test_a_result_that_does_not_fit_is_an_error(call, run):
    with pytest.raises(ValueError, match=r"the result holds \d+, which does not fit u?int32"):
        run(call)


def test_a_result_that_fits_needs_no_operand_to_fit():
    assert ops.math.floor_mod(np.int64([2**40 + 3]), 10) == (2**40 + 3) % 10
    assert ops.bitwise.right_shift(np.int64(2**40), 20).dtype == np.int32
    assert ops.math.population_count(np.int64(-1)) == 64
    assert ops.less(np.int64(2**40), np.int64(2**40 + 1))


def test_32_bit_operands_wrap_around_as_in_tensorflow():
    assert ops.reduce_sum(np.int32([2**30] * 4)) == 0


def test_a_traced_operand_makes_it_32_bit_arithmetic():
    assert jax.jit(lambda x: ops.add(x, np.int64(2)))(jnp.int32(1)) == 3


def test_cast_and_subtract_read_all_of_a_float64(run):
    assert run(lambda: ops.cast(np.float64([123456789]), np.int32)) == 123456789
    start = ops.timestamp()
    elapsed = run(lambda: ops.subtract(start + 1, start))
    assert (elapsed, elapsed.dtype) == (1, np.float32)


def test_other_ops_round_a_float64_first():
    assert ops.add(np.float64(2**30 + 1), np.float64(-(2**30))) == 0
