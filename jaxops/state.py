"""Containers: immutable pytrees of a fixed capacity."""

from jaxops._src.state.sparse_accumulator import SparseAccumulator
from jaxops._src.state.tensors_map import TensorsMap

__all__ = [
    "SparseAccumulator",
    "TensorsMap",
]
