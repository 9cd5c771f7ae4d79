"""Finds a checkpoint of either format, and reads its tensors by name."""

from __future__ import annotations

import errno
import os
from typing import Any

import numpy as np

from jaxops._src.base import files, host
from jaxops._src.base.declaration import op
from jaxops._src.base.extras import import_extra
from jaxops._src.checkpoint.bundle import bundle_tensors, index_path
from jaxops._src.checkpoint.listings import listed
from jaxops._src.checkpoint.schema import messages
from jaxops._src.checkpoint.slice_file import slice_file_tensors
from jaxops._src.checkpoint.slices import whole
from jaxops._src.checkpoint.stored_tensor import StoredTensor, shown

PathLike = str | bytes | os.PathLike[str]


class CheckpointReader:
    """The tensors of a checkpoint, each read when it is asked for. `load_checkpoint` makes one.

    It holds no file open. If the checkpoint is replaced meanwhile, a tensor that changed no longer
    matches its checksum, and the checkpoint must be loaded again.
    """

    def __init__(self, prefix: str, tensors: dict[bytes, StoredTensor]) -> None:
        self._prefix, self._tensors = files.absolute(prefix), tensors

    def __reduce__(self) -> tuple[Any, ...]:
        return load_checkpoint, (self._prefix,)

    def get_variable_to_shape_map(self) -> dict[str, list[int]]:
        """The shape of each tensor, by its name.

        >>> ops.train.save(logdir / "model", ["w", "step"], None, [np.ones((2, 3)), 7])
        >>> ops.train.load_checkpoint(logdir / "model").get_variable_to_shape_map()
        {'step': [], 'w': [2, 3]}
        """
        return {shown(name): list(tensor.shape) for name, tensor in self._tensors.items()}

    def get_variable_to_dtype_map(self) -> dict[str, np.dtype | None]:
        """The dtype of each tensor: `object` for strings, and `None` if it cannot be read.

        >>> ops.train.save(logdir / "model", ["w", "words"], None, [np.float32([1]), ["cat"]])
        >>> ops.train.load_checkpoint(logdir / "model").get_variable_to_dtype_map()
        {'w': dtype('float32'), 'words': dtype('O')}
        """
        return {shown(name): tensor.dtype for name, tensor in self._tensors.items()}

    @op(kind="host")
    def has_tensor(self, name: str | bytes) -> bool:
        """Whether there is a tensor of this name.

        >>> ops.train.save(logdir / "model", ["dense/bias"], None, [np.zeros(2)])
        >>> reader = ops.train.load_checkpoint(logdir / "model")
        >>> reader.has_tensor("dense/bias"), reader.has_tensor("dense")
        (True, False)
        """
        return _encoded(name) in self._tensors

    @op(kind="host")
    def get_tensor(self, name: str | bytes) -> np.ndarray:
        """Reads a tensor. One that was saved in slices is put together.

        >>> ops.train.save(logdir / "model", ["ids"], None, [np.int64([2**40])])
        >>> ops.train.load_checkpoint(logdir / "model").get_tensor("ids")  # It keeps all 64 bits.
        array([1099511627776])
        """
        tensor = named(self._tensors, _encoded(name), self._prefix)
        return tensor.read(whole(tensor.shape))

    def __repr__(self) -> str:
        return f"<CheckpointReader of {len(self._tensors)} tensors at {self._prefix!r}>"


@op(kind="host")
def load_checkpoint(prefix: PathLike) -> CheckpointReader:
    """Opens a TensorFlow checkpoint, to list its tensors and read them one at a time.

    Args:
        prefix: What stands before `.index` in the name of a V2 checkpoint, sharded or not; the
            folder of a `tf.train.Checkpoint`, for its latest one; that of a SavedModel or of its
            `variables`; or a V1 file, or a pattern that matches several.

    >>> ops.train.save(logdir / "model", ["w", "step"], None, [np.ones((2, 3), "f"), 7])
    >>> reader = ops.train.load_checkpoint(logdir / "model")
    >>> reader.get_variable_to_shape_map()
    {'step': [], 'w': [2, 3]}
    >>> reader.get_tensor("step")
    array(7)
    """
    path = _checkpoint_at(host.path(prefix, "prefix"))
    return CheckpointReader(path, stored_tensors(path))


def stored_tensors(prefix: str) -> dict[bytes, StoredTensor]:
    prefix = _checkpoint_at(prefix)
    if files.exists(index_path(prefix)):
        return listed([index_path(prefix)], bundle_tensors)
    return listed(matching_files(prefix), slice_file_tensors)


def matching_files(pattern: str) -> list[str]:
    paths = [pattern] if files.is_file(pattern) else files.matching(pattern)
    if not paths:
        raise no_checkpoint(pattern)
    return paths


def no_checkpoint(prefix: str) -> FileNotFoundError:
    return FileNotFoundError(errno.ENOENT, "No checkpoint was found", prefix)


def named(tensors: dict[bytes, StoredTensor], name: bytes, prefix: str) -> StoredTensor:
    if name not in tensors:
        some = ", ".join(repr(shown(known)) for known in list(tensors)[:3])
        raise ValueError(
            f"{prefix} has no tensor {shown(name)!r}; "
            f"expected one of its {len(tensors)} names, such as {some}"
        )
    return tensors[name]


def _checkpoint_at(path: str) -> str:
    is_folder = files.is_folder(path) and not files.exists(index_path(path))
    return _prefix_in(path) if is_folder else path


def _prefix_in(folder: str) -> str:
    if files.is_file(state := files.join(folder, "checkpoint")):
        return _named_in(folder, _latest(state))
    for prefix in (files.join(folder, *["variables"] * depth) for depth in (2, 1)):
        if files.exists(index_path(prefix)):
            return prefix
    raise no_checkpoint(folder)


def _named_in(folder: str, prefix: str) -> str:
    """A folder that was uploaded or downloaded still names the place where it was written."""
    has_moved = files.is_url(prefix) or (files.is_url(folder) and os.path.isabs(prefix))
    return files.join(folder, os.path.basename(prefix) if has_moved else prefix)


def _latest(path: str) -> str:
    """The prefix that a `checkpoint` file names, which may be relative to its folder."""
    text_format = import_extra("google.protobuf.text_format", "io")
    state = messages().CheckpointState()
    try:
        text_format.Parse(
            files.read_bytes(path).decode("utf-8-sig"), state, allow_unknown_field=True
        )
    except (text_format.ParseError, UnicodeError) as error:
        raise ValueError(f"the file {path} is damaged: {error}") from error
    if not state.model_checkpoint_path or b"\0" in state.model_checkpoint_path:
        raise ValueError(f"the file {path} names no checkpoint")
    return os.fsdecode(state.model_checkpoint_path)


def _encoded(name: Any) -> bytes:
    if isinstance(name, str):
        return name.encode(errors="surrogateescape")
    return host.string(name, "name")
