"""Loops over an axis in pieces that fit the cache.

XLA's CPU backend fuses neither a reduction nor a scatter with what feeds it, so it writes that
operand out whole. In chunks the temporary stays small. On an accelerator they do fuse, and each
step of a loop is a launch, so there the plain form runs.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import lax

from jaxops._src.base import symbolic

Carry = TypeVar("Carry")

_LEAST_FOR_CORES = 2**16


class Chunk(NamedTuple):
    """`length` elements from `start`. The last chunk of an axis overlaps the one before it."""

    start: jax.Array
    length: int
    overlap: jax.Array

    def of(self, array: jax.Array) -> jax.Array:
        return lax.dynamic_slice_in_dim(
            array, self.start, self.length, allow_negative_indices=False
        )

    def split(self, parts: int) -> list[Chunk]:
        length = self.length // parts
        offsets = range(0, self.length, length)
        return [Chunk(self.start + offset, length, self.overlap - offset) for offset in offsets]

    def is_new(self) -> jax.Array:
        """Which elements no earlier chunk has held."""
        return jnp.arange(self.length) >= self.overlap


def fold_chunks(
    step: Callable[[Carry, Chunk], Carry], carry: Carry, *, total: int, length: int
) -> Carry:
    def body(index: jax.Array, carry: Carry) -> Carry:
        start = jnp.minimum(index * length, total - length)
        return step(carry, Chunk(start, length, index * length - start))

    return lax.fori_loop(0, -(-total // length), body, carry)


def on_cpu_if(large: bool, *, cpu: Callable[[], Any], plain: Callable[[], Any]) -> Any:
    """Runs the form that is tuned for large inputs on a CPU, or else the plain one."""
    return lax.platform_dependent(cpu=cpu, default=plain) if large else plain()


def last_axis_sums(x: jax.Array) -> jax.Array:
    """On a CPU, a product with ones is five times as fast as a sum along the last axis."""
    return lax.platform_dependent(
        x,
        cpu=lambda x: jnp.matmul(x, jnp.ones(x.shape[-1], x.dtype), precision="highest"),
        default=lambda x: x.sum(-1),
    )


def materialized(x: jax.Array) -> jax.Array:
    """`x`, written to memory, and not worked out again inside each loop that reads it."""
    return walled_off(x) if x.dtype == jnp.int8 else lax.optimization_barrier(x)


def walled_off(x: jax.Array) -> jax.Array:
    """`materialized` on every version of JAX, and with the gradient by `x` written out too."""
    if jax.__version_info__ >= (0, 11):
        return lax.optimization_barrier(x)
    # JAX 0.10 drops a barrier before it fuses loops. It keeps a branch that one has hidden.
    return lax.cond(lax.optimization_barrier(True), lambda x: x, jnp.zeros_like, x)


def on_all_cores(rows: jax.Array) -> jax.Array:
    """The `rows` of a gather, unchanged to the bit.

    XLA's CPU backend runs a lone gather on one core, an element at a time. Inside a loop of
    arithmetic that it cannot see through, it copies vectors, on all cores.
    """
    is_worthwhile = rows.dtype.itemsize == 4 and symbolic.known(rows.size) >= _LEAST_FOR_CORES
    return on_cpu_if(is_worthwhile, cpu=lambda: _through_arithmetic(rows), plain=lambda: rows)


@jax.custom_jvp
def _through_arithmetic(x: jax.Array) -> jax.Array:
    zero = lax.cond(lax.optimization_barrier(True), lambda: jnp.uint32(0), lambda: jnp.uint32(1))
    return (x.view(jnp.uint32) ^ zero).view(x.dtype)  # A product with 1 would flush subnormals.


_through_arithmetic.defjvp(lambda primals, tangents: (_through_arithmetic(*primals), tangents[0]))
