"""The stateless samplers beside TensorFlow's, which must give the same numbers."""

from collections.abc import Iterator
from typing import Any

import numpy as np

import jaxops as ops
from benchmarks.harness import Side, in_tensorflow, jitted, tf

SHAPE = [2000, 2000]
SEED = np.int32([1, 2])


def beside_tensorflow(name: str, **options: Any) -> Iterator[Side]:
    yield jitted("jaxops", lambda seed: getattr(ops.random, name)(SHAPE, seed, **options), SEED)
    yield from in_tensorflow(lambda seed: getattr(tf.random, name)(SHAPE, seed, **options), SEED)


def categorical(classes: int, count: int) -> Iterator[Side]:
    """Only the first row is compared: the others depend on TensorFlow's number of threads."""
    logits = np.random.default_rng(0).standard_normal((64, classes), np.float32)
    side = dict(view=lambda drawn: drawn[0, :100])
    yield jitted(
        "jaxops",
        lambda x, seed: ops.random.stateless_categorical(x, count, seed),
        logits,
        SEED,
        **side,
    )
    yield from in_tensorflow(
        lambda x, seed: tf.random.stateless_categorical(x, count, seed), logits, SEED, **side
    )


WORKLOADS = {
    "uniform, 4 million": lambda: beside_tensorflow("stateless_uniform"),
    "uniform integers, 4 million": lambda: beside_tensorflow(
        "stateless_uniform", minval=0, maxval=1000, dtype=np.int32
    ),
    "normal, 4 million": lambda: beside_tensorflow("stateless_normal"),
    "truncated normal, 4 million": lambda: beside_tensorflow("stateless_truncated_normal"),
    "categorical, 64 x 1 of 32,000 classes": lambda: categorical(32_000, 1),
    "categorical, 64 x 10,000 of 1000 classes": lambda: categorical(1000, 10_000),
}
