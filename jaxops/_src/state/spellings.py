"""Aliases of the ops of variables, whose first argument is a `ref` or a `resource`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar, overload

from jaxops._src.base.declaration import respelled

Others = ParamSpec("Others")
Result = TypeVar("Result", covariant=True)


class VariableOp(Protocol[Others, Result]):
    @overload
    def __call__(self, ref: Any, *args: Others.args, **kwargs: Others.kwargs) -> Result: ...
    @overload
    def __call__(self, resource: Any, *args: Others.args, **kwargs: Others.kwargs) -> Result: ...


def variable_alias(
    function: Callable[Concatenate[Any, Others], Result], name: str, /, **spelling: str
) -> VariableOp[Others, Result]:
    """`alias`, typed to take the first argument under both names."""
    return respelled(function, name, **spelling)
