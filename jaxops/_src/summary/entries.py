"""Leaves the padding of sparse tensors and of `Padded` results out of histograms."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax.core import Tracer

from jaxops._src.array.distinct import Unique, UniqueWithCounts
from jaxops._src.base.convert import Tensor
from jaxops._src.base.shares import replicated
from jaxops._src.base.sizes import Padded
from jaxops._src.base.tracing import array_module, is_traced
from jaxops._src.summary import arguments
from jaxops._src.summary.histogram import Histogram, histogram_of


class Distribution(NamedTuple):
    """With `count`, `values` has the shape `(blocks, rows, row size)`, and so many real rows."""

    values: Tensor
    count: Any = None


def distributions(tags: list[str], leaves: list[Any]) -> tuple[list[str], list[Distribution]]:
    found = [pair for tag, leaf in zip(tags, leaves, strict=True) for pair in _in_leaf(tag, leaf)]
    return [tag for tag, _ in found], [part for _, part in found]


def histogram(values: Tensor, count: Any) -> Histogram:
    if count is None:
        return histogram_of(values)
    xp = array_module(values, count)
    is_real = xp.arange(values.shape[1], dtype=count.dtype)[None] < count[:, None]
    if xp is np:
        return histogram_of(values[is_real])
    blocks = jnp.asarray(values, float if values.dtype == np.float64 else np.float32)
    # As NaN, padding is counted apart. After an overflow all stays there, and the writer warns.
    is_whole = (count <= blocks.shape[1]).all()
    found = histogram_of(jnp.where(is_real[..., None] & is_whole, blocks, jnp.nan))
    padding = (~is_real).sum(dtype=found.counts.dtype) * blocks.shape[2]
    return found._replace(counts=jnp.append(found.counts[:-1], found.counts[-1:] - padding))


def _in_leaf(tag: str, leaf: Any) -> Iterator[tuple[str, Distribution]]:
    if isinstance(leaf, arguments.Sparse):
        yield tag, _counted(tag, leaf.values, leaf.nnz)
    elif isinstance(leaf, Padded):
        tags, parts = arguments.tagged_leaves(tag, leaf.value, arguments.is_one_distribution)
        for place, (inner, part) in enumerate(zip(tags, parts, strict=True)):
            # Of several results, those of another length than the first have no padding.
            is_idx = isinstance(leaf.value, Unique | UniqueWithCounts) and place == 1
            if is_idx or len(part) != len(parts[0]):
                yield from _in_leaf(inner, part)
            else:
                yield inner, _counted(inner, part, leaf.count)
    else:
        yield tag, Distribution(arguments.logged_numbers(leaf, tag))


def _counted(tag: str, values: Any, count: Any) -> Distribution:
    """A stack from `vmap` has a count for each block, and so has a sharded sparse tensor."""
    parts = arguments.logged_numbers(values, tag), count
    array, count = (replicated(x) if isinstance(x, Tracer) else np.asarray(x) for x in parts)
    is_stack = array.ndim > count.ndim
    rows, *row_shape = array.shape[count.ndim :] if is_stack else [len(array) // count.size]
    if not is_traced(count) and (most := count.max(initial=0)) > rows:
        raise ValueError(f"{tag!r} has lost entries: it counts {most}, and has room for {rows}")
    return Distribution(array.reshape(count.size, rows, math.prod(row_shape)), count.ravel())
