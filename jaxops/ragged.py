"""Ragged tensors, whose rows differ in length, as plain values and row splits."""

from jaxops._src.ragged.conversion import ragged_tensor_to_sparse, ragged_tensor_to_tensor
from jaxops._src.ragged.counting import ragged_bincount
from jaxops._src.ragged.cross import CrossedRows, ragged_cross
from jaxops._src.ragged.gathering import ragged_gather
from jaxops._src.ragged.partitions import RaggedParts
from jaxops._src.ragged.ranges import Ranges, ragged_range
from jaxops._src.ragged.variants import (
    RaggedVariant,
    ragged_tensor_from_variant,
    ragged_tensor_to_variant,
)

__all__ = [
    "CrossedRows",
    "RaggedParts",
    "RaggedVariant",
    "Ranges",
    "ragged_bincount",
    "ragged_cross",
    "ragged_gather",
    "ragged_range",
    "ragged_tensor_from_variant",
    "ragged_tensor_to_sparse",
    "ragged_tensor_to_tensor",
    "ragged_tensor_to_variant",
]
