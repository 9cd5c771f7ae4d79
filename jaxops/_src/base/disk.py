"""Writes local files so that a failure leaves the old one as it was."""

from __future__ import annotations

import contextlib
import os
import stat
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO


def write_whole(path: str, data: bytes) -> None:
    target = Path(path).resolve()
    draft = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with new_file(draft, like=status_of(target)) as file:
            file.write(data)
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, path) from error
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


def status_of(path: str | os.PathLike[str]) -> os.stat_result | None:
    try:
        return os.stat(path)
    except FileNotFoundError:
        return None


@contextlib.contextmanager
def new_file(path: str | os.PathLike[str], like: os.stat_result | None) -> Iterator[BinaryIO]:
    """A file that is on the disk once the block ends.

    It has the mode of `like` before it holds a byte, and its owner and group where the system
    lets this user set them.
    """
    mode = stat.S_IMODE(like.st_mode) if like else 0o666
    with open(path, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
        if like:
            for owner, group in ((-1, like.st_gid), (like.st_uid, -1)):
                with contextlib.suppress(OSError, AttributeError):  # Windows has no `chown`.
                    os.chown(path, owner, group)
            if stat.S_IMODE(os.stat(path).st_mode) != mode:  # The umask has cut it.
                os.chmod(path, mode)
        yield file
        file.flush()
        os.fsync(file.fileno())
