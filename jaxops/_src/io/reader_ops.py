"""The ops that make readers and read from them, on the host."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from jaxops._src.base import raw, static
from jaxops._src.base.declaration import op
from jaxops._src.base.errors import current_op
from jaxops._src.io.file_formats import FixedLengths, Lines, TFRecords, WholeFiles
from jaxops._src.io.reader import Reader, keyed_records
from jaxops._src.io.streams import compression_of
from jaxops._src.state import container

_WITHOUT_FILES: dict[str, Any] = dict(filenames=raw.fixed(()), inert=("container", "shared_name"))


class Record(NamedTuple):
    """Where a record is, and its bytes."""

    key: np.ndarray
    value: np.ndarray


class Records(NamedTuple):
    """Where some records are, and their bytes."""

    keys: np.ndarray
    values: np.ndarray


@op("TFRecordReaderV2", kind="host", **_WITHOUT_FILES)
def tfrecord_reader(filenames: Any = (), *, compression_type: str = "") -> Reader:
    """A reader of the records in one or more TFRecord files. It verifies their checksums.

    `compression_type` is `""`, `GZIP` or `ZLIB`. In a compressed file, a record of more than 1 GiB
    is refused. A key is the file's name and the record's offset.

    >>> with ops.io.TFRecordWriter(logdir / "words") as writer:
    ...     writer.write("first"), writer.write(b"second")
    (None, None)
    >>> list(ops.io.tfrecord_reader(logdir / "words"))
    [b'first', b'second']
    """
    return Reader(TFRecords(compression_of(compression_type, "compression_type")), filenames)


@op("TextLineReaderV2", kind="host", **_WITHOUT_FILES)
def text_line_reader(filenames: Any = (), *, skip_header_lines: int = 0) -> Reader:
    """A reader of the lines of text files, without their endings.

    A line ends at an LF, with any CRs before it, or at the end of the file. Another CR is text,
    unless the file has no LF up to 256 KiB after its first CR: then it ends a line too.

    It drops UTF-8's byte-order mark, and `skip_header_lines` of each file. The mark of UTF-16 or
    UTF-32 is an error. A key is the file's name and the line's number, from 1.

    >>> ops.io.write_file(logdir / "pets.csv", "name,age\\r\\nRex,3\\r\\nTom,5")
    >>> list(ops.io.text_line_reader(logdir / "pets.csv", skip_header_lines=1))
    [b'Rex,3', b'Tom,5']
    """
    return Reader(Lines(static.integer(skip_header_lines, "skip_header_lines", 0)), filenames)


@op("FixedLengthRecordReaderV2", kind="host", **_WITHOUT_FILES)
def fixed_length_record_reader(
    record_bytes: int,
    filenames: Any = (),
    *,
    header_bytes: int = 0,
    footer_bytes: int = 0,
    hop_bytes: int = 0,
    encoding: str = "",
) -> Reader:
    """A reader of records of `record_bytes` bytes, between each file's header and footer.

    With `hop_bytes`, each record starts that many bytes after the start of the one before.
    Otherwise the records must fill the file, and a partial record at its end is an error.
    `encoding` is `""`, `GZIP` or `ZLIB`. A key is the file's name and the record's number, from 0.

    >>> ops.io.write_file(logdir / "data", "#aabbcc")
    >>> list(ops.io.fixed_length_record_reader(2, logdir / "data", header_bytes=1))
    [b'aa', b'bb', b'cc']
    """
    size = static.integer(record_bytes, "record_bytes", 1)
    layout = FixedLengths(
        size,
        static.integer(header_bytes, "header_bytes", 0),
        static.integer(footer_bytes, "footer_bytes", 0),
        static.integer(hop_bytes, "hop_bytes", 0) or size,
        compression_of(encoding, "encoding"),
    )
    return Reader(layout, filenames)


@op("WholeFileReaderV2", kind="host", **_WITHOUT_FILES)
def whole_file_reader(filenames: Any = ()) -> Reader:
    """A reader for which each file is one record, with the file's name as its key.

    >>> ops.io.write_file(logdir / "lines", "a\\nb\\n")
    >>> list(ops.io.whole_file_reader(logdir / "lines"))
    [b'a\\nb\\n']
    """
    return Reader(WholeFiles(are_read=True), filenames)


@op("IdentityReaderV2", kind="host", **_WITHOUT_FILES)
def identity_reader(filenames: Any = ()) -> Reader:
    """A reader that opens nothing: each name is a record, and its own key.

    >>> list(ops.io.identity_reader(["cat.png", "dog.png"]))
    [b'cat.png', b'dog.png']
    """
    return Reader(WholeFiles(are_read=False), filenames)


@op("ReaderReadV2", kind="host", effect=True)
def reader_read(reader_handle: Reader, queue_handle: Any = None) -> Record:
    """The next record and its key. After the last one it raises `EOFError`.

    `queue_handle` names the files, in the place of the reader's own. A list or a `Queue` is left
    as it is, and the reader counts its way through it. An iterator is consumed, so that several
    readers can share one.

    >>> reader = ops.io.identity_reader()
    >>> [ops.io.reader_read(reader, ["a", "b"]).value.item() for _ in range(2)]
    [b'a', b'b']
    """
    keys, values = _read(reader_handle, queue_handle, 1)
    return Record(keys.reshape(()), values.reshape(()))


@op("ReaderReadUpToV2", kind="host", effect=True)
def reader_read_up_to(reader_handle: Reader, queue_handle: Any, num_records: int) -> Records:
    """`reader_read` of up to `num_records`, all from one file. `queue_handle` may be `None`.

    >>> ops.io.write_file(logdir / "lines", "a\\nb\\n")
    >>> reader = ops.io.text_line_reader(logdir / "lines")
    >>> ops.io.reader_read_up_to(reader, None, 5).values.tolist()
    [b'a', b'b']
    >>> reader.close()
    """
    return _read(reader_handle, queue_handle, static.integer(num_records, "num_records", 1))


@op("ReaderNumRecordsProducedV2", kind="host")
def reader_num_records_produced(reader_handle: Reader) -> np.ndarray:
    """How many records a reader has given.

    >>> reader = ops.io.identity_reader(["a", "b", "c"])
    >>> next(reader), int(ops.io.reader_num_records_produced(reader))
    (b'a', 1)
    """
    return np.array(_reader(reader_handle).num_records_produced, np.int64)


@op("ReaderNumWorkUnitsCompletedV2", kind="host")
def reader_num_work_units_completed(reader_handle: Reader) -> np.ndarray:
    """How many files a reader has read to their end.

    >>> ops.io.write_file(logdir / "lines", "a\\nb\\n")
    >>> reader = ops.io.text_line_reader(logdir / "lines")
    >>> list(reader), int(ops.io.reader_num_work_units_completed(reader))
    ([b'a', b'b'], 1)
    """
    return np.array(_reader(reader_handle).num_work_units_completed, np.int64)


@op("ReaderSerializeStateV2", kind="host")
def reader_serialize_state(reader_handle: Reader) -> np.ndarray:
    """A reader's position, as a string that can go into a checkpoint."""
    return np.array(_reader(reader_handle).serialize_state(), object)


@op("ReaderRestoreStateV2", kind="host", effect=True)
def reader_restore_state(reader_handle: Reader, state: Any) -> None:
    """Moves a reader to a saved position. It must have the same files and options.

    >>> reader = ops.io.identity_reader(["a", "b"])
    >>> first, state, second = next(reader), ops.io.reader_serialize_state(reader), next(reader)
    >>> ops.io.reader_restore_state(reader, state)
    >>> next(reader)
    b'b'
    """
    _reader(reader_handle).restore_state(state)


@op("ReaderResetV2", kind="host", effect=True)
def reader_reset(reader_handle: Reader) -> None:
    """Moves a reader back to its start."""
    _reader(reader_handle).reset()


def _read(reader_handle: Any, queue_handle: Any, count: int) -> Records:
    keys, values = keyed_records(_reader(reader_handle), queue_handle, count)
    if not values:
        raise EOFError(f"{current_op().label}: the reader has no more files")
    return Records(np.array(keys, object), np.array(values, object))


def _reader(reader_handle: Any) -> Reader:
    return container.operand(reader_handle, "reader_handle", Reader)
