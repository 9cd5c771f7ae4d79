"""A hash table as a value: each change returns the new table."""

from __future__ import annotations

import contextlib
import dataclasses
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike

from jaxops._src.base import convert, dtypes, halves, programs, pytrees, sizes, static
from jaxops._src.base.checks import require
from jaxops._src.base.convert import TensorLike
from jaxops._src.base.declaration import kernel, op, outputs
from jaxops._src.base.indexing import read_clamped, set_last_at
from jaxops._src.base.sizes import Padded
from jaxops._src.base.tracing import evaluated_if_concrete, is_traced, on_host, shown
from jaxops._src.state import container, table_arguments as arguments, versions
from jaxops._src.state.container import replaced
from jaxops._src.state.host_index import HostIndex, blank
from jaxops._src.state.key_index import LARGEST_CAPACITY, Addition, KeyIndex

_FIRST_CAPACITY = 64


@outputs
class TableEntries(NamedTuple):
    """A table's keys and their values."""

    keys: Any
    values: Any


@outputs
class AssignedRows(NamedTuple):
    """The table that knows some keys, and their row numbers."""

    table: HashTable
    rows: Any


@pytrees.pytree
@dataclasses.dataclass(frozen=True, init=False, repr=False, eq=False)
class HashTable(container.Fallible):
    """An empty table from keys to values: an immutable pytree.

    Keys come in arrays of any shape. Under `jit`, a change to a donated table or a loop's carry
    is made in place, at a cost that does not depend on the capacity. An eager change copies it,
    unless it holds strings.

    >>> table = ops.state.HashTable(jnp.int64, jnp.float32, capacity=100)
    >>> table = jax.jit(lambda table, ids: table.insert(ids, [1, 2]))(table, ops.wide([7, 2**40]))
    >>> table.find([2**40, 8], -1)
    Array([ 2., -1.], dtype=float32)
    >>> table
    HashTable(int64 -> float32[], size=2, capacity=100, failed=False)

    Args:
        key_dtype: `int32`, `bytes` for strings, or `int64`, which keeps all 64 bits in either
            mode. It takes `ops.wide` ids and integers of any type, except traced ones that `jit`
            may have cut to 32 bits.
        value_dtype: Any numeric type, `bool` or `bytes`. A table with strings lives on the host.
        capacity: How many keys it can hold. Without one it grows, and so cannot take traced keys.
        value_shape: The shape of one value.

    Attributes:
        failed: Whether a traced change was refused, which left the contents as they were.
    """

    # `keys` gives each key a row of `values`.
    keys: Any
    values: Any
    greatest_value: Any
    failed: Any
    key_type: str = dataclasses.field(metadata=pytrees.STATIC)
    value_shape: tuple[int, ...] = dataclasses.field(metadata=pytrees.STATIC)
    grows: bool = dataclasses.field(metadata=pytrees.STATIC)
    stage: str = dataclasses.field(metadata=pytrees.STATIC)
    reserved_keys: tuple[Any, ...] = dataclasses.field(metadata=pytrees.STATIC)

    @op(kind="container")
    def __init__(
        self,
        key_dtype: DTypeLike,
        value_dtype: DTypeLike,
        *,
        capacity: int | None = None,
        value_shape: Sequence[int] = (),
    ) -> None:
        key_type = static.dtype(arguments.declared_type(key_dtype), "key_dtype", arguments.KEY)
        dtype = static.dtype(arguments.declared_type(value_dtype), "value_dtype", arguments.VALUE)
        shape = static.shape(value_shape, "value_shape")
        room = _FIRST_CAPACITY if capacity is None else capacity
        room = static.integer(room, "capacity", 1, LARGEST_CAPACITY)
        # Only a concrete table can grow, so it stays concrete under a trace.
        with jax.core.eval_context() if capacity is None else contextlib.nullcontext():
            contents = _no_contents(key_type, dtype, shape, room)
        pytrees.filled(
            self,
            **contents,
            key_type=key_type.name,
            value_shape=shape,
            grows=capacity is None,
            stage="mutable",
            reserved_keys=(),
        )

    @property
    def capacity(self) -> int:
        """How many keys it can hold."""
        return self.keys.free.shape[-1]

    @property
    def size(self) -> Any:
        """How many keys it holds."""
        return self.keys.count

    @property
    def key_dtype(self) -> np.dtype:
        """The type of the keys."""
        return np.dtype(self.key_type)

    @property
    def dtype(self) -> np.dtype:
        """The type of the values."""
        return self.values.dtype

    @op(kind="container")
    def find(self, keys: Any, default_value: TensorLike) -> Any:
        """The value of each key, or the default: a scalar, one value, or a value for each key.

        It is differentiable in the table's values and in the default.

        >>> table = ops.state.HashTable(bytes, np.int32, capacity=4).insert(["cat"], [1])
        >>> table.find(["cat", "dog", "eel"], [-1, -2, -3]).tolist()
        [1, -2, -3]
        """
        flat, _, shape = self._checked(keys)
        default = arguments.values(default_value, "default_value", self.dtype, self.is_on_host)
        if default.shape not in ((), self.value_shape, shape + self.value_shape):
            shapes = f"{self.value_shape} or {shape + self.value_shape}"
            raise ValueError(f"default_value must have shape {shapes}, got {default.shape}")
        if default.shape not in ((), self.value_shape):
            default = self._by_key(default, shape, flat)
        return self._in_shape(self._read(self._rows_of(flat), default), shape)

    @op(kind="container")
    def contains(self, keys: Any) -> Any:
        """Whether it holds each key.

        >>> table = ops.state.HashTable(bytes, np.int32, capacity=4).insert(["cat"], [1])
        >>> table.contains(["cat", "dog"]).tolist()
        [True, False]
        """
        flat, _, shape = self._checked(keys)
        return self._in_shape(self._rows_of(flat) >= 0, shape)

    @op(kind="container")
    def insert(self, keys: Any, values: TensorLike, *, where: Any = None) -> HashTable:
        """The table with these entries too. Of a repeated key, the last value stays.

        Either all of them fit or none is written. Keys at which `where` is false are skipped.

        >>> table = ops.state.HashTable(bytes, np.int32, capacity=4)
        >>> table.insert(["cat", "cat"], [1, 2]).find(["cat"], -1).tolist()
        [2]
        """
        flat, wanted, shape = self._checked(keys, where)
        new = arguments.values(values, "values", self.dtype, self.is_on_host)
        convert.require_shape(new, "values", shape + self.value_shape)
        table, added = self._with_keys(flat, wanted)
        return table._written(added.rows, self._by_key(new, shape, flat), added.succeeds)

    @op(kind="container")
    def find_or_assign(self, keys: Any, *, where: Any = None) -> AssignedRows:
        """Gives ids their rows of an embedding table, in a table of integer values.

        New keys get the next numbers after the greatest value that it has held, from 0, in the
        order in which they come. So a removed key's number is not handed out again. A key that is
        skipped by `where`, or new in a traced call that fails, gets -1.

        >>> table = ops.state.HashTable(jnp.int64, jnp.int32, capacity=100)
        >>> table, rows = table.find_or_assign([2**40, 7, 2**40])
        >>> rows, table.find_or_assign([9, 7]).rows
        (Array([0, 1, 0], dtype=int32), Array([2, 1], dtype=int32))
        """
        if self.greatest_value is None:
            raise TypeError(f"row numbers need int32 or int64 scalars as values, got {self}")
        flat, wanted, shape = self._checked(keys, where)
        last = np.iinfo(self.dtype).max - math.prod(shape)
        require(lambda held: held <= last, "no row numbers are left after {}", self.greatest_value)
        table, added = self._with_keys(flat, wanted, on_host(self.greatest_value) <= last)
        numbers = self.greatest_value + 1 + added.ranks.astype(self.dtype)
        table = table._written(added.rows, numbers, added.ranks >= 0)
        rows = table._read(added.rows, self.dtype.type(-1))
        return AssignedRows(table, self._in_shape(rows, shape))

    @op(kind="container")
    def remove(self, keys: Any, *, where: Any = None) -> HashTable:
        """The table without these keys, which it need not hold. Their room can be used again.

        >>> table = ops.state.HashTable(bytes, np.int32, capacity=4).insert(["cat", "dog"], [1, 2])
        >>> table.remove(["cat", "eel"]).find(["cat", "dog"], -1).tolist()
        [-1, 2]
        """
        self._require_mutable()
        flat, wanted, _ = self._checked(keys, where)
        method = type(self.keys).without_keys
        return replaced(self, keys=evaluated_if_concrete(method, self.keys, flat, wanted))

    @op(kind="container")
    def export(self, *, size: int | None = None) -> TableEntries | Padded:
        """The keys and values: in the order of insertion, unless keys have been removed.

        Keys of `int64` on the device come as `ops.wide` while 64-bit types are off. Under a trace
        it needs `size=`, and gives `Padded(TableEntries, count)`.

        >>> table = ops.state.HashTable(bytes, np.int32, capacity=4).insert(["dog", "cat"], [1, 2])
        >>> [part.tolist() for part in table.export()]
        [[b'dog', b'cat'], [1, 2]]
        """
        self._require_usable()
        size = sizes.optional_size(size)
        room = sizes.known_count(self.size) if size is None else size
        sizes.require_room(self.size, room)
        keys, rows = evaluated_if_concrete(
            type(self.keys).listed, self.keys, size=self._rounded(room)
        )
        values = self._read(rows, np.asarray(blank(self.dtype), self.dtype))
        keys, values = programs.trimmed(keys, room), programs.trimmed(values, room)
        if size is not None and is_traced(self.size):
            values = sizes.spoiled_if(self.size > size, values)
        entries = TableEntries(arguments.exported(keys, self.key_dtype), values)
        return entries if size is None else Padded(entries, self.size)

    @op(kind="container")
    def clear(self) -> HashTable:
        """The table without any key. Row numbers start at 0 again.

        >>> table = ops.state.HashTable(bytes, np.int32, capacity=4).insert(["cat"], [1])
        >>> int(table.clear().size), int(table.size)  # The old table does not change.
        (0, 1)
        """
        container.require_sound(self)
        self._require_mutable()
        return self._emptied(self.capacity)

    @op(kind="container")
    def with_capacity(self, capacity: int) -> HashTable:
        """The same entries in a table of another, fixed capacity. Only growth can be traced.

        >>> full = ops.state.HashTable(bytes, np.int32, capacity=1).insert(["cat"], [1])
        >>> full.with_capacity(4).insert(["dog"], [2]).find(["cat", "dog"], -1).tolist()
        [1, 2]
        """
        container.require_sound(self)
        empty = replaced(self._emptied(capacity), grows=False, stage="mutable")
        if empty.capacity < self.capacity:
            static.require_concrete(self.size, "a table that shrinks")
            if int(self.size) > empty.capacity:
                raise ValueError(f"{self.size} keys do not fit a capacity of {capacity}")
        room = min(self.capacity, empty.capacity)
        keys, old_rows = evaluated_if_concrete(type(self.keys).listed, self.keys, size=room)
        table, added = empty._with_keys(keys, on_host(old_rows) >= 0)
        values = self._read(old_rows, np.asarray(blank(self.dtype), self.dtype))
        table = table._written(added.rows, values, True)
        return replaced(table, greatest_value=self.greatest_value, stage=self.stage)

    def __repr__(self) -> str:
        if not isinstance(self.values, jax.Array | np.ndarray | versions.Array):
            return f"HashTable(values={self.values!r})"
        names = ("bytes" if t == dtypes.STRING else t.name for t in (self.key_dtype, self.dtype))
        kind = f"{' -> '.join(names)}{list(self.value_shape)}"
        size, failed = shown(self.size), shown(self.failed)
        return f"HashTable({kind}, size={size}, capacity={self.capacity}, failed={failed})"

    @property
    def is_on_host(self) -> bool:
        """Whether it holds strings, and so takes and gives NumPy arrays, outside `jit`."""
        return isinstance(self.keys, HostIndex)

    def _require_usable(self) -> None:
        container.require_sound(self)
        if self.stage == "uninitialized":
            raise ValueError("the table is not initialized; use what initialize_table returns")

    def _require_mutable(self) -> None:
        if self.stage != "mutable":
            raise TypeError("a hash_table is only initialized, once; use a mutable_hash_table")

    def _checked(self, keys: Any, where: Any = None) -> tuple[Any, Any, tuple[int, ...]]:
        """The keys as a padded vector, which of them count, and the shape that they came in."""
        self._require_usable()
        keys = arguments.keys(keys, "keys", self.key_dtype, self.is_on_host)
        wanted = arguments.mask(where, keys.shape, self.is_on_host)
        length = self._rounded(wanted.size, keys)
        flat = programs.padded(programs.reshaped(keys, wanted.shape), length)
        wanted = programs.padded(wanted, length, False)
        if self.reserved_keys:
            message = f"the empty_key and deleted_key {self.reserved_keys} cannot be keys"
            require(lambda misused: ~misused, message, self._uses_reserved(flat, wanted))
        return flat, wanted, keys.shape

    def _rounded(self, length: int, *operands: Any) -> int:
        if self.is_on_host:
            return length
        return programs.rounded(length, self, operands, width=math.prod(self.value_shape))

    def _by_key(self, values: Any, shape: tuple[int, ...], flat: Any) -> Any:
        """Values for keys of `shape`, with a row for each of the `flat` ones."""
        rows = programs.reshaped(values, (math.prod(shape), *self.value_shape))
        return programs.padded(rows, flat.shape[0])

    def _in_shape(self, rows: Any, shape: tuple[int, ...]) -> Any:
        return programs.reshaped(programs.trimmed(rows, math.prod(shape)), shape + rows.shape[1:])

    def _uses_reserved(self, keys: Any, wanted: Any) -> Any:
        return (on_host(arguments.are_among(keys, self.reserved_keys)) & on_host(wanted)).any()

    def _rows_of(self, keys: Any) -> Any:
        return evaluated_if_concrete(type(self.keys).rows_of, self.keys, keys)

    def _emptied(self, capacity: int) -> HashTable:
        capacity, shape = static.integer(capacity, "capacity"), self.value_shape
        new = evaluated_if_concrete(
            lambda _: HashTable(self.key_dtype, self.dtype, capacity=capacity, value_shape=shape),
            self.size,
        )
        return replaced(self, keys=new.keys, values=new.values, greatest_value=new.greatest_value)

    def _with_keys(
        self, keys: Any, wanted: Any, allowed: Any = np.True_
    ) -> tuple[HashTable, Addition]:
        self._require_mutable()
        if self.reserved_keys:
            allowed &= ~self._uses_reserved(keys, wanted)
        added = evaluated_if_concrete(type(self.keys).with_keys, self.keys, keys, wanted, allowed)
        if self.grows and not is_traced(added.needed) and int(added.needed) > self.capacity:
            return with_room_for(self, int(added.needed))._with_keys(keys, wanted, allowed)
        # A dense table, which alone reserves keys, was given its room as a number of buckets.
        if self.grows and is_traced(added.needed) and not self.reserved_keys:
            raise ValueError(
                "a table cannot grow where it or its keys are traced; make it with capacity=, "
                "or fix its room with with_capacity"
            )
        message = f"no room for {{}} keys in a capacity of {self.capacity}; see with_capacity"
        require(lambda needed: needed <= self.capacity, message, added.needed)
        return container.changed(self, added.succeeds, keys=added.keys), added

    def _read(self, rows: Any, default: Any) -> Any:
        if self.is_on_host:
            is_found = np.reshape(rows >= 0, rows.shape + (1,) * len(self.value_shape))
            return np.where(is_found, self.values[rows, ...], default)
        return evaluated_if_concrete(_gathered, self.values, rows, default)

    def _written(self, rows: Any, new: Any, chosen: Any) -> HashTable:
        write = _stored_on_host if self.is_on_host else _stored
        values, greatest = evaluated_if_concrete(
            write, self.values, self.greatest_value, rows, new, chosen
        )
        return replaced(self, values=values, greatest_value=greatest)


