"""Hash buckets and fingerprints, bit for bit as in TensorFlow."""

import itertools
import math
import struct
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jaxops._src.base import convert, host, static, strings
from jaxops._src.base.declaration import op
from jaxops._src.base.extras import import_extra
from jaxops._src.strings import hash_functions
from jaxops._src.strings.elements import collected, mapped, text_vector

_WORD = np.dtype("<u8")
_LEAST_FOR_NUMPY = 1000
_STRINGS_PER_BLOCK = 2**14


@op("StringToHashBucketFast")
def to_hash_bucket_fast(input: Any, num_buckets: int) -> np.ndarray:
    """Each string's FarmHash fingerprint modulo `num_buckets`, as `int64`.

    Collisions are easy to construct: see `to_hash_bucket_strong` for input that is not trusted.

    >>> ops.strings.to_hash_bucket_fast(["red", "green", "blue"], 1000)
    array([910, 704, 345])
    """
    return _buckets(_fingerprints(input, "input"), num_buckets)


@op("StringToHashBucketStrong")
def to_hash_bucket_strong(input: Any, num_buckets: int, key: Sequence[int]) -> np.ndarray:
    """Each string's SipHash-2-4 modulo `num_buckets`, under a `key` of two 64-bit integers."""
    texts, halves = _unchecked_text(input, "input"), static.integers(key, "key")
    if len(halves) != 2 or not all(-(2**63) <= half < 2**64 for half in halves):
        raise ValueError("key must be two integers of 64 bits")
    secret = struct.pack("<2Q", *(half % 2**64 for half in halves))
    siphash = import_extra("siphashc", "strings").siphash

    def keyed(items: list[Any]) -> np.ndarray:
        hashes = map(siphash, itertools.repeat(secret), strings.as_bytes(items, "input"))
        return np.fromiter(hashes, _WORD, len(items))

    return _buckets(_in_blocks(keyed, texts, "input"), num_buckets)


@op("StringToHashBucket")
def to_hash_bucket(string_tensor: Any, num_buckets: int) -> np.ndarray:
    """Each string's MurmurHash64A modulo `num_buckets`: TensorFlow's oldest buckets."""
    texts = _unchecked_text(string_tensor, "string_tensor")
    return _buckets(_in_blocks(hash_functions.murmur, texts, "string_tensor"), num_buckets)


@op("Fingerprint")
def fingerprint(data: Any, method: str | bytes = "farmhash64") -> np.ndarray:
    """A FarmHash fingerprint of each `data[i]`, as `uint8` of shape `(len(data), 8)`.

    Numbers are hashed as their bytes, so their dtype matters and their shape does not. Several
    strings are hashed one by one, and then their fingerprints together.

    >>> ops.fingerprint(["red"])
    array([[246, 97, 229, 134, 156, 17, 193, 13]], dtype=uint8)
    """
    array = host.array(data, "data")
    static.choice(host.string(method, "method"), "method", ["farmhash64"])
    if not (strings.holds_text(data) or convert.has_dtype(data)):
        raise TypeError("data must be strings or an array with a dtype, got Python numbers")
    convert.require_min_rank(array, "data", 1)
    rows = array.reshape(len(array), math.prod(array.shape[1:]))
    if rows.dtype == object and rows.shape[1] == 1:
        return _fingerprints(rows, "data").view(np.uint8)
    numbers = _fingerprints(rows, "data") if rows.dtype == object else rows
    row_bytes = collected(map(np.ndarray.tobytes, numbers), (len(rows), 1))
    return _fingerprints(row_bytes, "data").view(np.uint8)


@op("SdcaFprint")
def sdca_fprint(input: Any) -> np.ndarray:
    """The 128-bit FarmHash fingerprints of a vector of strings, as `int64` pairs (low, high)."""
    texts = text_vector(input, "input")
    halves = map(import_extra("farmhash", "strings").fingerprint128, texts.tolist())
    pairs = np.array(list(halves), np.uint64).reshape(-1, 2).view(np.int64)
    # The solver's hash table keeps the low halves 0 and 1 for itself.
    pairs[np.isin(pairs[:, 0], (0, 1)), 0] -= 2
    return pairs


def _unchecked_text(value: Any, name: str) -> np.ndarray:
    """An array of objects is taken as it is, since hashing checks each element anyway."""
    return value if type(value) is np.ndarray and value.dtype == object else host.text(value, name)


def _fingerprints(value: Any, name: str) -> np.ndarray:
    texts = _unchecked_text(value, name)
    if texts.size >= _LEAST_FOR_NUMPY:
        return _in_blocks(hash_functions.farm, texts, name)
    return mapped(import_extra("farmhash", "strings").fingerprint64, host.text(texts, name), _WORD)


def _in_blocks(
    function: Callable[[list[bytes]], np.ndarray], texts: np.ndarray, name: str
) -> np.ndarray:
    """Hashes a block while it is in the cache, and encodes it only if it cannot be packed."""
    flat, hashes = texts.ravel(), np.empty(texts.size, _WORD)
    for start in range(0, texts.size, _STRINGS_PER_BLOCK):
        block = slice(start, start + _STRINGS_PER_BLOCK)
        try:
            hashes[block] = function(flat[block].tolist())
        except struct.error:
            hashes[block] = function(strings.as_bytes(flat[block].tolist(), name))
    return hashes.reshape(texts.shape)


def _buckets(hashes: np.ndarray, num_buckets: Any) -> np.ndarray:
    count = np.uint64(static.integer(num_buckets, "num_buckets", 1, 2**63 - 1))
    # NumPy divides by a scalar several times faster than it takes a remainder.
    hashes -= hashes // count * count
    return hashes.view(np.int64)
