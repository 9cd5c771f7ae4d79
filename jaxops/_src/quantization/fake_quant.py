"""Fake quantization: rounding to an integer grid, in floating point, with a gradient."""

from __future__ import annotations

import functools
import math
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._src.base import convert, dtypes, forward_mode, ieee, static, symbolic
from jaxops._src.base.checks import require
from jaxops._src.base.chunks import Chunk, fold_chunks, on_cpu_if
from jaxops._src.base.convert import Tensor, TensorLike
from jaxops._src.base.declaration import kernel, op, outputs
from jaxops._src.base.shares import explicit_axes, spread_like
from jaxops._src.base.tracing import is_traced
from jaxops._src.base.varying import varying_like, varying_together

_Variant = Literal["args", "vars", "per_channel"]

_LARGEST_SUBNORMAL = np.nextafter(np.finfo(np.float32).tiny, np.float32(0))
"""A CPU takes inputs up to this for 0, so they lie in a range that ends at 0. A GPU would not."""

_SLAB_ELEMENTS = 2**16
_SLABS_PER_STEP = 4


@outputs
class FakeQuantGradients(NamedTuple):
    """The gradients of a fake-quant op by its input and by each end of its range."""

    backprops_wrt_input: jax.Array
    backprop_wrt_min: jax.Array
    backprop_wrt_max: jax.Array


@op("FakeQuantWithMinMaxArgs")
def fake_quant_with_min_max_args(
    inputs: TensorLike,
    min: TensorLike = -6.0,
    max: TensorLike = 6.0,
    *,
    num_bits: int | Tensor = 8,
    narrow_range: bool = False,
) -> jax.Array:
    """Rounds `inputs` to the `2**num_bits` levels of a fixed range.

    It is `fake_quant_with_min_max_vars`, except that `min` must be strictly below `max`. The range
    is shifted until 0 is one of the levels, and values are clamped to it. The gradient passes
    unchanged to the inputs inside the shifted range, and is 0 for the others.

    Args:
        inputs: Floats of any shape.
        min: The scalar lower end of the range.
        max: The scalar upper end.
        num_bits: The width of the integers, from 2 to 16.
        narrow_range: Whether to leave out the lowest level, so that a symmetric range stays
            symmetric.

    Returns:
        The rounded values, with the shape and dtype of `inputs`.

    >>> ops.quantization.fake_quant_with_min_max_args([0.4, 1.6, 9.0], 0, 3, num_bits=2)
    Array([0., 2., 3.], dtype=float32)
    """
    return _forward("args", inputs, min, max, num_bits, narrow_range)


@op("FakeQuantWithMinMaxVars")
def fake_quant_with_min_max_vars(
    inputs: TensorLike,
    min: TensorLike,
    max: TensorLike,
    *,
    num_bits: int | Tensor = 8,
    narrow_range: bool = False,
) -> jax.Array:
    """Rounds `inputs` to the `2**num_bits` levels of a range that can be learned.

    The range keeps its width and is shifted until 0 is one of the levels, so [2, 5] becomes [0, 3].
    Values are clamped to it, and ties round up. The arithmetic is `float32` for every input type.

    The gradient passes to the inputs that lie inside the shifted range. That of the inputs below it
    goes to `min`, and that of those above it to `max`. The range [0, 0] counts as not yet set, and
    passes the gradient to all inputs.

    Args:
        inputs: Floats of any shape.
        min: The scalar lower end of the range.
        max: The scalar upper end. A range of no width gives zeros; a traced `min > max` gives NaN.
        num_bits: The width of the integers, from 2 to 16.
        narrow_range: Whether to leave out the lowest level, so that a symmetric range stays
            symmetric.

    Returns:
        The rounded values, with the shape and dtype of `inputs`.

    >>> ops.quantization.fake_quant_with_min_max_vars([-99, 0, 99], -2, 2)
    Array([-1.992157 ,  0.       ,  2.0078433], dtype=float32)
    """
    return _forward("vars", inputs, min, max, num_bits, narrow_range)


