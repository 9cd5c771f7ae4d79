"""Fake quantization of 2048 x 2048 values, forward and backward."""

from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jaxops as ops
from benchmarks.harness import (
    Side,
    in_tensorflow,
    jitted,
    tf,
    torch,
    with_gradients,
)


def plain_fake_quant(x: jax.Array, low: jax.Array, high: jax.Array) -> jax.Array:
    step = jax.lax.stop_gradient((high - low) / 255)
    shift = jax.lax.stop_gradient(jnp.round(low / step) * step - low)
    clamped = jnp.clip(x, low + shift, high + shift)
    return clamped + jax.lax.stop_gradient(jnp.round(clamped / step) * step - clamped)


def fake_quant(tf_op: str, shape: tuple[int, ...]) -> Iterator[Side]:
    g, x = np.random.default_rng(0).standard_normal((2, 2048, 2048), np.float32)
    low, high = np.full(shape, -2.1, np.float32), np.full(shape, 1.9, np.float32)

    def ours(x: Any, low: Any, high: Any) -> Any:
        return getattr(ops.raw_ops, tf_op)(inputs=x, min=low, max=high)

    def theirs(g: Any, x: Any, low: Any, high: Any) -> Any:
        forward, backward = (getattr(tf.raw_ops, name) for name in (tf_op, tf_op + "Gradient"))
        return forward(inputs=x, min=low, max=high), *backward(
            gradients=g, inputs=x, min=low, max=high
        )

    yield jitted("jaxops", with_gradients(ours), g, x, low, high)
    yield from in_tensorflow(theirs, g, x, low, high)
    yield jitted("`jax.numpy`", with_gradients(plain_fake_quant), g, x, low, high)
    if torch:
        yield _in_pytorch(g, x, (high - low) / 255, np.round(-low * 255 / (high - low)))


def _in_pytorch(g: np.ndarray, x: np.ndarray, step: np.ndarray, zero: np.ndarray) -> Side:
    """PyTorch's op has no gradient by the range, so it does less."""
    inputs, cotangent = torch.tensor(x, requires_grad=True), torch.tensor(g)
    grid = torch.tensor(step), torch.tensor(zero).int()

    def run() -> Any:
        if step.ndim:
            y = torch.fake_quantize_per_channel_affine(inputs, *grid, 1, 0, 255)
        else:
            y = torch.fake_quantize_per_tensor_affine(inputs, *grid, 0, 255)
        return y, torch.autograd.grad(y, inputs, cotangent)

    # It lets the gradient through for half a step beyond the range, so only `y` is compared.
    return Side("PyTorch", run, view=lambda result: result[0])


WORKLOADS = {
    "fake quant, per tensor": lambda: fake_quant("FakeQuantWithMinMaxVars", ()),
    "fake quant, per channel": lambda: fake_quant("FakeQuantWithMinMaxVarsPerChannel", (2048,)),
}
