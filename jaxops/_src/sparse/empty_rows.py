"""Gives every row of a sparse tensor at least one entry."""

from __future__ import annotations

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxops._src.base import convert, dtypes, halves, programs, raw, sizes, static, strings
from jaxops._src.base.checks import require
from jaxops._src.base.convert import TensorLike
from jaxops._src.base.declaration import kernel, op, outputs, version
from jaxops._src.base.indexing import read, set_at
from jaxops._src.base.tracing import as_jax, evaluated_if_concrete, is_traced, on_host
from jaxops._src.sparse import triples
from jaxops._src.sparse.groups import Groups
from jaxops._src.sparse.layout import Layout, Shape, padding, sorted_layout
from jaxops._src.sparse.tensor import SparseTensor, laid_out, operand, sized, with_room


@outputs
class FilledRows(NamedTuple):
    """The filled tensor, which rows were empty, and where each entry of the input went."""

    output: SparseTensor
    empty_row_indicator: jax.Array
    reverse_index_map: jax.Array


@outputs
class FillGradients(NamedTuple):
    """The gradients of `sparse_fill_empty_rows` by the input's values and by the default."""

    d_values: jax.Array
    d_default_value: jax.Array


def _fill_in_any_order(a: SparseTensor, default_value: Any, *, size: None) -> FilledRows:
    convert.require_min_rank(a, "a", 1)
    by_row = sorted_layout(a.indices, a.shape, sort_axes=1, keep_repeats=True)
    filled = sparse_fill_empty_rows(laid_out(by_row, a.values, a.shape, size), default_value)
    return filled._replace(reverse_index_map=_moved(filled.reverse_index_map, by_row.positions))


def _moved(values: Any, positions: Any) -> jax.Array:
    if is_traced(values, positions):
        return read(as_jax(values), positions)
    return as_jax(np.asarray(values)[positions])


def _of_row_ids(value_rowids: Any, values: Any, nrows: Any) -> SparseTensor:
    """A ragged tensor's values, as a vector in which each row's entries repeat an index."""
    ids = on_host(convert.tensor(value_rowids, "value_rowids", dtypes.INTEGER, rank=1))
    return triples.unordered(ids[:, None], values, [static.integer(nrows, "nrows", 0)])


def _with_row_ids(filled: FilledRows) -> tuple[Any, ...]:
    indices, values, _ = triples.trimmed_parts(filled.output)
    return programs.reshaped(indices, indices.shape[:1]), values, *filled[1:]


@version(
    "RaggedFillEmptyRows",
    a=raw.keywords("value_rowids", "values", "nrows", build=_of_row_ids),
    calls=strings.through_codes("a", "default_value")(_fill_in_any_order),
    returns=raw.Returns(
        ("output_value_rowids", "output_values", *FilledRows._fields[1:]), _with_row_ids
    ),
)
@op(
    "SparseFillEmptyRows",
    strings=("a", "default_value"),
    a=raw.keywords("indices", "values", "dense_shape", build=triples.unordered),
    calls=_fill_in_any_order,
    returns=raw.Returns(
        ("output_indices", "output_values", *FilledRows._fields[1:]),
        lambda filled: (*triples.trimmed_parts(filled.output)[:2], *filled[1:]),
    ),
)
def sparse_fill_empty_rows(
    a: SparseTensor, default_value: TensorLike, *, size: int | None = None
) -> FilledRows:
    """Puts `default_value` at the first place of each row that has no entry.

    The rows lie along axis 0. A later axis of size 0 grows to 1 to hold the value. The result is
    differentiable in the values of `a` and in `default_value`.

    Args:
        a: A sparse tensor of rank 1 or more.
        default_value: A scalar of the dtype of `a`.
        size: The result's capacity. Traced, it is by default that of `a` plus the number of rows.

    Returns:
        A `FilledRows`. Its `output` is the filled tensor, and `empty_row_indicator` has a bool for
        each row, which is true if the row was empty. `reverse_index_map` says where each of
        `a.values` lies in `output.values`, with -1 for padding.

    >>> filled = ops.sparse.sparse_fill_empty_rows(SparseTensor([[1, 1]], [5], (2, 2)), -1)
    >>> filled.output.to_dense(), filled.empty_row_indicator
    (Array([[-1,  0],
            [ 0,  5]], dtype=int32), Array([ True, False], dtype=bool))
    """
    operand(a, "a", min_rank=1)
    _, default = convert.matching(dtypes.ANY, a=a.values, default_value=default_value)
    convert.tensor(default, "default_value", rank=0)
    size = sizes.optional_size(size)
    # The entries of added rows come last, where an exact result is cut off.
    roomy = with_room(a, default, widen=range(a.ndim) if size is None else ())
    layout, is_empty = evaluated_if_concrete(_filled_layout, roomy.indices, shape=_filled(roomy))
    values = _filled_values(
        roomy.values, default, layout.positions, layout.count, size=layout.indices.shape[0]
    )
    count = on_host(layout.count) - (roomy.shape[0] - a.shape[0])
    return FilledRows(
        sized(layout.indices, values, count, _filled(a), size, a),
        programs.trimmed(is_empty, a.shape[0]),
        programs.trimmed(layout.positions, a.capacity),
    )


