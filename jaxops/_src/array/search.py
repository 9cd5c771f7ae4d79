"""Ops that find elements by value."""

import jax
import numpy as np

from jaxops._src.array.selection import known_values
from jaxops._src.base import convert, dtypes, indexing, sizes
from jaxops._src.base.convert import Tensor, TensorLike
from jaxops._src.base.declaration import kernel, op
from jaxops._src.base.running import true_positions
from jaxops._src.base.sizes import Padded
from jaxops._src.base.tracing import as_jax, evaluated_if_concrete


@op("Where")
def where(condition: TensorLike, *, size: int | None = None) -> jax.Array | Padded:
    """The indices of the non-zero elements, one row each, in row-major order.

    >>> ops.where([[0, 7], [5, 0]])
    Array([[0, 1],
           [1, 0]], dtype=int32)
    >>> jax.jit(lambda x: ops.where(x, size=2))(jnp.array([0, 7]))
    Padded(value=Array([[ 1], [-1]], dtype=int32), count=Array(1, dtype=int32))
    """
    condition = convert.tensor(condition, "condition")
    size = sizes.optional_size(size)
    if size is None:
        return as_jax(_where_on_host(condition))
    result = evaluated_if_concrete(_where, condition, size=size)
    sizes.require_room(result.count, size)
    return result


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
