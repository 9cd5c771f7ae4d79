"""A sparse optimizer step on donated tables, beside TensorFlow's and Optax's dense one."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.harness import Side, installed, tf
from benchmarks.sparse import normal
from jaxops import train

BATCH, WIDTH, RATE = 4096, 16, 0.01
optax = installed("optax")


def stepping(name: str, step: Callable[..., Any], state: Any, *batch: Any) -> Side:
    """Each call goes on from the state that the last one left."""
    batch = jax.device_put(batch)

    def compile() -> Any:
        return jax.jit(step, donate_argnums=0).lower(state, *batch).compile()

    compiled = compile()

    def run() -> jax.Array:
        nonlocal state
        state = jax.block_until_ready(compiled(state, *batch))
        return state[0]

    memory = compiled.memory_analysis().temp_size_in_bytes / 2**20
    return Side(name, run, memory, lambda table: table[batch[1]], compile)


def adagrad(rows: int, skewed: bool = False) -> Iterator[Side]:
    rng, grad = np.random.default_rng(0), normal(BATCH, WIDTH)
    ids = rng.zipf(1.1, BATCH) % rows if skewed else rng.choice(rows, BATCH, replace=False)
    ids = ids.astype(np.int32)

    def ours(tables: Any, grad: jax.Array, ids: jax.Array) -> Any:
        return tuple(train.sparse_apply_adagrad(*tables, RATE, grad, ids))

    tables = jnp.zeros((rows, WIDTH)), jnp.full((rows, WIDTH), 0.1, jnp.float32)
    yield stepping("jaxops", ours, tables, grad, ids)
    if tf:
        yield in_tensorflow(rows, grad, ids, checked=not skewed)
    if optax and not skewed:
        optimizer, table = optax.adagrad(RATE, eps=0), jnp.zeros((rows, WIDTH))

        def dense(state: Any, grad: jax.Array, ids: jax.Array) -> Any:
            updates, slots = optimizer.update(jnp.zeros_like(state[0]).at[ids].add(grad), state[1])
            return optax.apply_updates(state[0], updates), slots

        yield stepping("Optax", dense, (table, optimizer.init(table)), grad, ids)


def in_tensorflow(rows: int, grad: np.ndarray, ids: np.ndarray, checked: bool) -> Side:
    """Its threads race on a repeated row, so that only a result without repeats can be checked."""
    var, accum = (tf.Variable(tf.fill((rows, WIDTH), start)) for start in (0.0, 0.1))
    given = dict(lr=tf.constant(RATE), grad=tf.constant(grad), indices=tf.constant(ids))

    def run() -> None:
        tf.raw_ops.ResourceSparseApplyAdagrad(var=var.handle, accum=accum.handle, **given)

    return Side("TensorFlow", run, view=lambda _: [var.sparse_read(ids)] * checked)


def both_sizes() -> Iterator[Side]:
    yield next(adagrad(10**7))
    yield next(adagrad(10**5))._replace(name="jaxops on 100,000 rows")


def adam_by_rows() -> Iterator[Side]:
    if not optax:
        return
    rows, grad = train.by_rows(optax.adam(RATE)), normal(BATCH, WIDTH)

    def ours(state: Any, grad: jax.Array, ids: jax.Array) -> Any:
        return rows.apply(*state, ids, grad)

    for name, count in {"jaxops": 2_000_000, "jaxops on 20,000 rows": 20_000}.items():
        ids = np.random.default_rng(0).choice(count, BATCH, replace=False).astype(np.int32)
        table = jnp.zeros((count, WIDTH))
        yield stepping(name, ours, (table, rows.init(table)), grad, ids)


WORKLOADS = {
    "Adagrad, 4096 of 100,000 rows of 16": functools.partial(adagrad, 10**5),
    "Adagrad, 4096 of 10 million rows": functools.partial(adagrad, 10**7),
    "Adagrad, 4096 power-law ids of 10 million rows": functools.partial(
        adagrad, 10**7, skewed=True
    ),
    "Adagrad on 10 million rows, in turns with the small table": both_sizes,
    "`by_rows(adam)`, 4096 of 2 million rows of 16": adam_by_rows,
}