@op("FakeQuantWithMinMaxVarsPerChannel")
def fake_quant_with_min_max_vars_per_channel(
    inputs: TensorLike,
    min: TensorLike,
    max: TensorLike,
    *,
    num_bits: int | Tensor = 8,
    narrow_range: bool = False,
) -> jax.Array:
    """Rounds `inputs` as `fake_quant_with_min_max_vars` does, with one range for each channel.

    The channels lie along the last axis. The gradient passes to the inputs inside their channel's
    shifted range. That of the inputs below or above it goes to the channel's `min` or `max`.

    Args:
        inputs: Floats of shape `(..., channels)`.
        min: The lower end of each range, of shape `(channels,)`.
        max: The upper end of each range, of the same shape.
        num_bits: The width of the integers, from 2 to 16.
        narrow_range: Whether to leave out the lowest level, so that a symmetric range stays
            symmetric.

    Returns:
        The rounded values, with the shape and dtype of `inputs`.

    >>> ops.quantization.fake_quant_with_min_max_vars_per_channel(
    ...     [[1.2, 1.2]], [0, 0], [3, 6], num_bits=2)
    Array([[1., 2.]], dtype=float32)
    """
    return _forward("per_channel", inputs, min, max, num_bits, narrow_range)


@op("FakeQuantWithMinMaxArgsGradient")
def fake_quant_with_min_max_args_gradient(
    gradients: TensorLike,
    inputs: TensorLike,
    min: TensorLike = -6.0,
    max: TensorLike = 6.0,
    *,
    num_bits: int | Tensor = 8,
    narrow_range: bool = False,
) -> jax.Array:
    """Computes the gradient of `fake_quant_with_min_max_args` by its inputs.

    `jax.grad` applies this rule by itself, so you need it only for a backward pass of your own. The
    result is linear in `gradients`, and differentiable in them.

    Args:
        gradients: The gradient by the forward op's result, with the shape and dtype of `inputs`.
        inputs: The floats that the forward op was given.
        min: The scalar lower end of the range.
        max: The scalar upper end, which must be above `min`.
        num_bits: The forward op's number of bits, from 2 to 16.
        narrow_range: Whether the forward op left out the lowest level.

    Returns:
        `gradients` where `inputs` lies in the shifted range, ends included, and 0 elsewhere.

    >>> ops.quantization.fake_quant_with_min_max_args_gradient([5.0, 5.0, 5.0], [-7.0, 1.0, 7.0])
    Array([0., 5., 0.], dtype=float32)
    """
    operands = _gradient_operands("args", gradients, inputs, min, max, num_bits)
    return _input_gradient(*operands, narrow_range=static.flag(narrow_range, "narrow_range"))


@op("FakeQuantWithMinMaxVarsGradient")
def fake_quant_with_min_max_vars_gradient(
    gradients: TensorLike,
    inputs: TensorLike,
    min: TensorLike,
    max: TensorLike,
    *,
    num_bits: int | Tensor = 8,
    narrow_range: bool = False,
) -> FakeQuantGradients:
    """Computes the gradients of `fake_quant_with_min_max_vars` by its inputs and its range.

    `jax.grad` applies this rule by itself, so you need it only for a backward pass of your own. The
    results are linear in `gradients`, and differentiable in them.

    Args:
        gradients: The gradient by the forward op's result, with the shape and dtype of `inputs`.
        inputs: The floats that the forward op was given.
        min: The scalar lower end of the range.
        max: The scalar upper end.
        num_bits: The forward op's number of bits, from 2 to 16.
        narrow_range: Whether the forward op left out the lowest level.

    Returns:
        A `FakeQuantGradients`. Its `backprops_wrt_input` is `gradients` inside the shifted range,
        and 0 outside. The scalars `backprop_wrt_min` and `backprop_wrt_max` are the sums of
        `gradients` where the inputs lie below that range and above it.

    >>> g, x = [1.0, 2.0, 4.0, 8.0], [-1.0, 1.0, 5.0, 6.0]
    >>> parts = ops.quantization.fake_quant_with_min_max_vars_gradient(g, x, 0, 3)
    >>> [part.tolist() for part in parts]
    [[0.0, 2.0, 0.0, 0.0], 1.0, 12.0]
    """
    operands = _gradient_operands("vars", gradients, inputs, min, max, num_bits)
    return _gradients(*operands, narrow_range=static.flag(narrow_range, "narrow_range"))


