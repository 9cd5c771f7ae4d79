"""What the examples' training loops share."""

import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from graph_data import Graph

from jaxops.summary import SummaryWriter


@contextlib.contextmanager
def logging_to(logdir: Path | str) -> Iterator[SummaryWriter]:
    """A writer whose failure ends the program with a message and no traceback."""
    try:
        with SummaryWriter(logdir) as writer:
            yield writer
    except (ImportError, OSError) as error:
        sys.exit(str(error))
    print(f"to see the logs: tensorboard --logdir {logdir}")


def dropout(x: jax.Array, rate: float, key: jax.Array | None) -> jax.Array:
    if key is None:
        return x
    return jnp.where(jax.random.bernoulli(key, rate, x.shape), 0, x / (1 - rate))


def accuracy(logits: jax.Array, graph: Graph, nodes: np.ndarray) -> jax.Array:
    return jnp.mean(logits[nodes].argmax(axis=1) == graph.labels[nodes])
