"""Finds the features of a whole batch of `Example`s at once, with NumPy.

A Python object for each feature costs more than TensorFlow's whole parse. So this follows the tags
and lengths of all the records in step, and makes none. It knows only the layout that protobuf
libraries write. For any other, and for any fault that it meets, it gives up, and `protobuf`
decides. Like TensorFlow, it does not look into the features that are not wanted.
"""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxops._src.base import dtypes
from jaxops._src.io.example_format import INT64, LISTS, MISSING, Column, message_types

_FIRST_FIELD, _SECOND_FIELD = 0x0A, 0x12
_LIST_TAGS = {dtype: number << 3 | 2 for number, dtype in enumerate(LISTS, 1)}
_LOW_BYTES = np.array([256**count - 1 for count in range(9)], np.uint64)
_HASH_FACTOR = np.uint64(0x9E3779B97F4A7C15)

# Where `protobuf` is the faster way, as measured.
_LEAST_RECORDS = 16
_MOST_BYTES_PER_RECORD = 2**18
_LEAST_FIELDS_PER_STEP, _SPARE_STEPS = 8, 64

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
    keys = list(dict.fromkeys(key for key, _ in wanted))
    batch, ends = _Batch(records), sizes.cumsum()
    columns: dict[tuple[str, np.dtype], Column] = {}
    try:
        features = batch.features(_Spans(ends - sizes, ends), [key.encode() for key in keys])
        for dtype in {dtype for _, dtype in wanted}:
            chosen = [pair for pair in wanted if pair[1] == dtype]
            spans = features.at(np.array([keys.index(key) for key, _ in chosen]))
            columns.update(zip(chosen, batch.columns(spans, dtype), strict=True))
    except _Irregular:
        return None
    return [columns[pair] for pair in wanted]


class _Batch:
    def __init__(self, records: Sequence[bytes]) -> None:
        # The zeros let a word begin at any byte, and end a length that runs past the last record.
        self._data = b"".join([*records, bytes(8)])
        self._bytes = np.frombuffer(self._data, np.uint8)

    def features(self, records: _Spans, keys: list[bytes]) -> _Spans:
        """The `Feature` messages, of shape `(keys, records)`. A missing one is empty."""
        rows, entries = self._repeated(self._only(records, _FIRST_FIELD))
        names = self._field(entries, _FIRST_FIELD)
        rest = _Spans(names.ends, entries.ends)
        values = self._only(rest, _SECOND_FIELD)
        numbers = _key_numbers(self._data, names, keys)
        starts, ends = np.zeros((2, len(keys) + 1, len(records.starts)), np.int64)
        # Of the entries with one key the last counts, as it does in these assignments.
        places = numbers * len(records.starts) + rows
        starts.put(places, values.starts)
        ends.put(places, values.ends)
        return _Spans(starts[:-1], ends[:-1])

    def columns(self, features: _Spans, dtype: np.dtype) -> list[Column]:
        flat = _Spans(features.starts.ravel(), features.ends.ravel())
        read = {dtypes.STRING: self._strings, dtypes.FLOAT32: self._floats, INT64: self._integers}
        values, counts = read[dtype](self._only(flat, _LIST_TAGS[dtype]))
        counts = counts.reshape(features.starts.shape)
        bounds = itertools.pairwise([0, *counts.sum(axis=1).cumsum().tolist()])
        counts[features.starts == features.ends] = MISSING
        return [Column(values[a:b], row) for (a, b), row in zip(bounds, counts, strict=True)]

    def _strings(self, lists: _Spans) -> Column:
        owners, items = self._repeated(lists)
        items = items.at(np.argsort(owners, kind="stable"))
        sizes, values = items.ends - items.starts, np.empty(len(owners), object)
        is_common = np.bincount(sizes[sizes <= _MOST_GATHERED_BYTES]) >= _LEAST_OF_ONE_SIZE
        is_left = np.ones(len(owners), bool)
        for size in filter(None, np.flatnonzero(is_common).tolist()):
            chosen = np.flatnonzero(sizes == size)
            values[chosen] = _windows(self._data, f"V{size}")[items.starts[chosen]]
            is_left[chosen] = False
        values[is_left] = np.fromiter(self._sliced(items.at(is_left)), object)
        return Column(values, np.bincount(owners, minlength=len(lists.starts)))

    def _floats(self, lists: _Spans) -> Column:
        packed = self._only(lists, _FIRST_FIELD)
        sizes = packed.ends - packed.starts
        _require(not (sizes & 3).any())
        return Column(self._joined(packed).view(np.float32), sizes >> 2)

    def _integers(self, lists: _Spans) -> Column:
        packed = self._only(lists, _FIRST_FIELD)
        digits, sizes = self._joined(packed), packed.ends - packed.starts
        is_last, ends = digits < 0x80, sizes.cumsum()
        lasts = np.flatnonzero(is_last)
        _require(is_last[ends[sizes > 0] - 1].all() and (np.diff(lasts, prepend=-1) <= 10).all())
        _require(len(digits) < 2**28)
        length = [len(digits) >> shift & 0x7F | (shift < 21) << 7 for shift in range(0, 28, 7)]
        message = b"".join([bytes([_FIRST_FIELD, *length]), digits.data])
        values = np.array(message_types().Int64List.FromString(message).value, np.int64)
        return Column(values, np.diff(np.searchsorted(lasts, ends), prepend=0))

    def _joined(self, spans: _Spans) -> np.ndarray:
        sizes = spans.ends - spans.starts
        if sizes.mean() > _MOST_GATHERED_BYTES:
            return np.frombuffer(bytearray().join(self._sliced(spans)), np.uint8)
        positions = (spans.ends - sizes.cumsum()).repeat(sizes)
        positions += np.arange(len(positions))
        return self._bytes.take(positions)

    def _sliced(self, spans: _Spans) -> list[bytes]:
        data, pairs = self._data, zip(spans.starts.tolist(), spans.ends.tolist(), strict=True)
        return [data[start:end] for start, end in pairs]

    def _field(self, messages: _Spans, tag: int) -> _Spans:
        """The contents of the field that each message begins with."""
        _require((self._bytes.take(messages.starts) == tag).all())
        digits = self._bytes[1:].take(messages.starts)
        starts, sizes = messages.starts + 2, digits.astype(np.int64)
        longer, shift = np.flatnonzero(digits >= 0x80), 7
        while len(longer):
            _require(shift < 28)
            more = self._bytes.take(starts[longer]).astype(np.int64)
            sizes[longer] += (more - 1) << shift  # The 1 was the mark that more would follow.
            starts[longer] += 1
            longer, shift = longer[more >= 0x80], shift + 7
        ends = starts + sizes
        _require((ends <= messages.ends).all())
        return _Spans(starts, ends)

    def _only(self, messages: _Spans, tag: int) -> _Spans:
        """The contents of the one field of each message. An empty message stays as it is."""
        is_filled = messages.starts < messages.ends
        filled = messages if is_filled.all() else messages.at(is_filled)
        contents = self._field(filled, tag)
        _require((contents.ends == filled.ends).all())
        if filled is messages:
            return contents
        starts = messages.starts.copy()
        starts[is_filled] = contents.starts
        return _Spans(starts, messages.ends)

    def _repeated(self, messages: _Spans) -> tuple[np.ndarray, _Spans]:
        """The owner and contents of each field: all the first ones, then the second, and so on."""
        owners, rest = np.arange(len(messages.starts)), messages
        steps, count = [(owners[:0], owners[:0], owners[:0])], 0
        while (goes_on := rest.starts < rest.ends).any():
            if not goes_on.all():
                owners, rest = owners[goes_on], rest.at(goes_on)
            contents = self._field(rest, _FIRST_FIELD)
            steps.append((owners, *contents))
            rest, count = _Spans(contents.ends, rest.ends), count + len(owners)
            _require(len(steps) < _SPARE_STEPS + count / _LEAST_FIELDS_PER_STEP)
        owners, starts, ends = map(np.concatenate, zip(*steps, strict=True))
        return owners, _Spans(starts, ends)


