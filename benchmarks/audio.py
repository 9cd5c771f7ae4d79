"""Spectrograms and MFCCs beside TensorFlow's."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

import jaxops
from benchmarks.harness import Side, in_tensorflow, jitted, raw_op, tf
from benchmarks.sparse import normal

SPEECH = dict(window_size=480, stride=160, magnitude_squared=True)
MUSIC = dict(window_size=2048, stride=512)


def spectrogram(samples: int, channels: int, options: dict[str, Any]) -> Iterator[Side]:
    return raw_op("AudioSpectrogram", options, input=normal(samples, channels))


def mfcc(clips: int) -> Iterator[Side]:
    return raw_op("Mfcc", dict(sample_rate=16000), spectrogram=np.square(normal(clips, 98, 257)))


def both(clips: int) -> Iterator[Side]:
    def features(library: Any, sounds: Any) -> Any:
        power = library.raw_ops.AudioSpectrogram(input=sounds, **SPEECH)
        return library.raw_ops.Mfcc(spectrogram=power, sample_rate=16000)

    sounds = normal(16000, clips)
    yield jitted("jaxops", functools.partial(features, jaxops), sounds)
    yield from in_tensorflow(functools.partial(features, tf), sounds)


WORKLOADS = {
    "audio_spectrogram, a second of speech": functools.partial(spectrogram, 16000, 1, SPEECH),
    "audio_spectrogram, 128 such clips": functools.partial(spectrogram, 16000, 128, SPEECH),
    "audio_spectrogram, a minute of stereo music": functools.partial(
        spectrogram, 60 * 44100, 2, MUSIC
    ),
    "mfcc, a second of speech": functools.partial(mfcc, 1),
    "mfcc, 128 such clips": functools.partial(mfcc, 128),
    "audio_spectrogram and mfcc, 128 clips": functools.partial(both, 128),
}
