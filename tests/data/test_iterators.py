import collections
import dataclasses
import tracemalloc

import jax
import numpy as np
import pytest

from jaxops import data, immutable_const, io, raw_ops
from tests.support import assert_close, from_tensorflow, import_or_skip, tensorflow

pytestmark = pytest.mark.quick

WORDS = [b"a", b"\xff", b"c", b"d"]


@pytest.fixture
def reader(tmp_path):
    (tmp_path / "words").write_bytes(b"\n".join(WORDS))
    return io.text_line_reader(tmp_path / "words")


@pytest.fixture(params=["list", "array", "reader", "Grain"])
def source(request, reader):
    if request.param == "Grain":
        return import_or_skip("grain").MapDataset.source(WORDS)
    return {"list": WORDS, "array": np.array(WORDS, object), "reader": reader}[request.param]


def test_an_iterator_resumes_and_starts_again(source):
    first, second = data.make_iterator(source), data.make_iterator(source)
    assert [data.iterator_get_next(first), data.iterator_get_next_sync(first)] == WORDS[:2]
    data.deserialize_iterator(second, data.serialize_iterator(first))
    assert list(second) == list(first) == WORDS[2:]
    assert list(data.make_iterator(source, first)) == WORDS


def test_a_stored_position_still_opens():
    iterator = data.make_iterator(WORDS)
    data.deserialize_iterator(iterator, '{"version": 1, "state": {"next": 3, "length": 4}}')
    assert list(iterator) == WORDS[3:]


def test_what_cannot_be_resumed_says_so():
    with pytest.raises(TypeError, match="a generator cannot be resumed"):
        data.serialize_iterator(data.make_iterator(word for word in WORDS))
    state = data.serialize_iterator(data.make_iterator(WORDS))
    with pytest.raises(ValueError, match="expected a place among 3 items"):
        data.deserialize_iterator(data.make_iterator(WORDS[1:]), state)
    with pytest.raises(ValueError, match="expected an iterator's state"):
        data.deserialize_iterator(data.make_iterator(WORDS), "[]")


def test_components_and_the_end_are_tensorflows():
    tf = tensorflow()
    dataset = tf.data.Dataset.from_tensors({"b": np.float32([1, 2]), "a": "word"})
    layout = dict(output_types=[object, np.float32], output_shapes=[[], [None]])
    ours, theirs = raw_ops.AnonymousIterator(**layout), iter(dataset)
    raw_ops.MakeIterator(dataset=dataset.as_numpy_iterator(), iterator=ours)
    want = [*map(from_tensorflow, tf.nest.flatten(next(theirs)))]
    assert_close(raw_ops.IteratorGetNext(iterator=ours, **layout), want)
    end = data.iterator_get_next_as_optional(ours)
    assert bool(end.has_value) is bool(theirs.get_next_as_optional().has_value()) is False
    with pytest.raises(EOFError, match="iterator_get_next: the iterator has no more elements"):
        data.iterator_get_next(ours)


def test_an_optional_holds_the_leaves():
    optional = data.iterator_get_next_as_optional(data.make_iterator([([1, 2], 0.5)]))
    assert_close(data.optional_get_value(optional), [np.int32([1, 2]), np.float32(0.5)])


def test_elements_are_checked():
    with pytest.raises(ValueError, match="call make_iterator"):
        next(data.anonymous_iterator())
    iterator = data.anonymous_iterator([np.int32], [[2]])
    data.make_iterator([[1, 2], [1], np.float32([1, 2])], iterator)
    assert next(iterator) == [1, 2]
    with pytest.raises(ValueError, match=r"component 0 must have shape \(2,\)"):
        next(iterator)
    with pytest.raises(TypeError, match="component 0 must be int32, got float32"):
        next(iterator)


Pair = collections.namedtuple("Pair", "x y")


@jax.tree_util.register_dataclass
@dataclasses.dataclass
class Batch:
    parts: dict


@pytest.mark.parametrize(
    "dataset",
    [
        lambda rows: rows,
        list,
        collections.deque,
        lambda rows: [Batch({"z": row, "a": 1}) for row in rows],
        lambda rows: rows.view("i8,i8")[:, 0],
        lambda rows: [{"z": Pair(row, 0), "a": 1} for row in rows],
    ],
)
def test_elements_do_not_change_with_the_data_set(dataset):
    rows = np.arange(6).reshape(3, 2)
    want, iterator = repr(list(dataset(rows))), data.make_iterator(dataset(rows))
    first = next(iterator)
    rows[:] = 7
    assert repr([first, *iterator]) == want


def test_elements_share_no_memory_with_their_source(tmp_path):
    def refilled(buffer):
        for number in range(3):
            buffer[0] = number
            yield buffer

    for buffer in (np.zeros(1, int), bytearray(1)):
        assert [each[0] for each in list(data.make_iterator(refilled(buffer)))] == [0, 1, 2]
    for rows in (np.zeros((2, 2)), np.memmap(tmp_path / "rows", float, "w+", shape=(2, 2))):
        iterator = data.make_iterator(rows)
        start = data.serialize_iterator(iterator)
        next(iterator)[:] = 7
        data.deserialize_iterator(iterator, start)
        assert next(iterator).tolist() == rows[0].tolist() == [0, 0]


def test_an_array_on_the_disk_is_not_loaded(tmp_path):
    rows = np.memmap(tmp_path / "rows", np.uint8, "w+", shape=(2**12, 2**12))
    constant = immutable_const(np.uint8, rows.shape, tmp_path / "rows")
    for dataset in (
        rows,
        np.asarray(rows)[1:],
        constant,
        [{"x": row} for row in np.split(rows, 64)],
    ):
        tracemalloc.start()
        next(data.make_iterator(dataset))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < rows.nbytes / 8


def test_a_handle_finds_its_iterator():
    iterator = data.make_iterator(WORDS)
    assert data.iterator_from_string_handle(data.iterator_to_string_handle(iterator)) is iterator


def test_a_reader_feeds_grain_and_resumes_with_it(reader):
    import_or_skip("grain")

    def pipeline():
        return iter(reader.as_grain_dataset().map(bytes.hex).batch(2, batch_fn=list))

    first, second = pipeline(), pipeline()
    assert next(first) == ["61", "ff"]
    second.set_state(first.get_state())
    assert list(second) == list(first) == [["63", "64"]]
