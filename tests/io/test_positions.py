"""A saved position knows its file."""

import json
import pickle

import pytest

from jaxops import data, io
from jaxops._src.io import position
from tests.io.test_readers import CASES, FRAMED, RECORDS
from tests.support import import_or_skip

OTHER_DATA = "holds other data than"


@pytest.fixture
def part(tmp_path):
    def written(folder, contents, name="part-0"):
        io.write_file(tmp_path / folder / name, contents)
        return tmp_path / folder / name

    return written


def state_after(count, reader):
    with reader:
        next(reader.batches(count))
    return reader.serialize_state()


def restored(reader, state):
    reader.restore_state(state)
    return reader


@pytest.mark.parametrize("case", [case for case in CASES if "Identity" not in case])
@pytest.mark.parametrize("count", [1, 99], ids=["in the file", "past it"])
def test_a_moved_file_resumes_and_a_namesake_is_refused(case, count, part):
    make, options, (contents, *_) = CASES[case]
    path = part("tue", contents)
    records = list(make(**options, filenames=path))
    state = state_after(count, make(**options, filenames=path))
    path.unlink()
    moved, other = part("moved", contents), part("wed", contents[:-1] + b"?")
    assert list(restored(make(**options, filenames=moved), state)) == records[count:]
    reader = make(**options, filenames=other)
    with pytest.raises(ValueError, match=f"tue.part-0, and the reader has .*wed.*{OTHER_DATA}"):
        reader.restore_state(state)
    assert reader.num_records_produced == 0
    with pytest.raises(ValueError, match=OTHER_DATA):
        io.reader_read(restored(make(**options), state), [other])


@pytest.mark.parametrize("place", [0, 500, 999])
def test_large_files_with_one_header_are_told_apart(place, part, monkeypatch):
    monkeypatch.setattr(position, "_SAMPLED_BYTES", 64)
    lines = [b"id,value\n", *(b"%03d\n" % number for number in range(1000))]
    state = state_after(1, io.text_line_reader(part("tue", b"".join(lines))))
    lines[1 + place] = b"new\n"
    with pytest.raises(ValueError, match=OTHER_DATA):
        restored(io.text_line_reader(part("wed", b"".join(lines))), state)


@pytest.mark.parametrize("sampled_bytes", [1, 2, 3, 2**16])
@pytest.mark.parametrize(
    ("before", "added"), [(b"a\nb\n", b"c\n"), (b"a\nb", b"\nc"), (b"a\r\nb\r", b"\nc")]
)
def test_a_file_that_has_grown_resumes(before, added, sampled_bytes, part, monkeypatch):
    monkeypatch.setattr(position, "_SAMPLED_BYTES", sampled_bytes)
    state = state_after(2, io.text_line_reader(part("tue", before)))
    assert list(restored(io.text_line_reader(part("tue", before + added)), state)) == [b"c"]


def test_a_line_that_has_grown_is_not_given_in_halves(part):
    state = state_after(2, io.text_line_reader(part("tue", b"a\n12")))
    with pytest.raises(ValueError, match=r"byte 4 on: .* in the middle of a line"):
        next(restored(io.text_line_reader(part("tue", b"a\n1234\n")), state))


def test_a_file_that_is_replaced_is_refused_unless_none_of_it_was_given(part):
    reader = io.tfrecord_reader(part("tue", b"not yet"))
    with pytest.raises(ValueError, match="cut off"):
        next(reader)
    part("tue", FRAMED)
    assert next(reader) == RECORDS[0]
    reader.close()
    part("tue", FRAMED[:16] * 99)
    for each in (reader, pickle.loads(pickle.dumps(reader))):
        with pytest.raises(ValueError, match=OTHER_DATA):
            next(each)


def test_a_file_that_is_done_may_be_deleted(part):
    paths = [part("tue", b"a\n"), part("tue", b"b\n", "part-1")]
    reader = io.text_line_reader(paths)
    io.reader_read_up_to(reader, None, 9)
    paths[0].unlink()
    assert list(restored(io.text_line_reader(paths), reader.serialize_state())) == [b"b"]


def test_what_is_no_position_of_this_reader_is_refused(part):
    path = part("tue", b"a\nb\n")
    state, reader = state_after(1, io.text_line_reader(path)), io.text_line_reader(path)
    for other, given, message in [
        (io.tfrecord_reader(path), state, "expected the state of a reader of"),
        (io.text_line_reader(part("tue", b"a\nb\n", "b")), state, "is in .* and the reader has"),
        (reader, state[:-2], "expected a reader's state"),
        (reader, state.replace(b'"version": 2', b'"version": 3'), "version 2 or earlier, got 3"),
        (reader, state.replace(b'"offset": 2', b'"offset": -2'), "expected a whole position"),
        (reader, state.replace(b'"sample": [4, ', b'"sample": ['), "expected a whole position"),
        (reader, state_after(9, io.text_line_reader([path] * 2)), "is past 2 files"),
    ]:
        with pytest.raises(ValueError, match=message):
            other.restore_state(given)


FIRST_POSITIONS = {
    "TFRecordReaderV2": (["TFRecords", ""], 16),
    "TFRecordReaderV2 GZIP": (["TFRecords", "GZIP"], 16),
    "TextLineReaderV2": (["Lines", 2], 7),
    "FixedLengthRecordReaderV2": (["FixedLengths", 3, 2, 4, 3, "ZLIB"], 5),
    "FixedLengthRecordReaderV2 hop 1": (["FixedLengths", 3, 1, 1, 1, ""], 2),
    "FixedLengthRecordReaderV2 hop 5": (["FixedLengths", 3, 1, 1, 5, ""], 4),
    "WholeFileReaderV2": (["WholeFiles", True], 0),
    "IdentityReaderV2": (["WholeFiles", False], 0),
}


def of_version_1(options, offset):
    place = dict(files=0, records=1, current="elsewhere/0", offset=offset, number=1)
    return json.dumps(dict(version=1, reader=options, **place))


@pytest.mark.parametrize("case", CASES)
def test_a_position_of_version_1_restores(case, part):
    (make, options, contents), state = CASES[case], of_version_1(*FIRST_POSITIONS[case])
    paths = [part("tue", each, str(number)) for number, each in enumerate(contents)]
    reader = make(**options, filenames=paths)
    iterator = data.make_iterator(reader)
    data.deserialize_iterator(iterator, json.dumps(dict(version=1, bytes=state)))
    rest = list(make(**options, filenames=paths))[1:]
    assert list(iterator) == list(restored(make(**options, filenames=paths), state)) == rest
    import_or_skip("grain")
    grain_iterator = iter(reader.as_grain_dataset())
    grain_iterator.set_state({"reader": state})
    assert list(grain_iterator) == rest


def test_a_position_of_version_1_at_a_cr_or_beyond_the_end(part):
    state = of_version_1(["Lines", 0], 2)
    for contents, rest in [(b"a\rx\nb", [b"x", b"b"]), (b"a\r\r\nb", [b"b"])]:
        assert list(restored(io.text_line_reader(part("tue", contents, "0")), state)) == rest
    with pytest.raises(ValueError, match="ends before the reader's position"):
        next(restored(io.text_line_reader(part("tue", b"a", "0")), state))
