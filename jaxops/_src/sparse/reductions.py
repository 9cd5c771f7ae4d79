"""Sums and maxima over axes of a sparse tensor. Implicit zeros take no part."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxops._src.base import dtypes, programs, raw, sizes, static
from jaxops._src.base.declaration import kernel, op
from jaxops._src.base.tracing import array_module, on_host
from jaxops._src.sparse import overflow, triples
from jaxops._src.sparse.faults import is_incomplete, is_stored
from jaxops._src.sparse.groups import Groups, flat_index
from jaxops._src.sparse.layout import Layout, Shape, sorted_layout
from jaxops._src.sparse.tensor import SparseTensor, holding, laid_out, operand, sized, with_room

Axes = int | Sequence[int] | None

_TO_DENSE: dict[str, Any] = {
    "a": triples.as_given("input"),
    "reduction_axes": raw.keyword("reduction_axes"),
}
_TO_SPARSE: dict[str, Any] = {
    **_TO_DENSE,
    "a": triples.with_repeats("input"),
    "returns": triples.trimmed("output"),
}


class _Reduction(NamedTuple):
    kept_axes: tuple[int, ...]
    shape: Shape


@op("SparseReduceSum", **_TO_DENSE)
def sparse_reduce_sum(
    a: SparseTensor, reduction_axes: Axes = None, *, keep_dims: bool = False
) -> jax.Array:
    """Sums the entries along some axes, into a dense array.

    It is differentiable in the values of `a`.

    Args:
        a: A sparse tensor of numbers.
        reduction_axes: An axis or several. By default it reduces over all.
        keep_dims: Whether the reduced axes stay, with size 1.

    Returns:
        A dense array with the dtype of `a`, and its shape without the reduced axes.

    >>> a = SparseTensor([[0, 0], [0, 2], [1, 1]], [3, -1, 4], (3, 3))
    >>> ops.sparse.sparse_reduce_sum(a, 1)
    Array([2, 4, 0], dtype=int32)
    """
    operand(a, "a", dtypes.NUMBER)
    return _reduced_to_dense(a, reduction_axes, keep_dims, is_max=False)


@op("SparseReduceMax", **_TO_DENSE)
def sparse_reduce_max(
    a: SparseTensor, reduction_axes: Axes = None, *, keep_dims: bool = False
) -> jax.Array:
    """Finds the greatest entries along some axes, as a dense array.

    Implicit zeros take no part, so a maximum can be negative. Where there is no entry, the result
    is 0. The gradient goes to the greatest entry, and entries that tie share it equally.

    Args:
        a: A sparse tensor of integers or real floats.
        reduction_axes: An axis or several. By default it reduces over all.
        keep_dims: Whether the reduced axes stay, with size 1.

    Returns:
        A dense array with the dtype of `a`, and its shape without the reduced axes.

    >>> a = SparseTensor([[0, 0], [0, 2], [1, 1]], [-3, -1, 4], (3, 3))
    >>> ops.sparse.sparse_reduce_max(a, 1)
    Array([-1,  4,  0], dtype=int32)
    """
    operand(a, "a", dtypes.REAL)
    return _reduced_to_dense(a, reduction_axes, keep_dims, is_max=True)


@op("SparseReduceSumSparse", **_TO_SPARSE)
def sparse_reduce_sum_sparse(
    a: SparseTensor,
    reduction_axes: Axes = None,
    *,
    keep_dims: bool = False,
    size: int | None = None,
) -> SparseTensor:
    """Sums the entries along some axes, into a sparse tensor.

    The result has an entry wherever there was one to sum, even if the sum is 0. It is
    differentiable in the values of `a`.

    Args:
        a: A sparse tensor of numbers.
        reduction_axes: An axis or several. By default it reduces over all.
        keep_dims: Whether the reduced axes stay, with size 1.
        size: The result's capacity. Traced, it is by default that of `a`.

    Returns:
        A `SparseTensor` with the dtype of `a`, and its shape without the reduced axes.

    >>> a = SparseTensor([[0, 0], [0, 2], [2, 1]], [3, -3, 4], (3, 3))
    >>> sums = ops.sparse.sparse_reduce_sum_sparse(a, 1)
    >>> sums.indices.tolist(), sums.values.tolist()
    ([[0], [2]], [0, 4])
    """
    operand(a, "a", dtypes.NUMBER)
    layout, shape = _reduced_layout(a, reduction_axes, keep_dims)
    return laid_out(layout, a.values, shape, sizes.optional_size(size), a)


@op("SparseReduceMaxSparse", **_TO_SPARSE)
def sparse_reduce_max_sparse(
    a: SparseTensor,
    reduction_axes: Axes = None,
    *,
    keep_dims: bool = False,
    size: int | None = None,
) -> SparseTensor:
    """Finds the greatest entries along some axes, as a sparse tensor.

    Implicit zeros take no part, and the result has an entry wherever there was one to compare. The
    gradient goes to the greatest entry, and entries that tie share it equally.

    Args:
        a: A sparse tensor of integers or real floats.
        reduction_axes: An axis or several. By default it reduces over all.
        keep_dims: Whether the reduced axes stay, with size 1.
        size: The result's capacity. Traced, it is by default that of `a`.

    Returns:
        A `SparseTensor` with the dtype of `a`, and its shape without the reduced axes.

    >>> a = SparseTensor([[0, 0], [0, 2], [2, 1]], [-3, -1, 4], (3, 3))
    >>> maxima = ops.sparse.sparse_reduce_max_sparse(a, 1)
    >>> maxima.indices.tolist(), maxima.values.tolist()
    ([[0], [2]], [-1, 4])
    """
    operand(a, "a", dtypes.REAL)
    layout, shape = _reduced_layout(a, reduction_axes, keep_dims)
    values, numbers = (
        programs.rounded_up(a.values, a),
        programs.rounded_up(layout.positions, a, fill=-1),
    )
    maxima = _maxima(values, numbers, size=programs.rounded(layout.indices.shape[0], a))
    return sized(layout.indices, maxima, layout.count, shape, sizes.optional_size(size), a)


def _reduction(a: SparseTensor, reduction_axes: Any, keep_dims: Any) -> _Reduction:
    axes = range(a.ndim)
    given = axes if reduction_axes is None else static.integers(reduction_axes, "reduction_axes")
    reduced = {static.axis(axis, "reduction axis", a.ndim) for axis in given}
    kept = tuple(axis for axis in axes if axis not in reduced)
    shown = axes if static.flag(keep_dims, "keep_dims") else kept
    return _Reduction(kept, tuple(1 if axis in reduced else a.shape[axis] for axis in shown))


def _reduced_to_dense(a: SparseTensor, reduction_axes: Any, keep_dims: Any, *, is_max: bool) -> Any:
    kept, shape = reduction = _reduction(a, reduction_axes, keep_dims)
    roomy = with_room(a, widen=[axis for axis in range(a.ndim) if axis not in kept], built=kept)
    if roomy is not a:
        reduction = _reduction(roomy, reduction_axes, keep_dims)

    reduced = functools.partial(_to_dense, reduction=reduction, is_max=is_max)
    if not is_max:
        overflow.refused(lambda values: reduced(holding(roomy, values)), roomy.values, pattern=a)
    return reduced(a) if roomy is a else programs.trimmed(reduced(roomy), *shape)


def _reduced_layout(a: SparseTensor, reduction_axes: Any, keep_dims: Any) -> tuple[Layout, Shape]:
    kept, shape = _reduction(a, reduction_axes, keep_dims)
    indices = on_host(a.indices)
    sort_axes = 0 if kept == tuple(range(len(kept))) else len(shape)
    if keep_dims:
        is_kept = array_module(indices).asarray([[axis in kept for axis in range(a.ndim)]], bool)
        indices = array_module(indices).where(is_kept, indices, 0)
    else:
        indices = indices[:, list(kept)]
    return sorted_layout(indices, shape, sort_axes=sort_axes, where=is_stored(a)), shape


@kernel
def _to_dense(a: SparseTensor, *, reduction: _Reduction, is_max: bool) -> jax.Array:
    numbers, size = flat_index(a, reduction.kept_axes)
    if is_max:
        totals = _maxima(a.values, numbers, size=size)
    else:
        totals = Groups(numbers, size).sum(a.values.astype(dtypes.accumulator(a.dtype)))
    return sizes.spoiled_if(is_incomplete(a), totals.astype(a.dtype).reshape(reduction.shape))


@kernel
def _maxima(values: jax.Array, numbers: jax.Array, *, size: int) -> jax.Array:
    """The greatest value in each group, or 0 in an empty one."""
    groups = Groups(numbers, size)
    is_float = values.dtype in dtypes.FLOAT.dtypes
    peaks = (
        _peaks(values.astype(dtypes.accumulator(values.dtype)), numbers, size).astype(values.dtype)
        if is_float
        else groups.max(values, jnp.iinfo(values.dtype).min)
    )
    return jnp.where(groups.max(jnp.ones(values.size, bool), False), peaks, 0)


@functools.partial(jax.custom_jvp, nondiff_argnums=(2,))
def _peaks(values: jax.Array, numbers: jax.Array, size: int) -> jax.Array:
    return Groups(numbers, size).max(values, -jnp.inf)


@_peaks.defjvp
def _mean_tangent_of_ties(size: int, primals: Any, tangents: Any) -> tuple[jax.Array, jax.Array]:
    values, numbers = primals
    groups, peaks = Groups(numbers, size), _peaks(values, numbers, size)
    is_peak = values == groups.spread(peaks)
    ties = jnp.maximum(groups.sum(is_peak.astype(int)), 1).astype(values.dtype)
    return peaks, groups.sum(jnp.where(is_peak, tangents[0], 0)) / ties
