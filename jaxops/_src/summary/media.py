"""Images as PNG and sounds as WAV, scaled as TensorFlow's summaries scale them."""

from __future__ import annotations

import io
from typing import Any, NamedTuple

import numpy as np

from jaxops._src.audio import wav
from jaxops._src.base import dtypes
from jaxops._src.base.extras import import_extra

PIXEL = dtypes.kind("uint8, bool or a real floating-point type", np.uint8, bool, dtypes.FLOAT)
RED = (255, 0, 0, 255)

_BLANK = np.float32(1e-6)


class Audio(NamedTuple):
    """`float32` samples of shape `(frames, channels)`, and their rate in hertz."""

    samples: np.ndarray
    sample_rate: float


def require_images(shape: tuple[int, ...], name: str) -> None:
    if len(shape) != 4 or shape[3] not in (1, 3, 4) or 0 in shape[1:3]:
        raise ValueError(
            f"{name} must be images of shape (batch, height, width, channels), "
            f"with pixels and with 1, 3 or 4 channels, got {shape}"
        )


def require_clips(shape: tuple[int, ...], sample_rate: float, name: str) -> None:
    channels = shape[2] if len(shape) == 3 else 1
    if len(shape) not in (2, 3) or not 0 < channels < 2**15:
        raise ValueError(f"{name} must be sounds of shape (batch, frames[, channels]), got {shape}")
    if not 0 < sample_rate < 2**31 // channels - 1:
        raise ValueError(f"sample_rate must be positive and fit a WAV file, got {sample_rate}")


def pixels_of(image: np.ndarray, bad_color: Any) -> np.ndarray:
    """Scales floats so that the largest is 255, or with negative ones, so that 0 is 128."""
    if image.dtype == np.uint8:
        return image
    image = image if image.dtype in (np.float16, np.float64) else image.astype(np.float32)
    is_good = np.isfinite(image).all(axis=-1, keepdims=True)
    image = np.where(is_good, image, 0)
    reach, offset = (127, 128) if image.min() < 0 else (255, 0)
    peak = abs(image).max()
    # The scale is found in float32 and applied in the image's type, wherever it fits those.
    with np.errstate(over="ignore"):
        narrow_peak = np.float32(peak)
        scale = np.float32(reach) / narrow_peak if narrow_peak >= _BLANK else np.float32(0)
        fits = np.isfinite(narrow_peak) and np.isfinite(image.dtype.type(scale))
    scaled = image * image.dtype.type(scale) if fits else image.astype(np.float64) / peak * reach
    levels = np.minimum(scaled + offset, 255).astype(np.uint8)
    return np.where(is_good, levels, np.asarray(bad_color, np.uint8)[: image.shape[-1]])


def figure_pixels(figure: Any) -> np.ndarray:
    figure.savefig(data := io.BytesIO(), format="png")
    return decode_image(data.getvalue())


def decode_image(data: bytes) -> np.ndarray:
    """Shape `(height, width, channels)`, after an axis of frames if it is an animation."""
    pillow = import_extra("PIL.Image", "summary")
    with pillow.open(io.BytesIO(data), formats=("PNG", "JPEG", "GIF")) as image:
        mode = image.mode if image.mode in ("L", "LA", "RGB", "I;16") else "RGBA"
        frames = import_extra("PIL.ImageSequence", "summary").Iterator(image)
        pixels = [np.atleast_3d(np.array(frame.convert(mode))) for frame in frames]
    return pixels[0] if len(pixels) == 1 else np.stack(pixels)


def encode_wav(clip: np.ndarray, sample_rate: float) -> bytes:
    return wav.encode_wav(clip, max(round(sample_rate), 1)).item()


def decode_wav(data: bytes) -> Audio:
    samples, sample_rate = wav.decode_wav(data)
    return Audio(samples, float(sample_rate))
