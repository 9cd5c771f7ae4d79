"""Events on their way to a log folder, which a background thread encodes and writes."""

from __future__ import annotations

import multiprocessing
import os
import queue
import threading
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from jaxops._src.base import lifetime
from jaxops._src.summary.log_folders import Attachment, log_folder
from jaxops._src.summary.protos import message_type

_QUEUE_LENGTH = 256
_IDLE_SECONDS = 0.25


class PendingEvent(NamedTuple):
    wall_time: float
    step: int
    run: str
    values: Callable[[], Iterable[Any]]
    """`Summary.Value` messages, and any `Attachment`."""


class EventQueue:
    """After a failed write to the disk, every call raises. An upload can be tried again."""

    def __init__(self, logdir: str) -> None:
        self._event = message_type("Event")
        self._failure: Exception | None = None
        self._queue: queue.Queue[PendingEvent] = queue.Queue(_QUEUE_LENGTH)
        self._accepting = threading.Lock()
        self._is_awaited = threading.Event()
        self._is_done = threading.Event()
        self._process = os.getpid()
        # A daemon, such as a worker of a pool, is ended without notice.
        self._flushes_each = multiprocessing.current_process().daemon
        self._is_abandoned = False
        self.has_traced_callers = False
        self.closed = False

        try:
            self.folder = log_folder(logdir)
        except OSError as error:
            reason = f"SummaryWriter: cannot create an event file in {logdir}: {error.strerror}"
            raise OSError(error.errno, reason) from error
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
                f"SummaryWriter: the writer of {self.folder.path} is closed. A jitted function "
                "keeps the writer that it was traced with; make a new function for a new writer"
            )

    def is_inherited(self) -> bool:
        """Whether this is a forked copy, which has no thread."""
        return os.getpid() != self._process

    def flush(self) -> None:
        self._is_awaited.set()
        self._queue.join()
        self._deliver()

    def close(self) -> None:
        with self._accepting:
            was_closed, self.closed = self.closed, True
        if threading.current_thread() is self._thread:
            # The garbage collector has interrupted the queue's own thread, which then finishes.
            self._is_abandoned = True
            lifetime.finish_with(self, self, self._is_done.wait)
        elif was_closed:
            self.folder.send()
        else:
            self._is_awaited.set()
            self._thread.join()
            self._deliver()

    def leave_to_parent(self) -> None:
        self.folder.leave_to_parent()

    def _deliver(self) -> None:
        self.folder.send()
        self._raise_failure()

    def _raise_failure(self) -> None:
        if self._failure is not None:
            place = self.folder.path
            message = f"SummaryWriter: events were lost; writing to {place} failed: {self._failure}"
            raise OSError(message) from self._failure

    def _work(self) -> None:
        self._attempt(self.folder.write)
        while (event := self._next_event()) is not None:
            if self._failure is None:
                self._attempt(self._record, event)
            self._queue.task_done()
        self._attempt(self.folder.close)
        try:
            if self._is_abandoned:
                self._deliver()
        finally:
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
        values = []
        for value in event.values():
            if isinstance(value, Attachment):
                self.folder.attach(event.run, value)
            else:
                values.append(value)
        if values:
            summary = {"value": values}
            message = self._event(wall_time=event.wall_time, step=event.step, summary=summary)
            self.folder.add(event.run, message)
        if self._queue.empty():
            self.folder.write()
