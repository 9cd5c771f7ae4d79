"""Immutable dictionaries and arrays on the host, in which a change costs only what it changes.

All versions share one store, which holds the contents of the one that was used last. Each of the
others knows a neighbour, and the edit that leads from there to itself. So a program that always
goes on from its latest version copies nothing, and one that goes back pays for the steps between.
"""

from __future__ import annotations

import abc
import threading
from typing import Any, Self

import numpy as np


class _Version(abc.ABC):
    def __init__(self, store: Any) -> None:
        self._store, self._lock = store, threading.Lock()
        self._way: tuple[Self, Any, Any] | None = None

    def with_items(self, places: Any, values: Any) -> Self:
        with self._lock:
            self._take_store()
            newer = object.__new__(type(self))
            vars(newer).update(vars(self))
            self._way = newer, places, self._exchange(places, values)
        return newer

    def _take_store(self) -> None:
        path, version = [], self
        while version._way is not None:
            path.append((version, *version._way))
            version = version._way[0]
        for version, neighbour, places, values in reversed(path):
            neighbour._way, version._way = (version, places, self._exchange(places, values)), None

    @abc.abstractmethod
    def _exchange(self, places: Any, values: Any) -> Any:
        """Writes `values` into the store, and returns those that were there."""


class Rows(_Version):
    """A dictionary from keys to row numbers, in which -1 stands for a key that it lacks."""

    def of(self, keys: list[Any]) -> list[int]:
        with self._lock:
            self._take_store()
            return [self._store.get(key, -1) for key in keys]

    def as_dict(self) -> dict[Any, int]:
        with self._lock:
            self._take_store()
            return self._store.copy()

    def _exchange(self, places: list[Any], values: list[int]) -> list[int]:
        old = [self._store.pop(key, -1) for key in places]
        self._store.update((key, row) for key, row in zip(places, values, strict=True) if row >= 0)
        return old


class Array(_Version):
    """An array. It is pickled as NumPy's."""

    @classmethod
    def of(cls, array: Any) -> Self:
        return array if isinstance(array, cls) else cls(np.array(array))

    @property
    def shape(self) -> tuple[int, ...]:
        return self._store.shape

    @property
    def dtype(self) -> np.dtype:
        return self._store.dtype

    def __getitem__(self, index: Any) -> np.ndarray:
        with self._lock:
            self._take_store()
            return np.array(self._store[index], self.dtype)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[...], dtype)

    def __reduce__(self) -> Any:
        return np.asarray, (self[...],)

    def _exchange(self, places: np.ndarray, values: np.ndarray) -> np.ndarray:
        old = self._store[places]
        self._store[places] = values
        return old
