"""Biases, and what else the ops that treat each channel alone have in common."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp

from jaxops._src.base import convert, dtypes, raw, static
from jaxops._src.base.convert import Tensor, TensorLike
from jaxops._src.base.declaration import kernel, op, version


@version("BiasAddV1", data_format=raw.fixed("NHWC"))
@op("BiasAdd", int64=("value", "bias"))
def bias_add(value: TensorLike, bias: TensorLike, *, data_format: str = "NHWC") -> jax.Array:
    """Adds one number to each channel of `value`, which has rank 2 or more.

    The channels lie along the last axis, or with `NCHW` along axis 1.

    >>> ops.nn.bias_add([[1, 2], [3, 4]], [10, 20])
    Array([[11, 22], [13, 24]], dtype=int32)
    """
    x, bias = convert.matching(dtypes.NUMBER, value=value, bias=bias)
    convert.require_min_rank(x, "value", 2)
    axis = channel_axis(x, data_format)
    require_per_channel(x, axis, bias=bias)
    return _bias_add(x, bias, axis=axis)


@op("BiasAddGrad", int64=("out_backprop",))
def bias_add_grad(out_backprop: TensorLike, *, data_format: str = "NHWC") -> jax.Array:
    """The gradient of `bias_add` by its bias: the sum of each channel of `out_backprop`.

    >>> ops.nn.bias_add_grad([[1.0, 10.0], [2.0, 20.0]])
    Array([ 3., 30.], dtype=float32)
    """
    x = convert.tensor(out_backprop, "out_backprop", dtypes.NUMBER)
    convert.require_min_rank(x, "out_backprop", 2)
    return _bias_add_grad(x, axis=channel_axis(x, data_format))


def channel_axis(x: Tensor, data_format: Any, formats: tuple[str, ...] = ("NHWC", "NCHW")) -> int:
    return x.ndim - 1 if static.choice(data_format, "data_format", formats).endswith("C") else 1


def require_per_channel(x: Tensor, axis: int, **vectors: Tensor) -> None:
    for name, vector in vectors.items():
        if vector.shape != (x.shape[axis],):
            raise ValueError(
                f"{name} must have shape ({x.shape[axis]},), one for each channel of an input of "
                f"shape {x.shape}, got {vector.shape}"
            )


def spread(vector: jax.Array, x: jax.Array, axis: int) -> jax.Array:
    """A number for each channel, shaped to broadcast against `x`."""
    return jnp.expand_dims(vector, _other_axes(x, axis))


def channel_sums(x: jax.Array, axis: int) -> jax.Array:
    return x.sum(_other_axes(x, axis), x.dtype)


def _other_axes(x: jax.Array, axis: int) -> list[int]:
    return [other for other in range(x.ndim) if other != axis]


@kernel
def _bias_add(x: jax.Array, bias: jax.Array, *, axis: int) -> jax.Array:
    wide = dtypes.accumulator(x.dtype)
    return (x.astype(wide) + spread(bias.astype(wide), x, axis)).astype(x.dtype)


@kernel
def _bias_add_grad(x: jax.Array, *, axis: int) -> jax.Array:
    return channel_sums(x.astype(dtypes.accumulator(x.dtype)), axis).astype(x.dtype)
