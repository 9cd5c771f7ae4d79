"""An event file that a background thread encodes and writes."""

from __future__ import annotations

import multiprocessing
import os
import queue
import socket
import threading
import time
import uuid
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

from jaxops._src.base import lifetime
from jaxops._src.base.extras import import_extra
from jaxops._src.io.record_format import framed
from jaxops._src.summary.protos import message_type

_QUEUE_LENGTH = 256
_IDLE_SECONDS = 0.25


class PendingEvent(NamedTuple):
    wall_time: float
    step: int
    values: Callable[[], Iterable[Any]]


class EventFile:
    """A new file in `folder`. Once a write has failed, every later call raises."""

    def __init__(self, folder: Path) -> None:
        self._crc32c = import_extra("google_crc32c", "summary").value
        self._event = message_type("Event")
        self._failure: Exception | None = None
        self._queue: queue.Queue[PendingEvent] = queue.Queue(_QUEUE_LENGTH)
        self._accepting = threading.Lock()
        self._is_awaited = threading.Event()
        self._is_done = threading.Event()
        self._process = os.getpid()
        # A daemon, such as a worker of a pool, is ended without notice.
        self._flushes_each = multiprocessing.current_process().daemon
        self.has_traced_callers = False
        self.closed = False

        # TensorBoard reads a run's files in the order of their names.
        now = time.time()
        origin = f"{socket.gethostname()}.{self._process}.{uuid.uuid4().hex[:8]}"
        self.path = folder / f"events.out.tfevents.{now:.6f}.{origin}"
        try:
            folder.mkdir(parents=True, exist_ok=True)
            self.stream = self.path.open("xb")
        except OSError as error:
            reason = f"SummaryWriter: cannot create an event file in {folder}: {error.strerror}"
            raise OSError(error.errno, reason) from error
        self._write(self._event(wall_time=now, file_version="brain.Event:2"))
        self._thread = threading.Thread(target=self._work, name="jaxops summaries", daemon=True)
        self._thread.start()

    def put(self, event: PendingEvent) -> None:
        """Queues an event. While the queue is full, it waits."""
        with self._accepting:
            self.require_usable()
            self._queue.put(event)
            if self._queue.qsize() >= _QUEUE_LENGTH // 4:
                self._is_awaited.set()
        if self._flushes_each:
            self.flush()

    def require_usable(self) -> None:
        self._raise_failure()
        if self.closed:
            raise RuntimeError(
                f"SummaryWriter: the writer of {self.path.parent} is closed. A jitted function "
                "keeps the writer that it was traced with; make a new function for a new writer"
            )

    def is_inherited(self) -> bool:
        """Whether this is a forked copy, which has no thread."""
        return os.getpid() != self._process

    def flush(self) -> None:
        self._is_awaited.set()
        self._queue.join()
        self._raise_failure()

    def close(self) -> None:
        with self._accepting:
            if self.closed:
                return
            self.closed = True
        if threading.current_thread() is self._thread:
            # The garbage collector has interrupted the file's own thread, which goes on to the end.
            lifetime.finish_with(self, self.stream, self._is_done.wait)
            return
        self._is_awaited.set()
        self._thread.join()
        self._raise_failure()

    def _raise_failure(self) -> None:
        if self._failure is not None:
            message = (
                f"SummaryWriter: events were lost; writing {self.path} failed: {self._failure}"
            )
            raise OSError(message) from self._failure

    def _work(self) -> None:
        self._attempt(self.stream.flush)
        while (event := self._next_event()) is not None:
            if self._failure is None:
                self._attempt(self._record, event)
            self._queue.task_done()
        self._attempt(self.stream.close)
        self._is_done.set()

    def _next_event(self) -> PendingEvent | None:
        """Lets events gather. Waking for each would take the GIL from the thread that trains."""
        while not self.closed and self._queue.empty():
            self._is_awaited.wait(_IDLE_SECONDS)
            self._is_awaited.clear()
        return None if self._queue.empty() else self._queue.get()

    def _attempt(self, action: Callable[..., None], *args: Any) -> None:
        try:
            action(*args)
        except Exception as error:
            self._failure = self._failure or error

    def _record(self, event: PendingEvent) -> None:
        if values := list(event.values()):
            summary = {"value": values}
            self._write(self._event(wall_time=event.wall_time, step=event.step, summary=summary))
        if self._queue.empty():
            self.stream.flush()

    def _write(self, event: Any) -> None:
        self.stream.write(framed(event.SerializeToString(), self._crc32c))
