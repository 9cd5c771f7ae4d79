"""The ops that take loose indices and values."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxops._src.base import convert, dtypes, halves, programs, static
from jaxops._src.base.checks import require
from jaxops._src.base.convert import TensorLike
from jaxops._src.base.declaration import kernel, op
from jaxops._src.base.indexing import add_at, max_at, read, set_at
from jaxops._src.base.tracing import array_module, is_traced, on_host
from jaxops._src.sparse import entries, triples
from jaxops._src.sparse.layout import Shape, sorted_layout
from jaxops._src.sparse.tensor import SparseTensor


class Reordered(NamedTuple):
    output_indices: jax.Array
    output_values: jax.Array


def _reorder_keeping_repeats(indices: Any, values: Any, dense_shape: Any) -> Reordered:
    a = triples.ordered(indices, values, dense_shape)
    return Reordered(a.indices, triples.entry_values(a))


@op(
    "SparseReorder",
    indices="input_indices",
    values="input_values",
    dense_shape="input_shape",
    calls=_reorder_keeping_repeats,
)
def sparse_reorder(
    indices: TensorLike, values: TensorLike, dense_shape: Sequence[int] | TensorLike
) -> SparseTensor:
    """Puts entries in row-major order and sums repeats, as the `SparseTensor` constructor does.

    It is differentiable in `values`.

    Args:
        indices: Integers of shape `(entries, rank)`, in any order.
        values: One value for each index.
        dense_shape: The static shape.

    Returns:
        A `SparseTensor` of that shape, with the dtype of `values`.

    >>> ops.sparse.sparse_reorder([[2], [0]], [5, 6], [3]).values
    Array([6, 5], dtype=int32)
    """
    return SparseTensor(indices, values, dense_shape)


@op("SparseToDense", strings=("sparse_values", "default_value"))
def sparse_to_dense(
    sparse_indices: TensorLike,
    output_shape: Sequence[int] | TensorLike,
    sparse_values: TensorLike,
    default_value: TensorLike | None = None,
    *,
    validate_indices: bool = True,
) -> jax.Array:
    """Makes a dense array that holds `sparse_values` at `sparse_indices`, and a default elsewhere.

    It is differentiable in `sparse_values` and in `default_value`. A value that a later one
    overwrites gets a gradient of 0.

    Args:
        sparse_indices: Shape `(entries, rank)`, in any order. For a vector, `(entries,)` or a
            scalar will do.
        output_shape: The static shape of the result.
        sparse_values: One value for each index, or a scalar for all of them.
        default_value: A scalar. `None` is zero, or the empty string.
        validate_indices: If true, a repeated index is an error, and gives NaN where it is traced.
            If false, the last value wins.

    Returns:
        An array of shape `output_shape`, with the dtype of `sparse_values`.

    >>> ops.sparse.sparse_to_dense([2, 0], [4], [5, 6], -1)
    Array([ 6, -1,  5, -1], dtype=int32)
    """
    shape = static.shape(output_shape, "output_shape")
    indices = convert.tensor(sparse_indices, "sparse_indices", dtypes.INTEGER)
    if indices.ndim < 2 and len(shape) == 1:
        indices = on_host(indices).reshape(-1, 1)
    indices = entries.index_rows(indices, "sparse_indices", len(shape))
    entries.require_inside(indices, shape)
    if default_value is None:
        values = convert.tensor(sparse_values, "sparse_values")
        default_value = np.zeros((), values.dtype)
    values, default = convert.matching(
        dtypes.ANY, sparse_values=sparse_values, default_value=default_value
    )
    convert.tensor(default, "default_value", rank=0)
    if values.ndim:
        entries.entry_values(values, "sparse_values", indices.shape[0])
    refuses_repeats = static.flag(validate_indices, "validate_indices")

    wins = _is_last(indices, shape)
    if refuses_repeats:
        message = (
            "entry {} has the same index as a later one; validate_indices=False keeps the last"
        )
        require(lambda _, wins: wins, message, array_module(wins).arange(wins.size), wins)
    spoils = refuses_repeats and is_traced(wins)
    length = programs.rounded(indices.shape[0], indices, values, default)
    indices, wins = programs.padded(indices, length), programs.padded(wins, length, False)
    values = programs.padded(values, length) if values.ndim else values
    return _scattered(indices, values, default, wins, shape=shape, spoils_repeats=spoils)


def _is_last(indices: Any, shape: Shape) -> Any:
    """Which entries have no later one with the same index."""
    if is_traced(indices):
        return _is_last_on_device(indices, shape=shape)
    layout = sorted_layout(indices, shape)
    last = np.zeros(layout.count, int)
    np.maximum.at(last, layout.positions, np.arange(len(indices)))
    return last[layout.positions] == np.arange(len(indices))


@kernel
def _is_last_on_device(indices: jax.Array, *, shape: Shape) -> jax.Array:
    places, numbers = (jnp.zeros(indices.shape[0], int), *indices.T), jnp.arange(indices.shape[0])
    return read(max_at(jnp.zeros((1, *shape), int), places, numbers), places, 0) <= numbers


@kernel
def _scattered(
    indices: jax.Array,
    values: jax.Array,
    default: jax.Array,
    wins: jax.Array,
    *,
    shape: Shape,
    spoils_repeats: bool,
) -> jax.Array:
    # A leading axis of one element gives the entries that lose a place to be dropped at.
    def places(kept: jax.Array) -> tuple[jax.Array, ...]:
        return jnp.where(kept, 0, -1), *indices.T

    values = halves.broadcast_to(values, wins.shape)
    dense = set_at(halves.broadcast_to(default, (1, *shape)), places(wins), values)
    if spoils_repeats and dense.dtype in dtypes.INEXACT.dtypes:
        dense = add_at(dense, places(~wins), jnp.nan)
    return dense[0]
