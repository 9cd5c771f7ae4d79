"""Builds the functions of `jaxops.raw_ops`, each on first use."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Callable
from typing import Any

import jax

from jaxops._src.base.declaration import DECLARATIONS, entry_point
from jaxops._src.base.errors import Caller
from jaxops._src.base.raw import Adapter


def raw_op(tf_op: str) -> Callable[..., Any]:
    function, twin = DECLARATIONS[tf_op]
    adapter = Adapter(tf_op, function, twin)

    def call(*, name: str | None = None, **given: Any) -> Any:
        with contextlib.nullcontext() if name is None else jax.named_scope(name):
            return adapter.outputs((twin.calls or function)(**adapter.arguments(given)))

    call.__name__ = call.__qualname__ = tf_op
    call.__module__ = "jaxops.raw_ops"
    call.__doc__ = f"`{function.__name__}` with the keywords and outputs of `tf.raw_ops.{tf_op}`."
    call.__dict__["__signature__"] = inspect.Signature(
        [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default)
            for name, default in (adapter.defaults | {"name": None}).items()
        ]
    )
    return entry_point(Caller(f"{tf_op} ({function.__name__})", function.__name__), call)
