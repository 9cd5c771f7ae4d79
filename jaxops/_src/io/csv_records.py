"""CSV records as typed columns."""

from __future__ import annotations

import itertools
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxops._src.base import convert, dtypes, host, raw, static, text_lines
from jaxops._src.base.declaration import op
from jaxops._src.strings import numbers
from jaxops._src.strings.elements import array_list, collected, excerpt

_LINE_ENDS = b"\r\n"
_OPEN_QUOTE = ". If the field goes on in the next line of a file, join the lines into one record"


@op("DecodeCSV", kind="host", select_cols=raw.keyword("select_cols", []))
def decode_csv(
    records: Any,
    record_defaults: Sequence[Any],
    *,
    field_delim: str | bytes = ",",
    use_quote_delim: bool = True,
    na_value: str | bytes = "",
    select_cols: Sequence[int] | None = None,
) -> list[np.ndarray]:
    """Reads CSV records (RFC 4180) into a list of columns, each in the shape of `records`.

    UTF-8's byte-order mark before a record, and a line end after it, are dropped. Numbers are
    read as by `strings.to_number`.

    Args:
        records: Strings that hold one record each.
        record_defaults: For each column, the value of an empty field, which gives the column its
            dtype: Python numbers give `int32` and `float32`. An empty array, such as
            `np.int64([])`, makes the field required.
        field_delim: The byte between fields.
        use_quote_delim: Whether double quotes enclose fields. If not, they are ordinary text.
        na_value: A further spelling of an empty field.
        select_cols: The ascending numbers of the columns to read, if not all. What follows the
            last of them is not looked at.

    >>> ops.io.decode_csv(['1,"Doe, J."', ",Roe\\r\\n"], [-1, ""])
    [array([ 1, -1], dtype=int32), array([b'Doe, J.', b'Roe'], dtype=object)]
    """
    texts = host.text(records, "records")
    defaults = list(map(_default, array_list(record_defaults, "record_defaults")))
    dialect = _Dialect(
        host.string(field_delim, "field_delim"), static.flag(use_quote_delim, "use_quote_delim")
    )
    blanks = {b"", host.string(na_value, "na_value")}
    selected = () if select_cols is None else static.integers(select_cols, "select_cols", 0)
    if not defaults:
        raise ValueError("record_defaults must have an entry for each column, got none")
    if any(earlier >= later for earlier, later in itertools.pairwise(selected)):
        raise ValueError(f"select_cols must ascend without repeats, got {selected}")
    if selected and len(selected) != len(defaults):
        raise ValueError(f"got {len(selected)} select_cols and {len(defaults)} record_defaults")
    columns = selected or range(len(defaults))
    width = columns[-1] + 1
    fields = dialect.fields(texts.ravel().tolist(), width, allows_more=bool(selected))
    values = (
        _column(dialect.unquoted(fields[number::width]), number, default, blanks)
        for number, default in zip(columns, defaults, strict=True)
    )
    return [column.reshape(texts.shape) for column in values]


class _Dialect:
    """Takes records apart. Python's `csv` would take stray quotes for text, and needs `str`."""

    def __init__(self, delimiter: bytes, has_quotes: bool) -> None:
        self._special = _LINE_ENDS + b'"' * has_quotes
        if len(delimiter) != 1 or delimiter in self._special:
            raise ValueError(
                f"field_delim must be one byte that is no quote or line end, got {delimiter!r}"
            )
        self._delimiter, self._has_quotes = delimiter, has_quotes
        quoted = rb'"(?:[^"]++|"")*+"|' * has_quotes
        bare, self._end = re.escape(self._special + delimiter), re.escape(delimiter)
        self._field = rb"[\r\n]*+(%b[^%b]*+)" % (quoted, bare)

    def fields(self, records: list[bytes], width: int, *, allows_more: bool) -> list[bytes]:
        """`width` fields of each record, with their quotes, in one list."""
        lines = [text_lines.without_mark(record, "a record") for record in records]
        lines = text_lines.without_endings(lines)
        joined = self._delimiter.join(lines)
        is_plain = all(lines) and not any(byte in joined for byte in self._special)
        if is_plain and {line.count(self._delimiter) for line in lines} == {width - 1}:
            return joined.split(self._delimiter)
        ending = rb"(?:%b\Z)" % ((self._end + b"|") * allows_more)
        record = re.compile(self._end.join([self._field] * width) + ending)
        fields: list[bytes] = []
        for index, line in enumerate(lines):
            if not (line and (match := record.match(line))):
                raise self._fault(line, index, f"{width}{' or more' * allows_more}")
            fields += match.groups()
        return fields

    def unquoted(self, fields: list[bytes]) -> list[bytes]:
        if not (self._has_quotes and b'"' in b"".join(fields)):
            return fields
        return [text[1:-1].replace(b'""', b'"') if text[:1] == b'"' else text for text in fields]

    def _fault(self, line: bytes, index: int, expected: str) -> ValueError:
        field = re.compile(rb"%b(%b|\Z)" % (self._field, self._end))
        count, position, goes_on = 0, 0, bool(line)
        while goes_on:
            if not (match := field.match(line, position)):
                is_open = self._has_quotes and line.startswith(b'"', position)
                is_open = is_open and line.count(b'"', position) % 2 == 1
                return ValueError(
                    f"expected field {count} of record {index} to be free of quotes and line "
                    f"ends, or wholly in quotes with inner ones doubled; got "
                    f"{excerpt(line[position:])}{_OPEN_QUOTE * is_open}"
                )
            count, position, goes_on = count + 1, match.end(), bool(match[2])
        return ValueError(
            f"expected {expected} fields separated by {self._delimiter!r} in record {index}, "
            f"got {count}: {excerpt(line)}"
        )


def _default(value: Any) -> np.ndarray:
    name = "each entry of record_defaults"
    default = host.array(value, name)
    if default.dtype != object and default.dtype not in numbers.READABLE.dtypes:
        raise TypeError(
            f"{name} must be a string or of {numbers.READABLE.description}, got {default.dtype}"
        )
    if default.ndim > 1 or default.size > 1:
        raise ValueError(f"{name} must be one value or an empty vector, got shape {default.shape}")
    if default.dtype == object or convert.has_dtype(value):
        return default
    if default.dtype.kind == "f":
        return default.astype(dtypes.FLOAT32)
    return default.astype(np.int32) if -(2**31) <= default.item() < 2**31 else default


def _column(texts: list[bytes], number: int, default: np.ndarray, blanks: set[bytes]) -> np.ndarray:
    missing = []
    if not all(texts) or any(blank in texts for blank in blanks if blank):
        missing = [index for index, text in enumerate(texts) if text in blanks]
    if missing and not default.size:
        raise ValueError(f"expected a value in the required field {number} of record {missing[0]}")
    if default.dtype == object:
        column = collected(texts, (len(texts),))
    else:
        for index in missing:
            texts[index] = b"0"
        column = numbers.parsed(texts, default.dtype, lambda i: f"in field {number} of record {i}")
    if missing:
        column[missing] = default
    return column
