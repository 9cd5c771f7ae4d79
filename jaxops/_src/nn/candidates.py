"""Samples classes by how often they occur, and finds the true classes among a sample."""

from __future__ import annotations

import os
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._src.array.selection import known_values
from jaxops._src.base import convert, dtypes, host, indexing, raw, sizes, static, text_lines
from jaxops._src.base.checks import require
from jaxops._src.base.convert import Tensor, TensorLike
from jaxops._src.base.declaration import kernel, op, outputs
from jaxops._src.base.running import true_positions
from jaxops._src.base.sizes import Padded
from jaxops._src.base.tracing import as_jax, evaluated_if_concrete, on_host
from jaxops._src.base.wide import Wide
from jaxops._src.random import categories, philox
from jaxops._src.random.arguments import single_key
from jaxops._src.random.candidates import Candidates, class_count, sample_candidates

_HIT_WEIGHT = np.finfo(np.float32).min
_LEAST_SHARE = 2.0**-31
"""Beside the likeliest class, a rarer one than this takes too many draws to wait for."""


@outputs
class AccidentalHits(NamedTuple):
    """For each hit its example, its place in the sample, and what to add to its logit."""

    indices: jax.Array
    ids: jax.Array
    weights: jax.Array


class _Unigram(NamedTuple):
    chances: jax.Array
    sums: Wide

    @property
    def range_max(self) -> int:
        return len(self.chances)

    def draw(self, key: jax.Array, count: int) -> jax.Array:
        return categories.from_sums(philox.stream_of_key(key), self.sums, count)[0].astype(int)

    def probability(self, classes: jax.Array) -> jax.Array:
        return indexing.read(self.chances, classes)


@op("FixedUnigramCandidateSampler", unigrams=raw.keyword("unigrams", []))
def fixed_unigram_candidate_sampler(
    key: jax.Array,
    true_classes: TensorLike,
    num_true: int,
    num_sampled: int,
    unique: bool,
    range_max: int,
    *,
    vocab_file: str | os.PathLike[str] = "",
    distortion: TensorLike = 1,
    num_reserved_ids: int = 0,
    num_shards: int = 1,
    shard: int = 0,
    unigrams: TensorLike = (),
) -> Candidates:
    """Samples classes in proportion to their weights, each raised to the power `distortion`.

    The weights are `unigrams`, or else the last comma-separated field of each line of
    `vocab_file`, which is read at each eager call and once in a trace. `num_reserved_ids` classes
    of weight 0 come before them. Of all these, every `num_shards`th from `shard` on is kept, which
    must leave `range_max`. Traced weights that allow no sample give NaN for the expected counts.
    The rest is as in `uniform_candidate_sampler`.

    >>> key = jax.random.key(0)
    >>> ops.nn.fixed_unigram_candidate_sampler(key, [[1]], 1, 2, False, 2, unigrams=[1, 3])[1]
    Array([[1.5]], dtype=float32)
    """
    key, weights = single_key(key), on_host(_weights(unigrams, "unigrams"))
    if bool(vocab_file) == bool(weights.size):
        found = "both" if vocab_file else "neither"
        raise ValueError(f"expected either vocab_file or unigrams, got {found}")
    if vocab_file:
        weights = _weights(_read_weights(vocab_file), "the weights in vocab_file")
    reserved = static.integer(num_reserved_ids, "num_reserved_ids", 0)
    shards = static.integer(num_shards, "num_shards", 1)
    shard = static.integer(shard, "shard", 0, shards - 1)
    weights, zeros = weights[(shard - reserved) % shards :: shards], range(shard, reserved, shards)
    if (found_classes := len(zeros) + len(weights)) != class_count(range_max):
        raise ValueError(f"range_max must be the {found_classes} classes given, got {range_max}")
    power = convert.scalar(distortion, "distortion", dtypes.FLOAT)
    weights = evaluated_if_concrete(_distorted, weights, power, reserved=len(zeros))
    return _sample(key, weights, true_classes, num_true, num_sampled, unique)


@op("LearnedUnigramCandidateSampler", counts=raw.fixed(None))
def learned_unigram_candidate_sampler(
    key: jax.Array,
    true_classes: TensorLike,
    num_true: int,
    num_sampled: int,
    unique: bool,
    range_max: int,
    *,
    counts: TensorLike | None = None,
) -> Candidates:
    """Samples each class in proportion to 1 plus the number of times that it has been true.

    TensorFlow keeps those `counts` inside the op, and adds `true_classes` to them after each call.
    Here the caller keeps them. Without any, all classes are equally likely, as in TensorFlow's
    first call. The rest is as in `uniform_candidate_sampler`.

    >>> key, true_classes = jax.random.key(0), jnp.array([[0], [0]])
    >>> counts = jnp.zeros(2, int).at[true_classes].add(1)
    >>> ops.nn.learned_unigram_candidate_sampler(key, [[0]], 1, 1, False, 2, counts=counts)[1]
    Array([[0.75]], dtype=float32)
    """
    key, classes = single_key(key), class_count(range_max)
    seen = _weights(np.zeros(classes) if counts is None else counts, "counts")
    convert.require_shape(seen, "counts", [classes])
    return _sample(key, on_host(seen) + 1, true_classes, num_true, num_sampled, unique)


