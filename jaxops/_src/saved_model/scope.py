"""What one call of a model has beside its tensors."""

from __future__ import annotations

import dataclasses
import zlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax

from jaxops._src.saved_model.graph import Graph
from jaxops._src.saved_model.values import Handle


@dataclasses.dataclass(frozen=True)
class Scope:
    """`store` has the variables and tables by name, of which the call may assign the `changing`.

    `may_read` says whether a file is the model's own.
    """

    runner: Callable[[Graph, Sequence[Any], Scope], list[Any]]
    store: dict[str, Any]
    changing: Sequence[str]
    may_read: Callable[[str], bool]
    key: Any = None

    def run(self, graph: Graph, arguments: Sequence[Any]) -> list[Any]:
        return self.runner(graph, arguments, self)

    def read(self, value: Any) -> Any:
        return self.store[value.name] if isinstance(value, Handle) else value

    @property
    def state(self) -> dict[str, Any]:
        return {name: self.store[name] for name in self.changing}

    def with_state(self, state: Mapping[str, Any]) -> Scope:
        """A scope whose changes this one does not see."""
        return dataclasses.replace(self, store={**self.store, **state})

    def within(self, place: Any) -> Scope:
        """With the random key of a node, by its name, or of a turn of a loop, by its number."""
        if self.key is None:
            return self
        number = zlib.crc32(place.encode()) if isinstance(place, str) else place
        return dataclasses.replace(self, key=jax.random.fold_in(self.key, number))
