"""Discrete Fourier transforms over the last one, two or three axes, or over chosen ones."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._src.base import convert, dtypes, raw, static
from jaxops._src.base.convert import Tensor, TensorLike
from jaxops._src.base.declaration import alias, kernel, op, version


@version("BatchFFT")
@op("FFT")
def fft(input: TensorLike) -> jax.Array:
    """The Fourier transform of complex signals along the last axis.

    >>> ops.signal.fft(np.complex64([1, 2]))
    Array([ 3.+0.j, -1.+0.j], dtype=complex64)
    """
    return _complex_transform(input, None, 1)


@version("BatchFFT2D")
@op("FFT2D")
def fft2d(input: TensorLike) -> jax.Array:
    """The Fourier transform of complex signals over the last two axes.

    >>> ops.signal.fft2d(np.complex64([[1, 2], [3, 4]]))
    Array([[10.+0.j, -2.+0.j], [-4.+0.j,  0.+0.j]], dtype=complex64)
    """
    return _complex_transform(input, None, 2)


@version("BatchFFT3D")
@op("FFT3D")
def fft3d(input: TensorLike) -> jax.Array:
    """The Fourier transform of complex signals over the last three axes.

    >>> np.ravel(ops.signal.fft3d(np.ones((2, 1, 2), np.complex64)))
    array([4.+0.j, 0.+0.j, 0.+0.j, 0.+0.j], dtype=complex64)
    """
    return _complex_transform(input, None, 3)


@version("BatchIFFT")
@op("IFFT")
def ifft(input: TensorLike) -> jax.Array:
    """The inverse of `fft`, which divides by the length.

    >>> ops.signal.ifft(np.complex64([3, -1]))
    Array([1.+0.j, 2.+0.j], dtype=complex64)
    """
    return _complex_transform(input, None, 1, inverse=True)


@version("BatchIFFT2D")
@op("IFFT2D")
def ifft2d(input: TensorLike) -> jax.Array:
    """The inverse of `fft2d`.

    >>> ops.signal.ifft2d(np.complex64([[10, -2], [-4, 0]]))
    Array([[1.+0.j, 2.+0.j], [3.+0.j, 4.+0.j]], dtype=complex64)
    """
    return _complex_transform(input, None, 2, inverse=True)


@version("BatchIFFT3D")
@op("IFFT3D")
def ifft3d(input: TensorLike) -> jax.Array:
    """The inverse of `fft3d`.

    >>> np.ravel(ops.signal.ifft3d(np.complex64([[[4, 0]], [[0, 0]]])))
    array([1.+0.j, 1.+0.j, 1.+0.j, 1.+0.j], dtype=complex64)
    """
    return _complex_transform(input, None, 3, inverse=True)


batch_fft = alias(fft, "batch_fft")
batch_fft2d = alias(fft2d, "batch_fft2d")
batch_fft3d = alias(fft3d, "batch_fft3d")
batch_ifft = alias(ifft, "batch_ifft")
batch_ifft2d = alias(ifft2d, "batch_ifft2d")
batch_ifft3d = alias(ifft3d, "batch_ifft3d")


def _raw_signal(input: TensorLike, fft_length: TensorLike, complex_dtype: Any) -> Tensor:
    """The raw ops name their result's type, and crop but never pad."""
    dtype = static.dtype(complex_dtype, "Tcomplex", dtypes.COMPLEX)
    lengths = static.integers(fft_length, "fft_length", 0)
    return _raw_input(input, dtypes.FLOAT, jnp.finfo(dtype).dtype, lengths)


def _raw_spectrum(input: TensorLike, fft_length: TensorLike, real_dtype: Any) -> Tensor:
    dtype = static.dtype(real_dtype, "Treal", dtypes.FLOAT)
    lengths = static.integers(fft_length, "fft_length", 0)
    return _raw_input(input, dtypes.COMPLEX, _complex_of(dtype), _spectrum_shape(lengths))


_REQUIRED = dict.fromkeys(("input", "fft_length"), raw.REQUIRED)
_SIGNAL = raw.Source({**_REQUIRED, "Tcomplex": np.complex64}, _raw_signal)
_SPECTRUM = raw.Source({**_REQUIRED, "Treal": np.float32}, _raw_spectrum)


@op("RFFT", input=_SIGNAL)
def rfft(input: TensorLike, fft_length: TensorLike | None = None) -> jax.Array:
    """The Fourier transform of real signals along the last axis, without its redundant half.

    The signal is cropped or padded with zeros to the static `fft_length`, which gives
    `fft_length // 2 + 1` frequencies.

    >>> ops.signal.rfft([1.0, 1.0], [4])
    Array([2.+0.j, 1.-1.j, 0.+0.j], dtype=complex64)
    """
    return _real_transform(input, fft_length, 1)


