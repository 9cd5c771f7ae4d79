"""Ops that read or write a regular window of an array."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._src.array.strided_index import strided_index
from jaxops._src.base import convert, dtypes, indexing, raw, static
from jaxops._src.base.checks import require
from jaxops._src.base.convert import TensorLike
from jaxops._src.base.declaration import kernel, op
from jaxops._src.base.tracing import evaluated_if_concrete, on_host


class _Window(NamedTuple):
    """The positions taken along each axis, and the shape that they come in."""

    ranges: tuple[range, ...]
    shape: tuple[int, ...]

    @classmethod
    def of(
        cls, shape: tuple[int, ...], begin: Any, end: Any, strides: Any, *masks: int
    ) -> "_Window":
        ranges, sizes = strided_index(shape, begin, end, strides, *masks)
        *_, ellipses, new_axes, shrunk = map(int, masks)
        for entry, step in enumerate(
            () if strides is None else static.integers(strides, "strides")
        ):
            if step < 0 and (shrunk & ~ellipses & ~new_axes) >> entry & 1:
                raise ValueError(f"an axis in shrink_axis_mask needs a positive stride, got {step}")
        return cls(tuple(ranges), sizes)

    def ascending(self) -> list[range]:
        return [r[::-1] if r.step < 0 else r for r in self.ranges]

    def flipped(self, x: jax.Array) -> jax.Array:
        return lax.rev(x, [axis for axis, r in enumerate(self.ranges) if r.step < 0])


@op("Slice", strings=("input",))
def slice(input: TensorLike, begin: TensorLike, size: Sequence[int]) -> jax.Array:
    """The block of shape `size` whose first corner is `begin`. A size of -1 reaches to the end.

    `begin` may be traced where no size is -1. A block that then sticks out is NaN, or 0 for
    integers: it is not moved back inside.
    """
    array, sizes = convert.tensor(input, "input"), static.integers(size, "size", -1)
    starts = on_host(convert.tensor(begin, "begin", dtypes.INTEGER, rank=1))
    if not len(starts) == len(sizes) == array.ndim:
        raise ValueError(f"begin and size must have one entry for each axis of {array.shape}")
    if -1 in sizes:
        axes = zip(sizes, array.shape, static.integers(starts, "begin"), strict=True)
        sizes = tuple(max(whole - start, 0) if n == -1 else n for n, whole, start in axes)
    room = np.subtract(array.shape, sizes, dtype=int)
    if (room < 0).any():
        raise ValueError(f"size {sizes} exceeds shape {array.shape}")
    message = f"begin {{}} is not from 0 to {{}}, as size {sizes} in shape {array.shape} needs"
    require(lambda start, room: (start >= 0) & (start <= room), message, starts.astype(int), room)
    return evaluated_if_concrete(_slice, array, starts, sizes=sizes)


@op("StridedSlice", strings=("input",), strides=raw.keyword("strides"))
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

    The index is static, and counts from the end where it is negative, as in Python.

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
    """`input`, with `value` broadcast into the place of its `strided_slice`."""
    array, values = convert.matching(dtypes.ANY, input=input, value=value)
    masks = (begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask)
    window = _Window.of(array.shape, begin, end, strides, *masks)
    spare = (1,) * (values.ndim - len(window.shape))
    if convert.broadcast_shape(value=values.shape, slice=window.shape) != (*spare, *window.shape):
        raise ValueError(f"value of shape {values.shape} does not broadcast to {window.shape}")
    return _write(array, values.reshape(values.shape[len(spare) :]), window=window)


@kernel
def _slice(x: jax.Array, starts: jax.Array, *, sizes: tuple[int, ...]) -> jax.Array:
    starts, room = starts.astype(int), jnp.array(x.shape, int) - jnp.array(sizes, int)
    block = lax.dynamic_slice(x, list(starts), sizes, allow_negative_indices=False)
    is_inside = indexing.in_range(starts, room + 1).all()
    return jnp.where(is_inside, block, x.dtype.type(dtypes.missing_value(x.dtype)))


@kernel
def _read(x: jax.Array, *, window: _Window) -> jax.Array:
    ranges = window.ascending()
    starts, stops = [r.start for r in ranges], [r[-1] + 1 if r else 0 for r in ranges]
    taken = lax.slice(x, starts, stops, [r.step for r in ranges])
    return window.flipped(taken).reshape(window.shape)


@kernel
def _spread(values: jax.Array, *, window: _Window, shape: tuple[int, ...]) -> jax.Array:
    widths = [
        (r.start, size - 1 - r[-1], r.step - 1) if r else (0, size, 0)
        for r, size in zip(window.ascending(), shape, strict=True)
    ]
    block = window.flipped(values.reshape([len(r) for r in window.ranges]))
    return lax.pad(block, values.dtype.type(0), widths)


@kernel
def _write(x: jax.Array, values: jax.Array, *, window: _Window) -> jax.Array:
    values, ranges = jnp.broadcast_to(values, window.shape), window.ascending()
    if all(r.step == 1 for r in ranges):
        block = window.flipped(values.reshape([len(r) for r in ranges]))
        return lax.dynamic_update_slice(x, block, [r.start for r in ranges])
    spread = functools.partial(_spread, window=window, shape=x.shape)
    return jnp.where(spread(jnp.ones(window.shape, bool)), spread(values), x)
