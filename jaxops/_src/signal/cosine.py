"""Discrete cosine transforms."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._src.base import convert, dtypes, static
from jaxops._src.base.convert import TensorLike
from jaxops._src.base.declaration import kernel, op
from jaxops._src.signal.framing import fitted

_INVERSE_TYPES = {1: 1, 2: 3, 3: 2, 4: 4}


@op()
def dct(
    input: TensorLike, type: int = 2, n: int | None = None, axis: int = -1, norm: str | None = None
) -> jax.Array:
    """The discrete cosine transform of real signals along `axis`, scaled as SciPy scales it.

    Args:
        input: The signals.
        type: 1, 2, 3 or 4.
        n: The length to which the signals are first cut, or padded with zeros.
        axis: Any axis; TensorFlow takes only the last.
        norm: `"ortho"` makes the transform keep a signal's energy. Type 1 does not take it.

    >>> np.asarray(ops.signal.dct([1.0, 2.0, 4.0], norm="ortho")).round(2)
    array([ 4.04, -2.12,  0.41], dtype=float32)
    """
    return _transform(input, static.integer(type, "type", 1, 4), n, axis, norm)


@op()
def idct(
    input: TensorLike, type: int = 2, n: int | None = None, axis: int = -1, norm: str | None = None
) -> jax.Array:
    """The inverse of `dct` with the same arguments, if `norm` is `"ortho"`.

    Without that, it gives the signal times `2 * n`, or times `2 * (n - 1)` for type 1, as
    TensorFlow does. `scipy.fft.idct` divides by that factor.

    >>> np.asarray(ops.signal.idct(ops.signal.dct([1.0, 2.0, 4.0]))).round(3)
    array([ 6., 12., 24.], dtype=float32)
    """
    return _transform(input, _INVERSE_TYPES[static.integer(type, "type", 1, 4)], n, axis, norm)


def _transform(input: Any, type: int, n: Any, axis: Any, norm: Any) -> jax.Array:
    x = convert.tensor(input, "input", dtypes.FLOAT)
    convert.require_min_rank(x, "input", 1)
    axis = static.axis(axis, "axis", x.ndim)
    length = x.shape[axis] if n is None else static.integer(n, "n", 1)
    if length < (least := 2 if type == 1 else 1):
        raise ValueError(f"the transform needs a length of at least {least}, got {length}")
    if norm not in (None, "ortho"):
        raise ValueError(f"norm must be None or 'ortho', got {norm!r}")
    if norm and type == 1:
        raise ValueError("norm must be None for type 1")
    return _dct(x, type=type, length=length, axis=axis, orthonormal=bool(norm))


@kernel
def _dct(signals: jax.Array, *, type: int, length: int, axis: int, orthonormal: bool) -> jax.Array:
    """Each type sums `x[j] * cos(pi * (j + a) * (k + b) / span)`, where `a` and `b` are 0 or 1/2.

    That is the real part of a Fourier transform of twice the span, turned before and after.
    """
    x = fitted(jnp.moveaxis(signals, axis, -1).astype(dtypes.accumulator(signals.dtype)), length)
    a, b = 0.5 * (type in (2, 4)), 0.5 * (type in (3, 4))
    span, places = length - (type == 1), np.arange(length)
    before, after = _scales(type, length, orthonormal)
    complex_dtype = np.promote_types(x.dtype, np.complex64)

    def times(x: jax.Array, factors: np.ndarray, dtype: np.dtype) -> jax.Array:
        return x.astype(dtype) * lax.broadcast_to_rank(factors.astype(dtype), x.ndim)

    if b:
        turned = times(x, before * np.exp(-1j * np.pi * places * b / span), complex_dtype)
        spectrum = jnp.fft.fft(turned, 2 * span)
    else:
        spectrum = jnp.fft.rfft(times(x, before, x.dtype), 2 * span)
    turns = after * np.exp(-1j * np.pi * a * (places + b) / span)
    result = times(spectrum[..., :length], turns, complex_dtype).real
    return jnp.moveaxis(result, -1, axis).astype(signals.dtype)


def _scales(type: int, length: int, orthonormal: bool) -> tuple[np.ndarray, np.ndarray]:
    """The factors of the samples and of the results. A sample counts again in its mirror image."""
    before, after = np.full(length, 2.0), np.ones(length)
    if type == 1:
        before[[0, -1]] = 1
    if type == 3:
        before[0] = np.sqrt(2) if orthonormal else 1
    if type == 2 and orthonormal:
        after[0] = np.sqrt(0.5)
    return before, after / np.sqrt(2 * length) if orthonormal else after
