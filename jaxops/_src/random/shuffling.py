"""The order that Fisher and Yates's shuffle leaves, without a step for each swap."""

from __future__ import annotations

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._src.base import symbolic
from jaxops._src.base.declaration import kernel
from jaxops._src.base.indexing import max_at, read_clamped, set_at
from jaxops._src.base.sorting import order_on_device
from jaxops._src.base.varying import varying_like
from jaxops._src.random import draws
from jaxops._src.random.philox import KeyCounter


@kernel
def shuffled(stream: KeyCounter, x: jax.Array) -> jax.Array:
    """`x` after each row in turn has changed places with itself or a later one."""
    if x.ndim == 0 or x.size == 0:
        return x
    steps = jnp.arange(x.shape[0])
    words = draws.bits(stream, shape=steps.shape, dtype=np.dtype(np.uint32))
    targets = steps + (words % (x.shape[0] - steps).astype(jnp.uint32)).astype(int)
    return read_clamped(x, _sources(steps, targets))


def _sources(steps: jax.Array, targets: jax.Array) -> jax.Array:
    """A step takes what the last earlier step with its target put there, or else the original.

    What a step puts there is in turn what the last one to reach its own place had put.
    """
    unset = varying_like(jnp.full_like(steps, -1), targets)
    last = max_at(unset, jnp.where(targets == steps, -1, targets), steps)
    doublings = symbolic.known(steps.size).bit_length() or 32
    put = lax.fori_loop(
        0, doublings, lambda _, links: read_clamped(links, links), jnp.where(last < 0, steps, last)
    )
    order = order_on_device([targets], [steps.size])
    places = read_clamped(targets, order)
    comes_again = (steps > 0) & (places == jnp.roll(places, 1))
    taken = jnp.where(comes_again, read_clamped(put, jnp.roll(order, 1)), places)
    return set_at(unset, order, taken, unique=True)
