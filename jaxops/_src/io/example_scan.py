"""Finds the features of a whole batch of `Example`s at once, with NumPy.

A Python object for each feature costs more than TensorFlow's whole parse. So this follows the tags
and lengths of all the records in step, and makes none. It knows only the layout that protobuf
libraries write. For any other, and for any fault that it meets, it gives up, and `protobuf`
decides. Like TensorFlow, it does not look into the features that are not wanted.
"""

import collections
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from jaxops._src.base import dtypes
from jaxops._src.base.buffers import windows
from jaxops._src.io.example_format import INT64, LISTS, MISSING, Column, message_types
from jaxops._src.io.key_table import key_table

_FIRST_FIELD, _SECOND_FIELD = 0x0A, 0x12
_LIST_TAGS = {dtype: number << 3 | 2 for number, dtype in enumerate(LISTS, 1)}

# Where `protobuf` is the faster way, as measured.
_LEAST_RECORDS = 16
_MOST_BYTES_PER_RECORD = 2**18
_LEAST_FIELDS_PER_STEP, _SPARE_STEPS = 8, 64

# The temporaries of more leave the cache, and the allocator maps them anew for each pass.
_MOST_RECORDS_PER_BLOCK = 1024

# Each name in a record is read to the length of the longest key.
_MOST_KEY_LENGTH = 256

# Where NumPy is faster than slices of `bytes`.
_MOST_GATHERED_BYTES = 48
_LEAST_OF_ONE_SIZE = 256


class _Irregular(Exception):
    pass


class _Spans(NamedTuple):
    starts: np.ndarray
    ends: np.ndarray

    def at(self, index: np.ndarray) -> "_Spans":
        return _Spans(self.starts[index], self.ends[index])


def scanned_columns(
    records: Sequence[bytes], wanted: Sequence[tuple[str, np.dtype]]
) -> list[Column] | None:
    """What `parsed_columns` gives, or `None` if the records are better left to it."""
    sizes = np.fromiter(map(len, records), np.int64, len(records))
    if not wanted or len(records) < _LEAST_RECORDS or sizes.mean() > _MOST_BYTES_PER_RECORD:
        return None
    # The features of one type become neighbours, and are read together.
    ordered = sorted(set(wanted), key=lambda pair: (_LIST_TAGS[pair[1]], pair[0]))
    if max(len(key) for key, _ in ordered) > _MOST_KEY_LENGTH:
        return None
    size = math.ceil(len(records) / math.ceil(len(records) / _MOST_RECORDS_PER_BLOCK))
    blocks = [slice(start, start + size) for start in range(0, len(records), size)]
    try:
        parts = [list(_Batch(records[block], ordered).columns(sizes[block])) for block in blocks]
    except _Irregular:
        return None
    found = dict(zip(ordered, map(_concatenated, *parts), strict=True))
    return [found[pair] for pair in wanted]


def _concatenated(*parts: Column) -> Column:
    return Column(*map(np.concatenate, zip(*parts, strict=True))) if parts[1:] else parts[0]


