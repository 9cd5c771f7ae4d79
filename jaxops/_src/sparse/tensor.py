"""The sparse tensor type."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Sequence
from numbers import Number
from typing import TYPE_CHECKING, Any, Literal, TypeVar, overload

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike

from jaxops._src.base import convert, dtypes, indexing, programs, sizes, static, strings, symbolic
from jaxops._src.base.checks import require
from jaxops._src.base.convert import TensorLike
from jaxops._src.base.declaration import kernel, op
from jaxops._src.base.flax_states import register_with_flax
from jaxops._src.base.running import true_positions
from jaxops._src.base.tracing import as_jax, is_traced, on_host, shown
from jaxops._src.base.wide import Wide
from jaxops._src.sparse import entries
from jaxops._src.sparse.faults import (
    any_lost,
    flagged_if,
    holds_entry,
    is_stored,
    require_complete,
    spoiled_if_lost,
    zeroed,
)
from jaxops._src.sparse.layout import Layout, Shape, padded_where, sorted_layout

_LEAVES = ("indices", "values", "nnz")

Tensors = TypeVar("Tensors", bound="SparseTensor")


class SparseTensor:
    """An immutable sparse tensor of any rank: a pytree with a static `dense_shape`.

    An *entry* is a stored element, and the *pattern* is the set of the entries' indices. The arrays
    `indices` and `values` have a static length, the *capacity*. Places in them that hold no entry
    are *padding*.

    A tensor is always canonical. The entries are in row-major order, no index repeats, and padding
    comes last, with the index `dense_shape` and the value 0.

    The constructor is differentiable in `values`. `jax.grad` refuses a whole tensor as its
    argument, because the indices are integers; use `sparse.grad` or `with_values` for that.

    Args:
        indices: Integers of shape `(entries, rank)`, in any order.
        values: One value for each index. Numbers at a repeated index are summed. Strings, which
            keep the tensor on the host, and `ops.wide` ids must not repeat an index.
        dense_shape: The static shape. Its product may pass 2**31.
        canonical: A promise that the entries are canonical already. Nothing is sorted or checked.

    Attributes:
        indices: Shape `(capacity, rank)`.
        values: Shape `(capacity,)`.
        nnz: The number of entries. If it exceeds `capacity`, entries were lost under a trace: to
            too small a `size=`, or to an index out of range. A concrete op on such a tensor is an
            error. A traced one gives NaN in its float results and in their gradients.
        dense_shape: A tuple of `int`.

    >>> a = SparseTensor([[1, 0], [0, 1], [1, 0]], [1.0, 2.0, 3.0], (2, 2))
    >>> a.to_dense()
    Array([[0., 2.],
           [4., 0.]], dtype=float32)
    """

    __slots__ = ("_is_checked", "dense_shape", "indices", "nnz", "values")
    __array_ufunc__ = None  # Makes `ndarray @ a` call `a.__rmatmul__`.

    indices: jax.Array
    values: Any
    nnz: jax.Array
    dense_shape: Shape
    _is_checked: bool

    @op()
    def __init__(
        self,
        indices: TensorLike,
        values: TensorLike,
        dense_shape: Sequence[int] | TensorLike,
        *,
        canonical: bool = False,
    ) -> None:
        if static.flag(canonical, "canonical"):
            made = _from_canonical(indices, values, dense_shape)
        else:
            made, _ = _from_loose(indices, values, dense_shape)
        self.__setstate__(made.__getstate__())

    @overload
    @classmethod
    def from_coo(
        cls,
        indices: Any,
        values: Any,
        dense_shape: Any,
        *,
        return_positions: Literal[False] = False,
    ) -> SparseTensor: ...

    @overload
    @classmethod
    def from_coo(
        cls, indices: Any, values: Any, dense_shape: Any, *, return_positions: Literal[True]
    ) -> tuple[SparseTensor, jax.Array]: ...

    @classmethod
    @op()
    def from_coo(
        cls, indices: Any, values: Any, dense_shape: Any, *, return_positions: bool = False
    ) -> Any:
        """Builds a tensor as the constructor does, and can say where each given entry went.

        Use the positions to bring other data on the same entries into the tensor's order. The
        tensor is differentiable in `values`.

        Args:
            indices: Integers of shape `(entries, rank)`, in any order.
            values: One value for each index. Numbers at a repeated index are summed.
            dense_shape: The static shape.
            return_positions: Whether to return the positions too.

        Returns:
            The tensor, or with `return_positions` a pair of the tensor and an integer vector. The
            vector holds each given entry's position in the tensor's `values`. Repeats share a
            position, and padding gets -1.

        >>> _, positions = SparseTensor.from_coo([[2], [0]], [5, 6], [3], return_positions=True)
        >>> positions
        Array([1, 0], dtype=int32)
        """
        made, positions = _from_loose(indices, values, dense_shape)
        wanted = static.flag(return_positions, "return_positions")
        return (made, as_jax(positions)) if wanted else made

    @classmethod
    @op(strings=("x",))
    def from_dense(cls, x: TensorLike, size: int | None = None) -> SparseTensor:
        """Builds a tensor from the non-zero elements of a dense array.

        The gradient passes to the non-zero elements of `x`, and is 0 for the others.

        Args:
            x: An array of any shape, of numbers, bools or strings. An empty string counts as zero.
            size: The result's capacity. By default it is the number of non-zero elements, or
                `x.size` if `x` is traced.

        Returns:
            A `SparseTensor` with the shape and dtype of `x`.

        >>> a = SparseTensor.from_dense([[0, 2], [3, 0]], size=3)
        >>> a.indices.tolist(), a.values.tolist()
        ([[0, 1], [1, 0], [2, 2]], [2, 3, 0])
        """
        dense = on_host(convert.tensor(x, "x"))
        size = sizes.optional_size(size)
        mask = on_host(dense != np.zeros((), dense.dtype))
        if is_traced(mask):
            return _from_traced_dense(dense, mask, size)
        indices = np.argwhere(mask).astype(dtypes.index_dtype())
        return sized(indices, dense[mask], len(indices), dense.shape, size)

    @classmethod
    @op(kind="host")
    def from_scipy(cls, matrix: Any) -> SparseTensor:
        """Builds a tensor from a SciPy sparse array or matrix.

        It runs on the host, and has no gradient.

        Args:
            matrix: A sparse array or matrix of any format. Values at a repeated index are summed.

        Returns:
            A `SparseTensor` of the same shape. With 64-bit types off, 64-bit values become 32-bit
            ones.

        >>> from scipy.sparse import csr_array
        >>> SparseTensor.from_scipy(csr_array([[0.0, 2.0], [3.0, 0.0]]))
        SparseTensor(float32[2, 2], nnz=2, capacity=2)
        """
        if not hasattr(matrix, "tocoo"):
            raise TypeError(f"expected a SciPy sparse array or matrix, got {type(matrix).__name__}")
        coo = matrix.tocoo()
        return cls(np.stack(coo.coords, axis=1), coo.data, coo.shape)

    @classmethod
    @op()
    def from_bcoo(cls, matrix: Any) -> SparseTensor:
        """Builds a tensor from a `jax.experimental.sparse.BCOO`.

        It is differentiable in the `data` of the `BCOO`.

        Args:
            matrix: A `BCOO` of any rank. Its batch and dense axes become sparse ones, and values at
                a repeated index are summed.

        Returns:
            A `SparseTensor` of the same shape and dtype.

        >>> from jax.experimental.sparse import BCOO
        >>> matrix = BCOO((np.float32([5, 6, 1]), np.int32([[2], [0], [2]])), shape=(3,))
        >>> SparseTensor.from_bcoo(matrix).indices.tolist()
        [[0], [2]]
        """
        from jax.experimental.sparse import BCOO

        if not isinstance(matrix, BCOO):
            raise TypeError(f"expected a BCOO, got {type(matrix).__name__}")
        flat = matrix.update_layout(n_batch=0, n_dense=0)
        # BCOO takes any index past the end for padding, whatever its value.
        rows = entries.index_rows(flat.indices, "indices")
        is_padding = (on_host(rows) >= np.array([flat.shape], rows.dtype)).any(axis=1)
        return cls(
            padded_where(is_padding, rows, flat.shape), zeroed(is_padding, flat.data), flat.shape
        )

    @property
    def capacity(self) -> int:
        """The static length of `indices` and `values`, padding included."""
        return self.values.shape[-1]

    @property
    def shape(self) -> Shape:
        """`dense_shape`, under the name that arrays use."""
        return self.dense_shape

    @property
    def ndim(self) -> int:
        """The rank."""
        return len(self.dense_shape)

    @property
    def dtype(self) -> np.dtype:
        """The type of the values."""
        return self.values.dtype

    @property
    def mask(self) -> jax.Array:
        """For each place in `values`, true for an entry and false for padding.

        >>> SparseTensor([[0], [2]], [5, 0], [3]).pad_to(3).mask
        Array([ True,  True, False], dtype=bool)
        """
        return as_jax(
            is_stored(self) if self.values.ndim == 1 else jax.vmap(lambda a: a.mask)(self)
        )

    @op(strings=("self",))
    def to_dense(self) -> Any:
        """Converts the tensor to a dense array, with zeros where it has no entry.

        It is differentiable in the values.

        Returns:
            An array with the tensor's shape and dtype. Strings give a NumPy array, with empty
            strings for the zeros, and `ops.wide` ids give an `ops.wide`.

        >>> SparseTensor([[0, 1], [1, 0]], [2, 3], (2, 2)).to_dense().tolist()
        [[0, 2], [3, 0]]
        """
        a = with_room(operand(self, "the tensor", None), built=range(self.ndim))
        if isinstance(a.values, Wide):
            dense = jax.tree.map(lambda half: _to_dense(holding(a, half)), a.values)
        else:
            dense = _to_dense(a)
        return dense if a is self else programs.trimmed(dense, *self.shape)

    @op(kind="host")
    def to_scipy(self) -> Any:
        """Converts a concrete tensor to a SciPy sparse array.

        It runs on the host, and has no gradient.

        Returns:
            A `scipy.sparse.coo_array` with a copy of the entries, and without the padding.

        >>> SparseTensor([[0, 1], [1, 0]], [2, 3], (2, 2)).to_scipy().toarray().tolist()
        [[0, 2], [3, 0]]
        """
        from scipy.sparse import coo_array  # JAX depends on SciPy, but does not import this part.

        static.require_concrete(self, "the tensor")
        a = operand(self, "the tensor").trim()
        return coo_array((np.array(a.values), tuple(np.array(a.indices).T)), a.shape)

    @op()
    def to_bcoo(self) -> Any:
        """Converts the tensor to a `jax.experimental.sparse.BCOO`.

        It is differentiable in the values.

        Returns:
            A `BCOO` with the same padding, so that its `nse` is the capacity. Its indices are
            marked as sorted and unique.

        >>> SparseTensor([[0], [2]], [1.0, 4.0], [3]).pad_to(4).to_bcoo()
        BCOO(float32[3], nse=4)
        """
        from jax.experimental.sparse import BCOO

        values = zeroed(~is_stored(operand(self, "the tensor")), spoiled_if_lost(self, self.values))
        arrays = (as_jax(values), self.indices)
        return BCOO(arrays, shape=self.shape, indices_sorted=True, unique_indices=True)

    @op(strings=("values",))
    def with_values(self, values: TensorLike) -> SparseTensor:
        """Makes a tensor with the same pattern and other values.

        It is differentiable in `values`, so this is the way to use `jax.grad` or `jax.jvp` on a
        tensor's values.

        Args:
            values: A vector of length `capacity` and of any dtype, in the order of `indices`. The
                values at padding are replaced by 0.

        Returns:
            A `SparseTensor` with the same indices and shape, and the dtype of `values`.

        >>> SparseTensor([[0], [2]], [5, 0], [3]).pad_to(3).with_values([7, 8, 9]).values
        Array([7, 8, 0], dtype=int32)
        """
        require_complete(self.nnz, self.capacity, "the tensor")
        data = spoiled_if_lost(self, entries.entry_values(values, "values", self.capacity))
        return assemble(self.indices, zeroed(~is_stored(self), data), self.nnz, self.shape)

    @op()
    def astype(self, dtype: DTypeLike) -> SparseTensor:
        """Casts the values to another type.

        An entry that becomes 0 stays an entry. A cast between floating-point types is
        differentiable.

        Args:
            dtype: A numeric type or bool.

        Returns:
            A `SparseTensor` with the same pattern, and values of `dtype`.

        >>> SparseTensor([[0], [2]], [0.5, -1.5], [3]).astype(jnp.int32).values
        Array([ 0, -1], dtype=int32)
        """
        operand(self, "the tensor")
        wanted = dtypes.on_device(static.dtype(dtype, "dtype", dtypes.ANY))
        values = programs.by_rows(lambda values: as_jax(values).astype(wanted), self.values)
        return assemble(self.indices, spoiled_if_lost(self, values), self.nnz, self.shape)

    @op(strings=("self",))
    def retain(self, mask: TensorLike, *, size: int | None = None) -> SparseTensor:
        """Keeps the entries for which `mask` is true, and drops the others.

        The gradient passes to the values that are kept, and is 0 for the others.

        Args:
            mask: A bool vector of length `capacity`, in the order of `indices`.
            size: The result's capacity. By default it is the number of entries kept, or the
                tensor's capacity if the mask or the pattern is traced.

        Returns:
            A `SparseTensor` of the same shape and dtype.

        >>> a = SparseTensor([[0], [1], [2]], [5, -6, 7], [3])
        >>> a.retain(a.values > 0).indices
        Array([[0],
               [2]], dtype=int32)
        """
        operand(self, "the tensor", None)
        kept = on_host(entries.entry_values(mask, "mask", self.capacity, dtypes.BOOL))
        layout = sorted_layout(
            self.indices, self.shape, sort_axes=0, keep_repeats=True, where=kept & is_stored(self)
        )
        return laid_out(layout, self.values, self.shape, sizes.optional_size(size), self)

    @op(strings=("self",))
    def pad_to(self, capacity: int) -> SparseTensor:
        """Gives the tensor another capacity, by adding or removing padding.

        Tensors of one shape, dtype and capacity share a compilation under `jit`. It is
        differentiable in the values.

        Args:
            capacity: The static new length of `indices` and `values`. It must hold all the entries.

        Returns:
            A `SparseTensor` with the same entries.

        >>> a = SparseTensor([[1]], [7], [5]).pad_to(3)
        >>> a.indices.tolist(), a.values.tolist()
        ([[1], [5], [5]], [7, 0, 0])
        """
        operand(self, "the tensor", None)
        capacity = static.integer(capacity, "capacity", 0)
        return sized(self.indices, self.values, is_stored(self).sum(), self.shape, capacity, self)

    @op()
    def trim(self) -> SparseTensor:
        """Removes the padding. `nnz` must be concrete.

        Entries whose value is 0 stay; `retain` can drop those. It is differentiable in the values.

        Returns:
            A `SparseTensor` with the same entries, whose capacity is `nnz`.

        >>> SparseTensor([[0], [2]], [5, 0], [3]).pad_to(3).trim().values
        Array([5, 0], dtype=int32)
        """
        if is_traced(self.nnz):
            raise ValueError("nnz is traced, so the size of the result is unknown; use pad_to")
        return operand(self, "the tensor", None).pad_to(int(self.nnz))

    @op(strings=("self",))
    def transpose(self, axes: Sequence[int] | None = None) -> SparseTensor:
        """Permutes the axes.

        The entries are sorted again, so the order of `values` changes. It is differentiable in the
        values.

        Args:
            axes: For each axis of the result, the axis of the tensor that it comes from. By default
                the axes are reversed, as in `a.T`.

        Returns:
            A `SparseTensor` with the permuted shape, and the same dtype and capacity.

        >>> a = SparseTensor([[0, 2], [1, 0]], [2, 3], (2, 3)).transpose()
        >>> a.shape, a.indices.tolist(), a.values.tolist()
        ((3, 2), [[0, 1], [2, 0]], [3, 2])
        """
        require_complete(self.nnz, self.capacity, "the tensor")
        given = range(self.ndim)[::-1] if axes is None else static.integers(axes, "axes")
        order = [static.axis(axis, "axis", self.ndim) for axis in given]
        if sorted(order) != list(range(self.ndim)):
            raise ValueError(f"axes must name each of {self.ndim} axes once, got {tuple(given)}")
        # Axes that still ascend at the end are in order already, and the sort is stable.
        sort_axes = next(n for n in range(self.ndim + 1) if order[n:] == sorted(order[n:]))
        if sort_axes == 0:
            return self
        shape = tuple(self.shape[axis] for axis in order)
        layout = sorted_layout(on_host(self.indices)[:, order], shape, sort_axes=sort_axes)
        return laid_out(layout, self.values, shape, self.capacity, self)

    @property
    def T(self) -> SparseTensor:
        """The tensor with its axes in reverse order."""
        return self.transpose()

    if TYPE_CHECKING:  # They stand on the ops, so `operators.py` adds them.

        def take(self, rows: TensorLike, axis: int = 0, *, size: int | None = None) -> SparseTensor:
            """The slices `rows` along `axis`, as in `np.take`. They may be traced."""

        def map_values(self, function: Callable[[jax.Array], Any]) -> SparseTensor:
            """The same pattern, with an elementwise `function` of the values."""

        def sum(
            self, axis: int | Sequence[int] | None = None, *, keepdims: bool = False
        ) -> jax.Array:
            """The sums along `axis`, as a dense array."""

        def diagonal(self, offset: int = 0) -> jax.Array:
            """A diagonal of a matrix, as a dense vector."""

        def conj(self) -> SparseTensor:
            """The same pattern, with the complex conjugates of the values."""

        @overload
        def __matmul__(self, other: SparseTensor) -> SparseTensor: ...
        @overload
        def __matmul__(self, other: TensorLike) -> jax.Array: ...
        def __matmul__(self, other: Any) -> Any: ...
        def __rmatmul__(self, dense: TensorLike) -> jax.Array: ...
        def __getitem__(self, key: Any) -> SparseTensor: ...
        def __abs__(self) -> SparseTensor: ...
        def __pow__(self, p: TensorLike) -> SparseTensor: ...
        def __add__(self, other: Any) -> Any: ...
        def __radd__(self, other: Any) -> Any: ...
        def __sub__(self, other: Any) -> Any: ...
        def __rsub__(self, dense: TensorLike) -> jax.Array: ...
        def __mul__(self, other: SparseTensor | TensorLike) -> SparseTensor: ...
        def __rmul__(self, dense: TensorLike) -> SparseTensor: ...
        def __truediv__(self, dense: TensorLike) -> SparseTensor: ...
        def __neg__(self) -> SparseTensor: ...

    def __repr__(self) -> str:
        if not isinstance(self.values, jax.Array | np.ndarray | Wide) or self.values.ndim != 1:
            return f"SparseTensor(dense_shape={self.shape}, values={self.values!r})"
        if getattr(self.nnz, "dtype", None) == jax.dtypes.float0:
            return (
                f"SparseTensor(cotangent {self.dtype}{list(self.shape)}, capacity={self.capacity})"
            )
        nnz = shown(self.nnz)
        dtype = "bytes" if self.dtype == object else self.dtype
        return f"SparseTensor({dtype}{list(self.shape)}, nnz={nnz}, capacity={self.capacity})"

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, SparseTensor | jax.Array | np.ndarray | np.generic | Number):
            return NotImplemented
        raise TypeError(
            "== and != are not defined for a SparseTensor; compare the results of to_dense(), "
            "or the indices and the values after trim()"
        )

    __hash__ = object.__hash__

    def __bool__(self) -> bool:
        """`a[i, j]` is a tensor too, and is true as that element is."""
        return bool(self.ndim or self.to_dense())

    def __array__(self, *args: Any, **kwargs: Any) -> np.ndarray:
        raise TypeError("got a SparseTensor where a dense array is needed; call to_dense() on it")

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"a SparseTensor is immutable; cannot set {name} to {value!r}")

    def __getstate__(self) -> tuple[Any, ...]:
        return self.indices, self.values, self.nnz, self.dense_shape

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        _set_indices(self, state[0])
        _set_values(self, state[1])
        _set_nnz(self, state[2])
        _set_shape(self, state[3])
        _set_is_checked(self, False)


# The slots' own setters pass by `__setattr__`, and are several times as fast as `object`'s.
_set_indices, _set_values, _set_nnz, _set_shape, _set_is_checked = (
    vars(SparseTensor)[name].__set__ for name in (*_LEAVES, "dense_shape", "_is_checked")
)


def _unflatten(shape: Shape, leaves: Any, cls: type[SparseTensor] = SparseTensor) -> Any:
    tensor = object.__new__(cls)
    tensor.__setstate__((*leaves, shape))
    return tensor


def registered(cls: type[Tensors]) -> type[Tensors]:
    """Makes a pytree of the type or of a subclass, which `jax.export` and Flax can store."""
    keys = list(map(jax.tree_util.GetAttrKey, _LEAVES))
    jax.tree_util.register_pytree_with_keys(
        cls,
        lambda a: (list(zip(keys, (a.indices, a.values, a.nnz), strict=True)), a.dense_shape),
        lambda shape, leaves: _unflatten(shape, leaves, cls),
        lambda a: ((a.indices, a.values, a.nnz), a.dense_shape),
    )
    jax.export.register_pytree_node_serialization(
        cls,
        serialized_name=f"jaxops.{cls.__name__}",
        serialize_auxdata=lambda shape: json.dumps(shape).encode(),
        deserialize_auxdata=lambda data: tuple(json.loads(data)),
    )
    register_with_flax(cls, _LEAVES, ["dense_shape"])
    return cls


registered(SparseTensor)


def operand(
    a: Any, name: str, kind: dtypes.Kind | None = dtypes.ANY, min_rank: int = 0
) -> SparseTensor:
    """Checks an op's sparse argument. With no `kind`, strings and `ops.wide` ids will do too."""
    if not isinstance(a, SparseTensor):
        raise TypeError(f"{name} must be a SparseTensor, got {type(a).__name__}")
    if not a._is_checked:  # It is immutable, so these hold for every later op.
        if a.values.ndim != 1:
            raise ValueError(
                f"{name} is a stack of sparse tensors; map the op over it with jax.vmap"
            )
        require_complete(a.nnz, a.capacity, name)
        _set_is_checked(a, True)
    if kind is not None and isinstance(a.values, Wide):
        raise TypeError(f"{name} must be of {kind.description}, got ops.wide ids")
    if kind is not None and a.values.dtype not in kind.dtypes:
        found = "strings" if a.dtype == object else a.dtype
        raise TypeError(f"{name} must be of {kind.description}, got {found}")
    if len(a.dense_shape) < min_rank:
        convert.require_min_rank(a, name, min_rank)
    return a


