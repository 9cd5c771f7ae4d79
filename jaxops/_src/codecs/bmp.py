"""Uncompressed BMP files of 8, 24 or 32 bits a pixel."""

from __future__ import annotations

import struct

import numpy as np

from jaxops._src.codecs import codec

_HEADER = struct.Struct("<10xIIii2xHI12xI4x")
_PLAIN, _MASKED, _MASKED_WITH_ALPHA = 0, 3, 6
_BYTE_OF_MASK = {0xFF << 8 * byte: byte for byte in range(4)}


def decode(data: bytes, channels: int) -> np.ndarray:
    if channels == 1:
        raise ValueError("channels must be 0, 3 or 4 for a BMP file, got 1")
    header = codec.piece("BMP", data, 0, _HEADER.size)
    start, header_size, width, height, bits, compression, colors = _HEADER.unpack(header)
    if header_size < 40:
        raise ValueError(f"expected a Windows BMP header of 40 bytes or more, got {header_size}")
    if bits not in (8, 24, 32) or compression not in (_PLAIN, _MASKED, _MASKED_WITH_ALPHA):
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
    masks = _masks(data[_HEADER.size : start]) if count == 4 and compression != _PLAIN else None
    if masks and not _BYTE_OF_MASK.keys() >= set(masks[:3]):
        pixels = _bit_fields(pixels.copy().view("<u4"), masks)
    elif count > 1:
        order = [_BYTE_OF_MASK[mask] for mask in masks[:3]] if masks else [2, 1, 0]
        order += set(range(count)).difference(order)
        pixels = np.stack([pixels[..., byte] for byte in order], axis=-1)
    elif channels and (table := data[14 + header_size : start][: 4 * (colors or 256)]):
        palette = np.frombuffer(table, np.uint8, len(table) // 4 * 4).reshape(-1, 4)[:, 2::-1]
        pixels = codec.colors_of("BMP", pixels[..., 0], palette)
    return codec.with_channels(pixels, channels)


def _masks(table: bytes) -> list[int] | None:
    """The bits of red, green, blue and any alpha, or `None` where a program has left them out."""
    masks: list[int] = []
    for (mask,) in struct.iter_unpack("<I", table[: min(len(table) // 4, 4) * 4]):
        is_one_run = mask and not mask & (mask + (mask & -mask))
        if not is_one_run or mask & sum(masks):
            break
        masks.append(mask)
    return masks if len(masks) >= 3 else None


def _bit_fields(words: np.ndarray, masks: list[int]) -> np.ndarray:
    """RGBA, with each field scaled to fill a byte."""
    levels = np.concatenate([np.rint((words & mask) * (255 / mask)) for mask in masks], axis=-1)
    return codec.with_channels(levels.astype(np.uint8), 4)
