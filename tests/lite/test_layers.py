import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from jaxops import lite
from jaxops.lite import QuantizationParams, QuantizedTensor
from tests.lite import cases
from tests.lite.support import RUNTIMES, run_in, stored

EVERY_LEVEL = np.arange(-128, 128)


def assert_as_runtime(layer, *inputs, runtime):
    data = lite.export(layer, *inputs)
    want = run_in(runtime, data, *map(stored, inputs))
    assert_array_equal(stored(layer(*inputs, runtime=runtime)), want, strict=True)
    return data, want


@pytest.mark.quick
@pytest.mark.parametrize("name", cases.LAYERS)
def test_a_layer_has_the_integers_of_xnnpack(name):
    layer, inputs = cases.drawn(name, 0)
    assert_as_runtime(layer, *inputs, runtime="xnnpack")


@pytest.mark.parametrize("name", cases.LAYERS)
def test_random_layers_have_the_runtimes_integers(name):
    for seed in range(2):
        layer, inputs = cases.drawn(name, seed)
        for runtime in RUNTIMES[: 2 if "uint8" in f"{layer.options}{inputs}" else 3]:
            data, want = assert_as_runtime(layer, *inputs, runtime=runtime)
            if runtime == RUNTIMES[seed]:
                loaded = lite.load(data, runtime=runtime)
                assert_array_equal(loaded(*map(stored, inputs)), want, strict=True)


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_sums_past_the_reach_of_float32_are_exact(runtime):
    rng = np.random.default_rng(0)
    x = QuantizedTensor(rng.integers(100, 128, (500, 2000)), QuantizationParams(0.5, -128))
    weights = QuantizedTensor(np.full((1, 2000), 127), QuantizationParams(0.25))
    x = QuantizedTensor(np.where(np.arange(2000) < 1, x.values, 127), x.params)
    bias = np.int32([-255 * 127 * 2000 + 1001])

    def layer(x, runtime="xnnpack"):
        return lite.fully_connected(x, weights, bias, QuantizationParams(4.0), runtime=runtime)

    assert len(np.unique(assert_as_runtime(layer, x, runtime=runtime)[1])) == 28


@pytest.mark.parametrize("ratio", [2.0**-20, 2.0**-10 * 0.99, 2.0**-10, 100.0])
def test_a_sum_that_xnnpack_declines(ratio):
    a = QuantizedTensor(EVERY_LEVEL.repeat(256), QuantizationParams(ratio / 8, 3))
    b = QuantizedTensor(np.tile(EVERY_LEVEL, 256), QuantizationParams(0.37 / 8, -7))

    def layer(a, b, runtime="xnnpack"):
        return lite.add(a, b, QuantizationParams(1 / 8, 5), runtime=runtime)

    want = assert_as_runtime(layer, a, b, runtime="xnnpack")[1]
    assert_array_equal(jax.jit(layer)(a, b).to_integers(), want)


@pytest.mark.parametrize("count", [8, 14, 26])
@pytest.mark.parametrize("divisor", [1, 3])
def test_ties_of_a_mean(count, divisor):
    x = cases.Draw(0).tensor((500, count), QuantizationParams(0.092116065, -37))

    def layer(x, runtime="xnnpack"):
        return lite.mean(x, 1, QuantizationParams(0.092116065 / divisor, -37), runtime=runtime)

    assert_as_runtime(layer, x, runtime="xnnpack")


@pytest.mark.parametrize("runtime", RUNTIMES[:2])
def test_a_change_of_type_rounds_the_last_elements_differently(runtime):
    x = QuantizedTensor(np.tile(np.arange(140, 171), 3), QuantizationParams(0.03765, 175, np.uint8))

    def layer(x, runtime="xnnpack"):
        return lite.quantize(x, QuantizationParams(0.13895, 9), runtime=runtime)

    assert_as_runtime(layer, x, runtime=runtime)


@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize("zero", [-3, 4])
def test_an_activations_limit_on_a_tie(runtime, zero):
    x = QuantizedTensor(EVERY_LEVEL, QuantizationParams(12.0, zero))

    def layer(x, runtime="xnnpack"):
        return lite.add(x, x, x.params, activation="relu6", runtime=runtime)

    assert_as_runtime(layer, x, runtime=runtime)


def test_a_filter_with_many_taps():
    draw = cases.Draw(0)
    x = draw.tensor((1, 15, 14, 2))
    for function, shape, axis in [
        (lite.conv_2d, (70, 12, 12, 2), 0),
        (lite.depthwise_conv_2d, (1, 12, 12, 4), 3),
    ]:
        options = draw.weighted(x, shape, axis) | dict(strides=(2, 1))

        def layer(x, runtime="xnnpack", function=function, options=options):
            return function(x, **options, runtime=runtime)

        assert_as_runtime(layer, x, runtime="xnnpack")


