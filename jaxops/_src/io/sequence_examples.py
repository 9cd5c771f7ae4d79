"""Parses `SequenceExample` records: a context, as in an `Example`, and lists of steps."""

from collections.abc import Mapping
from typing import Any, NamedTuple, get_args

import numpy as np

from jaxops._src.base import raw
from jaxops._src.base.declaration import op
from jaxops._src.io import feature_arrays, messages
from jaxops._src.io.example_format import (
    MISSING,
    Column,
    ColumnBuilder,
    Place,
    feature_place,
    message_types,
)
from jaxops._src.io.examples import OUTPUTS, records_of, single
from jaxops._src.io.feature_arrays import by_key, raw_outputs, unbatched
from jaxops._src.io.features import (
    Feature,
    FixedLenSequenceFeature,
    VarLenFeature,
    Wanted,
    checked,
    keys_of,
    raw_dense,
    raw_sparse,
    require_count,
    zipped,
)

SequenceFeature = FixedLenSequenceFeature | VarLenFeature


class ParsedSequences(NamedTuple):
    """Features by key: the context, the sequences, and the dense sequences' numbers of steps."""

    context: dict[str, Any]
    sequences: dict[str, Any]
    lengths: dict[str, np.ndarray]


class _Steps:
    """Collects `FeatureList` messages, as a column with a row for each step."""

    def __init__(self, key: str, feature: Any, place: Place) -> None:
        self.key, self._feature, self._place = key, feature, feature_place(key, place)
        self._builder = ColumnBuilder(feature.dtype, self._step_place)
        self._counts: list[int] = []

    def add(self, steps: Any) -> None:
        self._counts.append(MISSING if steps is None else len(steps.feature))
        for step in () if steps is None else steps.feature:
            self._builder.add(step)

    def lengths(self) -> np.ndarray:
        return np.array(self._counts, np.int64).clip(min=0)

    def laid_out(self) -> Any:
        (values, counts), lengths = self._builder.column(), self.lengths()
        if isinstance(self._feature, VarLenFeature):
            shape = (len(lengths), lengths.max(initial=0))
            return feature_arrays.entries(
                Column(values, counts), self._feature, self._step_place, self._indices(), shape
            )
        feature_arrays.require_present(np.array(self._counts), self._feature, self._place)
        feature_arrays.require_counts(counts.clip(min=0), self._feature.shape, self._step_place)
        return feature_arrays.padded(values, lengths, self._feature)

    def _indices(self) -> np.ndarray:
        lengths = self.lengths()
        rows = np.arange(len(lengths)).repeat(lengths)
        return np.column_stack([rows, feature_arrays.positions(lengths)])

    def _step_place(self, number: int) -> str:
        row, step = self._indices()[number]
        return f"step {step} of {self._place(row)}"


def _parsed(
    serialized: Any, context_features: Wanted, sequence_features: Wanted, example_names: Any
) -> list[list[Any]]:
    records, place = records_of(serialized, example_names)
    builders = [ColumnBuilder(f.dtype, feature_place(key, place)) for key, f in context_features]
    lists = [_Steps(key, feature, place) for key, feature in sequence_features]
    for row, record in enumerate(records.flat):
        example = messages.parsed(message_types().SequenceExample, record, place(row))
        for (key, _), builder in zip(context_features, builders, strict=True):
            builder.add(example.context.feature.get(key))
        for steps in lists:
            steps.add(example.feature_lists.feature_list.get(steps.key))
    context = [
        feature_arrays.laid_out(builder.column(), feature, feature_place(key, place))
        for (key, feature), builder in zip(context_features, builders, strict=True)
    ]
    pairs = zip(lists, sequence_features, strict=True)
    lengths = [steps.lengths() for steps, (_, f) in pairs if not isinstance(f, VarLenFeature)]
    groups = [context, [steps.laid_out() for steps in lists], lengths]
    return groups if records.ndim else [list(map(unbatched, group)) for group in groups]


def _raw_context(sparse_keys: Any, keys: Any, defaults: Any, types: Any, shapes: Any) -> Wanted:
    return raw_sparse(sparse_keys, types, "context_sparse") + raw_dense(keys, defaults, shapes)


def _raw_sequences(
    sparse_keys: Any, keys: Any, optional: Any, sparse_types: Any, types: Any, shapes: Any
) -> Wanted:
    may_miss = keys_of(optional, "feature_list_dense_missing_assumed_empty")
    rows = zipped(
        feature_list_dense_keys=keys_of(keys, "feature_list_dense_keys"),
        feature_list_dense_types=types,
        feature_list_dense_shapes=shapes,
    )
    return raw_sparse(sparse_keys, sparse_types, "feature_list_sparse") + [
        (key, FixedLenSequenceFeature(shape, dtype, key in may_miss)) for key, dtype, shape in rows
    ]


