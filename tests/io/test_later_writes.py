"""Writing to a NumPy argument after a call changes neither its result nor what it stored."""

import numpy as np
import pytest

import jaxops as ops
from jaxops import io, strings

UNCHANGED = {
    "decode_compressed": io.decode_compressed,
    "as_string": ops.dtypes.as_string,
    "join": lambda texts: strings.join([texts]),
    "reduce_join": lambda texts: strings.reduce_join(texts, []),
    "string_split": lambda texts: strings.string_split(texts).values,
    "string_ngrams": lambda texts: ops.string_ngrams(texts, [0, 1], [1]).ngrams,
    "decode_csv": lambda texts: io.decode_csv(texts, [""])[0],
    "a default of decode_csv": lambda texts: io.decode_csv([","], [texts, ""])[0],
    "a default of a feature": lambda texts: io.parse_single_example(
        b"", {"a": io.FixedLenFeature([1], bytes, texts)}
    )["a"],
    "the files of a reader": io.identity_reader,
}


@pytest.mark.parametrize("name", UNCHANGED)
def test_a_result_that_equals_its_argument_is_no_view_of_it(name):
    texts = np.array([b"word"], object)
    result = UNCHANGED[name](texts)
    texts[:] = b"other"
    assert list(result) == [b"word"]


@pytest.mark.parametrize("dtype", [np.int64, np.float32])
def test_a_feature_keeps_its_shape_and_default(dtype):
    shape, default = np.array([1]), np.array([5], dtype)
    features = {"a": io.FixedLenFeature(shape, dtype, default)}
    shape[:] = default[:] = 7
    io.parse_single_example(b"", features)["a"][:] = 7
    assert io.parse_single_example(b"", features)["a"].tolist() == [5]
