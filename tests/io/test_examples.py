import subprocess
import sys

import jax
import numpy as np
import pytest

import jaxops as ops
from jaxops._src.io.example_format import MISSING, parsed_columns
from jaxops._src.io.example_scan import scanned_columns
from jaxops.io import FixedLenFeature, FixedLenSequenceFeature, VarLenFeature
from tests.mutations import assert_decoded_or_refused, mutated
from tests.support import assert_close, from_tensorflow, tensorflow

TYPES = {"ids": np.dtype(np.int64), "é" * 9: np.dtype(np.float32), "": np.dtype(object)}


def random_rows(count, longest=4):
    rng = np.random.default_rng(count)

    def values(dtype):
        size = rng.integers(longest + 1)
        if dtype.kind == "O":
            return np.array([rng.bytes(rng.choice([0, 3, 200])) for _ in range(size)], object)
        numbers = rng.integers(-(2**63), 2**63, size) >> rng.integers(64, size=size)
        return numbers.astype(dtype)

    kinds = TYPES | {"unread": np.dtype(object)}
    return [{k: values(t) for k, t in kinds.items() if rng.random() < 0.8} for _ in range(count)]


@pytest.mark.parametrize(("count", "longest"), [(3, 4), (200, 4), (40, 60), (2051, 1)])
def test_parses_as_tensorflow_does(count, longest):
    tf = tensorflow()
    records = list(map(ops.io.serialize_example, random_rows(count, longest)))
    with jax.enable_x64(True):
        sparse = ops.io.parse_example(records, {k: VarLenFeature(t) for k, t in TYPES.items()})
        padded = {k: FixedLenSequenceFeature([], t, allow_missing=True) for k, t in TYPES.items()}
        dense = ops.io.parse_example(records, padded)
        theirs = tf.io.parse_example(records, {k: tf.io.VarLenFeature(t) for k, t in TYPES.items()})
        for key, want in theirs.items():
            assert_close(sparse[key].indices, want.indices.numpy())
            assert_close(sparse[key].values, want.values.numpy(), exact=True)
            assert_close(dense[key], from_tensorflow(tf.sparse.to_dense(want)), exact=True)


def test_the_scan_agrees_with_protobuf_or_leaves_the_batch_to_it():
    records, wanted = list(map(ops.io.serialize_example, random_rows(20))), list(TYPES.items())
    assert scanned_columns(records, wanted)
    record = ops.io.serialize_example({"ids": [300, -1], "é" * 9: [1.0], "": ["a", "bc"]})
    scanned = 0
    for damaged in mutated(record, 600):
        if columns := scanned_columns([*records, damaged], wanted):
            try:
                assert_close(columns, parsed_columns([*records, damaged], wanted, str), exact=True)
            except ValueError:
                # The damage changed a key, and so lies in a feature that is not wanted.
                assert MISSING in [column.counts[-1] for column in columns]
            scanned += 1
    assert 20 < scanned < 600


def test_many_strings_of_one_size_keep_their_zero_bytes():
    rows = [[b"", b"\0", b"%3d\0" % i, b"x" * (i % 60)] for i in range(300)]
    records = [ops.io.serialize_example({"words": row}) for row in rows]
    (column,) = scanned_columns(records, [("words", np.dtype(object))])
    assert column.values.reshape(300, 4).tolist() == rows
    assert set(map(type, column.values)) == {bytes}


@pytest.mark.parametrize("keys", [["a", "a\0"], ["k" * 8, "k" * 200, "k" * 300], range(700)])
def test_keys_that_are_alike_or_many_are_told_apart(keys):
    keys = list(map(str, keys))
    row = {key: number for number, key in enumerate(keys)}
    others = {f"{key}\0\0": -1 for key in keys} | {f"{key}x": -1 for key in keys}
    records = [ops.io.serialize_example(row | others)] * 20
    for wanted in (keys, keys[:-1]):
        batch = ops.io.parse_example(records, dict.fromkeys(wanted, FixedLenFeature([], np.int64)))
        assert {key: set(batch[key].tolist()) for key in batch} == {k: {row[k]} for k in wanted}


