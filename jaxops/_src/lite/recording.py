"""Lets `export` see which layers a function calls."""

from __future__ import annotations

import contextlib
import contextvars
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeVar

Result = TypeVar("Result")

SAME_INTEGERS = "same integers"
"""In place of a builtin, for a step that only changes how JAX holds a tensor."""


class Step(NamedTuple):
    builtin: str
    operands: tuple[Any, ...]
    options: dict[str, Any]
    result: Any


_steps: contextvars.ContextVar[list[Step] | None] = contextvars.ContextVar("steps", default=None)


@contextlib.contextmanager
def recording() -> Iterator[list[Step]]:
    steps: list[Step] = []
    token = _steps.set(steps)
    try:
        yield steps
    finally:
        _steps.reset(token)


def recorded(result: Result, builtin: str, *operands: Any, **options: Any) -> Result:
    """`result`, noted as the output of a builtin whose inputs are `operands`."""
    if (steps := _steps.get()) is not None:
        steps.append(Step(builtin, operands, options, result))
    return result
