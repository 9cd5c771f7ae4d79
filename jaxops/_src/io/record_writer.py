"""Writes TFRecord files."""

from __future__ import annotations

import threading
import zlib
from typing import Any, Self

from jaxops._src.base import host, lifetime
from jaxops._src.base.declaration import op
from jaxops._src.base.extras import import_extra
from jaxops._src.io import record_format, streams


class TFRecordWriter:
    """Writes records to a new file at `path`: a context manager.

    `compression_type` is `""`, `GZIP` or `ZLIB`. Several threads may write at once. A writer that
    is never closed completes its file when it is collected, or when its process ends. A forked
    child needs a writer of its own.
    """

    @op(kind="host", effect=True)
    def __init__(self, path: Any, compression_type: str = "") -> None:
        compression = streams.compression_of(compression_type, "compression_type")
        self._crc32c = import_extra("google_crc32c", "io").value
        self._is_compressed = bool(compression)
        self._output = _Output(host.path(path, "path"), streams.WINDOW_BITS[compression])
        lifetime.finish_with(self, self._output.file, self._output.close)

    @op(kind="host", effect=True)
    def write(self, record: Any) -> None:
        """Adds one string."""
        data = record if type(record) is bytes else host.string(record, "record")
        if self._is_compressed and len(data) > record_format.MOST_INFLATED_BYTES:
            raise ValueError(f"a record of {len(data):,} bytes is too long for a compressed file")
        self._output.write(record_format.framed(data, self._crc32c))

    @op(kind="host", effect=True)
    def flush(self) -> None:
        """Makes all the records so far readable."""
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
        self.file = open(path, "wb")  # noqa: SIM115

    def write(self, data: bytes) -> None:
        self._require_open()
        with self._lock:
            self._require_open()
            self.file.write(self._deflater.compress(data) if self._deflater else data)

    def flush(self) -> None:
        self._require_open()
        with self._lock:
            self._require_open()
            self.file.write(self._deflater.flush(zlib.Z_SYNC_FLUSH) if self._deflater else b"")
            self.file.flush()

    def close(self) -> None:
        if self.file.closed:
            return
        with self._lock:
            if not self.file.closed:
                with self.file:
                    self.file.write(self._deflater.flush() if self._deflater else b"")

    def _require_open(self) -> None:
        if self.file.closed:
            raise ValueError(
                f"{self.file.name} is closed, or belongs to the parent of this process"
            )
