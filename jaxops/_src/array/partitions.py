"""Deals slices out to several arrays, and puts them together again."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._src.array.selection import known_values, padded_rows, taken
from jaxops._src.base import convert, dtypes, sizes, static, strings, symbolic
from jaxops._src.base.checks import require, require_in_range
from jaxops._src.base.chunks import on_cpu_if
from jaxops._src.base.convert import Tensor, TensorLike
from jaxops._src.base.declaration import kernel, op
from jaxops._src.base.indexing import add_at, in_range, max_at, read_clamped, set_at
from jaxops._src.base.running import LEAST_FOR_LOOP, element, written
from jaxops._src.base.sizes import Padded
from jaxops._src.base.tracing import as_jax, evaluated_if_concrete, is_traced, on_host
from jaxops._src.base.varying import varying_like


@op("DynamicPartition", strings=("data",))
def dynamic_partition(
    data: TensorLike, partitions: TensorLike, num_partitions: int, *, size: int | None = None
) -> list[Any]:
    """Deals the slices of `data` out to `num_partitions` arrays, keeping their order.

    Args:
        data: Numbers, bools or strings, whose shape starts with that of `partitions`.
        partitions: For each slice, the number of the array that gets it. A slice with a traced
            number that is out of range is dropped.
        num_partitions: The static number of arrays.
        size: The number of rows to pad each array to. Each then comes as a `Padded` with its own
            count. Traced `partitions` need it; traced `data` does not.

    >>> ops.dynamic_partition([10, 20, 30], [1, 0, 1], 2)
    [Array([20], dtype=int32), Array([10, 30], dtype=int32)]
    >>> jax.jit(lambda p: ops.dynamic_partition([10, 20, 30], p, 2, size=2))(np.int32([1, 0, 1]))[0]
    Padded(value=Array([20,  0], dtype=int32), count=Array(1, dtype=int32))
    """
    ids = convert.tensor(partitions, "partitions", dtypes.INTEGER)
    rows = _as_rows(convert.tensor(data, "data"), "data", ids, "partitions")
    count = static.integer(num_partitions, "num_partitions", 1)
    size = sizes.optional_size(size)
    require_in_range("partition", ids, count)
    if size is None:
        return [taken(rows, positions) for positions in _members(known_values(ids).ravel(), count)]
    places, lengths = evaluated_if_concrete(_places, ids, count=count, size=size)
    sizes.require_room(lengths, size)
    return evaluated_if_concrete(_padded_parts, rows, places, lengths, size=size)


@op("DynamicStitch")
def dynamic_stitch(
    indices: Sequence[TensorLike], data: Sequence[TensorLike], *, size: int | None = None
) -> Any:
    """One array with each slice of `data[m]` in the row that `indices[m]` names for it.

    Of the slices for one row the last wins, and it alone gets the gradient. Rows that no index
    names hold zeros or empty strings.

    Args:
        indices: A list of arrays of row numbers. A traced negative one is dropped, like the padding
            of `where`.
        data: As many arrays, of numbers, bools or strings. Each has the shape of its indices, then
            the shape of a row.
        size: The number of rows to pad to; the count is the greatest index plus one. Traced
            `indices` need it; traced `data` does not.

    >>> ops.dynamic_stitch([[0, 3], [1]], [[10, 40], [20]])
    Array([10, 20,  0, 40], dtype=int32)
    """
    return _stitch(indices, data, size)


@op("ParallelDynamicStitch")
def parallel_dynamic_stitch(
    indices: Sequence[TensorLike], data: Sequence[TensorLike], *, size: int | None = None
) -> Any:
    """The same as `dynamic_stitch`, although TensorFlow lets any slice win a repeated index."""
    return _stitch(indices, data, size)


def _as_rows(x: Tensor, name: str, ids: Tensor, ids_name: str) -> Tensor:
    if x.shape[: ids.ndim] != ids.shape:
        raise ValueError(
            f"the shape of {name} must start with that of {ids_name}, got {x.shape} and {ids.shape}"
        )
    return x if ids.ndim == 1 else on_host(x).reshape(ids.size, *x.shape[ids.ndim :])


def _members(ids: np.ndarray, count: int) -> list[np.ndarray]:
    # NumPy has a radix sort for the narrow types.
    order = np.argsort(ids.astype(np.min_scalar_type(count)), kind="stable")
    return np.split(order, np.cumsum(np.bincount(ids.astype(np.intp), minlength=count))[:-1])


@kernel
def _places(ids: jax.Array, *, count: int, size: int) -> tuple[jax.Array, jax.Array]:
    """Each slice's row among all the padded partitions, or -1, and each partition's length."""
    ids = ids.ravel().astype(int)
    ids = jnp.where(in_range(ids, count), ids, count)
    zeros = varying_like(jnp.zeros(count + 1, int), ids)

    def deal(lengths: jax.Array, part: jax.Array) -> tuple[jax.Array, jax.Array]:
        rank = element(lengths, part)
        return written(lengths, part, rank + 1), rank

    def by_sorting() -> tuple[jax.Array, jax.Array]:
        lengths = add_at(zeros, ids, 1)
        places = set_at(jnp.zeros_like(ids), jnp.argsort(ids), jnp.arange(ids.size))
        return lengths, places - read_clamped(jnp.cumsum(lengths) - lengths, ids)

    lengths, ranks = on_cpu_if(
        symbolic.known(ids.size) >= LEAST_FOR_LOOP,
        cpu=lambda: lax.scan(deal, zeros, ids),
        plain=by_sorting,
    )
    return jnp.where(ranks < size, ids * size + ranks, -1), lengths[:count]


@kernel
def _padded_parts(
    rows: jax.Array, places: jax.Array, lengths: jax.Array, *, size: int
) -> list[Padded]:
    # One scatter reads the rows in order, and is twice as fast as a gather for each partition.
    zeros = jnp.zeros((len(lengths) * size, *rows.shape[1:]), rows.dtype)
    dealt = set_at(zeros, places, rows, unique=True)
    parts = zip(jnp.split(dealt, len(lengths)), lengths, strict=True)
    return [Padded(sizes.spoiled_if(length > size, part), length) for part, length in parts]


def _stitch(indices: Any, data: Any, size: Any) -> Any:
    if not len(indices) == len(data) > 0:
        raise ValueError(
            f"indices and data must be lists of one length, at least 1, got {len(indices)} and "
            f"{len(data)}"
        )
    named = {f"data[{m}]": part for m, part in enumerate(data)}
    if strings.holds_text(data):
        arrays: list[Any] = [strings.as_text(part, name) for name, part in named.items()]
    else:
        arrays = convert.matching(dtypes.ANY, **named)
    ids = [convert.tensor(part, f"indices[{m}]", dtypes.INTEGER) for m, part in enumerate(indices)]
    parts = [_as_rows(x, f"data[{m}]", ids[m], f"indices[{m}]") for m, x in enumerate(arrays)]
    if len({part.shape[1:] for part in parts}) > 1:
        found = " and ".join(str(part.shape[1:]) for part in parts)
        raise ValueError(f"all slices of data must have one shape, got {found}")
    targets = [on_host(part).ravel().astype(dtypes.index_dtype()) for part in ids]
    for part in targets:
        require(lambda index: index >= 0, "an index must not be negative, got {}", part)
    if parts[0].dtype == dtypes.STRING:
        return _stitch_text(targets, np.concatenate(parts), size)
    return _stitch_rows(targets, parts, size)


@strings.through_codes("text")
def _stitch_text(targets: list[Tensor], text: np.ndarray, size: Any) -> Any:
    return _stitch_rows([np.concatenate(targets)], [text], size)


def _stitch_rows(targets: list[Tensor], parts: list[Tensor], size: Any) -> Any:
    size = sizes.optional_size(size)
    if size is not None:
        result = evaluated_if_concrete(_padded_stitch, targets, parts, size=size)
        sizes.require_room(result.count, size)
        return result
    known = [known_values(part) for part in targets]
    size = max(int(part.max(initial=-1)) for part in known) + 1
    if is_traced(*parts):
        return _padded_stitch(known, parts, size=size).value
    rows = np.zeros((size, *parts[0].shape[1:]), parts[0].dtype)
    for index, part in zip(known, parts, strict=True):
        rows[index] = part  # NumPy keeps the last of a repeated index.
    return as_jax(rows)


@kernel
def _padded_stitch(targets: list[jax.Array], parts: list[jax.Array], *, size: int) -> Padded:
    # Fused with the concatenations, the scatter and the gather take four times as long on a CPU.
    index, rows = lax.optimization_barrier((jnp.concatenate(targets), jnp.concatenate(parts)))
    winners = max_at(jnp.full(size, -1, int), index, jnp.arange(index.size))
    count = index.max(initial=-1) + 1
    return Padded(padded_rows(rows, winners, count), count)
