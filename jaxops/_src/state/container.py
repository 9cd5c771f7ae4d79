"""What containers share: each has a `failed` flag, and a refused change leaves it whole."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Self, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._src.base import dtypes, pytrees, raw
from jaxops._src.base.declaration import op
from jaxops._src.base.indexing import read, set_at
from jaxops._src.base.tracing import as_jax, evaluated_if_concrete, is_traced, on_host, shown

Container = TypeVar("Container")


class Fallible:
    """A container that sets `failed` where a traced op is refused."""

    if TYPE_CHECKING:

        @property
        def failed(self) -> Any: ...

    @op(kind="container")
    def clear_failed(self) -> Self:
        """The same contents with `failed` unset. Until then, a concrete use of them is an error."""
        return replaced(self, failed=evaluated_if_concrete(jnp.zeros_like, self.failed))


def require_sound(held: Any) -> None:
    """Refuses a concrete container to which a traced op was refused earlier."""
    if not is_traced(held.failed) and np.asarray(held.failed).any():
        raise ValueError(
            f"the {type(held).__name__} has failed: a traced op was refused, as when there is no "
            "room or too little to take, and its change is missing. ops.checks() finds that op. "
            "To go on with the contents as they are, use what clear_failed() returns"
        )


def replaced(old: Container, **fields: Any) -> Container:
    return pytrees.made(type(old), **vars(old) | fields)


def changed(old: Container, succeeds: Any, **fields: Any) -> Container:
    """`old` with other fields. Those that are written where it fails must be as they were."""
    failed = old.failed | ~succeeds  # type: ignore[attr-defined]
    return replaced(old, **fields | {"failed": failed})


def changed_if(old: Container, succeeds: Any, **fields: Any) -> Container:
    """`changed`, which itself keeps the old fields where it fails."""
    chosen = {name: jnp.where(succeeds, new, getattr(old, name)) for name, new in fields.items()}
    return changed(old, succeeds, **chosen)


def read_in_place(array: jax.Array, rows: jax.Array) -> tuple[jax.Array, jax.Array]:
    """`array` as it was, and its distinct `rows`, with zeros for -1.

    XLA copies a whole array to write to it unless it can tell that all reads are over. So the rows
    are written back, which later writes wait for; and on a CPU they are read in a branch, from
    which the read cannot be fused into a later op.
    """

    def rows_read() -> jax.Array:
        return read(array, rows, 0)

    def in_branch() -> jax.Array:
        return lax.cond((rows >= 0).any(), rows_read, lambda: jnp.zeros_like(rows_read()))

    taken = lax.platform_dependent(cpu=in_branch, default=rows_read)
    return set_at(array, rows, taken), taken


def operand(value: Any, name: str, cls: type[Container]) -> Container:
    if not isinstance(value, cls):
        article = "an" if cls.__name__[0] in "AEIOU" else "a"
        raise TypeError(f"{name} must be {article} {cls.__name__}, got {type(value).__name__}")
    if isinstance(value, Fallible):
        require_sound(value)
    return value


def without(held: Any, *fields: str) -> Any:
    """A single container with `None` for its data: the rest stays concrete under `grad`."""
    if held.failed.ndim:
        kind = type(held).__name__
        raise ValueError(f"expected one {kind}, got a stack of {held.failed.shape}; use jax.vmap")
    require_sound(held)
    return replaced(held, **dict.fromkeys(fields))


def count(mask: Any) -> jax.Array:
    return as_jax(on_host(mask).sum(-1, np.int32))


def described(held: Any, *counts: str, **fields: Any) -> str:
    """A `repr` with `fields`, then the attributes named in `counts`, the capacity and the flag."""
    # `jax.tree.map` can put anything in the place of the arrays.
    if isinstance(held.failed, jax.Array | np.ndarray):
        fields |= {name: shown(getattr(held, name)) for name in counts}
    fields |= {"capacity": held.capacity, "failed": shown(held.failed)}
    listed = ", ".join(f"{name}={value}" for name, value in fields.items())
    return f"{type(held).__name__}({listed})"


def with_dtype(name: str) -> raw.Source:
    """A container beside which TensorFlow asks for the dtype that it holds."""

    def checked(held: Any, dtype: Any) -> Any:
        if hasattr(held, "dtype") and element_type(dtype) != held.dtype:
            raise TypeError(f"{name} holds {held.dtype}, not {np.dtype(dtype)}")
        return held

    return raw.keywords(name, "dtype", build=checked)


def element_type(dtype: Any) -> np.dtype:
    return dtypes.STRING if np.dtype(dtype).kind in "OSU" else dtypes.on_device(dtype)
