"""WAV files, written piece by piece."""

import struct

import numpy as np

_GUID_TAIL = bytes.fromhex("00001000800000aa00389b71")


def chunk(name, body):
    return name + struct.pack("<I", len(body)) + body + bytes(len(body) % 2)


def wav(samples, *, rate=8000, encoding=1, bits=16, extensible=False, around=(b"", b"", b"")):
    """`around` holds what stands before the format, before the samples, and after them."""
    samples = np.asarray(samples, "<i2")
    channels, frame = samples.shape[1], samples.shape[1] * bits // 8
    tag = 0xFFFE if extensible else encoding
    layout = struct.pack("<HHIIHH", tag, channels, rate, rate * frame, frame, bits)
    if extensible:
        layout += struct.pack("<HHII", 22, bits, 3, encoding) + _GUID_TAIL
    first, between, last = around
    body = first + chunk(b"fmt ", layout) + between + chunk(b"data", samples.tobytes()) + last
    return chunk(b"RIFF", b"WAVE" + body)
