"""Where loose entries go in a canonical tensor. This depends on their indices alone.

Concrete indices are laid out with NumPy, also while a `jit` is being traced, and take exactly the
room that they need. Traced ones keep their number, with padding at the end.
"""

import functools
import operator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxops._src.base import dtypes
from jaxops._src.base.declaration import kernel
from jaxops._src.base.indexing import add_at, in_range, max_at, read, set_at
from jaxops._src.base.tracing import array_module, is_traced, on_host
from jaxops._src.sparse import sorting

Shape = tuple[int, ...]


class Layout(NamedTuple):
    """Canonical `indices`, the `count` that is no padding, and each entry's position, or -1."""

    indices: Any
    positions: Any
    count: Any

    def summed(self, values: Any) -> Any:
        """`values`, added up at their positions. Bools combine by `or`."""
        if is_traced(self.positions, values):
            return _summed(self.positions, values, size=len(self.indices))
        values = np.asarray(values)
        # The last element takes what is dropped.
        totals = np.zeros(len(self.indices) + 1, dtypes.accumulator(values.dtype))
        if np.count_nonzero(self.positions >= 0) == self.count:
            totals[self.positions] = values
        else:
            with np.errstate(all="ignore"):
                np.add.at(totals, self.positions, values)
        return totals[:-1].astype(values.dtype, copy=False)


def sorted_layout(
    indices: Any, shape: Shape, *, sort_axes: int | None = None, keep_repeats: bool = False
) -> Layout:
    """Puts entries in row-major order and joins repeats. Those outside `shape` are dropped.

    Args:
        indices: The entries' indices, one row each.
        shape: The dense shape.
        sort_axes: How many leading axes to sort by, if a stable sort by those is enough.
        keep_repeats: Gives repeated indices positions of their own, in their given order.
    """
    sort_axes = len(shape) if sort_axes is None else sort_axes
    lay_out = _sorted_on_device if is_traced(indices) else _sorted_on_host
    return lay_out(on_host(indices), shape=shape, sort_axes=sort_axes, keep_repeats=keep_repeats)


def is_inside(indices: Any, shape: Shape) -> Any:
    xp = array_module(indices)
    fits = (in_range(column, size) for column, size in zip(indices.T, shape, strict=True))
    return functools.reduce(operator.and_, fits, xp.ones(len(indices), bool))


def run_starts(indices: Any) -> Any:
    """Which rows of `indices` differ from the row before."""
    xp = array_module(indices)
    differs = (column[1:] != column[:-1] for column in indices.T)
    later = functools.reduce(operator.or_, differs, xp.zeros(len(indices[1:]), bool))
    return xp.concatenate([xp.ones(len(indices[:1]), bool), later])


def padded_where(condition: Any, indices: Any, shape: Shape) -> Any:
    xp = array_module(condition, indices)
    return xp.where(condition[:, None], xp.asarray([shape], indices.dtype), indices)


def gathered_indices(indices: jax.Array, sources: jax.Array, shape: Shape) -> jax.Array:
    """The rows `sources` of `indices`, with padding for each -1."""
    return padded_where(sources < 0, read(indices, sources, 0), shape)


def _sorted_on_host(
    indices: np.ndarray, *, shape: Shape, sort_axes: int, keep_repeats: bool
) -> Layout:
    positions = np.full(len(indices), -1, dtypes.index_dtype())
    order = np.flatnonzero(is_inside(indices, shape))
    if sort_axes:
        columns = [column.take(order) for column in indices.T[:sort_axes]]
        order = order.take(sorting.order_on_host(columns, shape[:sort_axes]))
    ordered = indices.take(order, axis=0)
    is_first = np.ones(len(order), bool) if keep_repeats else run_starts(ordered)
    positions[order] = np.cumsum(is_first) - 1
    unique = ordered if is_first.all() else ordered.compress(is_first, axis=0)
    return Layout(unique, positions, len(unique))


@kernel
def _sorted_on_device(
    indices: jax.Array, *, shape: Shape, sort_axes: int, keep_repeats: bool
) -> Layout:
    size = len(indices)
    indices = padded_where(~is_inside(indices, shape), indices, shape)
    order = jnp.arange(size)
    ordered = indices
    if sort_axes:
        order = sorting.order_on_device(list(indices.T[:sort_axes]), shape[:sort_axes])
        ordered = read(indices, order, 0)
    kept = is_inside(ordered, shape)
    is_first = kept if keep_repeats else kept & run_starts(ordered)
    slots = jnp.where(kept, jnp.cumsum(is_first, dtype=int) - 1, -1)
    sources = set_at(jnp.full(size, -1, int), jnp.where(is_first, slots, -1), jnp.arange(size))
    positions = set_at(jnp.zeros(size, int), order, slots) if sort_axes else slots
    return Layout(gathered_indices(ordered, sources, shape), positions, is_first.sum(dtype=int))


@kernel
def _summed(positions: jax.Array, values: jax.Array, *, size: int) -> jax.Array:
    if values.dtype == bool:
        return max_at(jnp.zeros(size, bool), positions, values)
    dtype = dtypes.accumulator(values.dtype)
    return add_at(jnp.zeros(size, dtype), positions, values.astype(dtype)).astype(values.dtype)
