"""Where loose entries go in a canonical tensor. This depends on their indices alone.

Concrete indices are laid out with NumPy, also while a `jit` is being traced, and take exactly the
room that they need. Traced ones keep their number, with padding at the end.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._src.base import dtypes, sizes, sorting
from jaxops._src.base.declaration import kernel
from jaxops._src.base.indexing import add_at, in_range, max_at, read, set_at
from jaxops._src.base.tracing import array_module, is_traced, on_host
from jaxops._src.sparse import overflow

Shape = tuple[int, ...]


class Layout(NamedTuple):
    """Canonical `indices`, the `count` that is no padding, and each entry's position, or -1."""

    indices: Any
    positions: Any
    count: Any

    def summed(self, *parts: Any, lost: Any = False) -> Any:
        """The entries' values, given in one or more parts, added up at their positions.

        Bools combine by `or`. Floats are NaN if entries were `lost`.
        """
        if is_traced(self.positions, lost, *parts):
            lost = lost if is_traced(lost) else None
            return _summed(self.positions, parts, lost, size=self.indices.shape[0])
        values = np.concatenate(parts) if len(parts) > 1 else np.asarray(parts[0])
        if np.count_nonzero(self.positions >= 0) == self.count:
            return self.placed(values)
        overflow.refused(self._summed_on_host, values)
        return self._summed_on_host(values)

    def _summed_on_host(self, values: np.ndarray) -> np.ndarray:
        # The last element takes what is dropped.
        totals = np.zeros(len(self.indices) + 1, dtypes.accumulator(values.dtype))
        with np.errstate(all="ignore"):
            np.add.at(totals, self.positions, values)
            return totals[:-1].astype(values.dtype, copy=False)

    def placed(self, values: Any) -> Any:
        """`values` at their positions. Those that share one must be equal."""
        if is_traced(self.positions, values):
            return _placed(self.positions, values, size=self.indices.shape[0])
        result = np.zeros(self.indices.shape[0] + 1, values.dtype)
        result[self.positions] = values
        return result[:-1]


def sorted_layout(
    indices: Any,
    shape: Shape,
    *,
    sort_axes: int | None = None,
    keep_repeats: bool = False,
    where: Any = True,
) -> Layout:
    """Puts entries in row-major order and joins repeats. Those outside `shape` are dropped.

    Args:
        indices: The entries' indices, one row each.
        shape: The dense shape.
        sort_axes: How many leading axes to sort by, if a stable sort by those is enough.
        keep_repeats: Gives repeated indices positions of their own, in their given order.
        where: Which entries to keep. With no sort, dropped ones must not come before an equal
            one that is kept, unless repeats are kept.
    """
    sort_axes = len(shape) if sort_axes is None else sort_axes
    lay_out = _sorted_on_device if is_traced(indices, where) else _sorted_on_host
    return lay_out(
        on_host(indices),
        on_host(where),
        shape=shape,
        sort_axes=sort_axes,
        keep_repeats=keep_repeats,
    )


def is_inside(indices: Any, shape: Shape) -> Any:
    xp = array_module(indices)
    fits = (in_range(column, size) for column, size in zip(indices.T, shape, strict=True))
    return functools.reduce(operator.and_, fits, xp.ones(indices.shape[0], bool))


def run_starts(indices: Any) -> Any:
    """Which rows of `indices` differ from the row before."""
    xp = array_module(indices)
    differs = (column[1:] != column[:-1] for column in indices.T)
    later = functools.reduce(operator.or_, differs, xp.zeros(indices[1:].shape[0], bool))
    return xp.concatenate([xp.ones(indices[:1].shape[0], bool), later])


def padded_where(condition: Any, indices: Any, shape: Shape) -> Any:
    xp = array_module(condition, indices)
    return xp.where(condition[:, None], xp.asarray([shape], indices.dtype), indices)


def padding(count: int, shape: Shape, dtype: Any) -> jax.Array:
    """`count` indices that hold no entry."""
    return jnp.broadcast_to(jnp.asarray([shape], dtype), (count, len(shape)))


def longest_row(indices: Any) -> int:
    """The least size of the last axis that holds concrete indices without padding."""
    return int(np.asarray(indices)[:, -1].max(initial=-1)) + 1


def from_columns(*columns: Any) -> Any:
    """Indices from vectors and matrices of their columns."""
    if not is_traced(*columns):
        return np.column_stack(columns)
    # Fused with the stacking, the columns' arithmetic takes six times as long on a CPU.
    return jnp.column_stack(lax.optimization_barrier(columns))


def _sorted_on_host(
    indices: np.ndarray, where: np.ndarray, *, shape: Shape, sort_axes: int, keep_repeats: bool
) -> Layout:
    positions = np.full(len(indices), -1, dtypes.index_dtype())
    is_kept = is_inside(indices, shape) & where
    if sort_axes and is_kept.all():
        order = sorting.order_on_host(list(indices.T[:sort_axes]), shape[:sort_axes])
    else:
        order = np.flatnonzero(is_kept)
        if sort_axes:
            columns = [column.take(order) for column in indices.T[:sort_axes]]
            order = order.take(sorting.order_on_host(columns, shape[:sort_axes]))
    ordered = indices.take(order, axis=0)
    is_first = np.ones(len(order), bool) if keep_repeats else run_starts(ordered)
    positions[order] = np.cumsum(is_first, dtype=positions.dtype) - 1
    unique = ordered if is_first.all() else ordered.compress(is_first, axis=0)
    return Layout(unique, positions, len(unique))


@kernel
def _sorted_on_device(
    indices: jax.Array, where: jax.Array, *, shape: Shape, sort_axes: int, keep_repeats: bool
) -> Layout:
    numbers, kept = jnp.arange(indices.shape[0]), is_inside(indices, shape) & where
    order, ordered = numbers, indices
    if sort_axes:
        columns = [jnp.where(kept, indices[:, axis], shape[axis]) for axis in range(sort_axes)]
        order = sorting.order_on_device(columns, shape[:sort_axes])
        ordered, kept = read(indices, order, 0), numbers < kept.sum(dtype=int)
    is_first = kept if keep_repeats else kept & run_starts(ordered)
    slots = jnp.where(kept, jnp.cumsum(is_first, dtype=int) - 1, -1)
    positions = set_at(jnp.zeros_like(order), order, slots) if sort_axes else slots
    canonical = set_at(padding(indices.shape[0], shape, indices.dtype), positions, indices)
    return Layout(canonical, positions, slots.max(initial=-1) + 1)


@kernel
def _summed(positions: jax.Array, parts: Sequence[jax.Array], lost: Any, *, size: int) -> jax.Array:
    dtype = parts[0].dtype
    origin = jnp.zeros((), dtypes.accumulator(dtype))
    if lost is not None:  # Sums that start from NaN need no pass of their own.
        origin = sizes.nan_if(lost, origin)
        parts = [sizes.gradient_spoiled_if(lost, part) for part in parts]
    totals, start = jnp.full(size, origin), 0
    for part in parts:
        scatter = max_at if dtype == np.bool_ else add_at
        totals = scatter(totals, positions[start : start + part.size], part.astype(totals.dtype))
        start += part.size
    return totals.astype(dtype)


@kernel
def _placed(positions: jax.Array, values: jax.Array, *, size: int) -> jax.Array:
    return set_at(jnp.zeros(size, values.dtype), positions, values)
