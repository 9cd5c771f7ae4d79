"""Image files in the forms that Pillow does not write, and in those that it does."""

import io
import struct
import zlib

import numpy as np
from PIL import Image

_PASSES = list(
    zip(
        (0, 0, 4, 0, 2, 0, 1),
        (0, 4, 0, 2, 0, 1, 0),
        (8, 8, 8, 4, 4, 2, 2),
        (8, 8, 4, 4, 2, 2, 1),
        strict=True,
    )
)


def noise(*shape, high=256, seed=0):
    return (
        np.random.default_rng(seed).integers(high, size=shape).astype("u1" if high <= 256 else "u2")
    )


def saved(pixels, kind, mode=None, **options):
    file = io.BytesIO()
    Image.fromarray(pixels).convert(mode).save(file, kind, **options)
    return file.getvalue()


def png_chunk(name, body):
    return len(body).to_bytes(4) + name + body + zlib.crc32(name + body).to_bytes(4)


def png(samples, depth, color_type, *, interlaced=False, size=None, **chunks):
    """Rows are stored as differences from the row above."""
    stream = b""
    for top, left, down, across in _PASSES if interlaced else [(0, 0, 1, 1)]:
        if (part := samples[top::down, left::across]).size:
            bits = part.reshape(len(part), -1, 1).astype(int) >> np.arange(depth)[::-1] & 1
            rows = np.packbits(bits.reshape(len(part), -1), axis=1)
            rows = np.diff(rows, axis=0, prepend=np.uint8(0))
            stream += b"".join(b"\2" + row.tobytes() for row in rows)
    header = struct.pack(
        ">II5B", *(size or samples.shape[1::-1]), depth, color_type, 0, 0, interlaced
    )
    stream = zlib.compress(stream)
    pieces = [
        ("IHDR", header),
        *chunks.items(),
        ("IDAT", stream[:5]),
        ("IDAT", stream[5:]),
        ("IEND", b""),
    ]
    return b"\x89PNG\r\n\x1a\n" + b"".join(png_chunk(name.encode(), body) for name, body in pieces)


def gif_frame(
    indices, *, left=0, top=0, disposal=0, transparent=None, palette=b"", interlaced=False
):
    """`palette` has 8 colours, or none."""
    indices = np.uint8(indices)
    control = bytes([disposal << 2 | (transparent is not None), 0, 0, transparent or 0, 0])
    flags = 0x82 * bool(palette) | 0x40 * interlaced
    layout = struct.pack("<4HB", left, top, *indices.shape[::-1], flags)
    if interlaced:
        indices = np.concatenate([indices[::8], indices[4::8], indices[2::4], indices[1::2]])
    # With a clear code before each pixel, every code is one byte.
    blocks = b"".join(bytes([2, 128, index]) for index in indices.flat)
    return b"!\xf9\4" + control + b"," + layout + palette + b"\7" + blocks + b"\1\x81\0"


def gif(width, height, *frames):
    """Its colour `i` is the grey `10 * (i + 1)`."""
    palette = np.arange(10, 90, 10, np.uint8).repeat(3).tobytes()
    screen = struct.pack("<HH3B", width, height, 0x82, 1, 0)
    return b"GIF89a" + screen + palette + b"!\xfe\2hi\0" + b"".join(frames) + b";"


def bmp(stored, *, top_down=False, compression=0, table=b""):
    """`stored` has the bytes of each pixel, and `table` is a palette or masks."""
    height, width, count = stored.shape
    rows = stored.reshape(height, -1)[:: 1 if top_down else -1]
    body = np.pad(rows, [(0, 0), (0, -rows.shape[1] % 4)]).tobytes()
    start, height = 54 + len(table), -height if top_down else height
    layout = struct.pack("<IiiHHI20x", 40, width, height, 1, 8 * count, compression)
    return b"BM" + struct.pack("<I4xI", start + len(body), start) + layout + table + body
