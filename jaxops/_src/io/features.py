"""What to read from each feature of an `Example`."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from jax.typing import DTypeLike

from jaxops._src.base import dtypes, host, static
from jaxops._src.base.declaration import op
from jaxops._src.io.example_format import INT64, LISTS


@dataclasses.dataclass(init=False, eq=False)
class FixedLenFeature:
    """A feature with the same number of values in every example, read as a NumPy array.

    Args:
        shape: Its shape in one example.
        dtype: `np.float32`, `np.int64`, or `bytes` for strings.
        default_value: What an example without the feature gets: a scalar, or as many values as
            `shape` holds. With none, such an example is an error.

    >>> records = [ops.io.serialize_example(row) for row in ({"age": 31}, {})]
    >>> ops.io.parse_example(records, {"age": ops.io.FixedLenFeature([], np.int64, -1)})
    {'age': array([31, -1])}
    """

    shape: tuple[int, ...]
    dtype: np.dtype
    default_value: np.ndarray | None

    @op(kind="host")
    def __init__(self, shape: Sequence[int], dtype: DTypeLike, default_value: Any = None) -> None:
        self.shape, self.dtype = static.integers(shape, "shape", 0), _stored_type(dtype)
        self.default_value = None
        if default_value is not None:
            self.default_value = _default(default_value, self.dtype, self.shape)


@dataclasses.dataclass(init=False, eq=False)
class FixedLenSequenceFeature:
    """A feature with any number of steps of one shape, read as a NumPy array padded to the longest.

    Args:
        shape: The shape of one step.
        dtype: `np.float32`, `np.int64`, or `bytes` for strings.
        allow_missing: An example without the feature has no steps, and is not an error.
        default_value: The scalar that pads: by default 0, or the empty string.

    >>> records = [ops.io.serialize_example({"ids": ids}) for ids in ([5, 6], [7])]
    >>> ids = ops.io.FixedLenSequenceFeature([], np.int64, allow_missing=True, default_value=-1)
    >>> ops.io.parse_example(records, {"ids": ids})["ids"].tolist()
    [[5, 6], [7, -1]]
    """

    shape: tuple[int, ...]
    dtype: np.dtype
    allow_missing: bool
    default_value: np.ndarray

    @op(kind="host")
    def __init__(
        self,
        shape: Sequence[int],
        dtype: DTypeLike,
        allow_missing: bool = False,
        default_value: Any = None,
    ) -> None:
        self.shape, self.dtype = static.integers(shape, "shape", 1), _stored_type(dtype)
        self.allow_missing = static.flag(allow_missing, "allow_missing")
        blank = b"" if self.dtype == object else 0
        self.default_value = _default(
            blank if default_value is None else default_value, self.dtype, ()
        )


@dataclasses.dataclass(init=False, eq=False)
class VarLenFeature:
    """A feature with any number of values, read as a `SparseTensor`. A missing one has none.

    With both `width` and `size`, all batches of one length share a compilation.

    Args:
        dtype: `np.float32`, `np.int64`, or `bytes` for strings.
        width: The length of the last axis, by default that of the longest list.
        size: The tensor's capacity, by default its number of entries.
        wide: Gives integers as `ops.wide` ids. Otherwise one that does not fit the device's type
            is an error.

    >>> records = [ops.io.serialize_example(row) for row in ({"tags": [4, 7]}, {})]
    >>> tags = ops.io.parse_example(records, {"tags": ops.io.VarLenFeature(np.int64, width=5)})
    >>> tags["tags"].shape, tags["tags"].values.tolist()
    ((2, 5), [4, 7])
    """

    dtype: np.dtype
    width: int | None
    size: int | None
    wide: bool

    @op(kind="host")
    def __init__(
        self,
        dtype: DTypeLike,
        *,
        width: int | None = None,
        size: int | None = None,
        wide: bool = False,
    ) -> None:
        self.dtype, self.wide = _stored_type(dtype), static.flag(wide, "wide")
        self.width = None if width is None else static.integer(width, "width", 0, 2**31 - 1)
        self.size = None if size is None else static.integer(size, "size", 0)
        if self.wide and self.dtype != INT64:
            raise TypeError(f"wide=True needs the dtype int64, got {self.dtype}")


Feature: TypeAlias = FixedLenFeature | FixedLenSequenceFeature | VarLenFeature
Wanted: TypeAlias = list[tuple[str, Feature]]
"""Keys and what to read from them. In `raw_ops` a key may come twice."""


def checked(features: Any, name: str, *kinds: type) -> Wanted:
    if not isinstance(features, Mapping):
        raise TypeError(f"{name} must be a dict of features, got {type(features).__name__}")
    for key, feature in features.items():
        if not isinstance(key, str):
            raise TypeError(f"the keys of {name} must be str, got {key!r}")
        if not isinstance(feature, kinds):
            expected = " or ".join(f"ops.io.{kind.__name__}" for kind in kinds)
            raise TypeError(f"{name}[{key!r}] must be an {expected}, got {feature!r}")
    return list(features.items())


def keys_of(keys: Any, name: str) -> list[str]:
    if isinstance(keys, list | tuple):  # A graph gives each key as an array of rank 0.
        return [host.string(key, f"each of {name}").decode() for key in keys]
    return [key.decode() for key in host.text(keys, name).ravel()]


def zipped(**lists: Any) -> Any:
    """The lists of `raw_ops` that describe the same features, side by side."""
    host.require_untraced(lists, " or ".join(lists))
    lengths = {name: len(items) for name, items in lists.items()}
    if len(set(lengths.values())) > 1:
        raise ValueError(f"expected lists of one length, got {lengths}")
    return zip(*lists.values(), strict=True)


def require_count(count: Any, name: str, keys: Any) -> None:
    if static.integer(count, name) != len(keys):
        raise ValueError(f"{name} must be the number of keys, {len(keys)}, got {count}")


def raw_sparse(keys: Any, types: Any, prefix: str = "sparse") -> Wanted:
    pairs = zipped(**{f"{prefix}_keys": keys_of(keys, f"{prefix}_keys"), f"{prefix}_types": types})
    return [(key, VarLenFeature(dtype)) for key, dtype in pairs]


def raw_ragged(
    keys: Any, types: Any, split_types: Any, prefix: str = "ragged"
) -> tuple[Wanted, list[np.dtype]]:
    """The features, which are read as sparse ones, and the type of each one's row splits."""
    wanted = raw_sparse(keys, types, prefix)
    pairs = zipped(**{f"{prefix}_keys": wanted, f"{prefix}_split_types": split_types})
    return wanted, [static.dtype(dtype, "each split type", dtypes.INDEX) for _, dtype in pairs]


