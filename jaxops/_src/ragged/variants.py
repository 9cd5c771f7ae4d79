"""Ragged tensors as single elements of an array, which TensorFlow calls variants."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
from jax.typing import DTypeLike

from jaxops._src.base import convert, dtypes, host, raw, static
from jaxops._src.base.convert import TensorLike
from jaxops._src.base.declaration import op
from jaxops._src.ragged import partitions
from jaxops._src.ragged.partitions import RaggedParts

_VALUES = dtypes.kind("a numeric type, bool or object", dtypes.ANY, dtypes.STRING)


@dataclasses.dataclass(frozen=True, eq=False)
class RaggedVariant:
    """A ragged tensor's values and row splits, as NumPy arrays that cannot be written to."""

    values: np.ndarray
    nested_splits: tuple[np.ndarray, ...]


@op("RaggedTensorToVariant", kind="host", batched_input=raw.keyword("batched_input"))
def ragged_tensor_to_variant(
    rt_nested_splits: Sequence[TensorLike], rt_dense_values: Any, *, batched_input: bool = False
) -> np.ndarray:
    """An object array of one `RaggedVariant`, or with `batched_input` a vector of one for each row.

    With an empty list of splits, the tensor is the dense array of the values.

    >>> ops.ragged.ragged_tensor_to_variant([[0, 2, 3]], [1, 2, 3], batched_input=True)[0]
    RaggedVariant(values=array([1, 2]), nested_splits=())
    """
    name = "rt_nested_splits"
    host.require_untraced(rt_nested_splits, name)
    given = partitions.listed(rt_nested_splits, name)
    nested = [host.array(splits, f"each of {name}", dtypes.INDEX) for splits in given]
    values = host.array(rt_dense_values, "rt_dense_values")
    is_batched = static.flag(batched_input, "batched_input")
    if nested or is_batched:
        convert.require_min_rank(values, "rt_dense_values", 1)
        partitions.require_nested(nested, name, len(values))
    if not is_batched:
        return np.array(_variant(values, nested), object)
    rows = len(nested[0]) - 1 if nested else len(values)
    return np.fromiter((_row(values, nested, row) for row in range(rows)), object, rows)


@op(
    "RaggedTensorFromVariant",
    kind="host",
    dtype="Tvalues",
    splits_dtype="Tsplits",
    returns=partitions.SPLITS_FIRST,
)
def ragged_tensor_from_variant(
    encoded_ragged: Any,
    input_ragged_rank: int,
    output_ragged_rank: int,
    dtype: DTypeLike,
    *,
    splits_dtype: DTypeLike = np.int64,
) -> RaggedParts:
    """Stacks an array of `RaggedVariant`s into one ragged tensor, whose first axes are the array's.

    Args:
        encoded_ragged: What `ragged_tensor_to_variant` gives, or an array of any shape of those.
        input_ragged_rank: How many vectors of splits each has. With -1 it follows from the rest.
        output_ragged_rank: How many the result has: one more for each axis of the array. With 0, a
            vector of dense arrays of one shape is stacked into a dense array.
        dtype: The type of their values, `object` for strings.
        splits_dtype: The type of the result's splits.

    >>> rows = ops.ragged.ragged_tensor_to_variant([[0, 2, 3]], [1, 2, 3], batched_input=True)
    >>> ops.ragged.ragged_tensor_from_variant(rows[::-1], 0, 1, np.int64)
    RaggedParts(output_dense_values=array([3, 1, 2]), output_nested_splits=[array([0, 1, 3])])
    """
    host.require_untraced(encoded_ragged, "encoded_ragged")
    encoded, dtype = np.asarray(encoded_ragged, object), static.dtype(dtype, "dtype", _VALUES)
    splits_dtype = static.dtype(splits_dtype, "splits_dtype", dtypes.INDEX)
    rank = static.integer(output_ragged_rank, "output_ragged_rank", 0)
    is_dense = rank == 0 and encoded.ndim == 1
    inner = 0 if is_dense else rank - encoded.ndim
    if inner < 0 or static.integer(input_ragged_rank, "input_ragged_rank") not in (-1, inner):
        raise ValueError(
            f"output_ragged_rank must be input_ragged_rank plus the rank {encoded.ndim} of "
            f"encoded_ragged, got {rank} and {input_ragged_rank}"
        )
    variants = [_checked(variant, inner, dtype) for variant in encoded.flat]
    lengths = [
        [length for variant in variants for length in np.diff(variant.nested_splits[level])]
        for level in range(inner)
    ]
    nested = [partitions.from_lengths(each, splits_dtype) for each in lengths]
    if not encoded.ndim:
        return RaggedParts(variants[0].values.copy(), nested)
    arrays = [variant.values[None] if is_dense else variant.values for variant in variants]
    if len({array.shape[1:] for array in arrays}) > 1 or not all(array.ndim for array in arrays):
        shapes = sorted({variant.values.shape for variant in variants})
        raise ValueError(f"cannot stack values of the shapes {shapes}")
    values = np.concatenate(arrays) if arrays else np.zeros(0, dtype)
    if is_dense:
        return RaggedParts(values, [])
    rows = [len(each.nested_splits[0]) - 1 if inner else len(each.values) for each in variants]
    outer = partitions.uniform(encoded.shape, splits_dtype)
    return RaggedParts(values, [*outer, partitions.from_lengths(rows, splits_dtype), *nested])


def _variant(values: np.ndarray, nested: list[np.ndarray]) -> RaggedVariant:
    copies = [array.copy() for array in (values, *nested)]
    for array in copies:
        array.flags.writeable = False
    return RaggedVariant(copies[0], tuple(copies[1:]))


def _row(values: np.ndarray, nested: list[np.ndarray], row: int) -> RaggedVariant:
    if not nested:
        return _variant(values[row, ...], [])
    start, end, own = row, row + 1, []
    for splits in nested:
        own.append(splits[start : end + 1] - splits[start])
        start, end = splits[start], splits[end]
    return _variant(values[start:end], own[1:])


def _checked(variant: Any, rank: int, dtype: np.dtype) -> RaggedVariant:
    if not isinstance(variant, RaggedVariant):
        raise TypeError(f"encoded_ragged must hold RaggedVariants, got {type(variant).__name__}")
    if variant.values.dtype != dtype:
        raise TypeError(f"a variant holds {variant.values.dtype}, expected {dtype}")
    if len(variant.nested_splits) != rank:
        raise ValueError(f"a variant has ragged rank {len(variant.nested_splits)}, expected {rank}")
    return variant
