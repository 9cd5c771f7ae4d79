"""Turns a jaxpr into terms, by the one rule that the table has for each primitive."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.extend.core import Literal

from jaxops._src.lite.conversion import (
    control_flow,
    elementwise,
    indexing,
    marks,
    movement,
    products,
    reductions,
    terms,
)
from jaxops._src.lite.conversion.step import Step
from jaxops._src.lite.conversion.terms import Term, Unsupported
from jaxops._src.lite.conversion.views import View
from jaxops._src.lite.tensor_info import TensorInfo

RULES = {
    name: rule
    for family in (control_flow, elementwise, indexing, marks, movement, products, reductions)
    for name, rule in family.RULES.items()
}

_WITH_JAXPRS = {*control_flow.RULES, *marks.RULES}
"""Their rules take the operands as they are, and need no views of them."""


def inline(jaxpr: Any, operands: Sequence[Any], around: tuple[Any, ...] = ()) -> list[Any]:
    """A `View` for each result, or its array if that is a constant. It is inside those `around`."""
    constants, jaxpr = getattr(jaxpr, "consts", ()), getattr(jaxpr, "jaxpr", jaxpr)
    values = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*constants, *operands], strict=True))

    def read(variable: Any) -> Any:
        if isinstance(variable, Literal):
            aval: Any = variable.aval
            return np.asarray(variable.val, aval.dtype)
        return values[variable]

    for equation in jaxpr.eqns:
        origin = (equation, *around)
        step = Step(
            origin, list(map(read, equation.invars)), functools.partial(inline, around=origin)
        )
        is_constant = not any(isinstance(x, View) for x in step.values)
        results = _folded(step) if is_constant and not _has_marks(equation) else _converted(step)
        values.update(zip(equation.outvars, results, strict=True))
    return list(map(read, jaxpr.outvars))


def _has_marks(equation: Any) -> bool:
    inner = (
        getattr(each, "jaxpr", each) for each in jax.tree.leaves(list(equation.params.values()))
    )
    within = (each for jaxpr in inner for each in getattr(jaxpr, "eqns", ()))
    return equation.primitive.name in marks.RULES or any(map(_has_marks, within))


def _folded(step: Step) -> list[Any]:
    name = step.equation.primitive.name
    if name == "broadcast_in_dim" and isinstance(
        x := step.values[0], np.ndarray
    ):  # It takes no memory.
        added = [
            axis
            for axis in range(len(step.shape))
            if axis not in step.params["broadcast_dimensions"]
        ]
        return [np.broadcast_to(np.expand_dims(x, added), step.shape)]
    if name.startswith("custom_"):
        return RULES[name](step) if name in RULES else _converted(step)
    results = step.evaluated(*step.values)
    results = results if step.equation.primitive.multiple_results else [results]
    return [
        x if jax.dtypes.issubdtype(x.dtype, jax.dtypes.extended) else np.asarray(x) for x in results
    ]


def _converted(step: Step) -> list[Any]:
    """What has no rule becomes a term too, so that one error can list all of those."""
    equation, name = step.equation, step.equation.primitive.name
    try:
        if name not in RULES:
            raise Unsupported
        views = [_view(step, place) for place in range(len(step.values))]
        results = RULES[name](step, *views)
    except Unsupported as cause:
        arguments = [x.term for x in step.values if isinstance(x, View)]
        infos = [
            TensorInfo("", x.aval.shape, terms.type_for(x.aval.dtype)) for x in equation.outvars
        ]
        results = terms.several(f"`{name}` {cause}".strip(), arguments, infos)
    results = [
        View.of(x) if isinstance(x, Term) else x
        for x in (results if isinstance(results, list) else [results])
    ]
    waiting = [x.term for x in results if isinstance(x, View)]
    while waiting:
        if (term := waiting.pop()) is not None and term.origin is None:
            term.origin = step.origin
            waiting += term.args
    return results


def _view(step: Step, place: int) -> Any:
    value, name = step.values[place], step.equation.primitive.name
    if name in _WITH_JAXPRS and jax.dtypes.issubdtype(
        step.equation.invars[place].aval.dtype, jax.dtypes.extended
    ):
        return value
    if name in marks.RULES:
        return value
    view, dtype = View.of(value), step.equation.invars[place].aval.dtype
    is_cast = name == "convert_element_type" and dtype.kind in "iu"
    if view.term.info.is_quantized and name not in _WITH_JAXPRS and not is_cast:
        raise Unsupported("of the bare values of a QuantizedTensor, which need dequantize()")
    return view
