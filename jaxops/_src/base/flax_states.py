"""Lets `flax.serialization` store the pytrees of jaxops.

Flax knows only the classes that are registered with it. Importing it for that would slow every
program down, so the classes wait here until the user's program imports it.
"""

from __future__ import annotations

import functools
import importlib.abc
import json
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

import jax
import numpy as np

_FLAX = "flax.serialization"
_waiting: list[Callable[[Any], None]] = []


def register_with_flax(cls: type, arrays: Sequence[str], fixed: Sequence[str] = ()) -> None:
    """Stores the attributes `arrays`, and as JSON those in `fixed`. Others stay the target's."""

    def state_of(flax: Any, node: Any) -> dict[str, Any]:
        state = {name: _packed(flax.to_state_dict(getattr(node, name))) for name in arrays}
        return state | {name: json.dumps(getattr(node, name)) for name in fixed}

    def restored(flax: Any, target: Any, state: dict[str, Any]) -> Any:
        if not isinstance(state, dict) or state.keys() != {*arrays, *fixed}:
            raise ValueError(f"what is stored at {flax.current_path()} is no {cls.__name__}")
        node = jax.tree.map(lambda leaf: leaf, target)
        for name in arrays:
            value = flax.from_state_dict(getattr(target, name), _unpacked(state[name]), name)
            object.__setattr__(node, name, value)
        for name in fixed:
            object.__setattr__(node, name, hashable(json.loads(state[name])))
        return node

    def register(flax: Any) -> None:
        handlers = functools.partial(state_of, flax), functools.partial(restored, flax)
        if not flax.is_serializable(cls):
            flax.register_serialization_state(cls, *handlers)

    if _FLAX in sys.modules:
        register(importlib.import_module(_FLAX))
    else:
        _waiting.append(register)


def hashable(value: Any) -> Any:
    """A static field as it was before JSON."""
    return tuple(map(hashable, value)) if isinstance(value, list) else value


def _packed(state: Any) -> Any:
    """Flax stores no array of strings."""
    if isinstance(state, np.ndarray) and state.dtype == object:
        return {"jaxops.strings": state.ravel().tolist(), "shape": list(state.shape)}
    return state


def _unpacked(state: Any) -> Any:
    if isinstance(state, dict) and "jaxops.strings" in state:
        return np.array(state["jaxops.strings"], object).reshape(state["shape"])
    return state


class _Finder(importlib.abc.MetaPathFinder):
    """Leaves the search to the finders behind it, and only learns when Flax has been loaded."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if name != _FLAX:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            if (spec := finder.find_spec(name, path, target)) and spec.loader:
                spec.loader = _Loader(spec, spec.loader)
                return spec
        return None


class _Loader(importlib.abc.Loader):
    def __init__(self, spec: ModuleSpec, loader: importlib.abc.Loader) -> None:
        self._spec, self._loader = spec, loader

    def exec_module(self, module: ModuleType) -> None:
        self._spec.loader = module.__loader__ = self._loader
        self._loader.exec_module(module)
        for register in _waiting:
            register(module)


sys.meta_path.insert(0, _Finder())
