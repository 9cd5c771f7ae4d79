"""Gathers the components of elements by key, and lets the complete ones out in batches."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._src.base import dtypes, pytrees, raw, sizes, static, symbolic
from jaxops._src.base.checks import require
from jaxops._src.base.declaration import kernel, op, outputs
from jaxops._src.base.indexing import read, set_at
from jaxops._src.base.running import true_positions
from jaxops._src.base.tracing import evaluated_if_concrete, on_host
from jaxops._src.state import components, container
from jaxops._src.state.ordinals import key_buffer, ordinals


@pytrees.pytree
@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Barrier(container.Fallible):
    """Elements that wait, each under a key, for all their components: what `barrier` makes.

    Attributes:
        is_closed: Whether it refuses new keys.
        failed: Whether a traced op was refused. Such an op leaves the contents as they were, and
            gives NaN, or 0 for integers.
    """

    buffers: list[Any]
    keys: Any
    is_present: jax.Array
    # The number of the batch that brought each key, and the key's place in that batch.
    indices: jax.Array
    places: jax.Array
    next_index: jax.Array
    is_closed: jax.Array
    is_cancelled: jax.Array
    failed: jax.Array
    capacity: int = dataclasses.field(metadata=pytrees.STATIC)

    @property
    def ready_size(self) -> jax.Array:
        """How many complete elements it holds."""
        return container.count(on_host(self.is_present).all(-1))

    @property
    def incomplete_size(self) -> jax.Array:
        """How many elements still wait for a component."""
        return container.count(_is_incomplete(on_host(self.is_present)))

    def __repr__(self) -> str:
        return container.described(self, "ready_size", "incomplete_size")


@outputs
class TakenFromBarrier(NamedTuple):
    """The barrier without some elements, when each came, their keys, and their components."""

    handle: Barrier
    indices: jax.Array
    keys: Any
    values: Any


@op(
    "Barrier",
    kind="container",
    shapes=raw.keyword("shapes", []),
    capacity=raw.keyword("capacity", -1),
    key_type=raw.fixed(bytes),
    inert=("container", "shared_name"),
)
def barrier(
    component_types: Sequence[Any],
    shapes: Sequence[Sequence[int]],
    *,
    capacity: int,
    key_type: Any = bytes,
) -> Barrier:
    """An empty barrier, which joins components that come apart by their keys.

    Args:
        component_types: The type of each component, as for `fifo_queue`.
        shapes: The shape of each component.
        capacity: How many elements it can hold at once, complete or not. Each op sorts as many.
        key_type: `bytes`, outside `jit`; or under it too, an integer type or `ops.Wide`.

    >>> handle = ops.barrier([jnp.int32, jnp.float32], [(), ()], capacity=8)
    >>> handle = ops.barrier_insert_many(handle, ["a", "b"], [1, 2], 0)
    >>> handle = ops.barrier_insert_many(handle, ["b"], [0.5], 1)
    >>> ops.barrier_take_many(handle, 1)[2:]
    (array([b'b'], dtype=object), [Array([2], dtype=int32), Array([0.5], dtype=float32)])
    """
    capacity = components.capacity_of(capacity)
    buffers = components.declared(component_types, shapes, capacity)
    return Barrier(
        buffers=buffers,
        keys=key_buffer(key_type, capacity),
        is_present=jnp.zeros((capacity, len(buffers)), bool),
        indices=jnp.zeros(capacity, int),
        places=jnp.zeros(capacity, int),
        next_index=jnp.full((), np.iinfo(dtypes.index_dtype()).min, int),
        is_closed=jnp.zeros((), bool),
        is_cancelled=jnp.zeros((), bool),
        failed=jnp.zeros((), bool),
        capacity=capacity,
    )


@op("BarrierInsertMany", kind="container")
def barrier_insert_many(handle: Barrier, keys: Any, values: Any, component_index: int) -> Barrier:
    """Gives one component to the element of each key: to all of them, or to none.

    A key that has no incomplete element starts a new one, unless the barrier is closed.

    >>> handle = ops.barrier([jnp.int32, jnp.float32], [(), ()], capacity=8)
    >>> handle = ops.barrier_insert_many(handle, ["a", "b"], [1, 2], 0)
    >>> handle = ops.barrier_insert_many(handle, ["b"], [0.5], 1)
    >>> int(handle.ready_size), int(handle.incomplete_size)
    (1, 1)
    """
    bare = _bare(handle)
    index = static.integer(component_index, "component_index", 0, len(handle.buffers) - 1)
    keys, shape = components.element(handle.keys, keys, "keys", is_batch=True)
    values, given = components.element(handle.buffers[index], values, "values", is_batch=True)
    if given != shape:
        raise ValueError(f"expected a value for each of {shape[0]} keys, got {given[0]}")
    (keys, values), _ = components.rounded_up((keys, values), bare)
    words, places = ordinals(handle.keys, keys), symbolic.arange(keys.shape[0])
    joined, rows, is_new, clashes = evaluated_if_concrete(
        _inserted, bare, *words, places < shape[0], index=index
    )
    message = f"keys[{{}}] is repeated, or already has a value for component {index}"
    require(lambda _, clashes: ~clashes, message, places, clashes)
    message = "the barrier is closed, and keys[{}] is new"
    require(lambda _, new, closed: ~(new & closed), message, places, is_new, handle.is_closed)
    message = f"no room for {{}} more keys: it holds {{}} of {handle.capacity}"
    counts = on_host(is_new).sum(), on_host(handle.is_present).any(1).sum()
    require(lambda new, held: new + held <= handle.capacity, message, *counts)
    keys, part = components.written((handle.keys, handle.buffers[index]), rows, (keys, values))
    buffers = components.merged(handle.buffers, [index], [part])
    return container.replaced(joined, keys=keys, buffers=buffers)


@op(
    "BarrierTakeMany",
    kind="container",
    handle=components.with_types("handle"),
    padded=raw.fixed(False),
    inert=("timeout_ms", "wait_for_incomplete"),
)
def barrier_take_many(
    handle: Barrier, num_elements: int, *, allow_small_batch: bool = False, padded: bool = False
) -> TakenFromBarrier:
    """Removes the complete elements whose keys came first.

    Args:
        handle: The barrier.
        num_elements: How many to take.
        allow_small_batch: Whether a closed barrier may give fewer. Under a trace it needs `padded`.
        padded: Whether each output has `num_elements` rows, and `values` is `Padded(value, count)`.

    Returns:
        Among the outputs, `indices`: for each element the number of the insertion that brought its
        key. Those that bring new keys are counted, from the least integer up.
    """
    bare, n = _bare(handle), static.integer(num_elements, "num_elements", 0)
    up_to = static.flag(allow_small_batch, "allow_small_batch")
    padded = static.flag(padded, "padded")
    rest, rows, succeeds = evaluated_if_concrete(_removed, bare, n=n, up_to=up_to)
    message = f"cannot take {n}: it holds {{}} complete elements"
    message += ", and gives a last smaller batch only once it is closed" * up_to
    require(lambda _, succeeds: succeeds, message, handle.ready_size, succeeds)
    stores = handle.indices, handle.keys, handle.buffers
    if up_to or padded:
        stores, taken = components.taken_up_to(stores, rows, succeeds, padded=padded)
    else:
        stores, taken = components.taken(stores, rows, succeeds)
    if padded:
        taken = *taken.value[:2], sizes.Padded(taken.value[2], taken.count)
    rest = container.replaced(rest, indices=stores[0], keys=stores[1], buffers=stores[2])
    return TakenFromBarrier(rest, *taken)


@op("BarrierClose", kind="container")
def barrier_close(handle: Barrier, *, cancel_pending_enqueues: bool = False) -> Barrier:
    """Makes a barrier refuse new keys. `cancel_pending_enqueues` drops its incomplete elements.

    It can be closed a second time only to cancel.
    """
    cancel = static.flag(cancel_pending_enqueues, "cancel_pending_enqueues")
    closed, succeeds = evaluated_if_concrete(_closed, _bare(handle), cancel=cancel)
    require(lambda succeeds: succeeds, "the barrier is closed already", succeeds)
    return container.replaced(closed, keys=handle.keys, buffers=handle.buffers)


@op("BarrierReadySize", kind="container")
def barrier_ready_size(handle: Barrier) -> jax.Array:
    """How many complete elements a barrier holds."""
    return container.operand(handle, "handle", Barrier).ready_size


@op("BarrierIncompleteSize", kind="container")
def barrier_incomplete_size(handle: Barrier) -> jax.Array:
    """How many elements of a barrier still wait for a component.

    >>> handle = ops.barrier([jnp.int32, jnp.float32], [(), ()], capacity=8)
    >>> int(ops.barrier_incomplete_size(ops.barrier_insert_many(handle, ["a", "b"], [1, 2], 0)))
    2
    """
    return container.operand(handle, "handle", Barrier).incomplete_size


def _bare(handle: Any) -> Barrier:
    return container.without(container.operand(handle, "handle", Barrier), "buffers", "keys")


def _is_incomplete(is_present: Any) -> Any:
    return is_present.any(-1) & ~is_present.all(-1)


def _earlier_equals(held: jax.Array, counts: jax.Array, keys: jax.Array) -> jax.Array:
    """For each of `keys`, the last place before it that has it, among `held` and then `keys`.

    Those of `held` take part where `counts`. The place is -1 if there is none.
    """
    words = jnp.concatenate([held, keys])
    places = jnp.arange(words.shape[0])
    places = jnp.where(jnp.append(counts, jnp.ones(keys.shape[0], bool)), places, -1)
    high, low, places = lax.sort((*words.T, places), num_keys=3, is_stable=False)
    earlier = jnp.where((high[1:] == high[:-1]) & (low[1:] == low[:-1]), places[:-1], -1)
    return set_at(jnp.full(keys.shape[0], -1, int), places[1:] - len(held), earlier)


@kernel
def _inserted(
    handle: Barrier, held: jax.Array, keys: jax.Array, is_given: jax.Array, *, index: int
) -> tuple[Any, ...]:
    is_present = handle.is_present
    rows = jnp.full(keys.shape[0], -1, int)
    if is_present.shape[1] > 1:  # A lone component completes its element, so that none ever waits.
        rows = _earlier_equals(held, _is_incomplete(is_present), keys)
    is_new = is_given & (rows < 0)
    clashes = is_given & ~is_new & read(is_present[:, index], rows, True)
    free = true_positions(~is_present.any(1), keys.shape[0])
    rows = jnp.where(is_new, read(free, jnp.cumsum(is_new, dtype=int) - 1), rows)
    succeeds = ~(clashes | (is_new & ((rows < 0) | handle.is_closed))).any()
    rows = jnp.where(succeeds & is_given, rows, -1)
    new_rows = jnp.where(is_new, rows, -1)
    joined = container.changed(
        handle,
        succeeds,
        is_present=set_at(is_present, (rows, index), True),
        indices=set_at(handle.indices, new_rows, handle.next_index),
        places=set_at(handle.places, new_rows, jnp.arange(keys.shape[0])),
        next_index=handle.next_index + (new_rows >= 0).any().astype(int),
    )
    return joined, rows, is_new, clashes


@kernel
def _removed(handle: Barrier, *, n: int, up_to: bool) -> tuple[Barrier, jax.Array, jax.Array]:
    is_ready = handle.is_present.all(1)
    ready = is_ready.sum(dtype=int)
    succeeds = ready >= jnp.where(handle.is_closed & up_to, min(n, 1), n)
    columns = ~is_ready, handle.indices, handle.places, jnp.arange(handle.capacity)
    rows = sizes.resized(lax.sort(columns, num_keys=3)[-1], n, -1)
    rows = jnp.where(succeeds & (jnp.arange(n) < ready), rows, -1)
    is_present = set_at(handle.is_present, rows, False)
    return container.changed(handle, succeeds, is_present=is_present), rows, succeeds


@kernel
def _closed(handle: Barrier, *, cancel: bool) -> tuple[Barrier, jax.Array]:
    succeeds = ~(handle.is_cancelled if cancel else handle.is_closed)
    stays = handle.is_present.all(1, keepdims=True) | (not cancel)
    closed = container.changed_if(
        handle, succeeds, is_present=handle.is_present & stays, is_closed=True, is_cancelled=cancel
    )
    return closed, succeeds
