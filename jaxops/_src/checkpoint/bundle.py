"""Reads TensorFlow's V2 checkpoints, or bundles.

`<prefix>.index` is a sorted table. Its empty key holds a header, and each name an entry that says
where in the `<prefix>.data-*` shards the tensor's bytes are. The entry of a partitioned tensor
lists its slices instead, and each of these has an entry under a key of its own.
"""

from __future__ import annotations

import functools
import itertools
import math
from typing import Any

import numpy as np

from jaxops._src.base import dtypes, files
from jaxops._src.checkpoint import schema
from jaxops._src.checkpoint.slices import Slice, slice_key, whole
from jaxops._src.checkpoint.sorted_table import SortedTable, crc32c, damage
from jaxops._src.checkpoint.stored_tensor import Piece, StoredTensor, label_of, shown
from jaxops._src.io import varints
from jaxops._src.io.record_format import masked

_CHUNK_SIZE = 2**18
"""So much is still in the cache when its checksum is taken."""


def index_path(prefix: str) -> str:
    return f"{prefix}.index"


def shard_path(prefix: str, shard: int, count: int) -> str:
    return f"{prefix}.data-{shard:05}-of-{count:05}"


def lengths_checksum(lengths: list[int]) -> int:
    """Strings are stored as their lengths, this checksum of them, and their bytes."""
    return crc32c(b"".join(n.to_bytes(4 if n < 2**32 else 8, "little") for n in lengths))


def bundle_tensors(index: SortedTable) -> dict[bytes, StoredTensor]:
    return Bundle(index).tensors()


class Bundle:
    """A checkpoint's index. The shards are opened only to read a tensor."""

    def __init__(self, index: SortedTable) -> None:
        self.prefix, self.path = index.path.removesuffix(index_path("")), index.path
        rows = {row.key: row for row in index}
        if b"" not in rows:
            raise damage(self.path, 0, "it has no header")
        header = schema.message_in(self.path, rows.pop(b""), schema.messages().BundleHeader)
        schema.require_readable(header.version, self.path)
        if header.endianness:
            raise ValueError(f"the file {self.path} was written on a big-endian machine")
        self.shard_count: int = header.num_shards
        self._offsets = {key: row.offset for key, row in rows.items()}
        entry_type = schema.messages().BundleEntry
        self.entries = {key: schema.message_in(self.path, r, entry_type) for key, r in rows.items()}
        self._require_separate_places()

    def tensors(self) -> dict[bytes, StoredTensor]:
        return {key: self._tensor(key) for key in self.entries if not key.startswith(b"\0")}

    def shard_of(self, entry: Any) -> str:
        return shard_path(self.prefix, entry.shard_id, self.shard_count)

    def require_present(self, name: bytes, entry: Any) -> None:
        path, end = self.shard_of(entry), entry.offset + entry.size
        if (size := files.size_of(path)) < end:
            raise damage(path, size, f"tensor {shown(name)!r} reaches to offset {end}")

    def _require_separate_places(self) -> None:
        places = [
            (e.shard_id, e.offset, e.size, k) for k, e in self.entries.items() if not e.slices
        ]
        free = (0, 0)
        for shard, offset, size, key in sorted(places):
            if min(offset, size) < 0 or (shard, offset) < free or shard >= self.shard_count:
                raise self._damage(key, "a tensor lies in another, or outside the shards")
            free = (shard, offset + size)

    def _tensor(self, name: bytes) -> StoredTensor:
        entry, offset = self.entries[name], self._offsets[name]
        shape = schema.shape_of(entry, self.path, offset)
        slices = schema.slices_of(entry, self.path, offset) if entry.slices else []
        parts = {slice_key(name, part): part for part in slices}
        if not parts.keys() <= self.entries.keys():
            raise self._damage(name, f"a slice of tensor {shown(name)!r} has no entry")
        pieces = [
            Piece(
                part,
                functools.partial(self._read, name, self.entries[key], part.shape),
                functools.partial(self._require_room, name, key, part),
            )
            for key, part in (parts or {name: whole(shape)}).items()
        ]
        return StoredTensor(label_of(name, self.path), shape, entry.dtype, pieces)

    def _require_room(self, name: bytes, key: bytes, part: Slice, dtype: np.dtype) -> None:
        entry, count = self.entries[key], math.prod(part.shape)
        is_text = dtype == dtypes.STRING
        fits = entry.size >= count if is_text else entry.size == count * dtype.itemsize
        if not fits or entry.slices or entry.dtype != self.entries[name].dtype:
            raise self._damage(key, f"{entry.size} bytes do not hold {count} elements of {dtype}")
        self.require_present(name, entry)

    def _read(self, name: bytes, entry: Any, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        path = self.shard_of(entry)
        with files.opened(path, ahead=entry.size) as file:
            file.seek(entry.offset)
            if dtype == dtypes.STRING:
                values, crc = _strings(file.read(entry.size), math.prod(shape))
            else:
                values, crc = _numbers(file, math.prod(shape), dtype)
        if crc is None or masked(crc) != entry.crc32c:
            raise damage(path, entry.offset, f"tensor {shown(name)!r} does not match its checksum")
        return values.reshape(shape)

    def _damage(self, key: bytes, reason: str) -> ValueError:
        return damage(self.path, self._offsets[key], reason)


def _numbers(file: Any, count: int, dtype: np.dtype) -> tuple[np.ndarray, int | None]:
    values = np.empty(count, dtype)
    data, crc = values.view(np.uint8).data, 0
    for start in range(0, len(data), _CHUNK_SIZE):
        chunk = data[start : start + _CHUNK_SIZE]
        crc = crc32c(chunk[: file.readinto(chunk)], crc)
    return values, crc


def _strings(data: bytes, count: int) -> tuple[np.ndarray, int | None]:
    """The checksum is `None` where the lengths are wrong."""
    lengths, end = varints.decoded(data, 0, count)
    if len(lengths) != count or end + 4 + sum(lengths) != len(data):
        return np.empty(0, object), None
    bounds = itertools.pairwise(itertools.accumulate(lengths, initial=end + 4))
    values = np.array([data[first:last] for first, last in bounds], object)
    return values, crc32c(memoryview(data)[end:], lengths_checksum(lengths))
