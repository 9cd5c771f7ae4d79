"""Between the bytes of a `.tflite` and the schema's objects. It trusts no size and no offset."""

from __future__ import annotations

import copy
import io
import struct
import zipfile
from typing import Any

import numpy as np

from jaxops._src.base.extras import import_extra
from jaxops._src.lite import schema

_ALIGNMENT = 16
"""The runtimes read constants in place, with vector instructions."""


def unpacked(data: bytes) -> Any:
    """The file as the schema's objects, with all data that follows the flatbuffer inside them."""
    if data[4:8] != schema.IDENTIFIER:
        raise ValueError("this is not a .tflite model: the mark TFL3 is missing")
    try:
        root = schema.generated().Model.GetRootAs(_Checked(data))
        parts = map(root.Subgraphs, range(root.SubgraphsLength()))
        if sum(part.TensorsLength() + part.OperatorsLength() for part in parts) > len(data) // 4:
            raise ValueError("it lists more tensors and operators than it has room for")
        model = schema.generated().ModelT.InitFromObj(root)
    except (struct.error, OverflowError, TypeError, ValueError) as error:
        raise damaged(str(error)) from error
    if model.version != schema.VERSION or not model.subgraphs:
        raise damaged(
            f"it has schema version {model.version} and {len(items(model.subgraphs))} graphs"
        )
    for buffer in items(model.buffers):
        if buffer.offset > 1:
            buffer.data, buffer.offset, buffer.size = _span(data, buffer.offset, buffer.size), 0, 0
    for operator in (each for part in model.subgraphs for each in items(part.operators)):
        if operator.largeCustomOptionsOffset > 1:
            span = operator.largeCustomOptionsOffset, operator.largeCustomOptionsSize
            operator.customOptions = _span(data, *span)
            operator.largeCustomOptionsOffset = operator.largeCustomOptionsSize = 0
    return model


def packed(model: Any) -> bytes:
    builder = import_extra("flatbuffers", "lite").Builder()
    model.buffers = [_Aligned(buffer) for buffer in model.buffers]
    builder.Finish(model.Pack(builder), schema.IDENTIFIER)
    return bytes(builder.Output())


def with_attachments(data: bytes, original: bytes) -> bytes:
    """A model's labels and vocabularies follow it in the file, as a ZIP archive."""
    if not zipfile.is_zipfile(io.BytesIO(original)):
        return data
    result = io.BytesIO(data)
    try:
        with zipfile.ZipFile(io.BytesIO(original)) as old, zipfile.ZipFile(result, "a") as new:
            for entry in old.infolist():
                new.writestr(copy.copy(entry), old.read(entry))
    except zipfile.BadZipFile as error:
        raise ValueError(f"the files attached to the model are damaged: {error}") from error
    return result.getvalue()


def damaged(cause: str) -> ValueError:
    return ValueError(f"the model is cut off or damaged: {cause}")


def items(vector: Any) -> list[Any]:
    """A vector of the schema, which is `None` where it is empty."""
    return vector.tolist() if isinstance(vector, np.ndarray) else vector or []


def _span(data: bytes, offset: int, size: int) -> np.ndarray:
    if offset + size > len(data):
        raise damaged(f"a buffer ends at byte {offset + size}, past its end")
    return np.frombuffer(data, np.uint8, size, offset)


class _Checked(bytes):
    """The schema's reader slices strings out unchecked, and would cut a long one short."""

    copied = 0

    def __getitem__(self, span: Any) -> Any:
        self.copied += span.stop - span.start
        if super().__getitem__(slice(span.stop, span.stop + 1)) != b"\0":
            raise ValueError(f"the string at byte {span.start} has no end")
        if self.copied > 16 * len(self):
            raise ValueError("its strings are far longer than the file")
        return super().__getitem__(span)


class _Aligned:
    def __init__(self, buffer: Any) -> None:
        self._buffer = buffer

    def Pack(self, builder: Any) -> int:
        if self._buffer.data is not None:
            builder.Prep(_ALIGNMENT, len(self._buffer.data))
        return self._buffer.Pack(builder)
