"""Splits strings into the rows of a sparse tensor."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

import numpy as np

from jaxops._src.base import dtypes, host, raw, static
from jaxops._src.base.declaration import op, version
from jaxops._src.sparse.tensor import SparseTensor, assemble
from jaxops._src.strings.elements import collected, text_vector

Splitter = Callable[[bytes], list[bytes]]

_TRIPLE = raw.Returns(
    ("indices", "values", "shape"),
    lambda a: (np.array(a.indices, np.int64), a.values, np.array(a.shape, np.int64)),
)


@version(
    "StringSplit",
    sep=raw.fixed(""),
    maxsplit=raw.fixed(-1),
    delimiters=raw.keyword("delimiter"),
    skip_empty=raw.keyword("skip_empty", True),
    returns=_TRIPLE,
)
@op(
    "StringSplitV2",
    kind="host",
    delimiters=raw.fixed(None),
    skip_empty=raw.fixed(False),
    returns=_TRIPLE,
)
def string_split(
    input: Any,
    sep: str | bytes = "",
    *,
    maxsplit: int = -1,
    delimiters: str | bytes | None = None,
    skip_empty: bool = False,
) -> SparseTensor:
    """Splits a vector of strings into a sparse matrix, with a row of tokens for each.

    Args:
        input: The strings.
        sep: What stands between tokens. If it is empty, runs of ASCII white space do.
        maxsplit: Unless negative, the rest after so many splits is the last token. As in
            TensorFlow, it is a token even if it is empty.
        delimiters: In place of those two: each of these bytes ends a token, or if there is none,
            each byte is a token. An empty string has no token then.
        skip_empty: Leaves out empty tokens.

    >>> ops.strings.string_split(["to be", " or "]).to_dense()
    array([[b'to', b'be'],
           [b'or', b'']], dtype=object)
    """
    texts, between = text_vector(input, "input"), host.string(sep, "sep")
    maxsplit = static.integer(maxsplit, "maxsplit")
    if delimiters is None:
        split = _at_separator(between, maxsplit)
    elif between or maxsplit >= 0:
        raise ValueError("delimiters cannot be combined with sep or maxsplit")
    else:
        split = _at_any(host.string(delimiters, "delimiters"))
    skips = static.flag(skip_empty, "skip_empty")
    tokens: list[bytes] = []
    offsets = [0]
    for row in map(split, texts.tolist()):
        tokens += filter(None, row) if skips else row
        offsets.append(len(tokens))
    return _ragged(tokens, np.array(offsets, dtypes.index_dtype()))


def _at_separator(separator: bytes, maxsplit: int) -> Splitter:
    def at_white_space(text: bytes) -> list[bytes]:
        row = text.split(None, maxsplit)
        return [*row, b""] if len(row) == maxsplit else row

    if separator:
        return lambda text: text.split(separator, maxsplit)
    if maxsplit < 0:
        return bytes.split
    return at_white_space if maxsplit else lambda text: [text]


def _at_any(delimiters: bytes) -> Splitter:
    if not delimiters:
        return re.compile(b".", re.DOTALL).findall
    split = re.compile(b"[%b]" % re.escape(delimiters)).split
    return lambda text: split(text) if text else []


def _ragged(tokens: list[bytes], offsets: np.ndarray) -> SparseTensor:
    lengths = np.diff(offsets)
    rows = np.arange(len(lengths), dtype=offsets.dtype).repeat(lengths)
    columns = np.arange(len(tokens), dtype=offsets.dtype) - offsets[rows]
    shape = (len(lengths), int(lengths.max(initial=0)))
    return assemble(np.stack([rows, columns], 1), collected(tokens, rows.shape), len(rows), shape)
