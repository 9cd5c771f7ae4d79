"""Where a writer's runs are: in a local folder, or in a store that is fed from one."""

from __future__ import annotations

import collections
import functools
import logging
import os
import shutil
import tempfile
import threading
import time
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from jaxops._src.base import files, uploads
from jaxops._src.summary.event_file import EventFile

_MOST_HELD_BYTES = 2**20
_SECONDS_BETWEEN_UPLOADS = 60.0


class Attachment(NamedTuple):
    """Files that go beside a run's events. `announce` gets the run's folder once they are there."""

    contents: Mapping[str, bytes]
    announce: Callable[[str], None]


def log_folder(path: str) -> LogFolder:
    return _InStore(path) if files.is_url(path) else LogFolder(path)


class LogFolder:
    """An event file for each run. The run `""` is the folder itself."""

    def __init__(self, path: str) -> None:
        self.path, self._held_bytes, self._clock = path, 0, 0.0
        self._files: dict[str, EventFile] = {}
        self._begin()

    def add(self, run: str, event: Any) -> None:
        if run not in self._files:
            self._files[run] = EventFile(self._local(run), self._now())
        self._held_bytes += self._files[run].add(event)
        if self._held_bytes > _MOST_HELD_BYTES:
            self.write()

    def attach(self, run: str, attachment: Attachment) -> None:
        self._write_beside(run, attachment.contents)
        attachment.announce(self._local(run))

    def write(self) -> None:
        self._held_bytes = 0
        for file in self._files.values():
            file.write()

    def send(self) -> None:
        """Makes what is written visible at `path`. It may be called again after a failure."""

    def close(self) -> None:
        try:
            self.write()
        finally:
            self._files[""].close()

    def leave_to_parent(self) -> None:
        for file in self._files.values():
            if file.stream:
                file.stream.raw.close()

    def _begin(self) -> None:
        self._files[""] = EventFile(self.path, self._now(), stays_open=True)

    def _local(self, run: str) -> str:
        return os.path.join(self.path, run)

    def _now(self) -> float:
        """It only goes forward, as it orders the files."""
        self._clock = max(time.time(), self._clock + 1e-5)
        return self._clock

    def _write_beside(self, run: str, contents: Mapping[str, bytes]) -> None:
        for name, data in contents.items():
            files.make_folder_of(path := os.path.join(self._local(run), name))
            files.write_whole(path, data)


class _InStore(LogFolder):
    """A store cannot append, so each upload is a new event file, and no byte is sent twice.

    The files wait in a local folder until they have arrived. One that is sent again has the same
    name and bytes, so an upload that only seemed to fail repeats no event.
    """

    def _begin(self) -> None:
        self._scratch = tempfile.mkdtemp(prefix=uploads.UNSENT)
        self._writing, self._sending = threading.RLock(), threading.Lock()
        self._outbox: collections.deque[Callable[[], None]] = collections.deque()
        self._is_closed = threading.Event()
        try:
            first = EventFile(self._scratch, self._now())
            first.write()
            self._upload("", first.path)
        except BaseException:
            shutil.rmtree(self._scratch)
            raise
        threading.Thread(target=self._send_at_times, name="jaxops uploads", daemon=True).start()

    def add(self, run: str, event: Any) -> None:
        with self._writing:
            super().add(run, event)

    def attach(self, run: str, attachment: Attachment) -> None:
        with self._writing:
            self._write_beside(run, attachment.contents)
            for name in attachment.contents:
                path = os.path.join(self._local(run), name)
                self._outbox.append(functools.partial(self._upload, run, path))
            self._outbox.append(functools.partial(attachment.announce, self._url(run)))

    def write(self) -> None:
        with self._writing:
            super().write()

    def send(self) -> None:
        with self._writing:
            self.write()
            for run, file in self._files.items():
                self._outbox.append(functools.partial(self._upload, run, file.path))
            self._files = {}
        with self._sending, uploads.keeping(self._scratch):
            while self._outbox:
                self._outbox[0]()
                self._outbox.popleft()
            if self._is_closed.is_set():
                shutil.rmtree(self._scratch, ignore_errors=True)

    def close(self) -> None:
        try:
            self.write()
        finally:
            self._is_closed.set()

    def _send_at_times(self) -> None:
        while not self._is_closed.wait(_SECONDS_BETWEEN_UPLOADS):
            try:
                self.send()
            except OSError as error:
                logging.getLogger("jaxops").warning("SummaryWriter will try again: %s", error)

    def _local(self, run: str) -> str:
        return os.path.join(self._scratch, run)

    def _url(self, run: str, *names: str) -> str:
        return files.join(self.path, *filter(None, [run]), *names)

    def _upload(self, run: str, path: str) -> None:
        files.copy_to_url(path, self._url(run, os.path.basename(path)))
        os.remove(path)
