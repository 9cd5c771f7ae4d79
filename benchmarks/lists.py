"""Pushes and pops in a compiled loop, whose time must not depend on the list's capacity."""

from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from benchmarks import harness
from benchmarks.harness import Side, tf
from benchmarks.sparse import normal
from jaxops.state import TensorList

STEPS, WIDTH, CAPACITIES = 10_000, 16, (10**4, 10**6)


def pushes(items: TensorList, rows: jax.Array) -> TensorList:
    return jax.lax.scan(lambda items, row: (items.push(row), None), items, rows)[0]


def pops(items: TensorList) -> tuple[TensorList, jax.Array]:
    return jax.lax.scan(lambda items, _: tuple(items.pop()), items, length=STEPS)


def in_jaxops(capacity: int, rows: np.ndarray) -> Side:
    """Pushes all rows and pops them again, on a donated list."""
    items, rows = TensorList([WIDTH], np.float32, capacity=capacity), jax.device_put(rows)
    step = jax.jit(lambda items, rows: pops(pushes(items, rows)), donate_argnums=0)

    def run() -> jax.Array:
        nonlocal items
        items, popped = jax.block_until_ready(step(items, rows))
        return popped

    return Side("jaxops", run)


def in_tensorflow(capacity: int, rows: np.ndarray) -> Iterator[Side]:
    """A `TensorArray` has no pop, so it writes all rows and reads them again."""

    def both_ways(rows: Any) -> Any:
        items = tf.TensorArray(tf.float32, capacity, element_shape=[WIDTH])
        popped = tf.TensorArray(tf.float32, STEPS, element_shape=[WIDTH])
        for index in tf.range(STEPS):
            items = items.write(index, rows[index])
        for index in tf.range(STEPS):
            popped = popped.write(index, items.read(STEPS - 1 - index))
        return popped.stack()

    if tf:
        function = tf.function(both_ways)
        yield from harness.in_tensorflow(function, rows)


def report(keyword: str) -> None:
    harness.print_header("workload", "jaxops", "TensorFlow")
    rows = normal(STEPS, WIDTH)
    for capacity in CAPACITIES:
        name = f"a push and a pop of {WIDTH} floats, capacity {capacity:,}"
        if keyword in name:
            sides = [in_jaxops(capacity, rows), *in_tensorflow(capacity, rows)]
            harness.require_agreement(name, sides)
            seconds = harness.median_seconds({side.name: side.run for side in sides})
            times = [f"{total / STEPS * 1e9:,.0f} ns" for total in seconds.values()]
            harness.print_row(name, *times, *[""] * (not tf))
