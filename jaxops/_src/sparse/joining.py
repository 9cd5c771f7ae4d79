"""Pairs the entries of two lists whose keys are equal: the step behind `take` and sparse products.

Concrete keys are paired in NumPy, and give exactly the pairs that there are. Traced ones give a
fixed number, with padding at the end.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._src.base import dtypes, symbolic
from jaxops._src.base.declaration import kernel
from jaxops._src.base.indexing import add_at, read, read_clamped
from jaxops._src.base.running import running
from jaxops._src.base.tracing import array_module, is_traced, on_host
from jaxops._src.base.varying import varying_like

_MOST_WITHOUT_SIZE = 2**22


class Pairs(NamedTuple):
    """Each pair's place among the needles and in the haystack, or -1, and the number of pairs.

    They are in the order of the needles, and then of the haystack.
    """

    needles: Any
    matches: Any
    count: Any


def joined(haystack: Any, needles: Any, is_wanted: Any, room: Callable[[], int]) -> Pairs:
    """Each wanted row of `needles`, with each equal row of the sorted `haystack`.

    `room()` is the length of the result if anything is traced.
    """
    if is_traced(haystack, needles, is_wanted):
        return _on_device(haystack, needles, is_wanted, room=room())
    starts, stops = _bounds_on_host(on_host(haystack), on_host(needles))
    counts = np.where(is_wanted, stops - starts, 0)
    if (total := int(counts.sum())) > np.iinfo(dtypes.index_dtype()).max:
        raise ValueError(f"it would take {total} entries; 64-bit sizes need jax_enable_x64")
    matches = np.repeat(starts - np.cumsum(counts) + counts, counts)
    matches += np.arange(total)
    return Pairs(np.repeat(np.arange(len(counts)), counts), matches, total)


def room_for(size: int | None, worst_case: int, capacity: int, function: str) -> int:
    """`size`, or else the worst case, unless that is large and beyond the operands' `capacity`."""
    if size is not None:
        return size
    if symbolic.exceeds(worst_case, _MOST_WITHOUT_SIZE) and symbolic.exceeds(worst_case, capacity):
        raise ValueError(
            f"with traced indices it could take up to {worst_case} entries; "
            f"call {function} with size="
        )
    return worst_case


def longest_run(keys: Any, most: int) -> int:
    """The most equal rows among the sorted `keys`, which is at `most` if they are traced."""
    if is_traced(keys):
        return jax.core.min_dim(keys.shape[0], most)
    keys = np.asarray(keys)
    changes = np.flatnonzero((keys[1:] != keys[:-1]).any(1))
    return min(int(np.diff(changes, prepend=-1, append=len(keys) - 1).max()), most)


def picked(values: Any, places: Any) -> Any:
    """The rows of an array or of `ops.wide` ids at `places`, with zeros for a -1."""

    def of_part(part: Any) -> Any:
        if is_traced(part, places):
            return _picked(part, places)
        return np.asarray(part).take(places, axis=0)

    return jax.tree.map(of_part, values)


@kernel
def _picked(values: jax.Array, places: jax.Array) -> jax.Array:
    return read(values, places, 0)


def _bounds_on_host(haystack: np.ndarray, needles: np.ndarray) -> list[np.ndarray]:
    """For each needle, how many rows of the haystack lie before it, and before or at it."""
    if haystack.shape[1] > 1:
        bounds = [np.zeros(len(needles), np.int64)] * 2
        for bit in reversed(range(len(haystack).bit_length())):
            bounds = [_further(haystack, needles, side, bounds[side], 1 << bit) for side in (0, 1)]
        return bounds
    keys, wanted = haystack[:, 0], needles[:, 0]
    count = int(wanted.max(initial=0)) + 1
    if count < len(wanted):  # A search in order stays in the cache.
        table = np.searchsorted(keys, np.arange(count + 1, dtype=keys.dtype))
        return [table.take(wanted), table[1:].take(wanted)]
    return [np.searchsorted(keys, wanted, side) for side in ("left", "right")]


def _further(haystack: Any, needles: Any, side: Any, passed: Any, stride: Any) -> Any:
    """A step of a binary search. With `side` 1, a needle goes past the rows that equal it."""
    xp, length = array_module(haystack, needles), haystack.shape[0]
    further = xp.minimum(passed, length - stride) + stride
    rows = haystack[further - 1] if xp is np else read_clamped(haystack, further - 1)
    passes = xp.full(passed.shape, side == 1)
    for row, needle in zip(rows.T[::-1], needles.T[::-1], strict=True):
        passes = xp.where(row == needle, passes, row < needle)
    return xp.where(passes, further, passed)


@kernel
def _on_device(
    haystack: jax.Array, needles: jax.Array, is_wanted: jax.Array, *, room: int
) -> Pairs:
    if 0 in (haystack.shape[0], needles.shape[0]):
        return Pairs(jnp.full(room, -1, int), jnp.full(room, -1, int), jnp.zeros((), int))

    def bounds(side: jax.Array) -> jax.Array:
        strides = 1 << jnp.arange((symbolic.known(haystack.shape[0]) or 2**31 - 1).bit_length())
        start = varying_like(jnp.zeros(needles.shape[0], int), haystack, needles)

        def step(passed: jax.Array, stride: jax.Array) -> tuple[jax.Array, None]:
            return _further(haystack, needles, side, passed, stride), None

        return lax.scan(step, start, strides, reverse=True)[0]

    starts, stops = jax.vmap(bounds)(jnp.arange(2))
    counts = jnp.where(is_wanted, stops - starts, 0)
    ends, most = running(counts), np.iinfo(counts.dtype).max
    count = jnp.where((ends < 0).any(), most, ends[-1])
    slots = jnp.arange(room)
    owners = jnp.where(slots < count, running(add_at(jnp.zeros(room, int), ends, 1)), -1)
    matches = read_clamped(stops - ends, owners) + slots
    return Pairs(owners, jnp.where(slots < count, matches, -1), count)
