"""The prefix beam search of CTC (Hannun et al., 2014), a frame at a time."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxops._src.base import indexing, wide
from jaxops._src.base.indexing import read_clamped
from jaxops._src.base.varying import varying_like
from jaxops._src.base.wide import Wide
from jaxops._src.nn.ctc import log_add

_NONE = -1
_MIXERS = (0xBF58476D1CE4E5B9, 0x94D049BB133111EB)


class _Beam(NamedTuple):
    """Prefixes, the likeliest first, of which the first `size` exist.

    Each has the log probability of all its paths, of those that end in a blank and of those that
    end in its `last` label. Its `name` is a 64-bit hash of its labels, and its `stem` is the name
    of all but the last.
    """

    total: jax.Array
    in_blank: jax.Array
    in_label: jax.Array
    last: jax.Array
    name: Wide
    stem: Wide
    size: jax.Array


def best_paths(
    log_probabilities: jax.Array, counts: jax.Array, *, width: int, paths: int, merge: bool
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Labels as `(batch, time, paths)` with gaps of -1, their scores, and each beam's size."""
    search = functools.partial(_search, width=width, paths=paths, merge=merge)
    return jax.vmap(search, 1)(log_probabilities, counts)


def _search(
    log_probabilities: jax.Array, counts: jax.Array, *, width: int, paths: int, merge: bool
) -> tuple[jax.Array, jax.Array, jax.Array]:
    ranks = jnp.arange(width, dtype=jnp.int32)
    never = jnp.full(width, -jnp.inf, log_probabilities.dtype)
    certain, nameless = jnp.where(ranks == 0, 0, never), wide.widened(jnp.zeros_like(ranks))
    start = _Beam(
        certain, certain, never, jnp.full_like(ranks, _NONE), nameless, nameless, jnp.int32(1)
    )

    def forward(beam: _Beam, frame: Any) -> Any:
        scores, counts = frame
        unchanged = beam, (ranks, jnp.full_like(ranks, _NONE))
        return jax.tree.map(functools.partial(jnp.where, counts), _step(beam, scores), unchanged)

    def backward(state: Any, moves: Any) -> Any:
        rank, following = state
        source, label = (read_clamped(move, rank) for move in moves)
        spelled = jnp.where((label == following) & merge, _NONE, label)
        return (source, jnp.where(label == _NONE, following, label)), spelled

    def varying(tree: Any) -> Any:
        return jax.tree.map(lambda leaf: varying_like(leaf, log_probabilities, counts), tree)

    beam, moves = lax.scan(forward, varying(start), (log_probabilities, counts))
    ends = varying((ranks[:paths], jnp.full(paths, _NONE, jnp.int32)))
    _, labels = lax.scan(backward, ends, moves, reverse=True)
    return (
        jnp.where((ranks[:paths] < beam.size)[None], labels, _NONE),
        beam.total[:paths],
        beam.size,
    )


def _step(beam: _Beam, scores: jax.Array) -> tuple[_Beam, tuple[jax.Array, jax.Array]]:
    """The next beam, and for each of its prefixes the old one and the label that it adds."""
    width, labels = len(beam.last), jnp.arange(len(scores) - 1, dtype=jnp.int32)
    parent = _parents(beam)
    from_parent = jnp.where(
        beam.last == read_clamped(beam.last, parent),
        indexing.read(beam.in_blank, parent, -jnp.inf),
        indexing.read(beam.total, parent, -jnp.inf),
    )
    in_label = log_add(beam.in_label, from_parent) + read_clamped(scores, beam.last)
    in_blank = beam.total + scores[-1]
    stayed = log_add(in_blank, in_label)

    repeats = labels[None] == beam.last[:, None]
    grown = jnp.where(repeats, beam.in_blank[:, None], beam.total[:, None]) + scores[None, :-1]
    is_known = indexing.set_at(jnp.zeros(grown.shape, bool), (parent, beam.last), True)
    grown = jnp.where(is_known, -jnp.inf, grown)
    grown = jnp.where(_is_barren(stayed, grown, parent, beam.last)[:, None], -jnp.inf, grown)

    total, chosen = lax.top_k(jnp.concatenate([stayed, grown.ravel()]), width)
    is_new = chosen >= width
    grower, label = jnp.divmod(chosen - width, max(len(labels), 1))
    source, label = jnp.where(is_new, grower, chosen), jnp.where(is_new, label, _NONE)
    old = beam._replace(in_blank=in_blank, in_label=in_label, size=beam.last)
    old = jax.tree.map(lambda field: read_clamped(field, source), old)
    new = _Beam(
        total,
        jnp.where(is_new, -jnp.inf, old.in_blank),
        jnp.where(is_new, total, old.in_label),
        jnp.where(is_new, label, old.last),
        wide.select(is_new, _extended(old.name, label), old.name),
        wide.select(is_new, old.name, old.stem),
        jnp.minimum(beam.size + is_new.sum(dtype=jnp.int32), width),
    )
    return new, (source, label)


def _parents(beam: _Beam) -> jax.Array:
    """The rank of each prefix's stem, or -1 if that is not in the beam."""
    ranks = jnp.arange(len(beam.last), dtype=jnp.int32)
    exists = ranks < beam.size
    is_stem = wide.is_zero(beam.name[:, None] ^ beam.stem[None]) & exists[:, None]
    parent = jnp.where(is_stem, ranks[:, None], _NONE).max(0)
    return jnp.where(exists & (beam.last != _NONE), parent, _NONE)


def _is_barren(
    stayed: jax.Array, grown: jax.Array, parent: jax.Array, last: jax.Array
) -> jax.Array:
    """The prefixes that TensorFlow does not grow, whatever their children would score.

    It grows the prefixes in order, label by label, and each child that enters the beam pushes the
    worst entry out. A prefix that is out by the time that its parent comes to its label is
    forgotten. That depends on which earlier ones were, so this repeats until nothing changes.
    """
    width, labels = grown.shape
    ranks = jnp.arange(width, dtype=jnp.int32)
    stayed, grown = lax.stop_gradient((stayed, grown))
    ahead = (stayed[:, None] > stayed[None]).sum(0, jnp.int32)
    is_earlier = jnp.arange(labels, dtype=jnp.int32)[None] < last[:, None]
    ahead += (is_earlier & (read_clamped(grown, parent) > stayed[:, None])).sum(1, jnp.int32)
    better = (grown[:, :, None] > stayed[None, None]).sum(1, jnp.int32)
    better = jnp.where(ranks[:, None] < parent[None], better, 0)
    is_at_risk = indexing.in_range(parent, ranks)

    def revised(state: Any) -> Any:
        is_barren, _ = state
        is_out = ahead + jnp.where(is_barren[:, None], 0, better).sum(0, jnp.int32) >= width
        return is_at_risk & is_out & ~read_clamped(is_barren, parent), is_barren

    start = revised((varying_like(jnp.zeros(width, bool), stayed), None))
    return lax.while_loop(lambda state: _any_in_batch(state[0] != state[1]), revised, start)[0]


@jax.custom_batching.custom_vmap
def _any_in_batch(flags: jax.Array) -> jax.Array:
    """One answer for all examples, since `checkify` refuses a loop whose length differs by them."""
    return flags.any()


_any_in_batch.def_vmap(lambda _size, _is_batched, flags: (_any_in_batch(flags), False))


def _extended(name: Wide, label: jax.Array) -> Wide:
    """The name of a prefix with one more label, mixed as in SplitMix64."""
    name += wide.widened(label + 1)
    for mixer in _MIXERS:
        name *= wide.constant(mixer)
        name ^= name >> 31
    return name
