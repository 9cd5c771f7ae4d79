"""The ops that decode image files, on the host. A file's first bytes tell its format."""

from __future__ import annotations

import re
from typing import Any

import numpy as np
from jax.typing import DTypeLike

from jaxops._src.base import dtypes, host, static
from jaxops._src.base.convert import TensorLike
from jaxops._src.base.declaration import op
from jaxops._src.codecs import bmp, codec, gif, jpeg, png, webp
from jaxops._src.codecs.jpeg_header import read_header

_SIGNATURES = {
    "JPEG": rb"\xff\xd8\xff",
    "PNG": png.SIGNATURE,
    "GIF": rb"GIF8[79]a",
    "BMP": rb"BM",
    "WebP": rb"RIFF....WEBP",
    "TIFF": rb"II\*\0|MM\0\*",
    "HEIF or AVIF": rb"....ftyp(hei|mif|avi)",
}
_ANIMATED = ("GIF", "WebP")
_INTERCHANGEABLE = ("JPEG", "PNG", *_ANIMATED)
_LEVEL_OR_FLOAT = dtypes.kind("uint8, uint16 or float32", codec.LEVEL, np.float32)
_DEFAULT_OPTIONS = jpeg.Options()


@op("DecodeJpeg", kind="host")
def decode_jpeg(
    contents: Any,
    *,
    channels: int = 0,
    ratio: int = 1,
    fancy_upscaling: bool = True,
    try_recover_truncated: bool = False,
    acceptable_fraction: float = 1,
    dct_method: str = "",
) -> np.ndarray:
    """The `uint8` pixels of a JPEG file, of shape `(height, width, channels)`.

    As in TensorFlow, CMYK becomes RGB, EXIF's orientation and colour profiles are not applied, and
    a PNG file or a still GIF or WebP is decoded too. Every decoder refuses over `2**28` pixels.

    Args:
        contents: The file's bytes.
        channels: 1 for grey, 3 for RGB, or 0 for whichever the file has.
        ratio: 1, 2, 4 or 8, by which the image shrinks as it is decoded.
        fancy_upscaling: Whether chroma of a lower resolution is interpolated, or else repeated.
        try_recover_truncated: Whether the missing part of a cut-off file is filled with grey.
        acceptable_fraction: The share of rows that a cut-off file must have. The rest are black.
        dct_method: `INTEGER_FAST`, which is the default, or `INTEGER_ACCURATE`.

    >>> file = ops.image.encode_jpeg(np.full((4, 6, 3), 200, np.uint8))
    >>> ops.image.decode_jpeg(file, channels=1, ratio=2)[..., 0]
    array([[200, 200, 200], [200, 200, 200]], dtype=uint8)
    """
    options = _options(
        ratio, fancy_upscaling, try_recover_truncated, acceptable_fraction, dct_method
    )
    return _as(np.uint8, *_still(contents, _INTERCHANGEABLE, channels, options))


@op("DecodeAndCropJpeg", kind="host")
def decode_and_crop_jpeg(
    contents: Any,
    crop_window: TensorLike,
    *,
    channels: int = 0,
    ratio: int = 1,
    fancy_upscaling: bool = True,
    try_recover_truncated: bool = False,
    acceptable_fraction: float = 1,
    dct_method: str = "",
) -> np.ndarray:
    """The part `(top, left, height, width)` of a JPEG file's image, after `ratio` has shrunk it.

    The options are those of `decode_jpeg`. As in TensorFlow, chroma may be interpolated as if the
    image ended at the window, so the first and last columns can differ from the whole image's.

    >>> jpeg = ops.image.encode_jpeg(np.zeros((16, 16, 3), np.uint8))
    >>> ops.image.decode_and_crop_jpeg(jpeg, [2, 4, 5, 8]).shape
    (5, 8, 3)
    """
    host.require_untraced(crop_window, "crop_window")
    window = static.integers(crop_window, "crop_window", 0)
    if len(window) != 4 or 0 in window[2:]:
        raise ValueError(
            f"crop_window must be (top, left, height, width) with pixels, got {window}"
        )
    options = _options(
        ratio, fancy_upscaling, try_recover_truncated, acceptable_fraction, dct_method
    )
    return _as(np.uint8, *_still(contents, ("JPEG",), channels, options._replace(window=window)))


