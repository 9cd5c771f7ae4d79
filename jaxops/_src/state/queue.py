"""A queue of elements that come out in turn, by priority or at random."""

from __future__ import annotations

import dataclasses
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxops._src.base import convert, dtypes, pytrees, static
from jaxops._src.base.checks import require
from jaxops._src.base.convert import TensorLike
from jaxops._src.base.declaration import kernel, op, outputs
from jaxops._src.base.indexing import in_range
from jaxops._src.base.tracing import evaluated_if_concrete
from jaxops._src.random.arguments import single_key
from jaxops._src.state import components, container
from jaxops._src.state.components import Shape
from jaxops._src.state.orders import Heap, Ring, Shuffle
from jaxops._src.state.ordinals import ordinals

_ORDERS = {Ring: "fifo", Heap: "priority", Shuffle: "random"}


@pytrees.pytree
@dataclasses.dataclass(frozen=True, init=False, repr=False, eq=False)
class Queue(container.Fallible):
    """An empty queue for up to `capacity` elements: an immutable pytree.

    Args:
        example: An element: any pytree of arrays, strings, `ops.wide` ids or `ShapeDtypeStruct`s,
            of which only the shapes and types count. Strings keep the queue out of `jit`.
        capacity: How many elements it can hold at once.
        order: `"fifo"`; `"random"`; or `"priority"`, where an element is a list or tuple that
            starts with a number, and the least comes out first. Equal ones come out in turn.
        key: The JAX key of a random order.
        min_after_dequeue: How many elements must stay, to mix with later ones, until it is closed.
        padding: Whether a component may be smaller than the example's. It comes out padded with
            zeros: to the largest in its batch, or under a trace to the example's shape.

    Attributes:
        size: How many elements it holds.
        is_closed: Whether it refuses new ones.
        failed: Whether a traced op found it full, closed or too short. Such an op leaves the
            contents as they were, and gives NaN, or 0 for integers.

    A replay buffer, which keeps the last three steps:

    >>> replay = ops.state.Queue({"state": jnp.zeros(2), "reward": 0.0}, capacity=3)
    >>> def record(replay, reward):
    ...     return replay.enqueue({"state": jnp.ones(2), "reward": reward}, evict=True), None
    >>> replay, _ = jax.lax.scan(record, replay, jnp.arange(5.0))
    >>> replay
    Queue(order=fifo, size=3, capacity=3, failed=False)
    >>> replay.sample(jax.random.key(0), 8)["state"].shape
    (8, 2)
    >>> replay.dequeue_many(2).components["reward"]
    Array([2., 3.], dtype=float32)
    """

    buffers: Any
    order: Ring | Heap | Shuffle
    size: jax.Array
    is_closed: jax.Array
    failed: jax.Array
    capacity: int = dataclasses.field(metadata=pytrees.STATIC)
    min_after_dequeue: int = dataclasses.field(metadata=pytrees.STATIC)

    @op(kind="container")
    def __init__(
        self,
        example: Any,
        *,
        capacity: int,
        order: str = "fifo",
        key: jax.Array | None = None,
        min_after_dequeue: int = 0,
        padding: bool = False,
    ) -> None:
        capacity = components.capacity_of(capacity)
        buffers = components.like(example, capacity, ragged=static.flag(padding, "padding"))
        pytrees.filled(self, **vars(empty_queue(buffers, capacity, order, key, min_after_dequeue)))

    @op(kind="container")
    def enqueue(self, element: Any, *, evict: bool = False) -> Queue:
        """Adds an element. With `evict`, a full FIFO queue drops its oldest one to make room.

        >>> queue = ops.state.Queue(0, capacity=3).enqueue_many([5, 6, 7])
        >>> int(queue.enqueue(8, evict=True).peek())
        6
        """
        return put(self, element, "element", evict=evict)

    @op(kind="container")
    def enqueue_many(self, elements: Any, *, evict: bool = False) -> Queue:
        """Adds the elements that are stacked along the first axis: all of them, or none.

        >>> ops.state.Queue(0, capacity=3).enqueue_many([5, 6, 7])
        Queue(order=fifo, size=3, capacity=3, failed=False)
        """
        return put(self, elements, "elements", is_batch=True, evict=evict)

    @op(kind="container")
    def dequeue(self) -> Dequeued:
        """Returns the queue without its next element, and that element.

        >>> queue, first = ops.state.Queue(0, capacity=3).enqueue_many([5, 6, 7]).dequeue()
        >>> int(first), int(queue.size)
        (5, 2)
        """
        return _taken(self, ())

    @op(kind="container")
    def dequeue_many(self, n: int) -> Dequeued:
        """Removes the next `n` elements, and stacks them.

        >>> queue = ops.state.Queue(0, capacity=3).enqueue_many([5, 6, 7])
        >>> queue.dequeue_many(2).components.tolist()
        [5, 6]
        """
        return _taken(self, (static.integer(n, "n", 0),))

    @op(kind="container")
    def dequeue_up_to(self, n: int, *, padded: bool = False) -> Dequeued:
        """`dequeue_many`, but a closed queue gives its last elements even if they are fewer.

        With `padded`, which a trace needs, they come as `Padded(value, count)`, of length `n`.

        >>> queue = ops.state.Queue(0, capacity=3).enqueue(5).close()
        >>> queue.dequeue_up_to(2, padded=True).components
        Padded(value=Array([5, 0], dtype=int32), count=Array(1, dtype=int32))
        """
        shape, padded = (static.integer(n, "n", 0),), static.flag(padded, "padded")
        rest, rows, succeeds = _removed(self, shape, up_to=True)
        buffers, values = components.taken_up_to(self.buffers, rows, succeeds, padded=padded)
        return Dequeued(container.replaced(rest, buffers=buffers), values)

    @op(kind="container")
    def peek(self, index: TensorLike = 0) -> Any:
        """Reads the element of a FIFO queue that has `index` others before it, and leaves it there.

        If there is no such element, that is an error; under a trace the result is NaN.

        >>> int(ops.state.Queue(0, capacity=3).enqueue_many([5, 6, 7]).peek(1))
        6
        """
        bare = _bare(self)
        _require_fifo(self, "peek")
        index = convert.scalar(index, "index", dtypes.INDEX)
        message = "index {} is out of range: it holds {} elements"
        require(lambda at, size: in_range(at.astype(size.dtype), size), message, index, self.size)
        return components.read(self.buffers, *evaluated_if_concrete(_located, bare, index))

    @op(kind="container")
    def sample(self, key: jax.Array, n: int) -> Any:
        """Draws `n` elements uniformly, with replacement, and leaves them in the queue.

        Under a trace, an empty queue gives NaN. In a step that also enqueues, sample afterwards:
        otherwise JAX 0.10 copies the buffer.

        >>> ops.state.Queue(0, capacity=3).enqueue(5).sample(jax.random.key(0), 2).tolist()
        [5, 5]
        """
        bare, key, n = _bare(self), single_key(key), static.integer(n, "n", 0)
        require(lambda size: size > 0, "it is empty", self.size)
        return components.read(self.buffers, *evaluated_if_concrete(_drawn, bare, key, n=n))

    @op(kind="container")
    def close(self) -> Queue:
        """Refuses new elements from now on, and lets the last ones out.

        >>> ops.state.Queue(0, capacity=3).close().enqueue(5)
        Traceback (most recent call last):
        ValueError: Queue.enqueue: the queue is closed
        """
        container.require_sound(self)
        return container.replaced(self, is_closed=evaluated_if_concrete(jnp.ones_like, self.failed))

    @op(kind="container")
    def clear(self) -> Queue:
        """Drops all elements.

        >>> ops.state.Queue(0, capacity=3).enqueue(5).clear()
        Queue(order=fifo, size=0, capacity=3, failed=False)
        """
        container.require_sound(self)
        return container.replaced(self, size=evaluated_if_concrete(jnp.zeros_like, self.size))

    def __repr__(self) -> str:
        return container.described(self, "size", order=_ORDERS.get(type(self.order)))


