"""Strings as the bytes of numbers, and as base64."""

from __future__ import annotations

import base64
import re
from typing import Any

import numpy as np
from jax.typing import DTypeLike

from jaxops._src.base import dtypes, host, static
from jaxops._src.base.declaration import op
from jaxops._src.strings.elements import excerpt, mapped

_WEB_SAFE_BASE64 = re.compile(rb"([\w-]*+)(={0,2})")


@op("DecodeRaw", kind="host", dtype="out_type")
def decode_raw(bytes: Any, dtype: DTypeLike, *, little_endian: bool = True) -> np.ndarray:
    """The numbers stored in strings of one length, along a new last axis.

    >>> ops.io.decode_raw([b"\\1\\0\\2\\0"], np.int16)
    array([[1, 2]], dtype=int16)
    """
    texts, dtype = host.text(bytes, "bytes"), static.dtype(dtype, "dtype", dtypes.ANY)
    items = texts.ravel().tolist()
    lengths = sorted(set(map(len, items))) or [0]
    if len(lengths) > 1:
        raise ValueError(
            f"expected strings of one length, got {lengths[0]} to {lengths[-1]} bytes; "
            "decode_padded_raw takes those"
        )
    return _numbers(items, texts.shape, lengths[0], dtype, little_endian)


@op("DecodePaddedRaw", kind="host", dtype="out_type")
def decode_padded_raw(
    input_bytes: Any, fixed_length: int, dtype: DTypeLike, *, little_endian: bool = True
) -> np.ndarray:
    """`decode_raw` of strings that are first cut, or padded with zeros, to `fixed_length` bytes.

    >>> ops.decode_padded_raw(["a", "abcd"], 3, np.uint8).tolist()
    [[97, 0, 0], [97, 98, 99]]
    """
    texts, dtype = host.text(input_bytes, "input_bytes"), static.dtype(dtype, "dtype", dtypes.ANY)
    host.require_untraced(fixed_length, "fixed_length")
    length = static.integer(fixed_length, "fixed_length", 1)
    items = [text[:length].ljust(length, b"\0") for text in texts.flat]
    return _numbers(items, texts.shape, length, dtype, little_endian)


@op("EncodeBase64", kind="host")
def encode_base64(input: Any, *, pad: bool = False) -> np.ndarray:
    """Each string in web-safe base64, which has `-` and `_`. With `pad`, `=` fills its last group.

    >>> ops.io.encode_base64([b"\\xff\\xfe"], pad=True)
    array([b'__4='], dtype=object)
    """
    texts, unwanted = host.text(input, "input"), b"" if static.flag(pad, "pad") else b"="
    return mapped(lambda text: base64.urlsafe_b64encode(text).rstrip(unwanted), texts)


@op("DecodeBase64", kind="host")
def decode_base64(input: Any) -> np.ndarray:
    """The bytes that each string spells in web-safe base64, with its padding or without.

    >>> ops.io.decode_base64(["aGk=", "aGk"]).tolist()
    [b'hi', b'hi']
    """
    return mapped(_from_base64, host.text(input, "input"))


def _numbers(
    items: list[bytes], shape: tuple[int, ...], length: int, dtype: np.dtype, little_endian: Any
) -> np.ndarray:
    if length % dtype.itemsize:
        raise ValueError(f"expected a multiple of {dtype.itemsize} bytes for {dtype}, got {length}")
    octets = np.frombuffer(bytearray().join(items), np.uint8)
    if not static.flag(little_endian, "little_endian"):
        part_size = dtype.itemsize // (2 if dtype.kind == "c" else 1)
        octets.view(f"u{part_size}").byteswap(inplace=True)
    numbers = octets != 0 if dtype.kind == "b" else octets.view(dtype)
    return numbers.reshape(*shape, length // dtype.itemsize)


def _from_base64(text: bytes) -> bytes:
    match = _WEB_SAFE_BASE64.fullmatch(text)
    if match is None:
        raise ValueError(
            f"expected web-safe base64, with - and _ for + and / and no white space; "
            f"got {excerpt(text)}"
        )
    digits, padding = match.groups()
    missing = -len(digits) % 4
    if missing == 3 or len(padding) not in (0, missing):
        raise ValueError(f"expected base64, got {excerpt(text)}, which is cut off or badly padded")
    return base64.urlsafe_b64decode(digits + b"=" * missing)
