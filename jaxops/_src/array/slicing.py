"""Ops that read or write a regular window of an array."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxops._src.array.strided_index import Span, strided_index
from jaxops._src.base import convert, dtypes, halves, indexing, raw, static, symbolic
from jaxops._src.base.checks import require, require_in_range
from jaxops._src.base.convert import TensorLike
from jaxops._src.base.declaration import kernel, op
from jaxops._src.base.tracing import TracedArgumentError, evaluated_if_concrete, is_traced, on_host


class _Window(NamedTuple):
    """The positions taken along each axis, and the shape that they come in."""

    spans: tuple[Span, ...]
    shape: tuple[int, ...]

    @classmethod
    def of(cls, shape: tuple[int, ...], begin: Any, end: Any, strides: Any, *masks: int) -> _Window:
        spans, sizes = strided_index(shape, begin, end, strides, *masks)
        *_, ellipses, new_axes, shrunk = map(int, masks)
        for entry, step in enumerate(
            () if strides is None else static.integers(strides, "strides")
        ):
            if step < 0 and (shrunk & ~ellipses & ~new_axes) >> entry & 1:
                raise ValueError(f"an axis in shrink_axis_mask needs a positive stride, got {step}")
        return cls(tuple(spans), sizes)

    def flipped(self, x: jax.Array) -> jax.Array:
        return lax.rev(x, [axis for axis, span in enumerate(self.spans) if span.backwards])

    def unflipped(self, values: jax.Array) -> jax.Array:
        """`values` of the window's shape, with the axes and in the order of the array."""
        return self.flipped(values.reshape([span.length for span in self.spans]))


@op("Slice", strings=("input",), symbolic=symbolic.moved)
def slice(input: TensorLike, begin: TensorLike, size: Sequence[int]) -> jax.Array:
    """The block of shape `size` whose first corner is `begin`. A size of -1 reaches to the end.

    `begin` may be traced where no size is -1. A block that then sticks out is NaN, or 0 for
    integers: it is not moved back inside.

    >>> ops.slice([[1, 2, 3], [4, 5, 6]], [0, 1], [1, -1]).tolist()
    [[2, 3]]
    """
    array, sizes = convert.tensor(input, "input"), static.integers(size, "size", -1)
    starts = on_host(convert.tensor(begin, "begin", dtypes.INTEGER, rank=1))
    if not len(starts) == len(sizes) == array.ndim:
        raise ValueError(f"begin and size must have one entry for each axis of {array.shape}")
    if -1 in sizes:
        axes = zip(sizes, array.shape, static.integers(begin, "begin"), strict=True)
        sizes = tuple(
            jax.core.max_dim(whole - start, 0) if n == -1 else n for n, whole, start in axes
        )
    if any(map(symbolic.exceeds, sizes, array.shape)):
        raise ValueError(f"size {sizes} exceeds shape {array.shape}")
    room = symbolic.array([whole - n for whole, n in zip(array.shape, sizes, strict=True)], int)
    message = f"begin {{}} is not from 0 to {{}}, as size {sizes} in shape {array.shape} needs"
    require(lambda start, room: (start >= 0) & (start <= room), message, starts.astype(int), room)
    return evaluated_if_concrete(_slice, array, starts, sizes=sizes)


@op("StridedSlice", strings=("input",), symbolic=symbolic.moved, strides=raw.keyword("strides"))
def strided_slice(
    input: TensorLike,
    begin: Sequence[int],
    end: Sequence[int],
    strides: Sequence[int] | None = None,
    *,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
) -> jax.Array:
    """A NumPy index, whose entry `i` is `begin[i]:end[i]:strides[i]` unless a mask has bit `i`.

    The index counts from the end where it is negative, as in Python. It is static, except in an
    index of only integers, `:`, `...` and `None`. A traced integer out of range reads NaN, or 0.

    | bit in | makes the entry |
    |---|---|
    | `begin_mask`, `end_mask` | open at that end |
    | `ellipsis_mask` | `...` |
    | `new_axis_mask` | `None` |
    | `shrink_axis_mask` | the integer `begin[i]` |

    >>> ops.strided_slice([[1, 2], [3, 4]], [1, 0], [2, 0], [1, -1], begin_mask=2, end_mask=2,
    ...                   shrink_axis_mask=1)  # [1, ::-1]
    Array([4, 3], dtype=int32)
    """
    array = convert.tensor(input, "input")
    masks = (begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask)
    if is_traced(*symbolic.leaves((begin, end))):
        array, begin = _at_traced_integers(array, begin, *masks)
        end = begin
    window = _Window.of(array.shape, begin, end, strides, *masks)
    return evaluated_if_concrete(_read, array, window=window)


