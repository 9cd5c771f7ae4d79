"""The layers that move integers without changing them."""

from __future__ import annotations

import math
from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._src.array.strided_index import as_slices, strided_index
from jaxops._src.base import static
from jaxops._src.base.declaration import op
from jaxops._src.lite import layer, params as maps
from jaxops._src.lite.layers.elementwise import quantize
from jaxops._src.lite.marking import converting, marked
from jaxops._src.lite.params import QuantizationParams
from jaxops._src.lite.tensor import QuantizedTensor, holding


@op()
def reshape(x: QuantizedTensor, shape: Sequence[int]) -> QuantizedTensor:
    """Gives a quantized tensor another shape.

    The integers do not change, and the gradient is reshaped back.

    Args:
        x: An `int8` tensor with one scale.
        shape: The new shape, which is static. One size may be -1, and is then worked out.

    Returns:
        A `QuantizedTensor` of that shape, in the params of `x`.

    >>> x = ops.lite.QuantizedTensor([1, 2, 3, 4], ops.lite.QuantizationParams(0.5))
    >>> ops.lite.reshape(x, (-1, 2)).values.tolist()
    [[1.0, 2.0], [3.0, 4.0]]
    """
    sizes = static.integers(shape, "shape", -1)
    total = math.prod(layer.operand(x, "x").shape)
    known = math.prod(size for size in sizes if size >= 0)
    if not (
        known and sizes.count(-1) == 1 and total % known == 0 if -1 in sizes else known == total
    ):
        raise ValueError(f"x of shape {x.shape} cannot take the shape {sizes}")
    return marked(
        holding(jnp.reshape(x.values, sizes), x.params), "reshape", x, np.array(sizes, np.int32)
    )


@op()
def transpose(x: QuantizedTensor, perm: Sequence[int]) -> QuantizedTensor:
    """Reorders the axes of a quantized tensor.

    The integers do not change, and the gradient is transposed back.

    Args:
        x: An `int8` tensor with one scale.
        perm: For each axis of the result, the axis of `x` that it is.

    Returns:
        The transposed `QuantizedTensor`, in the params of `x`.

    >>> x = ops.lite.QuantizedTensor([[1, 2], [3, 4]], ops.lite.QuantizationParams(0.5))
    >>> ops.lite.transpose(x, (1, 0)).values.tolist()
    [[1.0, 3.0], [2.0, 4.0]]
    """
    rank = layer.operand(x, "x").ndim
    axes = [static.axis(axis, "perm", rank) for axis in static.integers(perm, "perm")]
    if sorted(axes) != list(range(rank)):
        raise ValueError(f"perm must name each of {rank} axes once, got {perm}")
    return marked(
        holding(jnp.transpose(x.values, axes), x.params), "transpose", x, np.array(axes, np.int32)
    )


@op()
def pad(x: QuantizedTensor, paddings: Sequence[Sequence[int]]) -> QuantizedTensor:
    """Surrounds a quantized tensor with real zeros, which are stored as its zero point.

    The gradient is that of the result, without the padding.

    Args:
        x: An `int8` tensor with one scale.
        paddings: A static pair `(before, after)` for each axis.

    Returns:
        The padded `QuantizedTensor`, in the params of `x`.

    >>> x = ops.lite.QuantizedTensor([1, 2], ops.lite.QuantizationParams(0.5, -128))
    >>> ops.lite.pad(x, [(1, 0)]).values.tolist()
    [-128.0, 1.0, 2.0]
    """
    static.require_concrete(paddings, "paddings")
    if np.shape(paddings) != (layer.operand(x, "x").ndim, 2):
        raise ValueError(f"paddings must have shape ({x.ndim}, 2), got {np.shape(paddings)}")
    widths = [static.integers(pair, "paddings", 0) for pair in paddings]
    zero = layer.zero_of(x).astype(x.values.dtype)
    values = lax.pad(x.values, zero, [(before, after, 0) for before, after in widths])
    return marked(holding(values, x.params), "pad", x, np.array(widths, np.int32))