class _Batch:
    def __init__(self, records: Sequence[bytes], wanted: list[tuple[str, np.dtype]]) -> None:
        self._keys = key_table(tuple(key.encode() for key, _ in wanted))
        self._dtypes = [dtype for _, dtype in wanted]
        _require(self._keys.is_usable)
        # The zeros let a key begin at any byte, and end a length that runs past the last record.
        self._data = b"".join([*records, bytes(self._keys.width)])
        self._bytes = np.frombuffer(self._data, np.uint8)
        self._after_tags = self._bytes[1:]

    def columns(self, sizes: np.ndarray) -> Iterator[Column]:
        ends = sizes.cumsum()
        features, table = self._features(_Spans(ends - sizes, ends))
        read = {dtypes.STRING: self._strings, dtypes.FLOAT32: self._floats, INT64: self._integers}
        for dtype, key_count in collections.Counter(self._dtypes).items():
            rows, table = table[:key_count], table[key_count:]
            is_present, counts = rows != MISSING, np.zeros(rows.shape, np.int64)
            chosen = features.at(rows[is_present])
            values, counts[is_present] = read[dtype](self._only(chosen, _LIST_TAGS[dtype]))
            bounds = itertools.pairwise([0, *counts.sum(axis=1).cumsum().tolist()])
            counts += MISSING * ~is_present
            for (start, end), row in zip(bounds, counts, strict=True):
                yield Column(values[start:end], row)

    def _features(self, records: _Spans) -> tuple[_Spans, np.ndarray]:
        """The `Feature` messages, and the one for each key and record, or `MISSING`."""
        counts, entries = self._repeated(self._only(records, _FIRST_FIELD))
        names = self._field(entries, _FIRST_FIELD)
        features = self._only(_Spans(names.ends, entries.ends), _SECOND_FIELD)
        places = self._keys.numbers(self._data, names.starts, names.ends - names.starts)
        table = np.full((len(counts), len(self._dtypes) + 1), MISSING)
        places += np.arange(0, table.size, table.shape[1]).repeat(counts)
        numbers = np.arange(len(places))
        numbers[features.starts == features.ends] = MISSING
        # Of the entries with one key the last counts, as it does in this assignment.
        table.ravel()[places] = numbers
        return features, table.T.copy()

    def _strings(self, lists: _Spans) -> Column:
        counts, items = self._repeated(lists)
        sizes, values = items.ends - items.starts, np.empty(len(items.starts), object)
        is_common = np.bincount(sizes[sizes <= _MOST_GATHERED_BYTES]) >= _LEAST_OF_ONE_SIZE
        is_left = np.ones(len(sizes), bool)
        for size in filter(None, np.flatnonzero(is_common).tolist()):
            chosen = np.flatnonzero(sizes == size)
            values[chosen] = windows(self._data, f"V{size}")[items.starts[chosen]]
            is_left[chosen] = False
        values[is_left] = np.fromiter(self._sliced(items.at(is_left)), object)
        return Column(values, counts)

    def _floats(self, lists: _Spans) -> Column:
        packed = self._only(lists, _FIRST_FIELD)
        sizes = packed.ends - packed.starts
        if not np.count_nonzero(sizes != 4):
            return Column(windows(self._data, "<f4")[packed.starts], sizes >> 2)
        _forbid(sizes & 3)
        return Column(self._joined(packed).view(np.float32), sizes >> 2)

    def _integers(self, lists: _Spans) -> Column:
        packed = self._only(lists, _FIRST_FIELD)
        digits, sizes = self._joined(packed), packed.ends - packed.starts
        ends = np.flatnonzero(digits < 0x80) + 1
        # How many numbers come before each byte, or -1 inside a number, where no list may end.
        ranks = np.full(len(digits) + 1, -1, np.int32)
        ranks[0], ranks[ends] = 0, np.arange(1, len(ends) + 1, dtype=np.int32)
        totals = ranks[sizes.cumsum()]
        _forbid(totals < 0)
        _forbid(np.diff(ends, prepend=0) > 10)
        _require(len(digits) < 2**28)
        length = [len(digits) >> shift & 0x7F | (shift < 21) << 7 for shift in range(0, 28, 7)]
        message = b"".join([bytes([_FIRST_FIELD, *length]), digits.data])
        values = np.array(message_types().Int64List.FromString(message).value, np.int64)
        return Column(values, np.diff(totals, prepend=0))

    def _joined(self, spans: _Spans) -> np.ndarray:
        sizes = spans.ends - spans.starts
        if sizes.sum() > _MOST_GATHERED_BYTES * len(sizes):
            return np.frombuffer(bytearray().join(self._sliced(spans)), np.uint8)
        positions = (spans.ends - sizes.cumsum()).repeat(sizes)
        positions += np.arange(len(positions))
        return self._bytes.take(positions)

    def _sliced(self, spans: _Spans) -> list[bytes]:
        data, pairs = self._data, zip(spans.starts.tolist(), spans.ends.tolist(), strict=True)
        return [data[start:end] for start, end in pairs]

    def _field(self, messages: _Spans, tag: int) -> _Spans:
        """The contents of the field that each message begins with."""
        contents = self._contents(messages.starts)
        _forbid(self._bytes.take(messages.starts) != tag)
        _forbid(contents.ends > messages.ends)
        return contents

    def _contents(self, fields: np.ndarray) -> _Spans:
        """What the length after each tag covers, if it is to be believed."""
        digits, starts = self._after_tags.take(fields), fields + 2
        ends = starts + digits
        if digits.tobytes().isascii():
            return _Spans(starts, ends)
        longer, shift = np.flatnonzero(digits >= 0x80), 7
        while len(longer):
            _require(shift < 28)
            more = self._bytes.take(starts[longer]).astype(np.int64)
            ends[longer] += ((more - 1) << shift) + 1  # Less the mark that more would follow.
            starts[longer] += 1
            longer, shift = longer[more >= 0x80], shift + 7
        return _Spans(starts, ends)

    def _only(self, messages: _Spans, tag: int) -> _Spans:
        """The contents of the one field of each message. An empty message stays as it is."""
        is_filled = messages.starts < messages.ends
        filled = messages if is_filled.all() else messages.at(is_filled)
        contents = self._field(filled, tag)
        _forbid(contents.ends != filled.ends)
        if filled is messages:
            return contents
        starts = messages.starts.copy()
        starts[is_filled] = contents.starts
        return _Spans(starts, messages.ends)

    def _repeated(self, messages: _Spans) -> tuple[np.ndarray, _Spans]:
        """How many fields each message has, and their contents, message after message."""
        owners = np.flatnonzero(messages.starts < messages.ends)
        (fields, ends), steps, total = messages.at(owners), [], 0
        counts = np.zeros(len(messages.starts), np.int64)
        while len(owners):
            steps.append((owners, fields))
            fields, total = self._contents(fields).ends, total + len(owners)
            _require(len(steps) < _SPARE_STEPS + total / _LEAST_FIELDS_PER_STEP)
            if np.count_nonzero(goes_on := fields < ends) < len(owners):
                counts[owners] = len(steps)
                owners, fields, ends = owners[goes_on], fields[goes_on], ends[goes_on]
        # In the order of the bytes, the passes that follow find their data in the cache.
        firsts, ordered = counts.cumsum() - counts, np.empty(total, np.int64)
        for step, (owners, fields) in enumerate(steps):
            ordered[step:][firsts[owners]] = fields
        return counts, self._field(_Spans(ordered, messages.ends.repeat(counts)), _FIRST_FIELD)


def _require(condition: bool | np.bool_) -> None:
    if not condition:
        raise _Irregular


def _forbid(faults: np.ndarray) -> None:
    _require(not np.count_nonzero(faults))
