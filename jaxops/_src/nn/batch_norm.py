"""Batch normalization in training and in inference, and its gradients as ops."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._src.base import convert, dtypes, static
from jaxops._src.base.convert import Tensor, TensorLike
from jaxops._src.base.declaration import kernel, op, outputs, version
from jaxops._src.base.tracing import as_jax, is_traced
from jaxops._src.nn.channels import channel_axis, channel_sums, require_per_channel, spread
from jaxops._src.nn.normalization import coefficient, normalized

_FORMATS = ("NHWC", "NCHW", "NDHWC", "NCDHW")


@outputs
class BatchNorm(NamedTuple):
    """The result, the new running mean and variance, and the mean and variance that it used."""

    y: jax.Array
    batch_mean: jax.Array
    batch_variance: jax.Array
    reserve_space_1: jax.Array
    reserve_space_2: jax.Array


@outputs
class BatchNormV3(NamedTuple):
    """`BatchNorm`, and a scalar 0 where TensorFlow on a GPU keeps cuDNN's workspace."""

    y: jax.Array
    batch_mean: jax.Array
    batch_variance: jax.Array
    reserve_space_1: jax.Array
    reserve_space_2: jax.Array
    reserve_space_3: jax.Array


@outputs
class BatchNormGradients(NamedTuple):
    """The gradients by the input, the scale and the offset, and two empty vectors."""

    x_backprop: jax.Array
    scale_backprop: jax.Array
    offset_backprop: jax.Array
    reserve_space_3: jax.Array
    reserve_space_4: jax.Array


@outputs
class BatchNormGradientsV3(NamedTuple):
    """`BatchNormGradients`, with other names for the empty vectors."""

    x_backprop: jax.Array
    scale_backprop: jax.Array
    offset_backprop: jax.Array
    reserve_space_4: jax.Array
    reserve_space_5: jax.Array


@version("FusedBatchNorm")
@op("FusedBatchNormV2")
def fused_batch_norm(
    x: TensorLike,
    scale: TensorLike,
    offset: TensorLike,
    mean: TensorLike | None = None,
    variance: TensorLike | None = None,
    *,
    epsilon: TensorLike = 0.0001,
    exponential_avg_factor: TensorLike = 1,
    data_format: str = "NHWC",
    is_training: bool = True,
) -> BatchNorm:
    """Brings each channel to a mean of 0 and a variance of 1, then scales and shifts it.

    Every output is differentiable. TensorFlow passes a gradient through `y` alone.

    Args:
        x: Images or volumes, of rank 4 or 5.
        scale: A number for each channel. Like all the vectors, it is `float32` for a 16-bit `x`.
        offset: What is added last.
        mean: The running mean. Training needs it only for an `exponential_avg_factor` other than 1.
        variance: The running variance, likewise.
        epsilon: What is added to the variance.
        exponential_avg_factor: The batch's share in the new running statistics. Its variance
            enters them with Bessel's correction.
        data_format: `NHWC`, `NCHW`, `NDHWC` or `NCDHW`, which says where the channels are.
        is_training: Whether to normalize by the batch's own statistics. Otherwise the running ones
            are used, and returned as they came.

    >>> out = ops.nn.fused_batch_norm([[[[1.0], [3.0]]]], [1.0], [0.0], epsilon=0)
    >>> out.y.ravel(), out.batch_mean
    (Array([-1.,  1.], dtype=float32), Array([2.], dtype=float32))
    """
    x = convert.tensor(x, "x", dtypes.FLOAT)
    axis, training = _axis(x, data_format), static.flag(is_training, "is_training")
    share = coefficient(exponential_avg_factor, "exponential_avg_factor", x)
    running = None
    if not training or is_traced(share) or np.asarray(share) != 1:
        if mean is None or variance is None:
            raise ValueError(
                "mean and variance are needed in inference, and for an exponential_avg_factor "
                "that is traced or not 1"
            )
        running = _vectors(x, axis, mean=mean, variance=variance)
    scale, offset = _vectors(x, axis, scale=scale, offset=offset)
    epsilon = coefficient(epsilon, "epsilon", x)
    return _batch_norm(x, scale, offset, running, epsilon, share, axis=axis, training=training)


@op("FusedBatchNormV3")
def fused_batch_norm_v3(
    x: TensorLike,
    scale: TensorLike,
    offset: TensorLike,
    mean: TensorLike | None = None,
    variance: TensorLike | None = None,
    *,
    epsilon: TensorLike = 0.0001,
    exponential_avg_factor: TensorLike = 1,
    data_format: str = "NHWC",
    is_training: bool = True,
) -> BatchNormV3:
    """`fused_batch_norm`, with one more output, which is 0.

    >>> out = ops.nn.fused_batch_norm_v3([[[[1.0], [3.0]]]], [1.0], [0.0], epsilon=0)
    >>> out.y.tolist(), float(out.reserve_space_3)
    ([[[[-1.0], [1.0]]]], 0.0)
    """
    result = fused_batch_norm(
        x,
        scale,
        offset,
        mean,
        variance,
        epsilon=epsilon,
        exponential_avg_factor=exponential_avg_factor,
        data_format=data_format,
        is_training=is_training,
    )
    return BatchNormV3(*result, as_jax(np.zeros((), result.batch_mean.dtype)))


