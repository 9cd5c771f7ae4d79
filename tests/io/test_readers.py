import copy
import gzip
import itertools
import multiprocessing
import os
import pickle
import tracemalloc
import zlib
from concurrent.futures import ThreadPoolExecutor

import google_crc32c
import numpy as np
import pytest

from jaxops import hash_table, initialize_table_from_text_file, io
from jaxops._src.base import text_lines
from jaxops._src.io import record_format, streams
from tests.mutations import mutated
from tests.support import tensorflow

pytestmark = pytest.mark.quick

RECORDS = [b"", b"a", *(np.random.default_rng(n).bytes(n) for n in (7, 7, 300, 2, 90))]
COMPRESSIONS = {"": bytes, "GZIP": gzip.compress, "ZLIB": zlib.compress}
FRAMED = b"".join(record_format.framed(record, google_crc32c.value) for record in RECORDS)
STARTS = list(itertools.accumulate((len(record) + 16 for record in RECORDS), initial=0))


@pytest.fixture(autouse=True, params=[5, 2**18], ids=["small pieces", "one piece"])
def _pieces(request, monkeypatch):
    monkeypatch.setattr(streams, "_PIECE", request.param)


@pytest.fixture
def file(tmp_path):
    numbers = itertools.count()

    def written(data):
        path = tmp_path / f"données {next(numbers)}"
        path.write_bytes(data)
        return path

    return written


def until_error(reader):
    records = []
    try:
        for record in reader:
            records.append(record)
    except ValueError as error:
        return records, str(error)
    return records, None


CASES = {
    "TFRecordReaderV2": (io.tfrecord_reader, {}, [FRAMED, b"", FRAMED]),
    "TFRecordReaderV2 GZIP": (
        io.tfrecord_reader,
        dict(compression_type="GZIP"),
        [gzip.compress(FRAMED)] * 2,
    ),
    "TextLineReaderV2": (
        io.text_line_reader,
        dict(skip_header_lines=2),
        [b"h\nh\na\r\n\n\xff b \nlast", b"short\n", b"\n\nc\n"],
    ),
    "FixedLengthRecordReaderV2": (
        io.fixed_length_record_reader,
        dict(record_bytes=3, header_bytes=2, footer_bytes=4, encoding="ZLIB"),
        [zlib.compress(bytes(range(n))) for n in (18, 6, 9)],
    ),
    **{
        f"FixedLengthRecordReaderV2 hop {hop}": (
            io.fixed_length_record_reader,
            dict(record_bytes=3, header_bytes=1, footer_bytes=1, hop_bytes=hop),
            [bytes(range(n)) for n in (15, 12)],
        )
        for hop in (1, 5)
    },
    "WholeFileReaderV2": (io.whole_file_reader, {}, [b"a\r\n", b"", b"b"]),
    "IdentityReaderV2": (io.identity_reader, {}, [b"", b""]),
}


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("count", [1, 4])
def test_keys_values_and_counts_are_tensorflows(case, count, file):
    tf, (make, options, contents) = tensorflow(), CASES[case]
    names = [str(file(data)) for data in contents]
    ours = make(**options)
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        queue = tf.queue.FIFOQueue(9, tf.string, [()])
        handle = dict(reader_handle=getattr(tf.raw_ops, case.split()[0])(**options))
        read = tf.raw_ops.ReaderReadUpToV2(
            **handle, queue_handle=queue.queue_ref, num_records=count
        )
        produced = tf.raw_ops.ReaderNumRecordsProducedV2(**handle)
        session.run(queue.enqueue_many([names]))
        session.run(queue.close())
        for _ in range(sum(1 for _ in make(**options, filenames=names)) + 1):
            try:
                theirs = session.run(read)
            except tf.errors.OutOfRangeError:
                break
            got = io.reader_read_up_to(ours, names, count)
            assert [part.tolist() for part in got] == [part.tolist() for part in theirs]
            assert io.reader_num_records_produced(ours) == session.run(produced) > 0
    with pytest.raises(EOFError, match="reader_read: the reader has no more files"):
        io.reader_read(ours, names)
    assert io.reader_num_work_units_completed(ours) == len(names)


