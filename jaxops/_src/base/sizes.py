"""Results whose size depends on the data."""

from __future__ import annotations

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxops._src.base import dtypes, ieee, static, symbolic
from jaxops._src.base.checks import require
from jaxops._src.base.declaration import outputs
from jaxops._src.base.errors import current_op
from jaxops._src.base.tracing import TracedSizeError, array_module, is_traced, on_host


@outputs
class Padded(NamedTuple):
    """A dense result, padded along its first axis to the `size=` that was asked for.

    Attributes:
        value: The op's usual result. Padding is 0, or -1 in arrays of indices.
        count: The number of rows that are real. Above `size`, the result has overflowed.
    """

    value: Any
    count: jax.Array  # type: ignore[assignment]


def optional_size(size: Any) -> int | None:
    return None if size is None else static.integer(size, "size", 0)


def known_count(count: Any, keyword: str = "size") -> int:
    """`count` as an `int`, for a result that must have exactly that size."""
    if is_traced(count):
        raise TracedSizeError(
            "the size of the result depends on traced values; "
            f"call {current_op().function} with {keyword}="
        )
    return int(count)


def require_room(count: Any, size: int) -> None:
    require(
        lambda count, size: count <= size,
        "the result has {} entries, more than size={}",
        count,
        size,
    )


def resized(array: Any, size: int, fill: Any) -> Any:
    """`array`, cut or filled up to `size` along its first axis."""
    if size == array.shape[0]:
        return array
    xp, array = array_module(array), on_host(array)
    length, *row = array.shape
    if symbolic.exceeds(length, size):
        return array[:size]
    padding = xp.broadcast_to(
        xp.asarray(fill, array.dtype), (jax.core.max_dim(size - length, 0), *row)
    )
    return xp.concatenate([array, padding])[:size]


def spoiled_if(condition: Any, values: jax.Array) -> jax.Array:
    """`values`, with floats and their derivatives turned to NaN where `condition` holds."""
    if values.dtype not in dtypes.INEXACT.dtypes:
        return values
    # Even a product with 1 would flush a subnormal number, and spoil a complex infinity.
    spoiled = values * jnp.where(condition, jnp.nan, 1).astype(values.dtype)
    return jnp.where(condition, spoiled, values)


def gradient_spoiled_if(condition: Any, values: jax.Array) -> jax.Array:
    """`spoiled_if` for the derivatives alone. On an input, it also reaches what was never read."""
    if values.dtype not in dtypes.INEXACT.dtypes:
        return values
    return ieee.differentiated_as(spoiled_if(condition, values), values)


def nan_if(condition: Any, values: jax.Array) -> jax.Array:
    """`spoiled_if` for the values alone. Gradients pass unchanged."""
    if values.dtype not in dtypes.INEXACT.dtypes:
        return values
    return values + jnp.where(condition, jnp.nan, -0.0).astype(values.dtype)
