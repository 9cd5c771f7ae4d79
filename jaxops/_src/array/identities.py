"""Ops whose result equals their input."""

from __future__ import annotations

from collections.abc import Sequence
from typing import cast

import jax
import jax.numpy as jnp
from jax import lax

from jaxops._src.base import convert, strings, symbolic
from jaxops._src.base.convert import TensorLike
from jaxops._src.base.declaration import op
from jaxops._src.base.tracing import as_jax


@op("Identity", strings=("input",), symbolic=symbolic.moved)
def identity(input: TensorLike) -> jax.Array:
    """Returns `input` as an array, which may share its buffer.

    A container, such as a `TensorList`, is returned as it is.

    >>> ops.identity([1, 2])
    Array([1, 2], dtype=int32)
    """
    if strings.is_container(input) and not symbolic.holds(input):
        return cast(jax.Array, input)
    return as_jax(convert.tensor(input, "input"))


@op("IdentityN")
def identity_n(input: Sequence[TensorLike]) -> list[jax.Array]:
    """`identity` of each item of a list. Their types may differ.

    >>> ops.identity_n([[1, 2], [0.5]])
    [Array([1, 2], dtype=int32), Array([0.5], dtype=float32)]
    """
    if not isinstance(input, list | tuple):
        raise TypeError(f"input must be a list of arrays, got {type(input).__name__}")
    return [identity(item) for item in input]


@op("DeepCopy", strings=("x",))
def deep_copy(x: TensorLike) -> jax.Array:
    """`x` in a buffer of its own, which outlives the donation of `x`.

    >>> x = jax.device_put(np.int32([1, 2]))
    >>> copy = ops.deep_copy(x)
    >>> x.delete()
    >>> copy
    Array([1, 2], dtype=int32)
    """
    return jnp.copy(convert.tensor(x, "x"))


@op("Snapshot")
def snapshot(input: TensorLike) -> jax.Array:
    """`input` as it is now, in a buffer of its own: see `deep_copy`."""
    return deep_copy(input)


@op("GuaranteeConst", strings=("input",))
def guarantee_const(input: TensorLike) -> jax.Array:
    """`input` as a JAX array, which unlike a NumPy array can never change.

    >>> x = np.int32([1, 2])
    >>> constant = ops.guarantee_const(x)
    >>> x[0] = 9
    >>> constant
    Array([1, 2], dtype=int32)
    """
    return identity(input)


@op("StopGradient", strings=("input",))
def stop_gradient(input: TensorLike) -> jax.Array:
    """Returns `input` unchanged, but makes derivatives treat it as a constant.

    >>> float(jax.grad(lambda x: x * ops.stop_gradient(x))(3.0))
    3.0
    """
    return lax.stop_gradient(identity(input))


@op("EnsureShape", strings=("input",))
def ensure_shape(input: TensorLike, shape: Sequence[int | None] | None) -> jax.Array:
    """`input`, or an error unless it has `shape`, in which `None` or -1 stands for any size.

    >>> ops.ensure_shape([[1, 2]], [None, 2])
    Array([[1, 2]], dtype=int32)
    >>> ops.ensure_shape([[1, 2]], [None, 3])
    Traceback (most recent call last):
    ValueError: ensure_shape: input must have shape (-1, 3), got (1, 2)
    """
    array = identity(input)
    convert.require_shape(array, "input", shape)
    return array
