"""TensorFlow's formats for stored data."""

from jaxops._src.io.reader import Reader
from jaxops._src.io.reader_ops import (
    Record,
    Records,
    fixed_length_record_reader,
    identity_reader,
    reader_num_records_produced,
    reader_num_work_units_completed,
    reader_read,
    reader_read_up_to,
    reader_reset,
    reader_restore_state,
    reader_serialize_state,
    text_line_reader,
    tfrecord_reader,
    whole_file_reader,
)
from jaxops._src.io.record_input import record_input
from jaxops._src.io.record_writer import TFRecordWriter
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
    "Reader",
    "Record",
    "Records",
    "TFRecordWriter",
    "deserialize_many_sparse",
    "fifo_queue",
    "fixed_length_record_reader",
    "identity_reader",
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
    "reader_num_records_produced",
    "reader_num_work_units_completed",
    "reader_read",
    "reader_read_up_to",
    "reader_reset",
    "reader_restore_state",
    "reader_serialize_state",
    "record_input",
    "serialize_many_sparse",
    "serialize_sparse",
    "text_line_reader",
    "tfrecord_reader",
    "whole_file_reader",
]
