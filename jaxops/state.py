"""Containers: immutable pytrees of a fixed capacity."""

from jaxops._src.state.barrier import Barrier
from jaxops._src.state.queue import Queue
from jaxops._src.state.sparse_accumulator import SparseAccumulator
from jaxops._src.state.staging_area import StagingArea
from jaxops._src.state.staging_map import StagingMap
from jaxops._src.state.tensors_map import TensorsMap

__all__ = [
    "Barrier",
    "Queue",
    "SparseAccumulator",
    "StagingArea",
    "StagingMap",
    "TensorsMap",
]
