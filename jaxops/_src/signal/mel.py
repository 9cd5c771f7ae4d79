"""Spectra on the mel scale, and their cepstral coefficients."""

from __future__ import annotations

import math
from typing import Any

import jax
import numpy as np
from jax.typing import DTypeLike

from jaxops._src.base import convert, dtypes, static
from jaxops._src.base.convert import TensorLike
from jaxops._src.base.declaration import kernel, op
from jaxops._src.base.tracing import as_jax
from jaxops._src.signal.cosine import dct


@op()
def linear_to_mel_weight_matrix(
    num_mel_bins: int = 20,
    num_spectrogram_bins: int = 129,
    sample_rate: float = 8000,
    lower_edge_hertz: float = 125.0,
    upper_edge_hertz: float = 3800.0,
    dtype: DTypeLike = np.float32,
) -> jax.Array:
    """The matrix for which `spectrogram @ matrix` has `num_mel_bins` bands on the mel scale.

    Each column is a triangle of height 1, and the triangles are evenly spaced between the two
    edges on HTK's mel scale. All arguments are static, so under `jit` the matrix is a constant.

    >>> matrix = ops.signal.linear_to_mel_weight_matrix(2, 5, 8000, 0.0, 4000.0)
    >>> np.asarray(matrix).T.round(2)
    array([[0.  , 0.6 , 0.  , 0.  , 0.  ],
           [0.  , 0.4 , 0.87, 0.38, 0.  ]], dtype=float32)
    """
    bands = static.integer(num_mel_bins, "num_mel_bins", 1)
    bins = static.integer(num_spectrogram_bins, "num_spectrogram_bins", 1)
    nyquist = static.real(sample_rate, "sample_rate") / 2
    low = static.real(lower_edge_hertz, "lower_edge_hertz")
    high = static.real(upper_edge_hertz, "upper_edge_hertz")
    dtype = dtypes.on_device(static.dtype(dtype, "dtype", dtypes.FLOAT))
    if not 0 <= low < high <= nyquist:
        raise ValueError(
            "expected 0 <= lower_edge_hertz < upper_edge_hertz <= sample_rate / 2, "
            f"got {low}, {high} and {nyquist}"
        )
    edges, spacing = np.linspace(_mel(low), _mel(high), bands + 2, retstep=True)
    mels = _mel(np.linspace(0, nyquist, bins))[:, None]
    heights = np.minimum(mels - edges[:-2], edges[2:] - mels) / spacing
    return as_jax(np.maximum(heights, 0).astype(dtype))


@op()
def mfccs_from_log_mel_spectrograms(log_mel_spectrograms: TensorLike) -> jax.Array:
    """The cepstral coefficients of spectra of shape `(..., num_mel_bins)`, one for each band.

    They are scaled as in HTK, so the first is `sqrt(2)` times that of an orthonormal `dct`. Speech
    models often keep the first 13.

    >>> np.asarray(ops.signal.mfccs_from_log_mel_spectrograms([3.0, 1.0])).round(3)
    array([4.   , 1.414], dtype=float32)
    """
    spectra = convert.tensor(log_mel_spectrograms, "log_mel_spectrograms", dtypes.FLOAT)
    if spectra.shape[-1:] in ((), (0,)):
        raise ValueError(f"log_mel_spectrograms must have a band, got shape {spectra.shape}")
    return _mfccs(spectra)


def _mel(hertz: Any) -> np.ndarray:
    return 1127 * np.log1p(hertz / 700)


@kernel
def _mfccs(spectra: jax.Array) -> jax.Array:
    coefficients = dct(spectra.astype(dtypes.accumulator(spectra.dtype)))
    return (coefficients / math.sqrt(2 * spectra.shape[-1])).astype(spectra.dtype)
