"""A tensor that lies in a checkpoint in pieces, of which any slice can be put together."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from jaxops._src.checkpoint.slices import Slice, require_disjoint, shared_ranges
from jaxops._src.io.tensor_proto import numbered_type

Parts = dict[bytes, list[tuple[Slice, np.ndarray]]]
"""What is to be saved: for each name, its slices with their values."""


class Piece(NamedTuple):
    """`require_room` raises unless the piece's file is large enough to hold it."""

    part: Slice
    read: Callable[[np.dtype], np.ndarray]
    require_room: Callable[[np.dtype], None] = lambda _: None


class StoredTensor(NamedTuple):
    """`label` is what errors call it."""

    label: str
    shape: tuple[int, ...]
    type_number: int
    pieces: list[Piece]

    @property
    def dtype(self) -> np.dtype | None:
        return numbered_type(self.type_number)

    def covers(self, wanted: Slice) -> bool:
        shared = (shared_ranges(piece.part, wanted) for piece in self.pieces)
        return sum(math.prod(map(len, ranges)) for ranges in shared) >= math.prod(wanted.shape)

    def read(self, wanted: Slice) -> np.ndarray:
        """Each piece that is needed is read whole, because it has one checksum."""
        dtype = self.dtype
        if dtype is None:
            raise ValueError(f"{self.label} has type {self.type_number}, which has no NumPy form")
        if wanted.full_shape != self.shape:
            raise ValueError(f"{self.label} has shape {self.shape}, expected {wanted.full_shape}")
        needed = self._needed_for(wanted)
        for piece in needed:
            piece.require_room(dtype)
        if len(needed) == 1 and needed[0].part.shape == wanted.shape:
            return needed[0].read(dtype)
        result = np.empty(wanted.shape, dtype)
        for piece in needed:
            shared = shared_ranges(piece.part, wanted)
            result[_within(wanted, shared)] = piece.read(dtype)[_within(piece.part, shared)]
        return result

    def _needed_for(self, wanted: Slice) -> list[Piece]:
        if all(self.shape) and [piece.part for piece in self.pieces] == [wanted]:
            return self.pieces
        needed = [piece for piece in self.pieces if all(shared_ranges(piece.part, wanted))]
        require_disjoint([piece.part for piece in needed], self.label)
        if not self.covers(wanted):
            raise ValueError(f"{self.label} is stored in slices that do not cover '{wanted}'")
        return needed


def joined(files: Iterable[dict[bytes, StoredTensor]]) -> dict[bytes, StoredTensor]:
    """The tensors of several files, each with its pieces from all of them."""
    tensors: dict[bytes, StoredTensor] = {}
    for file in files:
        for name, tensor in file.items():
            known = tensors.setdefault(name, tensor._replace(pieces=[]))
            if (known.shape, known.type_number) != (tensor.shape, tensor.type_number):
                raise ValueError(
                    f"{known.label} is {known.dtype} of shape {known.shape}, "
                    f"but {tensor.label} is {tensor.dtype} of shape {tensor.shape}"
                )
            known.pieces.extend(tensor.pieces)
    return tensors


def shown(name: bytes) -> str:
    return name.decode(errors="surrogateescape")


def label_of(name: bytes, path: str) -> str:
    return f"tensor {shown(name)!r} in the file {path}"


def _within(part: Slice, ranges: list[range]) -> tuple[slice, ...]:
    pairs = zip(part.ranges, ranges, strict=True)
    return tuple(
        slice(inner.start - outer.start, inner.stop - outer.start) for outer, inner in pairs
    )
