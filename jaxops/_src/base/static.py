"""Reads the arguments that decide a result's shape or layout, which cannot be traced."""

from __future__ import annotations

import operator
from collections.abc import Collection
from typing import Any

import numpy as np

from jaxops._src.base import dtypes, symbolic
from jaxops._src.base.tracing import TracedArgumentError, is_traced


def integer(value: Any, name: str, low: int | None = None, high: int | None = None) -> int:
    """`value` as an `int` from `low` to `high`, both included. A symbolic size stays as it is."""
    if type(value) is not int:
        if symbolic.holds(value) and not np.ndim(value):
            return value
        require_concrete(value, name)
        if isinstance(value, bool | np.bool_) or not _is_index(value):
            raise TypeError(f"{name} must be an integer, got {value!r}")
        value = operator.index(value)
    if low is not None and high is not None and not low <= value <= high:
        raise ValueError(f"{name} must be from {low} to {high}, got {value}")
    if low is not None and value < low:
        raise ValueError(f"{name} must be at least {low}, got {value}")
    return value


def integers(values: Any, name: str, low: int | None = None) -> tuple[int, ...]:
    """A sequence of integers as a tuple. A single integer counts as a sequence of one."""
    if type(values) is int:
        return (integer(values, f"each entry of {name}", low),)
    require_concrete(values, name)
    items = values if isinstance(values, list | tuple | range) else np.atleast_1d(values).tolist()
    each = f"each entry of {name}"
    return tuple([integer(item, each, low) for item in items])


def shape(value: Any, name: str) -> tuple[int, ...]:
    """A dense shape. Each size must fit an index; their product need not."""
    sizes = integers(value, name, 0)
    if max(map(symbolic.known, sizes), default=0) > np.iinfo(dtypes.index_dtype()).max:
        raise ValueError(
            f"{name} {sizes} has a size that does not fit {dtypes.index_dtype()}; "
            "64-bit sizes need jax_enable_x64"
        )
    return sizes


def real(value: Any, name: str) -> float:
    if type(value) is not float:
        require_concrete(value, name)
        if np.ndim(value) != 0 or np.asarray(value).dtype not in dtypes.REAL.dtypes:
            raise TypeError(f"{name} must be a real number, got {value!r}")
    return float(value)


def flag(value: Any, name: str) -> bool:
    if type(value) is not bool:
        require_concrete(value, name)
        if np.ndim(value) != 0 or value not in (False, True):
            raise TypeError(f"{name} must be True or False, got {value!r}")
    return bool(value)


def choice(value: Any, name: str, choices: Collection[str]) -> str:
    value = value.decode() if isinstance(value, bytes) else value
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(choices)}, got {value!r}")
    return value


def axis(value: Any, name: str, rank: int) -> int:
    """An axis of a tensor of `rank`, counted from the front."""
    index = integer(value, name)
    if not -rank <= index < rank:
        raise ValueError(f"{name} {index} is out of range for rank {rank}")
    return index % rank


def dtype(value: Any, name: str, kind: dtypes.Kind) -> np.dtype:
    result = None if value is None else np.dtype(value)
    if result is None or result not in kind.dtypes:
        raise TypeError(f"{name} must be {kind.description}, got {result}")
    return result


def require_concrete(value: Any, name: str) -> None:
    if type(value) is not int and is_traced(*symbolic.leaves(value)):
        raise TracedArgumentError(
            f"{name} must be static, got a traced value; close over it or use static_argnames"
        )


def _is_index(value: Any) -> bool:
    return np.ndim(value) == 0 and np.asarray(value).dtype in dtypes.INTEGER.dtypes
