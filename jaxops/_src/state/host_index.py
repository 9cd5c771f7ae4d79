"""`KeyIndex` for the tables that hold strings: a dictionary, which each change copies."""

import dataclasses
from typing import Any

import numpy as np

from jaxops._src.base import dtypes, sizes
from jaxops._src.state.key_index import Addition


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class HostIndex:
    rows: dict[Any, int]
    free: np.ndarray
    dtype: np.dtype

    @staticmethod
    def empty(dtype: np.dtype, *, capacity: int) -> "HostIndex":
        return HostIndex({}, np.arange(capacity), dtype)

    @property
    def count(self) -> np.ndarray:
        return np.array(len(self.rows), np.int64)

    def rows_of(self, keys: np.ndarray) -> np.ndarray:
        return _looked_up(self.rows, keys)

    def with_keys(self, keys: np.ndarray, wanted: np.ndarray, allowed: Any) -> Addition:
        new = dict.fromkeys(keys[wanted & (self.rows_of(keys) < 0)].tolist())
        ranks = _looked_up({key: rank for rank, key in enumerate(new)}, keys)
        needed = self.count + len(new)
        index, succeeds = self, allowed & (needed <= len(self.free))
        if succeeds and new:
            rows = dict(zip(new, self.free[self.count : needed].tolist(), strict=True))
            index = dataclasses.replace(self, rows=self.rows | rows)
        return Addition(index, np.where(wanted, index.rows_of(keys), -1), ranks, needed, succeeds)

    def without_keys(self, keys: np.ndarray, wanted: np.ndarray) -> "HostIndex":
        rows, free = self.rows.copy(), self.free.copy()
        freed = [rows.pop(key) for key in keys[wanted].tolist() if key in rows]
        free[len(rows) : len(self.rows)] = freed
        return HostIndex(rows, free, self.dtype)

    def listed(self, *, size: int) -> tuple[np.ndarray, np.ndarray]:
        keys = np.array(list(self.rows), self.dtype)
        rows = np.array(list(self.rows.values()), np.int64)
        return sizes.resized(keys, size, blank(self.dtype)), sizes.resized(rows, size, -1)


def blank(dtype: np.dtype) -> Any:
    return b"" if dtype == dtypes.STRING else 0


def _looked_up(numbers: dict[Any, int], keys: np.ndarray) -> np.ndarray:
    return np.array([numbers.get(key, -1) for key in keys.tolist()], np.int64)