def _filled(a: SparseTensor) -> Shape:
    return (a.shape[0], *(max(length, 1) for length in a.shape[1:]))


@version("RaggedFillEmptyRowsGrad")
@op("SparseFillEmptyRowsGrad", int64=("grad_values",))
def sparse_fill_empty_rows_grad(
    reverse_index_map: TensorLike, grad_values: TensorLike
) -> FillGradients:
    """Splits a gradient by the values of a `sparse_fill_empty_rows` between its two inputs.

    `jax.grad` does not need this op; it is for a backward pass of your own. It is linear in
    `grad_values`, and differentiable in them.

    Args:
        reverse_index_map: The vector of that name from the forward op. A position of -1 stands for
            padding, and gets 0.
        grad_values: The gradient by the values of the filled tensor, as a vector.

    Returns:
        A `FillGradients`. Its `d_values` has the gradient at each position in `reverse_index_map`,
        and the scalar `d_default_value` is the sum of all the others.

    >>> parts = ops.sparse.sparse_fill_empty_rows_grad([1], [1.0, 10.0, 100.0])
    >>> parts.d_values.tolist(), parts.d_default_value.tolist()
    ([10.0], 101.0)
    """
    positions = convert.tensor(reverse_index_map, "reverse_index_map", dtypes.INTEGER, rank=1)
    g = convert.tensor(grad_values, "grad_values", dtypes.NUMBER, rank=1)
    message = f"position {{}} is out of range for {g.size} values"
    require(lambda position: (position >= -1) & (position < g.size), message, positions)
    places = programs.rounded_up(on_host(positions).astype(dtypes.index_dtype()), g, fill=-1)
    by_values, by_default = _fill_gradients(places, programs.rounded_up(g, positions))
    return FillGradients(programs.trimmed(by_values, positions.size), by_default)


@kernel
def _filled_layout(indices: jax.Array, *, shape: Shape) -> tuple[Layout, jax.Array]:
    rows = Groups(indices[:, 0], shape[0])
    counts = rows.sum(jnp.ones(indices.shape[0], int))
    is_empty = counts == 0
    ends, added = (jnp.cumsum(x, dtype=int) for x in (jnp.maximum(counts, 1), is_empty))
    positions = jnp.where(
        rows.numbers < rows.size, jnp.arange(indices.shape[0]) + rows.spread(added), -1
    )

    firsts = jnp.pad(jnp.arange(rows.size)[:, None], [(0, 0), (0, len(shape) - 1)])
    filled = padding(indices.shape[0] + rows.size, shape, int)
    filled = set_at(set_at(filled, jnp.where(is_empty, ends - 1, -1), firsts), positions, indices)
    return Layout(filled, positions, ends.max(initial=0)), is_empty


@kernel
def _filled_values(
    values: jax.Array, default: jax.Array, positions: jax.Array, count: jax.Array, *, size: int
) -> jax.Array:
    defaults = halves.broadcast_to(default, (size,))
    defaults = jnp.where(jnp.arange(size) < count, defaults, jnp.zeros_like(default))
    return set_at(defaults, positions, values)


@kernel
def _fill_gradients(positions: jax.Array, g: jax.Array) -> FillGradients:
    is_filled = set_at(jnp.ones(g.shape, bool), positions, False)
    by_default = jnp.where(is_filled, g, 0).sum(dtype=dtypes.accumulator(g.dtype))
    return FillGradients(
        jnp.where(positions == -1, 0, read(g, positions)), by_default.astype(g.dtype)
    )
