"""The sums of products in the layers with weights: exact in integers, and smooth in floats.

An exact convolution is a matrix product of patches. XLA's own int8 convolution is missing on GPUs,
and on a CPU takes ten times as long for few channels. Wider integers are taken a byte at a time.
"""

from __future__ import annotations

import dataclasses
import functools
import math
import operator
from collections.abc import Iterator
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jax import lax

from jaxops._src.base import wide
from jaxops._src.base.chunks import materialized
from jaxops._src.base.wide import Wide
from jaxops._src.lite import layer
from jaxops._src.lite.arithmetic.window import Window
from jaxops._src.lite.tensor import QuantizedTensor
from jaxops._src.nn.convolution import by_input, convolve

Shape = tuple[int, ...]

_COLUMNS = 32
"""An int8 matrix product on a CPU runs well below its top speed with fewer columns than this."""


class Accumulation:
    """How a layer multiplies `x` by its weights. The result has the outputs on its last axis."""

    axis: ClassVar[int] = 0
    """The axis of the weights along which the outputs lie."""

    def smooth(self, x: jax.Array, weights: jax.Array) -> jax.Array:
        raise NotImplementedError

    def exact(self, x: jax.Array, zero: jax.Array, weights: jax.Array) -> jax.Array:
        """`smooth(x - zero, weights)` in `int32`, for arguments of int8."""
        raise NotImplementedError

    def exact_with_offset(
        self, x: jax.Array, zero: jax.Array, weights: jax.Array, offset: jax.Array
    ) -> jax.Array:
        """`exact` for `weights - offset`."""
        inputs = self.exact(x, zero, jnp.ones_like(weights[..., :1, :]))
        return self.exact(x, zero, weights) - offset.astype(jnp.int32) * inputs


@dataclasses.dataclass(frozen=True)
class Dense(Accumulation):
    """`x` of `(..., inputs)` and weights of `(outputs, inputs)`."""

    @staticmethod
    def shapes(shape: Shape, weights: Shape, keep_num_dims: bool) -> tuple[Shape, Shape]:
        """The shape of `x` as a matrix, and that of the result."""
        if len(weights) != 2 or 0 in weights or not shape:
            raise misfit(shape, weights)
        (outputs, inputs), (rows, rest) = weights, divmod(math.prod(shape), weights[1])
        if rest or (keep_num_dims and shape[-1] != inputs):
            raise misfit(shape, weights)
        return (rows, inputs), (*shape[:-1], outputs) if keep_num_dims else (rows, outputs)

    def smooth(self, x: jax.Array, weights: jax.Array) -> jax.Array:
        return jnp.matmul(x, weights.T, precision="highest")

    def exact(self, x: jax.Array, zero: jax.Array, weights: jax.Array) -> jax.Array:
        return _less_zero(_product(x, weights), zero, weights)


@dataclasses.dataclass(frozen=True)
class Batched(Accumulation):
    """`x` of `(..., rows, inputs)` and weights of `(..., outputs, inputs)`, which broadcast."""

    def smooth(self, x: jax.Array, weights: jax.Array) -> jax.Array:
        return jnp.einsum("...ri,...oi->...ro", x, weights, precision="highest")

    def exact(self, x: jax.Array, zero: jax.Array, weights: jax.Array) -> jax.Array:
        sums = jnp.einsum("...ri,...oi->...ro", x, weights, preferred_element_type=jnp.int32)
        totals = lax.broadcast_to_rank(weights.sum(-1, jnp.int32)[..., None, :], sums.ndim)
        return sums - zero.astype(jnp.int32) * totals


