"""Parses `SequenceExample` records: a context, as in an `Example`, and lists of steps."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple, get_args

import numpy as np

from jaxops._src.base import dtypes, host, raw
from jaxops._src.base.declaration import op, version
from jaxops._src.io import feature_arrays, messages
from jaxops._src.io.example_format import (
    MISSING,
    Place,
    column_of,
    feature_place,
    shallow_types,
    values_by_key,
)
from jaxops._src.io.examples import OUTPUTS, parsed_features, records_of, single
from jaxops._src.io.feature_arrays import by_key, raw_outputs, row_splits, unbatched
from jaxops._src.io.features import (
    Feature,
    FixedLenSequenceFeature,
    VarLenFeature,
    Wanted,
    checked,
    keys_of,
    raw_dense,
    raw_ragged,
    raw_sparse,
    require_count,
    zipped,
)
from jaxops._src.ragged import partitions

SequenceFeature = FixedLenSequenceFeature | VarLenFeature


class ParsedSequences(NamedTuple):
    """Features by key: the context, the sequences, and the dense sequences' numbers of steps."""

    context: dict[str, Any]
    sequences: dict[str, Any]
    lengths: dict[str, np.ndarray]


class _WithRagged(NamedTuple):
    """Features of which the ragged ones come last, one for each type of row splits."""

    wanted: Wanted
    split_types: list[np.dtype]

    def parted(self, results: list[Any]) -> tuple[list[Any], list[tuple[Any, np.dtype]]]:
        end = len(self.wanted) - len(self.split_types)
        return results[:end], list(zip(results[end:], self.split_types, strict=True))


def _parsed_steps(lists: list[bytes | None], feature: Any, place: Place) -> tuple[Any, np.ndarray]:
    """An array or `Entries` from each record's serialized `FeatureList`, and their lengths."""
    steps: list[bytes] = []
    counts = np.full(len(lists), MISSING, np.int64)
    for row, serialized in enumerate(lists):
        if serialized is not None:
            found = messages.parsed(shallow_types().FeatureList, serialized, place(row))
            if messages.has_unknown_fields(found):
                raise messages.damaged(type(found), place(row))
            steps += found.feature
            counts[row] = len(found.feature)
    lengths = counts.clip(min=0)
    rows = np.arange(len(lengths)).repeat(lengths)
    indices = np.column_stack([rows, partitions.positions(lengths)])

    def step_place(number: int) -> str:
        row, step = indices[number]
        return f"step {step} of {place(row)}"

    column = column_of(steps, feature.dtype, step_place)
    if isinstance(feature, VarLenFeature):
        shape = (len(lengths), lengths.max(initial=0))
        return feature_arrays.entries(column, feature, step_place, indices, shape), lengths
    feature_arrays.require_present(counts, feature, place)
    feature_arrays.require_counts(column.counts.clip(min=0), feature.shape, step_place)
    return feature_arrays.padded(column.values, lengths, feature), lengths


def _parsed_batch(
    records: np.ndarray, place: Place, context_features: Wanted, sequence_features: Wanted
) -> tuple[list[Any], list[tuple[Any, np.ndarray]]]:
    """The context, and each sequence with its lengths. A single record is a batch of one."""
    examples = [
        messages.parsed(shallow_types().SequenceExample, record, place(row))
        for row, record in enumerate(records.flat)
    ]
    context = parsed_features((each.context for each in examples), context_features, place)
    keys = [key for key, _ in sequence_features]
    found = values_by_key((each.feature_lists for each in examples), keys, place)
    return context, [
        _parsed_steps(lists, feature, feature_place(key, place))
        for (key, feature), lists in zip(sequence_features, found, strict=True)
    ]


def _grouped(records: np.ndarray, context: list[Any], steps: list[Any]) -> list[list[Any]]:
    """The context, the sequences, and the lengths of the dense ones."""
    dense_lengths = [lengths for result, lengths in steps if isinstance(result, np.ndarray)]
    groups = [context, [result for result, _ in steps], dense_lengths]
    return groups if records.ndim else [list(map(unbatched, group)) for group in groups]


def _parsed(
    serialized: Any, context_features: Wanted, sequence_features: Wanted, example_names: Any
) -> list[list[Any]]:
    records, place = records_of(serialized, example_names)
    return _grouped(records, *_parsed_batch(records, place, context_features, sequence_features))


def _parsed_with_ragged(
    serialized: Any,
    context_features: _WithRagged,
    sequence_features: _WithRagged,
    example_names: Any,
) -> tuple[Any, ...]:
    records, place = records_of(serialized, example_names)
    context, steps = _parsed_batch(
        records, place, context_features.wanted, sequence_features.wanted
    )
    context, ragged_context = context_features.parted(context)
    steps, ragged_steps = sequence_features.parted(steps)
    fixed, sequences, dense_lengths = _grouped(records, context, steps)

    def of_batch(splits: np.ndarray) -> np.ndarray:
        """For a single record, TensorFlow gives a scalar that it never sets."""
        return splits if records.ndim else np.zeros((), splits.dtype)

    splits = [row_splits(a.indices[:, 0], records.size, dtype) for a, dtype in ragged_context]
    outer = [partitions.from_lengths(lengths, dtype) for (_, lengths), dtype in ragged_steps]
    inner = [
        row_splits(starts[a.indices[:, 0]] + a.indices[:, 1], starts[-1], dtype)
        for ((a, _), dtype), starts in zip(ragged_steps, outer, strict=True)
    ]
    return (
        *raw_outputs(fixed),
        [a.values for a, _ in ragged_context],
        list(map(of_batch, splits)),
        *raw_outputs(sequences),
        dense_lengths,
        [a.values for (a, _), _ in ragged_steps],
        list(map(of_batch, outer)),
        inner,
    )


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


