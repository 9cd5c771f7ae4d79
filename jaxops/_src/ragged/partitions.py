"""Row splits: row `i` of a ragged tensor is `values[splits[i] : splits[i + 1]]`.

A list of them nests, with the outermost first: each divides the rows of the next.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from jaxops._src.base import convert, dtypes, host, raw, symbolic
from jaxops._src.base.checks import require, require_ascending
from jaxops._src.base.declaration import outputs
from jaxops._src.base.indexing import add_at
from jaxops._src.base.tracing import array_module, is_traced, on_host


@outputs
class RaggedParts(NamedTuple):
    """A ragged tensor as its values, and a list of row splits with the outermost first."""

    output_dense_values: Any
    output_nested_splits: list[Any]


SPLITS_FIRST = raw.Returns(RaggedParts._fields[::-1], lambda parts: parts[::-1])


def listed(partitions: Any, name: str) -> list[Any]:
    if not isinstance(partitions, list | tuple):
        raise TypeError(f"{name} must be a list of vectors, got {type(partitions).__name__}")
    return list(partitions)


def nested(splits: Any, name: str) -> list[Any]:
    """The argument of a device op: one or more vectors, which stay in NumPy unless traced."""
    vectors = [
        convert.tensor(each, f"each of {name}", dtypes.INDEX) for each in listed(splits, name)
    ]
    if not vectors:
        raise ValueError(f"{name} must hold one vector or more, got none")
    return list(map(on_host, vectors))


def host_splits(splits: Any, name: str, count: int) -> np.ndarray:
    """The argument of a host op, which divides `count` values."""
    vector = host.array(splits, name, dtypes.INTEGER)
    require_splits(vector, name, count)
    return vector if vector.dtype == np.int32 else vector.astype(np.int64)


def require_splits(splits: Any, name: str, count: int, *, spare: bool = False) -> Any:
    """Requires them to divide `count` values, of which with `spare` the last may be in no row.

    Returns whether traced ones are damaged.
    """
    expected = f"{name} must be a vector that runs from 0 to {'at most ' * spare}{count}"
    if splits.ndim != 1 or splits.size == 0:
        raise ValueError(f"{expected}, got shape {splits.shape}")

    def spans(first: Any, last: Any, count: Any) -> Any:
        return (first == 0) & (last <= count if spare else last == count)

    require(spans, expected + ", got {} to {}", splits[0], splits[-1], count)
    require_ascending(name, splits)
    return is_traced(splits) and ~spans(splits[0], splits[-1], count) | descends(splits)


def require_nested(splits: list[Any], name: str, count: int, *, spare: bool = False) -> Any:
    """`require_splits` for each vector of a list."""
    is_damaged = False
    for level, vector in reversed(list(enumerate(splits))):
        is_damaged |= require_splits(vector, f"{name}[{level}]", count, spare=spare)
        count = vector.size - 1
    return is_damaged


def descends(vector: Any) -> Any:
    return (vector[:-1] > vector[1:]).any()


def from_lengths(lengths: Any, dtype: Any) -> np.ndarray:
    splits = np.append(0, np.cumsum(lengths, dtype=np.int64))
    if splits[-1] > np.iinfo(dtype).max:
        raise ValueError(f"a row split of {splits[-1]} does not fit {np.dtype(dtype)}")
    return splits.astype(dtype)


def uniform(shape: tuple[int, ...], dtype: Any) -> list[np.ndarray]:
    """The splits of a dense array: a vector for each axis but the first."""
    lengths = (np.full(math.prod(shape[:axis]), shape[axis]) for axis in range(1, len(shape)))
    return [from_lengths(each, dtype) for each in lengths]


def bounds(splits: Any, rows: Any) -> tuple[Any, Any]:
    """Where each of `rows` starts and ends. One that is out of range is empty."""
    xp = array_module(splits, rows)
    start, end = (xp.take(splits, xp.clip(rows + i, 0, splits.size - 1)) for i in (0, 1))
    return start.astype(int), end.astype(int)


def row_ids(splits: Any, count: int) -> Any:
    """The row of each of `count` values. For one after the last row, it is the number of rows."""
    if is_traced(splits) or symbolic.holds(count):
        return jnp.cumsum(add_at(jnp.zeros(count, int), splits[1:], 1))
    return np.arange(splits.size).repeat(np.diff(splits, append=count))


def positions(lengths: np.ndarray) -> np.ndarray:
    """0 to `length - 1`, for each length in turn."""
    return np.arange(lengths.sum()) - (lengths.cumsum() - lengths).repeat(lengths)
