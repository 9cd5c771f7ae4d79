"""What containers share: each has a `failed` flag, and a refused change leaves it whole."""

from typing import Any, TypeVar

import jax.numpy as jnp
import numpy as np

from jaxops._src.base import dtypes, pytrees, raw

Container = TypeVar("Container")


def changed(old: Container, succeeds: Any, **fields: Any) -> Container:
    """`old` with other fields. Those that are written where it fails must be as they were."""
    failed = old.failed | ~succeeds  # type: ignore[attr-defined]
    return pytrees.made(type(old), **vars(old) | fields | {"failed": failed})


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
