"""TensorFlow's op layer as pure JAX functions."""

from jaxops import math, nn, quantization, raw_ops, sparse, summary
from jaxops._src.array.search import where
from jaxops._src.base.checks import checks
from jaxops._src.base.scopes import scope_functions
from jaxops._src.base.sizes import Padded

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
