"""Adds up gradients that each touch some rows of a variable."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike

from jaxops._src.base import convert, dtypes, programs, pytrees, raw, sizes, static
from jaxops._src.base.checks import require, require_in_range
from jaxops._src.base.convert import TensorLike
from jaxops._src.base.declaration import kernel, op, outputs
from jaxops._src.base.indexing import add_at, in_range, set_at
from jaxops._src.base.tracing import as_jax, evaluated_if_concrete, is_traced, shown
from jaxops._src.sparse.layout import Shape, sorted_layout
from jaxops._src.state import accumulation, container


@pytrees.pytree
@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class SparseAccumulator(container.Fallible):
    """The sums of some rows' gradients: an immutable pytree.

    Make one with `sparse.sparse_conditional_accumulator`.

    Attributes:
        num_accumulated: How many gradients it has taken in since it was last emptied.
        global_step: How often it has been emptied. Gradients of earlier steps are stale.
        failed: Whether a traced op was refused. Such an op leaves the contents as they were.

    >>> handle = ops.sparse.sparse_conditional_accumulator(jnp.float32, [100], capacity=8)
    >>> ops.sparse.sparse_accumulator_apply_gradient(handle, 0, [7, 3], [1.0, 2.0])
    SparseAccumulator(float32[100], rows=2, capacity=8, failed=False)
    """

    rows: jax.Array
    sums: jax.Array
    counts: jax.Array
    num_accumulated: jax.Array
    global_step: jax.Array
    failed: jax.Array
    shape: Shape = dataclasses.field(metadata=pytrees.STATIC)
    reduction_type: str = dataclasses.field(metadata=pytrees.STATIC)

    @property
    def capacity(self) -> int:
        """How many distinct rows it can hold."""
        return self.rows.shape[-1]

    @property
    def dtype(self) -> np.dtype:
        """The type of the gradients."""
        return self.sums.dtype

    def __repr__(self) -> str:
        if not isinstance(self.rows, jax.Array):
            return f"SparseAccumulator({self.shape}, sums={self.sums!r})"
        rows, failed = shown((self.rows >= 0).sum(-1)), shown(self.failed)
        kind = f"{self.dtype}{list(self.shape)}"
        return f"SparseAccumulator({kind}, rows={rows}, capacity={self.capacity}, failed={failed})"


@outputs
class TakenGradient(NamedTuple):
    """The emptied accumulator, and its ascending rows, their gradients and the variable's shape."""

    handle: SparseAccumulator
    indices: jax.Array
    values: jax.Array
    shape: jax.Array


@op("SparseConditionalAccumulator", kind="container", inert=("container", "shared_name"))
def sparse_conditional_accumulator(
    dtype: DTypeLike,
    shape: Sequence[int],
    *,
    reduction_type: str = "MEAN",
    capacity: int | None = None,
) -> SparseAccumulator:
    """Makes an empty accumulator for gradients that each touch some rows of a variable.

    Add gradients with `sparse_accumulator_apply_gradient`, and take their mean or sum with
    `sparse_accumulator_take_gradient`. This function takes no array, so there is nothing to
    differentiate it by.

    Args:
        dtype: The type of the gradients.
        shape: The variable's shape. The number of rows may be `None` or -1, for any.
        reduction_type: `"SUM"`, or `"MEAN"` to divide each row by the number of gradients that
            touched it.
        capacity: How many distinct rows it can hold, by default all.

    Returns:
        A `state.SparseAccumulator` with no gradients, whose `global_step` is 0.

    >>> handle = ops.sparse.sparse_conditional_accumulator(jnp.float32, [100], capacity=8)
    >>> handle = ops.sparse.sparse_accumulator_apply_gradient(handle, 0, [7, 3], [1.0, 2.0])
    >>> handle = ops.sparse.sparse_accumulator_apply_gradient(handle, 0, [7], [4.0])
    >>> ops.sparse.sparse_accumulator_take_gradient(handle, 2)[1:3]
    (Array([3, 7], dtype=int32), Array([2. , 2.5], dtype=float32))
    """
    dtype = dtypes.on_device(static.dtype(dtype, "dtype", dtypes.INEXACT))
    if np.ndim(shape) != 1 or len(shape) == 0:
        raise ValueError(f"shape must list the size of one or more axes, got {shape!r}")
    length = static.integer(-1 if shape[0] is None else shape[0], "the number of rows", -1)
    row_shape = static.shape(shape[1:], "the shape of a row")
    if capacity is None and length == -1:
        raise ValueError("an unknown number of rows needs capacity=")
    capacity = static.integer(length if capacity is None else capacity, "capacity", 0)
    return SparseAccumulator(
        rows=jnp.full(capacity, -1, int),
        sums=jnp.zeros((capacity, *row_shape), dtype),
        counts=jnp.zeros(capacity, int),
        shape=(length, *row_shape),
        **accumulation.initial_fields(reduction_type),
    )


