"""TensorFlow's op layer as pure JAX functions."""

import importlib
from typing import TYPE_CHECKING

from jaxops._src.array.search import where
from jaxops._src.base.checks import checks
from jaxops._src.base.scopes import scope_functions
from jaxops._src.base.sizes import Padded

if TYPE_CHECKING:
    from jaxops import math, nn, quantization, raw_ops, sparse, summary
else:

    def __getattr__(name: str) -> object:
        """Loads a namespace on first use, so that a program pays only for those that it needs."""
        if name not in __all__:
            raise AttributeError(f"module 'jaxops' has no attribute {name!r}")
        return importlib.import_module(f"jaxops.{name}")

    def __dir__() -> list[str]:
        return __all__


__version__ = "0.1.0"

with_name, with_sub_scope = scope_functions(__name__)

__all__ = [
    "Padded",
    "checks",
    "math",
    "nn",
    "quantization",
    "raw_ops",
    "sparse",
    "summary",
    "where",
    "with_name",
    "with_sub_scope",
]
