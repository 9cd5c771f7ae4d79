"""What flows along an edge, and how it passes between 64 bits on the host and 32 on the device.

A concrete value has TensorFlow's own type, so that an id or a hash stays whole. With JAX's 64-bit
types off, only NumPy can hold it. It is narrowed, with a check, where it meets a traced value.
"""

from __future__ import annotations

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxops._src.base import convert, dtypes, strings, symbolic
from jaxops._src.base.tracing import MOST_KEPT_STATIC, TracedArgumentError, as_jax, is_traced


@dataclasses.dataclass(frozen=True)
class Handle:
    """The name of a variable or a table. A reference of TensorFlow 1 is read where it is used."""

    name: str
    is_reference: bool = False


def any_traced(tree: Any) -> bool:
    return is_traced(*symbolic.leaves(tree))


def is_narrowed(dtype: Any) -> bool:
    """Whether the device lacks the type."""
    return dtype in dtypes.NUMBER.dtypes and dtypes.on_device(dtype) != dtype


def settled(value: Any, dtype: np.dtype | None = None) -> Any:
    """A concrete array in its declared `dtype`, and in NumPy if it is wide or may be a shape."""
    if not isinstance(value, jax.Array | np.ndarray | np.generic) or is_traced(value):
        return value
    if symbolic.holds(value):
        return value
    if is_narrowed(dtype) and value.dtype == dtypes.on_device(dtype):
        return np.asarray(value).astype(dtype)
    is_shape = value.dtype not in dtypes.INEXACT.dtypes and value.size <= MOST_KEPT_STATIC
    return np.asarray(value) if is_shape or is_narrowed(value.dtype) else value


def on_device(tree: Any) -> Any:
    """Arrays and containers as a compiled loop or branch can hold them."""

    def placed(leaf: Any) -> Any:
        if isinstance(leaf, Handle) or strings.holds_text(leaf):
            raise TracedArgumentError("a compiled loop or branch cannot give strings or handles")
        if symbolic.holds(leaf):
            return jnp.asarray(leaf)
        return as_jax(convert.tensor(settled(leaf), "a value"))

    return jax.tree.map(placed, tree)


def truth(value: Any) -> Any:
    """A condition as TensorFlow reads it: a scalar that is not zero, or an array with elements."""
    if np.ndim(value):
        return np.bool_(value.size)
    return value.astype(bool) if is_traced(value) else np.bool_(np.asarray(value).item())
