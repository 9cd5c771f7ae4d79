"""Decodes JPEG files to the very pixels that TensorFlow gives.

Both use libjpeg-turbo, but Pillow ties two of its settings together: the fast cosine transform
comes with blocky chroma, and the accurate one with smooth chroma. TensorFlow's default is fast and
smooth. There, Pillow gives the bare components, and libjpeg's integer arithmetic is repeated here.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from jaxops._src.codecs import codec
from jaxops._src.codecs.jpeg_header import Header, has_end, read_header

_END = b"\xff\xd9"
_Stretch = tuple[int, int]


class Options(NamedTuple):
    ratio: int = 1
    is_fast: bool = True
    is_smooth: bool = True
    recovers: bool = False
    least_fraction: float = 1.0
    window: tuple[int, ...] | None = None


class _File(NamedTuple):
    data: bytes
    header: Header
    options: Options

    @property
    def shape(self) -> tuple[int, int]:
        ratio = self.options.ratio
        return -(-self.header.height // ratio), -(-self.header.width // ratio)


def decode(data: bytes, channels: int, options: Options) -> np.ndarray:
    header = read_header(data)
    codec.require_size("JPEG", header.height, header.width)
    count = len(header.sampling)
    if channels == 4 or (channels, count) == (1, 4):
        allowed = "0 or 3 for a CMYK" if count == 4 else "0, 1 or 3 for a"
        raise ValueError(f"channels must be {allowed} JPEG file, got {channels}")
    file = _File(data + _END * options.recovers, header, options)
    top, left, height, width = window = options.window or (0, 0, *file.shape)
    if top + height > file.shape[0] or left + width > file.shape[1]:
        raise ValueError(f"crop_window {window} does not fit an image of shape {file.shape}")
    is_grey = channels == 1 or count == 1
    pixels = _pixels(file, is_grey, slice(left, left + width))[top : top + height]
    if len(pixels) < height:
        if len(pixels) < np.float32(options.least_fraction) * height or not len(pixels):
            raise codec.cut_off("JPEG", f"it has {len(pixels)} of {height} rows")
        pixels = np.pad(pixels, [(0, height - len(pixels)), (0, 0), (0, 0)])
    if count == 4:
        light = (pixels if header.is_adobe else ~pixels).astype(np.uint16)
        pixels = (light[..., :3] * light[..., 3:] // 255).astype(np.uint8)
    return codec.with_channels(pixels, channels)


def _pixels(file: _File, is_grey: bool, columns: slice) -> np.ndarray:
    """Grey, RGB or CMYK, in as many rows as the file has."""
    options, space = file.options, file.header.color_space
    stretches = _stretches(file)[: 1 if is_grey and space == "YCbCr" else None]
    is_subsampled = any(_can_smooth(stretch, file) for stretch in stretches)
    can_split = options.is_fast or (options.ratio == 1 and set(stretches) <= {(1, 1), (2, 2)})
    is_pillows = options.is_fast != options.is_smooth
    # The edges of a crop are smoothed as if the image ended there.
    if not is_subsampled or (is_pillows and not (options.window and can_split)):
        mode = "L" if is_grey else "CMYK" if len(stretches) == 4 else "RGB"
        return _through_pillow(file, mode, "")[:, columns]
    if not can_split:
        raise ValueError(
            "Pillow cannot decode this file with both dct_method='INTEGER_ACCURATE' and "
            f"fancy_upscaling=False, as its components are sampled as {file.header.sampling}"
        )
    planes = _stretched_planes(file, stretches, columns)
    if is_grey:
        if space == "RGB":
            red, green, blue = (plane.astype(np.int32) for plane in planes)
            planes = [(19595 * red + 38470 * green + 7471 * blue + 2**15) >> 16]
    elif space.startswith("YCbCr"):
        colors = _rgb(*planes[:3])
        planes = colors if space == "YCbCr" else [255 - color for color in colors] + planes[3:]
    return np.stack(planes, axis=-1, dtype=np.uint8, casting="unsafe")


def _stretches(file: _File) -> list[_Stretch]:
    """By how much each component must grow. At a `ratio`, coarse ones are shrunk by less."""
    tallest, widest = map(max, zip(*file.header.sampling, strict=True))
    stretches = []
    for down, across in file.header.sampling:
        if tallest % down or widest % across:
            raise codec.damaged("JPEG", f"it is sampled as {file.header.sampling}")
        down, across = tallest // down, widest // across
        spared = int(np.gcd.reduce([down, across, file.options.ratio]))
        stretches.append((down // spared, across // spared))
    return stretches


def _can_smooth(stretch: _Stretch, file: _File) -> bool:
    is_wide = stretch in ((1, 2), (2, 2)) and file.shape[1] > 4
    return file.options.ratio < 8 and (is_wide or stretch == (2, 1))


def _through_pillow(file: _File, mode: str, stored_as: str) -> np.ndarray:
    """The rows that can be read. With `stored_as=mode`, their colours are not converted."""
    options = file.options

    def over(background: int) -> tuple[np.ndarray, bool]:
        image = codec.pillow().new(mode, file.shape[::-1], (background,) * len(mode))
        try:
            image.frombytes(file.data, "jpeg", mode, stored_as, options.ratio, options.is_fast)
        except ValueError:
            if has_end(file.data):
                raise codec.damaged("JPEG", "its tables or pixels cannot be decoded") from None
            return np.atleast_3d(image), False
        return np.atleast_3d(image), True

    pixels, is_whole = over(0)
    return pixels if is_whole else pixels[(pixels == over(255)[0]).all(axis=(1, 2))]


def _stretched_planes(file: _File, stretches: list[_Stretch], columns: slice) -> list[np.ndarray]:
    mode = "RGB" if len(file.header.sampling) == 3 else "CMYK"
    samples = _through_pillow(file, mode, mode)
    if not file.options.is_fast:
        # At half the size, chroma is as it was stored.
        halved = _through_pillow(file._replace(options=Options(2, is_fast=False)), mode, mode)
    smoothed = [file.options.is_smooth and _can_smooth(stretch, file) for stretch in stretches]
    rows = len(samples)
    if rows < file.shape[0] and file.options.is_fast:
        # libjpeg holds back the rows that wait for those below them.
        rows -= 2 * any(s and down == 2 for s, (down, _) in zip(smoothed, stretches, strict=True))
    unit = max(across for _, across in file.header.sampling) * 8 // file.options.ratio
    start = columns.start // unit * unit
    planes = []
    for index, (down, across) in enumerate(stretches):
        is_bare = file.options.is_fast or down == 1
        plane = samples[::down, ::across, index] if is_bare else halved[..., index]
        plane = plane[:, start // across : -(-columns.stop // across)].astype(np.int16)
        if smoothed[index] and (across == 1 or plane.shape[1] > 1):
            plane = _smoothed(plane, down, across)
        elif down * across > 1:
            plane = plane.repeat(down, axis=0).repeat(across, axis=1)
        planes.append(plane[: max(rows, 0), columns.start - start : columns.stop - start])
    return planes


def _smoothed(plane: np.ndarray, down: int, across: int) -> np.ndarray:
    if down == across:
        return _doubled(_doubled(plane, 0, (0, 0)), 1, (8, 7)) >> 4
    return _doubled(plane, 0 if down == 2 else 1, (1, 2)) >> 2


def _doubled(plane: np.ndarray, axis: int, biases: tuple[int, int]) -> np.ndarray:
    """Twice the samples, each 3 parts of the nearest, 1 of the next, and a bias for rounding."""
    result = np.empty(np.multiply(plane.shape, (2 - axis, 1 + axis)), plane.dtype)
    source, target, tripled = (array.swapaxes(0, axis) for array in (plane, result, 3 * plane))
    before, after = (tripled + bias for bias in biases)
    np.add(before[1:], source[:-1], out=target[2::2])
    np.add(after[:-1], source[1:], out=target[1:-1:2])
    target[:1], target[-1:] = before[:1] + source[:1], after[-1:] + source[-1:]
    return result


def _rgb(luma: np.ndarray, blueness: np.ndarray, redness: np.ndarray) -> list[np.ndarray]:
    """JFIF's conversion, with 16 bits of fraction."""
    cb, cr = (np.subtract(chroma, 128, dtype=np.int32) for chroma in (blueness, redness))
    shifts = (91881 * cr, -22554 * cb - 46802 * cr, 116130 * cb)
    return [(luma + ((shift + 2**15) >> 16).astype(np.int16)).clip(0, 255) for shift in shifts]
