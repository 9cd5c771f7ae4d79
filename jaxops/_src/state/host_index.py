"""`KeyIndex` for the tables that hold strings: a dictionary."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from jaxops._src.base import dtypes, pytrees, sizes
from jaxops._src.state import versions
from jaxops._src.state.key_index import Addition


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class HostIndex:
    """`free[count:]` has the unused rows."""

    rows: versions.Rows
    free: versions.Array
    count: np.int64
    dtype: np.dtype

    @staticmethod
    def empty(dtype: np.dtype, *, capacity: int) -> HostIndex:
        free = versions.Array(np.arange(capacity))
        return HostIndex(versions.Rows({}), free, np.int64(0), dtype)

    def rows_of(self, keys: np.ndarray) -> np.ndarray:
        return np.array(self.rows.of(keys.tolist()), np.int64)

    def with_keys(self, keys: np.ndarray, wanted: np.ndarray, allowed: Any) -> Addition:
        new = list(dict.fromkeys(keys[wanted & (self.rows_of(keys) < 0)].tolist()))
        rank_of = {key: rank for rank, key in enumerate(new)}
        ranks = np.array([rank_of.get(key, -1) for key in keys.tolist()], np.int64)
        needed = self.count + len(new)
        index, succeeds = self, allowed & (needed <= self.free.shape[0])
        if succeeds and new:
            rows = self.rows.with_items(new, self.free[self.count : needed].tolist())
            index = dataclasses.replace(self, rows=rows, count=needed)
        return Addition(index, np.where(wanted, index.rows_of(keys), -1), ranks, needed, succeeds)

    def without_keys(self, keys: np.ndarray, wanted: np.ndarray) -> HostIndex:
        held = list(dict.fromkeys(keys[wanted & (self.rows_of(keys) >= 0)].tolist()))
        count = self.count - len(held)
        free = self.free.with_items(np.arange(count, self.count), self.rows.of(held))
        return HostIndex(self.rows.with_items(held, [-1] * len(held)), free, count, self.dtype)

    def listed(self, *, size: int) -> tuple[np.ndarray, np.ndarray]:
        """The keys in the order of their rows, and those rows, padded to `size`."""
        entries = self.rows.as_dict()
        keys, rows = np.array(list(entries), self.dtype), np.fromiter(entries.values(), np.int64)
        order = rows.argsort()
        keys = sizes.resized(keys[order], size, blank(self.dtype))
        return keys, sizes.resized(rows[order], size, -1)

    def __getstate__(self) -> dict[str, Any]:
        return {"rows": self.rows.as_dict(), "free": np.asarray(self.free), "dtype": self.dtype}

    def __setstate__(self, state: dict[str, Any]) -> None:
        rows, free = versions.Rows(state["rows"]), versions.Array.of(state["free"])
        count = np.int64(len(state["rows"]))
        pytrees.filled(self, rows=rows, free=free, count=count, dtype=state["dtype"])


def blank(dtype: np.dtype) -> Any:
    return b"" if dtype == dtypes.STRING else 0
