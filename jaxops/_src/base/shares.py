"""Runs a function on each device's share of some rows. `rows` spreads a first axis over a mesh."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax import lax
from jax.sharding import NamedSharding


def explicit_axes(x: Any) -> tuple[str, ...]:
    """The `Explicit` mesh axes that `x` is spread over. JAX refuses most indexing of it then."""
    return tuple(jax.tree.leaves(tuple(jax.typeof(x).sharding.spec)))


def replicated(x: jax.Array) -> jax.Array:
    sharding = jax.typeof(x).sharding
    return jax.sharding.reshard(x, sharding.update(spec=jax.P())) if explicit_axes(x) else x


def spread_like(x: jax.Array, other: jax.Array) -> jax.Array:
    return jax.sharding.reshard(
        x, jax.typeof(x).sharding.update(spec=jax.typeof(other).sharding.spec)
    )


def count_of(rows: NamedSharding) -> int:
    return rows.mesh.shape[rows.spec[0]]


def require_even(rows: NamedSharding, table: Any, name: str) -> None:
    if not np.ndim(table) or len(table) % count_of(rows):
        raise ValueError(
            f"{name} must have a multiple of {count_of(rows)} rows, got shape {np.shape(table)}"
        )


def placed(rows: NamedSharding, arrays: Any) -> Any:
    """`arrays`, spread by rows if that is part of their type, as it is on an `Explicit` axis."""
    return jax.sharding.reshard(arrays, rows) if rows.spec[0] in rows.mesh.explicit_axes else arrays


def first_row(rows: NamedSharding, share: jax.Array) -> jax.Array:
    return lax.axis_index(rows.spec[0]).astype(int) * len(share)


def mapped(rows: NamedSharding, function: Callable[..., Any], spread: Any, *whole: Any) -> Any:
    """`function` gets a share of `spread` and all of `whole`. Its results are shares too."""
    return _on_devices(rows, rows.spec, function, spread, *whole)


def summed(rows: NamedSharding, function: Callable[..., Any], spread: Any, *whole: Any) -> Any:
    """`mapped`, with the results added up. The sum is spread if its rows divide evenly."""
    stack = jax.eval_shape(
        lambda *operands: mapped(rows, lambda *own: function(*own)[None], *operands), spread, *whole
    )
    is_even = stack.ndim > 1 and stack.size > 0 and stack.shape[1] % count_of(rows) == 0

    def add(*own: Any) -> jax.Array:
        part, axis = function(*own), rows.spec[0]
        return lax.psum_scatter(part, axis, tiled=True) if is_even else lax.psum(part, axis)

    return _on_devices(rows, rows.spec if is_even else jax.P(), add, spread, *whole)


def _on_devices(
    rows: NamedSharding, result: jax.P, function: Callable[..., Any], *operands: Any
) -> Any:
    specs = (rows.spec, *[jax.P()] * (len(operands) - 1))
    if rows.spec[0] in rows.mesh.explicit_axes:  # There, `shard_map` does not move its operands.
        operands = jax.sharding.reshard(operands, tuple(rows.update(spec=spec) for spec in specs))
    return jax.shard_map(function, mesh=rows.mesh, in_specs=specs, out_specs=result)(*operands)