@dataclasses.dataclass(frozen=True)
class Convolution(Accumulation):
    """Weights of `(outputs, height, width, inputs in a group)`."""

    window: Window

    @classmethod
    def of(cls, shape: Shape, weights: Shape, *geometry: Any) -> Convolution:
        """Checks the shapes, and the strides, padding and dilations in `geometry`."""
        _require_images(shape, weights)
        groups, rest = divmod(shape[3], weights[3])
        if rest or not groups or weights[0] % groups:
            raise misfit(shape, weights)
        return cls(Window.of(shape, weights[1:3], *geometry))

    def smooth(self, x: jax.Array, weights: jax.Array) -> jax.Array:
        with jax.default_matmul_precision("highest"):
            return convolve(x, weights.transpose(1, 2, 3, 0), window=self.window.over(x.shape))

    def exact(self, x: jax.Array, zero: jax.Array, weights: jax.Array) -> jax.Array:
        return _less_zero(self._padded_with(x, zero, weights), zero, weights)

    def exact_with_offset(
        self, x: jax.Array, zero: jax.Array, weights: jax.Array, offset: jax.Array
    ) -> jax.Array:
        groups = x.shape[3] // weights.shape[3]
        inputs = self.exact(x, zero, jnp.ones_like(weights[:groups]))
        inputs = jnp.repeat(inputs, len(weights) // groups, axis=3)
        return self.exact(x, zero, weights) - offset.astype(jnp.int32) * inputs

    def _padded_with(self, x: jax.Array, zero: jax.Array, weights: jax.Array) -> jax.Array:
        if (groups := x.shape[3] // weights.shape[3]) > 1:
            sums = jax.vmap(self._padded_with, (3, None, 0), 3)(
                x.reshape(*x.shape[:3], groups, weights.shape[3]),
                zero,
                weights.reshape(groups, -1, *weights.shape[1:]),
            )
            return lax.collapse(sums, 3)
        width = self.window.output_size(x.shape)[1]
        together = min(_COLUMNS // len(weights), 4, width)
        if together > 1 and self.window.dilations[1] == 1:
            return self._several_at_once(x, zero, weights, together)[:, :, :width]
        return _product(self.window.patches(x, zero), lax.collapse(weights, 1))

    def _several_at_once(
        self, x: jax.Array, zero: jax.Array, weights: jax.Array, together: int
    ) -> jax.Array:
        """Makes one patch of those of neighbours in a row, which makes the product wider."""
        (rows, columns), (row_stride, stride), dilations, _ = self.window
        block, span = together * stride, (together - 1) * stride + columns
        blocks = -(-self.window.output_size(x.shape)[1] // together)
        vertical, (left, _) = self.window.pads(x.shape)
        right = (blocks - 1) * block + span - x.shape[2] - left
        padded = lax.pad(x, zero, [(0, 0, 0), (*vertical, 0), (left, right, 0), (0, 0, 0)])
        shifted = [
            jnp.pad(weights, [(0, 0), (0, 0), (start, span - columns - start), (0, 0)])
            for start in range(0, block, stride)
        ]
        broad = Window((rows, span), (row_stride, block), dilations, "VALID")
        sums = _product(broad.patches(padded, zero), lax.collapse(jnp.concatenate(shifted), 1))
        return sums.reshape(*sums.shape[:2], sums.shape[2] * together, len(weights))


@dataclasses.dataclass(frozen=True)
class Depthwise(Accumulation):
    """Weights of `(1, height, width, outputs)`. Each input channel has its outputs together."""

    window: Window
    axis = 3

    @classmethod
    def of(cls, shape: Shape, weights: Shape, *geometry: Any) -> Depthwise:
        _require_images(shape, weights)
        if weights[0] != 1 or not shape[3] or weights[3] % shape[3]:
            raise misfit(shape, weights)
        return cls(Window.of(shape, weights[1:3], *geometry))

    def smooth(self, x: jax.Array, weights: jax.Array) -> jax.Array:
        with jax.default_matmul_precision("highest"):
            return convolve(x, weights[0, :, :, None], window=self.window.over(x.shape))

    def exact(self, x: jax.Array, zero: jax.Array, weights: jax.Array) -> jax.Array:
        factors = lax.collapse(weights.astype(jnp.int32), 0, 3)
        x = jnp.repeat(x, weights.shape[3] // x.shape[3], axis=3)
        if self.window.is_small():
            taps = zip(self.window.taps(x, zero), factors[:, None, None, None], strict=True)
            sums = functools.reduce(jnp.add, (tap.astype(jnp.int32) * row for tap, row in taps))
        else:
            stacked = self.window.over(x.shape).stacked(x, zero).astype(jnp.int32)
            sums = (stacked * factors[None, None, None]).sum(3, jnp.int32)
        return _less_zero(sums, zero, factors.T)

    def exact_with_offset(
        self, x: jax.Array, zero: jax.Array, weights: jax.Array, offset: jax.Array
    ) -> jax.Array:
        return self.exact(x, zero, weights.astype(jnp.int32) - offset.astype(jnp.int32))


@dataclasses.dataclass(frozen=True)
class Transposed(Accumulation):
    """Weights of `(outputs, height, width, inputs)`, and a result whose images have `size`."""

    window: Window
    size: tuple[int, ...]

    @classmethod
    def of(cls, shape: Shape, weights: Shape, result: Shape, *geometry: Any) -> Transposed:
        _require_images(shape, weights)
        if shape[3] != weights[3]:
            raise misfit(shape, weights)
        window = Window.of(result, weights[1:3], *geometry) if len(result) == 4 else None
        if not window or window.output_size(result) != shape[1:3] or result[3] != weights[0]:
            raise ValueError(f"x of shape {shape} and weights of {weights} do not give {result}")
        return cls(window, result[1:3])

    def smooth(self, x: jax.Array, weights: jax.Array) -> jax.Array:
        shape = (len(x), *self.size, len(weights))
        filters = weights.transpose(1, 2, 0, 3)
        with jax.default_matmul_precision("highest"):
            return by_input(filters, x, shape=shape, window=self.window.over(shape))

    def exact(self, x: jax.Array, zero: jax.Array, weights: jax.Array) -> jax.Array:
        """Each pixel's products with the whole filter, which then overlap and add."""
        filters = weights.transpose(1, 2, 0, 3)
        sums = Dense().exact(x, zero, lax.collapse(filters, 0, 3))
        sums = sums.reshape(*x.shape[:3], *filters.shape[:3])
        axes = zip(self.size, self.window.strides, self.window.pads((1, *self.size)), strict=True)
        for axis, (length, stride, (before, _)) in enumerate(axes, 1):
            after = length + before - (x.shape[axis] - 1) * stride - 1
            widths, terms = [(0, 0, 0)] * (sums.ndim - 1), []
            for tap, products in enumerate(jnp.unstack(sums, axis=3)):
                widths[axis] = (tap - before, after - tap, stride - 1)
                terms.append(lax.pad(products, jnp.int32(0), widths))
            sums = functools.reduce(jnp.add, terms)
        return sums

    def exact_with_offset(
        self, x: jax.Array, zero: jax.Array, weights: jax.Array, offset: jax.Array
    ) -> jax.Array:
        inputs = self.exact(x, zero, jnp.ones_like(weights[:1]))
        return self.exact(x, zero, weights) - offset.astype(jnp.int32) * inputs


def exact_sums(
    accumulation: Accumulation,
    x: QuantizedTensor,
    weights: QuantizedTensor,
    *,
    is_symmetric: bool = True,
    is_wide: bool = False,
) -> Any:
    """The sums for both tensors' steps from their zero points, in `int32` or else as a `Wide`.

    `is_symmetric` says that the zero point of int8 weights is 0.
    """
    has_offset = not is_symmetric or weights.params.dtype in (jnp.uint8, jnp.int16)
    terms: list[jax.Array | Wide] = []
    for levels, zero, shift in _bytes(x):
        # Or XLA would fuse the layer before into the padding, where it runs ten times slower.
        levels = materialized(levels)
        for factors, offset, further in _bytes(weights):
            if has_offset:
                sums = accumulation.exact_with_offset(levels, zero, factors, offset)
            else:
                sums = accumulation.exact(levels, zero, factors)
            terms.append((wide.widened(sums) if is_wide else sums) << (shift + further))
    return functools.reduce(operator.add, terms)


def misfit(shape: Shape, weights: Shape) -> ValueError:
    return ValueError(f"weights of shape {weights} do not fit x of shape {shape}")


def _bytes(x: QuantizedTensor) -> Iterator[Any]:
    """Triples of int8 `part`, its `zero` and a `shift`: the steps sum `(part - zero) << shift`."""
    dtype = jnp.int8 if x.params.dtype == jnp.int4 else x.params.dtype
    both = [part.astype(dtype) for part in (x.values, layer.zero_of(x))]
    if dtype == jnp.int16:
        yield *((part >> 8).astype(jnp.int8) for part in both), 8
    if dtype != jnp.int8:
        both = [part.astype(jnp.int8) ^ -128 for part in both]
    yield *both, 0


def _require_images(shape: Shape, weights: Shape) -> None:
    if len(shape) != 4 or len(weights) != 4 or 0 in weights:
        raise misfit(shape, weights)


def _less_zero(sums: jax.Array, zero: jax.Array, weights: jax.Array) -> jax.Array:
    """Takes out what the zero point of `x` has added, for weights that have their outputs first."""
    # The compiler would take a hundred times as long to add up constant weights as the run does.
    rows = lax.optimization_barrier(lax.collapse(weights, 1))
    surplus = zero.astype(jnp.int32) * rows.sum(1, jnp.int32)
    return sums - lax.broadcast_to_rank(lax.optimization_barrier(surplus), sums.ndim)


def _product(x: jax.Array, weights: jax.Array) -> jax.Array:
    # XLA's CPU backend keeps to int8 only if `x` has three axes. A matrix, it widens to int32.
    rows = jnp.dot(lax.collapse(x, 0, -1)[None], weights.T, preferred_element_type=jnp.int32)
    return rows.reshape(*x.shape[:-1], len(weights))
