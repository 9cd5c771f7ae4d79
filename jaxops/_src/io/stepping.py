"""Keeps the steps of an iterator out of traces."""

from __future__ import annotations

from collections.abc import Callable
from typing import Generic, Self, TypeVar

from jaxops._src.base import host

Item = TypeVar("Item")


def require_untraced_step(name: str) -> None:
    """What a `__next__` calls first. `@op` would cost each record more, and rename its errors."""
    try:
        host.require_no_trace()
    except TypeError as error:
        raise TypeError(f"next({name}): {error}") from None


class Steps(Generic[Item]):
    """An iterator that calls `step` for each item. An error would end a generator, but not this."""

    def __init__(self, name: str, step: Callable[[], Item]) -> None:
        self._name, self._step = name, step

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Item:
        require_untraced_step(self._name)
        return self._step()
