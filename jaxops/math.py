"""Elementwise functions, reductions and segments."""

from jaxops._src.array.reordering import invert_permutation
from jaxops._src.math.arithmetic import add

__all__ = [
    "add",
    "invert_permutation",
]