def _shape_if_known(gradient_shape: Any, has_known_shape: Any) -> Any:
    return gradient_shape if static.flag(has_known_shape, "has_known_shape") else None


@op(
    "SparseAccumulatorApplyGradient",
    kind="container",
    gradient_shape=raw.keywords("gradient_shape", "has_known_shape", build=_shape_if_known),
)
def sparse_accumulator_apply_gradient(
    handle: SparseAccumulator,
    local_step: TensorLike,
    gradient_indices: TensorLike,
    gradient_values: TensorLike,
    gradient_shape: Sequence[int] | None = None,
) -> SparseAccumulator:
    """Adds a gradient, unless its `local_step` is before the accumulator's `global_step`.

    A row out of range, or more distinct rows than the capacity, is an error. Under a trace the
    contents then stay as they were, and `failed` is set. The sums are differentiable in
    `gradient_values`.

    Args:
        handle: The accumulator.
        local_step: The step at which the gradient was computed, as an integer scalar.
        gradient_indices: A vector of row numbers in any order. Repeats are summed, and count as one
            gradient.
        gradient_values: One row for each of those numbers, in the accumulator's dtype.
        gradient_shape: The variable's shape, if it is to be checked against the accumulator's.

    Returns:
        The new accumulator. A stale gradient leaves it as it was, without an error.

    >>> handle = ops.sparse.sparse_conditional_accumulator(jnp.float32, [100], capacity=8)
    >>> stale = ops.sparse.sparse_accumulator_apply_gradient(handle, -1, [7], [4.0])
    >>> fresh = ops.sparse.sparse_accumulator_apply_gradient(handle, 0, [7], [4.0])
    >>> int(stale.num_accumulated), int(fresh.num_accumulated)
    (0, 1)
    """
    container.operand(handle, "handle", SparseAccumulator)
    step = convert.tensor(local_step, "local_step", dtypes.INTEGER, rank=0)
    rows = convert.tensor(gradient_indices, "gradient_indices", dtypes.INTEGER, rank=1)
    _, values = convert.matching(
        dtypes.INEXACT, handle=handle.sums, gradient_values=gradient_values
    )
    if values.shape != (expected := (rows.size, *handle.shape[1:])):
        raise ValueError(f"gradient_values must have shape {expected}, got {values.shape}")
    if gradient_shape is not None:
        given = static.integers(gradient_shape, "gradient_shape")
        if given[1:] != handle.shape[1:] or handle.shape[:1] not in (given[:1], (-1,)):
            raise ValueError(f"gradient_shape {given} differs from the shape {handle.shape}")
    require_in_range("row", rows, _row_limit(handle))
    length = programs.rounded(rows.size, handle, rows, values, width=math.prod(handle.shape[1:]))
    if length != rows.size:  # A repeat of a row counts as no further gradient.
        rows, values = (
            programs.padded(rows, length, np.asarray(rows)[0]),
            programs.padded(values, length),
        )
    result, needed = evaluated_if_concrete(_applied, handle, step, rows, values)
    message = f"no room for {{}} distinct rows in a capacity of {handle.capacity}"
    require(lambda needed: needed <= handle.capacity, message, needed)
    return result


