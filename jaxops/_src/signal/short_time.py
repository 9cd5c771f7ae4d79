"""The short-time Fourier transform and its inverse."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import DTypeLike

from jaxops._src.base import convert, dtypes, static
from jaxops._src.base.convert import Tensor, TensorLike
from jaxops._src.base.declaration import entry_point, kernel, op
from jaxops._src.base.errors import current_op, outside_ops
from jaxops._src.signal.fourier import irfft, rfft
from jaxops._src.signal.framing import fitted, frame, overlap_and_add
from jaxops._src.signal.windows import hann_window

WindowFunction: TypeAlias = Callable[..., TensorLike]
"""Called as `window_fn(frame_length, dtype=dtype)`."""


@op()
def stft(
    signals: TensorLike,
    frame_length: int,
    frame_step: int,
    fft_length: int | None = None,
    window_fn: WindowFunction | None = hann_window,
    pad_end: bool = False,
) -> jax.Array:
    """The spectrum of each frame of real signals, in shape `(..., frames, fft_length // 2 + 1)`.

    The first frame starts at the first sample, and nothing is scaled. SciPy and librosa centre it
    there instead.

    Args:
        signals: Samples, of shape `(..., samples)`. 16-bit floats are computed in `float32`.
        frame_length: The number of samples in a frame.
        frame_step: The number of samples from the start of one frame to that of the next.
        fft_length: Frames are padded or cut to it. The default is the least power of 2 that holds
            a frame.
        window_fn: Called as `window_fn(frame_length, dtype=dtype)` for the factors of a frame's
            samples. `None` leaves them as they are.
        pad_end: Whether frames that reach past the end are filled up with zeros, or dropped.

    >>> tone = np.sin(2 * np.pi * 1000 * np.arange(16000) / 16000)
    >>> spectra = ops.signal.stft(tone, frame_length=400, frame_step=160)
    >>> spectra.shape, int(abs(spectra[0]).argmax()) * 16000 / 512
    ((98, 257), 1000.0)
    """
    x = convert.tensor(signals, "signals", dtypes.FLOAT)
    convert.require_min_rank(x, "signals", 1)
    length, step, fft_length = _lengths(frame_length, frame_step, fft_length)
    window = _window(window_fn, "window_fn", length, dtypes.accumulator(x.dtype))
    return _stft(
        x, window, step=step, fft_length=fft_length, pad_end=static.flag(pad_end, "pad_end")
    )


@op()
def inverse_stft(
    stfts: TensorLike,
    frame_length: int,
    frame_step: int,
    fft_length: int | None = None,
    window_fn: WindowFunction | None = hann_window,
) -> jax.Array:
    """Turns spectra of shape `(..., frames, bins)` into frames, windows them, and adds them up.

    The arguments are those of `stft`. It undoes `stft` only with the window of
    `inverse_stft_window_fn`, and only away from the ends, where fewer frames overlap.

    >>> spectra = ops.signal.stft(np.arange(12.0), 4, 2)
    >>> window_fn = ops.signal.inverse_stft_window_fn(2)
    >>> np.asarray(ops.signal.inverse_stft(spectra, 4, 2, window_fn=window_fn))[2:-2].round(3)
    array([2., 3., 4., 5., 6., 7., 8., 9.], dtype=float32)
    """
    spectra = convert.tensor(stfts, "stfts", dtypes.COMPLEX)
    convert.require_min_rank(spectra, "stfts", 2)
    length, step, fft_length = _lengths(frame_length, frame_step, fft_length)
    window = _window(window_fn, "window_fn", length, jnp.finfo(spectra.dtype).dtype)
    return _inverse_stft(spectra, window, step=step, fft_length=fft_length)


@op()
def inverse_stft_window_fn(
    frame_step: int, forward_window_fn: WindowFunction = hann_window
) -> Callable[..., jax.Array]:
    """The `window_fn` with which `inverse_stft` undoes an `stft` that had `forward_window_fn`.

    Its window is the forward one, over the sum of the squares of all that overlap at each sample.
    Where that sum is 0 the sample is lost, and the window is 0.

    >>> ops.signal.inverse_stft_window_fn(frame_step=2)(4)
    Array([0., 1., 1., 1.], dtype=float32)
    """
    step = static.integer(frame_step, "frame_step", 1)
    _require_function(forward_window_fn, "forward_window_fn")

    def window_fn(frame_length: int, dtype: DTypeLike = np.float32) -> jax.Array:
        length = static.integer(frame_length, "frame_length", 1)
        dtype = dtypes.on_device(static.dtype(dtype, "dtype", dtypes.FLOAT))
        forward = _window(forward_window_fn, "forward_window_fn", length, dtype)
        return _inverse_window(forward, step=step)

    return entry_point(current_op(), window_fn)


def _lengths(frame_length: Any, frame_step: Any, fft_length: Any) -> tuple[int, int, int]:
    length = static.integer(frame_length, "frame_length", 1)
    if fft_length is None:
        fft_length = 1 << (length - 1).bit_length()
    step = static.integer(frame_step, "frame_step", 1)
    return length, step, static.integer(fft_length, "fft_length", 1)


def _require_function(window_fn: Any, name: str) -> None:
    if not callable(window_fn):
        raise TypeError(
            f"{name} must be a function such as signal.hann_window, got {type(window_fn).__name__}"
        )


def _window(window_fn: WindowFunction | None, name: str, length: int, dtype: np.dtype) -> Tensor:
    if window_fn is None:
        return np.ones(length, dtype)
    _require_function(window_fn, name)
    with outside_ops():
        values = window_fn(length, dtype=dtype)
    window = convert.tensor(values, f"the result of {name}", dtypes.FLOAT, hint=dtype)
    convert.require_shape(window, f"the result of {name}", [length])
    return window.astype(dtype)


@kernel
def _stft(
    signals: jax.Array, window: jax.Array, *, step: int, fft_length: int, pad_end: bool
) -> jax.Array:
    frames = frame(signals.astype(window.dtype), window.size, step, pad_end)
    return rfft(frames * lax.broadcast_to_rank(window, frames.ndim), fft_length)


@kernel
def _inverse_stft(
    spectra: jax.Array, window: jax.Array, *, step: int, fft_length: int
) -> jax.Array:
    frames = fitted(irfft(spectra, fft_length), window.size)
    return overlap_and_add(frames * lax.broadcast_to_rank(window, frames.ndim), step)


@kernel
def _inverse_window(forward: jax.Array, *, step: int) -> jax.Array:
    window = forward.astype(dtypes.accumulator(forward.dtype))
    squares = frame(window**2, step, step, pad_end=True)
    sums = jnp.tile(squares.sum(0), len(squares))[: window.size]
    return (window / jnp.where(sums == 0, 1, sums)).astype(forward.dtype)
