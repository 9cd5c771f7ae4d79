"""PNG files of every depth. Pillow only undoes the rows' filters, as it has no 16-bit colour."""

from __future__ import annotations

import struct
import zlib
from typing import NamedTuple

import numpy as np

from jaxops._src.codecs import codec

SIGNATURE = b"\x89PNG\r\n\x1a\n"

_HEADER = struct.Struct(">IIBBBBB")
_PALETTE = 3
_COLOR_TYPES = (0, 4, 2, 6)
"""For 1, 2, 3 and 4 channels."""
_DEPTHS = {0: (1, 2, 4, 8, 16), 2: (8, 16), _PALETTE: (1, 2, 4, 8), 4: (8, 16), 6: (8, 16)}
_ADAM7 = (
    (0, 0, 8, 8),
    (0, 4, 8, 8),
    (4, 0, 8, 4),
    (0, 2, 4, 4),
    (2, 0, 4, 2),
    (0, 1, 2, 2),
    (1, 0, 2, 1),
)
"""The first row and column of each pass of an interlaced image, and its steps."""
_SRGB_GAMMA = 45455
_BYTES_AT_ONCE = 2**16


class _Header(NamedTuple):
    width: int
    height: int
    depth: int
    color_type: int
    compression: int = 0
    filtering: int = 0
    interlacing: int = 0


def decode(data: bytes, channels: int) -> np.ndarray:
    """`uint16` pixels of a 16-bit file, and `uint8` ones of any other."""
    chunks = _chunks(data)
    header = _header(chunks.get(b"IHDR", b""))
    pixels, transparent = _samples(header, chunks.get(b"IDAT", b"")), chunks.get(b"tRNS", b"")
    if header.color_type == _PALETTE:
        palette = _palette(chunks.get(b"PLTE", b""), transparent)
        return codec.colors_of("PNG", pixels[..., 0], _converted(palette, channels, chunks))
    scale = 255 // (2**header.depth - 1) if header.depth < 8 else 1
    levels = pixels * np.uint8(scale) if scale > 1 else pixels
    if channels == 4 and header.color_type in (0, 2) and len(transparent) == 2 * pixels.shape[-1]:
        key = np.frombuffer(transparent, ">u2") & (2**header.depth - 1)
        is_opaque = (pixels != key).any(axis=-1)
        levels = np.dstack([levels, is_opaque * levels.dtype.type(np.iinfo(levels.dtype).max)])
    return _converted(levels, channels, chunks)


def encode(pixels: np.ndarray, compression: int = -1) -> bytes:
    """`pixels` are `uint8` or `uint16`, with 1 to 4 channels."""
    height, width, channels = pixels.shape
    rows = np.ascontiguousarray(pixels, pixels.dtype.newbyteorder(">")).view(np.uint8)
    step = channels * pixels.itemsize
    padded = np.pad(rows.reshape(height, -1), [(1, 0), (step, 0)])
    deflater = zlib.compressobj(compression, memLevel=9, strategy=zlib.Z_FILTERED)
    count = _BYTES_AT_ONCE // padded.shape[1] + 1
    strips = (_filtered(padded[row : row + count + 1], step) for row in range(0, height, count))
    stream = b"".join(deflater.compress(strip.tobytes()) for strip in strips) + deflater.flush()
    header = _Header(width, height, 8 * pixels.itemsize, _COLOR_TYPES[channels - 1])
    chunks = {b"IHDR": _HEADER.pack(*header), b"IDAT": stream, b"IEND": b""}
    return SIGNATURE + b"".join(
        len(body).to_bytes(4) + name + body + zlib.crc32(name + body).to_bytes(4)
        for name, body in chunks.items()
    )


def _filtered(padded: np.ndarray, step: int) -> np.ndarray:
    """Each row but the first, after the number of the filter that leaves the least of it."""
    wide = padded.astype(np.int16)
    left, above, corner = wide[1:, :-step], wide[:-1, step:], wide[:-1, :-step]
    to_left, to_above, to_corner = (abs(left + above - corner - x) for x in (left, above, corner))
    nearest = np.where(to_above <= to_corner, above, corner)
    nearest = np.where(to_left <= np.minimum(to_above, to_corner), left, nearest)
    guesses = (0, left, above, (left + above) >> 1, nearest)
    residues = np.stack([(wide[1:, step:] - guess).astype(np.int8) for guess in guesses])
    best = abs(residues).view(np.uint8).sum(axis=2, dtype=np.uint32).argmin(axis=0)
    return np.column_stack([best.astype(np.int8), residues[best, np.arange(len(best))]])


def _chunks(data: bytes) -> dict[bytes, bytes]:
    """The first sound chunk of each name, and all the pixel data in one."""
    chunks: dict[bytes, bytes] = {}
    stream, position = [], len(SIGNATURE)
    while b"IEND" not in chunks:
        size, name = struct.unpack(">I4s", codec.piece("PNG", data, position, 8))
        if not name.isalpha():
            raise codec.damaged("PNG", f"no chunk begins at byte {position}")
        body = codec.piece("PNG", data, position + 8, size)
        checksum = int.from_bytes(codec.piece("PNG", data, position + 8 + size, 4))
        position += size + 12
        is_critical = name[:1].isupper()
        if zlib.crc32(body, zlib.crc32(name)) != checksum:
            if is_critical:
                raise codec.damaged("PNG", f"its {name.decode()} chunk fails its checksum")
        elif name == b"IDAT":
            stream.append(body)
        elif is_critical and name not in (b"IHDR", b"PLTE", b"IEND"):
            raise ValueError(f"the PNG file needs a {name.decode()} chunk, which is not standard")
        else:
            chunks.setdefault(name, body)
    return chunks | {b"IDAT": b"".join(stream)}