@op("ComputeAccidentalHits", inert=("seed", "seed2"))
def compute_accidental_hits(
    true_classes: TensorLike,
    sampled_candidates: TensorLike,
    num_true: int,
    *,
    size: int | None = None,
) -> AccidentalHits | Padded:
    """Finds the sampled classes that are true for an example, so that a loss can rule them out.

    `true_classes` has shape `(batch, num_true)`, and the hits come in its order. Their `weights`
    are the lowest `float32`. Of a class that was sampled twice, only the last place is found, as
    in TensorFlow. A `size` of `batch * num_true` always suffices.

    >>> ops.nn.compute_accidental_hits([[4], [7], [5]], [5, 4], 1)[:2]
    (Array([0, 2], dtype=int32), Array([1, 0], dtype=int32))
    """
    true, sampled = convert.matching(
        dtypes.INTEGER, true_classes=true_classes, sampled_candidates=sampled_candidates
    )
    convert.require_shape(true, "true_classes", [None, static.integer(num_true, "num_true", 0)])
    convert.require_shape(sampled, "sampled_candidates", [None])
    places = evaluated_if_concrete(_last_places, true, sampled)
    if (size := sizes.optional_size(size)) is not None:
        result = _padded_hits(places, size=size)
        sizes.require_room((on_host(places) >= 0).sum(), size)
        return result
    known = known_values(places)
    rows, columns = np.nonzero(known >= 0)
    hits = rows.astype(np.int32), known[rows, columns], np.full(len(rows), _HIT_WEIGHT)
    return AccidentalHits(*map(as_jax, hits))


def _weights(value: Any, name: str) -> Tensor:
    weights = convert.tensor(value, name, dtypes.REAL, rank=1, hint=float)
    weights = on_host(weights).astype(dtypes.on_device(float))
    message = f"{name} must be finite and not negative, got {{}}"
    require(lambda weight: (weight >= 0) & (weight < np.inf), message, weights)
    return weights


def _read_weights(path: str | os.PathLike[str]) -> list[float]:
    weights = []
    for number, line in enumerate(text_lines.read(host.path(path, "vocab_file")), 1):
        try:
            weights += [float(line.rpartition(b",")[2])] if line else []
        except ValueError:
            raise ValueError(
                f"{path}, line {number}: it must end in a weight, got {line!r}"
            ) from None
    return weights


def _sample(
    key: Any, weights: Tensor, true_classes: Any, num_true: Any, num_sampled: Any, unique: Any
) -> Candidates:
    count = static.integer(num_sampled, "num_sampled", 1)
    needed = min(count, len(weights)) if static.flag(unique, "unique") else 1
    distribution, drawable = evaluated_if_concrete(_unigram, weights, needed=needed)
    message = f"the sample needs {needed} or more classes with a chance, got {{}}"
    require(lambda drawable: drawable >= needed, message, drawable)
    return sample_candidates(key, distribution, true_classes, num_true, num_sampled, unique)


@kernel
def _distorted(weights: jax.Array, power: jax.Array, *, reserved: int) -> jax.Array:
    distorted = jnp.where(weights >= 0, weights ** power.astype(weights.dtype), jnp.nan)
    return jnp.pad(distorted, (reserved, 0))


@kernel
def _unigram(weights: jax.Array, *, needed: int) -> tuple[_Unigram, jax.Array]:
    """The distribution, and how many classes it can draw."""
    shares = weights / weights.max()
    drawable = jnp.where((shares >= 0).all(), (shares > _LEAST_SHARE).sum(), 0)
    # A search for more different classes than there are would never end.
    is_possible = drawable >= needed
    sums = categories.running_sums(jnp.where(is_possible, lax.stop_gradient(shares), 1)[None])
    return _Unigram(sizes.spoiled_if(~is_possible, shares / shares.sum()), sums), drawable


@kernel
def _last_places(true: jax.Array, sampled: jax.Array) -> jax.Array:
    """The last place of each true class in the sample, or -1."""
    if sampled.size == 0:
        return jnp.full(true.shape, -1, int)
    ordered, order = lax.sort_key_val(sampled, jnp.arange(sampled.size), is_stable=True)
    last = jnp.maximum(jnp.searchsorted(ordered, true, side="right") - 1, 0)
    return jnp.where(ordered[last] == true, order[last], -1)


@kernel
def _padded_hits(places: jax.Array, *, size: int) -> Padded:
    is_hit = places.ravel() >= 0
    positions, count = true_positions(is_hit, size), is_hit.sum(dtype=int)
    rows = (positions // max(places.shape[1], 1)).astype(jnp.int32)
    weights = sizes.spoiled_if(count > size, jnp.where(positions >= 0, _HIT_WEIGHT, 0))
    return Padded(
        AccidentalHits(rows, indexing.read(places.ravel(), positions, -1), weights), count
    )
