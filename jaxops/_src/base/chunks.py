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

Carry = TypeVar("Carry")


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
    if jax.__version_info__ >= (0, 11) or x.dtype != jnp.int8:
        return lax.optimization_barrier(x)
    # JAX 0.10 drops a barrier before it fuses loops. It keeps a branch that one has hidden.
    return lax.cond(lax.optimization_barrier(True), lambda x: x, jnp.zeros_like, x)
