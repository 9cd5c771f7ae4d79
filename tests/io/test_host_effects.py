"""What would change a file, a reader or an iterator refuses to run under a trace."""

import types

import jax
import numpy as np
import pytest
from jax.experimental import io_callback

import jaxops as ops
from jaxops import data, io, raw_ops
from jaxops._src.base import host
from tests.support import import_or_skip

LAYOUT = dict(output_types=[object], output_shapes=[[]])
RECORDS = [b"a", b"b", b"c", b"d"]

EFFECTS = {
    "next(Reader)": lambda h: next(h.reader),
    "next(Reader.batches)": lambda h: next(h.batches),
    "Reader.restore_state": lambda h: h.reader.restore_state(h.start),
    "Reader.reset": lambda h: h.reader.reset(),
    "Reader.skip_file": lambda h: h.reader.skip_file(),
    "reader_read": lambda h: io.reader_read(h.reader),
    "reader_read_up_to": lambda h: io.reader_read_up_to(h.reader, None, 2),
    "reader_restore_state": lambda h: io.reader_restore_state(h.reader, h.start),
    "reader_reset": lambda h: io.reader_reset(h.reader),
    "record_input": lambda h: ops.random.record_input(h.path),
    "next(record_input)": lambda h: next(h.shuffled),
    "RecordInput (record_input)": lambda h: raw_ops.RecordInput(file_pattern=h.path),
    "TFRecordWriter": lambda h: io.TFRecordWriter(h.path),
    "TFRecordWriter.write": lambda h: h.writer.write("traced"),
    "TFRecordWriter.flush": lambda h: h.writer.flush(),
    "TFRecordWriter.close": lambda h: h.writer.close(),
    "write_file": lambda h: io.write_file(h.path, ""),
    "next(Iterator)": lambda h: next(h.iterator),
    "make_iterator": lambda h: data.make_iterator([], h.iterator),
    "iterator_get_next": lambda h: data.iterator_get_next(h.iterator),
    "iterator_get_next_sync": lambda h: data.iterator_get_next_sync(h.iterator),
    "iterator_get_next_as_optional": lambda h: data.iterator_get_next_as_optional(h.iterator),
    "deserialize_iterator": lambda h: data.deserialize_iterator(h.iterator, h.first),
    "IteratorGetNextSync (iterator_get_next)": lambda h: raw_ops.IteratorGetNextSync(
        iterator=h.iterator, **LAYOUT
    ),
}

TRANSFORMATIONS = [
    lambda f: jax.jit(f)(np.float32(1)),
    lambda f: jax.vmap(f)(np.ones(2, np.float32)),
    lambda f: jax.grad(f)(np.float32(1)),
    lambda f: jax.lax.map(f, np.ones(2, np.float32)),
]


@pytest.fixture
def path(tmp_path):
    with io.TFRecordWriter(tmp_path / "records") as writer:
        for record in RECORDS:
            writer.write(record)
    return tmp_path / "records"


@pytest.mark.parametrize("name", EFFECTS)
def test_an_effect_is_refused_before_it_happens(name, path):
    h = types.SimpleNamespace(path=path, reader=io.tfrecord_reader(path))
    h.iterator, h.writer = data.make_iterator(RECORDS), io.TFRecordWriter(path.with_name("new"))
    h.start, h.first = h.reader.serialize_state(), data.serialize_iterator(h.iterator)
    h.batches, h.shuffled = h.reader.batches(2), ops.random.record_input(path, batch_size=3)
    next(h.reader), next(h.iterator)
    for transformed in TRANSFORMATIONS:
        with pytest.raises(TypeError, match="changes something on the host") as refusal:
            transformed(lambda x: (EFFECTS[name](h), x)[1])
        assert str(refusal.value).startswith(f"{name}: ")
    assert list(h.reader) == list(h.iterator) == RECORDS[1:]
    assert list(io.tfrecord_reader(path)) == RECORDS
    assert next(h.shuffled).tolist() == next(ops.random.record_input(path, batch_size=3)).tolist()
    with h.writer:
        h.writer.write("eager")
    assert list(io.tfrecord_reader(path.with_name("new"))) == [b"eager"]


def test_a_readers_grain_iterator_is_refused_too(path):
    import_or_skip("grain")
    records = iter(io.tfrecord_reader(path).as_grain_dataset())
    with pytest.raises(TypeError, match="changes something on the host"):
        jax.jit(lambda: len(next(records)))()
    assert list(records) == RECORDS


def test_a_callback_takes_a_step_on_each_run():
    numbers, result = data.make_iterator(np.int32([1, 2, 3])), jax.ShapeDtypeStruct((), np.int32)
    step = jax.jit(lambda: io_callback(lambda: next(numbers), result, ordered=True))
    assert [step() for _ in range(3)] == [1, 2, 3]


def test_a_batch_looks_for_a_trace_once(path, monkeypatch):
    looks = []
    batches = io.tfrecord_reader(path).batches(4), ops.random.record_input(path, batch_size=40)
    monkeypatch.setattr(host, "is_tracing", lambda: looks.append(1))
    assert [len(next(each)) for each in batches] == [4, 40]
    assert len(looks) == 2
