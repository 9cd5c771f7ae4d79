"""Values that may be absent, where whether they are can be traced."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike

from jaxops._src.base import convert, dtypes, pytrees, raw, strings
from jaxops._src.base.checks import require
from jaxops._src.base.declaration import op
from jaxops._src.base.tracing import as_jax, is_traced, shown
from jaxops._src.state import container, partial_shapes


@pytrees.pytree
@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Optional:
    """Some tensors or none: what `optional_from_value` and `optional_none` make.

    Attributes:
        has_value: Whether the tensors are there.
    """

    components: tuple[Any, ...]
    has_value: jax.Array

    def __repr__(self) -> str:
        if not isinstance(self.has_value, jax.Array):
            return f"Optional({self.components!r})"
        kinds = ", ".join(f"{part.dtype}{list(part.shape)}" for part in self.components)
        return f"Optional([{kinds}], has_value={shown(self.has_value)})"


@op("OptionalFromValue", kind="container")
def optional_from_value(components: Sequence[Any]) -> Optional:
    """An optional that holds one or more tensors. Strings among them keep it on the host.

    >>> def root(x):
    ...     some = ops.data.optional_from_value([jnp.sqrt(x)])
    ...     return jax.lax.cond(x >= 0, lambda: some, lambda: ops.data.optional_none(like=[x]))
    >>> jax.jit(root)(-4.0)
    Optional([float32[]], has_value=False)
    >>> ops.data.optional_get_value(jax.jit(root)(4.0))
    [Array(2., dtype=float32)]
    """
    if not _listed(components, "components"):
        raise ValueError("components must hold at least one tensor")
    return Optional(tuple(map(_component, components)), jnp.ones((), bool))


@op("OptionalNone", kind="container", like=raw.fixed(()))
def optional_none(*, like: Sequence[Any] = ()) -> Optional:
    """An optional that holds nothing.

    Both branches of a `cond`, and all steps of a loop, must give the same shapes and types. To
    match an optional that has a value there, pass its components as `like`, or a
    `jax.ShapeDtypeStruct` for each.

    >>> ops.data.optional_none(like=[jax.ShapeDtypeStruct((2,), jnp.float32)])
    Optional([float32[2]], has_value=False)
    """
    parts = (
        part if isinstance(part, jax.ShapeDtypeStruct) else _component(part)
        for part in _listed(like, "like")
    )
    return Optional(tuple(map(_blank, parts)), jnp.zeros((), bool))


@op("OptionalHasValue", kind="container")
def optional_has_value(optional: Optional) -> jax.Array:
    """Whether an optional holds a value.

    >>> bool(ops.data.optional_has_value(ops.data.optional_none()))
    False
    """
    return container.operand(optional, "optional", Optional).has_value


@op("OptionalGetValue", kind="container")
def optional_get_value(
    optional: Optional,
    *,
    output_types: Sequence[DTypeLike] | None = None,
    output_shapes: Sequence[Sequence[int | None] | None] | None = None,
) -> list[Any]:
    """The tensors of an optional, checked against any types and shapes that are given.

    An empty optional is an error. Under a trace it gives NaN for floats, and 0 for other types.

    >>> ops.data.optional_get_value(ops.data.optional_from_value([[1, 2]]), output_shapes=[[None]])
    [Array([1, 2], dtype=int32)]
    """
    has_value, parts = optional_has_value(optional), optional.components
    if not parts:
        raise ValueError("the optional has no value, nor the shapes of one from like=")
    require(lambda has_value: has_value, "the optional has no value", has_value)
    for name, given in (("output_types", output_types), ("output_shapes", output_shapes)):
        if given is not None and len(given) != len(parts):
            raise ValueError(f"{name} must describe {len(parts)} components, got {len(given)}")
    for index, part in enumerate(parts):
        if output_types is not None:
            container.with_dtype(f"component {index}").build(part, output_types[index])
        if output_shapes is not None:
            shape = partial_shapes.parsed(output_shapes[index], "each of output_shapes")
            convert.require_shape(part, f"component {index}", shape)
    if not is_traced(has_value):
        return list(parts)
    return [part if strings.holds_text(part) else _or_missing(has_value, part) for part in parts]


def _listed(components: Any, name: str) -> Sequence[Any]:
    if not isinstance(components, list | tuple):
        raise TypeError(f"{name} must be a list of tensors, got {type(components).__name__}")
    return components


def _component(value: Any) -> Any:
    if strings.holds_text(value):
        return strings.as_text(value, "each component")
    return as_jax(convert.tensor(value, "each component"))


def _blank(like: Any) -> Any:
    dtype = container.element_type(like.dtype)
    return (
        np.full(like.shape, b"", object) if dtype == dtypes.STRING else jnp.zeros(like.shape, dtype)
    )


def _or_missing(has_value: jax.Array, part: jax.Array) -> jax.Array:
    return jnp.where(has_value, part, part.dtype.type(dtypes.missing_value(part.dtype)))
