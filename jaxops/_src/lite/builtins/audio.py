"""Fourier transforms, and the custom ops with which speech models start."""

from __future__ import annotations

from typing import Any

import jax

from jaxops._src.audio.features import audio_spectrogram, mfcc
from jaxops._src.lite.builtins.options import Flexbuffer
from jaxops._src.lite.builtins.record import Builtin, Call, Form, plain
from jaxops._src.signal.fourier import rfft2d

MOST_MEL_BANDS = 2**10


def _mfcc(call: Call, spectrogram: Any, sample_rate: Any) -> jax.Array:
    if (bands := call.options["filterbank_channel_count"]) > MOST_MEL_BANDS:
        raise ValueError(f"its {bands} bands are too many")
    return mfcc(spectrogram, sample_rate.reshape(()), **call.options)


BUILTINS = [
    Builtin("rfft2d", [Form("float32 int32 -> complex64", plain(rfft2d))], static=(1,)),
    Builtin(
        "AudioSpectrogram",
        [Form("float32 -> float32", plain(audio_spectrogram))],
        Flexbuffer(window_size=0, stride=0, magnitude_squared=False),
        is_custom=True,
    ),
    Builtin(
        "Mfcc",
        [Form("float32 int32 -> float32", _mfcc)],
        # The kernel reads the limits as integers.
        Flexbuffer(
            upper_frequency_limit=0,
            lower_frequency_limit=0,
            filterbank_channel_count=0,
            dct_coefficient_count=0,
        ),
        is_custom=True,
    ),
]
