"""Replaces a bundle so that its prefix holds a whole checkpoint at every moment.

Renaming is atomic for one file only, so the switch must be that of the index. A shard's name
contains the number of shards, which the index states: new shards can stand beside the old ones
as long as their number differs. Where it does not, the new checkpoint first goes in under a
larger number, which frees the proper names for a second switch.
"""

import contextlib
import itertools
import os
import re
import shutil
import uuid
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, BinaryIO

from jaxops._src.checkpoint import schema
from jaxops._src.checkpoint.bundle import index_path, shard_path
from jaxops._src.checkpoint.sorted_table import table_of


class Replacement:
    """A context in which the shards of a new checkpoint are gathered, and then committed."""

    def __init__(self, prefix: str) -> None:
        self._prefix = prefix
        self._folder = os.path.dirname(prefix) or os.curdir
        self._shards: list[str] = []
        self._drafts: list[str] = []

    def __enter__(self) -> "Replacement":
        os.makedirs(self._folder, exist_ok=True)
        return self

    def __exit__(self, *_: object) -> None:
        _remove(self._drafts)

    @contextlib.contextmanager
    def new_shard(self) -> Iterator[BinaryIO]:
        self._shards.append(self._draft())
        with _durable(self._shards[-1]) as file:
            yield file

    def adopt_shard(self, path: str) -> int:
        """Returns the shard's new number. The file itself stays where it is."""
        self._shards.append(self._duplicate(path))
        return len(self._shards) - 1

    def commit(self, entries: Mapping[bytes, Any]) -> None:
        values = {key: entry.SerializeToString() for key, entry in entries.items()}
        count = len(self._shards)
        free_count = next(filter(self._has_free_names, itertools.count(count)))
        if free_count != count:
            self._switch(values, [self._duplicate(shard) for shard in self._shards], free_count)
        self._switch(values, self._shards, count)
        self._remove_leftovers(count)

    def _switch(self, values: dict[bytes, bytes], shards: Sequence[str], count: int) -> None:
        header = schema.messages().BundleHeader(num_shards=count, version=schema.VERSION)
        with _durable(index := self._draft()) as file:
            file.write(table_of({b"": header.SerializeToString()} | values))
        for number, shard in enumerate(shards):
            os.replace(shard, shard_path(self._prefix, number, count))
        self._sync_folder()
        os.replace(index, index_path(self._prefix))
        self._sync_folder()

    def _has_free_names(self, count: int) -> bool:
        paths = (shard_path(self._prefix, number, count) for number in range(len(self._shards)))
        return not any(map(os.path.exists, paths))

    def _draft(self) -> str:
        self._drafts.append(f"{self._prefix}.{uuid.uuid4().hex}.partial")
        return self._drafts[-1]

    def _duplicate(self, path: str) -> str:
        draft = self._draft()
        try:
            os.link(os.path.realpath(path), draft)
        except OSError:  # The file is on another device, or on one without hard links.
            with open(path, "rb") as source, _durable(draft) as file:
                shutil.copyfileobj(source, file)
        return draft

    def _remove_leftovers(self, count: int) -> None:
        """The shards of earlier checkpoints at this prefix, and the drafts of killed saves."""
        ending = rf"\.(data-\d{{5}}-of-(?!{count:05})\d{{5}}|[0-9a-f]{{32}}\.partial)"
        stale = re.compile(re.escape(os.path.basename(self._prefix)) + ending)
        names = filter(stale.fullmatch, os.listdir(self._folder))
        _remove([os.path.join(self._folder, name) for name in names])

    def _sync_folder(self) -> None:
        """Keeps the renamings in order through a loss of power, on the systems that can."""
        with contextlib.suppress(OSError):
            folder = os.open(self._folder, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)


@contextlib.contextmanager
def _durable(path: str) -> Iterator[BinaryIO]:
    with open(path, "xb") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())


def _remove(paths: Sequence[str]) -> None:
    for path in paths:
        with contextlib.suppress(OSError):
            os.remove(path)
