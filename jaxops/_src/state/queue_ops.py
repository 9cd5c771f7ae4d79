"""TensorFlow's queue ops, in which an element is a list of components."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from jaxops._src.base import raw, static
from jaxops._src.base.declaration import op
from jaxops._src.base.tracing import as_jax, on_host
from jaxops._src.state import components as store, container
from jaxops._src.state.queue import Dequeued, Queue, empty_queue, put

_NAMES = ("container", "shared_name")
_CAPACITY = raw.keyword("capacity", -1)
_SHAPES = raw.keyword("shapes", [])
_DEQUEUE: dict[str, Any] = {"handle": store.with_types("handle"), "inert": ("timeout_ms",)}


@op("FIFOQueueV2", kind="container", shapes=_SHAPES, capacity=_CAPACITY, inert=_NAMES)
def fifo_queue(
    component_types: Sequence[Any], shapes: Sequence[Sequence[int]], *, capacity: int
) -> Queue:
    """An empty queue whose elements come out in the order in which they went in.

    Args:
        component_types: The type of each component: NumPy's, `bytes`, or `ops.Wide` for all 64 bits
            of an integer.
        shapes: The shape of each component.
        capacity: How many elements it can hold at once.

    >>> queue = ops.io.fifo_queue([jnp.int32, bytes], [(), ()], capacity=4)
    >>> queue = ops.io.queue_enqueue_many(queue, [[7, 8, 9], ["a", "b", "c"]])
    >>> queue, (numbers, words) = ops.io.queue_dequeue_many(queue, 2)
    >>> numbers, words, queue
    (Array([7, 8], dtype=int32), array([b'a', b'b'], dtype=object), Queue(order=fifo, size=1, ...))
    """
    capacity = store.capacity_of(capacity)
    return empty_queue(store.declared(component_types, shapes, capacity), capacity)


@op(
    "PaddingFIFOQueueV2",
    kind="container",
    shapes=_SHAPES,
    capacity=_CAPACITY,
    max_shapes=raw.fixed(None),
    inert=_NAMES,
)
def padding_fifo_queue(
    component_types: Sequence[Any],
    shapes: Sequence[Sequence[int | None]],
    *,
    capacity: int,
    max_shapes: Sequence[Sequence[int]] | None = None,
) -> Queue:
    """A `fifo_queue` in whose `shapes` a size of `None` or -1 may differ between elements.

    A batch comes out padded with zeros to its largest element, or under a trace to the largest
    that the queue has room for. That room grows as needed, unless `max_shapes` fixes it, as a
    `scan` carry needs.

    >>> queue = ops.io.padding_fifo_queue([jnp.int32], [(None,)], capacity=4)
    >>> queue = queue.enqueue([[1]]).enqueue([[2, 3]]).enqueue([[4, 5, 6]])
    >>> ops.io.queue_dequeue_many(queue, 2).components
    [Array([[1, 0],
           [2, 3]], dtype=int32)]
    """
    capacity = store.capacity_of(capacity)
    store.require_one_each(component_types, shapes=shapes)
    rooms: Sequence[Any] = [None] * len(shapes)
    if max_shapes is not None:
        store.require_one_each(component_types, max_shapes=max_shapes)
        rooms = [static.shape(room, "a shape in max_shapes") for room in max_shapes]
    parts = zip(component_types, shapes, rooms, strict=True)
    return empty_queue([_padding_buffer(*part, capacity) for part in parts], capacity)


@op(
    "PriorityQueueV2",
    kind="container",
    component_types=raw.keyword("component_types", []),
    capacity=_CAPACITY,
    priority_type=raw.fixed(np.int64),
    inert=_NAMES,
)
def priority_queue(
    shapes: Sequence[Sequence[int]],
    component_types: Sequence[Any] = (),
    *,
    capacity: int,
    priority_type: Any = np.int64,
) -> Queue:
    """An empty queue whose elements have a priority ahead of their components. The least is next.

    Equal priorities come out in turn, and NaN last. `priority_type` is any real type or `ops.Wide`.

    >>> queue = ops.io.priority_queue([()], [jnp.float32], capacity=4)
    >>> queue = ops.io.queue_enqueue_many(queue, [[5, -1, 3], [0.5, 1.5, 2.5]])
    >>> ops.io.queue_dequeue(queue).components
    [Array(-1, dtype=int32), Array(1.5, dtype=float32)]
    """
    capacity = store.capacity_of(capacity)
    rest = store.declared(component_types, shapes, capacity) if component_types or shapes else []
    return empty_queue([store.buffer(priority_type, (capacity,)), *rest], capacity, "priority")


@op("RandomShuffleQueueV2", kind="container", shapes=_SHAPES, capacity=_CAPACITY, inert=_NAMES)
def random_shuffle_queue(
    key: jax.Array,
    component_types: Sequence[Any],
    shapes: Sequence[Sequence[int]],
    *,
    capacity: int,
    min_after_dequeue: int = 0,
) -> Queue:
    """An empty queue whose elements come out at random. It keeps `key`, and splits it as it goes.

    Until it is closed, a dequeue must leave `min_after_dequeue` elements behind.
    """
    capacity = store.capacity_of(capacity)
    buffers = store.declared(component_types, shapes, capacity)
    return empty_queue(buffers, capacity, "random", key, min_after_dequeue)


@op("QueueEnqueueV2", kind="container", inert=("timeout_ms",))
def queue_enqueue(handle: Queue, components: Any) -> Queue:
    """Adds an element to a queue that is open and has room.

    >>> ops.io.queue_enqueue(ops.io.fifo_queue([jnp.int32], [()], capacity=3), [5])
    Queue(order=fifo, size=1, capacity=3, failed=False)
    """
    return put(_queue(handle), components, "components")


@op("QueueEnqueueManyV2", kind="container", inert=("timeout_ms",))
def queue_enqueue_many(handle: Queue, components: Any) -> Queue:
    """Adds the elements that are stacked along the first axis: all of them, or none.

    >>> ops.io.queue_enqueue_many(ops.io.fifo_queue([jnp.int32], [()], capacity=3), [[5, 6, 7]])
    Queue(order=fifo, size=3, capacity=3, failed=False)
    """
    return put(_queue(handle), components, "components", is_batch=True)


@op("QueueDequeueV2", kind="container", **_DEQUEUE)
def queue_dequeue(handle: Queue) -> Dequeued:
    """Removes the next element of a queue.

    >>> queue = ops.io.fifo_queue([jnp.int32], [()], capacity=3).enqueue_many([[5, 6, 7]])
    >>> queue, (first,) = ops.io.queue_dequeue(queue)
    >>> int(first), int(queue.size)
    (5, 2)
    """
    return _queue(handle).dequeue()


@op("QueueDequeueManyV2", kind="container", **_DEQUEUE)
def queue_dequeue_many(handle: Queue, n: int) -> Dequeued:
    """Removes the next `n` elements of a queue, and stacks them.

    >>> queue = ops.io.fifo_queue([jnp.int32], [()], capacity=3).enqueue_many([[5, 6, 7]])
    >>> ops.io.queue_dequeue_many(queue, 2).components
    [Array([5, 6], dtype=int32)]
    """
    return _queue(handle).dequeue_many(n)


@op("QueueDequeueUpToV2", kind="container", padded=raw.fixed(False), **_DEQUEUE)
def queue_dequeue_up_to(handle: Queue, n: int, *, padded: bool = False) -> Dequeued:
    """`queue_dequeue_many`, but a closed queue gives its last elements even if they are fewer.

    With `padded`, which a trace needs, they come as `Padded(value, count)`, of length `n`.

    >>> queue = ops.io.fifo_queue([jnp.int32], [()], capacity=3).enqueue([5]).close()
    >>> ops.io.queue_dequeue_up_to(queue, 2).components
    [Array([5], dtype=int32)]
    """
    return _queue(handle).dequeue_up_to(n, padded=padded)


@op("QueueCloseV2", kind="container", inert=("cancel_pending_enqueues",))
def queue_close(handle: Queue) -> Queue:
    """Makes a queue refuse new elements, and let its last ones out.

    >>> queue = ops.io.fifo_queue([jnp.int32], [()], capacity=3)
    >>> bool(ops.io.queue_close(queue).is_closed), bool(queue.is_closed)
    (True, False)
    """
    return _queue(handle).close()


@op("QueueIsClosedV2", kind="container")
def queue_is_closed(handle: Queue) -> jax.Array:
    """Whether a queue refuses new elements."""
    return as_jax(_queue(handle).is_closed)


@op("QueueSizeV2", kind="container")
def queue_size(handle: Queue) -> jax.Array:
    """How many elements a queue holds.

    >>> int(ops.io.queue_size(ops.io.fifo_queue([jnp.int32], [()], capacity=3).enqueue([5])))
    1
    """
    return as_jax(on_host(_queue(handle).size).astype(np.int32))


def _queue(handle: Any) -> Queue:
    return container.operand(handle, "handle", Queue)


def _padding_buffer(dtype: Any, shape: Any, room: store.Shape | None, capacity: int) -> Any:
    if not isinstance(shape, list | tuple):
        raise TypeError(f"a shape must list the size of each axis, got {shape!r}")
    shape = static.integers([-1 if size is None else size for size in shape], "a shape", -1)
    if room is not None:
        pairs = zip(shape, room, strict=False)
        if len(room) != len(shape) or any(size not in (-1, most) for size, most in pairs):
            raise ValueError(f"{room} in max_shapes does not match the shape {shape}")
    if -1 not in shape:
        return store.buffer(dtype, (capacity, *shape))
    return store.ragged_buffer(dtype, shape, room, capacity)
