"""Mirrors and turns an image, or a batch of images."""

from __future__ import annotations

import functools

import jax
import jax.numpy as jnp
from jax import lax

from jaxops._src.base import convert, dtypes
from jaxops._src.base.convert import TensorLike
from jaxops._src.base.declaration import kernel, op
from jaxops._src.base.tracing import TracedArgumentError, is_traced
from jaxops._src.image.resampling import image_or_batch


@op()
def flip_left_right(image: TensorLike) -> jax.Array:
    """Reverses the columns of an image of rank 3, or of each image in a batch of rank 4.

    >>> ops.image.flip_left_right([[[1], [2]], [[3], [4]]])[..., 0]
    Array([[2, 1],
           [4, 3]], dtype=int32)
    """
    return jnp.flip(image_or_batch(image), -2)


@op()
def flip_up_down(image: TensorLike) -> jax.Array:
    """Reverses the rows of an image of rank 3, or of each image in a batch of rank 4.

    >>> ops.image.flip_up_down([[[1], [2]], [[3], [4]]])[..., 0]
    Array([[3, 4],
           [1, 2]], dtype=int32)
    """
    return jnp.flip(image_or_batch(image), -3)


@op()
def rot90(image: TensorLike, k: TensorLike = 1) -> jax.Array:
    """Turns an image, or each image in a batch, by `k` quarter turns anticlockwise.

    An odd `k` swaps the height and the width, so `k` may be traced only for square images.

    >>> jax.jit(ops.image.rot90)(np.uint8([[[1], [2]], [[3], [4]]]), -1)[..., 0]
    Array([[3, 1],
           [4, 2]], dtype=uint8)
    """
    x, k = image_or_batch(image), convert.tensor(k, "k", dtypes.INTEGER, rank=0)
    if not is_traced(k):
        return _turned(x, int(k) % 4)
    if x.shape[-3] != x.shape[-2]:
        raise TracedArgumentError(
            f"k must be static unless the image is square, got a traced k and shape {x.shape}"
        )
    return _turned_by_any(x, k)


def _turned(images: convert.Tensor, k: int) -> jax.Array:
    return jnp.rot90(images, k, axes=(-3, -2))


@kernel
def _turned_by_any(images: jax.Array, k: jax.Array) -> jax.Array:
    return lax.switch(k % 4, [functools.partial(_turned, k=turns) for turns in range(4)], images)
