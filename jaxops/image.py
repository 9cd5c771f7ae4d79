"""Image ops."""

from jaxops._src.image.suppression import (
    Detections,
    ScoredSelection,
    Selection,
    combined_non_max_suppression,
    non_max_suppression,
    non_max_suppression_v5,
    non_max_suppression_with_overlaps,
)

__all__ = [
    "Detections",
    "ScoredSelection",
    "Selection",
    "combined_non_max_suppression",
    "non_max_suppression",
    "non_max_suppression_v5",
    "non_max_suppression_with_overlaps",
]
