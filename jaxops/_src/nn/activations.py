"""Activation functions. At a kink, each has TensorFlow's gradient."""

from __future__ import annotations

import jax
import jax.numpy as jnp

from jaxops._src.base import convert, dtypes, raw, static
from jaxops._src.base.convert import Tensor, TensorLike
from jaxops._src.base.declaration import kernel, op
from jaxops._src.math.elementwise import apply, widened, with_derivatives

SELU_SCALE = 1.0507009873554805
SELU_DEPTH = 1.7580993408473768


@op("Relu")
def relu(features: TensorLike) -> jax.Array:
    """`max(features, 0)`, of integers too. The gradient at 0 is 0, and NaN stays NaN.

    >>> ops.nn.relu([-1.0, 2.0])
    Array([0., 2.], dtype=float32)
    """
    return apply(_relu, dtypes.REAL, features=features)


@op("Relu6")
def relu6(features: TensorLike) -> jax.Array:
    """`features`, clipped to the range from 0 to 6. The gradient at both ends is 0.

    >>> ops.nn.relu6([-1.0, 3.0, 8.0])
    Array([0., 3., 6.], dtype=float32)
    """
    return apply(_relu6, dtypes.REAL, features=features)


@op("LeakyRelu")
def leaky_relu(features: TensorLike, *, alpha: TensorLike = 0.2) -> jax.Array:
    """`features` where it is positive, and `alpha` times it elsewhere, in the gradient at 0 too.

    >>> ops.nn.leaky_relu([-1.0, 2.0], alpha=0.5)
    Array([-0.5,  2. ], dtype=float32)
    """
    x = convert.tensor(features, "features", dtypes.FLOAT)
    return _leaky_relu(x, convert.scalar(alpha, "alpha", dtypes.FLOAT, hint=x.dtype))


@op("Elu")
def elu(features: TensorLike) -> jax.Array:
    """`exp(features) - 1` where `features` is negative, and `features` elsewhere.

    >>> ops.nn.elu([-np.inf, 0.0, 2.0])
    Array([-1.,  0.,  2.], dtype=float32)
    """
    return apply(_elu, dtypes.FLOAT, features=features)


@op("Selu")
def selu(features: TensorLike) -> jax.Array:
    """The scaled `elu` that keeps a mean of 0 and a variance of 1 (Klambauer et al., 2017).

    At 0 it has the slope of its positive side.

    >>> np.asarray(ops.nn.selu([-np.inf, 0.0, 1.0])).round(3)
    array([-1.758,  0.   ,  1.051], dtype=float32)
    """
    return apply(_selu, dtypes.FLOAT, features=features)


@op("Softsign")
def softsign(features: TensorLike) -> jax.Array:
    """`features / (abs(features) + 1)`.

    >>> ops.nn.softsign([-1.0, 0.0, 3.0])
    Array([-0.5 ,  0.  ,  0.75], dtype=float32)
    """
    return apply(_softsign, dtypes.FLOAT, features=features)


@op("Softmax", axis=raw.fixed(-1))
def softmax(logits: TensorLike, axis: int | None = -1) -> jax.Array:
    """`exp(logits)`, scaled to a sum of 1 along `axis`. A logit of `-inf` rules its class out.

    >>> ops.nn.softmax([1.0, 1.0, -np.inf])
    Array([0.5, 0.5, 0. ], dtype=float32)
    """
    x, axis = _logits_and_axis(logits, axis)
    return _softmax(x, axis=axis, log=False)


@op("LogSoftmax", axis=raw.fixed(-1))
def log_softmax(logits: TensorLike, axis: int | None = -1) -> jax.Array:
    """The logarithm of `softmax`, which stays finite where `softmax` itself rounds to 0.

    >>> ops.nn.log_softmax([0.0, 1000.0]).tolist()
    [-1000.0, 0.0]
    """
    x, axis = _logits_and_axis(logits, axis)
    return _softmax(x, axis=axis, log=True)


@with_derivatives(lambda dx, y, _: jnp.where(y > 0, dx, 0))
def _relu(x: jax.Array) -> jax.Array:
    return jnp.maximum(x, 0)


@with_derivatives(lambda dx, y, _: jnp.where((y > 0) & (y < 6), dx, 0))
def _relu6(x: jax.Array) -> jax.Array:
    return jnp.clip(x, 0, 6)


@kernel
def _leaky_relu(x: jax.Array, alpha: jax.Array) -> jax.Array:
    wide = dtypes.accumulator(x.dtype)
    return (x.astype(wide) * jnp.where(x > 0, 1, alpha.astype(wide))).astype(x.dtype)


@widened
def _elu(x: jax.Array) -> jax.Array:
    return _exponential_linear(x, depth=1, slope=1)


@widened
def _selu(x: jax.Array) -> jax.Array:
    return _exponential_linear(x, depth=SELU_DEPTH, slope=SELU_SCALE)


def _exponential_linear(x: jax.Array, *, depth: float, slope: float) -> jax.Array:
    # An `exp` that overflows on the unused side would put NaN in the gradient.
    return jnp.where(x >= 0, slope * x, depth * jnp.expm1(jnp.where(x >= 0, 0, x)))


@widened
@with_derivatives(lambda dx, _, x: dx / jnp.square(abs(x) + 1))
def _softsign(x: jax.Array) -> jax.Array:
    return x / (abs(x) + 1)


def _logits_and_axis(logits: TensorLike, axis: int | None) -> tuple[Tensor, int]:
    x = convert.tensor(logits, "logits", dtypes.FLOAT)
    convert.require_min_rank(x, "logits", 1)
    return x, static.axis(-1 if axis is None else axis, "axis", x.ndim)


@kernel
def _softmax(x: jax.Array, *, axis: int, log: bool) -> jax.Array:
    normalize = jax.nn.log_softmax if log else jax.nn.softmax
    return normalize(x.astype(dtypes.accumulator(x.dtype)), axis).astype(x.dtype)
