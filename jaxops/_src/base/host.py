"""Arguments of host ops, which are NumPy arrays and keep their 64-bit types."""

from __future__ import annotations

import functools
import os
import re
from typing import Any, cast

import jax
import numpy as np

from jaxops._src.base import dtypes, strings
from jaxops._src.base.routes import Function
from jaxops._src.base.tracing import TracedArgumentError, is_traced, is_tracing

_FOLDED_URL = re.compile(r"(s3|gs|gcs|az|abfs|memory|https?):/[^/]")


def require_untraced(value: Any, name: str) -> None:
    if is_traced(*jax.tree.leaves(value)):
        raise TracedArgumentError(
            f"{name} is traced, and this op runs on the host; call it outside jit"
        )


def require_no_trace() -> None:
    """Guards a change on the host. Traced, it would happen once, however often the program runs."""
    if is_tracing():
        raise TypeError(
            "it changes something on the host, which a traced function would do once and not on "
            "each run; call it outside jit, vmap, grad and loops, and pass its result in"
        )


def outside_traces(function: Function) -> Function:
    """`function`, behind `require_no_trace`."""

    @functools.wraps(function)
    def guarded(*args: Any, **kwargs: Any) -> Any:
        require_no_trace()
        return function(*args, **kwargs)

    return cast(Function, guarded)


def array(value: Any, name: str, kind: dtypes.Kind | None = None) -> np.ndarray:
    """`value` as an array of `kind`, or with none, of any numbers or of strings."""
    require_untraced(value, name)
    if kind is None and strings.holds_text(value):
        return strings.as_text(value, name)
    result, kind = np.asarray(value), kind or dtypes.ANY
    if result.dtype not in kind.dtypes:
        raise TypeError(f"{name} must be of {kind.description}, got {result.dtype}")
    return result


def text(value: Any, name: str) -> np.ndarray:
    # Looking through a long list for tracers would cost more than most ops do.
    try:
        return strings.as_text(value, name)
    except TypeError:
        require_untraced(value, name)
        raise


def string(value: Any, name: str) -> bytes:
    given = text(value, name)
    if given.ndim:
        raise ValueError(f"{name} must be a single string, got shape {given.shape}")
    return given.item()


def path(value: Any, name: str) -> str:
    """A local path or a URL, for the functions of `files`."""
    text = os.fsdecode(value if isinstance(value, str | os.PathLike) else string(value, name))
    if isinstance(value, os.PathLike) and _FOLDED_URL.match(text):
        raise ValueError(f"{name} is {value!r}; pass a URL as a string, as Path drops a slash")
    return text.removeprefix("file://")
