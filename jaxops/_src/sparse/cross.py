"""Feature crosses: every combination of one feature from each input, row by row."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxops._src.base import dtypes, host, programs, raw, sizes, static, strings, wide
from jaxops._src.base.declaration import kernel, op
from jaxops._src.base.extras import import_extra
from jaxops._src.base.indexing import add_at, read
from jaxops._src.base.tracing import array_module, evaluated_if_concrete, is_traced, on_host
from jaxops._src.base.wide import Wide
from jaxops._src.sparse import triples
from jaxops._src.sparse.groups import Groups
from jaxops._src.sparse.layout import from_columns, longest_row, padded_where
from jaxops._src.sparse.tensor import SparseTensor, as_ids, operand, sized

DEFAULT_HASH_KEY = 0xDECAFCAFFE
_MULTIPLIER = 0xC6A4A7935BD1E995
_LARGEST_INT64 = 2**63 - 1


class Feature(NamedTuple):
    """An input's values in row order, and their rows. Padding's row is the batch size."""

    rows: Any
    values: Any
    shape: tuple[int, ...]


class Hashing(NamedTuple):
    """The hash's starting value, or `None` to start from the first feature, and its modulus."""

    hash_key: int | None
    num_buckets: int


class _Plan(NamedTuple):
    """For each entry of the first input: the combinations that it begins, and for each input,
    where the features of its row start and how many they are."""

    combinations: jax.Array
    starts: list[jax.Array]
    counts: list[jax.Array]
    total: jax.Array


def is_hashed(hashed_output: Any, out_type: Any) -> bool:
    expected = np.int64 if static.flag(hashed_output, "hashed_output") else object
    if np.dtype(out_type) != expected:
        raise TypeError(f"hashed_output={hashed_output} needs out_type={np.dtype(expected)}")
    return bool(hashed_output)


def _keeping_64_bits(indices: Any, values: Any, shapes: Any) -> list[SparseTensor]:
    return triples.each_ordered(indices, _uncut(values), shapes)


def host_inputs(indices: Any, values: Any, shapes: Any) -> list[SparseTensor]:
    host.require_untraced((indices, values, shapes), "an input")
    return _keeping_64_bits(indices, values, shapes)


def _uncut(features: Any) -> list[Any]:
    """The integers of TensorFlow's op are `int64`."""
    return [x if strings.holds_text(x) else wide.uncut(x, "each feature") for x in features]


def _raw_outputs(a: SparseTensor) -> tuple[Any, ...]:
    indices, values, shape = triples.trimmed_parts(a)
    if isinstance(values, Wide) and dtypes.index_dtype() == np.int64:
        return indices, wide.narrowed(values), shape
    is_concrete_wide = isinstance(values, Wide) and not is_traced(values.low)
    return indices, values.to_numpy() if is_concrete_wide else values, shape


OUTPUTS = raw.Returns(triples.names("output"), _raw_outputs)


@op(
    "SparseCross",
    inputs=raw.keywords("indices", "values", "shapes", build=_keeping_64_bits),
    dense_inputs=raw.keyword("dense_inputs", (), build=_uncut),
    hashed_output=raw.keywords("hashed_output", "out_type", build=is_hashed),
    inert=("internal_type",),
    returns=OUTPUTS,
)
def sparse_cross(
    inputs: Sequence[Any],
    dense_inputs: Sequence[Any] = (),
    *,
    hashed_output: bool = False,
    num_buckets: int = 0,
    hash_key: int = DEFAULT_HASH_KEY,
    size: int | None = None,
) -> SparseTensor:
    """Crosses features row by row, into strings or into TensorFlow's hash buckets.

    Row `r` of the result has one entry for each way to pick a feature from row `r` of every input.
    Sparse inputs come before dense ones, and the last input varies fastest. Strings and hashes have
    no gradient.

    Args:
        inputs: Sparse or dense matrices with one number of rows. They hold integers, `ops.wide`
            ids or strings. Strings, and all inputs that are not hashed, must be concrete.
        dense_inputs: More of them.
        hashed_output: Gives hashes in place of the features joined by `_X_`.
        num_buckets: The hashes are taken modulo this. With 0, or more than the index type holds,
            the values are an `ops.wide`.
        hash_key: The hash's starting value.
        size: The result's capacity. Several traced sparse inputs need it.

    Returns:
        A sparse matrix of strings or of hashes, with the inputs' number of rows. It is as wide as
        its longest row. Under a trace or with `size=`, its width is the product of the inputs'
        widths.

    >>> colours = SparseTensor([[0, 0], [0, 1]], ["red", "blue"], (2, 2))
    >>> ops.sparse.sparse_cross([colours, [[7], [8]]]).values
    array([b'red_X_7', b'blue_X_7'], dtype=object)
    >>> ops.sparse.sparse_cross([colours, [[7], [8]]], hashed_output=True, num_buckets=100).values
    Array([60,  1], dtype=int32)
    """
    sparse, dense = by_kind(inputs, dense_inputs)
    method, size = method_of(hashed_output, num_buckets, hash_key), sizes.optional_size(size)
    return crossed([*map(of_sparse, sparse), *map(of_dense, dense)], method, size, sparse)


