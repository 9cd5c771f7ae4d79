"""What the graph examples' training loops share."""

import jax
import jax.numpy as jnp
import numpy as np
from graph_data import Graph


def dropout(x: jax.Array, rate: float, key: jax.Array | None) -> jax.Array:
    if key is None:
        return x
    return jnp.where(jax.random.bernoulli(key, rate, x.shape), 0, x / (1 - rate))


def accuracy(logits: jax.Array, graph: Graph, nodes: np.ndarray) -> jax.Array:
    return jnp.mean(logits[nodes].argmax(axis=1) == graph.labels[nodes])
