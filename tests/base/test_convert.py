import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxops as ops


@pytest.mark.parametrize("dtype", [np.int8, np.uint32, jnp.bfloat16, np.complex64])
def test_python_numbers_take_their_neighbours_dtype(dtype, run):
    assert run(ops.math.add, np.ones(2, dtype), 3).dtype == dtype
    assert ops.math.add([1, 2], np.ones(2, dtype)).dtype == dtype


def test_python_numbers_alone_take_jaxs_default_dtype(x64):
    assert ops.math.add(1, 2).dtype == (np.int64 if x64 else np.int32)
    assert ops.math.add([1], 2.5).dtype == (np.float64 if x64 else np.float32)


def test_a_float_never_becomes_an_integer(run):
    with pytest.raises(TypeError, match="add: expected operands of one dtype"):
        run(ops.math.add, np.int32([1]), 0.5)


@pytest.mark.parametrize("large", [2**31, np.array([-(2**40)]), [1, 2**35]])
def test_64_bit_values_never_wrap_around(large):
    with pytest.raises(ValueError, match="does not fit int32; 64-bit values need jax_enable_x64"):
        ops.math.add(large, 0)
    with jax.enable_x64(True):
        np.testing.assert_array_equal(ops.math.add(large, 0), large)


def test_a_python_number_must_fit_a_narrow_neighbour():
    with pytest.raises(ValueError, match="y holds 300, which does not fit uint8"):
        ops.math.add(np.uint8([1]), 300)


def test_lists_may_hold_tracers():
    np.testing.assert_array_equal(jax.jit(lambda x: ops.math.add([x, 1.0], 1))(2.0), [3, 2])


@pytest.mark.parametrize(
    ("value", "message"), [(None, "got NoneType"), ([[1], [2, 3]], "x must be a rectangular array")]
)
def test_what_is_no_array_is_refused(value, message):
    with pytest.raises((TypeError, ValueError), match=f"add: .*{message}"):
        ops.math.add(value, 1)


def test_a_traced_size_is_refused():
    with pytest.raises(TypeError, match="where: size must be static"):
        jax.jit(lambda size: ops.where([1], size=size))(1)
