"""Removes what jaxops' own ops add to keep XLA from rearranging them, which LiteRT never does."""

from __future__ import annotations

import numpy as np

from jaxops._src.lite.conversion.patterns import IsAlone, Rewrite, is_plain
from jaxops._src.lite.conversion.terms import Term, elementwise as each


def _is_all(term: Term, number: float) -> bool:
    return term.value is not None and np.isclose(term.value, number, 0, 0, equal_nan=True).all()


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
    first, second = (each.args for each in test.args)
    is_same = all(
        a is b or (a.value is not None and np.array_equal(a.value, b.value))
        for a, b in zip(first, second, strict=True)
    )
    quotient = each("div", term.args[0], divisor)
    return quotient if is_same and _is_all(other, np.nan) and quotient.shape == term.shape else None


def _chosen_extreme(term: Term, _: IsAlone) -> Term | None:
    """`where(x > c, x, c)`, which differs from the maximum only in a NaN."""
    if not is_plain(term, "select_v2") or term.args[0].op != "greater":
        return None
    (x, bound), (taken, other) = term.args[0].args, term.args[1:]
    if x is not taken or x.shape != term.shape or bound.value is None or bound.value.size != 1:
        return None
    return each("maximum", x, bound.value.item()) if _is_all(other, bound.value.item()) else None


def _without_floor(term: Term, _: IsAlone) -> Term | None:
    """TensorFlow's and LiteRT's pools both start from the lowest finite number."""
    if is_plain(term, "maximum") and _is_all(term.args[1], np.finfo(np.float32).min):
        return term.args[0] if term.args[0].shape == term.shape else None
    return None


REWRITES: list[Rewrite] = [_nan_for_nan, _hidden_divisor, _chosen_extreme, _without_floor]
