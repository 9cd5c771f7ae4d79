"""FarmHash and MurmurHash64A of many strings at once."""

import numpy as np

from jaxops._src.base.extras import import_extra
from jaxops._src.strings import packed
from jaxops._src.strings.packed import MOST_SHORT_BYTES, Packed

_K0, _K1, _K2 = map(np.uint64, (0xC3A5C85C97CB3127, 0xB492B66FBE98F273, 0x9AE16A3B2F90404F))
_MURMUR_SEED, _MURMUR_FACTOR = map(np.uint64, (0xDECAFCAFFE, 0xC6A4A7935BD1E995))
_LOW_BYTES = np.array([256**count - 1 for count in range(8)], np.uint64)
# A string of whole words has no tail to mix in.
_TAIL_FACTORS = np.array([1] + [_MURMUR_FACTOR] * 7, np.uint64)


def farm(texts: list[bytes]) -> np.ndarray:
    """FarmHash's `Fingerprint64`.

    A call of the library costs many times the hash of a short string, so NumPy takes those.
    """
    fingerprint = import_extra("farmhash", "strings").fingerprint64
    strings, hashes = packed.clipped(texts), np.full(len(texts), _K2)
    for least, most, function in _FARM_RANGES:
        chosen = np.flatnonzero((strings.lengths >= least) & (strings.lengths <= most))
        if len(chosen):
            hashes[chosen] = function(strings.at(chosen))
    long = np.flatnonzero(strings.lengths > MOST_SHORT_BYTES)
    rest = texts if len(long) == len(texts) else map(texts.__getitem__, long.tolist())
    hashes[long] = np.fromiter(map(fingerprint, rest), np.uint64, len(long))
    return hashes


def murmur(texts: list[bytes]) -> np.ndarray:
    """All strings advance together, eight bytes at a time."""
    strings = packed.clipped(texts)
    if (strings.lengths > MOST_SHORT_BYTES).any():
        strings = packed.whole(texts)
    lengths = strings.lengths
    state = _MURMUR_SEED ^ lengths.view(np.uint64) * _MURMUR_FACTOR
    active, offset = np.flatnonzero(lengths >= 8), 0
    while active.size:
        word = _folded(strings.at(active).read(offset) * _MURMUR_FACTOR) * _MURMUR_FACTOR
        state[active] = (state[active] ^ word) * _MURMUR_FACTOR
        offset += 8
        active = active[lengths[active] >= offset + 8]
    rest = lengths & 7
    state ^= strings.read(lengths - rest) & _LOW_BYTES[rest]
    state *= _TAIL_FACTORS[rest]
    return _folded(_folded(state) * _MURMUR_FACTOR)


def _farm_of_bytes(strings: Packed) -> np.ndarray:
    lengths = strings.lengths
    first, middle, last = (strings.read(offset, 1) for offset in (0, lengths >> 1, lengths - 1))
    front, back = first + (middle << 8), lengths.view(np.uint64) + (last << 2)
    return _folded(front * _K2 ^ back * _K0) * _K2


def _farm_of_halves(strings: Packed) -> np.ndarray:
    front = strings.lengths.view(np.uint64) + (strings.read(0, 4) << 3)
    return _mixed(front, strings.read(strings.lengths - 4, 4), _factor(strings))


def _farm_of_two_words(strings: Packed) -> np.ndarray:
    factor, first, last = _factor(strings), strings.read(0) + _K2, strings.read(strings.lengths - 8)
    front, back = _rotated(last, 37) * factor + first, (_rotated(first, 25) + last) * factor
    return _mixed(front, back, factor)


def _farm_of_four_words(strings: Packed) -> np.ndarray:
    factor, first, second = _factor(strings), strings.read(0) * _K1, strings.read(8)
    third, last = strings.read(strings.lengths - 16), strings.read(strings.lengths - 8) * factor
    front = _rotated(first + second, 43) + _rotated(last, 30) + third * _K2
    return _mixed(front, first + _rotated(second + _K2, 18) + last, factor)


_FARM_RANGES = (
    (1, 3, _farm_of_bytes),
    (4, 7, _farm_of_halves),
    (8, 16, _farm_of_two_words),
    (17, MOST_SHORT_BYTES, _farm_of_four_words),
)


def _factor(strings: Packed) -> np.ndarray:
    return _K2 + (strings.lengths.view(np.uint64) << 1)


def _mixed(front: np.ndarray, back: np.ndarray, factor: np.ndarray) -> np.ndarray:
    return _folded((back ^ _folded((front ^ back) * factor)) * factor) * factor


def _rotated(words: np.ndarray, bits: int) -> np.ndarray:
    return words >> bits | words << (64 - bits)


def _folded(words: np.ndarray) -> np.ndarray:
    return words ^ (words >> 47)
