"""Hash buckets and fingerprints, bit for bit as in TensorFlow."""

from __future__ import annotations

import functools
import math
import struct
from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxops._src.base import convert, host, static, strings
from jaxops._src.base.declaration import op
from jaxops._src.base.extras import import_extra
from jaxops._src.strings.elements import collected, mapped, text_vector
from jaxops._src.strings.murmur import murmur

_WORD = np.dtype("<u8")


@op("StringToHashBucketFast", kind="host")
def to_hash_bucket_fast(input: Any, num_buckets: int) -> np.ndarray:
    """Each string's FarmHash fingerprint modulo `num_buckets`, as `int64`.

    Collisions are easy to construct: see `to_hash_bucket_strong` for input that is not trusted.

    >>> ops.strings.to_hash_bucket_fast(["red", "green", "blue"], 1000)
    array([910, 704, 345])
    """
    return _buckets(fingerprints(host.text(input, "input")), num_buckets)


@op("StringToHashBucketStrong", kind="host")
def to_hash_bucket_strong(input: Any, num_buckets: int, key: Sequence[int]) -> np.ndarray:
    """Each string's SipHash-2-4 modulo `num_buckets`, under a `key` of two 64-bit integers."""
    return _buckets(strong_hashes(host.text(input, "input"), key, "key"), num_buckets)


@op("StringToHashBucket", kind="host")
def to_hash_bucket(string_tensor: Any, num_buckets: int) -> np.ndarray:
    """Each string's MurmurHash64A modulo `num_buckets`: TensorFlow's oldest buckets."""
    texts = host.text(string_tensor, "string_tensor")
    return _buckets(murmur(texts.ravel().tolist()).reshape(texts.shape), num_buckets)


@op("Fingerprint", kind="host")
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
        return fingerprints(rows).view(np.uint8)
    numbers = fingerprints(rows) if rows.dtype == object else rows
    row_bytes = collected(map(np.ndarray.tobytes, numbers), (len(rows), 1))
    return fingerprints(row_bytes).view(np.uint8)


@op("SdcaFprint", kind="host")
def sdca_fprint(input: Any) -> np.ndarray:
    """The 128-bit FarmHash fingerprints of a vector of strings, as `int64` pairs (low, high)."""
    texts = text_vector(input, "input")
    hashes = map(import_extra("farmhash", "strings").Fingerprint128, texts.tolist())
    # The package puts FarmHash's low half in the high bits of its integer.
    pairs = (
        np.array([divmod(each, 2**64) for each in hashes], np.uint64).reshape(-1, 2).view(np.int64)
    )
    # The solver's hash table keeps the low halves 0 and 1 for itself.
    pairs[np.isin(pairs[:, 0], (0, 1)), 0] -= 2
    return pairs


def fingerprints(texts: np.ndarray) -> np.ndarray:
    return mapped(import_extra("farmhash", "strings").Fingerprint64, texts, _WORD)


def strong_hashes(texts: np.ndarray, key: Any, name: str) -> np.ndarray:
    halves = static.integers(key, name)
    if len(halves) != 2 or not all(-(2**63) <= half < 2**64 for half in halves):
        raise ValueError(f"{name} must be two integers of 64 bits")
    secret = struct.pack("<2Q", *(half % 2**64 for half in halves))
    siphash = import_extra("siphashc", "strings").siphash
    return mapped(functools.partial(siphash, secret), texts, _WORD)


def _buckets(hashes: np.ndarray, num_buckets: Any) -> np.ndarray:
    count = np.uint64(static.integer(num_buckets, "num_buckets", 1, 2**63 - 1))
    # NumPy divides by a scalar several times faster than it takes a remainder.
    hashes -= hashes // count * count
    return hashes.view(np.int64)
