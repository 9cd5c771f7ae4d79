"""Finds LiteRT's activations among the arithmetic, however a library has spelled them.

Where several operators make a function of one tensor, that is worked out at many points, and held
against each activation.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from jaxops._src.lite.conversion import terms
from jaxops._src.lite.conversion.terms import Term, elementwise as each

_MOST_OPERATORS = 24

_erfc = np.vectorize(math.erfc, otypes=[float])


def _gelu(x: np.ndarray, approximate: bool) -> np.ndarray:
    if approximate:
        return x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2
    return x * _erfc(-x / math.sqrt(2)) / 2


_ACTIVATIONS: dict[str, Callable[..., Any]] = {
    "relu": lambda x: np.maximum(x, 0),
    "relu6": lambda x: np.clip(x, 0, 6),
    "relu_n1_to_1": lambda x: np.clip(x, -1, 1),
    "relu_0_to_1": lambda x: np.clip(x, 0, 1),
    "hard_swish": lambda x: x * np.clip(x + 3, 0, 6) / 6,
    "elu": lambda x: np.where(x > 0, x, np.expm1(x)),
    "logistic": lambda x: 1 / (1 + np.exp(-x)),
    "tanh": np.tanh,
    "abs": np.abs,
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **_ACTIVATIONS,
    **{
        name: getattr(np, name)
        for name in ("add", "maximum", "minimum", "exp", "log", "sqrt", "sign")
    },
    **{
        name: getattr(np, name)
        for name in ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")
    },
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "select_v2": np.where,
    "erf": lambda x: 1 - _erfc(x),
    "erfc": _erfc,
    "gelu": _gelu,
    "leaky_relu": lambda x, alpha: np.where(x > 0, x, alpha * x),
}

_MAGNITUDES = np.concatenate([np.linspace(0, 8, 321), np.geomspace(1e-6, 1e38, 177)])


def recognized(term: Term, _: Any) -> Term | None:
    """The activation that `term` is of some tensor behind it."""
    if term.info.type != "float32":
        return None
    for source, region in reversed(list(_regions(term))):
        constants = [x.value.item() for part in region for x in part.args if x.value is not None]
        points = np.concatenate([_MAGNITUDES, np.clip(np.abs(constants), 0, 1e38)])
        points = np.concatenate([[-1.0], points, -points])
        with np.errstate(all="ignore"):
            values = _evaluated(source, region, points)
            for curve, build in _candidates(values[0], region):
                is_near = abs(values - (expected := curve(points))) <= 1e-6 * (
                    abs(expected) + np.minimum(abs(points), 1)
                )
                if is_near.all() and len(region) > (
                    cost := _count(result := build(source), source)
                ):
                    return result
                if is_near.all() and len(region) == cost == 1 and term.op in ("maximum", "minimum"):
                    return result
    return None


def _regions(term: Term) -> Iterator[tuple[Term, list[Term]]]:
    """Each tensor on all paths to `term`, and the operators after it, last first."""
    frontier = {term}
    region: list[Term] = []
    while len(region) < _MOST_OPERATORS and frontier:
        last = max(frontier, key=lambda each: each.number)
        is_plain = last.op in _FUNCTIONS and last.options.get("activation", "NONE") == "NONE"
        if not is_plain or any(
            x.info.params or (x.value is not None and x.value.size != 1) for x in last.args
        ):
            return
        region.append(last)
        frontier = frontier - {last} | {x for x in last.args if x.value is None}
        if (
            len(frontier) == 1
            and (source := next(iter(frontier))).info.type == "float32"
            and source.shape == term.shape
        ):
            yield source, list(region)


def _evaluated(source: Term, region: list[Term], points: np.ndarray) -> np.ndarray:
    values: dict[Term, Any] = {source: points}
    for term in reversed(region):
        arguments = [values[x] if x.value is None else x.value.item() for x in term.args]
        options = {
            key: term.options[key] for key in ("alpha", "approximate") if key in term.options
        }
        values[term] = _FUNCTIONS[term.op](*arguments, **options)
    return values[region[0]]


def _candidates(
    at_minus_one: float, region: list[Term]
) -> Iterator[tuple[Any, Callable[[Term], Term]]]:
    def softplus(x: Term) -> Term:
        decay = each("exp", each("mul", each("abs", x), -1))
        return each("add", each("relu", x), each("log", each("add", decay, 1)))

    yield functools.partial(np.logaddexp, 0), softplus
    if any(term.op in ("equal", "not_equal") for term in region):
        return  # It may treat NaN in a way of its own.
    yield (lambda x: x), (lambda x: x)
    options: list[tuple[str, dict[str, Any]]] = [(name, {}) for name in _ACTIVATIONS]
    options += [("gelu", {"approximate": flag}) for flag in (False, True)]
    options += [("leaky_relu", {"alpha": -float(at_minus_one)})]
    for name, given in options:
        yield functools.partial(_FUNCTIONS[name], **given), functools.partial(_applied, name, given)


def _applied(name: str, options: dict[str, Any], x: Term) -> Term:
    return terms.node(name, [x], x.shape, **options)


def _count(result: Term, source: Term) -> int:
    """The operators between them."""
    return (
        0
        if result is source or result.value is not None
        else 1 + sum(_count(x, source) for x in result.args)
    )
