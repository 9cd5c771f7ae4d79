"""Kinks, singular points, exact quotients, and faults in traced values."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxops as ops
from tests.support import assert_close, call_tensorflow, tensorflow

NAN, INF = np.nan, np.inf


def gradients(function, *operands):
    def total(operands):
        return function(*operands).real.sum()

    return list(jax.jit(jax.grad(total))(operands))


@pytest.mark.parametrize(
    ("function", "tf_name", "operands"),
    [
        (ops.math.maximum, "maximum", [[1, NAN, 1, 2], [1, 1, NAN, 3]]),
        (ops.math.minimum, "minimum", [[1, NAN, 1, 2], [1, 1, NAN, 3]]),
        (ops.clip_by_value, "clip_by_value", [[0, 1, 2, 3, 1], [1] * 5, [2, 2, 2, 2, 1]]),
        (ops.math.abs, "abs", [[0, -2, INF]]),
        (ops.math.abs, "abs", [[0, 3 - 4j]]),
        (ops.math.acosh, "acosh", [[-2 + 1j, 2 - 1j]]),
        (ops.math.pow, "pow", [[0, 0, 0, -2, 2], [1, 2, 0.5, 2, 0]]),
        (ops.math.floormod, "floormod", [[49, -7, 6], [49, 2, -3]]),
        (ops.math.divide, "divide", [[1e-25], [1e-25]]),
        (ops.math.divide_no_nan, "divide_no_nan", [[1, NAN, 0, 3], [0, 0, 2, 2]]),
        (ops.math.multiply_no_nan, "multiply_no_nan", [[3, 0], [0, 2]]),
        (ops.math.xdivy, "xdivy", [[0, 0, 3], [0, 2, 2]]),
        (ops.math.xlogy, "xlogy", [[0, 3], [2, 2]]),
        (ops.math.expm1, "expm1", [[-20]]),
        (ops.math.softplus, "softplus", [[-INF, 0, 100, INF]]),
    ],
)
def test_gradients_at_awkward_points_are_tensorflows(function, tf_name, operands):
    tf = tensorflow()
    arrays = [np.array(x, np.complex64 if np.iscomplexobj(x) else np.float32) for x in operands]
    sources = [tf.constant(array) for array in arrays]
    with tf.GradientTape() as tape:
        tape.watch(sources)
        result = tf.math.real((getattr(tf.math, tf_name, None) or getattr(tf, tf_name))(*sources))
    want = [gradient.numpy().conj() for gradient in tape.gradient(result, sources)]
    assert_close(gradients(function, *arrays), want)


@pytest.mark.parametrize(
    ("function", "point"),
    [
        (ops.math.xlogy, (0.0, 0.0)),
        (ops.math.xlogy, (0.0, -1.0)),
        (ops.math.xdivy, (0.0, 0.0)),
        (ops.math.div_no_nan, (INF, 0.0)),
        (ops.mul_no_nan, (NAN, 0.0)),
        (ops.math.pow, (0.0, 0.0)),
        (ops.math.atan2, (0.0, 0.0)),
        (ops.math.angle, (0j,)),
    ],
)
def test_a_singular_point_has_zero_gradients_in_both_modes(function, point):
    assert not np.any(gradients(function, *point))
    assert jax.jvp(function, point, jax.tree.map(jnp.ones_like, point))[1] == 0


def test_a_constant_operand_does_not_spoil_forward_mode():
    assert jax.jvp(lambda x: ops.math.div(x, 2.0), (INF,), (1.0,))[1] == 0.5


@pytest.mark.parametrize("divide", [ops.math.div, ops.math.floor_div, ops.math.truncate_div])
@pytest.mark.parametrize("divisor", [41.0, 49.0])
def test_multiples_of_a_constant_divide_exactly(divide, divisor, run, x64):
    whole = np.arange(-20, 20, dtype=np.float64 if x64 else np.float32)
    np.testing.assert_array_equal(run(lambda x: divide(x, divisor), whole * divisor), whole)


@pytest.mark.parametrize(
    "divide",
    [ops.math.div, ops.math.floordiv, ops.math.truncatediv, ops.math.floormod, ops.math.mod],
)
def test_a_traced_integer_divisor_of_zero_gives_zero(divide):
    assert not jax.jit(divide)(np.int32([5, -5, 0]), np.int32(0)).any()


def test_a_traced_negative_integer_exponent_gives_zero():
    np.testing.assert_array_equal(jax.jit(ops.math.pow)(3, np.int32([-1, 2])), [0, 9])


@pytest.mark.parametrize("dtype", [np.float32, jnp.bfloat16])
def test_crossed_bounds_are_an_error_or_nan(dtype):
    t, low = np.zeros(3, dtype), np.array([NAN, -1, 2], dtype)
    with pytest.raises(ValueError, match="clip_value_min must not exceed clip_value_max, got 2"):
        ops.clip_by_value(t, low, 1)
    assert_close(jax.jit(ops.clip_by_value)(t, low, 1), np.array([NAN, 0, NAN], dtype))


def test_integers_far_apart_are_not_approximately_equal():
    close = ops.math.approximate_equal(np.int8([-128, 1, 5]), np.int8([127, 2, 3]), tolerance=1.5)
    np.testing.assert_array_equal(close, [False, True, False])


def test_the_parts_of_a_real_number():
    x = np.float32([-2, -0.0, 3])
    parts = [part(x) for part in (ops.math.real, ops.math.conj, ops.math.imag, ops.math.angle)]
    assert_close(parts, [x, x, np.zeros_like(x), np.float32([np.pi, 0, 0])])


def test_complex_sinh_keeps_its_digits_near_zero():
    z = np.complex64([1e-10 + 1e-10j])
    assert_close(ops.math.sinh(z), z)


def test_strings_and_numbers_do_not_add():
    with pytest.raises(TypeError, match="add: y must hold strings, got int"):
        ops.math.add("a", 1)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32", "uint32", "int64", "uint64"])
def test_floats_out_of_range_cast_as_in_tensorflow(dtype):
    x = np.float32([NAN, INF, -INF, 3e9, 1e19, 300.7, -1.5])
    with jax.enable_x64(True):
        got = ops.dtypes.cast(x, dtype)
    lowest = -(2**63) if dtype.endswith("64") else -(2**31)
    large = {"uint32": [3e9, lowest], "int64": [3e9, lowest], "uint64": [3e9, float(x[4])]}
    whole = [lowest] * 3 + large.get(dtype, [lowest] * 2) + [300, -1]
    assert_close(got, np.array([int(n) % 2**64 for n in whole], np.uint64).astype(dtype))


@pytest.mark.parametrize("x", [np.float32([3e9]), np.uint32([2**31])])
def test_a_cast_to_64_bits_never_wraps_at_32(x):
    with pytest.raises(ValueError, match="does not fit int32; int64 needs jax_enable_x64"):
        ops.dtypes.cast(x, np.int64)
    assert_close(ops.dtypes.cast(x // 2, np.int64), (x // 2).astype(np.int32))


@pytest.mark.parametrize(
    ("source", "target"),
    [("f4", jnp.bfloat16), ("f4", np.float16), ("f8", np.float32), ("c16", np.complex64)],
)
def test_truncating_casts(source, target):
    x = np.array([2 - 2**-12 - 2**-30, -(2 - 2**-30), 0.1, NAN, INF], source)
    arguments = dict(x=x, DstT=np.dtype(target), Truncate=True)
    with jax.enable_x64(True):
        assert_close(
            [ops.raw_ops.Cast(**arguments)], call_tensorflow("Cast", arguments), exact=True
        )
        (slope,) = gradients(lambda x: ops.dtypes.cast(x, target, truncate=True), x[:3])
    np.testing.assert_array_equal(slope, 1)
