"""One step of gradient descent on a list of weights, in each library."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import numpy as np

from benchmarks.harness import Side, jitted, tf, torch
from benchmarks.sparse import normal

RATE = 0.01

Loss = Callable[..., Any]
"""Takes the weights and then the data."""


def initial(*shapes: tuple[int, ...]) -> list[np.ndarray]:
    return [normal(*shape) * np.float32(2 / np.prod(shape[:-1])) ** 0.5 for shape in shapes]


def descended(weights: Sequence[Any], gradients: Sequence[Any]) -> list[Any]:
    return [w - RATE * g for w, g in zip(weights, gradients, strict=True)]


def compared(result: Any) -> Any:
    """A ReLU at 0, or a value at a tie, flips with the order of a sum, and moves a gradient."""
    loss, gradients, _ = result
    return loss, [np.linalg.norm(each) for each in gradients]


def in_jax(name: str, loss: Loss, weights: Sequence[np.ndarray], *data: Any) -> Side:
    def step(weights: list[jax.Array], *data: Any) -> Any:
        value, gradients = jax.value_and_grad(loss)(weights, *data)
        return value, gradients, descended(weights, gradients)

    return jitted(name, step, weights, *data, view=compared)


def in_tensorflow(loss: Loss, weights: Sequence[np.ndarray], *data: Any) -> Iterator[Side]:
    if not tf:
        return

    @tf.function
    def step(weights: list[Any], *data: Any) -> Any:
        with tf.GradientTape() as tape:
            tape.watch(weights)
            value = loss(weights, *data)
        gradients = tape.gradient(value, weights)
        return value, gradients, descended(weights, gradients)

    given = jax.tree.map(tf.constant, (list(weights), *data))
    yield Side("TensorFlow", lambda: step(*given), view=compared)


def in_pytorch(loss: Loss, weights: Sequence[np.ndarray], *data: Any) -> Iterator[Side]:
    if not torch:
        return
    held = [torch.tensor(weight, requires_grad=True) for weight in weights]
    given = [torch.tensor(each) for each in data]

    def step() -> Any:
        value = loss(held, *given)
        gradients = torch.autograd.grad(value, held)
        return (value, gradients, descended([w.detach() for w in held], gradients))

    yield Side("PyTorch", step, view=compared)


def plain_cross_entropy(logits: jax.Array, labels: jax.Array) -> jax.Array:
    return -jax.numpy.take_along_axis(jax.nn.log_softmax(logits), labels[:, None], 1).mean()


def tensorflow_cross_entropy(logits: Any, labels: Any) -> Any:
    return tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))


def plain_convolution(x: jax.Array, filter: jax.Array, stride: int) -> jax.Array:
    layout = "NHWC", "HWIO", "NHWC"
    groups = x.shape[-1] // filter.shape[-2]
    return jax.lax.conv_general_dilated(
        x, filter, (stride, stride), "SAME", dimension_numbers=layout, feature_group_count=groups
    )


def pytorch_convolution(x: Any, filter: Any, stride: int) -> Any:
    """On channels that are last in memory, which is its faster layout. Padding is symmetric."""
    padding = [size // 2 for size in filter.shape[:2]]
    weights, groups = filter.permute(3, 2, 0, 1), x.shape[-1] // filter.shape[-2]
    y = torch.nn.functional.conv2d(x.permute(0, 3, 1, 2), weights, None, stride, padding, 1, groups)
    return y.permute(0, 2, 3, 1)