@op()
def strided_slice(
    x: QuantizedTensor,
    begin: Sequence[int],
    end: Sequence[int],
    strides: Sequence[int] | None = None,
    *,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
) -> QuantizedTensor:
    """Takes `x[begin[0]:end[0]:strides[0], ...]` of a quantized tensor.

    The masks are TensorFlow's: bit `i` of a mask applies to entry `i` of `begin`, `end` and
    `strides`. The gradient reaches the elements that are taken, and is 0 for the others.

    Args:
        x: An `int8` tensor with one scale.
        begin: The first index of each slice. Like all the arguments below, it is static.
        end: The index before which each slice stops.
        strides: The step of each slice, by default 1.
        begin_mask: Marks the entries whose `begin` is left open, as in `x[:2]`.
        end_mask: Marks the entries whose `end` is left open, as in `x[2:]`.
        ellipsis_mask: Marks the entry that stands for `...`.
        new_axis_mask: Marks the entries that insert an axis of size 1, as `None` does.
        shrink_axis_mask: Marks the entries that take the one index `begin`, and drop the axis.

    Returns:
        The slice as a `QuantizedTensor`, in the params of `x`.

    >>> x = ops.lite.QuantizedTensor([1, 2, 3, 4], ops.lite.QuantizationParams(0.5))
    >>> ops.lite.strided_slice(x, [1], [0], [2], end_mask=1).values.tolist()  # x[1::2]
    [2.0, 4.0]
    """
    masks = (begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask)
    spans, shape = strided_index(layer.operand(x, "x").shape, begin, end, strides, *masks)
    index = as_slices(spans)
    result = holding(x.values[index], x.params)
    if converting.value:  # Otherwise the bounds may be symbolic.
        # An end that is left open lets the exported model take another batch size.
        ends = sum((index[axis].stop in (None, size)) << axis for axis, size in enumerate(x.shape))
        bounds = [(s.start, -1 if s.stop is None else s.stop, s.step) for s in index]
        vectors = (np.array(each, np.int32) for each in zip(*bounds, strict=True))
        result = marked(result, "strided_slice", x, *vectors, end_mask=ends)
    return result if result.shape == shape else reshape(result, shape)


@op()
def concatenation(
    inputs: Sequence[QuantizedTensor],
    output_params: QuantizationParams | None = None,
    *,
    axis: int = -1,
    runtime: str = "xnnpack",
) -> QuantizedTensor:
    """Joins quantized tensors along an axis.

    The runtimes join only tensors with equal params, so an input whose params are not the result's
    goes through `quantize` first. Each input gets its part of the gradient, except where `quantize`
    clamps it.

    Args:
        inputs: A list of `int8` tensors with one scale each, whose shapes differ only along `axis`.
        output_params: The scale and zero point of the result, by default those of the first input.
        axis: The axis to join along.
        runtime: Whose rounding to follow: `xnnpack`, `reference` or `micro`.

    Returns:
        The joined `QuantizedTensor`.

    >>> a = ops.lite.QuantizedTensor([3], ops.lite.QuantizationParams(0.5))
    >>> b = ops.lite.QuantizedTensor([3], ops.lite.QuantizationParams(1.0))
    >>> ops.lite.concatenation([a, b]).values.tolist()
    [3.0, 6.0]
    """
    if not isinstance(inputs, list | tuple) or not inputs:
        raise TypeError("inputs must be a list of at least one QuantizedTensor")
    shapes = [layer.operand(x, "each input").shape for x in inputs]
    axis = static.axis(axis, "axis", len(shapes[0]))
    if len({(len(shape), shape[:axis], shape[axis + 1 :]) for shape in shapes}) > 1:
        raise ValueError(f"shapes may differ along axis {axis} only, got {shapes}")
    output = inputs[0].params if output_params is None else output_params
    layer.per_tensor(output, "output_params")
    layer.checked_runtime(runtime)
    parts = [
        x if maps.are_equal(x.params, output) else quantize(x, output, runtime=runtime)
        for x in inputs
    ]
    dtype = np.result_type(*(x.values.dtype for x in parts))
    values = jnp.concatenate([x.values.astype(dtype) for x in parts], axis)
    return marked(holding(values, output), "concatenation", *parts, axis=axis)
