"""A sparse matrix whose pattern is prepared once, for many products."""

from __future__ import annotations

import dataclasses
import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxops._src.base import convert, dtypes, forward_mode, pytrees, sorting, static
from jaxops._src.base.convert import TensorLike
from jaxops._src.base.declaration import kernel, op
from jaxops._src.base.indexing import read, read_clamped
from jaxops._src.base.tracing import evaluated_if_concrete
from jaxops._src.base.varying import varying_together
from jaxops._src.sparse import entries, overflow, products
from jaxops._src.sparse.layout import Shape
from jaxops._src.sparse.schedule import SUM, Schedule, Slots
from jaxops._src.sparse.tensor import SparseTensor, operand


@op()
def plan(a: SparseTensor) -> PlannedMatrix:
    """Prepares a matrix with a concrete pattern for many products, which are then faster.

    Planning takes about as long as twenty products, and the result takes more memory than `a`. Pass
    the result to a jitted function as an argument, like any pytree. It is differentiable in the
    values of `a`.

    Args:
        a: A sparse matrix of numbers. Its indices must be concrete, but its values may be traced.

    Returns:
        A `PlannedMatrix` with the shape, dtype and entries of `a`.

    >>> m = ops.sparse.plan(SparseTensor([[0, 1], [1, 0]], [2.0, 3.0], (2, 2)))
    >>> (m @ jnp.array([1.0, 10.0])).tolist(), (m.T @ jnp.array([1.0, 10.0])).tolist()
    ([20.0, 3.0], [30.0, 2.0])
    """
    if operand(a, "a", dtypes.NUMBER).ndim != 2:
        raise ValueError(f"a must be a matrix, got shape {a.shape}")
    static.require_concrete(a.indices, "the pattern of a")
    indices = np.asarray(a.indices)
    rows, columns = indices[indices[:, 0] < a.shape[0]].T
    order = sorting.order_on_host([columns], [a.shape[1]])
    by_rows = Schedule.of(rows, columns, np.arange(len(rows)), a.shape[0], a.capacity)
    by_columns = Schedule.of(columns, rows, order, a.shape[1], a.capacity)
    weights, transposed = (
        evaluated_if_concrete(_in_slots, a.values, each) for each in (by_rows, by_columns)
    )
    return PlannedMatrix(weights, transposed, a.indices, by_rows, by_columns)