@op("RFFT2D", input=_SIGNAL)
def rfft2d(input: TensorLike, fft_length: TensorLike | None = None) -> jax.Array:
    """As `rfft`, over the last two axes. Only the last one is halved.

    >>> ops.signal.rfft2d(np.ones((4, 4), "f")).shape
    (4, 3)
    """
    return _real_transform(input, fft_length, 2)


@op("RFFT3D", input=_SIGNAL)
def rfft3d(input: TensorLike, fft_length: TensorLike | None = None) -> jax.Array:
    """As `rfft`, over the last three axes. Only the last one is halved."""
    return _real_transform(input, fft_length, 3)


@op("IRFFT", input=_SPECTRUM)
def irfft(input: TensorLike, fft_length: TensorLike | None = None) -> jax.Array:
    """The inverse of `rfft`: real signals of the static `fft_length`.

    For `n` frequencies the length is by default `2 * (n - 1)`, so an odd one must be given. The
    spectrum is cropped or padded with zeros to fit. The imaginary parts that no real signal has, at
    frequency zero and at the Nyquist frequency, are dropped.

    >>> ops.signal.irfft([2, 1 - 1j, 0])
    Array([1., 1., 0., 0.], dtype=float32)
    """
    return _inverse_real_transform(input, fft_length, 1)


@op("IRFFT2D", input=_SPECTRUM)
def irfft2d(input: TensorLike, fft_length: TensorLike | None = None) -> jax.Array:
    """The inverse of `rfft2d`. The last axis is treated as in `irfft`.

    >>> ops.signal.irfft2d(np.complex64([[4, 0], [0, 0]]))
    Array([[1., 1.], [1., 1.]], dtype=float32)
    """
    return _inverse_real_transform(input, fft_length, 2)


@op("IRFFT3D", input=_SPECTRUM)
def irfft3d(input: TensorLike, fft_length: TensorLike | None = None) -> jax.Array:
    """The inverse of `rfft3d`. The last axis is treated as in `irfft`."""
    return _inverse_real_transform(input, fft_length, 3)


@op("FFTND", fft_length=raw.keyword("fft_length"), axes=raw.keyword("axes"))
def fftn(
    input: TensorLike, fft_length: TensorLike | None = None, axes: TensorLike | None = None
) -> jax.Array:
    """The Fourier transform of complex signals over the static `axes`.

    Each is cropped or padded with zeros to its `fft_length`. By default they are as many last axes
    as there are lengths, or else all.

    >>> ops.signal.fftn(np.complex64([[1], [2]]), axes=[0])
    Array([[ 3.+0.j],
           [-1.+0.j]], dtype=complex64)
    """
    return _over_axes(_complex_transform, _argument(input, dtypes.COMPLEX, 1), fft_length, axes)


@op("IFFTND", fft_length=raw.keyword("fft_length"), axes=raw.keyword("axes"))
def ifftn(
    input: TensorLike, fft_length: TensorLike | None = None, axes: TensorLike | None = None
) -> jax.Array:
    """The inverse of `fftn`.

    >>> ops.signal.ifftn(np.complex64([[3], [-1]]), axes=[0])
    Array([[1.+0.j], [2.+0.j]], dtype=complex64)
    """
    transform = functools.partial(_complex_transform, inverse=True)
    return _over_axes(transform, _argument(input, dtypes.COMPLEX, 1), fft_length, axes)


def _of_any_size(name: str, default: Any, build: Callable[..., Tensor]) -> raw.Source:
    """The raw ops over chosen axes pad too."""
    return raw.Source({"input": raw.REQUIRED, name: default}, lambda x, dtype: build(x, (), dtype))


@op(
    "RFFTND",
    input=_of_any_size("Tcomplex", np.complex64, _raw_signal),
    fft_length=raw.keyword("fft_length"),
    axes=raw.keyword("axes"),
)
def rfftn(
    input: TensorLike, fft_length: TensorLike | None = None, axes: TensorLike | None = None
) -> jax.Array:
    """As `fftn`, for real signals. The last of `axes` is halved as in `rfft`.

    >>> ops.signal.rfftn(np.ones((4, 4), "f"), axes=[1, 0]).shape
    (3, 4)
    """
    return _over_axes(_real_transform, _argument(input, dtypes.FLOAT, 1), fft_length, axes)


@op(
    "IRFFTND",
    input=_of_any_size("Treal", np.float32, _raw_spectrum),
    fft_length=raw.keyword("fft_length"),
    axes=raw.keyword("axes"),
)
def irfftn(
    input: TensorLike, fft_length: TensorLike | None = None, axes: TensorLike | None = None
) -> jax.Array:
    """The inverse of `rfftn`. The last of `axes` is treated as in `irfft`."""
    return _over_axes(
        _inverse_real_transform, _argument(input, dtypes.COMPLEX, 1), fft_length, axes
    )


