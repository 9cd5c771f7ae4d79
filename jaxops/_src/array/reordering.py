"""Ops that move elements within their shape."""

from __future__ import annotations

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._src.array.shapes import rank
from jaxops._src.base import convert, dtypes, indexing, raw, static, symbolic
from jaxops._src.base.checks import require, require_in_range
from jaxops._src.base.convert import TensorLike
from jaxops._src.base.declaration import kernel, op, version
from jaxops._src.base.tracing import array_module, evaluated_if_concrete


def _marked_axes(tensor: TensorLike, dims: TensorLike) -> list[int]:
    static.require_concrete(dims, "dims")
    marks = convert.tensor(dims, "dims", dtypes.BOOL)
    convert.require_shape(marks, "dims", [int(rank(tensor))])
    return np.flatnonzero(marks).tolist()


@version("Reverse", axis=raw.keywords("tensor", "dims", build=_marked_axes))
@op("ReverseV2", strings=("tensor",), symbolic=symbolic.moved)
def reverse(tensor: TensorLike, axis: int | Sequence[int]) -> jax.Array:
    """`tensor` backwards along each given axis.

    >>> ops.reverse([[1, 2], [3, 4]], -1).tolist()
    [[2, 1], [4, 3]]
    """
    array = convert.tensor(tensor, "tensor")
    axes = [static.axis(each, "axis", array.ndim) for each in static.integers(axis, "axis")]
    if len(set(axes)) < len(axes):
        raise ValueError(f"axis must not name an axis twice, got {axis}")
    return lax.rev(jnp.asarray(array), axes)


@op("ReverseSequence", strings=("input",))
def reverse_sequence(
    input: TensorLike, seq_lengths: TensorLike, seq_dim: int, batch_dim: int = 0
) -> jax.Array:
    """Reverses the first `seq_lengths[i]` steps of each sequence `i`, and leaves the rest.

    A traced length that is out of range makes its sequence NaN, or 0 for integers.

    >>> ops.reverse_sequence([[1, 2, 3], [4, 5, 6]], [2, 3], seq_dim=1)
    Array([[2, 1, 3],
           [6, 5, 4]], dtype=int32)
    """
    array = convert.tensor(input, "input")
    lengths = convert.tensor(seq_lengths, "seq_lengths", dtypes.INTEGER, rank=1)
    seq_dim = static.axis(seq_dim, "seq_dim", array.ndim)
    batch_dim = static.axis(batch_dim, "batch_dim", array.ndim)
    if seq_dim == batch_dim:
        raise ValueError(f"seq_dim and batch_dim must differ, got {seq_dim} for both")
    if lengths.size != array.shape[batch_dim]:
        raise ValueError(
            f"seq_lengths must be as long as axis {batch_dim} of {array.shape}, got {lengths.size}"
        )
    steps = array.shape[seq_dim]
    message = f"seq_lengths must be from 0 to {steps}, got {{}}"
    require(lambda lengths: indexing.in_range(lengths.astype(int), steps + 1), message, lengths)
    return _reverse_sequence(array, lengths, axes=(batch_dim, seq_dim))


@op("Roll", strings=("input",))
def roll(input: TensorLike, shift: TensorLike, axis: int | Sequence[int]) -> jax.Array:
    """Moves the elements `shift[i]` places along `axis[i]`, wrapping around at the ends.

    `shift` may be traced. A negative shift moves them toward the start.

    >>> ops.roll([1, 2, 3, 4], -1, 0)
    Array([2, 3, 4, 1], dtype=int32)
    """
    array, shifts = convert.tensor(input, "input"), convert.tensor(shift, "shift", dtypes.INTEGER)
    axes = tuple(static.axis(each, "axis", array.ndim) for each in static.integers(axis, "axis"))
    if shifts.ndim > 1 or shifts.size != len(axes):
        raise ValueError(f"shift must have one entry for each of axis {axes}, got {shifts.shape}")
    return _roll(array, shifts, axes=axes)


@op("InvertPermutation")
def invert_permutation(x: TensorLike) -> jax.Array:
    """The vector `y` with `y[x[i]] == i`. Where a traced `x` lacks a number, `y` has -1.

    >>> ops.invert_permutation([2, 0, 1])
    Array([1, 2, 0], dtype=int32)
    """
    order = convert.tensor(x, "x", dtypes.INDEX, rank=1)
    require_in_range("index", order, order.size)
    inverse = evaluated_if_concrete(_invert, order)
    numbers = array_module(order).arange(order.size)
    require(lambda _, place: place >= 0, "x must be a permutation, but lacks {}", numbers, inverse)
    return inverse


@kernel
def _reverse_sequence(x: jax.Array, lengths: jax.Array, *, axes: tuple[int, int]) -> jax.Array:
    sequences, lengths = jnp.moveaxis(x, axes, (0, 1)), lengths.astype(int)[:, None]
    steps = jnp.arange(sequences.shape[1])[None]
    sources = jnp.where(steps < lengths, lengths - 1 - steps, steps)
    sources = jnp.where(indexing.in_range(lengths, steps.size + 1), sources, -1)
    return jnp.moveaxis(jax.vmap(indexing.read)(sequences, sources), (0, 1), axes)


@kernel
def _roll(x: jax.Array, shifts: jax.Array, *, axes: tuple[int, ...]) -> jax.Array:
    for shift, axis in zip(shifts.astype(int).ravel(), axes, strict=True):
        x = jnp.roll(x, shift, axis) if x.size else x
    return x


@kernel
def _invert(order: jax.Array) -> jax.Array:
    return indexing.max_at(jnp.full_like(order, -1), order, lax.iota(order.dtype, order.size))