def by_kind(inputs: Any, dense_inputs: Any) -> tuple[list[SparseTensor], list[Any]]:
    """The sparse inputs, and the dense ones."""
    if not all(isinstance(given, list | tuple) for given in (inputs, dense_inputs)):
        raise TypeError("inputs and dense_inputs must be lists of matrices")
    everything = [*inputs, *dense_inputs]
    sparse = [a for a in everything if isinstance(a, SparseTensor)]
    return sparse, [x for x in everything if not isinstance(x, SparseTensor)]


def method_of(hashed_output: Any, num_buckets: Any, hash_key: Any) -> Hashing | bytes:
    key = static.integer(hash_key, "hash_key", -(2**63), 2**64 - 1)
    hashing = Hashing(key, bucket_count(num_buckets))
    if static.flag(hashed_output, "hashed_output"):
        return hashing
    if hashing.num_buckets:
        raise ValueError("num_buckets needs hashed_output=True")
    return b"_X_"


def bucket_count(num_buckets: Any) -> int:
    return static.integer(num_buckets, "num_buckets", 0, _LARGEST_INT64)


def crossed(
    features: list[Feature],
    method: Hashing | bytes,
    size: int | None = None,
    sparse: Sequence[SparseTensor] = (),
) -> SparseTensor:
    """The cross, hashed or joined by a separator. Under a trace it needs the `sparse` inputs."""
    if not features or len({feature.shape[0] for feature in features}) > 1:
        shapes = [feature.shape for feature in features]
        raise ValueError(f"expected one or more inputs with one number of rows, got {shapes}")
    if isinstance(method, bytes) and is_traced(
        *jax.tree.leaves([feature[:2] for feature in features])
    ):
        raise TypeError("strings are made on the host; traced inputs need hashed_output=True")

    batch = features[0].shape[0]
    rows, bound = _padded_rows(features)
    plan = evaluated_if_concrete(_plan, rows, batch=bound)
    if size is None and len(sparse) < 2 and is_traced(plan.total):
        room = len(rows[0]) * math.prod(feature.shape[1] for feature in features[1:])
    else:
        room = sizes.known_count(plan.total) if size is None else size
    largest_index = np.iinfo(dtypes.index_dtype()).max
    if room >= largest_index:
        raise ValueError(f"the result has too many entries for {dtypes.index_dtype()} indices")
    sizes.require_room(plan.total, room)
    shape = (batch, min(math.prod(feature.shape[1] for feature in features), largest_index))
    length = programs.rounded(room, [feature[:2] for feature in features])
    indices, picks = evaluated_if_concrete(_combinations, plan, rows[0], size=length)
    indices = on_host(indices)[:room]
    if size is None and not is_traced(indices):
        shape = (batch, longest_row(indices))
    indices = padded_where(on_host(picks[0])[:room] < 0, indices, shape)
    if isinstance(method, Hashing):
        ids = [_fingerprints(feature.values) for feature in features]
        ids = [programs.padded(part, len(own)) for part, own in zip(ids, rows, strict=True)]
        values = _hashes(ids, picks, hash_key=method.hash_key, num_buckets=method.num_buckets)
    else:
        values = _joined([feature.values for feature in features], np.asarray(picks), method)
    return sized(indices, values, plan.total, shape, room, *sparse)


def of_sparse(a: SparseTensor) -> Feature:
    a = as_ids(operand(a, "each sparse input", None))
    return Feature(on_host(a.indices)[:, :1].ravel(), ids_or_text(a.values), _matrix_shape(a))


def of_dense(x: Any) -> Feature:
    values = ids_or_text(x)
    batch, width = _matrix_shape(values)
    xp = array_module(*jax.tree.leaves(values))
    rows = xp.arange(batch * width, dtype=dtypes.index_dtype()) // max(width, 1)
    flat = jax.tree.map(lambda part: on_host(part).ravel(), values)
    return Feature(rows, flat, (batch, width))


def _padded_rows(features: list[Feature]) -> tuple[list[Any], int]:
    """Each input's rows at a rounded length, and the rounded batch size, which padding has."""
    batch, arrays = features[0].shape[0], [feature[:2] for feature in features]
    bound = programs.rounded(batch, arrays)
    rows = [x.rows if bound == batch else np.where(x.rows < batch, x.rows, bound) for x in features]
    return [programs.rounded_up(own, arrays, fill=bound) for own in rows], bound


