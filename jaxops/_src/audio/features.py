"""Spectrograms, and mel-frequency cepstral coefficients."""

from __future__ import annotations

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._src.base import convert, dtypes, ieee, static, symbolic
from jaxops._src.base.checks import require
from jaxops._src.base.convert import Tensor, TensorLike
from jaxops._src.base.declaration import kernel, op
from jaxops._src.base.tracing import is_traced

_QUIETEST_BAND = 1e-12


@op("AudioSpectrogram")
def audio_spectrogram(
    input: TensorLike, window_size: int, stride: int, *, magnitude_squared: bool = False
) -> jax.Array:
    """The magnitudes of the Fourier transforms of a sound's windows.

    Shape `(samples, channels)` gives `(channels, windows, frequencies)`. A window starts every
    `stride` samples, as long as it fits. It is tapered by a periodic Hann window and padded to `n`,
    the next power of two, which gives `n // 2 + 1` frequencies. Where a magnitude is 0, so is its
    gradient.

    >>> ops.audio.audio_spectrogram(jnp.ones((6, 1)), 4, 2)
    Array([[[2., 1., 0.], [2., 1., 0.]]], dtype=float32)
    """
    return _spectrogram(
        convert.tensor(input, "input", dtypes.FLOAT, rank=2),
        size=static.integer(window_size, "window_size", 2),
        stride=static.integer(stride, "stride", 1),
        squared=static.flag(magnitude_squared, "magnitude_squared"),
    )


@op("Mfcc")
def mfcc(
    spectrogram: TensorLike,
    sample_rate: TensorLike,
    *,
    upper_frequency_limit: TensorLike = 4000,
    lower_frequency_limit: TensorLike = 20,
    filterbank_channel_count: int = 40,
    dct_coefficient_count: int = 13,
) -> jax.Array:
    """The mel-frequency cepstral coefficients of a spectrogram of squared magnitudes.

    Shape `(channels, windows, frequencies)` gives `(channels, windows, dct_coefficient_count)`. The
    magnitudes are summed in triangular bands, spaced evenly in mels between the limits. The result
    is the cosine transform of the sums' logarithms, where a sum counts as at least 1e-12. Silence
    has a gradient of 0.

    The limits are in hertz, and the upper one may not pass half the `sample_rate`. If any of the
    three is traced, the bands are worked out on the device, in its precision.

    >>> power = ops.audio.audio_spectrogram(jnp.zeros((16000, 1)), 480, 160, magnitude_squared=True)
    >>> ops.audio.mfcc(power, 16000).shape
    (1, 98, 13)
    """
    power = convert.tensor(spectrogram, "spectrogram", dtypes.FLOAT, rank=3)
    bins = static.integer(power.shape[2], "the number of frequencies", 2)
    bands = static.integer(filterbank_channel_count, "filterbank_channel_count", 1)
    count = static.integer(dct_coefficient_count, "dct_coefficient_count", 1, bands)
    rate = convert.tensor(sample_rate, "sample_rate", dtypes.INTEGER, rank=0)
    lower = _hertz(lower_frequency_limit, "lower_frequency_limit")
    upper = _hertz(upper_frequency_limit, "upper_frequency_limit")
    require(lambda rate: rate > 0, "sample_rate must be positive, got {}", rate)
    require(
        _are_ordered, "the frequency limits must rise from 0 or more, got {} and {}", lower, upper
    )
    message = "upper_frequency_limit {} is past half the sample_rate, which is {}"
    require(functools.partial(_is_in_spectrum, bins=bins), message, upper, rate)
    if is_traced(rate, lower, upper):
        return _traced_mfcc(power, rate, lower, upper, bands=bands, count=count)
    return _mfcc(power, bank=(int(rate), float(lower), float(upper), bands), count=count)


def _hertz(limit: TensorLike, name: str) -> Tensor:
    """TensorFlow holds the limits as `float32`."""
    return convert.tensor(limit, name, dtypes.REAL, rank=0).astype(np.float32)


def _are_ordered(lower: Any, upper: Any) -> Any:
    return (lower >= 0) & (lower < upper)


