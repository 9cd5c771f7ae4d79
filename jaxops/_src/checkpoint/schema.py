"""The protocol buffers in TensorFlow's checkpoints."""

from __future__ import annotations

import functools
import reprlib
from typing import Any

from jaxops._src.checkpoint.slices import WHOLE_AXIS, Extent, Slice, is_possible
from jaxops._src.checkpoint.sorted_table import Row, damage
from jaxops._src.io.messages import declared, parsed

VERSION = {"producer": 1}


@functools.cache
def messages() -> Any:
    return declared(
        Axis={"size": (1, "int64")},
        Shape={"dim": (2, "repeated Axis")},
        Extent={"start": (1, "int64"), "length": (2, "oneof int64")},
        Slice={"extent": (1, "repeated Extent")},
        Version={"producer": (1, "int32"), "min_consumer": (2, "int32")},
        BundleHeader={
            "num_shards": (1, "int32"),
            "endianness": (2, "int32"),
            "version": (3, "Version"),
        },
        BundleEntry={
            "dtype": (1, "int32"),
            "shape": (2, "Shape"),
            "shard_id": (3, "int32"),
            "offset": (4, "int64"),
            "size": (5, "int64"),
            "crc32c": (6, "fixed32"),
            "slices": (7, "repeated Slice"),
        },
        SlicedTensor={
            "name": (1, "string"),
            "shape": (2, "Shape"),
            "dtype": (3, "int32"),
            "slices": (4, "repeated Slice"),
        },
        Contents={"tensors": (1, "repeated SlicedTensor"), "version": (2, "Version")},
        SavedSlice={"name": (1, "bytes"), "slice": (2, "Slice"), "tensor": (3, "bytes")},
        SliceFileRow={"contents": (1, "Contents"), "data": (2, "SavedSlice")},
        CheckpointState={"model_checkpoint_path": (1, "bytes")},
    )


def message_in(path: str, row: Row, message_type: Any) -> Any:
    return parsed(message_type, row.value, f"the file {path} at offset {row.offset}")


def require_readable(version: Any, path: str) -> None:
    if version.min_consumer > VERSION["producer"]:
        raise ValueError(f"the file {path} is in version {version.min_consumer} of its format")


def shape_fields(shape: tuple[int, ...]) -> dict[str, Any]:
    return {"dim": [{"size": size} for size in shape]}


def slice_fields(part: Slice) -> dict[str, Any]:
    return {"extent": [{} if e == WHOLE_AXIS else e._asdict() for e in part.extents]}


def shape_of(tensor: Any, path: str, offset: int) -> tuple[int, ...]:
    shape = tuple(axis.size for axis in tensor.shape.dim)
    if not is_possible(shape):
        raise damage(path, offset, f"no tensor has shape {reprlib.repr(shape)}")
    return shape


def slices_of(tensor: Any, path: str, offset: int) -> list[Slice]:
    shape = shape_of(tensor, path, offset)
    parts = [Slice(shape, tuple(map(_extent_of, part.extent))) for part in tensor.slices]
    for part in parts:
        if not part.fits:
            raise damage(path, offset, f"the slice '{part}' does not fit its tensor")
    return parts


def _extent_of(message: Any) -> Extent:
    return Extent(message.start, message.length) if message.HasField("length") else WHOLE_AXIS
