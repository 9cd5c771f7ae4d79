"""Refuses a concrete sum or product of integers that wraps around.

With 64-bit types off, a sparse tensor holds TensorFlow's `int64` values as `int32`, and no longer
knows which of the two it was given.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaxops._src.base.tracing import evaluated_if_concrete, is_traced

_INT32 = np.dtype(np.int32)


def refused(compute: Callable[..., Any], *values: Any, pattern: Any = None) -> None:
    """Raises if `compute(*values)` wraps around. It adds or multiplies along `pattern`."""
    if values[0].dtype != _INT32 or jax.enable_x64.value:
        return
    if is_traced(*values, *jax.tree.leaves(pattern)):
        return
    floats = [np.asarray(part, np.float32) for part in values]
    largest_term = math.prod(float(abs(part).max(initial=1)) for part in floats)
    if largest_term * sum(part.size for part in floats) < 2**30:
        return
    # The two differ by a multiple of 2**32, and by far less for rounding.
    exact, rough = (np.asarray(evaluated_if_concrete(compute, *x)) for x in (values, floats))
    if (wraps := abs(rough - exact) >= 2**31).any():
        raise error_for(rough[wraps][0])


def error_for(value: float) -> ValueError:
    return ValueError(
        f"the result holds about {value:.4g}, which does not fit int32; "
        "64-bit values need jax_enable_x64"
    )
