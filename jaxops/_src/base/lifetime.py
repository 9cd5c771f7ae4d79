"""Finishes the files that their owners leave open."""

from __future__ import annotations

import contextlib
import functools
import multiprocessing.util
import os
import threading
import weakref
from collections.abc import Callable
from typing import Any, Protocol


class Output(Protocol):
    def leave_to_parent(self) -> None:
        """In a forked child: closes the file, without writing what it has buffered."""


_finalizers: weakref.WeakKeyDictionary[Output, Any] = weakref.WeakKeyDictionary()


def finish_with(owner: object, output: Output, finish: Callable[[], object]) -> None:
    """Calls `finish` once: when `owner` is collected, or when this process ends normally.

    `finish` completes and closes `output`, unless that is closed already. It may run on any
    thread, and must not refer to `owner`, which it would keep alive. A forked child never calls it.
    """
    _finalizers[output] = weakref.finalize(owner, functools.partial(_run, finish))


def _run(finish: Callable[[], object]) -> None:
    """The garbage collector may interrupt a thread that uploads, which cannot wait for itself."""
    if threading.current_thread().name in ("fsspecIO", "jaxops uploads"):
        threading.Thread(target=finish, daemon=False).start()
    else:
        finish()


def _finish_all() -> None:
    with contextlib.ExitStack() as even_after_a_failure:
        for finalizer in list(_finalizers.values()):
            even_after_a_failure.callback(finalizer)


def _finish_all_on_return(_: object = None) -> None:
    """A child of `multiprocessing` runs these finalizers, and may skip those of `atexit`."""
    multiprocessing.util.Finalize(None, _finish_all, exitpriority=0)


def _leave_all_to_the_parent() -> None:
    while _finalizers:
        output, finalizer = _finalizers.popitem()
        finalizer.detach()
        output.leave_to_parent()


_finish_all_on_return()
multiprocessing.util.register_after_fork(_finish_all, _finish_all_on_return)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_all_to_the_parent)
