"""Replaces a bundle so that its prefix holds a whole checkpoint at every moment.

Renaming is atomic for one file only, so the switch must be that of the index. A shard's name
contains the number of shards, which the index states: new shards can stand beside the old ones
as long as their number differs. Where it does not, the new checkpoint first goes in under a
larger number, which frees the proper names for a second switch.
"""

from __future__ import annotations

import contextlib
import itertools
import os
import re
import shutil
import uuid
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, BinaryIO

from jaxops._src.base.files import new_file, status_of
from jaxops._src.checkpoint import schema
from jaxops._src.checkpoint.bundle import index_path, shard_path
from jaxops._src.checkpoint.sorted_table import table_of
from jaxops._src.checkpoint.turns import turn_at


class Replacement:
    """A context in which the shards of a new checkpoint are gathered, and then committed."""

    def __init__(self, prefix: str) -> None:
        self._prefix = prefix
        self._folder = os.path.dirname(prefix) or os.curdir
        self._shards: list[str] = []
        self._drafts: list[str] = []

    def __enter__(self) -> Replacement:
        os.makedirs(self._folder, exist_ok=True)
        with contextlib.ExitStack() as stack:
            stack.enter_context(turn_at(f"{index_path(self._prefix)}.lock"))
            stack.callback(_remove, self._drafts)
            self._old_index = status_of(index_path(self._prefix))
            shards = self._files(r"data-00000-of-\d{5}")
            self._old_shard = status_of(shards[0]) if shards else self._old_index
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    @contextlib.contextmanager
    def new_shard(self) -> Iterator[BinaryIO]:
        self._shards.append(self._draft())
        with new_file(self._shards[-1], like=self._old_shard) as file:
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
        like = self._old_index or (status_of(shards[0]) if shards else None)
        with new_file(index := self._draft(), like) as file:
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
        draft, status = self._draft(), os.stat(path)
        wanted = self._old_shard or status
        # A link shares the file's mode. It fails across devices, and on those that have none.
        if wanted.st_mode == status.st_mode:
            with contextlib.suppress(OSError):
                os.link(os.path.realpath(path), draft)
                return draft
        with open(path, "rb") as source, new_file(draft, like=wanted) as file:
            shutil.copyfileobj(source, file)
        return draft

    def _remove_leftovers(self, count: int) -> None:
        """The shards of earlier checkpoints at this prefix, and the drafts of killed saves."""
        _remove(self._files(rf"data-\d{{5}}-of-(?!{count:05})\d{{5}}|[0-9a-f]{{32}}\.partial"))

    def _files(self, ending: str) -> list[str]:
        pattern = re.compile(rf"{re.escape(os.path.basename(self._prefix))}\.({ending})")
        names = filter(pattern.fullmatch, os.listdir(self._folder))
        return [os.path.join(self._folder, name) for name in names]

    def _sync_folder(self) -> None:
        """Keeps the renamings in order through a loss of power, on the systems that can."""
        with contextlib.suppress(OSError):
            folder = os.open(self._folder, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)


def _remove(paths: Sequence[str]) -> None:
    for path in paths:
        with contextlib.suppress(OSError):
            os.remove(path)
