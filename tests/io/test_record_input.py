import numpy as np
import pytest

from jaxops import raw_ops
from jaxops.random import record_input
from tests.support import tensorflow

pytestmark = pytest.mark.quick

RECORDS = [b"%d%d" % (file, index) for file in range(4) for index in range(5)]


def write_files(folder, compression=""):
    for file in range(4):
        with tensorflow().io.TFRecordWriter(str(folder / f"part{file}"), compression) as writer:
            for record in RECORDS[5 * file :][:5]:
                writer.write(record)
    return folder / "part*"


@pytest.mark.parametrize("compression", ["", "ZLIB", "GZIP"])
def test_each_record_comes_once_an_epoch(tmp_path, compression):
    options = dict(file_buffer_size=3, file_parallelism=2, compression_type=compression)
    batches = record_input(write_files(tmp_path, compression), batch_size=8, **options)
    records = [record for _ in range(5) for record in next(batches)]
    assert sorted(records[:20]) == sorted(records[20:]) == RECORDS
    assert records[:20] != records[20:]


def test_the_seed_and_the_shift_decide_the_order(tmp_path):
    pattern = write_files(tmp_path)

    def order(**options):
        batches = record_input(pattern, file_buffer_size=1, file_parallelism=1, **options)
        return next(batches).tolist()[:20]

    assert order() == order() != order(file_random_seed=2)
    assert order(file_shuffle_shift_ratio=0.25) == order()[5:] + order()[:5]


@pytest.mark.parametrize("compression", ["", "GZIP"])
def test_a_damaged_file_is_named(tmp_path, compression):
    pattern = write_files(tmp_path, compression)
    (tmp_path / "part2").write_bytes((tmp_path / "part2").read_bytes()[:-3])
    batches = record_input(pattern, compression_type=compression)
    with pytest.raises(ValueError, match=r"part2 cannot be read .* is cut off"):
        next(batches)
    with pytest.raises(ValueError, match="an earlier error has stopped"):
        next(batches)


def test_the_raw_op_goes_on_from_call_to_call(tmp_path):
    arguments = dict(file_pattern=str(write_files(tmp_path)), batch_size=5, file_buffer_size=20)
    for library in (raw_ops, tensorflow().raw_ops):
        batches = [np.asarray(library.RecordInput(**arguments)) for _ in range(4)]
        assert sorted(np.concatenate(batches)) == RECORDS


def test_files_without_records_are_refused(tmp_path):
    (tmp_path / "empty").touch()
    with pytest.raises(ValueError, match="hold no records"):
        next(record_input(tmp_path / "*"))
