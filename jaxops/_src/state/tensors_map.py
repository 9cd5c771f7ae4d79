"""A store of sparse tensors, in which each is known by an integer handle."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike

from jaxops._src.base import convert, dtypes, programs, pytrees, raw, sizes, static
from jaxops._src.base.checks import require
from jaxops._src.base.convert import TensorLike
from jaxops._src.base.declaration import kernel, op, outputs
from jaxops._src.base.indexing import add_at, read, set_at
from jaxops._src.base.running import true_positions
from jaxops._src.base.tracing import array_module, evaluated_if_concrete, is_traced, on_host, shown
from jaxops._src.sparse import faults, tensor, triples
from jaxops._src.sparse.layout import Shape, from_columns, sorted_layout
from jaxops._src.sparse.tensor import SparseTensor
from jaxops._src.state import container

_TWIN: dict[str, Any] = {"inert": ("container", "shared_name")}


@pytrees.pytree
@dataclasses.dataclass(frozen=True, init=False, repr=False, eq=False)
class TensorsMap(container.Fallible):
    """An empty store for up to `capacity` sparse tensors: an immutable pytree.

    `sparse.add_sparse_to_tensors_map` stores a tensor and gives an integer handle for it, and
    `sparse.take_many_sparse_from_tensors_map` takes tensors out by their handles. The gradient
    passes through the map, from the values that are taken to those that were stored.

    Args:
        dense_shape: The rank of the tensors, and the greatest size of each axis.
        dtype: The type of their values; `bytes` for strings, which keep the map on the host.
        capacity: How many tensors it can hold at once.
        size: How many entries they can have in all. By default, as many as if they were full.

    Attributes:
        failed: Whether a traced op found no room, or got a handle that the map does not hold. Such
            an op leaves the contents as they were.

    >>> store = ops.state.TensorsMap([5], jnp.float32, capacity=4)
    >>> ops.sparse.add_sparse_to_tensors_map(store, SparseTensor([[1]], [7.0], [3])).tensors_map
    TensorsMap(float32[5], count=1, capacity=4, failed=False)
    """

    # The entries of all the tensors lie one after the other, each with its tensor's slot.
    indices: jax.Array
    values: Any
    slots: jax.Array
    nnz: jax.Array
    shapes: jax.Array
    is_taken: jax.Array
    handles: jax.Array
    failed: jax.Array
    dense_shape: Shape = dataclasses.field(metadata=pytrees.STATIC)

    @op(kind="container")
    def __init__(
        self,
        dense_shape: Sequence[int],
        dtype: DTypeLike,
        *,
        capacity: int,
        size: int | None = None,
    ) -> None:
        shape, dtype = static.shape(dense_shape, "dense_shape"), container.element_type(dtype)
        capacity = static.integer(capacity, "capacity", 1)
        size = capacity * math.prod(shape) if size is None else size
        size = static.integer(size, "size", 0, np.iinfo(dtypes.index_dtype()).max)
        pytrees.filled(
            self,
            indices=jnp.zeros((size, len(shape)), int),
            values=np.full(size, b"", object) if dtype == dtypes.STRING else jnp.zeros(size, dtype),
            slots=jnp.full(size, -1, int),
            nnz=jnp.zeros((), int),
            shapes=jnp.zeros((capacity, len(shape)), int),
            is_taken=jnp.zeros(capacity, bool),
            handles=jnp.arange(capacity),
            failed=jnp.zeros((), bool),
            dense_shape=shape,
        )

    @property
    def capacity(self) -> int:
        """How many tensors it can hold."""
        return self.handles.shape[-1]

    @property
    def count(self) -> jax.Array:
        """How many tensors it holds."""
        return self.is_taken.sum(-1, int)

    @property
    def dtype(self) -> np.dtype:
        """The type of the values."""
        return self.values.dtype

    def __repr__(self) -> str:
        if not isinstance(self.nnz, jax.Array):
            return f"TensorsMap({self.dense_shape}, values={self.values!r})"
        count, failed = shown(self.count), shown(self.failed)
        kind = f"{self.dtype}{list(self.dense_shape)}"
        return f"TensorsMap({kind}, count={count}, capacity={self.capacity}, failed={failed})"


@outputs
class AddedTensor(NamedTuple):
    """The map that holds a new tensor, and that tensor's handle."""

    tensors_map: TensorsMap
    sparse_handle: jax.Array


@outputs
class AddedTensors(NamedTuple):
    """The map that holds new tensors, and their handles."""

    tensors_map: TensorsMap
    sparse_handles: jax.Array


@outputs
class TakenTensors(NamedTuple):
    """The map without some tensors, and those tensors, stacked."""

    tensors_map: TensorsMap
    sparse: SparseTensor


