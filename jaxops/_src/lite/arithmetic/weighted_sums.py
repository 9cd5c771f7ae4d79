"""From a layer's input, weights and bias to its integers, as each runtime's kernels round them."""

from __future__ import annotations

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._src.base import wide
from jaxops._src.base.declaration import kernel
from jaxops._src.base.wide import Wide
from jaxops._src.lite import layer, params as maps
from jaxops._src.lite.arithmetic.accumulation import Accumulation, Convolution, Dense, exact_sums
from jaxops._src.lite.arithmetic.rescaling import InFixedPoint, InFloat32, InFloat64
from jaxops._src.lite.arithmetic.surrogate import with_slope_of
from jaxops._src.lite.params import QuantizationParams
from jaxops._src.lite.tensor import QuantizedTensor, holding


class Bias(NamedTuple):
    """`float32` cannot hold all `integers`, so `smooth` carries the gradient beside them."""

    integers: Any
    smooth: Any

    @classmethod
    def of(cls, integers: Any) -> Bias:
        """Of `int32`, or of `int64`, which makes the layer's sums `Wide`."""
        is_wide = integers.dtype == np.int64
        return cls(wide.wide(integers) if is_wide else integers, integers.astype(np.float32))


def levels(
    accumulation: Accumulation,
    x: QuantizedTensor,
    weights: QuantizedTensor,
    bias: Bias,
    output: QuantizationParams,
    *,
    activation: str,
    runtime: str,
    is_delegated: bool = True,
    is_symmetric: bool = True,
    is_in_model: bool = False,
) -> jax.Array:
    """The layer's values. Without `is_delegated`, XNNPACK leaves it to the optimized kernels.

    A model learns no scale and reports NaN itself, which makes its layers cheaper.
    """
    scales = [maps.used_scale(params) for params in (x.params, weights.params, output)]
    is_dense, is_wide = isinstance(accumulation, Dense), isinstance(bias.integers, Wide)
    if runtime == "xnnpack" and not is_delegated:
        runtime = "reference" if is_wide else "optimized"
    rescale: Any
    if runtime == "xnnpack":
        rescale = InFloat32(*scales)
    elif is_dense and runtime == "reference":
        rescale = InFloat64.of(*scales)
    else:
        rescale = InFixedPoint.of(*scales)
    options: dict[str, Any] = dict(
        activation=activation, runtime=runtime, is_symmetric=is_symmetric
    )
    options |= dict(accumulation=accumulation, is_in_model=is_in_model)
    return _levels(x, weights, bias, output, rescale, **options)


def as_float(integers: jax.Array | Wide) -> jax.Array:
    if not isinstance(integers, Wide):
        return integers.astype(jnp.float32)
    negative = wide.is_negative(integers)
    size = wide.negated_if(negative, integers)
    real = size.high.astype(jnp.float32) * 2.0**32 + size.low.astype(jnp.float32)
    return jnp.where(negative, -real, real)


@kernel
def _levels(
    x: QuantizedTensor,
    weights: QuantizedTensor,
    bias: Bias,
    output: QuantizationParams,
    rescale: Any,
    *,
    accumulation: Accumulation,
    activation: str,
    runtime: str,
    is_symmetric: bool,
    is_in_model: bool,
) -> jax.Array:
    def per_output(vector: Any) -> Any:
        return jax.tree.map(lambda part: lax.broadcast_to_rank(part, x.ndim), vector)

    stored = weights
    if weights.params.narrow_range:
        stored = holding(jnp.maximum(weights.values, weights.params.limits[0]), weights.params)
    is_wide = isinstance(bias.integers, Wide)
    sums = exact_sums(accumulation, x, stored, is_symmetric=is_symmetric, is_wide=is_wide)
    sums += per_output(bias.integers)
    if runtime == "optimized":
        steps = rescale(sums, per_output(_ties_up(accumulation, x, sums.shape[-1])))
    else:
        steps = rescale(sums)

    floats, zero = weights.values.astype(jnp.float32), layer.zero_of(weights)
    floats = floats if is_symmetric else floats - zero

    def smooth() -> jax.Array:
        products = accumulation.smooth(layer.steps_of(x, jnp.float32), floats)
        # This barrier is for the cotangent, which each tap would work out again.
        return lax.optimization_barrier(products) + per_output(bias.smooth)

    def real() -> jax.Array:
        exact = with_slope_of(smooth(), as_float(sums))
        # The integers have lost any NaN. It comes back for the example, or the output, that had it.
        in_example = x.values.astype(jnp.float32).sum(range(1, x.ndim), keepdims=True)
        in_output = lax.collapse(jnp.moveaxis(floats, accumulation.axis, 0), 1).sum(1) + bias.smooth
        in_output = jnp.where(zero == 0, in_output, jnp.nan) if is_symmetric else in_output
        lost = jnp.isnan(in_example) | per_output(jnp.isnan(in_output))
        scale = per_output(layer.scale_of(x) * layer.scale_of(weights))
        return jnp.where(lost, jnp.nan, exact) * scale

    if not is_in_model or x.values.dtype != jnp.float32:
        return layer.finish(steps, real, (x, weights), output, activation, runtime)
    unclamped, clamped = layer.clamped(steps, output, activation, runtime)
    passes = unclamped == clamped
    if layer.ACTIVATIONS[activation][0] == 0:
        passes &= as_float(sums) > 0
    factor = lax.stop_gradient(layer.scale_of(x) / maps.grid(output)[0] * layer.scale_of(weights))
    return with_slope_of(jnp.where(passes, smooth(), 0) * per_output(factor), clamped)


def _ties_up(accumulation: Accumulation, x: QuantizedTensor, outputs: int) -> np.ndarray:
    """The outputs for which an optimized kernel rounds ties up: those that it takes in vectors."""
    if isinstance(accumulation, Dense | Convolution):
        return np.ones(outputs, bool)
    return np.arange(outputs) < (0 if x.params.dtype == np.uint8 else outputs - outputs % 8)
