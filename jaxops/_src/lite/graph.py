"""A model between the file and the layers: tensors, and the builtins that join them."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from jaxops._src.lite.params import QuantizationParams

ABSENT = -1
"""The index of an optional input that is left out."""

WEIGHTED = ("fully_connected", "conv_2d", "depthwise_conv_2d")
"""The builtins whose inputs are data, weights and a bias."""


class TensorInfo(NamedTuple):
    name: str
    shape: tuple[int, ...]
    dtype: np.dtype
    params: QuantizationParams | None = None
    constant: np.ndarray | None = None

    @property
    def holds_indices(self) -> bool:
        return self.dtype in (np.int32, np.int64)


class Node(NamedTuple):
    builtin: str
    inputs: tuple[int, ...]
    output: int
    options: dict[str, Any]


class Graph(NamedTuple):
    """Nodes are in the order in which they run, and name tensors by their index."""

    tensors: list[TensorInfo]
    nodes: list[Node]
    inputs: list[int]
    outputs: list[int]

    def layers(self) -> dict[str, Node]:
        """The nodes, by the names that users see."""
        return {f"{node.builtin}_{index}": node for index, node in enumerate(self.nodes)}
