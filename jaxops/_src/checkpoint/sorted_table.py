"""LevelDB's table: a file of values in the order of their keys.

It is a row of blocks, each with a checksum, and a footer that points to the last one. That block
is the index, which gives for each of the others its place and a bound on its keys.
"""

from __future__ import annotations

import bisect
import itertools
import os
import struct
from collections.abc import Callable, Iterator, Mapping
from typing import BinaryIO, NamedTuple

from jaxops._src.base import files
from jaxops._src.base.extras import import_extra
from jaxops._src.io import varints
from jaxops._src.io.record_format import stored

_MAGIC = struct.pack("<Q", 0xDB4775248B80FB57)
_FOOTER_SIZE = 48
_TRAILER_SIZE = 5
_UNCOMPRESSED, _SNAPPY = b"\0", b"\1"
MOST_EXPANSION = 22
"""Snappy's shortest code for 64 bytes has three."""
_BLOCK_SIZE = 2**18
_MOST_KEY_GROWTH = 64
"""A key may borrow the start of the one before it, but writers spell out every sixteenth."""

Locate = Callable[[int], int]
"""The offset in the file that errors give for a position in a block."""


class Row(NamedTuple):
    key: bytes
    value: bytes
    offset: int


class Stamp(NamedTuple):
    """Tells whether a table has been replaced.

    A file's status can repeat within one tick of the clock, so `checksums` has those of the blocks
    that were read, by their offsets.
    """

    path: str
    status: object
    checksums: dict[int, bytes]

    def still_holds(self) -> bool:
        with files.opened(self.path, buffering=0) as file:
            return files.version(file) == self.status and all(
                _bytes_at(file, offset, 4) == checksum
                for offset, checksum in self.checksums.items()
            )


def damage(path: str, offset: int, reason: str) -> ValueError:
    return ValueError(f"the file {path} is cut off or damaged at offset {offset}: {reason}")


def crc32c(data: bytes | memoryview, crc: int = 0) -> int:
    return import_extra("google_crc32c", "io").extend(crc, data)


class SortedTable:
    """Reads one block at a time, and holds no file open in between."""

    def __init__(self, path: str) -> None:
        self.path = path
        with files.opened(path) as file:
            self._stamp = Stamp(path, files.version(file), {})
            self.size = file.seek(0, os.SEEK_END)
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
        for row in self._rows(*self._block(index_start, index_size)):
            place, _ = varints.decoded(row.value, 0, 2)
            if len(place) < 2 or place[0] < free or sum(place) + _TRAILER_SIZE > index_start:
                raise damage(path, row.offset, "a block lies in another, or beyond the end")
            free = sum(place) + _TRAILER_SIZE
            self._bounds.append(row.key)
            self._blocks.append((place[0], place[1]))

    def __iter__(self) -> Iterator[Row]:
        for place in self._blocks:
            yield from self._rows(*self._block(*place))

    def find(self, key: bytes) -> Row | None:
        index = bisect.bisect_left(self._bounds, key)
        if index == len(self._blocks):
            return None
        block, locate = self._block(*self._blocks[index])
        # The rows with whole keys allow a search by halves.
        starts = memoryview(block)[self._end_of_rows(block, locate) : -4].cast("I")

        def key_at(start: int) -> bytes:
            return next((row.key for row in self._rows(block, locate, start)), b"")

        place = bisect.bisect_right(starts, key, key=key_at)
        rows = self._rows(block, locate, starts[place - 1] if place else 0)
        row = next((row for row in rows if row.key >= key), None)
        return row if row and row.key == key else None

    def stamp(self) -> Stamp:
        """It covers all that has been read so far."""
        return self._stamp._replace(checksums=dict(self._stamp.checksums))

    def _block(self, start: int, size: int) -> tuple[bytes, Locate]:
        with files.opened(self.path, ahead=_TRAILER_SIZE) as file:
            block, compression, checksum = _bytes_at(file, start, size), file.read(1), file.read(4)
        if checksum != stored(crc32c(compression, crc32c(block))):
            raise damage(self.path, start, "a block does not match its checksum")
        self._stamp.checksums[start + size + 1] = checksum
        if compression == _UNCOMPRESSED:
            return block, lambda position: start + position
        if compression != _SNAPPY:
            raise damage(self.path, start, f"a block has the unknown compression {compression[0]}")
        cramjam = import_extra("cramjam", "io")
        try:
            if cramjam.snappy.decompress_raw_len(block) > MOST_EXPANSION * size:
                raise damage(self.path, start, "a compressed block claims more than it can hold")
            return bytes(cramjam.snappy.decompress_raw(block)), lambda _: start
        except cramjam.DecompressionError as error:
            raise damage(self.path, start, f"a block cannot be decompressed ({error})") from None

    def _end_of_rows(self, block: bytes, locate: Locate) -> int:
        """The rows are followed by the positions of those with whole keys, and by their count."""
        end = len(block) - 4 * (int.from_bytes(block[-4:], "little") + 1)
        if end < 0:
            raise damage(self.path, locate(0), "a block is too short for its list of keys")
        return end

    def _rows(self, block: bytes, locate: Locate, first: int = 0) -> Iterator[Row]:
        end = self._end_of_rows(block, locate)
        position, key, room = first, b"", _MOST_KEY_GROWTH * len(block)
        while position < end:
            offset = locate(position)
            sizes, key_start = varints.decoded(block, position, 3)
            if len(sizes) < 3 or sizes[0] > len(key) or key_start + sum(sizes[1:]) > end:
                raise damage(self.path, offset, "a row does not fit its block")
            value_start = key_start + sizes[1]
            previous, key = key, key[: sizes[0]] + block[key_start:value_start]
            room -= len(key)
            if (position > first and key <= previous) or room < 0:
                raise damage(self.path, offset, "the keys are out of order or too long")
            position = value_start + sizes[2]
            yield Row(key, block[value_start:position], offset)


def _bytes_at(file: BinaryIO, offset: int, size: int) -> bytes:
    file.seek(offset)
    return file.read(size)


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
