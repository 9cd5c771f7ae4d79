"""Under `shard_map`, loop carries and cotangents must vary over the same mesh axes as the data."""

from __future__ import annotations

from typing import Any

import jax
from jax import lax


def varying_like(value: Any, *others: Any) -> Any:
    """`value`, marked as varying over every mesh axis over which any of `others` varies."""
    missing = frozenset().union(*map(_axes, others)) - _axes(value)
    return lax.pcast(value, tuple(missing), to="varying") if missing else value


def varying_together(*values: Any) -> list[Any]:
    """Call it ahead of a `custom_vjp`: its transpose sums the cotangent of a replicated value."""
    return [varying_like(value, *values) for value in values]


def _axes(value: Any) -> frozenset[Any]:
    return jax.typeof(value).manual_axis_type.varying
