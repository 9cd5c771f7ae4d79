"""Indexing of a sparse tensor, as in NumPy."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from jaxops._src.base import convert, dtypes, sizes, sorting, static
from jaxops._src.base.checks import require
from jaxops._src.base.convert import Tensor, TensorLike
from jaxops._src.base.declaration import op
from jaxops._src.base.tracing import array_module, is_traced, on_host
from jaxops._src.sparse.faults import any_lost, is_stored
from jaxops._src.sparse.joining import joined, longest_run, picked, room_for
from jaxops._src.sparse.layout import Shape, padded_where, sorted_layout
from jaxops._src.sparse.shaping import sparse_reshape
from jaxops._src.sparse.tensor import SparseTensor, fitted, laid_out, operand


class BadIndexError(IndexError, ValueError):
    """NumPy raises the first for an index, and every other op here the second."""


@op(label="SparseTensor.take", strings=("self",))
def take(
    self: SparseTensor, rows: TensorLike, axis: int = 0, *, size: int | None = None
) -> SparseTensor:
    """Takes the slices `rows` along `axis`, in any order and with repeats, as `np.take` does.

    `rows` may be traced, so that a batch of a graph is drawn inside `jit`. The result is
    differentiable in the values.

    Args:
        rows: Integers of any shape. A negative one counts from the end. A traced one that is out
            of range makes the result one that has lost entries.
        axis: The axis to take from.
        size: The result's capacity. Traced, it is by default the worst case, which for a concrete
            pattern is the number of `rows` times the longest one.

    Returns:
        A `SparseTensor` of the same dtype, whose shape has that of `rows` in the place of `axis`.

    >>> a = SparseTensor([[0, 1], [1, 0], [1, 2]], [2, 3, 4], (2, 3))
    >>> jax.jit(lambda a, rows: a.take(rows, size=5))(a, jnp.array([1, 1, 0])).to_dense()
    Array([[3, 0, 4],
           [3, 0, 4],
           [0, 2, 0]], dtype=int32)
    """
    operand(self, "the tensor", None, min_rank=1)
    axis = static.axis(axis, "axis", self.ndim)
    wanted = convert.tensor(rows, "rows", dtypes.INTEGER)
    return _at_points(self, {axis: wanted}, axis, sizes.optional_size(size))


@op(label="SparseTensor[...]", strings=("a",))
def get_item(a: SparseTensor, key: Any) -> SparseTensor:
    parts = _parts(key, operand(a, "the tensor", None).shape)
    spans = [part if isinstance(part, slice | None) else slice(None) for part in parts]
    arrays = {axis: part for axis, part in enumerate(parts) if not isinstance(part, slice | None)}
    a = _sliced(a, spans)
    if not arrays:
        return a if is_traced(a.nnz) or a.capacity == a.nnz else a.trim()
    # NumPy leaves the axes of the arrays in their place only if nothing stands between them.
    place = min(arrays) if _are_adjacent(key, arrays) else 0
    if not _is_outer([array.shape for array in arrays.values()]) or place != min(arrays):
        return _at_points(a, arrays, place)
    for axis, array in arrays.items():
        a = _at_points(a, {axis: array.ravel()}, axis)
    return a


def _parts(key: Any, shape: Shape) -> list[Any]:
    """A slice or an array of integers for each axis, and `None` for each new one."""
    given = [_converted(part) for part in (key if isinstance(key, tuple) else (key,))]
    used = sum(_axes_used(part) for part in given)
    if used > len(shape):
        raise BadIndexError(f"got {used} indices for a tensor of shape {shape}")
    if (ellipses := sum(part is ... for part in given)) > 1:
        raise BadIndexError("an index may hold only one ellipsis")
    parts: list[Any] = []
    for part in given + [...] * (1 - ellipses):
        if part is ...:
            parts += [slice(None)] * (len(shape) - used)
        elif _is_mask(part):
            parts += _true_places(part, shape[sum(each is not None for each in parts) :])
        else:
            parts.append(part)
    return parts


_INDEX = dtypes.kind("an integer or bool type", dtypes.INTEGER, dtypes.BOOL)


def _converted(part: Any) -> Any:
    if part is None or part is ... or isinstance(part, slice):
        return part
    return convert.tensor(part, "an index", _INDEX, hint=dtypes.index_dtype())


def _is_mask(part: Any) -> bool:
    return getattr(part, "dtype", None) == np.bool_


def _axes_used(part: Any) -> int:
    return 0 if part is None or part is ... else part.ndim if _is_mask(part) else 1


def _true_places(mask: Tensor, shape: Shape) -> list[np.ndarray]:
    if is_traced(mask):
        raise ValueError(
            "a traced mask would decide the result's shape; "
            "use take with the places from ops.where(mask, size=), or retain"
        )
    if not mask.ndim or mask.shape != shape[: mask.ndim]:
        raise BadIndexError(f"a mask of shape {mask.shape} does not fit axes of sizes {shape}")
    return list(np.nonzero(np.asarray(mask)))


def _are_adjacent(key: Any, arrays: dict[int, Tensor]) -> bool:
    """An ellipsis parts them even if it stands for no axis."""
    given = key if isinstance(key, tuple) else (key,)
    places = [i for i, x in enumerate(given) if not (isinstance(x, slice | None) or x is ...)]
    return places[-1] - places[0] < len(places) and max(arrays) - min(arrays) < len(arrays)


def _is_outer(shapes: Sequence[Shape]) -> bool:
    """Whether each array runs along an axis of its own, as those of `np.ix_` do."""
    return all(
        len(shape) == len(shapes) and math.prod(shape) == shape[axis]
        for axis, shape in enumerate(shapes)
    )


def _sliced(a: SparseTensor, spans: list[slice | None]) -> SparseTensor:
    if all(span == slice(None) for span in spans):
        return a
    xp, given = array_module(a.indices), zip(on_host(a.indices).T, a.shape, strict=True)
    columns, shape, is_kept, sort_axes = [], [], is_stored(a), 0
    for span in spans:
        column, size = (xp.zeros(a.capacity, a.indices.dtype), 1) if span is None else next(given)
        wanted = _range_of(span or slice(None), size)
        step = wanted.step if len(wanted) > 1 else 1
        place, rest = xp.divmod(column - wanted.start, step)
        columns.append(place)
        shape.append(len(wanted))
        is_kept, sort_axes = is_kept & (rest == 0), len(shape) if step < 0 else sort_axes
    layout = sorted_layout(
        xp.stack(columns, 1), tuple(shape), sort_axes=sort_axes, keep_repeats=True, where=is_kept
    )
    return laid_out(layout, a.values, tuple(shape), None, a)


def _range_of(span: slice, size: int) -> range:
    ends = (span.start, span.stop, span.step)
    if is_traced(*ends):
        raise TypeError("a slice must be static; sparse_slice takes a traced start")
    return range(size)[slice(*(x if x is None else static.integer(x, "a slice") for x in ends))]


def _at_points(
    a: SparseTensor, arrays: dict[int, Tensor], place: int, size: int | None = None
) -> SparseTensor:
    """Indexes some axes by `arrays`, which broadcast. Their axes come at `place` among the rest."""
    axes, others = list(arrays), [axis for axis in range(a.ndim) if axis not in arrays]
    batch = convert.broadcast_shape(**{f"index {axis}": x.shape for axis, x in arrays.items()})
    rest = [a.shape[axis] for axis in others]
    shape = static.shape((*rest[:place], math.prod(batch), *rest[place:]), "the result's shape")
    points, is_inside = _points(arrays, batch, [a.shape[axis] for axis in axes])
    indices, order = on_host(a.indices), None
    keys = indices[:, axes]
    if axes != list(range(len(axes))):
        sort = sorting.order_on_device if is_traced(keys) else sorting.order_on_host
        order = sort(list(keys.T), [a.shape[axis] for axis in axes])
        keys = picked(keys, order)

    def room() -> int:
        stored = keys if is_traced(keys) else keys[: np.count_nonzero(is_stored(a))]
        return room_for(
            size, shape[place] * longest_run(stored, math.prod(rest)), a.capacity, "take"
        )

    pairs = joined(keys, points, is_inside, room)
    xp, entries = array_module(pairs.needles), pairs.matches
    entries = entries if order is None else xp.where(entries < 0, -1, picked(order, entries))
    kept = picked(indices[:, others], entries)
    found = xp.column_stack([kept[:, :place], pairs.needles.astype(kept.dtype), kept[:, place:]])
    found, values = padded_where(entries < 0, found, shape), picked(a.values, entries)
    if place:
        layout = sorted_layout(found, shape, sort_axes=place, keep_repeats=True)
        found, values = layout.indices, jax.tree.map(layout.summed, values)
    lost = any_lost(a) | ~is_inside.all()
    if is_traced(lost, pairs.count):
        is_spoiled = lost | (pairs.count > found.shape[0])
        values = jax.tree.map(lambda part: sizes.spoiled_if(is_spoiled, part), values)
    size = found.shape[0] if size is None else size
    flat = fitted(found, values, pairs.count, shape, size, lost)
    return flat if len(batch) == 1 else sparse_reshape(flat, (*rest[:place], *batch, *rest[place:]))


def _points(arrays: dict[int, Tensor], batch: Shape, limits: list[int]) -> tuple[Any, Any]:
    """A row of indices for each place in `batch`, and which of them are in range."""
    xp, columns = array_module(*arrays.values()), []
    for array, limit in zip(arrays.values(), limits, strict=True):
        index = xp.broadcast_to(on_host(array), batch).ravel().astype(dtypes.index_dtype())
        # An unsigned index that has wrapped around must not count from the end.
        index = xp.where(index < 0, limit, index) if array.dtype.kind == "u" else index
        try:
            message = "index {} is out of range for an axis of size {}"
            require(lambda index, limit: (index >= -limit) & (index < limit), message, index, limit)
        except ValueError as error:
            raise BadIndexError(*error.args) from None
        columns.append(xp.where(index < 0, index + limit, index))
    inside = ((x >= 0) & (x < limit) for x, limit in zip(columns, limits, strict=True))
    return xp.stack(columns, 1), xp.stack(list(inside)).all(0)