def test_a_feature_that_no_record_has_takes_its_default():
    features = {
        key: FixedLenFeature([], t, np.zeros((), t) if key else "") for key, t in TYPES.items()
    }
    for record in (b"", ops.io.serialize_example({"other": 1})):
        assert scanned_columns([record] * 20, list(TYPES.items()))
        batch = ops.io.parse_example([record] * 20, features)
        assert [batch[key].tolist() for key in TYPES] == [[0] * 20, [0] * 20, [b""] * 20]


def test_records_joined_or_not_packed_are_read():
    unpacked = b"\n\x0f\n\x0d\n\x03ids\x12\x06\x1a\x04\x08\x01\x08\x02"
    joined = ops.io.serialize_example({"ids": [9, 9]}) + ops.io.serialize_example({"ids": [3, 4]})
    batch = ops.io.parse_example([unpacked, joined] * 10, {"ids": FixedLenFeature([2], np.int64)})
    assert batch["ids"].tolist() == [[1, 2], [3, 4]] * 10


def test_damaged_records_are_read_or_refused():
    record = ops.io.serialize_sequence_example({"a": [1, 2]}, {"b": [[1.0], [2.0]]})
    context, lists = {"a": VarLenFeature(np.int64, wide=True)}, {"b": VarLenFeature(np.float32)}
    assert_decoded_or_refused(lambda r: ops.io.parse_example([r], context), mutated(record))
    assert_decoded_or_refused(
        lambda r: ops.io.parse_sequence_example([r], context, lists), mutated(record)
    )


def test_ids_that_do_not_fit_the_device_are_refused_or_wide():
    record = ops.io.serialize_example({"ids": ops.wide([2**40, -5])})
    with pytest.raises(ValueError, match="'ids' holds 1099511627776, which does not fit int32"):
        ops.io.parse_single_example(record, {"ids": VarLenFeature(np.int64)})
    ids = ops.io.parse_single_example(record, {"ids": VarLenFeature(np.int64, wide=True)})["ids"]
    assert ids.values.to_numpy().tolist() == [2**40, -5]


def test_width_and_size_give_batches_one_shape():
    def parse(*rows):
        records = [ops.io.serialize_example({"x": np.float32(row)}) for row in rows]
        return ops.io.parse_example(records, {"x": VarLenFeature(np.float32, width=3, size=4)})["x"]

    assert jax.eval_shape(lambda a: a, parse([1], [])).values.shape == (4,)
    assert jax.tree.structure(parse([1], [])) == jax.tree.structure(parse([1, 2, 3], [4]))
    assert parse([1, 2], [4]).to_dense().tolist() == [[1, 2, 0], [4, 0, 0]]
    with pytest.raises(ValueError, match="example 1 has 4 values, more than width=3"):
        parse([], [1, 2, 3, 4])
    with pytest.raises(ValueError, match="has 5 entries, more than size=4"):
        parse([1, 2, 3], [4, 5])


@pytest.mark.parametrize("order", ["ours(); theirs()", "theirs(); ours()"])
def test_the_protos_do_not_clash_with_tensorflows_or_tensorboards(order, tmp_path):
    tensorflow()
    script = f"""
import sys
def ours():
    import jaxops as ops
    ops.train.save(sys.argv[1], ["a"], None, [ops.io.serialize_example(dict(a=1))])
def theirs():
    import tensorboard.compat.proto.event_pb2, tensorflow as tf
    tf.train.Example()
{order}
import tensorflow as tf
record = tf.train.load_checkpoint(sys.argv[1]).get_tensor("a")
assert tf.train.Example.FromString(record).features.feature["a"].int64_list.value == [1]
"""
    subprocess.run([sys.executable, "-c", script, tmp_path / "model"], check=True)
