"""The ops that save, restore and merge checkpoints."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxops._src.base import files, host, raw, static
from jaxops._src.base.declaration import op
from jaxops._src.checkpoint.bundle import Bundle, index_path
from jaxops._src.checkpoint.bundle_writing import merge_bundles, write_bundle
from jaxops._src.checkpoint.listings import listed
from jaxops._src.checkpoint.reader import (
    PathLike,
    matching_files,
    named,
    no_checkpoint,
    stored_tensors,
)
from jaxops._src.checkpoint.slice_file import slice_file_tensors, write_slice_file
from jaxops._src.checkpoint.slices import parsed_slice, require_disjoint
from jaxops._src.checkpoint.sorted_table import SortedTable
from jaxops._src.checkpoint.stored_tensor import Parts, StoredTensor, shown

Strings = Sequence[str | bytes] | np.ndarray


@op("SaveV2", kind="host", effect=True)
def save(
    prefix: PathLike,
    tensor_names: Strings,
    shape_and_slices: Strings | None,
    tensors: Sequence[Any],
) -> None:
    """Writes named tensors as a TensorFlow checkpoint in the V2 format.

    The files are `<prefix>.index` and `<prefix>.data-00000-of-00001`, and missing folders are made.
    If the save fails or is killed, the prefix holds the previous checkpoint or the new one, whole.

    Args:
        prefix: The start of the files' names. Files that are replaced keep their permissions.
        tensor_names: A name for each tensor. Slices of one tensor share theirs.
        shape_and_slices: For each tensor `""`, or the slice of a larger one that it is: the whole
            shape, and then `start,length` or `-` for each axis, as in `"4 6 0,2:-"`. `None` saves
            them all whole.
        tensors: Arrays of numbers or of strings, which keep their dtypes.

    >>> w = jnp.arange(6).reshape(3, 2)
    >>> ops.train.save(logdir / "model", ["w", "w"], ["3 2 0,1:-", "3 2 1,2:-"], [w[:1], w[1:]])
    >>> ops.train.restore(logdir / "model", ["w"], ["3 2 -:1,1"])[0].tolist()
    [[1], [3], [5]]
    """
    write_bundle(host.path(prefix, "prefix"), _parts(tensor_names, shape_and_slices, tensors))


@op(
    "RestoreV2",
    kind="host",
    shape_and_slices=raw.keyword("shape_and_slices"),
    dtypes=raw.keyword("dtypes"),
)
def restore(
    prefix: PathLike,
    tensor_names: Strings,
    shape_and_slices: Strings | None = None,
    dtypes: Sequence[Any] | None = None,
) -> list[np.ndarray]:
    """Reads named tensors, or slices of them, from a TensorFlow checkpoint.

    Args:
        prefix: Anything that `load_checkpoint` takes.
        tensor_names: The tensors to read.
        shape_and_slices: As for `save`. They need not be the slices that were saved.
        dtypes: If given, the types that the tensors must have. Nothing is converted.

    >>> ops.train.save(logdir / "model", ["w", "step"], None, [np.float32([1, 2]), 7])
    >>> ops.train.restore(logdir / "model", ["step", "w"])
    [array(7), array([1., 2.], dtype=float32)]
    """
    path = host.path(prefix, "prefix")
    names, specs = _requests(tensor_names, shape_and_slices)
    expected = [None] * len(names) if dtypes is None else list(dtypes)
    if len(expected) != len(names):
        raise ValueError(f"got {len(names)} names and {len(expected)} dtypes")
    tensors = stored_tensors(path)
    requests = zip(names, specs, expected, strict=True)
    return [_read(named(tensors, name, path), spec, dtype) for name, spec, dtype in requests]


@op("MergeV2Checkpoints", kind="host", effect=True)
def merge_v2_checkpoints(
    checkpoint_prefixes: Sequence[PathLike] | np.ndarray,
    destination_prefix: PathLike,
    *,
    delete_old_dirs: bool = True,
    allow_missing_files: bool = False,
) -> None:
    """Moves several V2 checkpoints into one, whose shards they become.

    They may hold different slices of one tensor. If the merge fails or is killed, the destination
    holds its previous checkpoint and the inputs are all there, or it holds the new one.

    Args:
        checkpoint_prefixes: The checkpoints, which are removed afterwards.
        destination_prefix: The prefix of the result.
        delete_old_dirs: Whether to remove the folders that this leaves empty.
        allow_missing_files: Whether to pass over prefixes without a checkpoint. One must have one.

    >>> ops.train.save(logdir / "a", ["w"], None, [1])
    >>> ops.train.save(logdir / "b", ["bias"], None, [2])
    >>> ops.train.merge_v2_checkpoints([logdir / "a", logdir / "b"], logdir / "model")
    >>> ops.train.restore(logdir / "model", ["w", "bias"])
    [array(1), array(2)]
    """
    given = np.asarray(checkpoint_prefixes, object)
    if given.ndim != 1 or not given.size:
        raise ValueError(f"checkpoint_prefixes must list one or more, got shape {given.shape}")
    prefixes = [host.path(prefix, "checkpoint_prefixes") for prefix in given]
    destination = host.path(destination_prefix, "destination_prefix")
    removes_folders = static.flag(delete_old_dirs, "delete_old_dirs")
    if static.flag(allow_missing_files, "allow_missing_files"):
        found = [prefix for prefix in prefixes if files.exists(index_path(prefix))]
        if not found:
            raise no_checkpoint(", ".join(prefixes))
        prefixes = found
    merge_bundles([Bundle(SortedTable(index_path(prefix))) for prefix in prefixes], destination)
    for prefix in prefixes if removes_folders else []:
        files.remove_empty_folder(os.path.dirname(prefix))


@op("SaveSlices", kind="host", effect=True)
def save_slices(
    filename: PathLike,
    tensor_names: Strings,
    shapes_and_slices: Strings | None,
    data: Sequence[Any],
) -> None:
    """Writes named tensors as one file in TensorFlow's older V1 format.

    The arguments are those of `save`, which is faster and has no limit of 2 GiB on a slice.
    TensorFlow has no `bfloat16`, `uint32` or `uint64` in this format, and reads only the rest.

    >>> ops.train.save_slices(logdir / "old", ["w"], None, [np.float32([1, 2])])
    >>> [path.name for path in logdir.iterdir()], ops.train.restore(logdir / "old", ["w"])
    (['old'], [array([1., 2.], dtype=float32)])
    """
    write_slice_file(host.path(filename, "filename"), _parts(tensor_names, shapes_and_slices, data))


@op(
    "RestoreSlice",
    kind="host",
    shape_and_slice=raw.keyword("shape_and_slice"),
    dtype=raw.keyword("dt"),
)
def restore_slice(
    file_pattern: PathLike,
    tensor_name: str | bytes,
    shape_and_slice: str | bytes = "",
    dtype: Any = None,
    *,
    preferred_shard: int = -1,
) -> np.ndarray:
    """Reads a tensor, or a slice of it, from files in TensorFlow's older V1 format.

    Args:
        file_pattern: A file, or a shell pattern for several.
        tensor_name: The tensor's name.
        shape_and_slice: As for `save`, or `""` for the whole tensor.
        dtype: If given, the type that the tensor must have.
        preferred_shard: The number of a file, in the order of their names. If it holds all that is
            wanted, the others are not opened.

    >>> ops.train.save_slices(logdir / "old", ["words"], None, [["a", "b", "c"]])
    >>> ops.train.restore_slice(logdir / "old", "words", "3 1,2")
    array([b'b', b'c'], dtype=object)
    """
    pattern = host.path(file_pattern, "file_pattern")
    name = host.string(tensor_name, "tensor_name")
    spec = host.string(shape_and_slice, "shape_and_slice").decode()
    preferred = static.integer(preferred_shard, "preferred_shard", -1)
    paths = matching_files(pattern)
    if 0 <= preferred < len(paths) and (
        near := listed([paths[preferred]], slice_file_tensors).get(name)
    ):
        wanted = parsed_slice(spec, near.shape)
        if wanted.full_shape == near.shape and near.covers(wanted):
            return _read(near, spec, dtype)
    return _read(named(listed(paths, slice_file_tensors), name, pattern), spec, dtype)


def _requests(tensor_names: Any, specs: Any) -> tuple[list[bytes], list[str]]:
    names = host.text(tensor_names, "tensor_names")
    slices = np.full(names.shape, b"", object) if specs is None else host.text(specs, "the slices")
    if names.ndim != 1 or slices.shape != names.shape:
        raise ValueError(
            "tensor_names and the slices must be lists of one length, "
            f"got shapes {names.shape} and {slices.shape}"
        )
    return names.tolist(), [spec.decode() for spec in slices]


def _parts(tensor_names: Any, shape_and_slices: Any, tensors: Any) -> Parts:
    names, specs = _requests(tensor_names, shape_and_slices)
    if not isinstance(tensors, list | tuple):
        raise TypeError(f"the tensors must come in a list, got {type(tensors).__name__}")
    if len(tensors) != len(names):
        raise ValueError(f"got {len(names)} names and {len(tensors)} tensors")
    if not names:
        raise ValueError("expected at least one tensor")
    parts: Parts = {}
    for name, spec, tensor in zip(names, specs, tensors, strict=True):
        if name[:1] in (b"", b"\0"):
            raise ValueError(f"a name cannot be empty or begin with a zero byte, got {name!r}")
        label = f"tensor {shown(name)!r}"
        values = host.array(tensor, label)
        part = parsed_slice(spec, values.shape)
        if part.shape != values.shape:
            raise ValueError(f"{label} has shape {values.shape}, but {spec!r} has {part.shape}")
        parts.setdefault(name, []).append((part, values))
        first, first_values = parts[name][0]
        if (first.full_shape, first_values.dtype) != (part.full_shape, values.dtype):
            raise ValueError(
                f"{label} is given as {first_values.dtype} of shape {first.full_shape}, "
                f"and as {values.dtype} of shape {part.full_shape}"
            )
    for name, pieces in parts.items():
        require_disjoint([part for part, _ in pieces], f"tensor {shown(name)!r}")
    return parts


def _read(tensor: StoredTensor, spec: str, dtype: Any) -> np.ndarray:
    if dtype is not None and tensor.dtype is not None and np.dtype(dtype) != tensor.dtype:
        raise TypeError(f"{tensor.label} is of {tensor.dtype}, expected {np.dtype(dtype)}")
    return tensor.read(parsed_slice(spec, tensor.shape))
