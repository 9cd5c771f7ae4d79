"""Computes with concrete 64-bit operands in 64 bits, even where JAX's 64-bit types are off.

Cutting the operands first would wrap a sum around, so it is the result that is cut.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaxops._src.base import convert, dtypes, symbolic
from jaxops._src.base.routes import Arguments, Route
from jaxops._src.base.tracing import as_jax, evaluated_if_concrete, is_traced

_INTEGERS = frozenset(map(np.dtype, (np.int64, np.uint64)))
_NUMBERS = _INTEGERS | {np.dtype(np.float64)}


def route(operands: tuple[str, ...], *, floats: bool = False) -> Route:
    """For `operands` of one dtype. With `floats`, `float64` is kept as the integers are."""
    kept = _NUMBERS if floats else _INTEGERS

    def wide_dtype(value: Any) -> np.dtype | None:
        if isinstance(value, list | tuple):
            return next((dtype for dtype in map(wide_dtype, value) if dtype is not None), None)
        is_wide = isinstance(value, np.ndarray | np.generic) and value.dtype in kept
        return value.dtype if is_wide else None

    def applies(value: Any) -> bool:
        return not jax.enable_x64.value and wide_dtype(value) is not None

    def detour(function: Callable[..., Any], given: Arguments, others: Arguments) -> Any:
        leaves = symbolic.leaves((given, others))
        if is_traced(*leaves) or symbolic.holds(leaves):
            return function(**given, **others)
        dtype = wide_dtype(list(given.values()))
        narrow = dtypes.on_device(dtype)

        # An op's earlier result stands for the 64-bit array that it would be in TensorFlow.
        def widened(x: Any) -> Any:
            return np.asarray(x, dtype) if getattr(x, "dtype", None) == narrow else x

        with jax.enable_x64(True):
            arguments = jax.tree.map(widened, given) | others
            result = evaluated_if_concrete(lambda: function(**arguments))
        return jax.tree.map(_narrowed, result)

    return Route(operands, applies, detour)


def _narrowed(part: Any) -> Any:
    if not isinstance(part, jax.Array) or part.dtype == dtypes.on_device(part.dtype):
        return part
    return as_jax(convert.tensor(np.asarray(part), "the result"))