def raw_dense(keys: Any, defaults: Any, shapes: Any) -> Wanted:
    rows = zipped(
        dense_keys=keys_of(keys, "dense_keys"), dense_defaults=defaults, dense_shapes=shapes
    )
    return [(key, _raw_dense_feature(default, list(shape))) for key, default, shape in rows]


def _raw_dense_feature(default: Any, shape: list[Any]) -> Feature:
    """The default gives the type. An empty one stands for none."""
    value = host.array(default, "each default")
    dtype = np.float32 if value.dtype == float and not hasattr(default, "dtype") else value.dtype
    if shape[:1] in ([None], [-1]):
        return FixedLenSequenceFeature(shape[1:], dtype, True, value)
    return FixedLenFeature(shape, dtype, value if value.size else None)


def _stored_type(dtype: Any) -> np.dtype:
    result = dtypes.STRING if np.dtype(dtype).kind in "STU" else np.dtype(dtype)
    if result not in LISTS:
        raise TypeError(f"dtype must be np.float32, np.int64 or bytes, got {result}")
    return result


def _default(value: Any, dtype: np.dtype, shape: tuple[int, ...]) -> np.ndarray:
    if dtype == dtypes.STRING:
        array = host.text(value, "default_value")
    else:
        array = host.array(
            value, "default_value", dtypes.INTEGER if dtype == INT64 else dtypes.REAL
        )
    if dtype == INT64 and array.size and int(array.max()) >= 2**63:
        raise ValueError(f"default_value holds {array.max()}, which does not fit int64")
    if array.ndim and array.size != math.prod(shape):
        raise ValueError(f"default_value must be a scalar or fill shape {shape}, got {array.shape}")
    return np.broadcast_to(array.reshape(shape) if array.ndim else array, shape).astype(dtype)
