"""WAV files of 16-bit samples, read and written on the host."""

from __future__ import annotations

import struct
from typing import Any, NamedTuple

import numpy as np

from jaxops._src.base import dtypes, host, static
from jaxops._src.base.convert import TensorLike
from jaxops._src.base.declaration import op

_FULL_SCALE = 2**15
_CHUNK = struct.Struct("<4sI")
_FORMAT = struct.Struct("<HHIIHH")
_PCM, _EXTENSIBLE = 1, 0xFFFE
_ENCODINGS = {_PCM: "PCM", 2: "ADPCM", 3: "floating-point", 6: "A-law", 7: "mu-law", 0x55: "MP3"}
_UNKNOWN_SIZE = 2**32 - 1
"""What a program leaves in the header when it writes to a pipe, and cannot go back."""


class DecodedWav(NamedTuple):
    """`float32` samples of shape `(frames, channels)`, and their rate in hertz."""

    audio: np.ndarray
    sample_rate: np.ndarray


@op("DecodeWav", kind="host")
def decode_wav(
    contents: Any, *, desired_channels: int = -1, desired_samples: int = -1
) -> DecodedWav:
    """The samples of a 16-bit PCM WAV file, scaled to [-1, 1), and their rate.

    Extensible headers are read. Chunks of metadata are passed over wherever they stand, and so is
    padding behind the samples.

    Args:
        contents: The file's bytes.
        desired_channels: Unless -1, channels are dropped, not mixed, or the last one is repeated.
        desired_samples: Unless -1, the sound is cut, or padded with silence, to so many frames.

    >>> file = ops.audio.encode_wav([[0.5], [-1.0]], 16000)
    >>> ops.audio.decode_wav(file, desired_channels=2, desired_samples=3).audio.tolist()
    [[0.5, 0.5], [-1.0, -1.0], [0.0, 0.0]]
    """
    channels = static.integer(desired_channels, "desired_channels", -1)
    frames = static.integer(desired_samples, "desired_samples", -1)
    chunks = _chunks(host.string(contents, "contents"))
    stored, rate = _layout(chunks[b"fmt "])
    if len(chunks[b"data"]) % (2 * stored):
        raise ValueError(f"the WAV file's samples end inside a frame of {stored} channels")
    samples = np.frombuffer(chunks[b"data"], "<i2").reshape(-1, stored)
    if frames != -1:
        samples = np.pad(samples[:frames], [(0, max(frames - len(samples), 0)), (0, 0)])
    if channels != -1:
        samples = samples.take(np.arange(channels), axis=1, mode="clip")
    return DecodedWav(samples / np.float32(_FULL_SCALE), np.array(rate, np.int32))


@op("EncodeWav", kind="host")
def encode_wav(audio: TensorLike, sample_rate: int) -> np.ndarray:
    """A 16-bit PCM WAV file, as a scalar string array, of floats of shape `(frames, channels)`.

    They are clipped to [-1, 1], and NaN becomes silence. The bytes are TensorFlow's.

    >>> wav = ops.audio.encode_wav([[0.5], [-3.0], [np.nan]], 8000)
    >>> ops.audio.decode_wav(wav).audio.tolist()
    [[0.5], [-1.0], [0.0]]
    """
    sound = host.array(audio, "audio", dtypes.FLOAT)
    if sound.ndim != 2 or not 0 < sound.shape[1] < 2**15:
        raise ValueError(f"audio must have shape (frames, 1 to 32767 channels), got {sound.shape}")
    if sound.size >= 2**31 - 22:
        raise ValueError(f"audio of shape {sound.shape} does not fit the 4 GiB of a WAV file")
    channels = sound.shape[1]
    host.require_untraced(sample_rate, "sample_rate")
    rate = static.integer(sample_rate, "sample_rate", 1, (2**31 - 1) // channels)
    scaled = np.nan_to_num(sound.astype(np.float64).clip(-1, 1), copy=False) * _FULL_SCALE
    samples = (scaled + np.copysign(0.5, scaled)).clip(max=_FULL_SCALE - 1).astype("<i2")
    layout = _FORMAT.pack(_PCM, channels, rate, 2 * channels * rate, 2 * channels, 16)
    body = b"WAVE" + _chunk(b"fmt ", layout) + _chunk(b"data", samples.tobytes())
    return np.array(_chunk(b"RIFF", body), object)


def _chunk(name: bytes, body: bytes) -> bytes:
    return _CHUNK.pack(name, len(body)) + body


def _chunks(data: bytes) -> dict[bytes, memoryview]:
    """The format and the samples. The size of the whole is often wrong, so it is not read."""
    if data[:4] != b"RIFF" or data[8:12] != b"WAVE":
        raise ValueError(f"expected a WAV file, got {len(data)} bytes that begin {data[:12]!r}")
    found: dict[bytes, memoryview] = {}
    end, previous = 12, None
    while end + _CHUNK.size <= len(data):
        name, size = _CHUNK.unpack_from(data, end)
        start = end + _CHUNK.size
        end = len(data) if size == _UNKNOWN_SIZE else start + size
        if name == b"data" and name in found:
            raise ValueError("the WAV file has more than one 'data' chunk")
        is_trailer = len(found) == 2
        if name in (b"fmt ", b"data"):
            found.setdefault(name, memoryview(data)[start:end])
        # Text such as an ID3 tag may trail the file. Other bytes are samples that the size omits.
        if is_trailer and previous == b"data" and not _is_name(name[:3]):
            raise ValueError("the WAV file has more samples than its header counts")
        if end > len(data) and not is_trailer:
            raise ValueError(f"the WAV file is cut off: it has {len(data)} of {end} bytes or more")
        # An odd chunk should be padded with a zero, which some programs forget.
        end += size % 2 and not _is_name(data[end : end + 4])
        if name == b"data" and len(found) == 2:
            end = _after_padding(data, end)
        previous = name
    for name in (b"fmt ", b"data"):
        if name not in found:
            raise ValueError(f"the WAV file is cut off or damaged: no {name.decode()!r} chunk")
    return found


def _after_padding(data: bytes, start: int) -> int:
    """Recorders fill a file up to a whole block with one byte, nearly always zero."""
    rest = data[start:]
    return len(data) - len(rest.lstrip(b"\0") if rest.lstrip(rest[:1]) else b"")


def _is_name(name: bytes) -> bool:
    return name.rstrip(b" ").replace(b"_", b"a").isalnum()


def _layout(chunk: memoryview) -> tuple[int, int]:
    """The number of channels and the sample rate."""
    if len(chunk) < _FORMAT.size:
        raise ValueError(f"the WAV file's format has {len(chunk)} bytes, not 16 or more")
    encoding, channels, rate, bytes_per_second, frame_size, bits = _FORMAT.unpack_from(chunk)
    if encoding == _EXTENSIBLE:
        encoding = int.from_bytes(chunk[24:28], "little")
    if (encoding, bits) != (_PCM, 16):
        kind = _ENCODINGS.get(encoding, f"encoding {encoding}")
        raise ValueError(f"expected a WAV file of 16-bit PCM samples, got {bits}-bit {kind}")
    if frame_size != 2 * channels or not 0 < bytes_per_second == frame_size * rate:
        raise ValueError(
            f"the WAV file's header is damaged: {channels} channels at {rate} Hz, "
            f"with {frame_size} bytes a frame and {bytes_per_second} a second"
        )
    return channels, rate
