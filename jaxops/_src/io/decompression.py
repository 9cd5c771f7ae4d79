"""Decompresses strings, up to a limit on their size."""

from __future__ import annotations

import functools
import sys
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from jaxops._src.base import host, raw, static
from jaxops._src.base.declaration import op
from jaxops._src.base.extras import import_extra

_DEFAULT_LIMIT = 2**30
_PIECE = 2**16
_MOST_KEPT = 2**24
"""Larger results are measured first and then decompressed again, so that a refusal holds little."""


@op("DecodeCompressed", kind="host", max_size=raw.fixed(_DEFAULT_LIMIT))
def decode_compressed(
    bytes: Any, *, compression_type: str = "", max_size: int = _DEFAULT_LIMIT
) -> np.ndarray:
    """Decompresses each string. Data that is cut off, or has a wrong checksum, is an error.

    Args:
        bytes: Strings of any shape. Each may be several compressed streams in a row.
        compression_type: `"ZLIB"`, `"GZIP"`, `"ZSTD"`, or `""` for data that is not compressed.
        max_size: The most bytes, by default 1 GiB, that the strings may decompress to together.
            More are refused before their memory is taken.

    >>> import gzip
    >>> ops.io.decode_compressed([gzip.compress(b"hello")], compression_type="GZIP")
    array([b'hello'], dtype=object)
    """
    strings, limit = host.text(bytes, "bytes"), static.integer(max_size, "max_size", 0)
    kind = static.choice(compression_type, "compression_type", ("ZLIB", "GZIP", "ZSTD", ""))
    return _decompressed(strings, kind, limit) if kind else strings


def _decompressed(strings: np.ndarray, kind: str, limit: int) -> np.ndarray:
    results, total = [], 0
    for number, data in enumerate(strings.flat):
        kept = []
        for piece in _pieces(data, kind, number):
            total += len(piece)
            if total > limit:
                raise ValueError(
                    f"expected at most max_size={limit} bytes; string {number} passes it"
                )
            if total <= _MOST_KEPT:
                kept.append(piece)
        if total <= _MOST_KEPT:
            results.append(b"".join(kept))
    for number in range(len(results), strings.size):
        results.append(b"".join(_pieces(strings.flat[number], kind, number)))
    return np.array(results, object).reshape(strings.shape)


def _pieces(data: bytes, kind: str, number: int) -> Iterator[bytes]:
    new_stream, failure = _codec(kind)
    stream = new_stream()
    for start in range(0, len(data), _PIECE):
        pending, may_have_more = data[start : start + _PIECE], False
        while pending or may_have_more:
            stream = new_stream() if stream.eof else stream
            try:
                piece = stream.decompress(pending, _PIECE)
            except failure as error:
                raise ValueError(f"string {number} is damaged: expected {kind}: {error}") from error
            yield piece
            # zlib hands back the input that it has not used yet, and Zstandard keeps it.
            pending = stream.unused_data if stream.eof else getattr(stream, "unconsumed_tail", b"")
            may_have_more = len(piece) == _PIECE and not stream.eof
    if data and not stream.eof:
        raise ValueError(f"string {number} is cut off: expected more {kind} data")


def _codec(kind: str) -> tuple[Any, type[Exception]]:
    if kind == "ZSTD":
        package = "compression" if sys.version_info >= (3, 14) else "backports"
        zstd = import_extra(f"{package}.zstd", "io")
        return zstd.ZstdDecompressor, zstd.ZstdError
    return functools.partial(zlib.decompressobj, 31 if kind == "GZIP" else 15), zlib.error
