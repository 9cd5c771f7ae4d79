"""A loop that enqueues and dequeues at each step, beside TensorFlow's queue in a `tf.function`."""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np

from benchmarks.harness import Side, tf
from benchmarks.sparse import normal
from jaxops.state import Queue

STEPS, WIDTH, CAPACITIES = 1000, 64, (10**3, 10**6)
ORDERS = ("fifo", "priority", "random")


def elements(count: int, first_priority: int) -> list[np.ndarray]:
    """The priorities are distinct, so that both sides must give the same order."""
    priorities = first_priority + 2 * np.random.default_rng(0).permutation(count)
    return [priorities, normal(count, WIDTH)]


def ours(order: str, capacity: int, held: Any, inputs: Any) -> Callable[[], Any]:
    key = jax.random.key(0) if order == "random" else None
    queue = Queue([part[0] for part in held], capacity=capacity, order=order, key=key)
    queue, inputs = queue.enqueue_many(held), jax.device_put(inputs)

    def step(queue: Queue, element: Any) -> tuple[Queue, jax.Array]:
        queue, (_, values) = queue.enqueue(element).dequeue()
        return queue, values.sum()

    loop = jax.jit(functools.partial(jax.lax.scan, step), donate_argnums=0)

    def run() -> np.ndarray:
        nonlocal queue
        queue, sums = loop(queue, inputs)
        return np.asarray(sums).sum()

    return run


def theirs(order: str, capacity: int, held: Any, inputs: Any) -> Callable[[], Any]:
    types, shapes, name = [tf.int64, tf.float32], [(), (WIDTH,)], f"{order}{capacity}"
    with tf.device("CPU"):
        if order == "fifo":
            queue = tf.queue.FIFOQueue(capacity, types, shapes, shared_name=name)
        elif order == "priority":
            queue = tf.queue.PriorityQueue(capacity, types[1:], shapes[1:], shared_name=name)
        else:
            queue = tf.queue.RandomShuffleQueue(capacity, 0, types, shapes, shared_name=name)
        queue.enqueue_many(held)
        inputs = [tf.constant(part) for part in inputs]

    @tf.function
    def loop(priorities: Any, values: Any) -> Any:
        def step(index: Any, total: Any) -> Any:
            queue.enqueue([priorities[index], values[index]])
            return index + 1, total + tf.reduce_sum(queue.dequeue()[1])

        return tf.while_loop(lambda index, _: index < STEPS, step, (0, 0.0))[1]

    return lambda: loop(*inputs).numpy()


def cycling(order: str, capacity: int) -> Iterator[Side]:
    """The queue is half full."""
    given = order, capacity, elements(capacity // 2, 0), elements(STEPS, 1)
    yield Side("jaxops", ours(*given))
    if tf:
        yield Side("TensorFlow", theirs(*given), view=lambda total: [total] * (order != "random"))


WORKLOADS = {
    f"{STEPS} steps of a {order} queue, capacity {capacity:,}": functools.partial(
        cycling, order, capacity
    )
    for order, capacity in itertools.product(ORDERS, CAPACITIES)
}
