"""Where `lite` finds `Double`."""

from jaxops._src.math.double import Double

__all__ = ["Double"]
