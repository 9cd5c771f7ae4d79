"""TensorFlow's formats for stored data."""

from jaxops._src.io.sparse_serialization import (
    deserialize_many_sparse,
    serialize_many_sparse,
    serialize_sparse,
)
from jaxops._src.state.queue import Dequeued
from jaxops._src.state.queue_ops import (
    fifo_queue,
    padding_fifo_queue,
    priority_queue,
    queue_close,
    queue_dequeue,
    queue_dequeue_many,
    queue_dequeue_up_to,
    queue_enqueue,
    queue_enqueue_many,
    queue_is_closed,
    queue_size,
    random_shuffle_queue,
)

__all__ = [
    "Dequeued",
    "deserialize_many_sparse",
    "fifo_queue",
    "padding_fifo_queue",
    "priority_queue",
    "queue_close",
    "queue_dequeue",
    "queue_dequeue_many",
    "queue_dequeue_up_to",
    "queue_enqueue",
    "queue_enqueue_many",
    "queue_is_closed",
    "queue_size",
    "random_shuffle_queue",
    "serialize_many_sparse",
    "serialize_sparse",
]
