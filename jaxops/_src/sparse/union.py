"""Elementwise ops on two sparse tensors, whose result has the entries of both."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxops._src.base import convert, dtypes, programs, sizes, symbolic
from jaxops._src.base.checks import require
from jaxops._src.base.chunks import on_cpu_if
from jaxops._src.base.convert import TensorLike
from jaxops._src.base.declaration import kernel, op, outputs
from jaxops._src.base.indexing import read
from jaxops._src.base.tracing import array_module, is_traced, on_host
from jaxops._src.sparse import entries, triples
from jaxops._src.sparse.faults import any_lost, is_stored
from jaxops._src.sparse.layout import Layout, sorted_layout
from jaxops._src.sparse.merging import merged_layout, places_in, places_in_union
from jaxops._src.sparse.tensor import SparseTensor, fitted, laid_out, operand, sized

_OPERANDS: dict[str, Any] = {"a": triples.canonical("a"), "b": triples.canonical("b")}
_LEAST_FOR_ONE_MERGE = 2**16


@outputs
class AddGradients(NamedTuple):
    """The gradients of `sparse_add` by the values of each operand."""

    a_val_grad: jax.Array
    b_val_grad: jax.Array


@op("SparseAdd", **_OPERANDS, returns=triples.trimmed("sum"))
def sparse_add(
    a: SparseTensor, b: SparseTensor, *, thresh: TensorLike = 0, size: int | None = None
) -> SparseTensor:
    """Computes `a + b`, for two sparse tensors of one shape and dtype.

    It is differentiable in the values of both. Entries whose sum `thresh` drops get a gradient of
    0.

    Args:
        a: The first operand.
        b: The second operand.
        thresh: Where both have an entry and the magnitude of their sum is below this, the result
            has none. Entries of one operand alone always stay, and so does NaN.
        size: The result's capacity. Traced, it is by default the sum of the operands' capacities.

    Returns:
        A `SparseTensor` of that shape and dtype. It has an entry wherever either operand has one,
        unless `thresh` drops it.

    >>> a, b = SparseTensor([[0], [2]], [1, 5], [4]), SparseTensor([[2], [3]], [-5, 7], [4])
    >>> ops.sparse.sparse_add(a, b).values, ops.sparse.sparse_add(a, b, thresh=1).values
    (Array([1, 0, 7], dtype=int32), Array([1, 7], dtype=int32))
    """
    size = sizes.optional_size(size)
    layout = _union(a, b, dtypes.NUMBER)
    real = np.finfo(a.dtype).dtype if a.dtype.kind == "c" else a.dtype
    thresh = convert.tensor(thresh, "thresh", dtypes.REAL, rank=0, hint=real)
    sums = layout.summed(a.values, b.values, lost=any_lost(a, b))
    if not is_traced(thresh) and on_host(thresh) <= 0:
        return fitted(layout.indices, sums, layout.count, a.shape, size, any_lost(a, b))
    xp = array_module(layout.positions)
    terms = layout.summed(xp.ones(layout.positions.size, np.int8))
    is_small = _is_small(sums, thresh)
    kept = (terms == 1) | ((terms == 2) & ~on_host(is_small))
    remaining = sorted_layout(layout.indices, a.shape, sort_axes=0, where=kept)
    return laid_out(remaining, sums, a.shape, size, a, b)


@op("SparseAddGrad")
def sparse_add_grad(
    backprop_val_grad: TensorLike,
    a_indices: TensorLike,
    b_indices: TensorLike,
    sum_indices: TensorLike,
) -> AddGradients:
    """Hands a gradient by the values of a `sparse_add` back to the entries of its operands.

    `jax.grad` does not need this op; it is for a backward pass of your own. It is linear in
    `backprop_val_grad`, and differentiable in it.

    Args:
        backprop_val_grad: The gradient by the values of the sum, one for each of `sum_indices`.
        a_indices: The indices of the first operand, of shape `(entries, rank)`.
        b_indices: The indices of the second operand.
        sum_indices: The indices of the sum, in row-major order.

    Returns:
        An `AddGradients`, whose vectors `a_val_grad` and `b_val_grad` have a gradient for each
        entry of that operand. An entry that is not in `sum_indices` gets 0.

    >>> parts = ops.sparse.sparse_add_grad([5.0, 7.0], [[0], [2]], [[2], [3]], [[0], [3]])
    >>> parts.a_val_grad.tolist(), parts.b_val_grad.tolist()
    ([5.0, 0.0], [0.0, 7.0])
    """
    sums = entries.index_rows(sum_indices, "sum_indices")
    rank = sums.shape[1]
    g = entries.entry_values(backprop_val_grad, "backprop_val_grad", len(sums), dtypes.NUMBER)
    if rank == 0:
        raise ValueError("sum_indices must have at least one column")
    a = entries.index_rows(a_indices, "a_indices", rank)
    b = entries.index_rows(b_indices, "b_indices", rank)
    last = np.iinfo(sums.dtype).max
    rows = [programs.rounded_up(x, g, a, b, sums, fill=last) for x in (a, b, sums)]
    gradients = _add_gradients(programs.padded(g, rows[2].shape[0]), *rows)
    return AddGradients(*map(programs.trimmed, gradients, (len(a), len(b))))


@op("SparseSparseMaximum", **_OPERANDS, returns=triples.trimmed("output", with_shape=False))
def sparse_sparse_maximum(
    a: SparseTensor, b: SparseTensor, *, size: int | None = None
) -> SparseTensor:
    """Takes the greater of two sparse tensors at each place where either has an entry.

    A missing entry counts as 0. The gradient goes to the greater value, and at a tie to `a`.

    Args:
        a: A sparse tensor of integers or real floats.
        b: A sparse tensor of the same shape and dtype.
        size: The result's capacity. Traced, it is by default the sum of the operands' capacities.

    Returns:
        A `SparseTensor` of that shape and dtype, with an entry wherever either operand has one.

    >>> a, b = SparseTensor([[0], [1]], [-1, 5], [3]), SparseTensor([[1]], [7], [3])
    >>> ops.sparse.sparse_sparse_maximum(a, b).values
    Array([0, 7], dtype=int32)
    """
    return _extreme(a, b, size, jnp.greater_equal)


@op("SparseSparseMinimum", **_OPERANDS, returns=triples.trimmed("output", with_shape=False))
def sparse_sparse_minimum(
    a: SparseTensor, b: SparseTensor, *, size: int | None = None
) -> SparseTensor:
    """Takes the lesser of two sparse tensors at each place where either has an entry.

    A missing entry counts as 0. The gradient goes to the lesser value, and at a tie to `a`.

    Args:
        a: A sparse tensor of integers or real floats.
        b: A sparse tensor of the same shape and dtype.
        size: The result's capacity. Traced, it is by default the sum of the operands' capacities.

    Returns:
        A `SparseTensor` of that shape and dtype, with an entry wherever either operand has one.

    >>> a, b = SparseTensor([[0], [1]], [4, 5], [3]), SparseTensor([[1]], [7], [3])
    >>> ops.sparse.sparse_sparse_minimum(a, b).values
    Array([0, 5], dtype=int32)
    """
    return _extreme(a, b, size, jnp.less_equal)


def _union(a: SparseTensor, b: SparseTensor, kind: dtypes.Kind) -> Layout:
    operand(a, "a", kind)
    operand(b, "b", kind)
    convert.require_same_shape(a=a, b=b)
    convert.require_same_dtype(a=a, b=b)
    if a.ndim:
        return merged_layout(a.indices, b.indices, a.shape)
    # A scalar is laid out as a vector of one element.
    first, second = ((~is_stored(x)).astype(dtypes.index_dtype())[:, None] for x in (a, b))
    layout = merged_layout(first, second, (1,))
    return layout._replace(indices=layout.indices[:, :0])


def _extreme(a: SparseTensor, b: SparseTensor, size: Any, wins: Callable[..., Any]) -> SparseTensor:
    size = sizes.optional_size(size)
    layout = _union(a, b, dtypes.REAL)
    x = layout._replace(positions=layout.positions[: a.capacity]).summed(a.values)
    y = layout._replace(positions=layout.positions[a.capacity :]).summed(b.values)
    winners = programs.by_rows(_winner, x, y, wins=wins)
    return sized(layout.indices, winners, layout.count, a.shape, size, a, b)


@kernel
def _winner(x: jax.Array, y: jax.Array, *, wins: Callable[..., Any]) -> jax.Array:
    return jnp.where(wins(x, y) | (x != x), x, y)


def _is_small(sums: Any, thresh: Any) -> Any:
    require(lambda thresh: thresh == thresh, "thresh must be a number, got {}", thresh)
    magnitudes = abs(on_host(sums))
    if magnitudes.dtype != thresh.dtype:
        raise TypeError(f"thresh must be {magnitudes.dtype}, got {thresh.dtype}")
    return magnitudes < on_host(thresh)


@kernel
def _add_gradients(g: jax.Array, a: jax.Array, b: jax.Array, sums: jax.Array) -> AddGradients:
    places = on_cpu_if(
        symbolic.known(sums.shape[0]) >= _LEAST_FOR_ONE_MERGE,
        cpu=lambda: places_in_union(sums, a, b),
        plain=lambda: jnp.concatenate([places_in(sums, a), places_in(sums, b)]),
    )
    return AddGradients(*jnp.split(read(g, places, 0), [a.shape[0]]))
