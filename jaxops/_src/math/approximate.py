"""A search for the greatest elements that trades certainty for speed on a TPU."""

from __future__ import annotations

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxops._src.base import convert, dtypes, halves, static
from jaxops._src.base.convert import TensorLike
from jaxops._src.base.declaration import kernel, op, outputs


@outputs
class ApproxTopK(NamedTuple):
    """The elements that were found, and where they are."""

    values: jax.Array
    indices: jax.Array


@op("ApproxTopK")
def approx_top_k(
    input: TensorLike,
    k: int,
    reduction_dimension: int = -1,
    *,
    recall_target: float = 0.95,
    is_max_k: bool = True,
    reduction_input_size_override: int = -1,
    aggregate_to_topk: bool = True,
) -> ApproxTopK:
    """The `k` greatest floats along an axis, or without `is_max_k` the least, and their indices.

    A TPU finds on average the share `recall_target` of them, and other devices find all. If the
    axis is one shard of a longer one, `reduction_input_size_override` is the whole length. Without
    `aggregate_to_topk` there may be more than `k` results, in any order.

    >>> ops.approx_top_k([1.0, 7.0, 3.0], 2)
    ApproxTopK(values=Array([7., 3.], dtype=float32), indices=Array([1, 2], dtype=int32))
    """
    x = convert.tensor(input, "input", dtypes.FLOAT)
    axis = static.axis(reduction_dimension, "reduction_dimension", x.ndim)
    recall = static.real(recall_target, "recall_target")
    if not 0 < recall <= 1:
        raise ValueError(f"recall_target must be above 0 and at most 1, got {recall}")
    length = static.integer(reduction_input_size_override, "reduction_input_size_override", -1)
    if length != -1 and length < x.shape[axis]:
        raise ValueError(
            f"reduction_input_size_override must be -1 or at least {x.shape[axis]}, got {length}"
        )
    return _searched(
        x,
        k=static.integer(k, "k", 1, x.shape[axis]),
        axis=axis,
        recall=recall,
        greatest=static.flag(is_max_k, "is_max_k"),
        length=length,
        aggregate=static.flag(aggregate_to_topk, "aggregate_to_topk"),
    )


@kernel
def _searched(
    x: jax.Array, *, k: int, axis: int, recall: float, greatest: bool, length: int, aggregate: bool
) -> ApproxTopK:
    search: Any = lax.approx_max_k if greatest else lax.approx_min_k
    _, indices = search(lax.stop_gradient(x), k, axis, recall, length, aggregate)
    return ApproxTopK(halves.repeating(lambda x: jnp.take_along_axis(x, indices, axis), x), indices)
