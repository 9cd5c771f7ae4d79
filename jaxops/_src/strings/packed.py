"""Lays strings out in one buffer, so that NumPy can hash them side by side."""

import struct
from typing import NamedTuple

import numpy as np

MOST_SHORT_BYTES = 32

# A Pascal string is its length and then its bytes. One byte more tells the long ones from the rest.
_SLOT = MOST_SHORT_BYTES + 2
_SLOTS_PER_CALL = 256
_SLOTS = struct.Struct(f"{_SLOT}p" * _SLOTS_PER_CALL)


class Packed(NamedTuple):
    """A word of eight bytes can be read from anywhere in each string, and from its end."""

    buffer: bytes
    starts: np.ndarray
    lengths: np.ndarray

    def at(self, index: np.ndarray) -> "Packed":
        return Packed(self.buffer, self.starts[index], self.lengths[index])

    def read(self, offsets: np.ndarray | int, size: int = 8) -> np.ndarray:
        """The little-endian number of `size` bytes at each string's offset, as `uint64`."""
        numbers = np.ndarray(len(self.buffer) - size + 1, f"<u{size}", self.buffer, strides=(1,))
        return numbers[self.starts + offsets].astype(np.uint64, copy=False)


def whole(texts: list[bytes]) -> Packed:
    lengths = np.fromiter(map(len, texts), np.int64, len(texts))
    return Packed(b"".join([*texts, bytes(8)]), lengths.cumsum() - lengths, lengths)


def clipped(texts: list[bytes]) -> Packed:
    """Cuts each string to one byte more than `MOST_SHORT_BYTES`.

    `struct` checks types, measures and copies in one pass, and raises `struct.error` for an
    element that is not bytes.
    """
    padded = texts + [b""] * (-len(texts) % _SLOTS_PER_CALL)
    firsts = range(0, len(padded), _SLOTS_PER_CALL)
    buffer = b"".join([*(_SLOTS.pack(*padded[i : i + _SLOTS_PER_CALL]) for i in firsts), bytes(8)])
    lengths = np.ndarray(len(texts), np.uint8, buffer, strides=(_SLOT,)).astype(np.int64)
    return Packed(buffer, np.arange(1, len(texts) * _SLOT, _SLOT), lengths)
