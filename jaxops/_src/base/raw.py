"""How a function's signature maps to that of `tf.raw_ops`, and the adapter derived from that."""

from __future__ import annotations

import collections
import dataclasses
import inspect
from collections.abc import Callable, Mapping
from typing import Any

REQUIRED = inspect.Parameter.empty

INERT = {
    "T": REQUIRED,
    "a_is_sparse": False,
    "allowed_devices": [],
    "b_is_sparse": False,
    "batch_timeout_micros": REQUIRED,
    "batching_queue": "",
    "cancel_pending_enqueues": False,
    "clear_after_read": True,
    "container": "",
    "debug_name": "",
    "deterministic": False,
    "dropout": 0,
    "external_state_policy": 0,
    "grad_a": False,
    "grad_b": False,
    "grad_timeout_micros": REQUIRED,
    "grad_x": False,
    "grad_y": False,
    "init": False,
    "internal_type": REQUIRED,
    "max_enqueued_batches": 10,
    "max_rows_in_memory": -1,
    "num_batch_threads": REQUIRED,
    "reserve_space_3": REQUIRED,
    "seed": 0,
    "seed2": 0,
    "shared_name": "",
    "source": REQUIRED,
    "sparse_gradient": False,
    "tensor_array_name": "",
    "timeout_micros": REQUIRED,
    "timeout_ms": -1,
    "use_cudnn_on_gpu": True,
    "use_locking": False,
    "use_node_name_sharing": False,
    "validate_indices": True,
    "var_name": "",
    "wait_for_incomplete": False,
}
"""TensorFlow's arguments that cannot change a result, with their defaults."""


@dataclasses.dataclass(frozen=True)
class Source:
    """The TensorFlow keywords, with their defaults, from which `build` makes one argument."""

    defaults: Mapping[str, Any]
    build: Callable[..., Any]


@dataclasses.dataclass(frozen=True)
class Returns:
    """TensorFlow's output names, and the function that takes a result apart into them."""

    names: tuple[str, ...]
    split: Callable[[Any], tuple[Any, ...]]


def keyword(
    name: str, default: Any = REQUIRED, build: Callable[[Any], Any] = lambda value: value
) -> Source:
    """An argument that TensorFlow names, defaults or encodes differently."""
    return Source({name: default}, build)


def keywords(*names: str, build: Callable[..., Any]) -> Source:
    """An argument that TensorFlow spreads over several keywords."""
    return Source(dict.fromkeys(names, REQUIRED), build)


def fixed(value: Any) -> Source:
    """An argument that TensorFlow lacks."""
    return Source({}, lambda: value)


class Twin:
    """Where `tf.raw_ops` differs from a function. These are the keywords of `@op`.

    Args:
        inert: The names from `INERT` that TensorFlow's op takes.
        returns: The outputs, unless the function already returns what TensorFlow does.
        calls: What to call in the function's place, for the few ops whose raw form keeps repeated
            entries or their order. It must share the function's implementation.
        **sources: For each parameter that differs, TensorFlow's name for it or a `Source`. A
            keyword-only `size` is left out without being named here. For an inert argument, its
            default where that is not the usual one.
    """

    def __init__(
        self,
        *,
        inert: tuple[str, ...] = (),
        returns: Returns | None = None,
        calls: Callable[..., Any] | None = None,
        **sources: Source | str | bool,
    ) -> None:
        self.inert, self.returns, self.calls, self.sources = inert, returns, calls, sources


class Adapter:
    """Turns TensorFlow's keywords into a function's, and its result into TensorFlow's outputs."""

    def __init__(self, tf_op: str, function: Callable[..., Any], twin: Twin) -> None:
        self._sources = {
            parameter.name: _source_of(parameter, twin)
            for parameter in inspect.signature(function).parameters.values()
        }
        self.defaults = {
            name: default
            for source in self._sources.values()
            for name, default in source.defaults.items()
        } | {name: twin.sources.get(name, INERT[name]) for name in twin.inert}
        self._returns = twin.returns
        if twin.returns is not None:
            named_tuple: Any = collections.namedtuple
            self._outputs = named_tuple(tf_op, twin.returns.names)

    def arguments(self, given: Mapping[str, Any]) -> dict[str, Any]:
        if unknown := given.keys() - self.defaults.keys():
            raise TypeError(f"unknown arguments {sorted(unknown)}")
        values = {**self.defaults, **given}
        if missing := [name for name, value in values.items() if value is REQUIRED]:
            raise TypeError(f"missing arguments {missing}")
        return {
            parameter: source.build(*(values[name] for name in source.defaults))
            for parameter, source in self._sources.items()
        }

    def outputs(self, result: Any) -> Any:
        if self._returns is None:
            return result
        parts = self._returns.split(result)
        return parts[0] if len(parts) == 1 else self._outputs(*parts)


def _source_of(parameter: inspect.Parameter, twin: Twin) -> Source:
    is_room = parameter.name == "size" and parameter.kind is parameter.KEYWORD_ONLY
    if is_room and "size" not in twin.sources:
        return fixed(None)
    source = twin.sources.get(parameter.name, parameter.name)
    return source if isinstance(source, Source) else keyword(str(source), parameter.default)
