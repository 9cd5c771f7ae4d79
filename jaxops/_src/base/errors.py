"""Puts the name of the op that the user called into its errors."""

from __future__ import annotations

import contextlib
import contextvars
import inspect
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple


class Caller(NamedTuple):
    """An op as errors name it, and its function: the two differ in `raw_ops`."""

    label: str
    function: str


running_op: contextvars.ContextVar[Caller | None] = contextvars.ContextVar("op", default=None)
"""The op that the user called. Ops that it calls in turn do not replace it."""


def current_op() -> Caller:
    return running_op.get() or Caller("jaxops", "the op")


@contextlib.contextmanager
def outside_ops() -> Iterator[None]:
    """For a function of the user's that an op calls: the ops in it are the user's calls again."""
    token = running_op.set(None)
    try:
        yield
    finally:
        running_op.reset(token)


def usage_hint(caller: Caller, function: Callable[..., Any], args: Any, kwargs: Any) -> str:
    """How to call `function`, if the arguments do not fit its parameters."""
    signature = inspect.signature(function)
    try:
        signature.bind(*args, **kwargs)
    except TypeError:
        words = [_usage(each) for each in signature.parameters.values() if each.name != "self"]
        return f"; call it as {caller.label.split()[0]}({', '.join(words)})"
    return ""


def _usage(parameter: inspect.Parameter) -> str:
    word: dict[Any, str] = {parameter.KEYWORD_ONLY: "{}=...", parameter.VAR_POSITIONAL: "*{}"}
    return word.get(parameter.kind, "{}").format(parameter.name)
