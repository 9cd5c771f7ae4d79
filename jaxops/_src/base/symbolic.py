"""Sizes that `jax.export` leaves open, and the arithmetic on shapes that keeps them static."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.export import is_symbolic_dim

from jaxops._src.base import dtypes
from jaxops._src.base.routes import Arguments, Detour
from jaxops._src.base.tracing import MOST_KEPT_STATIC, is_traced

_CODE = np.dtype(np.uint32)

maximum = np.frompyfunc(jax.core.max_dim, 2, 1)
minimum = np.frompyfunc(jax.core.min_dim, 2, 1)


@jax.tree_util.register_pytree_node_class
class Sizes(np.ndarray):
    """A NumPy array of sizes, some of them symbolic. To JAX it is an array of `device_dtype`."""

    device_dtype: np.dtype

    def __array_finalize__(self, source: Any) -> None:
        self.device_dtype = getattr(source, "device_dtype", np.dtype(np.int32))

    def __array_wrap__(self, result: Any, *_: Any) -> Any:
        return array(result, self.device_dtype) if result.dtype == object else np.asarray(result)

    def __getitem__(self, index: Any) -> Any:
        return array(np.asarray(self)[index], self.device_dtype)

    def __jax_array__(self) -> jax.Array:
        sizes = [jnp.asarray(size, self.device_dtype) for size in self.flat]
        return jnp.stack(sizes).reshape(self.shape)

    def tree_flatten(self) -> tuple[list[jax.Array], None]:
        return [self.__jax_array__()], None

    @classmethod
    def tree_unflatten(cls, _: None, leaves: Any) -> Any:
        return leaves[0]


jax.export.register_pytree_node_serialization(
    Sizes,
    serialized_name="jaxops.Sizes",
    serialize_auxdata=lambda _: b"",
    deserialize_auxdata=lambda _: None,
)


def array(sizes: Any, dtype: Any) -> Any:
    """`sizes` as `Sizes`, as one bare symbolic size, or as plain integers if none is symbolic."""
    objects = np.array(sizes, object)
    if not any(map(is_symbolic_dim, objects.flat)):
        return objects.astype(dtype)[()]
    if not objects.ndim:
        return objects.item()
    result = objects.view(Sizes)
    result.device_dtype = np.dtype(dtype)
    return result


def holds(value: Any) -> bool:
    """Whether `value` is a symbolic size, or an array or list with one in it."""
    if isinstance(value, (list, tuple)):
        return any(map(holds, value))
    return isinstance(value, Sizes) or is_symbolic_dim(value)


def leaves(tree: Any) -> list[Any]:
    """`jax.tree.leaves`, which would turn `Sizes` into a traced array."""
    return jax.tree.leaves(tree, _is_sizes)


def known(size: Any) -> int:
    """`size`, or 0 if it is symbolic. It chooses between the forms for large and small inputs."""
    return 0 if is_symbolic_dim(size) else size


def arange(size: Any) -> Any:
    """The integers below `size`, in NumPy unless it is symbolic."""
    return jnp.arange(size) if is_symbolic_dim(size) else np.arange(size)


def as_float(size: Any, dtype: Any) -> Any:
    """`size` as a divisor or factor for an array of `dtype`."""
    return jnp.asarray(size).astype(dtype) if is_symbolic_dim(size) else float(size)


def exceeds(size: Any, limit: Any) -> bool:
    """Whether `size > limit` for sure, so that a refusal lets pass what it cannot decide."""
    try:
        return size > limit
    except jax.errors.InconclusiveDimensionOperation:
        return False


def moved(function: Callable[..., Any], operands: Arguments, others: Arguments) -> Any:
    """The detour of an op that only moves elements. It moves a code in the place of each size."""
    if not _stays_static(operands, others):
        return function(**operands, **others)
    code_of = {0: 0}

    def encode(leaf: Any) -> np.ndarray:
        sizes = np.array(leaf, object)
        codes = [code_of.setdefault(size, len(code_of)) for size in sizes.flat]
        return np.array(codes, _CODE).reshape(sizes.shape)

    with jax.core.eval_context():
        result = function(**jax.tree.map(encode, operands, is_leaf=_is_sizes), **others)
    table = np.array(list(code_of), object)
    return jax.tree.map(lambda codes: array(table[np.asarray(codes)], _dtype(operands)), result)


def computed(formula: Callable[..., Any]) -> Detour:
    """The detour of arithmetic. `formula` takes the op's arguments, with NumPy object arrays."""

    def detour(function: Callable[..., Any], operands: Arguments, others: Arguments) -> Any:
        result = function(**operands, **others)  # It checks the arguments in any case.
        if result.dtype not in dtypes.INDEX.dtypes or not _stays_static(operands, others):
            return result
        sizes = (np.array(operand, object) for operand in operands.values())
        return array(formula(*sizes, **others), result.dtype)

    return detour


def _is_sizes(value: Any) -> bool:
    return isinstance(value, Sizes)


def _stays_static(operands: Arguments, others: Arguments) -> bool:
    """Whether the operands are a few known integers, and nothing else is traced or symbolic."""
    parts, rest = leaves(operands), leaves(others)
    if is_traced(*parts, *rest) or holds(rest):
        return False
    plain = [np.asarray(part) for part in parts if not holds(part)]
    return all(x.dtype in dtypes.INDEX.dtypes and x.size <= MOST_KEPT_STATIC for x in plain)


def _dtype(operands: Arguments) -> np.dtype:
    typed = (part.device_dtype for part in leaves(operands) if _is_sizes(part))
    return next(typed, np.dtype(np.int32))
