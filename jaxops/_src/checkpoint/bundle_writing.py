"""Writes and merges TensorFlow's V2 checkpoints."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, BinaryIO

import numpy as np

from jaxops._src.base import dtypes, files
from jaxops._src.checkpoint import schema
from jaxops._src.checkpoint.bundle import Bundle, index_path, lengths_checksum
from jaxops._src.checkpoint.bundle_commit import replacing
from jaxops._src.checkpoint.slices import require_disjoint, slice_key
from jaxops._src.checkpoint.sorted_table import crc32c
from jaxops._src.checkpoint.stored_tensor import Parts, joined
from jaxops._src.io import varints
from jaxops._src.io.record_format import masked, stored
from jaxops._src.io.tensor_proto import type_number


def write_bundle(prefix: str, tensors: Parts) -> None:
    entries = {}
    with replacing(prefix) as replacement:
        with replacement.new_shard() as file:
            for name, parts in tensors.items():
                first, values = parts[0]
                if first.shape == first.full_shape:
                    entries[name] = _append(file, values)
                    continue
                slices = [schema.slice_fields(part) for part, _ in parts]
                entries[name] = _entry(values.dtype, first.full_shape, slices=slices)
                entries |= {slice_key(name, part): _append(file, piece) for part, piece in parts}
        replacement.commit(entries)


def merge_bundles(bundles: Sequence[Bundle], prefix: str) -> None:
    """The inputs are removed only once the result is whole."""
    _require_compatible(bundles)
    entries: dict[bytes, Any] = {}
    numbers: dict[str, int] = {}
    with replacing(prefix) as replacement:
        for bundle in bundles:
            for key, entry in bundle.entries.items():
                if not entry.slices:
                    bundle.require_present(key, entry)
                    if (shard := bundle.shard_of(entry)) not in numbers:
                        numbers[shard] = replacement.adopt_shard(shard)
                    entries[key] = type(entry)()
                    entries[key].CopyFrom(entry)
                    entries[key].shard_id = numbers[shard]
                elif key in entries:
                    entries[key].slices.extend(entry.slices)
                else:
                    entries[key] = entry
        replacement.commit(entries)
    for bundle in bundles:
        if not files.is_same(bundle.path, index_path(prefix)):
            shards = {bundle.shard_of(e) for e in bundle.entries.values() if not e.slices}
            for path in (bundle.path, *shards):
                files.remove(path)


def _require_compatible(bundles: Sequence[Bundle]) -> None:
    for tensor in joined(bundle.tensors() for bundle in bundles).values():
        require_disjoint([piece.part for piece in tensor.pieces], tensor.label)


def _append(file: BinaryIO, values: np.ndarray) -> Any:
    offset, flat = file.tell(), values.ravel()
    if flat.dtype == dtypes.STRING:
        lengths = [len(item) for item in flat]
        file.write(varints.encoded(*lengths))
        crc = lengths_checksum(lengths)
        data = memoryview(b"".join([stored(crc), *flat]))
    else:
        data, crc = flat.view(np.uint8).data, 0
    file.write(data)
    checksum = masked(crc32c(data, crc))
    size = file.tell() - offset
    return _entry(values.dtype, values.shape, offset=offset, size=size, crc32c=checksum)


def _entry(dtype: np.dtype, shape: tuple[int, ...], **fields: Any) -> Any:
    described = dict(dtype=type_number(dtype), shape=schema.shape_fields(shape))
    return schema.messages().BundleEntry(**described, **fields)
