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
from jaxops._src.lite.marking import marked
from jaxops._src.lite.params import QuantizationParams
from jaxops._src.lite.tensor import QuantizedTensor, holding


@op()
def reshape(x: QuantizedTensor, shape: Sequence[int]) -> QuantizedTensor:
    """`x` in another shape, of which one size may be -1."""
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
    """`x` with its axes in the order `perm`."""
    rank = layer.operand(x, "x").ndim
    axes = [static.axis(axis, "perm", rank) for axis in static.integers(perm, "perm")]
    if sorted(axes) != list(range(rank)):
        raise ValueError(f"perm must name each of {rank} axes once, got {perm}")
    return marked(
        holding(jnp.transpose(x.values, axes), x.params), "transpose", x, np.array(axes, np.int32)
    )


@op()
def pad(x: QuantizedTensor, paddings: Sequence[Sequence[int]]) -> QuantizedTensor:
    """`x` with real zeros around it: `paddings` has `(before, after)` for each axis."""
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
    """`x[begin[0]:end[0]:strides[0], ...]`. The masks are TensorFlow's: a bit for each entry."""
    masks = (begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask)
    spans, shape = strided_index(layer.operand(x, "x").shape, begin, end, strides, *masks)
    index = as_slices(spans)
    # An end that is left open lets the exported model take another batch size.
    open_ends = sum((index[axis].stop in (None, size)) << axis for axis, size in enumerate(x.shape))
    bounds = zip(*((s.start, -1 if s.stop is None else s.stop, s.step) for s in index), strict=True)
    result = holding(x.values[index], x.params)
    vectors = (np.array(each, np.int32) for each in bounds)
    result = marked(result, "strided_slice", x, *vectors, end_mask=open_ends)
    return result if result.shape == shape else reshape(result, shape)


@op()
def concatenation(
    inputs: Sequence[QuantizedTensor],
    output_params: QuantizationParams | None = None,
    *,
    axis: int = -1,
    runtime: str = "xnnpack",
) -> QuantizedTensor:
    """Joins tensors, in `output_params` or else in the params of the first.

    The runtimes join only tensors with equal params, so the others go through `quantize` first.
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
