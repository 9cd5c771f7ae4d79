"""Ragged tensors as padded arrays and as sparse tensors."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxops._src.base import convert, dtypes, halves, indexing, programs, raw, sizes, static
from jaxops._src.base.checks import require_ascending, require_in_range
from jaxops._src.base.convert import Tensor, TensorLike
from jaxops._src.base.declaration import kernel, op
from jaxops._src.base.tracing import array_module, as_jax, is_traced
from jaxops._src.ragged import partitions
from jaxops._src.sparse import triples
from jaxops._src.sparse.tensor import SparseTensor, assemble

_TYPES = ("ROW_SPLITS", "VALUE_ROWIDS", "FIRST_DIM_SIZE")


class _Level(NamedTuple):
    """A ragged axis: its row splits, or else the row of each of its elements."""

    vector: Any
    is_splits: bool

    def bounds(self, rows: Any) -> tuple[Any, Any]:
        if self.is_splits:
            return partitions.bounds(self.vector, rows)
        xp = array_module(self.vector, rows)
        start, end = (xp.searchsorted(self.vector.astype(int), rows + i) for i in (0, 1))
        return start.astype(int), end.astype(int)

    def longest(self) -> int:
        vector = _known(self.vector)
        lengths = np.diff(vector) if self.is_splits else np.unique_counts(vector).counts
        return int(lengths.max(initial=0))


@op(
    "RaggedTensorToTensor",
    strings=("values", "default_value"),
    shape=raw.keyword("shape"),
    default_value=raw.keyword("default_value"),
    row_partition_types=raw.keyword("row_partition_types"),
)
def ragged_tensor_to_tensor(
    values: TensorLike,
    row_partition_tensors: Sequence[TensorLike],
    shape: TensorLike | None = None,
    default_value: TensorLike | None = None,
    *,
    row_partition_types: Sequence[str] | None = None,
) -> jax.Array:
    """A ragged tensor as a dense array, whose rows are cut or filled up to one length.

    It is differentiable in `values` and `default_value`. Traced partitions that are damaged give
    NaN.

    Args:
        values: Numbers, bools or strings, of shape `(count, ...)`.
        row_partition_tensors: A partition for each ragged axis, the outermost first. Values after
            the last of the row splits are left out.
        shape: The result's static shape. A size of -1 or `None`, or either in place of the whole
            shape, is the least that cuts nothing. A traced partition needs its size here.
        default_value: What fills, by default 0 or the empty string. It broadcasts to `values[0]`.
        row_partition_types: For each partition, `ROW_SPLITS`, which is the default, or
            `VALUE_ROWIDS`, the ascending row of each element. Those of the outermost axis follow a
            `FIRST_DIM_SIZE`, the number of rows.

    >>> ops.ragged.ragged_tensor_to_tensor([1, 2, 3, 4], [[0, 3, 3, 4]], [-1, 2], 9)
    Array([[1, 2],
           [9, 9],
           [4, 9]], dtype=int32)
    """
    array, default = _with_default(values, default_value)
    rows, levels = _levels(row_partition_tensors, row_partition_types)
    is_damaged = _require_partitions(rows, levels, array.shape[0])
    full = _full_shape(shape, rows, levels, array.shape[1:])
    places = _places(levels, (0,) * len(full) if 0 in full else full)
    if is_traced(array, default, places):
        return sizes.spoiled_if(is_damaged, _filled(array, default, places).reshape(full))
    table = np.concatenate([array, np.broadcast_to(default, (1, *array.shape[1:]))])
    return as_jax(table[places].reshape(full))


@op(
    "RaggedTensorToSparse",
    strings=("rt_dense_values",),
    returns=raw.Returns(("sparse_indices", "sparse_values", "sparse_dense_shape"), triples.parts),
)
def ragged_tensor_to_sparse(
    rt_nested_splits: Sequence[TensorLike], rt_dense_values: TensorLike
) -> SparseTensor:
    """A ragged tensor as a sparse one, in which each ragged axis is as long as its longest row.

    The splits decide that shape, so they are static. It is differentiable in the values.

    >>> ops.ragged.ragged_tensor_to_sparse([[0, 2, 3]], ["a", "b", "c"]).indices.tolist()
    [[0, 0], [0, 1], [1, 0]]
    """
    static.require_concrete(rt_nested_splits, "rt_nested_splits")
    nested = partitions.nested(rt_nested_splits, "rt_nested_splits")
    values = convert.tensor(rt_dense_values, "rt_dense_values")
    convert.require_min_rank(values, "rt_dense_values", 1)
    partitions.require_nested(nested, "rt_nested_splits", values.shape[0])
    shape = [nested[0].size - 1]
    indices = np.arange(shape[0])[:, None]
    for lengths in map(np.diff, nested):
        indices = np.column_stack([indices.repeat(lengths, 0), partitions.positions(lengths)])
        shape.append(int(lengths.max(initial=0)))
    for size in values.shape[1:]:
        indices = np.column_stack([indices.repeat(size, 0), np.tile(np.arange(size), len(indices))])
        shape.append(size)
    flat = programs.reshaped(values, (values.size,))
    return assemble(indices.astype(dtypes.index_dtype()), flat, values.size, tuple(shape))


def _with_default(values: Any, default_value: Any) -> tuple[Tensor, Tensor]:
    if default_value is None:
        array = convert.tensor(values, "values")
        default: Tensor = np.zeros((), array.dtype)
    else:
        array, default = convert.matching(dtypes.ANY, values=values, default_value=default_value)
    convert.require_min_rank(array, "values", 1)
    element = array.shape[1:]
    if convert.broadcast_shape(default_value=default.shape, element=element) != element:
        raise ValueError(f"default_value must broadcast to shape {element}, got {default.shape}")
    return array, default


def _levels(tensors: Any, types: Any) -> tuple[Any, list[_Level]]:
    """The number of rows, and the ragged axes."""
    vectors = partitions.nested(tensors, "row_partition_tensors")
    given = ["ROW_SPLITS"] * len(vectors) if types is None else types
    kinds = [static.choice(kind, "each partition type", _TYPES) for kind in given]
    if len(kinds) != len(vectors):
        raise ValueError(f"got {len(kinds)} partition types for {len(vectors)} partitions")
    rows = vectors[0].size - 1
    if kinds[:2] == ["FIRST_DIM_SIZE", "VALUE_ROWIDS"]:
        rows = convert.scalar(vectors.pop(0), kinds.pop(0), dtypes.INDEX).astype(int)
    elif kinds[0] == "VALUE_ROWIDS":
        raise ValueError("VALUE_ROWIDS of the outermost axis must follow a FIRST_DIM_SIZE")
    if "FIRST_DIM_SIZE" in kinds:
        raise ValueError(f"FIRST_DIM_SIZE must come first, and before VALUE_ROWIDS, got {given}")
    return rows, [_Level(x, kind == "ROW_SPLITS") for x, kind in zip(vectors, kinds, strict=True)]


def _require_partitions(rows: Any, levels: list[_Level], count: int) -> Any:
    """Returns whether traced ones are damaged."""
    is_damaged = False
    for axis, (vector, is_splits) in enumerate(levels, 1):
        if axis == len(levels):
            elements = count
        elif levels[axis].is_splits:
            elements = levels[axis].vector.size - 1
        else:  # Row ids do not tell how many rows there are.
            elements = np.iinfo(vector.dtype).max if is_splits else vector.size
        name = f"the partition of axis {axis}"
        if is_splits:
            is_damaged |= partitions.require_splits(vector, name, elements, spare=True)
            rows = vector[-1].astype(int)
            continue
        convert.require_shape(vector, name, [elements])
        require_ascending(name, vector)
        require_in_range("row id", ids := vector.astype(int), rows)
        if is_traced(ids, rows):
            is_damaged |= partitions.descends(ids) | ~indexing.in_range(ids, rows).all()
        rows = vector.size
    return is_damaged


def _full_shape(
    shape: Any, rows: Any, levels: list[_Level], element: tuple[int, ...]
) -> tuple[int, ...]:
    rank = 1 + len(levels) + len(element)
    static.require_concrete(shape, "shape")
    if isinstance(shape, list | tuple):
        shape = [-1 if size is None else size for size in shape]
    elif shape is None or (np.ndim(shape) == 0 and shape == -1):
        shape = [-1] * rank
    wanted = static.integers(shape, "shape", -1)
    pairs = zip(wanted[1 + len(levels) :], element, strict=False)
    if len(wanted) != rank or any(size not in (-1, found) for size, found in pairs):
        ending = f" and end with {element}" * bool(element)
        raise ValueError(f"shape must have {rank} sizes{ending}, got {wanted}")
    first = wanted[0] if wanted[0] != -1 else _known(rows)
    pairs_of_axes = zip(wanted[1:], levels, strict=False)
    widths = [level.longest() if size == -1 else size for size, level in pairs_of_axes]
    full = static.shape([first, *widths, *element], "the shape")
    static.shape(math.prod(full), "the flat shape")
    return full


def _known(value: Any) -> Any:
    if is_traced(value):
        raise ValueError(
            "the shape of the result depends on traced partitions; give their sizes in shape="
        )
    return value


def _places(levels: list[_Level], shape: tuple[int, ...]) -> Any:
    """For each element of the result in row-major order, its place among the values, or -1."""
    xp = array_module(*(level.vector for level in levels))
    places = xp.arange(shape[0])
    for level, width in zip(levels, shape[1:], strict=False):
        start, end = level.bounds(places)
        candidates = start[:, None] + xp.arange(width)[None]
        places = xp.where(candidates < end[:, None], candidates, -1).ravel()
    return places


@kernel
def _filled(values: jax.Array, default: jax.Array, places: jax.Array) -> jax.Array:
    found = indexing.read(values, places, 0)
    is_found = jnp.expand_dims(places >= 0, range(1, values.ndim))
    return jnp.where(is_found, found, halves.broadcast_to(default, found.shape))
