"""Sparse matrices and embedding tables whose rows are spread over the devices of a mesh."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding
from jax.typing import DTypeLike

from jaxops._src.base import convert, dtypes, shares, sizes, static
from jaxops._src.base.checks import require_in_range, unchecked
from jaxops._src.base.convert import TensorLike
from jaxops._src.base.declaration import kernel, op
from jaxops._src.base.flax_states import register_with_flax
from jaxops._src.base.indexing import in_range, read
from jaxops._src.base.pytrees import STATIC
from jaxops._src.base.tracing import is_traced
from jaxops._src.sparse.faults import require_complete
from jaxops._src.sparse.layout import Shape
from jaxops._src.sparse.tensor import SparseTensor, assemble, operand


@dataclasses.dataclass(frozen=True)
class RowSharding:
    """One axis of a mesh, over which rows are spread. Its type may be `Auto` or `Explicit`.

    >>> rows = ops.sparse.RowSharding(jax.make_mesh((2,), ("devices",)), "devices")
    >>> a = rows.partition(SparseTensor([[0, 0], [0, 1], [1, 1], [3, 0]], [1.0] * 4, (4, 2)))
    >>> a.nnz.tolist(), (a @ jnp.array([1.0, 10.0])).tolist()
    ([2, 2], [11.0, 10.0, 0.0, 1.0])
    """

    mesh: Mesh
    axis: str

    @op(label="RowSharding")
    def __post_init__(self) -> None:
        if not isinstance(self.mesh, Mesh):
            raise TypeError(f"mesh must be a jax.sharding.Mesh, got {type(self.mesh).__name__}")
        static.choice(self.axis, "axis", self.mesh.axis_names)

    @property
    def count(self) -> int:
        """The number of shares."""
        return shares.count_of(self.named)

    @property
    def named(self) -> NamedSharding:
        """The same as a sharding of JAX's, for `jax.device_put` and `out_shardings`."""
        return NamedSharding(self.mesh, jax.P(self.axis))

    @op()
    def partition(self, a: SparseTensor) -> ShardedSparseTensor:
        """Gives each device a run of whole rows of a concrete matrix, with like numbers of entries.

        With several processes, each calls it with the same matrix.
        """
        static.require_concrete(operand(a, "a"), "a")
        if a.ndim != 2:
            raise ValueError(f"a must be a matrix, got shape {a.shape}")
        trimmed = a.trim()
        indices, values = np.asarray(trimmed.indices), np.asarray(trimmed.values)
        bounds = _balanced_bounds(indices[:, 0], self.count)
        counts = np.diff(bounds).astype(indices.dtype)
        capacity = max(int(counts.max()), 1)

        def spread(data: np.ndarray, padding: Any) -> jax.Array:
            def share(place: Any) -> np.ndarray:
                number = (place[0].start or 0) // capacity
                return sizes.resized(data[bounds[number] : bounds[number + 1]], capacity, padding)

            shape = (self.count * capacity, *data.shape[1:])
            return jax.make_array_from_callback(shape, self.named, share)

        nnz = jax.make_array_from_callback(counts.shape, self.named, counts.__getitem__)
        return ShardedSparseTensor(spread(indices, a.shape), spread(values, 0), nnz, a.shape, self)

    @op()
    def gather(self, table: TensorLike, indices: TensorLike) -> jax.Array:
        """The rows `indices` of a table that is spread by rows. Only those rows travel.

        A traced index out of range gives NaN, or 0 for integers. It is differentiable.
        """
        data = convert.tensor(table, "table", dtypes.NUMBER)
        return _gather(data, self._ids(indices, data, "table"), rows=self.named)

    @op()
    def update(
        self, rule: Callable[..., Any], *variables: Any, indices: TensorLike, **arguments: Any
    ) -> Any:
        """Runs a sparse rule or a scatter on variables that are spread by rows.

        Each device changes its own rows, in place if they are donated.

        Args:
            rule: Such as `train.sparse_apply_adagrad` or `scatter_add`.
            *variables: Its first arguments: the table and its slots.
            indices: The rows to change.
            **arguments: Its other arguments, such as `lr` and `grad`. Each device gets all of them.
        """
        if not variables:
            raise TypeError("expected the rule's variables after it, got none")
        tables = [convert.tensor(variable, "each variable") for variable in variables]
        convert.require_same_shape(**{f"variable {i}": table for i, table in enumerate(tables)})
        ids = self._ids(indices, tables[0], "each variable")
        arrays = {name: x for name, x in arguments.items() if isinstance(x, jax.Array)}

        def change(own: Sequence[jax.Array], ids: jax.Array, arrays: dict[str, Any]) -> Any:
            with unchecked():  # The rows of other devices are out of range here, and are dropped.
                return rule(
                    *own, indices=ids - shares.first_row(self.named, own[0]), **arguments | arrays
                )

        return shares.mapped(self.named, change, tables, ids, arrays)

    def _ids(self, indices: Any, table: Any, name: str) -> Any:
        shares.require_even(self.named, table, name)
        ids = convert.tensor(indices, "indices", dtypes.INTEGER)
        require_in_range("index", ids, len(table))
        return ids.astype(dtypes.index_dtype())


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class ShardedSparseTensor:
    """A sparse matrix of which each device holds some rows: what `RowSharding.partition` makes.

    `@`, `sparse_tensor_dense_matmul`, `sparse_softmax` and `sampled_matmul` take it. Each device
    has a block, a `SparseTensor` of the whole shape with only its rows' entries, and `indices` and
    `values` are those of the blocks in a row, with the padding of each. `nnz` counts by block.
    """

    indices: jax.Array
    values: jax.Array
    nnz: jax.Array
    dense_shape: Shape = dataclasses.field(metadata=STATIC)
    sharding: RowSharding = dataclasses.field(metadata=STATIC)

    @property
    def shape(self) -> Shape:
        """`dense_shape`, under the name that arrays use."""
        return self.dense_shape

    @property
    def dtype(self) -> np.dtype:
        """The type of the values."""
        return self.values.dtype

    @op()
    def block(self) -> SparseTensor:
        """This device's block, inside a `shard_map` of your own over the same axis."""
        if len(self.nnz) != 1:
            raise ValueError(f"call it inside a shard_map over {self.sharding.axis!r}")
        return assemble(self.indices, self.values, self.nnz[0], self.shape)

    @op()
    def with_values(self, values: TensorLike) -> ShardedSparseTensor:
        """The same pattern with other values, in the order of `indices`. Padding is zeroed."""
        sharded_operand(self, "the tensor")
        data = convert.tensor(values, "values")
        convert.require_shape(data, "values", self.values.shape)
        return _with_values(self, data)

    @op()
    def astype(self, dtype: DTypeLike) -> ShardedSparseTensor:
        """The same pattern, with the values cast to `dtype`."""
        sharded_operand(self, "the tensor")
        wanted = dtypes.on_device(static.dtype(dtype, "dtype", dtypes.ANY))
        return dataclasses.replace(self, values=self.values.astype(wanted))

    @op()
    def map_blocks(self, function: Callable[..., SparseTensor], *whole: Any) -> Any:
        """The matrix of the blocks `function(block, *whole)`, which must keep to their rows."""

        def on_device(a: ShardedSparseTensor, *whole: Any) -> ShardedSparseTensor:
            b = operand(function(a.block(), *whole), "the function's result")
            return ShardedSparseTensor(b.indices, b.values, b.nnz[None], b.shape, a.sharding)

        return shares.mapped(self.sharding.named, on_device, self._outside_shard_map(), *whole)

    @op()
    def sum_blocks(self, function: Callable[..., jax.Array], *whole: Any) -> jax.Array:
        """The sum of the arrays `function(block, *whole)`, spread by rows if they divide evenly."""
        return shares.summed(
            self.sharding.named,
            lambda a, *whole: function(a.block(), *whole),
            self._outside_shard_map(),
            *whole,
        )

    if TYPE_CHECKING:  # `operators.py` defines it.

        def __matmul__(self, dense: TensorLike) -> jax.Array: ...

    def _outside_shard_map(self) -> ShardedSparseTensor:
        if len(self.nnz) != self.sharding.count:
            raise ValueError("inside a shard_map, call the op on the tensor's block()")
        return sharded_operand(self, "the tensor")


