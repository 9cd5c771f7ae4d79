"""The forms of convolution that the table's small samples and TensorFlow's CPU kernels miss."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import jaxops as ops
from jaxops._src.nn import convolution, correlation
from tests.support import assert_close, temporary_mib
from tests.table.entry import Data

PADS = [(2, 0), (1, 3)]
OPTIONS = dict(
    strides=[1, 2, 3, 1],
    padding="EXPLICIT",
    explicit_paddings=[0, 0, 2, 0, 1, 3, 0, 0],
    dilations=[1, 2, 1, 1],
)
convolve = partial(ops.nn.conv2d, **OPTIONS)


def plain(x, filter):
    return lax.conv_general_dilated(
        x,
        filter,
        (2, 3),
        PADS,
        rhs_dilation=(2, 1),
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
        feature_group_count=x.shape[3] // filter.shape[2],
    )


def operands(*filter_shape):
    """Small integers, whose sums are exact in any order."""
    data = Data(0)
    return [data.integers(-2, 3, *s, dtype=np.float32) for s in ([2, 24, 22, 4], filter_shape)]


def derivatives(function, x, filter):
    result, backward = jax.vjp(function, x, filter)
    return result, backward(result), jax.jvp(function, (x, filter), (x[::-1], filter[::-1]))[1]


@pytest.mark.parametrize(
    "shape", [(3, 2, 1, 8), (11, 6, 1, 4), (3, 2, 2, 6)], ids=["depthwise", "large", "grouped"]
)
def test_tuned_forms_equal_the_plain_one(shape):
    got, want = (jax.jit(partial(derivatives, f))(*operands(*shape)) for f in (convolve, plain))
    assert_close(got, want, exact=True)


@pytest.mark.parametrize(
    ("shape", "filter_shape", "options"),
    [
        ((3, 9, 8, 3), (3, 2, 3, 5), OPTIONS),
        ((33, 4, 5, 5), (3, 2, 5, 2), OPTIONS | dict(strides=1, dilations=1)),
        ((2, 4, 5, 5), (1, 1, 5, 2), OPTIONS),
    ],
    ids=["few channels", "large batch", "one tap"],
)
def test_tuned_filter_gradients_equal_the_plain_one(shape, filter_shape, options, monkeypatch):
    arrays = [Data(0).integers(-2, 3, *s, dtype=np.float32) for s in (shape, filter_shape)]
    results = []
    for least in (2**30, 1):
        monkeypatch.setattr(correlation, "_LEAST_FOR_GRADIENTS", least)
        monkeypatch.setattr(correlation, "_LEAST_BATCH", 32)
        monkeypatch.setattr(correlation, "_ELEMENTS_IN_PLANES", 600)
        convolution.convolve.clear_cache()
        results.append(jax.jit(partial(derivatives, partial(ops.nn.conv2d, **options)))(*arrays))
    assert_close(*results, exact=True)


@pytest.mark.parametrize("inputs", [1, 4], ids=["depthwise", "few channels"])
def test_tuned_forms_under_transformations(inputs, monkeypatch):
    monkeypatch.setattr(correlation, "_LEAST_FOR_GRADIENTS", 1)
    x, filter = operands(2, 2, inputs, 4)
    mesh = jax.sharding.Mesh(jax.devices("cpu")[:2], ("devices",))
    specs = dict(in_specs=(jax.P("devices"), jax.P()), out_specs=jax.P("devices"))

    def curvature(function):
        def loss(filter, batches):
            return (function(batches, filter) ** 2).sum()

        def product(filter, batches):
            return jax.jvp(lambda f: jax.grad(loss, (0, 1))(f, batches), (filter,), (filter,))

        return jax.jit(product)(filter, np.stack([x, x[::-1]]))

    sharded = jax.shard_map(jax.vmap(convolve, (0, None)), mesh=mesh, **specs)
    assert_close(curvature(sharded), curvature(jax.vmap(plain, (0, None))), exact=True)


@pytest.mark.parametrize("dtype", [np.float32, np.int32])
def test_input_gradient_with_groups_and_dilations(dtype):
    x, filter = operands(3, 2, 2, 6)
    grad, backward = jax.vjp(partial(plain, filter=filter), x[:, :7, :6])
    got = ops.nn.conv2d_backprop_input(
        (2, 7, 6, 4), filter.astype(dtype), grad.astype(dtype), **OPTIONS
    )
    assert_close(got, backward(grad)[0].astype(dtype), exact=True)


def test_channels_first():
    x, filter = Data(0).normal(2, 5, 6, 3), Data(1).normal(2, 2, 3, 4)
    options = dict(
        strides=[1, 1, 2, 3],
        padding="EXPLICIT",
        explicit_paddings=[0, 0, 0, 0, 2, 0, 1, 3],
        dilations=[1, 1, 2, 1],
        data_format="NCHW",
    )
    first = partial(jnp.moveaxis, source=3, destination=1)
    y, backward = jax.vjp(plain, x, filter)
    by_input, by_filter = backward(y)
    got = (
        ops.nn.conv2d(first(x), filter, **options),
        ops.nn.conv2d_backprop_input([5, 6], filter, first(y), **options),
        ops.nn.conv2d_backprop_filter(first(x), filter.shape, first(y), **options),
    )
    assert_close(got, (first(y), first(by_input), by_filter))


@pytest.mark.cpu_form
def test_depthwise_filter_gradient_stores_no_taps():
    def gradient(x):
        return ops.nn.depthwise_conv2d_native_backprop_filter(x, (5, 5, 64, 1), x, 1, "SAME")

    assert temporary_mib(gradient, jnp.zeros((4, 32, 32, 64))) < 4


def test_quantized_padding_stands_for_zero_outside_the_range():
    x, filter = np.full((1, 1, 1, 1), 255, np.uint8), np.ones((1, 2, 1, 1), np.uint8)
    assert ops.nn.quantized_conv2d(x, filter, -2, -1, 0, 1, 1, "SAME").output.item() == -255


def test_fused_padding_keeps_the_images_apart():
    x, widths = np.float32([1, 2]).reshape(2, 1, 1, 1), np.zeros((4, 2), int)
    assert_close(ops.nn.fused_pad_conv2d(x, widths, [[[[1]]]], "REFLECT", 1, "VALID"), x)


def test_conv_takes_groups_and_channels_first():
    """TensorFlow's `Conv` takes neither on a CPU."""
    rng = np.random.default_rng(0)
    x, filter = (rng.standard_normal(shape, np.float32) for shape in [(4, 3, 3), (2, 2, 2, 2)])
    options = dict(data_format="CHANNELS_FIRST", batch_dims=0, groups=2)
    want = ops.nn.conv2d(x[None], filter, 1, "SAME", data_format="NCHW")[0]
    assert_close(ops.nn.conv(x, filter, 1, "SAME", **options), want)
