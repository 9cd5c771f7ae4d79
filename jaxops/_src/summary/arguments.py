"""Checks what is logged. Concrete data stays in NumPy, and so keeps its 64-bit types."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._src.base import convert, dtypes, host
from jaxops._src.base.convert import Tensor
from jaxops._src.base.sizes import Padded
from jaxops._src.base.tracing import is_traced
from jaxops._src.base.wide import Wide
from jaxops._src.sparse.sharding import ShardedSparseTensor
from jaxops._src.sparse.tensor import SparseTensor

LOGGABLE = dtypes.kind("a real numeric type or bool", dtypes.REAL, dtypes.BOOL)
Sparse = SparseTensor | ShardedSparseTensor
_COMPOUND = Sparse | Padded | Wide


def checked_tag(tag: Any) -> str:
    # The round trip refuses what is no UTF-8 here, and not later on the writing thread.
    return (tag.encode() if type(tag) is str else host.string(tag, "tag")).decode()


def logged_array(value: Any, name: str, kind: dtypes.Kind = LOGGABLE) -> Tensor:
    if isinstance(value, Sparse | Padded):
        remedy = "its real rows, value[:count]" if isinstance(value, Padded) else "its to_dense()"
        raise TypeError(f"{name} is a {type(value).__name__}; log {remedy}, or its histogram")
    if is_traced(*jax.tree.leaves(value)):
        return lax.stop_gradient(convert.tensor(value, name, kind))
    return value if _is_ready(value, kind) else host.array(value, name, kind)


def logged_numbers(value: Any, tag: str) -> Tensor:
    """An array whose values will be rounded to floats, as those of traced wide ids are here."""
    if _is_ready(value):
        return value
    if isinstance(value, Wide) and is_traced(value.high, value.low):
        # Both halves are read as signed, or those of a small negative number would cancel.
        high, low = value.high.view(np.int32), value.low.view(np.int32)
        return (high.astype(float) + (low < 0).astype(float)) * 2.0**32 + low.astype(float)
    return logged_array(value, f"the value of {tag!r}")


def stacked(scalars: list[Tensor]) -> Any:
    """One array, because each operand of a callback has a cost."""
    with np.errstate(over="ignore"):
        if not is_traced(*scalars):
            return np.array([np.asarray(scalar).item() for scalar in scalars], np.float32)
        return jnp.stack([scalar.reshape(()).astype(np.float32) for scalar in scalars])


def tagged_leaves(
    tag: Any, tree: Any, is_leaf: Callable[[Any], bool]
) -> tuple[list[str], list[Any]]:
    """The leaves of a pytree, each with `tag` extended by its path."""
    if tree is None:
        raise TypeError("value must be an array or a pytree of arrays, got None")
    leaves, structure = jax.tree.flatten(tree, is_leaf)
    prefix = checked_tag(tag)
    if not (tags := _known_tags(prefix, structure)):
        tags[:] = _tags(prefix, tree, is_leaf)
    return tags, leaves


def _tags(prefix: str, tree: Any, is_leaf: Callable[[Any], bool]) -> list[str]:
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


def is_compound(node: Any) -> bool:
    """Whether `node` is a pytree that stands for one array."""
    return isinstance(node, _COMPOUND)


def is_one_distribution(node: Any) -> bool:
    return is_compound(node) or _is_list_of_numbers(node)


def _is_list_of_numbers(node: Any) -> bool:
    if type(node) not in (list, tuple):
        return False
    return all(
        isinstance(item, int | float | np.number) or _is_list_of_numbers(item) for item in node
    )
