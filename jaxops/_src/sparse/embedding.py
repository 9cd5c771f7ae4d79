"""Looks up and combines the embeddings of each row's ids."""

from __future__ import annotations

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jaxops._src.base import convert, dtypes, programs, shares, sizes, static
from jaxops._src.base.checks import require
from jaxops._src.base.convert import Tensor, TensorLike
from jaxops._src.base.declaration import kernel, op
from jaxops._src.base.indexing import in_range
from jaxops._src.base.tracing import is_traced, on_host
from jaxops._src.sparse import entries, extremes, products
from jaxops._src.sparse.faults import is_incomplete, is_stored
from jaxops._src.sparse.groups import Groups, flat_index
from jaxops._src.sparse.sharding import RowSharding
from jaxops._src.sparse.tensor import SparseTensor, as_ids, holding, operand, with_room


@op()
def embedding_lookup_sparse(
    params: TensorLike,
    ids: SparseTensor,
    weights: SparseTensor | TensorLike | None = None,
    *,
    combiner: str = "mean",
    max_norm: TensorLike | None = None,
    sharding: RowSharding | None = None,
) -> jax.Array:
    """Looks up rows of a table, and combines those of each bag of ids into one.

    A *bag* is the entries along the last axis of `ids`. An empty bag gives zeros, and so does one
    whose divisor is 0. The gathered rows are never all in memory. The result is differentiable in
    `params` and `weights`.

    Args:
        params: The table, of floats.
        ids: Row numbers of the table. A traced one that is out of range makes its bag NaN, and the
            gradient too.
        weights: A sparse tensor with the pattern of `ids`, or just its values. By default 1.
        combiner: `"sum"` is the weighted sum. `"mean"` divides it by the sum of the weights, and
            `"sqrtn"` by the root of the sum of their squares. `"max"` is the greatest weighted row
            in each column, whose gradient ties share evenly.
        max_norm: Each row with a greater L2 norm is first scaled down to this one.
        sharding: How the table's rows are spread over devices. Each then combines its own, and
            only the bags travel.

    Returns:
        A dense array of the dtype of `params`. Its shape is that of `ids` less the last axis,
        followed by that of one row of the table.

    >>> ids = SparseTensor([[0, 0], [0, 1]], [1, 2], (2, 2))
    >>> ops.sparse.embedding_lookup_sparse([[1.0], [10.0], [100.0]], ids)
    Array([[55.],
           [ 0.]], dtype=float32)
    """
    table = convert.tensor(params, "params", dtypes.FLOAT)
    convert.require_min_rank(table, "params", 1)
    ids = operand(as_ids(ids), "ids", dtypes.INTEGER, min_rank=1)
    combiner = static.choice(combiner, "combiner", ("sum", "mean", "sqrtn", "max"))
    require(
        lambda id, stored: in_range(id.astype(dtypes.index_dtype()), table.shape[0]) | ~stored,
        f"id {{}} is out of range for a table of {table.shape[0]} rows",
        ids.values,
        is_stored(ids),
    )
    if max_norm is not None:
        max_norm = convert.tensor(max_norm, "max_norm", dtypes.FLOAT, rank=0)
        require(lambda limit: limit >= 0, "max_norm must not be negative, got {}", max_norm)
    factors = None if weights is None else _weights(weights, ids, table.dtype)
    if sharding is None:
        width = math.prod(table.shape[1:])
        roomy = with_room(ids, table, factors, width=width, widen=[-1], built=range(ids.ndim - 1))
        factors = None if factors is None else programs.padded(factors, roomy.capacity)
        bags = _lookup(table, roomy, factors, max_norm, combiner=combiner, total=table.shape[0])
        return programs.trimmed(bags, *ids.shape[:-1])
    if not isinstance(sharding, RowSharding):
        raise TypeError(f"sharding must be a RowSharding, got {type(sharding).__name__}")
    shares.require_even(sharding.named, table, "params")
    return _sharded_lookup(table, ids, factors, max_norm, combiner=combiner, sharding=sharding)


