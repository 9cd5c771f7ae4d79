"""A node's attributes as the values that `raw_ops` takes."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator, Mapping
from typing import Any

from jaxops._src.io import tensor_proto

MOST_IMPLIED_ELEMENTS = 2**27
MOST_NODES = 2_000_000


class Budget:
    """What a small file can still claim: constants that repeat a value, and calls that multiply."""

    def __init__(self) -> None:
        self._elements, self._nodes = MOST_IMPLIED_ELEMENTS, MOST_NODES

    def spend_on_tensor(self, message: Any) -> None:
        sizes = [dim.size for dim in message.tensor_shape.dim]
        if not message.tensor_content:
            self._elements -= max(math.prod(sizes) - message.ByteSize(), 0)
        if self._elements < 0:
            raise ValueError(
                f"a constant of shape {sizes} takes the graph over its limit of "
                f"{MOST_IMPLIED_ELEMENTS} elements that the file does not hold"
            )

    def spend_on_nodes(self, count: int) -> None:
        self._nodes -= count
        if self._nodes < 0:
            raise ValueError(f"with its functions, the graph has over {MOST_NODES} nodes")


class Attributes(Mapping[str, Any]):
    """Each is converted when it is first read, so a node that is not needed costs nothing."""

    def __init__(self, messages: Any, budget: Budget) -> None:
        self._messages, self._budget = messages, budget
        self._values: dict[str, Any] = {}

    def __getitem__(self, name: str) -> Any:
        if name not in self._values:
            if name not in self._messages:
                raise KeyError(name)
            self._values[name] = self._converted(name, self._messages[name])
        return self._values[name]

    def __contains__(self, name: object) -> bool:
        return name in self._messages

    def __iter__(self) -> Iterator[str]:
        return iter(self._messages)

    def __len__(self) -> int:
        return len(self._messages)

    def _converted(self, name: str, message: Any) -> Any:
        kind = message.WhichOneof("value")
        if kind in (None, "placeholder"):
            raise ValueError(f"the attribute {name!r} has no value")
        if kind != "list":
            return self._item(kind, getattr(message, kind))
        lists = message.list.ListFields()
        return [self._item(field.name, item) for field, items in lists for item in items]

    def _item(self, kind: str, item: Any) -> Any:
        match kind:
            case "s":
                with contextlib.suppress(UnicodeDecodeError):
                    return item.decode()
            case "type":
                return tensor_proto.numbered_type(item)
            case "shape":
                return shape_of(item)
            case "func":
                return item.name
            case "tensor":
                self._budget.spend_on_tensor(item)
                return tensor_proto.array_of(item)
        return item


def shape_of(message: Any) -> list[int] | None:
    return None if message.unknown_rank else [dim.size for dim in message.dim]
