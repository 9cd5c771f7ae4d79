"""Derives a gradient op from the op whose gradient it is."""

from __future__ import annotations

from collections.abc import Callable

import jax
import jax.numpy as jnp

from jaxops._src.base.varying import varying_like


def transposed(
    linear: Callable[[jax.Array], jax.Array],
    shape: tuple[int, ...],
    grad: jax.Array,
    *operands: jax.Array,
) -> jax.Array:
    """The gradient of a `linear` function of an array of `shape`, which closes over `operands`."""
    grad = varying_like(grad, *operands)
    return jax.vjp(linear, jnp.zeros_like(grad, shape=shape))[1](grad)[0]
