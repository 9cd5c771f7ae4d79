"""Checks the loose indices and values from which sparse tensors are made."""

from __future__ import annotations

from typing import Any

import jax
import numpy as np

from jaxops._src.base import convert, dtypes
from jaxops._src.base.checks import require
from jaxops._src.base.convert import Tensor
from jaxops._src.base.indexing import in_range
from jaxops._src.base.tracing import array_module, is_traced, on_host
from jaxops._src.base.wide import Wide
from jaxops._src.sparse.layout import Shape, is_inside


def index_rows(indices: Any, name: str, rank: int | None = None) -> Tensor:
    """`indices` as an `(entries, rank)` array of the index type."""
    dtype = dtypes.index_dtype()
    array = convert.tensor(indices, name, dtypes.INTEGER)
    if array.shape == (0,) and rank is not None:
        array = np.zeros((0, rank), dtype)
    if array.ndim != 2 or rank not in (None, array.shape[1]):
        expected = "rank" if rank is None else rank
        raise ValueError(f"{name} must have shape (entries, {expected}), got {array.shape}")
    return array if array.dtype == dtype else on_host(array).astype(dtype)


def entry_values(values: Any, name: str, count: int, kind: dtypes.Kind | None = None) -> Any:
    """A vector of `kind`, by default of any that a sparse tensor can hold."""
    is_wide = kind is None and isinstance(values, Wide)
    array = values if is_wide else convert.tensor(values, name, kind or dtypes.ANY)
    if array.shape != (count,):
        raise ValueError(
            f"{name} must have shape ({count},), one for each index, got {array.shape}"
        )
    return array


def require_inside(indices: Any, shape: Shape, exempt: Any = False) -> None:
    """Requires every row of `indices` that is not `exempt` to lie inside `shape`."""
    if not is_traced(indices, exempt) and (is_inside(np.asarray(indices), shape) | exempt).all():
        return
    require(
        lambda index, size, exempt: in_range(index, size) | exempt,
        f"index {{}} is out of range for an axis of size {{}} in the dense shape {shape}",
        indices,
        np.array([shape], dtypes.index_dtype()),
        array_module(exempt).reshape(exempt, (-1, 1)),
    )


def strays(indices: Any, values: Any, shape: Shape) -> Any:
    """Whether any entry is outside `shape` and is not padding. If concrete, that is an error."""
    indices = on_host(indices)
    outside = ~is_inside(indices, shape)
    if not is_traced(outside) and not outside.any():
        return False
    is_padding = (indices == np.array([shape], indices.dtype)).all(axis=1)
    if not is_traced(indices):
        require_inside(indices, shape, is_padding)
    for part in jax.tree.leaves(values):
        is_padding = is_padding & (on_host(part) == np.zeros((), part.dtype))
    require_inside(indices, shape, is_padding)
    return (outside & ~is_padding).any()
