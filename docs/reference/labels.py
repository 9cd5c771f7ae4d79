"""Tells mkdocstrings what only the imported package knows: aliases, kinds and raw names."""

import importlib
import inspect
import re
from typing import Any

import griffe

from jaxops._src.base.declaration import ALIASES, DECLARATIONS, is_op, kind_of

_EXAMPLE = re.compile(r"^>>> .*?(?=\n\n|\Z)", re.MULTILINE | re.DOTALL)


class Ops(griffe.Extension):
    def on_package(self, *, pkg: griffe.Module, **_: Any) -> None:
        importlib.import_module("jaxops.raw_ops")
        for module in (pkg, *(each for name, each in pkg.modules.items() if name[0] != "_")):
            live = importlib.import_module(module.path)
            names = [] if module.name in ("check", "raw_ops") else getattr(live, "__all__", [])
            module.exports = [name for name in names if not inspect.ismodule(getattr(live, name))]
            module.exports.sort(key=lambda name: (hasattr(getattr(live, name), "_fields"), name))
            for name in module.exports:
                _describe(module, name, getattr(live, name))


def _describe(module: griffe.Module, name: str, live: Any) -> None:
    # The top level loads its names on first use, and an alias is made by a call.
    if name not in module.members or module[name].is_attribute:
        if isinstance(live, type):
            module.set_member(name, griffe.Alias(name, f"{live.__module__}.{live.__name__}"))
        elif callable(live):
            module.set_member(name, _by_signature(name, live))
    _annotate(module[name], live)


def _by_signature(name: str, function: Any) -> griffe.Function:
    """For a function that no `def` in the source describes."""
    signature, empty = inspect.signature(function), inspect.Parameter.empty
    parameters = (
        griffe.Parameter(
            each.name,
            annotation=None if each.annotation is empty else each.annotation,
            kind=griffe.ParameterKind[each.kind.name.lower()],
            default=None if each.default is empty else _spelled(each.default),
        )
        for each in signature.parameters.values()
    )
    returns = None if signature.return_annotation is empty else signature.return_annotation
    return griffe.Function(name, parameters=griffe.Parameters(*parameters), returns=returns)


def _spelled(default: Any) -> str:
    return getattr(default, "__name__", None) or repr(default)


def _annotate(member: Any, live: Any) -> None:
    if text := inspect.getdoc(live):
        if (fields := getattr(live, "_fields", ())) and "Attributes:" not in text:
            text += f"\n\nIt is a named tuple of `({', '.join(fields)})`."
        fenced = _EXAMPLE.sub(r"```pycon\n\g<0>\n```", text)
        target = member.final_target if member.is_alias else member
        target.docstring = griffe.Docstring(fenced, parent=target, parser="google")
    if isinstance(live, type):
        for name, each in member.members.items():
            if name[0] != "_" and each.is_function:
                _annotate(each, getattr(live, name))
    function = live.__init__ if isinstance(live, type) else live
    if is_op(function):
        declared = ALIASES.get(function, function)
        twins = (name for name, each in DECLARATIONS.items() if each.function is declared)
        member.labels.update({kind_of(function), *twins})
