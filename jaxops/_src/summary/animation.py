"""Videos as GIF, which TensorBoard's panel of images plays."""

from __future__ import annotations

from typing import Any

import numpy as np

from jaxops._src.base import static
from jaxops._src.base.extras import import_extra
from jaxops._src.summary import media

_MOST_FRAMES_PER_SECOND = 50
"""A GIF counts in hundredths of a second, and browsers stretch a frame of less than two."""


def require_video(shape: tuple[int, ...], fps: Any) -> float:
    if len(shape) != 4 or shape[3] not in (1, 3, 4) or 0 in shape or max(shape[1:3]) >= 2**16:
        raise ValueError(
            "frames must have shape (time, height, width, channels), with pixels, "
            f"with sides under 65536 and with 1, 3 or 4 channels, got {shape}"
        )
    rate = static.real(fps, "fps")
    if not 0.01 <= rate <= _MOST_FRAMES_PER_SECOND:
        raise ValueError(
            f"fps must be from 0.01 to {_MOST_FRAMES_PER_SECOND}, which is as fast as a GIF "
            f"plays, got {rate:g}; for a faster video, log frames[::2]"
        )
    return rate


def encode(frames: np.ndarray, fps: float) -> bytes:
    """Pillow's `save` would merge frames that are equal, so they are written one by one."""
    gif = import_extra("PIL.GifImagePlugin", "summary")
    images = list(map(_with_palette, _colors(frames)))
    hundredths = np.diff(np.round(np.arange(len(images) + 1) * 100 / fps))
    parts = gif.getheader(images[0].copy(), info={"loop": 0, "optimize": False})[0]
    for image, duration in zip(images, hundredths, strict=True):
        parts += gif.getdata(image, duration=10 * duration, include_color_table=True)
    return b"".join([*parts, b";"])


def is_video(data: bytes) -> bool:
    """Whether it is a GIF with the extension that makes it loop."""
    return data.startswith(b"GIF89a") and b"NETSCAPE2.0" in data[:1024]


def decode(data: bytes) -> np.ndarray:
    pixels = media.decode_image(data)
    frames = pixels.reshape(-1, *pixels.shape[-3:])
    return np.repeat(frames, 3, -1) if frames.shape[-1] == 1 else frames[..., :3]


def _colors(frames: np.ndarray) -> np.ndarray:
    """All frames share one scale. What is transparent is white."""
    if frames.shape[-1] == 1:
        frames = np.repeat(frames, 3, -1)
    pixels = media.pixels_of(frames, media.RED)
    if pixels.shape[-1] == 3:
        return pixels
    return (255.5 - (255 - pixels[..., :3]) * (pixels[..., 3:] / np.float32(255))).astype(np.uint8)


def _with_palette(pixels: np.ndarray) -> Any:
    """Exact for a frame with up to 256 colors."""
    pillow = import_extra("PIL.Image", "summary")
    image = pillow.fromarray(pixels)
    if (colors := image.getcolors(256)) is None:
        return image.quantize()
    palette, weights = np.array(sorted(color for _, color in colors)), np.array([2**16, 2**8, 1])
    image = pillow.fromarray(np.searchsorted(palette @ weights, pixels @ weights).astype(np.uint8))
    image.putpalette(palette.astype(np.uint8).tobytes())
    return image
