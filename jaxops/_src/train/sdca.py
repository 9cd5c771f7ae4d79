"""The ops of stochastic dual coordinate ascent."""

from __future__ import annotations

from collections.abc import Sequence

import jax
import jax.numpy as jnp

from jaxops._src.base import convert, dtypes
from jaxops._src.base.checks import require
from jaxops._src.base.convert import TensorLike
from jaxops._src.base.declaration import op
from jaxops._src.train.formulas import shrunk


@op("SdcaShrinkL1")
def sdca_shrink_l1(
    weights: Sequence[TensorLike], l1: TensorLike, l2: TensorLike
) -> list[jax.Array]:
    """Each array of a list, moved toward 0 by `l1 / l2` and no further.

    >>> ops.train.sdca_shrink_l1([[2.0, 0.25, -2.0]], l1=1.0, l2=2.0)[0].tolist()
    [1.5, 0.0, -1.5]
    """
    if not isinstance(weights, list | tuple):
        raise TypeError(f"weights must be a list of arrays, got {type(weights).__name__}")
    l1, l2 = convert.scalar(l1, "l1", dtypes.FLOAT), convert.scalar(l2, "l2", dtypes.FLOAT)
    message = "l1 must not be negative and l2 must be positive, got {} and {}"
    require(lambda l1, l2: (l1 >= 0) & (l2 > 0), message, l1, l2)
    arrays = [jnp.asarray(convert.tensor(part, "weights", dtypes.FLOAT)) for part in weights]
    return [shrunk(part, (l1 / l2.astype(l1.dtype)).astype(part.dtype)) for part in arrays]
