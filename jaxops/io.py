"""TensorFlow's formats for stored data."""

from jaxops._src.io.csv_records import decode_csv
from jaxops._src.io.decompression import decode_compressed
from jaxops._src.io.example_encoding import (
    decode_json_example,
    serialize_example,
    serialize_sequence_example,
)
from jaxops._src.io.examples import parse_example, parse_single_example
from jaxops._src.io.features import FixedLenFeature, FixedLenSequenceFeature, VarLenFeature
from jaxops._src.io.raw_bytes import decode_base64, decode_padded_raw, decode_raw, encode_base64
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
from jaxops._src.io.sequence_examples import (
    ParsedSequences,
    parse_sequence_example,
    parse_single_sequence_example,
)
from jaxops._src.io.sparse_serialization import (
    deserialize_many_sparse,
    serialize_many_sparse,
    serialize_sparse,
)
from jaxops._src.io.tensor_serialization import parse_tensor, serialize_tensor
from jaxops._src.io.whole_files import (
    matching_files,
    read_file,
    sharded_filename,
    sharded_filespec,
    write_file,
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
    "FixedLenFeature",
    "FixedLenSequenceFeature",
    "ParsedSequences",
    "Reader",
    "Record",
    "Records",
    "TFRecordWriter",
    "VarLenFeature",
    "decode_base64",
    "decode_compressed",
    "decode_csv",
    "decode_json_example",
    "decode_padded_raw",
    "decode_raw",
    "deserialize_many_sparse",
    "encode_base64",
    "fifo_queue",
    "fixed_length_record_reader",
    "identity_reader",
    "matching_files",
    "padding_fifo_queue",
    "parse_example",
    "parse_sequence_example",
    "parse_single_example",
    "parse_single_sequence_example",
    "parse_tensor",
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
    "read_file",
    "reader_num_records_produced",
    "reader_num_work_units_completed",
    "reader_read",
    "reader_read_up_to",
    "reader_reset",
    "reader_restore_state",
    "reader_serialize_state",
    "record_input",
    "serialize_example",
    "serialize_many_sparse",
    "serialize_sequence_example",
    "serialize_sparse",
    "serialize_tensor",
    "sharded_filename",
    "sharded_filespec",
    "text_line_reader",
    "tfrecord_reader",
    "whole_file_reader",
    "write_file",
]
