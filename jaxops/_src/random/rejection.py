"""Rejection sampling of a whole array at once."""

from __future__ import annotations

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax

Proposal = Callable[[jax.Array], tuple[jax.Array, jax.Array]]
"""From a key, makes an array of values and says which of them are accepted."""


def first_accepted(key: jax.Array, propose: Proposal) -> jax.Array:
    def retry(
        state: tuple[jax.Array, jax.Array, jax.Array],
    ) -> tuple[jax.Array, jax.Array, jax.Array]:
        attempt, values, done = state
        proposed, accepted = propose(jax.random.fold_in(key, attempt))
        return attempt + 1, jnp.where(done, values, proposed), done | accepted

    start = jnp.uint32(1), *propose(jax.random.fold_in(key, 0))
    return lax.while_loop(lambda state: ~state[2].all(), retry, start)[1]
