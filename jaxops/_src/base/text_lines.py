"""Splits text into lines, for everything that reads a text file.

A line ends at an LF, and the CRs before that are part of its ending. Any other CR is text, except
in a file whose first piece has no LF: there a CR ends a line too.
"""

from __future__ import annotations

import codecs
import io

from jaxops._src.base import files

_FIRST_PIECE = 2**18
"""How far beyond its first CR the first piece of a file reaches."""

# The little-endian mark of UTF-32 begins with that of UTF-16.
_WIDE_MARKS = (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


def read(path: str) -> list[bytes]:
    """The lines of a whole file, without their endings."""
    text = without_mark(files.read_bytes(path), path)
    return without_endings(split(text, at_cr=cr_ends_lines(text)))


def without_mark(text: bytes, name: str) -> bytes:
    """Drops the byte-order mark of UTF-8, and refuses that of another encoding."""
    if text.startswith(_WIDE_MARKS):
        encoding = "UTF-32" if text.startswith(_WIDE_MARKS[:2]) else "UTF-16"
        raise ValueError(f"{name} is {encoding}; save it as UTF-8")
    return text.removeprefix(codecs.BOM_UTF8)


def shows_endings(start: bytes) -> bool:
    """Whether `cr_ends_lines` says of the start of a file what it would say of the whole."""
    return b"\n" in start or 0 <= start.find(b"\r") <= len(start) - _FIRST_PIECE


def cr_ends_lines(start: bytes) -> bool:
    first = start.find(b"\r")
    return first >= 0 and start.find(b"\n", 0, first + _FIRST_PIECE) < 0


def split(text: bytes, *, at_cr: bool) -> list[bytes]:
    """The lines with their endings. The last one may have none."""
    if at_cr:
        return text.splitlines(keepends=True)
    lines = io.BytesIO(text).readlines()
    return lines[:-1] if lines and not lines[-1].strip(b"\r") else lines


def without_endings(lines: list[bytes]) -> list[bytes]:
    return [line.rstrip(b"\r\n") for line in lines]
