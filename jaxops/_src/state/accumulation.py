"""What the dense and the sparse accumulator share: steps, counts, and the taking of a result."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxops._src.base import convert, dtypes, static
from jaxops._src.base.checks import require
from jaxops._src.base.convert import Tensor
from jaxops._src.state import container


def initial_fields(reduction_type: str) -> dict[str, Any]:
    return {
        "num_accumulated": jnp.zeros((), int),
        "global_step": jnp.zeros((), int),
        "failed": jnp.zeros((), bool),
        "reduction_type": static.choice(reduction_type, "reduction_type", ("MEAN", "SUM")),
    }


def is_fresh(handle: Any, local_step: jax.Array) -> jax.Array:
    return local_step.astype(int) >= handle.global_step


def required_count(handle: Any, num_required: Any) -> Tensor:
    least = convert.tensor(num_required, "num_required", dtypes.INTEGER, rank=0)
    require(lambda least: least >= 1, "num_required must be at least 1, got {}", least)
    message = "{} gradients are required, and the accumulator has {}"
    require(
        lambda least, held: least.astype(held.dtype) <= held, message, least, handle.num_accumulated
    )
    last = np.iinfo(handle.global_step.dtype).max
    require(lambda step: step < last, "no global step is left after {}", handle.global_step)
    return least


def taken(
    handle: Any, least: jax.Array, counts: jax.Array, /, **empty: Any
) -> tuple[Any, jax.Array, jax.Array]:
    """The emptied accumulator, its sums or their means over `counts`, and whether it had enough."""
    succeeds = (least >= 1) & (least.astype(int) <= handle.num_accumulated)
    values = handle.sums
    if handle.reduction_type == "MEAN":
        divisors = jnp.maximum(counts, 1).astype(dtypes.accumulator(values.dtype))
        divisors = jnp.expand_dims(divisors, range(counts.ndim, values.ndim))
        values = (values.astype(divisors.dtype) / divisors).astype(values.dtype)
    emptied = container.changed_if(
        handle, succeeds, sums=0, num_accumulated=0, global_step=handle.global_step + 1, **empty
    )
    return emptied, values, succeeds
