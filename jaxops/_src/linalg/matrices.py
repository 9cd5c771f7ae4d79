"""Checks and small steps on batches of matrices, which are the last two axes of an array."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jaxops._src.base import convert, dtypes
from jaxops._src.base.convert import Tensor


def argument(value: Any, name: str, kind: dtypes.Kind = dtypes.INEXACT) -> Tensor:
    array = convert.tensor(value, name, kind)
    convert.require_min_rank(array, name, 2)
    return array


def square_argument(value: Any, name: str) -> Tensor:
    array = argument(value, name)
    if array.shape[-2] != array.shape[-1]:
        raise ValueError(f"{name} must hold square matrices, got shape {array.shape}")
    return array


def widened(a: jax.Array) -> jax.Array:
    """`a` in a type that the factorizations take, which the 16-bit floats are not."""
    return a.astype(dtypes.accumulator(a.dtype))


def product(first: jax.Array, *rest: jax.Array) -> jax.Array:
    """The matrix product in full precision, which is not an accelerator's default."""
    for factor in rest:
        first = jnp.matmul(first, factor, precision="highest")
    return first


def adjoint(a: jax.Array) -> jax.Array:
    return a.mT.conj()


def hermitian_part(a: jax.Array) -> jax.Array:
    return (a + adjoint(a)) / 2


def hermitian_from_lower(a: jax.Array) -> jax.Array:
    below = jnp.tril(a, -1)
    return jnp.where(on_diagonal(a), a.real.astype(a.dtype), below + adjoint(below))


def on_diagonal(a: jax.Array) -> jax.Array:
    return jnp.broadcast_to(jnp.eye(a.shape[-1], dtype=bool), a.shape)


def identity_like(a: jax.Array) -> jax.Array:
    return on_diagonal(a).astype(a.dtype)


def diagonal(a: jax.Array) -> jax.Array:
    return jnp.diagonal(a, axis1=-2, axis2=-1)


def scaled_columns(a: jax.Array, scales: jax.Array) -> jax.Array:
    return a * scales[..., None, :].astype(a.dtype)


def is_finite(a: jax.Array) -> jax.Array:
    return jnp.isfinite(a).all(axis=(-2, -1))


def select(condition: jax.Array, a: Any, b: Any) -> jax.Array:
    """`jnp.where` with one condition for each matrix."""
    return jnp.where(condition[..., None, None], a, b)


def solve_triangular(
    a: jax.Array, b: jax.Array, *, lower: bool, adjoint: bool = False
) -> jax.Array:
    return lax.linalg.triangular_solve(
        a, b, left_side=True, lower=lower, transpose_a=adjoint, conjugate_a=adjoint
    )
