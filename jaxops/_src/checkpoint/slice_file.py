"""TensorFlow's V1 checkpoints: a sorted table with a row for each slice.

Its empty key holds the list of tensors. A checkpoint may be several such files.
"""

from __future__ import annotations

import functools
import math

import numpy as np

from jaxops._src.base import dtypes, files
from jaxops._src.checkpoint import schema
from jaxops._src.checkpoint.slices import Slice, slice_key
from jaxops._src.checkpoint.sorted_table import MOST_EXPANSION, SortedTable, damage, table_of
from jaxops._src.checkpoint.stored_tensor import Parts, Piece, StoredTensor, label_of, shown
from jaxops._src.io import tensor_proto

_LARGEST_MESSAGE = 2**31 - 2**20
_LONGEST_VARINT = 10


def write_slice_file(path: str, tensors: Parts) -> None:
    row_type, tensor_type = schema.messages().SliceFileRow, tensor_proto.message_type("io")
    head, rows = row_type(contents={"version": schema.VERSION}), {}
    for name, parts in tensors.items():
        first, values = parts[0]
        head.contents.tensors.add(
            name=name.decode(),
            shape=schema.shape_fields(first.full_shape),
            dtype=tensor_proto.type_number(values.dtype),
            slices=[schema.slice_fields(part) for part, _ in parts],
        )
        for part, values in parts:
            if _most_bytes(values) > _LARGEST_MESSAGE:
                raise ValueError(f"a slice of tensor {shown(name)!r} may pass 2 GiB; use `save`")
            tensor = tensor_type(**tensor_proto.listing_of(values)).SerializeToString()
            data = dict(name=name, slice=schema.slice_fields(part), tensor=tensor)
            rows[slice_key(name, part)] = row_type(data=data).SerializeToString()
    files.make_folder_of(path)
    files.write_whole(path, table_of({b"": head.SerializeToString()} | rows))


def slice_file_tensors(table: SortedTable) -> dict[bytes, StoredTensor]:
    path = table.path
    if (row := table.find(b"")) is None:
        raise damage(path, 0, "it has no list of tensors")
    head = schema.message_in(path, row, schema.messages().SliceFileRow)
    if not head.HasField("contents"):
        raise ValueError(f"the file {path} is no V1 checkpoint; a V2 one goes by its prefix")
    schema.require_readable(head.contents.version, path)
    tensors, room = {}, MOST_EXPANSION * table.size
    for tensor in head.contents.tensors:
        parts = schema.slices_of(tensor, path, row.offset)
        room -= sum(math.prod(part.shape) for part in parts)
        if room < 0:
            raise damage(path, row.offset, "it lists more elements than it has bytes")
        name = tensor.name.encode()
        pieces = [Piece(part, functools.partial(_read, table, name, part)) for part in parts]
        shape = schema.shape_of(tensor, path, row.offset)
        tensors[name] = StoredTensor(label_of(name, path), shape, tensor.dtype, pieces)
    return tensors


def _read(table: SortedTable, name: bytes, part: Slice, dtype: np.dtype) -> np.ndarray:
    if (row := table.find(slice_key(name, part))) is None:
        raise damage(table.path, 0, f"it lists but lacks '{part}' of tensor {shown(name)!r}")
    saved = schema.message_in(table.path, row, schema.messages().SliceFileRow).data
    inner = row._replace(value=saved.tensor)
    tensor = schema.message_in(table.path, inner, tensor_proto.message_type("io"))
    try:
        return tensor_proto.listed_elements(tensor, dtype).reshape(part.shape)
    except ValueError as error:
        reason = f"the values of tensor {shown(name)!r} do not have shape {part.shape}"
        raise damage(table.path, row.offset, reason) from error


def _most_bytes(values: np.ndarray) -> int:
    if values.dtype in dtypes.INEXACT.dtypes and values.itemsize > 2:
        return values.nbytes
    text = sum(map(len, values.flat)) if values.dtype == dtypes.STRING else 0
    return text + _LONGEST_VARINT * values.size
