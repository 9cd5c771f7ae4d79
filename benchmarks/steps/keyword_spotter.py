"""From a second of samples to log-mel bands, and through separable convolutions to a loss."""

from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.harness import Side, tf, torch
from benchmarks.sparse import normal
from benchmarks.steps import descent
from jaxops import nn, signal

BATCH, RATE, CLASSES = 64, 16_000, 12
FRAME, STEP, BANDS, CHANNELS, BLOCKS = 512, 160, 41, 64, 4
"""Frames and bands come in odd numbers, for which PyTorch pads as the others do."""


def network(
    weights: Any, bands: Any, convolve: Callable[..., Any], relu: Callable[..., Any]
) -> Any:
    x = bands[..., None]
    for layer, filter in enumerate(weights[:-1]):
        x = relu(convolve(x, filter, 1 if layer else 2))
    return x


def convolution(namespace: Any, depthwise: Callable[..., Any], reshape: Any) -> Callable[..., Any]:
    def convolve(x: Any, filter: Any, stride: int) -> Any:
        if filter.shape[2] == x.shape[3]:
            return namespace.conv2d(x, filter, stride, "SAME")
        return depthwise(x, reshape(filter, (3, 3, CHANNELS, 1)), [1] * 4, "SAME")

    return convolve


def ours(weights: Any, samples: Any, labels: Any, mel: Any) -> Any:
    bands = jnp.log(abs(signal.stft(samples, FRAME, STEP)) @ mel + 1e-6)
    convolve = convolution(nn, nn.depthwise_conv2d_native, jnp.reshape)
    logits = network(weights, bands, convolve, jax.nn.relu).mean((1, 2)) @ weights[-1]
    return nn.sparse_softmax_cross_entropy_with_logits(logits, labels).loss.mean()


def plain(weights: Any, samples: Any, labels: Any, mel: Any) -> Any:
    places = jnp.arange(0, RATE - FRAME + 1, STEP)[:, None] + jnp.arange(FRAME)
    spectra = jnp.fft.rfft(samples[:, places] * jnp.hanning(FRAME + 1)[:-1])
    x = network(weights, jnp.log(abs(spectra) @ mel + 1e-6), descent.plain_convolution, jax.nn.relu)
    return descent.plain_cross_entropy(x.mean((1, 2)) @ weights[-1], labels)


def in_tensorflow(weights: Any, samples: Any, labels: Any, mel: Any) -> Any:
    bands = tf.math.log(abs(tf.signal.stft(samples, FRAME, STEP)) @ mel + 1e-6)
    x = network(weights, bands, convolution(tf.nn, tf.nn.depthwise_conv2d, tf.reshape), tf.nn.relu)
    return descent.tensorflow_cross_entropy(tf.reduce_mean(x, (1, 2)) @ weights[-1], labels)


def in_pytorch(weights: Any, samples: Any, labels: Any, mel: Any) -> Any:
    window = torch.hann_window(FRAME)
    spectra = torch.stft(samples, FRAME, STEP, window=window, center=False, return_complex=True)
    bands = (spectra.abs().mT @ mel + 1e-6).log()
    x = network(weights, bands, descent.pytorch_convolution, torch.relu)
    return torch.nn.functional.cross_entropy(x.mean((1, 2)) @ weights[-1], labels)


def sides() -> Iterator[Side]:
    block = (3, 3, 1, CHANNELS), (1, 1, CHANNELS, CHANNELS)
    weights = descent.initial((9, 5, 1, CHANNELS), *block * BLOCKS, (CHANNELS, CLASSES))
    mel = np.asarray(signal.linear_to_mel_weight_matrix(BANDS, FRAME // 2 + 1, RATE, 20, 7600))
    labels = np.random.default_rng(0).integers(CLASSES, size=BATCH)
    given = weights, normal(BATCH, RATE) / 10, labels, mel
    yield descent.in_jax("jaxops", ours, *given)
    yield descent.in_jax("plain JAX", plain, *given)
    yield from descent.in_tensorflow(in_tensorflow, *given)
    yield from descent.in_pytorch(in_pytorch, *given)
