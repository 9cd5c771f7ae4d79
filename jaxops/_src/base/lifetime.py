"""Finishes the files that their owners leave open."""

from __future__ import annotations

import contextlib
import io
import multiprocessing.util
import os
import weakref
from collections.abc import Callable
from typing import Any

_finalizers: weakref.WeakKeyDictionary[io.BufferedWriter, Any] = weakref.WeakKeyDictionary()


def finish_with(owner: object, file: io.BufferedWriter, finish: Callable[[], object]) -> None:
    """Calls `finish` once: when `owner` is collected, or when this process ends normally.

    `finish` completes and closes `file`, unless that is closed already. It may run on any thread,
    and must not refer to `owner`, which it would keep alive.

    A forked child never calls it. There `file` is closed, and what it had buffered is left to the
    parent to write.
    """
    _finalizers[file] = weakref.finalize(owner, finish)


def _finish_all() -> None:
    with contextlib.ExitStack() as even_after_a_failure:
        for finalizer in list(_finalizers.values()):
            even_after_a_failure.callback(finalizer)


def _finish_all_on_return(_: object = None) -> None:
    """A child of `multiprocessing` runs these finalizers, and may skip those of `atexit`."""
    multiprocessing.util.Finalize(None, _finish_all, exitpriority=0)


def _leave_all_to_the_parent() -> None:
    while _finalizers:
        file, finalizer = _finalizers.popitem()
        finalizer.detach()
        file.raw.close()


_finish_all_on_return()
multiprocessing.util.register_after_fork(_finish_all, _finish_all_on_return)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_all_to_the_parent)
