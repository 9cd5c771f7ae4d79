"""Trains GraphSAGE on sampled neighbourhoods. Sampling and the update are one compiled step."""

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
from jaxops.sparse import SparseTensor

BATCH = 64
NEIGHBOURS = 5
HIDDEN = 64
DROPOUT = 0.5
LEARNING_RATE = 0.01
WEIGHT_DECAY = 5e-4

Params = list[jax.Array]


class Block(NamedTuple):
    """What one layer reads: some `nodes`, and for each of its outputs a row of links to them."""

    nodes: jax.Array
    links: SparseTensor


def sampled(adjacency: SparseTensor, targets: jax.Array, key: jax.Array) -> Block:
    """Each target with a few of its neighbours, drawn with replacement."""
    rows, count = adjacency.take(targets), len(targets)
    degrees = rows.with_values(rows.mask).sum(1)
    ranks = jax.random.randint(key, (count, NEIGHBOURS), 0, degrees[:, None])
    neighbours = rows.indices[(degrees.cumsum() - degrees)[:, None] + ranks, 1]
    drawn = jnp.column_stack([targets, neighbours]).ravel()
    nodes, places = ops.unique(drawn, size=min(len(drawn), adjacency.shape[0])).value
    indices = jnp.column_stack([jnp.arange(count).repeat(NEIGHBOURS + 1), places])
    links = SparseTensor(indices, jnp.ones(len(drawn)), (count, len(nodes)))
    return Block(nodes, links.map_values(jnp.ones_like))


def network(
    params: Params, features: SparseTensor, links: list[SparseTensor], key: jax.Array | None = None
) -> jax.Array:
    """The logits. Each layer averages a node with its neighbours; a `key` turns dropout on."""
    keys = (None, None) if key is None else jax.random.split(key)
    x = features.map_values(lambda values: dropout(values, DROPOUT, keys[0])) @ params[0]
    x = jax.nn.relu(ops.sparse.aggregate(links[0], x, reduce="mean"))
    return ops.sparse.aggregate(links[1], dropout(x, DROPOUT, keys[1]) @ params[1], reduce="mean")


def train(
    graph: Graph,
    adjacency: SparseTensor,
    features: SparseTensor,
    writer: ops.summary.SummaryWriter,
    steps: int,
    seed: int,
) -> Params:
    *initial_keys, step_key = jax.random.split(jax.random.key(seed), 3)
    schedule = optax.cosine_decay_schedule(LEARNING_RATE, steps, alpha=0.1)
    optimizer = optax.chain(optax.add_decayed_weights(WEIGHT_DECAY), optax.adam(schedule))

    def loss(params: Params, key: jax.Array) -> jax.Array:
        keys = jax.random.split(key, 4)
        batch = jax.random.permutation(keys[0], graph.train)[:BATCH]
        last = sampled(adjacency, batch, keys[1])
        first = sampled(adjacency, last.nodes, keys[2])
        logits = network(params, features.take(first.nodes), [first.links, last.links], keys[3])
        labels = jnp.asarray(graph.labels)[batch]
        return ops.nn.sparse_softmax_cross_entropy_with_logits(logits, labels).loss.mean()

    @functools.partial(jax.jit, donate_argnums=(0, 1))
    def step(params: Params, state: Any, i: int) -> tuple[Params, Any, jax.Array]:
        value, gradients = jax.value_and_grad(loss)(params, jax.random.fold_in(step_key, i))
        writer.scalar("train/loss", value, i)
        updates, state = optimizer.update(gradients, state, params)
        return optax.apply_updates(params, updates), state, value

    shapes = (features.shape[1], HIDDEN), (HIDDEN, graph.num_classes)
    params = list(map(jax.nn.initializers.glorot_uniform(), initial_keys, shapes))
    state = optimizer.init(params)
    with trange(steps, desc="training", unit="step") as progress:
        for i in progress:
            params, state, value = step(params, state, i)
            progress.set_postfix(loss=f"{value:.3f}", refresh=False)
    return params


def main() -> None:
    options, graph = parse_arguments(argparse.ArgumentParser(description=__doc__), steps=300)
    print(graph)
    adjacency = SparseTensor.from_scipy(graph.adjacency).map_values(jnp.ones_like)
    features = SparseTensor.from_scipy(graph.features)
    with logging_to(options.logdir) as writer:
        params = train(graph, adjacency, features, writer, options.steps, options.seed)
    logits = jax.jit(network)(params, features, [adjacency, adjacency])
    print(f"test accuracy {accuracy(logits, graph, graph.test):.3f}")


if __name__ == "__main__":
    main()
