"""Reads TensorFlow's encoding of a NumPy index."""

from __future__ import annotations

from typing import Any, NamedTuple

from jax.core import max_dim, min_dim

from jaxops._src.base import static, symbolic


class Span(NamedTuple):
    """Every `step`-th position from `start` up to `stop`, which may be symbolic sizes."""

    start: int
    stop: int
    step: int = 1
    backwards: bool = False

    @classmethod
    def of(cls, start: int | None, stop: int | None, step: int, size: int) -> Span:
        """The positions of `start:stop:step` on an axis of `size`."""

        def bound(index: int | None, default: int) -> int:
            if index is None:
                return default
            index += (size if symbolic.exceeds(0, index) else 0) + int(step < 0)
            return min_dim(max_dim(index, 0), size)

        low, high = (start, stop) if step > 0 else (stop, start)
        first, end = bound(low, 0), bound(high, size)
        span = cls(first, max_dim(first, end), abs(step), step < 0)
        skipped = (span.stop - first - 1) % span.step if step < 0 and span.length else 0
        return span._replace(start=first + skipped)

    @property
    def length(self) -> int:
        return max_dim((self.stop - self.start - 1) // self.step + 1, 0)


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
) -> tuple[list[Span], tuple[int, ...]]:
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

    spans: list[Span] = []
    sizes: list[int] = []
    for entry in range(len(starts) + (not ellipses)):
        if entry in ellipses or entry == len(starts):
            whole = shape[len(spans) :][:skipped]
            spans += (Span(0, size) for size in whole)
            sizes += whole
        elif entry in new_axes:
            sizes.append(1)
        elif steps[entry] == 0:
            raise ValueError(f"strides must not hold 0, got {steps}")
        elif entry in shrunk:
            index, size = starts[entry], shape[len(spans)]
            position = index + size if symbolic.exceeds(0, index) else index
            if symbolic.exceeds(0, position) or symbolic.exceeds(position + 1, size):
                raise ValueError(f"index {index} is out of range for an axis of size {size}")
            spans.append(Span(position, position + 1))
        else:
            start = None if entry in open_starts else starts[entry]
            stop = None if entry in open_stops else stops[entry]
            spans.append(Span.of(start, stop, steps[entry], shape[len(spans)]))
            sizes.append(spans[-1].length)
    return spans, tuple(sizes)


def as_slices(spans: list[Span]) -> tuple[slice, ...]:
    return tuple(
        slice(stop - 1, start - 1 if start else None, -step)
        if backwards and stop
        else slice(start, stop, step)
        for start, stop, step, backwards in spans
    )
