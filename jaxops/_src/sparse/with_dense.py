"""Elementwise ops on a sparse tensor and a dense one."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jaxops._src.base import convert, dtypes, forward_mode, halves, ieee, programs, sizes
from jaxops._src.base.checks import require
from jaxops._src.base.convert import Tensor, TensorLike
from jaxops._src.base.declaration import kernel, op
from jaxops._src.base.indexing import add_at, read
from jaxops._src.base.tracing import evaluated_if_concrete, on_host
from jaxops._src.sparse import overflow, triples
from jaxops._src.sparse.faults import is_incomplete, is_stored
from jaxops._src.sparse.tensor import SparseTensor, assemble, holding, operand, with_room

_ENTRY_WISE: dict[str, Any] = {"a": triples.as_given("sp"), "b": "dense", "returns": triples.VALUES}


@op("SparseDenseCwiseAdd", **_ENTRY_WISE)
def sparse_dense_cwise_add(a: SparseTensor, b: TensorLike) -> SparseTensor:
    """Adds a dense array to the entries of a sparse tensor. Implicit zeros stay zero.

    For the whole sum as a dense array, use `sparse_tensor_dense_add`. It is differentiable in `b`
    and in the values of `a`.

    Args:
        a: A sparse tensor of numbers.
        b: A dense array of the same dtype, which broadcasts to the shape of `a`.

    Returns:
        A `SparseTensor` with the pattern and dtype of `a`.

    >>> a = SparseTensor([[0, 1], [1, 0]], [2, 3], (2, 2))
    >>> ops.sparse.sparse_dense_cwise_add(a, [10, 20]).to_dense()
    Array([[ 0, 22],
           [13,  0]], dtype=int32)
    """
    return _entry_wise(a, dense_operand(a, b), jnp.add)


@op("SparseDenseCwiseMul", **_ENTRY_WISE)
def sparse_dense_cwise_mul(a: SparseTensor, b: TensorLike) -> SparseTensor:
    """Multiplies the entries of a sparse tensor by a dense array, as `a * b` does.

    `b` is read only at the entries of `a`, so an infinity or a NaN elsewhere has no effect. It is
    differentiable in `b` and in the values of `a`.

    Args:
        a: A sparse tensor of numbers.
        b: A dense array of the same dtype, which broadcasts to the shape of `a`.

    Returns:
        A `SparseTensor` with the pattern and dtype of `a`.

    >>> a = SparseTensor([[0], [2]], [2.0, 3.0], [3])
    >>> ops.sparse.sparse_dense_cwise_mul(a, [10.0, np.nan, 100.0]).to_dense().tolist()
    [20.0, 0.0, 300.0]
    """
    return _entry_wise(a, dense_operand(a, b), jnp.multiply)


@op("SparseDenseCwiseDiv", **_ENTRY_WISE)
def sparse_dense_cwise_div(a: SparseTensor, b: TensorLike) -> SparseTensor:
    """Divides the entries of a sparse tensor by a dense array.

    `b` is read only at the entries of `a`, so a zero elsewhere has no effect. Integers round
    towards zero, and dividing one by a concrete 0 is an error. For floats, it is differentiable in
    `b` and in the values of `a`.

    Args:
        a: A sparse tensor of numbers.
        b: A dense array of the same dtype, which broadcasts to the shape of `a`.

    Returns:
        A `SparseTensor` with the pattern and dtype of `a`.

    >>> a = SparseTensor([[0], [2]], [7, -7], [3])
    >>> ops.sparse.sparse_dense_cwise_div(a, [2, 0, 2]).values.tolist()
    [3, -3]
    """
    dense = dense_operand(a, b)
    if dense.dtype in dtypes.INTEGER.dtypes:
        _require_broadcast(a, dense)
        divisors = programs.by_rows(
            lambda *rows: evaluated_if_concrete(_at_entries, *rows, dense), a.indices, is_stored(a)
        )
        require(lambda divisor: divisor != 0, "integer division by zero", divisors)
    return _entry_wise(a, dense, _divide)


@op("SparseTensorDenseAdd", a=triples.as_given("a"))
def sparse_tensor_dense_add(a: SparseTensor, b: TensorLike) -> jax.Array:
    """Adds a sparse tensor to a dense array, as `a + b` does.

    It is differentiable in `b` and in the values of `a`.

    Args:
        a: A sparse tensor of numbers.
        b: A dense array of the same shape and dtype. It is not broadcast.

    Returns:
        A dense array of that shape and dtype.

    >>> a = SparseTensor([[0, 1], [1, 0]], [2, 3], (2, 2))
    >>> ops.sparse.sparse_tensor_dense_add(a, [[10, 20], [10, 20]]).tolist()
    [[10, 22], [13, 20]]
    """
    dense = dense_operand(a, b)
    convert.require_same_shape(a=a, b=dense)
    a = with_room(a, dense)
    overflow.refused(lambda x, y: _added_to_dense(holding(a, x), y), a.values, dense, pattern=a)
    return _added_to_dense(a, dense)


@op(label="SparseTensor / dense")
def true_divide(a: SparseTensor, b: TensorLike) -> SparseTensor:
    return sparse_dense_cwise_div(operand(a, "a", dtypes.INEXACT), b)


@op(label="-SparseTensor")
def negative(a: SparseTensor) -> SparseTensor:
    values = on_host(operand(a, "a", dtypes.NUMBER).values)
    overflow.refused(operator.neg, values)
    return a.with_values(-values)


def dense_operand(a: SparseTensor, b: Any, min_rank: int = 0) -> Tensor:
    """`b` as a dense array of the dtype of `a`."""
    operand(a, "a", dtypes.NUMBER, min_rank)
    if convert.need_no_conversion((a.values, b), dtypes.NUMBER):
        return b
    if isinstance(b, SparseTensor):
        raise TypeError("b must be dense, got a SparseTensor")
    return convert.matching(dtypes.NUMBER, a=a.values, b=b)[1]


def _entry_wise(a: SparseTensor, b: Tensor, function: Callable[..., Any]) -> SparseTensor:
    _require_broadcast(a, b)
    roomy = with_room(a, b, widen=range(a.ndim - b.ndim))

    def combined(values: Any, dense: Any) -> jax.Array:
        return _combined(holding(roomy, values), dense, function=function)

    if function is not _divide:
        overflow.refused(combined, roomy.values, b, pattern=a)
    values = programs.trimmed(combined(roomy.values, b), a.capacity)
    return assemble(a.indices, values, a.nnz, a.shape)


def _require_broadcast(a: SparseTensor, b: Tensor) -> None:
    if b.ndim and convert.broadcast_shape(a=a.shape, b=b.shape) != a.shape:
        raise ValueError(f"b of shape {b.shape} must broadcast to the shape of a, {a.shape}")


@kernel
def _combined(a: SparseTensor, b: jax.Array, *, function: Callable[..., Any]) -> jax.Array:
    stored, b = is_stored(a), sizes.gradient_spoiled_if(is_incomplete(a), b)
    values = function(a.values, _at_entries(a.indices, stored, b))
    return sizes.spoiled_if(is_incomplete(a), jnp.where(stored, values, 0))


@kernel
def _at_entries(indices: jax.Array, stored: jax.Array, b: jax.Array) -> jax.Array:
    """Padding reads 1, which keeps infinities and zero divisors out of its gradient."""
    index = tuple(indices[:, axis] for axis in range(-b.ndim, 0) if b.shape[axis] != 1)
    found = read(b.squeeze(), index) if index else halves.broadcast_to(b.squeeze(), stored.shape)
    return jnp.where(stored, found, 1)


def _divide(x: jax.Array, y: jax.Array) -> jax.Array:
    is_float = x.dtype in dtypes.FLOAT.dtypes
    return forward_mode.transposable(ieee.quotient, x, y) if is_float else lax.div(x, y)


@kernel
def _added_to_dense(a: SparseTensor, b: jax.Array) -> jax.Array:
    total = add_at(b, tuple(a.indices.T), a.values) if a.ndim else b + a.to_dense()
    return sizes.spoiled_if(is_incomplete(a), total)
