"""Writes numbers and whole arrays as strings."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jaxops._src.base import dtypes, host, static
from jaxops._src.base.declaration import op
from jaxops._src.strings.elements import array_list, mapped

_FILLS = (b"", b" ", b"+", b"-", b"0", b"#")
_MOST_CHARACTERS = 10**6
_UNPRINTABLE = re.compile(rb"""[\x00-\x1f\x7f"'\\]""")
_ESCAPES = {b"\n": b"n", b"\r": b"r", b"\t": b"t", b'"': b'"', b"'": b"'", b"\\": b"\\"}


@op("AsString", kind="host")
def as_string(
    input: Any,
    *,
    precision: int = -1,
    scientific: bool = False,
    shortest: bool = False,
    width: int = -1,
    fill: str | bytes = "",
) -> np.ndarray:
    """Each element as a string, the way C's `printf` writes it.

    A complex number is `(real,imaginary)`, and a bool is `true` or `false` at any width. Strings
    stay as they are, unless a `width` pads them; then `precision` cuts them too.

    Args:
        input: Numbers, bools or strings.
        precision: The digits after the point, or with `shortest` in all. If negative, 6.
        scientific: Writes floats with an exponent, as `%e`.
        shortest: Writes them with one where that is shorter, as `%g`.
        width: The least number of bytes. Spaces pad on the left.
        fill: A flag of `printf`: `0` pads with zeros, `-` pads on the right, `+` or a space
            precedes positive numbers of a signed type, and `#` keeps the point.

    >>> ops.dtypes.as_string([3.14159, -20.0], precision=2, width=6, fill="0")
    array([b'003.14', b'-20.00'], dtype=object)
    """
    array, flag = host.array(input, "input"), host.string(fill, "fill")
    precision = static.integer(precision, "precision", -(2**31), _MOST_CHARACTERS)
    width = max(static.integer(width, "width", -(2**31), _MOST_CHARACTERS), 0)
    scientific, shortest = static.flag(scientific, "scientific"), static.flag(shortest, "shortest")
    if flag not in _FILLS:
        raise ValueError(f"fill must be empty, a space, or one of + - 0 #, got {fill!r}")
    if scientific and shortest:
        raise ValueError("scientific and shortest exclude each other")
    digits = b".%d" % precision if precision >= 0 else b""
    if array.dtype == object:
        return mapped(_printf(flag, width, digits + b"s").__mod__, array) if width else array.copy()
    if array.dtype in dtypes.INEXACT.dtypes:
        notation = b"g" if shortest else b"e" if scientific else b"f"
        write = _float_writer(flag, width, digits + notation)
        return mapped(_by_parts(write) if array.dtype.kind == "c" else write, array)
    if scientific or shortest or digits:
        raise ValueError(f"precision, scientific and shortest are for floats, got {array.dtype}")
    if array.dtype == bool:
        return mapped((b"false", b"true").__getitem__, array)
    flag = flag.strip(b"+ ") if array.dtype.kind == "u" else flag
    return mapped(_printf(flag, width, b"d").__mod__, array)


@op("StringFormat", kind="host")
def string_format(
    inputs: Sequence[Any],
    template: str | bytes = "%s",
    *,
    placeholder: str | bytes = "%s",
    summarize: int = 3,
) -> np.ndarray:
    """A scalar string: `template`, with each `placeholder` replaced by one of a list of arrays.

    They are printed as TensorFlow does, with `summarize` elements at each end of each axis, or
    with all if that is negative. Strings are quoted, and bools are 0 and 1.

    >>> ops.strings.string_format([7, np.arange(9) / 2], "step %s: %s", summarize=2).item()
    b'step 7: [0 0.5 ... 3.5 4]'
    """
    arrays = [host.array(part, "each input") for part in array_list(inputs, "inputs")]
    mark, edge = host.string(placeholder, "placeholder"), static.integer(summarize, "summarize")
    if not mark:
        raise ValueError("placeholder must not be empty")
    first, *rest = host.string(template, "template").split(mark)
    if len(rest) != len(arrays):
        raise ValueError(f"template has {len(rest)} placeholders for {len(arrays)} inputs")
    printed = (_printed(x, x.size if edge < 0 else min(edge, x.size), 1) for x in arrays)
    return np.array(first + b"".join(map(bytes.__add__, printed, rest)), object)


def _printf(flag: bytes, width: int, conversion: bytes) -> bytes:
    return b"%" + flag + (b"%d" % width if width else b"") + conversion


def _float_writer(flag: bytes, width: int, conversion: bytes) -> Callable[[float], bytes]:
    finite, word = _printf(flag, width, conversion), _printf(flag, width, b"s")

    def write(number: float) -> bytes:
        if math.isfinite(number):
            return finite % number
        # Python would pad these with zeros, and drop the sign of NaN.
        sign = b"-" if math.copysign(1, number) < 0 else flag.strip(b"-0#")
        return word % (sign + b"%f" % abs(number))

    return write


def _by_parts(write: Callable[[float], bytes]) -> Callable[[complex], bytes]:
    return lambda number: b"(%b,%b)" % (write(number.real), write(number.imag))


def _printed(array: np.ndarray, edge: int, indent: int) -> bytes:
    if not array.ndim:
        return _printed_element(array.item(), array.dtype) if edge else b"..."
    size, gap = len(array), b"\n" * (array.ndim - 1) + b" " * indent if array.ndim > 1 else b" "
    shown = range(size) if size <= 2 * edge else [*range(edge), *range(size - edge, size)]
    items = [_printed(array[i, ...], edge, indent + 1) for i in shown]
    if size > 2 * edge:
        items.insert(edge, b"..." if edge else gap + b"...")
    return b"[%b]" % gap.join(items)


def _printed_element(item: Any, dtype: np.dtype) -> bytes:
    if isinstance(item, bytes):
        return b'"%b"' % _UNPRINTABLE.sub(_escaped, item)
    if isinstance(item, complex):
        return _by_parts(lambda part: _printed_element(part, np.finfo(dtype).dtype))(item)
    if isinstance(item, int):
        return b"%d" % item
    # Few digits where they give the same number back, and otherwise enough for any.
    few, enough, stored = (15, 17, np.float64) if dtype == np.float64 else (6, 9, np.float32)
    short = _float_writer(b"", 0, b".%dg" % few)(item)
    is_exact = not math.isfinite(item) or stored(float(short)) == item
    return short if is_exact else b"%.*g" % (enough, item)


def _escaped(match: re.Match[bytes]) -> bytes:
    return b"\\" + _ESCAPES.get(match[0], b"%03o" % ord(match[0]))
