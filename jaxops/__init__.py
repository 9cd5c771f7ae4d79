"""TensorFlow's op layer as pure JAX functions."""

import importlib
from typing import TYPE_CHECKING

from jaxops._src.base.checks import checks
from jaxops._src.base.scopes import scope_functions
from jaxops._src.base.sizes import Padded
from jaxops._src.base.wide import Wide, wide

_NAMESPACES = ("io", "lite", "math", "nn", "quantization", "raw_ops", "sparse", "state", "summary")

if TYPE_CHECKING:
    from jaxops import io, lite, math, nn, quantization, raw_ops, sparse, state, summary
    from jaxops._core import *  # noqa: F403
else:

    def __getattr__(name: str) -> object:
        """Loads a namespace on first use, so that a program pays only for those that it needs."""
        if name not in __all__:
            raise AttributeError(f"module 'jaxops' has no attribute {name!r}")
        if name in _NAMESPACES:
            return importlib.import_module(f"jaxops.{name}")
        return globals().setdefault(name, getattr(importlib.import_module("jaxops._core"), name))

    def __dir__() -> list[str]:
        return __all__


__version__ = "0.1.0"

with_name, with_sub_scope = scope_functions(__name__)

__all__ = [
    "Padded",
    "Wide",
    "checks",
    "io",
    "lite",
    "math",
    "nn",
    "quantization",
    "raw_ops",
    "set_size",
    "sparse",
    "state",
    "summary",
    "where",
    "wide",
    "with_name",
    "with_sub_scope",
]
