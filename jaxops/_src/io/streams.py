"""The bytes of a file that may be compressed, a piece at a time."""

from __future__ import annotations

import contextlib
import zlib
from collections.abc import Iterator
from typing import Any, BinaryIO

from jaxops._src.base import files, static

WINDOW_BITS = {"": 0, "ZLIB": zlib.MAX_WBITS, "GZIP": zlib.MAX_WBITS + 16}

_PIECE = 2**18
_COMPRESSED_PIECE = 2**14
_DOWNLOADED_PIECE = 2**22


class BadRecord(ValueError):
    """The record at `offset` cannot be read, and so neither can those after it."""

    def __init__(self, reason: str, offset: int) -> None:
        super().__init__(reason)
        self.offset = offset


class Stream:
    """A window on a file: `data` holds its bytes from `offset` on, as far as they have been read.

    `size` is known for a plain file only.
    """

    def __init__(self, file: BinaryIO, compression: str = "") -> None:
        self.data, self.offset, self._file = b"", 0, file
        self.size = None if compression else files.length(file)
        self._inflated = _inflated(file, WINDOW_BITS[compression]) if compression else None

    def fill(self, count: int) -> bool:
        """Reads on until `data` has `count` bytes. False if the file ends before that."""
        pieces, held = [self.data] if self.data else [], len(self.data)
        while held < count and (piece := self._piece(count - held)):
            pieces.append(piece)
            held += len(piece)
        self.data = b"".join(pieces)
        return held >= count

    def skip(self, count: int) -> bool:
        """Moves the window on by `count` bytes. False if the file ends before that."""
        target = self.offset + count
        if self.size is not None and count > len(self.data):
            self.data, self.offset = b"", self._file.seek(min(target, self.size))
        while self.offset < target and self.fill(1):
            step = min(target - self.offset, len(self.data))
            self.data, self.offset = self.data[step:], self.offset + step
        return self.offset == target

    def resume_at(self, offset: int, *, behind: int = 0) -> None:
        """Moves the window on to a saved position, or to hold the bytes just `behind` it too."""
        if not (self.skip(offset - behind - self.offset) and self.fill(behind)):
            end = self.offset + len(self.data)
            raise BadRecord(f"it ends before the reader's position, byte {offset}", end)

    def _piece(self, wanted: int) -> bytes:
        if self._inflated is None:
            return self._file.read(max(_PIECE, min(wanted, self.size or 0)))
        try:
            return next(self._inflated, b"")
        except zlib.error as error:
            raise BadRecord(f"its compressed data cannot be read: {error}", self.offset) from None


@contextlib.contextmanager
def opened(path: str, compression: str, offset: int) -> Iterator[Stream]:
    """A stream from `offset` on, which counts uncompressed bytes."""
    with files.opened(path, ahead=_DOWNLOADED_PIECE, buffering=0) as file:
        stream = Stream(file, compression)
        stream.resume_at(offset)
        yield stream


def compression_of(value: Any, name: str) -> str:
    return static.choice(value or "", name, WINDOW_BITS)


def _inflated(file: BinaryIO, window_bits: int) -> Iterator[bytes]:
    """Pieces of bounded size. Streams that follow one another count as one, as for `gunzip`."""
    inflater, source = None, b""
    while source := source or file.read(_COMPRESSED_PIECE):
        inflater = inflater or zlib.decompressobj(window_bits)
        before = inflater.copy()
        try:
            piece = inflater.decompress(source, _PIECE)
        except zlib.error:
            # zlib drops all that a failed call has inflated, in which there may be good records.
            yield from filter(None, (before.decompress(bytes([byte])) for byte in source))
            raise
        source = inflater.unused_data if inflater.eof else inflater.unconsumed_tail
        inflater = None if inflater.eof else inflater
        yield from filter(None, [piece])
    if inflater:
        yield from filter(None, [inflater.flush()])
        if not inflater.eof:
            raise zlib.error("it is cut off")
