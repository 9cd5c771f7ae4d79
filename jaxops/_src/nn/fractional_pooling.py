"""Pools that shrink an image by any ratio, with cells of two sizes in a random order."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._src.base import convert, dtypes, halves, ieee, indexing, static
from jaxops._src.base.convert import TensorLike
from jaxops._src.base.declaration import kernel, op, outputs
from jaxops._src.nn import maxima
from jaxops._src.nn.window import Sizes
from jaxops._src.random.arguments import single_key

_POOLED = dtypes.kind("a real floating-point type, int32 or int64", dtypes.FLOAT, dtypes.INDEX)


@outputs
class FractionalPool(NamedTuple):
    """The pooled images, and the bounds of their cells, from 0 to the height or the width."""

    output: jax.Array
    row_pooling_sequence: jax.Array
    col_pooling_sequence: jax.Array


@op("FractionalMaxPool", inert=("deterministic",))
def fractional_max_pool(
    key: jax.Array,
    value: TensorLike,
    pooling_ratio: float | Sequence[float],
    *,
    pseudo_random: bool = False,
    overlapping: bool = False,
) -> FractionalPool:
    """The largest value in each cell of a random grid over NHWC images.

    Ties and NaN are treated as in `max_pool`.

    Args:
        key: Selects the grid, which all images and channels share.
        value: Of shape `(batch, height, width, channels)`.
        pooling_ratio: For each axis, or as one number for the height and width, by how much it
            shrinks: to `floor(size / ratio)` cells, whose lengths differ by at most 1.
        pseudo_random: Whether to spread the longer cells evenly from a random offset, as in
            Graham's "Fractional Max-Pooling", and not to shuffle them.
        overlapping: Whether a cell also holds the first row and column of the next.

    >>> pooled = ops.nn.fractional_max_pool(jax.random.key(0), jnp.ones((1, 9, 6, 1)), 1.5)
    >>> pooled.output.shape
    (1, 6, 4, 1)
    """
    key = single_key(key)
    x, options = _checked(value, pooling_ratio, pseudo_random, overlapping)
    return _largest(key, x, **options)


@op("FractionalAvgPool", inert=("deterministic",), int64=("value",))
def fractional_avg_pool(
    key: jax.Array,
    value: TensorLike,
    pooling_ratio: float | Sequence[float],
    *,
    pseudo_random: bool = False,
    overlapping: bool = False,
) -> FractionalPool:
    """The mean of each cell of a random grid over NHWC images.

    The arguments are those of `fractional_max_pool`. A mean of integers is rounded towards 0.
    """
    key = single_key(key)
    x, options = _checked(value, pooling_ratio, pseudo_random, overlapping)
    return _mean(key, x, **options)


def _checked(value: Any, ratios: Any, pseudo_random: Any, overlapping: Any) -> tuple[Any, Any]:
    x = convert.tensor(value, "value", _POOLED, rank=4)
    static.require_concrete(ratios, "pooling_ratio")
    ratios = [1, ratios, ratios, 1] if np.ndim(ratios) == 0 else ratios
    ratios = [static.real(ratio, "each entry of pooling_ratio") for ratio in ratios]
    if len(ratios) != 4 or ratios[0] != 1 or ratios[3] != 1:
        raise ValueError(f"pooling_ratio must be a number or [1, rows, columns, 1], got {ratios}")
    axes = list(zip(x.shape[1:3], ratios[1:3], strict=True))
    if not all(1 <= ratio <= n for n, ratio in axes):
        raise ValueError(f"pooling_ratio must be from 1 to the sizes {x.shape}, got {ratios}")
    return x, dict(
        cells=tuple(int(np.float32(n) / np.float32(ratio)) for n, ratio in axes),
        evenly=static.flag(pseudo_random, "pseudo_random"),
        overlapping=static.flag(overlapping, "overlapping"),
    )


class _Cells(NamedTuple):
    """One axis of the grid. A row of `members` lists a cell's places, and repeats the last."""

    bounds: jax.Array
    members: jax.Array
    lengths: jax.Array


def _bounds(key: jax.Array, size: int, count: int, evenly: bool) -> jax.Array:
    length, longer = divmod(size, count)
    if not evenly:
        lengths = length + (jax.random.permutation(key, count) < longer).astype(int)
        return jnp.cumulative_sum(lengths, include_initial=True)
    # The bounds are `(i * size + offset) // count`. A larger offset would give the first or the
    # last cell a third length.
    offset = jax.random.randint(key, (), 0, min(2 * count - longer, count + longer), jnp.int32)
    whole, rest = np.divmod(np.arange(1, count) * size, count)
    return jnp.pad(whole + (rest + offset.astype(int)) // count, 1, constant_values=(0, size))


def _grid(key: jax.Array, shape: Sizes, cells: Sizes, evenly: bool, overlapping: bool) -> Any:
    for part, size, count in zip(jax.random.split(key), shape[1:3], cells, strict=True):
        bounds = _bounds(part, size, count, evenly)
        starts, ends = bounds[:-1], jnp.minimum(bounds[1:] + int(overlapping), size)
        steps = jnp.arange(-(-size // count) + overlapping)[None]
        yield _Cells(bounds, jnp.minimum(starts[:, None] + steps, ends[:, None] - 1), ends - starts)


@kernel
def _largest(
    key: jax.Array, x: jax.Array, *, cells: Sizes, evenly: bool, overlapping: bool
) -> FractionalPool:
    rows, columns = _grid(key, x.shape, cells, evenly, overlapping)
    positions = rows.members[:, None, :, None] * x.shape[2] + columns.members[None, :, None, :]
    values = indexing.read_along(lax.collapse(x, 1, 3), lax.collapse(positions, 2), 1)
    numbers = lax.stop_gradient(maxima.larger(x.dtype.type(maxima.lowest(x.dtype)), values))
    leading = values[:, :, :, :1]
    choices = jnp.where(leading == leading, numbers.argmax(3, keepdims=True), 0)
    first = halves.repeating(lambda x: jnp.take_along_axis(x, choices, 3)[:, :, :, 0], values)
    return FractionalPool(ieee.straight_through(first, numbers.max(3)), rows.bounds, columns.bounds)


@kernel
def _mean(
    key: jax.Array, x: jax.Array, *, cells: Sizes, evenly: bool, overlapping: bool
) -> FractionalPool:
    rows, columns = _grid(key, x.shape, cells, evenly, overlapping)
    sums = x.astype(dtypes.accumulator(x.dtype))
    for axis, (_, members, lengths) in enumerate((rows, columns), 1):
        is_new = jnp.arange(members.shape[1])[None] < lengths[:, None]
        is_new = jnp.expand_dims(is_new, (0, 3 if axis == 1 else 1, 4))
        sums = indexing.read_along(sums, members, axis).sum(axis + 1, sums.dtype, where=is_new)
    counts = jnp.outer(rows.lengths, columns.lengths).astype(sums.dtype)[None, ..., None]
    means = lax.div(*jnp.broadcast_arrays(sums, counts)).astype(x.dtype)
    return FractionalPool(means, rows.bounds, columns.bounds)
