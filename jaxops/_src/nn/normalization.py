"""Normalization by given statistics, and by the neighbouring channels."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxops._src.base import convert, dtypes, static
from jaxops._src.base.convert import Tensor, TensorLike
from jaxops._src.base.declaration import kernel, op, outputs
from jaxops._src.base.varying import varying_together
from jaxops._src.nn.channels import require_per_channel, spread


@outputs
class GlobalNormalizationGradients(NamedTuple):
    """The gradients by the input, the mean, the variance, `beta` and `gamma`."""

    dx: jax.Array
    dm: jax.Array
    dv: jax.Array
    db: jax.Array
    dg: jax.Array


@op("BatchNormWithGlobalNormalization")
def batch_norm_with_global_normalization(
    t: TensorLike,
    m: TensorLike,
    v: TensorLike,
    beta: TensorLike,
    gamma: TensorLike,
    variance_epsilon: TensorLike,
    scale_after_normalization: bool,
) -> jax.Array:
    """`(t - m) / sqrt(v + variance_epsilon) * gamma + beta`, for NHWC images `t`.

    The other arrays have a number for each channel. `gamma` counts only with
    `scale_after_normalization`.

    >>> t, m, v, beta, gamma = [[[[7.0]]]], [1.0], [4.0], [0.5], [10.0]
    >>> ops.nn.batch_norm_with_global_normalization(t, m, v, beta, gamma, 0, False).tolist()
    [[[[3.5]]]]
    """
    arrays = convert.matching(dtypes.FLOAT, t=t, m=m, v=v, beta=beta, gamma=gamma)
    x = convert.tensor(arrays[0], "t", rank=4)
    require_per_channel(x, 3, **dict(zip(("m", "v", "beta", "gamma"), arrays[1:], strict=True)))
    scaled = static.flag(scale_after_normalization, "scale_after_normalization")
    return _global(*arrays, coefficient(variance_epsilon, "variance_epsilon", x), scaled=scaled)


@op("BatchNormWithGlobalNormalizationGrad")
def batch_norm_with_global_normalization_grad(
    t: TensorLike,
    m: TensorLike,
    v: TensorLike,
    gamma: TensorLike,
    backprop: TensorLike,
    variance_epsilon: TensorLike,
    scale_after_normalization: bool,
) -> GlobalNormalizationGradients:
    """The gradients of `batch_norm_with_global_normalization`, given that of its result."""
    x, m, v, gamma, dy = convert.matching(
        dtypes.FLOAT, t=t, m=m, v=v, gamma=gamma, backprop=backprop
    )
    require_per_channel(convert.tensor(x, "t", rank=4), 3, m=m, v=v, gamma=gamma)
    convert.require_same_shape(t=x, backprop=dy)
    scaled = static.flag(scale_after_normalization, "scale_after_normalization")
    epsilon = coefficient(variance_epsilon, "variance_epsilon", x)
    return _global_grad(x, m, v, gamma, dy, epsilon, scaled=scaled)


@op("LRN")
def local_response_normalization(
    input: TensorLike,
    *,
    depth_radius: int = 5,
    bias: TensorLike = 1,
    alpha: TensorLike = 1,
    beta: TensorLike = 0.5,
) -> jax.Array:
    """Divides NHWC images by `(bias + alpha * squares) ** beta`, as AlexNet does.

    `squares` sums the squares of the channels that are at most `depth_radius` away.

    >>> ops.nn.local_response_normalization([[[[1.0, -1.0]]]], bias=2).round(2)
    Array([[[[ 0.5, -0.5]]]], dtype=float32)
    """
    x = convert.tensor(input, "input", dtypes.FLOAT, rank=4)
    radius, options = _local_options(x, depth_radius, bias=bias, alpha=alpha, beta=beta)
    return _local(x, *options, radius=radius)


@op("LRNGrad")
def local_response_normalization_grad(
    input_grads: TensorLike,
    input_image: TensorLike,
    output_image: TensorLike,
    *,
    depth_radius: int = 5,
    bias: TensorLike = 1,
    alpha: TensorLike = 1,
    beta: TensorLike = 0.5,
) -> jax.Array:
    """The gradient of `local_response_normalization` by its input.

    `output_image` is its result for `input_image`, and `input_grads` the gradient by that result.
    """
    dy, x, y = convert.matching(
        dtypes.FLOAT, input_grads=input_grads, input_image=input_image, output_image=output_image
    )
    x = convert.tensor(x, "input_image", rank=4)
    convert.require_same_shape(input_grads=dy, input_image=x, output_image=y)
    radius, options = _local_options(x, depth_radius, bias=bias, alpha=alpha, beta=beta)
    return _local_grad(dy, x, y, *options, radius=radius)


def _local_options(x: Tensor, depth_radius: Any, **given: Any) -> tuple[int, list[Tensor]]:
    radius = min(static.integer(depth_radius, "depth_radius", 0), max(x.shape[3] - 1, 0))
    return radius, [coefficient(value, name, x) for name, value in given.items()]


def coefficient(value: Any, name: str, x: Tensor) -> Tensor:
    """A scalar option in the type in which `x` is worked on."""
    dtype = dtypes.accumulator(x.dtype)
    scalar = convert.scalar(value, name, dtypes.REAL, hint=dtype)
    return scalar if scalar.dtype == dtype else scalar.astype(dtype)


def normalized(
    x: jax.Array, mean: jax.Array, factor: jax.Array, offset: jax.Array, axis: int
) -> jax.Array:
    """`(x - mean) * factor + offset` for each channel, in the vectors' type and rounded once."""
    mean, factor, offset = (spread(vector, x, axis) for vector in (mean, factor, offset))
    return ((x.astype(mean.dtype) - mean) * factor + offset).astype(x.dtype)


