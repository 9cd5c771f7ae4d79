"""Sums and products of 8-bit tensors, as `int32` with a range."""

from __future__ import annotations

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike

from jaxops._src.base import convert, raw, static
from jaxops._src.base.convert import TensorLike
from jaxops._src.base.declaration import kernel, op, outputs
from jaxops._src.quantization import levels, ranges
from jaxops._src.quantization.ranges import Quantized

_HEADROOM = 2.0**14


@outputs
class QuantizedElementwise(NamedTuple):
    """`int32` results, and the real values that the lowest and highest `int32` stand for."""

    z: jax.Array
    min_z: jax.Array
    max_z: jax.Array


@outputs
class QuantizedProduct(NamedTuple):
    """An `int32` matrix, and the real values that the lowest and highest `int32` stand for."""

    out: jax.Array
    min_out: jax.Array
    max_out: jax.Array


def _type_beside_activation(dtype: Any, activation: Any) -> Any:
    """`Tactivation` only tells TensorFlow's graph rewrites what type follows the product."""
    static.dtype(activation, "Tactivation", ranges.QUANTIZED)
    return dtype


@op("QuantizedAdd", dtype="Toutput")
def quantized_add(
    x: TensorLike,
    y: TensorLike,
    min_x: TensorLike,
    max_x: TensorLike,
    min_y: TensorLike,
    max_y: TensorLike,
    *,
    dtype: DTypeLike = np.int32,
) -> QuantizedElementwise:
    """Adds two 8-bit tensors, which broadcast, in a range 2**14 times as large as theirs.

    The operands are `uint8` or `int8`, as `quantize` makes them in mode `MIN_FIRST`. `dtype` must
    be `int32`. As in TensorFlow, the size of a step is rounded before it is multiplied, except in
    an operand with a single element.

    >>> z = ops.math.quantized_add(np.uint8([0, 255]), np.uint8([51]), 0, 1, 0, 5)
    >>> ops.quantization.dequantize(*z, mode="SCALED").round(2)
    Array([1., 2.], dtype=float32)
    """
    return _add(*_elementwise_operands(x, y, min_x, max_x, min_y, max_y, dtype))


@op("QuantizedMul", dtype="Toutput")
def quantized_mul(
    x: TensorLike,
    y: TensorLike,
    min_x: TensorLike,
    max_x: TensorLike,
    min_y: TensorLike,
    max_y: TensorLike,
    *,
    dtype: DTypeLike = np.int32,
) -> QuantizedElementwise:
    """Multiplies two 8-bit tensors, which broadcast, each counted from its level for 0.

    The operands are `uint8` or `int8`, as `quantize` makes them in mode `MIN_FIRST`. `dtype` must
    be `int32`.

    >>> ops.math.quantized_mul(np.uint8([2, 3]), np.uint8(4), 0, 255, -1, 254).z
    Array([6, 9], dtype=int32)
    """
    return _mul(*_elementwise_operands(x, y, min_x, max_x, min_y, max_y, dtype))


@op(
    "QuantizedMatMul",
    dtype=raw.Source({"Toutput": np.int32, "Tactivation": np.uint8}, _type_beside_activation),
)
def quantized_matmul(
    a: TensorLike,
    b: TensorLike,
    min_a: TensorLike,
    max_a: TensorLike,
    min_b: TensorLike,
    max_b: TensorLike,
    *,
    dtype: DTypeLike = np.int32,
    transpose_a: bool = False,
    transpose_b: bool = False,
) -> QuantizedProduct:
    """The exact product of two 8-bit matrices, each counted from its level for 0.

    The operands are `uint8` or `int8`, as `quantize` makes them in mode `MIN_FIRST`. `dtype` must
    be `int32`, in which a sum that is too large wraps around.

    >>> ops.linalg.quantized_matmul(np.uint8([[1, 2]]), np.uint8([[3], [4]]), 0, 1, 0, 1).out
    Array([[11]], dtype=int32)
    """
    levels.require_sum_type(dtype)
    left = levels.operand("a", a, min_a=min_a, max_a=max_a)
    right = levels.operand("b", b, min_b=min_b, max_b=max_b)
    flip_a, flip_b = (
        static.flag(transpose_a, "transpose_a"),
        static.flag(transpose_b, "transpose_b"),
    )
    shapes = left.output.shape, right.output.shape
    if len(shapes[0]) != 2 or len(shapes[1]) != 2:
        raise ValueError(f"a and b must be matrices, got shapes {shapes[0]} and {shapes[1]}")
    if (inner := shapes[0][not flip_a]) != shapes[1][flip_b]:
        raise ValueError(f"the inner sizes of a and b differ: {inner} and {shapes[1][flip_b]}")
    return _matmul(left, right, flip_a=flip_a, flip_b=flip_b)


