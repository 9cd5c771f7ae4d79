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
    """Says over which axis of a mesh of devices the rows of matrices and tables are spread.

    It holds no arrays, and so has no gradient. Products with a matrix that it has partitioned are
    differentiable, and so is `gather`.

    Args:
        mesh: The `jax.sharding.Mesh` of the devices.
        axis: The name of one axis of the mesh. Its type may be `Auto` or `Explicit`.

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
        """Spreads a sparse matrix over the devices, with about as many entries on each.

        Each device gets a run of whole rows. With several processes, each calls it with the same
        matrix. It works on the host and has no gradient; differentiate by the values of its result.

        Args:
            a: A concrete sparse matrix of numbers or bools.

        Returns:
            A `ShardedSparseTensor` with the shape, dtype and entries of `a`.

        >>> rows = ops.sparse.RowSharding(jax.make_mesh((2,), ("devices",)), "devices")
        >>> a = SparseTensor([[0, 0], [0, 1], [1, 1], [3, 0]], [1.0] * 4, (4, 2))
        >>> rows.partition(a).indices[:, 0].tolist()  # One device has row 0, the other the rest.
        [0, 0, 1, 3]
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
        """Reads some rows of a table that is spread by rows. Only those rows travel.

        It is differentiable in `table`.

        Args:
            table: Numbers of shape `(rows, ...)`, where `rows` is a multiple of `count`.
            indices: Row numbers of any shape. A traced one that is out of range gives NaN, or 0 for
                integers.

        Returns:
            An array of the dtype of `table`. Its shape is that of `indices`, followed by that of
            one row.

        >>> rows = ops.sparse.RowSharding(jax.make_mesh((2,), ("devices",)), "devices")
        >>> table = jax.device_put(np.float32([10, 11, 12, 13]), rows.named)
        >>> rows.gather(table, [3, 0]).tolist()
        [13.0, 10.0]
        """
        data = convert.tensor(table, "table", dtypes.NUMBER)
        return _gather(data, self._ids(indices, data, "table"), rows=self.named)

    @op()
    def update(
        self, rule: Callable[..., Any], *variables: Any, indices: TensorLike, **arguments: Any
    ) -> Any:
        """Runs a sparse training rule or a scatter on variables that are spread by rows.

        Each device changes its own rows, in place if they are donated. The result is differentiable
        wherever the rule is.

        Args:
            rule: An op that changes rows, such as `train.sparse_apply_adagrad` or `scatter_add`.
            *variables: The rule's first arguments: the table and its slots. They have one shape,
                with a number of rows that is a multiple of `count`.
            indices: The numbers of the rows to change, counted in the whole table.
            **arguments: The rule's other arguments, such as `lr` and `grad`. Each device gets all
                of them.

        Returns:
            What `rule` returns, which is the new variables, spread by rows.

        >>> rows = ops.sparse.RowSharding(jax.make_mesh((2,), ("devices",)), "devices")
        >>> table = jax.device_put(np.float32([10, 11, 12, 13]), rows.named)
        >>> add = jax.jit(lambda t: rows.update(ops.scatter_add, t, indices=[3], updates=[100.0]))
        >>> add(table).tolist()
        [10.0, 11.0, 12.0, 113.0]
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
    """A sparse matrix of which each device holds some rows. It is a pytree.

    Make one with `RowSharding.partition`. `@`, `sparse_tensor_dense_matmul`, `aggregate`,
    `sparse_softmax` and `sampled_matmul` take it, and have the same gradients as for a
    `SparseTensor`.

    Each device has a *block*, which is a `SparseTensor` of the whole shape with only the entries of
    that device's rows. All blocks are padded to one capacity.

    Args:
        indices: The indices of the blocks one after another, each with its padding.
        values: The values of the blocks, in the same order.
        nnz: A vector with the number of entries in each block.
        dense_shape: The static shape of the whole matrix.
        sharding: The `RowSharding` that names the devices.

    >>> rows = ops.sparse.RowSharding(jax.make_mesh((2,), ("devices",)), "devices")
    >>> a = rows.partition(SparseTensor([[0, 0], [1, 0], [1, 1]], [1.0, 2.0, 3.0], (2, 2)))
    >>> a.nnz.tolist(), a.values.tolist()
    ([1, 2], [1.0, 0.0, 2.0, 3.0])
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
        """Gives this device's block, inside a `shard_map` of your own over the same axis.

        It is differentiable in the values.

        Returns:
            A `SparseTensor` of the whole shape, with only the entries of this device's rows.

        >>> rows = ops.sparse.RowSharding(jax.make_mesh((2,), ("devices",)), "devices")
        >>> a = rows.partition(SparseTensor([[0, 0], [1, 0], [1, 1]], [1.0, 2.0, 3.0], (2, 2)))
        >>> spec = jax.P("devices")
        >>> count = lambda a: a.block().nnz[None]
        >>> jax.jit(jax.shard_map(count, mesh=rows.mesh, in_specs=spec, out_specs=spec))(a).tolist()
        [1, 2]
        """
        if len(self.nnz) != 1:
            raise ValueError(f"call it inside a shard_map over {self.sharding.axis!r}")
        return assemble(self.indices, self.values, self.nnz[0], self.shape)

    @op()
    def with_values(self, values: TensorLike) -> ShardedSparseTensor:
        """Makes a sharded matrix with the same pattern and other values.

        It is differentiable in `values`.

        Args:
            values: A vector with the shape and order of the matrix's own `values`, so with a place
                for the padding of each block. The values at padding are replaced by 0.

        Returns:
            A `ShardedSparseTensor` with the same indices and sharding, and the dtype of `values`.

        >>> rows = ops.sparse.RowSharding(jax.make_mesh((2,), ("devices",)), "devices")
        >>> a = rows.partition(SparseTensor([[0, 0], [1, 0], [1, 1]], [1.0, 2.0, 3.0], (2, 2)))
        >>> a.with_values([5.0, 6.0, 7.0, 8.0]).values.tolist()
        [5.0, 0.0, 7.0, 8.0]
        """
        sharded_operand(self, "the tensor")
        data = convert.tensor(values, "values")
        convert.require_shape(data, "values", self.values.shape)
        return _with_values(self, data)

    @op()
    def astype(self, dtype: DTypeLike) -> ShardedSparseTensor:
        """Casts the values to another type.

        A cast between floating-point types is differentiable.

        Args:
            dtype: A numeric type or bool.

        Returns:
            A `ShardedSparseTensor` with the same pattern and sharding, and values of `dtype`.

        >>> rows = ops.sparse.RowSharding(jax.make_mesh((2,), ("devices",)), "devices")
        >>> a = rows.partition(SparseTensor([[0, 0], [1, 0], [1, 1]], [1.0, 2.0, 3.0], (2, 2)))
        >>> a.astype(jnp.int32).values.tolist()
        [1, 0, 2, 3]
        """
        sharded_operand(self, "the tensor")
        wanted = dtypes.on_device(static.dtype(dtype, "dtype", dtypes.ANY))
        return dataclasses.replace(self, values=self.values.astype(wanted))

    @op()
    def map_blocks(self, function: Callable[..., SparseTensor], *whole: Any) -> Any:
        """Makes a new sharded matrix by calling a function on each device's block.

        The result is differentiable wherever the function is.

        Args:
            function: It is called as `function(block, *whole)`, and returns a `SparseTensor` whose
                entries stay in the rows of that block.
            *whole: Further arrays. Each device gets all of them.

        Returns:
            A `ShardedSparseTensor` whose blocks are the function's results.

        >>> rows = ops.sparse.RowSharding(jax.make_mesh((2,), ("devices",)), "devices")
        >>> a = rows.partition(SparseTensor([[0, 0], [1, 0], [1, 1]], [1.0, 2.0, 3.0], (2, 2)))
        >>> jax.jit(lambda a: a.map_blocks(lambda block: block * 10))(a).values.tolist()
        [10.0, 0.0, 20.0, 30.0]
        """

        def on_device(a: ShardedSparseTensor, *whole: Any) -> ShardedSparseTensor:
            b = operand(function(a.block(), *whole), "the function's result")
            return ShardedSparseTensor(b.indices, b.values, b.nnz[None], b.shape, a.sharding)

        return shares.mapped(self.sharding.named, on_device, self._outside_shard_map(), *whole)

    @op()
    def sum_blocks(self, function: Callable[..., jax.Array], *whole: Any) -> jax.Array:
        """Calls a function on each device's block, and adds up the arrays that it returns.

        The result is differentiable wherever the function is.

        Args:
            function: It is called as `function(block, *whole)`, and returns a dense array.
            *whole: Further arrays. Each device gets all of them.

        Returns:
            The sum, with the shape of one result. It is spread by rows if they divide evenly among
            the devices, and otherwise each device has all of it.

        >>> rows = ops.sparse.RowSharding(jax.make_mesh((2,), ("devices",)), "devices")
        >>> a = rows.partition(SparseTensor([[0, 0], [1, 0], [1, 1]], [1.0, 2.0, 3.0], (2, 2)))
        >>> jax.jit(lambda a: a.sum_blocks(lambda block: block.sum(0)))(a).tolist()
        [3.0, 3.0]
        """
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
