"""Copies a data set or an element, so that the caller's later writes do not reach it."""

from __future__ import annotations

import collections
import copy
import functools
import mmap
from typing import Any

import jax
import numpy as np


def copied(value: Any, *, except_on_disk: bool = False) -> Any:
    """`value` with NumPy arrays of its own. `jax.tree.map` alone would sort the keys of dicts."""
    part = functools.partial(copied, except_on_disk=except_on_disk)
    if _is_buffer(value):
        return value if except_on_disk and _is_on_disk(value) else value.copy()
    if isinstance(value, dict):
        result = copy.copy(value)
        result.update({key: part(item) for key, item in value.items()})
        return result
    if type(value) in (list, tuple, collections.deque):
        return type(value)(map(part, value))
    if not any(map(_is_buffer, jax.tree.leaves(value))):
        return value
    return jax.tree.map(part, value, is_leaf=lambda node: node is not value)


def _is_buffer(value: Any) -> bool:
    return isinstance(value, np.ndarray | np.void | bytearray)


def _is_on_disk(array: Any) -> bool:
    while isinstance(array, np.ndarray | memoryview):
        array = array.obj if isinstance(array, memoryview) else array.base
    return isinstance(array, mmap.mmap)
