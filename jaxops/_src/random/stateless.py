"""Samplers that give TensorFlow's own numbers for a seed."""

from __future__ import annotations

from typing import Any, TypeAlias

import jax
import numpy as np
from jax.typing import DTypeLike

from jaxops._src.base import convert, dtypes, raw, static, wide
from jaxops._src.base.convert import TensorLike
from jaxops._src.base.declaration import alias, op, version
from jaxops._src.base.wide import Wide
from jaxops._src.random import arguments, draws, philox
from jaxops._src.random.philox import KeyCounter
from jaxops._src.random.shuffling import shuffled

Seed: TypeAlias = TensorLike | Wide | KeyCounter


def _stream_from_raw(key: Any, counter: Any, alg: Any) -> KeyCounter:
    arguments.require_philox(alg)
    for name, value in dict(key=key, counter=counter).items():
        if hasattr(value, "dtype") and convert.has_dtype(value) and value.dtype.itemsize != 8:
            raise TypeError(f"{name} must be of uint64 or from ops.wide, got {value.dtype}")
    key, counter = wide.wide(key), wide.wide(counter)
    if key.shape != (1,) or counter.ndim != 1 or len(counter) < 2:
        raise ValueError(
            f"key and counter must have shapes (1,) and (2,), got {key.shape} and {counter.shape}"
        )
    return KeyCounter(key, counter)


def _as_uint64_if_possible(stream: KeyCounter) -> tuple[Any, ...]:
    return arguments.as_arrays_if_possible(stream, np.uint64)


def _with_algorithm(stream: KeyCounter) -> tuple[Any, ...]:
    return *_as_uint64_if_possible(stream), stateless_random_get_alg()


_RAW_STREAM = raw.keywords("key", "counter", "alg", build=_stream_from_raw)


@op("StatelessRandomGetAlg")
def stateless_random_get_alg() -> np.ndarray:
    """TensorFlow's number for Philox, in NumPy, so that it stays static under `jit`.

    >>> ops.random.stateless_random_get_alg()
    array(1, dtype=int32)
    """
    return np.array(arguments.PHILOX, np.int32)


@version(
    "StatelessRandomGetKeyCounterAlg",
    returns=raw.Returns((*KeyCounter._fields, "alg"), _with_algorithm),
)
@op("StatelessRandomGetKeyCounter", returns=raw.Returns(KeyCounter._fields, _as_uint64_if_possible))
def stateless_random_get_key_counter(seed: Seed) -> KeyCounter:
    """The key and counter of Philox for a seed, which every stateless sampler takes as its seed.

    Both are `Wide`. In `raw_ops` they are `uint64` where 64-bit types are on.

    >>> stream = ops.random.stateless_random_get_key_counter([1, 2])
    >>> ops.random.stateless_random_uniform([2], stream)  # The same as for the seed [1, 2].
    Array([0.8440604 , 0.19204533], dtype=float32)
    """
    if isinstance(seed, KeyCounter):
        return seed
    if (dtype := getattr(seed, "dtype", np.dtype(int))) not in dtypes.INTEGER.dtypes:
        raise TypeError(f"seed must be two integers, got {dtype}")
    seed = wide.wide(seed)
    if seed.shape != (2,):
        raise ValueError(f"seed must have shape (2,), got {seed.shape}")
    return philox.stream_of_seed(seed)


@version("StatelessRandomUniformV2", seed=_RAW_STREAM)
@op("StatelessRandomUniform")
def stateless_random_uniform(
    shape: TensorLike, seed: Seed, *, dtype: DTypeLike = np.float32
) -> jax.Array:
    """TensorFlow's uniform floats in [0, 1) for a seed, to the last bit.

    `seed` is two integers, which may be traced. Pass 64-bit ones through `jit` as `ops.wide(seed)`.
    With 64-bit types off, `float64` gives TensorFlow's `float64` numbers as `float32`.

    >>> ops.random.stateless_random_uniform([2], [1, 2])
    Array([0.8440604 , 0.19204533], dtype=float32)
    """
    return draws.uniform(stateless_random_get_key_counter(seed), **arguments.floats(shape, dtype))


@version("StatelessRandomUniformIntV2", seed=_RAW_STREAM)
@op("StatelessRandomUniformInt")
def stateless_random_uniform_int(
    shape: TensorLike, seed: Seed, minval: TensorLike, maxval: TensorLike
) -> jax.Array:
    """TensorFlow's uniform integers in [minval, maxval) for a seed.

    The bounds are scalars of `int32` or `int64`, and the two types give different numbers. Python
    integers count as `int32`. TensorFlow's numbers favour the start of a range near the type's
    own; those of `random_uniform_int` do not.

    >>> ops.random.stateless_random_uniform_int([2], [1, 2], 0, 100)
    Array([40, 49], dtype=int32)
    """
    return arguments.integers(stateless_random_get_key_counter(seed), shape, minval, maxval)


