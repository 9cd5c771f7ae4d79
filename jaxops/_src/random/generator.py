"""The state of a `tf.random.Generator`: the two halves of Philox's counter, and its key."""

from __future__ import annotations

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxops._src.base import raw, wide
from jaxops._src.base.convert import TensorLike
from jaxops._src.base.declaration import kernel, op, outputs
from jaxops._src.base.wide import Wide
from jaxops._src.random import arguments

_BLOCKS_PER_NUMBER = 256


@outputs
class Skipped(NamedTuple):
    """A generator's new state, and the state that it had."""

    resource: Wide
    value: Wide


@op(
    "RngReadAndSkip",
    returns=raw.Returns(
        Skipped._fields, lambda states: arguments.as_arrays_if_possible(states, np.int64)
    ),
)
def rng_read_and_skip(resource: TensorLike | Wide, alg: int, delta: TensorLike | Wide) -> Skipped:
    """Moves a generator's state, three 64-bit integers, past what `delta` numbers may use.

    `alg` is 1 or 3, which mean Philox. Pass a state through `jit` as `ops.wide(state)`. Both
    results are `Wide`. In `raw_ops` they are `int64` where 64-bit types are on.

    >>> ops.random.rng_read_and_skip([5, 0, 7], 1, 2).resource.to_numpy()
    array([517,   0,   7])
    """
    arguments.require_philox(alg)
    state, count = wide.uncut(resource, "resource"), wide.wide(delta)
    if state.shape != (3,) or count.ndim:
        raise ValueError(
            f"resource and delta must have shapes (3,) and (), got {state.shape} and {count.shape}"
        )
    return Skipped(_skipped(state, count), state)


@kernel
def _skipped(state: Wide, count: Wide) -> Wide:
    lower = state[0] + count * wide.constant(_BLOCKS_PER_NUMBER)
    upper = state[1] + wide.widened(lower < state[0])
    return jax.tree.map(lambda *words: jnp.stack(words), lower, upper, state[2])
