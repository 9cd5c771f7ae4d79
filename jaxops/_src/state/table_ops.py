"""TensorFlow's lookup ops, on `HashTable`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike

from jaxops._src.base import programs, raw, static, strings
from jaxops._src.base.checks import require
from jaxops._src.base.convert import TensorLike
from jaxops._src.base.declaration import op
from jaxops._src.base.sizes import Padded
from jaxops._src.base.tracing import is_traced, on_host
from jaxops._src.state import container, table_arguments as arguments
from jaxops._src.state.container import replaced
from jaxops._src.state.hash_table import HashTable, TableEntries, with_room_for

_INERT = ("container", "shared_name", "use_node_name_sharing")


@op("HashTableV2", kind="container", inert=_INERT)
def hash_table(
    key_dtype: DTypeLike, value_dtype: DTypeLike, *, capacity: int | None = None
) -> HashTable:
    """A table that is initialized once, and then only read.

    >>> table = ops.initialize_table(ops.hash_table(bytes, np.int64), ["cat", "dog"], [0, 1])
    >>> ops.lookup_table_find(table, ["dog", "eel"], -1)
    array([ 1, -1])
    """
    return replaced(HashTable(key_dtype, value_dtype, capacity=capacity), stage="uninitialized")


@op("MutableHashTableV2", kind="container", inert=_INERT)
def mutable_hash_table(
    key_dtype: DTypeLike, value_dtype: DTypeLike, *, capacity: int | None = None
) -> HashTable:
    """An empty `HashTable` of scalar values. Without a `capacity` it grows, outside `jit`.

    >>> table = ops.mutable_hash_table(bytes, bytes).insert(["cat"], ["chat"])
    >>> table.find(["cat", "dog"], "?").tolist()
    [b'chat', b'?']
    """
    return HashTable(key_dtype, value_dtype, capacity=capacity)


@op(
    "MutableHashTableOfTensorsV2",
    kind="container",
    inert=_INERT,
    value_shape=raw.keyword("value_shape", []),
)
def mutable_hash_table_of_tensors(
    key_dtype: DTypeLike,
    value_dtype: DTypeLike,
    *,
    value_shape: Sequence[int] = (),
    capacity: int | None = None,
) -> HashTable:
    """`mutable_hash_table`, for values of `value_shape`.

    >>> table = ops.mutable_hash_table_of_tensors(bytes, np.float32, value_shape=[2])
    >>> table.insert(["cat"], [[1.0, 2.0]]).find(["cat", "dog"], 0.0).tolist()
    [[1.0, 2.0], [0.0, 0.0]]
    """
    return HashTable(key_dtype, value_dtype, capacity=capacity, value_shape=value_shape)


@op(
    "MutableDenseHashTableV2",
    kind="container",
    inert=_INERT,
    value_shape=raw.keyword("value_shape", []),
)
def mutable_dense_hash_table(
    empty_key: Any,
    deleted_key: Any,
    value_dtype: DTypeLike,
    *,
    value_shape: Sequence[int] = (),
    initial_num_buckets: int = 131072,
    max_load_factor: float = 0.8,
) -> HashTable:
    """A `HashTable` that refuses two scalar keys, and grows outside `jit`.

    Its keys are of the type of those two; a Python integer stands for `int64`. It starts with a
    capacity of `initial_num_buckets * max_load_factor`, which a traced call does not raise. An
    import skips the two keys, so it takes the buckets that TensorFlow's dense table exports.
    """
    given = {"empty_key": empty_key, "deleted_key": deleted_key}
    static.require_concrete(given, "each of empty_key and deleted_key")
    is_int32 = getattr(empty_key, "dtype", None) == np.int32
    key_dtype = np.dtype(object if strings.holds_text(empty_key) else "i4" if is_int32 else "i8")
    keys = [arguments.keys(key, name, key_dtype, on_host=True) for name, key in given.items()]
    if any(key.ndim for key in keys) or keys[0] == keys[1]:
        raise ValueError(f"expected two different scalar keys, got {empty_key} and {deleted_key}")
    buckets = static.integer(initial_num_buckets, "initial_num_buckets", 4)
    if buckets.bit_count() != 1:
        raise ValueError(f"initial_num_buckets must be a power of 2, got {buckets}")
    load = static.real(max_load_factor, "max_load_factor")
    if not 0 < load < 1:
        raise ValueError(f"max_load_factor must be between 0 and 1, got {load}")
    capacity = max(int(buckets * load), 1)
    table = HashTable(key_dtype, value_dtype, capacity=capacity, value_shape=value_shape)
    return replaced(table, grows=True, reserved_keys=tuple(key.item() for key in keys))


@op("InitializeTableV2", kind="container")
def initialize_table(table_handle: HashTable, keys: Any, values: TensorLike) -> HashTable:
    """Fills a new `hash_table`, or any empty table. A repeated key must have one value.

    >>> table = ops.initialize_table(ops.hash_table(bytes, np.int64), ["cat", "dog"], [0, 1])
    >>> table.find(["dog"], -1).tolist()
    [1]
    """
    table = container.operand(table_handle, "table_handle", HashTable)
    if table.stage == "initialized":
        raise ValueError("the table is already initialized")
    require(lambda size: size == 0, "the table must be empty, and has {} keys", table.size)
    values = arguments.values(values, "values", table.dtype, table.is_on_host)
    stage = "mutable" if table.stage == "mutable" else "initialized"
    table = replaced(table, stage="mutable")
    if table.grows and (count := _count(table, values)) > table.capacity:
        table = replaced(table.with_capacity(count), grows=True)
    filled = replaced(replaced(table, grows=False).insert(keys, values), grows=table.grows)
    kept = filled.find(keys, values)
    agrees = _are_equal(on_host(kept), on_host(values))
    message = "a repeated key has the values {} and {}"
    require(lambda _first, _last, agrees: agrees, message, values, kept, agrees)
    return replaced(_if(agrees.all() & (on_host(table.size) == 0), filled, table), stage=stage)


@op("LookupTableFindV2", kind="container")
def lookup_table_find(table_handle: HashTable, keys: Any, default_value: TensorLike) -> Any:
    """The value of each key, or the default: `HashTable.find`.

    >>> table = ops.initialize_table(ops.hash_table(bytes, np.int64), ["cat", "dog"], [0, 1])
    >>> ops.lookup_table_find(table, [["dog", "eel"], ["cat", "dog"]], -1).tolist()
    [[1, -1], [0, 1]]
    """
    return container.operand(table_handle, "table_handle", HashTable).find(keys, default_value)


@op("LookupTableInsertV2", kind="container")
def lookup_table_insert(table_handle: HashTable, keys: Any, values: TensorLike) -> HashTable:
    """The table with more entries, the last of a repeated key: `HashTable.insert`.

    >>> table = ops.mutable_hash_table(np.int64, bool)
    >>> table = ops.lookup_table_insert(table, [3, 3], [False, True])
    >>> ops.lookup_table_find(table, [3, 4], False)
    Array([ True, False], dtype=bool)
    """
    return container.operand(table_handle, "table_handle", HashTable).insert(keys, values)


@op("LookupTableRemoveV2", kind="container")
def lookup_table_remove(table_handle: HashTable, keys: Any) -> HashTable:
    """The table without these keys: `HashTable.remove`.

    >>> table = ops.mutable_hash_table(bytes, np.int64).insert(["cat", "dog"], [1, 2])
    >>> ops.lookup_table_remove(table, ["cat"]).find(["cat", "dog"], -1).tolist()
    [-1, 2]
    """
    return container.operand(table_handle, "table_handle", HashTable).remove(keys)


@op("LookupTableImportV2", kind="container")
def lookup_table_import(table_handle: HashTable, keys: Any, values: TensorLike) -> HashTable:
    """The table with these entries in place of its own. A `hash_table` is initialized by them.

    >>> table = ops.mutable_hash_table(bytes, np.int64).insert(["cat"], [1])
    >>> ops.lookup_table_import(table, ["dog"], [2]).find(["cat", "dog"], -1).tolist()
    [-1, 2]
    """
    table = container.operand(table_handle, "table_handle", HashTable)
    if table.stage != "mutable":
        return initialize_table(table, keys, values)
    wanted, empty = None, replaced(table.clear(), failed=np.False_)
    if table.reserved_keys:
        keys, values, wanted = _of_buckets(table, keys, values)
    elif table.grows:  # The keys may be traced, so it makes room for all at once.
        values = arguments.values(values, "values", table.dtype, table.is_on_host)
        empty = replaced(with_room_for(empty, _count(table, values)), grows=False)
    filled = empty.insert(keys, values, where=wanted)
    succeeds = ~on_host(filled.failed)
    filled = replaced(filled, failed=table.failed, grows=table.grows)
    return _if(succeeds, filled, table) if filled.capacity == table.capacity else filled


def _with_types(table: Any, key_dtype: Any, value_dtype: Any) -> Any:
    held = container.operand(table, "table_handle", HashTable)
    asked = arguments.declared_type(key_dtype), container.element_type(value_dtype)
    if asked != (held.key_dtype, container.element_type(held.dtype)):
        raise TypeError(f"Tkeys and Tvalues {asked[0]} and {asked[1]} are not those of {held}")
    return held


@op(
    "LookupTableExportV2",
    kind="container",
    table_handle=raw.keywords("table_handle", "Tkeys", "Tvalues", build=_with_types),
)
def lookup_table_export(
    table_handle: HashTable, *, size: int | None = None
) -> TableEntries | Padded:
    """All the keys and their values: `HashTable.export`.

    >>> table = ops.initialize_table(ops.hash_table(bytes, np.int64), ["cat", "dog"], [0, 1])
    >>> ops.lookup_table_export(table)
    TableEntries(keys=array([b'cat', b'dog'], dtype=object), values=array([0, 1]))
    """
    return container.operand(table_handle, "table_handle", HashTable).export(size=size)


@op("LookupTableSizeV2", kind="container")
def lookup_table_size(table_handle: HashTable) -> Any:
    """How many keys the table holds.

    >>> table = ops.mutable_hash_table(bytes, np.int64).insert(["cat", "dog", "cat"], [1, 2, 3])
    >>> int(ops.lookup_table_size(table))
    2
    """
    return container.operand(table_handle, "table_handle", HashTable).size


def _of_buckets(table: HashTable, keys: Any, values: Any) -> tuple[Any, Any, Any]:
    """TensorFlow exports a dense table as matrices, with a row for each empty bucket too."""
    keys = arguments.keys(keys, "keys", table.key_dtype, table.is_on_host)
    values = arguments.values(values, "values", table.dtype, table.is_on_host)
    if keys.shape[1:] == (1,) and values.shape == (len(keys), math.prod(table.value_shape)):
        keys = programs.reshaped(keys, (len(keys),))
        values = programs.reshaped(values, (len(keys), *table.value_shape))
    wanted = ~on_host(arguments.are_among(keys, table.reserved_keys))
    return arguments.exported(keys, table.key_dtype), values, wanted


def _count(table: HashTable, values: Any) -> int:
    return math.prod(values.shape[: max(values.ndim - len(table.value_shape), 0)])


def _are_equal(a: Any, b: Any) -> Any:
    return (a == b) | ((a != a) & (b != b))


def _if(succeeds: Any, new: HashTable, old: HashTable) -> HashTable:
    """Where `succeeds` is concrete, a failure has been raised."""
    if not is_traced(succeeds):
        return new
    chosen = jax.tree.map(lambda *both: jnp.where(succeeds, *both), new, old)
    return container.changed(chosen, succeeds)
