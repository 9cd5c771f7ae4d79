"""Ops that change some rows or elements of a variable, and return the new variable."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxops._src.array import scattering
from jaxops._src.base import convert, dtypes, halves, indexing, programs, symbolic
from jaxops._src.base.checks import require, require_in_range
from jaxops._src.base.convert import Tensor, TensorLike
from jaxops._src.base.declaration import alias, kernel, op, version
from jaxops._src.base.tracing import is_traced
from jaxops._src.math.division import div
from jaxops._src.state.rows import changed_in_turn
from jaxops._src.state.spellings import variable_alias

_LOCKED: dict[str, Any] = {"inert": ("use_locking",), "use_locking": True}


@version("ResourceScatterUpdate", ref="resource")
@op("ScatterUpdate", strings=("ref", "updates"), **_LOCKED)
def scatter_update(ref: TensorLike, indices: TensorLike, updates: TensorLike) -> jax.Array:
    """`ref` with `updates` in the rows `indices`. At a repeated index the last one stays.

    Args:
        indices: Row numbers, in any shape. A traced one that is out of range is dropped.
        updates: Of shape `indices.shape + ref.shape[1:]`, or a scalar for all.

    >>> ops.scatter_update([0, 0, 0], [2, 0, 2], [7, 8, 9])
    Array([8, 0, 9], dtype=int32)
    """
    return scattering.inplace_update(*_rows(dtypes.ANY, ref, indices, updates))


@version("ResourceScatterAdd", ref="resource")
@op("ScatterAdd", int64=("ref", "updates"), inert=("use_locking",))
def scatter_add(ref: TensorLike, indices: TensorLike, updates: TensorLike) -> jax.Array:
    """`ref` with every one of `updates` added to its row: see `scatter_update`.

    >>> ops.scatter_add([5, 5, 5], [2, 0, 2], [1, 2, 3])
    Array([7, 5, 9], dtype=int32)
    """
    return scattering.inplace_add(*_rows(dtypes.NUMBER, ref, indices, updates, idle=-0.0))


@version("ResourceScatterSub", ref="resource")
@op("ScatterSub", int64=("ref", "updates"), inert=("use_locking",))
def scatter_sub(ref: TensorLike, indices: TensorLike, updates: TensorLike) -> jax.Array:
    """`ref` with every one of `updates` subtracted from its row: see `scatter_update`.

    >>> ops.scatter_sub([5, 5, 5], [2, 0, 2], [1, 2, 3])
    Array([3, 5, 1], dtype=int32)
    """
    return scattering.inplace_sub(*_rows(dtypes.NUMBER, ref, indices, updates, idle=0))


@version("ResourceScatterMul", ref="resource")
@op("ScatterMul", int64=("ref", "updates"), inert=("use_locking",))
def scatter_mul(ref: TensorLike, indices: TensorLike, updates: TensorLike) -> jax.Array:
    """`ref` with rows multiplied by each of their `updates` in turn: see `scatter_update`.

    >>> ops.scatter_mul([5, 5, 5], [2, 0, 2], [2, 3, 4])
    Array([15,  5, 40], dtype=int32)
    """
    return _in_turn(*_rows(dtypes.NUMBER, ref, indices, updates, skips=True), combine=jnp.multiply)


@version("ResourceScatterDiv", ref="resource")
@op("ScatterDiv", int64=("ref", "updates"), inert=("use_locking",))
def scatter_div(ref: TensorLike, indices: TensorLike, updates: TensorLike) -> jax.Array:
    """Divides the rows `indices` of `ref` by each of their `updates` in turn, as `math.div` does.

    The arguments are those of `scatter_update`.

    >>> ops.scatter_div([8.0, 8.0, 8.0], [2, 0, 2], [2.0, 2.0, 4.0]).tolist()
    [4.0, 8.0, 1.0]
    """
    array, ids, divisors = _rows(dtypes.NUMBER, ref, indices, updates, skips=True)
    if array.dtype in dtypes.INTEGER.dtypes:
        require(lambda divisors: divisors != 0, "integer division by zero", divisors)
    return _in_turn(array, ids, divisors, combine=div)


@version("ResourceScatterMin", ref="resource")
@op("ScatterMin", inert=("use_locking",))
def scatter_min(ref: TensorLike, indices: TensorLike, updates: TensorLike) -> jax.Array:
    """`ref` with the least of each row and its `updates`: see `scatter_update`.

    >>> ops.scatter_min([5, 5, 5], [2, 0, 2], [1, 9, 3])
    Array([5, 5, 1], dtype=int32)
    """
    return _extreme(*_rows(dtypes.REAL, ref, indices, updates), write=indexing.min_at)


@version("ResourceScatterMax", ref="resource")
@op("ScatterMax", inert=("use_locking",))
def scatter_max(ref: TensorLike, indices: TensorLike, updates: TensorLike) -> jax.Array:
    """`ref` with the greatest of each row and its `updates`: see `scatter_update`.

    >>> ops.scatter_max([5, 5, 5], [2, 0, 2], [9, 2, 7])
    Array([5, 5, 9], dtype=int32)
    """
    return _extreme(*_rows(dtypes.REAL, ref, indices, updates), write=indexing.max_at)


@version("ResourceScatterNdUpdate", **_LOCKED)
@op("ScatterNdUpdate", **_LOCKED)
def scatter_nd_update(
    ref: TensorLike, indices: TensorLike, updates: TensorLike, *, bad_indices_policy: str = ""
) -> jax.Array:
    """`ref` with `updates` in place of its parts at `indices`: see `tensor_scatter_update`.

    >>> ops.scatter_nd_update([[1, 2], [3, 4]], [[1, 0]], [9]).tolist()
    [[1, 2], [9, 4]]
    """
    return scattering.tensor_scatter_update(
        ref, indices, updates, bad_indices_policy=bad_indices_policy
    )


@version("ResourceScatterNdAdd", **_LOCKED)
@op("ScatterNdAdd", inert=("use_locking",))
def scatter_nd_add(
    ref: TensorLike, indices: TensorLike, updates: TensorLike, *, bad_indices_policy: str = ""
) -> jax.Array:
    """`ref` with `updates` added to its parts at `indices`: see `tensor_scatter_add`.

    >>> ops.scatter_nd_add([5, 5, 5], [[2], [0], [2]], [1, 2, 3])
    Array([7, 5, 9], dtype=int32)
    """
    return scattering.tensor_scatter_add(
        ref, indices, updates, bad_indices_policy=bad_indices_policy
    )


@version("ResourceScatterNdSub", **_LOCKED)
@op("ScatterNdSub", inert=("use_locking",))
def scatter_nd_sub(
    ref: TensorLike, indices: TensorLike, updates: TensorLike, *, bad_indices_policy: str = ""
) -> jax.Array:
    """`ref` with `updates` subtracted from its parts at `indices`: see `tensor_scatter_sub`.

    >>> ops.scatter_nd_sub([5, 5, 5], [[2], [0], [2]], [1, 2, 3])
    Array([3, 5, 1], dtype=int32)
    """
    return scattering.tensor_scatter_sub(
        ref, indices, updates, bad_indices_policy=bad_indices_policy
    )


resource_scatter_update = variable_alias(scatter_update, "resource_scatter_update", resource="ref")
resource_scatter_add = variable_alias(scatter_add, "resource_scatter_add", resource="ref")
resource_scatter_sub = variable_alias(scatter_sub, "resource_scatter_sub", resource="ref")
resource_scatter_mul = variable_alias(scatter_mul, "resource_scatter_mul", resource="ref")
resource_scatter_div = variable_alias(scatter_div, "resource_scatter_div", resource="ref")
resource_scatter_min = variable_alias(scatter_min, "resource_scatter_min", resource="ref")
resource_scatter_max = variable_alias(scatter_max, "resource_scatter_max", resource="ref")
resource_scatter_nd_update = alias(scatter_nd_update, "resource_scatter_nd_update")
resource_scatter_nd_add = alias(scatter_nd_add, "resource_scatter_nd_add")
resource_scatter_nd_sub = alias(scatter_nd_sub, "resource_scatter_nd_sub")


def _rows(
    kind: dtypes.Kind,
    ref: Any,
    indices: Any,
    updates: Any,
    *,
    idle: Any = None,
    skips: bool = False,
) -> tuple[Tensor, Tensor, Tensor]:
    """The variable, a vector of row numbers, and a row of updates for each.

    Padding repeats the last update, or has the value `idle`. For a kernel that `skips` an index
    out of range, its index is -1.
    """
    array, values = convert.matching(kind, ref=ref, updates=updates)
    ids = convert.tensor(indices, "indices", dtypes.INTEGER)
    convert.require_min_rank(array, "ref", 1)
    if values.ndim:
        convert.require_shape(values, "updates", ids.shape + array.shape[1:])
    require_in_range("index", ids, array.shape[0])
    shape = (ids.size, *array.shape[1:])
    ids = programs.reshaped(ids, shape[:1])
    rows = programs.reshaped(values, shape) if values.ndim else _repeated(values, shape)
    length = programs.rounded(ids.size, array, ids, rows, width=math.prod(shape[1:]))
    if length == ids.size:
        return array, ids, rows
    ids, rows = np.asarray(ids, dtypes.index_dtype()), np.asarray(rows)
    ids = programs.padded(ids, length, -1 if skips else ids[-1])
    return array, ids, programs.padded(rows, length, rows[-1] if idle is None else idle)


def _repeated(value: Tensor, shape: tuple[int, ...]) -> Tensor:
    if is_traced(value) or symbolic.holds(shape):
        return halves.broadcast_to(value, shape)
    return np.broadcast_to(value, shape)


@kernel
def _in_turn(
    array: jax.Array, ids: jax.Array, values: jax.Array, *, combine: Callable[..., jax.Array]
) -> jax.Array:
    return changed_in_turn(lambda rows, by: (combine(*rows, by),), (array,), ids, values)[0]


@kernel
def _extreme(
    array: jax.Array, ids: jax.Array, values: jax.Array, *, write: Callable[..., jax.Array]
) -> jax.Array:
    if not array.size:
        return array
    # The derivative counts the ties of each place, and 16 bits stop counting at 256.
    return halves.repeating(lambda x, rows: write(x, ids.astype(int), rows), array, values)
