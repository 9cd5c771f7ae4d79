"""TFRecord framing: a length, its checksum, the data, and the data's checksum."""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from jaxops._src.io.streams import BadRecord, Stream

Checksum = Callable[[bytes], int]
"""CRC-32C. Callers import it, because each feature names its own extra when it is missing."""

MOST_INFLATED_BYTES = 2**30
"""The longest record in a compressed file, whose true size cannot be known ahead."""

_HEADER = struct.Struct("<QI")
_FRAME = _HEADER.size + 4
_MASK_DELTA = 0xA282EAD8


class Run(NamedTuple):
    """Records that follow one another, where each begins, and where the last one ends."""

    values: list[bytes]
    offsets: Sequence[int]


def framed(data: bytes, crc32c: Checksum) -> bytes:
    header = _HEADER.pack(len(data), masked(crc32c(len(data).to_bytes(8, "little"))))
    return b"".join((header, data, stored(crc32c(data))))


def masked(crc: int) -> int:
    return ((crc >> 15 | crc << 17) + _MASK_DELTA) & 0xFFFFFFFF


def stored(crc: int) -> bytes:
    return masked(crc).to_bytes(4, "little")


def runs(stream: Stream, crc32c: Checksum) -> Iterator[Run]:
    """The records of a stream, as many at a time as one piece of it holds."""
    while stream.fill(1):
        if not (stream.fill(_HEADER.size) and stream.fill(_checked_size(stream, crc32c))):
            raise BadRecord("its last record is cut off", stream.offset)
        values, bounds = _whole_records(stream.data, crc32c)
        sums = np.fromiter(map(crc32c, values), np.uint32, len(values))
        written = np.ndarray(len(stream.data) - 3, "<u4", stream.data, strides=1)[bounds[1:] - 4]
        is_bad = (sums >> 15 | sums << 17) + np.uint32(_MASK_DELTA) != written
        good = int(is_bad.argmax()) if is_bad.any() else len(values)
        if not good:
            raise BadRecord("a record's data is damaged", stream.offset)
        offsets = (bounds[: good + 1] + stream.offset).tolist()
        stream.skip(int(bounds[good]))
        yield Run(values[:good], offsets)


def _checked_size(stream: Stream, crc32c: Checksum) -> int:
    """The size of the first record with its frame, once it is known to be safe to read."""
    if (length := _length(stream.data[: _HEADER.size], crc32c)) is None:
        raise BadRecord("a record's length is damaged", stream.offset)
    if stream.size is None and length > MOST_INFLATED_BYTES:
        reason = f"a record has {length:,} bytes, more than the limit of {MOST_INFLATED_BYTES:,}"
        raise BadRecord(reason, stream.offset)
    if stream.size is not None and stream.offset + length + _FRAME > stream.size:
        raise BadRecord("its last record is cut off", stream.offset)
    return length + _FRAME


def _length(header: bytes, crc32c: Checksum) -> int | None:
    if len(header) < _HEADER.size:
        return None
    length, checksum = _HEADER.unpack(header)
    return length if checksum == masked(crc32c(header[:8])) else None


def _whole_records(data: bytes, crc32c: Checksum) -> tuple[list[bytes], np.ndarray]:
    """Those before the first that is incomplete or has a bad length, and their bounds."""
    values: list[bytes] = []
    bounds, start, size = [0], 0, len(data)
    lengths: dict[bytes, int | None] = {}  # Few lengths occur, and each is checked once.
    while True:
        first = start + 12
        if (header := data[start:first]) not in lengths:
            lengths[header] = _length(header, crc32c)
        if (length := lengths[header]) is None or (start := first + length + 4) > size:
            return values, np.array(bounds)
        values.append(data[first : start - 4])
        bounds.append(start)
