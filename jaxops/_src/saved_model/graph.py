"""Nodes, the tensors between them, and their order."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxops._src.saved_model import signatures

CONTROL = -1
"""The port of an edge that carries no value, and only orders two nodes."""

ARGUMENT, CALL, WEIGHT = "an argument", "a call", "a weight"
CLAMP, CUSTOM_GRADIENT = "a clamp", "a custom gradient"
"""Ops of our own, under names that no op of TensorFlow can have."""


class Tensor(NamedTuple):
    node: str
    port: int = 0

    def __str__(self) -> str:
        return f"{self.node}:{self.port}"

    @classmethod
    def parsed(cls, name: str) -> Tensor:
        """Of `node`, `node:port` or `^node`."""
        if name.startswith("^"):
            return cls(name[1:], CONTROL)
        node, _, port = name.rpartition(":")
        return cls(node, int(port)) if node and port.isdecimal() else cls(name)


@dataclasses.dataclass(frozen=True, eq=False)
class Node:
    """It runs `after` other nodes, and only if they do. An input that nothing needs is `None`.

    `bodies` are the branches of a `Case`, or the condition and the body of a `While`. A node that
    `only_checks` serves an assertion or a print, and no result.
    """

    name: str
    op: str
    inputs: tuple[Any, ...] = ()
    after: tuple[Tensor, ...] = ()
    attributes: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    bodies: tuple[Graph, ...] = ()
    only_checks: bool = False

    @property
    def data(self) -> list[Tensor]:
        return [tensor for tensor in self.inputs if tensor is not None]

    @property
    def sources(self) -> list[Tensor]:
        return [*self.data, *self.after]

    @functools.cached_property
    def types(self) -> list[np.dtype | None]:
        signature = signatures.table().get(self.op)
        return signature.types(self.attributes) if signature else []

    def required(self, attribute: str, kind: Any = object) -> Any:
        if attribute not in self.attributes or not isinstance(self.attributes[attribute], kind):
            raise ValueError(f"node {self.name!r} ({self.op}) lacks its attribute {attribute!r}")
        return self.attributes[attribute]

    def replaced(self, **fields: Any) -> Node:
        return dataclasses.replace(self, **fields)


@dataclasses.dataclass(frozen=True, eq=False)
class Graph:
    """A function from the nodes named in `inputs` to `outputs`, which also runs its `targets`.

    An output that nothing needs is `None`. Once a graph is pruned, its nodes are in order.
    """

    nodes: Mapping[str, Node]
    inputs: tuple[str, ...] = ()
    outputs: tuple[Any, ...] = ()
    targets: tuple[Tensor, ...] = ()

    @property
    def ends(self) -> list[Tensor]:
        return [tensor for tensor in (*self.outputs, *self.targets) if tensor is not None]

    @functools.cached_property
    def last_readers(self) -> dict[str, Node | None]:
        """For each node, the last that reads it, or `None` if an output does."""
        readers = {tensor.node: node for node in self.nodes.values() for tensor in node.data}
        return {**readers, **{tensor.node: None for tensor in self.ends}}

    def used_inputs(self) -> set[int]:
        return {place for place, name in enumerate(self.inputs) if name in self.last_readers}

    def walk(self) -> Iterator[Node]:
        """The nodes at any depth."""
        for node in self.nodes.values():
            yield node
            for body in node.bodies:
                yield from body.walk()

    def source(self, tensor: Tensor) -> Tensor:
        """What `tensor` is a copy of."""
        for _ in self.nodes:
            node = self.nodes.get(tensor.node)
            if node is None or node.op not in ("Identity", "IdentityN"):
                break
            if not 0 <= tensor.port < len(node.inputs) or node.inputs[tensor.port] is None:
                break
            tensor = node.inputs[tensor.port]
        return tensor

    def replaced(self, **fields: Any) -> Graph:
        return dataclasses.replace(self, **fields)

    def part(self, outputs: Sequence[Any]) -> Graph:
        """The nodes of a pruned graph that lead to other `outputs`."""
        order = in_order(self.nodes, [tensor for tensor in outputs if tensor is not None])
        return Graph(by_name(order), self.inputs, tuple(outputs))


def by_name(nodes: Iterable[Node]) -> dict[str, Node]:
    return {node.name: node for node in nodes}


def in_order(nodes: Mapping[str, Node], ends: Iterable[Tensor]) -> list[Node]:
    """The nodes that lead to `ends`, each after its sources.

    The `NextIteration` that closes a loop of TensorFlow 1 comes after the `Merge` that reads it.
    """
    order: list[Node] = []
    is_done: dict[str, bool] = {}
    roots = [tensor.node for tensor in ends]
    for root in roots:
        stack = [] if root in is_done else [root]
        while stack:
            if (name := stack[-1]) not in nodes:
                raise ValueError(f"the graph reads the node {name!r}, which it does not have")
            if name in is_done:
                if not is_done[stack.pop()]:
                    is_done[name] = True
                    order.append(nodes[name])
                continue
            is_done[name] = False
            for source, _ in reversed(nodes[name].sources):
                if is_back_edge(nodes, source, nodes[name]):
                    roots.append(source)
                elif source not in is_done:
                    stack.append(source)
                elif not is_done[source]:
                    raise ValueError(f"the graph has a cycle through the node {source!r}")
    return order


def is_back_edge(nodes: Mapping[str, Node], source: str, reader: Node) -> bool:
    return reader.op == "Merge" and source in nodes and nodes[source].op == "NextIteration"


@contextlib.contextmanager
def naming(node: Node) -> Iterator[None]:
    """Puts the node in front of an error."""
    try:
        yield
    except (TypeError, ValueError) as error:
        error.args = (f"node {node.name!r}: {error}",)
        raise