@op("ExtractJpegShape", kind="host", dtype="output_type")
def extract_jpeg_shape(contents: Any, *, dtype: DTypeLike = np.int32) -> np.ndarray:
    """The height, width and number of components of a JPEG file, read from its header alone.

    A CMYK file has 4 components, though `decode_jpeg` gives 3.

    >>> ops.image.extract_jpeg_shape(ops.image.encode_jpeg(np.zeros((4, 6, 3), np.uint8)))
    array([4, 6, 3], dtype=int32)
    """
    header = read_header(_file(contents, ("JPEG",))[0])
    shape = header.height, header.width, len(header.sampling)
    return np.array(shape, static.dtype(dtype, "dtype", dtypes.INDEX))


@op("DecodePng", kind="host")
def decode_png(contents: Any, *, channels: int = 0, dtype: DTypeLike = np.uint8) -> np.ndarray:
    """The pixels of a PNG file, of shape `(height, width, channels)`, as `uint8` or `uint16`.

    `channels` is 1 for grey, 3 for RGB, 4 for RGBA, or 0 for what the file has: a palette gives
    RGB, or RGBA if it has transparency. Alpha is dropped, not blended. Every depth is scaled to
    fill `dtype`. As in TensorFlow, a JPEG file or a still GIF or WebP is decoded too.

    >>> file = ops.image.encode_png(np.uint16([[[0x1234], [0xFFFF]]]))
    >>> ops.image.decode_png(file, channels=4)
    array([[[ 18, 18, 18, 255], [255, 255, 255, 255]]], dtype=uint8)
    """
    return _as(
        static.dtype(dtype, "dtype", codec.LEVEL), *_still(contents, _INTERCHANGEABLE, channels)
    )


@op("DecodeGif", kind="host")
def decode_gif(contents: Any) -> np.ndarray:
    """All the frames of a GIF file, as `uint8` of shape `(frames, height, width, 3)`.

    Each frame is drawn over the one before it, and the first over black. As in TensorFlow, no frame
    is cleared away, whatever its disposal method, and a JPEG or PNG file gives one frame.
    """
    data, kind = _file(contents, _INTERCHANGEABLE)
    if kind in _ANIMATED:
        return _frames(data, kind, 3, None)
    return _as(np.uint8, *_still(data, _INTERCHANGEABLE, 3))[None]


@op("DecodeBmp", kind="host")
def decode_bmp(contents: Any, *, channels: int = 0) -> np.ndarray:
    """The `uint8` pixels of an uncompressed BMP file, of shape `(height, width, channels)`.

    `channels` is 3 for RGB, 4 for RGBA, or 0 for the bytes of a pixel as they are stored. For an
    8-bit file those are indices into its palette, which `channels=3` looks up.
    """
    return _as(np.uint8, *_still(contents, ("BMP",), channels))


@op("DecodeImage", kind="host")
def decode_image(
    contents: Any, *, channels: int = 0, dtype: DTypeLike = np.uint8, expand_animations: bool = True
) -> np.ndarray:
    """The pixels of a JPEG, PNG, GIF, BMP or WebP file, as `uint8`, `uint16` or `float32` to 1.

    The shape is `(height, width, channels)`. A GIF or WebP file has an axis of frames before these,
    or with `expand_animations=False` gives its first frame. `channels` is as in each format's own
    op, and 0, 3 or 4 for WebP.

    >>> png = ops.image.encode_png(np.uint8([[[0], [255]]]))
    >>> ops.image.decode_image(png, dtype=np.float32).tolist()
    [[[0.0], [1.0]]]
    """
    result_type = static.dtype(dtype, "dtype", _LEVEL_OR_FLOAT)
    expands = static.flag(expand_animations, "expand_animations")
    data, kind = _file(contents, (*_INTERCHANGEABLE, "BMP"))
    if kind not in _ANIMATED:
        return _as(result_type, *_still(data, (kind,), channels))
    frames = _frames(data, kind, channels, None if expands else 1)
    return _as(result_type, frames if expands else frames[0], kind)


