"""The rules for primitives that move data to places that are known beforehand."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxops._src.lite.conversion import resizes, terms
from jaxops._src.lite.conversion.step import Rule, Step
from jaxops._src.lite.conversion.terms import Term
from jaxops._src.lite.conversion.views import View, along, seen_as, sizes

Widths = Sequence[Sequence[int]]


def sliced(
    x: Term, starts: Sequence[int], ends: Sequence[int], strides: Sequence[int] | None = None
) -> Term:
    strides = strides or [1] * len(starts)
    shape = [len(range(*each)) for each in zip(starts, ends, strides, strict=True)]
    if tuple(shape) == x.shape:
        return x
    if set(strides) == {1}:
        return terms.node("slice", [x, starts, shape], shape)
    return terms.node("strided_slice", [x, starts, ends, strides], shape)


def padded(x: Term, widths: Widths, fill: Term | None = None) -> Term:
    """Each axis has a count before, one after, and maybe one between. Negative ones cut."""
    for axis, (_, _, *between) in enumerate(widths):
        if any(between) and x.shape[axis] > 1:
            x = _spread(x, axis, between[0], fill)
    cuts = [
        (max(-before, 0), n - max(-after, 0))
        for n, (before, after, *_) in zip(x.shape, widths, strict=True)
    ]
    x = sliced(x, [start for start, _ in cuts], [end for _, end in cuts])
    added = np.maximum([each[:2] for each in widths], 0)
    if not added.any():
        return x
    is_zero = fill is None or (fill.value is not None and not fill.value.any())
    arguments = [x, added] + [fill] * (not is_zero)
    return terms.node("pad" if is_zero else "padv2", arguments, x.shape + added.sum(1))


def _spread(x: Term, axis: int, gap: int, fill: Term | None) -> Term:
    before, length, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    rows = terms.reshaped(x, (int(np.prod(before)) * length, 1, int(np.prod(after))))
    spread = padded(rows, [(0, 0), (0, gap), (0, 0)], fill)
    spread = terms.reshaped(spread, (*before, length * (gap + 1), *after))
    return padded(spread, [(0, -gap * (each == axis)) for each in range(len(x.shape))])


def _reshape(step: Step, x: View, *_: View) -> View:
    if (
        order := step.params.get("dimensions")
    ) is not None and step.equation.primitive.name == "reshape":
        x = x.renamed(np.argsort(order).tolist(), tuple(sizes(x.shape, order)))
    old, new = ([axis for axis, n in enumerate(shape) if n != 1] for shape in (x.shape, step.shape))
    if sizes(x.shape, old) == sizes(step.shape, new):
        return x.renamed(dict(zip(old, new, strict=True)), step.shape)
    return resizes.by_repetition(x, step.shape) or View.of(terms.reshaped(x.filled(), step.shape))


def _slice(step: Step, x: View) -> View:
    starts, ends, strides = (
        step.params[key] for key in ("start_indices", "limit_indices", "strides")
    )
    bounds = (starts, 0), (ends, 1), (strides or [1] * len(starts), 1)
    term = sliced(x.term, *(along(x.layout, entries, spare) for entries, spare in bounds))
    return View(
        term,
        [None if n == 1 else axis for axis, n in zip(x.layout, term.shape, strict=True)],
        step.shape,
    )


def _pad(step: Step, x: View, fill: View) -> View:
    widths = step.params["padding_config"]
    layout = x.full_layout(axis for axis, each in enumerate(widths) if any(each))
    return seen_as(
        padded(x.filled(layout), along(layout, widths, (0, 0)), fill.filled()), layout, step.shape
    )


def _joined(step: Step, parts: Sequence[View], axis: int) -> View:
    parts = [part for part in parts if part.shape[axis]]
    newest = max(parts, key=lambda part: (not part.is_constant, part.term.number))
    layout = newest.full_layout([axis])
    arguments = [part.filled(layout) for part in parts]
    whole = terms.node(
        "concatenation", arguments, sizes(step.shape, layout), axis=layout.index(axis)
    )
    return seen_as(whole if len(parts) > 1 else arguments[0], layout, step.shape)


def _stack(step: Step, *parts: View) -> View:
    axis = step.params["axis"] % len(step.shape)
    others = [each for each in range(len(step.shape)) if each != axis]
    shape = tuple(1 if each == axis else n for each, n in enumerate(step.shape))
    return _joined(step, [part.renamed(others, shape) for part in parts], axis)


def _parted(x: View, axis: int, lengths: Sequence[int]) -> list[View]:
    layout = x.full_layout([axis])
    whole, place = x.filled(layout), terms.constant(layout.index(axis))
    shapes = [(*x.shape[:axis], int(n), *x.shape[axis + 1 :]) for n in lengths]
    infos = [whole.info._replace(shape=tuple(sizes(shape, layout))) for shape in shapes]
    if len(set(lengths)) == 1:
        parts = terms.several("split", [place, whole], infos, num_splits=len(infos))
    else:
        parts = terms.several(
            "split_v", [whole, terms.constant(lengths), place], infos, num_splits=len(infos)
        )
    return [seen_as(part, layout, shape) for part, shape in zip(parts, shapes, strict=True)]


def _unstack(step: Step, x: View) -> list[View]:
    axis = step.params["axis"] % len(x.shape)
    places = [each - (each > axis) for each in range(len(x.shape))]
    return [part.renamed(places, step.shape) for part in _parted(x, axis, [1] * x.shape[axis])]


def _reverse(step: Step, x: View) -> View:
    term = x.term
    for axis in set(step.params["dimensions"]) & set(x.axes):
        term = terms.node("reverse_v2", [term, [x.layout.index(axis)]], term.shape)
    return x._replace(term=term)


def _tile(step: Step, x: View) -> Any:
    return terms.node("tile", [x.filled(), np.floor_divide(step.shape, x.shape)], step.shape)


RULES: dict[str, Rule] = {
    "reshape": _reshape,
    "squeeze": _reshape,
    "transpose": lambda step, x: x.renamed(
        np.argsort(step.params["permutation"]).tolist(), step.shape
    ),
    "broadcast_in_dim": lambda step, x: x.renamed(step.params["broadcast_dimensions"], step.shape),
    "slice": _slice,
    "pad": _pad,
    "concatenate": lambda step, *parts: _joined(step, parts, step.params["dimension"]),
    "stack": _stack,
    "split": lambda step, x: _parted(x, step.params["axis"], step.params["sizes"]),
    "unstack": _unstack,
    "rev": _reverse,
    "tile": _tile,
}
