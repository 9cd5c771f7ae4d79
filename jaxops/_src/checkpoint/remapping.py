"""Carries a trained matrix over to a new vocabulary."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from jaxops._src.base import dtypes, host, static
from jaxops._src.base.checks import require
from jaxops._src.base.convert import TensorLike
from jaxops._src.base.declaration import op
from jaxops._src.checkpoint.reader import PathLike, named, stored_tensors
from jaxops._src.checkpoint.slices import WHOLE_AXIS, Extent, Slice
from jaxops._src.io.tensor_proto import type_number
from jaxops._src.state.vocabulary import vocabulary_lines


class VocabRemapping(NamedTuple):
    """For each new word its line in the old vocabulary or -1, and how many have one."""

    remapping: np.ndarray
    num_present: np.ndarray


@op("GenerateVocabRemapping", kind="host")
def generate_vocab_remapping(
    new_vocab_file: PathLike,
    old_vocab_file: PathLike,
    new_vocab_offset: int,
    num_new_vocab: int,
    *,
    old_vocab_size: int = -1,
) -> VocabRemapping:
    """Where the words of a new vocabulary stand in an old one, for `load_and_remap_matrix`.

    Args:
        new_vocab_file: A word on each line, read as `initialize_table_from_text_file` does.
        old_vocab_file: The same, and no word may repeat.
        new_vocab_offset: The first new line to look up, counted from 0.
        num_new_vocab: How many to look up.
        old_vocab_size: How many old lines to read, or -1 for all.

    >>> _ = (logdir / "old").write_text("cat\\ndog\\n")
    >>> _ = (logdir / "new").write_text("dog\\nemu\\ncat\\n")
    >>> ops.train.generate_vocab_remapping(logdir / "new", logdir / "old", 0, 3).remapping
    array([ 1, -1,  0])
    """
    new_path = host.path(new_vocab_file, "new_vocab_file")
    old_path = host.path(old_vocab_file, "old_vocab_file")
    start = static.integer(new_vocab_offset, "new_vocab_offset", 0)
    end = start + static.integer(num_new_vocab, "num_new_vocab", 0)
    old_size = static.integer(old_vocab_size, "old_vocab_size", -1)
    old_lines: dict[bytes, int] = {}
    for line, word in enumerate(vocabulary_lines(old_path, old_size)):
        if (earlier := old_lines.setdefault(word, line)) != line:
            raise ValueError(f"{old_path}, line {line + 1}: {word!r} repeats line {earlier + 1}")
    words = vocabulary_lines(new_path, end)[start:]
    remapping = np.array([old_lines.get(word, -1) for word in words], np.int64)
    return VocabRemapping(remapping, np.array(np.count_nonzero(remapping >= 0), np.int32))


@op("LoadAndRemapMatrix", kind="host", inert=("max_rows_in_memory",))
def load_and_remap_matrix(
    ckpt_path: PathLike,
    old_tensor_name: str | bytes,
    row_remapping: TensorLike,
    col_remapping: TensorLike,
    initializing_values: TensorLike,
    num_rows: int,
    num_cols: int,
) -> np.ndarray:
    """A `float32` matrix from a TensorFlow checkpoint, with rows and columns moved or added.

    Args:
        ckpt_path: Anything that `train.load_checkpoint` takes.
        old_tensor_name: The matrix's name there. Of a partitioned one, only the slices from the
            first row that is used to the last are read.
        row_remapping: For each new row its old one, or -1 if it has none. No old one may repeat.
        col_remapping: The same for columns, or empty to keep them as they are.
        initializing_values: The elements that have no old value, in row-major order.
        num_rows: The result's number of rows.
        num_cols: The result's number of columns.

    >>> ops.train.save(logdir / "old", ["embedding"], None, [np.float32([[1, 2], [3, 4]])])
    >>> ops.linalg.load_and_remap_matrix(logdir / "old", "embedding", [1, -1], [], [0, 9], 2, 2)
    array([[3., 4.],
           [0., 9.]], dtype=float32)
    """
    path, name = host.path(ckpt_path, "ckpt_path"), host.string(old_tensor_name, "old_tensor_name")
    rows = _vector(row_remapping, "row_remapping", dtypes.INTEGER)
    columns = _vector(col_remapping, "col_remapping", dtypes.INTEGER)
    initial = _vector(initializing_values, "initializing_values", dtypes.REAL)
    shape = static.integer(num_rows, "num_rows", 0), static.integer(num_cols, "num_cols", 1)

    old = named(stored_tensors(path), name, path)
    if len(old.shape) != 2 or old.type_number != type_number(dtypes.FLOAT32):
        raise ValueError(f"{old.label} must be a float32 matrix, got {old.dtype} of {old.shape}")
    if (given := (len(rows), len(columns) or old.shape[1])) != shape:
        raise ValueError(f"the remappings give shape {given}, expected {shape}")
    columns = columns if columns.size else np.arange(shape[1])
    old_rows = _sources(rows, "row", old.shape[0])
    old_columns = _sources(columns, "column", old.shape[1])
    found = np.outer(rows >= 0, columns >= 0)
    if initial.size != (missing := np.count_nonzero(~found)):
        raise ValueError(f"initializing_values must have {missing} elements, got {initial.size}")

    result = np.empty(shape, np.float32)
    result[~found] = initial
    if old_rows.size:
        first, last = int(old_rows.min()), int(old_rows.max())
        band = old.read(Slice(old.shape, (Extent(first, last + 1 - first), WHOLE_AXIS)))
        result[found] = band[np.ix_(old_rows - first, old_columns)].ravel()
    return result


def _vector(value: Any, name: str, kind: dtypes.Kind) -> np.ndarray:
    host.require_untraced(value, name)
    vector = host.array(value, name, kind) if np.size(value) else np.zeros(0, np.int64)
    if kind is dtypes.INTEGER and vector.ndim != 1:
        raise ValueError(f"{name} must be a vector, got shape {vector.shape}")
    return vector.ravel()


def _sources(remapping: np.ndarray, name: str, size: int) -> np.ndarray:
    sources = remapping[remapping >= 0]
    require(lambda old: old < size, f"old {name} {{}} is out of range for size {size}", sources)
    distinct, counts = np.unique(sources, return_counts=True)
    require(lambda _, count: count == 1, f"old {name} {{}} is used {{}} times", distinct, counts)
    return sources