@op("FakeQuantWithMinMaxVarsPerChannelGradient")
def fake_quant_with_min_max_vars_per_channel_gradient(
    gradients: TensorLike,
    inputs: TensorLike,
    min: TensorLike,
    max: TensorLike,
    *,
    num_bits: int | Tensor = 8,
    narrow_range: bool = False,
) -> FakeQuantGradients:
    """Computes the gradients of `fake_quant_with_min_max_vars_per_channel`.

    `jax.grad` applies this rule by itself, so you need it only for a backward pass of your own. The
    results are linear in `gradients`, and differentiable in them.

    Args:
        gradients: The gradient by the forward op's result, with the shape and dtype of `inputs`.
        inputs: The floats that the forward op was given, of shape `(..., channels)`.
        min: The lower end of each range, of shape `(channels,)`.
        max: The upper end of each range, of the same shape.
        num_bits: The forward op's number of bits, from 2 to 16.
        narrow_range: Whether the forward op left out the lowest level.

    Returns:
        A `FakeQuantGradients`. Its `backprops_wrt_input` is `gradients` inside each channel's
        shifted range, and 0 outside. `backprop_wrt_min` and `backprop_wrt_max`, of shape
        `(channels,)`, are the sums of `gradients` where the inputs lie below that range and above
        it.

    >>> parts = ops.quantization.fake_quant_with_min_max_vars_per_channel_gradient(
    ...     [[1.0, 2.0]], [[4.0, 4.0]], [0, 0], [3, 6])
    >>> [part.tolist() for part in parts]
    [[[0.0, 2.0]], [0.0, 0.0], [1.0, 0.0]]
    """
    operands = _gradient_operands("per_channel", gradients, inputs, min, max, num_bits)
    return _gradients(*operands, narrow_range=static.flag(narrow_range, "narrow_range"))


def _forward(
    variant: _Variant, inputs: Any, low: Any, high: Any, num_bits: Any, narrow_range: Any
) -> jax.Array:
    x = convert.tensor(inputs, "inputs", dtypes.FLOAT)
    narrow_range = static.flag(narrow_range, "narrow_range")
    grid = _grid_operands(variant, x, low, high, num_bits)
    return _fake_quant(x, *grid, narrow_range=narrow_range, divides=variant == "vars")


def _gradient_operands(
    variant: _Variant, gradients: Any, inputs: Any, low: Any, high: Any, num_bits: Any
) -> tuple[Any, ...]:
    g, x = convert.matching(dtypes.FLOAT, gradients=gradients, inputs=inputs)
    convert.require_same_shape(gradients=g, inputs=x)
    return g, x, *_grid_operands(variant, x, low, high, num_bits)


def _grid_operands(
    variant: _Variant, x: Tensor, low: Any, high: Any, num_bits: Any
) -> tuple[Any, ...]:
    rank = 1 if variant == "per_channel" else 0
    low = convert.tensor(low, "min", dtypes.FLOAT, rank=rank, hint=dtypes.FLOAT32)
    high = convert.tensor(high, "max", dtypes.FLOAT, rank=rank, hint=dtypes.FLOAT32)
    if rank and not x.shape[-1:] == low.shape == high.shape:
        raise ValueError(
            "min and max must have one entry for each position along the last axis of inputs, "
            f"got shapes {low.shape} and {high.shape} for inputs of shape {x.shape}"
        )
    if not (rank or is_traced(low, high)) and np.asarray(low).item() < np.asarray(high).item():
        pass  # The usual eager call is spared NumPy's slower comparison.
    elif variant == "args":
        require(lambda low, high: low < high, "min must be below max, got {} and {}", low, high)
    else:
        require(lambda low, high: low <= high, "min must not exceed max, got {} and {}", low, high)
    return low, high, convert.bounded_integer(num_bits, "num_bits", 2, 16)


