"""Reductions over the entries that share a group number."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxops._src.base import symbolic
from jaxops._src.base.indexing import add_at, in_range, max_at, read
from jaxops._src.sparse.faults import is_stored
from jaxops._src.sparse.layout import run_starts, sorted_layout
from jaxops._src.sparse.tensor import SparseTensor

_LANES = 4


class Groups(NamedTuple):
    """Each entry's group among `size`. An entry whose number is out of range is in none."""

    numbers: jax.Array
    size: int

    @classmethod
    def of_rows(cls, a: SparseTensor) -> Groups:
        """Groups the entries that differ only in their last index."""
        if a.ndim == 2 and not symbolic.exceeds(a.shape[0], a.capacity):
            return cls(a.indices[:, 0], a.shape[0])
        runs = jnp.cumsum(run_starts(a.indices[:, :-1]), dtype=int) - 1
        count = jax.core.min_dim(a.capacity, math.prod(a.shape[:-1]))
        return cls(jnp.where(is_stored(a), runs, count), count)

    @classmethod
    def along(cls, a: SparseTensor, axis: int) -> Groups:
        """Groups the entries that differ only in their index along `axis`."""
        if axis == a.ndim - 1:
            return cls.of_rows(a)
        others = [other for other in range(a.ndim) if other != axis]
        shape = tuple(a.shape[other] for other in others)
        if not symbolic.exceeds(math.prod(shape), a.capacity):
            return cls(*flat_index(a, others))
        return cls(sorted_layout(a.indices[:, others], shape).positions, a.capacity)

    def sum(self, values: jax.Array) -> jax.Array:
        return self._scattered(add_at, values, 0).sum(1, values.dtype)

    def max(self, values: jax.Array, initial: Any) -> jax.Array:
        """Its derivative is not shared evenly between ties."""
        return self._scattered(max_at, values, initial).max(1)

    def spread(self, totals: jax.Array, fill: Any = 0) -> jax.Array:
        """For each entry, the element of `totals` that belongs to its group."""
        return read(totals, self.numbers, fill)

    def _scattered(self, scatter: Any, values: jax.Array, initial: Any) -> jax.Array:
        # Neighbours mostly share a group. In separate lanes, one need not wait for the other.
        lanes = _LANES if symbolic.exceeds(values.size + 1, 2 * _LANES * self.size) else 1
        places = jnp.clip(self.numbers, -1, self.size) * lanes + jnp.arange(values.size) % lanes
        totals = scatter(jnp.full(self.size * lanes, initial, values.dtype), places, values)
        return totals.reshape(self.size, lanes)


def flat_index(a: SparseTensor, axes: Iterable[int]) -> tuple[jax.Array, int]:
    """Each entry's place in a dense array over `axes`, and that array's size, which is also the
    place of padding."""
    axes = list(axes)
    total = math.prod(a.shape[axis] for axis in axes)
    if symbolic.exceeds(total, np.iinfo(a.indices.dtype).max):
        raise ValueError(
            f"a dense array of {total} rows is too large for {a.indices.dtype} indices"
        )
    if len(axes) == 1:
        return a.indices[:, axes[0]], total
    flat, inside = jnp.zeros(a.capacity, a.indices.dtype), is_stored(a)
    for axis in axes:
        flat = flat * a.shape[axis] + a.indices[:, axis]
        inside &= in_range(a.indices[:, axis], a.shape[axis])
    return jnp.where(inside, flat, total), total
