import numpy as np

from tests.table.entry import Refusal
from tests.table.python_api import composed

f32 = np.float32
NO_STEP = Refusal(dict(frame_step=0), "frame_step must be at least 1")
BAD_FRAMES = [NO_STEP, Refusal(dict(frame_length=0), "frame_length must be at least 1")]
BAD_TRANSFORM = [
    *BAD_FRAMES,
    Refusal(dict(fft_length=0), "fft_length must be at least 1"),
    Refusal(dict(window_fn="hann"), "window_fn must be a function"),
    Refusal(dict(window_fn=lambda _, dtype: np.ones(9, dtype)), "window_fn must have shape"),
]
NOT_FLOAT = Refusal(dict(dtype=np.int32), "dtype must be a real floating-point type")


def _window(name, variants=(), **fields):
    return composed(
        f"signal.{name}_window",
        lambda _: dict(window_length=6),
        dict(window_length=0),
        [NOT_FLOAT, Refusal(dict(window_length=-1), "window_length must be at least 0")],
        variants=[dict(window_length=1), dict(window_length=5), *variants],
        role="constant",
        **fields,
    )


def _cosine_transform(name):
    return composed(
        f"signal.{name}",
        lambda d: dict(input=d.normal(2, 3)),
        dict(input=np.zeros((0, 3), f32)),
        [
            Refusal(dict(type=5), "type must be from 1 to 4"),
            Refusal(dict(n=0), "n must be at least 1"),
            Refusal(dict(type=1, n=1), "needs a length of at least 2"),
            Refusal(dict(type=1, norm="ortho"), "norm must be None for type 1"),
            Refusal(dict(norm="forward"), "norm must be None or 'ortho'"),
            Refusal(dict(input=np.int32([1])), "input must be of a real floating"),
        ],
        empty_differs=True,
    )


def _inverse_window(tf, frame_step):
    return tf.signal.inverse_stft_window_fn(frame_step)(6, tf.float32)


ENTRIES = [
    composed(
        "signal.frame",
        lambda d: dict(
            signal=d.normal(2, 5), frame_length=3, frame_step=2, pad_end=True, pad_value=d.normal()
        ),
        dict(frame_length=6, pad_end=False),
        [
            *BAD_FRAMES,
            Refusal(dict(signal=f32(1)), "signal must have rank 1 or more"),
            Refusal(dict(axis=2), "axis 2 is out of range"),
            Refusal(dict(pad_value=f32([1, 2])), "pad_value must be a scalar"),
        ],
    ),
    composed(
        "signal.overlap_and_add",
        lambda d: dict(signal=d.normal(2, 2, 3), frame_step=2),
        dict(signal=np.zeros((0, 2, 3), f32)),
        [NO_STEP, Refusal(dict(signal=f32([1])), "signal must have rank 2 or more")],
    ),
    _window("hann", [dict(periodic=False)]),
    _window("hamming", [dict(periodic=False)]),
    _window("kaiser", [dict(beta=-3.0)], empty_differs=True),
    _window("kaiser_bessel_derived", [dict(beta=3.0)]),
    _window("vorbis"),
    composed(
        "signal.stft",
        lambda d: dict(signals=d.normal(2, 7), frame_length=4, frame_step=3),
        dict(signals=np.zeros((2, 3), f32)),
        [*BAD_TRANSFORM, Refusal(dict(signals=np.int16([1])), "signals must be of a real float")],
    ),
    composed(
        "signal.inverse_stft",
        lambda d: dict(stfts=d.normal(2, 2, 3, dtype=np.complex64), frame_length=4, frame_step=3),
        dict(stfts=np.zeros((0, 2, 3), np.complex64)),
        [*BAD_TRANSFORM, Refusal(dict(stfts=f32([[1]])), "stfts must be of a complex type")],
    ),
    composed(
        "signal.inverse_stft_window_fn",
        lambda _: dict(frame_step=4),
        {},
        [NO_STEP, Refusal(dict(forward_window_fn=None), "forward_window_fn must be a function")],
        variants=[dict(frame_step=7)],
        role="constant",
        reference=_inverse_window,
        view=lambda result: result(6) if callable(result) else result,
    ),
    composed(
        "signal.linear_to_mel_weight_matrix",
        lambda _: dict(num_mel_bins=3, num_spectrogram_bins=9),
        dict(num_spectrogram_bins=1),
        [
            NOT_FLOAT,
            Refusal(dict(num_mel_bins=0), "num_mel_bins must be at least 1"),
            Refusal(dict(lower_edge_hertz=-1), "expected 0 <= lower_edge_hertz"),
            Refusal(dict(sample_rate=4000), "upper_edge_hertz <= sample_rate / 2"),
        ],
        role="constant",
    ),
    composed(
        "signal.mfccs_from_log_mel_spectrograms",
        lambda d: dict(log_mel_spectrograms=d.normal(2, 3)),
        dict(log_mel_spectrograms=np.zeros((0, 3), f32)),
        [Refusal(dict(log_mel_spectrograms=np.zeros((2, 0), f32)), "must have a band")],
        empty_differs=True,
    ),
    _cosine_transform("dct"),
    _cosine_transform("idct"),
]
