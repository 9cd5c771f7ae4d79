"""The complex Schur form, which JAX itself has only on the CPU."""

from __future__ import annotations

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxops._src.base.varying import varying_together
from jaxops._src.linalg.matrices import adjoint, identity_like, product

_STEPS_PER_EIGENVALUE = 60
_STEPS_BEFORE_A_NUDGE = 10

# Older JAX cannot export a branch for the CPU together with other platforms. There, LAPACK is kept
# for the sizes at which the iteration would be too slow.
_LEAST_SIZE_FOR_LAPACK = 0 if jax.__version_info__ >= (0, 12) else 64


class _Progress(NamedTuple):
    triangle: jax.Array
    basis: jax.Array
    last: jax.Array
    """The last row that is not triangular yet."""
    steps: jax.Array
    """How many steps have been spent on that row."""


def schur(a: jax.Array) -> tuple[jax.Array, jax.Array]:
    """An upper triangular `t` and a unitary `q` with `a == q @ t @ adjoint(q)`, for one matrix."""
    if len(a) < _LEAST_SIZE_FOR_LAPACK:
        return by_qr_iteration(a)
    return lax.platform_dependent(
        a, cpu=lambda a: tuple(lax.linalg.schur(a)), default=by_qr_iteration
    )


def by_qr_iteration(a: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Clears one row after another, from the bottom. Gives NaN if one does not converge.

    Each step factors a whole matrix. That is more arithmetic than rotations on a Hessenberg form,
    but in few and large operations, which suits an accelerator.
    """
    index, identity = jnp.arange(len(a)), identity_like(a)
    negligible = jnp.finfo(a.dtype).eps * abs(a).max()

    def step(state: _Progress) -> _Progress:
        t, basis, last, steps = state
        active = (index[:, None] <= last) & (index[None] <= last)
        shift = _shift(t, last, steps) * identity
        q, r = lax.linalg.qr(jnp.where(active, t - shift, identity))
        t = jnp.where(active, product(r, q) + shift, product(adjoint(q), t))
        return settled(_Progress(t, product(basis, q), last, steps + 1))

    def settled(state: _Progress) -> _Progress:
        unfinished = (abs(jnp.tril(state.triangle, -1)) > negligible).any(axis=1)
        last = jnp.where(unfinished & (index <= state.last), index, 0).max()
        return state._replace(last=last, steps=jnp.where(last < state.last, 0, state.steps))

    start = _Progress(*varying_together(a, identity, index[-1], index[0]))
    t, basis, last, _ = lax.while_loop(
        lambda state: (state.last > 0) & (state.steps < _STEPS_PER_EIGENVALUE), step, settled(start)
    )
    return jnp.where(last == 0, jnp.triu(t), jnp.nan), basis


def _shift(t: jax.Array, last: jax.Array, steps: jax.Array) -> jax.Array:
    """Wilkinson's shift, in the plane of the last axis and the rest of its row."""
    row = jnp.where(jnp.arange(len(t)) < last, t[last], 0)
    direction = row / abs(row).max().astype(t.dtype)
    direction /= jnp.linalg.norm(direction).astype(t.dtype)
    plane = jnp.stack([direction, identity_like(t)[last]])
    corner = product(plane, t, adjoint(plane))
    scale = abs(corner).max().astype(t.dtype)
    (a, b), (c, d) = corner / scale
    half_gap = (a - d) / 2
    root = jnp.sqrt(half_gap**2 + b * c)
    nearer = jnp.where(abs(half_gap - root) < abs(half_gap + root), -root, root)
    # A symmetric spectrum, such as a permutation's, can hold the iteration in a cycle.
    is_stuck = steps % _STEPS_BEFORE_A_NUDGE == _STEPS_BEFORE_A_NUDGE - 1
    return scale * (d + jnp.where(is_stuck, (0.6 + 0.4j) * c, half_gap + nearer))
