"""Sparse tensors as TensorFlow serializes them: a string each for indices, values and shape."""

from __future__ import annotations

import itertools
from typing import Any, NamedTuple

import numpy as np
from jax.typing import DTypeLike

from jaxops._src.base import dtypes, host, raw, static
from jaxops._src.base.declaration import op
from jaxops._src.base.extras import import_extra
from jaxops._src.io import tensor_proto
from jaxops._src.sparse import triples
from jaxops._src.sparse.layout import is_inside
from jaxops._src.sparse.tensor import SparseTensor, operand


class _Triple(NamedTuple):
    """Entries in any order, in NumPy and with 64-bit types."""

    sparse_indices: np.ndarray
    sparse_values: np.ndarray
    sparse_shape: np.ndarray


def _checked_triple(indices: Any, values: Any, shape: Any) -> _Triple:
    rows = host.array(indices, "sparse_indices", dtypes.INTEGER).astype(np.int64)
    data = host.array(values, "sparse_values")
    sizes = static.integers(shape, "sparse_shape", 0)
    if data.ndim != 1 or rows.shape != (len(data), len(sizes)):
        raise ValueError(
            f"indices of shape {rows.shape} and values of shape {data.shape} "
            f"are no sparse tensor of shape {sizes}"
        )
    if not (inside := is_inside(rows, sizes)).all():
        raise ValueError(f"index {rows[~inside][0]} is out of range for the dense shape {sizes}")
    return _Triple(rows, data, np.array(sizes, np.int64))


def _raw_triple(indices: Any, values: Any, shape: Any, out_type: Any) -> _Triple:
    if np.dtype(out_type) != object:
        raise TypeError(f"out_type must be object, for strings, got {np.dtype(out_type)}")
    return _checked_triple(indices, values, shape)


def _serialized(a: _Triple) -> np.ndarray:
    message = tensor_proto.message_type("io")
    parts = (message(**tensor_proto.fields_of(part, packs_strings=True)) for part in a)
    return np.array([part.SerializeToString() for part in parts], object)


def _serialized_rows(a: _Triple) -> np.ndarray:
    indices, values, shape = a
    if len(shape) < 2:
        raise ValueError(f"a must have rank 2 or more, got shape {tuple(shape.tolist())}")
    order = np.argsort(indices[:, 0], kind="stable")
    bounds = np.searchsorted(indices[order, 0], np.arange(shape[0] + 1))
    rows = (order[first:end] for first, end in itertools.pairwise(bounds))
    parts = [_serialized(_Triple(indices[row, 1:], values[row], shape[1:])) for row in rows]
    return np.array(parts, object).reshape(-1, 3)


def _stacked(serialized_sparse: Any, dtype: Any) -> _Triple:
    strings = host.text(serialized_sparse, "serialized_sparse")
    if strings.shape[-1:] != (3,) or strings.size == 0:
        raise ValueError(
            f"serialized_sparse must have shape (..., 3) and not be empty, got {strings.shape}"
        )
    batch = strings.shape[:-1]
    parts = [_parsed(strings[place], place, dtype) for place in np.ndindex(batch)]
    if len(ranks := {len(part.sparse_shape) for part in parts}) > 1:
        raise ValueError(f"the tensors must have one rank, got {sorted(ranks)}")
    indices, values, shapes = zip(*parts, strict=True)
    places = np.array(list(np.ndindex(batch)), np.int64).repeat(list(map(len, values)), axis=0)
    shape = np.array([*batch, *np.max(shapes, axis=0)], np.int64)
    return _Triple(np.hstack([places, np.concatenate(indices)]), np.concatenate(values), shape)


def _stacked_rows(serialized_sparse: Any, dtype: Any) -> _Triple:
    strings = host.text(serialized_sparse, "serialized_sparse")
    if strings.ndim != 2:
        raise ValueError(f"serialized_sparse must have shape (tensors, 3), got {strings.shape}")
    return _stacked(strings, dtype)


