"""The sums of products in the layers with weights: exact in `int32`, and smooth for gradients.

An exact convolution is a matrix product of patches. XLA's own int8 convolution is missing on GPUs,
and on a CPU takes ten times as long for few channels.
"""

from __future__ import annotations

import dataclasses

import jax
import jax.numpy as jnp
from jax import lax

from jaxops._src.lite.window import Window

_COLUMNS = 32
"""An int8 matrix product on a CPU runs well below its top speed with fewer columns than this."""


@dataclasses.dataclass(frozen=True)
class Dense:
    """`x` of `(batch, inputs)` and weights of `(outputs, inputs)`."""

    def exact(self, x: jax.Array, _zero: jax.Array, weights: jax.Array) -> jax.Array:
        return _product(x, weights)

    def smooth(self, x: jax.Array, weights: jax.Array) -> jax.Array:
        return jnp.matmul(x, weights.T, precision="highest")


@dataclasses.dataclass(frozen=True)
class Convolution:
    """Weights of `(outputs, height, width, inputs in a group)`."""

    window: Window

    def exact(self, x: jax.Array, zero: jax.Array, weights: jax.Array) -> jax.Array:
        if (groups := x.shape[3] // weights.shape[3]) > 1:
            sums = jax.vmap(self.exact, (3, None, 0), 3)(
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

    def smooth(self, x: jax.Array, weights: jax.Array) -> jax.Array:
        return lax.conv_general_dilated(
            x,
            weights.transpose(1, 2, 3, 0),
            self.window.strides,
            self.window.pads(x.shape),
            rhs_dilation=self.window.dilations,
            dimension_numbers=("NHWC", "HWIO", "NHWC"),
            feature_group_count=x.shape[3] // weights.shape[3],
            precision="highest",
        )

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
        wide = Window((rows, span), (row_stride, block), dilations, "VALID")
        sums = _product(wide.patches(padded, zero), lax.collapse(jnp.concatenate(shifted), 1))
        return sums.reshape(*sums.shape[:2], sums.shape[2] * together, len(weights))


@dataclasses.dataclass(frozen=True)
class Depthwise:
    """Weights of `(outputs, height, width)`, where each input channel has its outputs together."""

    window: Window

    def exact(self, x: jax.Array, zero: jax.Array, weights: jax.Array) -> jax.Array:
        return self._sum(x, zero, weights.astype(jnp.int32))

    def smooth(self, x: jax.Array, weights: jax.Array) -> jax.Array:
        return self._sum(x, 0, weights)

    def _sum(self, x: jax.Array, fill: jax.Array | int, weights: jax.Array) -> jax.Array:
        x = jnp.repeat(x, len(weights) // x.shape[3], axis=3)
        factors = lax.collapse(weights, 1).T[:, None, None, None]
        if self.window.is_small():
            taps = zip(self.window.taps(x, fill), factors, strict=True)
            first, *others = (tap.astype(weights.dtype) * factor for tap, factor in taps)
            return sum(others, first)
        patches = self.window.patches(x, fill).astype(weights.dtype)
        patches = patches.reshape(*patches.shape[:3], len(factors), len(weights))
        return (jnp.moveaxis(patches, 3, 0) * factors).sum(0, weights.dtype)


def _product(x: jax.Array, weights: jax.Array) -> jax.Array:
    # XLA's CPU backend keeps to int8 only if `x` has three axes. A matrix, it widens to int32.
    rows = jnp.dot(lax.collapse(x, 0, -1)[None], weights.T, preferred_element_type=jnp.int32)
    return rows.reshape(*x.shape[:-1], len(weights))


Accumulation = Dense | Convolution | Depthwise