def _matrix_shape(x: Any) -> tuple[int, ...]:
    if x.ndim != 2:
        raise ValueError(f"each input must have rank 2, got shape {x.shape}")
    return x.shape


def ids_or_text(values: Any) -> Any:
    if strings.holds_text(values):
        return strings.as_text(values, "a feature with strings")
    return wide.wide(values)


@kernel
def _plan(rows: list[jax.Array], *, batch: int) -> _Plan:
    starts, counts = zip(*(_row_ranges(own, rows[0], batch) for own in rows), strict=True)
    factors = [(rows[0] < batch).astype(int), *counts[1:]]
    combinations = functools.reduce(jnp.multiply, factors)
    # The same sum in floats tells whether the integers have wrapped around.
    rough = functools.reduce(jnp.multiply, (factor.astype(float) for factor in factors)).sum()
    largest = np.iinfo(combinations.dtype).max
    total = jnp.where(rough < 0.99 * largest, combinations.sum(), largest)
    return _Plan(combinations, list(starts), list(counts), total)


def _row_ranges(rows: jax.Array, wanted: jax.Array, batch: int) -> tuple[jax.Array, jax.Array]:
    """Where each `wanted` row starts among the ascending `rows`, and its length."""
    if batch > len(rows) + len(wanted):
        first, end = (
            jnp.searchsorted(rows, wanted, side).astype(int) for side in ("left", "right")
        )
        return first, end - first
    counts = Groups(rows, batch).sum(jnp.ones(len(rows), int))
    return read(jnp.cumsum(counts) - counts, wanted), read(counts, wanted)


@kernel
def _combinations(plan: _Plan, rows: jax.Array, *, size: int) -> tuple[jax.Array, list[jax.Array]]:
    """The result's indices, and for each input the entry that each combination picks, or -1."""
    ends, numbers = jnp.cumsum(plan.combinations), jnp.arange(size)
    offsets, is_real = ends - plan.combinations, numbers < plan.total
    firsts = jnp.cumsum(add_at(jnp.zeros(size, int), ends, 1))
    columns = numbers - read(read(offsets, plan.starts[0]), firsts)
    rest, picks = numbers - read(offsets, firsts), []
    for starts, counts in zip(plan.starts[:0:-1], plan.counts[:0:-1], strict=True):
        rest, choice = jnp.divmod(rest, jnp.maximum(read(counts, firsts), 1))
        picks.append(read(starts, firsts) + choice)
    indices = from_columns(read(rows, firsts), columns)
    return indices, [jnp.where(is_real, pick, -1) for pick in (firsts, *picks[::-1])]


def _fingerprints(values: Any) -> Wide:
    if isinstance(values, Wide):
        return values
    fingerprint = import_extra("farmhash", "strings").Fingerprint64
    return wide.wide(np.fromiter(map(fingerprint, values), np.uint64, len(values)))


@kernel
def _hashes(
    ids: list[Wide], picks: list[jax.Array], *, hash_key: int | None, num_buckets: int
) -> Any:
    def scrambled(x: Wide) -> Wide:
        return x ^ (x >> 47)

    def at(x: Wide, pick: jax.Array) -> Wide:
        return jax.tree.map(functools.partial(read, index=pick), x)

    pairs, multiplier = list(zip(ids, picks, strict=True)), wide.constant(_MULTIPLIER)
    state = at(*pairs.pop(0)) if hash_key is None else wide.constant(hash_key)
    for feature, pick in pairs:
        picked = at(scrambled(feature * multiplier) * multiplier, pick)
        state = scrambled(scrambled((state ^ multiplier ^ picked) * multiplier) * multiplier)
    _, bucket = divmod(state, num_buckets or _LARGEST_INT64)
    bucket = wide.select(picks[0] >= 0, bucket, wide.constant(0))
    fits = 0 < num_buckets <= np.iinfo(dtypes.index_dtype()).max + 1
    return wide.narrowed(bucket) if fits else bucket


def _joined(features: list[Any], picks: np.ndarray, separator: bytes) -> np.ndarray:
    joined, is_real = np.full(picks.shape[1], b"", object), picks[0] >= 0
    texts = (
        values.to_numpy().astype(bytes).astype(object) if isinstance(values, Wide) else values
        for values in features
    )
    parts = (text[pick[is_real]] for text, pick in zip(texts, picks, strict=True))
    joined[is_real] = list(map(separator.join, zip(*parts, strict=True)))
    return joined
