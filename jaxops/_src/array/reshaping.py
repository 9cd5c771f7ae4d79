"""Ops that give the same elements another shape, or repeat them."""

from __future__ import annotations

import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp

from jaxops._src.base import convert, halves, raw, static, symbolic
from jaxops._src.base.convert import TensorLike
from jaxops._src.base.declaration import kernel, op


@op("Reshape", strings=("tensor",), symbolic=symbolic.moved)
def reshape(tensor: TensorLike, shape: Sequence[int]) -> jax.Array:
    """The elements in row-major order in a new `shape`, in which one size may be -1.

    >>> ops.reshape([1, 2, 3, 4, 5, 6], [-1, 3]).tolist()
    [[1, 2, 3], [4, 5, 6]]
    """
    array = convert.tensor(tensor, "tensor")
    return _reshape(array, shape=resolved_shape(array.shape, shape))


@op("ExpandDims", strings=("input",), symbolic=symbolic.moved)
def expand_dims(input: TensorLike, axis: int) -> jax.Array:
    """`input` with a new axis of size 1, which is the result's `axis`.

    >>> ops.expand_dims([1, 2, 3], -1).shape
    (3, 1)
    """
    array, axes = convert.tensor(input, "input"), static.integers(axis, "axis")
    if len(axes) != 1:
        raise ValueError(f"axis must be one integer, got {axes}")
    return jnp.expand_dims(array, static.axis(axes[0], "axis", array.ndim + 1))


@op("Squeeze", strings=("input",), symbolic=symbolic.moved, axis=raw.keyword("axis", []))
def squeeze(input: TensorLike, axis: int | Sequence[int] | None = None) -> jax.Array:
    """Removes the given axes, which must have size 1.

    If `axis` is `None` or an empty list, it removes every axis of size 1.

    >>> ops.squeeze([[[1], [2]]], 0).shape, ops.squeeze([[[1], [2]]]).shape
    ((2, 1), (2,))
    """
    array = convert.tensor(input, "input")
    named = () if axis is None else static.integers(axis, "axis")
    axes = {static.axis(each, "axis", array.ndim) for each in named}
    if any(array.shape[each] != 1 for each in axes):
        raise ValueError(f"axis {named} of shape {array.shape} must have size 1")
    return jnp.squeeze(array, tuple(axes) or None)


@op("BroadcastTo", strings=("input",))
def broadcast_to(input: TensorLike, shape: Sequence[int]) -> jax.Array:
    """`input`, repeated along new leading axes and those of size 1 until it has `shape`.

    >>> ops.broadcast_to([[1], [2]], [2, 3]).tolist()
    [[1, 1, 1], [2, 2, 2]]
    """
    array, sizes = convert.tensor(input, "input"), static.shape(shape, "shape")
    if convert.broadcast_shape(input=array.shape, shape=sizes) != sizes:
        raise ValueError(f"input of shape {array.shape} does not broadcast to {sizes}")
    return halves.broadcast_to(array, sizes)


@op("Tile", strings=("input",), symbolic=symbolic.moved)
def tile(input: TensorLike, multiples: Sequence[int]) -> jax.Array:
    """Repeats the whole of `input` `multiples[i]` times along each axis `i`.

    Unlike in NumPy, `multiples` must have exactly one entry for each axis.

    >>> ops.tile([[1, 2]], [2, 2]).tolist()
    [[1, 2, 1, 2], [1, 2, 1, 2]]
    """
    array, counts = convert.tensor(input, "input"), static.integers(multiples, "multiples", 0)
    if len(counts) != array.ndim:
        raise ValueError(
            f"multiples must have one entry for each axis of {array.shape}, got {counts}"
        )
    return halves.repeating(lambda x: jnp.tile(x, counts), array)


@kernel
def _reshape(x: jax.Array, *, shape: tuple[int, ...]) -> jax.Array:
    return x.reshape(shape)


def resolved_shape(old: tuple[int, ...], shape: Sequence[int]) -> tuple[int, ...]:
    """`shape` with its -1 worked out. Where it holds a 0, the sizes of 0 are left out for that."""
    new = static.integers(shape, "shape", -1)
    if new.count(-1) > 1:
        raise ValueError(f"shape must hold -1 at most once, got {new}")
    total = math.prod(size for size in old if size or 0 not in new)
    missing = total // math.prod(size for size in new if size not in (-1, 0))
    sizes = tuple(missing if size == -1 else size for size in new)
    if math.prod(sizes) != math.prod(old):
        raise ValueError(f"the {math.prod(old)} elements of shape {old} do not fit shape {new}")
    return sizes
