"""A reader as the source of a Grain pipeline. It is loaded on first use, as it needs Grain."""

from __future__ import annotations

import copy
from typing import Any

from jaxops._src.base.extras import import_extra

_grain = import_extra("grain", "grain")


class ReaderDataset(_grain.IterDataset):  # type: ignore[name-defined]
    def __init__(self, reader: Any) -> None:
        super().__init__()
        self._reader = copy.copy(reader)

    def __iter__(self) -> _ReaderIterator:
        return _ReaderIterator(self._reader)


class _ReaderIterator(_grain.DatasetIterator):  # type: ignore[name-defined]
    def __init__(self, reader: Any) -> None:
        super().__init__()
        self._reader = copy.copy(reader)

    def __next__(self) -> bytes:
        return next(self._reader)

    def get_state(self) -> dict[str, str]:
        return {"reader": self._reader.serialize_state().decode()}

    def set_state(self, state: dict[str, str]) -> None:
        self._reader.restore_state(state["reader"])
