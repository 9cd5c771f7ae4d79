"""Products with a matrix that is spread by rows, in which no device holds a whole dense side.

Each dense side is cut into equal blocks, which pass round the ring of devices. A device's entries
lie in a run of rows that need not match those blocks. So it keeps a window on its own rows, which
it fills from the passing blocks or adds to them. Where a run is longer than a window, all devices
go round again.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jax.sharding import NamedSharding

from jaxops._src.base import dtypes, forward_mode, shares, sorting
from jaxops._src.base.chunks import on_cpu_if
from jaxops._src.base.indexing import add_at, read, read_clamped, set_at
from jaxops._src.base.varying import varying_like
from jaxops._src.sparse.layout import Shape
from jaxops._src.sparse.products import chunk_length

_BLOCKS_IN_WINDOW = 2
_CHUNKS_FOR_EACH_BLOCK = 4
"""On an accelerator, if the entries are spread evenly. The last chunk is partly wasted."""


class Spread(NamedTuple):
    """The static side of a matrix: its shape, and the mesh axis over which its rows lie."""

    shape: Shape
    rows: NamedSharding

    def block(self, axis: int) -> int:
        return max(-(-self.shape[axis] // shares.count_of(self.rows)), 1)

    def blocks_of(self, dense: jax.Array, axis: int) -> jax.Array:
        """`dense`, padded to a block of rows for each device."""
        missing = self.block(axis) * shares.count_of(self.rows) - len(dense)
        widths = [(0, missing), *[(0, 0)] * (dense.ndim - 1)]
        return shares.placed(self.rows, jnp.pad(dense, widths) if missing else dense)


def product(
    indices: jax.Array, values: jax.Array, dense: jax.Array, spread: Spread, *, transposed: bool
) -> jax.Array:
    """The matrix, or its transpose, times the first axis of `dense`."""
    blocks = spread.blocks_of(dense, 1 - transposed)
    operands = shares.placed(spread.rows, (indices, values))
    result = _product(*operands, blocks, spread=spread, transposed=transposed)
    length = spread.shape[transposed]
    return result if len(result) == length else shares.replicated(result)[:length]


def sampled_dots(indices: jax.Array, x: jax.Array, y: jax.Array, spread: Spread) -> jax.Array:
    """`x[i] @ y[j]` for each entry `(i, j)`, and 0 for padding."""
    blocks = spread.blocks_of(x, 0), spread.blocks_of(y, 1)
    return _dots(shares.placed(spread.rows, indices), *blocks, spread=spread)


class _Station:
    """One device of the ring, with its entries sorted by window and then by block of columns."""

    def __init__(self, indices: jax.Array, dense: jax.Array, spread: Spread) -> None:
        self.spread, self.axis, self.count = (
            spread,
            spread.rows.spec[0],
            shares.count_of(spread.rows),
        )
        self.indices, self.row_shape = indices, dense.shape[1:]
        self.dtype = dtypes.accumulator(dense.dtype)
        self.window = spread.block(0) * min(_BLOCKS_IN_WINDOW, self.count)
        rows, columns = indices.T
        is_stored, self.first_row = rows < spread.shape[0], rows.min()
        windows = jnp.where(is_stored, (rows - self.first_row) // self.window, -1)
        blocks = jnp.clip(columns // spread.block(1), 0, self.count - 1)
        pieces = -(-spread.shape[0] // self.window) * self.count
        piece = jnp.where(is_stored, windows * self.count + blocks, pieces)
        self.order = sorting.order_on_device([piece], [pieces])
        self.bounds = jnp.cumsum(add_at(jnp.zeros(pieces + 2, int), piece + 1, 1))
        self.rounds = lax.pmax(windows.max() + 1, self.axis)

    def zeros(self, *shape: int) -> jax.Array:
        return varying_like(jnp.zeros(shape, self.dtype), self.indices)

    def in_rounds(self, step: Callable[[jax.Array, jax.Array], jax.Array], start: Any) -> jax.Array:
        return lax.fori_loop(jnp.zeros_like(self.rounds), self.rounds, step, start)

    def collected(self, block: jax.Array, round: jax.Array) -> jax.Array:
        """This round's window on the array of which each device has a `block`."""

        def take(window: jax.Array, block: jax.Array, number: jax.Array) -> Any:
            places = jnp.arange(self.window) + self._start(round) - number * len(block)
            return window + read(block, places, 0).astype(self.dtype), block

        return self._around(take, self.zeros(self.window, *self.row_shape), block)[0]

    def delivered(self, window: jax.Array, block: jax.Array, round: jax.Array) -> jax.Array:
        """`block`, plus what all devices' windows hold of its rows."""

        def give(_: None, block: jax.Array, number: jax.Array) -> Any:
            places = jnp.arange(len(block)) + number * len(block) - self._start(round)
            return None, block + read(window, places, 0)

        return self._around(give, None, block)[1]

    def over_entries(self, step: Callable[..., Any], own: Any, block: Any, round: jax.Array) -> Any:
        """Calls `step(own, block, entries, rows, columns)` as each block of columns comes by.

        Rows count within the window, and columns within the block. All three are padded with -1.
        """

        def visit(length: int, own: Any, block: Any, number: jax.Array) -> Any:
            start, stop = (self.bounds[round * self.count + number + side] for side in range(2))

            def next_chunk(chunk: jax.Array, state: Any) -> Any:
                ranks = start + chunk * length + jnp.arange(length)
                entries = read_clamped(self.order, ranks)
                rows, columns = read_clamped(self.indices, entries).T
                places = entries, rows - self._start(round), columns - number * self.spread.block(1)
                return step(*state, *(jnp.where(ranks < stop, part, -1) for part in places))

            return lax.fori_loop(0 * start, -((start - stop) // length), next_chunk, (own, block))

        long = -(-len(self.indices) // (_CHUNKS_FOR_EACH_BLOCK * self.count))
        short = chunk_length(math.prod(self.row_shape))
        return on_cpu_if(
            long > short,
            cpu=lambda: self._around(functools.partial(visit, short), own, block),
            plain=lambda: self._around(functools.partial(visit, long), own, block),
        )

    def _start(self, round: jax.Array) -> jax.Array:
        return self.first_row + round * self.window

    def _around(self, step: Callable[..., Any], own: Any, block: jax.Array) -> Any:
        """Calls `step(own, block, number)` with each device's block, which then is home again."""
        neighbours = [(device, (device - 1) % self.count) for device in range(self.count)]

        def pass_on(turn: jax.Array, state: Any) -> Any:
            own, block = step(*state, (lax.axis_index(self.axis).astype(int) + turn) % self.count)
            return own, lax.ppermute(block, self.axis, neighbours)

        return lax.fori_loop(0, self.count, pass_on, (own, block))


def _own_product(
    indices: jax.Array, values: jax.Array, dense: jax.Array, spread: Spread, transposed: bool
) -> jax.Array:
    ring = _Station(indices, dense, spread)

    def terms(source: jax.Array, places: jax.Array, entries: jax.Array) -> jax.Array:
        weights = jnp.expand_dims(read_clamped(values, entries), range(1, dense.ndim))
        return read(source, places).astype(ring.dtype) * weights.astype(ring.dtype)

    def to_rows(window: jax.Array, block: jax.Array, *places: jax.Array) -> Any:
        entries, rows, columns = places
        return add_at(window, rows, terms(block, columns, entries)), block

    def to_columns(window: jax.Array, block: jax.Array, *places: jax.Array) -> Any:
        entries, rows, columns = places
        return window, add_at(block, columns, terms(window, rows, entries))

    def add_round(round: jax.Array, total: jax.Array) -> jax.Array:
        if transposed:
            return ring.over_entries(to_columns, ring.collected(dense, round), total, round)[1]
        window = ring.over_entries(to_rows, ring.zeros(ring.window, *ring.row_shape), dense, round)
        return ring.delivered(window[0], total, round)

    start = ring.zeros(spread.block(transposed), *ring.row_shape)
    return ring.in_rounds(add_round, start).astype(dense.dtype)


def _own_dots(indices: jax.Array, x: jax.Array, y: jax.Array, spread: Spread) -> jax.Array:
    ring = _Station(indices, x, spread)

    def add_round(round: jax.Array, dots: jax.Array) -> jax.Array:
        window = ring.collected(x, round)

        def write(dots: jax.Array, block: jax.Array, *places: jax.Array) -> Any:
            entries, rows, columns = places
            terms = read(window, rows) * read(block, columns).astype(ring.dtype)
            return set_at(dots, entries, terms.sum(range(1, x.ndim), ring.dtype)), block

        return ring.over_entries(write, dots, y, round)[0]

    return ring.in_rounds(add_round, ring.zeros(len(indices))).astype(x.dtype)


@functools.partial(jax.jit, static_argnums=(3, 4))
def _times_dense(
    indices: jax.Array, values: jax.Array, dense: jax.Array, spread: Spread, transposed: bool
) -> jax.Array:
    own = functools.partial(_own_product, spread=spread, transposed=transposed)
    return shares.mapped(spread.rows, lambda arrays: own(*arrays), (indices, values, dense))


def _product_backward(spread: Spread, transposed: bool, residuals: Any, g: jax.Array) -> Any:
    indices, values, dense = residuals
    by_values = _dots(indices, *((dense, g) if transposed else (g, dense)), spread=spread)
    return None, by_values, _product(indices, values, g, spread=spread, transposed=not transposed)


@functools.partial(jax.jit, static_argnums=3)
def _at_entries(indices: jax.Array, x: jax.Array, y: jax.Array, spread: Spread) -> jax.Array:
    own = functools.partial(_own_dots, spread=spread)
    return shares.mapped(spread.rows, lambda arrays: own(*arrays), (indices, x, y))


def _dots_backward(spread: Spread, residuals: Any, g: jax.Array) -> Any:
    indices, x, y = residuals
    by_x = _product(indices, g, y, spread=spread, transposed=False)
    return None, by_x, _product(indices, g, x, spread=spread, transposed=True)


_reverse_product = jax.custom_vjp(_times_dense, nondiff_argnums=(3, 4))
_reverse_product.defvjp(lambda *given: (_times_dense(*given), given[:3]), _product_backward)
_product = forward_mode.bilinear(_reverse_product, [1], [2])

_reverse_dots = jax.custom_vjp(_at_entries, nondiff_argnums=(3,))
_reverse_dots.defvjp(lambda *given: (_at_entries(*given), given[:3]), _dots_backward)
_dots = forward_mode.bilinear(_reverse_dots, [1], [2])
