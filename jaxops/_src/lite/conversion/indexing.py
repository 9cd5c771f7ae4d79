"""The rules for primitives whose places are operands."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from jax import lax

from jaxops._src.lite.conversion import resizes, terms
from jaxops._src.lite.conversion.movement import sliced
from jaxops._src.lite.conversion.step import Rule, Step
from jaxops._src.lite.conversion.terms import Term, Unsupported, elementwise as each
from jaxops._src.lite.conversion.views import View, seen_as


def _int32(x: Term) -> Term:
    if x.value is not None:
        return terms.constant(x.value.astype(np.int32))
    return x if x.info.type == "int32" else terms.node("cast", [x], x.shape, "int32")


def _clamped(x: Term, highest: Sequence[int] | int) -> Term:
    if x.value is not None:
        return terms.constant(x.value.clip(0, highest))
    return each("minimum", each("maximum", x, 0), highest)


def _vector(starts: Sequence[View]) -> Term:
    parts = [_int32(start.filled()) for start in starts]
    if all(part.value is not None for part in parts):
        return terms.constant([part.value for part in parts])
    return terms.node("pack", parts, [len(parts)], values_count=len(parts))


def _dynamic_slice(step: Step, x: View, *starts: View) -> Term:
    begin = _clamped(_vector(starts), np.subtract(x.shape, step.shape).tolist())
    if begin.value is not None:
        return sliced(x.filled(), begin.value.tolist(), (begin.value + step.shape).tolist())
    return terms.node("slice", [x.filled(), begin, step.shape], step.shape)


def _dynamic_update_slice(step: Step, x: View, update: View, *starts: View) -> Term:
    return terms.node(
        "dynamic_update_slice", [x.filled(), update.filled(), _vector(starts)], step.shape
    )


def _gather(step: Step, x: View, indices: View) -> View | Term:
    """The interpreter stops at an index out of range, where JAX would fill in or not look."""
    numbers, lengths, known = (
        step.params["dimension_numbers"],
        step.params["slice_sizes"],
        step.known(1),
    )
    indexed, batching = list(numbers.start_index_map), list(numbers.operand_batching_dims)
    kept = [
        axis
        for axis in range(len(x.shape))
        if axis not in (*numbers.collapsed_slice_dims, *batching)
    ]
    is_by_rows = all(
        n == (1 if axis in indexed + batching else x.shape[axis]) for axis, n in enumerate(lengths)
    )
    highest = [x.shape[axis] - 1 for axis in indexed]
    if known is not None and (not is_by_rows or not ((known >= 0) & (known <= highest)).all()):
        return _by_positions(step, [x], lambda places: step.evaluated(places[0], known))
    if not is_by_rows:
        raise Unsupported("of windows at places that are not constant")

    # The result's axes: those of the indices, and those of `x` that are taken whole.
    outer = [axis for axis in range(len(step.shape)) if axis not in numbers.offset_dims]
    places = dict(zip(kept, numbers.offset_dims, strict=True))
    if len(indexed) == 1 and not batching:
        (axis,) = indexed
        if (
            known is not None
            and len(outer) == 1
            and (resized := resizes.by_indices(x, axis, known[:, 0]))
        ):
            return resized.renamed(places | {axis: outer[0]}, step.shape)
        layout, ids = x.full_layout(indexed), _int32(indices.filled(range(len(outer))))
        ids = (
            _clamped(ids, highest[0]) if step.params["mode"] == lax.GatherScatterMode.CLIP else ids
        )
        whole, place = x.filled(layout), layout.index(axis)
        shape = (*whole.shape[:place], *ids.shape, *whole.shape[place + 1 :])
        moved = [None if each is None else places.get(each) for each in layout]
        return seen_as(
            terms.node("gather", [whole, ids], shape, axis=place),
            [*moved[:place], *outer, *moved[place + 1 :]],
            step.shape,
        )

    ids = _int32(indices.filled())
    ids = _clamped(ids, highest) if step.params["mode"] == lax.GatherScatterMode.CLIP else ids
    if batching:
        counts = np.indices(ids.shape[:-1])[list(numbers.start_indices_batching_dims)]
        shape = (*ids.shape[:-1], len(batching) + len(indexed))
        ids = terms.node(
            "concatenation", [terms.constant(np.moveaxis(counts, 0, -1)), ids], shape, axis=-1
        )
    others = [axis for axis in kept if axis not in indexed]
    shape = (*ids.shape[:-1], *(x.shape[axis] for axis in others))
    result = terms.node("gather_nd", [x.filled(batching + indexed + others), ids], shape)
    return seen_as(result, outer + [places[axis] for axis in others], step.shape)


def _scatter(step: Step, x: View, indices: View, updates: View) -> Term:
    if (known := step.known(1)) is None:
        return _with_slice(step, x, indices, updates)
    return _by_positions(
        step, [x, updates], lambda places: step.evaluated(places[0], known, places[1])
    )


def _with_slice(step: Step, x: View, indices: View, updates: View) -> Term:
    """`x.at[i].set(row)` along any one axis. An index out of range writes the old row back."""
    numbers, whole = step.params["dimension_numbers"], x.filled()
    axis = numbers.scatter_dims_to_operand_dims[0]
    shape = [1 if each == axis else n for each, n in enumerate(x.shape)]
    is_one_slice = math.prod(indices.shape) == 1 and math.prod(updates.shape) == math.prod(shape)
    if not is_one_slice or numbers.inserted_window_dims != (axis,) or numbers.operand_batching_dims:
        raise Unsupported("at places that are not constant, other than one whole slice")
    index = _int32(terms.reshaped(indices.filled(), [1]))
    inside, row = _clamped(index, x.shape[axis] - 1), terms.reshaped(updates.filled(), shape)
    if step.params["mode"] == lax.GatherScatterMode.FILL_OR_DROP:
        old = terms.node("gather", [whole, inside], shape, axis=axis)
        row = terms.node(
            "select_v2", [each("equal", index, inside, kind="bool"), row, old], shape, step.kind
        )
    start = each("mul", inside, np.eye(len(shape), dtype=np.int32)[axis])
    return terms.node("dynamic_update_slice", [whole, row, start], step.shape)


def _by_positions(step: Step, sources: Sequence[View], moved: Rule) -> Term:
    """Any movement with constant places: what it does to the positions tells where to read."""
    ends = np.cumsum([math.prod(view.shape) for view in sources])
    if step.kind not in ("float32", "int32") or ends[-1] > 2**24:
        raise Unsupported("of this type, or of over 2**24 elements")
    numbered = np.split(np.arange(ends[-1], dtype=step.kind), ends[:-1])
    positions = np.asarray(
        moved([part.reshape(view.shape) for part, view in zip(numbered, sources, strict=True)])
    )
    if not ((positions >= 0) & (positions < ends[-1])).all():
        raise Unsupported("with an index out of range")
    flat = [view.merged(range(len(view.shape))) for view in sources]
    whole = flat[0] if len(flat) == 1 else terms.node("concatenation", flat, [ends[-1]], axis=0)
    return terms.node("gather", [whole, positions], step.shape)


RULES: dict[str, Rule] = {
    "dynamic_slice": _dynamic_slice,
    "dynamic_update_slice": _dynamic_update_slice,
    "gather": _gather,
    "scatter": _scatter,
}
