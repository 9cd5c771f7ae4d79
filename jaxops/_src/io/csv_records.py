"""CSV records as typed columns."""

import codecs
import itertools
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxops._src.base import convert, dtypes, host, raw, static
from jaxops._src.base.declaration import op
from jaxops._src.strings import numbers
from jaxops._src.strings.elements import array_list, collected, excerpt

_LINE_ENDS = b"\r\n"


@op("DecodeCSV", select_cols=raw.keyword("select_cols", []))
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

    A byte-order mark before a record, and a line end after it, are dropped. Numbers are read as
    by `strings.to_number`.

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
    return [
        _column(fields[number::width], number, default, blanks).reshape(texts.shape)
        for number, default in zip(columns, defaults, strict=True)
    ]


class _Dialect:
    """Takes records apart. Python's `csv` would take stray quotes for text, and needs `str`."""

    def __init__(self, delimiter: bytes, has_quotes: bool) -> None:
        self._special = _LINE_ENDS + b'"' * has_quotes
        if len(delimiter) != 1 or delimiter in self._special:
            raise ValueError(
                f"field_delim must be one byte that is no quote or line end, got {delimiter!r}"
            )
        self._delimiter = delimiter
        quoted = rb'"((?:[^"]++|"")*+)"' if has_quotes else rb"(?!)()"
        bare, end = re.escape(self._special + delimiter), re.escape(delimiter)
        self._field = re.compile(rb"[\r\n]*+(?:%b|([^%b]*+))(%b|\Z)" % (quoted, bare, end))

    def fields(self, records: list[bytes], width: int, *, allows_more: bool) -> list[bytes]:
        """`width` fields of each record, in one list."""
        fields: list[bytes] = []
        for index, record in enumerate(records):
            line = record.removeprefix(codecs.BOM_UTF8).rstrip(_LINE_ENDS)
            if len(line.translate(None, self._special)) == len(line):
                row = line.split(self._delimiter) if line else []
            else:
                row = self._scanned(line, index, width if allows_more else None)
            if len(row) != width:
                if len(row) < width or not allows_more:
                    raise ValueError(
                        f"expected {width}{' or more' * allows_more} fields separated by "
                        f"{self._delimiter!r} in record {index}, got {len(row)}: {excerpt(line)}"
                    )
                del row[width:]
            fields += row
        return fields

    def _scanned(self, line: bytes, index: int, most: int | None) -> list[bytes]:
        row: list[bytes] = []
        position, delimiter = 0, self._delimiter
        while delimiter and len(row) != most:
            match = self._field.match(line, position)
            if match is None:
                raise ValueError(
                    f"expected field {len(row)} of record {index} to be free of quotes and line "
                    f"ends, or wholly in quotes with inner ones doubled; got "
                    f"{excerpt(line[position:])}"
                )
            quoted, bare, delimiter = match.groups()
            row.append(bare if quoted is None else quoted.replace(b'""', b'"'))
            position = match.end()
        return row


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
    if any(blank in texts for blank in blanks):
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