def _source(prefix: str, required: str, optional: tuple[str, ...], build: Any) -> raw.Source:
    names = (f"{prefix}_sparse_keys", f"{prefix}_dense_keys", f"{prefix}_{required}")
    empty: dict[str, Any] = {f"{prefix}_{name}": [] for name in optional}
    return raw.Source(dict.fromkeys(names, raw.REQUIRED) | empty, build)


def _counted(source: raw.Source, prefix: str) -> raw.Source:
    """`source`, with the numbers of sparse and of dense keys."""
    names = (f"N{prefix}_sparse", f"N{prefix}_dense")

    def build(*values: Any) -> Wanted:
        wanted = source.build(*values[2:])
        for count, name, keys in zip(values, names, values[2:], strict=False):
            require_count(count, name, keys)
        return wanted

    return raw.Source({**dict.fromkeys(names, 0), **source.defaults}, build)


_CONTEXT = _source("context", "dense_defaults", ("sparse_types", "dense_shapes"), _raw_context)
_SEQUENCES = _source(
    "feature_list",
    "dense_missing_assumed_empty",
    ("sparse_types", "dense_types", "dense_shapes"),
    _raw_sequences,
)
_OUTPUTS = tuple(f"{prefix}_{name}" for prefix in ("context", "feature_list") for name in OUTPUTS)


@op(
    "ParseSequenceExample",
    context_features=_counted(_CONTEXT, "context"),
    sequence_features=_counted(_SEQUENCES, "feature_list"),
    example_names=raw.keyword("debug_name"),
    calls=_parsed,
    returns=raw.Returns(
        (*_OUTPUTS, "feature_list_dense_lengths"),
        lambda groups: (*raw_outputs(groups[0]), *raw_outputs(groups[1]), groups[2]),
    ),
)
def parse_sequence_example(
    serialized: Any,
    context_features: Mapping[str, Feature] | None = None,
    sequence_features: Mapping[str, SequenceFeature] | None = None,
    *,
    example_names: Any = None,
) -> ParsedSequences:
    """Reads the context and the sequences of a batch of serialized `SequenceExample`s.

    Args:
        serialized: A vector of records, which gives each result a first axis, or a single one.
        context_features: As the `features` of `parse_example`.
        sequence_features: For each key, a `FixedLenSequenceFeature`, which gives an array of shape
            `(batch, steps, *shape)` and its `lengths`, or a `VarLenFeature`, which gives a sparse
            tensor of shape `(batch, steps, values)`.
        example_names: What errors call each record.

    >>> records = [ops.io.serialize_sequence_example({}, {"ids": ids}) for ids in ([5, 6], [7])]
    >>> spec = {"ids": ops.io.FixedLenSequenceFeature([], np.int64)}
    >>> _, sequences, lengths = ops.io.parse_sequence_example(records, sequence_features=spec)
    >>> sequences["ids"].tolist(), lengths["ids"].tolist()
    ([[5, 6], [7, 0]], [2, 1])
    """
    fixed = checked(context_features or {}, "context_features", *get_args(Feature))
    lists = checked(sequence_features or {}, "sequence_features", *get_args(SequenceFeature))
    context, sequences, lengths = _parsed(serialized, fixed, lists, example_names)
    dense = [pair for pair in lists if not isinstance(pair[1], VarLenFeature)]
    return ParsedSequences(by_key(fixed, context), by_key(lists, sequences), by_key(dense, lengths))


def _parsed_single(serialized: Any, example_name: Any, **features: Wanted) -> list[list[Any]]:
    return _parsed(single(serialized), example_names=example_name or None, **features)


@op(
    "ParseSingleSequenceExample",
    context_features=_CONTEXT,
    sequence_features=_SEQUENCES,
    example_name=raw.keyword("debug_name"),
    calls=_parsed_single,
    returns=raw.Returns(_OUTPUTS, lambda groups: raw_outputs(groups[0]) + raw_outputs(groups[1])),
)
def parse_single_sequence_example(
    serialized: Any,
    context_features: Mapping[str, Feature] | None = None,
    sequence_features: Mapping[str, SequenceFeature] | None = None,
    *,
    example_name: Any = None,
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The context and the sequences of one `SequenceExample`, with no axis for the batch."""
    context, sequences, _ = parse_sequence_example(
        single(serialized), context_features, sequence_features, example_names=example_name
    )
    return context, sequences