def _flagged_sequences(sparse_keys: Any, keys: Any, flags: Any, *rest: Any) -> Wanted:
    """`_raw_sequences`, with a bool for each dense key in place of the keys that may be missing."""
    name = "feature_list_dense_missing_assumed_empty"
    host.require_untraced(flags, name)
    pairs = zipped(
        feature_list_dense_keys=keys_of(keys, "feature_list_dense_keys"),
        **{name: host.array(flags, name, dtypes.BOOL).ravel() if np.size(flags) else []},
    )
    return _raw_sequences(sparse_keys, keys, [key for key, flag in pairs if flag], *rest)


def _source(prefix: str, required: str, optional: tuple[str, ...], build: Any) -> raw.Source:
    names = (f"{prefix}_sparse_keys", f"{prefix}_dense_keys", f"{prefix}_{required}")
    empty: dict[str, Any] = {f"{prefix}_{name}": [] for name in optional}
    return raw.Source(dict.fromkeys(names, raw.REQUIRED) | empty, build)


def _counted(
    source: raw.Source, prefix: str, kinds: tuple[str, ...] = ("sparse", "dense")
) -> raw.Source:
    """`source`, with the number of keys of each of the `kinds`."""
    names = [f"N{prefix}_{kind}" for kind in kinds]

    def build(*values: Any) -> Wanted:
        wanted = source.build(*values[len(names) :])
        for count, name, keys in zip(values, names, values[len(names) :], strict=False):
            require_count(count, name, keys)
        return wanted

    return raw.Source({**dict.fromkeys(names, 0), **source.defaults}, build)


def _with_ragged(source: raw.Source, prefix: str) -> raw.Source:
    def build(keys: Any, types: Any, splits: Any, *rest: Any) -> _WithRagged:
        ragged, split_types = raw_ragged(keys, types, splits, f"{prefix}_ragged")
        return _WithRagged(source.build(*rest) + ragged, split_types)

    own: dict[str, Any] = dict(keys=raw.REQUIRED, value_types=[], split_types=[])
    defaults = {f"{prefix}_ragged_{name}": default for name, default in own.items()}
    return raw.Source({**defaults, **source.defaults}, build)


_CONTEXT = _source("context", "dense_defaults", ("sparse_types", "dense_shapes"), _raw_context)
_SEQUENCES = _source(
    "feature_list",
    "dense_missing_assumed_empty",
    ("sparse_types", "dense_types", "dense_shapes"),
    _raw_sequences,
)
_OUTPUTS = tuple(f"{prefix}_{name}" for prefix in ("context", "feature_list") for name in OUTPUTS)
_OUTPUTS_WITH_RAGGED = (
    *(f"context_{name}" for name in (*OUTPUTS, "ragged_values", "ragged_row_splits")),
    *(f"feature_list_{name}" for name in (*OUTPUTS, "dense_lengths", "ragged_values")),
    *(f"feature_list_ragged_{level}_splits" for level in ("outer", "inner")),
)


@version(
    "ParseSequenceExampleV2",
    context_features=_with_ragged(_counted(_CONTEXT, "context", ("sparse",)), "context"),
    sequence_features=_with_ragged(
        _counted(raw.Source(_SEQUENCES.defaults, _flagged_sequences), "feature_list"),
        "feature_list",
    ),
    example_names=raw.keyword("debug_name"),
    calls=_parsed_with_ragged,
    returns=raw.Returns(_OUTPUTS_WITH_RAGGED, tuple),
)
@op(
    "ParseSequenceExample",
    kind="host",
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
    names = host.text("" if example_name is None else example_name, "debug_name").ravel()
    return _parsed(single(serialized), example_names=names[names != b""], **features)


@op(
    "ParseSingleSequenceExample",
    kind="host",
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
    """The context and the sequences of one `SequenceExample`, with no axis for the batch.

    >>> record = ops.io.serialize_sequence_example({"user": 7}, {"ids": [5, 6]})
    >>> context = {"user": ops.io.FixedLenFeature([], np.int64)}
    >>> sequences = {"ids": ops.io.FixedLenSequenceFeature([], np.int64)}
    >>> ops.io.parse_single_sequence_example(record, context, sequences)
    ({'user': array(7)}, {'ids': array([5, 6])})
    """
    context, sequences, _ = parse_sequence_example(
        single(serialized), context_features, sequence_features, example_names=example_name
    )
    return context, sequences
