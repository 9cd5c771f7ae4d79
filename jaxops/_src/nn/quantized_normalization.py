"""Biases and normalization on 8-bit tensors, with TensorFlow's integers and ranges."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import DTypeLike

from jaxops._src.base import convert, dtypes, ieee, indexing, sizes, static, wide
from jaxops._src.base.checks import require
from jaxops._src.base.convert import Tensor, TensorLike
from jaxops._src.base.declaration import kernel, op, outputs
from jaxops._src.nn.channels import require_per_channel, spread
from jaxops._src.quantization import levels, ranges
from jaxops._src.quantization.quantize import levels_per_unit, real_values
from jaxops._src.quantization.ranges import Quantized

_BIAS_HEADROOM = 2.0**17
_NORM_LIMIT = 2.0**20
_NORM_FRACTION_BITS = 11
"""A batch norm's `int32` results reach to `_NORM_LIMIT`, which leaves these bits for a fraction."""


@outputs
class QuantizedBiased(NamedTuple):
    """`int32` sums, and the real values that the lowest and highest `int32` stand for."""

    output: jax.Array
    min_out: jax.Array
    max_out: jax.Array


@outputs
class QuantizedBatchNorm(NamedTuple):
    """`int32` results, and the real values that the lowest and highest `int32` stand for."""

    result: jax.Array
    result_min: jax.Array
    result_max: jax.Array


@outputs
class QuantizedInstanceNorm(NamedTuple):
    """8-bit results, and the real values that the lowest and highest of their type stand for."""

    y: jax.Array
    y_min: jax.Array
    y_max: jax.Array


@op("QuantizedBiasAdd", dtype="out_type")
def quantized_bias_add(
    input: TensorLike,
    bias: TensorLike,
    min_input: TensorLike,
    max_input: TensorLike,
    min_bias: TensorLike,
    max_bias: TensorLike,
    dtype: DTypeLike = np.int32,
) -> QuantizedBiased:
    """Adds an 8-bit bias along the last axis, in a range 2**17 times as large as the operands'.

    They are `uint8` or `int8`, as `quantize` makes them in mode `MIN_FIRST`. `dtype` must be
    `int32`.

    >>> z = ops.nn.quantized_bias_add(np.uint8([[0, 255]]), np.uint8([51, 51]), 0, 1, 0, 5)
    >>> ops.quantization.dequantize(*z, mode="SCALED").round(2)
    Array([[1., 2.]], dtype=float32)
    """
    levels.require_sum_type(dtype)
    x = _operand("input", input, min_input=min_input, max_input=max_input)
    b = _operand("bias", bias, min_bias=min_bias, max_bias=max_bias)
    convert.require_min_rank(x.output, "input", 2)
    require_per_channel(x.output, -1, bias=b.output)
    return _bias_add(x, b)


@op("QuantizedBatchNormWithGlobalNormalization", dtype="out_type")
def quantized_batch_norm_with_global_normalization(
    t: TensorLike,
    t_min: TensorLike,
    t_max: TensorLike,
    m: TensorLike,
    m_min: TensorLike,
    m_max: TensorLike,
    v: TensorLike,
    v_min: TensorLike,
    v_max: TensorLike,
    beta: TensorLike,
    beta_min: TensorLike,
    beta_max: TensorLike,
    gamma: TensorLike,
    gamma_min: TensorLike,
    gamma_max: TensorLike,
    dtype: DTypeLike,
    variance_epsilon: TensorLike,
    scale_after_normalization: bool,
) -> QuantizedBatchNorm:
    """`batch_norm_with_global_normalization` of 8-bit tensors, as `int32` in steps of 2**-11.

    `dtype` must be `int32`. The range is always that from -2**20 to 2**20, and results beyond it
    are clamped; TensorFlow's wrap around from 512 on. It is NaN if a variance, with
    `variance_epsilon`, is not positive.
    """
    levels.require_sum_type(dtype)
    x = _operand("t", t, t_min=t_min, t_max=t_max)
    vectors = dict(
        m=_operand("m", m, m_min=m_min, m_max=m_max),
        v=_operand("v", v, v_min=v_min, v_max=v_max),
        beta=_operand("beta", beta, beta_min=beta_min, beta_max=beta_max),
        gamma=_operand("gamma", gamma, gamma_min=gamma_min, gamma_max=gamma_max),
    )
    images = convert.tensor(x.output, "t", rank=4)
    require_per_channel(images, 3, **{name: vector.output for name, vector in vectors.items()})
    scaled = static.flag(scale_after_normalization, "scale_after_normalization")
    (epsilon,) = _scalars(variance_epsilon=variance_epsilon)
    return _batch_norm(x, list(vectors.values()), epsilon, scaled=scaled)


@op("QuantizedInstanceNorm")
def quantized_instance_norm(
    x: TensorLike,
    x_min: TensorLike,
    x_max: TensorLike,
    *,
    output_range_given: bool = False,
    given_y_min: TensorLike = 0,
    given_y_max: TensorLike = 0,
    variance_epsilon: TensorLike = 1e-05,
    min_separation: TensorLike = 0.001,
) -> QuantizedInstanceNorm:
    """Brings each channel of each 8-bit NHWC image to a mean of 0 and a variance of 1.

    The result has the type of `x`. Its range is the given one with `output_range_given`, and
    otherwise the one that it covers; either is widened upward to `min_separation`. The variance is
    a `float32` sum, so a value at a tie can land one level from TensorFlow's.

    >>> ops.nn.quantized_instance_norm(np.uint8([[[[10], [20], [50]]]]), 0, 255).y.ravel()
    Array([  0,  64, 255], dtype=uint8)
    """
    images = levels.operand("x", x, x_min=x_min, x_max=x_max)
    convert.tensor(images.output, "x", rank=4)
    given = None
    if static.flag(output_range_given, "output_range_given"):
        given = _scalars(given_y_min=given_y_min, given_y_max=given_y_max)
        message = "given_y_min must be less than given_y_max, got {} and {}"
        require(lambda low, high: low < high, message, *given)
    options = _scalars(variance_epsilon=variance_epsilon, min_separation=min_separation)
    return _instance_norm(images, given, *options)


