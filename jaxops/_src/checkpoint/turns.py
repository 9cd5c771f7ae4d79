"""Lets the threads and processes that save to one prefix take turns."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterator

from jaxops._src.base.files import status_of

if sys.platform != "win32":
    import fcntl


@contextlib.contextmanager
def turn_at(path: str) -> Iterator[None]:
    """Holds a lock on a file at `path`, which the system frees if the process is killed."""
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
