"""Reads numbers from strings."""

from __future__ import annotations

import contextlib
import decimal
import math
import re
from collections.abc import Callable
from typing import Any

import numpy as np
from jax.typing import DTypeLike

from jaxops._src.base import dtypes, host, static
from jaxops._src.base.declaration import op
from jaxops._src.strings.elements import excerpt

READABLE = dtypes.kind("an integer type, float32 or float64", dtypes.INTEGER, "f4", "f8")

_HEXADECIMAL = re.compile(rb"\s*[+-]?0x[0-9a-f.]+(p[+-]?\d+)?\s*", re.IGNORECASE)
_NAN_WITH_PAYLOAD = re.compile(rb"\s*([+-]?nan)\(\w*\)\s*", re.IGNORECASE)


@op("StringToNumber", kind="host", dtype="out_type")
def to_number(string_tensor: Any, *, dtype: DTypeLike = np.float32) -> np.ndarray:
    """The number that each string spells, as an integer type, `float32` or `float64`.

    White space around it is passed over. Integers are decimal and must fit `dtype`. Floats are
    written as in C, with `inf`, `nan` and hexadecimal, and those too large become infinite.

    >>> ops.strings.to_number(["1.5", " -2e3 ", "inf"]).tolist()
    [1.5, -2000.0, inf]
    """
    texts = host.text(string_tensor, "string_tensor")

    def place(index: int) -> str:
        return f"at index {list(map(int, np.unravel_index(index, texts.shape)))}"

    numbers = parsed(texts.ravel().tolist(), static.dtype(dtype, "dtype", READABLE), place)
    return numbers.reshape(texts.shape)


def parsed(texts: list[bytes], dtype: np.dtype, place: Callable[[int], str]) -> np.ndarray:
    """The numbers as a vector. `place` says for an error where the text of an index stands."""
    if dtype.kind != "f":
        return _read(texts, dtype, int, lambda i: f"an integer that fits {dtype} {place(i)}")
    doubles = _read(texts, np.dtype(np.float64), float, lambda i: f"a number {place(i)}")
    return doubles if dtype == np.float64 else _rounded_once(doubles, texts)


def _read(
    texts: list[bytes], dtype: np.dtype, builtin: type, expected: Callable[[int], str]
) -> np.ndarray:
    stray = b"_-" if dtype.kind == "u" else b"_"  # Python reads "1_000", and "-0" as unsigned.
    if not any(map(b"".join(texts).__contains__, stray)):
        with contextlib.suppress(ValueError, OverflowError):
            return np.fromiter(map(builtin, texts), dtype, len(texts))
    numbers = np.empty(len(texts), dtype)
    for index, text in enumerate(texts):
        try:
            numbers[index] = _float(text) if builtin is float else _plain(int, text, stray)
        except (ValueError, OverflowError):
            raise ValueError(f"expected {expected(index)}, got {excerpt(text)}") from None
    return numbers


def _plain(builtin: type, text: bytes, stray: bytes) -> Any:
    if any(byte in text for byte in stray):
        raise ValueError
    return builtin(text)


def _float(text: bytes) -> float:
    if nan := _NAN_WITH_PAYLOAD.fullmatch(text):
        return float(nan[1])
    if not _HEXADECIMAL.fullmatch(text):
        return _plain(float, text, b"_")
    try:
        return float.fromhex(text.decode())
    except OverflowError:
        return -math.inf if text.lstrip().startswith(b"-") else math.inf


def _rounded_once(doubles: np.ndarray, texts: list[bytes]) -> np.ndarray:
    """As `float32`. Where a double lies halfway between two, its text knows which is nearer."""
    with np.errstate(over="ignore", under="ignore"):
        below, above = (np.nextafter(doubles, end).astype(np.float32) for end in (-np.inf, np.inf))
        singles = doubles.astype(np.float32)
    for index in np.flatnonzero((below < above) & (doubles.view(np.uint64) & 1 == 0)).tolist():
        if not _HEXADECIMAL.fullmatch(texts[index]):
            written = decimal.Decimal(texts[index].decode())
            halfway = decimal.Decimal.from_float(doubles[index])
            if written != halfway:
                singles[index] = (below if written < halfway else above)[index]
    return singles
