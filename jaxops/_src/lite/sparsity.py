"""Where the stored values of a sparse constant belong.

The schema walks a tensor's axes in some order, and then those of its blocks. Each level is dense,
or lists for each place above it the indices that it has, as CSR does.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np


def positions(table: Any, shape: tuple[int, ...]) -> np.ndarray:
    """The flat position of each stored value."""
    rank, levels = len(shape), table.dimMetadata or []
    order, blocked = (
        _integers(vector).tolist() for vector in (table.traversalOrder, table.blockMap)
    )
    is_order = sorted(order[:rank]) == [*range(rank)] and sorted(order) == [
        *range(rank + len(blocked))
    ]
    if (
        not is_order
        or len(levels) != len(order)
        or len(set(blocked) & {*range(rank)}) < len(blocked)
    ):
        raise ValueError("the order of its sparse axes does not fit its shape")
    sizes, strides = list(shape), [math.prod(shape[axis + 1 :]) for axis in range(rank)]
    for number, axis in enumerate(blocked):
        block = levels[order.index(rank + number)].denseSize
        if block < 1 or shape[axis] % block:
            raise ValueError(f"its blocks of {block} do not fit an axis of {shape[axis]}")
        sizes, strides = [*sizes, block], [*strides, strides[axis]]
        sizes[axis], strides[axis] = sizes[axis] // block, strides[axis] * block

    found = np.zeros(1, np.int64)
    for axis, level in zip(order, levels, strict=True):
        if level.format == 0:
            found = np.add.outer(found, np.arange(sizes[axis]) * strides[axis]).ravel()
            continue
        ends, indices = (
            _integers(getattr(part, "values", None))
            for part in (level.arraySegments, level.arrayIndices)
        )
        if (
            len(ends) != len(found) + 1
            or ends[0]
            or ends[-1] != len(indices)
            or (np.diff(ends) < 0).any()
        ):
            raise ValueError("the segments of its sparse axes do not fit their indices")
        found = np.repeat(found, np.diff(ends)) + indices * strides[axis]
        if ((indices < 0) | (indices >= sizes[axis])).any() or len(np.unique(found)) < len(found):
            raise ValueError("an index of its sparse axes is repeated or out of range")
    return found


def _integers(vector: Any) -> np.ndarray:
    return np.asarray(() if vector is None else vector, np.int64)
