"""Products of a sparse matrix and a dense one."""

import math
from collections.abc import Iterable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxops._src.base import convert, dtypes, sizes, static
from jaxops._src.base.convert import Tensor, TensorLike
from jaxops._src.base.declaration import kernel, op
from jaxops._src.base.indexing import in_range
from jaxops._src.sparse import products, triples
from jaxops._src.sparse.tensor import SparseTensor, is_incomplete, operand


@op("SparseTensorDenseMatMul", a=triples.as_given("a"))
def sparse_tensor_dense_matmul(
    a: SparseTensor, b: TensorLike, *, adjoint_a: bool = False, adjoint_b: bool = False
) -> jax.Array:
    """`a @ b`, for a sparse `a` and a dense `b` of the same dtype.

    It is differentiable in `b` and in the values of `a`. Only a vector `b` has forward mode.

    Args:
        a: Shape `(..., m, k)`.
        b: Shape `(..., k, n)`, whose leading axes broadcast with those of `a`, or `(k,)`.
        adjoint_a: Uses the conjugate transpose of `a`. Unlike `a.T`, this sorts nothing.
        adjoint_b: Uses the conjugate transpose of `b`.

    >>> a = SparseTensor([[0, 1], [1, 0]], [2.0, 3.0], (2, 2))
    >>> ops.sparse.sparse_tensor_dense_matmul(a, [1.0, 10.0])
    Array([20.,  3.], dtype=float32)
    """
    adjoint_a, adjoint_b = static.flag(adjoint_a, "adjoint_a"), static.flag(adjoint_b, "adjoint_b")
    return _matmul(a, _dense_operand(a, b), adjoint_a=adjoint_a, adjoint_b=adjoint_b)


@op(label="dense @ SparseTensor")
def dense_times_sparse(b: TensorLike, a: SparseTensor) -> jax.Array:
    dense = _dense_operand(a, b)
    if dense.shape[-1] != a.shape[-2]:
        raise ValueError(f"cannot multiply shapes {dense.shape} and {a.shape}")
    return _dense_times_sparse(dense, a)


def _dense_operand(a: SparseTensor, b: Any) -> Tensor:
    operand(a, "a", dtypes.NUMBER, min_rank=2)
    if isinstance(b, SparseTensor):
        raise TypeError("b must be dense, got a SparseTensor")
    _, dense = convert.matching(dtypes.NUMBER, a=a.values, b=b)
    convert.require_min_rank(dense, "b", 1)
    return dense


@kernel
def _dense_times_sparse(b: jax.Array, a: SparseTensor) -> jax.Array:
    adjoint = _matmul(a, b, adjoint_a=True, adjoint_b=True).conj()
    return adjoint.mT if b.ndim > 1 else adjoint


@kernel
def _matmul(a: SparseTensor, b: jax.Array, *, adjoint_a: bool, adjoint_b: bool) -> jax.Array:
    given_shape = b.shape
    row_axis, column_axis = (-1, -2) if adjoint_a else (-2, -1)
    is_vector = b.ndim == 1
    if adjoint_b:
        b = b.conj() if is_vector else b.conj().mT
    if is_vector:
        b = b[:, None]
    if a.shape[column_axis] != b.shape[-2]:
        raise ValueError(
            f"cannot multiply a of shape {a.shape}{' (adjoint)' * adjoint_a} "
            f"by b of shape {given_shape}{' (adjoint)' * adjoint_b}"
        )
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

    values = a.values.conj() if adjoint_a else a.values
    weights = products.spoiled_outside(values, columns, num_columns, rows, num_rows)
    if dense.shape[1] == 1:
        flat = products.sparse_times_vector(rows, columns, weights, dense[:, 0], num_rows)
    else:
        flat = products.sparse_times_dense(
            rows, columns, weights, dense, num_rows, rows_ascend=not adjoint_a
        )
    result = flat.astype(b.dtype).reshape(row_sizes + width_sizes).transpose(np.argsort(order))
    return sizes.spoiled_if(is_incomplete(a), result[..., 0] if is_vector else result)


def flat_index(a: SparseTensor, axes: Iterable[int]) -> tuple[jax.Array, int]:
    """Each entry's place in a dense array over `axes`, and that array's size, which is also the
    place of padding."""
    axes = list(axes)
    total = math.prod(a.shape[axis] for axis in axes)
    if total > np.iinfo(a.indices.dtype).max:
        raise ValueError(
            f"a dense array of {total} rows is too large for {a.indices.dtype} indices"
        )
    if len(axes) == 1:
        return a.indices[:, axes[0]], total
    flat, inside = jnp.zeros(a.capacity, a.indices.dtype), jnp.ones(a.capacity, bool)
    for axis in axes:
        flat = flat * a.shape[axis] + a.indices[:, axis]
        inside &= in_range(a.indices[:, axis], a.shape[axis])
    return jnp.where(inside, flat, total), total
