"""Takes traced `ops.wide` ids from a model's input to its tables, through the ops on the way."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxops._src.base import dtypes, static, wide
from jaxops._src.base.tracing import TracedArgumentError
from jaxops._src.base.wide import Wide
from jaxops._src.state.hash_table import HashTable

Call = Callable[..., Any]

_MOVED = {
    **dict.fromkeys(("ExpandDims", "Slice", "Squeeze", "StridedSlice", "Tile"), ("input",)),
    **dict.fromkeys(("ConcatV2", "Pack"), ("values",)),
    **dict.fromkeys(("Split", "SplitV", "Unpack"), ("value",)),
    "EnsureShape": ("input",),
    "Reshape": ("tensor",),
    "Select": ("x", "y"),
    "SelectV2": ("t", "e"),
    "Transpose": ("x",),
}
_MEASURED = ("Rank", "Shape", "Size")
_ARITHMETIC: dict[str, Callable[[Wide, Wide], Any]] = {
    "Add": operator.add,
    "AddV2": operator.add,
    "Equal": lambda x, y: wide.is_zero(x ^ y),
    "Greater": lambda x, y: _is_less(y, x),
    "GreaterEqual": lambda x, y: ~_is_less(x, y),
    "Less": lambda x, y: _is_less(x, y),
    "LessEqual": lambda x, y: ~_is_less(y, x),
    "Mul": operator.mul,
    "NotEqual": lambda x, y: ~wide.is_zero(x ^ y),
    "Sub": operator.sub,
}


def is_wide(value: Any) -> bool:
    return isinstance(value, Wide)


def called(op: str, function: Call, arguments: dict[str, Any]) -> Any:
    """A call that is traced. Integers that the graph itself has made in 32 bits are whole."""
    table = arguments.get("table_handle")
    if isinstance(table, HashTable) and table.key_dtype == np.int64 and "keys" in arguments:
        return function(**arguments | {"keys": wide.wide(arguments["keys"])})
    if op in _MEASURED or not any(map(is_wide, jax.tree.leaves(arguments, is_wide))):
        return function(**arguments)
    if op in _MOVED:
        return _moved(function, arguments, _MOVED[op])
    if op in _ARITHMETIC:
        return _ARITHMETIC[op](*_broadcast(arguments["x"], arguments["y"]))
    if op == "FloorMod":
        return _remainder(arguments["x"], static.integer(arguments["y"], "y", 1))
    if op == "Cast" and arguments["DstT"] in (np.int32, np.int64):
        return arguments["x"] if arguments["DstT"] == np.int64 else arguments["x"].low.view("i4")
    if op == "Cast" and arguments["DstT"] in dtypes.FLOAT.dtypes:
        return function(**arguments | {"x": _as_float(arguments["x"])})
    if is_wide(arguments.get("indices")):
        return function(**arguments | {"indices": _as_index(arguments["indices"])})
    raise TracedArgumentError(f"{op} cannot compute with traced ops.wide ids")


def _moved(function: Call, arguments: dict[str, Any], names: tuple[str, ...]) -> Any:
    ids = jax.tree.map(wide.wide, {name: arguments[name] for name in names}, is_leaf=is_wide)
    halves = (
        function(**arguments | jax.tree.map(operator.attrgetter(half), ids, is_leaf=is_wide))
        for half in ("high", "low")
    )
    return jax.tree.map(Wide, *halves)


def _broadcast(*operands: Any) -> list[Wide]:
    halves, structure = jax.tree.flatten(list(map(wide.wide, operands)))
    return jax.tree.unflatten(structure, jnp.broadcast_arrays(*halves))


def _is_less(x: Wide, y: Wide) -> jax.Array:
    sign = wide.constant(2**63)
    return x ^ sign < y ^ sign


def _remainder(x: Wide, divisor: int) -> Any:
    is_negative = wide.is_negative(x)
    rest = divmod(wide.negated_if(is_negative, x), divisor)[1]
    rest = wide.select(is_negative & ~wide.is_zero(rest), wide.constant(divisor) - rest, rest)
    return wide.narrowed(rest) if divisor <= 2**31 else rest


def _as_float(x: Wide) -> jax.Array:
    size = wide.negated_if(wide.is_negative(x), x)
    value = size.high.astype(np.float32) * 2.0**32 + size.low.astype(np.float32)
    return jnp.where(wide.is_negative(x), -value, value)


def _as_index(x: Wide) -> jax.Array:
    """An id that does not fit is out of every range."""
    return jnp.where(wide.is_zero(x >> 31), x.low.view("i4"), -1)
