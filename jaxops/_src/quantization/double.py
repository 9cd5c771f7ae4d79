"""Where `lite` finds `Double`."""

from __future__ import annotations

from jaxops._src.math.double import Double

__all__ = ["Double"]
