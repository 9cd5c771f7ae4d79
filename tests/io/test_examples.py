import itertools
import subprocess
import sys

import jax
import numpy as np
import pytest

import jaxops as ops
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


@pytest.mark.parametrize(("count", "longest"), [(3, 4), (200, 4), (40, 60)])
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


def field(number, contents):
    return bytes([number << 3 | 2, len(contents)]) + contents


def entry(key, value):
    return field(1, field(1, key) + field(2, value))


def integers(*values):
    return field(3, field(1, bytes(values)))


def outcome(parse, *arguments):
    """The values of the feature `a` in the last record, or `None` if the batch is refused."""
    try:
        a = parse(*arguments)["a"]
    except (ValueError, tensorflow().errors.InvalidArgumentError):
        return None
    rows, values = np.asarray(a.indices)[:, 0], np.asarray(a.values)
    return values[rows == len(arguments[0]) - 1].tolist()


def parsers(io):
    return (
        io.parse_example,
        lambda records, features: io.parse_sequence_example(records, features)[0],
        lambda records, features: io.parse_sequence_example(records, None, features)[1],
    )


ODD_ENTRIES = {
    "a key that is not UTF-8": (b"\xff", integers(1), [2]),
    "a damaged feature that is not wanted": (b"z", b"\x1a\x09\xff", [2]),
    "a key that begins alike": (b"a\0", integers(1), [2]),
    "the key again": (b"a", integers(3, 4), [3, 4]),
    "no list": (b"a", b"", []),
    "an empty list": (b"a", field(3, b""), []),
    "an empty list of another type": (b"a", field(1, b""), None),
    "an unknown type": (b"a", field(4, b""), None),
    "an unknown field in the list": (b"a", field(3, field(2, b"\1")), None),
    "a damaged list": (b"a", integers(200), None),
}


@pytest.mark.parametrize("case", ODD_ENTRIES)
def test_an_odd_entry_gives_tensorflows_answer_in_any_batch(case):
    tf, (key, feature, want) = tensorflow(), ODD_ENTRIES[case]

    def record(*pairs):
        context = b"".join(entry(key, value) for key, value in pairs)
        return field(1, context) + field(2, b"".join(entry(k, field(1, v)) for k, v in pairs))

    plain, odd = record((b"a", integers(2))), record((b"a", integers(2)), (key, feature))
    assert outcome(tf.io.parse_example, [odd], {"a": tf.io.VarLenFeature(tf.int64)}) == want
    for parse, others in itertools.product(parsers(ops.io), (0, 31)):
        assert outcome(parse, [plain] * others + [odd], {"a": VarLenFeature(np.int64)}) == want


def test_a_damaged_record_gives_one_answer_and_spoils_no_other():
    record = ops.io.serialize_sequence_example({"a": ["x", "yz"], "b": 1}, {"a": [["x"], ["yz"]]})
    features, refusals = {"a": VarLenFeature(bytes)}, 0
    for parse, damaged in itertools.product(parsers(ops.io), mutated(record, 150)):
        alone = outcome(parse, [damaged], features)
        assert outcome(parse, [record] * 20 + [damaged], features) == alone
        after = outcome(parse, [damaged, record], features)
        assert after == (None if alone is None else [b"x", b"yz"])
        refusals += alone is None
    assert 0 < refusals < 450


def test_a_changed_record_that_both_accept_gives_tensorflows_values():
    tf, answers = tensorflow(), set()
    record = ops.io.serialize_sequence_example({"a": ["x", "yz"], "b": 1}, {"a": [["x"], ["yz"]]})
    pairs = zip(parsers(ops.io), parsers(tf.io), strict=True)
    for (ours, theirs), changed in itertools.product(pairs, mutated(record, 300)):
        got = outcome(ours, [changed], {"a": VarLenFeature(bytes)})
        want = outcome(theirs, [changed], {"a": tf.io.VarLenFeature(tf.string)})
        if got is not None and want is not None:
            assert got == want, changed
            answers.add(tuple(got))
    assert len(answers) > 2


@pytest.mark.parametrize("place", ["entry", "key", "value", "step"])
def test_a_damaged_tag_does_not_pass_for_a_missing_feature(place):
    def tagged(name, number, contents):
        return field(9 if name == place else number, contents)

    def one_entry(value):
        return tagged("entry", 1, tagged("key", 1, b"a") + tagged("value", 2, value))

    record = field(1, one_entry(integers(2))) + field(2, one_entry(tagged("step", 1, integers(2))))
    for parse in parsers(ops.io)[2 * (place == "step") :]:
        with pytest.raises(ValueError, match="example 1 is damaged"):
            parse([b"", record], {"a": VarLenFeature(np.int64)})


def test_an_error_names_the_record_among_good_ones():
    good, features = field(1, entry(b"a", integers(2))), {"a": VarLenFeature(np.int64)}
    for feature, fault in [(integers(200), "is damaged"), (field(2, b""), "is a float_list")]:
        with pytest.raises(ValueError, match=f"feature 'a' of example 2 {fault}"):
            ops.io.parse_example([good, b"", field(1, entry(b"a", feature)), good], features)


def test_strings_keep_their_zero_bytes():
    rows = [[b"", b"\0", b"%3d\0" % i] for i in range(3)]
    records = [ops.io.serialize_example({"words": row}) for row in rows]
    batch = ops.io.parse_example(records, {"words": FixedLenFeature([3], bytes)})
    assert batch["words"].tolist() == rows


def test_a_feature_that_no_record_has_takes_its_default():
    features = {
        key: FixedLenFeature([], t, np.zeros((), t) if key else "") for key, t in TYPES.items()
    }
    for record in (b"", ops.io.serialize_example({"other": 1})):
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