def _options(ratio: int, fancy: bool, recovers: bool, fraction: float, method: str) -> jpeg.Options:
    if static.integer(ratio, "ratio") not in (1, 2, 4, 8):
        raise ValueError(f"ratio must be 1, 2, 4 or 8, got {ratio}")
    method = static.choice(
        method or "INTEGER_FAST", "dct_method", ("INTEGER_FAST", "INTEGER_ACCURATE")
    )
    return jpeg.Options(
        ratio=int(ratio),
        is_fast=method == "INTEGER_FAST",
        is_smooth=static.flag(fancy, "fancy_upscaling"),
        recovers=static.flag(recovers, "try_recover_truncated"),
        least_fraction=min(1, static.real(fraction, "acceptable_fraction")),
    )


def _file(contents: Any, kinds: tuple[str, ...]) -> tuple[bytes, str]:
    data = host.string(contents, "contents")
    kind = next((k for k, start in _SIGNATURES.items() if re.match(start, data, re.DOTALL)), None)
    if kind is None or kind not in kinds:
        found = (
            f"a file in {kind} format" if kind else f"{len(data)} bytes that begin {data[:12]!r}"
        )
        raise ValueError(f"expected a {' or '.join(kinds)} file, got {found}")
    return data, kind


def _still(
    contents: Any, kinds: tuple[str, ...], channels: int, options: jpeg.Options = _DEFAULT_OPTIONS
) -> tuple[np.ndarray, str]:
    """One image at its file's own depth, and the file's format."""
    if static.integer(channels, "channels") not in (0, 1, 3, 4):
        raise ValueError(f"channels must be 0, 1, 3 or 4, got {channels}")
    data, kind = _file(contents, kinds)
    if kind == "JPEG":
        return jpeg.decode(data, int(channels), options), kind
    if options.ratio != 1:
        raise ValueError(f"only a JPEG file can shrink by a ratio, got a {kind} file")
    if kind not in _ANIMATED:
        return (png.decode if kind == "PNG" else bmp.decode)(data, int(channels)), kind
    frames = _frames(data, kind, channels, 2)
    if len(frames) > 1:
        raise ValueError(f"the {kind} file is an animation; use decode_gif or decode_image")
    return frames[0], kind


def _frames(data: bytes, kind: str, channels: int, most: int | None) -> np.ndarray:
    if static.integer(channels, "channels") not in ((0, 3) if kind == "GIF" else (0, 3, 4)):
        allowed = "0 or 3" if kind == "GIF" else "0, 3 or 4"
        raise ValueError(f"channels must be {allowed} for a {kind} file, got {channels}")
    frames = (gif.decode if kind == "GIF" else webp.decode)(data, most)
    return codec.with_channels(frames, int(channels))


def _as(dtype: DTypeLike, pixels: np.ndarray, kind: str) -> np.ndarray:
    """As in TensorFlow, 8-bit white is 65535 from a PNG file and 65280 from any other."""
    if dtype == np.uint8:
        narrow = pixels if pixels.dtype == np.uint8 else pixels >> 8
        return np.require(narrow, np.uint8, ("C_CONTIGUOUS", "WRITEABLE"))
    if pixels.dtype == np.uint8 and (kind == "PNG" or dtype == np.uint16):
        pixels = pixels * np.uint16(257 if kind == "PNG" else 256)
    return pixels if dtype == np.uint16 else pixels * np.float32(1 / np.iinfo(pixels.dtype).max)
