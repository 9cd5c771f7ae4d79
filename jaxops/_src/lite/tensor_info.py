"""What a model's file says of one tensor."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from jaxops._src.lite.params import QuantizationParams

DTYPES = {
    name: np.dtype(name)
    for name in [
        "bool",
        "int8",
        "uint8",
        "int16",
        "uint16",
        "int32",
        "uint32",
        "int64",
        "float16",
        "float32",
        "complex64",
    ]
} | {"int4": np.dtype(np.int8)}
"""The schema's types that hold numbers and are supported, and the arrays that hold them."""


class Sparsity(NamedTuple):
    """The schema's description of a pattern, and the flat position of each value that is stored."""

    table: Any
    positions: np.ndarray


class TensorInfo(NamedTuple):
    """`type` is the schema's, in lower case. An input may have any size along its `open_axes`."""

    name: str
    shape: tuple[int, ...]
    type: str
    params: QuantizationParams | None = None
    constant: np.ndarray | None = None
    is_variable: bool = False
    open_axes: tuple[int, ...] = ()
    sparsity: Sparsity | None = None

    @property
    def dtype(self) -> np.dtype:
        return DTYPES[self.type]

    @property
    def is_quantized(self) -> bool:
        """Wider integers with a scale are biases, which their layer scales."""
        return self.params is not None and self.dtype.itemsize <= 2

    @property
    def kind(self) -> str:
        """The type, with `q` before it if it is quantized."""
        return "q" * self.is_quantized + self.type

    @property
    def is_per_channel(self) -> bool:
        return self.params is not None and self.params.axis is not None

    @property
    def grid(self) -> QuantizationParams:
        """`params`, where there must be some."""
        if self.params is None:
            raise ValueError(f"the {self.type} tensor {self.name!r} has no scale")
        return self.params


NO_TENSOR = TensorInfo("", (), "none")
"""In place of an optional input that is left out."""
