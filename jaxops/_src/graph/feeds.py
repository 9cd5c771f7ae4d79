"""What a session was fed, and what it kept from one run to the next."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike

from jaxops._src.base import convert, dtypes, host, raw, static
from jaxops._src.base.convert import TensorLike
from jaxops._src.base.declaration import op
from jaxops._src.base.tracing import as_jax


@op("Placeholder")
def placeholder(
    dtype: DTypeLike, shape: Sequence[int | str | None] | None = None
) -> jax.ShapeDtypeStruct:
    """An input without a value, for `jax.eval_shape`, `jit(f).lower` and `jax.export`.

    A string in `shape` names a size that is decided when the exported function is called. `None`
    or -1 is such a size too, which all placeholders share at that axis. The rank must be known.

    >>> double = jax.export.export(jax.jit(lambda x: 2 * x))(ops.placeholder(jnp.int32, [None]))
    >>> double.call(jnp.arange(3))
    Array([0, 2, 4], dtype=int32)
    """
    if shape is None:
        raise ValueError("shape is needed, as JAX has no array of unknown rank; [] is a scalar")
    sizes = [_size(size, axis) for axis, size in enumerate(shape)]
    return jax.ShapeDtypeStruct(sizes, dtypes.on_device(static.dtype(dtype, "dtype", dtypes.ANY)))


@op("PlaceholderWithDefault", fed=raw.fixed(None))
def placeholder_with_default(
    input: TensorLike, shape: Sequence[int | None] | None, *, fed: TensorLike | None = None
) -> jax.Array:
    """An optional argument: `fed` if there is one, or else `input`. Both must fit `shape`.

    >>> ops.placeholder_with_default([0], [None])
    Array([0], dtype=int32)
    >>> ops.placeholder_with_default([0], [None], fed=[1, 2])
    Array([1, 2], dtype=int32)
    """
    given = dict(input=input) if fed is None else dict(input=input, fed=fed)
    arrays = convert.matching(dtypes.ANY, **given)
    for name, array in zip(given, arrays, strict=True):
        convert.require_shape(array, name, shape)
    return as_jax(arrays[-1])


@op("GetSessionHandleV2", kind="host", effect=True)
def get_session_handle(value: TensorLike) -> jax.Array:
    """A copy of `value` that stays on the device, whatever is done to the original or donated."""
    return jnp.array(convert.tensor(value, "value"))


@op("GetSessionTensor", kind="host")
def get_session_tensor(handle: jax.Array, dtype: DTypeLike) -> jax.Array:
    """A copy of what `get_session_handle` keeps, which must be of `dtype`.

    >>> ops.get_session_tensor(ops.get_session_handle([1, 2]), jnp.int32)
    Array([1, 2], dtype=int32)
    """
    if _kept(handle).dtype != dtypes.on_device(static.dtype(dtype, "dtype", dtypes.ANY)):
        raise TypeError(f"the handle holds {handle.dtype}, not {jnp.dtype(dtype)}")
    return handle.copy()


@op("DeleteSessionTensor", kind="host", effect=True)
def delete_session_tensor(handle: jax.Array) -> None:
    """Frees what `get_session_handle` keeps, at once and whoever else refers to it."""
    _kept(handle).delete()


def _kept(handle: Any) -> jax.Array:
    host.require_untraced(handle, "handle")
    if not isinstance(handle, jax.Array):
        raise TypeError(f"handle must come from get_session_handle, got {type(handle).__name__}")
    if handle.is_deleted():
        raise ValueError("the handle's tensor was deleted")
    return handle


@functools.cache
def _scope() -> jax.export.SymbolicScope:
    """Sizes can meet in a computation only if they have one scope."""
    return jax.export.SymbolicScope()


def _size(size: Any, axis: int) -> Any:
    if not isinstance(size, str):
        size = static.integer(-1 if size is None else size, "each entry of shape", -1)
        if size != -1:
            return size
        size = f"axis{axis}"
    if not size.isidentifier():
        raise ValueError(f"a size's name must be an identifier, got {size!r}")
    return jax.export.symbolic_shape(size, scope=_scope())[0]
