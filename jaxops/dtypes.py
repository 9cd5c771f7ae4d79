"""Conversions between element types."""

from jaxops._src.math.casts import bitcast, cast
from jaxops._src.math.parts import complex
from jaxops._src.strings.formatting import as_string

__all__ = [
    "as_string",
    "bitcast",
    "cast",
    "complex",
]
