"""Operations on the bits of integers."""

from __future__ import annotations

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._src.base import dtypes
from jaxops._src.base.convert import TensorLike
from jaxops._src.base.declaration import op
from jaxops._src.math.elementwise import apply


@op("BitwiseAnd", int64=("x", "y"))
def bitwise_and(x: TensorLike, y: TensorLike) -> jax.Array:
    """The bits that are set in both `x` and `y`, broadcast.

    >>> bin(ops.bitwise.bitwise_and(0b1100, 0b1010))
    '0b1000'
    """
    return apply(lax.bitwise_and, dtypes.INTEGER, x=x, y=y)


@op("BitwiseOr", int64=("x", "y"))
def bitwise_or(x: TensorLike, y: TensorLike) -> jax.Array:
    """The bits that are set in `x` or in `y`, broadcast.

    >>> bin(ops.bitwise.bitwise_or(0b1100, 0b1010))
    '0b1110'
    """
    return apply(lax.bitwise_or, dtypes.INTEGER, x=x, y=y)


@op("BitwiseXor", int64=("x", "y"))
def bitwise_xor(x: TensorLike, y: TensorLike) -> jax.Array:
    """The bits in which `x` and `y` differ, broadcast.

    >>> bin(ops.bitwise.bitwise_xor(0b1100, 0b1010))
    '0b110'
    """
    return apply(lax.bitwise_xor, dtypes.INTEGER, x=x, y=y)


@op("Invert", int64=("x",))
def invert(x: TensorLike) -> jax.Array:
    """`x` with every bit flipped.

    >>> ops.bitwise.invert(np.uint8([0, 5]))
    Array([255, 250], dtype=uint8)
    """
    return apply(lax.bitwise_not, dtypes.INTEGER, x=x)


@op("LeftShift", int64=("x", "y"))
def left_shift(x: TensorLike, y: TensorLike) -> jax.Array:
    """`x << y`, broadcast. The count is clamped to between 0 and the width less one.

    >>> ops.bitwise.left_shift(np.int8(1), [-1, 3, 100])
    Array([   1,    8, -128], dtype=int8)
    """
    return apply(_left_shift, dtypes.INTEGER, x=x, y=y)


@op("RightShift", int64=("x", "y"))
def right_shift(x: TensorLike, y: TensorLike) -> jax.Array:
    """`x >> y`, broadcast, which keeps the sign. The count is clamped as in `left_shift`.

    >>> ops.bitwise.right_shift(np.int8(-8), [-1, 2, 100])
    Array([-8, -2, -1], dtype=int8)
    """
    return apply(_right_shift, dtypes.INTEGER, x=x, y=y)


@op("PopulationCount", int64=("x",))
def population_count(x: TensorLike) -> jax.Array:
    """The number of bits that are set in each element, as `uint8`.

    Unlike `np.bitwise_count`, it counts a negative number's bits in two's complement.

    >>> ops.bitwise.population_count(np.int8([7, -1]))
    Array([3, 8], dtype=uint8)
    """
    return apply(_population_count, dtypes.INTEGER, x=x)


def _left_shift(x: jax.Array, count: jax.Array) -> jax.Array:
    return x << _clamped(count)


def _right_shift(x: jax.Array, count: jax.Array) -> jax.Array:
    return x >> _clamped(count)


def _clamped(count: jax.Array) -> jax.Array:
    return jnp.clip(count, 0, 8 * count.dtype.itemsize - 1)


def _population_count(x: jax.Array) -> jax.Array:
    return lax.population_count(x).astype(np.uint8)
