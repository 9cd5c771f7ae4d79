"""The files of a SavedModel, which are held in memory and written again as a whole."""

from __future__ import annotations

import contextlib
import errno
import glob
import os
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jaxops._src.base import disk, files
from jaxops._src.checkpoint import reader, slices
from jaxops._src.checkpoint.bundle import index_path
from jaxops._src.checkpoint.bundle_writing import write_bundle

GRAPHS = ("saved_model.pb", "saved_model.pbtxt")

_BESIDE = ("assets", "assets.extra", "keras_metadata.pb", "tfhub_module.pb")
_PARTS = (*GRAPHS, *_BESIDE, "variables", "fingerprint.pb")
"""The fingerprint is of the old values, so it is not written again. TensorFlow needs none."""

_PREFIX = ("variables", "variables")


class Folder(NamedTuple):
    """`files` has all but the checkpoint, by their relative paths. `graph` is one of them."""

    path: str
    graph: str
    files: Mapping[str, bytes]
    tensors: Mapping[bytes, np.ndarray]

    @classmethod
    def read(cls, path: str) -> Folder:
        graph = next((name for name in GRAPHS if files.is_file(files.join(path, name))), None)
        if graph is None:
            raise _no_model(path)
        path = files.resolved(path)
        if not files.is_url(path):
            _require_no_link_out(Path(path))
        names = [graph, *(name for name in _BESIDE if files.is_file(files.join(path, name)))]
        names += [f"{name}/{x}" for name in _BESIDE for x in files.below(files.join(path, name))]
        contents = {name: files.read_bytes(files.join(path, name)) for name in names}
        has_variables = files.exists(index_path(prefix := files.join(path, *_PREFIX)))
        stored = reader.stored_tensors(prefix) if has_variables else {}
        tensors = {name: each.read(slices.whole(each.shape)) for name, each in stored.items()}
        return cls(path, graph, contents, tensors)

    def has(self, path: str) -> bool:
        """Whether a file is in the folder, with its links followed."""
        if files.is_url(path) or files.is_url(self.path):
            return any(path == files.join(self.path, name) for name in self.files)
        return Path(files.resolved(path)).is_relative_to(self.path)

    def write(self, path: str) -> None:
        """Over the same graph only the checkpoint changes, and that is replaced in one step."""
        if all(_holds(files.join(path, name), data) for name, data in self.files.items()):
            self._write_checkpoint(path)
            files.remove(files.join(path, "fingerprint.pb"))
        elif files.is_url(path) and set(files.names_in(path)).isdisjoint(_PARTS):
            self._write_parts(path, like=path)
        else:
            draft = files.join(path, f".{uuid.uuid4().hex}.partial")
            with contextlib.ExitStack() as on_failure:
                on_failure.callback(_remove, draft)
                self._write_parts(files.join(draft, "new"), like=path)
                on_failure.pop_all()
            _exchange(path, draft)
            _remove(draft)

    def _write_parts(self, path: str, like: str) -> None:
        """The graph comes last, as it is what makes the folder a model."""
        self._write_checkpoint(path)
        for name in sorted(self.files, key=lambda name: name == self.graph):
            files.make_folder_of(target := files.join(path, name))
            if files.is_url(path):
                files.write_whole(target, self.files[name])
            else:
                with disk.new_file(target, disk.status_of(files.join(like, name))) as file:
                    file.write(self.files[name])

    def _write_checkpoint(self, path: str) -> None:
        if self.tensors:
            parts = {name: [(slices.whole(x.shape), x)] for name, x in self.tensors.items()}
            write_bundle(files.join(path, *_PREFIX), parts)


def _require_no_link_out(folder: Path) -> None:
    for each in (x for name in _BESIDE for x in (folder / name, *(folder / name).rglob("*"))):
        if not each.resolve().is_relative_to(folder):
            raise ValueError(f"{each} is a link out of the model's folder; copy the file in")


def _holds(path: str, data: bytes) -> bool:
    return files.is_file(path) and files.read_bytes(path) == data


def _exchange(path: str, draft: str) -> None:
    """The graph leaves first and comes last, so that no reader finds it beside other variables."""
    old, new = files.join(draft, "old"), files.join(draft, "new")
    moves = [(path, old, name) for name in _PARTS] + [(new, path, name) for name in _PARTS[::-1]]
    done: list[tuple[str, str]] = []
    try:
        for source, target, name in moves:
            for pair in files.moves(files.join(source, name), files.join(target, name)):
                done.append(pair)
                files.move(*pair)
    except BaseException as error:
        try:
            for source, target in reversed(done):
                _move_back(source, target)
        except OSError:
            error.add_note(f"Parts of the old model could not be moved back from {old}")
        else:
            _remove(draft)
        raise


def _move_back(source: str, target: str) -> None:
    """In a store, the move that failed may have made its copy."""
    if files.exists(target) or os.path.islink(target):
        files.move(target, source)


def _remove(draft: str) -> None:
    with contextlib.suppress(OSError):
        files.remove_tree(draft)


def _no_model(path: str) -> OSError | ValueError:
    if files.is_file(path):
        return ValueError(
            "it is a file. Give a SavedModel's folder, or open a frozen graph with load_graph. "
            "Keras writes such a folder with model.export(folder)"
        )
    inner = [x for name in GRAPHS for x in files.matching(files.join(glob.escape(path), "*", name))]
    hint = f" (there is one in {os.path.dirname(inner[-1])})" if inner else ""
    return FileNotFoundError(errno.ENOENT, f"No saved_model.pb was found{hint}", path)