@op(
    "AddSparseToTensorsMap",
    kind="container",
    strings=("tensors_map", "a"),
    a=triples.with_repeats("sparse"),
    **_TWIN,
)
def add_sparse_to_tensors_map(tensors_map: TensorsMap, a: SparseTensor) -> AddedTensor:
    """Stores a sparse tensor in a map, and gives a handle with which to take it out again.

    A map without room is an error. Under a trace the handle is then -1, and the map's `failed` is
    set. The gradient passes through the map, from the values that are taken to those that were
    stored.

    Args:
        tensors_map: A `state.TensorsMap`.
        a: A sparse tensor with the map's dtype and rank. No axis may be longer than in the map's
            `dense_shape`.

    Returns:
        An `AddedTensor`, with the new `tensors_map` and the integer scalar `sparse_handle`.

    >>> store = ops.state.TensorsMap([5], jnp.float32, capacity=4)
    >>> store, handle = ops.sparse.add_sparse_to_tensors_map(store, SparseTensor([[1]], [7.0], [3]))
    >>> ops.sparse.take_many_sparse_from_tensors_map(store, [handle]).sparse.to_dense()
    Array([[0., 7., 0.]], dtype=float32)
    """
    added, handles = _add(tensors_map, tensor.operand(a, "a"), is_batch=False)
    return AddedTensor(added, handles[0])


@op(
    "AddManySparseToTensorsMap",
    kind="container",
    strings=("tensors_map", "a"),
    a=triples.with_repeats("sparse"),
    **_TWIN,
)
def add_many_sparse_to_tensors_map(tensors_map: TensorsMap, a: SparseTensor) -> AddedTensors:
    """Stores each slice of `a` along its first axis as a tensor of its own.

    An empty slice gets a handle too. A map without room for all of them is an error. Under a trace
    every handle is then -1, and the map's `failed` is set. The gradient passes through the map,
    from the values that are taken to those that were stored.

    Args:
        tensors_map: A `state.TensorsMap`.
        a: A sparse tensor of shape `(tensors, ...)`, with the map's dtype. Its other axes must fit
            the map's `dense_shape`.

    Returns:
        An `AddedTensors`, with the new `tensors_map` and the integers `sparse_handles`, of shape
        `(tensors,)`.

    >>> store = ops.state.TensorsMap([5], jnp.float32, capacity=4)
    >>> a = SparseTensor([[0, 1], [2, 0]], [7.0, 8.0], (3, 3))
    >>> ops.sparse.add_many_sparse_to_tensors_map(store, a).sparse_handles
    Array([0, 1, 2], dtype=int32)
    """
    return AddedTensors(*_add(tensors_map, tensor.operand(a, "a", min_rank=1), is_batch=True))


@op(
    "TakeManySparseFromTensorsMap",
    kind="container",
    strings=("tensors_map",),
    tensors_map=container.with_dtype("tensors_map"),
    returns=raw.Returns(
        ("tensors_map", *triples.names("sparse")),
        lambda taken: (taken.tensors_map, *triples.parts(taken.sparse)),
    ),
    **_TWIN,
)
def take_many_sparse_from_tensors_map(
    tensors_map: TensorsMap, sparse_handles: TensorLike, *, size: int | None = None
) -> TakenTensors:
    """Removes tensors from a map, and stacks them along a new first axis.

    Each other axis is as long as in the largest of the tensors. Under a trace or with `size=`, it
    is as long as in the map's `dense_shape`. The gradient passes through the map, from the values
    that are taken to those that were stored.

    Args:
        tensors_map: A `state.TensorsMap`.
        sparse_handles: A vector of handles, in the order of the stack. One that repeats or is not
            in the map is an error. Under a trace the result then has no entry, and an `nnz` above
            its capacity.
        size: The result's capacity. Traced, it is by default the `size` of the map.

    Returns:
        A `TakenTensors`, with the `tensors_map` that remains and the stack `sparse`, a
        `SparseTensor` of shape `(len(sparse_handles), ...)`.

    >>> store = ops.state.TensorsMap([5], jnp.float32, capacity=4)
    >>> store, handle = ops.sparse.add_sparse_to_tensors_map(store, SparseTensor([[1]], [7.0], [3]))
    >>> store, taken = ops.sparse.take_many_sparse_from_tensors_map(store, [handle])
    >>> int(store.count), taken.shape
    (0, (1, 3))
    """
    container.operand(tensors_map, "tensors_map", TensorsMap)
    handles = convert.tensor(sparse_handles, "sparse_handles", dtypes.INTEGER, rank=1)
    size = sizes.optional_size(size)
    count, handles = handles.size, programs.rounded_up(handles, tensors_map)
    bare, is_given = (
        _without_values(tensors_map),
        array_module(handles).arange(handles.size) < count,
    )
    found, rows, extent = evaluated_if_concrete(_located, bare, handles, is_given)
    require(lambda _, found: found, "handle {} is not in the map, or is repeated", handles, found)
    exact = size is None and not is_traced(extent)
    shape = (count, *(extent.tolist() if exact else tensors_map.dense_shape))
    layout = sorted_layout(rows, shape, sort_axes=1, keep_repeats=True)
    succeeds = on_host(found).all()
    values = layout.summed(tensors_map.values, lost=~succeeds)
    taken = tensor.fitted(layout.indices, values, layout.count, shape, size, ~succeeds)
    rest = evaluated_if_concrete(_removed, tensors_map, handles, is_given, succeeds)
    return TakenTensors(rest, taken)


