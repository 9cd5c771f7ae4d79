"""Elementwise arithmetic on two broadcast operands."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from jaxops._src.base import convert, dtypes
from jaxops._src.base.convert import TensorLike
from jaxops._src.base.declaration import kernel, op, version


@version("AddV2")
@op("Add")
def add(x: TensorLike, y: TensorLike) -> jax.Array:
    """`x + y`, broadcast. Both have one dtype; a Python number takes that of the other.

    >>> ops.math.add(np.int8([1, 2]), 3)
    Array([4, 5], dtype=int8)
    """
    return _broadcast(*convert.matching(dtypes.NUMBER, x=x, y=y), function=jnp.add)


@kernel
def _broadcast(x: jax.Array, y: jax.Array, *, function: Callable[..., Any]) -> jax.Array:
    shape = convert.broadcast_shape(x=x.shape, y=y.shape)
    return function(jnp.broadcast_to(x, shape), jnp.broadcast_to(y, shape))