@op(
    "SparseAccumulatorTakeGradient",
    kind="container",
    handle=container.with_dtype("handle"),
    padded=raw.fixed(False),
)
def sparse_accumulator_take_gradient(
    handle: SparseAccumulator, num_required: TensorLike, *, padded: bool = False
) -> TakenGradient:
    """Takes the mean or sum of the gradients out of an accumulator, and advances its step.

    The values are differentiable in the gradients that were added.

    Args:
        handle: The accumulator.
        num_required: The least number of gradients that it must hold, which is 1 or more. Too few
            are an error. Under a trace the result is then all padding, and `failed` is set.
        padded: Whether the result has `capacity` rows, padded with the index -1 and zeros. Under a
            trace it always has.

    Returns:
        A `TakenGradient`, with the emptied accumulator `handle`, the ascending row numbers
        `indices`, their gradients `values`, and the variable's `shape` as a vector.

    >>> handle = ops.sparse.sparse_conditional_accumulator(jnp.float32, [100], capacity=8)
    >>> handle = ops.sparse.sparse_accumulator_apply_gradient(handle, 0, [7, 3], [1.0, 2.0])
    >>> taken = ops.sparse.sparse_accumulator_take_gradient(handle, 1, padded=True)
    >>> taken.indices.tolist(), int(taken.handle.global_step)
    ([3, 7, -1, -1, -1, -1, -1, -1], 1)
    """
    container.operand(handle, "handle", SparseAccumulator)
    least = accumulation.required_count(handle, num_required)
    emptied, rows, values = evaluated_if_concrete(_taken, handle, least)
    if not (static.flag(padded, "padded") or is_traced(rows)):
        count = int((np.asarray(rows) >= 0).sum())
        rows, values = (as_jax(sizes.resized(part, count, 0)) for part in (rows, values))
    return TakenGradient(
        emptied, rows, values, as_jax(np.array(handle.shape, dtypes.index_dtype()))
    )


def _row_limit(handle: SparseAccumulator) -> int:
    return np.iinfo(handle.rows.dtype).max if handle.shape[0] == -1 else handle.shape[0]


@kernel
def _applied(
    handle: SparseAccumulator, step: jax.Array, rows: jax.Array, values: jax.Array
) -> tuple[SparseAccumulator, jax.Array]:
    is_fresh = accumulation.is_fresh(handle, step)
    rows, limit = rows.astype(int), _row_limit(handle)
    all_rows = jnp.concatenate([handle.rows, jnp.where(is_fresh, rows, -1)])
    layout = sorted_layout(all_rows[:, None], (limit,))
    old, new = layout.positions[: handle.capacity], layout.positions[handle.capacity :]
    none = jnp.zeros_like(handle.counts)
    result = container.changed_if(
        handle,
        in_range(rows, limit).all() & (layout.count <= handle.capacity),
        rows=set_at(none - 1, layout.positions, all_rows),
        sums=add_at(add_at(jnp.zeros_like(handle.sums), old, handle.sums), new, values),
        counts=set_at(none, old, handle.counts) + set_at(none, new, 1),
        num_accumulated=handle.num_accumulated + is_fresh.astype(int),
    )
    return result, layout.count


@kernel
def _taken(
    handle: SparseAccumulator, least: jax.Array
) -> tuple[SparseAccumulator, jax.Array, jax.Array]:
    emptied, values, succeeds = accumulation.taken(handle, least, handle.counts, rows=-1, counts=0)
    return emptied, jnp.where(succeeds, handle.rows, -1), jnp.where(succeeds, values, 0)
