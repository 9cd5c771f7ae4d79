from __future__ import annotations

from jaxops._src.sparse import operators

operators.install()