class _Grid(NamedTuple):
    """The levels of a range once it is shifted to hold 0, in `float32`."""

    low: jax.Array
    high: jax.Array
    step: jax.Array
    inverse_step: jax.Array
    steps_to_zero: jax.Array
    passes_from: jax.Array
    passes_to: jax.Array

    @classmethod
    def of(
        cls, low: jax.Array, high: jax.Array, num_bits: Any, narrow_range: bool, rank: int
    ) -> _Grid:
        fields = _grid_fields(
            *map(lax.stop_gradient, (low, high)), num_bits, narrow_range=narrow_range
        )
        return cls(*(lax.broadcast_to_rank(field, rank) for field in fields))

    def below(self, x: jax.Array) -> jax.Array:
        return x < self.passes_from

    def above(self, x: jax.Array) -> jax.Array:
        return x > self.passes_to

    def inside(self, x: jax.Array) -> jax.Array:
        return (x >= self.passes_from) & (x <= self.passes_to)


@kernel
def _grid_fields(low: jax.Array, high: jax.Array, num_bits: Any, *, narrow_range: bool) -> Any:
    """Behind the first barrier all grids have the same kernels, which XLA compiles once."""
    low, high = lax.optimization_barrier((low, high))
    low, high = (ieee.flushed(end.astype(jnp.float32)) for end in (low, high))
    first, last = jnp.float32(narrow_range), jnp.float32((1 << num_bits) - 1)
    valid = (low <= high) & (num_bits >= 2) & (num_bits <= 16)
    width = jnp.where(valid, jnp.where(low == high, 1, high - low), jnp.nan)
    step, inverse_step = ieee.divide(width, last - first), ieee.divide(last - first, width)
    zero = ieee.round_half_away(jnp.clip(first - ieee.divide(low, step), first, last))
    start, stop = (jnp.where(low == high, 0, ieee.multiply(n - zero, step)) for n in (first, last))
    steps_to_zero = jnp.floor(ieee.multiply(-start, inverse_step) + 0.5)
    # TensorFlow reads [0, 0] as a range that is not set yet, and lets the gradient through.
    unset = (low == 0) & (high == 0)
    passes = (
        jnp.where(unset, side * np.inf, jnp.where(end == 0, side * _LARGEST_SUBNORMAL, end))
        for side, end in ((np.float32(-1), start), (np.float32(1), stop))
    )
    fields = jnp.stack([start, stop, step, inverse_step, steps_to_zero, *passes])
    # Without this one, XLA works all this out again for each element.
    return jnp.unstack(lax.optimization_barrier(fields))


@kernel
def _fake_quant(
    x: jax.Array,
    low: jax.Array,
    high: jax.Array,
    num_bits: Any,
    *,
    narrow_range: bool,
    divides: bool,
) -> jax.Array:
    operands = varying_together(x, low, high, jnp.asarray(num_bits))
    return _differentiable(*operands, narrow_range=narrow_range, divides=divides)


@functools.partial(jax.custom_jvp, nondiff_argnums=(4, 5))
def _to_grid(
    x: jax.Array, low: jax.Array, high: jax.Array, num_bits: Any, narrow_range: bool, divides: bool
) -> jax.Array:
    grid = _Grid.of(low, high, num_bits, narrow_range, x.ndim)
    clamped = x.astype(jnp.float32)
    clamped = jnp.where(
        clamped < grid.low, grid.low, jnp.where(clamped > grid.high, grid.high, clamped)
    )
    shifted = clamped - grid.low
    # TensorFlow's kernels differ in this one step, and so do their results next to a tie.
    if divides:
        steps = ieee.divide(shifted, grid.step)
    else:
        steps = ieee.multiply(shifted, grid.inverse_step)
    return ieee.multiply(jnp.floor(steps - grid.steps_to_zero + 0.5), grid.step).astype(x.dtype)


