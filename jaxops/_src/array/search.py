"""Ops that find elements by value."""

from __future__ import annotations

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike

from jaxops._src.array.selection import known_values
from jaxops._src.base import convert, dtypes, indexing, raw, sizes, static
from jaxops._src.base.convert import Tensor, TensorLike
from jaxops._src.base.declaration import kernel, op, version
from jaxops._src.base.running import true_positions
from jaxops._src.base.sizes import Padded
from jaxops._src.base.strings import through_codes
from jaxops._src.base.tracing import as_jax, evaluated_if_concrete
from jaxops._src.math.selection import select_v2


@op("Where", x=raw.fixed(None), y=raw.fixed(None))
def where(
    condition: TensorLike,
    x: TensorLike | None = None,
    y: TensorLike | None = None,
    *,
    size: int | None = None,
) -> jax.Array | Padded:
    """The indices of the non-zero elements, one row each, in row-major order.

    Given `x` and `y`, it instead picks `x` where `condition` is true and `y` elsewhere, as
    `select_v2` does.

    >>> ops.where([True, False], [1, 2], 0)
    Array([1, 0], dtype=int32)
    >>> ops.where([[0, 7], [5, 0]])
    Array([[0, 1],
           [1, 0]], dtype=int32)
    >>> jax.jit(lambda x: ops.where(x, size=2))(jnp.array([0, 7]))
    Padded(value=Array([[ 1], [-1]], dtype=int32), count=Array(1, dtype=int32))
    """
    if x is not None or y is not None:
        if x is None or y is None or size is not None:
            raise TypeError("call where(condition, x, y) to select, or where(condition, size=n)")
        return _selected(condition, x, y)
    condition = convert.tensor(condition, "condition")
    size = sizes.optional_size(size)
    if size is None:
        return as_jax(_where_on_host(condition))
    result = evaluated_if_concrete(_where, condition, size=size)
    sizes.require_room(result.count, size)
    return result


@version("UpperBound", sorted_sequence="sorted_inputs", side=raw.fixed("right"), dtype="out_type")
@op(
    "LowerBound",
    int64=("sorted_sequence", "values"),
    sorted_sequence="sorted_inputs",
    side=raw.fixed("left"),
    dtype="out_type",
)
def searchsorted(
    sorted_sequence: TensorLike,
    values: TensorLike,
    *,
    side: str = "left",
    dtype: DTypeLike = np.int32,
) -> jax.Array:
    """For each value, how many elements of its row of `sorted_sequence` are less than it.

    Rows lie along the last axis, and the two arrays agree in all other sizes. That the rows ascend
    is not checked. With `side="right"` equal elements count too. NaN goes to that end of the row.

    >>> ops.searchsorted([1, 3, 3, 9], [3, 10], side="right")
    Array([3, 4], dtype=int32)
    """
    rows, wanted = convert.matching(dtypes.REAL, sorted_sequence=sorted_sequence, values=values)
    convert.require_min_rank(rows, "sorted_sequence", 1)
    if (rows.ndim, rows.shape[:-1]) != (wanted.ndim, wanted.shape[:-1]):
        raise ValueError(
            "sorted_sequence and values may differ only in their last size, "
            f"got shapes {rows.shape} and {wanted.shape}"
        )
    return _searchsorted(
        rows,
        wanted,
        side=static.choice(side, "side", ("left", "right")),
        dtype=dtypes.on_device(static.dtype(dtype, "dtype", dtypes.INDEX)),
    )


@through_codes("x", "y")
def _selected(condition: TensorLike, x: TensorLike, y: TensorLike) -> jax.Array:
    mask = convert.tensor(condition, "condition", dtypes.BOOL)
    choices = convert.matching(dtypes.ANY, x=x, y=y)
    convert.broadcast_shape(condition=mask.shape, x=choices[0].shape, y=choices[1].shape)
    return select_v2(mask, *choices)


def _where_on_host(condition: Tensor) -> np.ndarray:
    """NumPy needs no compilation for each new size of the result."""
    mask = known_values(condition).astype(bool, copy=False)
    positions = np.flatnonzero(mask).astype(dtypes.index_dtype())
    indices = np.empty((len(positions), mask.ndim), positions.dtype)
    for axis in range(mask.ndim - 1, 0, -1):
        outer = positions // mask.shape[axis]
        indices[:, axis], positions = positions - outer * mask.shape[axis], outer
    indices[:, :1] = positions[:, None]
    return indices


@kernel
def _where(condition: jax.Array, *, size: int) -> Padded:
    mask = condition.astype(bool)
    positions = true_positions(mask.ravel(), size)
    return Padded(indexing.unravel(positions, mask.shape), mask.sum(dtype=int))


@kernel
def _searchsorted(rows: jax.Array, values: jax.Array, *, side: str, dtype: np.dtype) -> jax.Array:
    search = functools.partial(jnp.searchsorted, side=side, method="scan_unrolled")
    places = jnp.vectorize(search, signature="(n),(k)->(k)")(rows, values).astype(dtype)
    return jnp.where(values == values, places, 0) if side == "left" else places
