"""The first and second gradients of the max pools, as ops of their own."""

from __future__ import annotations

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jaxops._src.base import convert, dtypes, indexing, raw, static
from jaxops._src.base.checks import require_in_range
from jaxops._src.base.convert import Tensor, TensorLike
from jaxops._src.base.declaration import kernel, op, version
from jaxops._src.nn import maxima
from jaxops._src.nn.transposition import transposed
from jaxops._src.nn.window import RAW_PADDINGS, Sizes, SizesLike, Window, channel_axis_of


@version("MaxPoolGrad", explicit_paddings=RAW_PADDINGS)
@op("MaxPoolGradV2", explicit_paddings=raw.fixed(None), int64=("orig_input", "orig_output", "grad"))
def max_pool_grad(
    orig_input: TensorLike,
    orig_output: TensorLike,
    grad: TensorLike,
    ksize: SizesLike,
    strides: SizesLike,
    padding: str,
    *,
    explicit_paddings: SizesLike = (),
    data_format: str = "NHWC",
) -> jax.Array:
    """The gradient of `max_pool` by its input, given `grad`, the gradient by its result.

    As in TensorFlow, the maxima are found anew, so only the shape of `orig_output` matters.

    >>> tie = [[[[5.0], [5.0]]]]
    >>> ops.nn.max_pool_grad(tie, [[[[5.0]]]], [[[[1.0]]]], (1, 1, 2, 1), 1, "VALID").tolist()
    [[[[1.0], [0.0]]]]
    """
    options = (ksize, strides, padding, data_format, explicit_paddings)
    x, y, grad, window = _operands(4, orig_input, orig_output, grad, *options)
    convert.require_same_shape(orig_output=y, grad=grad)
    return _to_first_largest(x, grad, window=window)


@op("MaxPool3DGrad")
def max_pool3d_grad(
    orig_input: TensorLike,
    orig_output: TensorLike,
    grad: TensorLike,
    ksize: SizesLike,
    strides: SizesLike,
    padding: str,
    *,
    data_format: str = "NDHWC",
) -> jax.Array:
    """The gradient of `max_pool3d` by its input, given `grad`, the gradient by its result.

    Every value within 1e-5 of its window's `orig_output` gets the whole of that window's `grad`.
    """
    options = (ksize, strides, padding, data_format)
    x, y, grad, window = _operands(5, orig_input, orig_output, grad, *options)
    convert.require_same_shape(orig_output=y, grad=grad)
    return _to_ties(convert.tensor(x, "orig_input", dtypes.FLOAT), y, grad, window=window)


@op("MaxPoolGradWithArgmax", int64=("input", "grad"))
def max_pool_grad_with_argmax(
    input: TensorLike,
    grad: TensorLike,
    argmax: TensorLike,
    ksize: SizesLike,
    strides: SizesLike,
    padding: str,
    *,
    include_batch_in_index: bool = False,
) -> jax.Array:
    """The gradient of `max_pool_with_argmax` by its input: `grad`, added up at its `argmax`.

    Only the shape of `input` matters. A traced index that is out of range is dropped.

    >>> x, grad, argmax = np.zeros((1, 1, 3, 1), "f"), [[[[1.0], [2.0]]]], [[[[1], [1]]]]
    >>> ops.nn.max_pool_grad_with_argmax(x, grad, argmax, (1, 1, 2, 1), 1, "VALID").tolist()
    [[[[0.0], [3.0], [0.0]]]]
    """
    x, grad = convert.matching(dtypes.REAL, input=input, grad=grad)
    indices, with_batch = _argmax(x, argmax, ksize, strides, padding, include_batch_in_index)
    convert.require_same_shape(grad=grad, argmax=indices)
    return _to_indices(grad, indices, shape=x.shape, with_batch=with_batch)


@version("MaxPoolGradGrad")
@op("MaxPoolGradGradV2")
def max_pool_grad_grad(
    orig_input: TensorLike,
    orig_output: TensorLike,
    grad: TensorLike,
    ksize: SizesLike,
    strides: SizesLike,
    padding: str,
    *,
    data_format: str = "NHWC",
) -> jax.Array:
    """The gradient of `max_pool_grad` by its `grad`.

    Here `grad` has the input's shape. Each window takes it from the first place where `orig_input`
    equals `orig_output`, or gives 0 if there is none.
    """
    options = (ksize, strides, padding, data_format)
    x, y, grad, window = _operands(4, orig_input, orig_output, grad, *options)
    convert.require_same_shape(orig_input=x, grad=grad)
    return _from_first_equal(x, y, grad, window=window)


