"""Reads TensorFlow's encoding of a NumPy index."""

from typing import Any

from jaxops._src.base import static


def strided_index(
    shape: tuple[int, ...],
    begin: Any,
    end: Any,
    strides: Any,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
) -> tuple[list[range], tuple[int, ...]]:
    """The positions that a strided slice takes along each axis of `shape`, and its own shape."""
    starts, stops = static.integers(begin, "begin"), static.integers(end, "end")
    steps = (1,) * len(starts) if strides is None else static.integers(strides, "strides")
    if not len(starts) == len(stops) == len(steps):
        raise ValueError(f"begin, end and strides must be equally long, got {starts, stops, steps}")

    def marked(mask: Any, name: str) -> set[int]:
        bits = static.integer(mask, name)
        return {entry for entry in range(len(starts)) if bits >> entry & 1}

    open_starts, open_stops = marked(begin_mask, "begin_mask"), marked(end_mask, "end_mask")
    ellipses, shrunk = (
        marked(ellipsis_mask, "ellipsis_mask"),
        marked(shrink_axis_mask, "shrink_axis_mask"),
    )
    new_axes = marked(new_axis_mask, "new_axis_mask") - ellipses
    skipped = len(shape) - (len(starts) - len(ellipses) - len(new_axes))
    if len(ellipses) > 1:
        raise ValueError(f"ellipsis_mask must have at most one bit set, got {ellipsis_mask}")
    if skipped < 0:
        raise ValueError(f"begin {starts} has too many entries for shape {shape}")

    ranges: list[range] = []
    sizes: list[int] = []
    for entry in range(len(starts) + (not ellipses)):
        if entry in ellipses or entry == len(starts):
            whole = shape[len(ranges) :][:skipped]
            ranges += map(range, whole)
            sizes += whole
        elif entry in new_axes:
            sizes.append(1)
        elif steps[entry] == 0:
            raise ValueError(f"strides must not hold 0, got {steps}")
        elif entry in shrunk:
            size = shape[len(ranges)]
            if not -size <= starts[entry] < size:
                raise ValueError(
                    f"index {starts[entry]} is out of range for an axis of size {size}"
                )
            ranges.append(range(starts[entry] % size, starts[entry] % size + 1))
        else:
            start = None if entry in open_starts else starts[entry]
            stop = None if entry in open_stops else stops[entry]
            taken = range(*slice(start, stop, steps[entry]).indices(shape[len(ranges)]))
            ranges.append(taken or range(0))
            sizes.append(len(taken))
    return ranges, tuple(sizes)


def as_slices(ranges: list[range]) -> tuple[slice, ...]:
    return tuple(slice(r.start, None if r.stop < 0 else r.stop, r.step) for r in ranges)
