"""Scales and shifts images through a filter whose width follows the scale."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._src.base import convert, dtypes, forward_mode, ieee, static
from jaxops._src.base.checks import require
from jaxops._src.base.chunks import on_cpu_if
from jaxops._src.base.convert import Tensor, TensorLike
from jaxops._src.base.declaration import kernel, op
from jaxops._src.base.varying import varying_like, varying_together
from jaxops._src.image import resampling
from jaxops._src.image.resampling import along

_LEAST_TOTAL = 1000 * np.finfo(np.float32).tiny


class Filter(NamedTuple):
    """`weight` takes a distance, and is 0 beyond `radius`."""

    radius: float
    weight: Callable[[jax.Array], jax.Array]


def _lanczos(radius: float, x: jax.Array) -> jax.Array:
    is_center = x <= 1e-3
    angle = np.pi * jnp.where(is_center, 1, x)
    lobes = radius * jnp.sin(angle) * jnp.sin(ieee.divide(angle, radius)) / (angle * angle)
    return jnp.where(is_center, 1, jnp.where(x > radius, 0, lobes))


def _cubic(near: tuple[float, ...], far: tuple[float, ...], x: jax.Array) -> jax.Array:
    def polynomial(coefficients: tuple[Any, ...]) -> jax.Array:
        return functools.reduce(lambda total, c: ieee.multiply(total, x) + c, coefficients)

    return jnp.where(x < 1, polynomial(near), jnp.where(x < 2, polynomial(far), 0))


_FILTERS = {
    "lanczos1": Filter(1, functools.partial(_lanczos, 1.0)),
    "lanczos3": Filter(3, functools.partial(_lanczos, 3.0)),
    "lanczos5": Filter(5, functools.partial(_lanczos, 5.0)),
    "gaussian": Filter(1.5, lambda x: jnp.where(x < 1.5, jnp.exp(-2 * x * x), 0)),
    "box": Filter(1, lambda x: (1 + jnp.sign(0.5 - x)) / 2),
    "triangle": Filter(1, lambda x: jnp.where(x < 1, 1 - x, 0)),
    "keyscubic": Filter(2, functools.partial(_cubic, (1.5, -2.5, 0, 1), (-0.5, 2.5, -4, 2))),
    "mitchellcubic": Filter(
        2, functools.partial(_cubic, (7 / 6, -2, 0, 8 / 9), (-7 / 18, 2, -10 / 3, 16 / 9))
    ),
}


@op("ScaleAndTranslate")
def scale_and_translate(
    images: TensorLike,
    size: TensorLike,
    scale: TensorLike,
    translation: TensorLike,
    *,
    kernel_type: str = "lanczos3",
    antialias: bool = True,
) -> jax.Array:
    """Resamples images to `size`, with each point `p` moved to `p * scale + translation`.

    `images` has shape `(batch, height, width, channels)` and any real type; the result is
    `float32`, and 0 where it lies outside the image. `scale` and `translation` are for the rows
    and then the columns. They may be traced, and have gradients, which TensorFlow lacks.

    `kernel_type` is `lanczos1`, `lanczos3`, `lanczos5`, `gaussian`, `box`, `triangle`, `keyscubic`
    or `mitchellcubic`. With `antialias` the kernel widens as the image shrinks.

    >>> row = jnp.array([1, 3, 5, 7]).reshape(1, 1, 4, 1)
    >>> ops.scale_and_translate(row, [1, 3], [1, 0.5], [0, 1], kernel_type="box").ravel()
    Array([0., 2., 6.], dtype=float32)
    """
    x, size = resampling.image_batch(images), resampling.height_and_width(size, "size")
    arrays, options = scaling_arguments(scale, translation, kernel_type, antialias)
    return scaled(x, *arrays, size=size, **options)


def scaling_arguments(
    scale: Any, translation: Any, kernel_type: Any, antialias: Any
) -> tuple[list[Tensor], dict[str, Any]]:
    """The arrays and the options that `scaled` takes beside the images and their new size."""
    scale = convert.tensor(scale, "scale", dtypes.FLOAT, hint=np.float32)
    translation = convert.tensor(translation, "translation", dtypes.FLOAT, hint=np.float32)
    convert.require_shape(scale, "scale", [2])
    convert.require_shape(translation, "translation", [2])
    require(lambda scale: scale > 0, "scale must be positive, got {}", scale)
    name = kernel_type.lower() if isinstance(kernel_type, str | bytes) else kernel_type
    return [scale, translation], dict(
        filter=_FILTERS[static.choice(name, "kernel_type", _FILTERS)],
        antialias=static.flag(antialias, "antialias"),
    )


class _Samples(NamedTuple):
    """The centres of the new pixels on an axis of `length`, and by how much the filter widens."""

    length: int
    centers: jax.Array
    stretch: jax.Array
    filter: Filter

    def weights(self, indices: jax.Array) -> jax.Array:
        """The weights of the pixels at `indices`, of shape `(taps, samples)`, yet to be scaled."""
        offsets = ieee.rounded(indices.astype(jnp.float32) + 0.5) - self.centers[None]
        weights = self.filter.weight(abs(ieee.multiply(offsets, ieee.divide(1, self.stretch))))
        return jnp.where(self.is_inside() & (indices < self.length), weights, 0)

    def factor(self, total: jax.Array) -> jax.Array:
        """What makes weights with this `total` sum to 1; NaN for a sample that has no place."""
        counts = abs(total) >= _LEAST_TOTAL
        factor = jnp.where(counts, 1 / jnp.where(counts, total, 1), 0)
        return jnp.where(jnp.isnan(self.centers), jnp.nan, factor)

    def is_inside(self) -> jax.Array:
        return ((self.centers >= 0) & (self.centers <= self.length))[None]


@kernel
def scaled(
    images: jax.Array,
    scale: jax.Array,
    translation: jax.Array,
    *,
    size: tuple[int, int],
    filter: Filter,
    antialias: bool,
) -> jax.Array:
    resampled = functools.partial(_resampled, size, filter, antialias)
    return forward_mode.transposable(resampled, *varying_together(images, scale, translation))


def _resampled(size: tuple[int, int], filter: Filter, antialias: bool, *operands: Any) -> Any:
    images, scale, translation = operands
    x = images.astype(jnp.float32)
    steps = ieee.divide(1, jnp.where(scale > 0, scale, jnp.nan).astype(jnp.float32))
    shifts = ieee.multiply(steps, translation.astype(jnp.float32))

    def resample(x: jax.Array, axis: int) -> jax.Array:
        step, middles = steps[axis - 1], np.arange(size[axis - 1], dtype=np.float32) + 0.5
        centers = ieee.multiply(middles, step) - shifts[axis - 1]
        stretch = jnp.where(antialias & (step > 1), step, 1)
        samples = _Samples(x.shape[axis], centers, stretch, filter)
        fixed = samples._replace(
            centers=lax.stop_gradient(centers), stretch=lax.stop_gradient(stretch)
        )
        # The loop's length depends on the scale, so it cannot be differentiated in reverse.
        by_taps = functools.partial(_by_taps, lax.stop_gradient(x), fixed, axis)
        shrinks_by = -(-x.shape[axis] // size[axis - 1]) if antialias else 1
        exact = on_cpu_if(shrinks_by > 1, cpu=lambda: by_taps(1), plain=lambda: by_taps(shrinks_by))
        return ieee.straight_through(_by_matrix(x, samples, axis), exact)

    return resampling.along_both_axes(resample, x, size[0], taps=math.inf)


def _by_taps(x: jax.Array, samples: _Samples, axis: int, stretch: int) -> jax.Array:
    """Reads only the pixels under the filter, in groups as wide as it would be at a `stretch`."""
    reach = ieee.multiply(samples.filter.radius, samples.stretch)
    group = min(2 * math.ceil(samples.filter.radius * stretch) + 1, samples.length)
    width = jnp.minimum(2 * jnp.ceil(reach) + 1, samples.length).astype(jnp.int32)
    first = jnp.ceil(ieee.rounded(samples.centers - reach) - 0.5)
    first = jnp.clip(first, 0, samples.length - 1).astype(jnp.int32)[None]

    def add_group(state: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
        done, total, total_weight = state
        taps = done + jnp.arange(group, dtype=jnp.int32)[:, None]
        indices = jnp.where(samples.is_inside() & (taps < width), first + taps, samples.length)
        indices, weights = lax.optimization_barrier((indices, samples.weights(indices)))
        done, total_weight = done + group, total_weight + weights.sum(0)
        # The last group scales the sum too, which spares a pass over it.
        factor = lax.optimization_barrier(jnp.where(done < width, 1, samples.factor(total_weight)))
        summed = resampling.weighted_sum if stretch == 1 else resampling.weighted_sum_at_once
        total += summed(x, indices, weights, axis)
        return done, total * along(factor, axis), total_weight

    shape = (*x.shape[:axis], len(samples.centers), *x.shape[axis + 1 :])
    zeros = jnp.int32(0), jnp.zeros(shape, x.dtype), jnp.zeros(shape[axis], x.dtype)
    start = tuple(varying_like(zero, x, samples.centers) for zero in zeros)
    return lax.while_loop(lambda state: state[0] < width, add_group, start)[1]


def _by_matrix(x: jax.Array, samples: _Samples, axis: int) -> jax.Array:
    weights = samples.weights(jnp.arange(samples.length)[:, None])
    matrix = weights * samples.factor(weights.sum(0))[None]
    formula = "bhwc,hy->bywc" if axis == 1 else "bhwc,wx->bhxc"
    return jnp.einsum(formula, x, matrix, precision=lax.Precision.HIGHEST)
