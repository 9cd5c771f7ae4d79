"""Ops that move blocks of neighbouring positions into the batch, and back."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._src.array.padding import Widths, widths_of
from jaxops._src.base import convert, static, symbolic
from jaxops._src.base.convert import TensorLike
from jaxops._src.base.declaration import kernel, op


@op("SpaceToBatchND", strings=("input",))
def space_to_batch_nd(
    input: TensorLike, block_shape: Sequence[int], paddings: TensorLike
) -> jax.Array:
    """Pads the axes after the batch with zeros, and makes an example of each place in a block.

    The place in the block changes more slowly along the new batch than the old example does.

    >>> ops.space_to_batch_nd([[1, 2, 3]], [2], [[0, 1]])
    Array([[1, 3],
           [2, 0]], dtype=int32)
    """
    array, block = convert.tensor(input, "input"), static.integers(block_shape, "block_shape", 1)
    convert.require_min_rank(array, "input", 1 + len(block))
    widths = widths_of(paddings, "paddings", len(block))
    padded = tuple(size + sum(pair) for size, pair in zip(array.shape[1:], widths, strict=False))
    if any(size % step for size, step in zip(padded, block, strict=True)):
        raise ValueError(f"the block {block} does not divide the padded sizes {padded}")
    return _space_to_batch(array, block=block, widths=widths)


@op("BatchToSpaceND", strings=("input",))
def batch_to_space_nd(
    input: TensorLike, block_shape: Sequence[int], crops: TensorLike
) -> jax.Array:
    """Undoes `space_to_batch_nd`, with `crops` in place of its paddings.

    >>> ops.batch_to_space_nd([[1, 3], [2, 0]], [2], [[0, 1]]).tolist()
    [[1, 2, 3]]
    """
    array, block = convert.tensor(input, "input"), static.integers(block_shape, "block_shape", 1)
    convert.require_min_rank(array, "input", 1 + len(block))
    widths = widths_of(crops, "crops", len(block))
    if array.shape[0] % math.prod(block):
        raise ValueError(
            f"the places of the block {block} do not divide the batch of {array.shape[0]}"
        )
    whole = tuple(size * step for size, step in zip(array.shape[1:], block, strict=False))
    if any(symbolic.exceeds(sum(pair), size) for size, pair in zip(whole, widths, strict=True)):
        raise ValueError(f"crops {widths} exceed the sizes {whole}")
    return _batch_to_space(array, block=block, widths=widths)


@op("SpaceToBatch", strings=("input",))
def space_to_batch(input: TensorLike, paddings: TensorLike, block_size: int) -> jax.Array:
    """Makes one NHWC image of the pixels at each place of a square block.

    This is `space_to_batch_nd` with a block of `block_size` by `block_size`.

    >>> ops.space_to_batch(np.ones((1, 4, 6, 3), np.float32), [[0, 0], [0, 0]], 2).shape
    (4, 2, 3, 3)
    """
    block = _square(block_size, "space_to_batch_nd(input, block_shape, paddings)")
    return space_to_batch_nd(convert.tensor(input, "input", rank=4), block, paddings)


@op("BatchToSpace", strings=("input",))
def batch_to_space(input: TensorLike, crops: TensorLike, block_size: int) -> jax.Array:
    """Moves groups of NHWC images from the batch into square blocks of pixels.

    This is `batch_to_space_nd` with a block of `block_size` by `block_size`.

    >>> images = np.int32([1, 2, 3, 4]).reshape(4, 1, 1, 1)
    >>> np.asarray(ops.batch_to_space(images, [[0, 0], [0, 0]], 2))[0, :, :, 0].tolist()
    [[1, 2], [3, 4]]
    """
    block = _square(block_size, "batch_to_space_nd(input, block_shape, crops)")
    return batch_to_space_nd(convert.tensor(input, "input", rank=4), block, crops)


def _square(block_size: Any, general_call: str) -> list[int]:
    if np.ndim(block_size):
        raise TypeError(
            f"the last argument is one block_size; for TensorFlow 2's order, call {general_call}"
        )
    return [static.integer(block_size, "block_size", 2)] * 2


@kernel
def _space_to_batch(x: jax.Array, *, block: tuple[int, ...], widths: Widths) -> jax.Array:
    count, rest = len(block), x.shape[len(block) + 1 :]
    x = jnp.pad(x, [(0, 0), *widths, *[(0, 0)] * len(rest)])
    outer = [size // step for size, step in zip(x.shape[1:], block, strict=False)]
    cut = x.reshape(
        x.shape[0], *(n for pair in zip(outer, block, strict=True) for n in pair), *rest
    )
    places_first = jnp.moveaxis(cut, range(2, 2 * count + 1, 2), range(count))
    return places_first.reshape(math.prod(block) * x.shape[0], *outer, *rest)


@kernel
def _batch_to_space(x: jax.Array, *, block: tuple[int, ...], widths: Widths) -> jax.Array:
    count, batch, rest = len(block), x.shape[0] // math.prod(block), x.shape[len(block) + 1 :]
    places_first = x.reshape(*block, batch, *x.shape[1:])
    cut = jnp.moveaxis(places_first, range(count), range(2, 2 * count + 1, 2))
    whole = [size * step for size, step in zip(x.shape[1:], block, strict=False)]
    trimmed = [(-before, -after, 0) for before, after in [(0, 0), *widths, *[(0, 0)] * len(rest)]]
    return lax.pad(cut.reshape(batch, *whole, *rest), x.dtype.type(0), trimmed)
