"""The two products of sparse tensors whose result is sparse."""

from __future__ import annotations

from typing import Any

import jax
import numpy as np

from jaxops._src.base import convert, dtypes, sizes
from jaxops._src.base.declaration import op
from jaxops._src.base.tracing import array_module, is_traced, on_host
from jaxops._src.sparse import overflow
from jaxops._src.sparse.faults import any_lost, is_stored
from jaxops._src.sparse.joining import Pairs, joined, longest_run, picked, room_for
from jaxops._src.sparse.layout import from_columns, padded_where, sorted_layout
from jaxops._src.sparse.tensor import SparseTensor, fitted, operand


@op()
def matmul(a: SparseTensor, b: SparseTensor, *, size: int | None = None) -> SparseTensor:
    """Computes `a @ b` for two sparse matrices of one dtype.

    The result has an entry wherever an entry of `a` meets one of `b`, even if the sum there is 0.
    Time and memory follow the number of those meetings, the scalar products. It is differentiable
    in the values of both matrices.

    Args:
        a: Shape `(m, k)`.
        b: Shape `(k, n)`.
        size: The result's capacity. If a pattern is traced, it must also hold all scalar products:
            for each `j`, the entries in column `j` of `a` times those in row `j` of `b`. By default
            it is then the worst case, which only small matrices can afford.

    Returns:
        A `SparseTensor` of shape `(m, n)`, in the same dtype.

    >>> path = SparseTensor([[0, 1], [1, 2]], [2, 3], (3, 3))
    >>> jax.jit(lambda a: ops.sparse.matmul(a, a, size=4))(path).to_dense()
    Array([[0, 0, 6],
           [0, 0, 0],
           [0, 0, 0]], dtype=int32)
    """
    _require_operands(a, b, dtypes.NUMBER)
    if (a.ndim, b.ndim) != (2, 2):
        raise ValueError(
            f"a and b must be matrices, got shapes {a.shape} and {b.shape}; "
            "jax.vmap maps it over a batch"
        )
    if a.shape[1] != b.shape[0]:
        raise ValueError(f"cannot multiply shapes {a.shape} and {b.shape}")
    size, shape = sizes.optional_size(size), (a.shape[0], b.shape[1])
    left, right = on_host(a.indices), on_host(b.indices)

    def room() -> int:
        worst_case = jax.core.min_dim(a.capacity * _longest(b, 0), b.capacity * _longest(a, 1))
        return room_for(size, worst_case, a.capacity + b.capacity, "sparse.matmul")

    pairs = joined(right[:, :1], left[:, 1:], is_stored(a), room)
    found = from_columns(picked(left[:, 0], pairs.needles), picked(right[:, 1], pairs.matches))
    layout = sorted_layout(found, shape, where=pairs.needles >= 0)
    overflows = pairs.count > found.shape[0]
    lost = any_lost(a, b) | overflows

    def sums(x: Any, y: Any) -> Any:
        wide = dtypes.accumulator(x.dtype)
        return layout.summed(_terms(pairs, x, y, wide, lost), lost=lost).astype(x.dtype)

    overflow.refused(sums, a.values, b.values, pattern=(a, b))
    count = array_module(overflows).where(overflows, pairs.count, layout.count)
    return fitted(layout.indices, sums(a.values, b.values), count, shape, size, lost)


@op(label="SparseTensor * SparseTensor")
def multiply(a: SparseTensor, b: SparseTensor) -> SparseTensor:
    """The product at each place where both have an entry."""
    _require_operands(a, b, dtypes.ANY)
    convert.require_same_shape(a=a, b=b)
    indices, room = on_host(a.indices), jax.core.min_dim(a.capacity, b.capacity)
    if not a.ndim:
        return (a[None] * b[None])[0]
    pairs, lost = joined(b.indices, indices, is_stored(a), lambda: room), any_lost(a, b)

    def products(x: Any, y: Any) -> Any:
        return _terms(pairs, x, y, x.dtype, lost)

    overflow.refused(products, a.values, b.values, pattern=(a, b))
    found = padded_where(pairs.needles < 0, picked(indices, pairs.needles), a.shape)
    values = products(a.values, b.values)
    values = sizes.nan_if(lost, values) if is_traced(lost) else values
    return fitted(found, values, pairs.count, a.shape, None, lost)


def _longest(a: SparseTensor, axis: int) -> int:
    """The most entries that one row can have, or with `axis=1` one column."""
    keys = on_host(a.indices)[:, axis, None]
    keys = keys if is_traced(keys) else np.sort(keys[keys[:, 0] < a.shape[axis]], 0)
    return longest_run(keys, a.shape[1 - axis])


def _require_operands(a: Any, b: Any, kind: dtypes.Kind) -> None:
    for name, each in dict(a=a, b=b).items():
        if isinstance(each, jax.Array | np.ndarray):
            raise TypeError(f"{name} must be a SparseTensor; for a dense operand, use @")
        operand(each, name, kind)
    convert.require_same_dtype(a=a, b=b)


def _terms(pairs: Pairs, x: Any, y: Any, dtype: np.dtype, lost: Any) -> Any:
    if is_traced(lost):
        x, y = (sizes.gradient_spoiled_if(lost, values) for values in (x, y))
    with np.errstate(all="ignore"):
        left, right = (on_host(values).astype(dtype) for values in (x, y))
        return picked(left, pairs.needles) * picked(right, pairs.matches)
