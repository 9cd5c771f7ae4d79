"""Trains a graph attention network (Veličković et al., 2018) on a sparse graph."""

import argparse
import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from graph_data import Graph, parse_arguments
from tqdm import trange
from training import accuracy, dropout, logging_to

import jaxops as ops
from jaxops.sparse import SparseTensor, sparse_softmax

HEADS, HIDDEN = 8, 8
DROPOUT = 0.6
WEIGHT_DECAY = 5e-4
LEARNING_RATE = 0.005


class Layer(NamedTuple):
    """`weights` is `(inputs, heads, width)`. The others score an edge's ends: `(heads, width)`."""

    weights: jax.Array
    receiver: jax.Array
    sender: jax.Array

    @classmethod
    def initial(cls, key: jax.Array, inputs: int, heads: int, width: int) -> "Layer":
        glorot = jax.nn.initializers.glorot_uniform(batch_axis=1, in_axis=0, out_axis=2)
        keys = jax.random.split(key, 3)
        scorers = (glorot(k, (1, heads, width))[0] for k in keys[1:])
        return cls(glorot(keys[0], (inputs, heads, width)), *scorers)


def attend(layer: Layer, adjacency: SparseTensor, x: Any, key: jax.Array | None) -> jax.Array:
    """Each node's weighted mean of its neighbours' messages: shape `(nodes, heads, width)`."""
    receivers, senders = adjacency.indices.T
    inputs, heads, width = layer.weights.shape
    messages = (x @ layer.weights.reshape(inputs, -1)).reshape(-1, heads, width)

    def head(
        messages: jax.Array, receiver: jax.Array, sender: jax.Array, key: jax.Array | None
    ) -> jax.Array:
        scores = jax.nn.leaky_relu(
            (messages @ receiver)[receivers] + (messages @ sender)[senders], 0.2
        )
        attention = sparse_softmax(adjacency.with_values(scores))
        keys = (None, None) if key is None else jax.random.split(key)
        attention = attention.with_values(dropout(attention.values, DROPOUT, keys[0]))
        return attention @ dropout(messages, DROPOUT, keys[1])

    keys = None if key is None else jax.random.split(key, heads)
    return jax.vmap(head, (1, 0, 0, 0), 1)(messages, layer.receiver, layer.sender, keys)


def network(
    layers: list[Layer],
    adjacency: SparseTensor,
    features: SparseTensor,
    key: jax.Array | None = None,
) -> jax.Array:
    """The logits. A `key` turns dropout on."""
    keys = [None] * 4 if key is None else jax.random.split(key, 4)
    features = features.with_values(dropout(features.values, DROPOUT, keys[0]))
    hidden = jax.nn.elu(attend(layers[0], adjacency, features, keys[1]))
    hidden = dropout(hidden.reshape(len(hidden), -1), DROPOUT, keys[2])
    return attend(layers[1], adjacency, hidden, keys[3]).mean(axis=1)


def train(
    graph: Graph,
    inputs: list[SparseTensor],
    writer: ops.summary.SummaryWriter,
    steps: int,
    seed: int,
) -> list[Layer]:
    """The layers of the step with the lowest validation loss."""
    first_key, second_key, dropout_key = jax.random.split(jax.random.key(seed), 3)
    optimizer = optax.chain(optax.add_decayed_weights(WEIGHT_DECAY), optax.adam(LEARNING_RATE))

    def loss(layers: list[Layer], inputs: Any, nodes: Any, key: jax.Array | None) -> jax.Array:
        logits, labels = network(layers, *inputs, key)[nodes], graph.labels[nodes]
        return ops.nn.sparse_softmax_cross_entropy_with_logits(logits, labels).loss.mean()

    @functools.partial(jax.jit, donate_argnums=1)
    def step(layers: list[Layer], state: Any, inputs: Any, i: int) -> tuple[Any, Any, jax.Array]:
        key = jax.random.fold_in(dropout_key, i)
        value, gradients = jax.value_and_grad(loss)(layers, inputs, graph.train, key)
        updates, state = optimizer.update(gradients, state, layers)
        layers = optax.apply_updates(layers, updates)
        validation = loss(layers, inputs, graph.val, None)
        writer.scalar("loss", {"training": value, "validation": validation}, i)
        return layers, state, validation

    best = layers = [
        Layer.initial(first_key, graph.features.shape[1], HEADS, HIDDEN),
        Layer.initial(second_key, HEADS * HIDDEN, 1, graph.num_classes),
    ]
    state, lowest = optimizer.init(layers), jnp.inf
    with trange(steps, desc="training", unit="step") as progress:
        for i in progress:
            layers, state, validation = step(layers, state, inputs, i)
            if validation < lowest:
                best, lowest = layers, validation
            progress.set_postfix({"validation loss": f"{validation:.3f}"}, refresh=False)
    return best


def main() -> None:
    options, graph = parse_arguments(argparse.ArgumentParser(description=__doc__), steps=500)
    print(graph)
    inputs = [SparseTensor.from_scipy(matrix) for matrix in (graph.adjacency, graph.features)]
    with logging_to(options.logdir) as writer:
        layers = train(graph, inputs, writer, options.steps, options.seed)
    print(f"test accuracy {accuracy(jax.jit(network)(layers, *inputs), graph, graph.test):.3f}")


if __name__ == "__main__":
    main()