def _header(chunk: bytes) -> _Header:
    if len(chunk) != _HEADER.size:
        raise codec.damaged("PNG", "it has no header")
    header = _Header(*_HEADER.unpack(chunk))
    is_known = header.compression == header.filtering == 0 and header.interlacing < 2
    if not is_known or header.depth not in _DEPTHS.get(header.color_type, ()):
        raise codec.damaged("PNG", f"its header is {header._asdict()}")
    codec.require_size("PNG", header.height, header.width)
    return header


def _samples(header: _Header, stream: bytes) -> np.ndarray:
    count = 1 if header.color_type == _PALETTE else _COLOR_TYPES.index(header.color_type) + 1
    samples = np.empty((header.height, header.width, count), f"u{max(header.depth // 8, 1)}")
    inflater = zlib.decompressobj()
    for top, left, down, across in _ADAM7 if header.interlacing else [(0, 0, 1, 1)]:
        part = samples[top::down, left::across]
        if part.size:
            size = len(part) * (1 + -(-part[0].size * header.depth // 8))
            try:
                rows = np.frombuffer(inflater.decompress(stream, size), np.uint8)
            except zlib.error as error:
                raise codec.damaged("PNG", f"its pixels cannot be decompressed ({error})") from None
            if rows.size < size:
                raise codec.damaged("PNG", "it has fewer pixels than its header counts")
            part[...] = _unpacked(rows.reshape(len(part), -1), count, header.depth)[
                :, : len(part[0])
            ]
            stream = inflater.unconsumed_tail
    return samples


def _unpacked(rows: np.ndarray, count: int, depth: int) -> np.ndarray:
    if depth == 16:
        # A filter relates only bytes of the same weight, so each weight is an 8-bit image.
        halves = (np.hstack([rows[:, :1], rows[:, first::2]]) for first in (1, 2))
        high, low = (_unfiltered(half, count) for half in halves)
        return high.astype(np.uint16) << 8 | low
    packed = _unfiltered(rows, count)
    if depth == 8:
        return packed
    shifts = np.arange(8 - depth, -1, -depth).astype(np.uint8)
    return (packed >> shifts & (2**depth - 1)).reshape(len(rows), -1, 1)


def _unfiltered(rows: np.ndarray, count: int) -> np.ndarray:
    if (last := rows[:, 0].max()) > 4:
        raise codec.damaged("PNG", f"a row has the unknown filter {last}")
    mode, size = ("L", "LA", "RGB", "RGBA")[count - 1], ((rows.shape[1] - 1) // count, len(rows))
    stored = zlib.compress(rows.data, level=0)
    return np.atleast_3d(codec.pillow().frombytes(mode, size, stored, "zip", mode))


def _palette(colors: bytes, alphas: bytes) -> np.ndarray:
    count = len(colors) // 3
    if not count or len(colors) % 3:
        raise codec.damaged("PNG", f"its palette has {len(colors)} bytes")
    palette = np.frombuffer(colors, np.uint8).reshape(count, 3)
    if not 0 < len(alphas) <= count:
        return palette
    return np.column_stack([palette, np.frombuffer(alphas.ljust(count, b"\xff"), np.uint8)])


def _converted(pixels: np.ndarray, channels: int, chunks: dict[bytes, bytes]) -> np.ndarray:
    if channels != 1 or pixels.shape[-1] < 3:
        return codec.with_channels(pixels, channels)
    gamma = _SRGB_GAMMA if b"sRGB" in chunks else int.from_bytes(chunks.get(b"gAMA", b"")[:4])
    return _grey(pixels[..., :3], gamma / 1e5 or 1)[..., None]


def _grey(colors: np.ndarray, gamma: float) -> np.ndarray:
    """BT.601's weights as libpng applies them: to linear light, if the file states its gamma."""
    top = np.iinfo(colors.dtype).max

    def curve(power: float) -> np.ndarray:
        return np.floor(top * (np.arange(top + 1) / top) ** power + 0.5).astype(colors.dtype)

    is_linear = abs(gamma - 1) <= 0.05
    light = colors if is_linear else curve(1 / gamma)[colors]
    red, green, blue = (light[..., channel].astype(np.uint32) for channel in range(3))
    half = 0 if is_linear and top == 255 else 2**14
    grey = ((9797 * red + 19234 * green + 3737 * blue + half) >> 15).astype(colors.dtype)
    if is_linear:
        return grey
    is_grey = (colors[..., 0] == colors[..., 1]) & (colors[..., 0] == colors[..., 2])
    return np.where(is_grey, colors[..., 0], curve(gamma)[grey])
