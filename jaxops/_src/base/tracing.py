"""Tells traced values from concrete ones, and keeps concrete ones concrete under `jit`."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.core import Tracer

from jaxops._src.base.copies import detached

Result = TypeVar("Result")
_config: Any = jax.config

MOST_KEPT_STATIC = 64
"""The most elements of an integer result that a trace keeps static."""


class NeedsValues(Exception):
    """Marks the errors of calls that are right, but only with concrete arguments."""


class TracedArgumentError(TypeError, NeedsValues):
    pass


class TracedSizeError(ValueError, NeedsValues):
    pass


def is_traced(*values: Any) -> bool:
    for value in values:  # noqa: SIM110 (a generator would cost every eager call 0.3 µs)
        if isinstance(value, Tracer):
            return True
    return False


def is_tracing() -> bool:
    """Whether a transformation is running the calling code."""
    current, eager = _trace_states()
    return current() != eager


@functools.cache
def _trace_states() -> tuple[Callable[[], Any], Any]:
    from jax.extend.core import get_opaque_trace_state  # `import jaxops` need not wait for it.

    with jax.core.eval_context():
        return get_opaque_trace_state, get_opaque_trace_state()


def evaluated_if_concrete(function: Callable[..., Result], *args: Any, **options: Any) -> Result:
    """Calls `function` at once where `args` are concrete, even while a `jit` is being traced.

    Index arithmetic on a constant pattern then runs once, and its results can still be checked.
    """
    # With `jit` turned off, the result must still be what the compiled kernel gives.
    if not (is_tracing() or _config.jax_disable_jit) or is_traced(*jax.tree.leaves(args)):
        return function(*args, **options)
    with jax.core.eval_context(), jax.disable_jit(False):
        return function(*args, **options)


def on_host(value: Any) -> Any:
    """`value` as a NumPy array, unless it is traced. NumPy needs no compilation for a new shape."""
    return value if isinstance(value, Tracer) else np.asarray(value)


def array_module(*values: Any) -> Any:
    """`numpy`, or `jax.numpy` if any of `values` is traced."""
    return jnp if is_traced(*values) else np


def as_jax(value: Any) -> jax.Array:
    """`value` as a JAX array that is concrete if `value` is."""
    if isinstance(value, jax.Array):
        return value
    # `jnp.asarray` would compile a copy for each new shape.
    return evaluated_if_concrete(jax.device_put, detached(np.asarray(value)))


def shown(value: Any) -> Any:
    """`value` for a `repr`."""
    return "traced" if is_traced(value) else value
