"""The `Example` and `SequenceExample` messages, and one feature's values over many of them."""

import functools
import itertools
from collections.abc import Callable, Sequence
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


class Column(NamedTuple):
    """A feature's values, row after row, and how many each row has, or `MISSING`."""

    values: np.ndarray
    counts: np.ndarray


@functools.cache
def message_types() -> Any:
    return messages.declared(
        BytesList={"value": (1, "repeated bytes")},
        FloatList={"value": (1, "repeated float")},
        Int64List={"value": (1, "repeated int64")},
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


class ColumnBuilder:
    """Collects `Feature` messages. It keeps none, so each record's memory can serve the next."""

    def __init__(self, dtype: np.dtype, place: Place) -> None:
        self._dtype, self._list, self._place = dtype, LISTS[dtype], place
        self._parts: list[Any] = []
        self._counts: list[int] = []

    def add(self, feature: Any) -> None:
        """`None`, or a `Feature` that holds no list, is missing."""
        kind = feature and feature.WhichOneof("kind")
        if kind == self._list:
            values = getattr(feature, kind).value
            is_listed = kind == "bytes_list" or len(values) < _LEAST_FOR_NUMPY
            part = values[:] if is_listed else np.array(values, self._dtype)
            self._parts.append(part)
            self._counts.append(len(part))
        elif kind is None:
            self._counts.append(MISSING)
        else:
            raise ValueError(f"{self._place(len(self._counts))} is a {kind}, expected {self._list}")

    def column(self) -> Column:
        if self._dtype == dtypes.STRING:
            values = np.fromiter(itertools.chain.from_iterable(self._parts), object)
        else:
            values = np.concatenate([[], *self._parts], dtype=self._dtype, casting="unsafe")
        return Column(values, np.array(self._counts, np.int64))


def feature_place(key: str, place: Place) -> Place:
    return lambda row: f"feature {key!r} of {place(row)}"


def parsed_columns(
    records: Sequence[bytes], wanted: Sequence[tuple[str, np.dtype]], place: Place
) -> list[Column]:
    """The columns of `Example` records, from one record and one feature at a time."""
    builders = [(key, ColumnBuilder(dtype, feature_place(key, place))) for key, dtype in wanted]
    for row, record in enumerate(records):
        found = messages.parsed(message_types().Example, record, place(row)).features.feature
        for key, builder in builders:
            builder.add(found.get(key))
    return [builder.column() for _, builder in builders]
