import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxops as ops
from jaxops.lite import Calibrator, QuantizationParams, QuantizedTensor
from tests.lite.support import interpreter

TYPES = [jnp.int4, jnp.int8, jnp.uint8, jnp.int16, jnp.int32]


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("symmetric", [False, True])
def test_a_range_is_covered_and_zero_is_exact(dtype, symmetric, run):
    low, high = np.float32([-1 / 3, 2, -7, 0]), np.float32([2 / 7, 5, -1, 0])

    def round_trip(low, high):
        params = QuantizationParams.from_range(low, high, symmetric, dtype=dtype, axis=-1)
        x = jnp.stack([low, high, jnp.zeros_like(low)])
        return params, x, params.quantize(x), params.fake_quant(x)

    params, x, levels, rounded = run(round_trip, low, high)
    assert levels.dtype == dtype
    assert_array_equal(rounded[2], 0)
    assert_array_equal(params.dequantize(levels), rounded)
    assert (
        abs(np.asarray(rounded) - np.asarray(x)) <= 0.501 * np.asarray(params.scale) + 1e-6
    ).all()


def test_ties_go_away_from_zero(run):
    x = np.float32([-2.5, -1.5, -0.5, 0.5, 1.5, 2.5]) / 4
    assert run(QuantizationParams(0.25, 1).quantize, x).tolist() == [-2, -1, 0, 2, 3, 4]


@pytest.mark.parametrize("narrow_range", [False, True])
@pytest.mark.parametrize(("low", "high"), [(-2, 2), (-1 / 3, 2 / 7), (2, 5), (-6, -1)])
def test_tensorflow_ranges(low, high, narrow_range):
    params = QuantizationParams.from_tensorflow_range(low, high, narrow_range=narrow_range)
    x = np.append(np.random.default_rng(0).normal(0, 2, 200), [-99, 99]).astype(np.float32)
    want = ops.quantization.fake_quant_with_min_max_vars(x, low, high, narrow_range=narrow_range)
    assert_allclose(params.fake_quant(x), want, rtol=1e-6)
    assert_allclose(params.to_tensorflow_range(), want[-2:], rtol=1e-6)


def test_tensor_details_go_both_ways():
    params = QuantizationParams(0.25, -3)
    weights = np.float32([[1, 2], [-30, 4], [0.5, 0.1]])

    def network(x):
        return ops.lite.fully_connected(QuantizedTensor(x, params), weights, None, params)

    litert = interpreter(ops.lite.export(network, np.zeros((1, 2), np.int8)), "reference")
    found = [each for each in litert.get_tensor_details() if each["dtype"] == np.int8]
    for details in found:
        again = QuantizationParams.from_tensor_details(details).to_tensor_details()
        assert (again["dtype"], again["quantization"]) == (np.int8, details["quantization"])
        for key, value in again["quantization_parameters"].items():
            assert_array_equal(value, details["quantization_parameters"][key], strict=True)
    per_axis = QuantizationParams.from_tensor_details(found[1])
    assert per_axis.axis == 0
    assert_allclose(per_axis.scale, np.float32([2, 30, 0.5]) / 127)


def test_gradients_of_fake_quant():
    x = jnp.array([-100.0, -0.3, 0.6, 100.0])
    by_params, by_x = jax.grad(lambda p, x: p.fake_quant(x).sum(), (0, 1))(
        QuantizationParams(0.5, 3), x
    )
    assert_array_equal(by_x, [0, 1, 1, 0])
    assert_allclose(by_params.scale, -131 + (-1 + 0.6) + (1 - 1.2) + 124, rtol=1e-6)
    assert by_params.zero_point == 0


@jax.numpy_dtype_promotion("standard")
def test_optax_learns_a_scale():
    x = jax.random.normal(jax.random.key(0), (2000,))
    optimizer = optax.adamw(0.01)

    def error(params):
        return jnp.mean((params.fake_quant(x) - x) ** 2)

    def step(carry, _):
        updates, state = optimizer.update(jax.grad(error)(carry[0]), carry[1], carry[0])
        return (optax.apply_updates(carry[0], updates), state), None

    start = QuantizationParams(0.05, 1, jnp.int4)
    (learned, _), _ = jax.lax.scan(step, (start, optimizer.init(start)), length=300)
    assert error(learned) < error(start) / 10
    assert learned.fake_quant(0.0) == 0
    assert learned.quantize(0.0).astype(int) == 1


def test_a_traced_scale_that_is_given_as_negative_is_not_silent():
    assert np.isnan(jax.jit(lambda scale: QuantizationParams(scale).fake_quant(1.0))(-0.5))


@pytest.mark.parametrize(
    ("options", "ends"),
    [({}, (-100, 200)), (dict(percentile=90), (-80, 180)), (dict(momentum=0.5), (-50, 150))],
)
def test_calibration_in_a_scan(options, ends):
    batches = np.stack([np.linspace(-100, 100, 201), np.linspace(0, 200, 201)]).astype(np.float32)
    calibrator, _ = jax.lax.scan(lambda c, x: (c.update(x), None), Calibrator(**options), batches)
    assert_allclose((calibrator.low, calibrator.high), ends, rtol=1e-5)
    assert_allclose(calibrator.params().scale, (ends[1] - ends[0]) / 255, rtol=1e-5)


def test_calibration_per_channel():
    params = Calibrator(axis=-1, channels=2).update([[1.0, -4.0], [-0.5, 2.0]]).params(True)
    assert params.quantize([[1.0, -4.0]]).tolist() == [[127, -127]]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: QuantizationParams(0.0), "QuantizationParams: the scale .* must be positive"),
        (lambda: QuantizationParams(1.0, 0.5), "zero_point must be an integer"),
        (lambda: QuantizationParams(1.0, -1, jnp.uint8), "from 0 to 255"),
        (lambda: QuantizationParams([1.0, 2.0]), "unless axis is given"),
        (lambda: QuantizationParams(1.0, 0, jnp.float32), "dtype must be int4"),
        (lambda: QuantizationParams([1.0, 2.0], axis=0).quantize([1.0]), "axis 0 has 2 scales"),
        (lambda: QuantizationParams(1.0).quantize(np.nan), "no integer stands for"),
        (lambda: QuantizationParams.from_range(1, -1), "from_range: a range must be"),
        (lambda: QuantizedTensor([200], QuantizationParams(1.0)), "from -128 to 127, got 200"),
        (lambda: QuantizedTensor([0.5], QuantizationParams(1.0)), "must be integers"),
        (lambda: Calibrator().params(), "no values have been seen"),
        (lambda: Calibrator().update([np.nan]), "must be finite"),
        (lambda: Calibrator(percentile=5), "from 50 to 100"),
        (lambda: Calibrator(axis=0, channels=3).update([1.0]), "expected 3 channels"),
    ],
)
def test_refusals(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
