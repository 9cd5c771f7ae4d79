"""Ops that write at given indices, and return the new array."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxops._src.array.gathering import check_coordinates, coordinates, indexed
from jaxops._src.base import convert, dtypes, halves, ieee, indexing, static, strings
from jaxops._src.base.convert import Tensor, TensorLike
from jaxops._src.base.declaration import alias, kernel, op

_Write = Callable[[jax.Array, Any, jax.Array], jax.Array]


@op("ScatterNd", int64=("updates",))
def scatter_nd(
    indices: TensorLike, updates: TensorLike, shape: Sequence[int], *, bad_indices_policy: str = ""
) -> Tensor:
    """Zeros of `shape`, with `updates` added at `indices`: the transpose of `gather_nd`.

    At a repeated index, bools are or-ed and strings joined. A write out of range is dropped if it
    is traced or the policy is `IGNORE`.

    >>> ops.scatter_nd([[2], [0], [2]], [1, 10, 100], [4])
    Array([ 10,   0, 101,   0], dtype=int32)
    """
    sizes = static.shape(shape, "shape")
    if strings.holds_text(updates):
        return _joined(indices, strings.as_text(updates, "updates"), sizes, bad_indices_policy)
    values = convert.tensor(updates, "updates")
    return _added_to_zeros(
        _checked(indices, values, sizes, bad_indices_policy), values, shape=sizes
    )


@op("TensorScatterUpdate", strings=("tensor", "updates"))
def tensor_scatter_update(
    tensor: TensorLike, indices: TensorLike, updates: TensorLike, *, bad_indices_policy: str = ""
) -> jax.Array:
    """`tensor`, with `updates` in place of what `gather_nd` would read at `indices`.

    At a repeated index the last update stays, on every device. As in TensorFlow, all of them get
    its gradient. Bad indices are as in `scatter_nd`.

    >>> ops.tensor_scatter_update([5, 5, 5], [[2], [0], [2]], [1, 2, 3])
    Array([2, 5, 3], dtype=int32)
    """
    return _scatter(_replace, dtypes.ANY, tensor, indices, updates, bad_indices_policy)


@op("TensorScatterAdd", int64=("tensor", "updates"))
def tensor_scatter_add(
    tensor: TensorLike, indices: TensorLike, updates: TensorLike, *, bad_indices_policy: str = ""
) -> jax.Array:
    """`tensor + scatter_nd(indices, updates, tensor.shape)`, without the array of zeros.

    >>> ops.tensor_scatter_add([5, 5, 5], [[2], [0], [2]], [1, 2, 3])
    Array([7, 5, 9], dtype=int32)
    """
    return _scatter(indexing.add_at, dtypes.NUMBER, tensor, indices, updates, bad_indices_policy)


@op("TensorScatterSub", int64=("tensor", "updates"))
def tensor_scatter_sub(
    tensor: TensorLike, indices: TensorLike, updates: TensorLike, *, bad_indices_policy: str = ""
) -> jax.Array:
    """`tensor - scatter_nd(indices, updates, tensor.shape)`, without the array of zeros.

    >>> ops.tensor_scatter_sub([5, 5, 5], [[2], [0], [2]], [1, 2, 3])
    Array([3, 5, 1], dtype=int32)
    """
    return _scatter(_subtract, dtypes.NUMBER, tensor, indices, updates, bad_indices_policy)


@op("TensorScatterMax", int64=("tensor", "updates"))
def tensor_scatter_max(
    tensor: TensorLike, indices: TensorLike, updates: TensorLike, *, bad_indices_policy: str = ""
) -> jax.Array:
    """`tensor`, raised to `updates` at `indices` wherever they are greater, which NaN never is.

    Elements that tie share the gradient evenly. Bad indices are as in `scatter_nd`.

    >>> ops.tensor_scatter_max([5, 5, 5], [[0], [2], [2]], [1, 9, 7])
    Array([5, 5, 9], dtype=int32)
    """
    return _scatter(_raise, dtypes.REAL, tensor, indices, updates, bad_indices_policy)


@op("TensorScatterMin", int64=("tensor", "updates"))
def tensor_scatter_min(
    tensor: TensorLike, indices: TensorLike, updates: TensorLike, *, bad_indices_policy: str = ""
) -> jax.Array:
    """Returns `tensor`, lowered to `updates` at `indices` wherever they are smaller.

    NaN, ties and bad indices are treated as in `tensor_scatter_max`.

    >>> ops.tensor_scatter_min([5, 5, 5], [[2], [0], [2]], [1, 9, 3])
    Array([5, 5, 1], dtype=int32)
    """
    return _scatter(_lower, dtypes.REAL, tensor, indices, updates, bad_indices_policy)


@op("ScatterNdNonAliasingAdd", int64=("input", "updates"))
def scatter_nd_non_aliasing_add(
    input: TensorLike, indices: TensorLike, updates: TensorLike, *, bad_indices_policy: str = ""
) -> jax.Array:
    """`tensor_scatter_add`, which here takes bools too."""
    return _scatter(_add, dtypes.ANY, input, indices, updates, bad_indices_policy)


@op("InplaceUpdate", strings=("x", "v"))
def inplace_update(x: TensorLike, i: TensorLike, v: TensorLike) -> jax.Array:
    """Returns `x` with the rows `v` written at the row numbers `i`.

    Despite the name, `x` does not change. Its buffer is reused only if you donate it.

    >>> x = np.int32([5, 5, 5])
    >>> ops.inplace_update(x, [2, 0, 2], [1, 2, 3]).tolist(), x.tolist()
    ([2, 5, 3], [5, 5, 5])
    """
    return _scatter(_replace, dtypes.ANY, x, _rows(i), v, "")


@op("InplaceAdd", int64=("x", "v"))
def inplace_add(x: TensorLike, i: TensorLike, v: TensorLike) -> jax.Array:
    """`x` with the rows `v` added at the row numbers `i`.

    >>> ops.inplace_add([5, 5, 5], [2, 0, 2], [1, 2, 3])
    Array([7, 5, 9], dtype=int32)
    """
    return _scatter(indexing.add_at, dtypes.NUMBER, x, _rows(i), v, "")


@op("InplaceSub", int64=("x", "v"))
def inplace_sub(x: TensorLike, i: TensorLike, v: TensorLike) -> jax.Array:
    """`x` with the rows `v` subtracted at the row numbers `i`.

    >>> ops.inplace_sub([5, 5, 5], [2, 0, 2], [1, 2, 3])
    Array([3, 5, 1], dtype=int32)
    """
    return _scatter(_subtract, dtypes.NUMBER, x, _rows(i), v, "")


tensor_scatter_nd_update = alias(tensor_scatter_update, "tensor_scatter_nd_update")
tensor_scatter_nd_add = alias(tensor_scatter_add, "tensor_scatter_nd_add")
tensor_scatter_nd_sub = alias(tensor_scatter_sub, "tensor_scatter_nd_sub")
tensor_scatter_nd_max = alias(tensor_scatter_max, "tensor_scatter_nd_max")
tensor_scatter_nd_min = alias(tensor_scatter_min, "tensor_scatter_nd_min")


def _rows(i: Any) -> Tensor:
    return convert.tensor(i, "i", dtypes.INTEGER, rank=1)[:, None]


def _checked(indices: Any, updates: Tensor, shape: tuple[int, ...], policy: Any) -> Tensor:
    ids = coordinates(indices)
    check_coordinates(ids, shape, policy)
    if updates.shape != (expected := ids.shape[:-1] + shape[ids.shape[-1] :]):
        raise ValueError(
            f"updates must have shape {expected} for indices of shape {ids.shape} into {shape}, "
            f"got {updates.shape}"
        )
    return ids


def _scatter(
    write: _Write, kind: dtypes.Kind, tensor: Any, indices: Any, updates: Any, policy: Any
) -> jax.Array:
    array, values = convert.matching(kind, tensor=tensor, updates=updates)
    return _written(array, _checked(indices, values, array.shape, policy), values, write=write)


def _joined(indices: Any, texts: np.ndarray, shape: tuple[int, ...], policy: Any) -> np.ndarray:
    static.require_concrete(indices, "indices beside strings")
    ids = np.asarray(_checked(indices, texts, shape, policy))
    is_inside = indexing.in_range(ids, shape[: ids.shape[-1]]).all(-1)
    result = np.full(shape, b"", object)
    np.add.at(result, tuple(ids[is_inside].T), texts[is_inside])
    return result


def _add(x: jax.Array, index: Any, values: jax.Array) -> jax.Array:
    return (indexing.max_at if x.dtype == bool else indexing.add_at)(x, index, values)


def _subtract(x: jax.Array, index: Any, values: jax.Array) -> jax.Array:
    return indexing.add_at(x, index, -values)


def _raise(x: jax.Array, index: Any, values: jax.Array) -> jax.Array:
    return _extreme(indexing.max_at, -np.inf, x, index, values)


def _lower(x: jax.Array, index: Any, values: jax.Array) -> jax.Array:
    return _extreme(indexing.min_at, np.inf, x, index, values)


def _extreme(write: _Write, loser: float, x: jax.Array, index: Any, values: jax.Array) -> jax.Array:
    if x.dtype in dtypes.FLOAT.dtypes:
        values = jnp.where(values == values, values, loser)
    return halves.repeating(lambda x, values: write(x, index, values), x, values)


def _replace(x: jax.Array, index: Any, values: jax.Array) -> jax.Array:
    exact = indexing.set_last_at(x, index, values)
    if x.dtype not in dtypes.INEXACT.dtypes:
        return exact
    return ieee.straight_through(
        indexing.add_at(indexing.set_at(x, index, 0), index, values), exact
    )


@kernel
def _written(x: jax.Array, ids: jax.Array, values: jax.Array, *, write: _Write) -> jax.Array:
    return write(*indexed(x, ids), values).reshape(x.shape) if x.size and values.size else x


@kernel
def _added_to_zeros(ids: jax.Array, values: jax.Array, *, shape: tuple[int, ...]) -> jax.Array:
    return _written(jnp.zeros(shape, values.dtype), ids, values, write=_add)
