"""Slices of tensors, as checkpoints describe and name them."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

_MOST_AXES = 64
_MOST_ELEMENTS = 2**58
_EXTENT = r"(?:-|\d{1,18},\d{1,18})"
_SPEC = re.compile(rf"(?:\d{{1,18}} )+{_EXTENT}(?::{_EXTENT})*", re.ASCII)


class Extent(NamedTuple):
    start: int
    length: int


WHOLE_AXIS = Extent(0, -1)


class Slice(NamedTuple):
    """A box in a tensor of `full_shape`."""

    full_shape: tuple[int, ...]
    extents: tuple[Extent, ...]

    @property
    def ranges(self) -> list[range]:
        return [
            range(size) if extent == WHOLE_AXIS else range(extent.start, sum(extent))
            for size, extent in zip(self.full_shape, self.extents, strict=True)
        ]

    @property
    def shape(self) -> tuple[int, ...]:
        is_whole = self.extents == (WHOLE_AXIS,) * len(self.full_shape)
        return self.full_shape if is_whole else tuple(map(len, self.ranges))

    @property
    def fits(self) -> bool:
        return len(self.extents) == len(self.full_shape) and all(
            extent == WHOLE_AXIS or 0 <= extent.start < sum(extent) <= size
            for size, extent in zip(self.full_shape, self.extents, strict=True)
        )

    def __str__(self) -> str:
        extents = ("-" if e == WHOLE_AXIS else f"{e.start},{e.length}" for e in self.extents)
        return " ".join([*map(str, self.full_shape), ":".join(extents)])


def is_possible(shape: tuple[int, ...]) -> bool:
    """Whether NumPy can describe an array of this shape, for every dtype."""
    if len(shape) > _MOST_AXES or min(shape, default=0) < 0:
        return False
    return math.prod(filter(None, shape)) <= _MOST_ELEMENTS


def whole(shape: tuple[int, ...]) -> Slice:
    return Slice(shape, (WHOLE_AXIS,) * len(shape))


def parsed_slice(spec: str, shape: tuple[int, ...]) -> Slice:
    """The slice that `spec` describes. An empty one stands for a whole tensor of `shape`."""
    if not spec:
        return whole(shape)
    if not _SPEC.fullmatch(spec):
        raise ValueError(f"expected a shape and a slice like '4 6 0,2:-', got {spec!r}")
    *sizes, box = spec.split(" ")
    extents = (WHOLE_AXIS if e == "-" else Extent(*map(int, e.split(","))) for e in box.split(":"))
    part = Slice(tuple(map(int, sizes)), tuple(extents))
    if not is_possible(part.full_shape):
        raise ValueError(f"no tensor has the shape in {spec!r}")
    if not part.fits:
        raise ValueError(f"the slice {spec!r} is empty or does not fit its shape")
    return part


def shared_ranges(a: Slice, b: Slice) -> list[range]:
    pairs = zip(a.ranges, b.ranges, strict=True)
    return [range(max(x.start, y.start), min(x.stop, y.stop)) for x, y in pairs]


def require_disjoint(parts: Sequence[Slice], tensor: str) -> None:
    """Slices without elements count as having one along each empty axis."""
    if len(parts) < 2:
        return
    starts = np.array([[axis.start for axis in part.ranges] for part in parts])
    stops = np.array([[max(axis.stop, 1) for axis in part.ranges] for part in parts])
    for i in range(1, len(parts)):
        meets = ((starts[:i] < stops[i]) & (starts[i] < stops[:i])).all(axis=1)
        if meets.any():
            earlier = parts[meets.argmax()]
            raise ValueError(f"{tensor} is repeated: '{earlier}' and '{parts[i]}' overlap")


def slice_key(name: bytes, part: Slice) -> bytes:
    """A slice's key in a table. It sorts as its name and numbers do, and before every name."""
    escaped = re.sub(b"[\0\xff]", lambda found: found[0] + bytes([found[0][0] ^ 0xFF]), name)
    rank = bytes([1, len(part.extents)] if part.extents else [0])
    numbers = b"".join(_ordered(number) for extent in part.extents for number in extent)
    return b"\0" + escaped + b"\0\1" + rank + numbers


def _ordered(number: int) -> bytes:
    """Big-endian, behind as many one bits as it has bytes."""
    if number == -1:
        return b"\x7f"
    size = number.bit_length() // 7 + 1
    return ((2**size - 1) << 7 * size | number).to_bytes(size)
