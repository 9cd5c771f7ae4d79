"""Compressed tables, and checkpoints that are read many times."""

import pickle

import cramjam
import numpy as np
import pytest

from jaxops import train
from jaxops._src.checkpoint import sorted_table
from jaxops._src.checkpoint.sorted_table import SortedTable, crc32c
from jaxops._src.io import varints
from jaxops._src.io.record_format import stored
from tests.checkpoint.files import assert_same, contents, in_tensorflow, restore_v2

saves = pytest.mark.parametrize("save", [train.save, train.save_slices])


def compress(path):
    """Writes a table again with Snappy, each block of two rows."""
    rows, file = [(row.key, row.value) for row in SortedTable(str(path))], bytearray()

    def append(rows):
        block = bytes(cramjam.snappy.compress_raw(sorted_table._block_of(rows))) + b"\1"
        place = varints.encoded(len(file), len(block) - 1)
        file.extend(block + stored(crc32c(block)))
        return place

    pairs = [rows[start : start + 2] for start in range(0, len(rows), 2)]
    index = [(pair[-1][0], append(pair)) for pair in pairs]
    places = append([]) + append(index)
    path.write_bytes(file + places.ljust(40, b"\0") + path.read_bytes()[-8:])


@saves
def test_snappy_blocks(tmp_path, save):
    tensors = {f"layer/{number}": np.full(5000, number, np.float32) for number in range(5)}
    save(tmp_path / "m", list(tensors), None, list(tensors.values()))
    compress(tmp_path / ("m.index" if save is train.save else "m"))
    assert_same(contents(train.load_checkpoint(tmp_path / "m")), tensors)
    theirs = restore_v2(in_tensorflow, tmp_path / "m", "layer/3", "", np.dtype(np.float32))
    assert_same(theirs, tensors["layer/3"])


@saves
def test_restoring_one_by_one_parses_about_as_many_rows_for_each(tmp_path, monkeypatch, save):
    parsed, row_type = [], sorted_table.Row
    monkeypatch.setattr(sorted_table, "Row", lambda *row: parsed.append(1) or row_type(*row))

    def rows_parsed(count):
        names = [f"w{number}" for number in range(count)]
        save(tmp_path / "m", names, None, list(range(count)))
        parsed.clear()
        assert [train.restore(tmp_path / "m", [name])[0] for name in names] == list(range(count))
        return len(parsed)

    assert rows_parsed(400) < 20 * rows_parsed(40)


@saves
def test_a_new_checkpoint_is_noticed_whatever_the_clock_says(tmp_path, monkeypatch, save):
    monkeypatch.setattr(sorted_table.files, "version", lambda _: ())
    for number, name in enumerate("aab"):
        save(tmp_path / "m", [name], None, [number + 1])
        assert train.restore(tmp_path / "m", [name]) == [number + 1]


@saves
def test_a_relative_prefix_belongs_to_the_folder_of_its_time(tmp_path, monkeypatch, save):
    readers = []
    for number in range(2):
        save(tmp_path / str(number) / "m", ["x"], None, [number])
        monkeypatch.chdir(tmp_path / str(number))
        readers.append(train.load_checkpoint("m"))
    readers += pickle.loads(pickle.dumps(readers))
    assert [reader.get_tensor("x") for reader in readers] == [0, 1, 0, 1]
