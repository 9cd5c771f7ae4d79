"""Decides what stays concrete under a trace: small integers that come from concrete arguments.

Shapes are worked out with ops and with Python's operators alike. Both keep a NumPy array concrete,
whereas either would trace a JAX array.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaxops._src.base import dtypes, symbolic
from jaxops._src.base.tracing import MOST_KEPT_STATIC, evaluated_if_concrete, is_traced, is_tracing

_WHOLE = dtypes.INTEGER.dtypes | dtypes.BOOL.dtypes
_DATA = (jax.Array, np.ndarray, np.generic, np.dtype, type, int, float, complex, str, bytes, range)


def kept(result: Any, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    """The `result` of an op's call, with its small integer and bool arrays in NumPy if need be."""
    may_count = result.dtype in _WHOLE if isinstance(result, jax.Array) else not _is_part(result)
    if not (may_count and is_tracing()):
        return result
    small = [part for part in jax.tree.leaves(result, _is_part) if _is_small(part)]
    if not small or not all(map(_is_concrete, symbolic.leaves((args, kwargs)))):
        return result
    if is_traced(*small):
        result = evaluated_if_concrete(lambda: function(*args, **kwargs))
    return jax.tree.map(lambda x: np.array(x) if _is_small(x) else x, result, is_leaf=_is_part)


def _is_part(value: Any) -> bool:
    return not isinstance(value, (list, tuple))


def _is_small(value: Any) -> bool:
    return (
        isinstance(value, jax.Array)
        and value.dtype in _WHOLE
        and not symbolic.holds(value.shape)
        and value.size <= MOST_KEPT_STATIC
    )


def _is_concrete(value: Any) -> bool:
    """A function, or an object of an unknown class, may hold a traced value."""
    return isinstance(value, _DATA) and not is_traced(value) and not symbolic.holds(value)