def centred_product(a: jax.Array, b: jax.Array, zero_a: jax.Array, zero_b: jax.Array) -> jax.Array:
    """`(a - zero_a) @ (b - zero_b)` in `int32`, from a product of 8-bit matrices."""
    (a, zero_a), (b, zero_b) = _signed(a, zero_a), _signed(b, zero_b)
    # XLA's CPU backend keeps to int8 only if the left operand has three axes.
    product = jnp.dot(a[None], b, preferred_element_type=jnp.int32)[0]
    row_sums = a.sum(1, jnp.int32, keepdims=True) - len(b) * zero_a
    return product - zero_b * row_sums - zero_a * b.sum(0, jnp.int32, keepdims=True)


def _signed(q: jax.Array, zero: jax.Array) -> tuple[jax.Array, jax.Array]:
    return (q, zero) if q.dtype == np.int8 else ((q ^ 128).astype(jnp.int8), zero - 128)


def _elementwise_operands(
    x: Any, y: Any, min_x: Any, max_x: Any, min_y: Any, max_y: Any, dtype: Any
) -> tuple[Quantized, Quantized]:
    levels.require_sum_type(dtype)
    first = levels.operand("x", x, min_x=min_x, max_x=max_x)
    second = levels.operand("y", y, min_y=min_y, max_y=max_y)
    convert.broadcast_shape(x=first.output.shape, y=second.output.shape)
    return first, second


@kernel
def _add(x: Quantized, y: Quantized) -> QuantizedElementwise:
    low, high = (jnp.stack(ends) for ends in zip(*map(levels.ends_of, (x, y)), strict=True))
    limit = jnp.maximum(abs(low.min()), abs(high.max())) * _HEADROOM
    steps = [q.astype(jnp.int32) - jnp.iinfo(q.dtype).min for q in (x.output, y.output)]
    # An operand moves to the new range along the line through two of its levels: the first two,
    # or for one lone element, that element twice.
    lone = next((i for i, q in enumerate(steps) if q.size == 1), None)
    anchors = [
        jnp.tile(q.ravel(), 2) if i == lone else jnp.arange(2, dtype=jnp.int32)
        for i, q in enumerate(steps)
    ]
    reals = levels.real_of_level(jnp.stack(anchors), low[:, None], high[:, None], np.uint8)
    lines = levels.level_of_real(reals, -limit, limit, np.int32)
    terms = (line[0] + (line[1] - line[0]) * q for line, q in zip(lines, steps, strict=True))
    return QuantizedElementwise(jnp.add(*jnp.broadcast_arrays(*terms)), -limit, limit)


@kernel
def _mul(x: Quantized, y: Quantized) -> QuantizedElementwise:
    zero_x, zero_y = levels.zero_levels(x, y)
    a, b = (q.astype(jnp.int32) for q in jnp.broadcast_arrays(x.output, y.output))
    return QuantizedElementwise((a - zero_x) * (b - zero_y), *levels.product_range(x, y))


@kernel
def _matmul(a: Quantized, b: Quantized, *, flip_a: bool, flip_b: bool) -> QuantizedProduct:
    left, right = a.output.T if flip_a else a.output, b.output.T if flip_b else b.output
    product = centred_product(left, right, *levels.zero_levels(a, b))
    return QuantizedProduct(product, *levels.product_range(a, b))
