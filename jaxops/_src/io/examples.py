"""Parses `Example` records."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, get_args

import numpy as np

from jaxops._src.base import host, raw
from jaxops._src.base.declaration import op, version
from jaxops._src.io import feature_arrays, messages
from jaxops._src.io.example_format import (
    Place,
    column_of,
    feature_place,
    shallow_types,
    values_by_key,
)
from jaxops._src.io.feature_arrays import by_key, raw_outputs, row_splits, unbatched
from jaxops._src.io.features import (
    Feature,
    Wanted,
    checked,
    raw_dense,
    raw_ragged,
    raw_sparse,
    require_count,
)

OUTPUTS = ("sparse_indices", "sparse_values", "sparse_shapes", "dense_values")
_KEYWORDS = ("sparse_keys", "sparse_types", "dense_keys", "dense_defaults", "dense_shapes")
_RAGGED = ("ragged_keys", "ragged_value_types", "ragged_split_types")


def records_of(serialized: Any, example_names: Any) -> tuple[np.ndarray, Place]:
    """A string or a vector of them, and what errors call each."""
    records = host.text(serialized, "serialized")
    if records.ndim > 1:
        raise ValueError(f"serialized must be a string or a vector, got shape {records.shape}")
    names = host.text([] if example_names is None else example_names, "example_names").ravel()
    if len(names) not in (0, records.size):
        raise ValueError(f"there are {len(names)} names for {records.size} examples")

    def place(row: int) -> str:
        label = f"example {row}" if records.ndim else "the example"
        return f"{label} ({repr(names[row])[1:]})" if len(names) else label

    return records, place


def single(serialized: Any) -> np.ndarray:
    return np.array(host.string(serialized, "serialized"), object)


def parsed_features(maps: Iterable[Any], features: Wanted, place: Place) -> list[Any]:
    """An array or `Entries` for each wanted feature, with a row for each of the `maps`."""
    results = []
    found = values_by_key(maps, [key for key, _ in features], place)
    for (key, feature), serialized in zip(features, found, strict=True):
        where = feature_place(key, place)
        column = column_of(serialized, feature.dtype, where)
        results.append(feature_arrays.laid_out(column, feature, where))
    return results


def _parsed(serialized: Any, features: Wanted, example_names: Any = None) -> list[Any]:
    records, place = records_of(serialized, example_names)
    maps = (
        messages.parsed(shallow_types().Example, record, place(row)).features
        for row, record in enumerate(records.flat)
    )
    results = parsed_features(maps, features, place)
    return results if records.ndim else list(map(unbatched, results))


def _raw_features(sparse_keys: Any, sparse_types: Any, *dense: Any) -> Wanted:
    return raw_sparse(sparse_keys, sparse_types) + raw_dense(*dense)


def _counted_features(num_sparse: Any, sparse_keys: Any, *rest: Any) -> Wanted:
    host.require_untraced(sparse_keys, "sparse_keys")
    require_count(num_sparse, "num_sparse", sparse_keys)
    return _raw_features(sparse_keys, *rest)


def _with_ragged(keys: Any, types: Any, splits: Any, *rest: Any) -> tuple[Wanted, list[np.dtype]]:
    """The ragged features come last, one for each type of row splits."""
    ragged, split_types = raw_ragged(keys, types, splits)
    return _counted_features(*rest) + ragged, split_types


def _parsed_with_ragged(
    serialized: Any, features: tuple[Wanted, list[np.dtype]], example_names: Any
) -> tuple[Any, ...]:
    wanted, split_types = features
    results, end = _parsed(serialized, wanted, example_names), len(wanted) - len(split_types)
    splits = [
        row_splits(indices[:, 0], shape[0], dtype) if len(shape) == 2 else np.zeros(0, dtype)
        for (indices, _, shape), dtype in zip(results[end:], split_types, strict=True)
    ]
    values = [ragged.values for ragged in results[end:]]
    return *raw_outputs(results[:end]), values, splits


@version(
    "ParseExampleV2",
    features=raw.keywords(*_RAGGED, "num_sparse", *_KEYWORDS, build=_with_ragged),
    example_names=raw.keyword("names"),
    calls=_parsed_with_ragged,
    returns=raw.Returns((*OUTPUTS, "ragged_values", "ragged_row_splits"), tuple),
)
@op(
    "ParseExample",
    kind="host",
    features=raw.keywords(*_KEYWORDS, build=_raw_features),
    example_names=raw.keyword("names"),
    calls=_parsed,
    returns=raw.Returns(OUTPUTS, raw_outputs),
)
def parse_example(
    serialized: Any, features: Mapping[str, Feature], *, example_names: Any = None
) -> dict[str, Any]:
    """Reads features from a batch of serialized `Example`s, as arrays and sparse tensors.

    A dense feature is a NumPy array, whose integers are `int64`: wrap 64-bit ids in `ops.wide`
    before `jit`. A batch costs far less for each record than single records do.

    Args:
        serialized: A vector of records, which gives each result a first axis, or a single one.
        features: For each key, a `FixedLenFeature`, `FixedLenSequenceFeature` or `VarLenFeature`.
        example_names: What errors call each record.

    >>> rows = [{"age": 31, "tags": [4, 7]}, {"tags": [9]}]
    >>> age, tags = ops.io.FixedLenFeature([], np.int64, -1), ops.io.VarLenFeature(np.int64)
    >>> records = [ops.io.serialize_example(row) for row in rows]
    >>> batch = ops.io.parse_example(records, {"age": age, "tags": tags})
    >>> batch["age"], batch["tags"].to_dense().tolist()
    (array([31, -1]), [[4, 7], [9, 0]])
    """
    wanted = checked(features, "features", *get_args(Feature))
    return by_key(wanted, _parsed(serialized, wanted, example_names))


@op(
    "ParseSingleExample",
    kind="host",
    features=raw.keywords("num_sparse", *_KEYWORDS, build=_counted_features),
    calls=lambda serialized, features: _parsed(single(serialized), features),
    returns=raw.Returns(OUTPUTS, raw_outputs),
)
def parse_single_example(serialized: Any, features: Mapping[str, Feature]) -> dict[str, Any]:
    """`parse_example` for one record: the results have no axis for the batch.

    >>> record = ops.io.serialize_example({"point": [0.5, 2.0]})
    >>> ops.io.parse_single_example(record, {"point": ops.io.FixedLenFeature([2], np.float32)})
    {'point': array([0.5, 2. ], dtype=float32)}
    """
    return parse_example(single(serialized), features)