def with_room_for(table: HashTable, count: int) -> HashTable:
    """A growing table, whose capacity is doubled until it holds `count` keys."""
    if count <= table.capacity:
        return table
    doubled = table.capacity << ((count - 1) // table.capacity).bit_length()
    return replaced(table.with_capacity(max(min(doubled, LARGEST_CAPACITY), count)), grows=True)


def _no_contents(key_type: np.dtype, dtype: np.dtype, shape: Any, room: int) -> dict[str, Any]:
    if dtypes.STRING in (key_type, dtype):
        xp: Any = np
        index: Any = HostIndex.empty(key_type, capacity=room)
    else:
        xp, index, dtype = jnp, KeyIndex.empty(capacity=room), dtypes.on_device(dtype)
    holds_rows = dtype in dtypes.INDEX.dtypes and not shape
    values = xp.full((room, *shape), blank(dtype), dtype)
    return {
        "keys": index,
        "values": versions.Array(values) if xp is np else values,
        "greatest_value": xp.full((), -1, dtype) if holds_rows else None,
        "failed": xp.full((), False, bool),
    }


@kernel
def _gathered(values: jax.Array, rows: jax.Array, default: jax.Array) -> jax.Array:
    found = read_clamped(values, rows)
    is_found = jnp.expand_dims(rows >= 0, range(rows.ndim, found.ndim))
    return jnp.where(is_found, found, halves.broadcast_to(default, found.shape))


@kernel
def _stored(values: jax.Array, greatest: Any, rows: jax.Array, new: jax.Array, chosen: Any) -> Any:
    rows = jnp.where(chosen, rows, -1)
    if greatest is not None:
        greatest = jnp.maximum(greatest, new.max(initial=-1, where=rows >= 0))
    return set_last_at(values, (rows,), new), greatest


def _stored_on_host(values: Any, greatest: Any, rows: Any, new: Any, chosen: Any) -> Any:
    chosen = chosen & (rows >= 0)
    new = new[chosen]
    values = versions.Array.of(values).with_items(rows[chosen], new)
    return values, None if greatest is None else new.max(initial=greatest)