@version("StatelessRandomNormalV2", seed=_RAW_STREAM)
@op("StatelessRandomNormal")
def stateless_random_normal(
    shape: TensorLike, seed: Seed, *, dtype: DTypeLike = np.float32
) -> jax.Array:
    """TensorFlow's standard normal numbers for a seed, up to the rounding of `log` and `sin`.

    >>> np.asarray(ops.random.stateless_random_normal([2], [1, 2])).round(3)
    array([0.544, 0.207], dtype=float32)
    """
    return draws.normal(stateless_random_get_key_counter(seed), **arguments.floats(shape, dtype))


_WHOLE_RANGE: dict[str, Any] = dict(
    minval=raw.fixed(None),
    maxval=raw.fixed(None),
    dtype=raw.keyword(
        "dtype", np.uint64, lambda dtype: static.dtype(dtype, "dtype", arguments.FULL_RANGE)
    ),
)


@version("StatelessRandomUniformFullIntV2", seed=_RAW_STREAM, **_WHOLE_RANGE)
@op("StatelessRandomUniformFullInt", **_WHOLE_RANGE)
def stateless_uniform(
    shape: TensorLike,
    seed: Seed,
    minval: TensorLike | None = 0,
    maxval: TensorLike | None = None,
    dtype: DTypeLike = np.float32,
) -> jax.Array:
    """The floats or integers in [minval, maxval) that `tf.random.stateless_uniform` gives.

    For floats `maxval` defaults to 1, and the bounds broadcast with `shape` and have gradients.
    Integers need two scalar bounds, or `None` for both, which means the whole range of `dtype`.

    >>> ops.random.stateless_uniform([2], [1, 2], 0, 100, jnp.int32)
    Array([40, 49], dtype=int32)
    """
    return arguments.uniform(stateless_random_get_key_counter(seed), shape, minval, maxval, dtype)


@op()
def stateless_normal(
    shape: TensorLike,
    seed: Seed,
    mean: TensorLike = 0.0,
    stddev: TensorLike = 1.0,
    dtype: DTypeLike = np.float32,
) -> jax.Array:
    """The normal numbers that `tf.random.stateless_normal` gives.

    `mean` and `stddev` broadcast with `shape`, and have gradients.

    >>> np.asarray(ops.random.stateless_normal([2], [1, 2], mean=10.0)).round(2)
    array([10.54, 10.21], dtype=float32)
    """
    return arguments.with_moments(stateless_random_normal(shape, seed, dtype=dtype), mean, stddev)


@version("StatelessTruncatedNormalV2", seed=_RAW_STREAM, mean=raw.fixed(0), stddev=raw.fixed(1))
@op("StatelessTruncatedNormal", mean=raw.fixed(0), stddev=raw.fixed(1))
def stateless_truncated_normal(
    shape: TensorLike,
    seed: Seed,
    mean: TensorLike = 0.0,
    stddev: TensorLike = 1.0,
    dtype: DTypeLike = np.float32,
) -> jax.Array:
    """TensorFlow's normal numbers within two `stddev` of `mean` for a seed.

    `mean` and `stddev` broadcast with `shape`, and have gradients.

    >>> np.asarray(ops.random.stateless_truncated_normal([2], [1, 2])).round(3)
    array([0.544, 0.207], dtype=float32)
    """
    stream = stateless_random_get_key_counter(seed)
    x = draws.truncated_normal(stream, **arguments.floats(shape, dtype))
    return arguments.with_moments(x, mean, stddev)


@op("StatelessMultinomial", dtype="output_dtype")
def stateless_multinomial(
    logits: TensorLike, num_samples: int, seed: Seed, *, dtype: DTypeLike = np.int64
) -> jax.Array:
    """TensorFlow's draws of classes for a seed: `num_samples` for each row of `logits`.

    `logits` has shape `(batch, classes)`. A class whose logit is not finite is never drawn, and a
    row with no other gives `classes`. TensorFlow's draws depend on how many threads share a large
    batch; these are those of one thread.

    >>> ops.random.stateless_multinomial(jnp.zeros((1, 1000)), 3, [1, 2])
    Array([[752, 969, 175]], dtype=int32)
    """
    return arguments.classes(stateless_random_get_key_counter(seed), logits, num_samples, dtype)


@op("StatelessShuffle", strings=("value",), seed=_RAW_STREAM)
def stateless_shuffle(value: TensorLike, seed: Seed) -> jax.Array:
    """`value` in TensorFlow's random order for a seed, along its first axis.

    The gradient follows each element.
    """
    return shuffled(stateless_random_get_key_counter(seed), convert.tensor(value, "value"))


stateless_categorical = alias(stateless_multinomial, "stateless_categorical")
