"""Rewrites that find in the arithmetic what LiteRT has an operator for, or computes better."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from jaxops._src.lite.conversion import terms
from jaxops._src.lite.conversion.terms import Term, elementwise as each

IsAlone = Callable[[Term], bool]
Rewrite = Callable[[Term, IsAlone], Term | None]

_NEUTRAL = {"add": 0, "mul": 1, "maximum": -np.inf, "minimum": np.inf}


def is_plain(term: Term, op: str) -> bool:
    """Whether it is that operator on floats, with no activation."""
    is_real = term.info.type == "float32" and term.op == op
    return is_real and term.options.get("activation", "NONE") == "NONE"


def with_constant(term: Term, op: str) -> tuple[Term, np.ndarray] | None:
    """The two operands, if `term` is `op` of a tensor and a constant that does not enlarge it."""
    if is_plain(term, op) and term.args[1].value is not None and term.args[0].shape == term.shape:
        return term.args[0], term.args[1].value
    return None


def _constant_last(term: Term, _: IsAlone) -> Term | None:
    """So the others need only look for sums and products with a constant on the right."""
    if len(term.args) != 2 or not is_plain(term, term.op):
        return None
    a, b = term.args
    if term.op in _NEUTRAL and a.value is not None and b.value is None:
        return term.with_args(b, a)
    if term.op == "sub" and b.value is not None:
        return each("add", a, -b.value)
    if (
        term.op == "div"
        and b.value is not None
        and ((abs(b.value) > 1e-37) & (abs(b.value) < 1e37)).all()
    ):
        return each("mul", a, 1 / b.value.astype(np.float64))
    return None


def _neutral(term: Term, _: IsAlone) -> Term | None:
    if term.op in _NEUTRAL and (found := with_constant(term, term.op)):
        # A count times its reciprocal may be a last bit off.
        return found[0] if np.allclose(found[1], _NEUTRAL[term.op], rtol=2**-23, atol=0) else None
    return None


def _merged_constants(term: Term, is_alone: IsAlone) -> Term | None:
    for op, combine in (("add", np.add), ("mul", np.multiply)):
        outer = with_constant(term, op)
        if outer and is_alone(outer[0]) and (inner := with_constant(outer[0], op)):
            return each(op, inner[0], combine(inner[1].astype(np.float64), outer[1]))
    return None


def _mean(term: Term, _: IsAlone) -> Term | None:
    found = with_constant(term, "mul")
    if found and is_plain(total := found[0], "sum") and 0 not in total.shape:
        count = math.prod(total.args[0].shape) / math.prod(total.shape)
        if np.allclose(found[1] * count, 1, rtol=2**-22, atol=0):
            return terms.node("mean", total.args, total.shape, **total.options)
    return None


def _variance(term: Term, _: IsAlone) -> Term | None:
    """The mean square less the squared mean loses all its digits in integers."""
    if term.op == "relu" and is_plain(term.args[0], "mean") and _root_of(term.args[0].args[0]):
        return term.args[0]
    if not (is_plain(term, "sub") and is_plain(squares := term.args[0], "mean")):
        return None
    x, mean = _root_of(squares.args[0]), _root_of(term.args[1])
    if x is None or mean is None or mean.op != "mean" or list(mean.args) != [x, squares.args[1]]:
        return None
    centred = each("sub", x, mean)
    return (
        squares.with_args(each("mul", centred, centred), squares.args[1])
        if mean.options.get("keep_dims")
        else None
    )


def _root_of(term: Term) -> Term | None:
    return term.args[0] if is_plain(term, "mul") and term.args[0] is term.args[1] else None


def _reciprocal_root(term: Term, _: IsAlone) -> Term | None:
    """LiteRT divides integers badly."""
    if is_plain(term, "div") and term.args[1].op == "sqrt":
        return each("mul", term.args[0], each("rsqrt", term.args[1].args[0]))
    return None


def _scale_last(term: Term, is_alone: IsAlone) -> Term | None:
    """`x * (r * scale)` of a normalization, where the inner product is as large as `x`."""
    if is_plain(term, "mul") and is_plain(inner := term.args[1], "mul") and is_alone(inner):
        factor, scale = inner.args
        if (
            scale.value is not None
            and factor.shape != inner.shape
            and term.args[0].shape == term.shape
        ):
            return each("mul", each("mul", term.args[0], factor), scale)
    return None


def _softmax(term: Term, _: IsAlone) -> Term | None:
    if is_plain(term, "div") and term.args[0].op == "exp":
        op, shifted, total = "softmax", term.args[0].args[0], term.args[1]
    elif is_plain(term, "sub") and term.args[1].op == "log":
        op, shifted, total = "log_softmax", term.args[0], term.args[1].args[0]
    else:
        return None
    if not (total.op == "sum" and total.options.get("keep_dims") and total.args[0].op == "exp"):
        return None
    axes = total.args[1].value
    if total.args[0].args[0] is not shifted or axes is None or axes.size != 1:
        return None
    # Whatever is the same along the axis cancels.
    axis, rank = axes.item() % len(term.shape), len(term.shape)
    is_shift = is_plain(shifted, "sub") and shifted.args[1].shape == total.shape
    x = shifted.args[0] if is_shift and shifted.args[0].shape == term.shape else shifted
    order = [*(each for each in range(rank) if each != axis), axis]
    rows = (
        x
        if math.prod(term.shape[axis + 1 :]) == 1 and axis == rank - 1
        else terms.transposed(x, order)
    )
    options: dict[str, Any] = {"beta": 1.0} if op == "softmax" else {}
    return terms.transposed(
        terms.node(op, [rows], rows.shape, **options), np.argsort(order).tolist()
    )


def _prelu(term: Term, _: IsAlone) -> Term | None:
    if not is_plain(term, "select_v2"):
        return None
    test, x, below = term.args
    scaled = with_constant(below, "mul")
    is_sign = (
        test.op in ("greater", "greater_equal")
        and test.args[0] is x
        and test.args[1].value is not None
    )
    if (
        is_sign
        and not test.args[1].value.any()
        and scaled
        and scaled[0] is x
        and x.shape == term.shape
    ):
        return each("prelu", x, scaled[1])
    return None


def _mask(term: Term, _: IsAlone) -> Term | None:
    """Flax keeps its masks as floats, and tests them again."""
    if term.op != "not_equal" or term.args[0].op != "cast" or term.args[1].value is None:
        return None
    flags = term.args[0].args[0]
    is_same = flags.info.type == "bool" and flags.shape == term.shape
    return flags if is_same and not term.args[1].value.any() else None


def _decided(term: Term, _: IsAlone) -> Term | None:
    if term.op != "select_v2" or (flags := term.args[0].value) is None or flags.size != 1:
        return None
    chosen = term.args[1 if flags.item() else 2]
    return chosen if chosen.shape == term.shape else None


def _l2_normalization(term: Term, _: IsAlone) -> Term | None:
    if not (
        is_plain(term, "mul")
        and term.args[1].op == "rsqrt"
        and (total := term.args[1].args[0]).op == "sum"
    ):
        return None
    x = term.args[0]
    is_by_rows = total.shape == (*x.shape[:-1], 1) and _root_of(total.args[0]) is x
    return (
        terms.node("l2_normalization", [x], x.shape) if is_by_rows and len(x.shape) <= 4 else None
    )


REWRITES: list[Rewrite] = [
    _decided,
    _l2_normalization,
    _mask,
    _constant_last,
    _neutral,
    _mean,
    _merged_constants,
    _variance,
    _reciprocal_root,
    _scale_last,
    _softmax,
    _prelu,
]
