"""Joins strings: across arrays, along axes, by segment, and into n-grams."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxops._src.base import host, static
from jaxops._src.base.checks import require_in_range
from jaxops._src.base.convert import TensorLike
from jaxops._src.base.declaration import op
from jaxops._src.ragged import partitions
from jaxops._src.strings.elements import array_list, collected, integer_array, text_vector


class NGrams(NamedTuple):
    """The n-grams of all rows, and the offsets among them at which each row starts and ends."""

    ngrams: np.ndarray
    ngrams_splits: np.ndarray


@op("StringJoin", kind="host")
def join(inputs: Sequence[Any], *, separator: str | bytes = "") -> np.ndarray:
    """Joins a list of string arrays element by element. Those that are no scalars have one shape.

    >>> ops.strings.join(["id", ["7", "8"]], separator=":")
    array([b'id:7', b'id:8'], dtype=object)
    """
    parts = [host.text(part, "each input") for part in array_list(inputs, "inputs")]
    between, shapes = host.string(separator, "separator"), [part.shape for part in parts]
    if not parts:
        return np.array(b"", object)
    if len(set(shapes) - {()}) > 1:
        raise ValueError(f"expected inputs of one shape or scalars, got {shapes}")
    shape = max(shapes, key=len)
    columns = (np.broadcast_to(part, shape).ravel().tolist() for part in parts)
    return collected(map(between.join, zip(*columns, strict=True)), shape)


@op("ReduceJoin", kind="host")
def reduce_join(
    inputs: Any,
    reduction_indices: int | TensorLike | None = None,
    *,
    keep_dims: bool = False,
    separator: str | bytes = "",
) -> np.ndarray:
    """Joins strings along one axis after another, or with `None` all of them in row-major order.

    >>> ops.strings.reduce_join([["a", "b"], ["c", "d"]], 0, separator="-")
    array([b'a-c', b'b-d'], dtype=object)
    """
    texts, between = host.text(inputs, "inputs"), host.string(separator, "separator")
    host.require_untraced(reduction_indices, "reduction_indices")
    every_axis = range(texts.ndim)
    given = every_axis[::-1] if reduction_indices is None else reduction_indices
    axes = [
        static.axis(axis, "axis", texts.ndim)
        for axis in static.integers(given, "reduction_indices")
    ]
    if len(set(axes)) < len(axes):
        raise ValueError(f"reduction_indices must not name an axis twice, got {given}")
    kept = [axis for axis in every_axis if axis not in axes]
    shape = tuple(texts.shape[axis] for axis in kept)
    length = math.prod(texts.shape[axis] for axis in axes)
    rows = texts.transpose(kept + axes[::-1]).reshape(math.prod(shape), length)
    joined = collected(map(between.join, rows.tolist()), shape)
    return np.expand_dims(joined, tuple(axes)) if static.flag(keep_dims, "keep_dims") else joined


@op("UnsortedSegmentJoin", kind="host")
def unsorted_segment_join(
    inputs: Any, segment_ids: TensorLike, num_segments: int, *, separator: str | bytes = ""
) -> np.ndarray:
    """Joins the strings that share a segment id, in their order.

    The shape of `segment_ids` begins that of `inputs`, and `num_segments` takes its place in the
    result. As in TensorFlow, the empty strings that begin a segment get no separator.

    >>> ops.unsorted_segment_join(["a", "b", "c"], [1, 0, 1], 3, separator=" ")
    array([b'b', b'a c', b''], dtype=object)
    """
    texts, ids = host.text(inputs, "inputs"), integer_array(segment_ids, "segment_ids")
    between = host.string(separator, "separator")
    host.require_untraced(num_segments, "num_segments")
    count = static.integer(num_segments, "num_segments", 0)
    if not ids.ndim or texts.shape[: ids.ndim] != ids.shape:
        raise ValueError(
            f"segment_ids must have rank 1 or more and a shape that begins {texts.shape}, "
            f"got {ids.shape}"
        )
    require_in_range("segment id", ids, count)
    shape = (count, *texts.shape[ids.ndim :])
    width = math.prod(shape[1:])
    places = ids.astype(np.int64).reshape(-1, 1) * width + np.arange(width)
    segments: list[list[bytes]] = [[] for _ in range(count * width)]
    for place, text in zip(places.ravel().tolist(), texts.flat, strict=True):
        segments[place].append(text)
    trimmed = (itertools.dropwhile(operator.not_, segment) for segment in segments)
    return collected(map(between.join, trimmed), shape)


@op("StringNGrams", kind="host")
def string_ngrams(
    data: Any,
    data_splits: TensorLike,
    ngram_widths: int | Sequence[int],
    *,
    separator: str | bytes = " ",
    left_pad: str | bytes = "",
    right_pad: str | bytes = "",
    pad_width: int = 0,
    preserve_short_sequences: bool = False,
) -> NGrams:
    """The n-grams of rows of tokens. Each row gives those of the first width, then of the next.

    Args:
        data: The tokens of all rows, as a vector. With no token at all there is no n-gram.
        data_splits: Row `i` is `data[data_splits[i] : data_splits[i + 1]]`.
        ngram_widths: The numbers of tokens in an n-gram.
        separator: What stands between them.
        left_pad: The token that pads a row's start.
        right_pad: The token that pads its end.
        pad_width: How many of those each side gets, but fewer than an n-gram's width; with -1,
            just one fewer.
        preserve_short_sequences: Makes one n-gram of a row that has tokens, but too few for any.

    >>> ops.string_ngrams(["a", "b", "c", "d"], [0, 3, 4], [2])
    NGrams(ngrams=array([b'a b', b'b c'], dtype=object), ngrams_splits=array([0, 2, 2]))
    """
    tokens = text_vector(data, "data").tolist()
    splits = partitions.host_splits(data_splits, "data_splits", len(tokens))
    widths = static.integers(ngram_widths, "ngram_widths", 1)
    between = host.string(separator, "separator")
    left, right = [host.string(left_pad, "left_pad")], [host.string(right_pad, "right_pad")]
    pad_width = static.integer(pad_width, "pad_width")
    preserves = static.flag(preserve_short_sequences, "preserve_short_sequences")
    if preserves and pad_width < 0 and not widths:
        raise ValueError("a negative pad_width needs ngram_widths to take the padding from")

    def ngrams_of(row: list[bytes]) -> list[bytes]:
        found = []
        for width in widths:
            padding = width - 1 if pad_width < 0 else min(pad_width, width - 1)
            padded = left * padding + row + right * padding
            found += [between.join(padded[i : i + width]) for i in range(len(padded) - width + 1)]
        if preserves and row and not found:
            return [between.join(left * pad_width + row + right * pad_width)]
        return found

    bounds = itertools.pairwise(splits.tolist())
    rows = [ngrams_of(tokens[start:end]) if tokens else [] for start, end in bounds]
    offsets = partitions.from_lengths(list(map(len, rows)), splits.dtype)
    return NGrams(collected(itertools.chain.from_iterable(rows), (int(offsets[-1]),)), offsets)