@kernel
def _global(
    x: jax.Array,
    m: jax.Array,
    v: jax.Array,
    beta: jax.Array,
    gamma: jax.Array,
    epsilon: jax.Array,
    *,
    scaled: bool,
) -> jax.Array:
    m, v, beta, gamma = (vector.astype(epsilon.dtype) for vector in (m, v, beta, gamma))
    return normalized(x, m, lax.rsqrt(v + epsilon) * (gamma if scaled else 1), beta, 3)


@kernel
def _global_grad(
    x: jax.Array,
    m: jax.Array,
    v: jax.Array,
    gamma: jax.Array,
    dy: jax.Array,
    epsilon: jax.Array,
    *,
    scaled: bool,
) -> GlobalNormalizationGradients:
    *operands, dy, epsilon = varying_together(x, m, v, jnp.zeros_like(m), gamma, dy, epsilon)
    _, backward = jax.vjp(functools.partial(_global, epsilon=epsilon, scaled=scaled), *operands)
    return GlobalNormalizationGradients(*backward(dy))


@kernel
def _local(
    x: jax.Array, bias: jax.Array, alpha: jax.Array, beta: jax.Array, *, radius: int
) -> jax.Array:
    wide = x.astype(bias.dtype)
    return (wide * jnp.exp(_log_factor(wide, bias, alpha, beta, radius))).astype(x.dtype)


@kernel
def _local_grad(
    dy: jax.Array, x: jax.Array, y: jax.Array, *options: jax.Array, radius: int
) -> jax.Array:
    wide = (array.astype(dtypes.accumulator(x.dtype)) for array in (dy, x, y))
    dy, input, y, bias, alpha, beta = varying_together(*wide, *options)
    log, backward = jax.vjp(lambda x: _log_factor(x, bias, alpha, beta, radius), input)
    return (dy * jnp.exp(log) + backward(dy * y)[0]).astype(x.dtype)


def _log_factor(
    x: jax.Array, bias: jax.Array, alpha: jax.Array, beta: jax.Array, radius: int
) -> jax.Array:
    """On a CPU, `pow` takes four times as long as `exp` of this."""
    padded = jnp.pad(jnp.square(x), [(0, 0)] * 3 + [(radius, radius)])
    neighbours = (padded[..., start : start + x.shape[3]] for start in range(2 * radius + 1))
    return -beta * jnp.log(bias + alpha * functools.reduce(jnp.add, neighbours))
