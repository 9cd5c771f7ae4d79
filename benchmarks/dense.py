"""Dense ops that search, group and accumulate, beside TensorFlow's.

An op whose result's size depends on the data runs twice: under `jit` with `size=`, and eagerly.
"""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np

import jaxops as ops
from benchmarks.harness import Side, in_tensorflow, jitted, raw_op, tf
from benchmarks.sparse import normal, triple
from jaxops.sparse import SparseTensor

COUNT = 1_000_000
ROWS, WIDTH, SEGMENTS, PARTS = 200_000, 64, 10_000, 8


def ids(limit: int, count: int = COUNT) -> np.ndarray:
    return np.random.default_rng(count).integers(limit, size=count, dtype=np.int32)


def sized(
    ours: Callable[..., Any], theirs: Callable[..., Any], *args: Any, eager: bool
) -> Iterator[Side]:
    """Under `jit`, `size=` is just what the result needs."""
    if eager:
        on_device = jax.device_put(args)
        yield Side("jaxops", lambda: jax.block_until_ready(ours(*on_device)))
    else:
        exact = ours(*args)
        size = max(map(len, exact)) if isinstance(exact, list) else len(jax.tree.leaves(exact)[0])
        yield jitted("jaxops", functools.partial(ours, size=size), *args, view=unpadded)
    yield from in_tensorflow(theirs, *args)


def unpadded(result: Any) -> Any:
    if isinstance(result, list):
        return [np.asarray(part.value)[: int(part.count)] for part in result]
    return result.value


def unique(limit: int, eager: bool) -> Iterator[Side]:
    return sized(ops.unique, lambda x: tf.unique(x), ids(limit), eager=eager)


def where(eager: bool) -> Iterator[Side]:
    return sized(ops.where, lambda x: tf.where(x), normal(2000, 2000) > 0.5, eager=eager)


def difference(eager: bool) -> Iterator[Side]:
    x, y = ids(COUNT), ids(COUNT, COUNT // 4)
    return sized(ops.set_diff1d, lambda x, y: tf.raw_ops.ListDiff(x=x, y=y), x, y, eager=eager)


def partition(shape: tuple[int, ...], eager: bool) -> Iterator[Side]:
    return sized(
        functools.partial(ops.dynamic_partition, num_partitions=PARTS),
        lambda data, partitions: tf.dynamic_partition(data, partitions, PARTS),
        normal(*shape),
        ids(PARTS, shape[0]),
        eager=eager,
    )


def stitch(shape: tuple[int, ...], eager: bool) -> Iterator[Side]:
    members = [np.flatnonzero(ids(PARTS, shape[0]) == part) for part in range(PARTS)]
    data = normal(*shape)
    return sized(
        ops.dynamic_stitch,
        lambda indices, data: tf.dynamic_stitch(indices, data),
        [part.astype(np.int32) for part in members],
        [data[part] for part in members],
        eager=eager,
    )


def sorted_segments(name: str, shape: tuple[int, ...]) -> Iterator[Side]:
    arguments = 1 + normal(*shape) / 100, np.sort(ids(SEGMENTS, shape[0]))
    ours = functools.partial(getattr(ops.math, name), num_segments=SEGMENTS)
    yield jitted("jaxops", ours, *arguments)
    yield from in_tensorflow(lambda *args: getattr(tf.math, name)(*args), *arguments)


def unsorted_segments(tf_op: str, shape: tuple[int, ...]) -> Iterator[Side]:
    data, segment_ids = 1 + normal(*shape) / 100, ids(SEGMENTS, shape[0])
    return raw_op(tf_op, {"num_segments": SEGMENTS}, data=data, segment_ids=segment_ids)


def edit_distance(batch: int, longest: int) -> Iterator[Side]:
    def sequences(seed: int) -> SparseTensor:
        rng = np.random.default_rng(seed)
        lengths = rng.integers(longest // 2, longest + 1, (batch, 1))
        tokens = rng.integers(1, 30, (batch, longest), np.int32)
        return SparseTensor.from_dense(tokens * (np.arange(longest) < lengths))

    pair = sequences(0), sequences(1)
    yield jitted("jaxops", ops.edit_distance, *pair)
    yield from in_tensorflow(
        lambda *parts: tf.edit_distance(*(tf.SparseTensor(*part) for part in parts)),
        *map(triple, pair),
    )


SHAPES = {"scalars": (COUNT,), f"rows of {WIDTH}": (ROWS, WIDTH)}
SIZED: dict[str, Callable[..., Iterator[Side]]] = {
    "unique, 10,000 distinct": functools.partial(unique, 10_000),
    "unique, all distinct": functools.partial(unique, 2**31),
    "where": where,
    "set_diff1d": difference,
    **{
        f"{function.__name__}, {label}": functools.partial(function, shape)
        for function in (partition, stitch)
        for label, shape in SHAPES.items()
    },
}
WORKLOADS: dict[str, Callable[[], Iterator[Side]]] = {
    **{
        f"{name}{', eager' * eager}": functools.partial(workload, eager=eager)
        for name, workload in SIZED.items()
        for eager in (False, True)
    },
    **{
        f"segment {name}, {label}": functools.partial(sorted_segments, f"segment_{name}", shape)
        for name in ("sum", "mean", "max")
        for label, shape in SHAPES.items()
    },
    **{
        f"unsorted segment {name}, {label}": functools.partial(
            unsorted_segments, f"UnsortedSegment{name.title()}", shape
        )
        for name in ("sum", "max")
        for label, shape in SHAPES.items()
    },
    "cumsum, vector": lambda: raw_op("Cumsum", {"axis": 0}, x=normal(4 * COUNT)),
    "cumsum, axis 0": lambda: raw_op("Cumsum", {"axis": 0}, x=normal(2000, 2000)),
    "cumsum, axis 1": lambda: raw_op("Cumsum", {"axis": 1}, x=normal(2000, 2000)),
    "bincount": lambda: raw_op(
        "Bincount", {"size": SEGMENTS}, arr=ids(SEGMENTS), weights=normal(COUNT)
    ),
    "histogram, 100 bins": lambda: raw_op(
        "HistogramFixedWidth", {"value_range": [-3.0, 3.0], "nbins": 100}, values=normal(COUNT)
    ),
    "edit distance, 1000 pairs of up to 100": lambda: edit_distance(1000, 100),
    "edit distance, 32 pairs of up to 1000": lambda: edit_distance(32, 1000),
}