def with_room(
    a: SparseTensor,
    *operands: Any,
    width: int = 1,
    widen: Sequence[int] = (),
    built: Sequence[int] = (),
) -> SparseTensor:
    """`a` at a rounded capacity, for a kernel that also takes `operands`: see `programs`.

    Args:
        a: The tensor.
        *operands: The kernel's other arrays.
        width: The elements of work for each entry, and for each place along the axes `built`.
        widen: Axes whose sizes are rounded too, since empty places mean nothing to the kernel.
        built: More of those, which its dense result has. The caller trims that.
    """
    capacity = a.values.shape[-1]
    if programs.are_exact([capacity, *map(a.dense_shape.__getitem__, (*widen, *built))]):
        return a
    shape = list(a.dense_shape)
    for axis in widen:
        shape[axis] = programs.rounded(shape[axis], a, operands)
    for axis in built:
        others = math.prod(shape[other] for other in built if other != axis)
        shape[axis] = programs.rounded(shape[axis], a, operands, width=width * others)
    room = programs.rounded(capacity, a, operands, width=width) if shape else capacity
    if (room, *shape) == (capacity, *a.shape):
        return a
    indices = padded_where(~is_stored(a), on_host(a.indices), tuple(shape))
    leaves = programs.padded(indices, room, shape), programs.padded(a.values, room), a.nnz
    return _unflatten(tuple(shape), leaves)


