"""Philox 4x32-10 (Salmon et al., 2011), and the streams of it that seeds and JAX keys select."""

from __future__ import annotations

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxops._src.base import symbolic, wide
from jaxops._src.base.declaration import kernel, outputs
from jaxops._src.base.wide import Wide

Block = tuple[jax.Array, jax.Array, jax.Array, jax.Array]

_ROUNDS = 10
_MULTIPLIERS = np.uint32(0xD2511F53), np.uint32(0xCD9E8D57)
_KEY_STEPS = np.uint32(0x9E3779B9), np.uint32(0xBB67AE85)
_SCRAMBLING_KEY = 0x02461E293EC8F720


@outputs
class KeyCounter(NamedTuple):
    """A stream of Philox: a `Wide` key of shape `(1,)`, and a `Wide` counter of shape `(2,)`."""

    key: Wide
    counter: Wide


@kernel
def stream_of_seed(seed: Wide) -> KeyCounter:
    """TensorFlow encrypts a seed first, so that neighbouring seeds give unrelated streams."""
    a, b, c, d = _encrypted(wide.constant(_SCRAMBLING_KEY), seed[0], seed[1])
    is_upper = jnp.arange(2, dtype=jnp.uint32)
    return KeyCounter(Wide(b[None], a[None]), Wide(d * is_upper, c * is_upper))


@kernel
def stream_of_key(key: jax.Array) -> KeyCounter:
    words = Wide(*jax.random.bits(key, (2, 3), jnp.uint32))
    return KeyCounter(words[:1], words[1:])


def block_at(stream: KeyCounter, offset: Wide) -> Block:
    """The four words of the block at each `offset` from the stream's counter."""
    lower = stream.counter[0] + offset
    return _encrypted(stream.key[0], lower, stream.counter[1] + wide.widened(lower < offset))


def words(stream: KeyCounter, positions: jax.Array, width: int) -> list[jax.Array]:
    """The words at `positions` of the stream, which is read in pieces of `width` words.

    Each position computes its whole block. That repeats work, but XLA makes one vectorized loop of
    it, which on a CPU is eight times as fast as interleaving the four words of shared blocks.
    """
    pieces = 4 // width
    return piece_of(block_at(stream, wide.widened(positions // pieces)), positions % pieces, width)


def piece_of(block: Block, index: jax.Array, width: int) -> list[jax.Array]:
    piece = list(block[:width])
    for number in range(1, 4 // width):
        later = block[number * width :][:width]
        piece = [jnp.where(index == number, *words) for words in zip(later, piece, strict=True)]
    return piece


def positions(count: int) -> jax.Array:
    return jnp.arange(count, dtype=jnp.uint32 if symbolic.known(count) <= 2**32 else jnp.uint64)


def _encrypted(key: Wide, lower: Wide, upper: Wide) -> Block:
    a, b, c, d = lower.low, lower.high, upper.low, upper.high
    first, second = _MULTIPLIERS
    for _ in range(_ROUNDS):
        a, b, c, d = (
            wide.high_word(c, second) ^ b ^ key.low,
            c * second,
            wide.high_word(a, first) ^ d ^ key.high,
            a * first,
        )
        key = Wide(key.high + _KEY_STEPS[1], key.low + _KEY_STEPS[0])
    return a, b, c, d
