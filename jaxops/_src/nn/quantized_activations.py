"""Rectifiers on quantized tensors, which clamp the integers and keep their range."""

from __future__ import annotations

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike

from jaxops._src.base import convert, dtypes, static
from jaxops._src.base.checks import require
from jaxops._src.base.convert import Tensor, TensorLike
from jaxops._src.base.declaration import kernel, op, outputs
from jaxops._src.quantization import levels, ranges


@outputs
class QuantizedActivations(NamedTuple):
    """Integers, and the real values that the lowest and highest of their type stand for."""

    activations: jax.Array
    min_activations: jax.Array
    max_activations: jax.Array


@op("QuantizedRelu", dtype="out_type")
def quantized_relu(
    features: TensorLike,
    min_features: TensorLike,
    max_features: TensorLike,
    *,
    dtype: DTypeLike = np.uint8,
) -> QuantizedActivations:
    """Raises the levels below the one that stands for 0 to it, and keeps the range.

    `features` is as `quantize` makes it in mode `MIN_FIRST`, and `dtype` must be its type.

    >>> ops.nn.quantized_relu(np.uint8([0, 60, 255]), -1, 4).activations
    Array([ 51,  60, 255], dtype=uint8)
    """
    return _rectified(*_operands(features, min_features, max_features, dtype), None)


@op("QuantizedRelu6", dtype="out_type")
def quantized_relu6(
    features: TensorLike,
    min_features: TensorLike,
    max_features: TensorLike,
    *,
    dtype: DTypeLike = np.uint8,
) -> QuantizedActivations:
    """`quantized_relu` that also lowers the levels above the one that stands for 6.

    >>> ops.nn.quantized_relu6(np.uint8([0, 13, 255]), -10, 245).activations  # -10, 3 and 245.
    Array([10, 13, 16], dtype=uint8)
    """
    return quantized_relu_x(features, 6.0, min_features, max_features, dtype=dtype)


@op("QuantizedReluX", dtype="out_type")
def quantized_relu_x(
    features: TensorLike,
    max_value: TensorLike,
    min_features: TensorLike,
    max_features: TensorLike,
    *,
    dtype: DTypeLike = np.uint8,
) -> QuantizedActivations:
    """`quantized_relu` that also lowers the levels above the one that stands for `max_value`.

    >>> ops.nn.quantized_relu_x(np.uint8([0, 13, 255]), 20.0, -10, 245).activations
    Array([10, 13, 30], dtype=uint8)
    """
    ceiling = convert.scalar(max_value, "max_value", dtypes.FLOAT, hint=np.float32)
    require(lambda ceiling: ceiling >= 0, "max_value must be at least 0, got {}", ceiling)
    return _rectified(*_operands(features, min_features, max_features, dtype), ceiling)


def _operands(features: Any, low: Any, high: Any, dtype: Any) -> list[Tensor]:
    q = convert.typed_tensor(features, "features", ranges.QUANTIZED)
    static.dtype(dtype, "dtype", dtypes.kind(f"the type of features, {q.dtype}", q.dtype))
    return [q, *ranges.ordered_range_ends(q, None, min_features=low, max_features=high)]


@kernel
def _rectified(
    q: jax.Array, low: jax.Array, high: jax.Array, ceiling: jax.Array | None
) -> QuantizedActivations:
    low, high = ranges.prepared(low, high)
    bounds = jnp.array([0] if ceiling is None else [0, ceiling.astype(jnp.float32)], jnp.float32)
    return QuantizedActivations(
        jnp.clip(q, *levels.clamped_level(bounds, low, high, q.dtype)), low, high
    )
