import jax
import numpy as np
import pytest
from hypothesis import given, strategies as st

import jaxops as ops
from jaxops.quantization import dequantize, quantize, quantize_and_dequantize, requantize
from tests.support import assert_close, call_tensorflow, tensorflow

f32 = np.float32
TIES = f32([-2.5, -1.5, -0.5, 0.5, 1.5, 2.5])
MODES = ["MIN_COMBINED", "MIN_FIRST", "SCALED"]


def assert_tensorflows_bits(tf_op, **arguments):
    """Eagerly, and under `jit` with the ranges as constants for XLA to fold."""
    expected = call_tensorflow(tf_op, arguments, quantized=True)
    x = arguments.pop("input")

    def ours(x):
        return jax.tree.leaves(getattr(ops.raw_ops, tf_op)(input=x, **arguments))

    assert_close([ours(x), jax.jit(ours)(x)], [expected, expected], exact=True)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "uint16", "int32"])
def test_many_values_have_tensorflows_bits(dtype, mode):
    # TensorFlow wraps the top of an `int32` range around.
    x = np.minimum(
        np.random.default_rng(0).standard_normal(300_000, f32), 2.09 if dtype == "int32" else 9
    )
    shared = dict(min_range=f32(-2.1), max_range=f32(2.1), mode=mode)
    assert_tensorflows_bits("QuantizeV2", input=x, T=np.dtype(dtype), **shared)
    levels = np.asarray(quantize(x, dtype=dtype, **shared).output)
    assert_tensorflows_bits("Dequantize", input=levels, **shared)


@pytest.mark.parametrize("num_bits", [8, 16])
def test_a_round_trip_of_many_values_has_tensorflows_bits(num_bits):
    x = np.random.default_rng(0).standard_normal(300_000, f32)
    ends = dict(input_min=f32(-2.1), input_max=f32(1.9))
    assert_tensorflows_bits("QuantizeAndDequantizeV3", input=x, num_bits=num_bits, **ends)


def test_shrinking_has_tensorflows_bits_at_every_magnitude():
    rng = np.random.default_rng(0)
    for bits in np.repeat(np.arange(2, 32), 5):
        high = f32(10 ** rng.uniform(-2, 5))
        arguments = dict(
            input=rng.integers(-(2**bits), 2**bits, 2000).astype(np.int32),
            input_min=-high * f32(rng.choice([1, rng.random()])),
            input_max=high,
            out_type=np.dtype(np.uint8),
        )
        expected = call_tensorflow("QuantizeDownAndShrinkRange", arguments, quantized=True)
        assert_close(
            list(ops.raw_ops.QuantizeDownAndShrinkRange(**arguments)), expected, exact=True
        )


def test_each_op_has_its_own_rule_for_ties(run):
    def scaled(**options):
        return run(lambda x: quantize(x, -127, 127, np.int8, mode="SCALED", **options).output, TIES)

    assert scaled().tolist() == [-3, -2, -1, 1, 2, 3]
    assert scaled(round_mode="HALF_TO_EVEN").tolist() == [-2, -2, 0, 0, 2, 2]
    rounded = run(lambda x: quantize_and_dequantize(x, -128, 127, range_given=True), TIES)
    assert rounded.tolist() == [-2, -2, 0, 0, 2, 2]


def test_the_gradient_passes_when_the_range_is_measured(run):
    def total(x):
        return quantize_and_dequantize(x, 0, 0, 8, range_given=False).sum()

    assert run(jax.grad(total), f32([-1, 0.25, 3])).tolist() == [1, 1, 1]


def test_axis_minus_one_is_the_last_axis_except_in_raw_ops():
    x, low, high = f32([[1, 1]]), f32([0, 0]), f32([1, 5])
    levels = quantize(x, low, high, np.uint8, -1).output
    assert levels.tolist() == [[255, 51]]
    np.testing.assert_allclose(dequantize(levels, low, high, -1), x, rtol=1e-6)
    rounded = quantize_and_dequantize(x, low, high, 2, -1, range_given=True)
    np.testing.assert_allclose(rounded, [[1, 0]])
    raw = ops.raw_ops.QuantizeV2(input=x, min_range=0.0, max_range=5.0, T=np.uint8, axis=-1)
    assert raw.output.tolist() == [[51, 51]]


@pytest.mark.parametrize("mode", MODES)
def test_the_top_of_an_int32_range_does_not_wrap_around(mode):
    assert quantize([9.0], -1, 1, np.int32, mode=mode).output[0] >= 2**31 - 128


def test_requantizing_into_a_tiny_range_saturates():
    sums = np.int32([-(2**31), -1000, 1000, 2**31 - 1])
    for end in (1e-3, 1e-12):
        assert requantize(sums, -1e6, 1e6, -end, end, np.uint8).output.tolist() == [0, 0, 255, 255]
        assert requantize(sums, -1e6, 1e6, -end, end, np.int8).output.tolist() == [
            -128,
            -128,
            127,
            127,
        ]


def test_an_empty_tensor_covers_no_range():
    assert ops.quantization.requantization_range(np.int32([]), -1, 1) == (0, 0)


@given(st.floats(-50, 0, width=32), st.floats(0, 50, width=32), st.sampled_from(MODES))
def test_a_round_trip_is_within_one_step(low, high, mode):
    x = np.linspace(low, high, 101, dtype=f32)
    levels, used_low, used_high = quantize(x, low, high, np.int8, mode=mode)
    back = dequantize(levels, used_low, used_high, mode=mode)
    assert abs(back - x).max() <= (used_high - used_low) / 254


@pytest.mark.parametrize("op", ["QuantizeAndDequantizeV2", "QuantizeAndDequantizeV4"])
@pytest.mark.parametrize(
    "given",
    [
        dict(input_min=f32(-1), input_max=f32(1), range_given=True),
        dict(input_min=f32([-1, -1]), input_max=f32([1, 2]), axis=1),
    ],
)
def test_each_version_of_the_round_trip_has_its_gradient(op, given):
    tf, x = tensorflow(), f32([[-2, -1], [1, 3]])
    with tf.GradientTape() as tape:
        tape.watch(source := tf.constant(x))
        y = getattr(tf.raw_ops, op)(input=source, **given)
    got = jax.jit(jax.grad(lambda x: getattr(ops.raw_ops, op)(input=x, **given).sum()))(x)
    assert_close(got, tape.gradient(y, source).numpy())
