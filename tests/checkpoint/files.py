"""Tensors to save, and the two libraries' ways to save and restore them."""

import numpy as np

from jaxops import raw_ops
from jaxops._src.base import dtypes
from tests.support import assert_close, call_tensorflow, tensorflow, to_tensorflow
from tests.table.entry import Data

_data = Data(0)
TENSORS = {
    **{dtype.name: _data.normal(2, 3, dtype=dtype) for dtype in sorted(dtypes.ANY.dtypes, key=str)},
    "extremes": np.int64([-(2**63), 2**63 - 1]),
    "specials": np.float32([np.nan, np.inf, -0.0]),
    "scalar": np.array(2.5),
    "transposed": _data.normal(3, 4).T,
    "empty": np.zeros((0, 3), np.float32),
    "words/é": _data.values(12, object).reshape(3, 4),
    "word": np.array(b"a\0", object),
    "no words": np.zeros((2, 0), object),
}


def in_jaxops(tf_op, **arguments):
    result = getattr(raw_ops, tf_op)(**arguments)
    return result if isinstance(result, list) else [result]


def in_tensorflow(tf_op, **arguments):
    if tf_op.startswith("Restore"):
        return call_tensorflow(tf_op, arguments)
    converted = {name: to_tensorflow(value) for name, value in arguments.items()}
    return getattr(tensorflow().raw_ops, tf_op)(**converted)


def save_v2(library, path, names, specs, tensors):
    library("SaveV2", prefix=str(path), tensor_names=names, shape_and_slices=specs, tensors=tensors)


def save_v1(library, path, names, specs, tensors):
    library(
        "SaveSlices", filename=str(path), tensor_names=names, shapes_and_slices=specs, data=tensors
    )


def restore_v2(library, path, name, spec, dtype):
    arguments = dict(tensor_names=[name], shape_and_slices=[spec], dtypes=[dtype])
    return library("RestoreV2", prefix=str(path), **arguments)[0]


def restore_v1(library, path, name, spec, dtype):
    arguments = dict(tensor_name=name, shape_and_slice=spec, dt=dtype)
    return library("RestoreSlice", file_pattern=str(path), **arguments)[0]


def contents(reader):
    return {name: reader.get_tensor(name) for name in reader.get_variable_to_shape_map()}


def assert_same(got, want):
    assert_close(got, want, exact=True)
