"""Containers: immutable pytrees of a fixed capacity."""

from jaxops._src.state.barrier import Barrier
from jaxops._src.state.dense_accumulator import Accumulator
from jaxops._src.state.hash_table import HashTable
from jaxops._src.state.queue import Queue
from jaxops._src.state.sparse_accumulator import SparseAccumulator
from jaxops._src.state.staging_area import StagingArea
from jaxops._src.state.staging_map import StagingMap
from jaxops._src.state.tensor_list import TensorList
from jaxops._src.state.tensors_map import TensorsMap

__all__ = [
    "Accumulator",
    "Barrier",
    "HashTable",
    "Queue",
    "SparseAccumulator",
    "StagingArea",
    "StagingMap",
    "TensorList",
    "TensorsMap",
]
