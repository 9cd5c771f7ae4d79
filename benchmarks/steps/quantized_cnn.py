"""A small image classifier, with weights rounded by channel and activations by tensor."""

from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.harness import Side, tf, torch
from benchmarks.sparse import normal
from benchmarks.steps import descent
from jaxops import nn, quantization

BATCH, SIZE, CLASSES = 128, 32, 10
CHANNELS = (3, 32, 64, 128)
CEILING = 6.0
"""Activations have the range from 0 to this, which also makes them a ReLU."""


def ours(weights: Any, x: Any, labels: Any) -> Any:
    for w in weights[:-1]:
        limit = jax.lax.stop_gradient(1.01 * abs(w).max((0, 1, 2)))
        w = quantization.fake_quant_with_min_max_vars_per_channel(
            w, -limit, limit, narrow_range=True
        )
        x = quantization.fake_quant_with_min_max_args(nn.conv2d(x, w, 1, "SAME"), 0, CEILING)
        x = nn.avg_pool(x, 2, 2, "VALID")
    logits = x.reshape(BATCH, -1) @ weights[-1]
    return nn.sparse_softmax_cross_entropy_with_logits(logits, labels).loss.mean()


def plain(weights: Any, x: Any, labels: Any) -> Any:
    def rounded(x: jax.Array, step: Any) -> jax.Array:
        return x + jax.lax.stop_gradient(jnp.round(x / step) * step - x)

    for w in weights[:-1]:
        y = descent.plain_convolution(x, rounded(w, 1.01 * abs(w).max((0, 1, 2)) / 127), 1)
        y = rounded(jnp.clip(y, 0, CEILING), CEILING / 255)
        x = jax.lax.reduce_window(y, 0.0, jax.lax.add, (1, 2, 2, 1), (1, 2, 2, 1), "VALID") / 4
    return descent.plain_cross_entropy(x.reshape(BATCH, -1) @ weights[-1], labels)


def in_tensorflow(weights: Any, x: Any, labels: Any) -> Any:
    for w in weights[:-1]:
        limit = tf.stop_gradient(1.01 * tf.reduce_max(abs(w), (0, 1, 2)))
        w = tf.quantization.fake_quant_with_min_max_vars_per_channel(w, -limit, limit, 8, True)
        x = tf.quantization.fake_quant_with_min_max_args(tf.nn.conv2d(x, w, 1, "SAME"), 0, CEILING)
        x = tf.nn.avg_pool2d(x, 2, 2, "VALID")
    return descent.tensorflow_cross_entropy(tf.reshape(x, [BATCH, -1]) @ weights[-1], labels)


def in_pytorch(weights: Any, x: Any, labels: Any) -> Any:
    for w in weights[:-1]:
        steps = 1.01 * w.detach().abs().amax((0, 1, 2)) / 127
        zeros = torch.zeros_like(steps, dtype=torch.int32)
        w = torch.fake_quantize_per_channel_affine(w, steps, zeros, 3, -127, 127)
        # Its own gradient would also pass for half a step beyond each end.
        y = descent.pytorch_convolution(x, w, 1).clamp(0, CEILING)
        y = torch.fake_quantize_per_tensor_affine(y, CEILING / 255, 0, 0, 255)
        x = torch.nn.functional.avg_pool2d(y.permute(0, 3, 1, 2), 2).permute(0, 2, 3, 1)
    return torch.nn.functional.cross_entropy(x.reshape(BATCH, -1) @ weights[-1], labels)


def sides() -> Iterator[Side]:
    filters = [(3, 3, *CHANNELS[layer : layer + 2]) for layer in range(3)]
    weights = descent.initial(*filters, ((SIZE // 8) ** 2 * CHANNELS[-1], CLASSES))
    labels = np.random.default_rng(0).integers(CLASSES, size=BATCH)
    given = weights, normal(BATCH, SIZE, SIZE, 3), labels
    yield descent.in_jax("jaxops", ours, *given)
    yield descent.in_jax("plain JAX", plain, *given)
    yield from descent.in_tensorflow(in_tensorflow, *given)
    yield from descent.in_pytorch(in_pytorch, *given)
