"""Cuts a signal into overlapping frames, and adds frames up to a signal."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jaxops._src.base import convert, dtypes, halves, static
from jaxops._src.base.convert import TensorLike
from jaxops._src.base.declaration import kernel, op

_PIECES_AT_ONCE = 8


@op()
def frame(
    signal: TensorLike,
    frame_length: int,
    frame_step: int,
    pad_end: bool = False,
    pad_value: TensorLike = 0,
    axis: int = -1,
) -> jax.Array:
    """Replaces `axis` by two: the frames that start every `frame_step` samples, and their samples.

    A frame that would reach past the end is dropped, so a short signal has no frames. With
    `pad_end` it is filled up with `pad_value` instead.

    >>> ops.signal.frame([1, 2, 3, 4, 5], 3, 2, pad_end=True)
    Array([[1, 2, 3],
           [3, 4, 5],
           [5, 0, 0]], dtype=int32)
    """
    x = convert.tensor(signal, "signal")
    convert.require_min_rank(x, "signal", 1)
    if type(pad_value) is int and pad_value == 0:  # The default serves for bools too.
        pad_value = x.dtype.type(0)
    x, fill = convert.matching(dtypes.ANY, signal=x, pad_value=pad_value)
    return _frame(
        x,
        convert.scalar(fill, "pad_value"),
        length=static.integer(frame_length, "frame_length", 1),
        step=static.integer(frame_step, "frame_step", 1),
        pad_end=static.flag(pad_end, "pad_end"),
        axis=static.axis(axis, "axis", x.ndim),
    )


@op(int64=("signal",))
def overlap_and_add(signal: TensorLike, frame_step: int) -> jax.Array:
    """Lays frames out `frame_step` samples apart, and adds them where they overlap.

    `signal` has shape `(..., frames, frame_length)`, and the result has
    `(frames - 1) * frame_step + frame_length` samples. It is the transpose of `frame`.

    >>> ops.signal.overlap_and_add([[1, 2, 3], [10, 20, 30]], 2)
    Array([ 1,  2, 13, 20, 30], dtype=int32)
    """
    frames = convert.tensor(signal, "signal", dtypes.NUMBER)
    convert.require_min_rank(frames, "signal", 2)
    return _overlap_and_add(frames, step=static.integer(frame_step, "frame_step", 1))


def fitted(x: jax.Array, length: int, fill: Any = 0) -> jax.Array:
    """`x`, with its last axis cut or filled up to `length`."""
    widths = [(0, 0, 0)] * (x.ndim - 1) + [(0, length - x.shape[-1], 0)]
    return lax.pad(x, jnp.asarray(fill, x.dtype), widths)


@kernel
def _frame(
    signal: jax.Array, fill: jax.Array, *, length: int, step: int, pad_end: bool, axis: int
) -> jax.Array:
    last_start = signal.shape[axis] - (1 if pad_end else length)
    count = jax.core.max_dim(last_start // step + 1, 0)

    def cut(x: jax.Array, fill: jax.Array) -> jax.Array:
        frames = _frames(jnp.moveaxis(x, axis, -1), fill, count, length, step)
        return jnp.moveaxis(frames, (-2, -1), (axis, axis + 1))

    return halves.repeating(cut, signal, fill)


def _frames(x: jax.Array, fill: jax.Array, count: int, length: int, step: int) -> jax.Array:
    """Joins a few slices of shorter frames, down to those that a reshape gives.

    A gather would have a scatter for its gradient, and a slice for each step in a frame would take
    long to compile where steps are short.
    """
    if length <= step:
        return fitted(x, count * step, fill).reshape(*x.shape[:-1], count, step)[..., :length]
    steps_in_piece = -(-length // (step * _PIECES_AT_ONCE))
    shifts = range(0, -(-length // step), steps_in_piece)
    shorter = _frames(x, fill, count + shifts[-1], steps_in_piece * step, step)
    pieces = [shorter[..., shift : shift + count, : length - shift * step] for shift in shifts]
    return jnp.concatenate(pieces, axis=-1)


@kernel
def _overlap_and_add(frames: jax.Array, *, step: int) -> jax.Array:
    *batch, count, length = frames.shape
    pieces = -(-length // step)
    x = fitted(frames.astype(dtypes.accumulator(frames.dtype)), pieces * step)
    # Row `i` holds piece `i` of every frame, and belongs `i` steps further on.
    rows = x.reshape(*batch, count, pieces, step).swapaxes(-3, -2)
    width = (count + pieces) * step
    rows = fitted(rows.reshape(*batch, pieces, count * step), width + step)
    # Read with rows that are a step shorter, each starts a step later than the one before.
    flat = fitted(rows.reshape(*batch, pieces * (width + step)), pieces * width)
    total = flat.reshape(*batch, pieces, width).sum(-2, x.dtype)
    return fitted(total, jax.core.max_dim((count - 1) * step + length, 0)).astype(frames.dtype)
