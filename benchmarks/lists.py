"""Pushes and pops in a compiled loop, beside a `TensorArray` in a `tf.function`."""

import functools
import itertools
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks import harness
from benchmarks.harness import Side, tf
from benchmarks.sparse import normal
from jaxops.state import TensorList

STEPS, WIDTH, CAPACITIES = 10_000, 16, (10**4, 10**6)


def in_jaxops(capacity: int, rows: np.ndarray, pops: bool) -> Side:
    def step(items: TensorList, rows: jax.Array) -> tuple[TensorList, jax.Array]:
        # Only the size is reset, since clearing the whole buffer would be timed too.
        items = jax.tree.map(lambda leaf: leaf if leaf.ndim else jnp.zeros_like(leaf), items)
        items, _ = jax.lax.scan(lambda items, row: (items.push(row), None), items, rows)
        if pops:
            return jax.lax.scan(lambda items, _: tuple(items.pop()), items, length=STEPS)
        return items, items.get(STEPS - 1)

    items, rows = TensorList([WIDTH], np.float32, capacity=capacity), jax.device_put(rows)
    compiled = jax.jit(step, donate_argnums=0)

    def run() -> jax.Array:
        nonlocal items
        items, result = jax.block_until_ready(compiled(items, rows))
        return result

    return Side("jaxops", run)


def in_tensorflow(capacity: int, rows: np.ndarray, pops: bool) -> Iterator[Side]:
    """A `TensorArray` has no pop, so it reads the rows from the last to the first."""

    def step(rows: Any) -> Any:
        items = tf.TensorArray(tf.float32, capacity, element_shape=[WIDTH])
        for index in tf.range(STEPS):
            items = items.write(index, rows[index])
        if not pops:
            return items.read(STEPS - 1)
        popped = tf.TensorArray(tf.float32, STEPS, element_shape=[WIDTH])
        for index in tf.range(STEPS):
            popped = popped.write(index, items.read(STEPS - 1 - index))
        return popped.stack()

    if tf:
        yield from harness.in_tensorflow(tf.function(step), rows)


def pushing(capacity: int, pops: bool) -> Iterator[Side]:
    rows = normal(STEPS, WIDTH)
    yield in_jaxops(capacity, rows, pops)
    yield from in_tensorflow(capacity, rows, pops)


WORKLOADS = {
    f"{STEPS:,} pushes{' and pops' * pops}, capacity {capacity:,}": functools.partial(
        pushing, capacity, pops
    )
    for pops, capacity in itertools.product((False, True), CAPACITIES)
}
