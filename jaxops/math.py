"""Elementwise arithmetic."""

from jaxops._src.math.arithmetic import add

__all__ = ["add"]
