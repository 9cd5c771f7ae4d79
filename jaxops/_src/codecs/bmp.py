"""Uncompressed BMP files of 8, 24 or 32 bits a pixel."""

import struct

import numpy as np

from jaxops._src.codecs import codec

_HEADER = struct.Struct("<10xIIii2xHI12xI4x")
_PLAIN, _MASKED = 0, 3
_BYTE_OF_MASK = {0xFF << 8 * byte: byte for byte in range(4)}


def decode(data: bytes, channels: int) -> np.ndarray:
    if channels == 1:
        raise ValueError("channels must be 0, 3 or 4 for a BMP file, got 1")
    header = codec.piece("BMP", data, 0, _HEADER.size)
    start, header_size, width, height, bits, compression, colors = _HEADER.unpack(header)
    if header_size < 40:
        raise ValueError(f"expected a Windows BMP header of 40 bytes or more, got {header_size}")
    if (bits, compression) not in ((8, _PLAIN), (24, _PLAIN), (32, _PLAIN), (32, _MASKED)):
        raise ValueError(
            "expected an uncompressed BMP file of 8, 24 or 32 bits a pixel, "
            f"got {bits} bits with compression {compression}"
        )
    codec.require_size("BMP", abs(height), width)
    if start < 14 + header_size:
        raise codec.damaged("BMP", "its pixels begin inside its header")
    count = bits // 8
    row_size = (width * count + 3) // 4 * 4
    stored = np.frombuffer(codec.piece("BMP", data, start, abs(height) * row_size), np.uint8)
    rows = stored.reshape(-1, row_size)[:: -1 if height > 0 else 1, : width * count]
    pixels = rows.reshape(-1, width, count)
    if count > 1:
        order = _masked_order(data) if compression == _MASKED else [2, 1, 0, 3][:count]
        pixels = np.stack([pixels[..., byte] for byte in order], axis=-1)
    elif channels and (table := data[14 + header_size : start][: 4 * (colors or 256)]):
        palette = np.frombuffer(table, np.uint8, len(table) // 4 * 4).reshape(-1, 4)[:, 2::-1]
        pixels = codec.colors_of("BMP", pixels[..., 0], palette)
    return codec.with_channels(pixels, channels)


def _masked_order(data: bytes) -> list[int]:
    """Which bytes hold red, green and blue, and then the one that is left."""
    masks = struct.unpack("<3I", codec.piece("BMP", data, _HEADER.size, 12))
    if len(_BYTE_OF_MASK.keys() & masks) < 3:
        raise ValueError(f"expected a byte for each colour, got the masks {[*map(hex, masks)]}")
    order = [_BYTE_OF_MASK[mask] for mask in masks]
    return [*order, *{0, 1, 2, 3}.difference(order)]
