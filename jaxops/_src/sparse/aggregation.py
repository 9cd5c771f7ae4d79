"""Message passing: each node reduces what its neighbours send."""

from __future__ import annotations

import functools
import math

import jax
import jax.numpy as jnp

from jaxops._src.base import convert, dtypes, programs, sizes, static
from jaxops._src.base.convert import Tensor, TensorLike
from jaxops._src.base.declaration import kernel, op
from jaxops._src.sparse import extremes, overflow, products
from jaxops._src.sparse.faults import is_incomplete
from jaxops._src.sparse.groups import Groups
from jaxops._src.sparse.planning import PlannedMatrix
from jaxops._src.sparse.sharding import ShardedSparseTensor, sharded_operand
from jaxops._src.sparse.tensor import SparseTensor, holding, operand, with_room

Matrix = SparseTensor | PlannedMatrix | ShardedSparseTensor

_KINDS = {"sum": dtypes.NUMBER, "mean": dtypes.INEXACT, "max": dtypes.REAL, "min": dtypes.REAL}


@op()
def aggregate(a: Matrix, x: TensorLike, *, reduce: str = "sum") -> jax.Array:
    """For each row `i`, reduces `a[i, j] * x[j]` over the row's entries. An empty row gives 0.

    It is differentiable in `x` and in the values of `a`. Terms that tie for a maximum or a minimum
    share its gradient evenly. On a CPU the terms are never all in memory.

    Args:
        a: A sparse matrix of shape `(m, k)`, which may be planned or sharded.
        x: Shape `(k, ...)`, and the dtype of `a`.
        reduce: `"sum"`, `"mean"`, `"max"` or `"min"`. The mean divides by the number of entries.

    Returns:
        A dense array of shape `(m, ...)`, with the dtype of `x`.

    >>> a = SparseTensor([[0, 0], [0, 2], [1, 1]], [1.0, 1.0, 2.0], (3, 3))
    >>> ops.sparse.aggregate(a, [-5.0, -3.0, -1.0], reduce="max")
    Array([-1., -6.,  0.], dtype=float32)
    """
    kind = _KINDS[reduce := static.choice(reduce, "reduce", _KINDS)]
    if isinstance(a, ShardedSparseTensor):
        sharded_operand(a, "a")
    elif not isinstance(a, PlannedMatrix):
        operand(a, "a", kind)
    stored = a.weights[0] if isinstance(a, PlannedMatrix) else a.values
    dense = convert.matching(kind, a=stored, x=x)[1]
    if len(a.shape) != 2:
        raise ValueError(f"a must be a matrix, got shape {a.shape}")
    if dense.shape[:1] != a.shape[1:]:
        raise ValueError(f"x must have a row for each column of a {a.shape}, got {dense.shape}")
    if not isinstance(a, SparseTensor):
        return _aggregated(a, dense, reduce=reduce)
    roomy = with_room(a, dense, width=math.prod(dense.shape[1:]), built=[0])

    def aggregated(values: Tensor, x: Tensor) -> jax.Array:
        return _aggregated(holding(roomy, values), x, reduce=reduce)

    overflow.refused(aggregated, roomy.values, dense, pattern=a)
    return programs.trimmed(aggregated(roomy.values, dense), a.shape[0])


@kernel
def _aggregated(a: Matrix, x: jax.Array, *, reduce: str) -> jax.Array:
    flat = x.reshape(x.shape[0], math.prod(x.shape[1:]))
    if reduce in ("max", "min"):
        result = _extreme(a, flat, is_max=reduce == "max")
    elif reduce == "mean":
        wide = dtypes.accumulator(x.dtype)
        a = a.astype(wide)
        result = (a @ flat.astype(wide)) / jnp.maximum(_row_lengths(a), 1).astype(wide)[:, None]
    else:
        result = a @ flat
    return result.astype(x.dtype).reshape(a.shape[0], *x.shape[1:])


def _row_lengths(a: Matrix) -> jax.Array:
    if isinstance(a, ShardedSparseTensor):
        return a.sum_blocks(_row_lengths)
    rows = a.indices[:, 0]
    return Groups(rows, a.shape[0]).sum(jnp.ones_like(rows))


def _extreme(a: Matrix, x: jax.Array, *, is_max: bool) -> jax.Array:
    if isinstance(a, ShardedSparseTensor):  # Each row is on one device, and 0 on the others.
        return a.sum_blocks(functools.partial(_extreme, is_max=is_max), x)
    (rows, columns), (height, width), dtype = a.indices.T, a.shape, dtypes.accumulator(x.dtype)
    schedules = (a.by_rows, a.by_columns) if isinstance(a, PlannedMatrix) else None
    lost = False if isinstance(a, PlannedMatrix) else is_incomplete(a)
    is_bad = lost | products.reads_outside(columns, width, rows, height)
    weights = sizes.spoiled_if(is_bad, a.values.astype(dtype))
    pattern = extremes.Pattern(rows, columns, schedules, (height, width))
    dense = sizes.gradient_spoiled_if(lost, x.astype(dtype))
    return sizes.nan_if(lost, extremes.extreme(pattern, weights, dense, is_max=is_max))
