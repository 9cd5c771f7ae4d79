"""A file fixes its batch size, also in its constants. So a batch of examples is a `vmap`."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax

from jaxops._src.lite.tensor_info import TensorInfo

Shape = tuple[int, ...]


def batch_size(shapes: Sequence[Shape], infos: Sequence[TensorInfo]) -> int | None:
    """How many examples the inputs hold, or `None` if they are what the file takes at once."""
    pairs = list(zip(shapes, infos, strict=True))
    if all(_fits(shape, info) for shape, info in pairs):
        return None
    sizes = {shape[0] for shape, info in pairs if shape and _has_batch(info)}
    examples = [
        ((1, *shape[1:]) if shape and _has_batch(info) else shape, info) for shape, info in pairs
    ]
    if len(sizes) == 1 and all(_fits(shape, info) for shape, info in examples):
        return sizes.pop()
    expected = [
        tuple(None if axis in _open(info) else n for axis, n in enumerate(info.shape))
        for info in infos
    ]
    raise ValueError(f"expected inputs of shape {bare_if_one(expected)}, got {bare_if_one(shapes)}")


def state_shapes(info: TensorInfo, size: int | None) -> list[Shape]:
    """Those that a variable may have: its own, which all examples then share, or one for each."""
    if size is None:
        return [info.shape]
    return [info.shape, (size, *(info.shape[1:] if info.shape[:1] == (1,) else info.shape))]


def for_each_example(
    function: Callable[..., Any],
    inputs: Sequence[jax.Array],
    infos: Sequence[TensorInfo],
    state: Mapping[str, jax.Array],
    variables: Mapping[str, TensorInfo],
) -> Any:
    """`function(inputs, state)`. A result's leading axis of 1 becomes the batch's."""
    if (size := batch_size([x.shape for x in inputs], infos)) is None:
        return function(inputs, state)
    axes = [0 if _has_batch(info) else None for info in infos]
    state_axes = {
        name: None if x.shape == variables[name].shape else 0 for name, x in state.items()
    }
    results = jax.vmap(function, (axes, state_axes))(
        [x if axis is None else x[:, None] for x, axis in zip(inputs, axes, strict=True)],
        {
            name: x if state_axes[name] is None else x.reshape(size, *variables[name].shape)
            for name, x in state.items()
        },
    )
    return jax.tree.map(lambda x: x[:, 0] if x.shape[1:2] == (1,) else x, results)


def bare_if_one(results: Sequence[Any]) -> Any:
    return results[0] if len(results) == 1 else tuple(results)


def has_open_sizes(info: TensorInfo) -> bool:
    """Whether an input's shape in the file is only a placeholder."""
    return bool(_open(info))


def _has_batch(info: TensorInfo) -> bool:
    """A vector of any length is a signal, and no batch."""
    return info.shape[:1] == (1,) and not (len(info.shape) == 1 and info.open_axes)


def _open(info: TensorInfo) -> list[int]:
    return [axis for axis in info.open_axes if axis or not _has_batch(info)]


def _fits(shape: Shape, info: TensorInfo) -> bool:
    sizes = enumerate(zip(shape, info.shape, strict=False))
    return len(shape) == len(info.shape) and all(
        a == b or axis in _open(info) for axis, (a, b) in sizes
    )
