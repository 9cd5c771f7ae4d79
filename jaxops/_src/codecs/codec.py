"""What the readers of image files share: the size limit, and Pillow.

Most parse headers themselves, and hand the pixel data to `Image.frombytes`. `Image.open` would
convert colours in its own way, and obey global settings that belong to the user's program.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from jaxops._src.base import dtypes
from jaxops._src.base.extras import import_extra

LEVEL = dtypes.kind("uint8 or uint16", np.uint8, np.uint16)
MOST_PIXELS = 2**28
"""The largest image, or animation with all its frames, that is decoded."""


def pillow() -> Any:
    return import_extra("PIL.Image", "image")


def require_size(kind: str, height: int, width: int, frames: int = 1) -> None:
    size = f"{width} x {height} pixels" + f" in {frames} frames" * (frames > 1)
    if min(height, width) < 1:
        raise damaged(kind, f"it has {size}")
    if height * width * frames > MOST_PIXELS:
        raise ValueError(f"the {kind} file has {size}, more than the limit of {MOST_PIXELS:,}")


def piece(kind: str, data: bytes, start: int, size: int) -> bytes:
    if start + size > len(data):
        raise cut_off(kind, f"it has {len(data)} of {start + size} bytes or more")
    return data[start : start + size]


def cut_off(kind: str, sign: str) -> ValueError:
    return ValueError(f"the {kind} file is cut off: {sign}")


def damaged(kind: str, sign: str) -> ValueError:
    return ValueError(f"the {kind} file is damaged: {sign}")


def colors_of(kind: str, indices: np.ndarray, palette: np.ndarray) -> np.ndarray:
    if (last := indices.max(initial=0)) >= len(palette):
        raise damaged(kind, f"a pixel has colour {last} of a palette of {len(palette)}")
    return palette.take(indices, axis=0)


def with_channels(pixels: np.ndarray, channels: int) -> np.ndarray:
    """Repeats grey as RGB, and adds or drops alpha. With `channels=0` nothing changes."""
    present = pixels.shape[-1]
    if channels in (0, present):
        return pixels
    result = np.full((*pixels.shape[:-1], channels), np.iinfo(pixels.dtype).max, pixels.dtype)
    for channel in range(min(channels, 3)):
        result[..., channel] = pixels[..., channel if present > 2 else 0]
    if channels == 4 and present == 2:
        result[..., 3] = pixels[..., 1]
    return result
