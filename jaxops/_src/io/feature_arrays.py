"""Lays a feature's column out as a dense array, or as the entries of a sparse tensor."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from jaxops._src.base import dtypes
from jaxops._src.base.wide import wide
from jaxops._src.io.example_format import INT64, MISSING, Column, Place
from jaxops._src.io.features import (
    Feature,
    FixedLenFeature,
    FixedLenSequenceFeature,
    VarLenFeature,
)
from jaxops._src.ragged import partitions
from jaxops._src.sparse.tensor import SparseTensor, assemble


class Entries(NamedTuple):
    """TensorFlow's triple for a sparse tensor, in NumPy and with 64-bit types."""

    indices: np.ndarray
    values: np.ndarray
    shape: np.ndarray


def laid_out(column: Column, feature: Feature, place: Place) -> Any:
    """An array or `Entries`, with a first axis for the column's rows."""
    if isinstance(feature, FixedLenFeature):
        return _fixed(column, feature, place)
    if isinstance(feature, VarLenFeature):
        rows = len(column.counts)
        return entries(column, feature, place, np.arange(rows)[:, None], (rows,))
    require_present(column.counts, feature, place)
    counts, step = column.counts.clip(min=0), math.prod(feature.shape)
    if (row := first(counts % step != 0)) is not None:
        raise ValueError(f"{place(row)} has {counts[row]} values, expected a multiple of {step}")
    return padded(column.values, counts // step, feature)


def entries(
    column: Column, feature: VarLenFeature, place: Place, rows: np.ndarray, shape: tuple[int, ...]
) -> Entries:
    """Each row's values along a last axis. `rows` has their indices in the leading `shape`."""
    counts = column.counts.clip(min=0)
    width = counts.max(initial=0) if feature.width is None else feature.width
    if (row := first(counts > width)) is not None:
        raise ValueError(f"{place(row)} has {counts[row]} values, more than width={width}")
    indices = np.column_stack([rows.repeat(counts, axis=0), partitions.positions(counts)])
    return Entries(indices, column.values, np.array([*shape, width], np.int64))


def padded(values: np.ndarray, steps: np.ndarray, feature: FixedLenSequenceFeature) -> np.ndarray:
    is_step = np.arange(steps.max(initial=0)) < steps[:, None]
    result = np.full(is_step.shape + feature.shape, feature.default_value, feature.dtype)
    result[is_step] = values.reshape(-1, *feature.shape)
    return result


def require_present(counts: np.ndarray, feature: FixedLenSequenceFeature, place: Place) -> None:
    if not feature.allow_missing and (row := first(counts == MISSING)) is not None:
        raise ValueError(f"{place(row)} is missing, and is expected unless allow_missing=True")


def require_counts(counts: np.ndarray, shape: tuple[int, ...], place: Place) -> None:
    if (row := first(counts != math.prod(shape))) is not None:
        raise ValueError(
            f"{place(row)} has {counts[row]} values, expected {math.prod(shape)} for shape {shape}"
        )


def first(mask: np.ndarray) -> int | None:
    return int(mask.argmax()) if mask.any() else None


def unbatched(result: Any) -> Any:
    if isinstance(result, Entries):
        return Entries(result.indices[:, 1:], result.values, result.shape[1:])
    return result[0, ...]


def row_splits(rows: np.ndarray, count: int, dtype: np.dtype) -> np.ndarray:
    return partitions.from_lengths(np.bincount(rows, minlength=count), dtype)


def by_key(wanted: list[tuple[str, Any]], results: list[Any]) -> dict[str, Any]:
    return {
        key: _sparse_tensor(result, feature, key) if isinstance(result, Entries) else result
        for (key, feature), result in zip(wanted, results, strict=True)
    }


def raw_outputs(results: list[Any]) -> tuple[list[np.ndarray], ...]:
    """The lists of sparse indices, values and shapes, and of dense values."""
    sparse = [result for result in results if isinstance(result, Entries)]
    dense = [result for result in results if not isinstance(result, Entries)]
    return *([triple[part] for triple in sparse] for part in range(3)), dense


def _fixed(column: Column, feature: FixedLenFeature, place: Place) -> np.ndarray:
    (values, counts), shape = column, feature.shape
    is_whole = counts == math.prod(shape)
    whole = np.count_nonzero(is_whole)
    if whole == len(counts):
        return values.reshape(whole, *shape)
    is_missing = counts == MISSING
    if feature.default_value is None and (row := first(is_missing)) is not None:
        raise ValueError(f"{place(row)} is missing, and is expected for want of a default_value")
    if whole + np.count_nonzero(is_missing) < len(counts):
        require_counts(np.where(is_missing, math.prod(shape), counts), shape, place)
    result = np.full((len(counts), *shape), feature.default_value, feature.dtype)
    result[is_whole] = values.reshape(whole, *shape)
    return result


def _sparse_tensor(triple: Entries, feature: VarLenFeature, key: str) -> SparseTensor:
    indices, values, shape = triple
    count, index_dtype = len(values), dtypes.index_dtype()
    if feature.size is not None:
        if count > feature.size:
            raise ValueError(f"feature {key!r} has {count} entries, more than size={feature.size}")
        spare, blank = feature.size - count, b"" if feature.dtype == object else 0
        indices = np.concatenate([indices, np.broadcast_to(shape, (spare, len(shape)))])
        values = np.concatenate([values, np.full(spare, blank, feature.dtype)])
    if feature.dtype == INT64 and not feature.wide:
        exact, values = values, values.astype(index_dtype)
        if (lost := first(values != exact)) is not None:
            raise ValueError(
                f"feature {key!r} holds {exact[lost]}, which does not fit {index_dtype}; "
                "use VarLenFeature(np.int64, wide=True), or jax_enable_x64"
            )
    data = wide(values) if feature.wide else values
    return assemble(indices.astype(index_dtype), data, count, tuple(shape.tolist()))
