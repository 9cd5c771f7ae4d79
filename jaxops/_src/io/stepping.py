"""Keeps the steps of an iterator out of traces."""

from collections.abc import Callable
from typing import Generic, Self, TypeVar

from jaxops._src.base.declaration import op

Item = TypeVar("Item")


def step_guard(name: str) -> Callable[[], None]:
    """What a `__next__` calls first. The errors of the step itself then stay as they are."""
    return op(label=f"next({name})", effect=True)(lambda: None)


class Steps(Generic[Item]):
    """An iterator that calls `step` for each item. An error would end a generator, but not this."""

    def __init__(self, name: str, step: Callable[[], Item]) -> None:
        self._guard, self._step = step_guard(name), step

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Item:
        self._guard()
        return self._step()
