"""WebP files, still or animated, through Pillow's libwebp."""

from __future__ import annotations

import io

import numpy as np

from jaxops._src.codecs import codec


def decode(data: bytes, most_frames: int | None = None) -> np.ndarray:
    """Shape `(frames, height, width, channels)`. An animation always has alpha."""
    codec.piece("WebP", data, 8, int.from_bytes(data[4:8], "little"))
    if data[12:16] == b"VP8X":  # Without this chunk, a file cannot state a size past the limit.
        width, height = (int.from_bytes(data[at : at + 3], "little") + 1 for at in (24, 27))
        codec.require_size("WebP", height, width)
    try:
        file = codec.pillow().open(io.BytesIO(data), formats=["WEBP"])
        numbers = range(file.n_frames)[:most_frames]
        codec.require_size("WebP", file.height, file.width, len(numbers))
        mode = "RGBA" if file.is_animated else file.mode
        frames = np.empty((len(numbers), file.height, file.width, len(mode)), np.uint8)
        for number in numbers:
            file.seek(number)
            frames[number] = file.convert(mode)
    except codec.pillow().UnidentifiedImageError:
        raise codec.damaged("WebP", "its header cannot be decoded") from None
    except (OSError, EOFError, SyntaxError) as error:
        raise codec.damaged("WebP", str(error)) from None
    except codec.pillow().DecompressionBombError as error:
        raise ValueError(f"the WebP file is past Pillow's MAX_IMAGE_PIXELS: {error}") from None
    return frames
