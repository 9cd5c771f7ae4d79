"""The kernels of `TensorList`, written so that a loop changes its buffers in place.

A list has `elements`, one slot for each, and their `lengths` along the first axis. A slot that was
never set, or lies beyond the list's size, has zeros and the length -1. Lengths have kernels of
their own, so that they stay concrete where only the values are traced.
"""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jaxops._src.base import dtypes, ieee, sizes
from jaxops._src.base.declaration import kernel
from jaxops._src.base.indexing import add_at, in_range, read, set_at, without_overwritten
from jaxops._src.base.varying import varying_like, varying_together


@kernel
def claimed(
    lengths: jax.Array,
    size: jax.Array,
    indices: jax.Array,
    new: jax.Array,
    count: Any,
    *,
    writes: str,
) -> tuple[jax.Array, jax.Array, jax.Array, jax.Array, jax.Array]:
    """The lengths and size after a write, its slots, which indices allow it, and whether all do.

    After the first `count` indices comes padding, of -1.
    """
    is_padding = jnp.arange(indices.size) >= count
    last = indices if indices.size in (0, 1) else without_overwritten((indices,))[0]
    allows = jnp.ones(indices.size, bool)
    if writes != "replace":
        held = _read_first(lengths, indices, -1)[0]
        allows = (held < 0) & (last == indices) if writes == "once" else (held < 0) | (held == new)
    allows |= is_padding
    succeeds = (allows & (is_padding | in_range(indices, len(lengths)))).all()
    slots = jnp.where(succeeds, indices if writes == "add" else last, -1)
    size = jnp.maximum(size, slots.max(initial=-1) + 1)
    return set_at(lengths, slots, new), size, slots, allows, succeeds


@kernel
def written(elements: jax.Array, slots: jax.Array, values: jax.Array, *, writes: str) -> jax.Array:
    """`elements` with `values` in `slots`, and with longer slots if the values need them."""
    elements, values = _alike(elements, values)
    if writes == "add":
        return add_at(elements, slots, values)
    replaced = _set_distinct(elements, slots, values)
    if writes == "replace" or values.dtype not in dtypes.INEXACT.dtypes:
        return replaced
    # To fill an empty slot is to add to it, whose backward pass leaves the cotangent as it is.
    return ieee.differentiated_as(add_at(elements, slots, values), replaced)


@kernel
def gathered(
    elements: jax.Array, size: jax.Array, indices: jax.Array, *, shape: tuple[int, ...]
) -> jax.Array:
    is_held = in_range(indices, size)
    values = fitted(_read_first(elements, indices, 0)[0], shape)
    return _or_missing(is_held, values)


@kernel
def popped(buffer: jax.Array, size: jax.Array, *, empty: int) -> tuple[jax.Array, jax.Array]:
    """`buffer` with its last slot in use made `empty`, and a batch of the one value that it had."""
    values, slots = _read_first(buffer, size[None] - 1, None)
    return _set_distinct(buffer, slots, jnp.full_like(values, empty)), values


@kernel
def cut(buffer: jax.Array, size: jax.Array, *, empty: int) -> jax.Array:
    stays = jnp.expand_dims(jnp.arange(len(buffer)) < size, range(1, buffer.ndim))
    return jnp.where(stays, buffer, buffer.dtype.type(empty))


@kernel
def joined(first: jax.Array, count: jax.Array, second: jax.Array) -> jax.Array:
    """The first `count` slots of `first`, all of `second`, and then the rest of `first`."""
    places = jnp.arange(len(first) + len(second))
    sources = jnp.where(
        places < count + len(second), places - count + len(first), places - len(second)
    )
    both = jnp.concatenate(_alike(first, second))
    return read(both, jnp.where(places < count, places, sources))


@kernel
def lengths_in_use(
    lengths: jax.Array, size: jax.Array, given: jax.Array, declared: jax.Array
) -> jax.Array:
    """An unset element is as long as `given`, or as all the others, or as `declared`, or -1."""
    longest, places = lengths.max(initial=-1), jnp.arange(len(lengths))
    is_common = (longest >= 0) & ((lengths < 0) | (lengths == longest)).all()
    unset = jnp.where(
        places < len(given), read(given, places), jnp.where(is_common, longest, declared)
    )
    return jnp.where(places < size, jnp.where(lengths < 0, unset, lengths), 0)


@kernel
def concatenated(
    elements: jax.Array, lengths: jax.Array, *, count: int
) -> tuple[jax.Array, jax.Array]:
    """The elements' first `count` rows, and how many there are."""
    is_unknown, lengths = (lengths < 0).any(), jnp.maximum(lengths, 0)
    starts, rows = jnp.append(0, jnp.cumsum(lengths)), jnp.arange(count)
    slots = jnp.searchsorted(starts, rows, "right").astype(int) - 1
    values = read(elements, (slots, rows - starts[slots]), 0)
    return sizes.spoiled_if(is_unknown | (starts[-1] > count), values), starts[-1]


@kernel
def parted(tensor: jax.Array, lengths: jax.Array, *, longest: int) -> jax.Array:
    """Consecutive parts of `tensor`, each padded to `longest` rows."""
    rows, starts = jnp.arange(longest)[None], (jnp.cumsum(lengths) - lengths)[:, None]
    return read(tensor, jnp.where(rows < lengths[:, None], starts + rows, -1), 0)


def fitted(slots: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    """`slots`, each cut or padded to `shape`. Slots of another rank have nothing in them yet."""
    if slots.shape[1:] == shape:
        return slots
    if slots.ndim != 1 + len(shape):
        return jnp.zeros((slots.shape[0], *shape), slots.dtype)
    padding = [(0, new - old, 0) for new, old in zip(shape, slots.shape[1:], strict=True)]
    return lax.pad(slots, jnp.zeros_like(slots, shape=()), [(0, 0, 0), *padding])


def _alike(first: jax.Array, second: jax.Array) -> tuple[jax.Array, jax.Array]:
    room = max(first.shape[1:], second.shape[1:])
    return fitted(first, room), fitted(second, room)


def _or_missing(is_held: jax.Array, values: jax.Array) -> jax.Array:
    missing = values.dtype.type(dtypes.missing_value(values.dtype))
    return jnp.where(jnp.expand_dims(is_held, range(1, values.ndim)), values, missing)


def _set_distinct(buffer: jax.Array, slots: jax.Array, values: jax.Array) -> jax.Array:
    """`set_at`, without the pass over the buffer that its derivative spends on finding repeats."""
    slots = jnp.where(slots < 0, -1 - jnp.arange(slots.shape[0]), slots)
    return set_at(buffer, slots, values, unique=True)


def _read_first(
    buffer: jax.Array, indices: jax.Array, fill: int | None
) -> tuple[jax.Array, jax.Array]:
    """`read`, and the indices again: whatever depends on either happens after the read.

    XLA otherwise fuses a read into its users, which may run after the next write, and so copies
    the buffer at each step of a loop. It does not fuse across a conditional.
    """
    buffer, indices = varying_together(buffer, indices)
    plain = read(buffer, indices, fill)
    if indices.size != 1:
        return plain, indices
    values, indices = lax.cond(
        indices[0] >= 0,
        lambda buffer, indices: (read(buffer, indices, fill), indices),
        lambda buffer, indices: (
            varying_like(read(buffer[:0], indices, fill), buffer),
            -jnp.ones_like(indices),
        ),
        buffer,
        indices,
    )
    return ieee.differentiated_as(plain, values), indices
