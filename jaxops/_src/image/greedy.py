"""Picks candidates in order of score, where each pick rules out or weakens some of the others.

Candidates are numbers, and a function compares two vectors of them. No more than a tile of that
comparison is ever in memory.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxops._src.base import indexing, symbolic
from jaxops._src.base.varying import varying_like

Pairwise = Callable[[jax.Array, jax.Array], jax.Array]
"""From `later` and `earlier` candidates, a matrix of shape `(len(later), len(earlier))`."""

Decay = Callable[[jax.Array], Callable[[jax.Array], jax.Array]]
"""For some candidates, a function from a pick to the factors by which it lowers their scores."""

_TILE = 128
_SHORTLIST = 8
# Few candidates are usually enough, so they are sorted a share at a time.
_SHARES = 32


class Picks(NamedTuple):
    """Candidates in the order in which they were picked, then -1s."""

    indices: jax.Array
    total: jax.Array


class Quota(NamedTuple):
    """At most `picks` from each run of `group` candidates."""

    picks: int
    group: int


def eligible(scores: jax.Array, threshold: jax.Array) -> jax.Array:
    """`scores`, with `-inf` for those that can never be picked and one kind of zero."""
    return jnp.where(scores > threshold, jnp.where(scores == 0, 0, scores), -jnp.inf)


def pick_unsuppressed(
    scores: jax.Array, suppresses: Pairwise, limit: int, quota: Quota | None = None
) -> Picks:
    """Up to `limit` candidates that no earlier pick suppresses. A tie goes to the lower number."""
    count = scores.shape[0]
    if 0 in (count, limit):
        return Picks(jnp.full(limit, -1, jnp.int32), jnp.int32(0))
    tile, share, most = _TILE, count, limit
    if symbolic.known(count):
        tile, most = min(_TILE, count), min(limit, count)
        share = min(tile * -(-count // (_SHARES * tile)), count)
    rows = -(-share // tile)

    def next_share(state: tuple[Picks, jax.Array]) -> tuple[Picks, jax.Array]:
        picks, left = state
        best, order = lax.top_k(left, share)
        tiles = jnp.where(best > -jnp.inf, order, -1)
        tiles = jnp.pad(tiles, (0, rows * tile - share), constant_values=-1).reshape(rows, tile)
        picks, _ = lax.while_loop(
            lambda at: (at[0].total < limit) & (indexing.read(tiles[:, 0], at[1], -1) >= 0),
            lambda at: (_with_tile(at[0], tiles[at[1]], suppresses, quota), at[1] + 1),
            (picks, varying_like(jnp.int32(0), scores)),
        )
        return picks, indexing.set_at(left, order, -jnp.inf)

    room = tile * -(-most // tile)
    none = Picks(jnp.full(room, -1, jnp.int32), jnp.int32(0))
    picks, _ = lax.while_loop(
        lambda state: (state[0].total < limit) & (state[1].max() > -jnp.inf),
        next_share,
        (Picks(*(varying_like(part, scores) for part in none)), scores),
    )
    return Picks(indexing.read(picks.indices, jnp.arange(limit), -1), picks.total.clip(max=limit))


def _with_tile(
    picks: Picks, candidates: jax.Array, suppresses: Pairwise, quota: Quota | None
) -> Picks:
    tile = len(candidates)

    def against_earlier(index: jax.Array, is_free: jax.Array) -> jax.Array:
        earlier = lax.dynamic_slice_in_dim(picks.indices, index * tile, tile)
        return is_free & ~(suppresses(candidates, earlier) & (earlier >= 0)[None]).any(1)

    is_free = lax.fori_loop(0, -(-picks.total // tile), against_earlier, candidates >= 0)
    is_before = jnp.tri(tile, k=-1, dtype=bool)
    threats = suppresses(candidates, candidates) & is_before

    def settle(guesses: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        # Each round settles one more link in every chain of candidates that suppress the next.
        return is_free & ~(threats & guesses[0][None]).any(1), guesses[0]

    is_kept, _ = lax.while_loop(lambda g: (g[0] != g[1]).any(), settle, (is_free, ~is_free))
    if quota is not None:
        group = candidates[:, None] // quota.group
        used = (group == picks.indices[None] // quota.group).sum(1)
        is_kept &= used + ((group == group.T) & is_before & is_kept[None]).sum(1) < quota.picks
    ends = picks.total + jnp.cumsum(is_kept, dtype=jnp.int32)
    places = jnp.where(is_kept, ends - 1, -1)
    return Picks(indexing.set_at(picks.indices, places, candidates), ends[-1])


def pick_decayed(scores: jax.Array, decay_of: Decay, limit: int, threshold: jax.Array) -> Picks:
    """Up to `limit` candidates, where each pick lowers the scores of the others."""
    none = Picks(jnp.full(limit, -1, jnp.int32), jnp.int32(0))
    if 0 in (scores.size, limit):
        return none
    none = Picks(*(varying_like(part, scores) for part in none))

    def picks_among(candidates: jax.Array, left: jax.Array, floor: jax.Array | float) -> Picks:
        decay = decay_of(candidates)

        def pick_best(state: tuple[Picks, jax.Array, jax.Array]) -> tuple[Any, ...]:
            (indices, total), left, best = state
            pick = jnp.where(left == best, candidates, scores.size).min()
            # A negative score grows as it decays, and in TensorFlow keeps its place in the order.
            left = jnp.where(left > 0, eligible(left * decay(pick), threshold), left)
            left = jnp.where(candidates == pick, -jnp.inf, left)
            return Picks(indexing.set_at(indices, total, pick), total + 1), left, left.max()

        def goes_on(state: tuple[Picks, jax.Array, jax.Array]) -> jax.Array:
            return (state[0].total < limit) & (state[2] > floor)

        return lax.while_loop(goes_on, pick_best, (none, left, left.max()))[0]

    everyone, count = jnp.arange(scores.size, dtype=jnp.int32), _SHORTLIST * limit
    if 2 * count > symbolic.known(scores.size):
        return picks_among(everyone, scores, -jnp.inf)
    # No score rises, so a shortlist decides for as long as one on it beats all that are not.
    best, order = lax.top_k(scores, count + 1)
    quick = picks_among(order[:-1], best[:-1], best[-1])
    suffices = (quick.total == limit) | (best[-1] == -jnp.inf)
    slow = picks_among(everyone, scores, jnp.where(suffices, jnp.inf, -jnp.inf).astype(best.dtype))
    return jax.tree.map(lambda a, b: jnp.where(suffices, a, b), quick, slow)
