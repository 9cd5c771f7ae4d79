"""The Poisson and binomial distributions. The first is the limit of the second as `p` goes to 0.

Both invert their distribution function. The usual rejection methods subtract large logarithms, and
in `float32` that distorts them once the rate or the number of trials is large.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy import special
from jax.typing import DTypeLike

from jaxops._src.base import convert, dtypes, raw, static
from jaxops._src.base.checks import require
from jaxops._src.base.convert import Tensor, TensorLike
from jaxops._src.base.declaration import kernel, op, version
from jaxops._src.random import arguments, draws
from jaxops._src.random.keyed import RAW_GENERATOR
from jaxops._src.random.philox import stream_of_key

_COUNT = dtypes.kind("int32, int64 or a floating-point type", dtypes.INDEX, dtypes.FLOAT)

_LARGE_VARIANCE = 400
"""From here on the expansion errs by less than 1e-6 in the distribution function."""

_DEVIATIONS = 7


_TYPE_OF_RATE = raw.keyword(
    "rate", build=lambda rate: convert.tensor(rate, "rate", dtypes.FLOAT).dtype
)


@version("RandomPoisson", dtype=_TYPE_OF_RATE)
@op("RandomPoissonV2")
def random_poisson(
    key: jax.Array, shape: TensorLike, rate: TensorLike, *, dtype: DTypeLike = np.int64
) -> jax.Array:
    """Poisson counts, with shape `(*shape, *rate.shape)`.

    A rate of 0 or less gives 0. A count that does not fit an integer `dtype` becomes its maximum.

    >>> ops.random.random_poisson(jax.random.key(0), [4], [0.5, 30.0]).shape
    (4, 2)
    """
    key, rate = arguments.single_key(key), convert.tensor(rate, "rate", dtypes.REAL)
    shape = static.shape(shape, "shape") + rate.shape
    dtype = _type_that_holds(rate, "rate", dtype)
    return _poisson(key, rate, shape=shape, dtype=dtype)


@op()
def poisson(
    key: jax.Array, shape: TensorLike, lam: TensorLike, dtype: DTypeLike = np.float32
) -> jax.Array:
    """`random_poisson` as `tf.random.poisson` spells it, whose counts are floats by default."""
    return random_poisson(key, shape, lam, dtype=dtype)


@op("StatefulRandomBinomial", key=RAW_GENERATOR)
def stateful_random_binomial(
    key: jax.Array,
    shape: TensorLike,
    counts: TensorLike,
    probs: TensorLike,
    *,
    dtype: DTypeLike = np.int64,
) -> jax.Array:
    """The number of successes in `counts` trials, each of which succeeds with chance `probs`.

    `shape` is that of the result, and must end in the shape to which `counts` and `probs`
    broadcast. `counts` is rounded down, and `probs` is clipped to [0, 1].

    >>> ops.stateful_random_binomial(jax.random.key(0), [2], 5, [0.0, 1.0])
    Array([0, 5], dtype=int32)
    """
    counts = convert.tensor(counts, "counts", dtypes.REAL)
    probs = convert.tensor(probs, "probs", dtypes.FLOAT)
    shape = static.shape(shape, "shape")
    batch = convert.broadcast_shape(counts=counts.shape, probs=probs.shape)
    if shape[max(len(shape) - len(batch), 0) :] != batch:
        raise ValueError(f"shape must end in {batch}, the shape of counts and probs, got {shape}")
    dtype = _type_that_holds(counts, "counts", dtype)
    return _binomial(arguments.single_key(key), counts, probs, shape=shape, dtype=dtype)


def _type_that_holds(values: Tensor, name: str, dtype: DTypeLike) -> np.dtype:
    dtype = dtypes.on_device(static.dtype(dtype, "dtype", _COUNT))
    if dtype.kind == "i":
        limit = np.float32(jnp.iinfo(dtype).max)
        message = f"{name} {{}} does not fit {dtype}; choose a wider dtype"
        require(lambda values: ~(values.astype(np.float32) > limit), message, values)
    return dtype


@kernel
def _poisson(
    key: jax.Array, rate: jax.Array, *, shape: tuple[int, ...], dtype: np.dtype
) -> jax.Array:
    mean = jnp.maximum(lax.stop_gradient(rate).astype(float), 0)
    return _total(_draw(key, mean, jnp.zeros_like(mean), shape), dtype)


@kernel
def _binomial(
    key: jax.Array, counts: jax.Array, probs: jax.Array, *, shape: tuple[int, ...], dtype: np.dtype
) -> jax.Array:
    counts, probs = jnp.broadcast_arrays(*lax.stop_gradient((counts, probs)))
    trials = jnp.floor(jnp.maximum(counts.astype(float), 0))
    p = jnp.clip(probs.astype(float), 0, 1)
    rarer = jnp.minimum(p, 1 - p)
    base, offset = _draw(key, trials * rarer, rarer, shape)
    trials, counts_failures = (jnp.broadcast_to(part, shape) for part in (trials, p > 0.5))
    offset = jnp.minimum(offset, trials - base)
    sign = jnp.where(counts_failures, -1.0, 1.0)
    return _total([jnp.where(counts_failures, trials, 0), sign * base, sign * offset], dtype)


def _draw(
    key: jax.Array, mean: jax.Array, p: jax.Array, shape: tuple[int, ...]
) -> tuple[jax.Array, jax.Array]:
    """Counts as two whole numbers to add, since one float may be too coarse for their sum."""
    u = draws.uniform(stream_of_key(key), shape=shape, dtype=mean.dtype)
    u += jnp.finfo(u.dtype).epsneg
    is_small = mean * (1 - p) < _LARGE_VARIANCE
    small = _by_search(u, jnp.where(is_small, mean, 0), jnp.where(is_small, p, 0))
    mean, p, is_small = (jnp.broadcast_to(part, shape) for part in (mean, p, is_small))
    base = jnp.where(is_small, 0, jnp.floor(mean))
    large = jnp.floor(mean - base + _excess_over_mean(special.ndtri(u), mean, p) + 0.5)
    return base, jnp.where(is_small, small, jnp.where(mean < jnp.inf, large, 0))


def _by_search(u: jax.Array, mean: jax.Array, p: jax.Array) -> jax.Array:
    """Walks twice through the counts near the mean: to sum their weights, and to place `u`."""
    reach = _DEVIATIONS * jnp.sqrt(mean * (1 - p))
    first = jnp.floor(jnp.maximum(mean - reach, 0))
    steps = (mean + reach + _DEVIATIONS - first).max(initial=0).astype(int)

    def advance(step: jax.Array, sums: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        k = first + step.astype(first.dtype)
        weight = sums[0] * (jnp.maximum(mean - p * k, 0) / ((1 - p) * (k + 1)))
        return weight, sums[1] + weight

    def count_passed(step: jax.Array, state: tuple) -> tuple:
        sums, count = state
        passed = jnp.broadcast_to(sums[1] / total, u.shape) < u
        return advance(step, sums), count + passed.astype(count.dtype)

    start = (jnp.ones_like(first),) * 2
    total = lax.fori_loop(0, steps, advance, start)[1]
    counts = jnp.broadcast_to(first, u.shape) + jnp.zeros_like(u)
    return lax.fori_loop(0, steps, count_passed, (start, counts))[1]


def _excess_over_mean(z: jax.Array, mean: jax.Array, p: jax.Array) -> jax.Array:
    """The Cornish-Fisher expansion at the normal quantile `z`, with Sheppard's correction."""
    deviation, skew, kurtosis = jnp.sqrt(mean * (1 - p)), 1 - 2 * p, 1 - 6 * p * (1 - p)
    second_order = (kurtosis * (z**2 - 3) - 1) / 24 - skew**2 * (2 * z**2 - 5) / 36
    return deviation * z + skew * (z**2 - 1) / 6 + z * second_order / deviation


def _total(terms: Sequence[jax.Array], dtype: np.dtype) -> jax.Array:
    rough = functools.reduce(jnp.add, terms)
    if dtype.kind != "i":
        return rough.astype(dtype)
    limit = jnp.iinfo(dtype).max
    exact = jnp.where(rough >= float(limit), limit, sum(term.astype(dtype) for term in terms))
    return jnp.where(jnp.isnan(rough), 0, exact)
