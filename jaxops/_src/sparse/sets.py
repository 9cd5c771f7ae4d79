"""Sets of integers or strings, held along the last axis of a dense or sparse tensor."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._src.base import convert, dtypes, programs, sizes, static
from jaxops._src.base.convert import TensorLike
from jaxops._src.base.declaration import kernel, op
from jaxops._src.base.indexing import add_at
from jaxops._src.base.tracing import array_module, evaluated_if_concrete, is_traced, on_host
from jaxops._src.sparse import triples
from jaxops._src.sparse.faults import is_stored
from jaxops._src.sparse.layout import (
    Layout,
    Shape,
    from_columns,
    longest_row,
    padded_where,
    run_starts,
    sorted_layout,
)
from jaxops._src.sparse.tensor import SparseTensor, as_ids, operand, sized

_DIGIT_BITS = 16


class _Operation(NamedTuple):
    keeps: Callable[[Any, Any], Any]
    most_members: Callable[[int, int], int]


_OPERATIONS = {
    "a-b": _Operation(lambda in_a, in_b: in_a & ~in_b, lambda a, _: a),
    "b-a": _Operation(lambda in_a, in_b: in_b & ~in_a, lambda _, b: b),
    "intersection": _Operation(operator.and_, min),
    "union": _Operation(operator.or_, operator.add),
}
_TWIN: dict[str, Any] = {
    "strings": ("a", "b"),
    "inert": ("validate_indices",),
    "returns": triples.trimmed("result"),
}


class _Members(NamedTuple):
    """Values, each with the index of its set. Padding has an index outside `shape`."""

    sets: Any
    values: Any
    shape: Shape

    @property
    def dtype(self) -> np.dtype:
        return self.values.dtype


@op("DenseToDenseSetOperation", a="set1", b="set2", **_TWIN)
def dense_to_dense_set_operation(
    a: TensorLike, b: TensorLike, set_operation: str, *, size: int | None = None
) -> SparseTensor:
    """Finds the union, intersection or difference of the sets along the last axes of `a` and `b`.

    The members are integers or strings, so there is no gradient.

    Args:
        a: Integers or strings, of rank 2 or more. Order and repeats within a set do not count.
        b: An array with the dtype of `a`, and its shape but for the last axis.
        set_operation: `"a-b"`, `"b-a"`, `"intersection"` or `"union"`.
        size: The result's capacity. Traced, it is by default that of both operands together.

    Returns:
        A `SparseTensor` of the operands' dtype, with each set in ascending order along the last
        axis. That axis is as long as the largest set. Under a trace or with `size=`, it is as long
        as the largest set that the operands' shapes allow.

    >>> a, b = [[3, 1, 3], [4, 5, 6]], [[1], [7]]
    >>> ops.sparse.dense_to_dense_set_operation(a, b, "a-b").to_dense()
    Array([[3, 0, 0],
           [4, 5, 6]], dtype=int32)
    """
    x, y = convert.matching(dtypes.INTEGER, a=a, b=b)
    return _combined(_of_dense(x, "a"), _of_dense(y, "b"), set_operation, size)


@op("DenseToSparseSetOperation", a="set1", b=triples.as_given("set2"), **_TWIN)
def dense_to_sparse_set_operation(
    a: TensorLike, b: SparseTensor, set_operation: str, *, size: int | None = None
) -> SparseTensor:
    """Finds the union, intersection or difference of dense sets and sparse ones.

    It is `dense_to_dense_set_operation` for a sparse `b`. A zero in `a` is a member, but the
    implicit zeros of `b` are not. The members are integers or strings, so there is no gradient.

    Args:
        a: Dense integers or strings of rank 2 or more, with a set along the last axis.
        b: A sparse tensor with the dtype of `a`, and its shape but for the last axis.
        set_operation: `"a-b"`, `"b-a"`, `"intersection"` or `"union"`.
        size: The result's capacity. Traced, it is by default that of both operands together.

    Returns:
        A `SparseTensor` of the operands' dtype, with each set in ascending order along the last
        axis. That axis is as long as the largest set. Under a trace or with `size=`, it is as long
        as the largest set that the operands' shapes allow.

    >>> b = SparseTensor([[0, 1]], [3], (1, 4))
    >>> ops.sparse.dense_to_sparse_set_operation([[3, 0, 1]], b, "a-b").values.tolist()
    [0, 1]
    """
    x = convert.tensor(a, "a", dtypes.INTEGER, hint=operand(b, "b", None).dtype)
    y = _of_sparse(as_ids(b, x.dtype), "b")
    return _combined(_of_dense(x, "a"), y, set_operation, size, b)


@op("SparseToSparseSetOperation", a=triples.as_given("set1"), b=triples.as_given("set2"), **_TWIN)
def sparse_to_sparse_set_operation(
    a: SparseTensor, b: SparseTensor, set_operation: str, *, size: int | None = None
) -> SparseTensor:
    """Finds the union, intersection or difference of the sets in two sparse tensors.

    It is `dense_to_dense_set_operation` for sparse operands, whose implicit zeros are not members.
    The members are integers or strings, so there is no gradient.

    Args:
        a: A sparse tensor of integers or strings, of rank 2 or more, with a set along the last
            axis.
        b: A sparse tensor with the dtype of `a`, and its shape but for the last axis.
        set_operation: `"a-b"`, `"b-a"`, `"intersection"` or `"union"`.
        size: The result's capacity. Traced, it is by default that of both operands together.

    Returns:
        A `SparseTensor` of the operands' dtype, with each set in ascending order along the last
        axis. That axis is as long as the largest set. Under a trace or with `size=`, it is as long
        as the largest set that the operands' shapes allow.

    >>> a = SparseTensor([[0, 0], [0, 1]], ["z", "x"], (1, 2))
    >>> b = SparseTensor([[0, 0], [0, 1]], ["y", "x"], (1, 2))
    >>> ops.sparse.sparse_to_sparse_set_operation(a, b, "union").values.tolist()
    [b'x', b'y', b'z']
    """
    b_dtype = as_ids(operand(b, "b", None)).dtype
    x = _of_sparse(as_ids(a, b_dtype), "a")
    return _combined(x, _of_sparse(as_ids(b, x.dtype), "b"), set_operation, size, a, b)


@op("SetSize", strings=("a",), a=triples.as_given("set"), inert=("validate_indices",))
def set_size(a: SparseTensor) -> jax.Array:
    """Counts the distinct values along the last axis of a sparse tensor.

    Implicit zeros are not counted. The counts are integers, and have no gradient.

    Args:
        a: A sparse tensor of integers or strings, of rank 2 or more.

    Returns:
        A dense `int32` array with the shape of `a` less its last axis.

    >>> ops.set_size(SparseTensor([[0, 0], [0, 1], [0, 2]], ["x", "y", "x"], (2, 3)))
    Array([2, 0], dtype=int32)
    """
    members = _of_sparse(as_ids(a), "a")
    distinct = _distinct(members.sets, members.values, a.shape[:-1])
    sets = programs.rounded_up(distinct.indices[:, : a.ndim - 1], a, fill=-1)
    rows = programs.rounded(a.shape[0], a, width=math.prod(a.shape[1:-1]))
    return programs.trimmed(_counts(sets, shape=(rows, *a.shape[1:-1])), a.shape[0])


def _of_dense(x: Any, name: str) -> _Members:
    convert.require_min_rank(x, name, 2)
    xp = array_module(x)
    axes = (xp.arange(size, dtype=dtypes.index_dtype()) for size in x.shape)
    sets = xp.stack([places.ravel() for places in xp.meshgrid(*axes, indexing="ij")[:-1]], 1)
    return _Members(sets, on_host(x).ravel(), x.shape)


def _of_sparse(a: SparseTensor, name: str) -> _Members:
    operand(a, name, dtypes.INTEGER, min_rank=2)
    sets = padded_where(~is_stored(a), on_host(a.indices)[:, :-1], a.shape[:-1])
    return _Members(sets, on_host(a.values), a.shape)


def _combined(
    a: _Members, b: _Members, set_operation: Any, size: Any, *sources: SparseTensor
) -> SparseTensor:
    name = set_operation.lower() if isinstance(set_operation, str | bytes) else set_operation
    operation = _OPERATIONS[static.choice(name, "set_operation", _OPERATIONS)]
    size, batch = sizes.optional_size(size), a.shape[:-1]
    convert.require_same_dtype(a=a, b=b)
    if batch != b.shape[:-1]:
        raise ValueError(f"shapes may differ only in the last axis, got {a.shape} and {b.shape}")

    xp = array_module(a.sets, a.values, b.sets, b.values)
    values = xp.concatenate([a.values, b.values])
    distinct = _distinct(xp.concatenate([a.sets, b.sets]), values, batch)
    is_from_a = xp.arange(values.size) < a.values.size
    kept = operation.keeps(distinct.summed(is_from_a), distinct.summed(~is_from_a))
    sets = distinct.indices[:, : len(batch)]
    result = sorted_layout(sets, batch, sort_axes=0, keep_repeats=True, where=kept)

    width = min(operation.most_members(a.shape[-1], b.shape[-1]), np.iinfo(sets.dtype).max)
    numbered = functools.partial(evaluated_if_concrete, _numbered)
    indices = on_host(programs.by_rows(numbered, result.indices))
    if size is None and not is_traced(indices):
        width = longest_row(indices)
    indices = padded_where(indices[:, 0] >= batch[0], indices, (*batch, width))
    members = result.summed(distinct.placed(values))
    return sized(indices, members, result.count, (*batch, width), size, *sources)


def _distinct(sets: Any, values: Any, batch: Shape) -> Layout:
    """Sorts by set and then by value, whose digits are made further axes of the index."""
    if not is_traced(values):
        table, codes = np.unique(values, return_inverse=True)
        digits, lengths = [codes], [len(table)]
    else:
        limits = np.iinfo(values.dtype)
        bits = min(limits.bits, _DIGIT_BITS)
        unsigned = (values ^ values.dtype.type(limits.min)).view(f"u{values.dtype.itemsize}")
        digits = [unsigned >> shift & (2**bits - 1) for shift in range(0, limits.bits, bits)][::-1]
        lengths = [2**bits] * len(digits)
    indices = from_columns(sets, *(digit.astype(sets.dtype) for digit in digits))
    return sorted_layout(indices, (*batch, *lengths))


@kernel
def _numbered(sets: jax.Array) -> jax.Array:
    """Adds a last index, which counts the members of each set."""
    numbers = jnp.arange(sets.shape[0])
    columns = numbers - lax.cummax(jnp.where(run_starts(sets), numbers, 0))
    return from_columns(sets, columns)


@kernel
def _counts(sets: jax.Array, *, shape: Shape) -> jax.Array:
    return add_at(jnp.zeros(shape, jnp.int32), tuple(sets.T), 1)
