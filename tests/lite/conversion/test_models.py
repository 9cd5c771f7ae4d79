"""Whole models, from their own library to the interpreter's integers."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from jaxops import lite
from tests.lite.conversion.models import MODELS, batch
from tests.lite.networks import (
    constant,
    converted,
    exported,
    float_operators,
    operators,
    saved,
    streaming,
)
from tests.lite.support import assert_agree, run_in
from tests.support import import_or_skip

pytestmark = pytest.mark.usefixtures("as_users_have_it")


def relative_error(got, want):
    return np.linalg.norm(np.ravel(got - want)) / np.linalg.norm(np.ravel(want))


def assert_converts_and_quantizes(function, x):
    model, want = lite.convert(function, x[:1]), jax.jit(function)(x)
    assert_agree(want, run_in("xnnpack", saved(model), x))
    small = model.quantized([x[:8], x[8:]])
    got = run_in("xnnpack", saved(small), x)
    assert_array_equal(small.apply(small.params, x), got)
    assert float_operators(saved(small)) == []
    assert relative_error(got, want) < 0.1
    return model, small


@pytest.mark.parametrize("name", MODELS)
def test_a_model_converts_and_quantizes(name):
    assert_converts_and_quantizes(*MODELS[name]())


def test_nothing_is_left_of_batch_norm_biases_and_layouts():
    found = operators(lite.export(MODELS["linen_cnn"]()[0], batch(32, 32, 3)[:1]))
    assert " ".join(found) == (
        "conv_2d conv_2d depthwise_conv_2d hard_swish mean fully_connected logistic mul conv_2d "
        "add max_pool_2d average_pool_2d fully_connected softmax"
    )
    assert (
        operators(lite.export(MODELS["equinox_cnn"]()[0], batch(3, 32, 32)[:1])).count("transpose")
        == 1
    )


@pytest.mark.parametrize("name", ["linen_cnn", "linen_transformer", "linen_gru"])
def test_the_file_has_no_more_operators_than_the_converters(name):
    function, x = MODELS[name]()
    through_tensorflow = import_or_skip("jax.experimental.jax2tf").convert(
        function, with_gradient=False
    )
    theirs = converted(
        lambda tf, y: through_tensorflow(tf.cast(y, x.dtype)), x[:1].shape, mode="float32"
    )
    assert len(operators(lite.export(function, x[:1]))) <= len(operators(theirs))


@pytest.mark.optimized
def test_a_new_head_on_a_loaded_body():
    body = lite.load(exported()).cut(outputs="max_pool_2d_5")
    tuned = jax.tree.map(lambda leaf: -2 * leaf, body.params)

    def network(x):
        return jax.nn.gelu(body.apply(tuned, x).reshape(len(x), -1)) @ constant(24, 3)

    _, small = assert_converts_and_quantizes(network, batch(6, 5, 2))
    # The head takes the body's integers as they are.
    assert [op for op in operators(saved(small)) if "quantize" in op] == ["quantize", "dequantize"]


def test_a_model_with_state_is_no_part_of_another():
    with pytest.raises(ValueError, match="a model that has state cannot become a part"):
        lite.convert(lite.load(streaming("float32")), batch(2, 3)[:1])


def random_network(seed):
    """Images in a layout of its own, through a few layers."""
    rng = np.random.default_rng(seed)
    order = "N" + "".join(rng.permutation(list("HWC")))
    channels, spatial = order.index("C"), (order.index("H"), order.index("W"))

    def weights(*shape, spread=1.0):
        return spread * np.random.default_rng([seed, *shape]).normal(size=shape).astype("f")

    def per_channel(x):
        return jnp.expand_dims(weights(x.shape[channels], spread=0.3), (0, *spatial))

    def convolution(x, size, stride, is_depthwise):
        groups = x.shape[channels] if is_depthwise else 1
        filters = weights(
            size, 2, x.shape[channels] // groups, 2 * groups if is_depthwise else 5, spread=0.3
        )
        return jax.lax.conv_general_dilated(
            x, filters, (stride, 1), "SAME", None, None, (order, "HWIO", order), groups
        )

    def pool(x, size, stride, is_max):
        window, strides = (
            [n if axis in spatial else 1 for axis in range(4)] for n in (size, stride)
        )
        start, combine = (-np.inf, jax.lax.max) if is_max else (0.0, jax.lax.add)
        return jax.lax.reduce_window(x, start, combine, window, strides, "SAME")

    kinds = [
        convolution,
        convolution,
        pool,
        lambda x, *_: (x - per_channel(x)) * (1 + per_channel(x)) + per_channel(x),
        lambda x, n, *_: [jax.nn.relu, jax.nn.gelu, jnp.tanh][n - 1](x),
        lambda x, *options: jnp.concatenate(
            [x, convolution(x, options[0], 1, options[2])], channels
        ),
        lambda x, *_: x * jax.nn.sigmoid(x.mean(spatial, keepdims=True)) + jnp.flip(x, spatial[0]),
        lambda x, n, *_: jnp.pad(x, [(0, 0), (n, 0), (0, 1), (1, 1)])[:, 1:, :, ::2],
        lambda x, *_: jnp.moveaxis(
            jnp.tensordot(x, weights(x.shape[channels], 4), (channels, 0)), -1, channels
        ),
        lambda x, *_: jax.nn.standardize(x, spatial, epsilon=0.1),
    ]
    layers = [
        (kinds[rng.integers(len(kinds))], *rng.integers((1, 1, 0), (4, 3, 2)).tolist())
        for _ in range(6)
    ]

    def network(x):
        for layer, *options in layers:
            x = layer(x, *options)
        return x

    return network, batch(*({"H": 9, "W": 8, "C": 3}[axis] for axis in order[1:]))


@pytest.mark.parametrize("seed", range(6))
def test_random_networks(seed):
    assert_converts_and_quantizes(*random_network(seed))
