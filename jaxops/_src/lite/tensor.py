"""What the layers pass to each other."""

from __future__ import annotations

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxops._src.base import pytrees
from jaxops._src.base.checks import require
from jaxops._src.base.convert import TensorLike
from jaxops._src.base.declaration import op
from jaxops._src.base.tracing import as_jax
from jaxops._src.lite import params as maps
from jaxops._src.lite.marking import SAME_INTEGERS, marked
from jaxops._src.lite.params import QuantizationParams


@pytrees.pytree
@dataclasses.dataclass(frozen=True, eq=False, init=False)
class QuantizedTensor:
    """Integers together with the params that say which real values they stand for.

    The layers of `lite` take and give these. To make one of real values, use `lite.quantize`.
    `values` holds the integers as `float32`, so that gradients can pass.

    Args:
        values: The integers, in an integer or a floating-point type. They must fit `params.dtype`,
            and have a magnitude below `2**24`.
        params: Their scale, zero point and type.

    >>> x = ops.lite.QuantizedTensor([-2, 0, 7], ops.lite.QuantizationParams(0.5, -2))
    >>> x.to_integers(), x.dequantize()
    (Array([-2,  0,  7], dtype=int8), Array([0. , 1. , 4.5], dtype=float32))
    """

    values: jax.Array
    params: QuantizationParams

    @op()
    def __init__(self, values: TensorLike, params: QuantizationParams) -> None:
        array = maps.fitting(params, values, "values", maps.LEVELS)
        low, high = maps.with_full_range(params).limits
        low, high = max(low, 1 - 2**24), min(high, 2**24 - 1)
        floats = array.astype(np.float32)
        message = f"values must be integers from {low} to {high}, got {{}}"
        require(lambda v: (v == v.round()) & (v >= low) & (v <= high), message, floats)
        pytrees.filled(self, values=marked(as_jax(floats), SAME_INTEGERS, array), params=params)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of `values`."""
        return self.values.shape

    @property
    def ndim(self) -> int:
        """The rank."""
        return self.values.ndim

    @op()
    def to_integers(self) -> jax.Array:
        """Gives the integers as a device stores them.

        They have no gradient. To keep it, use `values` or `dequantize`.

        Returns:
            An array with the tensor's shape, in the type that `params` names.

        >>> params = ops.lite.QuantizationParams(0.5, 128, np.uint8)
        >>> ops.lite.QuantizedTensor([0, 200], params).to_integers()
        Array([  0, 200], dtype=uint8)
        """
        require(lambda v: v == v, "the tensor holds {}, which no integer stands for", self.values)
        return marked(jnp.asarray(self.values).astype(self.params.dtype), SAME_INTEGERS, self)

    @op()
    def dequantize(self) -> jax.Array:
        """Gives the real values that the integers stand for.

        The gradient reaches `values` and the scale.

        Returns:
            A `float32` array with the tensor's shape.

        >>> ops.lite.QuantizedTensor([0, 3, 4], ops.lite.QuantizationParams(0.5, 3)).dequantize()
        Array([-1.5,  0. ,  0.5], dtype=float32)
        """
        real = maps.real_values(self.values, maps.checked(self.params, "the tensor"))
        return marked(real, "dequantize", self)


def holding(values: Any, params: QuantizationParams) -> QuantizedTensor:
    """A tensor of `values` as they are.

    A loaded model passes values of an integer type this way. Where all its inputs are such, a layer
    gives integers too, and leaves out the floats that carry gradients and NaN.
    """
    return pytrees.made(QuantizedTensor, values=values, params=params)
