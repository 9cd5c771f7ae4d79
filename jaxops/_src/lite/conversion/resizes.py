"""LiteRT's resizes, found in the matrix products and gathers of `jax.image.resize`."""

from __future__ import annotations

import numpy as np

from jaxops._src.image import resize
from jaxops._src.image.resampling import Grid
from jaxops._src.lite.conversion import terms
from jaxops._src.lite.conversion.terms import Shape, Unsupported
from jaxops._src.lite.conversion.views import View, seen_as, sizes


def by_matrix(x: View, axis: int, matrix: np.ndarray) -> View | None:
    """`x` with `axis` resized, if `matrix` interpolates from its rows to its columns."""
    length, count = matrix.shape
    if np.count_nonzero(matrix) > 2 * count or length == count:
        return None
    before, after, fraction = resize.neighbors(Grid((count, count), False, True), length, 1)
    expected, columns = np.zeros(matrix.shape), np.arange(count)
    expected[before, columns] += 1 - fraction
    expected[after, columns] += fraction
    is_bilinear = np.allclose(matrix, expected, 0, 4 * length * np.finfo(np.float32).eps)
    return _resized("resize_bilinear", x, axis, count) if is_bilinear else None


def by_indices(x: View, axis: int, indices: np.ndarray) -> View | None:
    """`x` with `axis` resized, if `indices` pick the nearest pixels."""
    nearest = np.floor(Grid((indices.size,) * 2, False, True).distances(x.shape[axis], 1))
    is_image = x.term.info.type == "float32" and len(x.shape) > 2 and indices.size > 1
    return (
        _resized("resize_nearest_neighbor", x, axis, indices.size)
        if is_image and np.array_equal(indices, nearest)
        else None
    )


def by_repetition(x: View, shape: Shape) -> View | None:
    """`x` in `shape`, if that only merges one axis that is broadcast into the one before it."""
    broadcast = [axis for axis, n in enumerate(x.shape) if n != 1 and axis not in x.axes]
    if (
        len(broadcast) != 1
        or len(shape) != 4
        or x.term.info.type != "float32"
        or broadcast[0] not in (2, 3)
    ):
        return None
    (axis,) = broadcast
    before, count, after = (
        x.shape[: axis - 1],
        x.shape[axis - 1] * x.shape[axis],
        x.shape[axis + 1 :],
    )
    if shape != (*before, count, *after):
        return None
    smaller = x.renamed([each - (each > axis) for each in range(5)], (*x.shape[:axis], *after))
    return _resized("resize_nearest_neighbor", smaller, axis - 1, count)


def _resized(op: str, x: View, axis: int, count: int) -> View | None:
    try:
        layout = x.image_layout([axis])
    except Unsupported:
        return None
    shape = (*x.shape[:axis], count, *x.shape[axis + 1 :])
    result, images = sizes(shape, layout), x.filled(layout)
    # The other axis may have been resized just before.
    place = layout.index(axis)
    if images.op == op and images.args[0].shape[place] == images.shape[place]:
        images = images.args[0] if images.options.get("half_pixel_centers") else images
    return seen_as(
        terms.node(op, [images, result[1:3]], result, half_pixel_centers=True), layout, shape
    )
