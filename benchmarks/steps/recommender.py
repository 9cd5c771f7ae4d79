"""Bags of ids, a small network, and Adagrad on the rows that the bags have touched."""

from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from benchmarks.harness import Side, tf, torch
from benchmarks.sparse import normal
from benchmarks.steps.descent import RATE, descended, initial
from benchmarks.updates import stepping
from jaxops import nn, sparse, train

ROWS, WIDTH, BATCH, IDS, HIDDEN = 10**6, 32, 4096, 100_000, 128
FIRST_SUM = 0.1
ADAGRAD = train.by_rows(optax.adagrad(RATE, FIRST_SUM, eps=0))


def logits_of(weights: Any, bags: jax.Array) -> jax.Array:
    return (jax.nn.relu(bags @ weights[0]) @ weights[1])[:, 0]


def ours(state: Any, labels: jax.Array, ids: jax.Array, owners: jax.Array) -> Any:
    def loss(weights: Any, bags: jax.Array) -> jax.Array:
        return nn.sigmoid_cross_entropy_with_logits(labels, logits_of(weights, bags)).sum() / 64

    table, sums, weights = state
    bags = sparse.sparse_segment_sum(table, ids, owners, num_segments=BATCH)
    by_weights, by_bags = jax.grad(loss, (0, 1))(weights, bags)
    return *ADAGRAD.apply(table, sums, ids, by_bags[owners]), descended(weights, by_weights)


def plain(state: Any, labels: jax.Array, ids: jax.Array, owners: jax.Array) -> Any:
    def loss(weights: Any, bags: jax.Array) -> jax.Array:
        return optax.sigmoid_binary_cross_entropy(logits_of(weights, bags), labels).sum() / 64

    table, sums, weights = state
    bags = jax.ops.segment_sum(table[ids], owners, BATCH, indices_are_sorted=True)
    by_weights, by_bags = jax.grad(loss, (0, 1))(weights, bags)
    rows, places = jnp.unique(ids, return_inverse=True, size=IDS, fill_value=ROWS)
    gradient = jax.ops.segment_sum(by_bags[owners], places, IDS)
    sums = sums.at[rows].add(gradient**2)
    table = table.at[rows].add(-RATE * gradient * jax.lax.rsqrt(sums[rows]))
    return table, sums, descended(weights, by_weights)


def in_tensorflow(start: np.ndarray, first_weights: Any, *batch: np.ndarray) -> Side:
    table, sums = tf.Variable(start), tf.Variable(tf.fill(start.shape, FIRST_SUM))
    weights = list(map(tf.Variable, first_weights))

    @tf.function
    def step(labels: Any, ids: Any, owners: Any) -> None:
        rows, places = tf.unique(ids)
        found = table.sparse_read(rows)
        with tf.GradientTape() as tape:
            tape.watch(found)
            bags = tf.sparse.segment_sum(found, places, owners)
            logits = (tf.nn.relu(bags @ weights[0]) @ weights[1])[:, 0]
            loss = tf.reduce_sum(tf.nn.sigmoid_cross_entropy_with_logits(labels, logits)) / 64
        by_weights, by_rows = tape.gradient(loss, [weights, found])
        tf.raw_ops.ResourceSparseApplyAdagrad(
            var=table.handle, accum=sums.handle, lr=RATE, grad=by_rows, indices=rows
        )
        for weight, gradient in zip(weights, by_weights, strict=True):
            weight.assign_sub(RATE * gradient)

    given = list(map(tf.constant, batch))
    return Side("TensorFlow", lambda: step(*given), view=lambda _: table.sparse_read(batch[1]))


def in_pytorch(start: np.ndarray, first_weights: Any, *batch: np.ndarray) -> Side:
    table, *weights = (torch.tensor(x, requires_grad=True) for x in (start, *first_weights))
    offsets = np.searchsorted(batch[2], np.arange(BATCH))
    labels, ids, offsets = map(torch.tensor, (batch[0], np.int64(batch[1]), offsets))
    adagrad = torch.optim.Adagrad([table], RATE, initial_accumulator_value=FIRST_SUM, eps=0)
    optimizers, functions = [adagrad, torch.optim.SGD(weights, RATE)], torch.nn.functional

    torch.sparse.check_sparse_tensor_invariants.disable()

    def step() -> None:
        bags = functions.embedding_bag(ids, table, offsets, mode="sum", sparse=True)
        logits = ((bags @ weights[0]).relu() @ weights[1])[:, 0]
        loss = functions.binary_cross_entropy_with_logits(logits, labels, reduction="sum") / 64
        loss.backward()
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()

    return Side("PyTorch", step, view=lambda _: table[ids])


def sides() -> Iterator[Side]:
    rng = np.random.default_rng(0)
    ids = np.int32(rng.permutation(ROWS)[rng.zipf(1.1, IDS) % ROWS])
    owners = np.sort(rng.integers(BATCH, size=IDS, dtype=np.int32))
    batch = np.float32(rng.random(BATCH) < 0.5), ids, owners
    table, weights = normal(ROWS, WIDTH) / 100, initial((WIDTH, HIDDEN), (HIDDEN, 1))
    for name, step, sums in [
        ("jaxops", ours, ADAGRAD.init(table)),
        ("plain JAX", plain, jnp.full_like(table, FIRST_SUM)),
    ]:
        yield stepping(name, step, jax.tree.map(jnp.array, (table, sums, weights)), *batch)
    if tf:
        yield in_tensorflow(table, weights, *batch)
    if torch:
        yield in_pytorch(table, weights, *batch)
