"""Resizes of images. Each runtime interpolates integers in a way of its own."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxops._src.base import ieee
from jaxops._src.image import resampling, resize
from jaxops._src.image.resampling import Grid, along, pixels_at
from jaxops._src.image.resize import Neighbors
from jaxops._src.lite.builtins.options import Table
from jaxops._src.lite.builtins.record import Builtin, Call, Form, Scales, any_type, on_integers
from jaxops._src.lite.tensor import QuantizedTensor

MOST_PIXELS_ON_A_SIDE = 2**20


def _grid(call: Call, x: Any, size: Any) -> Grid:
    grid = resampling.grid_of(size, **call.options)
    if x.ndim != 4 or 0 in x.shape[1:3]:
        raise ValueError(f"its input must be a batch of images, got shape {x.shape}")
    if max(grid.size) > MOST_PIXELS_ON_A_SIDE:
        raise ValueError(f"its result of {grid.size} pixels is too large")
    return grid


def _bilinear(call: Call, x: Any, size: Any) -> jax.Array:
    return resize.resize_bilinear(x, _grid(call, x, size).size, **call.options)


def _nearest(call: Call, x: Any, size: Any) -> jax.Array:
    return resize.nearest(x, grid=_grid(call, x, size))


def _bilinear_steps(call: Call, x: QuantizedTensor, size: Any) -> jax.Array:
    """The runtimes interpolate the stored integers, and take the params to be the same."""
    grid, levels = _grid(call, x, size), x.values.astype(jnp.int32)
    if call.runtime == "xnnpack" and x.params.dtype != np.int16:
        levels = (_weighted(levels, grid, _in_11_bits, 11) + 2**21) >> 22
    elif x.params.dtype == np.uint8:
        levels = _in_floats(levels.astype(jnp.float32), grid)
    elif x.params.dtype == np.int8:
        total = _weighted(levels, grid, _in_10_bits, 10)
        levels = (total + 2**19 - (total < 0).astype(jnp.int32)) >> 20
    else:  # A byte at a time, since the sum has 36 bits.
        high, low = (_weighted(part, grid, _in_10_bits, 10) for part in (levels >> 8, levels & 255))
        coarse = high + (low >> 8)
        is_tie_below_zero = (coarse < 0) & (low & 255 == 0)
        levels = (coarse + 2**11 - is_tie_below_zero.astype(jnp.int32)) >> 12
    return levels.astype(jnp.float32) - call.output.zero_point


def _weighted(x: jax.Array, grid: Grid, neighbors_of: Any, bits: int) -> jax.Array:
    for axis in (2, 1):
        before, after, fraction = neighbors_of(grid, x.shape[axis], axis)
        start, end = (pixels_at(x, side.astype(np.int32), axis) for side in (before, after))
        x = (start << bits) + (end - start) * along(fraction.astype(np.int32), axis)
    return x


def _in_11_bits(grid: Grid, length: int, axis: int) -> Neighbors:
    step = grid.step(length, axis)
    positions = np.arange(grid.size[axis - 1], dtype=np.float32) * step
    if grid.half_pixel_centers:
        positions = (positions + (step / 2 - np.float32(0.5))).clip(0, length - 1)
    before = np.floor(positions)
    return Neighbors(before, before + 1, np.rint((positions - before) * 2**11))


def _in_10_bits(grid: Grid, length: int, axis: int) -> Neighbors:
    count = grid.size[axis - 1]
    ends = grid.align_corners and count > 1
    step = (2**10 * (length - ends) + (count - ends) // 2) // (count - ends)
    positions = np.arange(count) * step + (step // 2 - 2**9) * grid.half_pixel_centers
    before = np.maximum(positions >> 10, 0)
    return Neighbors(before, (positions + 2**10 - 1) >> 10, positions - (before << 10))


def _in_floats(x: jax.Array, grid: Grid) -> jax.Array:
    def sides(axis: int) -> list[tuple[np.ndarray, np.ndarray]]:
        before, after, _ = resize.neighbors(grid, x.shape[axis], axis)
        fraction = along(grid.positions(x.shape[axis], axis) - before.astype(np.float32), axis)
        return [(before, 1 - fraction), (after, fraction)]

    total: Any = 0
    for columns, across in sides(2):
        for rows, down in sides(1):
            corner = pixels_at(pixels_at(x, rows, 1), columns, 2)
            total += ieee.multiply(ieee.multiply(corner, down), across)
    return jnp.floor(total + 0.5)


_KEYS = "align_corners half_pixel_centers"

BUILTINS = [
    Builtin(
        "resize_bilinear",
        [
            Form("float32 int32 -> float32", _bilinear),
            Form(
                "T int32 -> T",
                on_integers(_bilinear_steps, _bilinear),
                dict(quint8=1, qint8=2, qint16=4),
            ),
        ],
        Table("ResizeBilinear", _KEYS),
        static=(1,),
        version=lambda site: 3 * site.options["half_pixel_centers"],
        scales=Scales.SHARED,
    ),
    Builtin(
        "resize_nearest_neighbor",
        [Form("T int32 -> T", _nearest, any_type(int8=2, int16=4))],
        Table("ResizeNearestNeighbor", _KEYS),
        static=(1,),
        version=lambda site: 3 * any(site.options.values()),
        scales=Scales.SHARED,
    ),
]
