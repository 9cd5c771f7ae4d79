"""Turns a `GraphDef` and its functions into graphs."""

from __future__ import annotations

import collections
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from jaxops._src.saved_model import signatures
from jaxops._src.saved_model.attributes import Attributes, Budget
from jaxops._src.saved_model.graph import (
    ARGUMENT,
    CALL,
    CONTROL,
    CUSTOM_GRADIENT,
    Graph,
    Node,
    Tensor,
)
from jaxops._src.saved_model.inlining import inlined
from jaxops._src.saved_model.signatures import Argument, Signature

MOST_NESTING = 50

_CALLS = ("PartitionedCall", "StatefulPartitionedCall", "BatchFunction")
_TABLES = ("HashTable", "MutableDenseHashTable", "MutableHashTable", "MutableHashTableOfTensors")
_SAME_AS = {
    **{f"Ref{op}": op for op in ("Enter", "Exit", "Merge", "NextIteration", "Switch")},
    **{f"Stateless{op}": op for op in ("Case", "If", "While")},
    **{f"Anonymous{op}": f"{op}V2" for op in _TABLES},
    **{op: f"{op}V2" for op in (*_TABLES, "InitializeTable", "InitializeTableFromTextFile")},
    **{f"LookupTable{op}": f"LookupTable{op}V2" for op in ("Find", "Import", "Insert", "Size")},
    "PlaceholderV2": "Placeholder",
    "Variable": "VariableV2",
}
"""Ops that differ from another only in what a runner of pure functions does not see."""

_FUNCTIONS = {"If": ("else_branch", "then_branch"), "While": ("cond", "body")}


class Closure(NamedTuple):
    """What a SavedModel says of the function of a custom gradient.

    `captures` are the tensors that it reads, each with the name of its function. `gives` says for
    each of its results whether it is a tensor, or the `None` that a `FunctionDef` leaves out.
    """

    captures: Sequence[tuple[str, str]]
    gives: Sequence[bool]


class Library:
    """The functions of a `GraphDef`, each read once.

    Args:
        message: The `GraphDef`.
        op_list: The `OpDef`s that the file brings. They tell the ports of ops that we lack.
        closure_of: Finds the `Closure` of a function, by its name.
    """

    def __init__(
        self,
        message: Any,
        op_list: Iterable[Any] = (),
        closure_of: Callable[[str], Closure] = lambda _: Closure((), ()),
    ) -> None:
        self.budget, self._closure_of = Budget(), closure_of
        self._definitions = {each.signature.name: each for each in message.library.function}
        self._gradients = collections.defaultdict(list)
        for each in message.library.registered_gradients:
            self._gradients[each.registered_op_type].append(each.gradient_func)
        self._signatures = {
            each.name: Signature((), tuple(map(Argument.of, each.output_arg)))
            for each in (*op_list, *(each.signature for each in message.library.function))
        } | signatures.table()
        self._graphs: dict[str, Graph] = {}
        self._open: list[str] = []
        self.main = inlined(Graph(self._nodes(message.node, {}, Tensor.parsed)), self.budget)

    def _function(self, name: Any) -> Graph:
        if not isinstance(name, str) or name not in self._definitions:
            raise ValueError(f"the graph calls the function {name!r}, which it does not have")
        if name in self._open:
            raise ValueError(f"the graph has a cycle: the function {name!r} calls itself")
        if len(self._open) == MOST_NESTING:
            raise ValueError(f"the graph's functions are nested over {MOST_NESTING} deep")
        if name not in self._graphs:
            self._open.append(name)
            self._graphs[name] = self._read(self._definitions[name])
            self._open.pop()
        return self._graphs[name]

    def _read(self, function: Any) -> Graph:
        messages = {each.name: each for each in function.node_def}

        def parsed(name: str) -> Tensor:
            """Here a tensor is `node:output:index`."""
            node, *rest = name.split(":")
            if len(rest) != 2 or node not in messages or not rest[1].isdecimal():
                return Tensor.parsed(name)
            op = messages[node].op
            if (signature := self._signatures.get(_SAME_AS.get(op, op))) is None:
                return Tensor(node, CONTROL - 1)  # No name can feed a port that is unknown.
            attributes = Attributes(messages[node].attr, self.budget)
            return Tensor(node, signature.first_port(rest[0], attributes) + int(rest[1]))

        inputs = tuple(each.name for each in function.signature.input_arg)
        nodes = self._nodes(function.node_def, {n: Node(n, ARGUMENT) for n in inputs}, parsed)
        outputs = [
            parsed(function.ret.get(each.name, "")) for each in function.signature.output_arg
        ]
        targets = [Tensor(name, CONTROL) for name in sorted(function.control_ret.values())]
        return Graph(nodes, inputs, tuple(outputs), tuple(targets))

    def _nodes(
        self, messages: Sequence[Any], nodes: dict[str, Node], parsed: Callable[[str], Tensor]
    ) -> dict[str, Node]:
        for message in messages:
            if message.name in nodes:
                raise ValueError(f"the graph has two nodes named {message.name!r}")
            sources = list(map(parsed, message.input))
            nodes[message.name] = Node(
                message.name,
                _SAME_AS.get(message.op, message.op),
                tuple(tensor for tensor in sources if tensor.port != CONTROL),
                tuple(tensor for tensor in sources if tensor.port == CONTROL),
                Attributes(message.attr, self.budget),
            )
        for node in list(nodes.values()):
            if node.op in _CALLS or node.op in self._definitions:
                name = node.required("f") if node.op in _CALLS else node.op
                nodes[node.name] = node.replaced(op=CALL, bodies=(self._function(name),))
            elif node.op in ("Case", *_FUNCTIONS):
                nodes[node.name] = self._with_bodies(node)
            elif node.op == "IdentityN" and "_gradient_op_type" in node.attributes:
                nodes[node.name] = self._with_gradient(node)
        return nodes

    def _with_bodies(self, node: Node) -> Node:
        if node.op == "Case":
            names = node.required("branches", list)
        else:
            names = [node.required(attribute) for attribute in _FUNCTIONS[node.op]]
        return node.replaced(bodies=tuple(map(self._function, names)))

    def _with_gradient(self, node: Node) -> Node:
        """`tf.custom_gradient` leaves an `IdentityN` of its results and its arguments."""
        names = self._gradients[node.required("_gradient_op_type", str)]
        for name in names:
            captures, gives = self._closure_of(name)
            rule = self._function(name)
            is_local = all([function] == self._open[-1:] for function, _ in captures)
            if is_local and (len(gives), sum(gives)) == (len(node.inputs), len(rule.outputs)):
                slopes = iter(rule.outputs)
                rule = rule.replaced(outputs=tuple(next(slopes) if g else None for g in gives))
                inputs = (*node.inputs, *(Tensor.parsed(tensor) for _, tensor in captures))
                return node.replaced(op=CUSTOM_GRADIENT, inputs=inputs, bodies=(rule,))
        return node.replaced(op=CUSTOM_GRADIENT) if names else node
