"""The arguments that the keyed and the stateless samplers have in common."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxops._src.base import convert, dtypes, halves, static, wide
from jaxops._src.base.checks import require
from jaxops._src.base.convert import Tensor
from jaxops._src.base.tracing import as_jax
from jaxops._src.random import categories, draws
from jaxops._src.random.philox import KeyCounter

PHILOX, _AUTO_SELECT = 1, 3

FULL_RANGE = dtypes.kind("a 32-bit or 64-bit integer type", dtypes.INDEX, np.uint32, np.uint64)
_UNIFORM = dtypes.kind(
    "a floating-point type, or a 32-bit or 64-bit integer type", dtypes.FLOAT, FULL_RANGE
)


def single_key(key: Any) -> jax.Array:
    """A typed key, from one of `jax.random.key` or of `jax.random.PRNGKey`."""
    dtype = getattr(key, "dtype", None)
    if dtype is None or not (jax.dtypes.issubdtype(dtype, jax.dtypes.prng_key) or dtype == "u4"):
        found = type(key).__name__ if dtype is None else dtype
        raise TypeError(
            f"key must be a JAX key, such as jax.random.key(0), got {found}; "
            "a sampler takes one in place of TensorFlow's seed, as its first argument"
        )
    if not jax.dtypes.issubdtype(dtype, jax.dtypes.prng_key):
        key = jax.random.wrap_key_data(as_jax(convert.tensor(key, "key")))
    if key.ndim:
        raise ValueError(
            f"key must be a single key, got shape {key.shape}; use jax.vmap for several"
        )
    return key


def require_philox(alg: Any) -> None:
    if static.integer(alg, "alg") not in (PHILOX, _AUTO_SELECT):
        raise ValueError(f"alg must be {PHILOX} or {_AUTO_SELECT}, which mean Philox, got {alg}")


def as_arrays_if_possible(parts: tuple[Any, ...], dtype: Any) -> tuple[Any, ...]:
    """Each `Wide` as an array of the 64-bit `dtype`, where such types are on."""
    if not jax.enable_x64.value:
        return parts
    return tuple(wide.narrowed(part).astype(dtype) for part in parts)


def floats(shape: Any, dtype: Any) -> dict[str, Any]:
    """The static arguments of a kernel that draws floats."""
    return dict(
        shape=static.shape(shape, "shape"), dtype=static.dtype(dtype, "dtype", dtypes.FLOAT)
    )


def parameters(dtype: Any, kind: dtypes.Kind = dtypes.FLOAT, **given: Any) -> list[Tensor]:
    """The parameters of a distribution, which must be of the `dtype` that is drawn."""
    dtype = dtypes.on_device(dtype)
    arrays = [convert.tensor(value, name, kind, hint=dtype) for name, value in given.items()]
    for name, array in zip(given, arrays, strict=True):
        if array.dtype != dtype:
            raise TypeError(f"{name} must be of the result's dtype, {dtype}, got {array.dtype}")
    return arrays


def with_moments(x: jax.Array, mean: Any, stddev: Any) -> jax.Array:
    if _are_numbers((mean, 0), (stddev, 1)):
        return x
    mean, stddev = parameters(x.dtype, mean=mean, stddev=stddev)
    convert.broadcast_shape(shape=x.shape, mean=mean.shape, stddev=stddev.shape)
    return draws.scaled(x, stddev, mean)


def uniform(
    stream: KeyCounter, shape: Any, minval: Any, maxval: Any, dtype: Any, *, fair: bool = False
) -> jax.Array:
    dtype = static.dtype(dtype, "dtype", _UNIFORM)
    if dtype in dtypes.FLOAT.dtypes:
        x = draws.uniform(stream, **floats(shape, dtype))
        maxval = 1 if maxval is None else maxval
        if _are_numbers((minval, 0), (maxval, 1)):
            return x
        low, high = parameters(dtype, minval=minval, maxval=maxval)
        convert.broadcast_shape(shape=x.shape, minval=low.shape, maxval=high.shape)
        both = jnp.broadcast_shapes(low.shape, high.shape)
        low, high = (halves.broadcast_to(end, both) for end in (low, high))
        return draws.scaled(x, high - low, low)
    if minval is None and maxval is None:
        if dtypes.on_device(dtype) != dtype:
            raise ValueError(f"the whole range of {dtype} needs jax_enable_x64")
        return draws.bits(stream, shape=static.shape(shape, "shape"), dtype=dtype)
    if minval is None or maxval is None:
        raise ValueError("integers need both minval and maxval, or None for both")
    dtype = static.dtype(dtype, "dtype", dtypes.INDEX)
    return integers(stream, shape, minval, maxval, dtype, fair=fair)


def integers(
    stream: KeyCounter,
    shape: Any,
    minval: Any,
    maxval: Any,
    dtype: np.dtype | None = None,
    *,
    fair: bool = False,
) -> jax.Array:
    """Without a `dtype`, it is that of the bounds: `int32` for Python's, as in TensorFlow."""
    shape = static.shape(shape, "shape")
    if dtype is None:
        typed = (getattr(end, "dtype", None) for end in (minval, maxval) if convert.has_dtype(end))
        dtype = static.dtype(next(typed, np.int32), "the type of minval and maxval", dtypes.INDEX)
    low, high = parameters(dtype, dtypes.INDEX, minval=minval, maxval=maxval)
    if low.ndim or high.ndim:
        raise ValueError(f"minval and maxval must be scalars, got {low.shape} and {high.shape}")
    if 0 not in shape:
        require(lambda low, high: low < high, "minval {} must be less than maxval {}", low, high)
    return draws.integers(stream, low, high, shape=shape, dtype=dtype, fair=fair)


def classes(stream: KeyCounter, logits: Any, num_samples: Any, dtype: Any) -> jax.Array:
    logits = convert.tensor(logits, "logits", dtypes.FLOAT, rank=2)
    if logits.shape[1] == 0:
        raise ValueError(f"logits must have at least one class, got shape {logits.shape}")
    count = static.integer(num_samples, "num_samples", 0)
    dtype = static.dtype(dtype, "dtype", dtypes.INDEX)
    return categories.from_logits(stream, logits, count=count, dtype=dtype)


def _are_numbers(*pairs: tuple[Any, int]) -> bool:
    return all(type(value) in (int, float) and value == number for value, number in pairs)
