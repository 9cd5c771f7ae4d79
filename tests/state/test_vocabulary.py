import uuid

import numpy as np
import pytest

import jaxops as ops
from tests.state.test_hash_table import contents
from tests.support import tensorflow

pytestmark = pytest.mark.quick

COLUMNS = b" a \t 7 \t1e3\n\xff\t+8\t-.5\tmore\n\t-9000000000\tinf\n"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "wörds.txt"


def loaded(path, data, key_index=-2, value_index=-1, types=(bytes, np.int64), **options):
    path.write_bytes(data)
    table = ops.hash_table(*types)
    return ops.initialize_table_from_text_file(table, path, key_index, value_index, **options)


@pytest.mark.parametrize(
    ("types", "key_index", "value_index", "options"),
    [
        ((object, np.int64), -2, -1, dict(offset=5)),
        ((np.int64, object), -1, 0, dict(vocab_size=2)),
        ((object, np.int64), 0, 1, dict(offset=5)),
        ((np.int64, np.float32), 1, 2, {}),
        ((object, object), 0, -2, dict(delimiter="e")),
    ],
)
def test_follows_tensorflow(path, types, key_index, value_index, options):
    tf = tensorflow()
    ours = loaded(path, COLUMNS, key_index, value_index, types, **options)
    keys, values = (tf.as_dtype(np.dtype(dtype)) for dtype in types)
    handle = tf.raw_ops.HashTableV2(
        key_dtype=keys, value_dtype=values, shared_name=uuid.uuid4().hex
    )
    columns = dict(filename=str(path), key_index=key_index, value_index=value_index)
    tf.raw_ops.InitializeTableFromTextFileV2(table_handle=handle, **columns, **options)
    theirs = tf.raw_ops.LookupTableExportV2(table_handle=handle, Tkeys=keys, Tvalues=values)
    assert contents(ours) == dict(zip(*(part.numpy().tolist() for part in theirs), strict=True))


@pytest.mark.parametrize("mark", [b"", b"\xef\xbb\xbf"])
@pytest.mark.parametrize("ending", [b"\n", b"\r\n", b"\r", b"\r\r\n"])
@pytest.mark.parametrize("last_endings", [0, 1, 3])
def test_any_line_ending_and_a_byte_order_mark(path, mark, ending, last_endings):
    words = [b"007", "a\u2028b\x85\x0c".encode(), b" "]
    table = loaded(path, mark + ending.join(words) + ending * last_endings)
    assert contents(table) == {word: number for number, word in enumerate(words)}


def test_a_cr_within_a_line_moves_no_id(path):
    tf, table = tensorflow(), loaded(path, b"a\rx\nb\n")
    lines = tf.lookup.TextFileInitializer(str(path), tf.string, -2, tf.int64, -1)
    theirs = tf.lookup.StaticHashTable(lines, -1)[tf.constant([b"a\rx", b"b"])]
    assert theirs.numpy().tolist() == [0, 1]
    assert contents(table) == {b"a\rx": 0, b"b": 1}


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"a\t1\r\n\r\nb\t2", "line 2: the line is empty"),
        (b"a\t1\rb,2", "line 2: b'b,2' has no column 1"),
        (b"a\t1\nb\t2\nc\t1.0", "line 3: b'1.0' cannot be read as int64"),
        (b"a\t1_0", "line 1: b'1_0' cannot be read"),
        (b"a\t%d" % 2**63, "line 1: .* cannot be read as int64"),
        (b"a\t1\na\t1\na\t2", "line 3: the key b'a' has another value in line 1"),
        ("a\t1".encode("utf-16"), "is UTF-16; save it as UTF-8"),
    ],
)
def test_a_bad_line_is_named(path, data, message):
    with pytest.raises(ValueError, match=f"wörds.txt.*{message}"):
        loaded(path, data, 0, 1)


def test_a_vocabulary_can_be_extended(path):
    path.write_text("cat\ndog\n")
    table = ops.initialize_table_from_text_file(ops.state.HashTable(str, int), str(path), -2, -1)
    assert table.find_or_assign(["eel", "cat"]).rows.tolist() == [2, 0]
