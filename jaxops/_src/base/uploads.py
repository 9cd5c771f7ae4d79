"""For writers that gather their data on the local disk, because a store cannot append."""

from __future__ import annotations

import concurrent.futures.thread  # noqa: F401 (its hook at exit must be older than ours)
import contextlib
import threading
import weakref
from collections.abc import Callable, Iterator

UNSENT = "jaxops-unsent-"
"""How the names of their temporary files begin."""


@contextlib.contextmanager
def keeping(path: str) -> Iterator[None]:
    """A failed upload says where its data still is."""
    try:
        yield
    except OSError as error:
        cause = f"The data is kept in {path}, as its upload failed ({error.strerror})"
        raise OSError(error.errno, cause, error.filename) from error


def before_exit(send: Callable[[], object]) -> None:
    """Calls the method `send` while drivers can still look up host names, in a pool of threads.

    Python stops those pools before the functions of `atexit` run, and has no public earlier hook.
    A failure is left for those functions to report, which try again.
    """

    method = weakref.WeakMethod(send)

    def attempt() -> None:
        with contextlib.suppress(Exception):
            if living := method():
                living()

    with contextlib.suppress(RuntimeError):  # The exit has begun.
        threading._register_atexit(attempt)  # type: ignore[attr-defined]