def _over_axes(
    transform: Callable[..., jax.Array], array: Tensor, fft_length: Any, axes: Any
) -> jax.Array:
    """`transform`, which works on the last axes, on `axes`."""
    rank = array.ndim
    if axes is None:
        count = rank if fft_length is None else len(static.integers(fft_length, "fft_length"))
        axes = range(-count, 0)
    chosen = [static.axis(each, "axes", rank) for each in static.integers(axes, "axes")]
    if not chosen or len(set(chosen)) < len(chosen):
        raise ValueError(f"axes must name one axis or more, and none twice, got {chosen}")
    last = range(-len(chosen), 0)
    result = transform(jnp.moveaxis(array, chosen, last), fft_length, len(chosen))
    return jnp.moveaxis(result, last, chosen)


def _argument(input: TensorLike, kind: dtypes.Kind, rank: int) -> Tensor:
    array = convert.tensor(input, "input", kind)
    convert.require_min_rank(array, "input", rank)
    return array


def _raw_input(
    input: TensorLike, kind: dtypes.Kind, dtype: np.dtype, least: tuple[int, ...]
) -> Tensor:
    array = convert.tensor(input, "input", kind, hint=dtype)
    if array.dtype != dtypes.on_device(dtype):
        raise TypeError(f"input must be of {dtype} for that type of result, got {array.dtype}")
    if any(0 < size < needed for size, needed in zip(array.shape[::-1], least[::-1], strict=False)):
        raise ValueError(f"input must end in a shape of at least {least}, got {array.shape}")
    return array


def _lengths(fft_length: TensorLike | None, default: tuple[int, ...]) -> tuple[int, ...]:
    lengths = default if fft_length is None else static.integers(fft_length, "fft_length", 0)
    if len(lengths) != len(default):
        raise ValueError(f"fft_length must have length {len(default)}, got {lengths}")
    return lengths


def _spectrum_shape(lengths: tuple[int, ...]) -> tuple[int, ...]:
    return (*lengths[:-1], *(last // 2 + 1 if last else 0 for last in lengths[-1:]))


def _complex_of(dtype: np.dtype) -> np.dtype:
    return np.promote_types(dtypes.accumulator(dtype), np.complex64)


def _complex_transform(
    input: TensorLike, fft_length: TensorLike | None, rank: int, *, inverse: bool = False
) -> jax.Array:
    signal = _argument(input, dtypes.COMPLEX, rank)
    return _fft(signal, lengths=_lengths(fft_length, signal.shape[-rank:]), inverse=inverse)


def _real_transform(input: TensorLike, fft_length: TensorLike | None, rank: int) -> jax.Array:
    signal = _argument(input, dtypes.FLOAT, rank)
    return _rfft(signal, lengths=_lengths(fft_length, signal.shape[-rank:]))


def _inverse_real_transform(
    input: TensorLike, fft_length: TensorLike | None, rank: int
) -> jax.Array:
    spectrum = _argument(input, dtypes.COMPLEX, rank)
    *leading, frequencies = spectrum.shape[-rank:]
    lengths = _lengths(fft_length, (*leading, max(2 * (frequencies - 1), 0)))
    if spectrum.size != 0 and not lengths[-1]:
        raise ValueError(f"fft_length must end in a positive length, got {lengths}")
    return _irfft(spectrum, lengths=lengths)


@kernel
def _fft(x: jax.Array, *, lengths: tuple[int, ...], inverse: bool) -> jax.Array:
    rank = len(lengths)
    if x.size == 0 or 0 in lengths:
        return jnp.zeros(x.shape[:-rank] + lengths, x.dtype)
    changed = None if lengths == x.shape[-rank:] else lengths  # JAX takes no symbolic lengths.
    return (jnp.fft.ifftn if inverse else jnp.fft.fftn)(x, changed, range(-rank, 0))


@kernel
def _rfft(x: jax.Array, *, lengths: tuple[int, ...]) -> jax.Array:
    rank = len(lengths)
    if x.size == 0 or 0 in lengths:
        return jnp.zeros(x.shape[:-rank] + _spectrum_shape(lengths), _complex_of(x.dtype))
    return jnp.fft.rfftn(x.astype(dtypes.accumulator(x.dtype)), lengths, range(-rank, 0))


@kernel
def _irfft(x: jax.Array, *, lengths: tuple[int, ...]) -> jax.Array:
    rank, length = len(lengths), lengths[-1]
    if x.size == 0 or 0 in lengths:
        return jnp.zeros(x.shape[:-rank] + lengths, x.real.dtype)
    x = x[..., : length // 2 + 1]
    if rank > 1:
        x = jnp.fft.ifftn(x, lengths[:-1], range(-rank, -1))
    # Platforms disagree on a spectrum that is not Hermitian, so none is given one.
    frequency = lax.broadcast_to_rank(jnp.arange(x.shape[-1]), x.ndim)
    x = jnp.where(2 * frequency % length == 0, x.real.astype(x.dtype), x)
    return jnp.fft.irfft(x, length)