def _parsed(strings: np.ndarray, place: tuple[int, ...], dtype: Any) -> _Triple:
    message = tensor_proto.message_type("io")
    try:
        a = _checked_triple(*(tensor_proto.array_of(message.FromString(s)) for s in strings))
    except (
        import_extra("google.protobuf.message", "io").DecodeError,
        TypeError,
        ValueError,
    ) as error:
        raise ValueError(f"serialized_sparse{list(place)} is damaged: {error}") from error
    expected = np.dtype(object if np.dtype(dtype).kind in "SU" else dtype)
    if a.sparse_values.dtype != expected:
        raise TypeError(
            f"serialized_sparse{list(place)} holds {a.sparse_values.dtype}, not {expected}"
        )
    return a


_LOOSE = raw.Source(
    dict.fromkeys(triples.names("sparse"), raw.REQUIRED) | {"out_type": object}, _raw_triple
)


@op("SerializeSparse", kind="host", a=_LOOSE, calls=_serialized)
def serialize_sparse(a: SparseTensor) -> np.ndarray:
    """Three strings, from which TensorFlow or `deserialize_sparse` gets the tensor back.

    >>> strings = ops.io.serialize_sparse(SparseTensor([[1]], [7.0], [3]))
    >>> ops.sparse.deserialize_sparse(strings, np.float32).to_dense()
    Array([0., 7., 0.], dtype=float32)
    """
    return _serialized(_triple_of(a))


@op("SerializeManySparse", kind="host", a=_LOOSE, calls=_serialized_rows)
def serialize_many_sparse(a: SparseTensor) -> np.ndarray:
    """Serializes each slice of `a` along its first axis, as `serialize_sparse` does.

    It runs on the host, and has no gradient.

    Args:
        a: A concrete sparse tensor of rank 2 or more.

    Returns:
        A NumPy array of `bytes`, of shape `(a.shape[0], 3)`. An empty slice has its row too.

    >>> ops.io.serialize_many_sparse(SparseTensor([[1, 0]], [7.0], (2, 4))).shape
    (2, 3)
    """
    return _serialized_rows(_triple_of(a))


@op("DeserializeSparse", kind="host", calls=_stacked)
def deserialize_sparse(serialized_sparse: Any, dtype: DTypeLike) -> SparseTensor:
    """Reads serialized sparse tensors, and stacks them along the leading axes of the strings.

    The tensors must have one rank. Each of their axes becomes as long as in the largest of them. It
    runs on the host, and has no gradient.

    Args:
        serialized_sparse: Strings of shape `(..., 3)`, where each three are what
            `io.serialize_sparse` made of one tensor.
        dtype: The type of the stored values, which is `object` for strings. Nothing is cast.

    Returns:
        A `SparseTensor` whose shape is the leading axes `...` followed by the tensors' own.

    >>> short, long = SparseTensor([[0]], [7.0], [1]), SparseTensor([[2]], [8.0], [3])
    >>> strings = [ops.io.serialize_sparse(short), ops.io.serialize_sparse(long)]
    >>> ops.sparse.deserialize_sparse(strings, np.float32).to_dense().tolist()
    [[7.0, 0.0, 0.0], [0.0, 0.0, 8.0]]
    """
    return SparseTensor(*_stacked(serialized_sparse, dtype))


@op("DeserializeManySparse", kind="host", calls=_stacked_rows)
def deserialize_many_sparse(serialized_sparse: Any, dtype: DTypeLike) -> SparseTensor:
    """Reads a list of serialized sparse tensors, and so undoes `serialize_many_sparse`.

    It is `sparse.deserialize_sparse` for one leading axis. It runs on the host, and has no
    gradient.

    Args:
        serialized_sparse: Strings of shape `(tensors, 3)`.
        dtype: The type of the stored values, which is `object` for strings. Nothing is cast.

    Returns:
        A `SparseTensor` of shape `(tensors, ...)`. Each other axis is as long as in the largest of
        the tensors.

    >>> strings = ops.io.serialize_many_sparse(SparseTensor([[1, 0]], [7.0], (2, 4)))
    >>> ops.io.deserialize_many_sparse(strings[::-1], np.float32).indices.tolist()
    [[0, 0]]
    """
    return SparseTensor(*_stacked_rows(serialized_sparse, dtype))


def _triple_of(a: SparseTensor) -> _Triple:
    host.require_untraced(operand(a, "a", None), "a")
    a = a.trim()
    return _Triple(
        np.asarray(a.indices, np.int64), np.asarray(a.values), np.array(a.shape, np.int64)
    )
