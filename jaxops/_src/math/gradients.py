"""The gradients of elementwise functions, from a result `y` and the gradient `dy` by it.

As in TensorFlow, those of the roots and of the reciprocal conjugate a complex `y`.
"""

from __future__ import annotations

import jax
import jax.numpy as jnp

from jaxops._src.base import convert, dtypes
from jaxops._src.base.convert import TensorLike
from jaxops._src.base.declaration import op, version
from jaxops._src.math.elementwise import Elementwise, broadcast, widened


@op("SigmoidGrad")
def sigmoid_grad(y: TensorLike, dy: TensorLike) -> jax.Array:
    """The gradient of `sigmoid` from its result: `dy * y * (1 - y)`."""
    return _apply_gradient(_of_sigmoid, y, dy)


@op("TanhGrad")
def tanh_grad(y: TensorLike, dy: TensorLike) -> jax.Array:
    """The gradient of `tanh` from its result: `dy * (1 - y**2)`."""
    return _apply_gradient(_of_tanh, y, dy)


@op("SqrtGrad")
def sqrt_grad(y: TensorLike, dy: TensorLike) -> jax.Array:
    """The gradient of `sqrt` from its result: `dy / (2 * y)`, but 0 where `dy` is 0.

    >>> ops.math.sqrt_grad([2.0, 0.0, 0.0], [1.0, 1.0, 0.0])
    Array([0.25,  inf, 0.  ], dtype=float32)
    """
    return _apply_gradient(_of_sqrt, y, dy)


@op("RsqrtGrad")
def rsqrt_grad(y: TensorLike, dy: TensorLike) -> jax.Array:
    """The gradient of `rsqrt` from its result: `-dy * y**3 / 2`, but 0 where `dy` is 0."""
    return _apply_gradient(_of_rsqrt, y, dy)


@version("InvGrad")
@op("ReciprocalGrad")
def reciprocal_grad(y: TensorLike, dy: TensorLike) -> jax.Array:
    """The gradient of `reciprocal` from its result: `-dy * y**2`, but 0 where `dy` is 0."""
    return _apply_gradient(_of_reciprocal, y, dy)


def _apply_gradient(function: Elementwise, y: TensorLike, dy: TensorLike) -> jax.Array:
    y, dy = convert.matching(dtypes.INEXACT, y=y, dy=dy)
    convert.require_same_shape(y=y, dy=dy)
    return broadcast(y, dy, function=function, names=("y", "dy"))


def _steep(formula: Elementwise) -> Elementwise:
    """For a slope that may be infinite, which a `dy` of 0 must not turn into NaN."""

    @widened
    def gradient(y: jax.Array, dy: jax.Array) -> jax.Array:
        return formula(jnp.where((dy == 0) & jnp.isnan(formula(y, dy)), 1, y.conj()), dy)

    return gradient


_of_sigmoid = widened(lambda y, dy: dy * y * (1 - y))
_of_tanh = widened(lambda y, dy: dy * (1 - y * y))
_of_sqrt = _steep(lambda y, dy: 0.5 * dy / y)
_of_rsqrt = _steep(lambda y, dy: -0.5 * dy * y * y * y)
_of_reciprocal = _steep(lambda y, dy: -dy * y * y)
