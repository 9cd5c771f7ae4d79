"""Rewrites terms into fewer and better ones.

A rewrite gets a term, and a function that says whether nothing else reads some term. It gives the
term that is to take its place, or `None`.
"""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Sequence
from typing import Any

from jaxops._src.lite.conversion import curves, fusions, guards, patterns, terms
from jaxops._src.lite.conversion.patterns import Rewrite
from jaxops._src.lite.conversion.terms import Body, Term

# Fusing comes last, since it hides what the others look for.
_STAGES: list[list[Rewrite]] = [
    guards.REWRITES,
    [curves.recognized],
    patterns.REWRITES,
    fusions.REWRITES,
]


def simplified(body: Body) -> Body:
    for term in terms.in_order(body.outputs):
        term.options |= {
            key: simplified(x) for key, x in term.options.items() if isinstance(x, Body)
        }
    outputs = body.outputs
    for rewrites in _STAGES:
        has_changed = True
        while has_changed:
            outputs, has_changed = _rewritten(outputs, rewrites)
    return Body(body.inputs, outputs)


def _rewritten(outputs: Sequence[Term], rewrites: list[Rewrite]) -> tuple[list[Term], bool]:
    """One pass from the inputs on, which also makes one term of equal ones."""
    order = terms.in_order(outputs)
    readers = collections.Counter([*outputs, *(x for term in order for x in term.args)])
    new: dict[Term | None, Any] = {None: None}
    known: dict[Any, Term] = {}
    has_changed = False
    for old in order:
        term = dataclasses.replace(old, args=[new[x] for x in old.args]) if old.args else old
        term = known.setdefault(_identity(term), term)
        if (
            term.args
            and term.info.params is None
            and all(x is None or x.info.params is None for x in term.args)
        ):
            better = (rewrite(term, lambda x: readers[x] <= 1) for rewrite in rewrites)
            if (found := next((each for each in better if each is not None), None)) is not None:
                _inherit(found, term.origin)
                term, has_changed = found, True
        new[old] = term
        readers[term] += readers[old] * (term is not old)
    return [new[term] for term in outputs], has_changed


def _identity(term: Term) -> Any:
    info = term.info
    is_unique = (
        term.op == terms.INPUT
        or info.params
        or info.sparsity
        or (term.value is not None and term.value.size > 1024)
    )
    if (
        is_unique
        or term.results
        or not all(isinstance(x, int | float | str | tuple) for x in term.options.values())
    ):
        return term
    content = None if term.value is None else term.value.tobytes()
    return (
        term.op,
        tuple(term.args),
        tuple(sorted(term.options.items())),
        info.shape,
        info.type,
        content,
    )


def _inherit(term: Term | None, origin: Any) -> None:
    if term is not None and term.origin is None and term.args:
        term.origin = origin
        for argument in term.args:
            _inherit(argument, origin)
