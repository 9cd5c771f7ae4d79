"""TFRecord framing: a length, its checksum, the data, and the data's checksum."""

import os
import struct
from collections.abc import Callable, Iterator
from typing import BinaryIO

Checksum = Callable[[bytes], int]
"""CRC-32C. Callers import it, because each feature names its own extra when it is missing."""


class BadRecord(ValueError):
    """The record at `offset` cannot be read, and so neither can those after it."""

    def __init__(self, reason: str, offset: int) -> None:
        super().__init__(reason)
        self.offset = offset


def framed(data: bytes, crc32c: Checksum) -> bytes:
    length = struct.pack("<Q", len(data))
    return b"".join((length, _masked(crc32c(length)), data, _masked(crc32c(data))))


def records(file: BinaryIO, crc32c: Checksum) -> Iterator[tuple[int, bytes]]:
    """The offset and data of each record that the file has when this is called."""
    offset, size = 0, os.fstat(file.fileno()).st_size
    while offset < size:
        length, checksum = file.read(8), file.read(4)
        if len(checksum) == 4 and checksum != _masked(crc32c(length)):
            raise BadRecord("a record's length is damaged", offset)
        end = offset + 16 + int.from_bytes(length, "little")
        if end > size:
            raise BadRecord("its last record is cut off", offset)
        data = file.read(end - offset - 16)
        if file.read(4) != _masked(crc32c(data)):
            raise BadRecord("a record's data is damaged", offset)
        yield offset, data
        offset = end


def _masked(crc: int) -> bytes:
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)
