"""Conversions between element types, by value and by bits."""

from __future__ import annotations

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import DTypeLike

from jaxops._src.base import convert, dtypes, float_bits, ieee, static, symbolic
from jaxops._src.base.checks import require
from jaxops._src.base.convert import Tensor, TensorLike
from jaxops._src.base.declaration import kernel, op
from jaxops._src.base.tracing import array_module


@op(
    "Cast",
    int64=("x",),
    float64=True,
    symbolic=symbolic.computed(lambda x, **_: x),
    dtype="DstT",
    truncate="Truncate",
)
def cast(x: TensorLike, dtype: DTypeLike, *, truncate: bool = False) -> jax.Array:
    """`x` converted to `dtype`.

    A float becomes an integer by rounding toward zero, and integers wrap around. A NaN, or a float
    beyond the range of `int32` (of `int64`, for a 64-bit `dtype`), counts as the lowest integer of
    that range unless `dtype` holds it. A complex number becomes real, or bool, by its real part.
    With `truncate`, a float loses the digits that `dtype` lacks instead of being rounded.

    >>> ops.dtypes.cast([1.9, -1.9], jnp.int32)
    Array([ 1, -1], dtype=int32)
    """
    x = convert.tensor(x, "x")
    asked = static.dtype(dtype, "dtype", dtypes.ANY)
    target = dtypes.on_device(asked)
    if target != asked and target in dtypes.INTEGER.dtypes and not np.can_cast(x.dtype, target):
        message = f"x holds {{}}, which does not fit {target}; {asked} needs jax_enable_x64"
        require(functools.partial(_fits_32_bits, dtype=target), message, x)
    return _cast(x, dtype=target, truncate=static.flag(truncate, "truncate"))


def _fits_32_bits(x: Any, dtype: np.dtype) -> Any:
    if x.dtype in dtypes.INTEGER.dtypes:
        return (x < 0) == (x.astype(dtype) < 0)
    whole, limits = array_module(x).trunc(x.real.astype(np.float32)), np.iinfo(dtype)
    return (whole >= float(limits.min)) & (whole < limits.max + 1.0)


@kernel
def _cast(x: jax.Array, *, dtype: np.dtype, truncate: bool) -> jax.Array:
    if jnp.iscomplexobj(x):
        if dtype not in dtypes.COMPLEX.dtypes:
            return _cast(x.real, dtype=dtype, truncate=truncate)
        if truncate:
            x = lax.complex(_truncated(x.real, dtype), _truncated(x.imag, dtype))
    elif x.dtype in dtypes.FLOAT.dtypes:
        if dtype in dtypes.INTEGER.dtypes:
            return _to_integer(x.astype(dtypes.accumulator(x.dtype)), dtype)
        if truncate and dtype in dtypes.INEXACT.dtypes:
            x = _truncated(x, dtype)
    is_half = dtype != dtypes.accumulator(dtype) and dtype in dtypes.FLOAT.dtypes
    return ieee.narrowed(x, dtype) if is_half else x.astype(dtype)


def _to_integer(x: jax.Array, dtype: np.dtype) -> jax.Array:
    """What an x86 processor gives, and so TensorFlow. XLA would saturate."""
    signed: np.dtype = np.dtype(np.int64 if dtype.itemsize == 8 else np.int32)
    lowest = signed.type(np.iinfo(signed).min)
    limit = -float(lowest)
    result = jnp.where(jnp.abs(x) < limit, x.astype(signed), lowest).astype(dtype)
    if dtype in (np.uint32, np.uint64):
        return jnp.where((x >= limit) & (x < 2 * limit), x.astype(dtype), result)
    return result


def _truncated(x: jax.Array, dtype: np.dtype) -> jax.Array:
    """`x` without the digits that `dtype` lacks."""
    surplus = max(jnp.finfo(x.dtype).nmant - jnp.finfo(dtype).nmant, 0)
    bits = float_bits.bits_of(x) >> surplus << surplus
    return ieee.with_gradient_of(x, float_bits.from_bits(bits, x.dtype))


@op("ToBool", strings=("input",), int64=("input",))
def to_bool(input: TensorLike) -> Tensor:
    """Whether a condition holds: a scalar unless it is 0 or "", and an array unless it is empty.

    The answer for an array needs only its shape, and so is in NumPy, as for `shape`.

    >>> bool(ops.to_bool(0)), bool(ops.to_bool([0]))
    (False, True)
    """
    x = convert.tensor(input, "input", dtypes.ORDERED)
    if not x.ndim:
        return cast(x, bool)
    return jnp.asarray(x.size) > 0 if symbolic.holds(x.size) else np.array(x.size > 0)


@op("Bitcast", dtype="type")
def bitcast(input: TensorLike, dtype: DTypeLike) -> jax.Array:
    """The bits of `input`, read as `dtype`.

    A narrower `dtype` adds a last axis, with the lowest bits first. A wider one uses up the last
    axis, which must hold just the bits of one element. A 64-bit type needs `jax_enable_x64`.

    >>> ops.bitcast(np.uint16([0x0102]), jnp.uint8)
    Array([[2, 1]], dtype=uint8)
    """
    x = convert.tensor(input, "input", dtypes.NUMBER)
    target = static.dtype(dtype, "dtype", dtypes.NUMBER)
    for given in (getattr(input, "dtype", x.dtype), target):
        if given != dtypes.on_device(given):
            raise TypeError(f"the bits of {given} need jax_enable_x64")
    ratio = target.itemsize // x.dtype.itemsize
    if ratio > 1 and x.shape[-1:] != (ratio,):
        raise ValueError(
            f"the last size of input must be {ratio} to read {x.dtype} as {target}, "
            f"got shape {x.shape}"
        )
    return _bitcast(x, dtype=target)


@kernel
def _bitcast(x: jax.Array, *, dtype: np.dtype) -> jax.Array:
    if dtype.itemsize < x.dtype.itemsize:
        shape = (*x.shape, x.dtype.itemsize // dtype.itemsize)
    else:
        shape = x.shape[:-1] if dtype.itemsize > x.dtype.itemsize else x.shape
    # XLA has no bitcast of complex numbers, and `view` does arithmetic that spoils infinities.
    words = jnp.stack([x.real, x.imag], axis=-1) if jnp.iscomplexobj(x) else x
    if dtype not in dtypes.COMPLEX.dtypes:
        return _viewed(words.ravel(), dtype).reshape(shape)
    parts = _viewed(words.ravel(), jnp.finfo(dtype).dtype).reshape(*shape, 2)
    return lax.complex(parts[..., 0], parts[..., 1])


def _viewed(vector: jax.Array, dtype: np.dtype) -> jax.Array:
    """`vector.view(dtype)`, which XLA cannot do between widths if the length is symbolic."""
    old, new = vector.dtype.itemsize, dtype.itemsize
    if old == new or not symbolic.holds(vector.shape):
        return vector.view(dtype)
    words = vector.view(f"u{old}").astype(f"u{max(old, new)}")
    shifts = 8 * np.arange(0, max(old, new), min(old, new), dtype=words.dtype)[None]
    if new < old:
        return (words[:, None] >> shifts).astype(f"u{new}").view(dtype)
    return (words.reshape(-1, new // old) << shifts).sum(1, words.dtype).view(dtype)
