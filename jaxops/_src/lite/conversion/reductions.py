"""The rules for primitives that reduce over axes or windows."""

from __future__ import annotations

import numpy as np

from jaxops._src.lite.conversion import terms
from jaxops._src.lite.conversion.products import padding_for
from jaxops._src.lite.conversion.step import Rule, Step
from jaxops._src.lite.conversion.terms import Term, Unsupported
from jaxops._src.lite.conversion.views import View, along, seen_as, sizes


def _without(axes: tuple[int, ...], rank: int) -> dict[int, int]:
    return {old: new for new, old in enumerate(axis for axis in range(rank) if axis not in axes)}


def _over_axes(op: str) -> Rule:
    def rule(step: Step, x: View) -> View:
        axes = step.params["axes"]
        layout, kept = x.full_layout(), _without(axes, len(x.shape))
        term, places = (
            x.filled(layout),
            [place for place, axis in enumerate(layout) if axis in axes],
        )
        shape = [1 if place in places else n for place, n in enumerate(term.shape)]
        # With its axes kept, the result broadcasts against the input as it lies.
        result = terms.node(op, [term, places], shape, keep_dims=True) if places else term
        return seen_as(result, [kept.get(axis) for axis in layout], step.shape)  # type: ignore[arg-type]

    return rule


def _arg_extreme(op: str) -> Rule:
    def rule(step: Step, x: View) -> View:
        axes = step.params["axes"]
        layout, kept = x.full_layout(axes), _without(axes, len(x.shape))
        left = [kept.get(axis) for axis in layout if axis not in axes]  # type: ignore[arg-type]
        arguments = [x.filled(layout), layout.index(axes[0])]
        return seen_as(
            terms.node(op, arguments, sizes(step.shape, left), "int32", output_type="INT32"),
            left,
            step.shape,
        )

    return rule


def _top_k(step: Step, x: View) -> list[View]:
    axis = step.params.get("axis", -1) % len(x.shape)
    layout = [*x.sorted(each for each in range(len(x.shape)) if each != axis), axis]
    rows = x.filled(layout)
    values = rows.info._replace(shape=tuple(sizes(step.shape, layout)))
    results = terms.several(
        "topk_v2", [rows, terms.constant(step.params["k"])], [values, values._replace(type="int32")]
    )
    return [seen_as(result, layout, step.shape) for result in results]


def _cumsum(step: Step, x: View) -> View:
    layout = x.full_layout([axis := step.params["axis"]])
    arguments, reverse = [x.filled(layout), layout.index(axis)], step.params["reverse"]
    return seen_as(
        terms.node("cumsum", arguments, sizes(x.shape, layout), reverse=reverse), layout, x.shape
    )


def _pooled(
    op: str,
    x: Term,
    size: list[int],
    strides: list[int],
    pads: list[tuple[int, int]],
    shape: list[int],
) -> Term:
    lowest = terms.constant(-np.inf) if op == "max_pool_2d" else None
    images, padding = padding_for(x, size, strides, pads, lowest)
    pool = terms.node(
        op, [images], shape, filter_size=tuple(size), strides=tuple(strides), padding=padding
    )
    if op == "max_pool_2d":
        return pool
    # A mean leaves LiteRT's own padding out of its count. The division that follows cancels this.
    starts = (
        np.arange(n) * stride - before
        for n, stride, (before, _) in zip(shape[1:3], strides, pads, strict=True)
    )
    counts = [
        np.minimum(at + n, end) - np.maximum(at, 0)
        for at, n, end in zip(starts, size, x.shape[1:3], strict=True)
    ]
    return terms.elementwise(
        "mul", pool, np.outer(*counts)[..., None] if padding == "SAME" else np.prod(size)
    )


def _over_windows(op: str, sign: int = 1) -> Rule:
    def rule(step: Step, x: View) -> View:
        size, strides, pads = (
            step.params[key] for key in ("window_dimensions", "window_strides", "padding")
        )
        if (
            max(*step.params["base_dilation"], *step.params["window_dilation"]) > 1
            or step.kind != "float32"
        ):
            raise Unsupported("with dilations, or of integers")
        moving = [
            axis
            for axis in range(len(size))
            if (size[axis], strides[axis], *pads[axis]) != (1, 1, 0, 0)
        ]
        for axes in (moving[start : start + 2] for start in range(0, len(moving), 2)):
            layout = x.image_layout(axes)
            inner = [axis if axis in axes else None for axis in layout[1:3]]
            window = along(inner, size, 1), along(inner, strides, 1), along(inner, pads, (0, 0))
            shape = tuple(step.shape[axis] if axis in axes else n for axis, n in enumerate(x.shape))
            pool = _pooled(op, _signed(x.filled(layout), sign), *window, sizes(shape, layout))
            x = seen_as(_signed(pool, sign), layout, shape)
        return x

    return rule


def _any_window(step: Step, *operands: View) -> View:
    """A maximum or a sum that starts from another value than JAX's own rules do."""
    names = [each.primitive.name for each in step.params["jaxpr"].eqns]
    if len(operands) != 2 or names not in (["max"], ["add"]) or not operands[1].is_constant:
        raise Unsupported("other than a maximum or a sum")
    is_sum = names == ["add"]
    pool = _over_windows("average_pool_2d" if is_sum else "max_pool_2d")(step, operands[0])
    start = operands[1].term.value.item()
    return pool._replace(term=terms.elementwise("add" if is_sum else "maximum", pool.term, start))


def _signed(x: Term, sign: int) -> Term:
    return x if sign == 1 else terms.elementwise("mul", x, sign)


RULES: dict[str, Rule] = {
    "reduce_sum": _over_axes("sum"),
    "reduce_prod": _over_axes("reduce_prod"),
    "reduce_max": _over_axes("reduce_max"),
    "reduce_min": _over_axes("reduce_min"),
    "reduce_and": _over_axes("reduce_all"),
    "reduce_or": _over_axes("reduce_any"),
    "argmax": _arg_extreme("arg_max"),
    "argmin": _arg_extreme("arg_min"),
    "top_k": _top_k,
    "cumsum": _cumsum,
    "reduce_window": _any_window,
    "reduce_window_max": _over_windows("max_pool_2d"),
    "reduce_window_min": _over_windows("max_pool_2d", sign=-1),
    "reduce_window_sum": _over_windows("average_pool_2d"),
}
