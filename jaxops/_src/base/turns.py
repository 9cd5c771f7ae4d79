"""Lets the threads and processes that replace one file take turns."""

from __future__ import annotations

import contextlib
import os
import sys
import threading
import weakref
from collections.abc import Iterator

from jaxops._src.base.disk import status_of
from jaxops._src.base.remote import is_url

if sys.platform != "win32":
    import fcntl

_locks: weakref.WeakValueDictionary[tuple[int, str], threading.Lock] = weakref.WeakValueDictionary()


@contextlib.contextmanager
def turn_at(path: str) -> Iterator[None]:
    """Holds a lock on a file at `path`, which the system frees if the process is killed.

    A store has no locks, so at a URL only the threads of this process take turns.
    """
    if is_url(path):
        with _locks.setdefault((os.getpid(), path), threading.Lock()):
            yield
        return
    if sys.platform == "win32":
        yield
        return
    while True:
        with open(path, "ab") as file:
            with contextlib.suppress(OSError):  # Some network file systems have no locks.
                fcntl.flock(file, fcntl.LOCK_EX)
            try:
                # The one before has removed its file, and a third may hold a new one.
                if (now := status_of(path)) and os.path.samestat(now, os.fstat(file.fileno())):
                    try:
                        yield
                    finally:
                        with contextlib.suppress(OSError):
                            os.remove(path)
                    return
            finally:
                # A child that was forked meanwhile would keep the lock past `close`.
                with contextlib.suppress(OSError):
                    fcntl.flock(file, fcntl.LOCK_UN)
