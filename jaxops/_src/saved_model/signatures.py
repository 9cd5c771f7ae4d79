"""The inputs and outputs of each op, which a node lists by position and not by name.

`signatures.txt` has a line for each op. `python -m tests.saved_model.test_signatures` writes it.

    [-]Name input input*count input! -> output:type output:type*count | attribute=default

`-` marks an op that no graph may run, and `!` a variable or table that the op changes. A count is
an attribute, a number or a list of types. A type is an attribute, or TensorFlow's number for it.
"""

from __future__ import annotations

import functools
import importlib.resources
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from jaxops._src.io.tensor_proto import numbered_type

_MOST_PORTS = 2**16


class Argument(NamedTuple):
    name: str
    type: str = ""
    count: str = ""  # type: ignore[assignment]
    is_changed: bool = False

    @classmethod
    def parsed(cls, word: str) -> Argument:
        rest, _, count = word.removesuffix("!").partition("*")
        name, _, type_name = rest.partition(":")
        return cls(name, type_name, count, word.endswith("!"))

    @classmethod
    def of(cls, definition: Any) -> Argument:
        """Of an `OpDef.ArgDef`."""
        type_name = definition.type_attr or definition.type_list_attr or str(definition.type)
        return cls(definition.name, type_name, definition.number_attr or definition.type_list_attr)


class Signature(NamedTuple):
    inputs: tuple[Argument, ...]
    outputs: tuple[Argument, ...]
    defaults: Mapping[str, int] = {}
    is_allowed: bool = False

    def length(self, argument: Argument, attributes: Mapping[str, Any]) -> int:
        """How many tensors a node has for one argument."""
        if not argument.count:
            return 1
        count = attributes.get(argument.count, self.defaults.get(argument.count, 0))
        count = len(count) if isinstance(count, list) else count
        if type(count) is not int or not 0 <= count <= _MOST_PORTS:
            raise ValueError(f"{argument.count} must be from 0 to {_MOST_PORTS}, got {count!r}")
        return count

    def first_port(self, output: str, attributes: Mapping[str, Any]) -> int:
        names = [argument.name for argument in self.outputs]
        if output not in names:
            raise ValueError(f"a node has no output {output!r}, only {names}")
        return sum(self.length(each, attributes) for each in self.outputs[: names.index(output)])

    def types(self, attributes: Mapping[str, Any]) -> list[np.dtype | None]:
        """The type at each port: `None` for a handle or a list of tensors, or if it is unknown."""
        types: list[Any] = []
        for argument in self.outputs:
            number = int(argument.type) if argument.type.isdigit() else 0
            default = numbered_type(self.defaults.get(argument.type, number))
            found, length = (
                attributes.get(argument.type, default),
                self.length(argument, attributes),
            )
            types += found if isinstance(found, list) else [found] * length
        return [each if isinstance(each, np.dtype) else None for each in types]


@functools.cache
def table() -> dict[str, Signature]:
    text = importlib.resources.files(__package__).joinpath("signatures.txt").read_text("ascii")
    return dict(map(_parsed, text.splitlines()))


def _parsed(line: str) -> tuple[str, Signature]:
    arguments, _, defaults = line.partition("|")
    (name, *inputs), outputs = (side.split() for side in arguments.split("->"))
    return name.removeprefix("-"), Signature(
        tuple(map(Argument.parsed, inputs)),
        tuple(map(Argument.parsed, outputs)),
        {key: int(value) for key, value in (word.split("=") for word in defaults.split())},
        not name.startswith("-"),
    )