def _add(store: TensorsMap, a: SparseTensor, *, is_batch: bool) -> tuple[TensorsMap, jax.Array]:
    container.operand(store, "tensors_map", TensorsMap)
    convert.require_same_dtype(tensors_map=store, a=a)
    count, shape = (a.shape[0], a.shape[1:]) if is_batch else (1, a.shape)
    if len(shape) != len(store.dense_shape) or np.greater(shape, store.dense_shape).any():
        raise ValueError(f"the shape {shape} does not fit the map's {store.dense_shape}")
    message = f"no room for {count} more tensors: the map holds {{}} of {store.capacity}"
    require(lambda held: held + count <= store.capacity, message, on_host(store.is_taken).sum())
    message = f"no room for {{}} more entries: the map holds {{}} of size={len(store.slots)}"
    require(lambda new, held: held + new <= len(store.slots), message, a.nnz, store.nnz)
    roomy = tensor.with_room(a, store, widen=range(a.ndim))
    extents = np.array(shape, dtypes.index_dtype())
    added, handles = evaluated_if_concrete(
        _appended, store, roomy, count, extents, is_batch=is_batch
    )
    return added, programs.trimmed(handles, count)


@kernel
def _appended(
    store: TensorsMap, a: SparseTensor, count: jax.Array, extents: jax.Array, *, is_batch: bool
) -> tuple[TensorsMap, jax.Array]:
    """Stores `count` tensors of the shape `extents`, for which `a` may have more room."""
    turns = jnp.arange(a.shape[0] if is_batch else 1)
    succeeds = (store.count + count <= store.capacity) & (store.nnz + a.nnz <= len(store.slots))
    succeeds &= ~faults.is_incomplete(a)
    free = jnp.where(succeeds & (turns < count), true_positions(~store.is_taken, len(turns)), -1)
    places = jnp.where(succeeds & faults.is_stored(a), store.nnz + jnp.arange(a.capacity), -1)
    added = container.changed(
        store,
        succeeds,
        indices=set_at(store.indices, places, a.indices[:, int(is_batch) :]),
        values=set_at(store.values, places, a.values),
        slots=set_at(store.slots, places, read(free, a.indices[:, 0]) if is_batch else free[0]),
        nnz=store.nnz + jnp.where(succeeds, a.nnz, 0),
        shapes=set_at(store.shapes, free, extents[None]),
        is_taken=set_at(store.is_taken, free, True),
    )
    return added, read(store.handles, free, -1)


def _without_values(store: TensorsMap) -> TensorsMap:
    """What stays concrete under `grad`."""
    return pytrees.made(TensorsMap, **vars(store) | {"values": None})


@kernel
def _located(
    store: TensorsMap, handles: jax.Array, is_given: jax.Array
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Which handles are good, each entry's index in the stack, and the stack's least shape."""
    handles, numbers = handles.astype(int), jnp.arange(handles.size)
    slots = handles % store.capacity
    rows = set_at(jnp.full(store.capacity, -1, int), jnp.where(is_given, slots, -1), numbers)
    found = store.is_taken[slots] & (store.handles[slots] == handles) & (rows[slots] == numbers)
    found |= ~is_given
    entry_rows = jnp.where(found.all(), read(rows, store.slots, -1), -1)
    return (
        found,
        from_columns(entry_rows, store.indices),
        store.shapes[slots].max(0, initial=0, where=is_given[:, None]),
    )


@kernel
def _removed(
    store: TensorsMap, handles: jax.Array, is_given: jax.Array, succeeds: jax.Array
) -> TensorsMap:
    slots = jnp.where(succeeds & is_given, handles.astype(int) % store.capacity, -1)
    is_taken = set_at(store.is_taken, slots, False)
    stays = read(is_taken, store.slots, False)
    sources = true_positions(stays, len(stays))
    # A slot's next handle is a new number, so that a stale handle finds nothing.
    handles = add_at(store.handles, slots, store.capacity)
    return container.changed(
        store,
        succeeds,
        indices=read(store.indices, sources, 0),
        values=read(store.values, sources, 0),
        slots=read(store.slots, sources, -1),
        nnz=stays.sum(dtype=int),
        is_taken=is_taken,
        handles=jnp.where(handles < 0, jnp.arange(store.capacity), handles),
    )