@op("MaxPool3DGradGrad")
def max_pool3d_grad_grad(
    orig_input: TensorLike,
    orig_output: TensorLike,
    grad: TensorLike,
    ksize: SizesLike,
    strides: SizesLike,
    padding: str,
    *,
    data_format: str = "NDHWC",
) -> jax.Array:
    """`max_pool_grad_grad` for volumes: without ties, the gradient of `max_pool3d_grad`."""
    options = (ksize, strides, padding, data_format)
    x, y, grad, window = _operands(5, orig_input, orig_output, grad, *options)
    convert.require_same_shape(orig_input=x, grad=grad)
    return _from_first_equal(x, y, grad, window=window)


@op("MaxPoolGradGradWithArgmax")
def max_pool_grad_grad_with_argmax(
    input: TensorLike,
    grad: TensorLike,
    argmax: TensorLike,
    ksize: SizesLike,
    strides: SizesLike,
    padding: str,
    *,
    include_batch_in_index: bool = False,
) -> jax.Array:
    """The elements of `grad` at the indices that `max_pool_with_argmax` gave for `input`.

    `grad` has the shape of `input`. A traced index that is out of range gives NaN.
    """
    x, grad = convert.matching(dtypes.REAL, input=input, grad=grad)
    indices, with_batch = _argmax(x, argmax, ksize, strides, padding, include_batch_in_index)
    convert.require_same_shape(input=x, grad=grad)
    return _at_indices(grad, indices, with_batch=with_batch)


def _argmax(
    x: Tensor, argmax: Any, ksize: Any, strides: Any, padding: Any, include_batch_in_index: Any
) -> tuple[Tensor, bool]:
    x = convert.tensor(x, "input", rank=4)
    indices = convert.tensor(argmax, "argmax", dtypes.INDEX)
    with_batch = static.flag(include_batch_in_index, "include_batch_in_index")
    window = Window.of_pool(x.shape, ksize, strides, padding)
    convert.require_shape(indices, "argmax", window.output_shape(x.shape))
    require_in_range("argmax", indices, x.size if with_batch else math.prod(x.shape[1:]))
    return indices, with_batch


def _operands(
    rank: int,
    x: Any,
    y: Any,
    grad: Any,
    ksize: Any,
    strides: Any,
    padding: Any,
    data_format: Any,
    explicit_paddings: Any = None,
) -> tuple[Any, Any, Any, Window]:
    x, y, grad = convert.matching(dtypes.REAL, orig_input=x, orig_output=y, grad=grad)
    shape, axis = (
        convert.tensor(x, "orig_input", rank=rank).shape,
        channel_axis_of(data_format, rank),
    )
    window = Window.of_pool(shape, ksize, strides, padding, axis, explicit_paddings)
    convert.require_shape(y, "orig_output", window.output_shape(shape))
    return x, y, grad, window


@kernel
def _to_first_largest(x: jax.Array, grad: jax.Array, *, window: Window) -> jax.Array:
    x, grad = map(window.channels_last, (x, grad))
    return window.channels_back(maxima.placed(grad, maxima.first_largest(x, window), x.shape))


@kernel
def _to_ties(x: jax.Array, y: jax.Array, grad: jax.Array, *, window: Window) -> jax.Array:
    x, y, grad = map(window.channels_last, (x, y, grad))
    spread = transposed(lambda v: maxima.sum_of_ties(v, x, y, window), x.shape, grad, x, y)
    return window.channels_back(spread)


@kernel
def _from_first_equal(x: jax.Array, y: jax.Array, grad: jax.Array, *, window: Window) -> jax.Array:
    x, y, grad = map(window.channels_last, (x, y, grad))
    return window.channels_back(maxima.taken(grad, maxima.first_equal(x, y, window)))


@kernel
def _at_indices(grad: jax.Array, indices: jax.Array, *, with_batch: bool) -> jax.Array:
    if with_batch:
        return indexing.read(grad.ravel(), indices)
    return jax.vmap(indexing.read)(lax.collapse(grad, 1), indices)


@kernel
def _to_indices(
    grad: jax.Array, indices: jax.Array, *, shape: Sizes, with_batch: bool
) -> jax.Array:
    zeros = jnp.zeros_like(grad, shape=(shape[0], math.prod(shape[1:])))
    if with_batch:
        return indexing.add_at(zeros.ravel(), indices, grad).reshape(shape)
    images = lax.broadcasted_iota(int, indices.shape, 0)
    return indexing.add_at(zeros, (images, indices), grad).reshape(shape)
