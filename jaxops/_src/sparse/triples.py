"""In `raw_ops`, a sparse tensor is TensorFlow's triple of indices, values and dense shape."""

from __future__ import annotations

from typing import Any

import jax
import numpy as np

from jaxops._src.base import dtypes, raw, sizes, strings
from jaxops._src.base.tracing import as_jax, is_traced, on_host
from jaxops._src.sparse import entries
from jaxops._src.sparse.faults import flagged_if
from jaxops._src.sparse.layout import is_inside, sorted_layout
from jaxops._src.sparse.tensor import SparseTensor, assemble, laid_out, loose_entries


def names(prefix: str) -> tuple[str, str, str]:
    return f"{prefix}_indices", f"{prefix}_values", f"{prefix}_shape"


def as_given(prefix: str) -> raw.Source:
    """For ops that treat each entry alone: the entries keep their order and their repeats."""
    return raw.keywords(*names(prefix), build=unordered)


def with_repeats(prefix: str) -> raw.Source:
    """For ops that need the entries in order, and keep repeats."""
    return raw.keywords(*names(prefix), build=ordered)


def canonical(prefix: str) -> raw.Source:
    """For ops that combine entries at one index anyway."""
    return raw.keywords(*names(prefix), build=SparseTensor)


def each_with_repeats(*keywords: str) -> raw.Source:
    """`with_repeats`, for a list of tensors that comes as three lists."""
    return raw.keywords(*keywords, build=each_ordered)


def each_ordered(indices: Any, values: Any, shapes: Any) -> list[SparseTensor]:
    lengths = [len(parts) for parts in (indices, values, shapes)]
    if len(set(lengths)) > 1:
        raise ValueError(f"indices, values and shapes must be lists of one length, got {lengths}")
    return list(map(ordered, indices, values, shapes))


@strings.through_codes("values")
def unordered(indices: Any, values: Any, dense_shape: Any) -> SparseTensor:
    """A tensor that need not be canonical. It must not reach users."""
    rows, data, shape = loose_entries(indices, values, dense_shape)
    entries.require_inside(rows, shape)
    has_strays = is_traced(rows) and entries.strays(rows, data, shape)
    return assemble(rows, data, flagged_if(has_strays, rows.shape[0], rows.shape[0]), shape)


@strings.through_codes("values")
def ordered(indices: Any, values: Any, dense_shape: Any) -> SparseTensor:
    """A tensor that is canonical but for its repeats. It must not reach users."""
    a = unordered(indices, values, dense_shape)
    layout = sorted_layout(a.indices, a.shape, keep_repeats=True)
    return laid_out(layout, a.values, a.shape, a.capacity, a)


def entry_values(a: SparseTensor) -> jax.Array:
    """The values, with NaN for each entry whose traced index was out of range."""
    if not is_traced(a.indices):
        return a.values
    return sizes.spoiled_if(~is_inside(on_host(a.indices), a.shape), a.values)


def parts(a: SparseTensor) -> tuple[Any, Any, Any]:
    return a.indices, entry_values(a), as_jax(np.array(a.shape, dtypes.index_dtype()))


def trimmed_parts(a: SparseTensor) -> tuple[Any, Any, Any]:
    """`parts`, for a result whose size depends on the data."""
    sizes.known_count(a.nnz)  # Where it is known, the result has no padding.
    return parts(a)


def trimmed(prefix: str, *, with_shape: bool = True) -> raw.Returns:
    count = 3 if with_shape else 2
    return raw.Returns(names(prefix)[:count], lambda a: trimmed_parts(a)[:count])


VALUES = raw.Returns(("output",), lambda a: (entry_values(a),))
