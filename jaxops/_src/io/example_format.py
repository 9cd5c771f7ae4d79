"""The `Example` and `SequenceExample` messages, and one feature's values over many of them."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxops._src.base import dtypes
from jaxops._src.io import messages

INT64 = np.dtype(np.int64)
LISTS = {dtypes.STRING: "bytes_list", dtypes.FLOAT32: "float_list", INT64: "int64_list"}
"""The field of `Feature` for each type, in the order of their numbers."""

MISSING = -1

_LEAST_FOR_NUMPY = 32
"""Fewer numbers leave a message faster as a Python list."""

Place = Callable[[int], str]
"""What an error calls a row."""

_LIST_MESSAGES = dict(
    BytesList={"value": (1, "repeated bytes")},
    FloatList={"value": (1, "repeated float")},
    Int64List={"value": (1, "repeated int64")},
)


class Column(NamedTuple):
    """A feature's values, row after row, and how many each row has, or `MISSING`."""

    values: np.ndarray
    counts: np.ndarray


@functools.cache
def message_types() -> Any:
    """The messages as TensorFlow declares them, for writing."""
    return messages.declared(
        **_LIST_MESSAGES,
        Feature={
            "bytes_list": (1, "oneof BytesList"),
            "float_list": (2, "oneof FloatList"),
            "int64_list": (3, "oneof Int64List"),
        },
        Features={"feature": (1, "map Feature")},
        FeatureList={"feature": (1, "repeated Feature")},
        FeatureLists={"feature_list": (1, "map FeatureList")},
        Example={"features": (1, "Features")},
        SequenceExample={"context": (1, "Features"), "feature_lists": (2, "FeatureLists")},
    )


@functools.cache
def shallow_types() -> Any:
    """The same messages, for reading. A map's keys and values stay bytes.

    So, as in TensorFlow, a feature that nobody asks for may have any name and any contents.
    """
    return messages.declared(
        **_LIST_MESSAGES,
        Feature={
            "bytes_list": (1, "BytesList"),
            "float_list": (2, "FloatList"),
            "int64_list": (3, "Int64List"),
        },
        FeatureList={"feature": (1, "repeated bytes")},
        Entry={"key": (1, "bytes"), "value": (2, "bytes")},
        Map={"entries": (1, "repeated Entry")},
        Example={"features": (1, "Map")},
        SequenceExample={"context": (1, "Map"), "feature_lists": (2, "Map")},
    )


def feature_place(key: str, place: Place) -> Place:
    return lambda row: f"feature {key!r} of {place(row)}"


def values_by_key(
    maps: Iterable[Any], keys: Sequence[str], place: Place
) -> list[list[bytes | None]]:
    """For each key, its serialized value in each map, or `None`. Of equal keys the last counts."""
    names, values = [key.encode() for key in keys], list[bytes | None]()
    for row, each in enumerate(maps):
        # protobuf takes a damaged tag for a field of the future, and the feature would be missing.
        if messages.drop_unknown_fields(each):
            raise ValueError(f"{place(row)} is damaged: expected only keys and their features")
        values += map({entry.key: entry.value for entry in each.entries}.get, names)
    return [values[number :: len(keys)] for number in range(len(keys))]


def column_of(features: Sequence[bytes | None], dtype: np.dtype, place: Place) -> Column:
    """The values of serialized `Feature`s. One that is `None`, or holds no list, is missing."""
    # Merging appends each row's values to one list, which spares a message for each row.
    kind, merged = LISTS[dtype], shallow_types().Feature()
    getattr(merged, kind).SetInParent()
    values, merge, counts = getattr(merged, kind).value, merged.MergeFromString, list[int]()
    try:
        for feature in features:
            if feature:
                before = len(values)
                merge(feature)
                counts.append(len(values) - before)
            else:
                counts.append(MISSING)
    except messages.decode_error() as error:
        raise messages.damaged(type(merged), place(len(counts))) from error
    if _fault(merged, kind):
        faults = (_fault(merged.FromString(feature or b""), kind) for feature in features)
        row, fault = next((row, fault) for row, fault in enumerate(faults) if fault)
        raise ValueError(f"{place(row)} {fault}, expected {kind}")
    is_listed = dtype == dtypes.STRING or len(values) < _LEAST_FOR_NUMPY
    return Column(np.array(values[:] if is_listed else values, dtype), np.array(counts, np.int64))


def _fault(feature: Any, kind: str) -> str | None:
    for other in LISTS.values():
        if other != kind and feature.HasField(other):
            return f"is a {other}"
    if messages.has_unknown_fields(feature) or messages.has_unknown_fields(getattr(feature, kind)):
        return "holds something unknown"
    return None
