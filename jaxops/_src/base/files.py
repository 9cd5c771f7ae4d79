"""What jaxops does with a path, which is local or is an `fsspec` URL."""

from __future__ import annotations

import contextlib
import glob
import os
import shutil
import stat
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, cast

from jaxops._src.base import disk, remote
from jaxops._src.base.remote import is_url as is_url

_MOST_AHEAD = 2**23


def join(folder: str, *names: str) -> str:
    if is_url(folder):
        return "/".join([folder.removesuffix("/"), *names])
    return os.path.join(folder, *names)


def split(path: str) -> tuple[str, str]:
    """The folder and the name. The top of a store is a URL too."""
    folder, name = os.path.split(path)
    return (f"{folder}//" if is_url(path) and not is_url(folder) else folder or os.curdir), name


def absolute(path: str) -> str:
    """A name that survives a change of the working folder."""
    return path if is_url(path) else str(Path(path).absolute())


def resolved(path: str) -> str:
    """With its links followed."""
    if is_url(path):
        return path if path.endswith("://") else path.rstrip("/")
    return os.path.realpath(path)


def exists(path: str) -> bool:
    return remote.kind_of(path) is not None if is_url(path) else os.path.exists(path)


def is_file(path: str) -> bool:
    return remote.kind_of(path) == "file" if is_url(path) else os.path.isfile(path)


def is_folder(path: str) -> bool:
    return remote.kind_of(path) == "directory" if is_url(path) else os.path.isdir(path)


def is_same(path: str, other: str) -> bool:
    if is_url(path) and is_url(other):
        return remote.identity(path) == remote.identity(other)
    return not (is_url(path) or is_url(other)) and os.path.samefile(path, other)


def size_of(path: str) -> int:
    return remote.size_of(path) if is_url(path) else os.path.getsize(path)


def names_in(folder: str) -> list[str]:
    return list(remote.listing(join(folder, ""))) if is_url(folder) else os.listdir(folder)


def matching(pattern: str, *, hidden: bool = False) -> list[str]:
    if is_url(pattern):
        return sorted(remote.matching(pattern, hidden=hidden))
    return sorted(glob.glob(pattern, include_hidden=hidden))


def below(folder: str, _above: frozenset[str] = frozenset()) -> Iterator[str]:
    """The relative paths of all files. It follows links, except those back to where it is."""
    if is_url(folder):
        found = {name: kind != "directory" for name, kind in remote.listing(folder).items()}
    elif os.path.isdir(folder) and resolved(folder) not in _above:
        found = {path.name: path.is_file() for path in Path(folder).glob("*")}
    else:
        return
    for name, is_a_file in sorted(found.items()):
        inner = () if is_a_file else below(join(folder, name), _above | {resolved(folder)})
        yield from [name] if is_a_file else (f"{name}/{each}" for each in inner)


def read_bytes(path: str) -> bytes:
    return remote.read_bytes(path) if is_url(path) else Path(path).read_bytes()


def opened(path: str, *, ahead: int = 0, buffering: int = -1) -> BinaryIO:
    """For reading. `ahead` is how many bytes will be read in a row, which saves requests."""
    if is_url(path):
        return cast(BinaryIO, remote.Download(path, min(ahead, _MOST_AHEAD)))
    return open(path, "rb", buffering)


def length(file: BinaryIO) -> int | None:
    """Of a file that is `opened`. A pipe has none."""
    if isinstance(file, remote.Download):
        return file.size
    status = os.fstat(file.fileno())
    return status.st_size if stat.S_ISREG(status.st_mode) else None


def version(file: BinaryIO) -> object:
    """Changes when a file is replaced, unless that is within one tick of the clock."""
    if isinstance(file, remote.Download):
        return file.version
    status = os.fstat(file.fileno())
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def make_folder_of(path: str) -> None:
    """A store makes its folders with their files."""
    if not is_url(path):
        os.makedirs(os.path.dirname(path) or os.curdir, exist_ok=True)


def write_whole(path: str, data: bytes) -> None:
    """If it fails or is killed, what was at `path` is still there."""
    if not is_url(path):
        return disk.write_whole(path, data)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "draft").write_bytes(data)
        return remote.upload(os.path.join(folder, "draft"), path)


def copy_to_url(path: str, url: str) -> None:
    """From anywhere. A store that can copy for itself does."""
    if not is_url(path):
        return remote.upload(path, url)
    if remote.is_in_one_object_store(path, url):
        return remote.copy(path, url)
    with tempfile.TemporaryDirectory() as folder, opened(path, ahead=_MOST_AHEAD) as source:
        with open(draft := os.path.join(folder, "draft"), "wb") as file:
            shutil.copyfileobj(source, file)
        return remote.upload(draft, url)


def moves(path: str, new_path: str) -> list[tuple[str, str]]:
    """The calls of `move` that move a file or a folder, if there is one."""
    if not is_url(path):
        return [(path, new_path)] * os.path.lexists(path)
    if is_file(path):
        return [(path, new_path)]
    return [(join(path, name), join(new_path, name)) for name in below(path)]


def move(path: str, new_path: str) -> None:
    make_folder_of(new_path)
    (remote.move if is_url(path) else os.rename)(path, new_path)


def remove(path: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        (remote.remove if is_url(path) else os.remove)(path)


def remove_empty_folder(path: str) -> None:
    """One that is missing or not empty is left alone."""
    with contextlib.suppress(OSError):
        (remote.remove_folder if is_url(path) else os.rmdir)(path)


def remove_tree(path: str) -> None:
    """A link is removed, and not what it points to."""
    if os.path.islink(path) or not is_folder(path):
        return remove(path)
    for name in names_in(path):
        remove_tree(join(path, name))
    return remove_empty_folder(path)