def _convolved(x, weights, groups=1):
    numbers = ("NHWC", "OHWI", "NHWC")
    return jax.lax.conv_general_dilated(
        x, weights, (2, 1), "SAME", dimension_numbers=numbers, feature_group_count=groups
    )


@pytest.mark.parametrize(
    ("layer", "shape", "axis", "in_float"),
    [
        (lite.fully_connected, (6, 3), 0, lambda x, w: x.reshape(-1, 3) @ w.T),
        (lite.conv_2d, (6, 3, 2, 3), 0, _convolved),
        (lite.depthwise_conv_2d, (1, 3, 2, 6), 3, lambda x, w: _convolved(x, w.swapaxes(0, 3), 3)),
    ],
)
def test_gradients_are_those_of_the_float_layer(layer, shape, axis, in_float):
    rng = np.random.default_rng(0)
    given, output = QuantizationParams(0.05, 7), QuantizationParams(0.03, -128)
    x = given.fake_quant(rng.normal(size=(2, 5, 4, 3)).astype(np.float32))
    weights, bias = rng.normal(size=shape).astype(np.float32), np.float32(rng.normal(size=6))
    largest = abs(np.moveaxis(weights, axis, 0)).reshape(6, -1).max(1)
    rounding = QuantizationParams.from_range(-largest, largest, symmetric=True, axis=axis)
    options = {} if layer is lite.fully_connected else dict(strides=(2, 1))

    def quantized(x, weights, bias):
        x = lite.quantize(x, given)
        return layer(x, weights, bias, output, activation="relu6", **options).dequantize()

    def plain(x, weights, bias):
        sums = in_float(x, weights)
        return jax.nn.relu6(sums + jnp.broadcast_to(bias, sums.shape))

    got, ours = jax.vjp(quantized, x, weights, bias)
    want, theirs = jax.vjp(plain, x, rounding.fake_quant(weights), bias)
    assert_allclose(got, want, atol=0.016)
    cotangent = np.float32(rng.normal(size=got.shape))
    for gradient, expected in zip(ours(cotangent), theirs(cotangent), strict=True):
        assert_allclose(gradient, expected, atol=2e-5)


@pytest.mark.parametrize(
    ("layer", "in_float"),
    [
        (lambda x, p: lite.add(x, x, p), lambda x: x + x),
        (
            lambda x, p: lite.sub(x, lite.transpose(x, (0, 2, 1, 3)), p),
            lambda x: x - x.swapaxes(1, 2),
        ),
        (lambda x, p: lite.mul(x, x, p), lambda x: x * x),
        (lambda x, p: lite.mean(x, (1, 2), p), lambda x: x.mean((1, 2))),
        (lambda x, p: lite.concatenation([x, x], p), lambda x: jnp.concatenate([x, x], -1)),
        (lambda x, _: lite.average_pool_2d(x, 2), lambda x: x.mean((1, 2), keepdims=True)),
        (lambda x, _: lite.max_pool_2d(x, 2), lambda x: x.max((1, 2), keepdims=True)),
        (lambda x, _: lite.softmax(x, beta=0.5), lambda x: jax.nn.softmax(x / 2)),
        (lambda x, _: lite.logistic(x), jax.nn.sigmoid),
        (lambda x, _: lite.tanh(x), jnp.tanh),
    ],
)
def test_gradients_without_weights(layer, in_float):
    rng = np.random.default_rng(0)
    x = np.float32(rng.permutation(24).reshape(2, 2, 2, 3) - 12) / 8

    def quantized(x):
        x = lite.quantize(x, QuantizationParams(1 / 16, 3))
        return layer(x, QuantizationParams(0.05, -9)).dequantize()

    (got, ours), (want, theirs) = jax.vjp(quantized, x), jax.vjp(in_float, x)
    assert_allclose(got, want, atol=0.04)
    cotangent = np.float32(rng.normal(size=got.shape))
    assert_allclose(ours(cotangent)[0], theirs(cotangent)[0], atol=1e-5)


def test_nan_reaches_the_example_that_had_it(run):
    params = QuantizationParams(0.1)

    def network(x):
        x = lite.fully_connected(lite.quantize(x, params), np.ones((3, 2), "f"), None, params)
        return lite.softmax(lite.add(x, x, params)).dequantize()

    result = run(network, np.float32([[1, np.nan], [1, 2]]))
    assert np.isnan(result).tolist() == [[True] * 3, [False] * 3]


def test_a_large_bias_beside_tiny_weights_survives():
    params = QuantizationParams(0.01)
    result = lite.fully_connected(lite.quantize([[1.0]], params), [[1e-12]], [0.7], params)
    assert result.to_integers() == 70
