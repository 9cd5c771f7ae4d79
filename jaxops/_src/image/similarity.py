"""Measures of how close two images are."""

from __future__ import annotations

import functools
import operator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._src.base import convert, dtypes, static
from jaxops._src.base.checks import require
from jaxops._src.base.convert import Tensor, TensorLike
from jaxops._src.base.declaration import kernel, op
from jaxops._src.image import pixels


@op()
def psnr(a: TensorLike, b: TensorLike, max_val: TensorLike) -> jax.Array:
    """The peak signal-to-noise ratio of each pair of images, in decibels and in `float32`.

    The images have shape `(..., height, width, channels)`, and their batches broadcast. `max_val`
    is the range of the values of `a`, such as 255 or 1. Equal images give infinity.

    >>> round(float(ops.image.psnr([[[0.5]]], [[[0.6]]], max_val=1.0)), 3)
    20.0
    """
    return _psnr(*_arguments(max_val, a=a, b=b))


@op()
def ssim(
    img1: TensorLike,
    img2: TensorLike,
    max_val: TensorLike,
    filter_size: int = 11,
    filter_sigma: float = 1.5,
    k1: float = 0.01,
    k2: float = 0.03,
    return_index_map: bool = False,
) -> jax.Array:
    """The structural similarity of each pair of images, which is 1 for equal ones, in `float32`.

    It compares means, variances and covariances under a Gaussian window, at each place where the
    window fits and in each channel, as Wang, Bovik, Sheikh and Simoncelli defined it in 2004.

    Args:
        img1: Images of shape `(..., height, width, channels)`.
        img2: Images of the same size. The two batches broadcast.
        max_val: The range of the values of `img1`, such as 255 or 1.
        filter_size: The height and width of the window, which the images must have at least.
        filter_sigma: The standard deviation of the window.
        k1: `(k1 * max_val) ** 2` keeps the comparison of means finite where both are 0.
        k2: The same for the variances.
        return_index_map: Whether to keep the rows and columns of the places, or take their mean.

    >>> image = np.random.default_rng(0).integers(0, 256, (16, 16, 3), np.uint8)
    >>> np.asarray(ops.image.ssim(image, np.stack([image, 255 - image]), 255)).round(1)
    array([ 1., -1.], dtype=float32)
    """
    x, y, peak = _arguments(max_val, img1=img1, img2=img2)
    size = static.integer(filter_size, "filter_size", 1)
    if size > min(x.shape[-3:-1]):
        raise ValueError(f"filter_size must fit an image of shape {x.shape}, got {size}")
    if not (sigma := static.real(filter_sigma, "filter_sigma")) > 0:
        raise ValueError(f"filter_sigma must be positive, got {sigma}")
    ks = static.real(k1, "k1"), static.real(k2, "k2")
    as_map = static.flag(return_index_map, "return_index_map")
    return _ssim(x, y, peak, size=size, sigma=sigma, ks=ks, as_map=as_map)


def _arguments(max_val: Any, **images: Any) -> tuple[Tensor, Tensor, Tensor]:
    arrays = {name: pixels.of_images(value, name) for name, value in images.items()}
    x, y = arrays.values()
    if x.shape[-3:] != y.shape[-3:]:
        found = " and ".join(f"{name}: {array.shape}" for name, array in arrays.items())
        raise ValueError(f"expected images of one height, width and depth, got {found}")
    convert.broadcast_shape(**{name: array.shape for name, array in arrays.items()})
    peak = convert.tensor(max_val, "max_val", dtypes.REAL, rank=0, hint=np.float32)
    require(lambda peak: peak > 0, "max_val must be positive, got {}", peak)
    return x, y, peak


def _on_one_scale(
    a: jax.Array, b: jax.Array, peak: jax.Array
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """In `float32`, where integers become floats from 0 to 1, and `peak` follows `a`."""
    white = np.iinfo(a.dtype).max if a.dtype in dtypes.INTEGER.dtypes else 1
    x, y = jnp.broadcast_arrays(*(pixels.as_floats(each).astype(jnp.float32) for each in (a, b)))
    return x, y, peak.astype(jnp.float32) / float(white)


@kernel
def _psnr(a: jax.Array, b: jax.Array, peak: jax.Array) -> jax.Array:
    x, y, peak = _on_one_scale(a, b, peak)
    return 20 * jnp.log10(peak) - 10 * jnp.log10(jnp.square(x - y).mean((-3, -2, -1)))


@kernel
def _ssim(
    a: jax.Array,
    b: jax.Array,
    peak: jax.Array,
    *,
    size: int,
    sigma: float,
    ks: tuple[float, float],
    as_map: bool,
) -> jax.Array:
    """Both ratios are `1 - distance / total`, which is exactly 1 for equal images."""
    x, y, peak = _on_one_scale(a, b, peak)
    squares = (np.arange(size) - (size - 1) / 2) ** 2
    bell = np.exp((squares.min() - squares) / (2 * sigma**2))
    moments = jnp.stack([x, y, x * x + y * y, jnp.square(x - y)])
    mean_x, mean_y, power, error = _blurred(moments, (bell / bell.sum()).tolist())
    mean_power, mean_error = mean_x * mean_x + mean_y * mean_y, jnp.square(mean_x - mean_y)
    c1, c2 = (jnp.square(k * peak) for k in ks)
    luminance = 1 - mean_error / (mean_power + c1)
    structure = 1 - (error - mean_error) / (power - mean_power + c2)
    return (luminance * structure).mean(-1 if as_map else (-3, -2, -1))


def _blurred(x: jax.Array, weights: list[float]) -> jax.Array:
    for axis in (x.ndim - 3, x.ndim - 2):
        # Fused, each pass would work out the one before it anew for every weight.
        x, places = lax.optimization_barrier(x), x.shape[axis] - len(weights) + 1
        terms = [w * lax.slice_in_dim(x, i, i + places, axis=axis) for i, w in enumerate(weights)]
        x = functools.reduce(operator.add, terms)
    return x
