"""Quantized sums, products and joins, held to TensorFlow's integers over many ranges."""

import jax
import numpy as np
import pytest

import jaxops as ops
from tests.support import assert_close, call_tensorflow

TRIALS = 200


def some_range(rng):
    """Symmetric and whole-numbered ranges put levels on ties. Some ranges do not hold 0."""
    low, high = np.sort(rng.normal(size=2) * 10 ** rng.uniform(-3, 3))
    whole = rng.integers(1, 300, 2)
    choices = [(low, high), (low - high, high - low), (0, high - low), (-whole[0], whole[1])]
    return np.float32(choices[rng.integers(len(choices))])


def some_levels(rng, shape, dtype=np.uint8):
    return np.asarray(rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, True))


def some_operands(rng, **shapes):
    arguments = {}
    for name, shape in shapes.items():
        arguments[name] = some_levels(rng, shape)
        arguments[f"min_{name}"], arguments[f"max_{name}"] = some_range(rng)
    return arguments


def assert_matches_tensorflow(op, sample, **static):
    rng = np.random.default_rng(0)
    ours = jax.jit(lambda arguments: getattr(ops.raw_ops, op)(**arguments, **static))
    for _ in range(TRIALS):
        arguments = sample(rng)
        want = call_tensorflow(op, arguments | static, quantized=True)
        assert_close(list(ours(arguments)), want, exact=True)


@pytest.mark.parametrize(
    ("op", "x", "y"),
    [
        ("QuantizedAdd", (40,), (40,)),
        ("QuantizedAdd", (), (5, 8)),
        ("QuantizedAdd", (40,), (1, 1)),
        ("QuantizedAdd", (1,), (1,)),
        ("QuantizedAdd", (8,), (2, 3, 8)),
        ("QuantizedMul", (40,), ()),
        ("QuantizedMul", (5, 8), (8,)),
    ],
)
def test_elementwise(op, x, y):
    assert_matches_tensorflow(op, lambda rng: some_operands(rng, x=x, y=y))


def test_matmul():
    assert_matches_tensorflow(
        "QuantizedMatMul", lambda rng: some_operands(rng, a=(5, 70), b=(70, 9))
    )


@pytest.mark.parametrize("dtype", [np.uint8, np.int32])
def test_concat(dtype):
    def sample(rng):
        lows, highs = zip(some_range(rng), some_range(rng), strict=True)
        values = [some_levels(rng, (2, width), dtype) for width in (3, 70)]
        return dict(values=values, input_mins=list(lows), input_maxes=list(highs))

    assert_matches_tensorflow("QuantizedConcat", sample, concat_dim=1)


@pytest.mark.parametrize("op", [ops.math.quantized_add, ops.math.quantized_mul])
def test_a_column_broadcasts(op):
    """TensorFlow refuses this in a sum, and in a product reads the column as a row."""
    rng = np.random.default_rng(0)
    x, y = some_levels(rng, (2, 1)), some_levels(rng, (3,))
    assert_close(op(x, y, -1, 2, -3, 1), op(*np.broadcast_arrays(x, y), -1, 2, -3, 1), exact=True)


@pytest.mark.parametrize(
    "op", [ops.math.quantized_add, ops.math.quantized_mul, ops.linalg.quantized_matmul]
)
def test_int8_is_uint8_less_128(op):
    x, y = some_levels(np.random.default_rng(0), (2, 3, 3))
    signed = (x.astype(int) - 128).astype(np.int8)
    assert_close(op(signed, y, -1, 2, -3, 1), op(x, y, -1, 2, -3, 1), exact=True)


def test_an_empty_part_does_not_lend_its_range_to_the_next():
    """In TensorFlow it does."""
    joined = ops.quantized_concat([np.uint8([]), np.uint8([200])], [0, 0], [2, 1])
    assert_close(joined.output, np.uint8([100]))


def test_a_traced_range_without_width_gives_nan():
    x = np.uint8([1, 2])
    result = jax.jit(ops.math.quantized_mul)(x, x, 1.0, 1.0, 0.0, 1.0)
    assert np.isnan([result.min_z, result.max_z]).all()


def test_the_range_of_a_product_has_a_gradient():
    x = np.uint8([1, 2])
    slope = jax.grad(lambda high: ops.math.quantized_mul(x, x, 0, high, 0, 3).max_z)(2.0)
    np.testing.assert_allclose(slope, 2**31 * 3 / 255**2, 1e-6)
