"""Counts values into TensorFlow's default buckets, whose limits grow by a tenth each."""

from __future__ import annotations

import functools
import sys
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._src.base.chunks import Chunk, fold_chunks, on_cpu_if
from jaxops._src.base.declaration import kernel
from jaxops._src.base.indexing import add_at, read_clamped
from jaxops._src.base.shares import explicit_axes
from jaxops._src.base.varying import varying_like

# The sign, the exponent and four bits of a `float32` leave less than a tenth undecided.
_CELL_SHIFT = 19
_CHUNK = 2**16


class Histogram(NamedTuple):
    """Statistics of the finite values. `counts` has one more element, for all the others."""

    counts: Any
    min: Any
    max: Any
    sum: Any
    sum_squares: Any


@functools.cache
def bucket_limits() -> np.ndarray:
    """A value belongs to the bucket of the first limit above it."""
    positive = [1e-12]
    while positive[-1] * 1.1 < 1e20:
        positive.append(positive[-1] * 1.1)
    upper = np.array([*positive, sys.float_info.max])
    return np.concatenate([-upper[::-1], [0], upper])


def histogram_of(values: Any) -> Histogram:
    """Counts a JAX array on its device, and a NumPy array on the host in `float64`."""
    if isinstance(values, jax.Array):
        return _over_devices(values) if explicit_axes(values) else _on_device(values)
    flat = values.astype(np.float64).ravel()
    finite = flat[np.isfinite(flat)]
    buckets = np.searchsorted(bucket_limits()[:-1], finite, side="right")
    counts = np.append(
        np.bincount(buckets, minlength=len(bucket_limits())), flat.size - finite.size
    )
    with np.errstate(over="ignore", invalid="ignore"):
        sums = finite.sum(), np.square(finite).sum()
    return Histogram(counts, finite.min(initial=np.inf), finite.max(initial=-np.inf), *sums)


@kernel
def _over_devices(values: jax.Array) -> Histogram:
    sharding, axes = jax.typeof(values).sharding, explicit_axes(values)

    @jax.shard_map(mesh=sharding.mesh, in_specs=sharding.spec, out_specs=jax.P())
    def merged(share: jax.Array) -> Histogram:
        own = _on_device(lax.stop_gradient(share))
        return lax.psum(own, axes)._replace(
            min=lax.pmin(own.min, axes), max=lax.pmax(own.max, axes)
        )

    return merged(values)


@kernel
def _on_device(values: jax.Array) -> Histogram:
    dtype = values.dtype if values.dtype == np.float64 else np.float32
    flat = values.ravel()
    empty = Histogram(
        jnp.zeros(len(bucket_limits()) + 1, int),
        *(jnp.asarray(start, dtype) for start in (jnp.inf, -jnp.inf, 0, 0)),
    )

    def add_chunk(so_far: Histogram, chunk: Chunk) -> Histogram:
        return _with_values(so_far, chunk.of(flat).astype(dtype), chunk.is_new())

    def in_chunks() -> Histogram:
        start = jax.tree.map(lambda part: varying_like(part, flat), empty)
        return fold_chunks(add_chunk, start, total=flat.size, length=_CHUNK)

    return on_cpu_if(
        flat.size > _CHUNK,
        cpu=in_chunks,
        plain=lambda: _with_values(empty, flat.astype(dtype), True),
    )


def _with_values(so_far: Histogram, x: jax.Array, is_new: Any) -> Histogram:
    is_finite = jnp.isfinite(x)
    buckets = jnp.where(is_finite, _buckets(x), len(bucket_limits()))
    counted = is_finite & is_new
    kept = jnp.where(counted, x, 0)
    return Histogram(
        add_at(so_far.counts, jnp.where(is_new, buckets, -1), 1),
        jnp.minimum(so_far.min, jnp.where(counted, x, jnp.inf).min(initial=jnp.inf)),
        jnp.maximum(so_far.max, jnp.where(counted, x, -jnp.inf).max(initial=-jnp.inf)),
        so_far.sum + kept.sum(),
        so_far.sum_squares + (kept * kept).sum(),
    )


def _buckets(x: jax.Array) -> jax.Array:
    if x.dtype == np.float64:
        return jnp.searchsorted(jnp.asarray(bucket_limits()[:-1]), x, side="right")
    cells = lax.bitcast_convert_type(x, jnp.uint32) >> _CELL_SHIFT
    first, next_start = (read_clamped(jnp.asarray(table), cells) for table in _cell_tables())
    return first + (x >= next_start).astype(first.dtype)


@functools.cache
def _cell_tables() -> tuple[np.ndarray, np.ndarray]:
    """For each value of a `float32`'s top bits: its lowest bucket, and the next one's start."""
    bits = np.arange(2 ** (32 - _CELL_SHIFT), dtype=np.uint32) << _CELL_SHIFT
    lowest = np.where(bits >> 31, bits | (2**_CELL_SHIFT - 1), bits).view(np.float32)
    with np.errstate(over="ignore", invalid="ignore"):
        first = np.searchsorted(bucket_limits()[:-1], lowest, side="right")
        limit = bucket_limits()[first]
        nearest = limit.astype(np.float32)
        next_start = np.where(nearest < limit, np.nextafter(nearest, np.float32(np.inf)), nearest)
    return first.astype(np.int32), next_start
