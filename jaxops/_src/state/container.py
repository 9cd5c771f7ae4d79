"""What containers share: each is an immutable pytree, and a refused change leaves it whole."""

import dataclasses
import json
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from jaxops._src.base import dtypes, raw

Container = TypeVar("Container")


STATIC = {"static": True}
"""The metadata of a field that is no array, but a string or a tuple of integers."""


def container(cls: type[Container]) -> type[Container]:
    """Makes a pytree of a frozen dataclass with a `failed` flag, whatever its `__init__` takes."""
    fields = dataclasses.fields(cls)  # type: ignore[arg-type]
    fixed = [field.name for field in fields if field.metadata == STATIC]
    arrays = [field.name for field in fields if field.name not in fixed]

    def flatten(self: Any) -> tuple[list[Any], tuple[Any, ...]]:
        keyed = [(jax.tree_util.GetAttrKey(name), getattr(self, name)) for name in arrays]
        return keyed, tuple(getattr(self, name) for name in fixed)

    def unflatten(values: tuple[Any, ...], leaves: Any) -> Container:
        pairs = zip([*fixed, *arrays], [*values, *leaves], strict=True)
        return filled(object.__new__(cls), **dict(pairs))

    jax.tree_util.register_pytree_with_keys(cls, flatten, unflatten)
    jax.export.register_pytree_node_serialization(
        cls,
        serialized_name=f"jaxops.{cls.__name__}",
        serialize_auxdata=lambda values: json.dumps(values).encode(),
        deserialize_auxdata=lambda data: tuple(
            tuple(value) if isinstance(value, list) else value for value in json.loads(data)
        ),
    )
    return cls


def filled(new: Container, **fields: Any) -> Container:
    vars(new).update(fields)
    return new


def changed(old: Container, succeeds: Any, **fields: Any) -> Container:
    """`old` with other fields. Those that are written where it fails must be as they were."""
    failed = old.failed | ~succeeds  # type: ignore[attr-defined]
    return filled(object.__new__(type(old)), **vars(old) | fields | {"failed": failed})


def changed_if(old: Container, succeeds: Any, **fields: Any) -> Container:
    """`changed`, which itself keeps the old fields where it fails."""
    chosen = {name: jnp.where(succeeds, new, getattr(old, name)) for name, new in fields.items()}
    return changed(old, succeeds, **chosen)


def operand(value: Any, name: str, cls: type[Container]) -> Container:
    if not isinstance(value, cls):
        raise TypeError(f"{name} must be a {cls.__name__}, got {type(value).__name__}")
    return value


def with_dtype(name: str) -> raw.Source:
    """A container beside which TensorFlow asks for the dtype that it holds."""

    def checked(held: Any, dtype: Any) -> Any:
        if hasattr(held, "dtype") and element_type(dtype) != held.dtype:
            raise TypeError(f"{name} holds {held.dtype}, not {np.dtype(dtype)}")
        return held

    return raw.keywords(name, "dtype", build=checked)


def element_type(dtype: Any) -> np.dtype:
    return dtypes.STRING if np.dtype(dtype).kind in "OSU" else dtypes.on_device(dtype)
