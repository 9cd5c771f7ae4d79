"""MurmurHash64A of many strings at once."""

from __future__ import annotations

import numpy as np

_SEED, _FACTOR = map(np.uint64, (0xDECAFCAFFE, 0xC6A4A7935BD1E995))
_LOW_BYTES = np.array([256**count - 1 for count in range(8)], np.uint64)
# A string of whole words has no tail to mix in.
_TAIL_FACTORS = np.array([1] + [_FACTOR] * 7, np.uint64)


def murmur(texts: list[bytes]) -> np.ndarray:
    """The hashes as `uint64`. All strings advance together, eight bytes at a time."""
    lengths = np.fromiter(map(len, texts), np.int64, len(texts))
    starts, joined = lengths.cumsum() - lengths, b"".join([*texts, bytes(8)])
    word_at = np.ndarray(len(joined) - 7, "<u8", joined, strides=(1,))
    state = _SEED ^ lengths.view(np.uint64) * _FACTOR
    active, offset = np.flatnonzero(lengths >= 8), 0
    while active.size:
        word = _folded(word_at[starts[active] + offset] * _FACTOR) * _FACTOR
        state[active] = (state[active] ^ word) * _FACTOR
        offset += 8
        active = active[lengths[active] >= offset + 8]
    rest = lengths & 7
    state ^= word_at[starts + lengths - rest] & _LOW_BYTES[rest]
    state *= _TAIL_FACTORS[rest]
    return _folded(_folded(state) * _FACTOR)


def _folded(words: np.ndarray) -> np.ndarray:
    return words ^ (words >> 47)
