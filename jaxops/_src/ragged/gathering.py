"""Reads rows of a ragged tensor."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxops._src.array.selection import known_values, padded_rows, taken
from jaxops._src.base import convert, dtypes, raw, sizes, static
from jaxops._src.base.checks import require_in_range
from jaxops._src.base.convert import TensorLike
from jaxops._src.base.declaration import kernel, op
from jaxops._src.base.indexing import in_range, read
from jaxops._src.base.sizes import Padded
from jaxops._src.base.tracing import as_jax, evaluated_if_concrete
from jaxops._src.ragged import partitions
from jaxops._src.ragged.partitions import RaggedParts


def _giving_rank(indices: Any, splits: Any, rank: Any) -> Any:
    found = np.ndim(indices) + len(partitions.listed(splits, "params_nested_splits")) - 1
    if static.integer(rank, "OUTPUT_RAGGED_RANK") != found:
        raise ValueError(f"OUTPUT_RAGGED_RANK must be {found} for these arguments, got {rank}")
    return indices


@op(
    "RaggedGather",
    strings=("params_dense_values",),
    indices=raw.keywords(
        "indices", "params_nested_splits", "OUTPUT_RAGGED_RANK", build=_giving_rank
    ),
    returns=partitions.SPLITS_FIRST,
)
def ragged_gather(
    params_nested_splits: Sequence[TensorLike],
    params_dense_values: TensorLike,
    indices: TensorLike,
    *,
    size: int | None = None,
) -> RaggedParts | Padded:
    """The rows of a ragged tensor at `indices`, whose axes take the place of its first.

    It is differentiable in the values. Traced splits that are damaged, or a traced index out of
    range, make them NaN.

    Args:
        params_nested_splits: A list of row splits, the outermost first.
        params_dense_values: Numbers, bools or strings, of shape `(count, ...)`.
        indices: Integers of any shape. Each axis after the first adds a vector of splits to the
            result, and a scalar takes one away.
        size: The length to pad the values to. Traced splits or indices need it, and it serves a
            tensor with one vector of splits.

    >>> values, (splits,) = ops.ragged.ragged_gather([[0, 2, 3]], [1, 2, 3], [1, 0, 1])
    >>> values.tolist(), splits.tolist()
    ([3, 1, 2, 3], [0, 1, 3, 4])
    """
    name, size = "params_nested_splits", sizes.optional_size(size)
    nested = partitions.nested(params_nested_splits, name)
    values = convert.tensor(params_dense_values, "params_dense_values")
    convert.require_min_rank(values, "params_dense_values", 1)
    ids, dtype = convert.tensor(indices, "indices", dtypes.INTEGER), nested[0].dtype
    is_damaged = partitions.require_nested(nested, name, values.shape[0], spare=True)
    require_in_range("index", ids, nested[0].size - 1)
    outer = [as_jax(splits) for splits in partitions.uniform(ids.shape, dtype)]
    if size is None:
        exact, inner = _places(list(map(known_values, nested)), known_values(ids))
        return RaggedParts(taken(values, exact), outer + inner[ids.ndim == 0 :])
    if len(nested) > 1:
        raise ValueError(f"size= needs one vector of splits, got {len(nested)}; keep more static")
    places, splits, count, has_stray = evaluated_if_concrete(
        _padded_places, *nested, ids, size=size
    )
    sizes.require_room(count, size)
    rows = sizes.spoiled_if(is_damaged | has_stray, padded_rows(values, places, count))
    return Padded(RaggedParts(rows, outer + [splits] * (ids.ndim > 0)), count)


def _places(nested: list[np.ndarray], ids: np.ndarray) -> tuple[np.ndarray, list[jax.Array]]:
    """Where the result's values lie among the given ones, and its splits."""
    places, gathered = ids.ravel().astype(int), []
    for splits in nested:
        start, end = partitions.bounds(splits, places)
        gathered.append(as_jax(partitions.from_lengths(lengths := end - start, nested[0].dtype)))
        places = start.repeat(lengths) + partitions.positions(lengths)
    return places, gathered


@kernel
def _padded_places(splits: jax.Array, ids: jax.Array, *, size: int) -> tuple[jax.Array, ...]:
    """`_places` with -1 for padding, the number of values, and whether an id is out of range."""
    rows, numbers = ids.ravel().astype(int), jnp.arange(size)
    start, end = partitions.bounds(splits, rows)
    gathered = jnp.cumsum(jnp.pad(end - start, (1, 0)))
    places = numbers + read(start - gathered[:-1], partitions.row_ids(gathered, size))
    count, has_stray = gathered[-1], ~in_range(rows, splits.size - 1).all()
    return jnp.where(numbers < count, places, -1), gathered.astype(splits.dtype), count, has_stray
