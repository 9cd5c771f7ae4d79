"""The layers that work on each element alone: arithmetic, and the ways in and out of integers."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._src.base import convert, dtypes, ieee
from jaxops._src.base.convert import TensorLike
from jaxops._src.base.declaration import kernel, op
from jaxops._src.base.tracing import array_module, is_traced
from jaxops._src.lite import layer, params as maps
from jaxops._src.lite.arithmetic.rescaling import InFixedPoint, InFloat32, Rescale
from jaxops._src.lite.marking import marked
from jaxops._src.lite.params import QuantizationParams
from jaxops._src.lite.tensor import QuantizedTensor, holding
from jaxops._src.math.double import Double


@op()
def quantize(
    x: TensorLike | QuantizedTensor, output_params: QuantizationParams, *, runtime: str = "xnnpack"
) -> QuantizedTensor:
    """Turns real values into a `QuantizedTensor`, or moves one to other params.

    As on the device, the whole type is used, also where `output_params` has a narrow range. The
    gradient passes straight through the rounding, and is 0 where a value is clamped. It also
    reaches the scale.

    Args:
        x: Floats, or a `QuantizedTensor` of `int8` or `uint8` with one scale.
        output_params: The scale, zero point and type of the result. If `x` is already quantized,
            they too must be of `int8` or `uint8`, with one scale.
        runtime: Whose rounding to follow: `xnnpack`, `reference` or `micro`.

    Returns:
        A `QuantizedTensor` with the shape of `x`, in `output_params`.

    >>> ops.lite.quantize([0.25, 0.75], ops.lite.QuantizationParams(0.5)).to_integers()
    Array([0, 2], dtype=int8)
    >>> ops.lite.quantize([0.25, 0.75], ops.lite.QuantizationParams(0.5), runtime="micro").values
    Array([1., 2.], dtype=float32)
    """
    layer.checked_runtime(runtime)
    if isinstance(x, QuantizedTensor):
        layer.per_tensor(x.params, "x", ("int8", "uint8"))
        layer.per_tensor(output_params, "output_params", ("int8", "uint8"))
        values = requantized(x, output_params, runtime)
    else:
        maps.checked(output_params, "output_params")
        x = maps.fitting(output_params, x, "x", dtypes.FLOAT)
        values = quantized(x, output_params, runtime=runtime)
    return marked(holding(values, output_params), "quantize", x, runtime=runtime)


@op()
def dequantize(x: QuantizedTensor) -> jax.Array:
    """Turns a `QuantizedTensor` into the real values that it stands for.

    They are the same in every runtime. The gradient reaches the tensor's values and its scale.

    Args:
        x: A `QuantizedTensor` of any type.

    Returns:
        A `float32` array with the shape of `x`.

    >>> x = ops.lite.QuantizedTensor([0, 3, 4], ops.lite.QuantizationParams(0.5, 3))
    >>> ops.lite.dequantize(x)
    Array([-1.5,  0. ,  0.5], dtype=float32)
    """
    return layer.quantized(x, "x").dequantize()


@op()
def add(
    a: QuantizedTensor,
    b: QuantizedTensor,
    output_params: QuantizationParams,
    *,
    activation: str | None = None,
    runtime: str = "xnnpack",
) -> QuantizedTensor:
    """Computes `a + b` in integers, with broadcasting.

    The gradient is that of the same operation on real numbers: it passes straight through the
    rounding, and is 0 where the result is clamped.

    Args:
        a: An `int8` tensor with one scale.
        b: Another such tensor, whose params may differ.
        output_params: The scale and zero point of the result: `int8`, with one scale.
        activation: A clamp of the result: `RELU`, `RELU6`, `RELU_N1_TO_1`, or `None` for none.
        runtime: Whose rounding to follow: `xnnpack`, `reference` or `micro`.

    Returns:
        A `QuantizedTensor` with the broadcast shape, in `output_params`.

    >>> x = ops.lite.QuantizedTensor([3, 100], ops.lite.QuantizationParams(0.5))
    >>> ops.lite.add(x, x, x.params).to_integers()  # A sum saturates, and does not wrap around.
    Array([  6, 127], dtype=int8)
    """
    return _add_or_sub("add", a, b, output_params, activation, runtime)


@op()
def sub(
    a: QuantizedTensor,
    b: QuantizedTensor,
    output_params: QuantizationParams,
    *,
    activation: str | None = None,
    runtime: str = "xnnpack",
) -> QuantizedTensor:
    """Computes `a - b` in integers, with broadcasting.

    The gradient is that of the same operation on real numbers: it passes straight through the
    rounding, and is 0 where the result is clamped.

    Args:
        a: An `int8` tensor with one scale.
        b: Another such tensor, whose params may differ.
        output_params: The scale and zero point of the result: `int8`, with one scale.
        activation: A clamp of the result: `RELU`, `RELU6`, `RELU_N1_TO_1`, or `None` for none.
        runtime: Whose rounding to follow: `xnnpack`, `reference` or `micro`.

    Returns:
        A `QuantizedTensor` with the broadcast shape, in `output_params`.

    >>> params = ops.lite.QuantizationParams(0.5)
    >>> a, b = ops.lite.QuantizedTensor([1, 5], params), ops.lite.QuantizedTensor(2, params)
    >>> ops.lite.sub(a, b, params, activation="RELU").to_integers()
    Array([0, 3], dtype=int8)
    """
    return _add_or_sub("sub", a, b, output_params, activation, runtime)


@op()
def mul(
    a: QuantizedTensor,
    b: QuantizedTensor,
    output_params: QuantizationParams,
    *,
    activation: str | None = None,
    runtime: str = "xnnpack",
) -> QuantizedTensor:
    """Computes `a * b` in integers, with broadcasting.

    The gradient is that of the same operation on real numbers: it passes straight through the
    rounding, and is 0 where the result is clamped.

    Args:
        a: An `int8` tensor with one scale.
        b: Another such tensor, whose params may differ.
        output_params: The scale and zero point of the result: `int8`, with one scale.
        activation: A clamp of the result: `RELU`, `RELU6`, `RELU_N1_TO_1`, or `None` for none.
        runtime: Whose rounding to follow: `xnnpack`, `reference` or `micro`.

    Returns:
        A `QuantizedTensor` with the broadcast shape, in `output_params`.

    >>> x = ops.lite.QuantizedTensor([3, -4], ops.lite.QuantizationParams(0.5))  # 1.5 and -2.
    >>> ops.lite.mul(x, x, ops.lite.QuantizationParams(0.25)).dequantize()
    Array([2.25, 4.  ], dtype=float32)
    """
    activation, runtime = _checked(a, b, output_params, activation, runtime)
    values = multiplied(a, b, output_params, activation, runtime)
    return marked(
        holding(values, output_params), "mul", a, b, activation=activation, runtime=runtime
    )


def summed(
    a: QuantizedTensor,
    b: QuantizedTensor,
    output: QuantizationParams,
    activation: str,
    runtime: str,
    *,
    sign: int,
) -> jax.Array:
    """The values of `a + sign * b`, in any integer type."""
    *inputs, scale = _scales(a, b, output)
    runtime, rescales = layer.kernels_for(a, runtime), None
    if runtime != "xnnpack" or not _surely_delegated(inputs, scale):
        common = 2 * array_module(*inputs).maximum(*inputs)
        rescales = [InFixedPoint.of(each, 1.0, common) for each in inputs]
        rescales.append(InFixedPoint.of(common, 2.0 ** -_headroom(a), scale))
    return _sum(a, b, output, rescales, sign=sign, activation=activation, runtime=runtime)


def multiplied(
    a: QuantizedTensor,
    b: QuantizedTensor,
    output: QuantizationParams,
    activation: str,
    runtime: str,
) -> jax.Array:
    scales, runtime = _scales(a, b, output), layer.kernels_for(a, runtime)
    rescale: Rescale = InFloat32(*scales) if runtime == "xnnpack" else InFixedPoint.of(*scales)
    return _mul(a, b, output, rescale, activation=activation, runtime=runtime)


def requantized(x: QuantizedTensor, output: QuantizationParams, runtime: str) -> jax.Array:
    rescale = InFixedPoint.of(maps.used_scale(x.params), 1.0, maps.used_scale(output))
    is_xnnpack = layer.kernels_for(x, runtime) == "xnnpack" and output.dtype.itemsize == 1
    return _requantize(x, output, rescale, is_xnnpack=is_xnnpack)


def _checked(a: Any, b: Any, output: Any, activation: Any, runtime: Any) -> tuple[str, str]:
    layer.operand(a, "a")
    layer.operand(b, "b")
    layer.per_tensor(output, "output_params")
    return layer.checked_activation(activation), layer.checked_runtime(runtime)


def _scales(a: QuantizedTensor, b: QuantizedTensor, output: QuantizationParams) -> list[Any]:
    convert.broadcast_shape(a=a.shape, b=b.shape)
    return [maps.used_scale(params) for params in (a.params, b.params, output)]


def _add_or_sub(
    builtin: str, a: Any, b: Any, output: Any, activation: Any, runtime: Any
) -> QuantizedTensor:
    activation, runtime = _checked(a, b, output, activation, runtime)
    values = summed(a, b, output, activation, runtime, sign=1 if builtin == "add" else -1)
    return marked(holding(values, output), builtin, a, b, activation=activation, runtime=runtime)


def _headroom(x: QuantizedTensor) -> int:
    """The bits that a sum keeps below those of its integers."""
    return 15 if x.params.dtype == np.int16 else 20


def _is_delegated(ratios: Any) -> Any:
    """Whether XNNPACK takes a sum with these ratios of input to output scale."""
    return ((ratios >= 2.0**-10) & (ratios < 2.0**8)).all()


def _surely_delegated(inputs: list[Any], output: Any) -> bool:
    return not is_traced(*inputs, output) and _is_delegated(np.stack(inputs) / output)


def _sum_with_one_shift(
    a: QuantizedTensor, b: QuantizedTensor, ratios: jax.Array, sign: int
) -> jax.Array:
    shift = _headroom(a) + 1 - jnp.frexp(ratios.max())[1]
    factors = jnp.rint(ratios * ieee.power_of_two(shift)).astype(jnp.int32)
    factors, shift = lax.optimization_barrier((factors, shift))
    total = layer.steps_of(a) * factors[0] + layer.steps_of(b) * (sign * factors[1])
    return (total + (1 << (shift - 1))) >> shift


@kernel
def _sum(
    a: QuantizedTensor,
    b: QuantizedTensor,
    output: QuantizationParams,
    rescales: list[InFixedPoint] | None,
    *,
    sign: int,
    activation: str,
    runtime: str,
) -> jax.Array:
    a, b = _broadcast(a, b)
    if rescales:
        first, second, last = rescales
        left, right = (layer.steps_of(x) << _headroom(x) for x in (a, b))
        steps = last(first(left) + sign * second(right))
    if runtime == "xnnpack":
        scales = lax.stop_gradient(jnp.stack([layer.scale_of(a), layer.scale_of(b)]))
        ratios = ieee.divide(scales, lax.stop_gradient(maps.used_scale(output)))
        delegated = _sum_with_one_shift(a, b, ratios, sign)
        steps = jnp.where(_is_delegated(ratios), delegated, steps) if rescales else delegated
    return layer.finish(
        steps,
        lambda: layer.real_of(a) + sign * layer.real_of(b),
        (a, b),
        output,
        activation,
        runtime,
    )


@kernel
def _mul(
    a: QuantizedTensor,
    b: QuantizedTensor,
    output: QuantizationParams,
    rescale: Rescale,
    *,
    activation: str,
    runtime: str,
) -> jax.Array:
    a, b = _broadcast(a, b)
    steps = rescale(layer.steps_of(a) * layer.steps_of(b))
    return layer.finish(
        steps, lambda: layer.real_of(a) * layer.real_of(b), (a, b), output, activation, runtime
    )


@kernel
def quantized(x: jax.Array, output: QuantizationParams, *, runtime: str) -> jax.Array:
    real = x.astype(jnp.float32)
    scale = maps.grid(output, x.ndim)[0]
    if runtime == "xnnpack":
        steps = jnp.rint(ieee.rounded(real) * ieee.divide(1.0, scale))
    else:
        steps = ieee.round_half_away(ieee.divide(real, scale))
    if runtime == "xnnpack" and output.dtype == np.int16 and output.axis is None and x.size % 8:
        # The kernel that XNNPACK leaves this to divides in `float64` after its last vector of 8.
        last = real.ravel()[-(x.size % 8) :].clip(-(2.0**17) * scale, 2.0**17 * scale)
        quotients = Double.of_float32(last) / Double.of_float32(
            jnp.broadcast_to(scale.ravel(), last.shape)
        )
        last = quotients.nearest().low.astype(jnp.int32).astype(jnp.float32)
        steps = jnp.append(steps.ravel()[: -len(last)], last).reshape(x.shape)
    return layer.finish(steps, lambda: real, (), output)


@kernel
def _requantize(
    x: QuantizedTensor, output: QuantizationParams, rescale: InFixedPoint, *, is_xnnpack: bool
) -> jax.Array:
    # What XNNPACK declines goes to a kernel that rounds whole vectors of 16 in another way.
    size = x.values.size
    in_vector = is_xnnpack and (jnp.arange(size) < size - size % 16).reshape(x.shape)
    steps = rescale(layer.steps_of(x), ties_up=in_vector)
    if is_xnnpack and x.params.dtype == output.dtype:
        ratio = lax.stop_gradient(ieee.divide(layer.scale_of(x), maps.used_scale(output)))
        coarse = (layer.steps_of(x) * jnp.rint(256 * ratio).astype(jnp.int32) + 128) >> 8
        steps = jnp.where((ratio >= 2.0**-8) & (ratio <= 2.0**7), coarse, steps)
    return layer.finish(steps, lambda: layer.real_of(x), (x,), output)


def _broadcast(*tensors: QuantizedTensor) -> list[QuantizedTensor]:
    shape = jnp.broadcast_shapes(*(x.shape for x in tensors))
    return [holding(jnp.broadcast_to(x.values, shape), x.params) for x in tensors]
