"""Looks many names in a buffer up among a few keys, with no Python object for a name."""

import functools

import numpy as np

from jaxops._src.base.buffers import windows

_HASH_FACTOR = np.uint64(0x9E3779B97F4A7C15)
_SPARE_BITS = 6


class KeyTable:
    """`width` bytes must follow the start of every name that is looked up."""

    def __init__(self, keys: tuple[bytes, ...]) -> None:
        self.width = -(-max(1, *map(len, keys)) // 8) * 8
        self._masks = np.tri(self.width + 1, self.width, -1, np.uint8) * np.uint8(0xFF)
        words = np.array(keys, f"S{self.width}").view(np.uint64).reshape(len(keys), -1)
        hashes, bits = _hashed(words), len(keys).bit_length() + _SPARE_BITS
        self.is_usable = len(set(hashes.tolist())) == len(keys)
        # The keys are kept in the order of their hashes, before one that no name matches.
        order, self._shift = np.argsort(hashes), 64 - bits
        self._numbers = np.append(order, len(keys))
        self._hashes = np.append(hashes[order], ~np.uint64(0))
        self._sizes = np.array([*map(len, keys), -1])[self._numbers]
        self._words = words.take(self._numbers, axis=0, mode="clip").T.copy()
        self._firsts = np.searchsorted(self._hashes >> self._shift, np.arange(2**bits, dtype="u8"))

    def numbers(self, data: bytes, starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """The place of each name among the keys, or their number if it is none of them."""
        words = windows(data, f"V{self.width}")[starts].view(np.uint64).reshape(-1, self.width // 8)
        words &= self._masks.take(sizes, axis=0, mode="clip").view(np.uint64)
        hashes = _hashed(words)
        slots = self._firsts.take((hashes >> self._shift).view(np.int64))
        while np.count_nonzero(is_behind := self._hashes.take(slots) < hashes):
            slots += is_behind
        differs = self._sizes.take(slots) != sizes
        for known, found in zip(self._words, words.T, strict=True):
            differs |= known.take(slots) != found
        slots[differs] = -1
        return self._numbers.take(slots)


key_table = functools.lru_cache(maxsize=16)(KeyTable)


def _hashed(words: np.ndarray) -> np.ndarray:
    first, *others = words.T
    hashes = first * _HASH_FACTOR
    for word in others:
        hashes ^= hashes >> 32
        hashes += word
        hashes *= _HASH_FACTOR
    return hashes
