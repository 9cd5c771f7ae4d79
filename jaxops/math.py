"""Elementwise functions, reductions and segments."""

from jaxops._src.math.arithmetic import add

__all__ = [
    "add",
]