@pytest.mark.parametrize("case", CASES)
def test_every_position_can_be_resumed(case, file):
    make, options, contents = CASES[case]
    options = dict(options, filenames=[file(data) for data in contents])
    reader, records = make(**options), list(make(**options))
    for done in range(len(records) + 1):
        resumed = make(**options)
        io.reader_restore_state(resumed, io.reader_serialize_state(reader))
        for other in (resumed, copy.copy(reader), pickle.loads(pickle.dumps(reader))):
            assert list(other) == records[done:]
            assert other.num_records_produced == len(records)
        next(reader, None)
    io.reader_reset(reader)
    assert np.concatenate(list(reader.batches(3))).tolist() == records


@pytest.mark.parametrize("compression", COMPRESSIONS)
def test_tensorflow_reads_ours_and_we_read_its(compression, tmp_path):
    tf = tensorflow()
    ours, theirs = tmp_path / "à nous", tmp_path / "à eux"
    for writer in (
        io.TFRecordWriter(ours, compression),
        tf.io.TFRecordWriter(str(theirs), compression),
    ):
        with writer:
            for record in RECORDS:
                writer.write(record)
    assert [*tf.data.TFRecordDataset(str(ours), compression).as_numpy_iterator()] == RECORDS
    assert list(io.tfrecord_reader(theirs, compression_type=compression)) == RECORDS


@pytest.mark.parametrize("compression", ["", "GZIP"])
def test_a_cut_comes_after_the_good_records(compression, file):
    for size in range(1, len(FRAMED), 7):
        path = file(COMPRESSIONS[compression](FRAMED[:size]))
        good = sum(start <= size for start in STARTS[1:])
        records, error = until_error(io.tfrecord_reader(path, compression_type=compression))
        assert records == RECORDS[:good]
        place = f"{path} cannot be read from byte {STARTS[good]} on: its last record is cut off"
        assert error is None if size in STARTS else error.startswith(place)


def test_damage_to_compressed_data_comes_after_the_good_records(file):
    stored = zlib.compress(FRAMED, 0)
    for data in (stored[:-1], stored[:-1] + bytes([~stored[-1] & 255]), stored + b"junk"):
        records, error = until_error(io.tfrecord_reader(file(data), compression_type="ZLIB"))
        assert records == RECORDS
        assert f"byte {len(FRAMED)} on: its compressed data cannot be read" in error


@pytest.mark.parametrize("compression", COMPRESSIONS)
def test_mutations_give_only_true_records(compression, file):
    whole = COMPRESSIONS[compression](FRAMED)
    for data in mutated(whole, 100):
        records, error = until_error(io.tfrecord_reader(file(data), compression_type=compression))
        assert records == RECORDS[: len(records)]
        assert records == RECORDS if error is None else "cannot be read from byte" in error


def test_an_error_stays_until_the_file_is_skipped(file):
    reader = io.tfrecord_reader([file(FRAMED[:-1]), file(FRAMED)])
    batches = reader.batches(99)
    assert len(next(batches)) == len(RECORDS) - 1
    for iterator in (reader, batches) * 2:
        with pytest.raises(ValueError, match="cut off"):
            next(iterator)
    reader.skip_file()
    assert next(batches).tolist() == RECORDS


def test_threads_that_share_a_reader_get_each_record_once(file):
    lines = [b"%04d" % number for number in range(2000)]
    reader = io.text_line_reader(
        [file(b"\n".join(lines[i : i + 100])) for i in range(0, 2000, 100)]
    )
    with ThreadPoolExecutor(4) as pool:
        assert sorted(itertools.chain(*pool.map(list, [reader] * 4))) == lines


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_does_not_move_the_parents_reader(file):
    lines = [b"%03d" % number for number in range(100)]
    reader = io.text_line_reader(file(b"\n".join(lines)))
    next(reader)
    child = multiprocessing.get_context("fork").Process(target=list, args=[reader])
    child.start()
    child.join()
    assert (child.exitcode, list(reader)) == (0, lines[1:])


@pytest.mark.parametrize(("compression", "message"), [("", "cut off"), ("GZIP", "the limit of")])
def test_a_huge_length_is_refused_unread(compression, message, file):
    length = (2**40).to_bytes(8, "little")
    header = length + record_format.masked(google_crc32c.value(length)).to_bytes(4, "little")
    path = file(COMPRESSIONS[compression](header))
    assert message in until_error(io.tfrecord_reader(path, compression_type=compression))[1]


def test_a_wrong_compression_is_suggested(file):
    assert (
        "with compression_type=''?"
        in until_error(io.tfrecord_reader(file(gzip.compress(FRAMED))))[1]
    )