register_with_flax(ShardedSparseTensor, ["indices", "values", "nnz"], ["dense_shape"])

Sparse = TypeVar("Sparse", SparseTensor, ShardedSparseTensor)


def sharded_operand(a: ShardedSparseTensor, name: str) -> ShardedSparseTensor:
    """Checks an op's sharded argument, unless other processes would go on where this one raises."""
    if isinstance(a.nnz, np.ndarray) or (not is_traced(a.nnz) and a.nnz.is_fully_addressable):
        require_complete(a.nnz, len(a.values) // len(a.nnz), f"a block of {name}")
    return a


def has_lost_entries(a: ShardedSparseTensor) -> jax.Array:
    return (a.nnz > len(a.values) // len(a.nnz)).any()


def _balanced_bounds(rows: np.ndarray, count: int) -> np.ndarray:
    """Cuts ascending `rows` into `count` runs, at the row boundaries nearest to equal shares."""
    if not len(rows):
        return np.zeros(count + 1, np.int64)
    ideal = np.arange(count) * len(rows) // count
    before, after = (np.searchsorted(rows, rows[ideal], side) for side in ("left", "right"))
    return np.append(np.where(ideal - before <= after - ideal, before, after), len(rows))


@kernel
def _with_values(a: ShardedSparseTensor, values: jax.Array) -> ShardedSparseTensor:
    def of_block(own: ShardedSparseTensor) -> jax.Array:
        return own.block().with_values(own.values).values

    new = dataclasses.replace(a, values=values)
    return dataclasses.replace(a, values=shares.mapped(a.sharding.named, of_block, new))


@kernel
def _gather(table: jax.Array, ids: jax.Array, *, rows: NamedSharding) -> jax.Array:
    def own_rows(share: jax.Array, ids: jax.Array) -> jax.Array:
        found = read(share, ids - shares.first_row(rows, share), 0)
        is_bad = jnp.expand_dims(~in_range(ids, len(table)), range(ids.ndim, found.ndim))
        return sizes.spoiled_if(is_bad, found)

    return shares.summed(rows, own_rows, table, ids)
