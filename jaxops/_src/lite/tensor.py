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
    """Integers and their params. `values` holds them as `float32`, so that gradients can pass.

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
        """The values in the type that `params` names."""
        require(lambda v: v == v, "the tensor holds {}, which no integer stands for", self.values)
        return marked(jnp.asarray(self.values).astype(self.params.dtype), SAME_INTEGERS, self)

    @op()
    def dequantize(self) -> jax.Array:
        """The real values, as `float32`."""
        real = maps.real_values(self.values, maps.checked(self.params, "the tensor"))
        return marked(real, "dequantize", self)


def holding(values: Any, params: QuantizationParams) -> QuantizedTensor:
    """A tensor of `values` as they are.

    A loaded model passes values of an integer type this way. Where all its inputs are such, a layer
    gives integers too, and leaves out the floats that carry gradients and NaN.
    """
    return pytrees.made(QuantizedTensor, values=values, params=params)
