"""The files of a SavedModel, which are held in memory and written again as a whole."""

from __future__ import annotations

import contextlib
import errno
import os
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jaxops._src.base import files
from jaxops._src.checkpoint import reader, slices
from jaxops._src.checkpoint.bundle import index_path
from jaxops._src.checkpoint.bundle_writing import write_bundle

GRAPHS = ("saved_model.pb", "saved_model.pbtxt")

_BESIDE = ("assets", "assets.extra", "keras_metadata.pb", "tfhub_module.pb")
_PARTS = (*GRAPHS, *_BESIDE, "variables", "fingerprint.pb")
"""The fingerprint is of the old values, so it is not written again. TensorFlow needs none."""

_PREFIX = Path("variables", "variables")


class Folder(NamedTuple):
    """`files` has all but the checkpoint, by their relative paths. `graph` is one of them."""

    path: Path
    graph: Path
    files: Mapping[Path, bytes]
    tensors: Mapping[bytes, np.ndarray]

    @classmethod
    def read(cls, path: Path) -> Folder:
        graph = next((Path(name) for name in GRAPHS if (path / name).is_file()), None)
        if graph is None:
            raise _no_model(path)
        path = path.resolve()
        found = [each for name in _BESIDE for each in (path / name, *(path / name).rglob("*"))]
        for each in found:
            if not each.resolve().is_relative_to(path):
                raise ValueError(f"{each} is a link out of the model's folder; copy the file in")
        listed = [path / graph, *(each for each in found if each.is_file())]
        contents = {each.relative_to(path): each.read_bytes() for each in listed}
        has_variables = os.path.exists(index_path(prefix := str(path / _PREFIX)))
        stored = reader.stored_tensors(prefix) if has_variables else {}
        tensors = {name: each.read(slices.whole(each.shape)) for name, each in stored.items()}
        return cls(path, graph, contents, tensors)

    def write(self, path: Path) -> None:
        """Over the same graph only the checkpoint changes, and that is replaced in one step."""
        if all(_holds(path / name, data) for name, data in self.files.items()):
            self._write_checkpoint(path)
            (path / "fingerprint.pb").unlink(missing_ok=True)
            return
        path.mkdir(parents=True, exist_ok=True)
        draft = Path(tempfile.mkdtemp(".partial", ".", path))
        try:
            for name, data in self.files.items():
                (draft / "new" / name).parent.mkdir(parents=True, exist_ok=True)
                with files.new_file(draft / "new" / name, files.status_of(path / name)) as file:
                    file.write(data)
            self._write_checkpoint(draft / "new")
        except BaseException:
            shutil.rmtree(draft)
            raise
        _exchange(path, draft)
        shutil.rmtree(draft)

    def _write_checkpoint(self, path: Path) -> None:
        if self.tensors:
            parts = {name: [(slices.whole(x.shape), x)] for name, x in self.tensors.items()}
            write_bundle(str(path / _PREFIX), parts)


def _holds(path: Path, data: bytes) -> bool:
    return path.is_file() and path.read_bytes() == data


def _exchange(path: Path, draft: Path) -> None:
    """The graph leaves first and comes last, so that no reader finds it beside other variables."""
    (draft / "old").mkdir()
    moves = [(path / name, draft / "old" / name) for name in _PARTS]
    moves += [(draft / "new" / name, path / name) for name in reversed(_PARTS)]
    with contextlib.ExitStack() as undoing:
        undoing.callback(_discard, draft)
        for old, new in moves:
            if os.path.lexists(old):
                old.rename(new)
                undoing.callback(new.rename, old)
        undoing.pop_all()


def _discard(draft: Path) -> None:
    """Old parts that could not be moved back are kept."""
    if not any((draft / "old").iterdir()):
        shutil.rmtree(draft)


def _no_model(path: Path) -> OSError | ValueError:
    if path.is_file():
        return ValueError(
            "it is a file. Give a SavedModel's folder, or open a frozen graph with load_graph. "
            "Keras writes such a folder with model.export(folder)"
        )
    inner = [str(each.parent) for name in GRAPHS for each in sorted(path.glob(f"*/{name}"))]
    hint = f" (there is one in {inner[-1]})" if inner else ""
    return FileNotFoundError(errno.ENOENT, f"No saved_model.pb was found{hint}", str(path))
