"""Permutes the axes of an array."""

from __future__ import annotations

import jax
import jax.numpy as jnp

from jaxops._src.base import convert, raw, static
from jaxops._src.base.convert import TensorLike
from jaxops._src.base.declaration import kernel, op


@op("Transpose", strings=("x",), conjugate=raw.fixed(False))
def transpose(
    x: TensorLike, perm: TensorLike | None = None, *, conjugate: bool = False
) -> jax.Array:
    """Permutes the axes: axis `i` of the result is axis `perm[i]` of `x`.

    `perm` is static, and by default reverses the axes. Strings are taken outside `jit`.

    >>> ops.linalg.transpose([[1, 2, 3]]).shape
    (3, 1)
    """
    x = convert.tensor(x, "x")
    given = range(x.ndim)[::-1] if perm is None else static.integers(perm, "perm")
    axes = tuple(axis + x.ndim if axis < 0 else axis for axis in given)
    if sorted(axes) != list(range(x.ndim)):
        raise ValueError(f"perm must name each of the {x.ndim} axes once, got {list(given)}")
    return _transpose(x, axes=axes, conjugate=static.flag(conjugate, "conjugate"))


@op("ConjugateTranspose", strings=("x",))
def conjugate_transpose(x: TensorLike, perm: TensorLike | None = None) -> jax.Array:
    """Permutes the axes as `transpose` does, and conjugates complex elements.

    >>> ops.linalg.conjugate_transpose([[1 + 2j, 3 - 4j]]).tolist()
    [[(1-2j)], [(3+4j)]]
    """
    return transpose(x, perm, conjugate=True)


@kernel
def _transpose(x: jax.Array, *, axes: tuple[int, ...], conjugate: bool) -> jax.Array:
    return jnp.transpose(x.conj() if conjugate else x, axes)
