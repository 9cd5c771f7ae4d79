"""Lengths, substrings, white space and case."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

import numpy as np

from jaxops._src.base import convert, host, static
from jaxops._src.base.convert import TensorLike
from jaxops._src.base.declaration import op
from jaxops._src.strings.elements import collected, excerpt, integer_array, mapped

_UNITS = ("BYTE", "UTF8_CHAR")
_CONTINUATION_BYTES = bytes(range(0x80, 0xC0))
_CHARACTER = re.compile(rb".[\x80-\xbf]*", re.DOTALL)


@op("StringLength", kind="host")
def string_length(input: Any, *, unit: str = "BYTE") -> np.ndarray:
    """The `int32` length of each string, in the `unit` `BYTE` or `UTF8_CHAR`.

    The encoding is not checked: each byte that is no continuation byte counts as a character.

    >>> ops.strings.string_length(["naïve", ""], unit="UTF8_CHAR")
    array([5, 0], dtype=int32)
    """
    texts = host.text(input, "input")
    if static.choice(unit, "unit", _UNITS) == "BYTE":
        return mapped(len, texts, np.int32)
    return mapped(lambda text: len(text.translate(None, _CONTINUATION_BYTES)), texts, np.int32)


@op("Substr", kind="host")
def substr(input: Any, pos: TensorLike, len: TensorLike, *, unit: str = "BYTE") -> np.ndarray:
    """Up to `len` bytes or characters of each string, from `pos` on.

    Args:
        input: Strings.
        pos: Integers that broadcast with them. A negative one counts from the string's end, and
            one outside the string is an error.
        len: Integers of the shape of `pos`. A negative one takes the rest of the string.
        unit: `BYTE` or `UTF8_CHAR`.

    >>> ops.strings.substr("thirteen", [0, -4], [5, 9])
    array([b'thirt', b'teen'], dtype=object)
    """
    texts = host.text(input, "input")
    starts, lengths = integer_array(pos, "pos"), integer_array(len, "len")
    convert.require_same_shape(pos=starts, len=lengths)
    shape = convert.broadcast_shape(input=texts.shape, pos=starts.shape)
    cut = _cut_bytes if static.choice(unit, "unit", _UNITS) == "BYTE" else _cut_characters
    operands = (np.broadcast_to(part, shape).ravel().tolist() for part in (texts, starts, lengths))
    return collected(map(cut, *operands), shape)


@op("StringStrip", kind="host")
def strip(input: Any) -> np.ndarray:
    """Each string without the ASCII white space at its ends.

    >>> ops.strings.strip(["  two words ", "line\\n"]).tolist()
    [b'two words', b'line']
    """
    return mapped(bytes.strip, host.text(input, "input"))


@op("StringLower", kind="host")
def string_lower(input: Any, *, encoding: str = "") -> np.ndarray:
    """Each string in lower case: its ASCII letters, or all of them with `encoding="utf-8"`.

    With that encoding, bytes that are not UTF-8 become U+FFFD.

    >>> ops.string_lower("ÉCOLE", encoding="utf-8").item().decode()
    'école'
    """
    return _recased(input, encoding, bytes.lower, str.lower)


@op("StringUpper", kind="host")
def string_upper(input: Any, *, encoding: str = "") -> np.ndarray:
    """Each string in upper case: its ASCII letters, or all of them with `encoding="utf-8"`.

    With that encoding, bytes that are not UTF-8 become U+FFFD.

    >>> ops.string_upper("café").item().decode()
    'CAFé'
    >>> ops.string_upper("café", encoding="utf-8").item().decode()
    'CAFÉ'
    """
    return _recased(input, encoding, bytes.upper, str.upper)


def _recased(
    input: Any, encoding: Any, of_ascii: Callable[[bytes], bytes], of_unicode: Callable[[str], str]
) -> np.ndarray:
    texts, name = host.text(input, "input"), host.string(encoding, "encoding")
    if name not in (b"", b"utf-8"):
        raise ValueError(f"encoding must be 'utf-8', or '' for ASCII, got {encoding!r}")
    if not name:
        return mapped(of_ascii, texts)
    return mapped(lambda text: of_unicode(text.decode(errors="replace")).encode(), texts)


def _cut_bytes(text: bytes, start: int, length: int) -> bytes:
    return text[_span(text, len(text), start, length)]


def _cut_characters(text: bytes, start: int, length: int) -> bytes:
    characters = _CHARACTER.findall(text)
    return b"".join(characters[_span(text, len(characters), start, length)])


def _span(text: bytes, size: int, start: int, length: int) -> slice:
    if abs(start) > size:
        raise ValueError(f"pos {start} is out of range for {excerpt(text)}, of length {size}")
    start += size * (start < 0)
    return slice(start, None if length < 0 else start + length)
