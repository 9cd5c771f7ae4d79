import sys
from pathlib import Path

import fsspec
import numpy as np
import pytest

import jaxops as ops
from jaxops import io
from tests.stores.support import contents, download
from tests.support import tensorflow

RECORDS = [b"%d" % number * number for number in range(40)]


def write(path, records=RECORDS, compression=""):
    with io.TFRecordWriter(path, compression) as writer:
        for record in records:
            writer.write(record)


@pytest.mark.parametrize("compression", ["", "GZIP", "ZLIB"])
def test_records_are_readable_after_flush_and_resume(url, compression, tmp_path, scratch):
    path = f"{url}/data"
    with io.TFRecordWriter(path, compression) as writer:
        for number, record in enumerate(RECORDS):
            writer.write(record)
            if number == 9:
                writer.flush()
                assert list(io.tfrecord_reader(path, compression_type=compression)) == RECORDS[:10]
    first, second = (io.tfrecord_reader(path, compression_type=compression) for _ in range(2))
    assert next(first.batches(7)).tolist() == RECORDS[:7]
    second.restore_state(first.serialize_state())
    assert list(zip(first, second, strict=True)) == [(record, record) for record in RECORDS[7:]]
    assert not list(scratch.iterdir())
    records = tensorflow().data.TFRecordDataset(str(download(url, tmp_path) / "data"), compression)
    assert list(records.as_numpy_iterator()) == RECORDS


@pytest.mark.parametrize("is_late", [False, True])
def test_a_failed_upload_of_records_raises_and_can_be_repeated(url, network, is_late, scratch):
    write(path := f"{url}/data", [b"old"], "GZIP")
    writer = io.TFRecordWriter(path, "GZIP")
    writer.write(b"a")
    network.changes_left, network.is_late = 0, is_late
    for call in (writer.flush, writer.close):
        with pytest.raises(OSError, match=f"kept in {scratch}.*connection was reset.*{path}"):
            call()
    assert list(io.tfrecord_reader(path, compression_type="GZIP")) in ([b"old"], [b"a"])
    network.mend()
    writer.write(b"b")
    writer.close()
    assert list(io.tfrecord_reader(path, compression_type="GZIP")) == [b"a", b"b"]


def test_patterns_match_as_on_a_disk(url, tmp_path):
    for folder in (url, tmp_path):
        for name in ("a/1.rec", "a/22.rec", "a/.3.rec", "b/1.rec", "b/c/1.rec", "[a]/1.rec", "x"):
            write(f"{folder}/{name}", [name]) if folder == url else io.write_file(folder / name, "")
    for pattern in ("*/?.rec", "a/*", "[^a]/*", "*", "**/1.rec", r"\[a]/*", "x", "y", "x/*", "y/*"):
        got, want = (io.matching_files(f"{folder}/{pattern}") for folder in (url, tmp_path))
        assert [x.decode().replace(url, str(tmp_path)).encode() for x in got] == want.tolist()
    batch = next(io.record_input(f"{url}/a/*.rec", batch_size=2))
    assert sorted(batch) == [b"a/1.rec", b"a/22.rec"]


def test_a_listing_has_all_its_pages_and_what_others_wrote(s3):
    other, path = fsspec.url_to_fs(s3, skip_instance_cache=True)
    io.write_file(f"{s3}/first", "")
    assert len(io.matching_files(f"{s3}/*")) == 1
    other.pipe({f"{path}/{number}": b"" for number in range(1001)}, batch_size=8)
    assert len(io.matching_files(f"{s3}/*")) == 1002


def test_the_other_readers(url):
    io.write_file(path := f"{url}/words", "\ufeffcat\r\ndog\r\n")
    assert list(io.text_line_reader(path)) == [b"cat", b"dog"]
    assert list(io.whole_file_reader(path)) == [io.read_file(path).item()]
    assert list(io.fixed_length_record_reader(5, path, header_bytes=3)) == [b"cat\r\n", b"dog\r\n"]
    assert ops.raw_ops.ImmutableConst(dtype="u1", shape=[2], memory_region_name=path)[0] == 0xEF
    assert ops.train.generate_vocab_remapping(path, path, 1, 1)[0].tolist() == [1]


@pytest.mark.quick
def test_a_tflite_file(memory):
    data = ops.lite.export(lambda x: x * 2, np.ones(3, "f"), path=f"{memory}/a.tflite")
    ops.lite.load(f"{memory}/a.tflite").save(f"{memory}/b.tflite")
    assert contents(memory) == {"a.tflite": data, "b.tflite": data}


def test_a_failed_write_leaves_the_old_file(url, network):
    io.write_file(f"{url}/file", "old")
    network.changes_left = 0
    with pytest.raises(OSError, match="connection was reset"):
        io.write_file(f"{url}/file", "new")
    assert contents(url) == {"file": b"old"}


def test_errors_name_their_cause(s3, monkeypatch, tmp_path):
    with pytest.raises(FileNotFoundError, match=f"No such file: '{s3}/x'"):
        io.read_file(f"{s3}/x")
    with pytest.raises(OSError, match=r"bucket does not exist.*s3://none/x"):
        io.write_file("s3://none/x", "")
    with pytest.raises(ValueError, match="pass a URL as a string"):
        io.write_file(Path(s3), "")
    monkeypatch.setitem(sys.modules, "gcsfs", None)
    with pytest.raises(ImportError, match=r"gs://a/b.*pip install gcsfs"):
        io.TFRecordWriter("gs://a/b")
    monkeypatch.setitem(sys.modules, "fsspec", None)
    with pytest.raises(ImportError, match="pip install fsspec"):
        io.read_file("memory://a")
    io.write_file(f"file://{tmp_path}/a", "local")
    assert io.read_file(tmp_path / "a").item() == b"local"
