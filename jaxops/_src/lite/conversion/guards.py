"""Removes what jaxops' own ops add to keep XLA from rearranging them, which LiteRT never does."""

from __future__ import annotations

import numpy as np

from jaxops._src.lite.conversion.patterns import IsAlone, Rewrite, is_plain
from jaxops._src.lite.conversion.terms import Term, elementwise as each

_EXTREMES = {"greater": "maximum", "greater_equal": "maximum", "less_equal": "minimum"}


def _is_all(term: Term, number: float) -> bool:
    return term.value is not None and np.isclose(term.value, number, 0, 0, equal_nan=True).all()


def _are_same(a: Term, b: Term) -> bool:
    if a.value is None or b.value is None:
        return a is b
    first, second = np.broadcast_arrays(a.value, b.value)
    return np.array_equal(first, second)


def _nan_for_nan(term: Term, _: IsAlone) -> Term | None:
    """`ieee.rounded`, which gives NaN where the bits of `x` are those of a NaN."""
    if not (is_plain(term, "select_v2") and _is_all(term.args[1], np.nan)):
        return None
    test, _nan, x = term.args
    if test.op != "equal" or not _is_all(test.args[1], -2) or test.args[0].op != "mul":
        return None
    bits, factor = test.args[0].args
    return x if bits.op == "bitcast" and bits.args[0] is x and _is_all(factor, 2) else None


def _hidden_divisor(term: Term, _: IsAlone) -> Term | None:
    """`ieee.divide`, whose divisor is NaN where one of the operands is."""
    if not (is_plain(term, "div") and (choice := term.args[1]).op == "select_v2"):
        return None
    test, divisor, other = choice.args
    if test.op != "logical_or" or [each.op for each in test.args] != ["less", "greater_equal"]:
        return None
    is_same = all(map(_are_same, *(each.args for each in test.args)))
    quotient = each("div", term.args[0], divisor)
    return quotient if is_same and _is_all(other, np.nan) and quotient.shape == term.shape else None


def _chosen_extreme(term: Term, _: IsAlone) -> Term | None:
    """`where(x > y, x, y)` and its like, which differ from the maximum only in a NaN."""
    if not is_plain(term, "select_v2") or (op := _EXTREMES.get(term.args[0].op)) is None:
        return None
    if not all(map(_are_same, term.args[0].args, term.args[1:])):
        return None
    return extreme if (extreme := each(op, *term.args[1:])).shape == term.shape else None


def _added_nan(term: Term, _: IsAlone) -> Term | None:
    """`maximum` and `minimum` add NaN where their first operand is NaN, and else 0."""
    if not is_plain(term, "add") or term.args[1].op != "select_v2":
        return None
    extreme, (test, nan, zero) = term.args[0], term.args[1].args
    if extreme.op not in _EXTREMES.values() or test.op != "not_equal":
        return None
    is_first = all(_are_same(x, extreme.args[0]) for x in test.args)
    return extreme if is_first and _is_all(nan, np.nan) and _is_all(zero, 0) else None


def _without_floor(term: Term, _: IsAlone) -> Term | None:
    """TensorFlow's and LiteRT's pools both start from the lowest finite number."""
    if is_plain(term, "maximum") and _is_all(term.args[1], float(np.finfo(np.float32).min)):
        return term.args[0] if term.args[0].shape == term.shape else None
    return None


REWRITES: list[Rewrite] = [
    _nan_for_nan,
    _hidden_divisor,
    _chosen_extreme,
    _added_nan,
    _without_floor,
]
