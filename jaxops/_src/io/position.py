"""Where a reader is, how it knows the file again, and the JSON in which that is saved."""

from __future__ import annotations

import dataclasses
import json
import os
import zlib
from collections.abc import Callable
from typing import Any

from jaxops._src.base import files

_VERSION = 2
_COUNTS = {"files", "records", "offset", "number"}
_FIELDS = {1: _COUNTS | {"current"}, 2: _COUNTS | {"current", "previous", "sample"}}

_SAMPLED_BYTES = 2**16

Sample = tuple[int, int]
"""A file's size at some time, and a checksum of the start, middle and end of that many bytes.

It survives a move, a copy and appending, and costs the same for a file of any size.
"""


@dataclasses.dataclass
class Position:
    """The files that are done, the records given, and the place in the file that is `current`.

    Between two files there is only the `previous` one. `sample` is of whichever of them is set.
    """

    files: int = 0
    records: int = 0
    current: str | None = None
    offset: int = 0
    number: int = 0
    previous: str | None = None
    sample: Sample | None = None

    def after_file(self) -> Position:
        return Position(self.files + 1, self.records, previous=self.current, sample=self.sample)

    def among(self, name_at: Callable[[int], str | None]) -> Position:
        """The same position in a list of files, which may have moved since."""
        if self.current is not None:
            moved = self._found(self.current, name_at(self.files), "in")
            return dataclasses.replace(self, current=moved)
        there = name_at(self.files - 1) if self.files else None
        if self.files and there is None:
            raise ValueError(f"the state is past {self.files} files, and the reader has fewer")
        if self.previous is not None:
            self._found(self.previous, there, "just past")
        return self

    def fits(self, path: str) -> bool:
        """Whether the file is the sampled one. If it is missing, only reading it is an error."""
        if self.sample is None or (self.current is not None and not self.number):
            return True  # Nothing of it was given, so a file that was bad may have been replaced.
        return sample_of(path, self.sample[0]) in (self.sample, None)

    def _found(self, saved: str, there: str | None, relation: str) -> str:
        fault = f"the state is {relation} {saved}, and the reader has {there}"
        if there is None or os.path.basename(there) != os.path.basename(saved):
            raise ValueError(fault)
        if not self.fits(there):
            raise ValueError(f"{fault}, which holds other data than the file that was read")
        return there


def sample_of(path: str, size: int | None = None) -> Sample | None:
    """Of a file's first `size` bytes, or all. A pipe has none, since reading it would use it up."""
    if not files.is_file(path):
        return None
    with files.opened(path) as file:
        size, checksum, end = files.size_of(path) if size is None else size, 0, 0
        for start in (0, (size - _SAMPLED_BYTES) // 2, size - _SAMPLED_BYTES):
            start, end = file.seek(max(start, end)), min(max(start, 0) + _SAMPLED_BYTES, size)
            checksum = zlib.crc32(file.read(end - start), checksum)
    return size, checksum


def serialized(position: Position, options: list[Any]) -> bytes:
    return json.dumps(dict(version=_VERSION, reader=options, **vars(position))).encode()


def parsed(state: bytes, options: list[Any]) -> Position:
    try:
        fields = json.loads(state)
        version, reader = fields.pop("version"), fields.pop("reader")
    except (AttributeError, KeyError, TypeError, ValueError):
        raise ValueError(f"expected a reader's state, got {state[:40]!r}") from None
    if version not in list(_FIELDS):
        raise ValueError(f"expected a state of version {_VERSION} or earlier, got {version!r}")
    if reader != options:
        raise ValueError(f"expected the state of a reader of {options}, got one of {reader}")
    if fields.keys() != _FIELDS[version] or not all(map(_is_valid, fields, fields.values())):
        raise ValueError(f"expected a whole position, got {fields}")
    sample = fields.pop("sample", None)
    return Position(**fields, sample=sample and tuple(sample))


def _is_valid(name: str, value: Any) -> bool:
    if name in _COUNTS:
        return _is_count(value)
    if name == "sample" and value is not None:
        return isinstance(value, list) and len(value) == 2 and all(map(_is_count, value))
    return isinstance(value, str | None)


def _is_count(value: Any) -> bool:
    return type(value) is int and value >= 0
