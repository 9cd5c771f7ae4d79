"""Pytrees whose constructor checks its arguments, and which `jax.export` and Flax can store."""

from __future__ import annotations

import dataclasses
import json
from typing import Any, TypeVar

import jax

from jaxops._src.base.flax_states import hashable, register_with_flax

Node = TypeVar("Node")

STATIC = {"static": True}
"""The metadata of a field that is no array, but something that JSON can hold."""


def pytree(cls: type[Node]) -> type[Node]:
    """Makes a pytree of a frozen dataclass, whatever its `__init__` takes."""
    fields = dataclasses.fields(cls)  # type: ignore[arg-type]
    fixed = [field.name for field in fields if field.metadata == STATIC]
    arrays = [field.name for field in fields if field.name not in fixed]

    def flatten(self: Any) -> tuple[list[Any], tuple[Any, ...]]:
        keyed = [(jax.tree_util.GetAttrKey(name), getattr(self, name)) for name in arrays]
        return keyed, tuple(getattr(self, name) for name in fixed)

    def unflatten(values: tuple[Any, ...], leaves: Any) -> Node:
        pairs = zip([*fixed, *arrays], [*values, *leaves], strict=True)
        return made(cls, **dict(pairs))

    jax.tree_util.register_pytree_with_keys(cls, flatten, unflatten)
    jax.export.register_pytree_node_serialization(
        cls,
        serialized_name=f"jaxops.{cls.__name__}",
        serialize_auxdata=lambda values: json.dumps(values).encode(),
        deserialize_auxdata=lambda data: hashable(json.loads(data)),
    )
    register_with_flax(cls, arrays, fixed)
    return cls


def filled(new: Node, **fields: Any) -> Node:
    vars(new).update(fields)
    return new


def made(cls: type[Node], **fields: Any) -> Node:
    """An instance with fields that need no checking."""
    return filled(object.__new__(cls), **fields)
