import re
import tracemalloc

import numpy as np
import pytest

from jaxops import train
from jaxops._src.checkpoint import bundle, sorted_table
from jaxops._src.checkpoint.schema import messages
from jaxops._src.checkpoint.sorted_table import SortedTable, crc32c, table_of
from jaxops._src.io.record_format import stored
from tests.checkpoint.files import assert_same, contents
from tests.mutations import assert_decoded_or_refused, mutated

NAMES, SPECS = ["w", "w", "words", "z"], ["3 2 0,1:-", "3 2 1,2:-", "", ""]
VALUES = [np.ones((1, 2), "f"), np.ones((2, 2), "f"), ["a", "", "bcd"], np.complex64(1j)]
V1, INDEX, DATA = "old", "new.index", "new.data-00000-of-00001"


@pytest.fixture
def folder(tmp_path):
    train.save(tmp_path / "new", NAMES, SPECS, VALUES)
    train.save_slices(tmp_path / V1, NAMES, SPECS, VALUES)
    return tmp_path


def read_with(path, data):
    path.unlink(missing_ok=True)  # Some file systems flush a file that is overwritten.
    path.write_bytes(data)
    return contents(train.load_checkpoint(path.with_suffix("")))


def rows_of(path):
    return {row.key: row.value for row in SortedTable(str(path))}


@pytest.mark.parametrize("name", [V1, INDEX, DATA])
def test_every_cut_names_the_file_and_the_offset(folder, name):
    data = (folder / name).read_bytes()
    for size in range(len(data)):
        with pytest.raises(ValueError, match=rf"{re.escape(str(folder / name))} .* offset \d+"):
            read_with(folder / name, data[:size])


@pytest.mark.parametrize("name", [V1, INDEX, DATA])
def test_mutations_never_change_a_value(folder, name):
    data = (folder / name).read_bytes()
    want = read_with(folder / name, data)
    files = [data, *mutated(data)]
    assert_decoded_or_refused(lambda file: assert_same(read_with(folder / name, file), want), files)


@pytest.mark.parametrize("name", [V1, INDEX, DATA])
def test_mutations_that_pass_the_checksums(folder, name, monkeypatch):
    class AnyChecksum:
        def __ne__(self, _):
            return False

    monkeypatch.setattr(sorted_table, "stored", lambda _: AnyChecksum())
    monkeypatch.setattr(bundle, "masked", lambda _: AnyChecksum())
    files = mutated((folder / name).read_bytes(), 800)
    assert_decoded_or_refused(lambda file: read_with(folder / name, file), files)


@pytest.mark.filterwarnings("ignore:.*invalid (octal )?escape:DeprecationWarning")
def test_mutations_of_the_checkpoint_file(folder):
    def load(text):
        (folder / "checkpoint").write_bytes(text)
        try:
            train.load_checkpoint(folder)
        except FileNotFoundError as error:
            raise ValueError("expected another name") from error

    state = b'model_checkpoint_path: "new"\nall_model_checkpoint_paths: "a\\303\\251"\n'
    assert_decoded_or_refused(load, mutated(state))


def test_the_tensors_before_a_cut_are_read(folder):
    (folder / DATA).write_bytes((folder / DATA).read_bytes()[:30])
    reader = train.load_checkpoint(folder / "new")
    assert_same(reader.get_tensor("w"), np.ones((3, 2), "f"))
    with pytest.raises(ValueError, match="at offset 30: tensor 'words' reaches to offset 35"):
        reader.get_tensor("words")


def huge_entry(**fields):
    entry = messages().BundleEntry(shape={"dim": [{"size": 2**28}]}, offset=99, **fields)
    return {b"zz": entry.SerializeToString()}


def huge_slice():
    tensor = dict(name=b"w", dtype=1, shape={"dim": [{"size": 2**28}]}, slices=[{"extent": [{}]}])
    return {b"": messages().SliceFileRow(contents={"tensors": [tensor]}).SerializeToString()}


@pytest.mark.parametrize(
    ("name", "rows", "message"),
    [
        (INDEX, lambda: huge_entry(dtype=1, size=2**30), "reaches to offset"),
        (INDEX, lambda: huge_entry(dtype=7, size=2**30), "reaches to offset"),
        (INDEX, lambda: huge_entry(dtype=1, size=4), "4 bytes do not hold"),
        (INDEX, lambda: huge_entry(dtype=7, size=4), "4 bytes do not hold"),
        (INDEX, lambda: {b"zz": messages().BundleEntry(size=9).SerializeToString()}, "in another"),
        (INDEX, lambda: {b"": b"\x08\x01\x10\x01"}, "big-endian"),
        (INDEX, lambda: {b"": b"\x08\x01\x1a\x02\x10\x02"}, "version 2"),
        (V1, huge_slice, "more elements than it has bytes"),
    ],
)
def test_false_claims_are_refused_without_the_allocation(folder, name, rows, message):
    file = table_of(rows_of(folder / name) | rows())
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=message):
            read_with(folder / name, file)
        assert tracemalloc.get_traced_memory()[1] < 2**24
    finally:
        tracemalloc.stop()


def test_keys_that_grow_without_bound(tmp_path, monkeypatch):
    rows = b"".join(bytes([0x80 | n & 0x7F, n >> 7, 1, 0, 0]) for n in range(5000))
    with monkeypatch.context() as patch:
        patch.setattr(
            sorted_table,
            "_block_of",
            lambda given, plain=sorted_table._block_of: (
                rows + bytes(4) if given == [(b"", b"")] else plain(given)
            ),
        )
        file = table_of({b"": b""})
    with pytest.raises(ValueError, match="too long"):
        read_with(tmp_path / INDEX, file)


@pytest.mark.parametrize(
    ("block", "message"),
    [
        (bytes(11) + b"\2", "unknown compression 2"),
        (b"\xff\xff\xff\xff\x0f" + bytes(6) + b"\1", "claims more than it can hold"),
        (b"\x20" + b"\xff" * 10 + b"\1", "cannot be decompressed"),
    ],
)
def test_a_compressed_block_that_cannot_be_read(tmp_path, block, message):
    with pytest.raises(ValueError, match=f"at offset 0: .*{message}"):
        read_with(tmp_path / INDEX, block + stored(crc32c(block)) + table_of({b"": b""})[16:])
