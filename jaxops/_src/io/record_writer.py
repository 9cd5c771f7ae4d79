"""Writes TFRecord files."""

import zlib
from typing import Any, Self

from jaxops._src.base import host
from jaxops._src.base.declaration import op
from jaxops._src.base.extras import import_extra
from jaxops._src.io import record_format, streams


class TFRecordWriter:
    """Writes records to a new file at `path`: a context manager.

    `compression_type` is `""`, `GZIP` or `ZLIB`. A compressed file is whole only once it is closed.
    """

    @op()
    def __init__(self, path: Any, compression_type: str = "") -> None:
        bits = streams.WINDOW_BITS[streams.compression_of(compression_type, "compression_type")]
        self._crc32c = import_extra("google_crc32c", "io").value
        self._deflater = zlib.compressobj(wbits=bits) if bits else None
        self._file = open(host.path(path, "path"), "wb")  # noqa: SIM115

    @op()
    def write(self, record: Any) -> None:
        """Adds one string."""
        data = record if type(record) is bytes else host.string(record, "record")
        if self._file.closed:
            raise ValueError(f"{self._file.name} is closed")
        if self._deflater and len(data) > record_format.MOST_INFLATED_BYTES:
            raise ValueError(f"a record of {len(data):,} bytes is too long for a compressed file")
        framed = record_format.framed(data, self._crc32c)
        self._file.write(self._deflater.compress(framed) if self._deflater else framed)

    def flush(self) -> None:
        """Makes all the records so far readable."""
        if self._deflater:
            self._file.write(self._deflater.flush(zlib.Z_SYNC_FLUSH))
        self._file.flush()

    def close(self) -> None:
        """Completes the file. Closing it again does nothing."""
        if not self._file.closed:
            with self._file:
                self._file.write(self._deflater.flush() if self._deflater else b"")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: Any) -> None:
        self.close()

    def __del__(self) -> None:
        if hasattr(self, "_file"):
            self.close()
