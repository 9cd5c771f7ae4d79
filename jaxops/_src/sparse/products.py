"""The two kernels behind every product with a sparse matrix. Each is the other's gradient.

A matrix comes as `rows`, `columns` and `weights`, one element for each entry, in any order. An
entry whose row is out of range is dropped, and a column out of range reads zeros. On a CPU, neither
kernel holds an `entries x width` array.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jaxops._src.base import dtypes, forward_mode, symbolic
from jaxops._src.base.chunks import Chunk, fold_chunks, last_axis_sums, on_cpu_if
from jaxops._src.base.indexing import add_at, in_range, read, read_clamped
from jaxops._src.base.sizes import gradient_spoiled_if
from jaxops._src.base.varying import varying_like, varying_together

_CHUNK_ELEMENTS = 2**18
BLOCK_ENTRIES = 8
_LEAST_CHUNKS_FOR_BLOCKS = 16


def sparse_times_dense(
    rows: jax.Array,
    columns: jax.Array,
    weights: jax.Array,
    dense: jax.Array,
    num_rows: int,
    *,
    is_faulty: jax.Array,
    rows_ascend: bool,
) -> jax.Array:
    """Adds `weights[e] * dense[columns[e]]` into row `rows[e]` of the result, for each entry `e`.

    `rows_ascend` says whether the rows are likely to be in order. It changes only the speed.
    Where it `is_faulty`, the gradient by `dense` is NaN. The sums of 16-bit floats come as
    `float32`.
    """
    operands = varying_together(rows, columns, weights, dense, is_faulty)
    return _differentiable_product(*operands, num_rows=num_rows, rows_ascend=rows_ascend)


def sparse_times_vector(
    rows: jax.Array,
    columns: jax.Array,
    weights: jax.Array,
    vector: jax.Array,
    num_rows: int,
    *,
    is_faulty: jax.Array,
) -> jax.Array:
    """`sparse_times_dense` for a vector. It needs no custom rule."""
    dtype = dtypes.accumulator(vector.dtype)
    vector = gradient_spoiled_if(is_faulty, vector.astype(dtype))
    terms = weights.astype(dtype) * read(vector, columns, 0)
    return add_at(jnp.zeros(num_rows, dtype), rows, terms)


def sampled_dots(
    rows: jax.Array, columns: jax.Array, x: jax.Array, y: jax.Array, *, rows_ascend: bool
) -> jax.Array:
    """`x[rows[e]] @ y[columns[e]]` for each entry `e`. 16-bit floats come as `float32`."""
    return _differentiable_dots(*varying_together(rows, columns, x, y), rows_ascend=rows_ascend)


def reads_outside(columns: jax.Array, num_columns: int, rows: jax.Array, num_rows: int) -> Any:
    """Which entries read out of range, and are not dropped."""
    return ~in_range(columns, num_columns) & in_range(rows, num_rows)


def _product(
    rows: jax.Array,
    columns: jax.Array,
    weights: jax.Array,
    dense: jax.Array,
    num_rows: int,
    rows_ascend: bool,
    is_nan: Any = False,
) -> jax.Array:
    dtype = dtypes.accumulator(dense.dtype)
    entries, length = symbolic.known(rows.shape[0]), chunk_length(dense.shape[1])

    def zeros() -> jax.Array:
        origin = jnp.where(is_nan, dtypes.missing_value(dtype), 0).astype(dtype)
        return varying_like(jnp.full((num_rows, dense.shape[1]), origin), rows, weights, dense)

    def terms(columns: jax.Array, weights: jax.Array) -> jax.Array:
        return read(dense, columns, 0).astype(dtype) * weights.astype(dtype)[:, None]

    def add_entries(total: jax.Array, chunk: Chunk) -> jax.Array:
        targets = jnp.where(chunk.is_new(), chunk.of(rows), -1)
        return add_at(total, targets, terms(chunk.of(columns), chunk.of(weights)))

    def by_entries() -> jax.Array:
        return fold_chunks(add_entries, zeros(), total=entries, length=length)

    def in_chunks() -> jax.Array:
        has_long_rows = 0 < symbolic.known(num_rows) <= entries // BLOCK_ENTRIES and dense.size > 0
        if not (rows_ascend and has_long_rows and entries >= _LEAST_CHUNKS_FOR_BLOCKS * length):
            return by_entries()
        total = _add_by_blocks(zeros(), rows, columns, weights, dense)
        is_valid = (rows[0] >= 0) & (rows[:-1] <= rows[1:]).all() & ~jnp.isnan(total.sum(0)).any()
        return lax.cond(is_valid, lambda: total, by_entries)

    return on_cpu_if(
        entries > length,
        cpu=in_chunks,
        plain=lambda: add_at(zeros(), rows, terms(columns, weights)),
    )


def _add_by_blocks(
    total: jax.Array, rows: jax.Array, columns: jax.Array, weights: jax.Array, dense: jax.Array
) -> jax.Array:
    """Sums blocks of a row's entries before it scatters: gathers use every core, a scatter one.

    The result is right if the rows ascend and it holds no NaN. A block's unused slots get weight 0,
    which is much faster than a mask, but turns an infinity in `dense` into NaN.
    """
    block_rows, starts, stops = row_blocks(rows, len(total))

    def add_blocks(total: jax.Array, chunk: Chunk) -> jax.Array:
        members = chunk.of(starts)[None] + jnp.arange(BLOCK_ENTRIES)[:, None]
        sources, factors = read_clamped(columns, members), read_clamped(weights, members)
        counts = in_range(sources, dense.shape[0]) | jnp.isnan(factors)
        used = (members < chunk.of(stops)[None]) & counts
        sources, factors = lax.optimization_barrier(
            (jnp.where(used, sources, 0), jnp.where(used, factors, 0).astype(total.dtype))
        )
        terms = (
            read_clamped(dense, source).astype(total.dtype) * factor[:, None]
            for source, factor in zip(sources, factors, strict=True)
        )
        targets = jnp.where(chunk.is_new(), chunk.of(block_rows), -1)
        return add_at(total, targets, functools.reduce(jnp.add, terms))

    return fold_chunks(add_blocks, total, total=len(starts), length=chunk_length(dense.shape[1]))


def row_blocks(rows: jax.Array, num_rows: int) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Cuts ascending rows into blocks. Gives each one's row, first entry, and its row's end."""
    bounds = jnp.searchsorted(rows, jnp.arange(num_rows + 1, dtype=rows.dtype)).astype(int)
    blocks_in_row = -(-jnp.diff(bounds) // BLOCK_ENTRIES)
    blocks_so_far = jnp.cumsum(blocks_in_row)
    most_blocks = len(rows) // BLOCK_ENTRIES + num_rows
    block_rows = jnp.cumsum(add_at(jnp.zeros(most_blocks, int), blocks_so_far, 1))
    origins = bounds[:-1] - (blocks_so_far - blocks_in_row) * BLOCK_ENTRIES
    starts = read(origins, block_rows, 0) + jnp.arange(most_blocks) * BLOCK_ENTRIES
    return block_rows, starts, read(bounds[1:], block_rows, 0)


def _sampled_dots(rows: jax.Array, columns: jax.Array, x: jax.Array, y: jax.Array) -> jax.Array:
    dtype = dtypes.accumulator(x.dtype)

    def terms(rows: jax.Array, columns: jax.Array) -> jax.Array:
        return read(x, rows, 0).astype(dtype) * read(y, columns, 0).astype(dtype)

    return sums_by_entry(terms, x, rows, columns)


def sums_by_entry(terms: Callable[..., jax.Array], like: jax.Array, *vectors: Any) -> jax.Array:
    """`terms(*vectors).sum(1)`, where each entry has a row of terms like those of `like`."""
    dtype, length = dtypes.accumulator(like.dtype), chunk_length(like.shape[1])
    count = symbolic.known(vectors[0].shape[0])

    def write_sums(sums: jax.Array, chunk: Chunk) -> jax.Array:
        part = last_axis_sums(terms(*map(chunk.of, vectors)))
        return lax.dynamic_update_slice(sums, part, [chunk.start], allow_negative_indices=False)

    def in_chunks() -> jax.Array:
        zeros = varying_like(jnp.zeros(count, dtype), like, *vectors)
        return fold_chunks(write_sums, zeros, total=count, length=length)

    return on_cpu_if(count > length, cpu=in_chunks, plain=lambda: terms(*vectors).sum(1, dtype))


def chunk_length(width: int) -> int:
    """How many entries a CPU takes at a time."""
    return max(_CHUNK_ELEMENTS // max(symbolic.known(width), 8), 8)


@functools.partial(jax.jit, static_argnums=(5, 6))
def _times_dense(*operands: Any) -> jax.Array:
    rows, columns, weights, dense, _, num_rows, rows_ascend = operands
    return _product(rows, columns, weights, dense, num_rows, rows_ascend)


def _product_forward(*operands: Any) -> tuple[jax.Array, tuple[jax.Array, ...]]:
    return _times_dense(*operands), operands[:5]


def _product_backward(_: int, rows_ascend: bool, residuals: Any, g: jax.Array) -> tuple[Any, ...]:
    rows, columns, weights, dense, is_faulty = residuals
    by_dense = _product(columns, rows, weights, g, dense.shape[0], not rows_ascend, is_faulty)
    by_weights = _sampled_dots(rows, columns, g, dense)
    return None, None, by_weights.astype(weights.dtype), by_dense.astype(dense.dtype), None


_reverse_product = jax.custom_vjp(_times_dense, nondiff_argnums=(5, 6))
_reverse_product.defvjp(_product_forward, _product_backward)
_differentiable_product = forward_mode.bilinear(_reverse_product, [2], [3])


@functools.partial(jax.jit, static_argnums=4)
def _dots(rows: jax.Array, columns: jax.Array, x: jax.Array, y: jax.Array, _: bool) -> jax.Array:
    return _sampled_dots(rows, columns, x, y)


def _dots_forward(*operands: Any) -> tuple[jax.Array, tuple[jax.Array, ...]]:
    return _dots(*operands), operands[:4]


def _dots_backward(rows_ascend: bool, residuals: Any, g: jax.Array) -> tuple[Any, ...]:
    rows, columns, x, y = residuals
    by_x = _product(rows, columns, g, y, x.shape[0], rows_ascend)
    by_y = _product(columns, rows, g, x, y.shape[0], False)
    return None, None, by_x.astype(x.dtype), by_y.astype(y.dtype)


_reverse_dots = jax.custom_vjp(_dots, nondiff_argnums=(4,))
_reverse_dots.defvjp(_dots_forward, _dots_backward)
_differentiable_dots = forward_mode.bilinear(_reverse_dots, [2], [3])
