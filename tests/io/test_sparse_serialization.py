import jax.numpy as jnp
import numpy as np
import pytest

import jaxops as ops
from jaxops.sparse import SparseTensor, deserialize_sparse
from tests.sparse.examples import HUGE, M
from tests.support import assert_close, tensorflow
from tests.table.entry import Data

pytestmark = pytest.mark.quick


@pytest.mark.parametrize("values", [[1.0, 2, 3], ["", "é", "x" * 300], np.ones(3, jnp.bfloat16)])
def test_a_padded_tensor_goes_to_tensorflow_and_back(values):
    tf, a = tensorflow(), M.with_values(values)
    theirs = tf.io.deserialize_many_sparse(ops.io.serialize_many_sparse(a.pad_to(5)), a.dtype)
    assert_close(
        ops.io.deserialize_many_sparse(tf.io.serialize_many_sparse(theirs).numpy(), a.dtype), a
    )


def test_wide_ids_and_a_huge_shape_keep_their_bits():
    strings = ops.io.serialize_sparse(SparseTensor([[10**9 - 1, 5]], ops.wide([2**60]), HUGE))
    parts = ops.raw_ops.DeserializeSparse(serialized_sparse=strings, dtype=np.int64)
    assert [part.tolist() for part in parts] == [[[10**9 - 1, 5]], [2**60], list(HUGE)]
    with pytest.raises(ValueError, match="does not fit int32"):
        deserialize_sparse(strings, np.int64)


@pytest.mark.parametrize("dtype", [np.int8, np.float16, np.complex64, bool, object])
def test_reads_elements_that_are_listed_one_by_one(dtype):
    values, strings = Data(0).values(1, dtype), ops.io.serialize_sparse(M)
    listed = tensorflow().make_tensor_proto(values, shape=[3])
    strings[1] = listed.SerializeToString()
    assert deserialize_sparse(strings, dtype).values.tolist() == values.tolist() * 3


@pytest.mark.parametrize("values", [[1.0, 2, 3], ["a", "bc", ""]])
def test_damaged_strings_are_read_or_refused_and_nothing_else(values):
    a, rng, refusals = M.with_values(values), np.random.default_rng(0), []
    for _ in range(400):
        strings, part = ops.io.serialize_sparse(a), rng.integers(3)
        data = bytearray(strings[part])
        data[rng.integers(len(data))] = rng.integers(256)
        strings[part] = bytes(data[: rng.choice([len(data), rng.integers(len(data))])])
        try:
            ops.raw_ops.DeserializeSparse(serialized_sparse=strings, dtype=a.dtype)
        except (TypeError, ValueError) as error:
            refusals.append(str(error))
    assert len(refusals) > 200
    assert all("serialized_sparse[]" in refusal for refusal in refusals)


def test_a_few_bytes_cannot_claim_a_huge_tensor():
    strings = ops.io.serialize_sparse(M)
    strings[1] = tensorflow().make_tensor_proto(1.0, shape=[2**40]).SerializeToString()
    with pytest.raises(ValueError, match="is damaged"):
        deserialize_sparse(strings, np.float32)
