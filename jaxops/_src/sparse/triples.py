"""In `raw_ops`, a sparse tensor is TensorFlow's triple of indices, values and dense shape."""

from typing import Any

import jax

from jaxops._src.base import raw, sizes
from jaxops._src.base.tracing import is_traced, on_host
from jaxops._src.sparse import entries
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


def unordered(indices: Any, values: Any, dense_shape: Any) -> SparseTensor:
    """A tensor that need not be canonical. It must not reach users."""
    rows, data, shape = loose_entries(indices, values, dense_shape)
    entries.require_inside(rows, shape)
    return assemble(rows, data, len(rows), shape)


def ordered(indices: Any, values: Any, dense_shape: Any) -> SparseTensor:
    """A tensor that is canonical but for its repeats. It must not reach users."""
    a = unordered(indices, values, dense_shape)
    layout = sorted_layout(a.indices, a.shape, keep_repeats=True)
    return laid_out(layout, a.values, a.shape, a.capacity)


def entry_values(a: SparseTensor) -> jax.Array:
    """The values, with NaN for each entry whose traced index was out of range."""
    if not is_traced(a.indices):
        return a.values
    return sizes.spoiled_if(~is_inside(on_host(a.indices), a.shape), a.values)


VALUES = raw.Returns(("output",), lambda a: (entry_values(a),))