def test_gzip_files_that_were_joined(file):
    path = file(gzip.compress(FRAMED) * 2)
    assert list(io.tfrecord_reader(path, compression_type="GZIP")) == RECORDS * 2


@pytest.mark.parametrize("start", [b"", b"\xef\xbb\xbf"])
@pytest.mark.parametrize("ending", [b"\n", b"\r\n", b"\r"])
def test_text_reads_like_clean_text(start, ending, file):
    lines = [b"first", b"", "é\u2028\x0c ".encode(), b"1234", b"last"]
    for last in (b"", ending):
        assert list(io.text_line_reader(file(start + ending.join(lines) + last))) == lines


@pytest.mark.parametrize(
    ("data", "lines"),
    [
        (b"a\rx\n\rb\n", [b"a\rx", b"\rb"]),
        (b"a\r\r\n\r\r\nb\r\r\n", [b"a", b"", b"b"]),
        (b"a\nb\r", [b"a", b"b"]),
        (b"a\n\r", [b"a"]),
    ],
)
def test_a_cr_makes_no_line_where_tensorflow_has_none(data, lines, file):
    reader, path = io.text_line_reader(), str(file(data))
    theirs = tensorflow().data.TextLineDataset(path).as_numpy_iterator()
    assert list(theirs) == [line.replace(b"\r", b"") for line in lines]
    for line in lines:
        assert io.reader_read(reader, path).value == line
        reader.close()
    assert list(reader) == []


@pytest.mark.parametrize(
    ("data", "lines"),
    [
        (b"a\rb\rc\rd\r\ne\nf\rg", [b"a", b"b", b"c", b"d", b"e", b"f", b"g"]),
        (b"a\nlonger\rthan\rthat", [b"a", b"longer\rthan\rthat"]),
        (b"a long line\r\r\nb\rc", [b"a long line", b"b\rc"]),
    ],
)
def test_the_first_piece_decides_what_a_cr_is_at_every_position(data, lines, file, monkeypatch):
    monkeypatch.setattr(text_lines, "_FIRST_PIECE", 4)
    reader = io.text_line_reader(path := file(data))
    assert text_lines.read(str(path)) == lines
    for done in range(len(lines) + 1):
        assert list(copy.copy(reader)) == lines[done:]
        next(reader, None)


@pytest.mark.parametrize("encoding", ["UTF-16-LE", "UTF-16-BE", "UTF-32-LE", "UTF-32-BE"])
def test_the_mark_of_another_encoding_is_named(encoding, file):
    data = "\ufeffa\nb\n".encode(encoding)
    path = file(data)
    for read in (
        lambda: next(io.text_line_reader(path, skip_header_lines=1)),
        lambda: initialize_table_from_text_file(hash_table(bytes, np.int64), path, -2, -1),
        lambda: io.decode_csv(data.split(b"\n")[0], [""]),
        lambda: io.decode_json_example(data),
    ):
        with pytest.raises(ValueError, match=f" is {encoding[:6]}; save it as UTF-8"):
            read()


def test_a_part_of_a_fixed_length_record_is_an_error(file):
    records, error = until_error(io.fixed_length_record_reader(2, file(b"aabbc")))
    assert records == [b"aa", b"bb"]
    assert "from byte 4 on: its last record is cut off, at 1 of 2 bytes" in error


def test_readers_share_an_iterator_and_count_through_a_queue():
    names, readers = iter("abc"), [io.identity_reader(), io.identity_reader()]
    assert [io.reader_read(readers[i % 2], names).value for i in range(3)] == [b"a", b"b", b"c"]
    queue = io.queue_enqueue_many(io.fifo_queue([bytes], [()], capacity=2), [["x", "y"]])
    reader = io.identity_reader()
    assert [io.reader_read(reader, queue).key for _ in range(2)] == [b"x", b"y"]


@pytest.mark.cpu_form
@pytest.mark.parametrize("compression", ["", "GZIP"])
def test_memory_does_not_grow_with_the_file(compression, file, monkeypatch):
    monkeypatch.setattr(streams, "_PIECE", 2**15)

    def peak(count):
        record = record_format.framed(os.urandom(1000), google_crc32c.value)
        path = file(COMPRESSIONS[compression](record * count))
        tracemalloc.start()
        assert sum(1 for _ in io.tfrecord_reader(path, compression_type=compression)) == count
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(5000) < 1.3 * peak(500)