@outputs
class Dequeued(NamedTuple):
    """The queue without some elements, and their components."""

    handle: Queue
    components: Any


def empty_queue(
    buffers: Any, capacity: int, order: str = "fifo", key: Any = None, min_after_dequeue: int = 0
) -> Queue:
    order = static.choice(order, "order", _ORDERS.values())
    if key is not None and order != "random":
        raise ValueError(f"a key is for the order random, not {order}")
    rule: Any = Ring(jnp.zeros((), int), capacity)
    if order == "random":
        rule = Shuffle.empty(single_key(key), capacity)
    elif order == "priority":
        _require_priority(buffers)
        rule = Heap.empty(capacity)
    return pytrees.made(
        Queue,
        buffers=buffers,
        order=rule,
        size=jnp.zeros((), int),
        is_closed=jnp.zeros((), bool),
        failed=jnp.zeros((), bool),
        capacity=capacity,
        min_after_dequeue=static.integer(min_after_dequeue, "min_after_dequeue", 0, capacity - 1),
    )


def put(
    queue: Queue, given: Any, name: str, *, is_batch: bool = False, evict: bool = False
) -> Queue:
    bare, evict = _bare(queue), static.flag(evict, "evict")
    values, shape = components.element(queue.buffers, given, name, is_batch=is_batch)
    count = math.prod(shape)
    if evict:
        _require_fifo(queue, "evict")
    if count:
        require(lambda is_closed: ~is_closed, "the queue is closed", queue.is_closed)
    message = f"no room for {count} more: it holds {{}} of {queue.capacity} elements"
    require(lambda size: size * (1 - evict) + count <= queue.capacity, message, queue.size)
    if is_batch:
        values, shape = components.rounded_up(values, bare)
    priorities = ordinals(values[0])[0] if isinstance(queue.order, Heap) else None
    longer, rows = evaluated_if_concrete(_pushed, bare, priorities, count, shape=shape, evict=evict)
    return container.replaced(longer, buffers=components.written(queue.buffers, rows, values))


