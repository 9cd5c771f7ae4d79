"""Shapes that are known in part: -1 stands for any size, and `None` for any rank."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np

from jaxops._src.base import static

PartialShape: TypeAlias = tuple[int, ...] | None


def parsed(shape: Any, name: str) -> PartialShape:
    """Users may also write `None` for any size, and a bare -1 for any rank."""
    static.require_concrete(shape, name)
    if shape is None or (np.ndim(shape) == 0 and shape == -1):
        return None
    if np.ndim(shape) != 1:
        raise ValueError(f"{name} must list sizes, or be None or -1 for any rank; got {shape!r}")
    return static.integers([-1 if size is None else size for size in shape], name, -1)


def is_full(shape: PartialShape) -> bool:
    return shape is not None and -1 not in shape


def agree(a: PartialShape, b: PartialShape) -> bool:
    if a is None or b is None:
        return True
    return len(a) == len(b) and all(m == n or -1 in (m, n) for m, n in zip(a, b, strict=True))


def merged(expected: PartialShape, found: PartialShape, name: str) -> Any:
    """All that two descriptions of one shape say."""
    if expected is None or found is None:
        return found if expected is None else expected
    if not agree(expected, found):
        raise ValueError(f"{name} must have shape {described(expected)}, got {described(found)}")
    return tuple(map(max, expected, found))


def of_any_length(shape: PartialShape) -> PartialShape:
    return (-1, *shape[1:]) if shape else shape


def described(shape: PartialShape) -> str:
    return "[...]" if shape is None else str(list(shape)).replace("-1", "?")
