"""GIF files, whose frames are laid over one another as TensorFlow lays them.

Pillow decompresses each frame. Its own animations clear frames away, and TensorFlow's do not.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from jaxops._src.codecs import codec

_EXTENSION, _IMAGE, _TRAILER = b"!,;"
_CONTROL = b"\xf9\x04"
_HAS_PALETTE, _IS_INTERLACED = 0x80, 0x40


class _Frame(NamedTuple):
    left: int
    top: int
    width: int
    height: int
    is_interlaced: bool
    palette: np.ndarray
    transparent: int | None
    stream: bytes


def decode(data: bytes, most_frames: int | None = None) -> np.ndarray:
    """Shape `(frames, height, width, 3)`."""
    screen_width, screen_height, flags = struct.unpack("<HHB", codec.piece("GIF", data, 6, 5))
    frames = list(_frames(data, _palette(data, 13, flags)))
    if not frames:
        raise codec.damaged("GIF", "it has no frame")
    # Margins that no frame reaches are left out, and a screen that is too small grows.
    height = max(max(f.height, min(f.top + f.height, screen_height)) for f in frames)
    width = max(max(f.width, min(f.left + f.width, screen_width)) for f in frames)
    frames = frames[:most_frames]
    codec.require_size("GIF", height, width, len(frames))
    pixels = np.zeros((len(frames), height, width, 3), np.uint8)
    for number, frame in enumerate(frames):
        if number:
            pixels[number] = pixels[number - 1]
        area = pixels[number, frame.top :, frame.left :][: frame.height, : frame.width]
        indices = _indices(frame)[: area.shape[0], : area.shape[1]]
        shown = ... if frame.transparent is None else indices != frame.transparent
        area[shown] = codec.colors_of("GIF", indices[shown], frame.palette)
    return pixels


def _frames(data: bytes, shared_palette: np.ndarray) -> Iterator[_Frame]:
    position, transparent = 13 + shared_palette.size, None
    while codec.piece("GIF", data, position, 1)[0] != _TRAILER:
        if data[position] == _EXTENSION:
            start, position = position + 1, _after_blocks(data, position + 2)
            if data.startswith(_CONTROL, start):
                transparent = data[start + 5] if data[start + 2] & 1 else None
        elif data[position] == _IMAGE:
            layout = codec.piece("GIF", data, position + 1, 9)
            left, top, width, height, flags = struct.unpack("<4HB", layout)
            own_palette = _palette(data, position + 10, flags)
            palette = own_palette if own_palette.size else shared_palette
            start = position + 10 + own_palette.size
            position = _after_blocks(data, start + 1)
            is_interlaced, stream = bool(flags & _IS_INTERLACED), data[start:position]
            yield _Frame(left, top, width, height, is_interlaced, palette, transparent, stream)
            transparent = None
            if position == len(data):  # Some programs write no trailer, and TensorFlow needs none.
                return
        else:
            raise codec.damaged("GIF", f"no block begins at byte {position}")


def _palette(data: bytes, start: int, flags: int) -> np.ndarray:
    size = 6 << (flags & 7) if flags & _HAS_PALETTE else 0
    return np.frombuffer(codec.piece("GIF", data, start, size), np.uint8).reshape(-1, 3)


def _after_blocks(data: bytes, position: int) -> int:
    while size := codec.piece("GIF", data, position, 1)[0]:
        position += size + 1
    return position + 1


def _indices(frame: _Frame) -> np.ndarray:
    codec.require_size("GIF", frame.height, frame.width)
    size, bits, blocks = (frame.width, frame.height), frame.stream[0], frame.stream[1:]
    if not 1 <= bits <= 8:
        raise codec.damaged("GIF", f"a frame has pixels of {bits} bits")
    try:
        return np.asarray(
            codec.pillow().frombytes("L", size, blocks, "gif", bits, frame.is_interlaced)
        )
    except ValueError:
        raise codec.damaged("GIF", "a frame's pixels cannot be decompressed") from None
