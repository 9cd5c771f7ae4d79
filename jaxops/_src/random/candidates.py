"""Samples of classes, with how often each is expected, for losses such as a sampled softmax.

A new sampler needs only a `Distribution`, which it passes to `sample_candidates`.
"""

from __future__ import annotations

import dataclasses
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._src.base import convert, dtypes, indexing, static
from jaxops._src.base.checks import require_in_range
from jaxops._src.base.convert import Tensor, TensorLike
from jaxops._src.base.declaration import kernel, op, outputs
from jaxops._src.base.varying import varying_like
from jaxops._src.random import arguments
from jaxops._src.random.rejection import first_accepted

_LEAST_DRAWS_PER_ROUND = 64


@outputs
class Candidates(NamedTuple):
    """Sampled classes, and how often each true and each sampled class is expected among them."""

    sampled_candidates: jax.Array
    true_expected_count: jax.Array
    sampled_expected_count: jax.Array


class Distribution(Protocol):
    """A pytree that gives the classes from 0 to `range_max` their chances."""

    @property
    def range_max(self) -> int: ...

    def draw(self, key: jax.Array, count: int) -> jax.Array:
        """`count` independent classes, in the index type."""

    def probability(self, classes: jax.Array) -> jax.Array: ...


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class _Uniform:
    range_max: int

    def draw(self, key: jax.Array, count: int) -> jax.Array:
        return jax.random.randint(key, (count,), 0, self.range_max)

    def probability(self, classes: jax.Array) -> jax.Array:
        return jnp.full(classes.shape, 1 / self.range_max, float)


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class _LogUniform:
    range_max: int

    def draw(self, key: jax.Array, count: int) -> jax.Array:
        """Picks an octave and a rank in it. In `float32`, `exp` would never hit some classes."""

        def propose(key: jax.Array) -> tuple[jax.Array, jax.Array]:
            octave_bits, rank_bits, chance = jax.random.bits(key, (3, count))
            first = 1 << octave_bits % self.range_max.bit_length()
            rank = (first | rank_bits & (first - 1)).astype(int)
            weight = jnp.log1p(1 / rank.astype(float)) * first.astype(float)
            is_kept = chance.astype(float) < weight * float(jnp.iinfo(chance.dtype).max)
            return rank - 1, (rank <= self.range_max) & is_kept

        return first_accepted(key, propose)

    def probability(self, classes: jax.Array) -> jax.Array:
        return jnp.log1p(1 / (classes.astype(float) + 1)) / float(np.log1p(self.range_max))


@op("UniformCandidateSampler")
def uniform_candidate_sampler(
    key: jax.Array,
    true_classes: TensorLike,
    num_true: int,
    num_sampled: int,
    unique: bool,
    range_max: int,
) -> Candidates:
    """Samples `num_sampled` classes from 0 up to `range_max`, all equally likely.

    `true_classes` has shape `(batch, num_true)`, and does not affect the sample. A class of chance
    `p` has the expected count `p * num_sampled`. With `unique`, repeats are drawn again; if that
    takes more draws, `n` in all, the count is `1 - (1 - p)**n`, as in TensorFlow.

    >>> ops.random.uniform_candidate_sampler(jax.random.key(0), [[7]], 1, 5, False, 10)[1]
    Array([[0.5]], dtype=float32)
    """
    key, distribution = arguments.single_key(key), _Uniform(class_count(range_max))
    return sample_candidates(key, distribution, true_classes, num_true, num_sampled, unique)


@op("LogUniformCandidateSampler")
def log_uniform_candidate_sampler(
    key: jax.Array,
    true_classes: TensorLike,
    num_true: int,
    num_sampled: int,
    unique: bool,
    range_max: int,
) -> Candidates:
    """Samples classes by Zipf's law, which suits a vocabulary in order of falling frequency.

    Class `k` has the chance `log((k + 2) / (k + 1)) / log(range_max + 1)`. The rest is as in
    `uniform_candidate_sampler`.
    """
    key, distribution = arguments.single_key(key), _LogUniform(class_count(range_max))
    return sample_candidates(key, distribution, true_classes, num_true, num_sampled, unique)


