"""Ops that find elements by value."""

import jax
import jax.numpy as jnp

from jaxops._src.base import convert, indexing, sizes
from jaxops._src.base.convert import TensorLike
from jaxops._src.base.declaration import kernel, op
from jaxops._src.base.sizes import Padded
from jaxops._src.base.tracing import evaluated_if_concrete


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
        count = evaluated_if_concrete(jnp.count_nonzero, condition)
        return _where(condition, size=sizes.known_count(count)).value
    result = evaluated_if_concrete(_where, condition, size=size)
    sizes.require_room(result.count, size)
    return result


@kernel
def _where(condition: jax.Array, *, size: int) -> Padded:
    mask = condition.astype(bool)
    positions = indexing.true_positions(mask.ravel(), size)
    return Padded(indexing.unravel(positions, mask.shape), mask.sum(dtype=int))
