"""Random flips and changes of colour, drawn from a JAX key or as TensorFlow draws for a seed."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

from jaxops._src.base.checks import require
from jaxops._src.base.convert import Tensor, TensorLike
from jaxops._src.base.declaration import kernel, op
from jaxops._src.image import pixels
from jaxops._src.image.color import adjust_contrast, adjust_hue, adjust_saturation
from jaxops._src.image.intensity import adjust_brightness
from jaxops._src.image.resampling import image_or_batch
from jaxops._src.random import draws
from jaxops._src.random.arguments import single_key
from jaxops._src.random.stateless import Seed, stateless_random_uniform

_Draw: TypeAlias = Callable[[tuple[int, ...]], jax.Array]
"""Gives uniform `float32` numbers in [0, 1) for a shape."""


@op()
def random_flip_left_right(key: jax.Array, image: TensorLike) -> jax.Array:
    """`flip_left_right` half of the time. Each image of a batch is decided on its own.

    >>> batch = np.tile(np.uint8([[[0], [1]]]), (1000, 1, 1, 1))
    >>> flipped = ops.image.random_flip_left_right(jax.random.key(0), batch)
    >>> round(float(flipped[:, 0, 0].mean()), 1)
    0.5
    """
    return _flip(_keyed(key), image, axis=-2)


@op()
def random_flip_up_down(key: jax.Array, image: TensorLike) -> jax.Array:
    """`flip_up_down` half of the time. Each image of a batch is decided on its own.

    >>> batch = np.tile(np.uint8([[[0]], [[1]]]), (1000, 1, 1, 1))
    >>> flipped = ops.image.random_flip_up_down(jax.random.key(0), batch)
    >>> round(float(flipped[:, 0, 0].mean()), 1)
    0.5
    """
    return _flip(_keyed(key), image, axis=-3)


@op()
def random_brightness(key: jax.Array, image: TensorLike, max_delta: TensorLike) -> jax.Array:
    """`adjust_brightness` by a delta that is drawn uniformly from `-max_delta` to `max_delta`.

    As in TensorFlow, one draw serves a whole batch. For one for each image, use `jax.vmap`.

    >>> keys, batch = jax.random.split(jax.random.key(0), 2), jnp.zeros((2, 1, 1, 1))
    >>> len(np.unique(ops.image.random_brightness(keys[0], batch, 0.2)))
    1
    >>> len(np.unique(jax.vmap(ops.image.random_brightness, (0, 0, None))(keys, batch, 0.2)))
    2
    """
    return adjust_brightness(image, _delta(_keyed(key), max_delta))


@op()
def random_contrast(
    key: jax.Array, image: TensorLike, lower: TensorLike, upper: TensorLike
) -> jax.Array:
    """`adjust_contrast` by one factor that is drawn uniformly from `lower` to `upper`.

    >>> changed = ops.image.random_contrast(jax.random.key(0), [[[0.25], [0.75]]], 0.5, 2.0)
    >>> round(float(changed.mean()), 5)
    0.5
    """
    return adjust_contrast(image, _factor(_keyed(key), lower, upper))


@op()
def random_saturation(
    key: jax.Array, image: TensorLike, lower: TensorLike, upper: TensorLike
) -> jax.Array:
    """`adjust_saturation` by one factor that is drawn uniformly from `lower` to `upper`.

    >>> ops.image.random_saturation(jax.random.key(0), np.uint8([[[90, 90, 90]]]), 0.5, 2.0)
    Array([[[90, 90, 90]]], dtype=uint8)
    """
    return adjust_saturation(image, _factor(_keyed(key), lower, upper))


@op()
def random_hue(key: jax.Array, image: TensorLike, max_delta: TensorLike) -> jax.Array:
    """`adjust_hue` by one delta that is drawn uniformly from `-max_delta` to `max_delta`.

    `max_delta` is at most 0.5, which reaches every hue.

    >>> turned = ops.image.random_hue(jax.random.key(0), np.uint8([[[200, 90, 10]]]), 0.5)
    >>> int(turned.min()), int(turned.max())
    (10, 200)
    """
    return adjust_hue(image, _turn(_keyed(key), max_delta))


@op()
def stateless_random_flip_left_right(image: TensorLike, seed: Seed) -> jax.Array:
    """`random_flip_left_right` with the flips that TensorFlow makes for a seed of two integers.

    >>> batch = np.tile(np.uint8([[[0], [1]]]), (2, 1, 1, 1))
    >>> ops.image.stateless_random_flip_left_right(batch, [1, 2]).reshape(2, 2).tolist()
    [[1, 0], [0, 1]]
    """
    return _flip(_seeded(seed), image, axis=-2)


@op()
def stateless_random_flip_up_down(image: TensorLike, seed: Seed) -> jax.Array:
    """`random_flip_up_down` with the flips that TensorFlow makes for a seed of two integers.

    >>> batch = np.tile(np.uint8([[[0]], [[1]]]), (2, 1, 1, 1))
    >>> ops.image.stateless_random_flip_up_down(batch, [1, 2]).reshape(2, 2).tolist()
    [[1, 0], [0, 1]]
    """
    return _flip(_seeded(seed), image, axis=-3)


@op()
def stateless_random_brightness(image: TensorLike, max_delta: TensorLike, seed: Seed) -> jax.Array:
    """`random_brightness` with the delta that TensorFlow draws for a seed of two integers.

    >>> ops.image.stateless_random_brightness(np.uint8([0, 100, 250]), 0.2, [1, 2])
    Array([ 35, 135, 255], dtype=uint8)
    """
    return adjust_brightness(image, _delta(_seeded(seed), max_delta))


@op()
def stateless_random_contrast(
    image: TensorLike, lower: TensorLike, upper: TensorLike, seed: Seed
) -> jax.Array:
    """`random_contrast` with the factor that TensorFlow draws for a seed of two integers.

    >>> ops.image.stateless_random_contrast(np.uint8([[[90], [110]]]), 0.5, 2.0, [1, 2]).ravel()
    Array([ 82, 117], dtype=uint8)
    """
    return adjust_contrast(image, _factor(_seeded(seed), lower, upper))


@op()
def stateless_random_saturation(
    image: TensorLike, lower: TensorLike, upper: TensorLike, seed: Seed
) -> jax.Array:
    """`random_saturation` with the factor that TensorFlow draws for a seed of two integers.

    >>> ops.image.stateless_random_saturation(np.uint8([[[200, 150, 100]]]), 0.5, 2.0, [1, 2])
    Array([[[200, 111,  23]]], dtype=uint8)
    """
    return adjust_saturation(image, _factor(_seeded(seed), lower, upper))


@op()
def stateless_random_hue(image: TensorLike, max_delta: TensorLike, seed: Seed) -> jax.Array:
    """`random_hue` with the delta that TensorFlow draws for a seed of two integers.

    >>> ops.image.stateless_random_hue(np.uint8([[[255, 0, 0]]]), 0.2, [1, 2])
    Array([[[255, 210,   0]]], dtype=uint8)
    """
    return adjust_hue(image, _turn(_seeded(seed), max_delta))


def _keyed(key: Any) -> _Draw:
    return functools.partial(jax.random.uniform, single_key(key), dtype=np.float32)


def _seeded(seed: Seed) -> _Draw:
    return functools.partial(stateless_random_uniform, seed=seed)


def _flip(draw: _Draw, image: Any, axis: int) -> jax.Array:
    x = image_or_batch(image)
    return _flipped(x, draw(x.shape[:-3]), axis=axis)


def _delta(draw: _Draw, max_delta: Any) -> jax.Array:
    most = _bound(max_delta, "max_delta")
    return _between(draw(()), -most, most)


def _turn(draw: _Draw, max_delta: Any) -> jax.Array:
    most = pixels.amount(max_delta, "max_delta")
    require(lambda most: most <= 0.5, "max_delta must be at most 0.5, got {}", most)
    return _delta(draw, most)


def _factor(draw: _Draw, lower: Any, upper: Any) -> jax.Array:
    low, high = _bound(lower, "lower"), pixels.amount(upper, "upper")
    require(lambda low, high: low < high, "lower {} must be less than upper {}", low, high)
    return _between(draw(()), low, high)


def _bound(value: Any, name: str) -> Tensor:
    bound = pixels.amount(value, name)
    require(lambda bound: bound >= 0, name + " must not be negative, got {}", bound)
    return bound


@kernel
def _between(fraction: jax.Array, low: jax.Array, high: jax.Array) -> jax.Array:
    dtype = np.float64 if np.float64 in (low.dtype, high.dtype) else np.float32
    fraction, low, high = (x.astype(dtype) for x in (fraction, low, high))
    return draws.scaled(fraction, high - low, low)


@kernel
def _flipped(images: jax.Array, fractions: jax.Array, *, axis: int) -> jax.Array:
    # TensorFlow flips a lone image for a low draw, and an image of a batch for a high one.
    is_flipped = fractions < 0.5 if images.ndim == 3 else fractions[:, None, None, None] > 0.5
    return jnp.where(is_flipped, jnp.flip(images, axis), images)