@version("FusedBatchNormGrad")
@op("FusedBatchNormGradV2")
def fused_batch_norm_grad(
    y_backprop: TensorLike,
    x: TensorLike,
    scale: TensorLike,
    reserve_space_1: TensorLike,
    reserve_space_2: TensorLike,
    *,
    epsilon: TensorLike = 0.0001,
    data_format: str = "NHWC",
    is_training: bool = True,
) -> BatchNormGradients:
    """The gradients of `fused_batch_norm`, given that of its `y`.

    The reserve spaces are its outputs of those names: the mean and the variance that it used.
    """
    dy, x = convert.matching(dtypes.FLOAT, y_backprop=y_backprop, x=x)
    convert.require_same_shape(y_backprop=dy, x=x)
    axis, training = _axis(x, data_format), static.flag(is_training, "is_training")
    vectors = _vectors(
        x, axis, scale=scale, reserve_space_1=reserve_space_1, reserve_space_2=reserve_space_2
    )
    epsilon = coefficient(epsilon, "epsilon", x)
    return _gradients(dy, x, *vectors, epsilon, axis=axis, training=training)


@op("FusedBatchNormGradV3", inert=("reserve_space_3",))
def fused_batch_norm_grad_v3(
    y_backprop: TensorLike,
    x: TensorLike,
    scale: TensorLike,
    reserve_space_1: TensorLike,
    reserve_space_2: TensorLike,
    *,
    epsilon: TensorLike = 0.0001,
    data_format: str = "NHWC",
    is_training: bool = True,
) -> BatchNormGradientsV3:
    """`fused_batch_norm_grad`, with other names for its two empty outputs."""
    arrays = y_backprop, x, scale, reserve_space_1, reserve_space_2
    return BatchNormGradientsV3(
        *fused_batch_norm_grad(
            *arrays, epsilon=epsilon, data_format=data_format, is_training=is_training
        )
    )


def _axis(x: Tensor, data_format: Any) -> int:
    if x.ndim not in (4, 5):
        raise ValueError(f"x must have rank 4 or 5, got shape {x.shape}")
    return channel_axis(x, data_format, _FORMATS)


def _vectors(x: Tensor, axis: int, **given: Any) -> list[Tensor]:
    dtype = dtypes.accumulator(x.dtype)
    kind = dtypes.kind(f"type {dtype} for an x of {x.dtype}", dtype)
    vectors = {name: convert.tensor(value, name, kind, hint=dtype) for name, value in given.items()}
    require_per_channel(x, axis, **vectors)
    return list(vectors.values())


@kernel
def _batch_norm(
    x: jax.Array,
    scale: jax.Array,
    offset: jax.Array,
    running: list[jax.Array] | None,
    epsilon: jax.Array,
    share: jax.Array,
    *,
    axis: int,
    training: bool,
) -> BatchNorm:
    if running is not None and not training:
        mean, variance = updated = running
    else:
        wide, count = x.astype(scale.dtype), _count(x, axis, scale.dtype)
        mean = channel_sums(wide, axis) / count
        variance = channel_sums(jnp.square(wide - spread(mean, x, axis)), axis) / count
        updated = [mean, variance * (count / jnp.maximum(count - 1, 1))]
        if running is not None:
            pairs = zip(running, updated, strict=True)
            updated = [(1 - share) * old + share * new for old, new in pairs]
    y = normalized(x, mean, _inverse_deviation(x, variance, epsilon) * scale, offset, axis)
    return BatchNorm(y, updated[0], updated[1], mean, variance)


@kernel
def _gradients(
    dy: jax.Array,
    x: jax.Array,
    scale: jax.Array,
    mean: jax.Array,
    variance: jax.Array,
    epsilon: jax.Array,
    *,
    axis: int,
    training: bool,
) -> BatchNormGradients:
    dy, centred = dy.astype(mean.dtype), x.astype(mean.dtype) - spread(mean, x, axis)
    inverse = _inverse_deviation(x, variance, epsilon)
    d_offset, d_scale = channel_sums(dy, axis), channel_sums(dy * centred, axis) * inverse
    if training:
        count = jnp.maximum(_count(x, axis, mean.dtype), 1)
        dy -= spread(d_offset / count, x, axis)
        dy -= centred * spread(d_scale * inverse / count, x, axis)
    dx, nothing = dy * spread(scale * inverse, x, axis), jnp.zeros(0, mean.dtype)
    return BatchNormGradients(dx.astype(x.dtype), d_scale, d_offset, nothing, nothing)


def _inverse_deviation(x: jax.Array, variance: jax.Array, epsilon: jax.Array) -> jax.Array:
    """The variance of an empty batch is NaN, which must not reach the gradients."""
    return jnp.zeros_like(variance) if x.size == 0 else lax.rsqrt(variance + epsilon)


def _count(x: jax.Array, axis: int, dtype: np.dtype) -> jax.Array:
    """How many elements a channel has."""
    sizes = (jnp.asarray(size, dtype) for other, size in enumerate(x.shape) if other != axis)
    return functools.reduce(jnp.multiply, sizes)
