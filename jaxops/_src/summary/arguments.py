"""Checks what is logged. Concrete data stays in NumPy, and so keeps its 64-bit types."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax import lax

from jaxops._src.base import convert, dtypes, host, static
from jaxops._src.base.convert import Tensor
from jaxops._src.base.tracing import is_traced

LOGGABLE = dtypes.kind("a real numeric type or bool", dtypes.REAL, dtypes.BOOL)


def checked_tag(tag: Any) -> str:
    # The round trip refuses what is no UTF-8 here, and not later on the writing thread.
    return (tag.encode() if type(tag) is str else host.string(tag, "tag")).decode()


def checked_step(step: Any) -> Any:
    if is_traced(step):
        return convert.tensor(step, "step", dtypes.INTEGER, rank=0).astype(int)
    return static.integer(step, "step", -(2**63), 2**63 - 1)


def logged_array(value: Any, name: str, kind: dtypes.Kind = LOGGABLE) -> Tensor:
    if is_traced(*jax.tree.leaves(value)):
        return lax.stop_gradient(convert.tensor(value, name, kind))
    return value if _is_ready(value, kind) else host.array(value, name, kind)


def tagged_leaves(
    tag: Any, tree: Any, is_leaf: Callable[[Any], bool] | None = None
) -> tuple[list[str], list[Tensor]]:
    """The leaves of a pytree, each with `tag` extended by its path."""
    if tree is None:
        raise TypeError("value must be an array or a pytree of arrays, got None")
    leaves, structure = jax.tree.flatten(tree, is_leaf)
    prefix = checked_tag(tag)
    if not (tags := _known_tags(prefix, structure)):
        tags[:] = _tags(prefix, tree, is_leaf)
    return tags, [
        leaf if _is_ready(leaf) else logged_array(leaf, f"the value of {name!r}")
        for name, leaf in zip(tags, leaves, strict=True)
    ]


def _tags(prefix: str, tree: Any, is_leaf: Callable[[Any], bool] | None) -> list[str]:
    paths = (path for path, _ in jax.tree.leaves_with_path(tree, is_leaf))
    names = (jax.tree_util.keystr(path, simple=True, separator="/") for path in paths)
    return [checked_tag("/".join(filter(None, (prefix, name)))) for name in names]


@functools.lru_cache(256)
def _known_tags(_prefix: str, _structure: Any) -> list[str]:
    """Starts empty, for the caller to fill. A loop logs the same pytree on every step."""
    return []


def _is_ready(value: Any, kind: dtypes.Kind = LOGGABLE) -> bool:
    return not is_traced(value) and isinstance(value, jax.Array) and value.dtype in kind.dtypes


def numbered_batch(tag: Any, kind: str, array: Tensor, is_single: bool) -> tuple[list[str], Tensor]:
    """A batch and its tags, which are numbered as TensorFlow's. A single item keeps `tag`."""
    name = checked_tag(tag)
    if is_single:
        return [name], array[None]
    return [f"{name}/{kind}/{number}" for number in range(len(array))], array


def is_list_of_numbers(node: Any) -> bool:
    if type(node) not in (list, tuple):
        return False
    return all(
        isinstance(item, int | float | np.number) or is_list_of_numbers(item) for item in node
    )