@op("StridedSliceGrad")
def strided_slice_grad(
    shape: Sequence[int],
    begin: Sequence[int],
    end: Sequence[int],
    strides: Sequence[int],
    dy: TensorLike,
    *,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
) -> jax.Array:
    """The gradient of `strided_slice`: zeros of `shape`, with `dy` where the slice was."""
    values, sizes = convert.tensor(dy, "dy"), static.shape(shape, "shape")
    masks = (begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask)
    window = _Window.of(sizes, begin, end, strides, *masks)
    if values.shape != window.shape:
        raise ValueError(f"dy must have the slice's shape {window.shape}, got {values.shape}")
    return _spread(values, window=window, shape=sizes)


@op("TensorStridedSliceUpdate", strings=("input", "value"))
def tensor_strided_slice_update(
    input: TensorLike,
    begin: Sequence[int],
    end: Sequence[int],
    strides: Sequence[int],
    value: TensorLike,
    *,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
) -> jax.Array:
    """`input`, with `value` broadcast into the place of its `strided_slice`.

    >>> ops.tensor_strided_slice_update([1, 2, 3, 4], [0], [4], [2], 0)
    Array([0, 2, 0, 4], dtype=int32)
    """
    array, values = convert.matching(dtypes.ANY, input=input, value=value)
    masks = (begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask)
    window = _Window.of(array.shape, begin, end, strides, *masks)
    spare = (1,) * (values.ndim - len(window.shape))
    if convert.broadcast_shape(value=values.shape, slice=window.shape) != (*spare, *window.shape):
        raise ValueError(f"value of shape {values.shape} does not broadcast to {window.shape}")
    return _write(array, values.reshape(values.shape[len(spare) :]), window=window)


def _at_traced_integers(x: Any, begin: Any, *masks: int) -> tuple[Any, list[int]]:
    """`x` with only the place that each integer of the index picks, and the index that is left."""
    starts = jnp.asarray(convert.tensor(begin, "begin", dtypes.INTEGER, rank=1))
    open_starts, open_stops, ellipses, new_axes, shrunk = (
        static.integer(mask, "each mask") for mask in masks
    )
    known = open_starts & open_stops | ellipses | new_axes | shrunk
    if ~known % 2 ** len(starts):
        raise TracedArgumentError("the bounds of a range must be static, got traced values")
    entries = [entry for entry in range(len(starts)) if not (new_axes & ~ellipses) >> entry & 1]
    for place, entry in enumerate(entries):
        if (shrunk & ~ellipses) >> entry & 1:
            axis = static.axis(place - len(entries) * bool(ellipses % 2**entry), "axis", x.ndim)
            index = starts[entry : entry + 1].astype(int)
            index = jnp.where(index < 0, index + x.shape[axis], index)
            require_in_range("index", index, x.shape[axis])
            x = indexing.read_along(jnp.asarray(x), index, axis)
    return x, [0] * len(starts)


@kernel
def _slice(x: jax.Array, starts: jax.Array, *, sizes: tuple[int, ...]) -> jax.Array:
    starts, room = starts.astype(int), jnp.array(x.shape, int) - jnp.array(sizes, int)
    block = lax.dynamic_slice(x, list(starts), sizes, allow_negative_indices=False)
    is_inside = indexing.in_range(starts, room + 1).all()
    return jnp.where(is_inside, block, x.dtype.type(dtypes.missing_value(x.dtype)))


@kernel
def _read(x: jax.Array, *, window: _Window) -> jax.Array:
    spans = list(window.spans)
    for axis, (span, size) in enumerate(zip(spans, x.shape, strict=True)):
        if span.length == 1 and symbolic.holds(size):
            # Whether this one index lies inside a symbolic size shows only when the program runs.
            x, spans[axis] = indexing.read_along(x, jnp.array([span.start]), axis), Span(0, 1)
    starts, stops, steps = ([span[field] for span in spans] for field in range(3))
    return window.flipped(lax.slice(x, starts, stops, steps)).reshape(window.shape)


@kernel
def _spread(values: jax.Array, *, window: _Window, shape: tuple[int, ...]) -> jax.Array:
    widths = []
    for span, size in zip(window.spans, shape, strict=True):
        end = span.start + jax.core.max_dim((span.length - 1) * span.step + 1, 0)
        widths.append((span.start, size - end, span.step - 1))
    return lax.pad(window.unflipped(values), values.dtype.type(0), widths)


@kernel
def _write(x: jax.Array, values: jax.Array, *, window: _Window) -> jax.Array:
    values = halves.broadcast_to(values, window.shape)
    if all(span.step == 1 for span in window.spans):
        starts = [span.start for span in window.spans]
        return lax.dynamic_update_slice(x, window.unflipped(values), starts)
    spread = functools.partial(_spread, window=window, shape=x.shape)
    return jnp.where(spread(jnp.ones(window.shape, bool)), spread(values), x)