@_to_grid.defjvp
def _to_grid_jvp(narrow_range: bool, divides: bool, primals: Any, tangents: Any) -> Any:
    """Without it, forward mode and second derivatives would see a step function, and be zero."""
    x, low, high, num_bits = primals
    grid = _Grid.of(low, high, num_bits, narrow_range, x.ndim)
    masks = [mask(x.astype(jnp.float32)) for mask in (grid.inside, grid.below, grid.above)]
    spread = (jnp.broadcast_to(tangent.astype(x.dtype), x.shape) for tangent in tangents[:3])
    parts = (jnp.where(mask, tangent, 0) for mask, tangent in zip(masks, spread, strict=True))
    return _to_grid(*primals, narrow_range, divides), sum(parts)


def _forward_rule(*operands: Any) -> tuple[jax.Array, tuple[jax.Array, ...]]:
    return _to_grid(*operands), operands[:4]


def _backward_rule(narrow_range: bool, _: bool, residuals: Any, g: jax.Array) -> tuple[Any, ...]:
    return *_gradients(g, *residuals, narrow_range=narrow_range), None


_reverse = jax.custom_vjp(_to_grid.fun, nondiff_argnums=(4, 5))
_reverse.defvjp(_forward_rule, _backward_rule)
_differentiable = forward_mode.nonlinear(_reverse, _to_grid)


@kernel
def _input_gradient(
    g: jax.Array,
    x: jax.Array,
    low: jax.Array,
    high: jax.Array,
    num_bits: Any,
    *,
    narrow_range: bool,
) -> jax.Array:
    grid = _Grid.of(low, high, num_bits, narrow_range, x.ndim)
    return jnp.where(grid.inside(x.astype(jnp.float32)), g, 0)


@kernel
def _gradients(
    g: jax.Array,
    x: jax.Array,
    low: jax.Array,
    high: jax.Array,
    num_bits: Any,
    *,
    narrow_range: bool,
) -> FakeQuantGradients:
    if explicit_axes(x):
        grid = _Grid.of(low, high, num_bits, narrow_range, x.ndim)
        sums = (part.sum(range(x.ndim - low.ndim)) for part in _clamped(g, x, grid))
        below, above = map(spread_like, sums, (low, high))
    else:
        grid = _Grid.of(low, high, num_bits, narrow_range, low.ndim + 1)
        shape = (math.prod(x.shape[: x.ndim - low.ndim]), *low.shape)
        below, above = _clamped_sums(g.reshape(shape), x.reshape(shape), grid)
    return FakeQuantGradients(
        _input_gradient(g, x, low, high, num_bits, narrow_range=narrow_range),
        below.astype(low.dtype),
        above.astype(high.dtype),
    )


def _clamped(g: jax.Array, x: jax.Array, grid: _Grid) -> list[jax.Array]:
    g, x = g.astype(dtypes.accumulator(g.dtype)), x.astype(jnp.float32)
    return [jnp.where(side(x), g, 0) for side in (grid.below, grid.above)]


def _clamped_sums(g: jax.Array, x: jax.Array, grid: _Grid) -> list[jax.Array]:
    """Sums `g` along the first axis, once where `x` is below the grid and once where above."""
    dtype = dtypes.accumulator(g.dtype)
    rows = max(_SLAB_ELEMENTS // max(grid.low.size, 1), 1)

    # As one complex number the two sums come from one fusion, which reads `g` and `x` once.
    def add_slabs(totals: jax.Array, chunk: Chunk) -> jax.Array:
        for slab in chunk.split(_SLABS_PER_STEP):
            is_new = jnp.expand_dims(slab.is_new(), range(1, g.ndim))
            totals += lax.complex(*_clamped(jnp.where(is_new, slab.of(g), 0), slab.of(x), grid))
        return totals

    def in_slabs() -> list[jax.Array]:
        zeros = varying_like(jnp.zeros((rows, *g.shape[1:]), dtype), g, x, grid.low)
        totals = fold_chunks(
            add_slabs, lax.complex(zeros, zeros), total=len(g), length=rows * _SLABS_PER_STEP
        ).sum(0)
        return [totals.real, totals.imag]

    return on_cpu_if(
        symbolic.known(g.shape[0]) > rows * _SLABS_PER_STEP,
        cpu=in_slabs,
        plain=lambda: [part.sum(0) for part in _clamped(g, x, grid)],
    )
