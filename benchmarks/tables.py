"""Lookups and inserts of 64-bit keys, beside TensorFlow's `DenseHashTable`."""

import functools
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

import jaxops as ops
from benchmarks.harness import Side, in_tensorflow, jitted, tf
from jaxops.state import HashTable

MILLION = 10**6


def distinct_keys(count: int, stride: int | None = None) -> np.ndarray:
    rng = np.random.default_rng(0)
    return rng.choice(2**62, count, replace=False) if stride is None else np.arange(count) * stride


def dense_table(**options: Any) -> Any:
    with tf.device("CPU"):
        return tf.lookup.experimental.DenseHashTable(tf.int64, tf.float32, -1, -1, -2, **options)


def lookups(held: int, stride: int | None = None, absent: int = 0) -> Iterator[Side]:
    keys, values = distinct_keys(held + absent, stride), np.arange(held, dtype=np.float32)
    queries = np.random.default_rng(1).choice(keys, MILLION)
    table = HashTable(np.int64, np.float32, capacity=held).insert(keys[:held], values)
    yield jitted("jaxops", lambda table, ids: table.find(ids, -1), table, ops.wide(queries))
    # TensorFlow's time on keys that differ only in their high bits grows with their number, so
    # with a million it is given ordinary keys in their place.
    if stride and held == MILLION:
        keys, queries = distinct_keys(held), distinct_keys(held)[queries // stride]
    if tf:
        theirs = dense_table()
        theirs.insert(keys[:held], values)
        yield from in_tensorflow(theirs.lookup, queries)


def filling() -> Iterator[Side]:
    """Both sides start with all the room that they need."""
    keys, values = distinct_keys(MILLION), np.arange(MILLION, dtype=np.float32)

    def ours(keys: Any, values: jax.Array) -> HashTable:
        return HashTable(np.int64, np.float32, capacity=MILLION).insert(keys, values)

    def theirs(keys: Any, values: Any) -> Any:
        table = dense_table(initial_num_buckets=2**21)
        table.insert(keys, values)
        return table

    yield jitted("jaxops", ours, ops.wide(keys), values, view=lambda table: table.find(keys, -1))
    yield from in_tensorflow(theirs, keys, values, view=lambda table: table.lookup(keys))


def churn(capacity: int) -> Iterator[Side]:
    """Adds a batch of keys to a donated table and removes them again."""
    keys, values = distinct_keys(capacity // 2), np.ones(capacity // 2, np.float32)
    table = HashTable(np.int64, np.float32, capacity=capacity).insert(keys[4096:], values[4096:])
    batch = ops.wide(keys[:4096]), jax.device_put(values[:4096])
    step = jax.jit(lambda table, ids, new: table.insert(ids, new).remove(ids), donate_argnums=0)
    compiled = step.lower(table, *batch).compile()

    def run() -> jax.Array:
        nonlocal table
        table = jax.block_until_ready(compiled(table, *batch))
        return table.size

    yield Side("jaxops", run, compiled.memory_analysis().temp_size_in_bytes / 2**20)
    if tf:
        theirs = dense_table()
        theirs.insert(keys[4096:], values[4096:])

        def add_and_remove(ids: Any, new: Any) -> Any:
            theirs.insert(ids, new)
            theirs.remove(ids)
            return theirs.size()

        yield from in_tensorflow(add_and_remove, keys[:4096], values[:4096])


WORKLOADS = {
    "a million lookups among 100,000 keys": functools.partial(lookups, 10**5),
    "a million lookups among a million keys": functools.partial(lookups, MILLION),
    "the same lookups, half of them absent": functools.partial(lookups, MILLION, absent=MILLION),
    "the same lookups, of multiples of 2**32 in jaxops": functools.partial(lookups, MILLION, 2**32),
    "a million lookups among 500 multiples of 2**32": functools.partial(lookups, 500, 2**32),
    "a million inserts": filling,
    "4096 inserts and removals, capacity 100,000": functools.partial(churn, 10**5),
    "4096 inserts and removals, capacity 4 million": functools.partial(churn, 4 * MILLION),
}
