"""Restoring checkpoints that are in the page cache. Both sides verify the checksums."""

import functools
import tempfile
from collections.abc import Iterator
from typing import Any

import numpy as np

import jaxops as ops
from benchmarks.harness import Side, in_tensorflow, tf

_FOLDER = tempfile.TemporaryDirectory()


def restoring(count: int, size: int) -> Iterator[Side]:
    prefix, names = f"{_FOLDER.name}/model", [f"layer{i}/kernel" for i in range(count)]
    values = np.random.default_rng(0).standard_normal(size, np.float32)
    ops.train.save(prefix, names, None, [values] * count)

    def ends(tensors: Any) -> list[Any]:
        return [tensors[0], tensors[-1]]

    def restore_in_tensorflow() -> Any:
        specs, dtypes = [""] * count, [tf.float32] * count
        return tf.raw_ops.RestoreV2(
            prefix=prefix, tensor_names=names, shape_and_slices=specs, dtypes=dtypes
        )

    yield Side("jaxops", lambda: ops.train.restore(prefix, names), view=ends)
    yield from in_tensorflow(restore_in_tensorflow, view=ends)


WORKLOADS = {
    "restore 1 GiB in 256 tensors": functools.partial(restoring, 256, 2**20),
    "restore 2,000 tensors of 4 KiB": functools.partial(restoring, 2000, 2**10),
}