def _weights(weights: Any, ids: SparseTensor, dtype: Any) -> Tensor:
    if not isinstance(weights, SparseTensor):
        values = convert.tensor(weights, "weights", dtypes.REAL, hint=dtype)
        return entries.entry_values(values, "weights", ids.capacity)
    operand(weights, "weights", dtypes.REAL)
    convert.require_same_shape(ids=ids, weights=weights)
    weights = weights.pad_to(ids.capacity)
    message = "weights must have the pattern of ids, got the index {} in place of {}"
    require(lambda theirs, ours: theirs == ours, message, weights.indices, ids.indices)
    differs = (on_host(weights.indices) != on_host(ids.indices)).any() | is_incomplete(weights)
    values = on_host(weights.values).astype(dtypes.accumulator(dtype))
    return sizes.spoiled_if(differs, values) if is_traced(differs) else values


@kernel
def _sharded_lookup(
    table: jax.Array,
    ids: SparseTensor,
    weights: Any,
    max_norm: Any,
    *,
    combiner: str,
    sharding: RowSharding,
) -> jax.Array:
    rows = sharding.named
    if combiner == "max":  # A maximum is no sum over devices, so the rows themselves travel.
        found = jnp.where(is_stored(ids), ids.values, 0)
        gathered = shares.replicated(sharding.gather(table, found))
        numbers = holding(ids, jnp.arange(ids.capacity))
        return _lookup(gathered, numbers, weights, max_norm, combiner="max", total=ids.capacity)

    def own_terms(share: jax.Array, *rest: Any) -> jax.Array:
        first = shares.first_row(rows, share)
        return _lookup(share, *rest, first, combiner=combiner, total=table.shape[0])

    return shares.summed(rows, own_terms, table, ids, weights, max_norm)


@kernel
def _lookup(
    table: jax.Array,
    ids: SparseTensor,
    weights: jax.Array | None,
    max_norm: jax.Array | None,
    first: jax.Array | int = 0,
    *,
    combiner: str,
    total: int,
) -> jax.Array:
    """`table` holds some of `total` rows, from `first` on. The others count as zeros."""
    dtype = dtypes.accumulator(table.dtype)
    bags, rows = Groups(*flat_index(ids, range(ids.ndim - 1))), ids.values.astype(int)
    flat = table.reshape(table.shape[0], math.prod(table.shape[1:]))
    weights = jnp.where(is_stored(ids), 1 if weights is None else weights, 0).astype(dtype)
    is_bad = is_incomplete(ids) | products.reads_outside(rows, total, bags.numbers, bags.size)
    factors = sizes.spoiled_if(is_bad, weights)
    rows -= first
    if max_norm is not None:
        looked_up = jnp.where(is_stored(ids), rows, -1)
        squares = products.sampled_dots(looked_up, looked_up, flat, flat, rows_ascend=False)
        factors *= _shrinkage(squares, max_norm.astype(dtype))
    if combiner == "max":
        pattern = extremes.Pattern(bags.numbers, rows, None, (bags.size, total))
        dense = sizes.gradient_spoiled_if(is_bad.any(), flat.astype(dtype))
        sums = extremes.extreme(pattern, factors, dense, is_max=True)
    else:
        sums = products.sparse_times_dense(
            bags.numbers, rows, factors, flat, bags.size, is_faulty=is_bad.any(), rows_ascend=True
        )
    if combiner in ("mean", "sqrtn"):
        totals = bags.sum(weights if combiner == "mean" else weights * weights)[:, None]
        safe = jnp.where(totals == 0, 1, totals)
        sums = jnp.where(totals == 0, 0, sums / (safe if combiner == "mean" else jnp.sqrt(safe)))
    result = sums.astype(table.dtype).reshape(ids.shape[:-1] + table.shape[1:])
    return sizes.nan_if(is_incomplete(ids), result)


def _shrinkage(squared_norms: jax.Array, limit: jax.Array) -> jax.Array:
    is_long = (squared_norms >= limit * limit) & (squared_norms > 0)
    return jnp.where(is_long, limit * lax.rsqrt(jnp.where(is_long, squared_norms, 1)), 1)