def _taken(queue: Queue, shape: Shape) -> Dequeued:
    rest, rows, succeeds = _removed(queue, shape, up_to=False)
    buffers, values = components.taken(queue.buffers, rows, succeeds)
    return Dequeued(container.replaced(rest, buffers=buffers), values)


def _removed(queue: Queue, shape: Shape, *, up_to: bool) -> tuple[Queue, jax.Array, jax.Array]:
    rest, rows, succeeds = evaluated_if_concrete(_popped, _bare(queue), shape=shape, up_to=up_to)
    message = f"cannot take {math.prod(shape)}: it holds {{}} elements"
    if queue.min_after_dequeue:
        message += f", and keeps {queue.min_after_dequeue} until it is closed"
    elif up_to:
        message += ", and gives a last smaller batch only once it is closed"
    require(lambda _, succeeds: succeeds, message, queue.size, succeeds)
    return rest, rows, succeeds


def _bare(queue: Queue) -> Queue:
    return container.without(queue, "buffers")


def _require_fifo(queue: Queue, name: str) -> None:
    if not isinstance(queue.order, Ring):
        raise ValueError(f"{name} needs the order fifo, not {_ORDERS[type(queue.order)]}")


def _require_priority(buffers: Any) -> None:
    first: Any = buffers[0] if isinstance(buffers, list | tuple) else None
    if getattr(first, "ndim", None) != 1 or first.dtype not in dtypes.REAL.dtypes:
        raise TypeError("an element must be a list or tuple whose first entry is a real priority")


@kernel
def _pushed(
    queue: Queue, priorities: jax.Array | None, n: jax.Array, *, shape: Shape, evict: bool
) -> tuple[Queue, jax.Array]:
    """Finds rows for the first `n` elements of a batch of `shape`."""
    turns, order = jnp.arange(math.prod(shape)), queue.order
    excess = jnp.maximum(queue.size + n - queue.capacity, 0)
    succeeds = (excess <= (queue.size if evict else 0)) & (~queue.is_closed | (n == 0))
    count, evicted = jnp.where(succeeds, n, 0).astype(int), jnp.where(succeeds, excess, 0)
    order, rows = order.pushed(jnp.where(turns < count, queue.size + turns, -1), priorities)
    if evict:
        order = order.popped(queue.size, evicted, 0)[0]
    size = queue.size + count - evicted
    return container.changed(queue, succeeds, order=order, size=size), rows.reshape(shape)


@kernel
def _popped(queue: Queue, *, shape: Shape, up_to: bool) -> tuple[Queue, jax.Array, jax.Array]:
    n = math.prod(shape)
    available = queue.size - jnp.where(queue.is_closed, 0, queue.min_after_dequeue)
    succeeds = (available >= jnp.where(queue.is_closed & up_to, 1, n)) | (n == 0)
    count = jnp.where(succeeds, jnp.minimum(queue.size, n), 0)
    order, rows = queue.order.popped(queue.size, count, n)
    rest = container.changed(queue, succeeds, order=order, size=queue.size - count)
    return rest, rows.reshape(shape), succeeds


@kernel
def _located(queue: Queue, index: jax.Array) -> tuple[jax.Array, jax.Array]:
    index = index.astype(int)
    found = in_range(index, queue.size)
    return jnp.where(found, queue.order.rows_at(index), -1), found


@kernel
def _drawn(queue: Queue, key: jax.Array, *, n: int) -> tuple[jax.Array, jax.Array]:
    rows = queue.order.rows_at(jax.random.randint(key, (n,), 0, queue.size))
    return jnp.where(queue.size > 0, rows, -1), queue.size > 0