def _is_in_spectrum(upper: Any, rate: Any, bins: int) -> Any:
    """Like TensorFlow, it lets the limit pass the last frequency by less than one step."""
    return upper * (2 * (bins - 1)) < rate.astype(upper.dtype) * bins


@kernel
def _spectrogram(sound: jax.Array, *, size: int, stride: int, squared: bool) -> jax.Array:
    samples, channels = sound.shape
    windows = jax.core.max_dim((samples - size) // stride + 1, 0)
    length = 1 << (size - 1).bit_length()
    if 0 in (windows, channels):
        return jnp.zeros((channels, windows, length // 2 + 1), sound.dtype)
    signals = sound.T.astype(dtypes.accumulator(sound.dtype))
    hann = 0.5 - 0.5 * np.cos(2 * np.pi * np.arange(size) / size)
    tapered = _windows(signals, windows, size, stride) * hann.astype(signals.dtype)[None, None]
    spectrum = jnp.fft.rfft(tapered, length)
    power = spectrum.real**2 + spectrum.imag**2
    return (power if squared else _root(power)).astype(sound.dtype)


def _windows(signals: jax.Array, count: int, size: int, stride: int) -> jax.Array:
    def window(start: jax.Array) -> jax.Array:
        return lax.dynamic_slice_in_dim(signals, start, size, 1, allow_negative_indices=False)

    # A symbolic length may turn out to be less than one window.
    signals = jnp.pad(signals, [(0, 0), (0, max(size - symbolic.known(signals.shape[1]), 0))])
    return jax.vmap(window, out_axes=1)(jnp.arange(count) * stride)


def _root(power: jax.Array) -> jax.Array:
    is_silent = power == 0
    return jnp.where(is_silent, 0, jnp.sqrt(jnp.where(is_silent, 1, power)))


@kernel
def _mfcc(power: jax.Array, *, bank: tuple[int, float, float, int], count: int) -> jax.Array:
    weights = _mel_weights(np, np.arange(power.shape[2], dtype=float), *bank)
    (used,) = weights.any(axis=1).nonzero()
    span = slice(used[0], used[-1] + 1) if used.size else slice(0)
    return _cepstrum(power[..., span], weights[span], count)


@kernel
def _traced_mfcc(
    power: jax.Array, rate: jax.Array, lower: jax.Array, upper: jax.Array, *, bands: int, count: int
) -> jax.Array:
    bins, dtype = power.shape[2], dtypes.on_device(float)
    is_valid = _are_ordered(lower, upper) & _is_in_spectrum(upper, rate, bins)
    rate, lower, upper = (number.astype(dtype) for number in (rate, lower, upper))
    weights = _mel_weights(jnp, jnp.arange(bins, dtype=dtype), rate, lower, upper, bands)
    used = jnp.where(weights.any(axis=1)[None, None], power, 0)
    return jnp.where(is_valid, _cepstrum(used, weights, count), jnp.nan)


def _mel_weights(xp: Any, bins: Any, rate: Any, lower: Any, upper: Any, bands: int) -> Any:
    """The share of each frequency in each band. A band peaks where its neighbours end."""
    divide = np.divide if xp is np else ieee.divide
    step = divide(rate, 2 * (len(bins) - 1))
    mels, span = (xp.log1p((hertz - lower) / (700 + lower)) for hertz in (bins * step, upper))
    place = mels / span * (bands + 1)
    shares = 1 - abs(place[:, None] - xp.arange(1, bands + 1, dtype=bins.dtype)[None])
    is_used = (bins >= xp.floor(1.5 + divide(lower, step))) & (bins * step < upper)
    return xp.where(is_used[:, None] & (shares > 0), shares, 0)


def _cepstrum(power: jax.Array, weights: Any, count: int) -> jax.Array:
    dtype, bands = dtypes.accumulator(power.dtype), weights.shape[1]
    angles = np.outer(np.arange(bands) + 0.5, np.arange(count)) * np.pi / bands
    cosines = np.sqrt(2 / bands) * np.cos(angles)
    sums = jnp.dot(_root(power.astype(dtype)), weights.astype(dtype), precision="highest")
    logarithms = jnp.log(jnp.maximum(sums, _QUIETEST_BAND))
    return jnp.dot(logarithms, cosines.astype(dtype), precision="highest").astype(power.dtype)
