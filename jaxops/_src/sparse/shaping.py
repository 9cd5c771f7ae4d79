"""Ops that move a sparse tensor's entries to other indices."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._src.base import convert, dtypes, programs, raw, sizes, static, wide
from jaxops._src.base.convert import TensorLike
from jaxops._src.base.declaration import kernel, op
from jaxops._src.base.indexing import read
from jaxops._src.base.tracing import array_module, is_traced, on_host
from jaxops._src.sparse import entries, triples
from jaxops._src.sparse.faults import is_stored
from jaxops._src.sparse.layout import Shape, from_columns, is_inside, padded_where, sorted_layout
from jaxops._src.sparse.merging import places_in
from jaxops._src.sparse.tensor import SparseTensor, assemble, laid_out, operand

_OUTPUT = triples.names("output")
_LOOSE = raw.keywords("indices", "values", "shape", build=triples.unordered)


@op(
    "SparseConcat",
    strings=("inputs",),
    inputs=triples.each_with_repeats("indices", "values", "shapes"),
    returns=raw.Returns(_OUTPUT, triples.parts),
)
def sparse_concat(inputs: Sequence[SparseTensor], concat_dim: int) -> SparseTensor:
    """Joins sparse tensors along an existing axis.

    It is differentiable in the values of each tensor.

    Args:
        inputs: A list of one or more sparse tensors of one dtype. Their shapes may differ only
            along `concat_dim`.
        concat_dim: The axis to join along. A negative one counts from the end.

    Returns:
        A `SparseTensor` whose length along that axis, and whose capacity, are the sums of the
        inputs'.

    >>> a = SparseTensor([[0, 1], [1, 0]], [2, 3], (2, 2))
    >>> ops.sparse.sparse_concat([a, a], 1).to_dense()
    Array([[0, 2, 0, 2],
           [3, 0, 3, 0]], dtype=int32)
    """
    _require_list(inputs, "inputs")
    axis = static.axis(concat_dim, "concat_dim", inputs[0].ndim)
    if len({(a.ndim, _replaced(a.shape, axis, 0)) for a in inputs}) > 1:
        raise ValueError(f"shapes may differ only in axis {axis}, got {[a.shape for a in inputs]}")
    *offsets, length = itertools.accumulate((a.shape[axis] for a in inputs), initial=0)
    shape = static.shape(_replaced(inputs[0].shape, axis, length), "the joined shape")

    shifts = [_replaced((0,) * len(shape), axis, offset) for offset in offsets]
    return _together(inputs, shifts, shape, sort_axes=axis)


@op(strings=("tensors",))
def stack(tensors: Sequence[SparseTensor], axis: int = 0) -> SparseTensor:
    """Joins sparse tensors along a new axis, as `np.stack` does.

    It is differentiable in the values of each tensor.

    Args:
        tensors: A list of one or more sparse tensors of one shape and dtype.
        axis: The place of the new axis in the result.

    Returns:
        A `SparseTensor` with an axis of length `len(tensors)` in that place. Its capacity is the
        sum of the tensors' capacities.

    >>> a = SparseTensor([[1]], [2], [3])
    >>> ops.sparse.stack([a, -a]).to_dense()
    Array([[ 0,  2,  0],
           [ 0, -2,  0]], dtype=int32)
    """
    convert.require_same_shape(**_require_list(tensors, "tensors"))
    axis = static.axis(axis, "axis", tensors[0].ndim + 1)
    shape = (*tensors[0].shape[:axis], 1, *tensors[0].shape[axis:])
    return sparse_concat([sparse_reshape(a, shape) for a in tensors], axis)


@op(strings=("matrices",))
def block_diag(matrices: Sequence[SparseTensor]) -> SparseTensor:
    """Makes the matrix that has `matrices` along its diagonal.

    This joins the adjacency matrices of several graphs into that of one. It is differentiable in
    the values of each matrix.

    Args:
        matrices: A list of one or more sparse matrices of one dtype. They need not be square.

    Returns:
        A `SparseTensor` whose height, width and capacity are the sums of those of the matrices.

    >>> a = SparseTensor([[0, 1]], [2], (1, 2))
    >>> ops.sparse.block_diag([a, -a]).to_dense()
    Array([[ 0,  2,  0,  0],
           [ 0,  0,  0, -2]], dtype=int32)
    """
    for name, a in _require_list(matrices, "matrices").items():
        if a.ndim != 2:
            raise ValueError(f"{name} must be a matrix, got shape {a.shape}")
    heights, widths = zip(*(a.shape for a in matrices), strict=True)
    ends = (itertools.accumulate(lengths, initial=0) for lengths in (heights, widths))
    *corners, shape = zip(*ends, strict=True)
    return _together(matrices, corners, static.shape(shape, "the joined shape"), sort_axes=0)


def _require_list(tensors: Any, name: str) -> dict[str, SparseTensor]:
    if not isinstance(tensors, list | tuple) or not tensors:
        raise TypeError(f"{name} must be a list of one or more SparseTensors, got {tensors!r}")
    named = {f"{name}[{i}]": operand(a, f"{name}[{i}]", None) for i, a in enumerate(tensors)}
    convert.require_same_dtype(**named)
    return named


def _together(
    tensors: Sequence[SparseTensor], corners: Sequence[Shape], shape: Shape, *, sort_axes: int
) -> SparseTensor:
    """One tensor that holds each of `tensors` from its corner on."""
    xp, shifts = (
        array_module(*(a.indices for a in tensors)),
        np.array(corners, dtypes.index_dtype()),
    )
    moved = (on_host(a.indices) + shift[None] for a, shift in zip(tensors, shifts, strict=True))
    indices, stored = xp.concatenate(list(moved)), xp.concatenate([is_stored(a) for a in tensors])
    layout = sorted_layout(indices, shape, sort_axes=sort_axes, keep_repeats=True, where=stored)
    values = jax.tree.map(_concatenated, *(a.values for a in tensors))
    return laid_out(layout, values, shape, len(indices), *tensors)


@op(
    "SparseSlice",
    strings=("a",),
    a=_LOOSE,
    shape="size",
    returns=triples.trimmed("output"),
)
def sparse_slice(
    a: SparseTensor,
    start: Sequence[int] | TensorLike,
    shape: Sequence[int] | TensorLike,
    *,
    size: int | None = None,
) -> SparseTensor:
    """Cuts out the window of this `shape` whose first element is at the index `start`.

    A window that reaches past the end of `a` is cut to fit. If `start` is traced, the result has
    the whole `shape`, and is empty beyond the end of `a`. The gradient passes to the entries inside
    the window, and is 0 for the others.

    Args:
        a: A sparse tensor.
        start: An integer for each axis. It may be traced.
        shape: The static length of the window along each axis.
        size: The result's capacity. Traced, it is by default that of `a`.

    Returns:
        A `SparseTensor` of the dtype of `a`, whose indices count from `start`.

    >>> a = SparseTensor([[0, 1], [1, 0], [1, 2]], [2, 3, 4], (2, 3))
    >>> ops.sparse.sparse_slice(a, [1, 1], [1, 5]).to_dense()
    Array([[0, 4]], dtype=int32)
    """
    operand(a, "a", None)
    origin, window = _index(start, "start", a.ndim), static.integers(shape, "shape", 0)
    if len(window) != a.ndim:
        raise ValueError(f"shape must have {a.ndim} entries, one for each axis, got {window}")
    if not is_traced(origin):
        room = (max(end - first, 0) for end, first in zip(a.shape, origin.tolist(), strict=True))
        window = tuple(map(min, window, room))
    return _window(a, origin, static.shape(window, "shape"), sizes.optional_size(size))


@op("SparseSliceGrad")
def sparse_slice_grad(
    backprop_val_grad: TensorLike,
    input_indices: TensorLike,
    input_start: Sequence[int] | TensorLike,
    output_indices: TensorLike,
) -> jax.Array:
    """Hands a gradient by the values of a `sparse_slice` back to the entries of its input.

    `jax.grad` does not need this op; it is for a backward pass of your own. It is linear in
    `backprop_val_grad`, and differentiable in it.

    Args:
        backprop_val_grad: The gradient by the slice's values, one for each of `output_indices`.
        input_indices: The indices of the tensor that was sliced, of shape `(entries, rank)`.
        input_start: The `start` of the slice, with an integer for each axis.
        output_indices: The indices of the slice, which count from `input_start`.

    Returns:
        A vector with a gradient for each of `input_indices`, which is 0 outside the slice.

    >>> ops.sparse.sparse_slice_grad([7.0], [[0], [2], [5]], [1], [[1]]).tolist()
    [0.0, 7.0, 0.0]
    """
    inputs = entries.index_rows(input_indices, "input_indices")
    count, rank = inputs.shape
    if rank == 0:
        raise ValueError("input_indices must have at least one column")
    outputs = entries.index_rows(output_indices, "output_indices", rank)
    g = entries.entry_values(backprop_val_grad, "backprop_val_grad", len(outputs), dtypes.NUMBER)
    origin = _index(input_start, "input_start", rank)
    # Copies of the last row keep the slice's bounds, and padding at the end shifts no count.
    outputs = programs.rounded_up(outputs, g, inputs, fill=on_host(outputs)[-1:])
    inputs, g = programs.rounded_up(inputs, g, outputs, fill=-1), programs.padded(g, len(outputs))
    return programs.trimmed(_slice_gradient(g, inputs, origin, outputs), count)


def _parts_of_each(tensors: list[SparseTensor]) -> tuple[list[Any], ...]:
    return tuple(map(list, zip(*map(triples.trimmed_parts, tensors), strict=True)))


@op(
    "SparseSplit",
    strings=("a",),
    a=_LOOSE,
    split_dim=raw.keyword("split_dim"),
    returns=raw.Returns(_OUTPUT, _parts_of_each),
)
def sparse_split(
    a: SparseTensor, num_split: int, split_dim: int = 0, *, size: int | None = None
) -> list[SparseTensor]:
    """Cuts a sparse tensor into `num_split` parts along an axis.

    If the axis does not divide evenly, the first parts are longer by one. The parts are
    differentiable in the values of `a`.

    Args:
        a: A sparse tensor.
        num_split: The static number of parts, from 1 to the length of the axis.
        split_dim: The axis to cut.
        size: The capacity of each part. Traced, it is by default that of `a`.

    Returns:
        A list of `num_split` sparse tensors. The indices of each count from its own start.

    >>> ops.sparse.sparse_split(SparseTensor([[0], [4]], [1, 2], [5]), 2)
    [SparseTensor(int32[3], nnz=1, capacity=1), SparseTensor(int32[2], nnz=1, capacity=1)]
    """
    operand(a, "a", None)
    axis, size = static.axis(split_dim, "split_dim", a.ndim), sizes.optional_size(size)
    num_split = static.integer(num_split, "num_split", 1, a.shape[axis])
    least, longer = divmod(a.shape[axis], num_split)

    def part(number: int) -> SparseTensor:
        origin = _replaced((0,) * a.ndim, axis, number * least + min(number, longer))
        shape = _replaced(a.shape, axis, least + (number < longer))
        return _window(a, np.array(origin, dtypes.index_dtype()), shape, size)

    return [part(number) for number in range(num_split)]


def _pattern(indices: Any, dense_shape: Any) -> SparseTensor:
    rows = entries.index_rows(indices, "input_indices")
    return triples.unordered(rows, np.zeros(len(rows), bool), dense_shape)


@op(
    "SparseReshape",
    strings=("a",),
    a=raw.keywords("input_indices", "input_shape", build=_pattern),
    returns=raw.Returns(("output_indices", "output_shape"), lambda a: triples.parts(a)[::2]),
)
def sparse_reshape(a: SparseTensor, new_shape: Sequence[int] | TensorLike) -> SparseTensor:
    """Gives a sparse tensor another shape, with the same elements in row-major order.

    Only the indices change, so the gradient passes to the values unchanged.

    Args:
        a: A sparse tensor.
        new_shape: A static shape with as many elements as that of `a`. One size may be -1, and is
            then worked out from the others.

    Returns:
        A `SparseTensor` of the new shape, with the same `values`.

    >>> a = SparseTensor([[10**9 - 1, 7]], [1.0], (10**9, 10**9))
    >>> ops.sparse.sparse_reshape(a, [-1, 10**6, 10**6]).indices
    Array([[999999, 999000,      7]], dtype=int32)
    """
    operand(a, "a", None)
    shape = _resolved(static.integers(new_shape, "new_shape", -1), a.shape)
    reindex = _reindexed_on_device if is_traced(a.indices) else _reindexed_on_host
    indices = on_host(a.indices)
    if a.shape and shape and all(shape):
        moved = reindex(indices, old=a.shape, new=shape)
    else:
        moved = np.zeros((a.capacity, len(shape)), indices.dtype)
    is_lost = ~(is_stored(a) & is_inside(indices, a.shape))
    return assemble(padded_where(is_lost, moved, shape), a.values, a.nnz, shape)


def _replaced(shape: Shape, axis: int, size: int) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])


def _concatenated(*arrays: Any) -> Any:
    return array_module(*arrays).concatenate(arrays)


def _index(value: Any, name: str, rank: int) -> Any:
    index = convert.tensor(value, name, dtypes.INTEGER, rank=1)
    if len(index) != rank:
        raise ValueError(f"{name} must have {rank} entries, one for each axis, got {len(index)}")
    return on_host(index).astype(dtypes.index_dtype())


def _window(a: SparseTensor, origin: Any, shape: Shape, size: int | None) -> SparseTensor:
    indices = on_host(a.indices) - origin[None]
    layout = sorted_layout(indices, shape, sort_axes=0, keep_repeats=True, where=is_stored(a))
    return laid_out(layout, a.values, shape, size, a)


@kernel
def _slice_gradient(
    g: jax.Array, inputs: jax.Array, origin: jax.Array, outputs: jax.Array
) -> jax.Array:
    def counted(is_kept: jax.Array) -> jax.Array:
        # Counting pairs each of several entries at one index with its own copy in the slice.
        return jnp.where(is_kept, jnp.cumsum(is_kept, dtype=int) - 1, -1)

    # A true slice holds all that lies within its own bounds, so it needs no search.
    shifted, bounds = inputs - origin[None], outputs.max(0, initial=0, keepdims=True)
    places = counted(((shifted >= 0) & (shifted <= bounds)).all(1))
    fits = ((places < 0) | (read(outputs, places, -1) == shifted).all(1)).all()
    is_slice = fits & (outputs >= 0).all()
    places = lax.cond(is_slice, lambda: places, lambda: counted(places_in(outputs, shifted) >= 0))
    return read(g, places, 0)


def _resolved(shape: Shape, old: Shape) -> Shape:
    total, known = math.prod(old), math.prod(size for size in shape if size != -1)
    if shape.count(-1) > 1 or (-1 in shape and known == 0):
        raise ValueError(f"cannot infer the sizes of -1 in new_shape {shape}")
    resolved = tuple(total // known if size == -1 else size for size in shape)
    if math.prod(resolved) != total:
        raise ValueError(f"cannot reshape {old}, of {total} elements, to {shape}")
    return static.shape(resolved, "new_shape")


def _reindexed_on_host(indices: np.ndarray, *, old: Shape, new: Shape) -> np.ndarray:
    columns = indices.T.astype(np.int64 if math.prod(old) < 2**63 else object)
    place = np.zeros(len(indices), columns.dtype)
    for column, size in zip(columns, old, strict=True):
        place = place * size + column
    digits = []
    for size in new[:0:-1]:
        place, digit = place // size, place % size
        digits.append(digit)
    return from_columns(place % new[0], *digits[::-1]).astype(indices.dtype)


@kernel
def _reindexed_on_device(indices: jax.Array, *, old: Shape, new: Shape) -> jax.Array:
    if math.prod(old) <= np.iinfo(indices.dtype).max:
        flat = jnp.ravel_multi_index(tuple(indices.T), old, mode="clip")
        return from_columns(*jnp.unravel_index(flat, new))
    if math.prod(old) >= 2**63 and max(old) * max(new) >= 2**64:
        raise ValueError(f"the sizes of {old} and {new} are too large for traced indices")
    # Horner's rule on the digits of the new index, with as many axes at once as 64 bits can hold.
    digits = [wide.constant(0)] * len(new)
    for axes in [range(len(old))] if math.prod(old) < 2**63 else [[n] for n in range(len(old))]:
        carry, scale = wide.constant(0), wide.constant(math.prod(old[axis] for axis in axes))
        for axis in axes:
            carry = carry * wide.constant(old[axis]) + wide.widened(indices[:, axis])
        for axis in reversed(range(1, len(new))):
            carry, digits[axis] = divmod(digits[axis] * scale + carry, new[axis])
        digits[0] = digits[0] * scale + carry
    return from_columns(*map(wide.narrowed, digits))
