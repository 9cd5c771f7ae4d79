"""Writes TFRecord files."""

from __future__ import annotations

import io
import os
import tempfile
import threading
import zlib
from typing import Any, Self

from jaxops._src.base import files, host, lifetime, uploads
from jaxops._src.base.declaration import op
from jaxops._src.base.extras import import_extra
from jaxops._src.io import record_format, streams


class TFRecordWriter:
    """Writes records to a new file at `path`: a context manager.

    `compression_type` is `""`, `GZIP` or `ZLIB`. Several threads may write at once. A writer that
    is never closed completes its file when it is collected, or when its process ends. A forked
    child needs a writer of its own.

    A URL gets the whole file with each `flush` and with `close`. If one of them fails, the records
    are kept, and it can be called again.

    >>> with ops.io.TFRecordWriter(logdir / "words", compression_type="GZIP") as writer:
    ...     writer.write("first")
    >>> list(ops.io.tfrecord_reader(logdir / "words", compression_type="GZIP"))
    [b'first']
    """

    @op(kind="host", effect=True)
    def __init__(self, path: Any, compression_type: str = "") -> None:
        compression = streams.compression_of(compression_type, "compression_type")
        self._crc32c = import_extra("google_crc32c", "io").value
        self._is_compressed = bool(compression)
        name = host.path(path, "path")
        kind = _Upload if files.is_url(name) else _Output
        self._output = output = kind(name, streams.WINDOW_BITS[compression])
        lifetime.finish_with(self, output, output.close)

    @op(kind="host", effect=True)
    def write(self, record: Any) -> None:
        """Adds one string as a record. A `str` is written as UTF-8.

        >>> with ops.io.TFRecordWriter(logdir / "words") as writer:
        ...     writer.write("é")
        >>> list(ops.io.tfrecord_reader(logdir / "words"))
        [b'\\xc3\\xa9']
        """
        data = record if type(record) is bytes else host.string(record, "record")
        if self._is_compressed and len(data) > record_format.MOST_INFLATED_BYTES:
            raise ValueError(f"a record of {len(data):,} bytes is too long for a compressed file")
        self._output.write(record_format.framed(data, self._crc32c))

    @op(kind="host", effect=True)
    def flush(self) -> None:
        """Makes all the records so far readable.

        >>> with ops.io.TFRecordWriter(logdir / "words") as writer:
        ...     writer.write("first")
        ...     writer.flush()
        ...     list(ops.io.tfrecord_reader(logdir / "words"))
        [b'first']
        """
        self._output.flush()

    @op(kind="host", effect=True)
    def close(self) -> None:
        """Completes the file. Closing it again does nothing."""
        self._output.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: Any) -> None:
        self.close()


class _Output:
    """A file and its compressor, which outlive the writer until they are closed.

    A forked child finds the file closed, and must not wait for the lock: the thread that held it
    is gone.
    """

    def __init__(self, path: str, window_bits: int) -> None:
        self._deflater = zlib.compressobj(wbits=window_bits) if window_bits else None
        self._lock = threading.Lock()
        self._path = path
        self.file = self._opened()

    def write(self, data: bytes) -> None:
        self._require_open()
        with self._lock:
            self._require_open()
            self._append(data)

    def flush(self) -> None:
        self._require_open()
        with self._lock:
            self._require_open()
            self._flush()

    def close(self) -> None:
        if self.file.closed:
            return
        with self._lock:
            if not self.file.closed:
                self._close()

    def leave_to_parent(self) -> None:
        self.file.raw.close()

    def _opened(self) -> io.BufferedWriter:
        return open(self._path, "wb")

    def _append(self, data: bytes) -> None:
        self.file.write(self._deflater.compress(data) if self._deflater else data)

    def _flush(self) -> None:
        self.file.write(self._deflater.flush(zlib.Z_SYNC_FLUSH) if self._deflater else b"")
        self.file.flush()

    def _close(self) -> None:
        with self.file:
            self.file.write(self._deflater.flush() if self._deflater else b"")

    def _require_open(self) -> None:
        if self.file.closed:
            raise ValueError(f"{self._path} is closed, or belongs to the parent of this process")


class _Upload(_Output):
    """The records gather on the disk. The file at the URL is always a complete one."""

    def _opened(self) -> io.BufferedWriter:
        files.exists(self._path)  # Missing credentials are an error now, and not after the work.
        descriptor, self._local = tempfile.mkstemp(prefix=uploads.UNSENT)
        self._is_sent = False
        uploads.before_exit(self.flush)
        return open(descriptor, "wb")

    def _append(self, data: bytes) -> None:
        super()._append(data)
        self._is_sent = False

    def _flush(self) -> None:
        if self._is_sent:
            return
        end = self.file.tell()
        self.file.write(self._deflater.copy().flush() if self._deflater else b"")
        self.file.truncate()
        self.file.seek(end)  # Later records overwrite the ending.
        self.file.flush()
        with uploads.keeping(self._local):
            files.copy_to_url(self._local, self._path)
        self._is_sent = True

    def _close(self) -> None:
        self._flush()
        self.file.close()
        os.remove(self._local)