def holding(a: SparseTensor, values: Any) -> SparseTensor:
    """A kernel's argument with the pattern of `a`, and `values` as they are."""
    return _unflatten(a.shape, (a.indices, values, a.nnz))


def as_ids(a: Any, dtype: Any = np.int32) -> Any:
    """`SparseTensor([], [], shape)` has float values for want of any, and does for ids too."""
    is_blank = isinstance(a, SparseTensor) and a.capacity == 0 and a.dtype in dtypes.FLOAT.dtypes
    return a.astype(dtype) if is_blank else a


def assemble(indices: Any, values: Any, nnz: Any, shape: Shape) -> SparseTensor:
    """A tensor from parts that are known to be canonical."""
    if not isinstance(nnz, jax.Array):
        nnz = np.asarray(nnz, dtypes.index_dtype())
    if values.dtype != object:
        values = jax.tree.map(as_jax, values)
    return _unflatten(shape, (as_jax(indices), values, as_jax(nnz)))


def sized(
    indices: Any, values: Any, count: Any, shape: Shape, size: int | None, *sources: SparseTensor
) -> SparseTensor:
    """An op's result, from canonical parts that hold its `count` entries.

    Without a `size` it takes exactly `count` if that is concrete, and otherwise keeps the parts'
    length. If one of the `sources` had lost entries, the result says so too, and is NaN.
    """
    lost = any_lost(*sources)
    values = sizes.spoiled_if(lost, values) if is_traced(lost) else values
    return fitted(indices, values, count, shape, size, lost)