@pytrees.pytree
@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class PlannedMatrix:
    """A sparse matrix that is prepared for `m @ x`, `x @ m` and `aggregate`. It is a pytree.

    Make one with `plan`, and not with this constructor. The products are those of the
    `SparseTensor`, with its infinities and NaN, and are differentiable in `x` and in the values
    just as they are. `values` and `indices` keep the order of that tensor, also in the transpose.

    Args:
        weights: The values, laid out for `m @ x`.
        transposed_weights: The same values, laid out for `x @ m`.
        indices: The indices of the tensor that was planned, of shape `(capacity, 2)`.
        by_rows: The order in which `m @ x` visits the entries of each row.
        by_columns: The order in which `x @ m` visits those of each column.

    >>> m = ops.sparse.plan(SparseTensor([[0, 1], [1, 0]], [2.0, 3.0], (2, 2)))
    >>> m.T.indices.tolist(), m.T.values.tolist()
    ([[1, 0], [0, 1]], [2.0, 3.0])
    """

    weights: Slots
    transposed_weights: Slots
    indices: jax.Array
    by_rows: Schedule
    by_columns: Schedule

    __array_ufunc__ = None  # Makes `ndarray @ m` call `m.__rmatmul__`.

    @property
    def shape(self) -> Shape:
        """The numbers of rows and of columns."""
        return self.by_rows.num_rows, self.by_columns.num_rows

    @property
    def dtype(self) -> np.dtype:
        """The type of the values."""
        return self.weights[0].dtype

    @property
    def values(self) -> jax.Array:
        """The value for each of `indices`."""
        return _in_order(self.weights, self.by_rows)

    @property
    def T(self) -> PlannedMatrix:
        """The transpose, which the plan holds already."""
        indices = evaluated_if_concrete(jnp.flip, self.indices, axis=-1)
        schedules = self.by_columns, self.by_rows
        return PlannedMatrix(self.transposed_weights, self.weights, indices, *schedules)

    @op()
    def with_values(self, values: TensorLike) -> PlannedMatrix:
        """Makes a matrix with the same pattern and other values, without planning again.

        It is differentiable in `values`.

        Args:
            values: A vector of numbers, one for each row of `indices` and in that order. Those at
                padding are not read.

        Returns:
            A `PlannedMatrix` with the same plan, and the dtype of `values`.

        >>> m = ops.sparse.plan(SparseTensor([[0, 1], [1, 0]], [2.0, 3.0], (2, 2)))
        >>> (m.with_values([5.0, 7.0]) @ jnp.array([1.0, 10.0])).tolist()
        [50.0, 7.0]
        """
        data = entries.entry_values(values, "values", self.indices.shape[-2], dtypes.NUMBER)
        weights = _in_slots(data, self.by_rows), _in_slots(data, self.by_columns)
        return PlannedMatrix(*weights, self.indices, self.by_rows, self.by_columns)

    @op()
    def astype(self, dtype: Any) -> PlannedMatrix:
        """Casts the values to another type, without planning again.

        A cast between floating-point types is differentiable.

        Args:
            dtype: A numeric type. A product needs the same one in its dense operand.

        Returns:
            A `PlannedMatrix` with the same plan, and values of `dtype`.

        >>> m = ops.sparse.plan(SparseTensor([[0, 1], [1, 0]], [2.0, 3.0], (2, 2)))
        >>> m.astype(jnp.bfloat16)
        PlannedMatrix(bfloat16[2, 2])
        """
        wanted = dtypes.on_device(static.dtype(dtype, "dtype", dtypes.NUMBER))
        both = self.weights, self.transposed_weights
        weights, transposed = jax.tree.map(lambda part: jnp.asarray(part).astype(wanted), both)
        return PlannedMatrix(weights, transposed, self.indices, self.by_rows, self.by_columns)

    @op(label="PlannedMatrix @ x")
    def __matmul__(self, x: TensorLike) -> jax.Array:
        return self._times(x, on_left=False)

    @op(label="x @ PlannedMatrix")
    def __rmatmul__(self, x: TensorLike) -> jax.Array:
        return self._times(x, on_left=True)

    def __array__(self, *args: Any, **kwargs: Any) -> np.ndarray:
        raise TypeError("got a PlannedMatrix where a dense array is needed")

    def __repr__(self) -> str:
        if not hasattr(self.by_rows.columns[0], "shape"):  # `jax.tree.map` can put anything there.
            return f"PlannedMatrix(weights={self.weights!r})"
        return f"PlannedMatrix({self.dtype}{list(self.shape)})"

    def _times(self, x: Any, *, on_left: bool) -> jax.Array:
        if isinstance(x, SparseTensor | PlannedMatrix):
            raise TypeError("x must be dense; multiply the tensors themselves, and plan the result")
        if self.weights[0].ndim != 2:
            raise ValueError("the matrix is a stack of matrices; map the product with jax.vmap")
        dense = convert.matching(dtypes.NUMBER, m=self.weights[0], x=x)[1]
        convert.require_min_rank(dense, "x", 1)
        axis = -1 if on_left or dense.ndim == 1 else -2
        if dense.shape[axis] != self.shape[not on_left]:
            shapes = (dense.shape, self.shape) if on_left else (self.shape, dense.shape)
            raise ValueError("cannot multiply shapes {} and {}".format(*shapes))

        product = functools.partial(_along_axis, axis=axis, transposed=on_left)
        if dense.dtype == np.int32:
            overflow.refused(
                lambda v, x: product(self.with_values(v), x), self.values, dense, pattern=self
            )
        return product(self, dense)


