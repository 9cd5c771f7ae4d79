"""Ops that find elements by value."""

from __future__ import annotations

import jax
import numpy as np

from jaxops._src.array.selection import known_values
from jaxops._src.base import convert, dtypes, indexing, raw, sizes
from jaxops._src.base.convert import Tensor, TensorLike
from jaxops._src.base.declaration import kernel, op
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