def fitted(
    indices: Any, values: Any, count: Any, shape: Shape, size: int | None, lost: Any
) -> SparseTensor:
    """`sized`, for values that are NaN already if entries were `lost`."""
    if size is None:
        size = values.shape[0] if is_traced(count) else int(count)
    sizes.require_room(count, size)
    if is_traced(count) and symbolic.exceeds(values.shape[0], size):
        values = sizes.spoiled_if(count > size, values)
    indices = sizes.resized(indices, size, shape)
    values = jax.tree.map(lambda part: sizes.resized(part, size, 0), values)
    return assemble(indices, values, flagged_if(lost, count, size), shape)


def laid_out(
    layout: Layout, values: Any, shape: Shape, size: int | None, *sources: SparseTensor
) -> SparseTensor:
    """`sized`, for loose `values` and the layout of their indices."""
    lost = any_lost(*sources)
    values = jax.tree.map(lambda part: layout.summed(part, lost=lost), values)
    return fitted(layout.indices, values, layout.count, shape, size, lost)


def loose_entries(indices: Any, values: Any, dense_shape: Any) -> tuple[Any, Any, Shape]:
    shape = static.shape(dense_shape, "dense_shape")
    rows = entries.index_rows(indices, "indices", len(shape))
    return rows, entries.entry_values(values, "values", rows.shape[0]), shape