@kernel
def _in_slots(values: jax.Array, schedule: Schedule) -> Slots:
    return tuple(read(values, part, 0) for part in schedule.entries)


@kernel
def _in_order(weights: Slots, schedule: Schedule) -> jax.Array:
    return read(jnp.concatenate([part.ravel() for part in weights]), schedule.slots, 0)


@kernel
def _along_axis(m: PlannedMatrix, x: jax.Array, *, axis: int, transposed: bool) -> jax.Array:
    m, x = m.T if transposed else m, jnp.moveaxis(x, axis, 0)
    flat = x.reshape(x.shape[0], math.prod(x.shape[1:]))
    arrays, structure = jax.tree.flatten(m)
    result = _differentiable(*varying_together(flat, *arrays), structure=structure)
    return jnp.moveaxis(result.reshape(m.shape[0], *x.shape[1:]), 0, axis)


def _product(m: PlannedMatrix, x: jax.Array) -> jax.Array:
    schedule, dtype = m.by_rows, dtypes.accumulator(x.dtype)
    dense, weights = x.astype(dtype), tuple(part.astype(dtype) for part in m.weights)
    if not x.size:
        return jnp.zeros_like(x, shape=(m.shape[0], x.shape[1]))
    if x.shape[1] == 1:

        def scalar(_: jax.Array, column: jax.Array, weight: jax.Array) -> jax.Array:
            # An unsigned index is clamped at one end only.
            place = column.view(f"u{column.dtype.itemsize}")
            return jnp.where(column < 0, 0, read_clamped(dense[:, 0], place) * weight)

        sums = schedule.reduced(SUM, scalar, dense[:, 0], schedule.columns, weights)
        return sums.astype(x.dtype)[:, None]

    def row(_: jax.Array, column: jax.Array, weight: jax.Array) -> jax.Array:
        return read_clamped(dense, column) * weight[:, None]

    # A mask would nearly double the time, and a weight of 0 would turn an infinity into NaN. So
    # padding gets a trace of the weight of the entry behind it, which that entry's term absorbs.
    def faded(weights: jax.Array, is_padding: jax.Array) -> list[jax.Array]:
        trace = 0 if dtype.kind in "iu" else jnp.finfo(dtype).eps / 256
        return [jnp.where(is_padding, weights * dtype.type(trace), weights)]

    return schedule.reduced(SUM, row, dense, *schedule.ahead(faded, weights)).astype(x.dtype)


@functools.partial(jax.jit, static_argnums=0)
def _times_dense(structure: Any, x: jax.Array, *arrays: jax.Array) -> jax.Array:
    return _product(jax.tree.unflatten(structure, arrays), x)


def _backward_rule(structure: Any, residuals: Any, g: jax.Array) -> tuple[Any, ...]:
    x, *arrays = residuals
    m = jax.tree.unflatten(structure, arrays)
    rows, columns = m.indices.T
    dots = products.sampled_dots(rows, columns, g, x, rows_ascend=False).astype(m.dtype)
    pairs = zip(m.by_rows.columns, _in_slots(dots, m.by_rows), strict=True)
    by_weights = [jnp.where(slots < 0, 0, part) for slots, part in pairs]
    # The transposed weights repeat the others, which take the whole gradient.
    return _along_axis(m, g, axis=0, transposed=True), *by_weights, *[None] * len(arrays[2:])


_reverse = jax.custom_vjp(_times_dense, nondiff_argnums=(0,))
_reverse.defvjp(lambda *given: (_times_dense(*given), given[1:]), _backward_rule)
_differentiable = forward_mode.bilinear(
    lambda *given: _reverse(given[-1], *given[:-1]), [0], [1, 2, 3, 4]
)
