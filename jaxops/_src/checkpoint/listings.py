"""Remembers what the latest checkpoints hold, so that their tensors can be restored one by one."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from jaxops._src.base import files
from jaxops._src.checkpoint.sorted_table import SortedTable, Stamp
from jaxops._src.checkpoint.stored_tensor import StoredTensor, joined

Tensors = dict[bytes, StoredTensor]


class _Listing(NamedTuple):
    stamps: list[Stamp]
    tensors: Tensors


def listed(paths: Sequence[str], tensors_of: Callable[[SortedTable], Tensors]) -> Tensors:
    """The tensors of the tables at `paths`, which are parsed again only if one has changed."""
    absolute = tuple(map(files.absolute, paths))
    slot = _slot(absolute, tensors_of)
    listing = slot[0]
    if listing is None or not all(stamp.still_holds() for stamp in listing.stamps):
        tables = [SortedTable(path) for path in absolute]
        tensors = joined(map(tensors_of, tables))
        slot[0] = listing = _Listing([table.stamp() for table in tables], tensors)
    return listing.tensors


@functools.lru_cache(maxsize=8)
def _slot(*_key: object) -> list[_Listing | None]:
    return [None]