@strings.through_codes("values")
def _from_canonical(indices: Any, values: Any, dense_shape: Any) -> SparseTensor:
    rows, data, shape = loose_entries(indices, values, dense_shape)
    return assemble(rows, data, holds_entry(on_host(rows), shape, rows.shape[0]).sum(), shape)


def _from_loose(indices: Any, values: Any, dense_shape: Any) -> tuple[SparseTensor, Any]:
    can_sum = not (isinstance(values, Wide) or strings.holds_text(values))
    return _sorted_entries(indices, values, dense_shape, can_sum)


@strings.through_codes("values")
def _sorted_entries(
    indices: Any, values: Any, dense_shape: Any, can_sum: bool
) -> tuple[SparseTensor, Any]:
    rows, data, shape = loose_entries(indices, values, dense_shape)
    is_faulty = entries.strays(rows, data, shape)
    layout = sorted_layout(rows, shape)
    if not can_sum:
        repeats = (layout.positions >= 0).sum() - layout.count
        message = "{} entries repeat an index, and strings and ops.wide ids cannot be summed"
        require(lambda repeats: repeats == 0, message, repeats)
        is_faulty |= repeats > 0
    sums = jax.tree.map(lambda part: layout.summed(part, lost=is_faulty), data)
    nnz = flagged_if(is_faulty, layout.count, layout.indices.shape[0])
    return assemble(layout.indices, sums, nnz, shape), layout.positions


def _from_traced_dense(dense: jax.Array, mask: jax.Array, size: int | None) -> SparseTensor:
    a = _non_zeros(dense, mask, size=dense.size if size is None else size)
    sizes.require_room(a.nnz, a.capacity)
    return a


@kernel
def _non_zeros(dense: jax.Array, mask: jax.Array, *, size: int) -> SparseTensor:
    positions, count = true_positions(mask.ravel(), size), mask.sum(dtype=int)
    indices = padded_where(positions < 0, indexing.unravel(positions, dense.shape), dense.shape)
    flat = sizes.gradient_spoiled_if(count > size, dense.ravel())
    values = sizes.nan_if(count > size, indexing.read(flat, positions, 0))
    return assemble(indices, values, count, dense.shape)


@kernel
def _to_dense(a: SparseTensor) -> jax.Array:
    if a.ndim == 0:
        return spoiled_if_lost(a, zeroed(~is_stored(a), a.values).sum(dtype=a.dtype))
    background = jnp.full(a.shape, spoiled_if_lost(a, jnp.zeros((), a.dtype)))
    return indexing.set_at(background, tuple(a.indices.T), spoiled_if_lost(a, a.values))
