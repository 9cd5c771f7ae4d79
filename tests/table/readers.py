"""Readers and iterators, which `tests/io` and `tests/data` compare with TensorFlow's."""

import jaxops as ops
from tests.table.entry import Entry, Refusal


def stateful(op, sample, changes, message):
    return Entry(op, lambda _: sample(), {}, [Refusal(changes, message)], role="object")


def on_reader(op, **others):
    def sample():
        return dict(reader_handle=ops.io.identity_reader("a"), **others)

    return stateful(op, sample, dict(reader_handle="a"), "reader_handle must be a Reader")


def on_iterator(op, name, **others):
    def sample():
        return {name: ops.data.make_iterator([1]), **others}

    return stateful(op, sample, {name: iter([])}, f"{name} must be an Iterator")


def without_arguments(op):
    return stateful(op, dict, dict(filenames=["a"]), "unknown arguments")


LAYOUT = dict(output_types=[int], output_shapes=[[]])

ENTRIES = [
    stateful("TFRecordReaderV2", dict, dict(compression_type="LZ4"), "must be one of"),
    stateful("TextLineReaderV2", dict, dict(skip_header_lines=-1), "at least 0"),
    stateful("FixedLengthRecordReaderV2", dict, dict(record_bytes=0), "at least 1"),
    *map(without_arguments, ("WholeFileReaderV2", "IdentityReaderV2")),
    on_reader("ReaderReadV2", queue_handle=["a"]),
    on_reader("ReaderReadUpToV2", queue_handle=["a"], num_records=1),
    on_reader("ReaderRestoreStateV2", state=""),
    on_reader("ReaderSerializeStateV2"),
    on_reader("ReaderResetV2"),
    on_reader("ReaderNumRecordsProducedV2"),
    on_reader("ReaderNumWorkUnitsCompletedV2"),
    stateful("RecordInput", dict, dict(file_pattern="no such *"), "no file matches"),
    stateful("AnonymousIterator", LAYOUT.copy, dict(output_types=[]), "a shape for each type"),
    on_iterator("MakeIterator", "iterator", dataset=[1]),
    on_iterator("IteratorGetNext", "iterator", **LAYOUT),
    on_iterator("IteratorGetNextSync", "iterator", **LAYOUT),
    on_iterator("IteratorGetNextAsOptional", "iterator", **LAYOUT),
    on_iterator("SerializeIterator", "resource_handle"),
    on_iterator("DeserializeIterator", "resource_handle", serialized=""),
    on_iterator("IteratorToStringHandle", "resource_handle"),
    stateful(ops.data.iterator_from_string_handle, dict, dict(string_handle="a"), "no iterator"),
]
