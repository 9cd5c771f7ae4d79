"""Conversions between element types."""

from jaxops._src.math.casts import bitcast, cast
from jaxops._src.math.parts import complex

__all__ = [
    "bitcast",
    "cast",
    "complex",
]
