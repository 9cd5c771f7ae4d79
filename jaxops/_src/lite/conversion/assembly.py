"""Writes terms out as a graph."""

from __future__ import annotations

from collections.abc import Iterator

from jaxops._src.lite.builtins.record import Site
from jaxops._src.lite.builtins.table import BUILTINS
from jaxops._src.lite.conversion import origins, terms
from jaxops._src.lite.conversion.terms import Body, Term
from jaxops._src.lite.graph import ABSENT, Graph, Node
from jaxops._src.lite.tensor_info import NO_TENSOR, TensorInfo


def unsupported(body: Body) -> Iterator[str]:
    """What LiteRT lacks, each with the line of the user's code that needs it."""
    for term in _operators(body):
        if term.op in BUILTINS:
            builtin, inputs = BUILTINS[term.op], [x.info if x else NO_TENSOR for x in term.args]
            site = Site(
                "",
                inputs,
                term.results or [term.info],
                [],
                builtin.options.defaults() | term.options,
            )
            causes = [
                f"`{term.origin[0].primitive.name}`, as {cause},"
                for cause in builtin.unsupported(site)
            ]
        else:
            causes = [term.op if term.op.startswith("`") else f"`{term.op}`"]
        yield from (f"{cause} at {origins.line_of(term.origin)}" for cause in causes)
        for option in term.options.values():
            yield from unsupported(option) if isinstance(option, Body) else ()


def graph_of(body: Body, is_main: bool = True) -> Graph:
    """Each use of a constant gets a tensor of its own, so that training can change it alone."""
    tensors: list[TensorInfo] = []
    nodes: list[Node] = []
    indices: dict[Term, tuple[int, ...]] = {}

    def added(info: TensorInfo, name: str) -> int:
        tensors.append(info._replace(name=name))
        return len(tensors) - 1

    def index_of(term: Term | None, name: str) -> int:
        if term is None or term.op == terms.CONSTANT:
            return ABSENT if term is None else added(term.info, name)
        return (
            indices[term.args[0]][term.options["place"]]
            if term.op == terms.RESULT
            else indices[term][0]
        )

    for place, term in enumerate(body.inputs):
        indices[term] = (added(term.info, f"input_{place}"),)
    body = body._replace(outputs=_distinct(body, is_main))
    for term in _operators(body):
        builtin, name = BUILTINS[term.op], f"{term.op.lower()}_{len(nodes)}"
        inputs = tuple(index_of(x, f"{name}/input_{place}") for place, x in enumerate(term.args))
        results = enumerate(term.results or [term.info])
        indices[term] = tuple(
            added(info, f"{name}:{place}" if place else name) for place, info in results
        )
        options = {
            key: graph_of(x, False) if isinstance(x, Body) else x for key, x in term.options.items()
        }
        nodes.append(
            Node(name, builtin, inputs, indices[term], builtin.options.defaults() | options)
        )
    return Graph(tensors, nodes, *([index_of(x, "") for x in ends] for ends in body))  # type: ignore[arg-type]


def _operators(body: Body) -> list[Term]:
    others = terms.INPUT, terms.CONSTANT, terms.RESULT
    return [term for term in terms.in_order(body.outputs) if term.op not in others]


def _distinct(body: Body, is_main: bool) -> list[Term]:
    """Each output is a tensor of its own, unless a loop passes an input on in its place."""
    outputs: list[Term] = []
    for place, term in enumerate(body.outputs):
        is_passed = not is_main and [term] == list(body.inputs[place : place + 1])
        is_taken = term in outputs or term.op in (terms.INPUT, terms.CONSTANT)
        outputs.append(
            terms.node("reshape", [term, term.shape], term.shape)
            if is_taken and not is_passed
            else term
        )
    return outputs