def _key_numbers(data: bytes, names: _Spans, keys: list[bytes]) -> np.ndarray:
    """The place of each name among `keys`, or their number if it is none of them."""
    sizes = np.array([len(key) for key in keys])
    known = _words(
        b"".join([*keys, bytes(8)]), _Spans(sizes.cumsum() - sizes, sizes.cumsum()), sizes.max()
    )
    found, hashes = _words(data, names, sizes.max()), _hashed(known)
    _require(len(set(hashes.tolist())) == len(keys))
    order = np.argsort(hashes)
    numbers = order.take(np.searchsorted(hashes[order], _hashed(found)), mode="clip")
    for ours, theirs in zip(known, found, strict=True):
        numbers[ours.take(numbers, mode="clip") != theirs] = len(keys)
    return numbers


def _words(data: bytes, spans: _Spans, width: int) -> list[np.ndarray]:
    """Each span's size, and then its first `width` bytes in words of eight."""
    words, sizes = _windows(data, "<u8"), spans.ends - spans.starts
    return [sizes.view(np.uint64)] + [
        words[np.minimum(spans.starts + offset, spans.ends)]
        & _LOW_BYTES.take(sizes - offset, mode="clip")
        for offset in range(0, width, 8)
    ]


def _windows(data: bytes, dtype: str) -> np.ndarray:
    """The element that begins at each byte."""
    return np.ndarray(len(data) - np.dtype(dtype).itemsize + 1, dtype, data, strides=(1,))


def _hashed(words: list[np.ndarray]) -> np.ndarray:
    hashes = np.zeros_like(words[0])
    for word in words:
        hashes += word
        hashes *= _HASH_FACTOR
        hashes ^= hashes >> np.uint64(32)
    return hashes


def _require(condition: bool | np.bool_) -> None:
    if not condition:
        raise _Irregular
