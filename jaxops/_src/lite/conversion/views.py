"""An array of the jaxpr as a view of a term.

A view transposes, broadcasts, and adds or drops axes of size 1, and none of that costs an operator.
Most rules work on the term as it lies. So a network with its channels first is transposed once,
ahead of its first convolution, and a bias is never broadcast.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxops._src.lite.conversion import terms
from jaxops._src.lite.conversion.terms import Shape, Term, Unsupported

Layout = Sequence[int | None]
"""For each axis of a term, the array's axis that lies along it, or `None` for a spare one."""


class View(NamedTuple):
    """`layout` names only axes of a size above 1. Those that it lacks are broadcast."""

    term: Term
    layout: Layout
    shape: Shape

    @classmethod
    def of(cls, value: Any) -> View:
        """A view as it is, a term as it lies, or a constant without its repetitions."""
        if isinstance(value, View):
            return value
        if isinstance(value, Term):
            return seen_as(value, range(len(value.shape)), value.shape)
        array = np.asarray(value)
        shape = array.shape
        for axis in range(array.ndim):
            first = array[(slice(None),) * axis + (slice(1),)]
            array = first if (array == first).all() else array
        return cls(terms.constant(array), _named(range(array.ndim), array.shape), shape)

    @property
    def axes(self) -> list[int]:
        """The array's axes that the term has, in the term's order."""
        return [axis for axis in self.layout if axis is not None]

    @property
    def is_constant(self) -> bool:
        return self.term.value is not None

    def sorted(self, axes: Iterable[int]) -> list[int]:
        """`axes` in the order in which they lie, after those that the term lacks."""
        return sorted(axes, key=lambda axis: self.layout.index(axis) if axis in self.layout else -1)

    def layout_with(self, axes: Iterable[int] = ()) -> list[int | None]:
        """A layout that has `axes` too, and needs no transpose."""
        layout = list(self.layout)
        if not (missing := sorted(set(axes) - set(layout))):
            return layout
        if self.axes == sorted(self.axes):
            return list(range(len(self.shape)))
        for axis in missing:
            layout = layout if None in layout else [None, *layout]
            layout[layout.index(None)] = axis
        return layout

    def full_layout(self, axes: Iterable[int] = ()) -> list[int | None]:
        """`layout_with` those `axes`, and all that are broadcast."""
        return self.layout_with([*axes, *(axis for axis, n in enumerate(self.shape) if n != 1)])

    def laid_out(self, layout: Layout) -> Term:
        """The term in `layout`, where an axis that is broadcast has the size 1."""
        shape = sizes(self.shape, [axis if axis in self.axes else None for axis in layout])
        wanted = [self.layout.index(axis) for axis in layout if axis in self.axes]
        if wanted == sorted(wanted):
            return terms.reshaped(self.term, shape)
        spare = [place for place, axis in enumerate(self.layout) if axis is None]
        if len(layout) == len(self.layout):
            wanted = [self.layout.index(a) if a in self.axes else spare.pop(0) for a in layout]
        return terms.reshaped(terms.transposed(self.term, [*spare, *wanted]), shape)

    def filled(self, layout: Layout | None = None) -> Term:
        """The whole array in `layout`, by default in its own order."""
        layout = range(len(self.shape)) if layout is None else layout
        return terms.broadcast(self.laid_out(layout), sizes(self.shape, layout))

    def merged(self, *groups: Sequence[int]) -> Term:
        """The whole array, with one axis for each group of its own."""
        shape = [math.prod(sizes(self.shape, group)) for group in groups]
        return terms.reshaped(self.filled([axis for group in groups for axis in group]), shape)

    def renamed(self, axes: dict[int, int] | Sequence[int], shape: Shape) -> View:
        """As an array of `shape`, in which each of its axes has the number `axes[axis]`."""
        return View(
            self.term, [None if axis is None else axes[axis] for axis in self.layout], shape
        )

    def image_layout(self, spatial: Sequence[int]) -> list[int | None]:
        """A layout of batch, height, width and channels, with one or two `spatial` axes inside."""
        layout = self.full_layout(spatial)
        if len(layout) == 4 and set(spatial) <= set(layout[1:3]):
            return layout
        others = [a for a in layout if a is not None and a not in spatial and self.shape[a] != 1]
        inside = [*self.sorted(spatial)]
        if len(others) + len(inside) > 4:
            raise Unsupported("over more than 4 axes")
        outer = [*[None] * (4 - len(inside) - max(len(others), 1)), *others]
        return [*outer[: 3 - len(inside)], *inside, others[-1] if others else None]


def seen_as(term: Term, layout: Layout, shape: Shape) -> View:
    """The array of `shape` whose axes `term` holds in the order of `layout`, maybe merged."""
    wanted = sizes(shape, layout)
    if [n for n in term.shape if n != 1] != [n for n in wanted if n != 1]:
        term = terms.reshaped(term, wanted)
    axes = (axis for axis in _named(layout, wanted) if axis is not None)
    return View(term, [None if n == 1 else next(axes) for n in term.shape], tuple(shape))


def sizes(shape: Sequence[int], layout: Layout) -> list[int]:
    return [1 if axis is None else shape[axis] for axis in layout]


def along(layout: Layout, entries: Sequence[Any], spare: Any) -> list[Any]:
    """For each axis of a term, the entry of the array's axis there."""
    return [spare if axis is None else entries[axis] for axis in layout]


def _named(layout: Layout, lengths: Sequence[int]) -> list[int | None]:
    return [None if n == 1 else axis for axis, n in zip(layout, lengths, strict=True)]
