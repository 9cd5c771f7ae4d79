"""Sends a call another way when an operand is something that a device array cannot hold."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias, TypeVar, cast

import jax

Function = TypeVar("Function", bound=Callable[..., Any])
Arguments: TypeAlias = dict[str, Any]
Detour: TypeAlias = Callable[[Callable[..., Any], Arguments, Arguments], Any]
"""Called with the function, the operands that are not `None`, and the other arguments."""

_PLAIN = frozenset({bool, int, float, type(None)})


class Route(NamedTuple):
    """Takes the `detour` if `applies` holds for one of the `operands`."""

    operands: tuple[str, ...]
    applies: Callable[[Any], bool]
    detour: Detour


def routed(function: Function, *routes: Route) -> Function:
    """`function`, behind the first of `routes` that applies to a call."""
    parameters = inspect.unwrap(function).__code__.co_varnames
    places = {name: parameters.index(name) for route in routes for name in route.operands}

    def by_route(args: Any, kwargs: Any) -> Any:
        for names, applies, detour in routes:
            for name in names:
                if applies(args[i] if (i := places[name]) < len(args) else kwargs.get(name)):
                    others = inspect.signature(function).bind(*args, **kwargs).arguments
                    given = [each for each in names if others.get(each) is not None]
                    return detour(function, {each: others.pop(each) for each in given}, others)
        return function(*args, **kwargs)

    @functools.wraps(function)
    def adapted(*args: Any, **kwargs: Any) -> Any:
        for name, index in places.items():
            value = args[index] if index < len(args) else kwargs.get(name)
            if type(value) not in _PLAIN and not isinstance(value, jax.Array):
                return by_route(args, kwargs)
        return function(*args, **kwargs)

    return cast(Function, adapted) if places else function
