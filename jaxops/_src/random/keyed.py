"""The plain samplers that take a JAX key. They draw from a stream of Philox that it selects."""

from __future__ import annotations

from typing import Any

import jax
import numpy as np
from jax.typing import DTypeLike

from jaxops._src.base import convert, indexing, raw, static
from jaxops._src.base.convert import TensorLike
from jaxops._src.base.declaration import alias, kernel, op, version
from jaxops._src.random import arguments, draws, philox
from jaxops._src.random.philox import KeyCounter


def _key_beside_algorithm(key: Any, algorithm: Any) -> Any:
    static.integer(algorithm, "algorithm", 1, 3)
    return key


RAW_GENERATOR = raw.Source({"key": raw.REQUIRED, "algorithm": 1}, _key_beside_algorithm)
"""A key stands for TensorFlow's generator. It knows its own algorithm, so that one is optional."""


@op("RandomUniform")
def random_uniform(key: jax.Array, shape: TensorLike, dtype: DTypeLike = np.float32) -> jax.Array:
    """Uniform floats in [0, 1).

    `key` comes from `jax.random.key` or `jax.random.PRNGKey`, here and in every keyed sampler.

    >>> key = jax.random.key(0)
    >>> first, second = (ops.random.random_uniform(key, [2]).tolist() for _ in range(2))
    >>> first == second  # Split the key to get other numbers.
    True
    """
    return draws.uniform(_stream(key), **arguments.floats(shape, dtype))


@op("RandomUniformInt")
def random_uniform_int(
    key: jax.Array, shape: TensorLike, minval: TensorLike, maxval: TensorLike
) -> jax.Array:
    """Uniform integers in [minval, maxval).

    The bounds are scalars of `int32` or `int64`; Python integers count as `int32`.

    >>> dice = ops.random.random_uniform_int(jax.random.key(0), [100], 1, 7)
    >>> np.unique(dice.tolist())
    array([1, 2, 3, 4, 5, 6])
    """
    return arguments.integers(_stream(key), shape, minval, maxval, fair=True)


@version("StatefulStandardNormal")
@version("StatefulStandardNormalV2", key=RAW_GENERATOR)
@op("RandomStandardNormal")
def random_standard_normal(
    key: jax.Array, shape: TensorLike, dtype: DTypeLike = np.float32
) -> jax.Array:
    """Normal numbers with mean 0 and standard deviation 1.

    >>> x = np.asarray(ops.random.random_standard_normal(jax.random.key(0), [1000]))
    >>> round(x.mean()), round(x.std())
    (0, 1)
    """
    return draws.normal(_stream(key), **arguments.floats(shape, dtype))


@op()
def uniform(
    key: jax.Array,
    shape: TensorLike,
    minval: TensorLike | None = 0,
    maxval: TensorLike | None = None,
    dtype: DTypeLike = np.float32,
) -> jax.Array:
    """Uniform floats or integers in [minval, maxval).

    For floats `maxval` defaults to 1, and the bounds broadcast with `shape` and have gradients.
    Integers need two scalar bounds, or `None` for both, which means the whole range of `dtype`.

    >>> ops.random.uniform(jax.random.key(0), [3], 7, 8, jnp.int32)
    Array([7, 7, 7], dtype=int32)
    """
    return arguments.uniform(_stream(key), shape, minval, maxval, dtype, fair=True)


@op()
def normal(
    key: jax.Array,
    shape: TensorLike,
    mean: TensorLike = 0.0,
    stddev: TensorLike = 1.0,
    dtype: DTypeLike = np.float32,
) -> jax.Array:
    """Normal numbers. `mean` and `stddev` broadcast with `shape`, and have gradients.

    >>> x = ops.random.normal(jax.random.key(0), [2], mean=[0.0, 100.0], stddev=0.01)
    >>> [round(each) for each in x.tolist()]
    [0, 100]
    """
    return arguments.with_moments(random_standard_normal(key, shape, dtype), mean, stddev)


@op("TruncatedNormal", mean=raw.fixed(0), stddev=raw.fixed(1))
def truncated_normal(
    key: jax.Array,
    shape: TensorLike,
    dtype: DTypeLike = np.float32,
    *,
    mean: TensorLike = 0.0,
    stddev: TensorLike = 1.0,
) -> jax.Array:
    """Normal numbers within two `stddev` of `mean`.

    `mean` and `stddev` broadcast with `shape`, and have gradients.

    >>> x = ops.random.truncated_normal(jax.random.key(0), [100], stddev=0.5)
    >>> all(-1 <= each <= 1 for each in x.tolist())
    True
    """
    stream = _stream(key)
    if isinstance(dtype, int | float | np.ndarray | np.generic | jax.Array):
        raise TypeError("the argument after shape is the dtype; pass mean= and stddev=")
    x = draws.truncated_normal(stream, **arguments.floats(shape, dtype))
    return arguments.with_moments(x, mean, stddev)


@op("Multinomial", dtype="output_dtype")
def multinomial(
    key: jax.Array, logits: TensorLike, num_samples: int, *, dtype: DTypeLike = np.int64
) -> jax.Array:
    """Draws `num_samples` classes for each row of `logits`, which has shape `(batch, classes)`.

    A class whose logit is not finite is never drawn, and a row with no other gives `classes`.

    >>> ops.random.multinomial(jax.random.key(0), [[-np.inf, 0.0]], 3)
    Array([[1, 1, 1]], dtype=int32)
    """
    return arguments.classes(_stream(key), logits, num_samples, dtype)


@op("RandomShuffle", strings=("value",))
def random_shuffle(key: jax.Array, value: TensorLike) -> jax.Array:
    """`value` in a random order along its first axis. The gradient follows each element.

    >>> rows = ops.random.random_shuffle(jax.random.key(0), [[1, 2], [3, 4], [5, 6]])
    >>> sorted(rows.tolist())  # Each row stays whole.
    [[1, 2], [3, 4], [5, 6]]
    """
    return _shuffled(arguments.single_key(key), convert.tensor(value, "value"))


stateful_standard_normal = alias(random_standard_normal, "stateful_standard_normal")
stateful_standard_normal_v2 = alias(random_standard_normal, "stateful_standard_normal_v2")
categorical = alias(multinomial, "categorical")
shuffle = alias(random_shuffle, "shuffle")


def _stream(key: Any) -> KeyCounter:
    return philox.stream_of_key(arguments.single_key(key))


@kernel
def _shuffled(key: jax.Array, x: jax.Array) -> jax.Array:
    if x.ndim == 0 or x.size == 0:
        return x
    return indexing.read_clamped(x, jax.random.permutation(key, x.shape[0]))
