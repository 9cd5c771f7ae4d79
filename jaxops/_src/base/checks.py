"""Checks on values: errors where they are concrete, `checkify` checks on request where traced."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxops._src.base import symbolic
from jaxops._src.base.errors import current_op
from jaxops._src.base.tracing import is_traced, on_host

_UNSIGNED = {np.dtype(np.int32): np.uint32, np.dtype(np.int64): np.uint64}

_checking = jax.make_user_context(False)


@contextlib.contextmanager
def checks() -> Iterator[None]:
    """Turns the conditions that raise on concrete values into `checkify` checks on traced ones.

    A jitted call inside the block must be wrapped in `checkify.checkify`. Outside the block ops
    emit no checks at all.

    >>> from jax.experimental import checkify
    >>> lookup = jax.jit(lambda ids: ops.sparse.sparse_to_dense(ids, [3], 1.0))
    >>> with ops.checks():
    ...     error, _ = checkify.checkify(lookup)(jnp.array([7]))
    >>> print(error.get())
    sparse_to_dense: index 7 is out of range for an axis of size 3 ...
    """
    with _checking(True):
        yield


def unchecked() -> contextlib.AbstractContextManager[None]:
    """Suspends `checks()`, for a caller that has made the checks itself."""
    return _checking(False)


def require(holds: Callable[..., Any], message: str, *operands: Any) -> None:
    """Requires `holds(*operands)` at every element.

    `holds` gets NumPy arrays or tracers, so it should keep to operators and methods. `message` is
    formatted with the operands' elements at the first place where it fails.
    """
    if (arrays := _known(operands)) is not None:
        held = holds(*arrays)
        if not (held.all() if held.ndim else held):
            raise ValueError(message.format(*_at_first_failure(np, held, arrays)))
    elif _checking.value:
        from jax.experimental import checkify  # 14 ms to import

        held = holds(*(jnp.asarray(operand) for operand in operands))
        if held.size:
            shown = _at_first_failure(jnp, held, operands)[: message.count("{}")]
            checkify.check(held.all(), f"{current_op().label}: {message}", *shown)


def require_in_range(name: str, index: Any, size: Any) -> None:
    if type(size) is int and isinstance(index, (np.ndarray, jax.Array)) and not is_traced(index):
        # Read as unsigned, a negative index is a large one, so that one pass finds both.
        index = np.asarray(index)
        unsigned = _UNSIGNED.get(index.dtype)
        if unsigned and np.maximum.reduce(index.view(unsigned), None, initial=0) < size < 2**31:
            return
    require(
        lambda index, size: (index >= 0) & (index < size),
        name + " {} is out of range for an axis of size {}",
        index,
        size,
    )


def require_ascending(name: str, vector: Any) -> None:
    if not is_traced(vector) or _checking.value:
        vector = on_host(vector)
        message = name + " must ascend, got {} before {}"
        require(lambda earlier, later: earlier <= later, message, vector[:-1], vector[1:])


def _known(operands: tuple[Any, ...]) -> list[np.ndarray] | None:
    """The operands in NumPy, unless one is traced or a symbolic size."""
    if is_traced(*operands):
        return None
    arrays = list(map(np.asarray, operands))
    for array in arrays:
        if array.dtype.hasobject and symbolic.holds(operands):
            return None
    return arrays


def _at_first_failure(xp: Any, held: Any, operands: Any) -> list[Any]:
    first = xp.argmin(held.ravel())
    return [xp.broadcast_to(operand, held.shape).ravel()[first] for operand in operands]
