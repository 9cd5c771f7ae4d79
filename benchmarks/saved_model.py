"""Keras models that TensorFlow exports and runs, and that jaxops loads and compiles."""

import functools
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np

from benchmarks.harness import Side, median_seconds, print_header, print_row, require_agreement, tf
from jaxops import saved_model


def mobilenet(keras: Any) -> tuple[Any, np.ndarray]:
    model = keras.applications.MobileNetV2(weights=None, classifier_activation=None)
    x = np.random.default_rng(0).random((8, 224, 224, 3), np.float32)
    for layer in model.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0.0
    model(x, training=True)  # Without these statistics the logits vanish.
    return model, x


def lstm(keras: Any) -> tuple[Any, np.ndarray]:
    layers = keras.layers
    tokens = keras.Input((100,), dtype="int32")
    x = layers.Bidirectional(layers.LSTM(128))(layers.Embedding(10_000, 128)(tokens))
    return keras.Model(tokens, layers.Dense(10)(x)), _tokens(32, 100)


def transformer(keras: Any) -> tuple[Any, np.ndarray]:
    layers = keras.layers
    tokens = keras.Input((128,), dtype="int32")
    x = layers.Embedding(10_000, 256)(tokens)
    for _ in range(4):
        x = layers.LayerNormalization()(x + layers.MultiHeadAttention(4, 64)(x, x))
        x = layers.LayerNormalization()(x + layers.Dense(256)(layers.Dense(1024, "gelu")(x)))
    return keras.Model(tokens, layers.Dense(10)(x)), _tokens(8, 128)


def _tokens(*shape: int) -> np.ndarray:
    return np.random.default_rng(0).integers(10_000, size=shape, dtype=np.int32)


def timed(function: Callable[[], Any]) -> tuple[Any, float]:
    start = time.perf_counter()
    return function(), time.perf_counter() - start


def sides(folder: str, x: np.ndarray) -> Iterator[tuple[Side, float, float]]:
    """Each with the seconds to load it, and those of its first call."""
    model, loading = timed(lambda: saved_model.load(folder))
    run = functools.partial(jax.jit(model.apply), model.params, jax.device_put(x))
    side = Side("jaxops", lambda: jax.block_until_ready(run()))
    yield side, loading, timed(side.run)[1]
    loaded, loading = timed(lambda: tf.saved_model.load(folder))
    tensor = tf.constant(x)
    side = Side("TensorFlow", lambda: loaded.signatures["serving_default"](tensor))
    yield side, loading, timed(side.run)[1]


NETWORKS = {
    "MobileNetV2 on 8 images": mobilenet,
    "bidirectional LSTM on 32 x 100 tokens": lstm,
    "transformer on 8 x 128 tokens": transformer,
}


def report(keyword: str) -> None:
    chosen = {name: build for name, build in NETWORKS.items() if tf and keyword in name}
    print_header("SavedModel", "jaxops", "TensorFlow", "load", "first call")
    ratios = []
    for name, build in chosen.items():
        with tempfile.TemporaryDirectory() as folder, tf.device("CPU"):
            model, x = build(tf.keras)
            model.export(folder, verbose=False)
            both, loads, firsts = zip(*sides(folder, x), strict=True)
            require_agreement(name, list(both))
            ours, theirs = median_seconds({side.name: side.run for side in both}).values()
        ratios.append(theirs / ours)
        starts = (f"{a:.1f} s (TensorFlow {b:.1f} s)" for a, b in (loads, firsts))
        print_row(name, f"{ours * 1e3:.1f} ms", f"{ratios[-1]:.2f}x", *starts)
    if ratios:
        print_row("geometric mean", "", f"{statistics.geometric_mean(ratios):.2f}x", "", "")
