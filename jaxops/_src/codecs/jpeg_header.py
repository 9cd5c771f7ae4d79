"""What a JPEG file says of itself before its pixels."""

from __future__ import annotations

import re
import struct
from collections.abc import Iterator
from typing import NamedTuple

from jaxops._src.codecs import codec

_MARKER = re.compile(rb"\xff[^\x00\x01\xd0-\xd7\xff]")
_JFIF, _ADOBE, _SCAN, _END = 0xE0, 0xEE, 0xDA, 0xD9
_FRAMES = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_COSINE_FRAMES = {0xC0, 0xC1, 0xC2, 0xC9, 0xCA}


class Header(NamedTuple):
    """`sampling` has each component's relative resolution, down and across."""

    height: int
    width: int
    sampling: tuple[tuple[int, int], ...]
    color_space: str
    is_adobe: bool


def read_header(data: bytes) -> Header:
    frames, is_jfif, transform = [], False, None
    for marker, body in _segments(data):
        if marker in _FRAMES:
            frames.append((marker, body))
        elif marker == _JFIF:
            is_jfif |= body.startswith(b"JFIF\0") and len(body) >= 14
        elif marker == _ADOBE and body.startswith(b"Adobe") and len(body) >= 12:
            transform = body[11]
    if len(frames) != 1 or len(frames[0][1]) < 9:
        raise codec.damaged("JPEG", "it must state its size once")
    marker, frame = frames[0]
    bits, height, width, count = struct.unpack_from(">BHHB", frame)
    if marker not in _COSINE_FRAMES or bits != 8 or count not in (1, 3, 4):
        raise ValueError(
            "expected a lossy JPEG file with 1, 3 or 4 components of 8 bits, "
            f"got {count} of {bits} bits in a frame of type {marker - 0xC0}"
        )
    sampling = tuple((byte & 15, byte >> 4) for byte in frame[7::3])
    factors = {factor for pair in sampling for factor in pair}
    if len(sampling) != count or not factors <= {1, 2, 3, 4} or not height * width:
        raise codec.damaged("JPEG", f"it has {width} x {height} pixels, sampled as {sampling}")
    is_rgb = not is_jfif and (frame[6::3] == b"RGB" if transform is None else transform == 0)
    spaces = {1: "L", 3: "RGB" if is_rgb else "YCbCr", 4: "YCbCrK" if transform else "CMYK"}
    return Header(height, width, sampling, spaces[count], transform is not None)


def has_end(data: bytes) -> bool:
    """Whether the file reaches its last marker. That of a thumbnail lies inside a segment."""
    position = 2
    while (found := _MARKER.search(data, position)) and found[0][1] != _END:
        position = found.end() + int.from_bytes(data[found.end() : found.end() + 2])
    return found is not None


def _segments(data: bytes) -> Iterator[tuple[int, bytes]]:
    """Those before the first scan. Like libjpeg, it passes over stray bytes between them."""
    position = 2
    while found := _MARKER.search(data, position):
        marker, start = found[0][1], found.end()
        if marker == _SCAN:
            return
        size = int.from_bytes(codec.piece("JPEG", data, start, 2))
        if marker in (0xD8, _END) or size < 2:
            raise codec.damaged("JPEG", f"its header breaks off at byte {found.start()}")
        yield marker, codec.piece("JPEG", data, start, size)[2:]
        position = start + size
    raise codec.cut_off("JPEG", "it ends before its pixels")
