"""Ops that stand in a backward pass, or forbid one."""

from collections.abc import Sequence
from typing import Any, NoReturn

import jax
import jax.numpy as jnp

from jaxops._src.array.identities import identity
from jaxops._src.base import convert, dtypes, static
from jaxops._src.base.convert import TensorLike
from jaxops._src.base.declaration import op


@op("TileGrad")
def tile_grad(input: TensorLike, multiples: Sequence[int]) -> jax.Array:
    """The gradient of `tile`: the sum of the `multiples[i]` tiles along each axis `i`."""
    array = convert.tensor(input, "input", dtypes.NUMBER)
    counts = static.integers(multiples, "multiples", 1)
    pairs = list(zip(counts, array.shape, strict=False))
    if len(counts) != array.ndim or any(size % count for count, size in pairs):
        raise ValueError(f"multiples must divide each size of {array.shape}, got {counts}")
    tiles = jnp.reshape(array, [part for count, size in pairs for part in (count, size // count)])
    return tiles.sum(tuple(range(0, tiles.ndim, 2)), array.dtype)


@op("PreventGradient", strings=("input",))
def prevent_gradient(input: TensorLike, *, message: str = "") -> jax.Array:
    """`input`, through which any derivative is a `TypeError` that gives `message`."""
    reason = message.decode() if isinstance(message, bytes) else message

    def refuse(*_: Any) -> NoReturn:
        raise TypeError(
            f"prevent_gradient: this value must not be differentiated. {reason}".strip()
        )

    guarded = jax.custom_jvp(lambda x: x)
    guarded.defjvp(refuse)
    return guarded(identity(input))
