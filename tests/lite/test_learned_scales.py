"""Scales wherever an optimizer takes them, and arrays that change after a call."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_array_equal

from jaxops import lite
from jaxops.lite import QuantizationParams
from tests.lite.support import RUNTIMES

X = np.linspace(-0.1, 0.1, 9, dtype=np.float32).reshape(3, 3)
FIXED = QuantizationParams(0.002, 3)


def with_scale(scale):
    return jax.tree.unflatten(jax.tree.structure(FIXED), [np.float32(scale), np.float32(0)])


def layers(params, x, runtime):
    """Every layer that reads a scale, with `params` on both of its sides."""
    a, b = (lite.quantize(x, each, runtime=runtime) for each in (params, FIXED))
    return [
        lite.quantize(a, FIXED, runtime=runtime),
        lite.fully_connected(a, X, X[0], params, runtime=runtime),
        lite.fully_connected(b, lite.QuantizedTensor([[1, 2, 3]], params), None, FIXED),
        lite.add(a, b, params, runtime=runtime),
        lite.mul(b, a, params, runtime=runtime),
        lite.mean(a, 1, FIXED, runtime=runtime),
        lite.softmax(a, runtime=runtime),
        lite.tanh(a, runtime=runtime),
    ]


@pytest.mark.parametrize("start", [0.00098, 0.001, -0.05, 0, 1e-30])
def test_a_scale_recovers(start):
    optimizer = optax.adam(optax.linear_schedule(1e-3, 0, 300))

    def step(carry, _):
        params, state = carry
        loss, gradient = jax.value_and_grad(lambda p: abs(p.fake_quant(X) - X).mean())(params)
        updates, state = optimizer.update(gradient, state)
        return (optax.apply_updates(params, updates), state), loss

    params = with_scale(start)
    with jax.numpy_dtype_promotion("standard"):  # Optax mixes types.
        (params, _), losses = jax.lax.scan(step, (params, optimizer.init(params)), length=300)
    assert np.isfinite(losses).all()
    np.testing.assert_allclose(params.fake_quant(X), X, atol=0.013)


@pytest.mark.parametrize("runtime", RUNTIMES[:2])
def test_every_layer_takes_any_finite_scale(runtime):
    def total(params, x):
        values = [y.dequantize() for y in layers(params, x, runtime)]
        return sum(y.sum() for y in values), values

    function = jax.jit(jax.grad(total, (0, 1), has_aux=True))
    for scale in (0, 1e-42, -1e-10, 1e-30, -100):
        assert all(np.isfinite(x).all() for x in jax.tree.leaves(function(with_scale(scale), X)))
    ((up, _), values), ((down, _), mirrored) = (function(with_scale(s), X) for s in (1e-3, -1e-3))
    assert up.scale == -down.scale != 0
    jax.tree.map(assert_array_equal, values, mirrored)


def test_a_negative_scale_is_exported_by_its_magnitude():
    files = [
        lite.export(lambda x, s=scale: layers(with_scale(s), x, "xnnpack"), X)
        for scale in (1e-3, -1e-3)
    ]
    assert files[0] == files[1]
    assert with_scale(0).to_tensor_details()["quantization"] == (2**-16, 0)


def test_a_scale_that_is_no_number_is_not_silent():
    assert np.isnan(jax.jit(QuantizationParams.fake_quant)(with_scale(np.inf), 1.0))
    with pytest.raises(ValueError, match="fake_quant: the scale of the params must be finite"):
        with_scale(np.nan).fake_quant(1.0)


def test_an_array_may_be_overwritten_after_a_call():
    # JAX shares the memory of an array that is aligned.
    buffer = np.ones(64, np.float32)
    x = buffer[-buffer.ctypes.data % 64 // 4 :][:2]
    params = QuantizationParams(x, x, axis=0)
    made = [params, lite.QuantizedTensor(x, params), QuantizationParams(x[:1], x[:1])]
    x[:] = 7
    assert all(jnp.all(leaf == 1) for leaf in jax.tree.leaves(made))
