import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from jaxops import lite
from jaxops.lite import QuantizationParams, QuantizedTensor
from tests.lite.networks import exported, operators, unpacked
from tests.lite.support import assert_agree, interpreter, run_in

PARAMS = QuantizationParams(0.05, 3)
X = np.random.default_rng(0).normal(size=(2, 6)).astype(np.float32)


def quantized(x):
    return lite.quantize(x, PARAMS)


def test_a_jitted_function_with_constants_and_several_edges(tmp_path):
    log_scale = jnp.log(0.1)

    @jax.jit
    def network(real, integers):
        a, b = quantized(real), QuantizedTensor(integers, PARAMS)
        lite.tanh(quantized(jnp.sin(real)))  # Unused, and so left out.
        total = lite.add(a, b, QuantizationParams(jnp.exp(log_scale)))
        product = lite.mul(total, quantized(jnp.linspace(-1, 1, 6)), PARAMS)
        return total.to_integers(), product.dequantize()

    inputs = X, PARAMS.quantize(X[::-1])
    data = lite.export(network, *inputs, path=tmp_path / "m.tflite")
    assert (tmp_path / "m.tflite").read_bytes() == data
    assert len(unpacked(data).subgraphs[0].operators) == 4
    for got, want in zip(run_in("xnnpack", data, *inputs), network(*inputs), strict=True):
        assert_array_equal(got, want, strict=True)


def test_the_interpreter_can_take_another_batch_size():
    x = np.random.default_rng(0).normal(size=(5, 6, 5, 2)).astype(np.float32)
    litert = interpreter(exported(), "xnnpack")
    litert.resize_tensor_input(0, x.shape)
    assert_array_equal(
        litert.get_signature_runner()(input_0=x)["output_0"], lite.load(exported())(x)
    )


def test_a_loaded_model_can_be_part_of_a_new_one():
    model, x = lite.load(exported()), np.ones((1, 6, 5, 2), np.float32)
    data = lite.export(lambda x: lite.softmax(QuantizedTensor(model(x), *model.output_params)), x)
    want = lite.softmax(QuantizedTensor(model(x), *model.output_params)).to_integers()
    assert_array_equal(run_in("xnnpack", data, x), want)


def test_layers_and_plain_jax_mix():
    def network(x):
        return jnp.sin(lite.tanh(quantized(2 * x)).dequantize()).sum(1)

    data = lite.export(network, X)
    assert operators(data) == ["mul", "quantize", "tanh", "dequantize", "sin", "sum"]
    assert_agree(network(X), run_in("xnnpack", data, X))


def test_weights_keep_to_a_narrow_range():
    weights = lite.quantize(-np.ones((1, 6), "f"), QuantizationParams(0.001, narrow_range=True))

    def network(x):
        return lite.fully_connected(quantized(x), weights, None, QuantizationParams(0.004))

    data = lite.export(network, X)
    assert set(unpacked(data).buffers[1].data.view(np.int8)) == {-127}
    assert_array_equal(run_in("xnnpack", data, X), network(X).to_integers())


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (
            lambda x: lite.quantize(x, QuantizationParams.from_range(x.min(), x.max())),
            "depend on an input",
        ),
        (
            lambda x: lite.tanh(QuantizedTensor(quantized(x).values, QuantizationParams(1.0))),
            "bare values",
        ),
        (
            lambda x: lite.tanh(
                QuantizedTensor(quantized(x).to_integers(), QuantizationParams(1.0))
            ),
            "other params",
        ),
        (
            lambda x: lite.quantize(x, QuantizationParams(1.0, 0, jnp.int16)),
            "must be of int8 or uint8",
        ),
        (
            lambda x: lite.fully_connected(quantized(x), x, None, PARAMS),
            "the params of input 1 of fully_connected depend on an input",
        ),
        (lambda _: quantized(X), "must return something that depends on an input"),
        (lambda x: quantized(x).values * 2, "`mul` of the bare values of a QuantizedTensor"),
        (jax.vmap(quantized), "a quantize of lite cannot be converted under vmap"),
    ],
)
def test_refusals(function, message, tmp_path):
    with pytest.raises((TypeError, ValueError), match=f"(?s)^export: .*{message}"):
        lite.export(function, X, path=tmp_path / "m.tflite")
    assert not list(tmp_path.iterdir())
