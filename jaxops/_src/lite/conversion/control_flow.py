"""The rules for primitives that hold other jaxprs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jaxops._src.lite.conversion import terms
from jaxops._src.lite.conversion.step import Rule, Step
from jaxops._src.lite.conversion.terms import Body, Term, elementwise as each
from jaxops._src.lite.conversion.views import View, seen_as

_CALLS = {
    "jit": "jaxpr",
    "closed_call": "call_jaxpr",
    "core_call": "call_jaxpr",
    "custom_jvp_call": "call_jaxpr",
    "custom_vjp_call": "call_jaxpr",
    "checkpoint": "jaxpr",
    "remat2": "jaxpr",
    "linear_map": "jaxpr",
}


def _body(
    outer: Sequence[Any], carried: Sequence[Term], compute: Callable[..., Sequence[Any]]
) -> Body:
    """A graph of `compute(outer, carried)`. Its inputs are the `carried`, then `_terms_of(outer)`.

    Constants go into the graph, and other values keep their views.
    """
    values = [
        x._replace(term=terms.placeholder(x.term.info)) if isinstance(x, View) else x for x in outer
    ]
    inputs = [terms.placeholder(term.info) for term in carried]
    results = compute(values, inputs)
    return Body([*inputs, *_terms_of(values)], [View.of(result).filled() for result in results])


def _terms_of(values: Sequence[Any]) -> list[Term]:
    return [value.term for value in values if isinstance(value, View)]


def _loop(
    outer: Sequence[Any], start: Sequence[Term], test: Callable[..., Any], turn: Callable[..., Any]
) -> list[Term]:
    """The values at the end. `test` and `turn` take the `outer` values and the carried terms."""
    condition, body = (_body(outer, start, compute) for compute in (test, turn))
    body = body._replace(outputs=[*body.outputs, *body.inputs[len(start) :]])
    operands = [*start, *_terms_of(outer)]
    results = terms.several(
        "while", operands, [x.info for x in operands], cond_subgraph=condition, body_subgraph=body
    )
    return results[: len(start)]


def _while(step: Step, *views: View) -> list[Term]:
    middle, end = np.cumsum([step.params["cond_nconsts"], step.params["body_nconsts"]])

    def run(jaxpr: str, constants: slice) -> Callable[..., Any]:
        return lambda outer, carried: step.inline(
            step.params[jaxpr], [*outer[constants], *map(View.of, carried)]
        )

    start = [view.filled() for view in views[end:]]
    return _loop(
        step.values[:end],
        start,
        run("cond_jaxpr", slice(middle)),
        run("body_jaxpr", slice(middle, end)),
    )


def _scan(step: Step, *views: View) -> list[Any]:
    """A loop with a counter, which reads a row of each input and writes one of each output."""
    jaxpr, length, is_reversed = (step.params[key] for key in ("jaxpr", "length", "reverse"))
    first, count = _scan_counts(step.params)
    rows = views[first + count :]
    if length and all(x.is_constant for x in rows) and any(len(x.shape) > 2 for x in rows):
        return _unrolled(step, first, count)
    stacks = [
        terms.constant(np.zeros(result.aval.shape, terms.type_for(result.aval.dtype)))
        for result in step.equation.outvars[count:]
    ]
    start = [
        terms.constant(length - 1 if is_reversed else 0),
        *(view.filled() for view in views[first : first + count]),
    ]

    def test(_: Sequence[Any], carried: Sequence[Term]) -> list[Term]:
        return [
            each(
                "greater" if is_reversed else "less",
                carried[0],
                -1 if is_reversed else length,
                kind="bool",
            )
        ]

    def turn(outer: Sequence[Any], carried: Sequence[Term]) -> list[Any]:
        index, rows = carried[0], [_row(View.of(x), carried[0]) for x in outer[first:]]
        results = step.inline(jaxpr, [*outer[:first], *map(View.of, carried[1 : 1 + count]), *rows])
        written = map(_with_row, carried[1 + count :], results[count:], [index] * len(stacks))
        return [each("add", index, -1 if is_reversed else 1), *results[:count], *written]

    return _loop([*step.values[:first], *step.values[first + count :]], start + stacks, test, turn)[
        1:
    ]


def _unrolled(step: Step, first: int, count: int) -> list[Any]:
    """A scan over a stack of layers, each of which then has its own weights and scales."""
    order = range(step.params["length"])[:: -1 if step.params["reverse"] else 1]
    carried, written = step.values[first : first + count], {}
    for index in order:
        rows = [np.asarray(stack)[index] for stack in step.values[first + count :]]
        results = step.inline(step.params["jaxpr"], [*step.values[:first], *carried, *rows])
        carried, written[index] = results[:count], [View.of(x).filled() for x in results[count:]]
    columns = zip(*(written[index] for index in sorted(order)), strict=True)
    stacks = (
        terms.node("pack", parts, (len(parts), *parts[0].shape), values_count=len(parts))
        for parts in columns
    )
    return [*carried, *stacks]


def _scan_counts(params: Any) -> tuple[int, int]:
    """Of the constants and of the carried values."""
    if "num_carry" in params:
        return params["num_consts"], params["num_carry"]
    constants, carried, _ = params["ft_in"].unpack()
    return len(constants), len(carried)


def _row(x: View, index: Term) -> View:
    layout = x.full_layout([0])
    whole, place = x.filled(layout), layout.index(0)
    row = terms.node(
        "gather", [whole, index], whole.shape[:place] + whole.shape[place + 1 :], axis=place
    )
    return seen_as(row, [axis and axis - 1 for axis in layout if axis != 0], x.shape[1:])


def _with_row(stack: Term, row: Any, index: Term) -> Term:
    start = each("mul", index, np.eye(len(stack.shape), dtype=np.int32)[0])
    new = View.of(row).filled([None, *range(len(stack.shape) - 1)])
    return terms.node("dynamic_update_slice", [stack, new, start], stack.shape)


def _cond(step: Step, index: View, *_: View) -> list[Any]:
    branches, operands = step.params["branches"], step.values[1:]
    if step.params.get("branches_platforms"):  # They compute the same, each for a platform.
        return step.inline(min(branches, key=lambda branch: len(str(branch))), operands)
    if index.is_constant:
        return step.inline(branches[index.term.value.item()], operands)

    def from_branch(number: int, values: Sequence[Any]) -> list[Any]:
        which, *operands = values
        if number == len(branches) - 1:
            return step.inline(branches[number], operands)
        flag = which.term.args[0] if which.term.op == "cast" else None
        if flag is None or flag.info.type != "bool" or len(branches) > 2:
            flag = each("greater", which.term, number, kind="bool")
        # The index goes in only where a further branch looks at it.
        outer = [which if number + 2 < len(branches) else 0, *operands]
        later = _body(outer, [], lambda values, _: from_branch(number + 1, values))
        this = _body(outer, [], lambda values, _: step.inline(branches[number], values[1:]))
        infos = [result.info for result in this.outputs]
        return terms.several(
            "if", [flag, *_terms_of(outer)], infos, then_subgraph=later, else_subgraph=this
        )

    return from_branch(0, step.values)


def _call(key: str) -> Rule:
    return lambda step, *_: step.inline(step.params[key], step.values)


RULES: dict[str, Rule] = {
    **{name: _call(key) for name, key in _CALLS.items()},
    "cond": _cond,
    "scan": _scan,
    "while": _while,
}
