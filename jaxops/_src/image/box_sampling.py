"""The kernels of `crop_and_resize` and of its two gradients."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._src.base import chunks, dtypes, forward_mode, ieee, indexing
from jaxops._src.base.declaration import kernel
from jaxops._src.base.varying import varying_like, varying_together
from jaxops._src.image.resize import interpolated

_LARGE_CROP = 4096
# Otherwise the transpose of a loop over boxes would keep the masks and slopes of all of them.
_recomputed = functools.partial(jax.checkpoint, prevent_cse=False)


class _Samples(NamedTuple):
    """The rows of each crop, of shape `(boxes, height, 1)`, or its columns, `(boxes, 1, width)`.

    A row's index and a column's add up to the place of a pixel among those of all images.
    """

    before: jax.Array
    after: jax.Array
    fraction: jax.Array
    is_inside: jax.Array


@kernel
def crops(
    image: jax.Array,
    boxes: jax.Array,
    box_ind: jax.Array,
    fill: jax.Array,
    *,
    size: tuple[int, int],
    method: str,
) -> jax.Array:
    image, boxes, fill = (x.astype(jnp.float32) for x in (image, boxes, fill))
    if image.size == 0:
        return jnp.full((boxes.shape[0], *size, image.shape[3]), jnp.nan, jnp.float32)
    operands = varying_together(image, boxes, box_ind, fill)
    return forward_mode.transposable(lambda *arrays: _crops(*arrays, size, method), *operands)


@functools.partial(jax.custom_jvp, nondiff_argnums=(4, 5))
def _crops(
    image: jax.Array,
    boxes: jax.Array,
    box_ind: jax.Array,
    fill: jax.Array,
    size: tuple[int, int],
    method: str,
) -> jax.Array:
    rows, columns = _samples(_positions(boxes, image.shape, size), box_ind, image.shape, method)
    values, *others = _corners(image, rows, columns)
    if method == "bilinear":
        x, y = columns.fraction[..., None], rows.fraction[..., None]
        top, bottom = interpolated(values, others[0], x), interpolated(others[1], others[2], x)
        values = interpolated(top, bottom, y)
    fills = jnp.where(_is_valid(image.shape, boxes, box_ind), fill, jnp.nan)[:, None, None, None]
    return _where_inside(rows, columns, values, fills)


@_crops.defjvp
def _crops_jvp(
    size: tuple[int, int], method: str, primals: Any, tangents: Any
) -> tuple[jax.Array, jax.Array]:
    """Transposes the gradients. Reverse mode transposes them back, and so gets their loops."""
    (image, boxes, box_ind, _), (d_image, d_boxes, _, d_fill) = primals, tangents
    result = _crops(*primals, size, method)

    def gradients(grads: jax.Array) -> tuple[jax.Array, ...]:
        samples = _samples(_positions(boxes, image.shape, size), box_ind, image.shape, method)
        return (
            _by_image(grads, samples, image.shape, method),
            _by_boxes(grads, image, boxes, box_ind),
            _where_inside(*samples, 0, grads).sum(),
        )

    _, transposed = jax.vjp(gradients, lax.stop_gradient(result))
    return result, transposed((d_image, d_boxes, d_fill))[0]


@kernel
def gradient_by_image(
    grads: jax.Array,
    boxes: jax.Array,
    box_ind: jax.Array,
    *,
    shape: tuple[int, ...],
    dtype: np.dtype,
    method: str,
) -> jax.Array:
    positions = _positions(boxes.astype(jnp.float32), shape, grads.shape[1:3])
    samples = _samples(positions, box_ind, shape, method)
    return _by_image(grads.astype(jnp.float32), samples, shape, method).astype(dtype)


@kernel
def gradient_by_boxes(
    grads: jax.Array, image: jax.Array, boxes: jax.Array, box_ind: jax.Array
) -> jax.Array:
    grads, image, boxes = (x.astype(jnp.float32) for x in (grads, image, boxes))
    gradient = _by_boxes(*varying_together(grads, image, boxes, box_ind))
    return jnp.where(_is_valid(image.shape, boxes, box_ind)[:, None], gradient, jnp.nan)


def _by_image(
    grads: jax.Array, samples: tuple[_Samples, _Samples], shape: tuple[int, ...], method: str
) -> jax.Array:
    def sides(samples: _Samples) -> list[tuple[jax.Array, jax.Array]]:
        if method == "nearest":
            return [(samples.before, jnp.ones_like(samples.fraction))]
        return [(samples.before, 1 - samples.fraction), (samples.after, samples.fraction)]

    @_recomputed
    def spread(
        pixels: jax.Array, rows: _Samples, columns: _Samples, grads: jax.Array
    ) -> tuple[jax.Array, None]:
        grads = _where_inside(rows, columns, grads, 0)
        for row, y in sides(rows):
            for column, x in sides(columns):
                pixels = indexing.add_at(pixels, row + column, grads * (y * x)[..., None])
        return pixels, None

    pixels = jnp.zeros((math.prod(shape[:3]), shape[3]), jnp.float32)
    pixels = varying_like(pixels, grads, samples[0].before)
    return _for_boxes(spread, pixels, (*samples, grads), grads.shape[1:])[0].reshape(shape)


def _by_boxes(
    grads: jax.Array, image: jax.Array, boxes: jax.Array, box_ind: jax.Array
) -> jax.Array:
    if image.size == 0:
        return jnp.zeros_like(boxes)

    @_recomputed
    def by_positions(
        _: None, rows: _Samples, columns: _Samples, grads: jax.Array
    ) -> tuple[None, tuple[jax.Array, jax.Array]]:
        a, b, c, d = _corners(image, rows, columns)
        down = interpolated(c - a, d - b, columns.fraction[..., None])
        across = interpolated(b - a, d - c, rows.fraction[..., None])
        down, across = (_where_inside(rows, columns, slope * grads, 0) for slope in (down, across))
        by_row = chunks.last_axis_sums(lax.collapse(down, 2))
        # A product along the rows would come back from `_crops_jvp` with a slow transposition.
        return None, (by_row, chunks.last_axis_sums(across).sum(1))

    size = grads.shape[1:3]
    positions, backward = jax.vjp(
        lambda boxes: _positions(boxes, image.shape, size, ratio_first=True), boxes
    )
    samples = _samples(positions, box_ind, image.shape, "bilinear")
    return backward(_for_boxes(by_positions, None, (*samples, grads), grads.shape[1:])[1])[0]


def _for_boxes(
    step: Callable[..., tuple[Any, Any]], carry: Any, arrays: Any, crop_shape: tuple[int, ...]
) -> tuple[Any, Any]:
    """`step(carry, *arrays)`. On a CPU, large crops go one by one, and so stay in the cache."""

    def for_one(carry: Any, single: Any) -> tuple[Any, Any]:
        return step(carry, *jax.tree.map(lambda x: x[None], single))

    def one_by_one() -> tuple[Any, Any]:
        last, results = lax.scan(for_one, carry, arrays)
        return last, jax.tree.map(lambda x: x[:, 0], results)

    is_large = math.prod(crop_shape) >= _LARGE_CROP
    return chunks.on_cpu_if(is_large, cpu=one_by_one, plain=lambda: step(carry, *arrays))


def _positions(
    boxes: jax.Array, shape: tuple[int, ...], size: tuple[int, ...], ratio_first: bool = False
) -> tuple[jax.Array, jax.Array]:
    """The rows and the columns of each crop, as fractional indices.

    For the gradient by the boxes TensorFlow takes the `ratio_first`. That rounds differently, which
    decides whether a sample hits a pixel exactly, and so whether it has a slope.
    """

    def on_axis(axis: int) -> jax.Array:
        start, end = boxes[:, axis, None], boxes[:, axis + 2, None]
        last, gaps = np.float32(shape[axis + 1] - 1), np.float32(size[axis] - 1)
        if not gaps:
            return ieee.multiply(start + end, last / 2)
        if ratio_first:
            spacing = ieee.multiply(end - start, last / gaps)
        else:
            spacing = ieee.rounded(ieee.divide(ieee.multiply(end - start, last), gaps))
        counts = np.arange(size[axis], dtype=np.float32)[None]
        return ieee.multiply(start, last) + ieee.multiply(spacing, counts)

    return on_axis(0), on_axis(1)


def _samples(
    positions: tuple[jax.Array, jax.Array], box_ind: jax.Array, shape: tuple[int, ...], method: str
) -> tuple[_Samples, _Samples]:
    batch, height, width, _ = shape
    index_dtype = dtypes.index_dtype()

    def on_axis(position: jax.Array, length: int, first: Any, stride: int) -> _Samples:
        has_image = indexing.in_range(box_ind, batch)[:, None, None]
        is_inside = has_image & (position >= 0) & (position <= length - 1)
        position = jnp.where(is_inside, position, 0)
        if method == "nearest":
            position = ieee.round_half_away(position)
        sides = jnp.floor(position), jnp.ceil(position)
        before, after = ((first + side.astype(index_dtype)) * stride for side in sides)
        return _Samples(before, after, position - sides[0], is_inside)

    first_row = box_ind.astype(index_dtype)[:, None, None] * height
    rows = on_axis(positions[0][:, :, None], height, first_row, width)
    columns = on_axis(positions[1][:, None, :], width, 0, 1)
    # Fused, they would be worked out anew for each pixel.
    return lax.optimization_barrier((rows, columns))


def _corners(image: jax.Array, rows: _Samples, columns: _Samples) -> list[jax.Array]:
    """The pixels at the top left, top right, bottom left and bottom right of each sample."""
    pixels = image.reshape(-1, image.shape[3])
    return [
        indexing.read_clamped(pixels, row + column)
        for row in (rows.before, rows.after)
        for column in (columns.before, columns.after)
    ]


def _where_inside(rows: _Samples, columns: _Samples, inside: Any, outside: Any) -> jax.Array:
    return jnp.where((rows.is_inside & columns.is_inside)[..., None], inside, outside)


def _is_valid(shape: tuple[int, ...], boxes: jax.Array, box_ind: jax.Array) -> jax.Array:
    return indexing.in_range(box_ind, shape[0]) & jnp.isfinite(boxes).all(1)
