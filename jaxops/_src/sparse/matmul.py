"""Products of a sparse matrix and a dense one."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxops._src.base import convert, dtypes, programs, sizes, static
from jaxops._src.base.convert import Tensor, TensorLike
from jaxops._src.base.declaration import kernel, op
from jaxops._src.sparse import overflow, products, ring, triples
from jaxops._src.sparse.faults import is_incomplete, is_stored
from jaxops._src.sparse.groups import flat_index
from jaxops._src.sparse.sharding import (
    ShardedSparseTensor,
    Sparse,
    has_lost_entries,
    sharded_operand,
)
from jaxops._src.sparse.tensor import SparseTensor, assemble, holding, operand, with_room
from jaxops._src.sparse.with_dense import dense_operand

_MATMUL_TYPES = dtypes.kind("float32 or bfloat16", np.float32, jnp.bfloat16)


@op("SparseTensorDenseMatMul", a=triples.as_given("a"))
def sparse_tensor_dense_matmul(
    a: SparseTensor | ShardedSparseTensor,
    b: TensorLike,
    *,
    adjoint_a: bool = False,
    adjoint_b: bool = False,
) -> jax.Array:
    """Computes `a @ b`, for a sparse `a` and a dense `b` of the same dtype.

    It is differentiable in `b` and in the values of `a`.

    Args:
        a: Shape `(..., m, k)`.
        b: Shape `(..., k, n)`, whose leading axes broadcast with those of `a`, or `(k,)`.
        adjoint_a: Uses the conjugate transpose of `a`. Unlike `a.T`, this sorts nothing.
        adjoint_b: Uses the conjugate transpose of `b`.

    Returns:
        A dense array of shape `(..., m, n)`, or `(..., m)` if `b` is a vector, in the same dtype.

    >>> a = SparseTensor([[0, 1], [1, 0]], [2.0, 3.0], (2, 2))
    >>> ops.sparse.sparse_tensor_dense_matmul(a, [1.0, 10.0])
    Array([20.,  3.], dtype=float32)
    """
    adjoint_a, adjoint_b = static.flag(adjoint_a, "adjoint_a"), static.flag(adjoint_b, "adjoint_b")
    if isinstance(a, ShardedSparseTensor):
        dense = convert.matching(dtypes.NUMBER, a=sharded_operand(a, "a").values, b=b)[1]
        convert.require_min_rank(dense, "b", 1)
    else:
        dense = _dense_operand(a, b)
    left, right = a.dense_shape, dense.shape
    if left[-2 if adjoint_a else -1] != right[-1 if adjoint_b or len(right) == 1 else -2]:
        raise ValueError(
            f"cannot multiply a of shape {left}{' (adjoint)' * adjoint_a} "
            f"by b of shape {right}{' (adjoint)' * adjoint_b}"
        )
    if isinstance(a, ShardedSparseTensor):
        return _sharded_matmul(a, dense, adjoint_a=adjoint_a, adjoint_b=adjoint_b)
    built = [1 if adjoint_a else 0] if len(left) == 2 >= len(right) else []
    roomy = with_room(a, dense, width=_width(right, -1 if adjoint_b else -2), built=built)
    product = _product(adjoint_a, adjoint_b)
    overflow.refused(lambda x, y: product(holding(roomy, x), y), roomy.values, dense, pattern=a)
    result = product(roomy, dense)
    return result if roomy is a else programs.trimmed(result, *(left[axis] for axis in built))


@functools.cache
def _product(adjoint_a: bool, adjoint_b: bool) -> Callable[..., jax.Array]:
    """A kernel without static arguments, which would slow every eager call down."""
    return kernel(lambda a, b: _matmul(a, b, adjoint_a=adjoint_a, adjoint_b=adjoint_b))


@op(label="dense @ SparseTensor")
def dense_times_sparse(b: TensorLike, a: SparseTensor) -> jax.Array:
    dense = _dense_operand(a, b)
    if dense.shape[-1] != a.shape[-2]:
        raise ValueError(f"cannot multiply shapes {dense.shape} and {a.shape}")
    a = with_room(a, dense, width=_width(dense.shape, -1))
    overflow.refused(lambda x, y: _dense_times_sparse(x, holding(a, y)), dense, a.values, pattern=a)
    return _dense_times_sparse(dense, a)


@op()
def sampled_matmul(pattern: Sparse, x: TensorLike, y: TensorLike) -> Sparse:
    """Computes `x @ y` only at the entries of `pattern`, whose own values are not used.

    It is differentiable in `x` and `y`.

    Args:
        pattern: Shape `(..., m, n)`.
        x: Shape `(..., m, k)`, whose leading axes broadcast to those of `pattern`.
        y: Shape `(..., k, n)`, likewise.

    Returns:
        A sparse tensor with the indices of `pattern` and the dtype of `x` and `y`. It is sharded if
        `pattern` is.

    >>> pattern = SparseTensor([[0, 1], [1, 0]], [True, True], (2, 2))
    >>> ops.sparse.sampled_matmul(pattern, [[1.0], [2.0]], [[10.0, 20.0]]).values
    Array([20., 20.], dtype=float32)
    """
    left, right = convert.matching(dtypes.NUMBER, x=x, y=y)
    if isinstance(pattern, ShardedSparseTensor):
        sharded_operand(pattern, "pattern")
    else:
        operand(pattern, "pattern", None, min_rank=2)
    convert.require_min_rank(left, "x", 2)
    convert.require_min_rank(right, "y", 2)
    batch: tuple[int, ...] = convert.broadcast_shape(
        pattern=pattern.shape[:-2], x=left.shape[:-2], y=right.shape[:-2]
    )
    if (
        left.shape[-1] != right.shape[-2]
        or (*batch, left.shape[-2], right.shape[-1]) != pattern.shape
    ):
        raise ValueError(
            f"x of shape {left.shape} times y of shape {right.shape} "
            f"must have the shape of pattern, {pattern.shape}"
        )
    if isinstance(pattern, ShardedSparseTensor):
        return _sharded_sampled(pattern, left, right)
    places = with_room(holding(pattern, is_stored(pattern)), left, right, width=left.shape[-1])
    overflow.refused(functools.partial(_sampled, places), left, right, pattern=places)
    values = programs.trimmed(_sampled(places, left, right), pattern.capacity)
    return assemble(pattern.indices, values, pattern.nnz, pattern.shape)


@op("SparseMatMul", inert=("a_is_sparse", "b_is_sparse"))
def sparse_matmul(
    a: TensorLike, b: TensorLike, *, transpose_a: bool = False, transpose_b: bool = False
) -> jax.Array:
    """Multiplies two dense matrices in `float32`.

    TensorFlow's op of this name skips zeros, and this one does not. For a `SparseTensor`, use `@`.
    It is differentiable in `a` and `b`.

    Args:
        a: A dense matrix of shape `(m, k)`, in `float32` or `bfloat16`.
        b: A dense matrix of shape `(k, n)`, in either of these types.
        transpose_a: Whether `a` is given as its transpose, of shape `(k, m)`.
        transpose_b: Whether `b` is given as its transpose, of shape `(n, k)`.

    Returns:
        A `float32` matrix of shape `(m, n)`.

    >>> ops.sparse.sparse_matmul(np.array([[0, 2]], jnp.bfloat16), np.float32([[1], [10]]))
    Array([[20.]], dtype=float32)
    """
    if isinstance(a, SparseTensor) or isinstance(b, SparseTensor):
        raise TypeError("this op is for dense matrices; multiply a SparseTensor with @")
    left = convert.tensor(a, "a", _MATMUL_TYPES, rank=2)
    right = convert.tensor(b, "b", _MATMUL_TYPES, rank=2)
    left = left.T if static.flag(transpose_a, "transpose_a") else left
    right = right.T if static.flag(transpose_b, "transpose_b") else right
    if left.shape[1] != right.shape[0]:
        raise ValueError(f"cannot multiply shapes {left.shape} and {right.shape}")
    return _float32_product(left, right)


def _dense_operand(a: SparseTensor, b: Any) -> Tensor:
    dense = dense_operand(a, b, min_rank=2)
    convert.require_min_rank(dense, "b", 1)
    return dense


def _width(shape: tuple[int, ...], summed_axis: int) -> int:
    """The most elements of a dense operand that one entry is multiplied by."""
    return 1 if len(shape) == 1 else math.prod(shape[:-2]) * shape[-3 - summed_axis]


@kernel
def _float32_product(a: jax.Array, b: jax.Array) -> jax.Array:
    return jnp.matmul(a.astype(jnp.float32), b.astype(jnp.float32), precision="highest")


@kernel
def _sharded_matmul(
    a: ShardedSparseTensor, b: jax.Array, *, adjoint_a: bool, adjoint_b: bool
) -> jax.Array:
    summed = -1 if adjoint_b or b.ndim == 1 else -2
    lost, spread = has_lost_entries(a), ring.Spread(a.shape, a.sharding.named)
    values = sizes.spoiled_if(lost, a.values.conj() if adjoint_a else a.values)
    dense = sizes.gradient_spoiled_if(lost, jnp.moveaxis(b.conj() if adjoint_b else b, summed, 0))
    result = ring.product(a.indices, values, dense, spread, transposed=adjoint_a)
    return sizes.nan_if(lost, jnp.moveaxis(result, 0, -2) if b.ndim > 1 else result)


@kernel
def _sharded_sampled(a: ShardedSparseTensor, x: jax.Array, y: jax.Array) -> ShardedSparseTensor:
    lost, spread = has_lost_entries(a), ring.Spread(a.shape, a.sharding.named)
    x, y = (sizes.gradient_spoiled_if(lost, side) for side in (x, y.T))
    dots = ring.sampled_dots(a.indices, x, y, spread)
    return dataclasses.replace(a, values=sizes.nan_if(lost, dots))


@kernel
def _sampled(pattern: SparseTensor, x: jax.Array, y: jax.Array) -> jax.Array:
    def as_table(matrices: jax.Array, own_axis: int) -> tuple[jax.Array, jax.Array]:
        batch_axes = [axis for axis in range(-matrices.ndim, -2) if matrices.shape[axis] != 1]
        places, size = flat_index(pattern, [*batch_axes, own_axis])
        return places, matrices.reshape(size, matrices.shape[-1])

    x, y = (sizes.gradient_spoiled_if(is_incomplete(pattern), side) for side in (x, y))
    (rows, left), (columns, right) = as_table(x, -2), as_table(y.mT, -1)
    dots = products.sampled_dots(rows, columns, left, right, rows_ascend=True)
    return sizes.nan_if(is_incomplete(pattern), dots.astype(x.dtype))


@kernel
def _dense_times_sparse(b: jax.Array, a: SparseTensor) -> jax.Array:
    adjoint = _matmul(a, b, adjoint_a=True, adjoint_b=True).conj()
    return adjoint.mT if b.ndim > 1 else adjoint


@kernel
def _matmul(a: SparseTensor, b: jax.Array, *, adjoint_a: bool, adjoint_b: bool) -> jax.Array:
    row_axis, column_axis = (-1, -2) if adjoint_a else (-2, -1)
    is_vector = b.ndim == 1
    if adjoint_b:
        b = b.conj() if is_vector else b.conj().mT
    if is_vector:
        b = b[:, None]
    batch = convert.broadcast_shape(**{"a's batch": a.shape[:-2], "b's batch": b.shape[:-2]})
    b = jnp.expand_dims(b, range(len(batch) + 2 - b.ndim))

    # A batch axis along which `a` varies joins the rows. Any other joins the width of `b`.
    row_axes = [axis for axis in range(-a.ndim, -2) if a.shape[axis] != 1]
    width_axes = [axis for axis in range(-b.ndim, -2) if axis not in row_axes] + [-1]
    order = [*row_axes, -2, *width_axes]
    row_sizes = [a.shape[axis] for axis in (*row_axes, row_axis)]
    width_sizes = [b.shape[axis] for axis in width_axes]
    shared = [axis for axis in row_axes if b.shape[axis] != 1]
    rows, num_rows = flat_index(a, [*row_axes, row_axis])
    columns, num_columns = flat_index(a, [*shared, column_axis])
    dense = b.transpose(order).reshape(num_columns, math.prod(width_sizes))

    # Spoiled at the result, the gradients would cost a copy of its cotangent.
    lost = is_incomplete(a)
    is_bad = lost | products.reads_outside(columns, num_columns, rows, num_rows)
    matrix = rows, columns, sizes.spoiled_if(is_bad, a.values.conj() if adjoint_a else a.values)
    if dense.shape[1] == 1:
        flat = products.sparse_times_vector(*matrix, dense[:, 0], num_rows, is_faulty=lost)
    else:
        flat = products.sparse_times_dense(
            *matrix, dense, num_rows, is_faulty=lost, rows_ascend=not adjoint_a
        )
    result = flat.astype(b.dtype).reshape(row_sizes + width_sizes).transpose(np.argsort(order))
    return sizes.nan_if(lost, result[..., 0] if is_vector else result)
