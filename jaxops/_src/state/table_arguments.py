"""Reads a table's keys and values: as NumPy arrays on the host, and else as device arrays."""

from __future__ import annotations

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxops._src.base import convert, dtypes, host, programs, strings, symbolic, wide
from jaxops._src.base.declaration import kernel
from jaxops._src.base.tracing import as_jax, is_traced
from jaxops._src.base.wide import Wide

KEY = dtypes.kind("int32, int64 or bytes", dtypes.INDEX, dtypes.STRING)
VALUE = dtypes.kind("a numeric type, bool or bytes", dtypes.ANY, dtypes.STRING)


def declared_type(dtype: Any) -> np.dtype | None:
    """`container.element_type`, which keeps 64 bits."""
    if dtype is None:
        return None
    return dtypes.STRING if np.dtype(dtype).kind in "OSU" else np.dtype(dtype)


def keys(given: Any, name: str, dtype: np.dtype, on_host: bool) -> Any:
    if dtype == dtypes.STRING:
        return host.text(given, name)
    if strings.holds_text(given):
        raise TypeError(f"{name} must be integers, as the table's keys are; got strings")
    if on_host:
        host.require_untraced(given, name)
    if dtype == np.int32:
        given = given if isinstance(given, Wide) else convert.tensor(given, name, hint=dtype)
        if given.dtype != dtype:
            raise TypeError(f"{name} must be int32, as the table's keys are; got {given.dtype}")
    ids = wide.wide(given) if dtype == np.int32 else wide.uncut(given, name)
    return ids.to_numpy() if on_host else ids


def values(given: Any, name: str, dtype: np.dtype, on_host: bool) -> Any:
    if dtype == dtypes.STRING:
        return host.text(given, name)
    if on_host:
        host.require_untraced(given, name)
        array = np.asarray(given) if convert.has_dtype(given) else _numbers(given, name, dtype)
        # With 64-bit types off, the device hands over the narrower type.
        if array.dtype in (dtype, dtypes.on_device(dtype)):
            return array.astype(dtype)
    else:
        array = convert.tensor(given, name, hint=dtype)  # type: ignore[assignment]
    if array.dtype != dtype:
        raise TypeError(f"{name} must be {dtype}, as the table's values are; got {array.dtype}")
    return array


def mask(given: Any, shape: tuple[int, ...], on_host: bool) -> Any:
    """Which keys count, as a vector."""
    if on_host:
        host.require_untraced(given, "where")
    if given is None:
        return (jnp if symbolic.holds(shape) else np).ones(math.prod(shape), bool)
    array = convert.tensor(given, "where", dtypes.BOOL)
    convert.require_shape(array, "where", shape)
    return programs.reshaped(np.asarray(array) if on_host else array, (array.size,))


def are_among(keys: Any, others: tuple[Any, ...]) -> Any:
    if isinstance(keys, Wide) and is_traced(keys.low):
        return _are_among(keys, numbers=others)
    return np.isin(np.asarray(keys), np.array(others, keys.dtype))


def exported(keys: Any, dtype: np.dtype) -> Any:
    """Keys as the user's type, unless the device lacks it."""
    if not isinstance(keys, Wide) or dtypes.on_device(dtype) != dtype:
        return keys
    if is_traced(keys.low):
        return wide.narrowed(keys).astype(dtype)
    return as_jax(keys.to_numpy().astype(dtype))


@kernel
def _are_among(keys: Wide, *, numbers: tuple[int, ...]) -> jax.Array:
    return jnp.stack([wide.is_zero(keys ^ wide.constant(number)) for number in numbers]).any(0)


def _numbers(given: Any, name: str, dtype: np.dtype) -> np.ndarray:
    """Python numbers take `dtype` if it can hold them."""
    array = np.asarray(given)
    is_integer = array.dtype.kind in "iu" and dtype in dtypes.NUMBER.dtypes
    is_real = array.dtype.kind == "f" and dtype in dtypes.INEXACT.dtypes
    if array.size and not (is_integer or is_real or array.dtype.kind == dtype.kind):
        return array
    try:
        return np.array(array.tolist(), dtype)
    except OverflowError as error:
        raise ValueError(f"{name} does not fit {dtype}: {error}") from None
