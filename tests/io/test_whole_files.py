import gzip
import tracemalloc

import numpy as np
import pytest

import jaxops as ops
from tests.mutations import assert_decoded_or_refused, mutated
from tests.support import import_or_skip, tensorflow

pytestmark = pytest.mark.quick


def test_tensorflow_reads_what_is_written(tmp_path):
    path = tmp_path / "new folder" / "é.bin"
    ops.io.write_file(path, b"\0\r\n")
    assert tensorflow().io.read_file(str(path)).numpy() == ops.io.read_file(path) == b"\0\r\n"
    with pytest.raises(FileNotFoundError, match="absent"):
        ops.io.read_file(tmp_path / "absent")


def test_shards_are_found_by_their_pattern(tmp_path):
    names = [ops.io.sharded_filename(tmp_path / "part", shard, 2).item() for shard in (0, 1)]
    for name in names:
        ops.io.write_file(name, "")
    assert ops.io.matching_files(ops.io.sharded_filespec(tmp_path / "part", 2)).tolist() == names


def test_data_past_the_limit_is_refused_without_its_memory():
    bomb = gzip.compress(bytes(2**24)) * 16
    tracemalloc.start()
    with pytest.raises(ValueError, match="at most max_size=134217728 bytes; string 0 passes it"):
        ops.io.decode_compressed(bomb, compression_type="GZIP", max_size=2**27)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 2**25


def test_large_data_within_the_limit_is_whole():
    parts = [b"a", bytes(2**24), b"b"]
    packed = [gzip.compress(part) for part in parts]
    assert ops.io.decode_compressed(packed, compression_type="GZIP").tolist() == parts


def test_zstandard_is_read_as_tensorflow_reads_it():
    packed = import_or_skip("backports.zstd").compress(b"ab" * 10**5)
    ours = ops.io.decode_compressed(packed, compression_type="ZSTD").item()
    assert ours == b"ab" * 10**5 == tensorflow().io.decode_compressed(packed, "ZSTD").numpy()


def test_damaged_data_is_read_or_refused():
    assert_decoded_or_refused(
        lambda data: ops.io.decode_compressed(data, compression_type="GZIP"),
        mutated(gzip.compress(b"some text", mtime=0)),
    )
    tensor = ops.io.serialize_tensor(np.ones((2, 3), np.float32)).item()

    def parse(data):
        try:
            ops.io.parse_tensor(data, np.float32)
        except TypeError as error:
            raise ValueError(error) from None

    assert_decoded_or_refused(parse, mutated(tensor))
