"""The gradients of the activation functions, as ops of their own."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from jaxops._src.base import convert, dtypes
from jaxops._src.base.convert import Tensor, TensorLike
from jaxops._src.base.declaration import kernel, op
from jaxops._src.math.elementwise import apply, widened
from jaxops._src.math.exponential import softplus
from jaxops._src.nn.activations import SELU_DEPTH, SELU_SCALE, leaky_relu, relu, relu6, softsign


@op("ReluGrad")
def relu_grad(gradients: TensorLike, features: TensorLike) -> jax.Array:
    """The gradient of `relu` at `features`, given `gradients`, the gradient by its result.

    The two have one shape and one type, which may be an integer type.

    >>> ops.nn.relu_grad([5, 5, 5], [-1, 0, 1])
    Array([0, 0, 5], dtype=int32)
    """
    return _chained(*_operands(dtypes.REAL, gradients=gradients, features=features), forward=relu)


@op("Relu6Grad")
def relu6_grad(gradients: TensorLike, features: TensorLike) -> jax.Array:
    """The gradient of `relu6` at `features`, times the incoming `gradients`.

    >>> ops.nn.relu6_grad([2.0, 2.0, 2.0], [0.0, 3.0, 6.0])
    Array([0., 2., 0.], dtype=float32)
    """
    return _chained(*_operands(dtypes.REAL, gradients=gradients, features=features), forward=relu6)


@op("LeakyReluGrad")
def leaky_relu_grad(
    gradients: TensorLike, features: TensorLike, *, alpha: TensorLike = 0.2
) -> jax.Array:
    """The gradient of `leaky_relu` at the floats `features`, times the incoming `gradients`.

    >>> ops.nn.leaky_relu_grad([4.0, 4.0, 4.0], [-1.0, 0.0, 1.0], alpha=0.25)
    Array([1., 1., 4.], dtype=float32)
    """
    dy, x = _operands(dtypes.FLOAT, gradients=gradients, features=features)
    alpha = convert.scalar(alpha, "alpha", dtypes.FLOAT, hint=x.dtype)
    return _chained(dy, x, dict(alpha=alpha), forward=leaky_relu)


@op("SoftplusGrad")
def softplus_grad(gradients: TensorLike, features: TensorLike) -> jax.Array:
    """The gradient of `softplus` at the floats `features`, times the incoming `gradients`.

    >>> ops.nn.softplus_grad([4.0, 4.0], [0.0, 100.0])
    Array([2., 4.], dtype=float32)
    """
    dy, x = _operands(dtypes.FLOAT, gradients=gradients, features=features)
    return _chained(dy, x, forward=softplus)


@op("SoftsignGrad")
def softsign_grad(gradients: TensorLike, features: TensorLike) -> jax.Array:
    """The gradient of `softsign` at the floats `features`, times the incoming `gradients`.

    >>> ops.nn.softsign_grad([4.0, 4.0], [0.0, -1.0])
    Array([4., 1.], dtype=float32)
    """
    dy, x = _operands(dtypes.FLOAT, gradients=gradients, features=features)
    return _chained(dy, x, forward=softsign)


@op("EluGrad")
def elu_grad(gradients: TensorLike, outputs: TensorLike) -> jax.Array:
    """The gradient of `elu` by its input, given its `outputs` and the `gradients` by those.

    >>> ops.nn.elu_grad([4.0, 4.0], [-0.75, 2.0])
    Array([1., 4.], dtype=float32)
    """
    dy, y = _operands(dtypes.FLOAT, gradients=gradients, outputs=outputs)
    return apply(_elu_grad, dtypes.FLOAT, gradients=dy, outputs=y)


@op("SeluGrad")
def selu_grad(gradients: TensorLike, outputs: TensorLike) -> jax.Array:
    """The gradient of `selu` where it gave `outputs`, times the incoming `gradients`.

    >>> np.asarray(ops.nn.selu_grad([1.0, 1.0], [-1.0, 2.0])).round(3)
    array([0.758, 1.051], dtype=float32)
    """
    dy, y = _operands(dtypes.FLOAT, gradients=gradients, outputs=outputs)
    return apply(_selu_grad, dtypes.FLOAT, gradients=dy, outputs=y)


def _operands(kind: dtypes.Kind, **given: Any) -> list[Tensor]:
    arrays = convert.matching(kind, **given)
    convert.require_same_shape(**dict(zip(given, arrays, strict=True)))
    return arrays


@kernel
def _chained(
    dy: jax.Array,
    x: jax.Array,
    options: dict[str, jax.Array] | None = None,
    *,
    forward: Callable[..., jax.Array],
) -> jax.Array:
    """A product with the slope, so that as in TensorFlow a NaN in `dy` gets through a flat part."""
    dtype = dtypes.accumulator(dy.dtype)
    x = x.astype(dtype if dtype in dtypes.FLOAT.dtypes else jnp.float32)
    _, slope = jax.jvp(lambda x: forward(x, **options or {}), (x,), (jnp.ones_like(x),))
    return (dy.astype(dtype) * slope.astype(dtype)).astype(dy.dtype)


@widened
def _elu_grad(dy: jax.Array, y: jax.Array) -> jax.Array:
    return dy * jnp.where(y < 0, y + 1, 1)


@widened
def _selu_grad(dy: jax.Array, y: jax.Array) -> jax.Array:
    return dy * jnp.where(y >= 0, SELU_SCALE, y + SELU_DEPTH)
