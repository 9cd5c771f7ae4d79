"""How each kind of reader splits a file into records."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterator
from os import fsencode

from jaxops._src.base import files, text_lines
from jaxops._src.base.extras import import_extra
from jaxops._src.io import record_format, streams
from jaxops._src.io.record_format import Run
from jaxops._src.io.streams import BadRecord, Stream


@dataclasses.dataclass(frozen=True)
class TFRecords:
    compression: str

    def runs(self, path: str, offset: int, _number: int) -> Iterator[Run]:
        crc32c = import_extra("google_crc32c", "io").value
        with streams.opened(path, self.compression, offset) as stream:
            try:
                yield from record_format.runs(stream, crc32c)
            except BadRecord as error:
                if error.offset:
                    raise
                hint = f"; is it a TFRecord file with compression_type={self.compression!r}?"
                raise BadRecord(f"{error}{hint}", 0) from None

    def key(self, path: str, offset: int, _number: int) -> bytes:
        return b"%s:%d" % (fsencode(path), offset)


@dataclasses.dataclass(frozen=True)
class Lines:
    header_lines: int

    def runs(self, path: str, offset: int, _number: int) -> Iterator[Run]:
        with streams.opened(path, "", 0) as stream:
            while not text_lines.shows_endings(stream.data) and _read_on(stream):
                pass
            text = text_lines.without_mark(stream.data, path)
            at_cr = text_lines.cr_ends_lines(text)
            if offset:
                unwanted = _resume_between_lines(stream, offset)
            else:
                unwanted = self.header_lines
                stream.skip(len(stream.data) - len(text))
            goes_on = True
            while True:
                lines = text_lines.split(stream.data, at_cr=at_cr)
                if goes_on and lines and not lines[-1].endswith(b"\n"):
                    lines.pop()
                offsets = list(itertools.accumulate(map(len, lines), initial=stream.offset))
                values = text_lines.without_endings(lines[unwanted:])
                stream.skip(offsets[-1] - stream.offset)
                if values:
                    yield Run(values, offsets[unwanted:])
                if not goes_on:
                    return
                unwanted, goes_on = max(unwanted - len(lines), 0), _read_on(stream)

    def key(self, path: str, _offset: int, number: int) -> bytes:
        return b"%s:%d" % (fsencode(path), self.header_lines + number + 1)


def _read_on(stream: Stream) -> bool:
    """Doubles the window, so that a long line costs few passes. False at the end of the file."""
    return stream.fill(2 * len(stream.data) + 1)


def _resume_between_lines(stream: Stream, offset: int) -> int:
    """Moves to a saved position, and says how many of the lines from there on were given already.

    The file may have grown since, by the ending of a last line that had none, or by more of it.
    """
    stream.resume_at(offset, behind=1)
    if not stream.fill(2) or stream.data[1] in b"\r\n":
        return 1
    if stream.data[0] not in b"\r\n":
        raise BadRecord("the reader's position is now in the middle of a line", offset)
    stream.skip(1)
    return 0


@dataclasses.dataclass(frozen=True)
class FixedLengths:
    size: int
    header: int
    footer: int
    hop: int
    compression: str

    def runs(self, path: str, offset: int, number: int) -> Iterator[Run]:
        # A gap after the last record may be missing, so a position leaves it out.
        step = min(self.hop, self.size)
        with streams.opened(path, self.compression, offset) as stream:
            if not (number or (stream.skip(self.header) and stream.fill(self.footer))):
                raise BadRecord("it is shorter than its header and footer", stream.offset)
            while stream.skip(self.header + number * self.hop - stream.offset):
                if not stream.fill(self.size + self.footer):
                    break
                data, first = stream.data, stream.offset
                starts = range(0, len(data) - self.size - self.footer + 1, self.hop)
                starts = starts[: len(data) // self.size]  # Overlaps would multiply the memory.
                number += len(starts)
                offsets = [first, *(first + start + step for start in starts)]
                yield Run([data[start : start + self.size] for start in starts], offsets)
            if self.hop == self.size and (extra := len(stream.data) - self.footer):
                reason = f"its last record is cut off, at {extra} of {self.size} bytes"
                raise BadRecord(reason, stream.offset)

    def key(self, path: str, _offset: int, number: int) -> bytes:
        return b"%s:%d" % (fsencode(path), number)


@dataclasses.dataclass(frozen=True)
class WholeFiles:
    """One record for each name: the file's contents, or with `are_read` false, the name itself."""

    are_read: bool

    def runs(self, path: str, _offset: int, number: int) -> Iterator[Run]:
        if not number:
            yield Run([files.read_bytes(path) if self.are_read else fsencode(path)], [0, 0])

    def key(self, path: str, _offset: int, _number: int) -> bytes:
        return fsencode(path)


Format = TFRecords | Lines | FixedLengths | WholeFiles
