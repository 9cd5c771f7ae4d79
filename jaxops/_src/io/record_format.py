"""TFRecord framing: a length, its checksum, the data, and the data's checksum."""

import struct
from collections.abc import Callable

Checksum = Callable[[bytes], int]
"""CRC-32C. Callers import it, because each feature names its own extra when it is missing."""


def framed(data: bytes, crc32c: Checksum) -> bytes:
    length = struct.pack("<Q", len(data))
    return b"".join((length, _masked(crc32c(length)), data, _masked(crc32c(data))))


def _masked(crc: int) -> bytes:
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)
