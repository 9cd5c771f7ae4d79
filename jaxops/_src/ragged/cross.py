"""Feature crosses of ragged, sparse and dense inputs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jax.typing import DTypeLike

from jaxops._src.base import dtypes, host, raw, static
from jaxops._src.base.declaration import op
from jaxops._src.ragged import partitions
from jaxops._src.sparse import cross
from jaxops._src.sparse.tensor import SparseTensor

_INPUTS = ("ragged_values", "ragged_row_splits", "sparse_indices", "sparse_values", "sparse_shape")


class CrossedRows(NamedTuple):
    """The crosses of all rows, and their row splits."""

    output_values: np.ndarray
    output_row_splits: np.ndarray


def _in_order(values: Any, splits: Any, *rest: Any) -> list[Any]:
    *triple, dense, order = rest
    host.require_untraced((values, splits, dense), "an input")
    if len(values) != len(splits):
        raise ValueError(f"got {len(values)} ragged_values and {len(splits)} ragged_row_splits")
    kinds: dict[str, list[Any]] = dict(
        R=list(zip(values, splits, strict=True)), S=cross.host_inputs(*triple), D=list(dense)
    )
    letters = host.string(order, "input_order").decode()
    expected = "".join(letter * len(inputs) for letter, inputs in kinds.items())
    if sorted(letters) != sorted(expected):
        raise ValueError(f"input_order must have the letters {expected!r}, got {letters!r}")
    return [kinds[letter].pop(0) for letter in letters]


@op(
    "RaggedCross",
    kind="host",
    inputs=raw.keywords(*_INPUTS, "dense_inputs", "input_order", build=_in_order),
    hashed_output=raw.keywords("hashed_output", "out_values_type", build=cross.is_hashed),
    num_buckets=raw.keyword("num_buckets"),
    hash_key=raw.keyword("hash_key"),
    splits_dtype=raw.keyword("out_row_splits_type"),
)
def ragged_cross(
    inputs: Sequence[Any],
    *,
    hashed_output: bool = False,
    num_buckets: int = 0,
    hash_key: int = cross.DEFAULT_HASH_KEY,
    splits_dtype: DTypeLike = np.int64,
) -> CrossedRows:
    """`sparse.sparse_cross` into ragged rows, where the inputs keep their order.

    An input is a tuple of values and row splits, a `SparseTensor`, or a dense matrix that is no
    tuple. Hashes are `int64`.

    >>> ops.ragged.ragged_cross([[[7], [8]], (["red", "blue"], [0, 2, 2])]).output_values
    array([b'7_X_red', b'7_X_blue'], dtype=object)
    """
    host.require_untraced(inputs, "an input")
    if not isinstance(inputs, list | tuple):
        raise TypeError(f"inputs must be a list, got {type(inputs).__name__}")
    dtype = static.dtype(splits_dtype, "splits_dtype", dtypes.INDEX)
    method = cross.method_of(hashed_output, num_buckets, hash_key)
    a = cross.crossed(list(map(_feature, inputs)), method)
    lengths = np.bincount(np.asarray(a.indices)[:, 0], minlength=a.shape[0])
    values = np.array(a.values, np.int64 if hashed_output else object)
    return CrossedRows(values, partitions.from_lengths(lengths, dtype))


def _feature(x: Any) -> cross.Feature:
    if not isinstance(x, tuple):
        return cross.of_sparse(x) if isinstance(x, SparseTensor) else cross.of_dense(x)
    if len(x) != 2 or (values := cross.ids_or_text(x[0])).ndim != 1:
        raise ValueError("a ragged input must be a vector of values and its row splits")
    splits = partitions.host_splits(x[1], "each input's row splits", len(values))
    rows = partitions.row_ids(splits, len(values)).astype(dtypes.index_dtype())
    return cross.Feature(rows, values, (len(splits) - 1, int(np.diff(splits).max(initial=0))))
