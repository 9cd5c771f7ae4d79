"""Windows that taper a frame before its Fourier transform."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import DTypeLike

from jaxops._src.base import convert, dtypes, static
from jaxops._src.base.convert import Tensor, TensorLike
from jaxops._src.base.declaration import kernel, op
from jaxops._src.base.tracing import as_jax


@op()
def hann_window(
    window_length: int, periodic: bool = True, dtype: DTypeLike = np.float32
) -> jax.Array:
    """One period of a cosine that rises from 0 to 1 and falls again.

    A `periodic` window leaves out the last 0, so that copies half a window apart sum to 1. As in
    TensorFlow, and unlike SciPy, a window of odd length is symmetric even if it is `periodic`.

    >>> ops.signal.hann_window(4)
    Array([0. , 0.5, 1. , 0.5], dtype=float32)
    >>> ops.signal.hann_window(5)
    Array([0. , 0.5, 1. , 0.5, 0. ], dtype=float32)
    """
    return _raised_cosine(window_length, periodic, dtype, mean=0.5)


@op()
def hamming_window(
    window_length: int, periodic: bool = True, dtype: DTypeLike = np.float32
) -> jax.Array:
    """As `hann_window`, but it starts from 0.08, which lowers the nearest side lobe.

    >>> ops.signal.hamming_window(4)
    Array([0.08, 0.54, 1.  , 0.54], dtype=float32)
    """
    return _raised_cosine(window_length, periodic, dtype, mean=0.54)


@op()
def kaiser_window(
    window_length: int, beta: TensorLike = 12.0, dtype: DTypeLike = np.float32
) -> jax.Array:
    """A symmetric window that is flat for a `beta` of 0, and narrows as `beta` grows.

    `beta` may be traced, and has a gradient.

    >>> np.asarray(ops.signal.kaiser_window(5, beta=4.0)).round(2)
    array([0.09, 0.63, 1.  , 0.63, 0.09], dtype=float32)
    """
    length, dtype = _length_and_dtype(window_length, dtype)
    return _kaiser(_beta(beta, dtype), length=length, dtype=dtype)


@op()
def kaiser_bessel_derived_window(
    window_length: int, beta: TensorLike = 12.0, dtype: DTypeLike = np.float32
) -> jax.Array:
    """A window from the running sum of `kaiser_window`. The squares of its two halves sum to 1.

    So it can be applied both before and after a transform of frames that overlap by half. As in
    TensorFlow, an odd `window_length` is rounded down.

    >>> window = np.asarray(ops.signal.kaiser_bessel_derived_window(6, beta=4.0))
    >>> (window[:3] ** 2 + window[3:] ** 2).round(5)
    array([1., 1., 1.], dtype=float32)
    """
    length, dtype = _length_and_dtype(window_length, dtype)
    return _kaiser_bessel_derived(_beta(beta, dtype), half=length // 2, dtype=dtype)


@op()
def vorbis_window(window_length: int, dtype: DTypeLike = np.float32) -> jax.Array:
    """The window of the Vorbis codec. The squares of its two halves sum to 1.

    >>> np.asarray(ops.signal.vorbis_window(4) ** 2).round(3)
    array([0.052, 0.948, 0.948, 0.052], dtype=float32)
    """
    length, dtype = _length_and_dtype(window_length, dtype)
    sine = np.sin(np.pi * (np.arange(length) + 0.5) / length)
    return as_jax(np.sin(np.pi / 2 * sine**2).astype(dtype))


def _length_and_dtype(window_length: Any, dtype: Any) -> tuple[int, np.dtype]:
    length = static.integer(window_length, "window_length", 0)
    return length, dtypes.on_device(static.dtype(dtype, "dtype", dtypes.FLOAT))


def _beta(value: Any, dtype: np.dtype) -> Tensor:
    dtype = dtypes.accumulator(dtype)
    return convert.tensor(value, "beta", dtypes.REAL, rank=0, hint=dtype).astype(dtype)


def _raised_cosine(window_length: Any, periodic: Any, dtype: Any, mean: float) -> jax.Array:
    length, dtype = _length_and_dtype(window_length, dtype)
    period = length if static.flag(periodic, "periodic") and length % 2 == 0 else length - 1
    turns = np.arange(length) / period if length > 1 else np.full(length, 0.5)
    return as_jax((mean - (1 - mean) * np.cos(2 * np.pi * turns)).astype(dtype))


@kernel
def _kaiser(beta: jax.Array, *, length: int, dtype: np.dtype) -> jax.Array:
    places = np.linspace(-1, 1, length) if length > 1 else np.zeros(length)
    heights, beta = np.sqrt(1 - places**2), abs(beta)
    # I0(beta * height) / I0(beta), by the scaled function, which does not overflow.
    ratio = lax.bessel_i0e(beta * heights.astype(beta.dtype)) / lax.bessel_i0e(beta)
    return (ratio * jnp.exp(beta * (heights - 1).astype(beta.dtype))).astype(dtype)


@kernel
def _kaiser_bessel_derived(beta: jax.Array, *, half: int, dtype: np.dtype) -> jax.Array:
    sums = jnp.cumsum(_kaiser(beta, length=half + 1, dtype=beta.dtype))
    rising = jnp.sqrt(sums[:-1] / sums[-1])
    return jnp.concatenate([rising, rising[::-1]]).astype(dtype)
