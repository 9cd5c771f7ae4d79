"""The parts of a number: real and imaginary, magnitude, angle and sign."""

from __future__ import annotations

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import DTypeLike

from jaxops._src.base import dtypes, raw, static
from jaxops._src.base.convert import TensorLike
from jaxops._src.base.declaration import op
from jaxops._src.math.elementwise import apply, with_derivatives
from jaxops._src.math.trigonometry import angle_of_point

_REAL_RESULT = raw.keyword("Tout", np.float32)


@op("Complex", dtype=raw.keyword("Tout", np.complex64))
def complex(real: TensorLike, imag: TensorLike, *, dtype: DTypeLike | None = None) -> jax.Array:
    """The complex numbers with these parts, broadcast. `dtype` defaults to their precision.

    >>> ops.dtypes.complex([1.0, 2.0], 3.0)
    Array([1.+3.j, 2.+3.j], dtype=complex64)
    """
    return _in_dtype(apply(_complex, dtypes.FLOAT, real=real, imag=imag), dtype, dtypes.COMPLEX)


def _complex(real: jax.Array, imag: jax.Array) -> jax.Array:
    dtype = dtypes.accumulator(real.dtype)
    return lax.complex(real.astype(dtype), imag.astype(dtype))


@op("Real", dtype=_REAL_RESULT)
def real(input: TensorLike, *, dtype: DTypeLike | None = None) -> jax.Array:
    """The real part, by default in the precision of `input`. A real `input` is its own.

    >>> ops.math.real([1 + 2j, 3 - 4j])
    Array([1., 3.], dtype=float32)
    """
    return _in_dtype(apply(jnp.real, dtypes.NUMBER, input=input), dtype, dtypes.FLOAT)


@op("Imag", dtype=_REAL_RESULT)
def imag(input: TensorLike, *, dtype: DTypeLike | None = None) -> jax.Array:
    """The imaginary part, by default in the precision of `input`. A real `input` gives zeros.

    >>> ops.math.imag([1 + 2j, 3 - 4j])
    Array([ 2., -4.], dtype=float32)
    """
    return _in_dtype(apply(jnp.imag, dtypes.NUMBER, input=input), dtype, dtypes.FLOAT)


@op("Conj")
def conj(input: TensorLike) -> jax.Array:
    """The complex conjugate. A real `input` is its own.

    >>> ops.math.conj([1 + 2j, 3 - 4j]).tolist()
    [(1-2j), (3+4j)]
    """
    return apply(jnp.conj, dtypes.NUMBER, input=input)


@op("Angle", dtype=_REAL_RESULT)
def angle(input: TensorLike, *, dtype: DTypeLike | None = None) -> jax.Array:
    """The argument of a complex number, from `-pi` to `pi`. The gradient at 0 is 0.

    A real `input` gives `pi` where it is negative, and 0 elsewhere.

    >>> np.degrees(np.asarray(ops.math.angle([1j, -1, 1 - 1j]))).round().tolist()
    [90.0, 180.0, -45.0]
    """
    return _in_dtype(apply(_angle, dtypes.INEXACT, input=input), dtype, dtypes.FLOAT)


def _angle(x: jax.Array) -> jax.Array:
    if jnp.iscomplexobj(x):
        return angle_of_point(x.imag, x.real)
    return jnp.where(x < 0, np.pi, jnp.zeros_like(x))


@op("Abs", int64=("x",))
def abs(x: TensorLike) -> jax.Array:
    """The absolute value, which is real for a complex `x`. The gradient at 0 is 0.

    >>> ops.math.abs([3 + 4j, -2])
    Array([5., 2.], dtype=float32)
    """
    return apply(_magnitude, dtypes.NUMBER, x=x)


@op("ComplexAbs", dtype=_REAL_RESULT)
def complex_abs(x: TensorLike, *, dtype: DTypeLike | None = None) -> jax.Array:
    """`abs` of complex numbers, by default in their precision.

    >>> round(ops.math.complex_abs(3 + 4j).item(), 3)
    5.0
    """
    return _in_dtype(apply(_magnitude, dtypes.COMPLEX, x=x), dtype, dtypes.FLOAT)


def _magnitude_by_x(dx: jax.Array, magnitude: jax.Array, x: jax.Array) -> jax.Array:
    if not jnp.iscomplexobj(x):
        return dx * _sign(x)
    radius = jnp.where(x == 0, 1, magnitude)
    return dx.real * (x.real / radius) + dx.imag * (x.imag / radius)


@with_derivatives(_magnitude_by_x)
def _magnitude(x: jax.Array) -> jax.Array:
    return jnp.abs(x)


@op("Sign", int64=("x",))
def sign(x: TensorLike) -> jax.Array:
    """The sign of each element: -1, 0 or 1, and NaN for NaN.

    For a complex `x` it is `x / abs(x)`, or 0 where `x` is 0. The gradient is always 0.

    >>> ops.sign([-3.0, 0.0, 0.5, np.nan]).tolist()
    [-1.0, 0.0, 1.0, nan]
    """
    return apply(_sign, dtypes.NUMBER, x=x)


def _sign(x: jax.Array) -> jax.Array:
    return jnp.where(x == 0, 0, lax.sign(lax.stop_gradient(x)))


def _in_dtype(result: jax.Array, dtype: DTypeLike | None, kind: dtypes.Kind) -> jax.Array:
    if dtype is None:
        return result
    return result.astype(dtypes.on_device(static.dtype(dtype, "dtype", kind)))
