"""The methods of a sparse tensor that work on its values."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._src.base import convert, dtypes, halves, programs, sizes, static
from jaxops._src.base.checks import require
from jaxops._src.base.convert import TensorLike
from jaxops._src.base.declaration import kernel, op
from jaxops._src.base.indexing import set_at
from jaxops._src.base.tracing import is_traced, on_host
from jaxops._src.math import arithmetic
from jaxops._src.sparse import overflow
from jaxops._src.sparse.faults import is_stored, spoiled_if_lost
from jaxops._src.sparse.reductions import Axes, sparse_reduce_sum
from jaxops._src.sparse.tensor import SparseTensor, operand, with_room


@op(label="SparseTensor.map_values")
def map_values(self: SparseTensor, function: Callable[[jax.Array], Any]) -> SparseTensor:
    """Applies an elementwise function to the entries. Implicit zeros stay zero.

    The function never sees padding, so `jnp.log` gives no infinity there, and no NaN in a gradient.
    If `nnz` is traced, the function gets the first entry again in the place of padding. The result
    is differentiable wherever the function is.

    Args:
        function: A function from a vector of values to a vector of the same length.

    Returns:
        A `SparseTensor` with the same pattern, and the dtype that `function` returns.

    >>> SparseTensor([[0], [2]], [1.0, 4.0], [3]).pad_to(4).map_values(jax.lax.rsqrt).values
    Array([1. , 0.5, 0. , 0. ], dtype=float32)
    """
    operand(self, "the tensor")
    if is_traced(self.nnz):
        return self.with_values(function(_without_padding(self)))
    count = int(self.nnz)
    values = convert.tensor(function(programs.trimmed(self.values, count)), "the result")
    convert.require_shape(values, "the function's result", (count,))
    return self.with_values(sizes.resized(values, self.capacity, 0))


@op(label="SparseTensor.sum")
def sum(self: SparseTensor, axis: Axes = None, *, keepdims: bool = False) -> jax.Array:
    """Sums the entries along some axes. Bools are counted.

    It is differentiable in the values.

    Args:
        axis: An axis or several. By default it sums over all.
        keepdims: Whether the summed axes stay, with size 1.

    Returns:
        A dense array of the tensor's dtype, or of integers for bools.

    >>> SparseTensor([[0, 0], [0, 2], [1, 1]], [3, -1, 4], (3, 3)).sum(1)
    Array([2, 4, 0], dtype=int32)
    """
    numbers = self.astype(int) if operand(self, "the tensor").dtype == np.bool_ else self
    return sparse_reduce_sum(numbers, axis, keep_dims=keepdims)


@op(label="SparseTensor.diagonal")
def diagonal(self: SparseTensor, offset: int = 0) -> jax.Array:
    """Reads one diagonal of a matrix.

    The gradient passes to the entries on that diagonal, and is 0 for the others.

    Args:
        offset: How far the diagonal lies above the main one. A negative offset lies below it.

    Returns:
        A dense vector of the matrix's dtype, with 0 where the diagonal has no entry.

    >>> SparseTensor([[0, 0], [0, 2], [1, 1]], [3, -1, 4], (3, 3)).diagonal()
    Array([3, 4, 0], dtype=int32)
    """
    if operand(self, "the tensor").ndim != 2:
        raise ValueError(f"the tensor must be a matrix, got shape {self.shape}")
    return _diagonal(with_room(self), offset=static.integer(offset, "offset"))


@op(label="SparseTensor.conj")
def conj(self: SparseTensor) -> SparseTensor:
    """Takes the complex conjugate of each entry. Real values stay as they are.

    It is differentiable in the values.

    Returns:
        A `SparseTensor` with the same pattern and dtype.

    >>> SparseTensor([[1]], [1 + 2j], [3]).conj().values.tolist()
    [(1-2j)]
    """
    return self.with_values(on_host(operand(self, "the tensor").values).conj())


@op(label="abs(SparseTensor)")
def absolute(a: SparseTensor) -> SparseTensor:
    values = on_host(operand(a, "a", dtypes.NUMBER).values)
    overflow.refused(abs, values)
    return a.with_values(abs(values))


@op(label="SparseTensor ** p")
def power(a: SparseTensor, p: TensorLike) -> SparseTensor:
    exponent = convert.matching(dtypes.NUMBER, a=operand(a, "a", dtypes.NUMBER).values, p=p)[1]
    convert.tensor(exponent, "p", rank=0)
    message = "p must not be {}, which would fill the tensor with ones; use map_values"
    require(lambda p: p != 0, message, exponent)

    def raised(values: Any) -> jax.Array:
        return arithmetic.pow(values, on_host(exponent).astype(values.dtype))

    if not is_traced(a.values, exponent) and a.dtype == np.int32:
        _require_fit(np.asarray(a.values), int(exponent))
    return map_values(a, raised)


def _require_fit(values: np.ndarray, exponent: int) -> None:
    """As `overflow.refused` does for sums and products."""
    with np.errstate(all="ignore"):
        powers = values.astype(float) ** max(exponent, 0)
    if not jax.enable_x64.value and (wraps := (powers >= 2**31) | (powers < -(2**31))).any():
        raise overflow.error_for(powers[wraps][0])


@kernel
def _without_padding(a: SparseTensor) -> jax.Array:
    stored = is_stored(a)
    first = jnp.where(stored[:1], lax.stop_gradient(a.values[:1]), a.dtype.type(1))
    return jnp.where(stored, a.values, halves.broadcast_to(first, stored.shape))


@kernel
def _diagonal(a: SparseTensor, *, offset: int) -> jax.Array:
    (height, width), (rows, columns) = a.shape, a.indices.T
    length = jax.core.max_dim(jax.core.min_dim(height + min(offset, 0), width - max(offset, 0)), 0)
    places = jnp.where(columns - rows == offset, jnp.minimum(rows, columns), -1)
    return spoiled_if_lost(a, set_at(jnp.zeros(length, a.dtype), places, a.values))
