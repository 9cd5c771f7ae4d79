"""The rules for primitives that work on each element alone."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from jax import lax

from jaxops._src.lite.conversion import terms
from jaxops._src.lite.conversion.step import Rule, Step
from jaxops._src.lite.conversion.terms import Term, Unsupported, elementwise as each
from jaxops._src.lite.conversion.views import View


def aligned(function: Callable[..., Term], *views: View) -> View:
    """`function` of the views' terms, in the layout of the largest, or else of the newest."""
    lead = max(
        views, key=lambda view: (not view.is_constant, math.prod(view.term.shape), view.term.number)
    )
    shape = np.broadcast_shapes(*(view.shape for view in views))
    lead = lead._replace(shape=shape)
    layout = lead.layout_with(axis for view in views for axis in view.axes)

    def operand(view: View) -> Term:
        term = view.laid_out(layout)
        # Leading axes of 1 broadcast by themselves.
        is_same = (1,) * (len(layout) - len(view.term.shape)) + view.term.shape == term.shape
        if view.is_constant:
            return terms.reshaped(term, np.trim_zeros(np.array(term.shape, int) - 1, "f") + 1)
        return view.term if is_same and term.op == "reshape" and term.args[0] is view.term else term

    result = function(*map(operand, views))
    result = terms.reshaped(result, (1,) * (len(layout) - len(result.shape)) + result.shape)
    return View(
        result, [None if n == 1 else a for a, n in zip(layout, result.shape, strict=True)], shape
    )


def _formula(function: Callable[..., Term]) -> Rule:
    return lambda _, *views: aligned(function, *views)


def _builtin(op: str, kind: str | None = None) -> Rule:
    return _formula(lambda *args: each(op, *args, kind=kind))


def _logical(op: str, for_integers: str | None = None) -> Rule:
    def rule(step: Step, *views: View) -> View:
        if step.kind != "bool" and for_integers is None:
            raise Unsupported("of integers")
        return _builtin(op if step.kind == "bool" else str(for_integers))(step, *views)

    return rule


def _extreme(op: str, for_bools: str) -> Rule:
    return lambda step, *views: _builtin(for_bools if step.kind == "bool" else op)(step, *views)


def _power(x: Term, exponent: int) -> Term:
    if exponent < 0:
        return each("div", 1, _power(x, -exponent))
    if exponent < 2:
        return x if exponent else each("pow", x, 0)
    half = _power(x, exponent // 2)
    return each("mul", each("mul", half, half), x) if exponent % 2 else each("mul", half, half)


def _pow(step: Step, x: View, y: View) -> View:
    exponent = y.term.value.item() if y.is_constant and y.term.value.size == 1 else None
    if exponent in (0.5, -0.5):
        return _builtin("sqrt" if exponent == 0.5 else "rsqrt")(step, x)
    if exponent in (1, 2, 3, 4):
        return aligned(lambda x: _power(x, int(exponent)), x)
    return aligned(lambda x, y: each("pow", x, _cast(y, step.kind)), x, y)


def _cast(x: Term, kind: str) -> Term:
    if x.value is not None:
        return terms.constant(x.value.astype(kind))
    return (
        x
        if x.info.type == kind and x.info.params is None
        else terms.node("cast", [x], x.shape, kind)
    )


def _abs(step: Step, x: View) -> View:
    return _builtin("complex_abs" if x.term.info.type == "complex64" else "abs", step.kind)(step, x)


def _round(step: Step, x: View) -> View:
    if step.params["rounding_method"] == lax.RoundingMethod.TO_NEAREST_EVEN:
        return _builtin("round")(step, x)
    below_half = np.nextafter(np.float32(0.5), np.float32(0))
    return aligned(
        lambda x: each(
            "mul", each("sign", x), each("floor", each("add", each("abs", x), below_half))
        ),
        x,
    )


def _remainder(x: Term, y: Term) -> Term:
    """It has the sign of `x`."""
    return each("mul", each("sign", x), each("floor_mod", each("abs", x), each("abs", y)))


def _select(which: Term, *cases: Term) -> Term:
    if which.info.type == "bool":
        return each("select_v2", which, cases[-1], cases[0])
    result = cases[0]
    for number, case in enumerate(cases[1:], 1):
        result = each("select_v2", each("equal", which, number, kind="bool"), case, result)
    return result


def _shift_left(x: Term, count: Term) -> Term:
    if count.value is None:
        raise Unsupported("by a count that is not constant")
    return each("mul", x, np.ones((), count.value.dtype) << count.value)


def _bitcast(step: Step, x: View) -> View:
    if x.shape != step.shape or step.equation.invars[0].aval.dtype.itemsize != 4:
        raise Unsupported("of other types than those of 32 bits")
    return _builtin("bitcast", step.kind)(step, x)


def _same(_: Step, *views: View) -> Any:
    return list(views)


RULES: dict[str, Rule] = {
    **{
        name: _builtin(name)
        for name in ("add", "sub", "mul", "div", "atan2", "sign", "floor", "ceil")
    },
    **{
        name: _builtin(name)
        for name in ("exp", "log", "sqrt", "rsqrt", "sin", "cos", "tanh", "logistic")
    },
    # LiteRT has these two only as a part of GELU.
    **{name: _builtin(name) for name in ("erf", "erfc")},
    **dict.fromkeys(("stop_gradient", "copy", "copy_p", "name", "optimization_barrier"), _same),
    **dict.fromkeys(("device_put", "sharding_constraint", "reshard", "pvary"), _same),
    "with_slope_of": lambda _step, _smooth, exact: exact,
    "add_any": _builtin("add"),
    "max": _extreme("maximum", "logical_or"),
    "min": _extreme("minimum", "logical_and"),
    "eq": _builtin("equal", "bool"),
    "ne": _builtin("not_equal", "bool"),
    "lt": _builtin("less", "bool"),
    "le": _builtin("less_equal", "bool"),
    "gt": _builtin("greater", "bool"),
    "ge": _builtin("greater_equal", "bool"),
    "and": _logical("logical_and"),
    "or": _logical("logical_or"),
    "not": _logical("logical_not"),
    "xor": _logical("not_equal", "bitwise_xor"),
    "shift_left": _formula(_shift_left),
    "shift_right_arithmetic": _builtin("right_shift"),
    "neg": _formula(lambda x: each("mul", x, -1)),
    "abs": _abs,
    "round": _round,
    "rem": _formula(_remainder),
    "square": _formula(lambda x: _power(x, 2)),
    "integer_pow": lambda step, x: aligned(lambda x: _power(x, step.params["y"]), x),
    "pow": _pow,
    "exp2": _formula(lambda x: each("exp", each("mul", x, math.log(2)))),
    "expm1": _formula(lambda x: each("add", each("exp", x), -1)),
    "log1p": _formula(lambda x: each("log", each("add", x, 1))),
    "tan": _formula(lambda x: each("div", each("sin", x), each("cos", x))),
    "is_finite": _formula(lambda x: each("less", each("abs", x), np.inf, kind="bool")),
    "clamp": _formula(lambda low, x, high: each("minimum", each("maximum", x, low), high)),
    "select_n": _formula(_select),
    "real": _builtin("real", "float32"),
    "imag": _builtin("imag", "float32"),
    "convert_element_type": lambda step, x: aligned(lambda x: _cast(x, step.kind), x),
    "bitcast_convert_type": _bitcast,
}
