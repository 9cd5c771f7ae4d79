"""The ops that encode images as files, on the host."""

from __future__ import annotations

import io
import struct
from typing import Any

import numpy as np

from jaxops._src.base import dtypes, host, static
from jaxops._src.base.convert import TensorLike
from jaxops._src.base.declaration import op
from jaxops._src.codecs import codec, png

_BYTE = dtypes.kind("uint8", np.uint8)
_CHANNELS_OF_FORMAT = {"": (1, 3), "grayscale": (1,), "rgb": (3,)}
_DENSITY_UNITS = {"in": 1, "cm": 2}
_XMP_PREFIX = b"http://ns.adobe.com/xap/1.0/\0"
_QUANTIZATION_TABLE = b"\xff\xdb"
_LONGEST_SIDE = 65500


@op("EncodeJpeg", kind="host")
def encode_jpeg(
    image: TensorLike,
    *,
    format: str = "",
    quality: int = 95,
    progressive: bool = False,
    optimize_size: bool = False,
    chroma_downsampling: bool = True,
    density_unit: str = "in",
    x_density: int = 300,
    y_density: int = 300,
    xmp_metadata: str | bytes = "",
) -> np.ndarray:
    """A JPEG file, as a scalar string array, of a `uint8` image with 1 or 3 channels.

    Args:
        image: Shape `(height, width, channels)`.
        format: If `grayscale` or `rgb`, the image must have the channels for that.
        quality: From 0 to 100.
        progressive: Whether the file holds a coarse image first.
        optimize_size: Whether Huffman codes are fitted to the image, which changes no pixel.
        chroma_downsampling: Whether chroma has half the resolution, down and across.
        density_unit: `in` or `cm`.
        x_density: Pixels in that unit, across.
        y_density: Pixels in that unit, down.
        xmp_metadata: XMP text for the header.

    >>> jpeg = ops.image.encode_jpeg(np.full((1, 2, 1), 128, np.uint8), quality=80)
    >>> ops.image.decode_jpeg(jpeg).tolist()
    [[[128], [128]]]
    """
    pixels = host.array(image, "image", _BYTE)
    channels = _CHANNELS_OF_FORMAT[static.choice(format, "format", _CHANNELS_OF_FORMAT)]
    if pixels.ndim != 3 or pixels.shape[2] not in channels:
        expected = " or ".join(map(str, channels))
        raise ValueError(f"image must have shape (height, width, {expected}), got {pixels.shape}")
    if not pixels.size or max(pixels.shape) > _LONGEST_SIDE:
        raise ValueError(f"image must have sides from 1 to {_LONGEST_SIDE}, got {pixels.shape}")
    is_color = pixels.shape[2] == 3
    is_downsampled = static.flag(chroma_downsampling, "chroma_downsampling") and is_color
    header = _jpeg_header(density_unit, x_density, y_density, xmp_metadata)
    is_progressive = static.flag(progressive, "progressive")
    is_optimized = static.flag(optimize_size, "optimize_size")
    picture = codec.pillow().fromarray(pixels if is_color else pixels[..., 0])
    settings = dict(
        quality=static.integer(quality, "quality", 0, 100),
        subsampling="4:2:0" if is_downsampled else "4:4:4",
    )
    tables, frame = _tables_and_frame(picture, **settings)
    if is_progressive or is_optimized:
        # Such a frame must fit Pillow's buffer, which has a byte a pixel and room for a profile.
        # A stream without tables leaves the profile out, so a noisy image gets that room.
        room = bytes(max(len(frame) * 5 // 4 - picture.width * picture.height, 0))
        passes = dict(progressive=is_progressive, optimize=is_optimized)
        _, frame = _tables_and_frame(picture, streamtype=2, icc_profile=room, **settings, **passes)
    return np.array(header + tables + frame, object)


@op("EncodeJpegVariableQuality", kind="host")
def encode_jpeg_variable_quality(images: TensorLike, quality: int) -> np.ndarray:
    """`encode_jpeg` of one image, at a `quality` from 0 to 100."""
    host.require_untraced(quality, "quality")
    return encode_jpeg(images, quality=quality)


@op("EncodePng", kind="host")
def encode_png(image: TensorLike, *, compression: int = -1) -> np.ndarray:
    """PNG files of `uint8` or `uint16` images in grey, grey and alpha, RGB or RGBA.

    Shape `(..., height, width, channels)` gives a string array of shape `(...)`. `compression` is
    zlib's level, from 0 to 9, or -1 for its default.

    >>> ops.image.encode_png(np.zeros((2, 3, 1), np.uint8)).item()[:4]
    b'\\x89PNG'
    """
    pixels = host.array(image, "image", codec.LEVEL)
    if pixels.ndim < 3 or 0 in pixels.shape[-3:] or pixels.shape[-1] > 4:
        raise ValueError(
            "image must have shape (..., height, width, channels), "
            f"with pixels and with 1 to 4 channels, got {pixels.shape}"
        )
    level = static.integer(compression, "compression", -1, 9)
    files = [png.encode(one, level) for one in pixels.reshape(-1, *pixels.shape[-3:])]
    return np.array(files, object).reshape(pixels.shape[:-3])


def _jpeg_header(unit: str, x_density: int, y_density: int, xmp_metadata: str | bytes) -> bytes:
    """It replaces Pillow's JFIF segment, which knows no centimetres."""
    density = struct.pack(
        ">BHH",
        _DENSITY_UNITS[static.choice(unit, "density_unit", _DENSITY_UNITS)],
        static.integer(x_density, "x_density", 0, 2**16 - 1),
        static.integer(y_density, "y_density", 0, 2**16 - 1),
    )
    header = b"\xff\xd8\xff\xe0\0\x10JFIF\0\1\1" + density + b"\0\0"
    if xmp := host.string(xmp_metadata, "xmp_metadata"):
        static.integer(len(xmp), "the length of xmp_metadata", 0, 2**16 - 3 - len(_XMP_PREFIX))
        header += b"\xff\xe1" + (2 + len(_XMP_PREFIX + xmp)).to_bytes(2) + _XMP_PREFIX + xmp
    return header


def _tables_and_frame(picture: Any, **options: Any) -> tuple[bytes, bytes]:
    """Pillow's file behind its JFIF segment: the quantization tables, and the rest."""
    file = io.BytesIO()
    picture.save(file, "JPEG", **options)
    written = file.getvalue()
    start = end = 4 + int.from_bytes(written[4:6])
    while written.startswith(_QUANTIZATION_TABLE, end):
        end += 2 + int.from_bytes(written[end + 2 : end + 4])
    return written[start:end], written[end:]
