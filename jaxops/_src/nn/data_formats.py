"""Translates between orders of axes such as `NHWC`, and moves blocks of pixels into channels."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxops._src.base import convert, dtypes, indexing, static
from jaxops._src.base.checks import require
from jaxops._src.base.convert import Tensor, TensorLike
from jaxops._src.base.declaration import kernel, op

_VECTOR = 4
"""The size of the last axis in `NCHW_VECT_C`, which holds neighbouring channels."""


@op("DataFormatDimMap")
def data_format_dim_map(
    x: TensorLike, *, src_format: str = "NHWC", dst_format: str = "NCHW"
) -> jax.Array:
    """Where each axis `x` of `src_format` lies in `dst_format`.

    A negative axis counts from the end. As in TensorFlow, one past the end starts over.

    >>> ops.nn.data_format_dim_map([0, 1, -1])
    Array([0, 2, 1], dtype=int32)
    """
    source, target = _formats(src_format, dst_format)
    axes = convert.tensor(x, "x", dtypes.INDEX)
    message = f"axis {{}} is out of range for rank {len(source)}"
    require(lambda axis: axis >= -len(source), message, axes)
    return _mapped(axes, places=tuple(map(target.index, source)))


@op("DataFormatVecPermute")
def data_format_vec_permute(
    x: TensorLike, *, src_format: str = "NHWC", dst_format: str = "NCHW"
) -> jax.Array:
    """Reorders a number, or a pair of them, for each axis of `src_format` to `dst_format`.

    `x` may also leave out the batch and the channels, and so cover only `H`, `W` and any `D`.

    >>> ops.nn.data_format_vec_permute([8, 224, 224, 3])
    Array([  8,   3, 224, 224], dtype=int32)
    """
    source, target = _formats(src_format, dst_format)
    rank, array = len(source), convert.tensor(x, "x", dtypes.INDEX)
    if array.shape not in [(n, *pair) for n in (rank, rank - 2) for pair in ((), (2,))]:
        raise ValueError(
            f"x must hold {rank} or {rank - 2} numbers or pairs of them, got shape {array.shape}"
        )
    if len(array) < rank:
        spatial = "DHW"[-len(array) :]
        if not set(spatial) <= set(source):
            raise ValueError(f"{len(array)} entries need a format with {spatial}, got {source}")
        source, target = ("".join(filter(spatial.__contains__, f)) for f in (source, target))
    return _permuted(array, order=tuple(map(source.index, target)))


@op("SpaceToDepth", strings=("input",))
def space_to_depth(input: TensorLike, block_size: int, *, data_format: str = "NHWC") -> jax.Array:
    """Makes one pixel of each square block, with the channels of its pixels in row-major order.

    `data_format` is `NHWC`, `NCHW` or `NCHW_VECT_C`, whose fifth axis holds 4 channels.

    >>> ops.nn.space_to_depth([[[[1], [2]], [[3], [4]]]], 2)
    Array([[[[1, 2, 3, 4]]]], dtype=int32)
    """
    x, block, data_format = _images(input, block_size, data_format)
    sizes = x.shape[1:3] if data_format == "NHWC" else x.shape[2:4]
    if sizes[0] % block or sizes[1] % block:
        raise ValueError(f"block_size {block} does not divide the height and width {sizes}")
    return _moved(x, block=block, data_format=data_format, to_depth=True)


@op("DepthToSpace", strings=("input",))
def depth_to_space(input: TensorLike, block_size: int, *, data_format: str = "NHWC") -> jax.Array:
    """Undoes `space_to_depth`: spreads the channels of each pixel over a square block.

    >>> ops.nn.depth_to_space([[[[1, 2, 3, 4]]]], 2).tolist()
    [[[[1], [2]], [[3], [4]]]]
    """
    x, block, data_format = _images(input, block_size, data_format)
    depth = x.shape[3 if data_format == "NHWC" else 1]
    if depth % block**2:
        raise ValueError(f"the {block**2} pixels of a block do not divide the depth {depth}")
    return _moved(x, block=block, data_format=data_format, to_depth=False)


def _formats(src_format: Any, dst_format: Any) -> tuple[str, str]:
    source, target = (f.decode() if isinstance(f, bytes) else f for f in (src_format, dst_format))
    if not (isinstance(source, str) and len(source) == len(set(source)) in (4, 5)):
        raise ValueError(f"src_format must be 4 or 5 different letters, got {source!r}")
    if not isinstance(target, str) or sorted(source) != sorted(target):
        raise ValueError(f"dst_format must be a permutation of {source}, got {target!r}")
    return source, target


def _images(input: Any, block_size: Any, data_format: Any) -> tuple[Tensor, int, str]:
    data_format = static.choice(data_format, "data_format", ("NHWC", "NCHW", "NCHW_VECT_C"))
    is_vectorized = data_format == "NCHW_VECT_C"
    x = convert.tensor(input, "input", rank=4 + is_vectorized)
    if is_vectorized:
        convert.require_shape(x, "input", [None] * 4 + [_VECTOR])
    return x, static.integer(block_size, "block_size", 2), data_format


@kernel
def _mapped(axes: jax.Array, *, places: tuple[int, ...]) -> jax.Array:
    index = jnp.where(axes >= -len(places), axes % len(places), -1)
    return indexing.read(jnp.array(places, axes.dtype), index)


@kernel
def _permuted(x: jax.Array, *, order: tuple[int, ...]) -> jax.Array:
    return x[np.array(order)]


@kernel
def _moved(x: jax.Array, *, block: int, data_format: str, to_depth: bool) -> jax.Array:
    if data_format != "NHWC":
        x = jnp.moveaxis(x, 1, 3)
    batch, height, width = x.shape[:3]
    depth = x.shape[3] * (_VECTOR if x.ndim == 5 else 1)
    if to_depth:
        height, width = height // block, width // block
        blocks = x.reshape(batch, height, block, width, block * depth)
        depth *= block**2
    else:
        blocks = x.reshape(batch, height, width, block, depth // block)
        height, width, depth = height * block, width * block, depth // block**2
    channels = (depth // _VECTOR, _VECTOR) if x.ndim == 5 else (depth,)
    moved = blocks.swapaxes(2, 3).reshape(batch, height, width, *channels)
    return moved if data_format == "NHWC" else jnp.moveaxis(moved, 3, 1)
