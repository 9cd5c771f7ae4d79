"""Reads, writes, finds and names files."""

from __future__ import annotations

import glob
import math
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jax.typing import DTypeLike

from jaxops._src.base import dtypes, files, host, static
from jaxops._src.base.declaration import op

_ESCAPE_OR_SET = re.compile(r"\\(.)|\[([!^]?)(.[^]]*)]", re.DOTALL)


@op("ReadFile", kind="host")
def read_file(filename: Any) -> np.ndarray:
    """A file's bytes, as a scalar string array.

    >>> ops.io.write_file(logdir / "notes" / "a.txt", "hello")
    >>> ops.io.read_file(logdir / "notes" / "a.txt").item()
    b'hello'
    """
    return np.array(files.read_bytes(host.path(filename, "filename")), object)


@op("WriteFile", kind="host", effect=True)
def write_file(filename: Any, contents: Any) -> None:
    """Writes a string to a file, and makes its folders. A failure leaves the old file whole.

    >>> ops.io.write_file(logdir / "new" / "folder" / "a.txt", "hello")
    >>> (logdir / "new" / "folder" / "a.txt").read_text()
    'hello'
    """
    path, data = host.path(filename, "filename"), host.string(contents, "contents")
    files.make_folder_of(path)
    if os.path.exists(path) and not os.path.isfile(path):  # A pipe or a device is not replaced.
        Path(path).write_bytes(data)
    else:
        files.write_whole(path, data)


@op("MatchingFiles", kind="host")
def matching_files(pattern: Any) -> np.ndarray:
    """The sorted paths of the files and folders that match a pattern, or each of several.

    `*`, `?`, `[a-z]` and `[^a-z]` match within one name, hidden ones included, and a backslash
    makes the next character plain.

    >>> for name in ("b.txt", "a.txt", "c.csv"):
    ...     ops.io.write_file(logdir / name, "")
    >>> ops.io.matching_files(logdir / "*.txt").tolist()
    [b'.../a.txt', b'.../b.txt']
    """
    host.require_untraced(pattern, "pattern")
    patterns = np.asarray(pattern, object)
    if patterns.ndim > 1:
        raise ValueError(f"pattern must be a string or a vector, got shape {patterns.shape}")
    paths = (path for each in patterns.flat for path in _matches(host.path(each, "pattern")))
    return np.array(sorted(map(os.fsencode, paths)), object)


@op("ShardedFilename", kind="host")
def sharded_filename(basename: Any, shard: int, num_shards: int) -> np.ndarray:
    """The name of one shard of a file, as a scalar string array.

    >>> ops.io.sharded_filename("train", 3, 128).item()
    b'train-00003-of-00128'
    """
    return _sharded(basename, b"%05d" % _number(shard, "shard"), num_shards)


@op("ShardedFilespec", kind="host")
def sharded_filespec(basename: Any, num_shards: int) -> np.ndarray:
    """The pattern that matches each `sharded_filename`, such as `train-?????-of-00128`.

    >>> ops.io.sharded_filespec("train", 128).item()
    b'train-?????-of-00128'
    """
    return _sharded(basename, b"?????", num_shards)


@op("ImmutableConst", kind="host")
def immutable_const(dtype: DTypeLike, shape: Sequence[int], memory_region_name: Any) -> np.ndarray:
    """A read-only NumPy array that is mapped onto the first bytes of a file, and not loaded.

    The file, which `memory_region_name` names, must not change while the array is in use. From a
    URL, the bytes are downloaded.

    >>> np.int32([1, 2, 3, 4, 5]).tofile(logdir / "weights")
    >>> ops.immutable_const(np.int32, [2, 2], logdir / "weights").tolist()
    [[1, 2], [3, 4]]
    """
    element, sizes = static.dtype(dtype, "dtype", dtypes.ANY), static.integers(shape, "shape", 0)
    path = host.path(memory_region_name, "memory_region_name")
    needed, size = math.prod(sizes) * element.itemsize, files.size_of(path)
    if size < needed:
        raise ValueError(f"{element} of shape {sizes} needs {needed} bytes, and {path} has {size}")
    if files.is_url(path) or not needed:
        with files.opened(path) as file:
            return np.frombuffer(file.read(needed), element).reshape(sizes)
    data = np.memmap(path, mode="r", shape=needed).data
    return np.frombuffer(data, element).reshape(sizes)


def _matches(pattern: str) -> list[str]:
    def respelled(match: re.Match[str]) -> str:
        plain, negation, members = match.groups()
        return glob.escape(plain) if plain else f"[{'!' * len(negation)}{members}]"

    # TensorFlow names the current folder where the search begins in it.
    start = "./" if re.match(r"[^/]*[*?[\\]", pattern) else ""
    return files.matching(start + _ESCAPE_OR_SET.sub(respelled, pattern), hidden=True)


def _number(value: Any, name: str) -> int:
    host.require_untraced(value, name)
    return static.integer(value, name)


def _sharded(basename: Any, shard: bytes, num_shards: Any) -> np.ndarray:
    given = os.fsencode(basename) if isinstance(basename, os.PathLike) else basename
    parts = (host.string(given, "basename"), shard, _number(num_shards, "num_shards"))
    return np.array(b"%s-%s-of-%05d" % parts, object)
