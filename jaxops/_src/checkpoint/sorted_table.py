"""LevelDB's table: a file of values in the order of their keys.

It is a row of blocks, each with a checksum, and a footer that points to the last one. That block
is the index, which gives for each of the others its place and a bound on its keys.
"""

import bisect
import itertools
import os
import struct
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from jaxops._src.base.extras import import_extra
from jaxops._src.io import varints
from jaxops._src.io.record_format import stored

_MAGIC = struct.pack("<Q", 0xDB4775248B80FB57)
_FOOTER_SIZE = 48
_TRAILER_SIZE = 5
_UNCOMPRESSED = b"\0"
_BLOCK_SIZE = 2**18
_MOST_KEY_GROWTH = 64
"""A key may borrow the start of the one before it, but writers spell out every sixteenth."""


class Row(NamedTuple):
    key: bytes
    value: bytes
    offset: int


def damage(path: str, offset: int, reason: str) -> ValueError:
    return ValueError(f"the file {path} is cut off or damaged at offset {offset}: {reason}")


def crc32c(data: bytes | memoryview, crc: int = 0) -> int:
    return import_extra("google_crc32c", "io").extend(crc, data)


class SortedTable:
    """Reads one block at a time, and holds no file open in between."""

    def __init__(self, path: str) -> None:
        self.path = path
        with open(path, "rb") as file:
            self.size = os.fstat(file.fileno()).st_size
            end = file.seek(max(self.size - _FOOTER_SIZE, 0))
            footer = file.read(_FOOTER_SIZE)
        places, _ = varints.decoded(footer, 0, 4)
        if len(footer) < _FOOTER_SIZE or not footer.endswith(_MAGIC) or len(places) < 4:
            raise damage(path, end, "it does not end as a checkpoint's table does")
        # The first of the footer's two blocks is for filters, which a reader can do without.
        index_start, index_size = places[2:]
        if index_start + index_size + _TRAILER_SIZE > end:
            raise damage(path, end, "the table's index lies beyond its end")
        self._bounds: list[bytes] = []
        self._blocks: list[tuple[int, int]] = []
        free = 0
        for row in self._block(index_start, index_size):
            place, _ = varints.decoded(row.value, 0, 2)
            if len(place) < 2 or place[0] < free or sum(place) + _TRAILER_SIZE > index_start:
                raise damage(path, row.offset, "a block lies in another, or beyond the end")
            free = sum(place) + _TRAILER_SIZE
            self._bounds.append(row.key)
            self._blocks.append((place[0], place[1]))

    def __iter__(self) -> Iterator[Row]:
        for place in self._blocks:
            yield from self._block(*place)

    def find(self, key: bytes) -> Row | None:
        index = bisect.bisect_left(self._bounds, key)
        rows = self._block(*self._blocks[index]) if index < len(self._blocks) else []
        return next((row for row in rows if row.key == key), None)

    def _block(self, start: int, size: int) -> list[Row]:
        with open(self.path, "rb") as file:
            file.seek(start)
            block, compression, checksum = file.read(size), file.read(1), file.read(4)
        if checksum != stored(crc32c(compression, crc32c(block))):
            raise damage(self.path, start, "a block does not match its checksum")
        if compression != _UNCOMPRESSED:
            raise ValueError(
                f"the file {self.path} has a compressed block at offset {start}, "
                "which TensorFlow 2 does not write; load and save it there"
            )
        return list(self._rows(block, start))

    def _rows(self, block: bytes, start: int) -> Iterator[Row]:
        # The rows are followed by the offsets of those with whole keys, and by a count of these.
        end = len(block) - 4 * (int.from_bytes(block[-4:], "little") + 1)
        if end < 0:
            raise damage(self.path, start, "a block is too short for its list of keys")
        position, key, room = 0, b"", _MOST_KEY_GROWTH * len(block)
        while position < end:
            offset = start + position
            sizes, key_start = varints.decoded(block, position, 3)
            if len(sizes) < 3 or sizes[0] > len(key) or key_start + sum(sizes[1:]) > end:
                raise damage(self.path, offset, "a row does not fit its block")
            value_start = key_start + sizes[1]
            previous, key = key, key[: sizes[0]] + block[key_start:value_start]
            room -= len(key)
            if (position and key <= previous) or room < 0:
                raise damage(self.path, offset, "the keys are out of order or too long")
            position = value_start + sizes[2]
            yield Row(key, block[value_start:position], offset)


def table_of(values: Mapping[bytes, bytes]) -> bytes:
    """The file's bytes."""
    file = bytearray()

    def append(rows: list[tuple[bytes, bytes]]) -> bytes:
        block = _block_of(rows)
        place = varints.encoded(len(file), len(block))
        file.extend(block)
        file.extend(_UNCOMPRESSED + stored(crc32c(_UNCOMPRESSED, crc32c(block))))
        return place

    index = [(rows[-1][0], append(rows)) for rows in _in_blocks(values)]
    places = append([]) + append(index)
    file.extend(places.ljust(_FOOTER_SIZE - len(_MAGIC), b"\0") + _MAGIC)
    return bytes(file)


def _in_blocks(values: Mapping[bytes, bytes]) -> Iterator[list[tuple[bytes, bytes]]]:
    rows, size = [], 0
    for key, value in sorted(values.items()):
        rows.append((key, value))
        size += len(key) + len(value)
        if size >= _BLOCK_SIZE:
            yield rows
            rows, size = [], 0
    if rows:
        yield rows


def _block_of(rows: list[tuple[bytes, bytes]]) -> bytes:
    """Every key is spelled out."""
    parts = [varints.encoded(0, len(key), len(value)) + key + value for key, value in rows]
    starts = [0, *itertools.accumulate(map(len, parts[:-1]))]
    return b"".join([*parts, struct.pack(f"<{len(starts) + 1}I", *starts, len(starts))])
