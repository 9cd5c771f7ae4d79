import gc
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from jaxops import io

COMPRESSIONS = ["", "GZIP", "ZLIB"]
RECORDS = [b"%03d" % number for number in range(100)]


def read(path, compression):
    return list(io.tfrecord_reader(path, compression_type=compression))


@pytest.mark.parametrize("compression", COMPRESSIONS)
def test_a_flush_makes_records_readable(compression, tmp_path):
    with io.TFRecordWriter(tmp_path / "a", compression) as writer:
        writer.write("é")
        writer.flush()
        assert next(io.tfrecord_reader(tmp_path / "a", compression_type=compression)) == b"\xc3\xa9"
    writer.close()
    with pytest.raises(ValueError, match=r"TFRecordWriter\.write: .* is closed"):
        writer.write("late")
    with pytest.raises(ValueError, match=r"TFRecordWriter\.flush: .* is closed"):
        writer.flush()


@pytest.mark.parametrize("is_in_a_cycle", [False, True])
def test_a_writer_that_is_dropped_completes_its_file(is_in_a_cycle, tmp_path):
    for compression in COMPRESSIONS:
        holder = [io.TFRecordWriter(tmp_path / f"a{compression}", compression)]
        holder.append(holder if is_in_a_cycle else None)
        for record in RECORDS:
            holder[0].write(record)
        del holder
    if is_in_a_cycle:
        gc.collect()
    assert [read(tmp_path / f"a{each}", each) for each in COMPRESSIONS] == [RECORDS] * 3


@pytest.mark.parametrize("compression", COMPRESSIONS)
def test_threads_write_a_whole_file(compression, tmp_path):
    records = [np.random.default_rng(seed).bytes(20_000) for seed in range(100)]
    with io.TFRecordWriter(tmp_path / "a", compression) as writer, ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda record: (writer.write(record), writer.flush()), records))
    assert sorted(read(tmp_path / "a", compression)) == sorted(records)


NEVER_CLOSING = """
import multiprocessing, os, sys
from jaxops.io import TFRecordWriter

kept = []

def write(name):
    for compression in ("", "GZIP", "ZLIB"):
        kept.append(TFRecordWriter(name + compression, compression))
        for number in range(100):
            kept[-1].write(b"%03d" % number)

if __name__ == "__main__":
    write("parent")
    for method in ("fork", "spawn"):
        child = multiprocessing.get_context(method).Process(target=write, args=[method])
        child.start()
        child.join()
    if not os.fork():
        try:
            kept[1].write(b"from the child")
        except ValueError as error:
            print(error)
        kept[1].close()
        sys.exit()
    os.wait()
"""


def test_each_process_completes_its_own_files_and_no_others(tmp_path):
    (tmp_path / "script.py").write_text(NEVER_CLOSING)
    said = subprocess.check_output([sys.executable, "script.py"], cwd=tmp_path, text=True)
    assert "parentGZIP is closed, or belongs to the parent of this process" in said
    for name in ("parent", "fork", "spawn"):
        assert [read(tmp_path / f"{name}{each}", each) for each in COMPRESSIONS] == [RECORDS] * 3
