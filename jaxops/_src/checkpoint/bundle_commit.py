"""Replaces a bundle so that its prefix holds a whole checkpoint at every moment.

Only one file can be renamed or uploaded in one step, so the switch must be that of the index. A
shard's name contains the number of shards, which the index states: new shards can stand beside the
old ones as long as their number differs. Where it does not, the new checkpoint first goes in under
a larger number, which frees the proper names for a second switch.
"""

from __future__ import annotations

import abc
import contextlib
import itertools
import os
import re
import shutil
import tempfile
import uuid
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, BinaryIO, Self

from jaxops._src.base import files
from jaxops._src.base.disk import new_file, status_of
from jaxops._src.base.turns import turn_at
from jaxops._src.checkpoint import schema
from jaxops._src.checkpoint.bundle import index_path, shard_path
from jaxops._src.checkpoint.sorted_table import table_of


def replacing(prefix: str) -> Replacement:
    """A context in which the shards of a new checkpoint are gathered, and then committed."""
    return _InStore(prefix) if files.is_url(prefix) else _OnDisk(prefix)


class Replacement(contextlib.ExitStack, abc.ABC):
    def __init__(self, prefix: str) -> None:
        super().__init__()
        self._prefix = prefix
        self._folder = files.split(prefix)[0]
        self._shards: list[str] = []

    def __enter__(self) -> Self:
        files.make_folder_of(self._prefix)
        with contextlib.ExitStack() as stack:
            stack.enter_context(turn_at(f"{index_path(self._prefix)}.lock"))
            self._begin(stack)
            self.push(stack.pop_all())
        return self

    @abc.abstractmethod
    def new_shard(self) -> contextlib.AbstractContextManager[BinaryIO]: ...

    @abc.abstractmethod
    def adopt_shard(self, path: str) -> int:
        """Returns the shard's new number. The file itself stays where it is."""

    def commit(self, entries: Mapping[bytes, Any]) -> None:
        values = {key: entry.SerializeToString() for key, entry in entries.items()}
        count = len(self._shards)
        free_count = next(filter(self._has_free_names, itertools.count(count)))
        for stated in dict.fromkeys([free_count, count]):
            header = schema.messages().BundleHeader(num_shards=stated, version=schema.VERSION)
            index = table_of({b"": header.SerializeToString()} | values)
            self._switch(index, self._shard_paths(stated), is_last=stated == count)
        self._remove_leftovers(count)

    @abc.abstractmethod
    def _begin(self, stack: contextlib.ExitStack) -> None: ...

    @abc.abstractmethod
    def _switch(self, index: bytes, shard_paths: Sequence[str], is_last: bool) -> None:
        """Puts the shards in place, and then the index."""

    def _shard_paths(self, count: int) -> list[str]:
        return [shard_path(self._prefix, number, count) for number in range(len(self._shards))]

    def _has_free_names(self, count: int) -> bool:
        return not any(map(files.exists, self._shard_paths(count)))

    def _remove_leftovers(self, count: int) -> None:
        """The shards of earlier checkpoints at this prefix, and the drafts of killed saves."""
        ending = rf"data-\d{{5}}-of-(?!{count:05})\d{{5}}|[0-9a-f]{{32}}\.partial"
        with contextlib.suppress(OSError):
            _remove(self._files(ending))

    def _files(self, ending: str) -> list[str]:
        pattern = re.compile(rf"{re.escape(os.path.basename(self._prefix))}\.({ending})")
        names = filter(pattern.fullmatch, files.names_in(self._folder))
        return [files.join(self._folder, name) for name in names]


class _OnDisk(Replacement):
    """Drafts are written beside the checkpoint, and renamed."""

    @contextlib.contextmanager
    def new_shard(self) -> Iterator[BinaryIO]:
        self._shards.append(self._draft())
        with new_file(self._shards[-1], like=self._old_shard) as file:
            yield file

    def adopt_shard(self, path: str) -> int:
        self._shards.append(self._copy(path) if files.is_url(path) else self._duplicate(path))
        return len(self._shards) - 1

    def _begin(self, stack: contextlib.ExitStack) -> None:
        self._drafts: list[str] = []
        stack.callback(_remove, self._drafts)
        self._old_index = status_of(index_path(self._prefix))
        shards = self._files(r"data-00000-of-\d{5}")
        self._old_shard = status_of(shards[0]) if shards else self._old_index

    def _switch(self, index: bytes, shard_paths: Sequence[str], is_last: bool) -> None:
        shards = self._shards if is_last else list(map(self._duplicate, self._shards))
        like = self._old_index or (status_of(shards[0]) if shards else None)
        with new_file(draft := self._draft(), like) as file:
            file.write(index)
        for shard, path in zip(shards, shard_paths, strict=True):
            os.replace(shard, path)
        self._sync_folder()
        os.replace(draft, index_path(self._prefix))
        self._sync_folder()

    def _draft(self) -> str:
        self._drafts.append(f"{self._prefix}.{uuid.uuid4().hex}.partial")
        return self._drafts[-1]

    def _duplicate(self, path: str) -> str:
        status = os.stat(path)
        # A link shares the file's mode. It fails across devices, and on those that have none.
        if (self._old_shard or status).st_mode == status.st_mode:
            with contextlib.suppress(OSError):
                os.link(os.path.realpath(path), draft := self._draft())
                return draft
        return self._copy(path, status)

    def _copy(self, path: str, status: os.stat_result | None = None) -> str:
        with (
            files.opened(path, ahead=files.size_of(path)) as source,
            new_file(draft := self._draft(), like=self._old_shard or status) as file,
        ):
            shutil.copyfileobj(source, file)
        return draft

    def _sync_folder(self) -> None:
        """Keeps the renamings in order through a loss of power, on the systems that can."""
        with contextlib.suppress(OSError):
            folder = os.open(self._folder, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)


class _InStore(Replacement):
    """Shards are gathered on the local disk and uploaded once. The second switch copies them."""

    @contextlib.contextmanager
    def new_shard(self) -> Iterator[BinaryIO]:
        self._shards.append(os.path.join(self._scratch, str(len(self._shards))))
        with open(self._shards[-1], "wb") as file:
            yield file

    def adopt_shard(self, path: str) -> int:
        self._shards.append(path)
        return len(self._shards) - 1

    def _begin(self, stack: contextlib.ExitStack) -> None:
        self._scratch = stack.enter_context(tempfile.TemporaryDirectory())
        self._uploaded: Sequence[str] = ()

    def _switch(self, index: bytes, shard_paths: Sequence[str], is_last: bool) -> None:
        for number, (shard, path) in enumerate(zip(self._shards, shard_paths, strict=True)):
            try:
                files.copy_to_url(self._uploaded[number] if self._uploaded else shard, path)
            except FileNotFoundError:
                # Another host that saves the same may have taken the first copy for a leftover.
                if files.is_url(shard) or not self._uploaded:
                    raise
                files.copy_to_url(shard, path)
        files.write_whole(index_path(self._prefix), index)
        self._uploaded = () if is_last else shard_paths


def _remove(paths: Sequence[str]) -> None:
    for path in paths:
        with contextlib.suppress(OSError):
            files.remove(path)
