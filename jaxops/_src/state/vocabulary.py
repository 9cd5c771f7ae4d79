"""Vocabulary files: a line for each key."""

from __future__ import annotations

import contextlib
import functools
import os
from typing import Any

import numpy as np

from jaxops._src.base import dtypes, host, static, text_lines
from jaxops._src.base.declaration import op
from jaxops._src.state import container
from jaxops._src.state.hash_table import HashTable
from jaxops._src.state.table_ops import initialize_table

_WHOLE_LINE, _LINE_NUMBER = -2, -1


def vocabulary_lines(path: str, count: int = -1) -> list[bytes]:
    """The first `count` lines, or all, without their endings or a UTF-8 byte-order mark."""
    lines = text_lines.read(path)
    while lines and not lines[-1]:
        lines.pop()
    if len(lines) < max(count, 1):
        raise ValueError(f"{path} has {len(lines)} lines, expected at least {max(count, 1)}")
    lines = lines if count == -1 else lines[:count]
    if b"" in lines:
        raise ValueError(f"{path}, line {lines.index(b'') + 1}: the line is empty")
    return lines


@op("InitializeTableFromTextFileV2", kind="container")
def initialize_table_from_text_file(
    table_handle: HashTable,
    filename: str | bytes | os.PathLike[str],
    key_index: int,
    value_index: int,
    *,
    vocab_size: int = -1,
    delimiter: str | bytes = "\t",
    offset: int = 0,
) -> HashTable:
    """`initialize_table` with an entry from each line of a file.

    Lines end as they do for `io.text_line_reader`. A UTF-8 byte-order mark and empty lines at the
    end are dropped; strings keep all their other bytes, spaces included. Errors count lines from 1.

    Args:
        table_handle: A new `hash_table`, or any empty table, of scalar values.
        filename: The file.
        key_index: A column, counted from 0; -1 for the line's number; or -2 for the whole line.
        value_index: The same for the values.
        vocab_size: How many lines to read, or -1 for all.
        delimiter: The byte between columns. There is no quoting.
        offset: The number of the first line, as a key or value.

    >>> ops.io.write_file(logdir / "vocabulary", "cat\\ndog\\n")
    >>> table = ops.hash_table(bytes, np.int64)
    >>> table = ops.initialize_table_from_text_file(table, logdir / "vocabulary", -2, -1)
    >>> table.find(["dog", "eel"], -1).tolist()
    [1, -1]
    """
    table = container.operand(table_handle, "table_handle", HashTable)
    if table.value_shape:
        raise ValueError(f"a line gives a scalar, and the values have shape {table.value_shape}")
    count = static.integer(vocab_size, "vocab_size", -1)
    if count == 0:
        raise ValueError("vocab_size must be positive, or -1 for all lines")
    offset, delimiter = static.integer(offset, "offset"), host.string(delimiter, "delimiter")
    if len(delimiter) != 1:
        raise ValueError(f"delimiter must be one byte, got {delimiter!r}")
    key_index = _column(key_index, "key_index", table.key_dtype)
    value_index = _column(value_index, "value_index", table.dtype)
    path = host.path(filename, "filename")

    entries: dict[Any, tuple[Any, int]] = {}
    for number, line in enumerate(vocabulary_lines(path, count), 1):
        try:
            key = _field(line, key_index, delimiter, number - 1 + offset, table.key_dtype)
            value = _field(line, value_index, delimiter, number - 1 + offset, table.dtype)
            earlier, place = entries.setdefault(key, (value, number))
            if earlier != value and repr(earlier) != repr(value):
                raise ValueError(f"the key {key!r} has another value in line {place}")
        except ValueError as error:
            raise ValueError(f"{path}, line {number}: {error}") from None
    values = np.array([value for value, _ in entries.values()], table.dtype)
    return initialize_table(table, np.array(list(entries), table.key_dtype), values)


def _column(index: Any, name: str, dtype: np.dtype) -> int:
    index = static.integer(index, name, _WHOLE_LINE)
    if index == _LINE_NUMBER and dtype not in dtypes.INTEGER.dtypes:
        raise TypeError(f"{name}=-1 gives line numbers, which need an integer type, not {dtype}")
    if dtype != dtypes.STRING and dtype not in dtypes.REAL.dtypes:
        raise TypeError(f"a file can hold strings and real numbers, not {dtype}")
    return index


def _field(line: bytes, index: int, delimiter: bytes, number: int, dtype: np.dtype) -> Any:
    if index == _LINE_NUMBER:
        return _fitting(number, dtype)
    columns = [line] if index == _WHOLE_LINE else line.split(delimiter)[index:]
    if not columns:
        raise ValueError(f"{line!r} has no column {index} with the delimiter {delimiter!r}")
    text = columns[0]
    if dtype == dtypes.STRING:
        return text
    # Python alone reads 1_0 as 10.
    with contextlib.suppress(ValueError):
        if b"_" not in text:
            return float(text) if dtype in dtypes.FLOAT.dtypes else _fitting(int(text), dtype)
    raise ValueError(f"{text!r} cannot be read as {dtype}")


def _fitting(number: int, dtype: np.dtype) -> int:
    low, high = _limits(dtype)
    if not low <= number <= high:
        raise ValueError(f"{number} does not fit {dtype}")
    return number


@functools.cache
def _limits(dtype: np.dtype) -> tuple[int, int]:
    return np.iinfo(dtype).min, np.iinfo(dtype).max
