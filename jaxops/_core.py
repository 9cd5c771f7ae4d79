"""The ops that stand at the top level, which load together on first use."""

from jaxops._src.array.search import where
from jaxops._src.sparse.sets import set_size

__all__ = [
    "set_size",
    "where",
]
