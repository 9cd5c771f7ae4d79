import jax.numpy as jnp
import numpy as np

from tests.audio.files import wav
from tests.table.entry import Entry, Refusal, without_tensorflow_gradient

ENTRIES = [
    Entry(
        "AudioSpectrogram",
        lambda d: dict(input=d.normal(14, 2), window_size=6, stride=3),
        empty=lambda d: dict(input=d.normal(5, 2)),
        variants=[dict(window_size=4, stride=5, magnitude_squared=True)],
        beyond=[lambda d: dict(input=d.normal(6, 1, dtype=jnp.bfloat16))],
        refused=[
            Refusal(lambda d: dict(input=d.normal(14)), "input must have rank 2"),
            Refusal(dict(input=np.int16([[1], [2]])), "floating-point"),
            Refusal(dict(window_size=1), "window_size must be at least 2"),
            Refusal(dict(stride=0), "stride must be at least 1"),
        ],
    ),
    Entry(
        "Mfcc",
        lambda d: dict(
            spectrogram=d.uniform(0.5, 9, 2, 3, 17),
            sample_rate=np.int32(11025),
            filterbank_channel_count=6,
            dct_coefficient_count=4,
        ),
        empty=dict(spectrogram=np.zeros((2, 0, 17), np.float32)),
        variants=[
            dict(sample_rate=8000, lower_frequency_limit=0.0, filterbank_channel_count=40),
            dict(lower_frequency_limit=600.5, upper_frequency_limit=5600.0),
        ],
        refused=[
            Refusal(dict(spectrogram=np.ones((2, 17), np.float32)), "must have rank 3"),
            Refusal(dict(spectrogram=np.ones((1, 1, 1), np.float32)), "frequencies must be at"),
            Refusal(dict(dct_coefficient_count=7), "dct_coefficient_count must be from 1 to 6"),
            Refusal(dict(lower_frequency_limit=4000), "limits must rise"),
            Refusal(dict(sample_rate=np.int32(0)), "must be positive", by_value=True),
            Refusal(dict(sample_rate=np.int32(7000)), "past half the sample_rate", by_value=True),
        ],
    ),
    Entry(
        "DecodeWav",
        lambda d: dict(contents=wav(d.integers(-(2**15), 2**15, 5, 2))),
        empty=dict(contents=wav(np.zeros((0, 1)))),
        variants=[
            dict(desired_channels=1, desired_samples=8),
            dict(desired_channels=3, desired_samples=2),
            dict(desired_channels=0, desired_samples=0),
        ],
        refused=[
            Refusal(dict(contents=b"ID3\4"), "expected a WAV file, got 4 bytes"),
            Refusal(dict(contents=[b""]), "must be a single string"),
            Refusal(dict(desired_samples=-2), "desired_samples must be at least -1"),
        ],
        exact=True,
    ),
    Entry(
        "EncodeWav",
        lambda d: dict(audio=d.normal(50, 3), sample_rate=np.int32(44100)),
        empty=lambda d: dict(audio=d.normal(0, 1)),
        variants=[dict(audio=np.float32([[0.5, 1.5, -0.5, -2.5, np.inf, np.nan]]) / 2**15)],
        refused=[
            Refusal(lambda d: dict(audio=d.normal(5)), "audio must have shape"),
            Refusal(dict(audio=np.int16([[1]])), "floating-point"),
            Refusal(dict(sample_rate=0), "sample_rate must be from 1"),
        ],
    ),
]
ENTRIES = without_tensorflow_gradient(ENTRIES, "AudioSpectrogram", "Mfcc")
