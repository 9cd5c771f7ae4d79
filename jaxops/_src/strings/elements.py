"""Loops over arrays of strings."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from jaxops._src.base import dtypes, host


def collected(items: Iterable[Any], shape: tuple[int, ...], dtype: Any = dtypes.STRING) -> Any:
    return np.fromiter(items, dtype, math.prod(shape)).reshape(shape)


def mapped(function: Callable[[Any], Any], array: np.ndarray, dtype: Any = dtypes.STRING) -> Any:
    return collected(map(function, array.ravel().tolist()), array.shape, dtype)


def text_vector(value: Any, name: str) -> np.ndarray:
    texts = host.text(value, name)
    if texts.ndim != 1:
        raise ValueError(f"{name} must have rank 1, got shape {texts.shape}")
    return texts


def integer_array(value: Any, name: str) -> np.ndarray:
    """An empty list, which NumPy takes for floats, does for integers too."""
    is_blank = isinstance(value, list | tuple) and not value
    return host.array(np.zeros(0, np.int64) if is_blank else value, name, dtypes.INTEGER)


def array_list(values: Any, name: str) -> list[Any]:
    host.require_untraced(values, name)
    if not isinstance(values, list | tuple):
        raise TypeError(f"{name} must be a list of arrays, got {type(values).__name__}")
    return list(values)


def excerpt(text: bytes) -> str:
    """`text` for an error message."""
    return repr(text[:60]) + "..." * (len(text) > 60)
