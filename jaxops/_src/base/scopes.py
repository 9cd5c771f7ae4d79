"""The public API again, with every op called under a name scope."""

from __future__ import annotations

import functools
import sys
import types
from collections.abc import Callable
from typing import Any

import jax

from jaxops._src.base.declaration import op


class Scoped:
    """Stands for `jaxops`, or for one of its namespaces, under a `jax.named_scope`."""

    def __init__(
        self, module: types.ModuleType, scopes: tuple[str, ...] = (), name: str | None = None
    ) -> None:
        self._module, self._scopes, self._name = module, scopes, name
        self._path = scopes if name is None else (*scopes, name)

    @op()
    def with_name(self, name: str) -> Scoped:
        """The same API with every op under the scope `name`, in place of any name given before.

        >>> ops.with_name("first").with_name("second").math
        <jaxops.math under 'second'>
        """
        return Scoped(self._module, self._scopes, _checked(name))

    @op()
    def with_sub_scope(self, name: str) -> Scoped:
        """The same API with every op one scope deeper, under `name`.

        >>> ops.with_sub_scope("encoder").with_sub_scope("layer").math
        <jaxops.math under 'encoder/layer'>
        """
        return Scoped(self._module, (*self._path, _checked(name)))

    def __getattr__(self, attribute: str) -> Any:
        if attribute.startswith("_") or attribute not in self._module.__all__:
            raise AttributeError(f"jaxops has no public name {attribute!r} here")
        member = getattr(self._module, attribute)
        if isinstance(member, types.ModuleType):
            return Scoped(member, self._scopes, self._name)
        if isinstance(member, types.FunctionType):
            return _under_scope("/".join(self._path), member)
        return member

    def __dir__(self) -> list[str]:
        return list(self._module.__all__)

    def __repr__(self) -> str:
        return f"<{self._module.__name__} under {'/'.join(self._path)!r}>"


def scope_functions(package: str) -> tuple[Callable[[str], Scoped], Callable[[str], Scoped]]:
    """`with_name` and `with_sub_scope` for the public package, which `_src` does not import."""
    unscoped = Scoped(sys.modules[package])
    return unscoped.with_name, unscoped.with_sub_scope


def _under_scope(scope: str, function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def scoped(*args: Any, **kwargs: Any) -> Any:
        with jax.named_scope(scope):
            return function(*args, **kwargs)

    return scoped


def _checked(name: str) -> str:
    if not isinstance(name, str):
        raise TypeError(f"name must be a string, got {name!r}")
    if not name:
        raise ValueError("name must not be empty")
    return name