@op("AllCandidateSampler")
def all_candidate_sampler(
    key: jax.Array, true_classes: TensorLike, num_true: int, num_sampled: int, unique: bool
) -> Candidates:
    """Every class from 0 up to `num_sampled`, in order, each with an expected count of 1.

    It stands in for another sampler, to make a sampled loss exact. The result is the same for any
    `key`, and has no repeats whether or not `unique` asks for that.

    >>> ops.random.all_candidate_sampler(jax.random.key(0), [[2]], 1, 4, True)[0].tolist()
    [0, 1, 2, 3]
    """
    arguments.single_key(key)
    static.flag(unique, "unique")
    count = static.integer(num_sampled, "num_sampled", 1)
    return _all_classes(_true_classes(true_classes, num_true, count), count=count)


def class_count(range_max: Any) -> int:
    return static.integer(range_max, "range_max", 1, np.iinfo(dtypes.index_dtype()).max)


def sample_candidates(
    key: jax.Array,
    distribution: Distribution,
    true_classes: Any,
    num_true: Any,
    num_sampled: Any,
    unique: Any,
) -> Candidates:
    """With `unique`, at least `num_sampled` classes must have a chance, or the draws never end."""
    count, unique = static.integer(num_sampled, "num_sampled", 1), static.flag(unique, "unique")
    if unique and count > distribution.range_max:
        raise ValueError(f"cannot sample {count} unique classes out of {distribution.range_max}")
    true_classes = _true_classes(true_classes, num_true, distribution.range_max)
    return _candidates(key, distribution, true_classes, count=count, unique=unique)


def _true_classes(value: Any, num_true: Any, range_max: int) -> Tensor:
    classes = convert.tensor(value, "true_classes", dtypes.INTEGER, rank=2)
    if classes.shape[1] != static.integer(num_true, "num_true", 1):
        raise ValueError(f"true_classes must have {num_true} columns, got shape {classes.shape}")
    require_in_range("true class", classes, range_max)
    return classes


@kernel
def _all_classes(true_classes: jax.Array, *, count: int) -> Candidates:
    is_known = indexing.in_range(true_classes.astype(int), count)
    true_counts = jnp.where(is_known, jnp.float32(1), jnp.nan)
    return Candidates(jnp.arange(count), true_counts, jnp.ones(count, jnp.float32))


@kernel
def _candidates(
    key: jax.Array, distribution: Distribution, true_classes: jax.Array, *, count: int, unique: bool
) -> Candidates:
    if unique:
        sampled, tries = _distinct(key, distribution, count)
    else:
        sampled, tries = distribution.draw(key, count), jnp.asarray(count, float)

    def expected_count(classes: jax.Array) -> jax.Array:
        p = distribution.probability(classes).astype(float)
        counts = jnp.where(tries == count, p * count, -jnp.expm1(tries * jnp.log1p(-p)))
        is_known = indexing.in_range(classes, distribution.range_max)
        return jnp.where(is_known, counts, jnp.nan).astype(jnp.float32)

    return Candidates(sampled, expected_count(true_classes.astype(int)), expected_count(sampled))


def _distinct(
    key: jax.Array, distribution: Distribution, count: int
) -> tuple[jax.Array, jax.Array]:
    """The first `count` different classes in an endless run of draws, and the draws they took."""

    def draw_more(state: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
        round_number, chosen, tries = state
        round_key = jax.random.fold_in(key, round_number)
        drawn = distribution.draw(round_key, max(2 * count, _LEAST_DRAWS_PER_ROUND))
        is_new = _is_first_of_its_value(jnp.concatenate([chosen, drawn]))[count:]
        found_before = (chosen >= 0).sum() + jnp.cumsum(is_new, dtype=int) - is_new.astype(int)
        chosen = indexing.set_at(chosen, jnp.where(is_new, found_before, -1), drawn)
        return round_number + 1, chosen, tries + (found_before < count).sum().astype(float)

    like = (key, *jax.tree.leaves(distribution))
    start = (varying_like(part, *like) for part in (jnp.full(count, -1, int), jnp.zeros((), float)))
    _, chosen, tries = lax.while_loop(lambda s: s[1][-1] < 0, draw_more, (jnp.uint32(0), *start))
    return chosen, tries


def _is_first_of_its_value(values: jax.Array) -> jax.Array:
    ordered, order = lax.sort_key_val(values, jnp.arange(len(values)), is_stable=True)
    starts_run = jnp.append(True, ordered[1:] != ordered[:-1])
    return indexing.set_at(jnp.zeros_like(starts_run), order, starts_run)
