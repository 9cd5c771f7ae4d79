import atexit
import tempfile
from pathlib import Path

import numpy as np

import jaxops as ops
from tests.table.entry import Entry, Refusal

_FOLDER = tempfile.TemporaryDirectory()
atexit.register(_FOLDER.cleanup)


def _table(d):
    table = ops.state.HashTable(np.int32, np.float32, capacity=8, value_shape=[2])
    return table.insert(d.rng.permutation(4).astype(np.int32), d.normal(4, 2))


def _entries(*keys):
    return lambda d: dict(keys=np.array(keys, np.int32), values=d.normal(len(keys), 2))


def _scalars(*keys):
    return lambda d: dict(keys=np.array(keys, np.int32), values=d.normal(len(keys)))


def _file(name, contents):
    def sample(_):
        Path(_FOLDER.name, name).write_bytes(contents)
        return dict(filename=Path(_FOLDER.name, name))

    return sample


_NO_TABLE = Refusal(dict(table_handle={}), "table_handle must be a HashTable")
_BAD_ENTRIES = [
    _NO_TABLE,
    Refusal(_entries(*range(9)), "no room for 9 keys in a capacity of 8", by_value=True),
    Refusal(dict(values=np.ones((4, 3), np.float32)), r"values must have shape \(4, 2\)"),
    Refusal(dict(values=np.ones((4, 2), np.int32)), "values must be float32"),
    Refusal(dict(keys=list("abcd")), "keys must be integers"),
    Refusal(dict(keys=ops.wide([1, 2, 3, 4])), "keys must be int32"),
]

ENTRIES = [
    *(
        Entry(
            name,
            lambda _: dict(key_dtype=np.int64, value_dtype=np.float32),
            empty={},
            refused=[
                Refusal(dict(key_dtype=np.float32), "key_dtype must be int32, int64 or bytes"),
                Refusal(dict(value_dtype=None), "value_dtype must be"),
                Refusal(dict(capacity=0), "capacity must be from 1"),
            ],
            role="constructor",
        )
        for name in ("HashTableV2", "MutableHashTableV2", "MutableHashTableOfTensorsV2")
    ),
    Entry(
        "MutableDenseHashTableV2",
        lambda _: dict(empty_key=0, deleted_key=-1, value_dtype=np.float32),
        empty={},
        refused=[
            Refusal(dict(deleted_key=0), "two different scalar keys"),
            Refusal(dict(empty_key=[0, 0]), "two different scalar keys"),
            Refusal(dict(deleted_key="a"), "deleted_key must be integers"),
            Refusal(dict(initial_num_buckets=6), "a power of 2"),
            Refusal(dict(max_load_factor=1), "between 0 and 1"),
        ],
        role="constructor",
    ),
    Entry(
        "InitializeTableV2",
        lambda d: (
            dict(table_handle=ops.hash_table(np.int32, np.float32, capacity=8))
            | _scalars(9, -1, 0, 3)(d)
        ),
        empty=_scalars(),
        refused=[
            _NO_TABLE,
            Refusal(_scalars(9, 1, 9, 3), "a repeated key has the values", by_value=True),
            Refusal(lambda d: dict(table_handle=_table(d)), "must be empty, and has 4 keys"),
        ],
    ),
    Entry(
        "InitializeTableFromTextFileV2",
        lambda d: (
            dict(table_handle=ops.hash_table(bytes, np.int64), key_index=0, value_index=1)
            | _file("words", b"a\t1\nb\t2\n")(d)
        ),
        empty={},
        refused=[
            _NO_TABLE,
            Refusal(_file("blank", b"\n"), "has 0 lines"),
            Refusal(dict(vocab_size=3), "has 2 lines, expected at least 3"),
            Refusal(dict(vocab_size=0), "vocab_size must be positive"),
            Refusal(dict(delimiter=", "), "delimiter must be one byte"),
            Refusal(dict(key_index=-1), "line numbers, which need an integer type"),
            Refusal(dict(key_index=-3), "key_index must be at least -2"),
        ],
        exempt=dict(
            transformed="it reads a file, which only a concrete table can take in",
            int64="its integers come from the file, and not from an argument",
        ),
    ),
    Entry(
        "LookupTableFindV2",
        lambda d: dict(
            table_handle=_table(d), keys=np.int32([[3, 9], [0, 3]]), default_value=d.normal(2)
        ),
        empty=dict(keys=np.zeros((0, 2), np.int32)),
        refused=[
            _NO_TABLE,
            Refusal(dict(default_value=[1.0, 2.0, 3.0]), "default_value must have shape"),
            Refusal(dict(table_handle=ops.hash_table(bytes, bytes)), "is not initialized"),
        ],
    ),
    *(
        Entry(
            name,
            lambda d: dict(table_handle=_table(d)) | _entries(9, 1, 9, -3)(d),
            empty=_entries(),
            refused=_BAD_ENTRIES,
        )
        for name in ("LookupTableInsertV2", "LookupTableImportV2")
    ),
    Entry(
        "LookupTableExportV2",
        lambda d: dict(table_handle=_table(d), Tkeys=np.int32, Tvalues=np.float32),
        empty=lambda d: dict(table_handle=_table(d).clear()),
        refused=[_NO_TABLE, Refusal(dict(Tkeys=np.int64), "are not those of")],
    ),
    Entry(
        "LookupTableRemoveV2",
        lambda d: dict(table_handle=_table(d), keys=np.int32([1, 9])),
        empty=dict(keys=np.int32([])),
        refused=[_NO_TABLE],
    ),
    Entry(
        "LookupTableSizeV2",
        lambda d: dict(table_handle=_table(d)),
        empty=lambda d: dict(table_handle=_table(d).clear()),
        refused=[_NO_TABLE],
        differentiable=False,
    ),
]
