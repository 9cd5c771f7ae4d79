"""Files at URLs, through `fsspec`. `files` chooses between these functions and the disk.

They ask of a store only what object stores have: whole files can be put, copied and removed, and
any of that can fail.
"""

from __future__ import annotations

import contextlib
import errno
import fnmatch
import io
import re
import uuid
from collections.abc import Iterator
from typing import Any

_URL = re.compile(r"([a-z]+::)*[a-z][a-z0-9+]+://")
_DRIVERS = dict(s3="s3fs", s3a="s3fs", gs="gcsfs", gcs="gcsfs", az="adlfs", abfs="adlfs")
"""The object stores, in which a file that is put appears whole or not at all."""


def is_url(path: str) -> bool:
    return _URL.match(path) is not None


def kind_of(url: str) -> str | None:
    """`"file"`, `"directory"` or `None`. `fsspec`'s `exists` would take a failure for a no."""
    with contextlib.suppress(FileNotFoundError), _store(url) as (store, path):
        return store.info(path)["type"]
    return None


def size_of(url: str) -> int:
    with _store(url) as (store, path):
        return store.info(path)["size"]


def listing(url: str) -> dict[str, str]:
    """The kind of each thing in a folder, by its name. A missing folder is empty."""
    with contextlib.suppress(FileNotFoundError, NotADirectoryError), _store(url) as (store, path):
        # A store may list a file as itself, and a folder's marker among its contents.
        found = {each["name"].strip("/"): each["type"] for each in store.ls(path, detail=True)}
        return {k.rpartition("/")[2]: kind for k, kind in found.items() if k != path.strip("/")}
    return {}


def matching(pattern: str, *, hidden: bool) -> list[str]:
    """As `glob.glob`. The results are spelled as the pattern is, which `fsspec`'s are not."""
    folder, _, name = pattern.rpartition("/")
    if not re.search(r"[*?[]", pattern):
        return [pattern] if kind_of(pattern) else []
    folders = matching(folder, hidden=hidden) if re.search(r"[*?[]", folder) else [folder]
    return [
        f"{folder}/{each}"
        for folder in folders
        for each in listing(f"{folder}/")
        if fnmatch.fnmatchcase(each, name) and (hidden or name[0] == "." or each[0] != ".")
    ]


def read_bytes(url: str) -> bytes:
    with _store(url) as (store, path):
        return bytes(store.cat_file(path))


class Download(io.RawIOBase):
    """A file that is fetched in pieces, each `ahead` bytes longer than what was asked for."""

    def __init__(self, url: str, ahead: int) -> None:
        self._url = url
        with _store(url) as (store, path):
            file = store.open(path, "rb", block_size=max(ahead, 1), cache_type="readahead")
            # `memory://` hands the same object, with one position, to all who open a file.
            self._file = io.BytesIO(file.getvalue()) if isinstance(file, io.BytesIO) else file
            self.size: int = self._file.seek(0, io.SEEK_END)
            self.version = repr(getattr(file, "details", self.size))
            self._file.seek(0)

    def read(self, size: int | None = -1) -> bytes:
        with _naming(self._url):
            return self._file.read(size)

    def readinto(self, buffer: Any) -> int:
        with _naming(self._url):
            return self._file.readinto(buffer)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return self._file.seek(offset, whence)

    def close(self) -> None:
        if hasattr(self, "_file"):
            self._file.close()
        super().close()


def upload(local: str, url: str) -> None:
    """If it fails or is killed, what was at `url` is still there."""
    with _store(url) as (store, path):
        if _scheme(url) in _DRIVERS:
            store.put_file(local, path)
            return
        folder = store._parent(path)
        store.makedirs(folder, exist_ok=True)
        draft = f"{folder.rstrip('/')}/.{uuid.uuid4().hex}.partial"
        try:
            store.put_file(local, draft)
            _rename(store, draft, path)
        except BaseException:
            with contextlib.suppress(Exception):
                store.rm_file(draft)
            raise


def is_in_one_object_store(url: str, other: str) -> bool:
    return _scheme(url) == _scheme(other) and _scheme(url) in _DRIVERS


def copy(url: str, new_url: str) -> None:
    with _store(url) as (store, path), _store(new_url) as (_, new_path):
        store.cp_file(path, new_path)


def move(url: str, new_url: str) -> None:
    with _store(url) as (store, path), _store(new_url) as (_, new_path):
        if _scheme(url) not in _DRIVERS:
            store.makedirs(store._parent(new_path), exist_ok=True)
        _rename(store, path, new_path)


def remove(url: str) -> None:
    with _store(url) as (store, path):
        store.rm_file(path)


def remove_folder(url: str) -> None:
    """An object store has no folders, and would take the top one for the bucket itself."""
    if _scheme(url) not in _DRIVERS:
        with _store(url) as (store, path):
            store.rmdir(path)


def identity(url: str) -> tuple[str, str]:
    """Equal for all spellings of one place."""
    with _store(url) as (store, path):
        return type(store).__name__, path


def _rename(store: Any, path: str, new_path: str) -> None:
    # The `mv` that stores inherit takes brackets in a name for a pattern.
    if store.mv.__qualname__.startswith(("AbstractFileSystem", "AsyncFileSystem")):
        store.cp_file(path, new_path)
        store.rm_file(path)
    else:
        store.mv(path, new_path)


def _scheme(url: str) -> str:
    return url.partition("://")[0].rpartition("::")[2]


@contextlib.contextmanager
def _store(url: str) -> Iterator[tuple[Any, str]]:
    try:
        import fsspec

        store, path = fsspec.url_to_fs(url)
    except ImportError as error:
        package = _DRIVERS.get(_scheme(url), "fsspec" if error.name == "fsspec" else None)
        remedy = f"run: pip install {package}" if package else error
        raise ImportError(f"jaxops needs a driver for {url}; {remedy}") from error
    except ValueError as error:
        raise ValueError(f"{url} cannot be opened: {error}") from error
    with _naming(url):
        store.invalidate_cache()  # Its listings know nothing of what other processes wrote.
        yield store, path


@contextlib.contextmanager
def _naming(url: str) -> Iterator[None]:
    """Each driver has errors of its own, which become an `OSError` with the URL."""
    try:
        yield
    except FileNotFoundError as error:
        cause = "The bucket does not exist" if "bucket does not" in str(error) else "No such file"
        raise FileNotFoundError(errno.ENOENT, cause, url) from error
    except Exception as error:
        codes: dict[type, int] = {PermissionError: errno.EACCES, NotADirectoryError: errno.ENOTDIR}
        code = getattr(error, "errno", None) or codes.get(type(error), errno.EIO)
        raise OSError(code, getattr(error, "strerror", None) or str(error), url) from error
