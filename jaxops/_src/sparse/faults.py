"""Tells a sparse tensor's entries from its padding, and whether entries were lost."""

from __future__ import annotations

import functools
import operator
from typing import Any, Protocol

import jax
import numpy as np

from jaxops._src.base import dtypes, sizes
from jaxops._src.base.tracing import array_module, is_traced, on_host
from jaxops._src.sparse.layout import Shape


class Stored(Protocol):
    """What these functions need of a `SparseTensor`, whose own methods call them."""

    indices: jax.Array
    nnz: jax.Array
    dense_shape: Shape

    @property
    def capacity(self) -> int: ...


def require_complete(nnz: Any, capacity: int, name: str) -> None:
    """Refuses a concrete tensor that lost entries under an earlier trace."""
    if is_traced(nnz):
        return
    counts = np.asarray(nnz)
    if (most := counts.max(initial=0) if counts.ndim else counts.item()) > capacity:
        raise ValueError(
            f"{name} has lost entries (nnz {most} exceeds capacity {capacity}): the traced call "
            "that made it had too small a size=, or an index out of range. Give that call more "
            "room or valid indices; ops.checks() finds it"
        )


def is_stored(a: Stored) -> Any:
    """Which of the `capacity` places hold an entry, and not padding."""
    return holds_entry(on_host(a.indices), a.dense_shape, a.nnz)


def is_incomplete(a: Stored) -> Any:
    """Whether entries were lost under a trace."""
    return on_host(a.nnz) > a.capacity


def any_lost(*operands: Stored) -> Any:
    """Whether one of an op's operands has lost entries. `operand` has refused a concrete one."""
    flags = (is_incomplete(a) for a in operands if is_traced(a.nnz))
    return functools.reduce(operator.or_, flags, False)


def spoiled_if_lost(a: Stored, values: Any) -> Any:
    """`values`, as NaN if the operand `a` has lost entries, which only a traced one can have."""
    return sizes.spoiled_if(is_incomplete(a), values) if is_traced(a.nnz) else values


def zeroed(condition: Any, values: Any) -> Any:
    if not is_traced(condition) and not condition.any():
        return values
    xp = array_module(condition, *jax.tree.leaves(values))
    return jax.tree.map(lambda part: xp.where(condition, np.zeros((), part.dtype), part), values)


def flagged_if(lost: Any, count: Any, capacity: int) -> Any:
    """`count` as an `nnz`, which exceeds the capacity where entries were `lost`."""
    if not is_traced(lost) and not lost:
        return count
    xp = array_module(lost, count)
    return xp.where(lost, xp.maximum(count, capacity + 1), count).astype(dtypes.index_dtype())


def holds_entry(indices: Any, shape: Shape, nnz: Any) -> Any:
    if shape:
        return indices[:, 0] < shape[0]
    # At rank 0 every index is the same empty one.
    return array_module(nnz).arange(indices.shape[0]) < array_module(nnz).minimum(on_host(nnz), 1)
