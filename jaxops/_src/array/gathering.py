"""Ops that read at given indices."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxops._src.base import convert, dtypes, indexing, raw, static, symbolic
from jaxops._src.base.checks import require_in_range
from jaxops._src.base.chunks import on_all_cores
from jaxops._src.base.convert import Tensor, TensorLike
from jaxops._src.base.declaration import kernel, op, version

_POLICIES = ("DEFAULT", "ERROR", "IGNORE")


@version("Gather", axis=raw.fixed(0), batch_dims=raw.fixed(0), inert=("validate_indices",))
@op("GatherV2", strings=("params",), symbolic=symbolic.moved, axis=raw.keyword("axis"))
def gather(
    params: TensorLike, indices: TensorLike, axis: int | None = None, *, batch_dims: int = 0
) -> jax.Array:
    """The slices of `params` at `indices` along `axis`, whose place the axes of `indices` take.

    The first `batch_dims` axes of the two are shared: each example has its own indices. `axis` is
    by default the first after those. A traced index out of range gives NaN, or 0 for integers.

    >>> ops.gather([[1, 2, 3], [4, 5, 6]], [[2, 0], [1, 1]], batch_dims=1)
    Array([[3, 1],
           [5, 5]], dtype=int32)
    """
    array = convert.tensor(params, "params")
    ids = convert.tensor(indices, "indices", dtypes.INTEGER)
    shared = static.integer(batch_dims, "batch_dims", -ids.ndim, ids.ndim)
    shared += ids.ndim if shared < 0 else 0
    if axis is None and batch_dims < 0 and ids.ndim != array.ndim:
        # TensorFlow would count the axis from the end of `params`, against its own manual.
        raise ValueError(
            "a negative batch_dims needs axis= where params and indices differ in rank"
        )
    axis = static.axis(shared if axis is None else axis, "axis", array.ndim)
    if axis < shared:
        raise ValueError(f"axis {axis} must not be among the {shared} batch_dims")
    _require_same_batch(array, ids, shared)
    if 0 not in array.shape[:axis] + array.shape[axis + 1 :]:
        require_in_range("index", ids, array.shape[axis])
    return _gather(array, ids, axis=axis, batch_dims=shared)


@op("GatherNd", strings=("params",), batch_dims=raw.fixed(0))
def gather_nd(
    params: TensorLike, indices: TensorLike, *, batch_dims: int = 0, bad_indices_policy: str = ""
) -> jax.Array:
    """The elements or slices of `params` whose leading coordinates are the last axis of `indices`.

    `batch_dims` is as in `gather`. With the policy `IGNORE`, an index out of range gives 0.
    Otherwise it is an error, or traced, NaN.

    >>> ops.gather_nd([[1, 2], [3, 4]], [[1, 0], [0, 1]])
    Array([3, 2], dtype=int32)
    """
    array = convert.tensor(params, "params")
    convert.require_min_rank(array, "params", 1)
    ids = coordinates(indices)
    shared = static.integer(batch_dims, "batch_dims", 0, ids.ndim - 1)
    _require_same_batch(array, ids, shared)
    ignores = check_coordinates(ids, array.shape[shared:], bad_indices_policy)
    return _gather_nd(array, ids, batch_dims=shared, fill=0 if ignores else None)


def coordinates(indices: Any) -> Tensor:
    ids = convert.tensor(indices, "indices", dtypes.INTEGER)
    convert.require_min_rank(ids, "indices", 1)
    return ids


def check_coordinates(ids: Tensor, shape: tuple[int, ...], policy: Any) -> bool:
    """Holds `ids` to `shape`, and says whether the policy lets them be out of range."""
    if (depth := ids.shape[-1]) > len(shape):
        raise ValueError(f"indices have {depth} coordinates, too many for shape {shape}")
    if static.choice(policy or "DEFAULT", "bad_indices_policy", _POLICIES) == "IGNORE":
        return True
    require_in_range(
        "index", ids, symbolic.array(np.array(shape[:depth], object, ndmin=ids.ndim), int)
    )
    return False


def indexed(x: jax.Array, ids: jax.Array) -> tuple[jax.Array, tuple[jax.Array, ...]]:
    """`x` and coordinates as an index into it. No coordinates at all stand for the whole of `x`."""
    if not ids.shape[-1]:
        return x[None], (jnp.zeros(ids.shape[:-1], int),)
    return x, jnp.unstack(ids.astype(int), axis=-1)


def _require_same_batch(array: Tensor, ids: Tensor, batch_dims: int) -> None:
    if array.shape[:batch_dims] != ids.shape[:batch_dims]:
        raise ValueError(
            f"params and indices must share {batch_dims} batch_dims, "
            f"got shapes {array.shape} and {ids.shape}"
        )


@kernel
def _gather(x: jax.Array, ids: jax.Array, *, axis: int, batch_dims: int) -> jax.Array:
    if batch_dims:
        return jax.vmap(lambda x, ids: _gather(x, ids, axis=axis - 1, batch_dims=batch_dims - 1))(
            x, ids
        )
    return on_all_cores(indexing.read_along(x, ids.astype(int), axis))


@kernel
def _gather_nd(x: jax.Array, ids: jax.Array, *, batch_dims: int, fill: int | None) -> jax.Array:
    if batch_dims:
        return jax.vmap(lambda x, ids: _gather_nd(x, ids, batch_dims=batch_dims - 1, fill=fill))(
            x, ids
        )
    return indexing.read(*indexed(x, ids), fill)