def _operand(name: str, value: Any, **ends: Any) -> Quantized:
    """An 8-bit operand with its range, which need not have a width."""
    q = convert.typed_tensor(value, name, levels.BYTES)
    parts: list[Any] = [q, *ranges.ordered_range_ends(q, None, **ends)]
    return Quantized(*parts)


def _scalars(**given: Any) -> list[Tensor]:
    return [
        convert.scalar(value, name, dtypes.FLOAT, hint=np.float32).astype(np.float32)
        for name, value in given.items()
    ]


def _to_levels(real: jax.Array, low: jax.Array, high: jax.Array, dtype: Any) -> jax.Array:
    """Quantizes as in mode `MIN_FIRST`, with the range just as it is."""
    first, last = float(jnp.iinfo(dtype).min), float(jnp.iinfo(dtype).max)
    scale = levels_per_unit(high - low, dtype)
    offset = ieee.rounded(ieee.round_half_away(ieee.multiply(low, scale)) - first)
    steps = ieee.round_half_away(ieee.multiply(real, scale)) - offset
    return jnp.clip(steps, first, last).astype(dtype)


def _stacked_ends(*operands: Quantized) -> list[jax.Array]:
    ends = (ranges.prepared(x.output_min, x.output_max) for x in operands)
    return [jnp.stack(side) for side in zip(*ends, strict=True)]


def _steps(q: jax.Array) -> jax.Array:
    """How far above the lowest level each one is."""
    return q.astype(jnp.int32) - jnp.iinfo(q.dtype).min


@kernel
def _bias_add(x: Quantized, bias: Quantized) -> QuantizedBiased:
    lows, highs = _stacked_ends(x, bias)
    limit = jnp.maximum(-lows, highs).max() * _BIAS_HEADROOM

    def widened(operand: Quantized) -> jax.Array:
        options = dict(axis=None, mode="MIN_FIRST", narrow_range=False, dtype=dtypes.FLOAT32)
        return _to_levels(real_values(*operand, **options), -limit, limit, np.int32)

    offsets = widened(bias) + levels.clamped_level(jnp.float32(0), -limit, limit, np.int32)
    sums = widened(x) + spread(offsets, x.output, x.output.ndim - 1)
    return QuantizedBiased(sums, -limit, limit)


@kernel
def _batch_norm(
    x: Quantized, vectors: list[Quantized], epsilon: jax.Array, *, scaled: bool
) -> QuantizedBatchNorm:
    # Emulated `float64` is slow, so it works out each operand's 256 levels, all at once.
    lows, highs = _stacked_ends(x, *vectors)
    every_level = jnp.arange(256, dtype=jnp.int32)[None]
    reals = levels.real_of_level(every_level, lows[:, None], highs[:, None], np.uint8)
    mean, variance, beta, gamma = (
        indexing.read_clamped(row, _steps(vector.output))
        for row, vector in zip(reals[1:], vectors, strict=True)
    )
    scale = ieee.divide(1.0, ieee.rounded(ieee.sqrt(variance + epsilon)))
    scale = ieee.multiply(scale, gamma) if scaled else scale
    offset = beta - ieee.multiply(mean, scale)
    limit = jnp.float32(_NORM_LIMIT)
    fixed = levels.clamped_level(jnp.concatenate([reals[0], scale, offset]), -limit, limit, "i4")
    table, scales, offsets = jnp.split(fixed, [256, 256 + len(scale)])

    product = wide.widened(table[:, None]) * wide.widened(scales[None])
    is_negative = wide.is_negative(product)
    magnitude = wide.negated_if(is_negative, product) >> _NORM_FRACTION_BITS
    total = wide.negated_if(is_negative, magnitude) + wide.widened(offsets[None])
    places = _steps(x.output) * len(scale) + spread(jnp.arange(len(scale), dtype="i4"), x.output, 3)
    result = indexing.read(levels.saturated(total, np.int32).ravel(), places)
    limit = sizes.spoiled_if(jnp.isnan(lows).any() | ~jnp.isfinite(scale).all(), limit)
    return QuantizedBatchNorm(result, -limit, limit)


@kernel
def _instance_norm(
    x: Quantized, given: list[jax.Array] | None, epsilon: jax.Array, least_width: jax.Array
) -> QuantizedInstanceNorm:
    low, high = levels.ends_of(x)
    steps = _steps(x.output).astype(jnp.float32)

    def mean(values: jax.Array) -> jax.Array:
        return ieee.divide(values.sum((1, 2), keepdims=True), float(math.prod(steps.shape[1:3])))

    centred = ieee.multiply(ieee.divide(high - low, 255.0), steps - mean(steps))
    real = centred * lax.rsqrt(mean(jnp.square(centred)) + epsilon)
    if given is None:
        low, high = real.min(initial=0), real.max(initial=0)
    else:
        low, high = (sizes.spoiled_if(jnp.isnan(low), end) for end in ranges.prepared(*given))
    high = jnp.where(high - low < least_width, low + least_width, high)
    return QuantizedInstanceNorm(_to_levels(real, low, high, x.output.dtype), low, high)
